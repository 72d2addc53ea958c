"""Turning what users pass into tensors, and bringing the operands of an op to one dtype."""

from __future__ import annotations

import collections
import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops, placement
from autograph.runtime.arrays import aligned_copy
from autograph.runtime.dtypes import DType, kind_order
from autograph.runtime.errors import DTypeError
from autograph.tracing.dispatch import apply, from_array, static_value, value_of
from autograph.tracing.errors import SymbolicValueError
from autograph.tracing.tensor import EagerTensor, GraphTensor, Tensor, TensorLike
from autograph.tracing.tensor_shape import TensorShape
from autograph.tracing.weak import WeakScalar, require_room

_NUMPY_VALUES = (np.ndarray, np.generic)
_PYTHON_VALUES = (int, float, complex, str, bytes, list, tuple, range, TensorShape)
_ORDINARY_TENSORS = (EagerTensor, GraphTensor)
_PYTHON_DEFAULTS = {
    "b": dtypes.bool,
    "i": dtypes.int32,
    "f": dtypes.float32,
    "c": dtypes.complex128,
    "O": dtypes.string,
}

# For a Python type and a dtype that it suits, the numbers that need no closer look.
_PLAIN_RANGES: dict[tuple[type, np.dtype], tuple[float, float]] = {
    **{(int, dtype.dtype): (dtype.min, dtype.max) for dtype in dtypes.INTEGERS},
    **{(kind, dtype.dtype): (float(dtype.min), float(dtype.max)) for kind in (int, float) for dtype in dtypes.FLOATS},
    (bool, dtypes.bool.dtype): (False, True),
}
_NUMBER, _ARRAY, _LIST_OF_TENSORS, _TENSOR = range(4)  # In a mix, the dtype of a later one wins.
_USUAL_DTYPES = {bool: dtypes.bool, int: dtypes.int32, float: dtypes.float32}


class DynamicListBase:
    """The base of `staging.DynamicList`: an item of a list that stands for a number of items known only at run time."""

    __slots__ = ()

    def _stack(self, items: Sequence[Any], hint: DType | None) -> Tensor:
        """The tensor of a list that has this among its items."""
        raise NotImplementedError


class ArrayLike(Tensor):
    """A tensor that stands for one of NumPy's values. Like any array, it takes the dtype of a tensor that it meets."""

    __slots__ = ()


class ChosenArray(ArrayLike, GraphTensor):
    """One of some NumPy arrays, as a tensor decides."""

    __slots__ = ()

    def _as_tensor(self) -> Tensor:
        return GraphTensor(self._value)


live_dynamic_lists: weakref.WeakValueDictionary[int, DynamicListBase] = weakref.WeakValueDictionary()
"""By their ids. While there are none, no list need be searched for one."""


def has_dynamic_length(value: Any) -> bool:
    """Whether a value is a list, a tuple or a deque that holds a DynamicList, so that `len` would be wrong."""
    if not (isinstance(value, (list, tuple, collections.deque)) and live_dynamic_lists):
        return False
    return any(issubclass(kind, DynamicListBase) for kind in set(map(type, value)))


def plain_scalar(value: Any, dtype: np.dtype) -> np.ndarray | None:
    """The array for a Python number that simply takes this dtype; None for anything else."""
    bounds = _PLAIN_RANGES.get((type(value), dtype))
    return np.array(value, dtype) if bounds is not None and bounds[0] <= value <= bounds[1] else None


def as_tensor(value: Any, dtype: Any = None, hint: Any = None) -> Tensor:
    """A tensor of the value. It must have `dtype` if that is given, and takes `hint` if it is free to and fits."""
    if dtype is None and type(value) in _ORDINARY_TENSORS:
        return value
    wanted = None if dtype is None else dtypes.as_dtype(dtype)
    if isinstance(value, ArrayLike):
        target = wanted or _choose(value.dtype, None, None if hint is None else dtypes.as_dtype(hint), value)
        return _fitted(value._as_tensor(), target, "an element of the array")
    if isinstance(value, TensorLike) and not isinstance(value, WeakScalar):
        if wanted is not None and value.dtype is not wanted:
            raise DTypeError(f"expected a {wanted.name} tensor, but got a {value.dtype.name} one; use tf.cast")
        return value._as_tensor()
    hint = None if hint is None else dtypes.as_dtype(hint)
    usual = _USUAL_DTYPES.get(type(value))
    if usual and (array := plain_scalar(value, (wanted or hint or usual).dtype)) is not None:
        return from_array(array)
    if isinstance(value, WeakScalar):
        return value._as_dtype(_choose(_PYTHON_DEFAULTS[value.dtype.dtype.kind], wanted, hint, value))
    if hasattr(type(value), "_as_tensor"):
        return (
            as_tensor(_settled(value), wanted, hint)
            if _is_traced_array(value)
            else as_tensor(value._as_tensor(), wanted)
        )
    if isinstance(value, TensorShape):
        hint = hint or dtypes.int32  # Even if it is empty.
        value = value._operand()
        if isinstance(value, Tensor):
            return apply(ops.cast, value, dtype=wanted or hint)
    if has_dynamic_length(value):
        dynamic = next(item for item in value if isinstance(item, DynamicListBase))
        return as_tensor(dynamic._stack(value, wanted or hint), wanted)
    if holds_tensors(value):
        value = _settled(value, wanted or hint)
        return _pack(value, wanted or result_dtype(_leaves(value), hint), exact=wanted is not None)
    if not isinstance(value, _NUMPY_VALUES) and (shared := placement.adopt(value)) is not None:
        tensor = EagerTensor(shared)
        return tensor if wanted in (None, tensor.dtype) else apply(ops.cast, tensor, dtype=wanted)
    return from_array(to_array(value, wanted, hint))


def is_python_number(value: Any) -> bool:
    """Whether the value takes the dtype of any tensor that it meets."""
    return type(value) in (bool, int, float, complex) or isinstance(value, WeakScalar)


def has_axes(value: Any) -> bool:
    """Whether the value is a tensor or an array that is known not to be a scalar."""
    return bool(value._shape if isinstance(value, TensorLike) else hasattr(type(value), "ndim") and value.ndim)


def holds_tensors(value: Any) -> bool:
    """Whether the value is a list or a tuple that has, at some depth, a tensor or an object that stands for one."""
    if not isinstance(value, (list, tuple)):
        return False
    kinds = set(map(type, value)) - _USUAL_DTYPES.keys()
    return bool(kinds) and (any(hasattr(kind, "_as_tensor") for kind in kinds) or any(map(holds_tensors, value)))


def _is_traced_array(value: Any) -> bool:
    return getattr(type(value), "_python_type", None) is np.ndarray


def _settled(value: Any, hint: DType | None = None) -> Any:
    """The value, with a tensor in place of each part whose dtype only converting it would tell."""
    if _is_traced_array(value):
        return ChosenArray(value_of(value._as_tensor()))
    if has_dynamic_length(value) or (not isinstance(value, TensorLike) and hasattr(type(value), "_as_tensor")):
        return as_tensor(value, hint=hint)
    return [_settled(item, hint) for item in value] if holds_tensors(value) else value


def _leaves(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in _leaves(item)] if holds_tensors(value) else [value]


def _pack(value: Any, dtype: DType, exact: bool) -> Tensor:
    if holds_tensors(value):
        return apply(ops.pack, *[_pack(item, dtype, exact) for item in value], axis=0)
    return as_tensor(value, dtype) if exact else promoted(value, dtype)


def to_array(value: Any, dtype: DType | None = None, hint: DType | None = None) -> np.ndarray:
    """A new array for a value that holds no tensor. Python's numbers default to 32 bits; arrays keep their dtype."""
    array = _exact_array(value)
    if not _holds_numpy(value) and array.size == 0:
        return np.empty(array.shape, (dtype or hint or dtypes.float32).dtype)
    natural = _python_default(value, array) if _is_python(value) else dtypes.as_dtype(array.dtype)
    target = _choose(natural, dtype, hint, value)
    if target.is_integer and array.dtype.kind in "iu" and array.size and array.dtype != target.dtype:
        for extreme in (int(array),) if array.ndim == 0 else (int(array.min()), int(array.max())):
            if not target.min <= extreme <= target.max:
                raise OverflowError(f"{extreme} does not fit in {target.name}; use a wider dtype")
    if array.dtype.kind in "fc" and array.dtype != target.dtype:
        with np.errstate(over="ignore"):
            return aligned_copy(array, target.dtype)
    return aligned_copy(array, target.dtype)


def _is_python(value: Any) -> bool:
    return isinstance(value, _PYTHON_VALUES) and not isinstance(value, _NUMPY_VALUES)


def _first_leaf(value: Any) -> Any:
    while isinstance(value, (list, tuple)) and value:
        value = value[0]
    return value


def _holds_numpy(value: Any) -> bool:
    return not _is_python(_first_leaf(value))


def _exact_array(value: Any) -> np.ndarray:
    """The value in whatever dtype loses nothing. Text becomes an array of `bytes` objects."""
    if not isinstance(value, _NUMPY_VALUES) and hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    try:
        array = np.asarray(value.as_list() if isinstance(value, TensorShape) else value)
    except ValueError as error:
        raise ValueError(f"cannot make a tensor of a ragged sequence: {error}") from None
    if array.dtype.kind not in "OSUT":
        return array
    objects = np.array(value, object)
    if all(isinstance(item, (str, bytes)) for item in objects.flat):
        objects.flat[:] = [item.encode() if isinstance(item, str) else bytes(item) for item in objects.flat]
        return objects
    if all(isinstance(item, (int, float)) for item in objects.flat):
        return objects.astype(np.float64) if any(isinstance(item, float) for item in objects.flat) else _huge(objects)
    raise DTypeError(f"cannot make a tensor of {value!r:.80}: it is not a number, a string or a nest of them")


def _huge(integers: np.ndarray) -> np.ndarray:
    try:
        return integers.astype(np.int64)
    except OverflowError:
        raise OverflowError(f"{max(integers.flat, key=abs)} does not fit in 64 bits; write it as a float") from None


def _python_default(value: Any, array: np.ndarray) -> DType:
    """The dtype for a Python value. As in TensorFlow, a list takes the precision only of a first float."""
    first = _first_leaf(value)
    if isinstance(first, _NUMPY_VALUES) and first.dtype.kind == array.dtype.kind and array.dtype.kind in "fc":
        return dtypes.as_dtype(first.dtype)
    if array.dtype.kind not in "iu":
        return _PYTHON_DEFAULTS.get(array.dtype.kind) or dtypes.as_dtype(array.dtype)
    least, greatest = int(array.min(initial=0)), int(array.max(initial=0))
    if least >= -(2**31) and greatest < 2**31:
        return dtypes.int32
    return dtypes.int64 if greatest < 2**63 else dtypes.uint64


def _holds(target: DType, source: DType) -> bool:
    """Whether `target` is the kind of type for values of `source`, though perhaps less precise."""
    return kind_order(target) >= kind_order(source) and (target is dtypes.string) == (source is dtypes.string)


def _choose(natural: DType, dtype: DType | None, hint: DType | None, value: Any) -> DType:
    if dtype is None:
        return hint if hint is not None and _holds(hint, natural) else natural
    explicit_cast = isinstance(value, _NUMPY_VALUES) and dtypes.string not in (dtype, natural)  # As in TensorFlow.
    if not (_holds(dtype, natural) or explicit_cast or (dtype.is_bool and natural.is_integer)):
        raise DTypeError(f"cannot make a {dtype.name} tensor of {value!r:.80}; use tf.cast")
    return dtype


def _firmness(value: Any) -> int:
    if isinstance(value, TensorLike):
        return _NUMBER if isinstance(value, WeakScalar) else _ARRAY if isinstance(value, ArrayLike) else _TENSOR
    if holds_tensors(value):
        return min(max(map(_firmness, _leaves(value))), _LIST_OF_TENSORS)
    return _ARRAY if _holds_numpy(value) else _NUMBER


def _natural_dtype(value: Any) -> DType:
    if isinstance(value, WeakScalar):
        return _PYTHON_DEFAULTS[value.dtype.dtype.kind]
    if type(value) is float:
        return dtypes.float32
    if type(value) is int:
        return dtypes.int32 if -(2**31) <= value < 2**31 else dtypes.int64
    if isinstance(value, (TensorLike, *_NUMPY_VALUES)):
        return dtypes.as_dtype(value.dtype)
    if (shared := placement.adopt(value)) is not None:
        return dtypes.as_dtype(shared.dtype)
    if holds_tensors(value):
        return result_dtype(_leaves(value))
    array = to_array(value)
    return dtypes.FROM_NUMPY[array.dtype] if array.size or _holds_numpy(value) else dtypes.bool  # [] suits any type.


def _promote(first: DType, second: DType) -> DType:
    if (result := dtypes.promote(first, second)) is None:
        raise DTypeError(f"dtypes {first.name} and {second.name} cannot be mixed")
    return result


def result_dtype(values: Sequence[Any], hint: DType | None = None) -> DType:
    """The dtype in which an op on the values is done. A less firm value matters only if it is of a higher kind."""
    ranked = [(_firmness(value), _natural_dtype(value)) for value in map(_settled, values)]
    if hint is not None and all(firmness < _LIST_OF_TENSORS for firmness, _ in ranked):
        ranked.append((_TENSOR, hint))
    firmest = max(firmness for firmness, _ in ranked)
    result = functools.reduce(_promote, [dtype for firmness, dtype in ranked if firmness == firmest])
    for firmness, dtype in ranked:
        if firmness < firmest and not _holds(result, dtype):
            narrow = dtype.is_complex and result in (dtypes.float16, dtypes.float32)
            result = _promote(result, dtypes.complex64 if narrow else dtype)
    return result


def promoted(value: Any, dtype: DType) -> Tensor:
    """The value as a tensor of a dtype that `result_dtype` chose for it."""
    if type(value) is int and not (dtype.is_integer or dtype.is_bool) and value.bit_length() > 63:
        value = float(value)
    return _fitted(as_tensor(value, hint=dtype), dtype, "an item of the list")


def _fitted(tensor: Tensor, dtype: DType, what: str) -> Tensor:
    """A tensor in another dtype. An integer that does not fit is an error."""
    if tensor.dtype is dtype:
        return tensor
    result = apply(ops.cast, tensor, dtype=dtype)
    if tensor.dtype.is_integer and dtype.is_integer and dtypes.promote(tensor.dtype, dtype) is not dtype:
        is_kept = (apply(ops.cast, result, dtype=tensor.dtype) == tensor) & ((result < 0) == (tensor < 0))
        require_room(apply(ops.reduce_all, is_kept, axes=None, keepdims=False), dtype, what, "use tf.cast")
    return result


def unify(*values: Any) -> Sequence[Tensor]:
    """The values as tensors of one dtype."""
    firm = {x.dtype for x in values if isinstance(x, TensorLike) and not isinstance(x, (WeakScalar, ArrayLike))}
    hint = firm.pop() if len(firm) == 1 else None
    if hint is not None and all(
        (type(value), hint.dtype) in _PLAIN_RANGES or (isinstance(value, TensorLike) and value.dtype is hint)
        for value in values
    ):
        return [promoted(value, hint) for value in values]
    settled = [_settled(value, hint) for value in values]
    # A list that a tensor loop has grown is stacked by now, but is no firmer than any other list.
    dtype = result_dtype([[now] if has_dynamic_length(value) else now for value, now in zip(values, settled)])
    return [promoted(value, dtype) for value in settled]


def static(value: Any, role: str) -> Any:
    """The Python value of an argument, such as an axis, that shapes the graph and so must be known while tracing."""
    if isinstance(value, EagerTensor):  # One from outside the trace, which is then valid only for this value.
        return np.asarray(value._concrete(role)).tolist()
    if isinstance(value, TensorLike) or holds_tensors(value):
        array = static_value(as_tensor(value))
        if array is None:
            raise SymbolicValueError(f"{role} must be known while tracing. Pass a Python value, not a tensor.")
        return array.tolist()
    return value.tolist() if isinstance(value, _NUMPY_VALUES) else value
