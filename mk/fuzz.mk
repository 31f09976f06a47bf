# make fuzz            fuzzes each parser for FUZZ_SECONDS, on stable Rust; `make fuzz-elf` does one
# make fuzz-coverage   prints the lines of `image` that the committed seeds reach

FUZZ_SECONDS ?= 60
FUZZ_TARGETS := $(basename $(notdir $(wildcard fuzz/targets/*.rs)))
# An input that takes seconds shows that some work is not linear.
FUZZ_LIMITS := -max_len=32768 -timeout=10

.PHONY: fuzz fuzz-coverage cargo-fuzz $(FUZZ_TARGETS:%=fuzz-%)

fuzz: $(FUZZ_TARGETS:%=fuzz-%)

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: cargo-fuzz
	mkdir -p fuzz/corpus/$*
	$(CARGO) fuzz run --sanitizer none $* fuzz/corpus/$* fuzz/seeds/$* -- \
		-max_total_time=$(FUZZ_SECONDS) -verbosity=0 -print_final_stats=1 $(FUZZ_LIMITS)

cargo-fuzz:
	@$(CARGO) fuzz --version >/dev/null 2>&1 || \
		{ echo "Installing cargo-fuzz."; $(CARGO) install --locked cargo-fuzz; }
