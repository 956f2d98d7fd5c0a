"""scikit-learn's own checks of an estimator."""

import pytest
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skftrl import (
    FMClassifier,
    FMRegressor,
    FTRLClassifier,
    FTRLRegressor,
    NeuralFMClassifier,
    NeuralFMRegressor,
    ProgressiveSearch,
)

# The regressor's log_loss is left out, as the checks' targets are not rates.
ESTIMATORS = [
    *(FTRLClassifier(loss) for loss in ("log_loss", "hinge", "squared_hinge")),
    *(
        FTRLRegressor(loss)
        for loss in ("squared_error", "huber", "absolute_error", "quantile", "poisson", "tweedie")
    ),
    FMClassifier(),
    FMRegressor(),
    NeuralFMClassifier(n_factors=4, n_hidden=4, max_iter=5),
    NeuralFMRegressor(n_factors=4, n_hidden=4, max_iter=5),
    FTRLClassifier(standardize=True, new_classes="add"),
    ProgressiveSearch(FTRLClassifier(random_state=0), {"l1": [0, 1]}),
    ProgressiveSearch(FTRLRegressor(random_state=0), {"l1": [0, 1]}),
]


def expected_failures(estimator):
    order = "A row of weight 2 is one step, and a repeated row is two."
    failures = {
        "check_sample_weight_equivalence_on_dense_data": order,
        "check_sample_weight_equivalence_on_sparse_data": order,
    }
    if getattr(estimator, "loss", None) in ("poisson", "tweedie"):
        failures["check_regressor_multioutput"] = "Its targets are negative."
    return failures


@pytest.mark.filterwarnings("ignore:The columns of X differ")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "estimator",
    [FTRLClassifier(), FTRLRegressor(), ProgressiveSearch(FTRLClassifier(), {"l1": [0, 1]})],
)
def test_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
