"""Importing this module registers the linear estimators with skl2onnx. It needs the extra ``onnx``.

Examples
--------
>>> from skl2onnx import to_onnx
>>> X = np.random.RandomState(0).randn(100, 3).astype(np.float32)
>>> model = FTRLRegressor("poisson", standardize=False).fit(X, np.exp(X[:, 0]))
>>> graph = to_onnx(model, X[:1]).graph
>>> [node.op_type for node in graph.node]
['MatMul', 'Add', 'Exp']
"""

from typing import Any, NoReturn

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ._base import model_of
from ._classifier import FTRLClassifier
from ._fm import FMClassifier, FMRegressor
from ._pipeline import OnlinePipeline
from ._regressor import FTRLRegressor
from ._search import ProgressiveSearch
from ._utils.optional import require

__all__: list[str] = []

_skl2onnx = require("skl2onnx", "onnx")
_types = require("skl2onnx.common.data_types", "onnx")
_to_tensor = require("onnx.numpy_helper", "onnx").from_array

_MAX_BYTES = 2**31  # of a Protocol Buffers message, which is what an ONNX file is
_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "raw_scores": [True, False],
    "output_class_labels": [False, True],
    "nocl": [True, False],  # skl2onnx passes it to every classifier; it changes nothing here
}


class _Graph:
    """Adds the nodes of one estimator, in the precision of its input."""

    def __init__(self, scope: Any, operator: Any, container: Any) -> None:
        self.scope, self.container = scope, container
        self.model, (self.X,) = operator.raw_operator, operator.inputs
        self.dtype = _types.guess_numpy_type(_real_type(self.X)())

    def constant(self, value: Any, dtype: Any = None) -> str:
        name = self.scope.get_unique_variable_name("constant")
        tensor = _to_tensor(np.asarray(value, dtype or self.dtype), name)
        content = list(tensor.string_data) or tensor  # skl2onnx garbles a tensor of strings
        self.container.add_initializer(name, tensor.data_type, list(tensor.dims), content)
        return name

    def node(self, kind: str, *inputs: str, into: Any = None, **attributes: Any) -> str:
        output = into.full_name if into else self.scope.get_unique_variable_name(kind.lower())
        name = self.scope.get_unique_operator_name(kind)
        self.container.add_node(kind, list(inputs), output, name=name, **attributes)
        return output

    def sigmoid(self, margins: str, into: Any = None) -> str:
        # onnxruntime's Sigmoid is an approximation that gets small probabilities quite wrong.
        odds_against = self.node("Exp", self.node("Neg", margins))
        return self.node("Reciprocal", self.node("Add", odds_against, self.constant(1)), into=into)

    def margins(self, into: Any = None) -> str:
        centers, coef, intercept = self.model._centered_form()
        self._check_size(coef.shape, is_centered=centers.nnz > 0)
        X, real = self.X.full_name, _real_type(self.X)
        if centers.nnz:
            # Folded into the intercept, or rounded to a float, the centre of a column such as
            # seconds since 1970 would swamp the digits that tell its values apart.
            X = self.cast(X, _types.DoubleTensorType)
            X = self.node("Sub", X, self.constant(centers.toarray()[0], np.float64))
        if centers.nnz or not isinstance(self.X.type, real):
            X = self.cast(X, real)
        product = self.node("MatMul", X, self.constant(coef.T.astype(self.dtype).toarray()))
        return self.node("Add", product, self.constant(intercept), into=into)

    def cast(self, value: str, tensor_type: Any) -> str:
        return self.node("Cast", value, to=_types.guess_proto_type(tensor_type()))

    def _check_size(self, shape: tuple[int, int], is_centered: bool) -> None:
        n_outputs, n_features = map(int, shape)
        size = n_features * (n_outputs * np.dtype(self.dtype).itemsize + 8 * is_centered)
        if size >= _MAX_BYTES:
            raise ValueError(
                f"This {type(self.model).__name__} has {n_features:,} columns. ONNX stores a "
                f"weight for each, which takes {size / 2**30:,.1f} GiB, and a file holds under "
                "2 GiB. Use fewer columns, or deploy `compact()`."
            )


def _real_type(X: Any) -> Any:
    is_double = isinstance(X.type, _types.DoubleTensorType)
    return _types.DoubleTensorType if is_double else _types.FloatTensorType


def _targets(model: Any) -> Any:
    return model_of(model).schema.targets


def _count_rows(operator: Any) -> int | None:
    """The number of rows in the input, once its columns are known to suit the model."""
    model = operator.raw_operator
    n_features, shape = model_of(model).schema.n_features, operator.inputs[0].type.shape
    if len(operator.inputs) != 1 or len(shape) != 2 or shape[1] not in (None, n_features):
        raise ValueError(
            f"{type(model).__name__} needs one input of shape [None, {n_features}], and got "
            f"{[X.type.shape for X in operator.inputs]}. Pass an array as the example, or join "
            "the columns with a ColumnTransformer."
        )
    return shape[0]


def _labels(model: FTRLClassifier) -> np.ndarray:
    """The classes in one of the two types that ONNX has for labels."""
    classes = np.array(model.classes_.tolist())
    if len(classes) == 1 and not _targets(model).multilabel:
        raise ValueError(f"The model has seen only the class {classes[0]}. Train it on another.")
    if classes.dtype.kind == "U":
        return classes.astype(object)
    if model.classes_.dtype.kind in "mM" or classes.dtype.kind not in "biuf":
        raise ValueError(f"ONNX labels are integers or strings, unlike {model.classes_!r}.")
    return classes.astype(np.int64)


def _regressor_shapes(operator: Any) -> None:
    shape = [_count_rows(operator), _targets(operator.raw_operator).n_outputs]
    operator.outputs[0].type = _real_type(operator.inputs[0])(shape)


def _convert_regressor(scope: Any, operator: Any, container: Any) -> None:
    graph, (output,) = _Graph(scope, operator, container), operator.outputs
    link = model_of(graph.model).loss.onnx_link
    if link == "Sigmoid":
        graph.sigmoid(graph.margins(), into=output)
    elif link:
        graph.node(link, graph.margins(), into=output)
    else:
        graph.margins(into=output)


def _classifier_shapes(operator: Any) -> None:
    model, n_rows, (label, scores) = operator.raw_operator, _count_rows(operator), operator.outputs
    classes = _labels(model)
    label_type = _types.StringTensorType if classes.dtype == object else _types.Int64TensorType
    label.type = label_type([n_rows, len(classes)] if _targets(model).multilabel else [n_rows])
    is_zipped = operator.scope_inst.get_options(model, {"zipmap": True})["zipmap"] is True
    # ONNX's ZipMap takes no doubles.
    real_type = _types.FloatTensorType if is_zipped else _real_type(operator.inputs[0])
    scores.type = real_type([n_rows, len(classes)])


def _convert_classifier(scope: Any, operator: Any, container: Any) -> None:
    graph, (label, scores) = _Graph(scope, operator, container), operator.outputs
    model, margins = graph.model, graph.margins()
    if _targets(model).n_outputs == 1:
        margins = graph.node("Concat", graph.node("Neg", margins), margins, axis=1)

    if _targets(model).multilabel:
        is_on = graph.node("Greater", margins, graph.constant(0))
        graph.node("Cast", is_on, to=_types.guess_proto_type(label.type), into=label)
    else:
        classes, winner = _labels(model), graph.node("ArgMax", margins, axis=1, keepdims=0)
        graph.node("Gather", graph.constant(classes, classes.dtype), winner, into=label)

    raw_scores = container.get_options(model, {"raw_scores": False})["raw_scores"]
    if raw_scores or not hasattr(model, "predict_proba"):
        values = margins
    elif _targets(model).are_exclusive:
        values = graph.node("Softmax", margins, axis=1)
    else:
        values = graph.sigmoid(margins)
    graph.node("Cast", values, to=_types.guess_proto_type(scores.type), into=scores)


def _parse_pipeline(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    parse = require("skl2onnx._parse", "onnx").sklearn_parsers_map[Pipeline]
    return parse(scope, model, inputs, custom_parsers=custom_parsers)


def _parse_frozen(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    # Options that were given for the wrapper are meant for the estimator inside it.
    for name, value in (scope.options or {}).get(id(model), {}).items():
        scope.add_options(id(model.estimator), {name: value})
    return _parse_pipeline(scope, Pipeline([("frozen", model.estimator)]), inputs, custom_parsers)


def _refuse(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> NoReturn:
    remedy = "its `best_estimator_`" if isinstance(model, ProgressiveSearch) else "a linear model"
    raise NotImplementedError(
        f"{type(model).__name__} has no ONNX converter: only FTRLClassifier and FTRLRegressor do. "
        f"Convert {remedy}, or deploy `compact()`."
    )


_skl2onnx.update_registered_converter(
    FTRLRegressor, "SkftrlFTRLRegressor", _regressor_shapes, _convert_regressor
)
_skl2onnx.update_registered_converter(
    FTRLClassifier,
    "SkftrlFTRLClassifier",
    _classifier_shapes,
    _convert_classifier,
    options=_CLASSIFIER_OPTIONS,
)
# skl2onnx finds the options that a wrapper allows by its exact type. The parser hands over to what
# is inside, so the two functions are never called.
for _wrapper, _parser in [(OnlinePipeline, _parse_pipeline), (FrozenEstimator, _parse_frozen)]:
    _skl2onnx.update_registered_converter(
        _wrapper,
        f"Skftrl{_wrapper.__name__}",
        lambda operator: None,
        lambda scope, operator, container: None,
        parser=_parser,
        options=_CLASSIFIER_OPTIONS,
    )
for _unsupported in (FMClassifier, FMRegressor, ProgressiveSearch):
    _skl2onnx.update_registered_parser(_unsupported, _refuse)
