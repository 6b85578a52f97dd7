PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python .venv --constraint constraints.txt --editable

.PHONY: demo demo-kafka test lint bench pin clean

demo: .venv/base
	rm -rf out/demo
	$(BIN)/foreshock demo --out out/demo

demo-kafka: .venv/base
	PATH="$(CURDIR)/$(BIN):$$PATH" deploy/demo-kafka.sh

test: .venv/full
	$(BIN)/pytest $(PYTEST_ARGS)

lint: .venv/full
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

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
