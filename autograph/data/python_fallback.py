"""The fallback for a function of an item that cannot be staged: Python runs it for each item."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from autograph.data import conversions
from autograph.data.host_sources import Generated
from autograph.data.numbers import Leaf, Number, tensor
from autograph.data.passes import Pass
from autograph.data.stage import Stage
from autograph.data.structure import Structure
from autograph.data.user_functions import name_of
from autograph.runtime import shapes
from autograph.runtime.errors import DTypeError
from autograph.runtime.graph import Type
from autograph.tracing import context, tracebacks
from autograph.tracing.function import fallback
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor

_END = object()


def announce(function: Any, error: Exception) -> None:
    """Warn that a function runs in Python, or raise the error. In a trace, it is the caller that falls back."""
    if context.is_tracing() or not fallback.may_fall_back(tracebacks.clean(error)):
        raise error
    fallback.warn(name_of(function), error)


class _Results:
    """An iterator over a function's results for a new pass. Unlike a generator, it goes on after an exception."""

    def __init__(self, source: Stage, produce: Callable[[list[Tensor]], Iterable[Any]]) -> None:
        self._pass, self._produce = Pass.begun(source), produce
        self._pending: Iterator[Any] = iter(())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        while (result := next(self._pending, _END)) is _END:
            if not self._pass.poll():
                raise StopIteration
            self._pending = iter(self._produce([tensor(leaf) for leaf in self._pass.next()]))
        return result

    def peek(self) -> Any:
        """The next result, which stays the next, or else `_END`."""
        if (result := next(self, _END)) is not _END:
            self._pending = itertools.chain([result], self._pending)
        return result


def filtered(source: Stage, holds: Callable[[list[Tensor]], Any]) -> Stage:
    """The items for which a function of their leaves holds."""
    return Generated.of(lambda: _Results(source, lambda item: [item] if holds(item) else []), source.types())


def derived(
    source: Stage, given: Structure, function: Callable[..., Iterable[Any]], count: Number | None
) -> tuple[Stage, Structure]:
    """The items that a function gives for each of another stage's.

    The first is made now, for its structure, dtypes and ranks. It says nothing of the sizes of the rest. The first
    pass to ask for an item goes on from there.
    """

    def produce(leaves: list[Tensor]) -> Iterable[Any]:
        return function(*given.arguments(leaves))

    with context.running(None):
        begun = [_Results(source, produce)]
        if (first := begun[0].peek()) is _END:
            structure, types, begun = given, source.types(), []
        else:
            structure, leaves = conversions.flattened(first, "the result of map_func")
            types = [Type(leaf.dtype, (None,) * len(leaf.shape)) for leaf in leaves]

    def checked(item: Any) -> list[Leaf]:
        parts = structure.unpack(item, "each result of map_func, like the first,")
        leaves = [as_tensor(part, hint=kind.dtype) for part, kind in zip(parts, types)]
        for leaf, kind in zip(leaves, types):
            if leaf.dtype is not kind.dtype or not shapes.covers(kind.shape, leaf._shape):
                raise DTypeError(f"map_func gave {Type(leaf.dtype, leaf._shape)} in a dataset of {kind}")
        return leaves

    def items() -> Iterator[Any]:
        # Not until an item is wanted, since a pass may be opened and then dropped.
        results = functools.cache(lambda: begun.pop() if begun else _Results(source, produce))
        return iter(lambda: checked(next(results())), _END)

    return Generated.of(items, types, count=count), structure
