# The targets that DuckDB's community-extension build calls besides `release` and `debug`.
# It sets DUCKDB_PLATFORM, and collects the file from build/<type>/extension/ufsecp/.

.PHONY: configure_ci set_duckdb_version set_duckdb_tag set_duckdb_repository test_release test_debug

# The extension is built against DuckDB's C API, not against a checkout of DuckDB.
configure_ci set_duckdb_version set_duckdb_tag set_duckdb_repository: ;

FOOTER_OPTIONS := $(DUCKDB_PLATFORM:%=--platform %)

# The build for Intel Macs runs on an arm64 one.
ifeq ($(DUCKDB_PLATFORM),osx_amd64)
export CARGO_BUILD_TARGET = x86_64-apple-darwin
endif

COLLECT = $(if $(DUCKDB_PLATFORM),mkdir -p build/$@/extension/ufsecp && cp build/$@/$(EXTENSION) build/$@/extension/ufsecp/)

# Linux is tested twice, in the build's container and then outside it. Only the second run installs DuckDB.
test_release test_debug: test_%:
ifneq ($(LINUX_CI_IN_DOCKER),1)
	$(MAKE) $(DEMO_DUCKDB)
	$(WITH_DUCKDB) UFSECP_EXTENSION=build/$*/extension/ufsecp/$(EXTENSION) $(BIN)/python extension-ci/demo.py
endif
