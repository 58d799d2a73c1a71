PYTHON ?= python3
OUT ?= runs/demo
BOUNDS_TESTS ?= tests/compatibility tests/engine tests/models tests/online tests/training
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.txt --editable
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: install dev demo test quick thorough lint dist pins bounds

install: .venv/.product

dev: .venv/.dev

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "fastflex needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.product: requirements.txt setup.py | .venv/pyvenv.cfg
	$(INSTALL) .
	touch $@

.venv/.dev: requirements.txt setup.py | .venv/pyvenv.cfg
	$(INSTALL) ".[dev]"
	touch .venv/.product $@

demo: install
	$(BIN)/fastflex demo --out $(OUT)

test: dev
	$(PYTEST) -m "not thorough"

quick: dev
	$(PYTEST) -m "not slow and not thorough"

thorough: dev
	$(PYTEST) -m thorough

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

dist: dev
	$(BIN)/python -m build

# Needs uv. Run it after changing the requirements in setup.py.
pins:
	uv pip compile setup.py --extra dev --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make pins" --output-file requirements.txt

# Needs uv. Runs the quick tests with the oldest libraries that setup.py allows, and the newest.
bounds:
	$(call WITH_VERSIONS,oldest,3.11,lowest-direct)
	$(call WITH_VERSIONS,newest,3.12,highest)

define WITH_VERSIONS
	uv venv --quiet --clear --python $(2) build/$(1)
	uv pip install --quiet --python build/$(1) --resolution $(3) --editable ".[hub]"
	uv pip freeze --python build/$(1) --exclude-editable > build/$(1).txt
	uv pip install --quiet --python build/$(1) --constraint build/$(1).txt \
		httpx hypothesis pandas playwright pytest pytest-xdist
	build/$(1)/bin/python -m pytest --numprocesses auto -m "not slow and not thorough" $(BOUNDS_TESTS)
endef
