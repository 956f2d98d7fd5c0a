"""What "auto" stands for in a model with factors. Each figure is the best over many real tables."""

from typing import NamedTuple

from .settings import Settings
from .sizes import Sizes


class FactorRates(NamedTuple):
    """Each `beta` is a multiple of the model's."""

    factors: float
    factor_beta: float
    deviation: float  # of the factors' start
    weights: float = 0  # below a network; those of a factorization machine have a trial
    hidden: float = 0
    output: float = 0
    network_beta: float = 0


# For rows of the norm 1. One pass must leave the saddle quickly, and errors in a number have no
# bound.
_NEURAL_STREAM = FactorRates(0.15, 0.04, 0.1, 0.15, 0.09, 0.075, 0.2)
_NEURAL_NUMBERS = FactorRates(0.21, 1.0, 0.2, 0.2, 0.05, 0.1, 0.1)
_NEURAL_CLASSES = FactorRates(0.35, 1.0, 0.2, 0.4, 0.1, 0.1, 0.1)

_MACHINE_RATE = 0.25  # over the rows' norm
_MOST_BESIDE_A_GIVEN_RATE = 0.1
# In one pass, factors must leave the saddle quickly. Their gradients are far below the weights',
# so they need a smaller `beta` for their steps to adapt. Those steps are then as large as the rate,
# and the noise of all pairs grows with the square of the rate times the row's L1 norm.
_ONE_PASS_RATE, _ONE_PASS_BETA = 0.8, 0.05
_MACHINE_DEVIATION = 1 / 3  # of the rate: the first steps outweigh the random start


def factor_rates(settings: Settings, sizes: Sizes, is_one_pass: bool) -> FactorRates:
    if settings.has_network:
        return _neural_rates(settings, sizes, is_one_pass)
    rate, beta = _MACHINE_RATE / sizes.norm, 1.0
    if not settings.chooses_rate:
        rate = min(rate, _MOST_BESIDE_A_GIVEN_RATE, settings.rule.learning_rate)
    elif is_one_pass:
        l1_norm = sizes.length * sizes.value  # exactly so if all values have the same size
        rate, beta = _ONE_PASS_RATE / l1_norm, _ONE_PASS_BETA * sizes.value
    return FactorRates(rate, beta * sizes.gradient, _MACHINE_DEVIATION * rate)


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
