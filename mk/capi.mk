# make capi          adds liboxload.a, oxload.h and oxload.pc to the installed tree
# make capi-header   generates capi/oxload.h again, which `make lint` holds to the source
#
# The library has one build, with LTO, so only a release gets it without asking.

CAPI_CRATE := --manifest-path capi/Cargo.toml
CAPI_COMPILED := $(CARGO_TARGET_DIR)/$(CARGO_BUILD_TARGET)/release/liboxload_capi.a
# For debuggers and profilers, as capi/pack leaves out the unwind tables.
CAPI_FLAGS := --config 'build.rustflags = ["-Cforce-unwind-tables=no", "-Cforce-frame-pointers"]'
CBINDGEN := cbindgen --quiet --config capi/cbindgen.toml capi/src/lib.rs

.PHONY: capi capi-header capi-lint capi-toolchain compile-capi embed-test-ready

ifeq ($(PROFILE),release)
build:: capi
endif

capi: $(STAGE)/lib/liboxload.a $(STAGE)/include/oxload.h $(STAGE)/lib/pkgconfig/oxload.pc

compile-capi:
	$(CARGO) build --release $(CAPI_CRATE) --target-dir $(CARGO_TARGET_DIR) $(CAPI_FLAGS)
$(CAPI_COMPILED): compile-capi ;

$(STAGE)/lib/liboxload.a: $(CAPI_COMPILED) capi/pack
	mkdir -p $(@D) && $(if $(BINUTILS),PATH="$(BINUTILS):$$PATH") capi/pack $< $@

$(STAGE)/include/oxload.h: capi/oxload.h
	install -D -m 644 $< $@

$(STAGE)/lib/pkgconfig/oxload.pc: capi/oxload.pc Cargo.toml
	mkdir -p $(@D) && sed s/@VERSION@/$(VERSION)/ $< >$@

capi-header: capi-toolchain
	$(CBINDGEN) --output capi/oxload.h

lint: capi-lint
capi-lint: capi-toolchain
	$(CBINDGEN) | diff -u capi/oxload.h -
	$(CARGO) fmt --check $(CAPI_CRATE)
	$(CARGO) clippy $(CAPI_CRATE) --target-dir $(CARGO_TARGET_DIR) -- -D warnings

capi-toolchain:
	@scripts/toolchain c-library >/dev/null

# What the embedding tests link and run.
test test-gpu gpu-kit: embed-test-ready
embed-test-ready: capi-toolchain capi
	$(MAKE) capi PROFILE=checked
	$(CARGO) build -p saxpy -p oxload-embedder
	install -Ds -t build/embedders $(addprefix $(CARGO_TARGET_DIR)/debug/,saxpy oxload-embedder)
