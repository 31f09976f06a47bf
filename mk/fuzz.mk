# make fuzz            fuzzes each parser for FUZZ_SECONDS, on stable Rust; `make fuzz-elf` does one
# make fuzz-coverage   prints how much of `image` the committed seeds reach

FUZZ_SECONDS ?= 60
FUZZ_RUNS := $(patsubst fuzz/targets/%.rs,fuzz-%,$(wildcard fuzz/targets/*.rs))
FUZZ_CRATE := --manifest-path fuzz/Cargo.toml

.PHONY: fuzz fuzz-coverage fuzz-lint fuzz-toolchain cargo-fuzz $(FUZZ_RUNS)

fuzz: $(FUZZ_RUNS)

# The timeout makes a finding of any input that takes far more than linear time.
$(FUZZ_RUNS): fuzz-%: cargo-fuzz
	mkdir -p fuzz/corpus/$*
	$(CARGO) fuzz run --sanitizer none $* fuzz/corpus/$* fuzz/seeds/$* -- \
		-max_total_time=$(FUZZ_SECONDS) -max_len=32768 -timeout=60 -verbosity=0 -print_final_stats=1

fuzz-coverage: fuzz-toolchain
	fuzz/line-coverage

lint: fuzz-lint
fuzz-lint:
	$(CARGO) fmt --check $(FUZZ_CRATE)
	$(CARGO) clippy $(FUZZ_CRATE) --no-default-features -- -D warnings

fuzz-toolchain:
	@scripts/toolchain c++ >/dev/null

cargo-fuzz: fuzz-toolchain
	@$(CARGO) fuzz --version >/dev/null 2>&1 || \
		{ echo "fuzz: installing cargo-fuzz"; $(CARGO) install --locked cargo-fuzz; }
