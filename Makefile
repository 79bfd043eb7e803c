PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test install lint bench reference

run: install
	$(BIN)/snakemake --cores all

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist loadscope --no-loadscope-reorder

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

bench: install .peers/installed
	$(BIN)/python benchmarks/stages.py
	$(BIN)/python benchmarks/peers.py .peers/bin/python

# MOSTLY AI's tabular engine needs neither of the two, and fails to import where they were built
# for another torch.
.peers/installed: envs/peers.txt
	$(PYTHON) -m venv .peers
	.peers/bin/pip install --quiet --requirement envs/peers.txt
	.peers/bin/pip uninstall --quiet --yes torchvision torchaudio
	touch $@

reference: install
	$(BIN)/python -m omoptwin.config.reference
