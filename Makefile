PYTHON ?= python3
BIN := .venv/bin
KERNEL := $(wildcard csrc/*.* csrc/*/*.h)

.PHONY: install demo test lint format benchmark dist check-dist

install: .venv/installed

demo: install
	$(BIN)/gritformer demo

test: install
	$(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(KERNEL) tests/ops/replay.cpp
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(KERNEL) tests/ops/replay.cpp

benchmark: install
	$(BIN)/python -m benchmarks

# The wheel is built from the sdist, so it shows that the sdist is whole too.
dist: install
	rm -rf dist
	$(BIN)/python -m build

check-dist: dist
	.ci/check-install dist/*.whl

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt CMakeLists.txt $(KERNEL) | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
