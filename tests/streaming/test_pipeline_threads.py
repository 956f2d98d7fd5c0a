"""An OnlinePipeline is whole after a refused refit, and whenever another thread looks at it."""

import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from copy import copy, deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import assert_same_model, in_order

from skftrl import FieldHasher, FTRLClassifier, OnlinePipeline, fit_stream
from skftrl._utils.threads import effective_threads
from skftrl.onnx import export
from skftrl.schedules import Schedule

X = np.random.default_rng(0).normal(3, 2, size=(60, 3))
Y = (X[:, 0] > 3).astype(int)
ROWS = [{"site": f"s{label}", "user": i % 7} for i, label in enumerate(Y)]
OTHER_ROWS = [{"page": i % 3, "site": f"s{label}"} for i, label in enumerate(Y)]
BAD_LABELS = np.where(np.arange(60) == 5, np.nan, Y)


class Hook(TransformerMixin, BaseEstimator):
    """Passes X on, and runs the next waiting action when it transforms or is pickled."""

    on_transform = on_pickle = None

    def fit(self, X, y=None):
        return self

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def transform(self, X):
        action, Hook.on_transform = Hook.on_transform, None
        if action:
            action()
        return X

    def __deepcopy__(self, memo):
        return Hook()

    def __getstate__(self):
        action, Hook.on_pickle = Hook.on_pickle, None
        if action:
            action()
        return {}


def pipeline(first, **params):
    steps = [("first", first), ("hook", Hook()), ("ftrl", in_order(FTRLClassifier))]
    return OnlinePipeline(steps, **params)


@pytest.fixture
def other_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        yield pool


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("kind", ["plain", "union", "cached", "interrupted"])
def test_a_refused_refit_changes_nothing(kind, tmp_path):
    hasher = FieldHasher(32)
    memory = str(tmp_path) if kind == "cached" else None
    model = pipeline(make_union(hasher) if kind == "union" else hasher, memory=memory).fit(ROWS, Y)
    steps, twin = list(model), deepcopy(model)
    Hook.on_transform = interrupt if kind == "interrupted" else None
    with pytest.raises(KeyboardInterrupt if kind == "interrupted" else ValueError):
        model.fit(OTHER_ROWS, BAD_LABELS)
    assert list(model) == steps
    assert_array_equal(model.predict_proba(ROWS), twin.predict_proba(ROWS))
    assert_same_model(model.partial_fit(ROWS, Y)[-1], twin.partial_fit(ROWS, Y)[-1])
    if kind != "cached":
        assert hasher.feature_names_in_.tolist() == ["site", "user"]


def test_a_refused_first_fit_teaches_no_names():
    model = pipeline(FieldHasher(32))
    with pytest.raises(ValueError):
        model.fit(OTHER_ROWS, BAD_LABELS)
    with pytest.raises(NotFittedError):
        model[0].transform(ROWS)


def test_a_refused_fit_transform_changes_nothing():
    model = OnlinePipeline([("first", FieldHasher(32)), ("scale", StandardScaler(with_mean=False))])
    expected = model.fit_transform(ROWS).toarray()
    with pytest.raises(ValueError, match="with_mean"):
        model.set_params(scale__with_mean=True).fit_transform(OTHER_ROWS)
    assert_array_equal(model.set_params(scale__with_mean=False).transform(ROWS).toarray(), expected)
    assert not hasattr(pipeline(None), "transform")


def test_a_refit_trains_the_callers_steps_even_if_they_cannot_be_copied():
    scaler = StandardScaler()
    scaler.connection = threading.Lock()
    pipeline(scaler).fit(X, Y).fit(X[:10], Y[:10])
    assert scaler.n_samples_seen_ == 10


def test_a_refit_serves_and_saves_the_old_pipeline(other_thread):
    model = pipeline(StandardScaler()).fit(X, Y)
    expected, served = (model.predict_proba(X).tolist(), model.score(X, Y)), []

    def serve():
        for found in (model, pickle.loads(pickle.dumps(model)), deepcopy(model)):
            served.append((found.predict_proba(X).tolist(), found.score(X, Y)))

    Hook.on_transform = lambda: other_thread.submit(serve).result(timeout=60)
    model.fit(X + 50, 1 - Y)
    assert served == [expected] * 3
    assert model.score(X + 50, 1 - Y) > 0.8


@pytest.mark.parametrize("wrap", [lambda scaler: scaler, lambda scaler: Wrapping(scaler)])
def test_a_prediction_that_a_refit_overtakes_is_that_of_one_model(wrap, other_thread):
    steps = [("hook", Hook()), ("scale", wrap(StandardScaler())), ("hook_too", Hook())]
    model = OnlinePipeline([*steps, ("ftrl", in_order(FTRLClassifier))]).fit(X, Y)

    def refit_after_scaling():
        Hook.on_transform = lambda: other_thread.submit(model.fit, X + 5, 1 - Y).result(timeout=60)

    Hook.on_transform = refit_after_scaling
    assert_array_equal(model.predict_proba(X), model.predict_proba(X))
    assert model.score(X + 5, 1 - Y) > 0.8


def test_an_export_during_a_refit_is_of_the_old_model(other_thread):
    class Pausing(Schedule):
        def __call__(self, t):
            while actions:
                actions.pop()()
            return np.ones(np.shape(t))

    actions, graphs = [], []
    final = FTRLClassifier(schedule=Pausing())
    model = OnlinePipeline([("hash", FieldHasher(smooth=["x"])), ("ftrl", final)])
    expected = export(model.fit([{"x": x} for x in X[:, 0]], Y))
    actions.append(lambda: graphs.append(other_thread.submit(export, model).result(timeout=60)))
    model.fit([{"x": x + 50} for x in X[:, 0]], Y)
    assert graphs == [expected]
    assert export(model) != expected


@pytest.mark.parametrize("kind", ["plain", "union", "nested"])
def test_the_callers_own_steps_end_up_fitted(kind):
    scaler, generator = StandardScaler(), np.random.RandomState(0)
    final = FTRLClassifier(random_state=generator)
    first = {"union": make_union(scaler), "nested": OnlinePipeline([("scale", scaler)])}
    steps = [("first", first.get(kind, scaler)), ("ftrl", final)]
    model = OnlinePipeline(list(steps))
    for shift in (0, 5):
        model.fit(X + shift, Y)
        assert model.steps == steps and final.random_state is generator
        assert_array_equal(scaler.mean_, (X + shift).mean(axis=0))
        assert_array_equal(model.predict_proba(X), final.predict_proba(scaler.transform(X)))
    assert generator.rand() != np.random.RandomState(0).rand()


def test_a_parameter_that_is_set_on_a_step_during_a_refit_is_kept():
    model = pipeline(StandardScaler()).fit(X, Y)
    Hook.on_transform = lambda: model[-1].set_params(l1=1e6)
    assert model.fit(X, Y)[-1].l1 == 1e6
    assert not model.partial_fit(X, Y)[-1].coef_.any()


def test_predictions_follow_whatever_is_done_to_the_steps():
    scaler = StandardScaler()
    model = pipeline(union := make_union(scaler)).fit(X, Y)
    changes = [
        lambda: union.set_params(transformer_weights={"standardscaler": 2}),
        lambda: model.steps.__setitem__(0, ("first", scaler)),
        lambda: scaler.fit(X + 1),
        lambda: model[-1].fit(X, 1 - Y),
        lambda: model.set_params(first="passthrough"),
        lambda: model.steps.insert(0, ("again", scaler)),
    ]
    for change in changes:
        before = model.predict_proba(X)
        change()
        assert_array_equal(model.predict_proba(X), Pipeline(model.steps).predict_proba(X))
        assert (model.predict_proba(X) != before).any()


class Wrapping(Hook):
    """Fits its parameter in place, and has a slot, a closure and no working `get_params`."""

    __slots__ = ("n_rows",)

    def __init__(self, scaler):
        self._scaler = scaler
        self.count = lambda: self.n_rows

    def __deepcopy__(self, memo):
        return Wrapping(deepcopy(self._scaler))

    def fit(self, X, y=None):
        self.n_rows = len(X)
        self._scaler.fit(X)
        return self

    def transform(self, X):
        return self._scaler.transform(X)


def test_a_step_of_the_users_own_is_fitted_in_place_and_survives_a_refusal():
    model = pipeline(step := Wrapping(scaler := StandardScaler())).fit(X, Y).fit(X[:30], Y[:30])
    assert step.count() == scaler.n_samples_seen_ == 30
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X + 50, BAD_LABELS)
    assert_array_equal(model.predict_proba(X), expected)


def test_a_step_may_refer_to_an_earlier_one():
    scaler = StandardScaler()
    back = FunctionTransformer(lambda X: scaler.inverse_transform(X))
    model = OnlinePipeline([("there", scaler), ("back", back)])
    for rows in (X, X + 50):
        np.testing.assert_allclose(model.fit_transform(rows), rows)


def test_a_step_may_look_up_an_earlier_one_in_the_pipeline():
    back = FunctionTransformer(lambda X: model["there"].inverse_transform(X))
    model = OnlinePipeline([("there", StandardScaler()), ("back", back)])
    for rows in (X, X + 50):
        np.testing.assert_allclose(model.fit_transform(rows), rows)


def test_a_refused_refit_keeps_the_links_between_steps_and_any_new_parameter():
    model = pipeline(scaler := StandardScaler())
    model.steps.insert(1, ("back", FunctionTransformer(scaler.inverse_transform)))
    model.fit(X, Y)
    Hook.on_transform = lambda: model[-1].set_params(l1=7)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X + 9, BAD_LABELS)
    assert model[-1].l1 == 7
    np.testing.assert_allclose(model.fit(X + 50, Y)[:-1].transform(X), X)


class Using(TransformerMixin, BaseEstimator):
    """Passes X through `function(helper, X)`. With `trains`, it first trains the helper."""

    def __init__(self, function, helper, trains=False):
        self.function, self.helper, self.trains = function, helper, trains

    def partial_fit(self, X, y=None):
        if self.trains:
            self.helper["scaler"].partial_fit(X)
        self.is_fitted_ = True
        return self

    fit = partial_fit

    def transform(self, X):
        return self.function(self.helper, X)


def scale_with(helper, X):
    return helper["scaler"].transform(X)


def unscale(X, scaler):
    return scaler.inverse_transform(X)


def unscale_with(helper, X):
    return helper["scalers"][0].inverse_transform(X)


class Unscaling:
    def __init__(self, scaler):
        self.scaler = scaler

    def __call__(self, X):
        return self.scaler.inverse_transform(X)


LINKS = {
    "method": lambda scaler: FunctionTransformer(scaler.inverse_transform),
    "keyword": lambda scaler: FunctionTransformer(unscale, kw_args={"scaler": scaler}),
    "object": lambda scaler: FunctionTransformer(Unscaling(scaler)),
    "list": lambda scaler: Using(unscale_with, {"scalers": [scaler]}),
    "nested": lambda scaler: make_union(Using(unscale_with, {"scalers": [scaler]})),
}


def there_and_back(link):
    model = pipeline(scaler := StandardScaler())
    model.steps.insert(1, ("back", LINKS[link](scaler)))
    return model


def assert_is_linked(model):
    model.partial_fit(5 * X + 9, Y)
    np.testing.assert_allclose(model[1].transform(model[0].transform(X)), X)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("link", LINKS)
def test_a_refused_call_keeps_any_link_between_steps(link, method):
    model = there_and_back(link).fit(X, Y)
    for _ in range(2):
        with pytest.raises(ValueError, match=r"(?i)nan"):
            getattr(model, method)(X + 50, BAD_LABELS)
    assert model[0].n_samples_seen_ == 60
    assert_is_linked(model)


@pytest.mark.parametrize("link", LINKS)
def test_a_pickle_keeps_any_link_between_steps_beside_other_threads(link, other_thread):
    assert_is_linked(pickle.loads(pickle.dumps(there_and_back(link).fit(X, Y))))


# With the other links, the fitted scaler is part of a parameter, so the checkpoint is refused.
@pytest.mark.parametrize("link", ["keyword", "list", "nested"])
def test_a_resumed_stream_keeps_any_link_between_steps(link, tmp_path):
    options = {"checkpoint": tmp_path / "run", "checkpoint_every": 0}
    for batches in ([(X, Y), (X, BAD_LABELS)], [(X, Y), (X + 1, Y), (X, BAD_LABELS)]):
        with pytest.raises(ValueError, match=f"batch {len(batches) - 1}"):
            fit_stream(model := there_and_back(link), batches, **options)
    assert model[0].n_samples_seen_ == 120
    assert_is_linked(model)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("connection", [None, threading.Lock()], ids=["plain", "locked"])
def test_a_refused_call_rolls_back_the_callers_estimator_inside_a_step(connection, method):
    helper = {"scaler": (scaler := StandardScaler()), "connection": connection}
    model = pipeline(Using(scale_with, helper, trains=True)).fit(X, Y)
    with pytest.raises(ValueError, match=r"(?i)nan"):
        getattr(model, method)(X + 50, BAD_LABELS)
    assert model[0].helper == helper
    np.testing.assert_allclose(scaler.mean_, X.mean(axis=0))


USES = {
    "method": lambda live: FunctionTransformer(live.predict_proba),
    "frozen": lambda live: Using(lambda held, X: held[0].predict_proba(X), [FrozenEstimator(live)]),
    "voting": lambda live: VotingClassifier([("live", FrozenEstimator(live))], voting="soft"),
    "prefit": lambda live: SelectFromModel(live, prefit=True),
}


@pytest.mark.parametrize("use", USES)
def test_a_refused_refit_leaves_alone_a_model_that_a_step_only_uses(use, other_thread):
    step = USES[use](live := in_order(FTRLClassifier).fit(X, Y))
    model, n_before = pipeline(step).fit(X, Y), live.t_
    Hook.on_transform = lambda: other_thread.submit(live.partial_fit, X, 1 - Y).result(timeout=60)
    with pytest.raises(ValueError, match="negative"):
        model.fit(X, Y, sample_weight=-np.ones(60))
    assert live.t_ == n_before + 60
    if use != "prefit":
        assert_array_equal(model[0].transform(X), live.predict_proba(X))


def test_a_function_that_uses_a_later_steps_estimator_does_not_keep_it_from_being_rolled_back():
    model = pipeline(Using(scale_with, {"scaler": (scaler := StandardScaler())}, trains=True))
    model.steps.insert(0, ("uses", FunctionTransformer(lambda X, _: X, kw_args={"_": scaler})))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, Y).fit(X + 50, BAD_LABELS)
    assert scaler.n_samples_seen_ == 60


class Connected(StandardScaler):
    def __getstate__(self):
        return super().__getstate__() | {"connection": None}


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_refused_call_keeps_what_a_step_leaves_out_of_its_copies(method):
    model = pipeline(Connected()).fit(X, Y)
    model[0].connection = connection = threading.Lock()
    with pytest.raises(ValueError, match=r"(?i)nan"):
        getattr(model, method)(X + 50, BAD_LABELS)
    assert (model[0].connection, model[0].n_samples_seen_) == (connection, 60)


def unscale_in(pipeline, X):
    return pipeline[0].inverse_transform(X)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_step_may_hold_its_pipeline(method, other_thread):
    model = pipeline(StandardScaler())
    model.steps.insert(1, ("back", Using(unscale_in, model)))
    with pytest.raises(ValueError, match=r"(?i)nan"):
        getattr(model.fit(X, Y), method)(X + 50, BAD_LABELS)
    assert model[0].n_samples_seen_ == 60
    assert_is_linked(pickle.loads(pickle.dumps(model)))
    assert_is_linked(model)


class KeepsInParameters(Hook):
    """Stores what it learns under the names of its parameters, as some encoders do."""

    def __init__(self, scalers, mean=None):
        self.scalers, self.mean = scalers, mean

    def __deepcopy__(self, memo):
        return KeepsInParameters(deepcopy(self.scalers), self.mean)

    def fit(self, X, y=None):
        self.mean = X.mean()
        self.scalers[0].fit(X)
        return self

    partial_fit = fit

    def transform(self, X):
        return self.scalers[0].transform(X) + self.mean


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_refused_call_takes_back_what_a_step_wrote_into_its_parameters(method):
    model = pipeline(KeepsInParameters([StandardScaler()])).fit(X, Y)
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match=r"(?i)nan"):
        getattr(model, method)(X + 50, BAD_LABELS)
    assert_array_equal(model.predict_proba(X), expected)


def test_a_refused_refit_spares_a_step_beside_one_that_cannot_be_copied():
    locked = StandardScaler(with_mean=False)
    locked.connection = threading.Lock()
    model = pipeline(Pipeline([("locked", locked), ("scale", StandardScaler())])).fit(X, Y)
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X + 50, BAD_LABELS)
    assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.parametrize("mistyped", [StandardScaler, "passthru"])
def test_a_mistyped_step_gets_the_message_of_any_pipeline(mistyped):
    model = pipeline(mistyped)
    final = model[-1]
    with pytest.raises((TypeError, AttributeError)) as expected:
        Pipeline(model.steps).fit(X, Y)
    with pytest.raises(expected.type, match=re.escape(str(expected.value))):
        model.fit(X, Y)
    assert model.set_params(first=StandardScaler()).fit(X, Y)[-1] is final


def test_a_union_may_pass_a_table_through():
    table = pd.DataFrame(X, columns=list("abc"))
    union = FeatureUnion([("same", "passthrough"), ("scale", StandardScaler())])
    assert pipeline(union).fit(table, Y).fit(table, Y).score(table, Y) > 0.8


@pytest.mark.slow
def test_threads_never_meet_steps_of_two_fits(other_thread):
    model = OnlinePipeline([("scale", StandardScaler()), ("ftrl", in_order(FTRLClassifier))])
    versions = [(X, Y), (X + 50, 1 - Y)]
    answers = [model.fit(*data).decision_function(X[:1]).item() for data in versions]
    refits = other_thread.submit(lambda: [model.fit(*data) for data in versions * 50])
    while not refits.done():
        assert model.decision_function(X[:1]).item() in answers
    refits.result()


@pytest.mark.parametrize(
    "action",
    [
        lambda model: pickle.loads(pickle.dumps(model)),
        deepcopy,
        lambda model: model.compact(),
        lambda model: model.partial_fit(X, Y),
        lambda model: model.set_params(first__with_std=False),
    ],
    ids=["pickle", "deepcopy", "compact", "partial_fit", "set_params"],
)
def test_others_wait_for_a_training_call(action, other_thread):
    model, expected = (pipeline(StandardScaler()).partial_fit(X, Y) for _ in range(2))
    started = []

    def meanwhile():
        started.append(other_thread.submit(action, model))
        wait(started, timeout=0.1)

    Hook.on_transform = meanwhile
    model.partial_fit(X + 5, 1 - Y)
    found = started[0].result(timeout=60)
    expected = action(expected.partial_fit(X + 5, 1 - Y))
    assert_array_equal(found.predict_proba(X), expected.predict_proba(X))


def test_training_in_the_middle_of_pickling_does_not_reach_the_pickle(other_thread):
    model = pipeline(StandardScaler()).partial_fit(X, Y)
    expected = model.predict_proba(X)
    Hook.on_pickle = lambda: other_thread.submit(model.partial_fit, X + 5, 1 - Y).result(timeout=60)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)
    assert model[-1].t_ == 120


def test_copies_share_what_they_usually_do(other_thread):
    model = pipeline(StandardScaler()).partial_fit(X, Y)
    assert copy(model)[-1] is model[-1]
    copied, final = deepcopy((model, model[-1]))
    assert copied[-1] is final is not model[-1]


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_fit_lends_the_last_steps_threads_to_the_steps_before(n_jobs):
    model, seen = pipeline(FieldHasher(32)).set_params(ftrl__n_jobs=n_jobs), []
    Hook.on_transform = lambda: seen.append(effective_threads(None))
    model.fit(ROWS, Y)
    assert seen == [n_jobs or 1] and effective_threads(None) == 1


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_step_may_hold_a_dict_that_leads_back_to_itself(method):
    tree = {"scaler": (scaler := StandardScaler())}
    tree["children"] = [{"parent": tree}]
    model = getattr(pipeline(Using(scale_with, tree, trains=True)), method)(X, Y)
    with pytest.raises(ValueError, match=r"(?i)nan"):
        getattr(model, method)(X + 50, BAD_LABELS)
    assert model[0].helper["scaler"] is scaler and scaler.n_samples_seen_ == 60
