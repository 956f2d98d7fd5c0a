"""A field whose values no longer fit is inferred anew, and no other field is."""

import datetime as dt
import pickle
import warnings

import numpy as np
import pytest
from hashing_support import fitted, pipeline, reads_alike, rows_of, same, stream
from numpy.testing import assert_allclose, assert_array_equal
from records import crash_after

from skftrl import FieldHasher, FTRLClassifier, fit_stream

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pytestmark = pytest.mark.filterwarnings("ignore:The field")

N, CHANGE = 4600, 600
RNG = np.random.default_rng(0)
AMOUNTS = RNG.lognormal(3, 1, N)
IS_HIGH = (AMOUNTS > 20).tolist()
VECTORS = np.c_[np.log(AMOUNTS / 20), RNG.normal(size=(N, 5))]
MOMENTS = [
    dt.datetime(2025, 1, 1, 15 * high) + dt.timedelta(i % 300) for i, high in enumerate(IS_HIGH)
]
TAGS = [[f"t{tag}" for tag in RNG.choice(20, RNG.integers(1, 4), replace=False)] for _ in AMOUNTS]
TAGS = [
    RNG.permutation([*tags, *["high"] * high]).tolist()
    for tags, high in zip(TAGS, IS_HIGH, strict=True)
]
RECORDS = [{"amount": amount, "currency": "EUR"} for amount in AMOUNTS.tolist()]
IDS = [f"u{id}" for id in RNG.integers(500, size=N)]
NOTES = [f"parcel {i} was {'fine' if high else 'broken'} today" for i, high in enumerate(IS_HIGH)]


def seconds_of(moments, ticks=1):
    return [int(at.replace(tzinfo=dt.timezone.utc).timestamp()) * ticks for at in moments]


def grouped(numbers):
    return [f"{int(number):,}".replace(",", ".") for number in numbers]


# What a field holds at first, what it holds later, which tells the label, and its kind then.
CHANGES = {
    "zeros to vectors": ([[0.0] * 6] * N, VECTORS.tolist(), "vector"),
    "longer vectors": (VECTORS[:, 1:].tolist(), VECTORS.tolist(), "vector"),
    "smaller vectors": ((1000 * VECTORS).tolist(), VECTORS.tolist(), "vector"),
    "vectors to numbers": (VECTORS.tolist(), AMOUNTS, "smooth"),
    "smaller numbers": (1000 * AMOUNTS, AMOUNTS, "smooth"),
    "smaller around zero": (1000 * VECTORS[:, 0], VECTORS[:, 0], "smooth"),
    "larger numbers": (AMOUNTS, 1000 * AMOUNTS, "smooth"),
    "another level": (500 + VECTORS[:, 0], 900 + VECTORS[:, 0], "smooth"),
    "another unit": ([f"{x:.1f} kg" for x in AMOUNTS], [f"{x:.1f} lb" for x in AMOUNTS], "smooth"),
    "a new sign": (AMOUNTS.round(2), [f"${x:.2f}" for x in AMOUNTS], "smooth"),
    "decimal commas": (AMOUNTS.round(2), [f"{x:.2f}".replace(".", ",") for x in AMOUNTS], "smooth"),
    "grams to kilograms": ((1000 * AMOUNTS).round(), [f"{x:.2f} kg" for x in AMOUNTS], "smooth"),
    "cents to dollars": ((100 * AMOUNTS).round(), [f"${x:.2f}" for x in AMOUNTS], "smooth"),
    "a few prices": (
        np.where(IS_HIGH, 999, 499) + np.arange(N) % 3,
        np.where(IS_HIGH, 9.99, 4.99),
        "smooth",
    ),
    "unknown to vectors": (["unknown"] * N, VECTORS.tolist(), "vector"),
    "a few tags joined": (["low", "high"] * N, list(map("|".join, TAGS)), "category"),
    "thousands": (grouped(AMOUNTS.clip(0, 999)), grouped(50 * AMOUNTS), "smooth"),
    "record to number": (RECORDS, AMOUNTS, "smooth"),
    "number to record": (AMOUNTS, RECORDS, None),
    "joined tags": ([tags[0] for tags in TAGS], list(map("|".join, TAGS)), "category"),
    "another separator": (list(map(";".join, TAGS)), list(map("|".join, TAGS)), "category"),
    "ids to numbers": (IDS, AMOUNTS, "smooth"),
    "ids to text": (IDS, NOTES, "text"),
    "text to numbers": (NOTES, AMOUNTS, "smooth"),
    "numbers to times": (AMOUNTS, MOMENTS, "time"),
    "another order of dates": (MOMENTS, [f"{at:%d/%m/%Y %H:%M}" for at in MOMENTS], "time"),
    "to milliseconds": (seconds_of(MOMENTS), seconds_of(MOMENTS, 1000), "time"),
    "to seconds": (seconds_of(MOMENTS, 1000), seconds_of(MOMENTS), "time"),
}


def changing(name):
    before, after, _ = CHANGES[name]
    return rows_of([*before[:CHANGE], *after[CHANGE:]])


@pytest.mark.slow
@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_field_is_learned_and_announced_once(name):
    rows, model = changing(name), pipeline(FTRLClassifier(random_state=0))
    width = model.partial_fit(rows[:200], IS_HIGH[:200])[0].transform(rows[:1]).shape[1]
    [notice] = stream(model, rows[200:-500], IS_HIGH[200:-500])
    assert "'x'" in notice
    assert model[0].kinds_.get("x") == CHANGES[name][2]
    assert model.score(rows[-500:], IS_HIGH[-500:]) > 0.9
    assert model[0].transform(rows[-1:]).shape[1] == width
    parts = model[0].contributions(model, rows[-50:])
    margins = sum(parts.values()) + model[1].intercept_
    assert_allclose(margins, model.decision_function(rows[-50:]), atol=1e-4)


def test_vectors_after_empty_lists_need_no_second_start():
    rows, hasher = rows_of([[]] * 400 + VECTORS[:200].tolist()), FieldHasher(infer=True)
    assert not stream(hasher, rows)
    assert hasher.kinds_ == {"x": "vector"}


@pytest.mark.parametrize("values", [AMOUNTS, MOMENTS])
def test_an_empty_list_is_a_gap(values):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert reads_alike(fitted(values), [], None)


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 37, 1500])
@pytest.mark.parametrize(
    "name", ["zeros to vectors", "smaller numbers", "record to number", "joined tags"]
)
def test_in_batches_of_any_size(name, size):
    before, after, kind = CHANGES[name]
    n_rows = max(size, 200)
    hasher = FieldHasher(infer=True).fit(rows_of(before[:n_rows]))
    assert len(stream(hasher, rows_of(after[: max(2 * size, 800)]), size=size)) == 1
    assert hasher.kinds_["x"] == kind


@pytest.mark.parametrize("share", [0.8, 0.05])
def test_late_thousands_are_read_as_fit_reads_them(share):
    rng = np.random.default_rng(0)
    later = np.where(
        rng.random(5000) < share, rng.integers(1000, 5000, 5000), rng.integers(999, size=5000)
    )
    hasher = fitted(grouped(rng.integers(1, 999, 200)))
    before = hasher.transform(rows_of(["500"]))
    assert len(stream(hasher, rows_of(grouped(later)))) == 1
    assert reads_alike(hasher, "4.000", 4000)
    assert same(hasher.transform(rows_of(["500"])), before)


@pytest.mark.parametrize("name", ["smaller numbers", "longer vectors", "record to number"])
def test_other_fields_and_crosses_keep_their_columns(name):
    rows = [row | {"a": "p", "z": i % 9 / 2} for i, row in enumerate(changing(name))]
    hasher = FieldHasher(infer=True, interactions="pairs").fit(rows[:CHANGE])
    before = hasher.transform([{"a": "p", "z": 1.5}])
    assert stream(hasher, rows[CHANGE:2000])
    after = hasher.transform([{"a": "p", "z": 1.5}])
    assert after.shape == before.shape
    assert (after != before).nnz <= 2  # the gap of x has moved


@pytest.mark.slow
@pytest.mark.parametrize("name", CHANGES)
def test_containers_and_saved_copies_change_at_the_same_row(name):
    rows = changing(name)[:1600]
    containers = list, pd.DataFrame, pa.Table.from_pylist, pl.DataFrame
    hashers, saved = [FieldHasher(infer=True) for _ in containers], FieldHasher(infer=True)
    with pytest.warns(UserWarning, match="inferred anew"):
        for start in range(0, len(rows), 100):
            batch = rows[start : start + 100]
            saved = pickle.loads(pickle.dumps(saved)).partial_fit(batch)
            for hasher, container in zip(hashers, containers, strict=True):
                assert same(hasher._learn(container(batch)), saved.transform(batch))


@pytest.mark.filterwarnings("ignore:The recent values")
@pytest.mark.parametrize("n_batches", [11, 12, 13])
def test_a_stream_that_resumes_in_the_midst_of_a_change(n_batches, tmp_path):
    rows, path = changing("smaller numbers"), tmp_path / "checkpoint"
    batches = [(rows[at : at + 100], IS_HIGH[at : at + 100]) for at in range(0, 2000, 100)]
    whole, crashed, resumed = (pipeline(FTRLClassifier(random_state=0)) for _ in range(3))
    fit_stream(whole, batches)
    crash_after(batches[:n_batches], crashed, path)
    fit_stream(resumed, batches, checkpoint=path)
    assert "anew" in resumed[0].describe()["note"][0]
    assert_array_equal(resumed.predict_proba(rows[-50:]), whole.predict_proba(rows[-50:]))


def test_a_record_that_comes_back_with_a_leaf_in_place_of_an_inner_record():
    hasher, amounts = FieldHasher(infer=True), AMOUNTS[:1400].tolist()
    stream(hasher, rows_of([*({"a": {"p": x}, "b": x} for x in amounts), *amounts]))
    for _ in range(12):
        rows = rows_of({"a": x} for x in amounts[:200])
        stream(hasher, rows)
        assert same(hasher.transform(rows[:1]), hasher.transform(rows)[[0]])
    assert hasher.kinds_["x.a"] == "smooth"


def test_a_constant_keeps_its_format_through_a_bad_batch():
    hasher = fitted(["$0.00"] * 200)
    stream(hasher, rows_of([*(f"{n},5 €" for n in range(200)), *["$0.00"] * 200]))
    assert hasher.describe()["format"] == ["decimal mark '.'; unit '$'"]


def test_zeros_learn_the_format_of_rare_amounts():
    hasher = fitted(["0"] * 200)
    stream(hasher, rows_of(["$5", *["0"] * 199]))
    assert reads_alike(hasher, "$5", 5)


def test_a_slow_counter_from_zero_is_no_news():
    assert not stream(FieldHasher(infer=True), rows_of(np.arange(4000) // 1000))


def test_skops_keeps_a_hasher_in_the_midst_of_a_change():
    skops = pytest.importorskip("skops.io")
    rows, hasher = changing("smaller numbers"), FieldHasher(infer=True)
    for start in range(0, 2000, 60):
        loaded = skops.loads(skops.dumps(hasher), trusted=[FieldHasher])
        for each in (hasher, loaded):
            stream(each, rows[start : start + 60])
        assert same(loaded.transform(rows[-5:]), hasher.transform(rows[-5:]))
    assert "anew" in loaded.describe()["note"][0]


@pytest.mark.parametrize("params", [{"strict": True}, {"smooth": ["x"]}])
def test_named_kinds_and_strict_hashers_never_change(params):
    rows = changing("smaller numbers")
    hasher = FieldHasher(infer=True, **params).fit(rows[:CHANGE])
    before = hasher.transform(rows[:20])
    assert not stream(hasher, rows[CHANGE:])
    assert same(hasher.transform(rows[:20]), before)


def test_a_refused_batch_does_not_change_a_field():
    rows, model = changing("zeros to vectors"), pipeline(FTRLClassifier())
    stream(model, rows[:CHANGE], IS_HIGH[:CHANGE])
    before = pickle.dumps(model[0])
    for _ in range(5):
        with pytest.raises(ValueError):
            model.partial_fit(rows[-600:], [np.nan] * 600)
    assert pickle.dumps(model[0]) == before


@pytest.mark.parametrize("n_good", [0, 2000])
@pytest.mark.parametrize("name", ["decimal commas", "longer vectors", "another order of dates"])
def test_a_change_after_an_outage(name, n_good):
    before, after, _ = CHANGES[name]
    hasher = fitted(before[:400])
    assert not stream(hasher, rows_of([*["error", "timeout", "E503", "-"] * 250, *before[:n_good]]))
    assert len(stream(hasher, rows_of(after[:1400]))) == 1
    assert hasher.describe(rows_of(after[:100]))["unreadable"] == [0]


def test_dates_that_stay_ambiguous_for_days():
    moments = [dt.datetime(2024, 3, 1) + dt.timedelta(seconds=80 * i) for i in range(16_000)]
    hasher = fitted(moments[:500])
    assert len(stream(hasher, rows_of(f"{at:%d/%m/%Y %H:%M}" for at in moments), size=500)) == 1
    assert reads_alike(hasher, "02/03/2024", "2024-03-02")


@pytest.mark.parametrize("name", ["longer vectors", "record to number", "zeros to vectors"])
def test_a_change_that_is_rolled_out_slowly(name):
    before, after, kind = CHANGES[name]
    is_new = np.random.default_rng(0).random(N) < np.interp(
        range(N), [0, 400, 2500, 3000], [0, 0.6, 0.65, 1]
    )
    hasher = fitted(before[:400])
    assert (
        len(stream(hasher, rows_of((after if new else before)[i] for i, new in enumerate(is_new))))
        == 1
    )
    assert hasher.kinds_["x"] == kind


@pytest.mark.parametrize("name", ["smaller numbers", "vectors to numbers", "record to number"])
def test_naming_the_new_kind_keeps_the_columns(name):
    rows, hasher = changing(name), FieldHasher(infer=True)
    stream(hasher, rows[:2000])
    before = hasher.transform(rows[-20:])
    assert same(hasher.set_params(smooth=["x"]).transform(rows[-20:]), before)


@pytest.mark.filterwarnings("ignore:.*share a bucket")
def test_explaining_a_cross_with_a_field_that_became_a_vector():
    rows = [row | {"k": "a"} for row in changing("zeros to vectors")]
    model = pipeline(FTRLClassifier(), interactions="pairs")
    stream(model, rows[:2000], IS_HIGH[:2000])
    found = pd.DataFrame(model[0].explain(model, rows[-5:])).set_index(["field", "value"])
    assert found.loc["k & x", "weight"].idxmax() == "a & [0]"


@pytest.mark.parametrize(
    "regimes",
    [
        (1000 * AMOUNTS, AMOUNTS),
        (AMOUNTS, 1000 * AMOUNTS),
        ([f"A{n}" for n in range(N)], list(range(N))),
    ],
)
def test_values_that_come_back_do_not_change_a_field_again(regimes):
    hasher = FieldHasher(infer=True)
    assert len(stream(hasher, rows_of([*regimes[0][:2000], *regimes[1][:2000]] * 4))) == 1


def test_a_field_that_keeps_changing_comes_to_rest():
    rng, hasher = np.random.default_rng(0), FieldHasher(infer=True)
    days = [rng.lognormal(size=1200) * 1000 ** (day % 2) for day in range(24)]
    assert len(stream(hasher, rows_of(np.concatenate(days[:12])))) <= 4
    assert not stream(hasher, rows_of(np.concatenate(days[12:])))


def test_each_fresh_start_needs_twice_the_values():
    """The size changes 23 times, but eight starts would need 200 * (2**8 - 1) values."""
    rng, hasher = np.random.default_rng(0), FieldHasher(infer=True)
    days = [rng.normal(size=(1200, 2)) * 1000 ** (day % 2) for day in range(24)]
    assert len(stream(hasher, rows_of(np.concatenate(days)))) < 8


def steady_columns(rng, n):
    steps, noise = np.arange(n), rng.normal(size=n)
    start = dt.datetime(2025, 1, 1)
    columns = {
        "normal": noise,
        "heavy tail": rng.lognormal(0, 4, n),
        "mostly zero": rng.lognormal(5, 2, n) * (rng.random(n) < 0.2),
        "counter": steps,
        "counter with gaps": np.cumsum(rng.integers(1000, size=n)),
        "countdown": n - steps,
        "counter that restarts": steps % 1500,
        "day": 5 + steps // 700,
        "trend": 0.05 * steps + noise,
        "growth": np.exp(7 * steps / n + noise),
        "decay": np.exp(-7 * steps / n + noise),
        "walk": np.cumsum(noise),
        "season": np.cos(steps / rng.uniform(50, 1000)) + 0.01 * noise,
        "three decimals": [f"{x:.3f}" for x in rng.lognormal(1, 1, n)],
        "question marks": np.where(rng.random(n) < 0.3, "?", rng.integers(90, size=n)),
        "time": [start + dt.timedelta(seconds=int(at)) for at in steps * rng.integers(1, 9999)],
        "epoch": 1_700_000_000 + 97 * steps,
        "padded counter": [f"{step * 30:05}" for step in steps],
        "hexadecimal": [f"{id:08x}" for id in rng.integers(2**32, size=n)],
        "user_id": steps // 3,
        "letters": rng.choice(list("abc"), n),
        "constant": ["unknown"] * n,
        "flag": rng.random(n) < 0.3,
        "city": rng.choice(["Paris, France", "New York", "Rome", *IDS[:20]], n),
        "tags": ["|".join(TAGS[at]) for at in rng.integers(N, size=n)],
        "list": [TAGS[at] for at in rng.integers(N, size=n)],
        "note": [NOTES[at] for at in rng.integers(N, size=n)],
        "vector": rng.normal(size=(n, 4)).tolist(),
        "record": [RECORDS[at] for at in rng.integers(N, size=n)],
    }
    gaps = rng.choice([0, 0.1])
    return {
        name: [None if rng.random() < gaps else x for x in getattr(values, "tolist", values.copy)()]
        for name, values in columns.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_steady_streams_trends_and_one_bad_batch_change_nothing(seed):
    rng = np.random.default_rng(seed)
    size, n_rows = [25, 100, 200, 1000][seed % 4], 6000
    columns = steady_columns(rng, n_rows)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    hasher = FieldHasher(infer=True).partial_fit(rows[:1000])
    before = hasher.describe()
    probe = rows[:20]
    matrix = hasher.transform(probe)
    notices = []
    for start in range(1000, n_rows, 1000):
        notices += stream(hasher, rows[start : start + 1000], size=size)
        if start < n_rows - 1000:
            bad = {name: list(CHANGES.values())[rng.integers(len(CHANGES))][1] for name in columns}
            n_bad = rng.choice([1, 200, 600])
            batch = [{name: values[at] for name, values in bad.items()} for at in range(n_bad)]
            notices += stream(hasher, batch, size=n_bad)
    assert not notices
    after = hasher.describe()
    assert (after["kind"], after["format"]) == (before["kind"], before["format"])
    assert same(hasher.transform(probe), matrix)
