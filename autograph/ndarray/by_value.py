"""NumPy's interface on the arrays that a `tf.function` takes by value.

In a trace it is that of `jit`, without the writes. In a function that has fallen back it is NumPy itself, unless a tape
is watching. There, NumPy's functions and methods give real arrays, so code that changes those still works.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any

import numpy as np

from autograph.api.conversion import converted
from autograph.ndarray import calls, operators
from autograph.ndarray.dialect import Dialect
from autograph.ndarray.values import STAND_INS, wrapped
from autograph.numpy import FUNCTIONS, function_for, indexing, ufuncs
from autograph.numpy.operands import cast
from autograph.operators import numbers
from autograph.runtime import ops
from autograph.tracing import tree
from autograph.tracing.context import changed, current_trace, is_tracing, state
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import STAGING_ERRORS, MutationError, explain, unmissable
from autograph.tracing.function.polymorphic import Function
from autograph.tracing.gradients.recording import is_watched
from autograph.tracing.methods import OPERATORS
from autograph.tracing.ndarrays.array import TracedArray
from autograph.tracing.ndarrays.by_value import ArrayValue, GraphArray, is_numpys
from autograph.tracing.operands import ArrayLike, as_tensor
from autograph.tracing.staging.aliases import require_unshared
from autograph.tracing.staging.scalars import is_augmented, is_operator
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.tensor_shape import TensorShape
from autograph.tracing.weak import WeakScalar

_UFUNCS = operators.ARITHMETIC | operators.COMPARISONS | operators.UNARY
_OPERANDS = (ArrayLike, WeakScalar, TracedArray, int, float, complex, list, tuple, range)


def operate(name: str, *values: Any) -> Any:
    """One of Python's operators. With a real tensor it is the tensor's, as it is for a real array."""
    if not all(isinstance(each, _OPERANDS) or is_numpys(each) for each in values):
        is_reflected = not isinstance(values[0], ArrayValue)
        return OPERATORS[f"__{'r' * is_reflected}{name}__"](*(values[::-1] if is_reflected else values))
    if _is_left_to_numpy(values):
        result = (divmod if name == "divmod" else getattr(operator, f"__{name}__"))(*map(_real, values))
        return tree.replace(lambda each: ArrayValue.of(as_tensor(each)) if is_numpys(each) else each, result)
    function = ufuncs.power_operator if name == "pow" else FUNCTIONS[_UFUNCS[name]].function
    is_real = all(each._made_by for each in values if isinstance(each, ArrayValue))
    return tree.replace(lambda each: _array(each, "numpy" if is_real else None), function(*map(_plain, values)))


def augmented(name: str, array: Any, other: Any) -> Any:
    """`array += other` and the like. It only rebinds the name, but keeps the dtype where NumPy would."""
    result = operate(name, array, other)
    if not (isinstance(result, ArrayValue) and array.ndim):
        return result
    if made_by := getattr(array, "_made_by", None):
        if made_by == "view":
            raise cannot_change(array)
        require_unshared(array)
    x, dtype = _plain(result), _plain(as_tensor(array)).dtype
    return _array(cast(x, dtype) if np.can_cast(x.dtype.dtype, dtype.dtype, "same_kind") else x, made_by)


def get_item(array: Any, key: Any) -> Any:
    if _is_left_to_numpy([array]):
        return ArrayValue.of(as_tensor(_real(array)[_real(key)]))
    if array._shape is None and not any(isinstance(x, list) for x in (key if type(key) is tuple else (key,))):
        return ArrayValue.of(array._as_tensor()[key])
    picked = indexing.getitem(array._as_tensor(), _plain(key))
    return _view_of(array, picked) if picked._shape else ArrayValue.of(picked)


def rounded(array: Any, ndigits: int | None) -> Any:
    """`round`, which gives an int for a scalar. An array has none, and is rounded as a tensor is."""
    result = call(np.round, (array, ndigits or 0), {})
    if ndigits is None and array._shape == ():
        return numbers.OF_SCALARS[int](result) if is_tracing() else int(result)
    return result if isinstance(result, Tensor) else ArrayValue.of(as_tensor(result))


def attribute(array: ArrayValue, name: str) -> Any:
    """One of NumPy's methods or attributes that a tensor lacks."""
    if not callable(getattr(array._numpy_type, name, None)):
        return _apply(operator.attrgetter(name), (array,), {})
    return lambda *args, **kwargs: _apply(functools.partial(_call_method, name), (array, *args), kwargs)


def _call_method(name: str, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(array, name)(*args, **kwargs)


def compiles(function: Any) -> bool:
    """Whether `call` has a compiled form of a library's function."""
    is_type = isinstance(function, type) and issubclass(function, (np.number, np.bool_))
    return (
        is_type
        or is_numpys(getattr(function, "__self__", None))
        or function_for(function) is not None
        or function in calls.ON_ARRAYS
    )


def call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """One of NumPy's functions, or a method of a real array."""
    if is_tracing() and is_numpys(owner := getattr(function, "__self__", None)):
        return attribute(ArrayValue.of(as_tensor(owner)), function.__name__)(*args, **kwargs)

    def on_arrays(*args: Any, **kwargs: Any) -> Any:
        if not is_tracing():
            return function(*args, **kwargs)
        return state.numpy.call(function, args, kwargs, lambda args, kwargs: function(*args, **kwargs))

    return _apply(on_arrays, args, kwargs)


def ufunc(function: np.ufunc, method: str, args: Any, kwargs: Any, caller: FrameType) -> Any:
    """NumPy comes here for a ufunc of an EagerArray, and for an operator whose left operand is real."""
    name = next((name for name, each in _UFUNCS.items() if each is function), None)
    if name and is_operator(caller):
        return (augmented if is_augmented(caller) else operate)(name, *args)
    return call(function if method == "__call__" else getattr(function, method), args, kwargs)


def cannot_change(array: Any) -> Exception:
    """The error for a write. Unless it is to an argument, Python may have a real array there, and can try."""
    message = explain(
        "An array cannot be changed in a tf.function.",
        "It is passed by value, as a tensor is.",
        "decorate the function with `autograph.jit`, or write `x = x.at[index].set(value)` for `x[index] = value`.",
    )
    if not is_tracing() or (current_trace().graph.parent is None and array._value in current_trace().graph.inputs):
        return TypeError(message)
    return unmissable(MutationError(message))


def _apply(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a function of real arrays, or of `jit`'s stand-ins for them."""
    if is_tracing():
        return _traced(function, args, kwargs)
    if not _is_left_to_numpy((args, kwargs)):
        try:  # So that the tape sees the ops.
            on_tensors = Function(functools.partial(_traced, function), converted)
            return on_tensors._cache.call((args, kwargs), {})
        except STAGING_ERRORS:
            pass
    given = [np.asarray(each._array) for each in tree.leaves((args, kwargs)) if isinstance(each, ArrayValue)]
    for each in (each for each in tree.leaves(kwargs.get("out")) if isinstance(each, ArrayValue)):
        raise cannot_change(each)
    try:
        result = function(*_real(args), **_real(kwargs))
    except ValueError as error:
        if "read-only" not in str(error) or not given:
            raise
        raise cannot_change(None) from error

    def kept(value: Any) -> Any:
        is_view = is_numpys(value) and any(np.may_share_memory(value, each) for each in given)
        return ArrayValue.of(as_tensor(value)) if is_view else value

    return tree.replace(kept, result)


def _traced(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    given: dict[int, tuple[Any, Any]] = {}  # By the id of its storage, each array that went in, with its memory.

    def stand_in(value: Any) -> Any:
        if not isinstance(value, TensorLike) or isinstance(value, WeakScalar):
            return tuple(value) if type(value) is TensorShape else value
        x = value._as_tensor()  # No tape follows a real tensor into NumPy.
        made = wrapped(x if isinstance(value, ArrayLike) else apply(ops.stop_gradient, x))
        if type(made) is TracedArray:
            given[id(made._storage)] = value, made._storage
        return made

    def by_value(value: Any) -> Any:
        if type(value) not in STAND_INS:
            return value
        source = given.get(id(value._storage)) if type(value) is TracedArray else None
        return _view_of(source[0], value._as_tensor()) if source else _array(value._as_tensor(), "numpy")

    with changed(numpy=Dialect(unrolls=True)):
        args, kwargs = tree.replace(stand_in, (args, kwargs))
        result = function(*args, **kwargs)
    for array, storage in given.values():
        if storage.memory.is_written:
            raise cannot_change(GraphArray(array._as_tensor()._value))
    return tree.replace(by_value, result)


def _array(x: Tensor, made_by: str | None) -> Any:
    made = ArrayValue.of(x)
    if type(made) is GraphArray:
        made._made_by = made_by
    return made


def _view_of(array: Any, x: Tensor) -> Any:
    if not getattr(array, "_made_by", None):
        return ArrayValue.of(x)
    array._made_by = "view"
    return _array(x, "view")


def _is_left_to_numpy(values: Any) -> bool:
    return not is_tracing() and not (state.tapes and any(map(is_watched, tree.leaves(values))))


def _each(function: Callable[[Any], Any], value: Any) -> Any:
    """An operand or a key, with a function applied to the values in it."""

    def leaf(each: Any) -> Any:
        return slice(*map(function, (each.start, each.stop, each.step))) if type(each) is slice else function(each)

    return tree.replace(leaf, value)


def _plain(value: Any) -> Any:
    return _each(lambda each: each._as_tensor() if isinstance(each, (ArrayLike, TracedArray)) else each, value)


def _real(value: Any) -> Any:
    def real(each: Any) -> Any:
        if not isinstance(each, TensorLike):
            return each
        array = each.__array__(copy=False)
        return array if array.ndim else array[()]

    return _each(real, value)
