"""Stages whose items come from Python, by a host call for each."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace as State
from typing import Any, ClassVar

import numpy as np

from autograph.data.executors import Executor
from autograph.data.numbers import Flag, Leaf, Number, tensor
from autograph.data.parts import Decomposition
from autograph.data.registers import FLAG, plain
from autograph.data.stage import Stage
from autograph.runtime import dtypes, locks, ops
from autograph.runtime.errors import OutOfRangeError
from autograph.runtime.graph import Type
from autograph.tracing import context
from autograph.tracing.dispatch import apply, from_array
from autograph.tracing.function.function_trace import FunctionTrace
from autograph.tracing.tensor import EagerTensor, Tensor

_HANDLE = Type(dtypes.string, ())


class _Handle(bytes):
    """A Python object in a string tensor. It is then data, not layout, and lives just as long as a graph needs it."""

    target: Any
    generators: tuple[Any, ...]  # The user's code that the target runs, which may share state with a trace.
    is_older: bool  # Whether it was made outside any trace.


def handle(target: Any, generators: Iterable[Any] = ()) -> np.ndarray:
    """A string scalar that stands for an object."""
    text = _Handle(b"%#x" % id(target))
    text.target, text.generators, text.is_older = target, tuple(generators), not context.is_tracing()
    array = np.empty((), object)
    array[()] = text
    return array


def generators_in(stage: Stage) -> Iterator[Any]:
    """The user's generators that a stage draws on."""
    leaves = (x._array for x in Decomposition(stage).leaves if isinstance(x, EagerTensor) and x._shape == ())
    return (each for array in leaves if isinstance(text := array.item(), _Handle) for each in text.generators)


class Lookahead:
    """An adapter that gives a Python iterable `poll` and `next`, by reading one item ahead."""

    def __init__(self, items: Iterable[list[Leaf]]) -> None:
        self._items = iter(items)
        self._held: list[Leaf] | None = None
        self._lock = locks.reentrant()

    def poll(self) -> bool:
        """Whether there is another item."""
        with self._lock:
            if self._held is None:
                self._held = next(self._items, None)
            return self._held is not None

    def next(self) -> Any:
        """The item that `poll` promised or, if another thread has taken that, the one after."""
        with self._lock:
            if not self.poll():
                raise OutOfRangeError("End of sequence")
            item, self._held = self._held, None
            return item


def _open(opener: np.ndarray, *arguments: np.ndarray) -> list[np.ndarray]:
    return [handle(Lookahead(opener.item().target(*[array.copy()[()] for array in arguments])))]


def _poll(reader: np.ndarray) -> list[bool]:
    with context.running(None):
        return [reader.item().target.poll()]


def _next(reader: np.ndarray) -> list[np.ndarray]:
    with context.running(None):
        return [tensor(leaf)._array for leaf in reader.item().target.next()]


def _call(function: Callable[..., Any], types: Sequence[Type], *operands: Tensor) -> list[Leaf]:
    return apply(ops.callback, *operands, function=function, types=tuple(types), label="a dataset's Python source")


@dataclasses.dataclass(frozen=True, eq=False)
class Resumed(Stage):
    """The rest of a pass that Python is making. `source_handle` stands for something that has `poll` and `next`."""

    item_types: tuple[Type, ...]
    source_handle: Tensor

    def types(self) -> list[Type]:
        return list(self.item_types)

    def length(self) -> Number | None:
        return None

    def is_repeatable(self) -> bool:
        return False

    def allocate(self, executor: Executor) -> State:
        return State(reader=State(value=self.source_handle))

    def poll(self, executor: Executor, state: State) -> Flag:
        return plain(*_call(_poll, [FLAG], state.reader.value))

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        return _call(_next, self.item_types, state.reader.value)


@dataclasses.dataclass(frozen=True, eq=False)
class Generated(Resumed):
    """Each pass calls a generator function, which `source_handle` stands for, on the arrays of `arguments`."""

    arguments: tuple[Tensor, ...]
    count: Number | None
    counts: ClassVar = ("count",)

    @classmethod
    def of(
        cls,
        generator: Callable[..., Iterable[list[Leaf]]],
        types: Sequence[Type],
        arguments: Sequence[Tensor] = (),
        count: Number | None = None,
    ) -> Generated:
        """The stage for a generator of lists of leaves."""
        return cls(tuple(types), from_array(handle(generator, [generator])), tuple(arguments), count)

    def length(self) -> Number | None:
        return self.count

    def allocate(self, executor: Executor) -> State:
        return State(reader=executor.register(_HANDLE))

    def open(self, executor: Executor, state: State) -> None:
        with self._calling_back():
            (state.reader.value,) = _call(_open, [_HANDLE], self.source_handle, *self.arguments)

    def poll(self, executor: Executor, state: State) -> Flag:
        with self._calling_back():
            return super().poll(executor, state)

    def _calling_back(self) -> contextlib.AbstractContextManager[None]:
        """Tell the trace of the generator, which may share Python state with it."""
        trace = context.state.trace
        if isinstance(trace, FunctionTrace) and (source := trace.array_of(self.source_handle)) is not None:
            return trace.calling_back(source.item().generators, source.item().is_older)
        return contextlib.nullcontext()
