PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test install lint reference

run: install
	$(BIN)/snakemake --cores all

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist loadscope

install: .venv/installed

.venv/installed: envs/requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement envs/requirements.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/python -m compileall -q src
	touch $@

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakemake --lint

reference: install
	$(BIN)/python -m omoptwin.config.reference
