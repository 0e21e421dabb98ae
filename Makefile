PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: run demo test test-system lint bench

run: .venv/installed
	@exec $(BIN)/capture run $(ARGS)

demo: .venv/installed
	@exec $(BIN)/capture demo $(ARGS)

# The tests start hundreds of processes, which would each compile the source again.
unexport PYTHONDONTWRITEBYTECODE

# More processes than a small machine has cores, since several tests mostly wait for a lease or a schedule.
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder --numprocesses

test: .venv/installed-dev
	$(PYTEST) 3 --ignore tests/system --ignore tests/browser $(ARGS)

test-system: .venv/installed-dev
	$(PYTEST) 6 $(or $(ARGS),tests/system tests/browser)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	DJANGO_SETTINGS_MODULE=tests.settings $(BIN)/python manage.py makemigrations --check --dry-run

bench: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ .venv/installed
