# make dist-native    builds a relocatable tarball and a .deb in build/dist, both for glibc 2.28
# make dist           the same, and on Debian 12 for x86-64 also those for aarch64
# make test-install   installs oxload in each documented way, outside the checkout, and uses it,
#                     also under Open MPI and Slurm, and with compilers from PATH

CPU := $(shell uname -m)
DEB_CPU_x86_64 := amd64
DEB_CPU_aarch64 := arm64
DIST := build/dist
DIST_NAME := oxload-$(VERSION)-$(CPU)-linux
DIST_CC := $(CURDIR)/packaging/old-glibc-cc

.PHONY: dist dist-native test-install

dist: dist-native
	+if scripts/toolchain --fetches; then $(MAKE) dist-aarch64; fi

dist-native:
	scripts/toolchain zig >/dev/null
	rm -rf $(DIST)/deb $(DIST)/*-$(CPU)-linux* $(DIST)/*_$(DEB_CPU_$(CPU)).deb
	CARGO_TARGET_$(shell echo $(CPU) | tr a-z A-Z)_UNKNOWN_LINUX_GNU_LINKER="$(DIST_CC)" OXLOAD_CPU=$(CPU) \
		$(MAKE) build PROFILE=release CC=packaging/old-glibc-cc STAGE=$(DIST)/$(DIST_NAME) \
		CARGO_TARGET_DIR=$(CARGO_TARGET_DIR)/dist COMPILED=$(CARGO_TARGET_DIR)/dist/$(CARGO_BUILD_TARGET)/release
	install -D -m 644 -t $(DIST)/$(DIST_NAME)/share/doc/oxload LICENSE-* $(wildcard *.md docs/*)
	install -d -m 755 $(DIST)/deb/DEBIAN
	sed 's/@VERSION@/$(VERSION)/; s/^Architecture:.*/Architecture: $(DEB_CPU_$(CPU))/' packaging/control >$(DIST)/deb/DEBIAN/control
	cp -RP $(DIST)/$(DIST_NAME) $(DIST)/deb/usr
	chmod -R u=rwX,go=rX $(DIST)
	tar -C $(DIST) --owner=0 --group=0 --sort=name -czf $(DIST)/$(DIST_NAME).tar.gz $(DIST_NAME)
	dpkg-deb --root-owner-group --build $(DIST)/deb $(DIST)
	rm -r $(DIST)/deb $(DIST)/$(DIST_NAME)

test-install:
	tests/install/check
