# make demo   solves the heat equation through oxload: on the GPU, or else on the host device

.PHONY: demo

demo: build
	@scripts/demo $(STAGE)/bin/oxload
