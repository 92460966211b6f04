PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
VIEWER := service/milscope_service/static/index.html
API_TYPES := MILSCOPE_PYTHON=$(BIN)/python node web/generate-api-types.js

.PHONY: install demo test lint api-types

install: .venv/installed $(VIEWER)

# The install also builds the viewer, through hatch_build.py.
.venv/installed: pyproject.toml constraints.txt web/package-lock.json
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

$(VIEWER): web/index.html $(shell find web/src -type f) | .venv/installed
	npm --prefix web run build

demo: install
	@$(BIN)/python examples/demo.py --port $(PORT)

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(PYTEST_FLAGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	npm --prefix web run lint
	npm --prefix web run typecheck
	$(API_TYPES) --check

api-types: .venv/installed
	$(API_TYPES)
