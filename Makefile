# Every target sets up what it needs in .venv. Only Python 3.11 or newer must be installed.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: lab test triton test-gpu lint bench notebooks

lab: $(VENV)/.lab
	$(BIN)/tilexplore lab $(ARGS)

test: $(VENV)/.test
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile $(ARGS)

# Triton and PyTorch are large. Without them, `make test` skips the tests that need them.
triton: $(VENV)/.triton

# Triton's tests, on the GPU and not in its interpreter. It needs Python 3.12 and an NVIDIA driver.
test-gpu: $(VENV)/.test
	$(BIN)/python -m pip install --quiet --editable '.[gpu]' 'jax[cuda12]' torch
	TILEXPLORE_GPU=1 XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/python -m pytest tests/on_triton \
		'tests/net/test_random_kernels.py::test_outputs[triton]' \
		'tests/net/test_random_kernels.py::test_outputs[triton_export]' $(ARGS)

# The JavaScript checks also need Node.js.
lint: $(VENV)/.test .ci/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	.ci/node_modules/.bin/tsc --checkJs --project .ci
	.ci/node_modules/.bin/prettier --print-width 100 --check widgets

bench: $(VENV)/.test
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/python -m benchmarks $(ARGS)

# Run the notebooks, and store each picture as a PNG that shows before they are run.
notebooks: $(VENV)/.triton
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

$(VENV)/.triton: $(VENV)/.test
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[gpu,interpreter,packers]'
	@touch $@

.ci/node_modules: .ci/package-lock.json
	npm ci --prefix .ci --no-audit --no-fund
	@touch $@
