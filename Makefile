PYTHON ?= python3
PYTHONS ?= python3.11 python3.13
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint docs bench calibrate installs

demo: $(VENV)/.core
	$(BIN)/bayeslift demo --report demo.html

test: $(VENV)/.test
	$(BIN)/pytest -q

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the outputs and pictures in the manual. Needs Chromium.
docs: $(VENV)/.dev
	$(BIN)/python tests/manual.py

bench: $(VENV)/.dev .venv-cprior
	$(BIN)/pip install -q bayesian-testing
	$(BIN)/python -m compileall -q src
	$(BIN)/python benchmarks/engine.py .venv-cprior/bin/python
	$(BIN)/python benchmarks/tables.py scan warm command events scale
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/web.py

calibrate: $(VENV)/.core
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/calibration

installs:
	.ci/installs $(PYTHONS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.test $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[$*]'
	touch $@

# cprior needs NumPy 1.
.venv-cprior:
	$(PYTHON) -m venv $@
	$@/bin/pip install -q 'numpy<2' cprior jinja2 matplotlib mpmath pandas scipy
