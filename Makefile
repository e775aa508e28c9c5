PYTHON ?= python3
BIN := .venv/bin
PIP := -m pip install --quiet --constraint constraints.txt
MIRROR := llm:agents/examples/strategies/mirror.txt
SMOLLM := --model hf:HuggingFaceTB/SmolLM2-135M-Instruct --framing compact

.PHONY: demo demo-model test test-slow lint docs speed

demo: .venv/.base
	$(BIN)/coins play reciprocator greedy --seed 7
	rm -rf runs/demo
	$(BIN)/coins tournament --out runs/demo

demo-model: .venv/.local
	$(BIN)/coins play $(MIRROR) greedy --seed 7 $(SMOLLM)
	rm -rf runs/demo-model
	$(BIN)/coins tournament $(MIRROR) diplomat champion always-mine \
		--against diplomat,baselines --episodes 10 --out runs/demo-model $(SMOLLM)

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: .venv/.dev
	$(BIN)/pytest -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/python -m docs.tools.reference
	$(BIN)/mkdocs build

speed: .venv-speed/.installed
	.venv-speed/bin/python -m benchmarks.speed
	.venv-speed/bin/python -m benchmarks.speed.latency

.venv/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP) --editable .
	touch $@

.venv/.local: .venv/.base
	$(BIN)/python -m pip install --constraint constraints.txt torch
	$(BIN)/python $(PIP) --editable '.[local]'
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/python $(PIP) torch
	$(BIN)/python $(PIP) --editable '.[dev]'
	touch $@

# JaxMARL holds some of our dependencies back, so it gets an environment of its own.
.venv-speed/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-speed
	.venv-speed/bin/python $(PIP) torch
	.venv-speed/bin/python $(PIP) --editable '.[train,llm]' jaxmarl==0.2.0 'supersuit>=3.11'
	touch $@
