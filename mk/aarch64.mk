# Cross-builds for aarch64, on Debian 12 for x86-64.
#
# make dist-aarch64   builds its tarball and its .deb in build/dist
# make test-aarch64   runs the programs, the demo and the C library from that tarball, under qemu-user

AARCH64 := aarch64-unknown-linux-gnu
AARCH64_TREE := build/aarch64/oxload
AARCH64_EMULATOR := qemu-aarch64 -L /usr/aarch64-linux-gnu
AARCH64_MAKE = PATH="$$(scripts/toolchain)/aarch64/rust/bin:$$PATH" CARGO_BUILD_TARGET=$(AARCH64) \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc $(MAKE) CPU=aarch64 \
	CC=aarch64-linux-gnu-gcc BINUTILS=/usr/aarch64-linux-gnu/bin EMULATOR="$(AARCH64_EMULATOR)" \
	CARGO_TARGET_DIR=$(CARGO_TARGET_DIR)/aarch64 FAKE_DRIVER=build/aarch64/fake-driver/libcuda.so.1

.PHONY: aarch64-toolchain aarch64-test-ready dist-aarch64 test-aarch64

aarch64-toolchain:
	@scripts/toolchain aarch64 >/dev/null

dist-aarch64: aarch64-toolchain
	+$(AARCH64_MAKE) dist-native

# The tests use what is shipped, which saves a second build and is quicker under emulation.
aarch64-test-ready: dist-aarch64
	+$(AARCH64_MAKE) build/aarch64/fake-driver/libcuda.so.1
	rm -rf $(AARCH64_TREE)
	mkdir $(AARCH64_TREE)
	tar -C $(AARCH64_TREE) --strip-components=1 -xf $(DIST)/oxload-$(VERSION)-aarch64-linux.tar.gz

test-aarch64: aarch64-test-ready
	tests/install/aarch64 $(AARCH64_TREE) $(AARCH64_EMULATOR)
	OXLOAD_TEST_AARCH64=1 OXLOAD_TEST_PREFIX="$(CURDIR)/$(AARCH64_TREE)" $(SUITE) -- machines::aarch64
