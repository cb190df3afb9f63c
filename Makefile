PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint benchmarks gpu

demo: .venv/installed
	$(BIN)/poe-embed demo -o out

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 -m "not slow"

test-slow: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: .venv/installed-dev
	$(BIN)/python -m benchmarks

# Nothing is installed, so that it runs on a host with no network. PYTHON needs torch and numpy.
gpu:
	$(PYTHON) -m benchmarks.gpu $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/pip install -q --no-compile -r requirements-dev.txt -e .
	touch $@ .venv/installed
