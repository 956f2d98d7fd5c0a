"""Export a model as an ONNX graph, to serve it without Python. It needs the extra ``onnx``.

Where skl2onnx is installed, importing this module also registers the estimators with it.
"""

import json
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, is_classifier

from ._onnx.estimator import EstimatorGraph, check_size, classes_of
from ._onnx.feed import inputs_of, matrix_feed, matrix_ports, table_feed
from ._onnx.fields import Entries, hashed_entries
from ._onnx.graph import Graph, Port, Tensor
from ._onnx.steps import parts_of
from ._pipeline import OnlinePipeline
from ._utils.locks import locks_of
from ._utils.types import MatrixLike, RawRows

if TYPE_CHECKING:
    from onnx import ModelProto

# `export` must work where skl2onnx is absent, or has yet to catch up with scikit-learn.
with suppress(ImportError):
    from ._onnx import converters  # noqa: F401

__all__ = ["export", "inputs"]


def export(model: BaseEstimator) -> "ModelProto":
    """Make one ONNX graph of a fitted model, hashing included. See :ref:`onnx`.

    Parameters
    ----------
    model : estimator
        An estimator of skftrl, or a pipeline of a `FieldHasher` and one. Any part may be frozen,
        compact, or a search.

    Returns
    -------
    graph : onnx.ModelProto
        With an input for each field, as `inputs` fills them and the metadata ``skftrl.fields``
        describes them. Its outputs are ``label`` and ``probabilities`` (``margins`` for the hinge
        losses), or ``prediction``.

    Examples
    --------
    >>> from onnxruntime import InferenceSession
    >>> from sklearn.pipeline import make_pipeline
    >>> from skftrl import FieldHasher, FTRLClassifier
    >>> rows = [{"site": "a.org", "price": 2.5}, {"site": "b.org", "price": 7.0}]
    >>> model = make_pipeline(FieldHasher(smooth=["price"]), FTRLClassifier()).fit(rows, [0, 1])
    >>> session = InferenceSession(export(model).SerializeToString())
    >>> session.run(["label"], inputs(model, rows))[0].tolist()
    [0, 1]
    """
    # Another thread may be training it. Only skftrl's own classes know to save without locks.
    with locks_of(model).snapshot() if isinstance(model, OnlinePipeline) else nullcontext():
        encoder, final = parts_of(model)
        with locks_of(final).snapshot():
            estimator = EstimatorGraph(final)
    graph, metadata = Graph(), {}
    if encoder is not None:
        field_inputs = inputs_of(encoder)
        ports = [port for one in field_inputs for port in one.ports()]
        entries = hashed_entries(
            encoder, field_inputs, {port.name: port.tensor(graph) for port in ports}
        )
        margins = estimator.margins_of_entries(entries, encoder.parameters.dtype == np.float32)
        metadata["skftrl.fields"] = json.dumps([one.described() for one in field_inputs])
    elif len(ports := matrix_ports(estimator.n_features)) == 1:
        margins = estimator.margins_of_matrix(ports[0].tensor(graph), np.float64)
    else:
        columns, values = (port.tensor(graph) for port in ports)
        margins = estimator.margins_of_entries([Entries(columns, values, may_repeat=True)])
    if is_classifier(final):
        metadata["skftrl.classes"] = json.dumps(classes_of(estimator.schema.labels).tolist())
    elif estimator.loss.quantiles:
        metadata["skftrl.quantiles"] = json.dumps(estimator.loss.quantiles)
    outputs_of = _classifier_outputs if is_classifier(final) else _regressor_outputs
    return graph.model(ports, outputs_of(estimator, margins), metadata, check_size)


def inputs(model: BaseEstimator, X: RawRows | MatrixLike) -> dict[str, np.ndarray]:
    """Turn rows into what the graph of `export` takes.

    Parameters
    ----------
    model : estimator
        The model, as it was when it was exported.
    X : table, iterable of dicts, or matrix
        Rows that the model's `predict` takes.

    Returns
    -------
    feed : dict
        An array for each of the graph's inputs.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skftrl import FieldHasher, FTRLClassifier
    >>> rows = [{"title": "Red shoes", "size": 42}, {"title": "Hat"}]
    >>> model = make_pipeline(FieldHasher(text=["title"]), FTRLClassifier()).fit(rows, [0, 1])
    >>> {name: array.tolist() for name, array in inputs(model, rows).items()}
    {'size': [['42'], ['']], 'title': [['red', 'shoes'], ['hat', '']]}
    """
    encoder, final = parts_of(model)
    if encoder is not None:
        return table_feed(encoder, X)
    final.predict(X)  # for its errors
    return matrix_feed(sp.csr_array(X if sp.issparse(X) else np.asarray(X, np.float64)))


def _regressor_outputs(estimator: EstimatorGraph, margins: Tensor) -> dict[Port, Tensor]:
    """Return the graph's output, in the shape that `predict` gives."""
    targets, prediction = estimator.schema.targets, estimator.prediction(margins)
    if targets.flat:
        return {Port("prediction", np.float64, ()): prediction.reshape(-1)}
    return {Port("prediction", np.float64, (targets.n_outputs,)): prediction}


def _classifier_outputs(estimator: EstimatorGraph, margins: Tensor) -> dict[Port, Tensor]:
    """Return the graph's outputs, in the shapes that `predict` and `predict_proba` give."""
    targets = estimator.schema.labels
    scores, name, shape = estimator.by_class(margins), "margins", (len(targets.classes),)
    labels = estimator.labels(scores)
    if estimator.loss.gives_probabilities:
        scores, name = estimator.probabilities(scores), "probabilities"
    label = Port("label", labels.dtype, shape if targets.multilabel else ())
    return {label: labels, Port(name, np.float64, shape): scores}
