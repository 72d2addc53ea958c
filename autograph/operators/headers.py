"""The iterable of a `for` in a function that has fallen back: whether it makes a tensor loop to compile."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autograph.runtime import dtypes
from autograph.tracing.context import state
from autograph.tracing.operands import as_tensor
from autograph.tracing.places import is_library
from autograph.tracing.tensor import TensorLike

_FEW_ITERATIONS = 16
_HEADERS = (range, zip, enumerate, reversed)


@dataclasses.dataclass(frozen=True)
class Header:
    """`zip(xs, ys)` or the like after `for`. It is not yet made, since over tensors the compiled loop will make it."""

    make: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(made(self, lambda make: make))


def header(callee: Any) -> Any:
    """What to call in the callee's place, in the header of a `for`, or None if nothing else is needed."""
    if state.fallback is None or not any(callee is each for each in _HEADERS):
        return None
    return lambda *args, **kwargs: (
        Header(callee, args, kwargs) if any(map(is_tensor_loop, args)) else callee(*args, **kwargs)
    )


def rest_of(numbers: range, done: int) -> Header | None:
    """What is left of a range, if that is long, with tensors for bounds so that one trace serves for all."""
    rest = numbers[done:]
    if not rest[_FEW_ITERATIONS:] or max(abs(rest.start), abs(rest.stop)) > dtypes.int64.max:
        return None
    return Header(range, (as_tensor(rest.start, dtypes.int64), as_tensor(rest.stop, dtypes.int64), rest.step), {})


def made(iterable: Any, call: Callable[[Any], Any]) -> Any:
    """The iterable itself, or what a Header stands for."""
    if type(iterable) is not Header:
        return iterable
    return call(iterable.make)(*(made(each, call) for each in iterable.args), **iterable.kwargs)


def is_tensor_loop(iterable: Any) -> bool:
    """Whether a trace would stage a loop over this."""
    return (
        type(iterable) is Header
        or isinstance(iterable, TensorLike)
        or (is_library(iterable) and hasattr(type(iterable), "_cursor"))
    )


def can_cross(value: Any) -> bool:
    """Whether a compiled loop can take a value and leave it as it is. NumPy's would become tensors."""
    if type(value) in (Header, list, tuple):
        return all(map(can_cross, value.args if type(value) is Header else value))
    return not isinstance(value, (np.ndarray, np.generic))
