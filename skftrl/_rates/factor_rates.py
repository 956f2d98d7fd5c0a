"""The automatic rates and priors of models with factors.

They were tuned on many tables together.
"""

from math import sqrt
from typing import NamedTuple

from .._settings import Settings
from .sizes import Sizes


class FactorRates(NamedTuple):
    """Rates for each term. Each `beta` multiplies the model's own."""

    factors: float
    factor_beta: float
    deviation: float  # the standard deviation of the initial factors
    weights: float = 0  # below a network; those of a factorization machine have a trial
    hidden: float = 0
    output: float = 0
    network_beta: float = 0


# These are for rows of norm 1. Factors start near a saddle point, which a single pass must leave
# quickly. Regression needs smaller steps than classification, as its errors have no bound.
_NEURAL_STREAM = FactorRates(0.13, 0.04, 0.1, 0.15, 0.08, 0.07, 0.2)
_NEURAL_NUMBERS = FactorRates(0.25, 1.0, 0.2, 0.2, 0.05, 0.1, 0.1)
_NEURAL_CLASSES = FactorRates(0.4, 1.0, 0.2, 0.4, 0.1, 0.1, 0.1)

# A factorization machine's rate is divided by the rows' norm. A long row has many pairs, whose
# noise adds up, so the rate also falls with a small power of the length.
_MACHINE_RATE, _SHORT_ROW, _LENGTH_POWER = 0.5, 10, 0.15
_UNEVENNESS_POWER = 2.5
_CAUTIOUS_RATE, _MOST_CAUTIOUS_RATE = 0.25, 0.1  # beside a given `learning_rate`
# In one pass, factors must leave the saddle quickly. Their gradients are far below the weights',
# so they need a smaller `beta` for their steps to adapt. Those steps are then as large as the rate,
# and the noise of all pairs grows with the square of the rate times the row's L1 norm.
_ONE_PASS_RATE, _ONE_PASS_BETA = 0.7, 0.12

# The precisions of the prior. A network's prior would hold a factorization machine's factors at 0.
# So that one's is weaker, and grows with the chance to learn rows by heart: with their length, and
# with the number of features for each row.
_NEURAL_PRECISIONS = {"factors": 50.0, "weights": 5.0}
_MACHINE_PRECISIONS = {"factors": 1.6, "weights": 0.3}
_LONGEST_COUNTED = 25  # entries; longer rows are mostly the curves of numbers


def factor_rates(settings: Settings, sizes: Sizes, is_one_pass: bool) -> FactorRates:
    if settings.has_network:
        return _neural_rates(settings, sizes, is_one_pass)
    # The initial factors are small beside the rate, so that the first steps outweigh them.
    if not settings.chooses_rate:
        rate = min(_CAUTIOUS_RATE / sizes.norm, _MOST_CAUTIOUS_RATE, settings.params.learning_rate)
        return FactorRates(rate, sizes.gradient, deviation=rate / 3)
    # Among rows of uneven length, the longest have most of the pairs and most of their noise.
    evenness = sizes.unevenness**-_UNEVENNESS_POWER
    if is_one_pass:
        rate = evenness * _ONE_PASS_RATE / sizes.l1_norm
        return FactorRates(rate, _ONE_PASS_BETA * sizes.value * sizes.gradient, deviation=rate / 3)
    rate = (
        evenness * _MACHINE_RATE / sizes.norm * min(_SHORT_ROW / sizes.length, 1) ** _LENGTH_POWER
    )
    return FactorRates(rate, sizes.gradient, deviation=rate / 12)


def _neural_rates(settings: Settings, sizes: Sizes, is_one_pass: bool) -> FactorRates:
    rates = _NEURAL_CLASSES if settings.reader.is_classifier else _NEURAL_NUMBERS
    if is_one_pass:
        rates = _NEURAL_STREAM
    return rates._replace(
        factors=rates.factors / sizes.norm,
        factor_beta=rates.factor_beta * sizes.gradient,
        deviation=rates.deviation / sizes.norm,
        weights=rates.weights / sizes.norm,
        network_beta=rates.network_beta * sizes.gradient,
    )


def prior_precisions(settings: Settings, sizes: Sizes, features_per_row: float) -> dict[str, float]:
    """Return the precision of each term's prior, which weighs against the loss of one pass."""
    precisions = dict(_NEURAL_PRECISIONS if settings.has_network else _MACHINE_PRECISIONS)
    if not settings.has_network:
        precisions["factors"] *= min(sizes.length, _LONGEST_COUNTED) * sqrt(features_per_row)
    return {term: precision * sizes.weight for term, precision in precisions.items()}
