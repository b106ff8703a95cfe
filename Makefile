# Every target installs what it needs: Python packages into .venv, programs through .ci/install.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n $$(($$(nproc) + 1)) --dist worksteal

.PHONY: demo test test-heavy test-all test-real lint bench docs lock

demo: .venv/demo
	@.ci/install demo
	$(BIN)/aar-agent demo

test: lint
	@.ci/install test
	$(PYTEST) -m "not heavy and not real"

test-heavy: .venv/dev
	@.ci/install test heavy
	$(BIN)/pytest -n 2 --dist loadscope -m heavy

test-all: test test-heavy

# Compiles ONNX Runtime several times. It prints timings, so leave the machine alone meanwhile.
test-real: .venv/dev
	@.ci/install test real
	$(BIN)/pytest -s -m real

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: .venv/dev
	@.ci/install test bench
	$(BIN)/python -m tests.bench $(ONLY)

# Rewrites the pages and schemas that are generated from the code.
docs: .venv/dev
	$(BIN)/python -m tests.generated

lock:
	rm -rf .venv && $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[demo,s3,apprise,cluster,dev]'
	$(BIN)/pip freeze --exclude-editable > requirements.lock

$(BIN)/pip:
	@PYTHON=$(PYTHON) .ci/install python
	$(PYTHON) -m venv .venv

.venv/demo: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install -q -c requirements.lock -e '.[demo]'
	@touch $@

.venv/dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install -q -c requirements.lock -e '.[demo,s3,apprise,cluster,dev]'
	@touch $@ .venv/demo
