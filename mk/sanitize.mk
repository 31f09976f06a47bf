# make sanitize   runs the threaded programs under ThreadSanitizer, on the host device and the fake
#                 driver; SANITIZE_PROGRAMS="crowd nowait" picks some

SANITIZE_PROGRAMS ?= async_routines crowd delete_with_nowait exit_while_offloading exit_with_nowait \
	kept_by_another_thread large_maps nowait nowait_in_flight nowait_remapping several_devices \
	teams_in_threads threaded_offload
SANITIZE_STAGE := build/sanitize
SANITIZE_TARGET := x86_64-unknown-linux-gnu
SANITIZE_COMPILED := $(CARGO_TARGET_DIR)/sanitize/$(SANITIZE_TARGET)/checked

.PHONY: sanitize compile-sanitized

# The sanitizer's runtime comes with each program, so the libraries leave its symbols undefined.
sanitize: compile-sanitized
	scripts/link $(SANITIZE_COMPILED)/liboxload_plugin.a plugin/exports $(SANITIZE_STAGE)/oxload -Wl,-z,undefs
	install -D $(SANITIZE_COMPILED)/liboxload_fake_driver.so $(SANITIZE_STAGE)/fake-driver/libcuda.so.1
	scripts/sanitize $(SANITIZE_STAGE) $(SANITIZE_PROGRAMS)

# The standard library is rebuilt too, or the sanitizer would miss the ordering that a contended
# Mutex or Once gives. Cargo has only a private variable to name the library's source.
compile-sanitized:
	toolchain=$$(scripts/toolchain sanitizer) && \
	__CARGO_TESTS_ONLY_SRC_ROOT="$$toolchain/rust-src-$$(rustc --version | cut -d' ' -f2)" \
	RUSTC_BOOTSTRAP=1 RUSTFLAGS="-Zsanitizer=thread -Zexternal-clangrt" \
		$(CARGO) build -Zbuild-std=std,panic_abort --profile checked --target $(SANITIZE_TARGET) \
		--target-dir $(CARGO_TARGET_DIR)/sanitize -p oxload-plugin -p oxload-fake-driver
