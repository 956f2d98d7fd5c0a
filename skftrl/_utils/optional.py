"""Imports of the packages that only an extra installs."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra of skftrl brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This part of skftrl needs {module}, which comes with the extra '{extra}': "
            f'run pip install ".[{extra}]" in the skftrl checkout.'
        ) from error
