# Each target installs what it needs into a virtual environment of its own. Choose a Python with PYTHON=python3.13.
PYTHON ?= python3

.PHONY: demo test lint bench clean

demo: .venv/installed
	.venv/bin/python examples/demo.py

test: .venv-test/installed
	.venv-test/bin/python -m pytest -n 2 $(ARGS)

lint: .venv-lint/installed
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy
	.venv-lint/bin/lint-imports

bench: .venv-bench/installed
	.venv-bench/bin/python benchmarks/run.py $(ARGS)

clean:
	rm -rf .venv .venv-* build dist *.egg-info

.venv/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

# The stem names an extra of pyproject.toml.
.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
