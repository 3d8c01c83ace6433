# Each target installs what it needs into .venv. `make test VENV=folder` uses another environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test docs bench lint clean

demo: $(VENV)/has-core
	$(BIN)/python demos/co2.py $(ARGS)

# The tests already fill the cores, so each keeps BLAS to one thread.
test: $(VENV)/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 8 $(ARGS)

docs: $(VENV)/has-docs
	$(BIN)/python -m sphinx -q -E -W --keep-going docs docs/_build/html
	@echo "Open docs/_build/html/index.html"

bench: $(VENV)/has-core
	$(BIN)/python benchmarks/run.py $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv build dist docs/_build

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# has-core stands for the required packages, any other has-NAME for that extra as well.
$(VENV)/has-%: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e ".$(if $(filter core,$*),,[$*])"
	@touch $@
