PYTHON ?= python3
BIN := .venv/bin
# Tests start many processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint benchmarks

demo: .venv/.installed
	$(BIN)/mmts demo

test: .venv/.installed-test
	$(BIN)/pytest -q -n auto --maxprocesses 8 -m 'not slow'

lint: .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: .venv/.installed
	$(BIN)/python benchmarks/run.py

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.installed-%: .venv/.installed
	$(BIN)/pip install -q -e '.[$*]'
	touch $@

.PRECIOUS: .venv/.installed-%
