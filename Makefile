# Every target sets up what it needs in .venv, given Python 3.11 or later with pip.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint wheel-check calibrate reproduce bench fuzz

demo: $(VENV)/.has-nearfar
	$(BIN)/nearfar demo

# Tests run side by side, so each gets one thread of BLAS.
test: $(VENV)/.has-test
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

lint: $(VENV)/.has-lint $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs the wheel into a new environment, and runs the demo away from the source.
wheel-check: $(BIN)/python
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(BIN)/pip wheel -q --no-deps -w "$$scratch" . && \
	$(PYTHON) -m venv "$$scratch/venv" && \
	"$$scratch/venv/bin/pip" install -q "$$scratch"/nearfar-*.whl && \
	cd "$$scratch" && venv/bin/nearfar demo --out demo && test -s demo/report.html

# Every claim on null and real data, which takes hours; `make calibrate CLAIMS=screen` runs a part.
calibrate: $(VENV)/.has-test
	NEARFAR_THREADS=1 PYTHONPATH=tests $(BIN)/python -m calibration $(CLAIMS)

reproduce: $(VENV)/.has-nearfar
	for script in experiments/[a-z]*.py; do $(BIN)/python $$script || exit; done

bench: $(VENV)/.has-bench $(VENV)/.has-test
	$(BIN)/python benchmarks/run.py

fuzz: $(VENV)/.has-nearfar
	$(BIN)/python benchmarks/fuzz_reading.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-nearfar: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
