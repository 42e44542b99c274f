# Every target sets up what it needs in .venv. Only Python 3.11 or newer must be installed.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: lab test lint bench notebooks

lab: $(VENV)/.lab
	$(BIN)/tilexplore lab $(ARGS)

test: $(VENV)/.test
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile $(ARGS)

# The JavaScript checks also need Node.js.
lint: $(VENV)/.test .ci/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	.ci/node_modules/.bin/tsc --checkJs --project .ci
	.ci/node_modules/.bin/prettier --print-width 100 --check widgets

bench: $(VENV)/.test
	$(BIN)/python -m benchmarks $(ARGS)

# Run the notebooks, and store each picture as a PNG that shows before they are run.
notebooks: $(VENV)/.test
	$(BIN)/python -m tests.notebooks $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "tilexplore needs Python 3.11 or newer. Name one: make lab PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.lab: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[test,lint]'
	@touch $@

.ci/node_modules: .ci/package-lock.json
	npm ci --prefix .ci --no-audit --no-fund
	@touch $@
