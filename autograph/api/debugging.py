"""Assertions. They are checked in program order and cost a comparison; one that fails raises InvalidArgumentError."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.api.arguments import ranked, typed
from autograph.api.elementwise import is_finite
from autograph.api.reductions import reduce_all
from autograph.runtime import dtypes, numerics, ops, shapes
from autograph.runtime.errors import InvalidArgumentError, ShapeError
from autograph.tracing import arithmetic, arrays, messages
from autograph.tracing.dispatch import apply, static_value
from autograph.tracing.operands import as_tensor, unify
from autograph.tracing.tensor import Tensor


def _check(holds: Tensor, items: Sequence[Any], summarize: int | None = None) -> None:
    from autograph.tracing.staging import failures, text

    items = [item if isinstance(item, str) else as_tensor(item) for item in items if item is not None]
    holds, edge = holds if holds._shape == () else reduce_all(holds), 3 if summarize is None else summarize
    if any(map(text.has_fields, items)):  # An f-string of tensors, which only the run can fill in.
        shown = functools.partial(_summary_of_tensor, edge)
        words = [item if isinstance(item, str) else text.field(shown, (item,)) for item in items]
        failures.check(holds, InvalidArgumentError(" ".join(words)))
        return
    error = messages.failed_assertion(tuple(item if isinstance(item, str) else None for item in items), int(edge))
    apply(ops.check, holds, *[item for item in items if not isinstance(item, str)], error=error)


def _summary_of_tensor(edge: int, x: Tensor) -> str:
    return messages.summary(np.asarray(x), edge)


def Assert(condition: Any, data: Any, summarize: int | None = None, name: str | None = None) -> None:
    """Unless the condition holds, raise an error that shows the list `data`."""
    items = data if isinstance(data, (list, tuple)) else [data]
    _check(typed(condition, "Assert", dtypes.BOOLS), ["assertion failed:", *items], summarize)


def _check_comparison(
    symbol: str, compare: Callable[..., Tensor], x: Any, y: Any, message: Any, summarize: int | None
) -> None:
    x, y = unify(x, y)
    _check(compare(x, y), [message, f"Condition x {symbol} y did not hold: x =", x, "and y =", y], summarize)


def _check_sign(symbol: str, compare: Callable[..., Tensor], x: Any, message: Any, summarize: int | None) -> None:
    x = as_tensor(x)
    _check(compare(x, 0), [message, f"Condition x {symbol} 0 did not hold: x =", x], summarize)


def assert_equal(x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None) -> None:
    """Check that `x == y` for every element."""
    _check_comparison("==", arithmetic.equal, x, y, message, summarize)


def assert_less(x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None) -> None:
    """Check that `x < y` for every element."""
    _check_comparison("<", arithmetic.less, x, y, message, summarize)


def assert_less_equal(
    x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Check that `x <= y` for every element."""
    _check_comparison("<=", arithmetic.less_equal, x, y, message, summarize)


def assert_greater(x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None) -> None:
    """Check that `x > y` for every element."""
    _check_comparison(">", arithmetic.greater, x, y, message, summarize)


def assert_greater_equal(
    x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Check that `x >= y` for every element."""
    _check_comparison(">=", arithmetic.greater_equal, x, y, message, summarize)


def assert_positive(x: Any, message: Any = None, summarize: int | None = None, name: str | None = None) -> None:
    """Check that `x > 0` for every element."""
    _check_sign(">", arithmetic.greater, x, message, summarize)


def assert_non_negative(x: Any, message: Any = None, summarize: int | None = None, name: str | None = None) -> None:
    """Check that `x >= 0` for every element."""
    _check_sign(">=", arithmetic.greater_equal, x, message, summarize)


def assert_negative(x: Any, message: Any = None, summarize: int | None = None, name: str | None = None) -> None:
    """Check that `x < 0` for every element."""
    _check_sign("<", arithmetic.less, x, message, summarize)


def assert_non_positive(x: Any, message: Any = None, summarize: int | None = None, name: str | None = None) -> None:
    """Check that `x <= 0` for every element."""
    _check_sign("<=", arithmetic.less_equal, x, message, summarize)


def assert_none_equal(
    x: Any, y: Any, summarize: int | None = None, message: Any = None, name: str | None = None
) -> None:
    """Check that `x != y` for every element."""
    _check_comparison("!=", arithmetic.not_equal, x, y, message, summarize)


def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    message: Any = None,
    summarize: int | None = None,
    name: str | None = None,
) -> None:
    """Check that `abs(x - y) <= atol + rtol * abs(y)`. Each tolerance defaults to ten times the dtype's epsilon."""
    x, y = (typed(operand, "assert_near", dtypes.INEXACT) for operand in unify(x, y))
    rtol, atol = (10 * arrays.epsilon(x.dtype) if tolerance is None else tolerance for tolerance in (rtol, atol))
    words = [message, "x and y are not equal to tolerance rtol =", rtol, "and atol =", atol, "for x =", x, "and y =", y]
    _check(abs(x - y) <= atol + rtol * abs(y), words, summarize)


def _check_rank(op: str, value: Any, wanted: Any, at_least: bool, message: Any) -> None:
    x, wanted = as_tensor(value), ranked(wanted, op, "the rank", 0, 0)
    words = f"the tensor must have rank{' at least' * at_least}"
    known = static_value(wanted)
    if x._shape is None or known is None:
        rank = arrays.integers(arrays.size(arrays.shape(x)))
        _check(
            rank >= wanted if at_least else rank == wanted, [message, words, wanted, "but has shape", arrays.shape(x)]
        )
    elif len(x._shape) < known or (len(x._shape) > known and not at_least):
        text = f"{words} {known}, but has shape {shapes.describe(x._shape)}"
        raise ShapeError(text if message is None else f"{message}: {text}")._blame(op)


def assert_rank(x: Any, rank: Any, message: Any = None, name: str | None = None) -> None:
    """Check the number of axes. If it is known while tracing, so is a failure, which is then also a ValueError."""
    _check_rank("assert_rank", x, rank, False, message)


def assert_rank_at_least(x: Any, rank: Any, message: Any = None, name: str | None = None) -> None:
    """Check that there are at least `rank` axes."""
    _check_rank("assert_rank_at_least", x, rank, True, message)


def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: str | None = None) -> None:
    """Raise TypeError unless the tensor has this dtype."""
    given, wanted = as_tensor(tensor).dtype, dtypes.as_dtype(tf_type)
    if given is not wanted:
        raise TypeError(f"{message or 'assert_type'}: the tensor must be {wanted.name}, but is {given.name}")


def check_numerics(tensor: Any, message: Any, name: str | None = None) -> Tensor:
    """The tensor, after checking that no element is NaN or infinite."""
    x = typed(tensor, "check_numerics")
    _check(is_finite(x), [message, ": Tensor had NaN or Inf values:", x])
    return x


def assert_all_finite(x: Any, message: Any, name: str | None = None) -> Tensor:
    """The same as `check_numerics`."""
    return check_numerics(x, message)


def enable_check_numerics(stack_height_limit: int = 30, path_length_limit: int = 50) -> None:
    """From now on, raise InvalidArgumentError at the first op that makes a NaN or an infinity, with its line.

    It holds on every thread, for eager ops, compiled functions and gradients. The two limits are accepted and unused.
    """
    numerics.set_checking(True)


def disable_check_numerics() -> None:
    """Undo `enable_check_numerics`. Functions go back to the machine code that they had."""
    numerics.set_checking(False)
