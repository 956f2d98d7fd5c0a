"""From rows to an estimator's margins, and from those to what it predicts."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from .._base import model_of
from .._input.targets import Labels
from .._losses import _LARGEST_LOG
from .._model.weights import ModelWeights
from .._utils.sorted_keys import look_up
from .fields import Entries, joined
from .graph import MOST_BYTES, Tensor, hstack, sorted_rows, sum_repeats


class RowSums(NamedTuple):
    """The sums over a row's standardised values x, with the weights w and the factors v."""

    linear: Tensor  # x @ w
    factors: Tensor | None = None  # x @ v
    squares: Tensor | None = None  # x**2 @ v**2


class EstimatorGraph:
    """Writes the nodes of an estimator, whose margin is the sum of what its members add."""

    def __init__(self, estimator: BaseEstimator) -> None:
        model = model_of(estimator)
        self.n_features, self.loss = model.schema.n_features, model.loss
        self.schema = model.schema
        self.members = [Member(parameters) for parameters in model.parts()]
        # This spares the time and memory for a graph that cannot fit. `export` counts exactly.
        check_size(sum(member.n_bytes for member in self.members))

    def margins_of_matrix(self, X: Tensor, real: DTypeLike) -> Tensor:
        """Compute the margins of dense rows, in the precision `real`."""
        return reduce(add, (member.margins_of_matrix(X, real) for member in self.members))

    def margins_of_entries(self, parts: Sequence[Entries], rounded: bool = False) -> Tensor:
        """Compute the margins of sparse rows. `rounded` first rounds their values to float32."""
        return reduce(add, (member.margins_of_entries(parts, rounded) for member in self.members))

    def prediction(self, margins: Tensor) -> Tensor:
        if self.loss.quantiles:
            return sorted_rows(margins, len(self.loss.quantiles))
        if self.loss.onnx_link == "Exp":
            return margins.op("Min", _LARGEST_LOG).op("Exp")
        return _sigmoid(margins) if self.loss.onnx_link == "Sigmoid" else margins

    def by_class(self, margins: Tensor) -> Tensor:
        return (
            hstack([margins.op("Neg"), margins]) if self.schema.targets.n_outputs == 1 else margins
        )

    def labels(self, by_class: Tensor) -> Tensor:
        if self.schema.labels.multilabel:
            return (by_class > 0).astype(np.int64)
        winners = by_class.op("ArgMax", axis=1, keepdims=0, dtype=np.int64)
        return winners.look_up(classes_of(self.schema.labels))

    def probabilities(self, by_class: Tensor) -> Tensor:
        if self.schema.targets.are_exclusive:
            return by_class.op("Softmax", axis=1)
        return _sigmoid(by_class)


class Member:
    """One member's tables in a graph.

    Each feature that has a weight or a factor gets a slot, and all others share the last. The
    centred features come first, and then the other standardised ones.
    """

    def __init__(self, parameters: ModelWeights) -> None:
        self.parameters, standardizer = parameters, parameters.standardizer
        terms = [term for term in (parameters.weights, parameters.factors) if term is not None]
        used = np.sort(np.concatenate([features[rows.any(axis=1)] for features, rows in terms]))
        used = used[np.diff(used, prepend=-1) > 0]  # np.unique takes many times as long
        centers = look_up(standardizer.columns, standardizer.centers, used)
        scales = look_up(standardizer.columns, standardizer.inverse_scales, used, default=1)
        order = np.lexsort([scales == 1, centers == 0])
        self.features, self.centers, self.scales = used[order], centers[order], scales[order]
        self.tables = [look_up(keys, rows, np.r_[self.features, -1]) for keys, rows in terms]
        self.n_bytes = sum(table.nbytes for table in self.tables)

    def margins_of_matrix(self, X: Tensor, real: DTypeLike) -> Tensor:
        if len(self.features):
            return self._margins(self._dense_sums(X.take(self.features), len(self.features), real))
        return self._margins(self._dense_sums(X.take([0]), 1, real))  # in the last slot

    def margins_of_entries(self, parts: Sequence[Entries], rounded: bool = False) -> Tensor:
        # Only a linear model can take a column's values one at a time.
        is_linear = self.parameters.factors is None and self.parameters.value_limit == np.inf
        apart = [part for part in parts if is_linear or not part.may_repeat]
        pairs = [self._in_slots(apart)] if apart else []
        if len(apart) < len(parts):
            slots, values = self._in_slots([part for part in parts if part.may_repeat])
            pairs.append((slots, sum_repeats(slots, values)))
        slots, values = (hstack(tensors) for tensors in zip(*pairs, strict=True))
        values = values.astype(np.float32).astype(np.float64) if rounded else values

        # A centred column is in every row, whether or not it has an entry there. So its entries
        # get the scale 0 in the sparse sums, and go into a dense matrix that has sums of its own.
        n_centered = int(np.count_nonzero(self.centers))
        scales = np.where(self.centers == 0, self.scales, 0)
        scales = np.r_[scales[: np.count_nonzero((self.centers != 0) | (self.scales != 1))], 1]
        positions = slots.astype(np.int32).op("Min", len(scales) - 1)
        scaled = values * positions.look_up(scales) if len(scales) > 1 else values
        sums = self._sparse_sums(slots, self._clipped(scaled))
        if n_centered:
            zeros = values.take([0]).full(np.zeros(len(scales)))
            dense = zeros.op("ScatterElements", positions, values, axis=1, reduction="add")
            others = self._dense_sums(dense.take(np.arange(n_centered)), n_centered, np.float64)
            sums = RowSums(*(a + b for a, b in zip(sums, others, strict=True) if a and b))
        return self._margins(sums)

    def _in_slots(self, parts: Sequence[Entries]) -> tuple[Tensor, Tensor]:
        columns, values = joined(parts)
        keys = [*self.features.tolist(), -1]  # as the list may not be empty
        slots = columns.op(
            "LabelEncoder",
            domain="ai.onnx.ml",
            keys_int64s=keys,
            values_int64s=range(len(keys)),
            default_int64=len(keys) - 1,
        )
        return slots, values

    def _clipped(self, x: Tensor) -> Tensor:
        limit = self.parameters.value_limit
        return x if limit == np.inf else x.clip(-limit, limit)

    def _dense_sums(self, X: Tensor, n_slots: int, real: DTypeLike) -> RowSums:
        """Compute the sums of the first slots' values, which are in the user's units."""
        centers, scales = self.centers[:n_slots], self.scales[:n_slots]
        if centers.any() or (scales != 1).any():
            # In a float, the centre of a column such as seconds since 1970 would swamp the digits
            # that tell its values apart.
            X = (X.astype(np.float64) - centers) * scales
        x = self._clipped(X.astype(real))
        weights, *factors = (x.graph.constant(t[:n_slots]).astype(real) for t in self.tables)
        if not factors:
            return RowSums(x @ weights)
        [v] = factors
        return RowSums(x @ weights, x @ v, (x * x) @ (v * v))

    def _sparse_sums(self, slots: Tensor, values: Tensor) -> RowSums:
        x = values.with_axes(1)
        weights, *factors = (slots.look_up(table).astype(np.float64) for table in self.tables)
        products = [x @ weights, *(p for v in factors for p in (x @ v, (x * x) @ (v * v)))]
        return RowSums(*(product.op("Flatten") for product in products))

    def _margins(self, sums: RowSums) -> Tensor:
        parameters, network = self.parameters, self.parameters.network
        margins = sums.linear + parameters.intercept
        if sums.factors and sums.squares:
            pairs = (sums.factors * sums.factors - sums.squares) / 2
            if network is None:
                margins = margins + pairs @ np.ones((self.tables[1].shape[1], 1))
            else:
                inner = hstack([(sums.factors + network.first_bias).op("Max", 0), pairs])
                hidden = (inner @ network.hidden.T + network.hidden_bias).op("Max", 0)
                margins = margins + hstack([inner, hidden]) @ network.output.T
        if parameters.center.any() or (parameters.scale != 1).any():
            margins = parameters.center + parameters.scale * margins
        return margins


def check_size(n_bytes: int) -> None:
    if n_bytes >= MOST_BYTES:
        raise ValueError(
            f"The graph of this model takes {n_bytes / 2**30:,.1f} GiB or more, and an ONNX file "
            "holds under 2 GiB. Export `compact(threshold)`, or train with `l1`."
        )


def classes_of(targets: Labels) -> np.ndarray:
    """Convert the classes to int64 or to text, the two types that ONNX has for labels."""
    classes = np.array(targets.classes.tolist())
    if len(classes) == 1 and not targets.multilabel:
        raise ValueError(f"The model has seen only the class {classes[0]}. Train it on another.")
    if classes.dtype.kind == "U":
        return classes.astype(object)
    if targets.classes.dtype.kind in "mM" or classes.dtype.kind not in "biuf":
        raise ValueError(f"ONNX labels are integers or strings, unlike {targets.classes!r}.")
    if outside := [label for label in targets.classes.tolist() if not -(2**63) <= label < 2**63]:
        raise ValueError(
            f"The label {outside[0]} is beyond int64, which is ONNX's type for whole numbers. "
            "Convert the labels to text, and fit again."
        )
    return classes.astype(np.int64)


def _sigmoid(margins: Tensor) -> Tensor:
    # ONNX Runtime's Sigmoid is an approximation that gets small probabilities quite wrong.
    return (1 + margins.op("Neg").op("Exp")).op("Reciprocal")
