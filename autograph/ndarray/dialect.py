"""What changes inside a `jit` function: NumPy's calls are compiled, and give stand-ins for arrays and scalars."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.api.conversion import converted
from autograph.ndarray import calls, makers, numba, operators, random
from autograph.ndarray.values import new_array, operand, wrapped
from autograph.numpy import function_for
from autograph.numpy.operands import tensor
from autograph.numpy.shorthands import SHORTHANDS
from autograph.operators import numbers
from autograph.operators.arguments import nested
from autograph.runtime import dtypes
from autograph.runtime.arrays import aligned_copy
from autograph.runtime.graph import Type
from autograph.tracing.context import changed, state
from autograph.tracing.dispatch import from_array
from autograph.tracing.jit import crossing
from autograph.tracing.jit.roots import is_numeric
from autograph.tracing.jit.tracer import LOOPS
from autograph.tracing.ndarrays.array import TracedArray
from autograph.tracing.ndarrays.joining import Elements, Scalar, constant_array
from autograph.tracing.staging.abstract_values import AbstractValue
from autograph.tracing.staging.flattening import is_staged
from autograph.tracing.tensor import TensorLike

_LARGEST_CONSTANT = 256  # Of an array that could be computed instead.
# These give an iterator, which Python would unroll, or run the user's code, which may use staged values.
_NEVER_CONSTANT = {id(each) for each in (np.ndindex, np.fromiter, np.fromfunction)}


class Dialect:
    """What conversion's operators ask, as `state.numpy`, where NumPy's meaning differs from a tensor's."""

    def __init__(self, unrolls: bool) -> None:
        self.unrolls = unrolls
        """Whether short loops are left to Python, because staging them all has failed."""
        self.unrolled = itertools.count(1)
        """Counts the iterations that Python makes while tracing."""
        self.has_huge_ints = False
        """Whether the run's ints have met a constant like `sys.maxsize`, so that even a small step may overflow."""

    def stand_in(self, callee: Any) -> Callable[..., Any] | None:
        """What to call in place of something that is not on the allow-list, but has a compiled form here."""
        return random.stand_in(callee) or numba.stand_in(callee)

    def arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, Any]:
        """The arguments for a library, with NumPy's scalar types in place of Numba's."""
        return tuple(map(numba.as_numpys, args)), {key: numba.as_numpys(value) for key, value in kwargs.items()}

    def call(self, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any], otherwise: Callable[..., Any]) -> Any:
        """Make a call of a library's that is on the allow-list. `otherwise(args, kwargs)` is the usual way."""
        values = (*args, *kwargs.values())
        row = function_for(callee)
        if not is_staged(values, (TensorLike,)) and id(callee) not in _NEVER_CONSTANT:
            result = otherwise(args, kwargs)
            is_large = type(result) is np.ndarray and (result.size > _LARGEST_CONSTANT or callee is np.empty)
            if row and is_large and is_numeric(result) and _is_new(result, callee, values):
                return calls.computed(callee, row, args, kwargs)
            return _with_stand_ins(result, callee, values)
        if row or (getattr(callee, "__hash__", None) and callee in calls.ON_ARRAYS):
            return calls.call(callee, *args, **kwargs)
        if is_numeric(getattr(callee, "__self__", None)):
            return getattr(constant_array(callee.__self__), callee.__name__)(*args, **kwargs)
        if isinstance(callee, type) and issubclass(callee, (np.number, np.bool_)) and len(args) == 1 and not kwargs:
            if type(args[0]) is TracedArray and args[0].ndim:
                return calls.call(np.asarray, args[0], callee)
            return wrapped(tensor(operand(args[0]), callee))
        if numbers.takes_scalars(callee):
            args = [each[()] if type(each) is TracedArray and not each.ndim else each for each in args]
        return otherwise(args, kwargs)

    def subscripted(self, container: Any) -> Any:
        """What to subscript in place of an object that is none of Python's containers."""
        return makers.Shorthand(container) if id(container) in SHORTHANDS else container

    def operate(self, name: str, *values: Any) -> Any:
        """An operator between a Python number of the run's and one of NumPy's values."""
        return operators.operate((operators.ARITHMETIC | operators.COMPARISONS)[name], *values)

    call_function = staticmethod(crossing.call_from_jit)
    array_of = staticmethod(crossing.as_array)

    def adopted(self, array: np.ndarray) -> TracedArray:
        """The stand-in for a real array, which can then be read but not changed."""
        return constant_array(array)

    def abstract(self, value: np.ndarray | np.generic) -> AbstractValue | None:
        """The abstract value that carries a real array or scalar."""
        if (dtype := dtypes.FROM_NUMPY.get(value.dtype, dtypes.string)) is dtypes.string:
            return None
        return Scalar(dtype) if isinstance(value, np.generic) else Elements(Type(dtype, value.shape), None)


def _is_new(array: np.ndarray, callee: Any, values: Sequence[Any]) -> bool:
    """Whether a call has made an array, so that nothing else can see a change to it."""
    others = (*nested(values), getattr(callee, "__self__", None))
    is_shared = any(isinstance(each, np.ndarray) and np.may_share_memory(each, array) for each in others)
    base = array.base if isinstance(array.base, np.ndarray) else array
    return not (is_shared or state.library_use.before.holds(base)) and array.flags.writeable


def _with_stand_ins(result: Any, callee: Any, values: Sequence[Any]) -> Any:
    """What a library has given, with a storage for each array that it has made."""
    if type(result) is tuple or type(result) is list or hasattr(result, "_fields"):
        if not any(map(is_numeric, result)) or len(set(map(id, result))) < len(result):
            return result
        items = [_with_stand_ins(item, callee, (values, [x for x in result if x is not item])) for item in result]
        return items if type(result) is list else tuple.__new__(type(result), items)
    if not (is_numeric(result) and _is_new(result, callee, values)):
        return result
    axes = np.argsort([-step for step in result.strides], kind="stable").tolist()
    is_dense = result.transpose(axes).flags.c_contiguous
    return new_array(from_array(aligned_copy(result)), () if result.flags.c_contiguous else axes if is_dense else None)


def in_numpy(function: Callable[..., Any], static: Collection[str]) -> Callable[..., Any]:
    """The source transform of `jit`: conversion, with NumPy's meaning."""
    inner = converted(function)

    def run(*args: Any, **kwargs: Any) -> Any:
        with changed(numpy=state.numpy or Dialect(LOOPS in static)):
            return inner(*args, **kwargs)

    return run
