"""Say which results differ between this checkout and another: `make compare BASELINE=<commit>`.

Each checkout trains the models of `models.py` in a process of its own, and nothing is stored. The
exit status is 1 if any result differs, in any bit.
"""

import argparse
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

Results = dict[str, np.ndarray]  # of one model, by name

_HERE = Path(__file__).parent


def results_at(checkout: Path, words: list[str]) -> dict[str, Results]:
    """By model. Its script imports whichever skftrl comes first on the path."""
    finished = subprocess.run(
        [sys.executable, _HERE / "models.py", *words],
        env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
        stdout=subprocess.PIPE,
        check=True,
    )
    return pickle.loads(finished.stdout)


def differences(ours: Results, theirs: Results) -> list[str]:
    """A few words on each result that differs. A model that raised has only an `error`."""
    if "error" in ours or "error" in theirs:
        sides = {"here": ours, "at the baseline": theirs}
        return [f"{found['error']} {side}" for side, found in sides.items() if "error" in found]
    found = [f"{name} on one side only" for name in sorted(ours.keys() ^ theirs.keys())]
    for name, new in ours.items():
        old = theirs.get(name, new)
        if new.shape != old.shape or new.dtype != old.dtype:
            found.append(f"{name} in shape or type")
        elif not np.array_equal(new, old, equal_nan=True):
            change = np.abs(new - old).max() / np.abs([new, old]).max()
            found.append(f"{name} by {change:.1g}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    parser.add_argument("baseline", type=Path, help="a checkout that is built in place")
    parser.add_argument("words", nargs="*", help="only the models with one of these in their name")
    arguments = parser.parse_args()
    if not (arguments.baseline / "skftrl" / "__init__.py").exists():
        parser.error(f"{arguments.baseline} is not a checkout of skftrl")
    with ThreadPoolExecutor() as pool:
        checkouts = _HERE.parent, arguments.baseline
        ours, theirs = pool.map(lambda checkout: results_at(checkout, arguments.words), checkouts)
    if not ours:
        parser.error(f"no model has {' or '.join(arguments.words)} in its name")
    n_different = 0
    for name in ours:
        if found := differences(ours[name], theirs.get(name, {"error": "missing"})):
            print(f"{name}: {', '.join(found)}")
            n_different += 1
    print(f"{n_different} of {len(ours)} models differ.")
    return 1 if n_different else 0


if __name__ == "__main__":
    sys.exit(main())
