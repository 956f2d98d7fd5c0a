PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/pip install --quiet --no-compile
# Numerical libraries would start a thread for every core in each of the tests' processes.
# Without bytecode, each of those would spend seconds on compiling its imports.
PYTEST = OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
	$(BIN)/python -m pytest -q --numprocesses=auto --maxprocesses=8 --dist=worksteal
CORE_SOURCES = $(wildcard $(addprefix skftrl/_core/,*.pyx *.pxi *.pxd */*.pyx */*.pxd))
BUILD_INPUTS = $(CORE_SOURCES) $(wildcard skftrl/_core/*.h) setup.py pyproject.toml

.PHONY: demo test test-slow test-all test-oldest test-newest test-peers test-node
.PHONY: lint doc sanitize bench compare clean
.PRECIOUS: $(VENV)/.has-%

demo: $(VENV)/.has-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/.has-test
	$(PYTEST) -m "not slow" $(TESTS)

test-slow: $(VENV)/.has-test
	$(PYTEST) -m slow $(TESTS)

test-all: $(VENV)/.has-test
	$(PYTEST) $(TESTS)

# The tests on the oldest Python, built and run with the oldest version of every package that
# pyproject.toml allows: each `"name>=version"` there becomes `name==version`.
OLDEST_PYTHON ?= python3.10
OLDEST = sed -E 's/\[[a-z,]+\]>=/>=/g' | grep -oE '"[A-Za-z0-9-]+>=[0-9.]+' | sed 's/"//; s/>=/==/'
test-oldest .venv-oldest/.ready: override VENV = .venv-oldest
test-oldest: .venv-oldest/.ready
	$(BIN)/python -c "import skl2onnx"  # or else the tests of its converters would be skipped
	$(PYTEST) $(TESTS)

.venv-oldest/.ready: $(BUILD_INPUTS)
	$(OLDEST_PYTHON) -m venv $(VENV)
	$(INSTALL) wheel $$(grep '^requires =' pyproject.toml | $(OLDEST))
	$(INSTALL) --no-build-isolation --no-deps --editable .
	grep -v '^requires =\|^bench =\|^sanitize =' pyproject.toml | $(OLDEST) > $(VENV)/oldest.txt
	$(INSTALL) --constraint $(VENV)/oldest.txt "skftrl[test]"
	touch $@

# The tests on the newest Python that ONNX Runtime serves, with the newest packages. To find those
# anew, delete .venv-newest.
NEWEST_PYTHON ?= python3.14
test-newest:
	$(MAKE) test-all VENV=.venv-newest PYTHON=$(NEWEST_PYTHON)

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
	cp -Rp LICENSE README.md conftest.py pyproject.toml setup.py skftrl tests examples build/sanitize
	rm -f build/sanitize/skftrl/_core/*.so build/sanitize/skftrl/_core/*/*.so
	cd build/sanitize && SKFTRL_SANITIZE=1 $(abspath $(BIN))/python setup.py --quiet build_ext --inplace
	cd build/sanitize && PYTHONPATH="$$PWD" ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		$(abspath $(BIN))/python -m pytest -q --numprocesses=auto --maxprocesses=8 --capture=sys $(or $(TESTS),tests)

# BASELINE=<commit> adds that commit of skftrl to the contenders.
bench: $(VENV)/.has-bench $(VENV)/.peers $(BASELINE:%=build/baseline/%)
	SKFTRL_BASELINE=$(BASELINE:%=build/baseline/%) $(BIN)/python -m benchmarks $(CASES)

# Which results differ from those of BASELINE=<commit>. MODELS=<words> picks some by their names.
compare: $(VENV)/.has-bench $(BASELINE:%=build/baseline/%)
	$(if $(BASELINE),,$(error Name the commit to compare with: make compare BASELINE=<commit>))
	$(BIN)/python -m benchmarks.compare build/baseline/$(BASELINE) $(MODELS)

build/baseline/%: | $(VENV)/.has-bench
	mkdir -p $@.partial
	git archive $* | tar -x -C $@.partial
	cd $@.partial && $(abspath $(BIN))/python setup.py --quiet build_ext --inplace
	mv $@.partial $@

# The recipes of doc/migrating.rst, each beside the library that it is for.
test-peers: $(VENV)/.has-test $(VENV)/.peers
	$(BIN)/python -m pytest -q -rs tests/integrations/test_migrating.py

# The server of examples/node, against Python's answers. It needs Node 20 and npm.
test-node: $(VENV)/.has-test
	cd examples/node && npm install --ignore-scripts --no-package-lock --no-audit --no-fund
	$(BIN)/python -m pytest -q tests/integrations/node_*.py

# A peer that has no wheel for this Python is left out, and the benchmarks and tests say so.
$(VENV)/.peers: | $(VENV)/.built
	for peer in vowpalwabbit datatable river dask-ml modern-fm; do \
		$(INSTALL) --only-binary :all: $$peer || true; \
	done
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The package, compiled in place.
$(VENV)/.built: $(BUILD_INPUTS) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# The packages of one extra. Given the name, pip takes the skftrl that is installed by now. Given
# the path, it would compile it again.
$(VENV)/.has-%: $(VENV)/.built
	$(INSTALL) "skftrl[$*]"
	touch $@

clean:
	rm -rf build dist *.egg-info skftrl/_core/*.so skftrl/_core/*/*.so
	rm -rf doc/_build doc/auto_examples doc/generated doc/sg_execution_times.rst
	rm -f $(VENV)/.built $(VENV)/.has-* $(VENV)/.peers .venv-oldest/.ready .venv-newest/.built
