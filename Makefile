# make                      builds oxload into build/release, laid out as it is installed
# make install PREFIX=DIR   copies that tree, which can be moved afterwards; DESTDIR is honoured
# make PROFILE=checked      builds quickly, with assertions, into build/checked
#
# The other targets are in mk/. A file there joins the installed tree with a `build::` rule that
# writes under $(STAGE).

PREFIX ?= /usr/local
PROFILE ?= release
CARGO ?= cargo
CARGO_TARGET_DIR ?= target

STAGE := build/$(PROFILE)
COMPILED := $(CARGO_TARGET_DIR)/$(PROFILE)
LINK_FLAGS_release := -Wl,--strip-debug

.PHONY: build install clean compile
.DELETE_ON_ERROR:

build:: $(STAGE)/bin/oxload $(STAGE)/lib/oxload/libomptarget.oxload.so

# Replaces files rather than writing into them, so that running programs keep their library.
install: build
	mkdir -p "$(DESTDIR)$(PREFIX)"
	cp -RP --remove-destination $(STAGE)/. "$(DESTDIR)$(PREFIX)"

clean:
	$(CARGO) clean
	rm -rf build

# Cargo knows what is stale, so it always runs; make goes on only if an output changed.
compile:
	$(CARGO) build --profile $(PROFILE) -p oxload -p oxload-audit -p oxload-plugin
$(COMPILED)/oxload $(COMPILED)/liboxload_plugin.a: compile ;

$(STAGE)/bin/oxload: $(COMPILED)/oxload
	install -D $< $@

$(STAGE)/lib/oxload/libomptarget.oxload.so: $(COMPILED)/liboxload_plugin.a scripts/link $(wildcard plugin/exports/*)
	scripts/link $< plugin/exports $(@D) $(LINK_FLAGS_$(PROFILE))

include $(sort $(wildcard mk/*.mk))
