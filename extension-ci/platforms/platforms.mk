# The arm64 and Windows files, in the real DuckDB under qemu-user and Wine. See docs/platforms.md.

# What is downloaded for them stays outside the checkout.
export EMULATED_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ufsecp-platforms
EMULATED_DUCKDB := 1.5.6
EMULATED_TESTS := extension-ci/platforms/tests
EMULATED_PYTEST := EMULATED_DUCKDB=$(EMULATED_DUCKDB) .venv/bin/pytest

.PHONY: platform-tools arm64-tools windows-tools test-arm64 test-arm64-quick test-windows test-windows-quick

# All that the two quick targets need, but for the builds.
platform-tools: $(EMULATED_CACHE)/arm64-shell@$(EMULATED_DUCKDB) $(EMULATED_CACHE)/windows-shell@$(EMULATED_DUCKDB)
platform-tools: arm64-tools windows-tools $(EMULATED_CACHE)/windows-prefix

arm64-tools:
	extension-ci/packaging/apt-install.sh qemu-user libstdc++6-arm64-cross

windows-tools:
	extension-ci/packaging/apt-install.sh wine wine64 gcc-mingw-w64-x86-64-win32 ocl-icd-opencl-dev pocl-opencl-icd

$(EMULATED_CACHE)/windows-prefix: | windows-tools

$(EMULATED_CACHE)/%: | .venv/bin/pip
	extension-ci/platforms/install.sh $@

test-arm64-quick: extension-linux_arm64 arm64-tools $(EMULATED_CACHE)/arm64-shell@$(EMULATED_DUCKDB)
	$(EMULATED_PYTEST) $(EMULATED_TESTS)/arm64.py -k test_shell_scans_on_the_cpu

test-arm64: extension-linux_arm64 arm64-tools $(EMULATED_CACHE)/arm64-root
test-arm64: $(EMULATED_CACHE)/arm64-shell@$(EMULATED_DUCKDB) $(EMULATED_CACHE)/arm64-duckdb@$(EMULATED_DUCKDB)
	$(EMULATED_PYTEST) $(EMULATED_TESTS)/arm64.py

test-windows-quick: extension-windows_amd64 windows-tools $(EMULATED_CACHE)/windows-prefix
test-windows-quick: $(EMULATED_CACHE)/windows-shell@$(EMULATED_DUCKDB)
	$(EMULATED_PYTEST) $(EMULATED_TESTS)/windows.py -k test_shell_scans

test-windows: extension-windows_amd64 windows-tools $(EMULATED_CACHE)/windows-prefix $(EMULATED_CACHE)/windows-programs
test-windows: $(EMULATED_CACHE)/windows-shell@$(EMULATED_DUCKDB) $(EMULATED_CACHE)/windows-duckdb@$(EMULATED_DUCKDB)
test-windows: build/jdbc/duckdb_jdbc-$(EMULATED_DUCKDB).0.jar
	$(EMULATED_PYTEST) $(EMULATED_TESTS)/windows.py
