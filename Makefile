PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
BUILD_INPUTS = pyproject.toml setup.py $(wildcard skftrl/_core/*.pyx skftrl/_core/*.pxi)

.PHONY: demo test lint bench clean
.PRECIOUS: $(VENV)/.has-%

demo: $(VENV)/.has-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -q

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint skftrl/_core/*.pyx skftrl/_core/*.pxi benchmarks/*.pyx
	$(BIN)/mypy

# A peer that has no wheel for this Python is left out, and the benchmark says so.
bench: $(VENV)/.has-bench
	for peer in vowpalwabbit datatable river dask-ml; do \
		$(BIN)/pip install --quiet --only-binary :all: $$peer || true; \
	done
	$(BIN)/python -m benchmarks $(CASES)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The package, built in place, with one of its extras.
$(VENV)/.has-%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

clean:
	rm -rf build dist *.egg-info skftrl/_core/*.so
	rm -f $(VENV)/.has-*
