# Cross-builds for aarch64, on Debian 12 for x86-64. Neither target passes until the core is ported.
#
# make dist-aarch64   builds the tarball and the .deb in build/dist-aarch64
# make test-aarch64   runs the programs under qemu-user

AARCH64 := aarch64-unknown-linux-gnu
AARCH64_TARGET_DIR := $(CARGO_TARGET_DIR)/aarch64
AARCH64_MAKE = PATH="$$(scripts/toolchain)/aarch64/rust/bin:$$PATH" CARGO_BUILD_TARGET=$(AARCH64) \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc $(MAKE) CPU=aarch64 \
	CC=aarch64-linux-gnu-gcc BINUTILS=/usr/aarch64-linux-gnu/bin EMULATOR="qemu-aarch64 -L /usr/aarch64-linux-gnu" \
	CARGO_TARGET_DIR=$(AARCH64_TARGET_DIR)

.PHONY: aarch64-toolchain aarch64-test-ready dist-aarch64 test-aarch64

aarch64-toolchain:
	@scripts/toolchain aarch64 >/dev/null

dist-aarch64: aarch64-toolchain
	+$(AARCH64_MAKE) dist DIST=build/dist-aarch64

aarch64-test-ready: aarch64-toolchain
	+$(AARCH64_MAKE) build build/aarch64/fake-driver/libcuda.so.1 PROFILE=checked \
		STAGE=build/aarch64/checked COMPILED=$(AARCH64_TARGET_DIR)/$(AARCH64)/checked \
		FAKE_DRIVER=build/aarch64/fake-driver/libcuda.so.1

test-aarch64: aarch64-test-ready
	OXLOAD_TEST_AARCH64=1 OXLOAD_TEST_PREFIX="$(CURDIR)/build/aarch64/checked" $(SUITE) -- machines::aarch64
