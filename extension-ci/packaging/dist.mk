# make extension-PLATFORM   build/PLATFORM/ufsecp.duckdb_extension, the file that ships for it
# make dist                 build/dist, for all five platforms
# make dist-native          build/dist, for this platform alone
# make test-dist            checks the five files and their packages, and installs on every DuckDB release

PLATFORMS := linux_amd64 linux_arm64 osx_amd64 osx_arm64 windows_amd64
PLATFORM := $(shell $(FOOTER) --print-platform)

.PHONY: dist dist-native test-dist portable packaging-tools $(PLATFORMS:%=extension-%)

packaging-tools: $(BIN)/pip
	@$(call PIP_INSTALL,extension-ci/packaging/requirements.txt,packaging-requirements.txt)

$(PLATFORMS:%=extension-%): extension-%: packaging-tools
	extension-ci/packaging/build-extension.sh $*

portable: extension-$(PLATFORM)
	mkdir -p build/portable
	rm -f build/portable/$(EXTENSION)
	cp build/$(PLATFORM)/$(EXTENSION) build/portable/

dist: PACKAGED = $(PLATFORMS)
dist: $(PLATFORMS:%=extension-%)
dist-native: PACKAGED = $(PLATFORM)

dist dist-native: portable
	$(BIN)/python extension-ci/packaging/assemble.py $(PACKAGED)
	$(MAVEN) -q -Dmaven.test.skip package
	cp build/java/ufsecp-$(VERSION).jar build/dist/

test-dist: dist venv $(JDBC_JARS) $(RELEASES:%=.venv/duckdb/%)
	$(PYTEST) extension-ci/tests/test_packages.py --all-platforms -k 'not git_url and not repository_in_python'
	$(PYTEST) extension-ci/tests/test_packages.py --duckdb=all -k repository_in_python
