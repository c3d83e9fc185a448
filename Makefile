# make          build/release/ufsecp.duckdb_extension
# make demo     scan generated transactions and find a real payment
# make test     install what the tests need, and run them all
# make bench    measure this machine; BENCH='headline --backend cpu' passes arguments
# make dist     the wheel, the jar and an extension repository, in build/dist
# make soak     Frigate's load for MINUTES=20 minutes

PYTHON ?= python3
CARGO_TARGET_DIR ?= target
MINUTES ?= 20

EXTENSION := ufsecp.duckdb_extension
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
DUCKDB_VERSIONS := $(shell cut -d' ' -f1 extension-ci/duckdb-versions.txt)
JDBC_VERSIONS := $(shell cut -d' ' -f2 extension-ci/duckdb-versions.txt)
OTHER_TARGETS := aarch64-unknown-linux-gnu aarch64-apple-darwin x86_64-pc-windows-gnu
FOOTER := $(PYTHON) extension-ci/packaging/footer.py
MAVEN := mvn --batch-mode --no-transfer-progress --file packages/java/pom.xml -Drevision=$(VERSION)

.PHONY: release debug demo bench soak setup venv lint cross-check clean
.PHONY: test test-rust test-python test-java
.NOTPARALLEL:

release:
	cargo build --release --locked -p ufsecp --lib
	$(FOOTER) $(CARGO_TARGET_DIR)/release build/release/$(EXTENSION)
	$(COLLECT)

debug:
	cargo build -p ufsecp --lib
	$(FOOTER) $(CARGO_TARGET_DIR)/debug build/debug/$(EXTENSION)
	$(COLLECT)

# The demo and the benchmarks need DuckDB alone, so they do not wait for the tests' packages.
OLDEST_DUCKDB := .venv/duckdb/$(firstword $(DUCKDB_VERSIONS))
WITH_DUCKDB := PYTHONPATH=$(OLDEST_DUCKDB):packages/python
RUN := $(WITH_DUCKDB) UFSECP_EXTENSION=build/release/$(EXTENSION) .venv/bin/python

demo: release $(OLDEST_DUCKDB)
	@$(RUN) extension-ci/demo.py

bench: release $(OLDEST_DUCKDB)
	cargo build --release --locked --workspace --examples
	$(RUN) extension-ci/bench/run.py $(BENCH)
	$(RUN) extension-ci/bench/chart.py build/bench.json build/bench.svg

test: setup test-rust test-java test-python

test-rust:
	cargo test --workspace --locked

# The SQL suite, the compiler gates, the faulty drivers, the packages and the manual.
test-python: release dist venv $(JDBC_VERSIONS:%=build/jdbc/duckdb_jdbc-%.jar)
	.venv/bin/pytest

test-java: release
	for version in $(JDBC_VERSIONS); do $(MAVEN) -Djdbc.version=$$version test || exit; done

soak: release
	$(MAVEN) -Dtest=Soak -Dsoak.minutes=$(MINUTES) test

# A check links nothing, so any file can stand in for the worker that the extension embeds.
lint cross-check: export UFSECP_WORKER = $(CURDIR)/LICENSE

ACTIONLINT := $(or $(shell command -v actionlint),.venv/tools/bin/actionlint)

lint: venv $(ACTIONLINT)
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	$(ACTIONLINT)

cross-check:
	rustup target add $(OTHER_TARGETS)
	cargo check --workspace --locked $(OTHER_TARGETS:%=--target %)

setup:
	extension-ci/setup.sh

venv: .venv/bin/pip $(DUCKDB_VERSIONS:%=.venv/duckdb/%)
	@cmp -s extension-ci/requirements.txt .venv/requirements.txt || \
		{ .venv/bin/pip install -q -r extension-ci/requirements.txt && cp extension-ci/requirements.txt .venv/; }

export PIP_DISABLE_PIP_VERSION_CHECK = 1

.venv/bin/pip:
	$(PYTHON) -m venv .venv

# A DuckDB release, as a Python package and as a command-line program, in a folder to put on PYTHONPATH.
.venv/duckdb/%: | .venv/bin/pip
	.venv/bin/pip install -q --upgrade --target $@.partial duckdb==$* duckdb-cli==$*
	mv $@.partial $@

.venv/tools/bin/actionlint: | .venv/bin/pip
	micromamba create -q -y -p $(CURDIR)/.venv/tools -c conda-forge actionlint

build/jdbc/duckdb_jdbc-%.jar:
	$(MAVEN) -q dependency:copy -Dartifact=org.duckdb:duckdb_jdbc:$* -DoutputDirectory=$(CURDIR)/$(@D)

clean:
	cargo clean
	rm -rf build

include $(sort $(wildcard extension-ci/*/*.mk))
