"""Ops that combine elements along axes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes, shapes
from autograph.runtime.dtypes import BOOLS, FLOATS, NUMBERS, REALS, DType
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Node, Type, Value
from autograph.runtime.loops import scalar
from autograph.runtime.ops.primitive import Primitive, common_dtype
from autograph.runtime.ops.structure import requested_shape
from autograph.runtime.shapes import describe


def accumulator_dtype(dtype: DType) -> DType:
    """float16 is summed in float32: by itself it cannot count past 2048."""
    return dtypes.float32 if dtype is dtypes.float16 else dtype


def _wide(x: np.ndarray) -> np.dtype:
    return accumulator_dtype(dtypes.FROM_NUMPY[x.dtype]).dtype


def neutral(combine: str, dtype: DType) -> Any:
    """The result of combining no elements."""
    if combine in ("max", "min"):
        least, greatest = (-np.inf, np.inf) if dtype.is_floating else (dtype.min, dtype.max)
        return least if combine == "max" else greatest
    return int(combine in ("mul", "and"))


class Reduction(Primitive):
    """Combine the elements along `axes`, which is a tuple, or None for all."""

    arity = 1
    attributes = ("axes", "keepdims")

    def __init__(self, name: str, saved_name: str, accepts: Sequence[DType], ufunc: np.ufunc, combine: str) -> None:
        super().__init__(name, saved_name)
        self.accepts = accepts
        self.ufunc = ufunc
        self.combine = combine  # An operation of the scalar language.

    def infer(self, x: Value, *, axes: tuple[int, ...] | None, keepdims: bool) -> Type:
        dtype = common_dtype([x], self.accepts)
        if x.shape is None:
            return Type(dtype, () if axes is None and not keepdims else None)
        gone = shapes.normalize_axes(axes, len(x.shape))
        sizes = [1 if axis in gone else size for axis, size in enumerate(x.shape) if keepdims or axis not in gone]
        return Type(dtype, tuple(sizes))

    def numpy(self, x: np.ndarray, *, axes: tuple[int, ...] | None, keepdims: bool) -> Any:
        initial = neutral(self.combine, dtypes.FROM_NUMPY[x.dtype])
        return self.ufunc.reduce(x, axes, _wide(x), keepdims=keepdims, initial=initial)

    def can_fail(self, node: Node) -> bool:
        return node.inputs[0].shape is None


class SumToShape(Primitive):
    """The adjoint of broadcasting, for when only the run can tell which axes were stretched."""

    arity = 2
    sized_by = (1,)

    def infer(self, x: Value, shape: Value) -> Type:
        sizes = requested_shape(shape)
        if sizes is not None and x.shape is not None:
            kept = tuple(None if size == 1 else size for size in sizes)
            if not shapes.compatible((None,) * (len(x.shape) - len(sizes)) + kept, x.shape):
                raise ShapeError(f"shape {describe(sizes)} does not broadcast to {describe(x.shape)}")
        return Type(common_dtype([x], NUMBERS), sizes)

    def numpy(self, x: np.ndarray, shape: np.ndarray) -> Any:
        sizes = [1] * (x.ndim - len(shape)) + shape.tolist()
        axes = tuple(axis for axis, size in enumerate(sizes) if size != x.shape[axis])
        return (x.sum(axes, _wide(x)) if axes else x).reshape(shape.tolist())


class ArgExtreme(Primitive):
    """The first position of the extreme along an axis, as int64. NaN counts as the extreme."""

    arity = 1
    attributes = ("axis",)

    def __init__(self, name: str, saved_name: str, numpy: Callable[..., Any], combine: str) -> None:
        super().__init__(name, saved_name)
        self.definition = numpy
        self.combine = combine

    def infer(self, x: Value, *, axis: int) -> Type:
        common_dtype([x], BOOLS + REALS)
        if x.shape is None:
            return Type(dtypes.int64, None)
        if x.shape[shapes.normalize_axis(axis, len(x.shape))] == 0:
            raise ShapeError(f"axis {axis} of shape {describe(x.shape)} is empty")
        return Type(dtypes.int64, shapes.replace_axis(x.shape, axis))

    def numpy(self, x: np.ndarray, *, axis: int) -> Any:
        return self.definition(x, axis)


class Cumulative(Primitive):
    """Running totals along an axis, each including its own element."""

    arity = 1
    attributes = ("axis",)

    def __init__(
        self, name: str, saved_name: str, accepts: Sequence[DType], ufunc: np.ufunc, element: Callable[..., Any]
    ) -> None:
        super().__init__(name, saved_name)
        self.accepts = accepts
        self.ufunc = ufunc
        self.element = element

    def infer(self, x: Value, *, axis: int) -> Type:
        if x.shape is not None:
            shapes.normalize_axis(axis, len(x.shape))
        return Type(common_dtype([x], self.accepts), x.shape)

    def numpy(self, x: np.ndarray, *, axis: int) -> Any:
        return self.ufunc.accumulate(x, axis, _wide(x))

    def can_fail(self, node: Node) -> bool:
        return node.inputs[0].shape is None


def _log_add_exp(a: scalar.Expression, b: scalar.Expression) -> scalar.Expression:
    distance = scalar.select(scalar.equal(a, b), 0, abs(a - b))  # Equal infinities would give NaN.
    return scalar.maximum(a, b) + scalar.maths("log1p")(scalar.maths("exp")(-distance))


reduce_sum = Reduction("Sum", "sum", NUMBERS, np.add, "add")
reduce_prod = Reduction("Prod", "prod", NUMBERS, np.multiply, "mul")
reduce_max = Reduction("Max", "max", REALS, np.maximum, "max")
reduce_min = Reduction("Min", "min", REALS, np.minimum, "min")
reduce_all = Reduction("All", "all", BOOLS, np.logical_and, "and")
reduce_any = Reduction("Any", "any", BOOLS, np.logical_or, "or")
sum_to_shape = SumToShape("SumToShape", "sum_to_shape")
argmax = ArgExtreme("ArgMax", "argmax", np.argmax, "max")
argmin = ArgExtreme("ArgMin", "argmin", np.argmin, "min")
cumsum = Cumulative("Cumsum", "cumsum", NUMBERS, np.add, operator.add)
cumprod = Cumulative("Cumprod", "cumprod", NUMBERS, np.multiply, operator.mul)
cumulative_logsumexp = Cumulative("CumulativeLogsumexp", "cumulative_logsumexp", FLOATS, np.logaddexp, _log_add_exp)
