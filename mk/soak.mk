# make soak       runs the long forms of the survival tests, on the GPU too if there is one

.PHONY: soak

soak: test-ready build
	OXLOAD_TEST_LONG=1 OXLOAD_TEST_PREFIX="$(CURDIR)/$(STAGE)" $(SUITE) -- survival:: --test-threads 1 \
		$$(scripts/gpu-arch >/dev/null 2>&1 && echo --include-ignored)
