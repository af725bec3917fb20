# Each target makes the virtual environment and installs what it needs.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint test-models test-browser bench screenshots

demo: .venv/.product
	$(BIN)/patchstep

test: .venv/.test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright
	$(BIN)/lint-imports

test-models: .venv/.test .venv/.models
	$(BIN)/pytest -m models

test-browser: .venv/.test
	$(BIN)/pytest -m browser

bench: .venv/.test .venv/.models
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/precision.py
	$(BIN)/python benchmarks/patterns.py
	$(BIN)/python benchmarks/debugger.py .models/minilm.onnx --nodes 20000

screenshots: .venv/.test .venv/.models
	PYTHONPATH=benchmarks $(BIN)/python docs/screenshots.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/.test .venv/.lint .venv/.models: .venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $@
