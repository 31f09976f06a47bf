# make test         runs every test that needs no GPU
# make test-gpu     runs the programs on this machine's GPU
# make gpu-kit      builds those into build/gpu-kit, whose `run` needs no compiler, Rust or network
# make gpu-report   runs those and the benchmarks, and writes it all to build/gpu-report.txt
# make lint         checks formatting and runs clippy
#
# tests/README.md says how to pick tests and how to write them.

GPU_KIT := build/gpu-kit
FAKE_DRIVER := build/fake-driver/libcuda.so.1
FAKE_COMPILED := $(CARGO_TARGET_DIR)/$(CARGO_BUILD_TARGET)/checked/liboxload_fake_driver.so
NO_STD := --manifest-path tests/no-std/Cargo.toml --target-dir $(CARGO_TARGET_DIR)
ORDERINGS := --manifest-path tests/orderings/Cargo.toml
SUITE := $(CARGO) test -p oxload-tests --test suite
WITH_CUDA_HEADER = CUDA_PATH="$$(scripts/toolchain)/cuda"
# The committed bindings match only the cuda.h that is fetched.
BINDGEN = $$(test -e "$$(scripts/toolchain)/from-path" || echo --features bindgen)

.PHONY: test test-orderings test-ready test-toolchain gpu-toolchain test-gpu gpu-kit gpu-report lint
.PHONY: compile-fake-driver

test: test-ready test-orderings
	$(CARGO) build $(NO_STD)
	OXLOAD_TEST_PREFIX="$(CURDIR)/build/checked" $(WITH_CUDA_HEADER) \
		$(CARGO) test --workspace $(BINDGEN) --no-fail-fast

test-orderings:
	$(CARGO) test $(ORDERINGS) --target-dir $(CARGO_TARGET_DIR)

test-ready: test-toolchain $(FAKE_DRIVER)
	$(MAKE) build PROFILE=checked

test-toolchain:
	@scripts/toolchain 14 15 16 19 22 23 flang cuda blackwell libclang neighbours >/dev/null

gpu-toolchain: test-toolchain
	@scripts/toolchain gpu-libc >/dev/null

test-gpu: gpu-toolchain build
	arch=$$(scripts/gpu-arch) && GPU_ARCH=$$arch OXLOAD_TEST_PREFIX="$(CURDIR)/$(STAGE)" $(SUITE) -- --ignored

gpu-kit: gpu-toolchain
	rm -rf $(GPU_KIT)
	$(MAKE) install PREFIX=$(GPU_KIT)/prefix DESTDIR=
	OXLOAD_TEST_PREFIX="$(CURDIR)/$(STAGE)" OXLOAD_TEST_PACK="$(CURDIR)/$(GPU_KIT)" $(SUITE) -- --ignored --quiet
	scripts/pack-gpu-kit $(GPU_KIT) \
		"$$($(SUITE) --no-run --message-format=json | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')"

gpu-report: build
	+scripts/gpu-report $(STAGE)/bin/oxload 2>&1 | tee build/gpu-report.txt
	@echo "The report is build/gpu-report.txt"

lint: test-toolchain
	$(CARGO) fmt --all --check
	$(CARGO) fmt --check --manifest-path tests/no-std/Cargo.toml
	$(CARGO) fmt --check $(ORDERINGS)
	$(WITH_CUDA_HEADER) $(CARGO) clippy --workspace $(BINDGEN) --all-targets -- -D warnings
	$(CARGO) clippy $(NO_STD) -- -D warnings

compile-fake-driver:
	$(CARGO) build --profile checked -p oxload-fake-driver
$(FAKE_COMPILED): compile-fake-driver ;

$(FAKE_DRIVER): $(FAKE_COMPILED)
	install -D $< $@
