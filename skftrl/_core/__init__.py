"""The compiled core. `loops` is the build for the widest instruction set that runs here."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

try:
    from .cpu import instruction_sets
except ModuleNotFoundError as error:
    raise ImportError(
        f"skftrl was imported from {os.path.dirname(__path__[0])}, a source checkout that is not "
        "built. If you have installed skftrl, start Python from another directory. To work in "
        "the checkout, build it with `pip install -e .` or `make test`."
    ) from error

instruction_set = os.environ.get("SKFTRL_SIMD") or instruction_sets()[-1]
if instruction_set not in instruction_sets():
    raise ImportError(
        f"SKFTRL_SIMD={instruction_set} cannot run on this machine. "
        f"Unset it, or choose one of {', '.join(instruction_sets())}."
    )

if TYPE_CHECKING:
    from . import baseline as loops
else:
    loops = import_module(f".{instruction_set}", __name__)

__all__ = ["instruction_set", "instruction_sets", "loops"]
