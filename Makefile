# `make train` and `make test` set up .venv themselves. Pass flags with ARGS, as in: make train ARGS="--seed 1"
PYTHON ?= python3
ARGS ?=
# With an NVIDIA driver, `make train` installs JAX for CUDA.
EXTRAS ?= $(if $(shell nvidia-smi -L 2>/dev/null | grep ^GPU),[cuda])
BIN := .venv/bin
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(wildcard render/backends/*/src/* render/backends/cpu/src/*/* render/backends/gpu/kernels/*)
BUILD_INPUTS += $(wildcard render/common/*.h mjxsim/physics/engines/native/src/*)

.PHONY: train test test-all lint docs

train: .venv/.installed
	$(BIN)/python -m train $(ARGS)

test: .venv/.installed-test
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "not slow and not long and not peers" $(ARGS)

test-all: .venv/.installed-test
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

lint: .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed-test
	$(BIN)/python docs/reference/generate.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(EXTRAS)"
	@touch $@

# One install serves both, so the kernels are compiled once.
.venv/.installed-test .venv/.installed-lint: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test,lint]"
	@touch $(if $(EXTRAS),,.venv/.installed) .venv/.installed-test .venv/.installed-lint
