PYTHON ?= python3
OUT ?= runs/demo
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint dist pins

install: $(INSTALLED)

$(INSTALLED): requirements.txt setup.py
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "fastflex needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps --requirement requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

demo: install
	$(BIN)/fastflex demo --out $(OUT)

test: install
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

dist: install
	$(BIN)/python -m build

# Needs uv. Run it after changing the requirements in setup.py.
pins:
	uv pip compile setup.py --extra dev --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make pins" --output-file requirements.txt
