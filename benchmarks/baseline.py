"""An earlier commit of skftrl as a contender, if `make bench BASELINE=<commit>` has built one."""

import os
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from .timing import Contender, Run


@cache
def _package(checkout: str) -> ModuleType:
    spec = spec_from_file_location("skftrl_baseline", Path(checkout, "skftrl", "__init__.py"))
    sys.modules[spec.name] = package = module_from_spec(spec)
    spec.loader.exec_module(package)
    return package


def baseline(
    make: Callable[[ModuleType], Run], label: str = "", share: float = 1.0
) -> list[Contender]:
    """The contender that `make` prepares from that commit's package, or none."""
    if not (checkout := os.environ.get("SKFTRL_BASELINE")):
        return []
    name = f"skftrl at {Path(checkout).name}{label}"
    return [Contender(name, make(_package(checkout)), share)]
