# Each target installs what it needs into .venv. `make test VENV=folder` uses another environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/pip install -q --disable-pip-version-check
# The tests already fill the cores, so each keeps BLAS to one thread.
PYTEST := env OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 8
EMULATED := PYTHONPATH=$(abspath $(VENV))/cupy$${PYTHONPATH:+:$$PYTHONPATH} CUDA_ON_CPU_NVRTC=on \
	sh test/cuda_on_cpu/run

# gpu-check must work without the network, so it takes an environment as it finds it: that of a
# given PYTHON, else VENV if it exists. Only --small installs, if VENV lacks the emulator's CuPy.
GIVEN_PYTHON := $(if $(filter file,$(origin PYTHON)),,$(PYTHON))
SMALL := $(filter --small,$(ARGS))
CHECK_PYTHON := $(or $(GIVEN_PYTHON),$(if $(SMALL)$(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)))
CHECK_NEEDS := $(if $(GIVEN_PYTHON)$(wildcard $(VENV)/cupy/installed),,$(VENV)/has-test $(VENV)/cupy/installed)

.PHONY: demo test test-slow test-cuda gpu-check docs bench lint clean

demo: $(VENV)/has-core
	$(BIN)/python demos/co2.py $(ARGS)

test: $(VENV)/has-test
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/has-test
	$(PYTEST) -m slow $(ARGS)

test-cuda: $(VENV)/has-test $(VENV)/cupy/installed
	$(EMULATED) $(PYTEST) -m cuda --require-cuda $(ARGS)

gpu-check: $(if $(SMALL),$(CHECK_NEEDS))
	$(if $(SMALL),$(EMULATED) )$(CHECK_PYTHON) benchmarks/gpu_check.py $(ARGS)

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

# The emulator's CuPy has a folder of its own: nifty.cl cannot be imported beside one without a device.
$(VENV)/cupy/installed: Makefile | $(BIN)/pip
	$(PIP_INSTALL) cuda-pathfinder 'nvidia-cuda-nvrtc==13.0.*' 'nvidia-cuda-runtime==13.0.*'
	VKFFT_BACKEND=none $(PIP_INSTALL) --upgrade --no-deps --target $(@D) \
		cupy-cuda13x==14.2.0 pyvkfft==2025.1.1
	@touch $@

# has-core stands for the required packages, any other has-NAME for that extra as well.
$(VENV)/has-%: setup.cfg | $(BIN)/pip
	$(PIP_INSTALL) -e ".$(if $(filter core,$*),,[$*])"
	@touch $@
