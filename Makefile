PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers/bin
TRAINERS := .venv-trainers/bin
FLOORS := .venv-floors/bin

.PHONY: run test lint test-trainers test-peers test-floors bench score stock docs

run: .venv/.product
	$(BIN)/batchviz

test: .venv/.tools
	$(BIN)/python -m tests.browser.chromium
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The few tests of tests/peers that CI runs, which need only torch, Gymnasium, SB3 and RLlib.
test-trainers: .venv-trainers/.trainers
	$(TRAINERS)/pytest tests/peers/test_trainers.py tests/peers/test_audit.py \
		tests/peers/test_readme.py $(ARGS)

# The tests of `make test`, on the oldest versions that requirements.txt allows.
test-floors: .venv-floors/.floors
	$(FLOORS)/pytest -n 2 $(ARGS)

test-peers: .venv-peers/.peers
	$(PEERS)/pytest tests/peers $(ARGS)

bench: .venv-peers/.peers
	$(PEERS)/python -m benchmarks $(ARGS)

score: .venv/.product
	$(BIN)/python -m scoreboard $(ARGS)

# False alarms on stock SB3 and RLlib jobs. ARGS is a folder for their batches.
stock: .venv-peers/.peers
	$(PEERS)/python -m scoreboard.stock $(ARGS)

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

.venv-peers/.peers: pyproject.toml requirements.txt $(wildcard tests/peers/requirements*.txt)
	$(PYTHON) -m venv .venv-peers
	$(PEERS)/pip install --quiet --editable ".[dev]" --requirement tests/peers/requirements.txt
	touch $@

.venv-trainers/.trainers: pyproject.toml requirements.txt tests/peers/requirements-trainers.txt
	$(PYTHON) -m venv .venv-trainers
	$(TRAINERS)/pip install --quiet --editable . --requirement requirements.txt \
		--requirement tests/peers/requirements-trainers.txt
	touch $@

.venv-floors/.floors: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv-floors
	sed 's/>=/==/' requirements.txt > .venv-floors/floors.txt
	$(FLOORS)/pip install --quiet --editable ".[test]" --requirement .venv-floors/floors.txt
	touch $@
