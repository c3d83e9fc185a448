PYTHON ?= python3
CARGO_TARGET_DIR ?= target
EXTENSION := ufsecp.duckdb_extension
FOOTER := $(PYTHON) extension-ci/packaging/footer.py
DUCKDB_VERSIONS := $(shell cut -d' ' -f1 extension-ci/duckdb-versions.txt)

.PHONY: release debug venv lint bench

release:
	cargo build --release --locked -p ufsecp --lib
	$(FOOTER) $(CARGO_TARGET_DIR)/release build/release/$(EXTENSION)

debug:
	cargo build -p ufsecp --lib
	$(FOOTER) $(CARGO_TARGET_DIR)/debug build/debug/$(EXTENSION)

.venv/bin/python:
	$(PYTHON) -m venv .venv

# Each supported DuckDB, as a Python package and as bin/duckdb, in a folder to put on PYTHONPATH.
.venv/duckdb/%: | .venv/bin/python
	.venv/bin/pip install -q --upgrade --target $@.partial duckdb==$* duckdb-cli==$*
	mv $@.partial $@

venv: .venv/bin/python $(DUCKDB_VERSIONS:%=.venv/duckdb/%)
	@cmp -s extension-ci/requirements.txt .venv/requirements.txt || \
		{ .venv/bin/pip install -q -r extension-ci/requirements.txt && cp extension-ci/requirements.txt .venv/; }

lint: venv
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy

bench: release venv
	.venv/bin/python extension-ci/bench/run.py $(BENCH)
	.venv/bin/python extension-ci/bench/chart.py build/bench.json build/bench.svg
