PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python .venv --constraint constraints.txt --editable
NEWEST_PYTHON ?= python3.14
BOUNDS_TESTS ?= tests/connectors tests/cli/test_run.py tests/streams/risk tests/kafka/test_worker.py tests/web/test_server.py

define test-in
$(BIN)/uv venv --quiet --clear --python $(2) $(1)
$(BIN)/uv pip install --quiet --python $(1) --resolution $(3) --editable '.[s3,notify,holidays,xes]'
$(BIN)/uv pip install --quiet --python $(1) pytest hypothesis pandas pyarrow xlsxwriter 'confluent-kafka[avro,json,schemaregistry]'
NUMBA_CACHE_DIR=$(1)/compiled $(1)/bin/pytest -q $(BOUNDS_TESTS)
endef

.PHONY: demo demo-live demo-kafka test test-bounds lint docs bench pin clean

demo: .venv/base
	rm -rf out/demo
	$(BIN)/foreshock demo --out out/demo

demo-live: .venv/base
	rm -rf out/demo
	$(BIN)/foreshock demo --out out/demo --serve 8750

demo-kafka: .venv/base
	PATH="$(CURDIR)/$(BIN):$$PATH" deploy/demo-kafka.sh

test: .venv/full
	$(BIN)/pytest $(PYTEST_ARGS)

# The oldest libraries that pyproject.toml allows; then the newest, on NEWEST_PYTHON.
test-bounds: $(BIN)/uv
	$(call test-in,.venv-oldest,$(PYTHON),lowest-direct)
	$(call test-in,.venv-newest,$(NEWEST_PYTHON),highest)

lint: .venv/full
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/full
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

bench: .venv/full
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

pin: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

clean:
	find foreshock -name __pycache__ -prune -exec rm -rf {} +

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/base: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) .
	touch $@

.venv/full: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[neural,s3,dev]'
	touch $@ .venv/base
