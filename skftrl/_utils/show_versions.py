"""What a bug report needs."""

import platform
from importlib.metadata import version

from .. import _core
from .._version import __version__


def show_versions() -> None:
    """Print the versions of skftrl and what it runs on, and the instruction set in use.

    Examples
    --------
    >>> show_versions()  # doctest: +ELLIPSIS
    skftrl: ...
    instruction set: ...
    """
    available = ", ".join(_core.instruction_sets())
    print(f"skftrl: {__version__}")
    print(f"instruction set: {_core.instruction_set} (this machine runs {available})")
    print(f"python: {platform.python_version()} on {platform.platform()}")
    for package in ("scikit-learn", "numpy", "scipy", "joblib", "narwhals"):
        print(f"{package}: {version(package)}")
