"""Turning operands into tensors, with NumPy's casts."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from autograph.numpy.errors import refuse, require
from autograph.numpy.promotion import Kind, as_dtype, rules
from autograph.runtime import dtypes, ops
from autograph.runtime.arrays import aligned_copy
from autograph.runtime.dtypes import DType
from autograph.runtime.ops.primitive import QUIET
from autograph.tracing.arrays import broadcast_like
from autograph.tracing.context import is_tracing
from autograph.tracing.dispatch import apply, from_array
from autograph.tracing.operands import as_tensor, has_dynamic_length, holds_tensors
from autograph.tracing.staging.dynamic_lists import DynamicList
from autograph.tracing.tensor import EagerTensor, GraphTensor, Tensor, TensorLike
from autograph.tracing.weak import WeakScalar, weak

_ORDINARY = (GraphTensor, EagerTensor)
_PYTHON_KINDS: dict[type, Kind] = {bool: dtypes.bool, int: int, float: float, complex: complex}
_WEAK_KINDS: dict[str, Kind] = {"b": dtypes.bool, "i": int, "f": float, "c": complex}

# C leaves open which integer a float that is out of range becomes. On x86 it is the least, and elsewhere the nearest.
_OVERFLOWS_TO_LEAST = QUIET.copy().run(np.array([np.inf]).astype, np.int64)[0] < 0


def is_weak(value: Any) -> bool:
    """Whether the value is a Python number, now or at run time."""
    return type(value) in _PYTHON_KINDS or isinstance(value, WeakScalar)


def operand(value: Any) -> Any:
    """A Python number as it is, and anything else as a tensor."""
    return value if type(value) in _ORDINARY or is_weak(value) else tensor(value)


def kind_of(value: Any) -> Kind:
    """What promotion sees of something that `operand` gave."""
    if isinstance(value, WeakScalar):
        return _WEAK_KINDS[value.dtype.dtype.kind]
    return _PYTHON_KINDS.get(type(value)) or value.dtype


def constant(value: Any, dtype: DType) -> Tensor:
    """A tensor of a Python number, or of lists of them."""
    return from_array(QUIET.copy().run(np.array, value, dtype.dtype))


def as_python(x: Any, bits: int | None = None) -> Any:
    """A real scalar as the Python number that NumPy gives for it."""
    if not isinstance(x, Tensor):
        return x
    return weak(x, bits) if is_tracing() else x.numpy().item()


def filled_like(model: Tensor, value: Any, dtype: DType) -> Tensor:
    return broadcast_like(constant(value, dtype), model)


def literal(x: Tensor) -> np.ndarray | None:
    """The array of a tensor that is plainly a constant. Unlike `static_value`, this costs nothing to ask."""
    return x._value.constant if isinstance(x, GraphTensor) else None


def tensor(value: Any, dtype: Any = None) -> Tensor:
    """What `np.asarray(value, dtype)` gives. A Python number that does not fit the dtype is an error."""
    dtype = None if dtype is None else as_dtype(dtype)
    if type(value) in _ORDINARY:
        return value if dtype is None else cast(value, dtype)
    if isinstance(value, WeakScalar):
        return _from_weak(value, dtype or _strong(kind_of(value)))
    if type(value) in _PYTHON_KINDS and dtype is not None:
        return constant(value, dtype)
    if isinstance(value, TensorLike) or hasattr(type(value), "_as_tensor"):
        return tensor(value._as_tensor(), dtype)
    if has_dynamic_length(value) or holds_tensors(value):
        return _from_sequence(value, dtype)
    if isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap):
        refuse(f"An operand of type {type(value).__name__}")
    array = QUIET.copy().run(np.asarray, value, dtype and dtype.dtype)
    if dtype is None and not isinstance(value, (np.ndarray, np.generic)) and array.dtype in _OF_PYTHON:
        dtype = rules().default(_OF_PYTHON[array.dtype])
    return from_array(aligned_copy(array, (dtype or as_dtype(array.dtype)).dtype))


_OF_PYTHON: dict[np.dtype, type] = {np.dtype(kind): kind for kind in (int, float, complex)}


def _strong(kind: Kind) -> DType:
    return kind if isinstance(kind, DType) else rules().default(kind)


def _from_weak(number: WeakScalar, dtype: DType) -> Tensor:
    if number.dtype.is_complex and not (dtype.is_complex or dtype.is_bool):
        raise TypeError(f"a complex number cannot be converted to {dtype.name}")
    if number.dtype.is_floating and dtype.is_integer:
        return _checked_cast(GraphTensor(number._value), dtype)
    return number._as_dtype(dtype, functools.partial(_require_in_bounds, GraphTensor(number._value)))


def _require_in_bounds(x: Tensor, fits: Tensor, dtype: DType) -> None:
    require(fits, OverflowError, f"Python integer {{}} out of bounds for {dtype.name}", x)


def _from_sequence(items: Any, dtype: DType | None) -> Tensor:
    if has_dynamic_length(items):
        return tensor(as_tensor(items, hint=rules().result_type(*_dtypes_in(items))), dtype)
    if dtype is None:
        items = _with_operands(items)
        dtype = rules().result_type(*_dtypes_in(items))
    return apply(ops.pack, *[assigned(item, dtype) for item in items], axis=0)


def _with_operands(value: Any) -> Any:
    is_nest = holds_tensors(value) and not has_dynamic_length(value)
    return [_with_operands(item) for item in value] if is_nest else operand(value)


def _dtypes_in(value: Any) -> set[DType]:
    if isinstance(value, DynamicList):
        return {each.dtype for each in value.item_type.types()} or {rules().default(float)}
    if has_dynamic_length(value) or holds_tensors(value):
        return set().union(*map(_dtypes_in, value))
    return {_strong(kind_of(operand(value)))}


def assigned(value: Any, dtype: DType) -> Tensor:
    """What `array[...] = value` stores. A scalar that does not fit a signed integer is an error; an array wraps."""
    if not dtype.is_integer or dtype.is_unsigned or is_weak(value) or isinstance(value, (list, tuple, np.ndarray)):
        return tensor(value, dtype)
    x = tensor(value)
    return cast(x, dtype) if x._shape != () or x.dtype is dtype else _checked_cast(x, dtype)


def cast(x: Tensor, dtype: DType) -> Tensor:
    """`x.astype(dtype)`. Unlike the primitive, a float that is too large for a narrow integer wraps round."""
    source = x.dtype
    if source is dtype:
        return x
    if not (dtype.is_integer and (source.is_floating or source.is_complex)):
        return apply(ops.cast, x, dtype=dtype)
    if source.is_complex or source is dtypes.float16:
        x = apply(ops.real, x) if source.is_complex else cast(x, dtypes.float32)
    if dtype is dtypes.uint64:
        return apply(ops.select, x < 0, cast(cast(x, dtypes.int64), dtype), apply(ops.cast, x, dtype=dtype))
    signed = dtypes.int64 if dtype is dtypes.int64 or dtype is dtypes.uint32 else dtypes.int32
    whole = apply(ops.cast, x, dtype=signed)
    if _OVERFLOWS_TO_LEAST:
        fits = apply(ops.less, x, constant(-float(signed.min), x.dtype))
        whole = apply(ops.select, fits, whole, constant(signed.min, signed))
    return cast(whole, dtype)


def _checked_cast(x: Tensor, dtype: DType) -> Tensor:
    """A scalar as an integer, with the errors of Python's `int` and of a number that does not fit."""
    if x.dtype.is_floating or x.dtype.is_complex:
        wide = cast(x, dtypes.float64)
        require(wide == wide, ValueError, "cannot convert float NaN to integer")
        above = wide >= float(dtype.min) if dtype is dtypes.int64 else wide > float(dtype.min - 1)
        require(above & (wide < float(dtype.max + 1)), OverflowError, f"{{}} is out of bounds for {dtype.name}", x)
    elif x.dtype.is_integer:
        bounds = [x >= dtype.min] if x.dtype.min < dtype.min else []
        bounds += [x <= dtype.max] if x.dtype.max > dtype.max else []
        if bounds:
            _require_in_bounds(x, functools.reduce(lambda a, b: a & b, bounds), dtype)
    return x if x.dtype is dtype else apply(ops.cast, x, dtype=dtype)


def result_type(*values: Any) -> DType:
    """The dtype to which NumPy promotes the values."""
    return rules().result_type(*[kind_of(operand(value)) for value in values])


def promote(*values: Any) -> list[Tensor]:
    """The values as tensors of one dtype. Python numbers are weak: pass them through `tensor` to make them count."""
    operands = [operand(value) for value in values]
    dtype = rules().result_type(*map(kind_of, operands))
    return [tensor(value, dtype) for value in operands]


def inexact(value: Any) -> Tensor:
    """The value as a tensor of floats or of complex numbers. Integers and bools become the default float."""
    x = tensor(value)
    return cast(x, rules().inexact(x.dtype))
