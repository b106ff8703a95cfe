# Every target installs what it needs: Python packages into .venv, programs through .ci/install.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n $$(($$(nproc) + 1)) --dist worksteal

.PHONY: demo test test-heavy test-all test-real test-lowest lint bench docs lock

demo: .venv/demo
	@.ci/install demo
	$(BIN)/aar-agent demo

test: lint
	@.ci/install test
	$(PYTEST) -m "not heavy and not real"

test-heavy: .venv/dev
	@.ci/install test heavy
	$(BIN)/pytest -n 3 --dist loadscope -m heavy

test-all: test test-heavy

# Compiles ONNX Runtime several times. It prints timings, so leave the machine alone meanwhile.
test-real: .venv/dev
	@.ci/install test real
	$(BIN)/pytest -s -m real

# The quick tests with the oldest packages that pyproject.toml allows, and the oldest git, git-lfs
# and JDK that the README names. It needs micromamba, and is no part of CI.
LOWEST := $(CURDIR)/.venv/lowest
# In these, ONNX Runtime's Gradle build rightly refuses JDK 11.
NEED_JDK_17 := test_hook.py::test_upstreams_way_warns_of_what_it_lacks_before_it_compiles \
  test_package.py::test_gradle_packages_a_tree_with_telemetry test_preflight.py::test_missing_folders
test-lowest: .venv/dev
	@.ci/install test
	rm -rf $(LOWEST) && $(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install -q uv
	$(LOWEST)/bin/uv pip compile -q --system-certs --python $(LOWEST) --resolution lowest-direct \
	  --extra demo --extra s3 --extra apprise --extra cluster pyproject.toml -o $(LOWEST)/pins
	$(LOWEST)/bin/pip install -q -c $(LOWEST)/pins -e '.[demo,s3,apprise,cluster,dev]'
	micromamba create -q -y -p $(LOWEST)/programs -c conda-forge git=2.31.0 git-lfs=3.2.0 openjdk=11
	cd $(LOWEST)/programs/bin && ln -sr git git-lfs java javac $(LOWEST)/bin
	env -u JAVA_HOME PATH="$(LOWEST)/bin:$$PATH" pytest -n $$(nproc) --dist worksteal \
	  -m "not heavy and not real" $(addprefix --deselect=tests/onnxruntime/,$(NEED_JDK_17))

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
