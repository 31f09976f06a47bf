# The `embed` suite of `make bench`: the Rust API and the C library beside the driver and cudarc.

EMBED_BENCH_CRATE := --manifest-path bench/embed/Cargo.toml --target-dir $(CARGO_TARGET_DIR)
EMBED_BENCH := $(KIT)/gpu/19/embed

.PHONY: compile-embed-bench embed-bench-lint

bench-programs: $(filter $(KIT_FOLDERS:%=%/%),$(EMBED_BENCH) $(EMBED_BENCH).cubin $(EMBED_BENCH).cases)

$(KIT_WORK)/c_library.o: bench/embed/c_library.c $(STAGE)/include/oxload.h
	mkdir -p $(@D) && $(CC) -O2 -Wall -I$(STAGE)/include -c $< -o $@

# Cargo does not watch what is linked, so a checksum in the arguments tells it.
compile-embed-bench: $(KIT_WORK)/c_library.o $(STAGE)/lib/liboxload.a
	$(CARGO) rustc --release $(EMBED_BENCH_CRATE) -- $(addprefix -Clink-arg=,$(abspath $^) -lc) \
		-Clink-arg=-Wl,--build-id=0x$$(cat $^ | md5sum | cut -c-32)
$(CARGO_TARGET_DIR)/release/oxload-bench-embed: compile-embed-bench ;

$(EMBED_BENCH): $(CARGO_TARGET_DIR)/release/oxload-bench-embed
	install -Ds $< $@

$(EMBED_BENCH).cubin: $(KIT_WORK)/floor_kernels.cubin
	install -D -m 644 $< $@

$(EMBED_BENCH).cases: bench/embed/src/main.rs $(EMBED_BENCH)
	sed -n 's/^ *("\([a-z0-9_]*\)", Case.*/\1/p' $< >$@

lint: embed-bench-lint
embed-bench-lint:
	$(CARGO) fmt --check --manifest-path bench/embed/Cargo.toml
	$(CARGO) clippy $(EMBED_BENCH_CRATE) -- -D warnings
