PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint
demo: .venv/.test
	$(BIN)/python examples/demo.py

test: .venv/.test
	$(BIN)/python -m pytest -q -n 4 --dist worksteal $(PYTEST_ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-logo

# .venv/.test and .venv/.dev stand for an editable install with that extra.
.venv/.%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q --disable-pip-version-check -e '.[$*]'
	touch $@
