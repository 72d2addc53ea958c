"""Writing ONNX nodes with Python's operators, in the dtypes for which ONNX Runtime has kernels."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from autograph.runtime import dtypes
from autograph.runtime.dtypes import DType, float16, float32, float64, int32, int64, uint32, uint64
from autograph.runtime.shapes import Shape

_LARGEST_INLINE = 64  # Elements. A constant that may be a shape stays in the graph that uses it, in view of inference.

_PLAIN = (float32, float64, int32, int64)
_ARITHMETIC = (float32, float64, *dtypes.INTEGERS)  # For an op that is not listed below.
_KERNELS: dict[str, Sequence[DType]] = {
    **dict.fromkeys(["Identity", "Cast", "Shape", "Size", "Reshape", "Squeeze", "Unsqueeze", "Transpose"], dtypes.ALL),
    **dict.fromkeys(["Concat", "Expand", "Slice", "Gather", "StringConcat"], dtypes.ALL),
    **dict.fromkeys(["And", "Or", "Xor", "Not", "NonZero"], dtypes.BOOLS),
    **dict.fromkeys(["Neg", "Range", "CumSum", "MatMul", "TopK", "ArgMax", "ArgMin"], _PLAIN),
    **dict.fromkeys(["ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "Pad"], _PLAIN),
    **dict.fromkeys(["Where", "ScatterElements", "GatherElements"], (*_PLAIN, dtypes.string)),
    **dict.fromkeys(["Max", "Min"], (*_PLAIN, uint64)),
    "Equal": (*_ARITHMETIC, dtypes.bool, dtypes.string),
}
# What stands in for a dtype that an op lacks, if not int32. uint64 keeps its bits but not its order.
_WIDER = {float16: float32, uint32: int64, uint64: int64}


class NotExportableError(Exception):
    """Something has no ONNX form. The arguments are what it is, and the fix."""


class Writer:
    """The nodes of the graph being written, and what the graphs of one model share."""

    def __init__(self, reserved: Collection[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: dict[str, np.ndarray] = {}
        self._constants: dict[Any, OnnxValue] = {}
        self._reserved = reserved
        self._numbers = itertools.count()

    def new_value(self, stem: str, dtype: DType) -> OnnxValue:
        """A value whose name no other has, in any graph."""
        names = (f"{stem}_{number}" for number in self._numbers)
        return OnnxValue(self, next(name for name in names if name not in self._reserved), dtype)

    def node(
        self, kind: str, inputs: Sequence[OnnxValue | None], results: Sequence[DType], **attrs: Any
    ) -> list[OnnxValue]:
        """Add a node as it is given."""
        outputs = [self.new_value(kind.lower(), dtype) for dtype in results]
        names = ["" if each is None else each.name for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [each.name for each in outputs], outputs[0].name, **attrs))
        return outputs

    def constant(self, value: Any, dtype: DType) -> OnnxValue:
        """A value that is known now."""
        array = np.asarray(value, dtype.dtype)
        if dtype is dtypes.string and any(item.decode(errors="ignore").encode() != item for item in array.flat):
            raise NotExportableError("A string that is not UTF-8", "keep binary data in a uint8 tensor.")
        if array.size > _LARGEST_INLINE:
            weight = self.new_value("weights", dtype)
            self.weights[weight.name] = array
            return weight
        key = dtype, array.shape, tuple(array.flat) if dtype is dtypes.string else array.tobytes()
        if key not in self._constants:
            (self._constants[key],) = self.node("Constant", [], [dtype], value=numpy_helper.from_array(array))
        return self._constants[key]

    def subgraph(
        self, inputs: Sequence[onnx.ValueInfoProto], body: Callable[[], Sequence[OnnxValue]]
    ) -> onnx.GraphProto:
        """The graph of the nodes that `body` adds."""
        outside = self.nodes, self._constants
        self.nodes, self._constants = [], {}
        try:
            # A graph cannot return an outer value, or the same value twice.
            outputs = [op("Identity", each).declared(None) for each in body()]
            return helper.make_graph(self.nodes, self.new_value("graph", dtypes.bool).name, inputs, outputs)
        finally:
            self.nodes, self._constants = outside


def _operator(
    kind: str, on_bools: str | None = None, result: DType | None = None
) -> Callable[[OnnxValue, Any], OnnxValue]:
    return lambda x, y: op(on_bools if on_bools and x.dtype.is_bool else kind, x, y, dtype=result)


def _reflected(kind: str) -> Callable[[OnnxValue, Any], OnnxValue]:
    return lambda y, x: op(kind, y.like(x), y)


class OnnxValue:
    """A value in an ONNX graph. `/` truncates integers, and a Python number takes the other operand's dtype."""

    def __init__(self, writer: Writer, name: str, dtype: DType) -> None:
        self.writer, self.name, self.dtype = writer, name, dtype

    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _reflected("Sub")
    __truediv__, __rtruediv__ = _operator("Div"), _reflected("Div")
    __lt__, __le__ = _operator("Less", result=dtypes.bool), _operator("LessOrEqual", result=dtypes.bool)
    __gt__, __ge__ = _operator("Greater", result=dtypes.bool), _operator("GreaterOrEqual", result=dtypes.bool)
    __and__, __or__ = _operator("BitwiseAnd", "And"), _operator("BitwiseOr", "Or")
    __xor__ = _operator("BitwiseXor", "Xor")
    equals = _operator("Equal", result=dtypes.bool)

    def __neg__(self) -> OnnxValue:
        return op("Neg", self)

    def __abs__(self) -> OnnxValue:
        return op("Abs", self)

    def __invert__(self) -> OnnxValue:
        return op("Not" if self.dtype.is_bool else "BitwiseNot", self)

    def is_nan(self) -> OnnxValue:
        """Where the elements, which are floats, are NaN."""
        return op("IsNaN", self, dtype=dtypes.bool)

    def like(self, value: Any) -> OnnxValue:
        """An ONNX value as it is, or a constant of this one's dtype."""
        return value if isinstance(value, OnnxValue) else self.writer.constant(value, self.dtype)

    def integers(self, value: Any) -> OnnxValue:
        """An ONNX value or a constant, as int64."""
        return value.cast(int64) if isinstance(value, OnnxValue) else self.writer.constant(value, int64)

    def cast(self, dtype: DType) -> OnnxValue:
        """ONNX's cast, which is undefined for a float that the integers cannot hold."""
        return self if dtype is self.dtype else op("Cast", self, dtype=dtype, to=element_type(dtype))

    def sizes(self, start: int = 0, stop: int | None = None) -> OnnxValue:
        """A part of the shape, as a vector."""
        return op("Shape", self, dtype=int64, start=start, end=stop)

    def size(self, axis: int) -> OnnxValue:
        """One dimension, as a scalar. The axis counts from the front."""
        return self.sizes(axis, axis + 1).reshape([])

    def reshape(self, shape: Any) -> OnnxValue:
        """Without `allowzero`, a size of 0 would mean "as it was"."""
        return op("Reshape", self, self.integers(shape), allowzero=1)

    def unsqueeze(self, *axes: int) -> OnnxValue:
        """Insert axes of size 1, at these positions of the result."""
        return op("Unsqueeze", self, self.integers(axes)) if axes else self

    def declared(self, shape: Shape) -> onnx.ValueInfoProto:
        """The value as an input or output of a graph."""
        return helper.make_tensor_value_info(self.name, element_type(self.dtype), shape)


def element_type(dtype: DType) -> int:
    """ONNX's number for a dtype."""
    return helper.np_dtype_to_tensor_dtype(dtype.dtype)


def op(kind: str, x: OnnxValue, *others: Any, dtype: DType | None = None, **attrs: Any) -> OnnxValue:
    """Add a node of one result, which has the dtype of `x` unless another is given."""
    operands, working = [x, *map(x.like, others)], working_dtype(kind, x.dtype)
    widened = [each.cast(working) if each.dtype is x.dtype else each for each in operands]
    (result,) = x.writer.node(kind, widened, [dtype or working], **attrs)
    return result if dtype else result.cast(x.dtype)


def working_dtype(kind: str, dtype: DType) -> DType:
    """The dtype in which an op is done."""
    if any(dtype is each for each in _KERNELS.get(kind, _ARITHMETIC)):
        return dtype
    if dtype is dtypes.string:
        raise NotExportableError(f"{kind} of strings", "turn the text into integer ids first.")
    return _WIDER.get(dtype, int32)


def where(condition: OnnxValue, x: Any, y: Any) -> OnnxValue:
    """`x` where the condition holds, and `y` elsewhere. One of the two may be a Python number."""
    model = x if isinstance(x, OnnxValue) else y
    working = working_dtype("Where", model.dtype)
    choices = [model.like(choice).cast(working) for choice in (x, y)]
    return condition.writer.node("Where", [condition, *choices], [working])[0].cast(model.dtype)


def concat(*parts: OnnxValue, axis: int = 0) -> OnnxValue:
    """The parts, joined along an axis."""
    return op("Concat", *parts, axis=axis) if len(parts) > 1 else parts[0]


def arange(limit: OnnxValue) -> OnnxValue:
    """The integers from 0 up to an int64 scalar."""
    return op("Range", limit.like(0), limit, 1)


def require(holds: OnnxValue, complaint: str, so_far: OnnxValue | None = None) -> OnnxValue:
    """Fail the run unless a scalar is true. The result is true, and whatever must wait for the check can use it.

    ONNX has no op that fails on request. An index out of bounds does, and the error quotes the name of its node.
    """
    table = holds.like([True]) if so_far is None else so_far.unsqueeze(0)
    passed = op("Gather", table, (~holds).cast(int64))
    holds.writer.nodes[-1].name = f"{complaint} [{passed.name}]"
    return passed
