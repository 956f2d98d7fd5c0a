"""An earlier commit of skftrl as a contender, if `make bench BASELINE=<commit>` has built one."""

import os
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from .timing import Contender, Run


def _unload_skftrl() -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] == "skftrl"]
    return {name: sys.modules.pop(name) for name in names}


@cache
def _package(checkout: str) -> ModuleType:
    """Compiled modules import each other by their full names, so ours must step aside."""
    ours = _unload_skftrl()
    try:
        spec = spec_from_file_location("skftrl", Path(checkout, "skftrl", "__init__.py"))
        sys.modules["skftrl"] = package = module_from_spec(spec)
        spec.loader.exec_module(package)
    finally:
        _unload_skftrl()
        sys.modules.update(ours)
    return package


def baseline(
    make: Callable[[ModuleType], Run], label: str = "", share: float = 1.0
) -> list[Contender]:
    """The contender that `make` prepares from that commit's package, or none."""
    if not (checkout := os.environ.get("SKFTRL_BASELINE")):
        return []
    name = f"skftrl at {Path(checkout).name}{label}"
    return [Contender(name, make(_package(checkout)), share)]
