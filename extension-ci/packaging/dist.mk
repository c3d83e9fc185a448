# `make dist`, for Linux. Only the final links differ from `make release`: Zig's linker binds them to glibc 2.28.

PORTABLE := $(CURDIR)/build/portable
PLATFORM = $(shell $(FOOTER) --print-platform)
LINK := -- -C linker=$(CURDIR)/extension-ci/packaging/old-glibc-cc
# As crates/engine/build.rs builds the worker.
WORKER_PROFILE := --target-dir $(CARGO_TARGET_DIR)/worker --config 'profile.release.panic="abort"' \
	--config 'profile.release.opt-level="s"'
# A JDBC driver's first three numbers are those of the DuckDB inside it.
REPOSITORY_VERSIONS := $(sort $(DUCKDB_VERSIONS) $(basename $(JDBC_VERSIONS)))

.PHONY: dist portable

portable: export PATH := $(CURDIR)/.venv/bin:$(PATH)
portable: venv
	mkdir -p $(PORTABLE)
	cargo rustc --release --locked -p ufsecp-worker --bin ufsecp-worker $(WORKER_PROFILE) $(LINK)
	cp -p $(CARGO_TARGET_DIR)/worker/release/ufsecp-worker $(PORTABLE)/
	UFSECP_WORKER=$(PORTABLE)/ufsecp-worker cargo rustc --release --locked -p ufsecp --lib $(LINK)
	$(FOOTER) $(CARGO_TARGET_DIR)/release $(PORTABLE)/$(EXTENSION)

dist: portable
	rm -rf build/dist
	for folder in $(REPOSITORY_VERSIONS:%=build/dist/repository/v%/$(PLATFORM)); do \
		mkdir -p $$folder && gzip -n < $(PORTABLE)/$(EXTENSION) > $$folder/$(EXTENSION).gz || exit; \
	done
	UFSECP_MANYLINUX_EXTENSION=$(PORTABLE)/$(EXTENSION) .venv/bin/hatchling build -t wheel -d build/dist
	$(MAVEN) -q -Dextension.folder=$(PORTABLE) -Dextension.platform=$(PLATFORM) -Dmaven.test.skip package
	cp build/java/ufsecp-$(VERSION).jar build/dist/
