# Each target does its own set-up. It needs Python 3.15, or uv, which can fetch that.
PYTHON ?= python3
INSTALL_ARGS ?= --compile-bytecode
BIN := .venv/bin
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: run test lint lock reference

run: .venv/installed
	$(BIN)/forgetlab demo $(ARGS)

# The two workers occupy two cores, so further threads in torch and OpenBLAS would only wait for each other.
test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: .venv/installed node_modules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --no -- biome ci

lock: | $(UV)
	$(UV) pip compile --quiet --universal --all-extras --no-annotate --no-header pyproject.toml -o requirements.txt $(ARGS)

reference: .venv/installed
	$(BIN)/forgetlab benchmark --model builtin:perfect-reader --memory full --memory window:k=10 \
		--memory uniform:k=20 --memory pmp:k=10,rate=0.15 --memory activation --output data/benchmark_reference.json
	$(BIN)/forgetlab benchmark --model HuggingFaceTB/SmolLM2-135M-Instruct --output data/benchmark_reference.json
	$(BIN)/forgetlab benchmark --model HuggingFaceTB/SmolLM2-360M-Instruct --output data/benchmark_reference.json
	$(BIN)/forgetlab benchmark --model HuggingFaceTB/SmolLM2-1.7B-Instruct \
		--dataset hopper-cued-recall --dataset foucault-probability --output data/benchmark_reference.json
	$(BIN)/forgetlab benchmark --model HuggingFaceTB/SmolLM2-135M-Instruct --memory activation \
		--dataset hopper-cued-recall --dataset hopper-free-recall --dataset wang-digit-span \
		--dataset wang-reverse-digit-span --dataset wang-n-back --dataset wang-recognition \
		--dataset wang-variable-mapping --output data/benchmark_reference.json

.venv/installed: requirements.txt pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --python .venv $(INSTALL_ARGS) -r requirements.txt -e .
	touch $@

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv

node_modules: package-lock.json
	npm ci
	touch $@
