"""Settings for all tests, those in docstrings and in the manual included."""

import gc
import os

import numpy as np
import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it on import

_STARTING_CLUSTERS = ("clusters.rst", "test_distributed_cluster.py")

# skl2onnx cannot be imported beside the newest scikit-learn until it has caught up with it. The
# tests keep that scikit-learn and leave out its converters, which `make test-oldest` always covers.
try:
    import skl2onnx  # noqa: F401
except ImportError:
    collect_ignore = ["skftrl/_onnx/converters.py"]


def pytest_itemcollected(item: pytest.Item) -> None:
    if item.path.name in _STARTING_CLUSTERS:
        item.add_marker("slow")


def pytest_collection_finish() -> None:
    """Keep the garbage collector from going through all modules and tests again and again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def same_draws_in_every_run() -> None:
    """`random_state=None` draws from NumPy's global generator, so a test would pass by chance."""
    np.random.seed(int(os.environ.get("SKFTRL_TEST_SEED", "0")))  # noqa: NPY002
