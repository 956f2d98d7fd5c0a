"""The parts of docstrings that several estimators share, put in place of ``$name``."""

from inspect import cleandoc
from string import Template
from typing import TypeVar

Documented = TypeVar("Documented")

_PARTS = {
    "new_classes": """
        new_classes : {"error", "add"}, default="error"
            Whether `partial_fit` refuses a label that the model does not know, or adds it to
            `classes_`. Adding one keeps the odds between the others.
    """,
    "update": """
        learning_rate : float or "auto", default="auto"
            The size of the steps: alpha in the paper. With ``"auto"``, `fit` chooses it by
            trial, and a stream races several rates and answers with the best.
        schedule : str or Schedule, default="constant"
            A multiplier of the steps over time: ``"constant"``, ``"inverse"``, ``"cosine"``,
            ``"exponential"``, ``"step"``, ``"polynomial"``, or an object from
            :mod:`skftrl.schedules`.
        learning_rate_power : float, default=-0.5
            How a weight's step falls with the sum of its squared gradients. At most 0; other
            values than -0.5 are several times slower.
        beta : float, default=1.0
            Damps a weight's first steps. With an automatic rate it is multiplied by the mean
            sample weight, so that the size of the sample weights does not matter.
        initial_accumulator : float, default=0.0
            Is added to each sum of squared gradients.
        l1 : float, default=0.0
            The L1 penalty, against the loss summed over rows. It makes weights exactly 0.
        l2 : float, default=0.0
            The L2 penalty, ``l2 * w**2 / 2``, against the loss summed over rows.
        l2_shrinkage : float, default=0.0
            Adds ``l2_shrinkage * w`` to a weight's gradient in each row that has its feature.
        init : str or frozen scipy.stats distribution, default="zeros"
            A weight's start, drawn when its feature first appears: ``"zeros"``, ``"vi"``,
            ``"size"``, ``"normalized"`` or ``"uniform"``. The named schemes shrink with the
            number of columns, so on wide data they are close to 0.
        half_life : float, default=None
            The number of rows after which evidence counts half. Rows are then shuffled only
            within stretches of a tenth of that.
        fit_intercept : bool, default=True
            Whether to learn an intercept, which has no penalty.
        max_iter : int, default=5
            The number of passes in `fit`.
        shuffle : bool, default=True
            Whether each pass takes the rows in a random order.
        early_stopping : bool, default=False
            Whether `fit` holds out some rows, stops when their loss no longer falls, and keeps
            the best pass.
        validation_fraction : float, default=0.1
            The share of rows held out: stratified by target or, for a quantile, at random.
        n_iter_no_change : int, default=3
            The number of passes without improvement after which it stops.
        tol : float, default=1e-4
            The least fall in the loss that is an improvement; with `normalize_y`, on the
            standardised target.
    """,
    "class_weight": """
        class_weight : dict or "balanced", default=None
            Multiplies the weight of each class's rows. In `partial_fit`, ``"balanced"`` uses the
            counts so far.
    """,
    "running": """
        warm_start : bool, default=False
            Whether `fit` goes on from the fitted model, with its step count and schedule.
        n_jobs : int, default=None
            The threads that check the input, predict, and load rows ahead of the learner or train
            NeuralFM's members side by side; -1 is all cores. It never changes the result.
        random_state : int, RandomState or None, default=None
            The source of the one seed behind shuffling, initial weights and the held-out rows.
        verbose : int, default=0
            Whether to show a progress bar, with rows a second and the loss.
        standardize : bool or "auto", default="auto"
            Whether the intercept carries the base rate, far values and errors are clipped, and
            the columns that need it are centred and scaled as the data goes. True does so for
            every number that most rows have. Weights and predictions stay in your units. See
            :doc:`/numbers`.
        inclusion : float, default=1.0
            The probability that a feature which is not yet in the model enters it when it occurs.
            Below 1, most rare features stay out. See :doc:`/memory`.
        monotonic_cst : array-like of shape (n_features,) or dict, default=None
            For each column, 1 if the margin must never fall as it rises, -1 if it must never
            rise, and 0 if it is free. A dict gives those by name: of the columns of a DataFrame
            or, after a `FieldHasher` in an `OnlinePipeline`, of number and time fields. Not for
            more than two classes. See :doc:`/decisions`.
    """,
    "normalize_y": """
        normalize_y : bool, default=True
            Whether to learn on a standardised target, so that the same rates and penalties suit
            any target. Weights, predictions and losses are given in your units all the same.
    """,
    "loss_parameters": """
        epsilon : float, default=1.35
            Where ``"huber"`` turns from squared to linear: in robust standard deviations with
            `normalize_y`, and otherwise in the units of y.
        quantile : float or list of floats, default=0.5
            The level of ``loss="quantile"``, between 0 and 1. A rising list gives one target a
            column for each level, except in a factorization machine. Each quantile is shifted so
            that it covers: see :doc:`/decisions`.
        power : float, default=1.5
            For ``"tweedie"``: the variance grows with the mean to this power, above 1 and at most
            2. At 2 it is the gamma loss, for amounts that are never 0.
    """,
    "classifier_loss": """
        loss : {"log_loss", "hinge", "squared_hinge"}, default="log_loss"
            Only ``"log_loss"`` gives probabilities.
    """,
    "regressor_loss": """
        loss : str, default="squared_error"
            ``"squared_error"`` (half of it), ``"huber"``, ``"absolute_error"``, ``"quantile"``,
            ``"poisson"`` for counts and ``"tweedie"`` for amounts (half the deviance, with a log
            link), or ``"log_loss"`` (for rates in [0, 1], with a logistic link).
    """,
    "attributes": """
        learning_rate_ : float
            The rate in use. On a stream it may change.
        standardized_ : ndarray of int
            The columns that are standardised, ascending. It may be empty.
        t_ : int
            The number of rows learned from, counting every pass.
        n_iter_ : int
            The number of passes in the latest training call.
        progressive_loss_ : float
            The mean loss of each row just before it was learned; of a `fit`, its first pass only.
        history_ : dict of ndarray
            At up to 101 steps ``"t"``: the mean ``"loss"`` since the step before, and the
            ``"progressive_loss"`` so far.
        validation_losses_ : ndarray
            With early stopping, the held-out loss after each pass.
        n_features_in_ : int
            The number of columns of X.
        feature_names_in_ : ndarray of str
            Their names, if X had them.
    """,
    "neural": """
        n_factors : int, default=32
            The length of each feature's vector of factors. Time and memory follow it.
        n_hidden : int, default=64
            The number of hidden units.
        n_networks : int, default=2
            The networks whose margins are mixed, beside a linear model's. Time and memory follow
            it: 1 is smaller and faster.
        learning_rate : float or "auto", default="auto"
            The size of the linear weights' steps. ``"auto"`` is sized by the norm of the rows in
            a network, and is chosen as in :class:`FTRLClassifier` in the linear model.
        factor_learning_rate : float or "auto", default="auto"
            That of the factors. ``"auto"`` is sized by the norm of the rows.
        network_learning_rate : float or "auto", default="auto"
            That of the network above them. ``"auto"`` is between 0.05 and 0.1.
        schedule : str or Schedule, default="constant"
            A multiplier of all steps over time, as for :class:`FTRLClassifier`.
        l1 : float, default=0.0
            The L1 penalty of the linear weights, against the loss summed over rows.
        l2 : float, default=0.0
            Their L2 penalty, likewise.
        factor_l2_shrinkage : float or "auto", default="auto"
            What keeps the networks from overfitting. With ``"auto"``, every feature has a prior
            in the passes of `fit`. A number instead pulls a feature's factors towards 0
            in each row that has it.
        init : str or frozen scipy.stats distribution, default="zeros"
            A linear weight's start, as for :class:`FTRLClassifier`.
        factor_init : str or frozen scipy.stats distribution, default="auto"
            A factor's start, which cannot be zeros. ``"auto"`` is a normal distribution that is
            sized by the norm of the rows.
        half_life : float, default=None
            The number of rows after which evidence counts half.
        max_iter : int, default=30
            The most passes that `fit` makes. Without `early_stopping`, it makes just so many.
        shuffle : bool, default=True
            Whether each pass takes the rows in a random order.
        early_stopping : bool, default=True
            Whether the first network holds out some rows, and keeps its best pass. The others
            make that many passes over all rows.
        validation_fraction : float, default=0.1
            The share of rows held out: stratified by target or, for a quantile, at random.
    """,
    "factors": """
        n_factors : int, default=16
            The length of each feature's vector of factors.
        factor_learning_rate : float or "auto", default="auto"
            The factors' rate. ``"auto"`` follows the norm of the rows, and is at most 0.1 and
            `learning_rate` if that is a number. With ``"auto"``, an average of the weights
            predicts, and in `fit` every feature has a prior. With a number it is plain FTRL.
        factor_l1 : float, default=0.0
            As `l1`, for the factors.
        factor_l2 : float, default=0.0
            As `l2`, for the factors.
        factor_l2_shrinkage : float, default=0.02
            As `l2_shrinkage`, for the factors, against overfitting. With their automatic rate it
            is multiplied by the mean sample weight.
        factor_init : str or frozen scipy.stats distribution, default="auto"
            As `init`, but never zeros. ``"auto"`` is a normal distribution whose deviation is a
            small share of the automatic `factor_learning_rate`.
    """,
}
_PARTS = {name: cleandoc(text) for name, text in _PARTS.items()}


def documented(item: Documented) -> Documented:
    item.__doc__ = Template(cleandoc(item.__doc__ or "")).substitute(_PARTS)
    return item
