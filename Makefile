PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers/bin

.PHONY: run test lint test-peers bench docs

run: .venv/.product
	$(BIN)/batchviz

test: .venv/.tools
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-peers: .venv-peers/.peers
	$(PEERS)/pytest tests/peers $(ARGS)

bench: .venv-peers/.peers
	$(PEERS)/python -m benchmarks $(ARGS)

docs: .venv/.tools
	$(BIN)/python docs/generate.py
	$(BIN)/python docs/screenshots.py

.venv/.product: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.tools: .venv/.product
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv-peers/.peers: pyproject.toml requirements.txt tests/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	$(PEERS)/pip install --quiet --editable ".[dev]" --requirement tests/peers/requirements.txt
	touch $@
