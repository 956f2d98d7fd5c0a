"""The estimators for skl2onnx, which then converts them among scikit-learn's own steps."""

from typing import TYPE_CHECKING

import numpy as np
import skl2onnx
from skl2onnx._parse import _parse_sklearn
from skl2onnx.common import data_types as types
from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator

from .._base import model_of
from .._classifier import FTRLClassifier
from .._fm import FMClassifier, FMRegressor
from .._neural import NeuralFMClassifier, NeuralFMRegressor
from .._pipeline import OnlinePipeline
from .._regressor import FTRLRegressor
from .._search import ProgressiveSearch
from .._utils.pipelines import steps_of
from .estimator import EstimatorGraph, classes_of
from .graph import Graph, Tensor

if TYPE_CHECKING:
    from onnx import TensorProto
    from skl2onnx.common._container import ModelComponentContainer as Container
    from skl2onnx.common._topology import Operator, Scope, Variable

_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "raw_scores": [True, False],
    "output_class_labels": [False, True],
    "nocl": [True, False],  # skl2onnx passes it to every classifier; it changes nothing here
}


class _Skl2onnxGraph(Graph):
    """Hands the nodes and the constants to skl2onnx."""

    def __init__(self, scope: "Scope", container: "Container") -> None:
        self.scope, self.container = scope, container

    def new_name(self) -> str:
        return self.scope.get_unique_variable_name("skftrl")

    def add_node(
        self, kind: str, inputs: list[str], outputs: list[str], **attributes: object
    ) -> None:
        name = self.scope.get_unique_operator_name(kind)
        self.container.add_node(kind, inputs, outputs, name=name, **attributes)

    def add_constant(self, tensor: "TensorProto") -> None:
        content = list(tensor.string_data) or tensor  # skl2onnx garbles a tensor of strings
        self.container.add_initializer(tensor.name, tensor.data_type, list(tensor.dims), content)


def _margins(
    scope: "Scope", operator: "Operator", container: "Container"
) -> tuple[EstimatorGraph, Tensor]:
    """Add the nodes that compute the margins, in the precision of the input."""
    estimator, [X] = EstimatorGraph(operator.raw_operator), operator.inputs
    rows = Tensor(
        _Skl2onnxGraph(scope, container), X.full_name, np.dtype(types.guess_numpy_type(X.type))
    )
    return estimator, estimator.margins_of_matrix(rows, types.guess_numpy_type(_real_type(X)()))


def _write(graph: Graph, name: str, output: "Variable") -> None:
    graph.add_node("Cast", [name], [output.full_name], to=types.guess_proto_type(output.type))


def _real_type(X: "Variable") -> type:
    is_double = isinstance(X.type, types.DoubleTensorType)
    return types.DoubleTensorType if is_double else types.FloatTensorType


def _count_rows(operator: "Operator") -> int | None:
    """Check that the input's columns suit the model, and return its number of rows."""
    model = operator.raw_operator
    n_features, shape = model_of(model).schema.n_features, operator.inputs[0].type.shape
    if len(operator.inputs) != 1 or len(shape) != 2 or shape[1] not in (None, n_features):
        raise ValueError(
            f"{type(model).__name__} needs one input of shape [None, {n_features}], and got "
            f"{[X.type.shape for X in operator.inputs]}. Pass an array as the example, or join "
            "the columns with a ColumnTransformer."
        )
    return shape[0]


def _regressor_shapes(operator: "Operator") -> None:
    shape = [_count_rows(operator), model_of(operator.raw_operator).schema.targets.n_outputs]
    operator.outputs[0].type = _real_type(operator.inputs[0])(shape)


def _convert_regressor(scope: "Scope", operator: "Operator", container: "Container") -> None:
    estimator, margins = _margins(scope, operator, container)
    _write(margins.graph, estimator.prediction(margins).name, operator.outputs[0])


def _classifier_shapes(operator: "Operator") -> None:
    model, n_rows, (label, scores) = operator.raw_operator, _count_rows(operator), operator.outputs
    labels = model_of(model).schema.labels
    classes = classes_of(labels)
    label_type = types.StringTensorType if classes.dtype == object else types.Int64TensorType
    label.type = label_type([n_rows, len(classes)] if labels.multilabel else [n_rows])
    is_zipped = operator.scope_inst.get_options(model, {"zipmap": True})["zipmap"] is True
    # ONNX's ZipMap takes no doubles.
    real_type = types.FloatTensorType if is_zipped else _real_type(operator.inputs[0])
    scores.type = real_type([n_rows, len(classes)])


def _convert_classifier(scope: "Scope", operator: "Operator", container: "Container") -> None:
    estimator, margins = _margins(scope, operator, container)
    scores = estimator.by_class(margins)
    _write(margins.graph, estimator.labels(scores).name, operator.outputs[0])
    raw_scores = container.get_options(operator.raw_operator, {"raw_scores": False})["raw_scores"]
    if estimator.loss.gives_probabilities and not raw_scores:
        scores = estimator.probabilities(scores)
    _write(margins.graph, scores.name, operator.outputs[1])


def _parse_wrapper(
    scope: "Scope", model: BaseEstimator, inputs: list["Variable"], custom_parsers: object = None
) -> list["Variable"]:
    """Options that were given for the wrapper are meant for the estimator inside it."""
    steps = [step for _, step in steps_of(model)]
    given = (scope.options or {}).get(id(model), {})
    if given and is_classifier(steps[-1]):
        # A meta-estimator asks any wrapper for margins, but only some classifiers have them.
        has_margins = hasattr(steps[-1], "decision_function")
        wanted = {k: v for k, v in given.items() if k != "raw_scores" or has_margins}
        scope.add_options(id(steps[-1]), wanted)
    for step in steps:
        inputs = _parse_sklearn(scope, step, inputs, custom_parsers=custom_parsers)
    return inputs


def _convert_wrapper(scope: "Scope", operator: "Operator", container: "Container") -> None:
    """Called only inside a meta-estimator, for which skl2onnx passes over the parser."""
    model = operator.raw_operator
    scope.add_options(id(model), {"zipmap": False})
    outputs = _parse_wrapper(scope, model, operator.inputs)
    container.options = (container.options or {}) | scope.options
    if is_classifier(model) and isinstance(model.classes_[0], str):
        operator.outputs[0].type = types.StringTensorType([None])  # some declare an integer
    for found, wanted in zip(outputs, operator.outputs, strict=True):
        _write(_Skl2onnxGraph(scope, container), found.full_name, wanted)


_kind: type
for _kind in (FTRLRegressor, FMRegressor, NeuralFMRegressor):
    skl2onnx.update_registered_converter(
        _kind, f"Skftrl{_kind.__name__}", _regressor_shapes, _convert_regressor
    )
for _kind in (FTRLClassifier, FMClassifier, NeuralFMClassifier):
    skl2onnx.update_registered_converter(
        _kind,
        f"Skftrl{_kind.__name__}",
        _classifier_shapes,
        _convert_classifier,
        options=_CLASSIFIER_OPTIONS,
    )
for _kind in (OnlinePipeline, FrozenEstimator, ProgressiveSearch):
    skl2onnx.update_registered_converter(
        _kind,
        f"Skftrl{_kind.__name__}",
        lambda operator: None,
        _convert_wrapper,
        parser=_parse_wrapper,
        options=_CLASSIFIER_OPTIONS,
    )
