"""The ramps of a field under `monotonic_cst`, which take the place of its knots.

A ramp rises between two positions on the field's curve, and is level before and after. So a sum of
ramps whose weights have one sign is monotone, and can take any monotone values at their ends.
"""

from dataclasses import dataclass

import numpy as np

from .curve import Curve

# Ramps end at these quantiles. They lie closer at both ends, where a risk or a price moves most.
_LEVELS = (1 - np.cos(np.linspace(0, np.pi, 34))) / 2
# Those in the tails end this far beyond the bulk, in units of position. A stream may move on to
# there, so the near tails have three for each doubling of the distance. Other rows have no entries.
_TAIL_ENDS = np.r_[np.arange(1, 19) / 24, 1, 1.5, 2, 3, 4]
_HEIGHT = (
    1.2  # all of a row's ramps together then weigh about as much as a few standardised numbers
)
_LEAST_MEAN = 0.02  # as a share of the height. Below it, most rows are better off without an entry.

# They take the first columns of the field's range.
MOST_RAMPS = len(_LEVELS) - 1 + 2 * len(_TAIL_ENDS)


@dataclass(frozen=True)
class Ramps:
    """Ramp `i` has the value ``height * (np.interp(position, ends[i:i + 2], [0, 1]) - means[i])``.

    Less its mean, a ramp does not compete with the intercept.
    """

    ends: tuple[float, ...]
    means: tuple[float, ...]
    height: float

    def __post_init__(self) -> None:
        is_finite = np.isfinite([*self.ends, *self.means, self.height]).all()
        has_room = len(self.ends) - 1 == len(self.means) <= MOST_RAMPS
        if not (is_finite and has_room and (np.diff(self.ends) > 0).all() and self.height > 0):
            raise ValueError("A field is damaged: its ramps are not in order.")

    @classmethod
    def fit(cls, curve: Curve, numbers: np.ndarray) -> "Ramps":
        """Place the ramps by the sorted numbers that placed the curve."""
        positions = np.interp(numbers, curve.edges, curve.positions)
        ends = np.r_[-_TAIL_ENDS[::-1], _ends_in_bulk(positions.clip(0, 1)), 1 + _TAIL_ENDS]
        means = ((positions[:, None] - ends[:-1]) / np.diff(ends)).clip(0, 1).mean(axis=0)
        is_level = np.minimum(means, 1 - means) < _LEAST_MEAN
        means[is_level] = means[is_level].round()
        return cls(tuple(ends.tolist()), tuple(means.tolist()), _HEIGHT)


def _ends_in_bulk(positions: np.ndarray) -> np.ndarray:
    """Put the ends at quantiles. Where those coincide, as at 0, rarer values fill up."""
    ends = np.union1d([0, 1], np.quantile(positions, _LEVELS, method="nearest"))
    others, n_spare = np.setdiff1d(positions, ends), len(_LEVELS) - len(ends)
    if len(others) > n_spare:
        others = np.quantile(others, (np.arange(n_spare) + 0.5) / max(n_spare, 1), method="nearest")
    ends = np.union1d(ends, others)
    return ends[np.r_[True, np.diff(ends) > 1e-9]]
