"""The plots show the model's own numbers."""

import pickle
import sys
import tracemalloc
from itertools import combinations, pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skftrl import (
    FieldHasher,
    FMRegressor,
    FTRLClassifier,
    FTRLRegressor,
    NeuralFMRegressor,
    OnlinePipeline,
    ProgressiveSearch,
)
from skftrl.plotting import (
    plot_contributions,
    plot_effect,
    plot_progress,
    plot_schedule,
    plot_search,
    plot_weights,
)
from skftrl.schedules import CosineSchedule, StepSchedule, WarmupSchedule

X = np.random.default_rng(0).normal(size=(500, 4))
Y = X @ [1, 0, -3, 2]


@pytest.fixture(autouse=True)
def no_window():
    plt.switch_backend("agg")
    plt.close("all")  # those of the doctests
    yield
    plt.close("all")


def bars(ax):
    ax.figure.canvas.draw()
    labels = [label.get_text() for label in ax.get_yticklabels()]
    return dict(zip(labels, (bar.get_width() for bar in ax.patches), strict=True))


def test_each_plot_draws_on_the_given_axes():
    search = ProgressiveSearch(FTRLRegressor(), {"l1": [0, 1]}).fit(X, Y)
    model, axes = search.best_estimator_, plt.subplots(4)[1]
    assert plot_progress(model, ax=axes[0]) is axes[0]
    assert plot_weights(model, ax=axes[1]) is axes[1]
    assert plot_search(search, ax=axes[2]) is axes[2]
    assert plot_schedule("step", 10, ax=axes[3]) is axes[3]
    assert all(ax.has_data() for ax in axes)
    assert len(plt.get_fignums()) == 1


@pytest.mark.parametrize("model", [FTRLRegressor(), FMRegressor()])
def test_progress_of_a_pipeline(model):
    recent, progressive = plot_progress(make_pipeline(StandardScaler(), model).fit(X, Y)).lines
    assert_array_equal(recent.get_data(), [model.history_["t"], model.history_["loss"]])
    assert progressive.get_ydata()[-1] == model.progressive_loss_


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("cosine", CosineSchedule(50)),
        (CosineSchedule(20), CosineSchedule(20)),
        (WarmupSchedule(10, "cosine"), WarmupSchedule(10, CosineSchedule(40))),
    ],
)
def test_schedule_lasts_as_in_a_fit(given, meant):
    t, factors = plot_schedule(given, 50).lines[0].get_data()
    assert_array_equal(t, range(50))
    assert_array_equal(factors, meant(t))


def test_schedule_by_epoch_and_over_a_long_stream():
    assert plot_schedule(StepSchedule(step=1, unit="epoch"), 5).get_xlabel() == "pass"
    assert plot_schedule("inverse", 10**12).lines[0].get_xdata()[-1] == 10**12 - 1


def test_weights_are_the_largest_with_their_names():
    model = FTRLRegressor().fit(pd.DataFrame(X, columns=["a", "b", "$c^$", "d"]), Y)
    shown = bars(plot_weights(model, top=3))
    assert list(shown) == ["$c^$", "d", "a"]
    assert_allclose(list(shown.values()), model.coef_[[2, 3, 0]])
    names = pd.Series(list("pqrs"), index=[3, 2, 1, 0])
    assert list(bars(plot_weights(model.compact(), names, 1))) == ["r"]


def test_weights_name_their_class():
    model = FTRLClassifier().fit(X, np.array(["a", "b", "c"])[X[:, :3].argmax(axis=1)])
    assert set(bars(plot_weights(model, top=3))) == {"x0 (a)", "x1 (b)", "x2 (c)"}


def test_zero_weights_have_no_bar():
    assert bars(plot_weights(FTRLRegressor(l1=1e9).fit(X, Y))) == {}


def test_wide_weights_stay_sparse():
    width = 2**24
    wide = sp.csr_matrix((np.ones(2, np.float32), [5, width - 1], [0, 1, 2]), (2, width))
    model, ax = FTRLClassifier(learning_rate=1).fit(wide, [0, 1]), plt.gca()
    tracemalloc.start()
    plot_weights(model, ax=ax)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * width  # a dense coef_ takes 4 bytes a column
    assert set(bars(ax)) == {"x5", f"x{width - 1}"}


def test_search_shows_every_candidate_and_the_front():
    grid = {"l1": [0, 30, 1e9], "learning_rate": [0.01, 0.5]}
    search = ProgressiveSearch(FTRLRegressor(random_state=0), grid).fit(X, Y)
    ax, results = plot_search(search), search.results_
    points = np.column_stack([results["n_nonzero"], results["progressive_loss"]])
    assert_array_equal(ax.collections[0].get_offsets(), points)
    front, best = (line.get_xydata() for line in ax.lines)
    assert (np.diff(front, axis=0) * [1, -1] >= 0).all()
    assert_array_equal([front[-1], best[0]], points[[search.best_index_] * 2])
    assert ax.get_xlim()[0] <= front[0, 0] == 0


def test_bad_arguments_are_refused_before_a_figure_opens():
    model = FTRLRegressor().fit(X, Y)
    for error, message, plot, *arguments in [
        (NotFittedError, "not fitted", plot_progress, FTRLRegressor()),
        (TypeError, "got Ridge", plot_weights, Ridge().fit(X, Y)),
        (TypeError, "must be a ProgressiveSearch", plot_search, model),
        (ValueError, "has 1 names", plot_weights, model, ["a"]),
        (ValueError, "top", plot_weights, model, None, 0),
        (ValueError, "n_steps", plot_schedule, "cosine", 0),
        (ValueError, "schedule", plot_schedule, "cosin", 10),
    ]:
        with pytest.raises(error, match=message):
            plot(*arguments)
    assert not plt.get_fignums()


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="the extra 'plot'"):
        plot_schedule("cosine", 10)


TABLE = pd.DataFrame(
    {
        "size": np.where(np.arange(500) % 50, X[:, 0].round(1), np.nan),
        "shop": np.where(X[:, 1] > 0, "$a$", "b"),
        "at": np.datetime64("2026-03-04") + np.arange(500).astype("m8[h]") // 10 * 10,
    }
)


def fitted(model, y):
    hasher = FieldHasher(1000, infer=True)
    return hasher, model.fit(hasher.fit_transform(TABLE), y)


def test_contributions_of_many_rows_and_of_one():
    hasher, model = fitted(FTRLRegressor(random_state=0), X[:, 0] ** 2 + 9 * (X[:, 1] > 0))
    parts = hasher.contributions(model, TABLE)
    drawn = bars(plot_contributions(hasher, model, TABLE))
    assert list(drawn) == ["shop", "size", "at"]
    assert_allclose(drawn["shop"], np.abs(parts["shop"] - parts["shop"].mean()).mean())
    drawn = bars(plot_contributions(hasher, model, iter(TABLE[1:2].to_dict("records"))))
    labels = {"at": "at = 2026-03-04", "shop": "shop = $a$", "size": "size = -0.5"}
    assert drawn == pytest.approx({labels[name]: part[1] for name, part in parts.items()})


def test_contributions_beside_a_background():
    hasher, model = fitted(FMRegressor(random_state=0), X[:, 0] ** 2 + 9 * (X[:, 1] > 0))
    parts, usual = (hasher.contributions(model, rows) for rows in (TABLE[:2], TABLE[100:]))
    drawn = bars(plot_contributions(hasher, model, TABLE[:1], background=TABLE[100:]))
    assert drawn["size = <missing>"] == pytest.approx(parts["size"][0] - usual["size"].mean())
    margins = model.predict(hasher.transform(TABLE))
    assert sum(drawn.values()) == pytest.approx(margins[0] - margins[100:].mean(), rel=1e-4)
    drawn = bars(plot_contributions(hasher, model, TABLE[:2], background=TABLE[100:]))
    assert drawn["shop"] == pytest.approx(np.abs(parts["shop"] - usual["shop"].mean()).mean())
    with pytest.raises(ValueError, match="`background` has no rows"):
        plot_contributions(hasher, model, TABLE, background=[])


def test_a_row_shows_the_values_of_crosses_and_shortens_long_ones():
    rows = [{"a": "x" * 99, "b": i % 2, "t": f"2026-01-02 03:04:0{i}"} for i in range(8)]
    hasher = FieldHasher(100, times=["t"], interactions=[("a", "b")])
    model = FTRLRegressor().fit(hasher.fit_transform(rows), range(8))
    cut = "x" * 29 + "…"
    assert set(bars(plot_contributions(hasher, model, rows[1:2]))) == {
        *(f"a = {cut}", "b = 1", "t = 2026-01-02 03:04:01", f"a & b = {cut} & 1")
    }


@pytest.mark.slow
@pytest.mark.parametrize("is_frozen", [False, True])
def test_weights_of_a_hashed_model_name_its_fields(is_frozen):
    table = TABLE.assign(n=X[:, 2], count=np.arange(500) % 3, v=list(X[:, :3]))
    hasher = FieldHasher(infer=True, numeric=["n"], binned=["count"], interactions=[("at", "shop")])
    hasher = FrozenEstimator(hasher.fit(table)) if is_frozen else hasher
    ax = plot_weights(make_pipeline(hasher, FTRLRegressor()).fit(table, Y), top=1000)
    labels = {label.get_text() for label in ax.get_yticklabels()}
    assert {label.partition(":")[0] for label in labels} == {*table, "at & shop"}
    assert {"n", "count: 0", "size: <missing>", "size: slope", "at: March", "v: [2]"} <= labels
    assert any(label.startswith("at: knot at 2026-03-") for label in labels)


def test_weights_name_a_ramp_by_its_ends():
    rows, model = [{"late": i % 3} for i in range(300)], FTRLRegressor(monotonic_cst={"late": 1})
    model = OnlinePipeline([("hash", FieldHasher(infer=True)), ("model", model)])
    model.fit(rows, [5 * (row["late"] == 2) for row in rows])
    assert next(iter(bars(plot_weights(model)))) == "late: from 1 to 2"


def screen_shares(ax, numbers):
    """Where the numbers lie, as shares of the axes' width."""
    ax.figure.canvas.draw()
    places = ax.transData.transform(np.c_[numbers, np.zeros(len(numbers))])
    return ax.transAxes.inverted().transform(places)[:, 0]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_skewed_field_fills_its_axis(sign):
    incomes = sign * np.random.default_rng(0).lognormal(8, 2, 5000).round()
    table, hasher = pd.DataFrame({"income": incomes}), FieldHasher(infer=True)
    table.loc[::10, "income"] = np.nan
    model = FTRLRegressor().fit(hasher.fit_transform(table), np.log1p(np.abs(incomes)))
    ax = plot_effect(hasher, model, table, "income", ax=plt.subplots(figsize=(4, 3))[1])
    quartiles = screen_shares(ax, np.quantile(incomes, [0.25, 0.5, 0.75]))
    assert_allclose(quartiles, [0.3, 0.5, 0.7], atol=0.05)
    points, effects = ax.lines[0].get_data()
    assert len(points) < 50
    assert np.corrcoef(np.log1p(np.abs(points)), effects)[0, 1] > 0.98
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert len(boxes) > 4
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
    assert {text.get_text() for text in ax.texts} == {"rows", "missing or unreadable: 10%"}
    pickle.dumps(ax.figure)


def test_an_even_field_keeps_a_linear_axis_and_shows_its_rows():
    ages = np.repeat([20, 30, 40, 50], [100, 400, 200, 100])
    table, hasher = pd.DataFrame({"age": ages}), FieldHasher(infer=True)
    ax = plot_effect(hasher, FTRLRegressor().fit(hasher.fit_transform(table), ages), table, "age")
    assert ax.get_xscale() == "linear"
    places, heights = np.array(ax.collections[0].get_segments())[:, 1].T
    assert_allclose([places, heights / heights.max()], [[20, 30, 40, 50], [0.25, 1, 0.5, 0.25]])


@pytest.mark.parametrize("values", [[7.0] * 9, [np.nan] * 9, [0] * 8 + [1], [0] * 7 + [1, 1e9]])
def test_the_effect_of_a_field_that_hardly_varies(values):
    table, hasher = pd.DataFrame({"x": values}), FieldHasher(smooth=["x"])
    model = FTRLRegressor().fit(hasher.fit_transform(table), range(9))
    ax = plot_effect(hasher, model, table, "x")
    ax.figure.canvas.draw()
    assert [x for line in ax.lines for x in line.get_xdata()] == sorted({*table["x"].dropna()})


def a_year_of_hours(**params):
    table = pd.DataFrame({"at": pd.date_range("2026-01-01", periods=24 * 365, freq="h")})
    at = table["at"].dt
    y = np.sin(at.hour / 24 * 2 * np.pi) + 3 * (at.day_of_week == 5) + at.day_of_year / 100
    steps = [("hash", FieldHasher(infer=True)), ("model", FTRLRegressor(random_state=0, **params))]
    return OnlinePipeline(steps).fit(table, y), table


@pytest.mark.slow
@pytest.mark.parametrize(
    "axes", [lambda: None, plt.gca, lambda: plt.figure().add_axes((0, 0, 1, 1))]
)
def test_a_time_is_shown_by_trend_hour_and_weekday(axes):
    model, table = a_year_of_hours()
    ax = plot_effect(model[0], model, table, "at", ax=axes())
    trend, hour, weekday = ax.figure.axes
    assert (trend, hour.get_xlabel(), weekday.get_xlabel()) == (ax, "hour", "weekday")
    assert_allclose(hour.lines[0].get_ydata(), np.sin(np.arange(24) / 24 * 2 * np.pi), atol=0.05)
    assert_allclose(weekday.lines[0].get_ydata(), 3 * (np.arange(7) == 5) - 3 / 7, atol=0.05)
    weeks = ax.lines[0].get_ydata()
    assert_allclose(weeks - weeks[0], 0.07 * np.arange(53), atol=0.1)
    ax.figure.canvas.draw()
    assert not any(a.bbox.overlaps(b.bbox) for a, b in combinations(ax.figure.axes, 2))
    plot_effect(model[0], model, table, "at", ax=ax)
    assert [len(panel.lines) for panel in ax.figure.axes] == [2, 2, 2]


def test_a_time_has_only_the_panels_that_its_rows_can_show():
    def panels(model, rows):
        return [ax.get_xlabel() for ax in plot_effect(model[0], model, rows, "at").figure.axes]

    model, table = a_year_of_hours()
    assert panels(model, table[:200]) == ["at", "hour"]
    assert panels(model, table[::24]) == ["at", "weekday"]
    assert panels(model, table[:40]) == ["at"]
    assert panels(*a_year_of_hours(monotonic_cst={"at": 1})) == ["at"]


def test_stray_dates_do_not_squeeze_the_trend():
    model, table = a_year_of_hours()
    table.loc[::1000, "at"] = pd.Timestamp("1970-01-01")
    ax = plot_effect(model[0], model, table, "at")
    assert len(ax.lines[0].get_xdata()) == 53
    assert "9 far earlier or later rows are left out" in [text.get_text() for text in ax.texts]


def test_a_code_at_the_end_of_an_axis_has_a_tick():
    shares = np.where(np.arange(3000) % 30, np.linspace(0, 1, 3000), -999)
    table, hasher = pd.DataFrame({"x": shares}), FieldHasher(infer=True)
    model = FTRLRegressor().fit(hasher.fit_transform(table), shares > 0.5)
    assert plot_effect(hasher, model, table, "x").get_xticks()[0] == -1000


def test_a_rows_time_is_shown_on_its_own_clock():
    times = pd.date_range("2021-01-01 20:00", periods=9, freq="h", tz="America/Los_Angeles")
    table, hasher = pd.DataFrame({"t": times}), FieldHasher(infer=True)
    model = FTRLRegressor().fit(hasher.fit_transform(table), range(9))
    assert list(bars(plot_contributions(hasher, model, table[:1]))) == ["t = 2021-01-01 20:00"]


def test_curves_name_their_quantiles():
    hasher, model = fitted(FTRLRegressor("quantile", quantile=[0.1, 0.9]), Y)
    texts = plot_effect(hasher, model, TABLE, "size").get_legend().get_texts()
    assert [text.get_text() for text in texts] == ["quantile 0.1", "quantile 0.9"]


def test_a_streaming_search_is_drawn_by_the_loss_that_it_ranks_by():
    search = ProgressiveSearch(FTRLRegressor(), {"l1": [0, 30]})
    ax = plot_search(search.partial_fit(X, Y).partial_fit(X, Y))
    assert ax.get_ylabel() == "served loss"
    assert_array_equal(ax.collections[0].get_offsets()[:, 1], search.results_["served_loss"])


@pytest.mark.parametrize("field", ["size", "at"])
@pytest.mark.parametrize("model", [FTRLClassifier(), FMRegressor(n_factors=2)])
def test_the_effect_of_numbers_and_times(field, model):
    hasher, model = fitted(model, np.digitize(X[:, 0], [-1, 1]))
    means = pd.DataFrame(hasher.contributions(model, TABLE)[field]).groupby(TABLE[field]).mean()
    ax = plot_effect(hasher, model, TABLE, field)
    assert_array_equal(ax.lines[0].get_xdata(), means.index)
    assert_allclose(np.transpose([line.get_ydata() for line in ax.lines]), means)
    assert (ax.get_legend() is None) == (means.shape[1] == 1)


def test_the_effect_of_a_category():
    hasher, model = fitted(FTRLClassifier(), np.where(X[:, 1] > 0, "x", np.where(Y > 0, "y", "z")))
    drawn = bars(plot_effect(hasher, model, TABLE, "shop"))
    assert len(drawn) == 6
    assert drawn["$a$ (x)"] > 0 > drawn["b (x)"]


def test_refusals_of_the_plots_of_fields():
    hasher, model = fitted(FTRLRegressor(), Y)
    with pytest.raises(ValueError, match=r"one of \['at', 'shop', 'size'\]: got 'sise'"):
        plot_effect(hasher, model, TABLE, "sise")
    with pytest.raises(ValueError, match="no rows"):
        plot_contributions(hasher, model, [])
    with pytest.raises(TypeError, match="must be a FieldHasher"):
        plot_contributions(model, hasher, TABLE)
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    "values",
    [
        np.datetime64("2013-07-01") + np.arange(0, 7 * 24, 2).astype("m8[h]"),
        np.arange(84) * 1e4 / 3,
    ],
    ids=["times", "long numbers"],
)
def test_the_ticks_of_a_curve_do_not_overlap(values):
    rows, hasher = [{"x": value} for value in values], FieldHasher(infer=True)
    model = FTRLRegressor().fit(hasher.fit_transform(rows), np.arange(84))
    ax = plot_effect(hasher, model, rows, "x", ax=plt.subplots(figsize=(4, 3))[1])
    ax.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert len(boxes) > 2
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_plots_of_a_network():
    rows, hasher = (
        [{"shop": "ab"[i % 2], "size": i % 7} for i in range(200)],
        FieldHasher(infer=True),
    )
    y = [3 * (row["shop"] == "a") + row["size"] for row in rows]
    model = NeuralFMRegressor(random_state=0).fit(hasher.fit_transform(rows), y)
    shops, ax = hasher.contributions(model, rows)["shop"], plot_effect(hasher, model, rows, "shop")
    bars = {
        tick.get_text(): bar.get_width()
        for tick, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)
    }
    assert bars == pytest.approx({"a": shops[::2].mean(), "b": shops[1::2].mean()})
    assert (np.diff(plot_effect(hasher, model, rows, "size").lines[0].get_ydata()) > 0).all()
    assert len(plot_contributions(hasher, model, rows).patches) == 2
    with pytest.raises(TypeError, match="use `plot_contributions`"):
        plot_weights(model)
    with pytest.raises(ValueError, match="use `contributions`"):
        hasher.explain(model, rows)
