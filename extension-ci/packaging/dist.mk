# The files that ship, and the packages that hold them.

PLATFORMS := linux_amd64 linux_arm64 osx_amd64 osx_arm64 windows_amd64
PORTABLE := $(CURDIR)/build/portable
PLATFORM := $(shell $(FOOTER) --print-platform)
# A JDBC driver's first three numbers are those of the DuckDB inside it.
REPOSITORY_VERSIONS := $(sort $(DUCKDB_VERSIONS) $(basename $(JDBC_VERSIONS)))

.PHONY: dist portable $(PLATFORMS:%=extension-%)

$(PLATFORMS:%=extension-%): extension-%: venv
	extension-ci/packaging/build-extension.sh $*

portable: extension-$(PLATFORM)
	rm -rf $(PORTABLE)
	cp -R build/$(PLATFORM) $(PORTABLE)

dist: portable
	rm -rf build/dist
	for folder in $(REPOSITORY_VERSIONS:%=build/dist/repository/v%/$(PLATFORM)); do \
		mkdir -p $$folder && gzip -n < $(PORTABLE)/$(EXTENSION) > $$folder/$(EXTENSION).gz || exit; \
	done
	UFSECP_MANYLINUX_EXTENSION=$(PORTABLE)/$(EXTENSION) .venv/bin/hatchling build -t wheel -d build/dist
	$(MAVEN) -q -Dextension.folder=$(PORTABLE) -Dextension.platform=$(PLATFORM) -Dmaven.test.skip package
	cp build/java/ufsecp-$(VERSION).jar build/dist/
