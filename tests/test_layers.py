"""Imports point downwards, so that each part of the package can be read without those above it."""

import ast
from pathlib import Path

import pytest

import skftrl

PACKAGE = Path(skftrl.__file__).parent
# From the bottom to the top. A part may import those before it.
PARTS = [
    *("_version", "_core", "_utils", "_saving", "_losses", "_input", "schedules", "spaces"),
    *("_docs", "_model", "_settings", "_scaling", "_rates", "_training", "_online_estimator"),
    *("_base", "_classifier", "_regressor", "_fm", "_neural", "_hashing", "_steps", "_pipeline"),
    *("_search", "_streaming", "_onnx", "onnx", "_dask", "distributed", "_plotting", "plotting"),
]


def imported_parts(file):
    """Leaves out what is imported only for its type."""
    folders = file.relative_to(PACKAGE).parts[:-1]
    for node in ast.parse(file.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.ImportFrom) and node.level == len(folders) + 1:
            names = [node.module] if node.module else [alias.name for alias in node.names]
            yield from (name.partition(".")[0] for name in names)


@pytest.mark.parametrize("part", PARTS)
def test_a_part_imports_only_those_below_it(part):
    for file in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        for other in imported_parts(file):
            assert PARTS.index(other) <= PARTS.index(part), f"{file.name} imports {other}"
