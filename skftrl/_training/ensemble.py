"""NeuralFM as a whole: some networks and a linear model, whose margins are mixed.

Each member is a model of its own, with its own scales and step count. The first member is a
network, and gives the attributes that cannot be mixed. The last is the linear model.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._input.matrix import Matrix
from .._input.reader import Schema
from .._model.calibration import Calibration, saved_calibration
from .._model.predictor import Predictor
from .._model.state import State
from .._model.weights import ModelWeights
from .._saving import check_saved, saved_array
from .._utils.types import Saved
from .fitted import Fitted
from .history import History
from .learner import Learner, load_fitted
from .restarts import Restarts
from .shares import MemberScores


@dataclass(eq=False)
class Mixture(Predictor):
    """A weighted sum of members. `Ensemble` can go on learning, and `CompactMixture` cannot."""

    members: Sequence[Fitted]
    shares: np.ndarray  # of the margin, which add up to 1
    fixed: dict[str, Any]
    history: History
    calibration: Calibration | None = field(default=None, kw_only=True)

    @property
    def state(self) -> State:  # type: ignore[override]
        return self.members[0].state

    @property
    def schema(self) -> Schema:  # type: ignore[override]
        return self.members[0].schema

    def serving(self) -> list[tuple[float, Fitted]]:
        """Return the members that have a share in the margin, each after that share."""
        pairs = zip(self.shares.tolist(), self.members, strict=True)
        return [(share, member) for share, member in pairs if share]

    def margins(
        self, X: Matrix, rows: slice | np.ndarray, n_rows: int, shifts: np.ndarray | None = None
    ) -> np.ndarray:
        margins = mixed(self.shares, lambda i: self.members[i].margins(X, rows, n_rows))
        return margins if shifts is None else margins + shifts

    def parts(self) -> list[ModelWeights]:
        """Return the weights of some models whose margins add up to this one's."""
        first, *others = (member.weights().times(share) for share, member in self.serving())
        return [first.shifted(self.shifts), *others]

    def intercept(self) -> np.ndarray:
        """Return the margins of an empty row."""
        empty = Matrix(sp.csr_array((1, self.state.n_features))).checked(np.inf)
        return self.margins(empty, slice(0, 1), 1, self.shifts)[0]

    def rate(self, term: str) -> float:
        return self.members[0].rate(term)

    def compact(self, threshold: float) -> "CompactMixture":
        shares, members = zip(*self.serving(), strict=True)
        compact = [member.compact(threshold) for member in members]
        for member in compact:
            member.state.t, member.state.folded_at = self.state.t, 0
            member.history = History(1)
        rates = {term: self.rate(term) for term in ("weights", "factors")}
        mixture = CompactMixture(compact, np.array(shares), self.fixed, self.history.copy(), rates)
        mixture.calibration = self.calibration and self.calibration.for_serving()
        return mixture

    def to_dict(self) -> Saved:
        return {
            "members": [member.to_dict() for member in self.members],
            "shares": self.shares.copy(),
            "fixed": dict(self.fixed),
            "history": self.history.to_dict(),
            "calibration": self.calibration and self.calibration.to_dict(),
        }


@dataclass(eq=False)
class CompactMixture(Mixture):
    rates: dict[str, float]  # of the first network, which may have been left out

    def rate(self, term: str) -> float:
        return self.rates[term]

    def to_dict(self) -> Saved:
        return super().to_dict() | {"rates": dict(self.rates)}


@dataclass(eq=False)
class Ensemble(Mixture):
    members: Sequence[Learner]
    scores: MemberScores
    restarts: Restarts

    @staticmethod
    def new(
        members: Sequence[Learner],
        shares: np.ndarray,
        fixed: dict[str, object],
        history: History,
        n_rows: int,
    ) -> "Ensemble":
        """Join members that have learned `n_rows` rows. The `shares` need not add up to 1."""
        scores = MemberScores.new(len(members), n_rows)
        restarts = Restarts.new(len(members) - 1, n_rows)
        return Ensemble(members, shares / shares.sum(), fixed, history, scores, restarts)

    def to_dict(self) -> Saved:
        return super().to_dict() | {
            "scores": self.scores.to_dict(),
            "restarts": self.restarts.to_dict(),
        }


def mixed(shares: np.ndarray, margins_of: Callable[[int], np.ndarray]) -> np.ndarray:
    """Add up the members' margins by their shares. A member without a share is not asked."""
    first, *others = (share * margins_of(i) for i, share in enumerate(shares.tolist()) if share)
    return sum(others, first)


def load_model(saved: Saved, names: np.ndarray | None) -> Fitted | Mixture:
    """Load a saved model of any kind."""
    if "members" not in saved:
        return load_fitted(saved, names)
    members: list[Any] = [load_fitted(member, names) for member in saved["members"]]
    shapes = {(one.state.n_features, one.state.n_outputs, one.state.dtype) for one in members}
    check_saved(len(shapes) == 1, "members")
    shares = saved_array(saved["shares"], (len(members),), "shares")
    check_saved((shares >= 0).all() and abs(shares.sum() - 1) < 1e-9, "shares")
    fixed, history = dict(saved["fixed"]), History.from_dict(saved["history"], 1)
    calibration = saved_calibration(saved, 1, members[0].state.n_outputs)
    if "scores" not in saved:
        rates = {term: float(saved["rates"][term]) for term in ("weights", "factors")}
        return CompactMixture(members, shares, fixed, history, rates, calibration=calibration)
    n_networks = sum(member.state.has_network for member in members)
    check_saved(all(isinstance(member, Learner) for member in members), "members")
    check_saved(n_networks == fixed["n_networks"] >= len(members) - 1, "members")
    scores = MemberScores.from_dict(saved["scores"], n_networks + 1)
    restarts = Restarts.from_dict(saved["restarts"], n_networks)
    return Ensemble(members, shares, fixed, history, scores, restarts, calibration=calibration)
