# make soak       runs the long forms of the survival tests, on the GPU too if there is one, and
#                 100,000 sequences of the differential test for each compiler, and `check` at 1 GiB

LONG_SUITE = OXLOAD_TEST_LONG=1 OXLOAD_TEST_PREFIX="$(CURDIR)/$(STAGE)" $(SUITE) -- --test-threads 1

.PHONY: soak

soak: test-ready build
	$(LONG_SUITE) survival:: $$(scripts/gpu-arch >/dev/null 2>&1 && echo --include-ignored)
	$(LONG_SUITE) differential::
	$(LONG_SUITE) check::long::
