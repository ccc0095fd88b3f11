PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO_MODEL := edge/pollenedge/demo/model

# PyPI's own torch for Linux is a CUDA build of several GB. docs/development.md says how to
# get the CPU build of this version instead.
TORCH ?= torch==2.13.0

.PHONY: demo test lint bench soak fuzz demo-model

demo: $(VENV)/.station
	$(BIN)/pollenedge demo $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python benchmarks/bench.py $(ARGS)

soak: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python benchmarks/soak.py

fuzz: $(VENV)/.dev
	$(BIN)/pip install atheris
	for target in raw zip json request; do $(BIN)/python tests/fuzz.py $$target $(ARGS) || exit; done

demo-model: $(VENV)/.dev
	rm -rf build/demo
	$(BIN)/pollenedge simulate build/demo/data --labelled --per-class 1500 --seed 100
	$(BIN)/pollenedge train build/demo/data --out build/demo/run --preset small --test-share 0 --precision 0 --epochs 15
	$(BIN)/pollenedge export build/demo/run --out build/demo/model --name demo-simulated
	rm -rf $(DEMO_MODEL)
	mv build/demo/model $(DEMO_MODEL)

$(VENV)/.station: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.station
	$(BIN)/pip install --editable ".[train,cluster,dev]" $(TORCH)
	touch $@
