PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
GPU_VENV ?= .venv-gpu

.PHONY: demo plots test test-slow test-gpu-compile lint

demo: $(VENV)/.installed
	$(BIN)/jaxopt-meta bench --suite cec2017 --dim 10 --functions 1,3-10 --optimizers peao,gwo,hho,woa \
		--runs 30 --population 50 --evaluations 50000 --out results/demo

plots: $(VENV)/.installed
	$(BIN)/jaxopt-meta reproduce peao-cec2017 --out results/peao-cec2017
	cp results/peao-cec2017/figures/fair-critical-difference.png plots/peao-ranks.png
	cp results/peao-cec2017/figures/fair-convergence-1.png plots/peao-convergence.png

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto --dist loadgroup -m "not slow"

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto --dist loadgroup -m slow

# Compiles for an H100 without one. SAMPLE=1 checks one optimizer of each structure in place of all.
test-gpu-compile: $(GPU_VENV)/.installed
	$(GPU_VENV)/bin/pytest -n auto benchmarks/test_compile_gpu.py $(if $(SAMPLE),-m "not slow")

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(GPU_VENV)/.installed: pyproject.toml
	test -d $(GPU_VENV) || $(PYTHON) -m venv $(GPU_VENV)
	$(GPU_VENV)/bin/pip install --quiet --editable ".[gpu-compile]"
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/.installed
