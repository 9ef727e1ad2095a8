PYTHON ?= python3
BIN := .venv/bin
SAMPLE := --bfile sample_data/study

.PHONY: demo test lint bench reproduce test-slurm completions

demo: .venv/installed
	$(BIN)/epiblock epitag $(SAMPLE) --ranges sample_data/genes.txt --region1 ABCB1 --region2 CYP19A1 \
	  | $(BIN)/epiblock epistasis $(SAMPLE) --pairs - --adjust | head

test: .venv/installed-test
	$(BIN)/pytest -q -n auto --maxprocesses 4

test-slurm: .venv/installed-test
	$(BIN)/pytest -q tests/slurm_recipes.py

# `make reproduce RESUME=1` keeps the experiments that an earlier run finished.
reproduce: .venv/installed-test
	$(BIN)/python validation/reproduce/run.py $(if $(RESUME),--resume)

completions: .venv/installed
	$(BIN)/python completions/generate.py

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src

# `make bench ONLY=scan` runs one suite.
bench: .venv/installed-bench
	$(BIN)/python benchmarks/run.py $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
