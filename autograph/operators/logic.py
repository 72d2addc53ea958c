"""Truth, and the operators that ask for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from autograph.operators import library_calls, mappings
from autograph.operators.library_use import library_use
from autograph.runtime import dtypes, shapes
from autograph.tracing import arrays
from autograph.tracing.context import is_tracing, state
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.staging import path_conditions, sequences
from autograph.tracing.staging.alternatives import OneOf, split
from autograph.tracing.staging.branches import branch
from autograph.tracing.staging.outcomes import answered
from autograph.tracing.staging.path_conditions import Condition, any_of, negation
from autograph.tracing.tensor import TensorLike
from autograph.tracing.weak import WeakScalar, weak

Thunk = Callable[[], Any]

_LONGEST_NEST = 4


def truth(value: Any) -> Condition:
    """`bool(value)`: a Python bool if that is known while tracing, and otherwise a weak one."""
    kind = type(value)
    if kind is bool:
        return value
    if not is_tracing():
        state.tensor_tests += isinstance(value, TensorLike)
        return bool(value)
    if isinstance(value, TensorLike):
        is_refused = library_use().is_as_written and not isinstance(value, WeakScalar)
        return bool(value) if is_refused else path_conditions.decide(_of_tensor(value))
    if kind is OneOf:
        return truth(split(value, truth))
    if has_dynamic_length(value):
        return truth(sequences.length(value) > 0)
    if mappings.has_conditional_keys(value):
        return truth(mappings.length(value) > 0)
    # Python insists that these methods give a real bool or int, so they are called here.
    method = getattr(kind, "__bool__", None) or getattr(kind, "__len__", None)
    if method is not None and library_calls.is_outside(value):
        raise library_calls.unreadable(value, "A test")
    return truth(method(value)) if type(method) is FunctionType else bool(value)


def _of_tensor(value: TensorLike) -> Any:
    if isinstance(value, WeakScalar):
        return value if value.dtype.is_bool else value != 0
    tensor = value._as_tensor()
    if shapes.size(tensor._shape) not in (1, None):
        raise ValueError(f"A tensor of shape {tensor.shape} is ambiguous as a condition. Use tf.reduce_any or _all.")
    if tensor._shape != ():
        message = "a condition must have one element, but this one has {}; use tf.reduce_any or tf.reduce_all"
        arrays.require(arrays.size(tensor) == 1, message, arrays.size(tensor))
        tensor = arrays.reshape(tensor, [])
    condition = tensor if tensor.dtype.is_bool else tensor != ("" if tensor.dtype is dtypes.string else 0)
    # A constant tensor is still a tensor, and gets an If. A weak constant would be taken for a Python bool.
    result = weak(condition)
    return result if result._value.constant is None else condition


def not_(value: Any) -> Any:
    """`not value`."""
    return negation(truth(value))


def none_of(*flags: Any) -> Any:
    """Whether no jump has been made, given the flags that stand for them."""
    return negation(any_of(flags)) if is_tracing() else not any(flags)


def if_expression(test: Any, then: Thunk, otherwise: Thunk) -> Any:
    """`then() if test else otherwise()`."""
    condition = answered(truth(test))
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    return branch(condition, then, otherwise)


def and_(first: Any, *rest: Thunk) -> Any:
    """`first and rest[0]() and ...`."""
    return _short_circuit(first, rest, True, lambda value: value)


def or_(first: Any, *rest: Thunk) -> Any:
    """`first or rest[0]() or ...`."""
    return _short_circuit(first, rest, False, lambda value: value)


def both(first: Any, *rest: Thunk) -> Any:
    """`bool(first and rest[0]() and ...)`."""
    return _short_circuit(first, rest, True, truth)


def either(first: Any, *rest: Thunk) -> Any:
    """`bool(first or rest[0]() or ...)`."""
    return _short_circuit(first, rest, False, truth)


def _short_circuit(value: Any, rest: Sequence[Thunk], goes_on: bool, result: Callable[[Any], Any]) -> Any:
    for position, operand in enumerate(rest):
        condition = truth(value)
        if condition is goes_on:
            value = operand()
        elif isinstance(condition, bool):
            return condition if result is truth else value
        else:
            # A few operands nest, so that each knows the outcome of those before it. More would nest too deeply.
            nested, later = rest[position + 1 : position + _LONGEST_NEST], rest[position + _LONGEST_NEST :]
            kept = (not goes_on) if result is truth else value
            sides = [lambda: _short_circuit(operand(), nested, goes_on, result), lambda: kept]  # noqa: B023
            value = branch(condition, *(sides if goes_on else sides[::-1]))
            return _short_circuit(value, later, goes_on, result)
    return result(value)
