"""Tensors whose arithmetic adds nodes to a graph, so that a formula reads as it does in NumPy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._utils.optional import require
from .._version import __version__

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto

onnx = require("onnx", "onnx")

MOST_BYTES = 2**31  # of a Protocol Buffers message, which is what an ONNX file is
_PREFIX = 6  # the most bytes for the tag and the length of a part of such a message

_OPSETS, _IR_VERSION = {"": 18, "ai.onnx.ml": 2, "com.microsoft": 1}, 8


def tensor_type(dtype: DTypeLike) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """Collects nodes and constants."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._numbers = count()

    def new_name(self) -> str:
        return f"skftrl/{next(self._numbers)}"

    def add_node(
        self, kind: str, inputs: list[str], outputs: list[str], **attributes: object
    ) -> None:
        self.nodes.append(onnx.helper.make_node(kind, inputs, outputs, **attributes))

    def add_constant(self, tensor: "TensorProto") -> None:
        self.constants.append(tensor)

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> "Tensor":
        array, name = np.asarray(value, dtype), self.new_name()
        self.add_constant(onnx.numpy_helper.from_array(array, name))
        return Tensor(self, name, array.dtype)

    def model(
        self,
        inputs: Iterable["Port"],
        outputs: Mapping["Port", "Tensor"],
        metadata: Mapping[str, str],
        check_size: Callable[[int], None],
    ) -> "ModelProto":
        """Make a model of the nodes that the outputs need.

        Protocol Buffers cannot join or measure too large a whole, so the parts are measured first.
        """
        nodes = [
            onnx.helper.make_node("Identity", [t.name], [to.name]) for to, t in outputs.items()
        ]
        needed = {tensor.name for tensor in outputs.values()}
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(node.input)
        constants = [constant for constant in self.constants if constant.name in needed]
        ports = [[port.declared() for port in side] for side in (inputs, outputs)]
        model = onnx.helper.make_model(
            onnx.helper.make_graph([], "skftrl", *ports),
            opset_imports=[onnx.helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="skftrl",
            producer_version=__version__,
        )
        onnx.helper.set_model_props(model, dict(metadata))
        check_size(sum(part.ByteSize() + _PREFIX for part in (model, *nodes, *constants)))
        model.graph.node.extend(nodes[::-1])
        model.graph.initializer.extend(constants)
        return model


class Port(NamedTuple):
    """An input or an output, whose first axis is the rows."""

    name: str
    dtype: DTypeLike
    shape: tuple[int | str, ...]  # of a row. A width that is text may differ from call to call.

    def declared(self) -> "ValueInfoProto":
        shape = ["rows", *self.shape]
        return onnx.helper.make_tensor_value_info(self.name, tensor_type(self.dtype), shape)

    def tensor(self, graph: Graph) -> "Tensor":
        return Tensor(graph, self.name, np.dtype(self.dtype))


def _operator(
    kind: str, dtype: DTypeLike | None = None, reflected: bool = False
) -> Callable[["Tensor", "Operand"], "Tensor"]:
    def apply(self: "Tensor", other: "Operand") -> "Tensor":
        left, right = (self.like(other), self) if reflected else (self, other)
        return left.op(kind, right, dtype=dtype)

    return apply


@dataclass(frozen=True)
class Tensor:
    """A value in a graph. A number or an array beside it becomes a constant of its dtype."""

    graph: Graph
    name: str
    dtype: np.dtype

    __array_ufunc__ = None  # so that an array on the left leaves the operation to this class
    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __floordiv__ = _operator("Div")  # of integers that are not negative
    __mod__ = _operator("Mod")  # of integers
    __xor__ = _operator("BitwiseXor")
    __matmul__ = _operator("MatMul")
    __gt__, __lt__ = _operator("Greater", bool), _operator("Less", bool)
    equals = _operator("Equal", bool)

    def like(self, value: "Operand") -> "Tensor":
        return value if isinstance(value, Tensor) else self.graph.constant(value, self.dtype)

    def op(
        self, kind: str, *others: "Operand", dtype: DTypeLike | None = None, **attributes: object
    ) -> "Tensor":
        """Add a node whose first input is this tensor, and return its output."""
        name, inputs = self.graph.new_name(), [self.like(other).name for other in (self, *others)]
        self.graph.add_node(kind, inputs, [name], **attributes)
        return Tensor(self.graph, name, self.dtype if dtype is None else np.dtype(dtype))

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return self if self.dtype == dtype else self.op("Cast", to=tensor_type(dtype), dtype=dtype)

    def where(self, if_true: "Operand", if_false: "Operand") -> "Tensor":
        """Choose by this condition. At least one of the two choices must be a tensor."""
        typed = next(choice for choice in (if_true, if_false) if isinstance(choice, Tensor))
        return self.op("Where", typed.like(if_true), typed.like(if_false), dtype=typed.dtype)

    def is_nan(self) -> "Tensor":
        return self.op("IsNaN", dtype=bool)

    def clip(self, low: ArrayLike, high: ArrayLike) -> "Tensor":
        return self.op("Max", low).op("Min", high)

    def floor(self) -> "Tensor":
        """Round down to integers."""
        return self.op("Floor").astype(np.int64)

    def take(self, positions: ArrayLike) -> "Tensor":
        """Select some columns."""
        return self.op("Gather", self._integers(positions), axis=1)

    def look_up(self, table: ArrayLike) -> "Tensor":
        """Select the rows of a table that this tensor numbers."""
        return self.graph.constant(table).op("Gather", self)

    def shape(self) -> "Tensor":
        return self.op("Shape", dtype=np.int64)

    def reshape(self, *shape: int) -> "Tensor":
        """Reshape the tensor. A 0 keeps the length of that axis."""
        return self.op("Reshape", self._integers(shape))

    def with_axes(self, *axes: int) -> "Tensor":
        return self.op("Unsqueeze", self._integers(axes)) if axes else self

    def sum(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self.op("ReduceSum", self._integers([axis]), keepdims=int(keepdims))

    def full(self, value: ArrayLike, dtype: DTypeLike = np.float64) -> "Tensor":
        """Broadcast a constant against this tensor."""
        return self.graph.constant(value, dtype).op("Expand", self.shape())

    def _integers(self, values: ArrayLike) -> "Tensor":
        return self.graph.constant(values, np.int64)


Operand: TypeAlias = Union[Tensor, ArrayLike]  # noqa: UP007


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    first, *others = tensors
    return first.op("Concat", *others, axis=1) if others else first


def sorted_rows(values: Tensor, width: int) -> Tensor:
    graph = values.graph
    count, outputs = graph.constant([width], np.int64), [graph.new_name(), graph.new_name()]
    graph.add_node("TopK", [values.name, count.name], outputs, axis=1, largest=0, sorted=1)
    return Tensor(graph, outputs[0], values.dtype)


def sum_repeats(keys: Tensor, values: Tensor) -> Tensor:
    """In each row, the first of equal keys gets all their values, and the others 0.

    The keys are below 2**32.
    """
    graph = keys.graph
    rows = keys.take([0]).full(2**32, np.int64).op("CumSum", 0)
    _, firsts, groups = outputs = [Tensor(graph, graph.new_name(), keys.dtype) for _ in range(3)]
    graph.add_node("Unique", [(rows + keys).reshape(-1).name], [t.name for t in outputs])
    flat = values.reshape(-1)
    sums = flat.full(0).op("ScatterElements", firsts.op("Gather", groups), flat, reduction="add")
    return sums.op("Reshape", keys.shape())


def count_reached(numbers: Tensor, edges: np.ndarray) -> Tensor:
    """Count the edges that each number has reached. `edges` is one row, or one for each column."""
    reached = numbers.with_axes(2).op("GreaterOrEqual", edges, dtype=bool)
    return reached.astype(np.int32).sum(axis=2).astype(np.int64)
