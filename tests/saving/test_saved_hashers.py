"""Hashers that format 3 stored in every state, with the matrices that they went on to make.

Never write the file anew. Run as a script under that release, this module wrote it.
"""

import datetime as dt
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from records import model_in, record_of

from skftrl import FieldHasher

FILE = Path(__file__).parents[1] / "saved" / "hashers-3.pkl"
pytestmark = pytest.mark.filterwarnings("ignore:The field")

# No random generator, whose stream a later NumPy might change.
NUMBERS = (np.arange(1300) ** 2 * 7919 % 10_007).tolist()
MOMENTS = [dt.datetime(2025, 1, 1) + dt.timedelta(minutes=50 * n) for n in NUMBERS]
FORMATS = {"log": "%b %d %H:%M:%S", "clock": "%d %B, %I:%M %p"}
ROWS = [
    {
        "address": f"{n} {('Millstreet', 'Harbourlane')[n % 2]}",
        "born": f"24/03/{50 + n % 50}",
        "day": f"{1 + n % (12 if i < 400 else 28):02}/{1 + n % 11:02}/2025",
        "empty": None if i < 400 else n / 8,
        "flag": n % 2,
        "tags": "|".join(f"t{n // 7**power % 7}" for power in range(1 + n % 3)),
        "user": {"age": n % 80, "city": f"c{n % 30}"},
        "vector": [n / 999, n % 17 / 7],
        "weight": f"{n / 10:.1f} kg".replace(".", ","),
        "zero": 0 if i < 400 else n,
        **{name: at.strftime(form) for name, form in FORMATS.items()},
    }
    for i, (n, at) in enumerate(zip(NUMBERS, MOMENTS, strict=True))
]


def stored_hasher(n_rows):
    return FieldHasher(infer=True, times=FORMATS).partial_fit(ROWS[:n_rows])


def matrices(hasher, n_rows):
    """Before it learns more, and after each later batch. The births are left out of those."""
    found = [hasher.transform(ROWS[:3])]
    for start in range(n_rows, len(ROWS), 300):
        later = [row | {"born": None} for row in ROWS[start : start + 300]]
        found.append(hasher.partial_fit(later).transform(later[:3]))
    return [(matrix.indices, matrix.data) for matrix in found]


def records():
    return pickle.loads(FILE.read_bytes())


@pytest.mark.parametrize("container", ["pickle", "skops"])
@pytest.mark.parametrize("n_rows", [40, 300])
def test_they_hash_and_learn_as_they_did(n_rows, container):
    record = records()[n_rows]
    hasher = pickle.loads(pickle.dumps(model_in(record, container)))
    for found, expected in zip(matrices(hasher, n_rows), record["before"], strict=True):
        assert_array_equal(found[0], expected[0])
        assert_allclose(found[1], expected[1], atol=1e-6)


@pytest.mark.parametrize(("n_rows", "usual"), [(40, "provisional"), (300, "settled")])
def test_their_states_have_names(n_rows, usual):
    found = model_in(records()[n_rows], "pickle").describe()
    states = dict(zip(found["field"], found["state"], strict=True))
    assert (states.pop("day"), states.pop("empty"), *set(states.values())) == (
        "ambiguous",
        "empty",
        usual,
    )


def test_they_lose_the_words_of_their_rows():
    record = records()[40]
    assert b"millstreet" in record["pickle"]
    assert b"millstreet" not in pickle.dumps(model_in(record, "pickle"))


def test_their_formats_without_a_year_take_the_29th_of_february():
    hasher = model_in(records()[300], "pickle")
    leap, plain = (
        hasher.transform(
            [{name: f"{dt.datetime(2024, 2, day):{form}}" for name, form in FORMATS.items()}]
        )
        for day in (29, 28)
    )
    assert (leap != plain).nnz == 0


def test_their_fields_can_be_inferred_anew():
    hasher = model_in(records()[300], "pickle")
    with pytest.warns(UserWarning, match="'address' no longer fit"):
        for start in range(300, 900, 200):
            hasher.partial_fit([row | {"address": row["vector"]} for row in ROWS[start:][:200]])
    assert hasher.kinds_["address"] == "vector"


if __name__ == "__main__":
    found = {n: record_of(stored_hasher(n), matrices(stored_hasher(n), n)) for n in (40, 300)}
    with open(FILE, "xb") as file:
        pickle.dump(found, file, protocol=4)
