PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint docs benchmarks gpu

demo: .venv/installed
	@echo "1. A map of 55 simulated objects"
	$(BIN)/poe-embed demo -o out
	@echo "2. Kernel weights, and a place for unseen artists (simulated)"
	$(BIN)/python examples/graph_to_map.py out/artists.png
	@echo "3. The semidefinite program against the network, on the simulated objects"
	$(BIN)/python examples/sdp_and_network.py out/comparison.html
	@echo "Open out/report.html, out/artists.png and out/comparison.html."

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal -m "not slow"

# Many of these wait for a browser or a server, so there are more workers than cores.
test-slow: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 3 --dist worksteal -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

benchmarks: .venv/installed-dev
	$(BIN)/python -m benchmarks

# Nothing is installed, so that it runs on a host with no network.
# PYTHON needs torch, numba, pandas and scikit-learn.
gpu:
	PYTHONPATH=graphs:kernels:$$PYTHONPATH $(PYTHON) -m benchmarks.gpu $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Only the network needs torch, so the demo goes on where that has no wheel.
.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	$(BIN)/pip install -q $$(grep '^torch==' requirements-dev.txt) || echo "Without torch, the demo leaves out the network."
	touch $@

.venv/installed-dev: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/pip install -q --no-compile -r requirements-dev.txt -e .
	touch $@ .venv/installed
