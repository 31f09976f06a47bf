# What is installed around the command: its auditor, manual and completions, and the files through
# which pkg-config, CMake and Lmod find oxload.

# Tells the build script that the libraries are installed beside the command, not carried in it.
export OXLOAD_STAGED := 1

VERSION := $(shell sed -n '/^version = /{s/.*"\(.*\)"/\1/p;q}' Cargo.toml)

FILLED_IN := $(addprefix $(STAGE)/, lib/pkgconfig/oxload-openmp.pc \
	lib/cmake/oxload/oxload-config.cmake share/modulefiles/oxload/$(VERSION).lua)
COMPLETIONS := $(addprefix $(STAGE)/share/, bash-completion/completions/oxload \
	zsh/site-functions/_oxload fish/vendor_completions.d/oxload.fish)

build:: $(STAGE)/lib/oxload/liboxload_audit.so $(STAGE)/share/man/man1/oxload.1
build:: $(FILLED_IN) $(COMPLETIONS)

$(COMPILED)/liboxload_audit.so: compile ;
$(STAGE)/lib/oxload/liboxload_audit.so: $(COMPILED)/liboxload_audit.so
	install -D $< $@

$(STAGE)/share/man/man1/oxload.1: $(STAGE)/bin/oxload
	mkdir -p $(@D) && $(EMULATOR) $< manual $(@D)

$(COMPLETIONS): $(STAGE)/bin/oxload
	mkdir -p $(@D) && $(EMULATOR) $< completions $(patsubst %-completion,%,$(notdir $(patsubst %/,%,$(dir $(@D))))) >$@

$(word 1,$(FILLED_IN)): packaging/oxload-openmp.pc
$(word 2,$(FILLED_IN)): packaging/oxload-config.cmake
$(word 3,$(FILLED_IN)): packaging/modulefile.lua
$(FILLED_IN): Cargo.toml
	mkdir -p $(@D) && sed s/@VERSION@/$(VERSION)/ $(filter packaging/%,$^) >$@
