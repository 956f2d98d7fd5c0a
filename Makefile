PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
CORE_SOURCES = $(wildcard skftrl/_core/*.pyx skftrl/_core/*.pxi skftrl/_core/*/*.pxi)

.PHONY: demo test lint doc sanitize bench clean
.PRECIOUS: $(VENV)/.has-%

demo: $(VENV)/.has-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -q

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(CORE_SOURCES) benchmarks/*.pyx
	$(BIN)/mypy

doc: $(VENV)/.has-doc
	$(BIN)/sphinx-build --quiet --fail-on-warning doc doc/_build/html

# The tests, on a copy built with bounds checks and AddressSanitizer. It needs Linux and GCC.
# libstdc++ is preloaded so that the sanitizer finds it when a dependency throws an exception.
sanitize: $(VENV)/.has-sanitize
	mkdir -p build/sanitize
	rm -rf build/sanitize/skftrl build/sanitize/tests
	cp -Rp LICENSE README.md pyproject.toml setup.py skftrl tests examples build/sanitize
	rm -f build/sanitize/skftrl/_core/*.so
	cd build/sanitize && SKFTRL_SANITIZE=1 $(abspath $(BIN))/python setup.py --quiet build_ext --inplace
	cd build/sanitize && PYTHONPATH="$$PWD" ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		$(abspath $(BIN))/python -m pytest -q --capture=sys $(or $(TESTS),tests)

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
	rm -rf doc/_build doc/auto_examples doc/generated doc/sg_execution_times.rst
	rm -f $(VENV)/.has-*
