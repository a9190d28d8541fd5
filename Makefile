# Each target sets up what it needs in .venv. They need only make, and Python 3.15.
PYTHON ?= python3
BIN := .venv/bin

# Python compiles the modules that it imports, which is much faster than compiling all of them.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --editable
unexport PYTHONDONTWRITEBYTECODE

# One process for each core, so BLAS needs no threads of its own.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --dist worksteal

.PHONY: demo test test-quick lint notebooks bench

demo: .venv/.core
	$(BIN)/python -m autograd_core "a*b + tanh(a)" a=2 b=-3 -o graph.svg
	$(BIN)/python -m nn

test: .venv/.dev
	$(PYTEST)

test-quick: .venv/.dev
	$(PYTEST) -m "not slow and not browser"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: .venv/.notebooks
	$(BIN)/jupyter lab notebooks

bench: .venv/.bench
	$(BIN)/python -m benchmarks

# A change to .python-version discards an environment that was made with another Python.
.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/.core: pyproject.toml .venv/pyvenv.cfg
	$(INSTALL) .
	touch $@

.venv/.%: pyproject.toml .venv/pyvenv.cfg
	$(INSTALL) ".[$*]"
	touch $@
