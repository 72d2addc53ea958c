"""Iterators over datasets, which keep their position between loops and between calls."""

from __future__ import annotations

import contextlib
import dis
import inspect
import sys
import types
import weakref
from collections import abc
from typing import Any, Self

from autograph.api import module
from autograph.data.executors import Executor
from autograph.data.numbers import HUGE, Leaf, counter_of, tensor
from autograph.data.optional import Optional
from autograph.data.parts import Pipeline
from autograph.data.passes import Pass, SharedPass, without_gradients
from autograph.data.registers import blank, plain
from autograph.data.stage import Stage
from autograph.data.structure import Structure
from autograph.runtime import cells, locks
from autograph.runtime.cells import Cell
from autograph.runtime.errors import OutOfRangeError
from autograph.runtime.pickling import pickled_as
from autograph.tracing import context
from autograph.tracing.errors import UnstageableError, explain
from autograph.tracing.source_files import is_ours
from autograph.tracing.staging.cursors import Cursor
from autograph.tracing.staging.failures import check
from autograph.tracing.tensor import EagerTensor

POSITION = "state_0"  # The name, in a checkpoint, of a cell that every iterator has.
_MOST_UNROLLED = 500


@pickled_as("EndOfData")
class EndOfData(OutOfRangeError, StopIteration):
    """An iterator has no more items. TensorFlow raises one base class in a graph and the other in Python."""


class Iterator:
    """A pass over a dataset, as `iter(dataset)` gives it. `next` and `for` work on it, in a graph too."""

    _stage: Stage
    _structure: Structure

    @property
    def element_spec(self) -> Any:
        """A TensorSpec for each tensor of an item."""
        return self._structure.specs(self._stage.types())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        with self._advancing() as current:
            found = current.poll()
            if context.is_tracing():
                _require_an_end(self, found, sys._getframe(1))
                check(found, EndOfData("End of sequence"))
            elif not found:
                raise EndOfData("End of sequence")
            return self._structure.pack(without_gradients(current.next()))

    def get_next(self) -> Any:
        """The next item. At the end it raises an error that is both OutOfRangeError and StopIteration."""
        return next(self)

    def get_next_as_optional(self) -> Optional:
        """The next item, in an Optional that is empty at the end."""
        with self._advancing() as current:
            found, kinds = current.poll(), self._stage.types()
            item = current.executor.branch(found, current.next, lambda: list(map(blank, kinds)))
            return Optional(self._structure, tuple(kinds), tensor(found), without_gradients(item))

    def _advancing(self) -> contextlib.AbstractContextManager[Pass]:
        raise NotImplementedError

    def _cells(self) -> dict[str, Cell]:
        """The cells of the iterator's position, by their names in a checkpoint. Empty if it cannot be saved."""
        return {}

    def _fits(self, names: abc.Collection[str]) -> bool:
        """Whether a checkpoint with cells of these names could be of its pipeline."""
        own = self._cells().keys()
        return own >= set(names) and all(name in names for name in own if name.startswith("state_"))

    def _infer_cells(self, names: abc.Collection[str]) -> list[Cell]:
        """Work out the cells that a checkpoint lacked from those that it had, and give the ones that could be."""
        return []

    def _cursor(self) -> Cursor:
        return _IteratorCursor(self)


_unrolled: weakref.WeakKeyDictionary[context.Trace, abc.MutableMapping[Iterator, int]] = weakref.WeakKeyDictionary()


def _require_an_end(iterator: Iterator, found: Leaf, caller: types.FrameType) -> None:
    """Refuse code that is not converted and waits for a StopIteration, which only the run could give it."""
    assert context.state.trace is not None
    counts = _unrolled.setdefault(context.state.trace, weakref.WeakKeyDictionary())
    counts[iterator] = counts.get(iterator, 0) + 1
    code, length = caller.f_code, iterator._stage.length()
    is_loop = dis.opname[code.co_code[caller.f_lasti]] in ("FOR_ITER", "SEND") and not is_ours(code.co_filename)
    may_end = type(found) is not bool and not (type(length) is int and length >= HUGE)
    if counts[iterator] <= _MOST_UNROLLED and not (is_loop and may_end):
        return
    if is_loop and code.co_flags & inspect.CO_GENERATOR:
        raise UnstageableError(
            explain(
                f"`{code.co_name}` has a `yield` in a loop over a dataset.",
                "The dataset's end is far off or is not known until the graph runs, and a graph cannot pause a loop.",
                "use the dataset's `map`, `filter` or `flat_map`, or a generator expression.",
            )
        )
    raise UnstageableError(
        explain(
            "Code that is not converted goes through a dataset."
            if is_loop
            else f"`next` was traced {_MOST_UNROLLED} times for one dataset.",
            "Its end is far off or is not known until the graph runs, so Python cannot unpack it now.",
            "loop over the dataset with `for` in a converted function, or call `next` in a loop over `tf.range`.",
        )
    )


class _IteratorCursor(Cursor):
    """A staged loop's cursor over an iterator. The iterator holds the state, so the loop's body may advance it too."""

    is_shared = True

    def __init__(self, iterator: Iterator) -> None:
        self._iterator = iterator

    def start(self) -> Any:
        return ()

    def poll(self, state: Any) -> tuple[Any, Any]:
        with self._iterator._advancing() as current:
            return tensor(current.poll()), state

    def next(self, state: Any) -> tuple[Any, Any]:
        with self._iterator._advancing() as current:
            return self._iterator._structure.pack(without_gradients(current.next())), state


class _Source(Pipeline):
    """The stages of a TracedIterator, whose tensors leave a graph with it."""

    def __init__(self, stage: Stage, structure: Structure) -> None:
        self.stage, self._structure = stage, structure

    def _part(self) -> Stage:
        return self.stage

    @classmethod
    def _of_part(cls, part: Stage, structure: Structure) -> _Source:
        return cls(part, structure)


class TracedIterator(Iterator):
    """An iterator that was made in a trace. Its position is an attribute, which branches and loops carry."""

    _holds_places = True
    _stage = property(lambda self: self._source.stage)
    _structure = property(lambda self: self._source._structure)

    def __init__(self, stage: Stage, structure: Structure) -> None:
        executor = Pass.begun(stage).executor
        self._source, self._trace = _Source(stage, structure), weakref.ref(context.state.trace)
        self._position, self._buffers = tuple(executor.save()), tuple(buffer.place for buffer in executor.buffers)

    @contextlib.contextmanager
    def _advancing(self) -> abc.Iterator[Pass]:
        if not context.is_tracing():
            raise UnstageableError(
                explain(
                    "Python advances an iterator that this function made.",
                    "Its position is in the graph, where `tf.init_scope` and `tf.py_function` cannot get at it.",
                    "make the iterator outside the function, or pass its items instead.",
                )
            )
        _notify_pending_restores(self)
        # Where the position is known, so is the end, and Python can unpack the items. A callee's trace may be used
        # again at another position, so it must not know.
        is_callee, current = context.state.trace is not self._trace(), Pass(self._stage, Executor())
        current.executor.restore(self._position if is_callee else [plain(value) for value in self._position])
        yield current
        self._position = tuple(current.executor.save())

    def _after_the_run(self) -> Iterator:
        """The iterator that outlives the call, once this one's attributes hold what the graph gave."""
        if not all(isinstance(value, EagerTensor) for value in self._position):
            return self  # A ConcreteFunction is describing its result.
        current = Pass(self._stage, Executor())
        current.executor.resume_from(self._position, self._buffers)
        return EagerIterator(self._stage, self._structure, current)


def _notify_pending_restores(iterator: Iterator) -> None:
    """Show an iterator to any restore that waits for one. Nothing else tells it when one is put in a list."""
    for hook in list(module.attribute_hooks):
        hook(iterator)


class EagerIterator(Iterator, Pipeline):
    """An iterator that exists outside any trace. Python advances it until a graph first needs it."""

    __slots__ = ("_is_new", "_pass", "_shared")  # A snapshot reaches an iterator's `__dict__`, and would undo these.

    def __init__(self, stage: Stage, structure: Structure, at: Pass | SharedPass | None = None) -> None:
        self._stage, self._structure = stage, structure
        self._lock = locks.reentrant()
        self._shared = at if isinstance(at, SharedPass) else None
        self._pass = None if isinstance(at, SharedPass) else at or Pass.begun(stage)
        self._is_new = self._shared is None

    def _part(self) -> SharedPass:
        with self._lock:
            if self._shared is None:
                assert self._pass is not None
                with context.running(None):
                    self._shared, self._pass = SharedPass.of(self._pass), None
            return self._shared

    @contextlib.contextmanager
    def _advancing(self) -> abc.Iterator[Pass]:
        if self._is_new:
            self._is_new = False
            _notify_pending_restores(self)
        if context.is_tracing():
            yield self._part().resume()
            return
        with self._lock:
            self._pass = self._pass or self._part().resume()
            pooled = self._shared and self._shared.pooled
            # A graph that advances it on another thread holds these.
            with cells.Locks(pooled.cells) if pooled else contextlib.nullcontext():
                yield self._pass

    def _cells(self) -> dict[str, Cell]:
        with context.running(None):
            shared = self._part()
            if shared.pooled is None:
                return {}
            counters = [counter.pooled.cells[0] for counter in shared.resume().executor.counters]
            kinds = {"state": shared.pooled.cells, "passes": counters}
            return {f"{kind}_{number}": cell for kind in kinds for number, cell in enumerate(kinds[kind])}

    def _infer_cells(self, names: abc.Collection[str]) -> list[Cell]:
        """Recover a shuffle's count of passes, which the first checkpoints lack, from the key of the present pass."""
        passes: dict[Cell, int] = {}
        with context.running(None):
            for number, (pooled, seed, key) in enumerate(self._part().resume().executor.counters):
                if f"passes_{number}" not in names and (present := counter_of(seed, key.value)) is not None:
                    passes[pooled.cells[0]] = max(passes.get(pooled.cells[0], 0), present + 1)
            for cell, count in passes.items():
                cell.write(tensor(count)._array)
        return list(passes)

    @classmethod
    def _of_part(cls, part: SharedPass, structure: Structure) -> EagerIterator:
        return cls(part.stage, structure, part)


class NumpyIterator:
    """A pass over a dataset that gives NumPy arrays."""

    def __init__(self, stage: Stage, structure: Structure) -> None:
        self._items, self._structure = iter(Pass.begun(stage)), structure

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return self._structure.pack([tensor(leaf).numpy() for leaf in next(self._items)])

    next = __next__
