"""Python state that a trace shares with the Python code which its graph calls: a `py_function`, or a generator.

A call makes its writes only when the graph ends, so a callback is shown those that come before it. The graph cannot
follow a callback's writes, so a trace that would see one is refused.
"""

from __future__ import annotations

import collections
import contextlib
import inspect
import operator
import threading
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime import ops
from autograph.runtime.errors import Location
from autograph.tracing.context import current_trace, state, user_location
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import MutationError, explain
from autograph.tracing.function.run_guards import Invariant, flags_in, shared_with_a_callback
from autograph.tracing.places import ABSENT, Contents, Global, LargeArray, Place, Snapshot
from autograph.tracing.places.access_sets import AccessSet
from autograph.tracing.places.accesses import Definition, Use, definition
from autograph.tracing.places.bytecode import first_line_after, names_in
from autograph.tracing.places.ownership import holds_places, original_code
from autograph.tracing.staging.packing import OutputSpec, is_staged, pack
from autograph.tracing.tracebacks import user_frames
from autograph.tracing.unwinding.sites import always_runs


class _Callback(NamedTuple):
    """One Python function that the graph calls, with the places that it can access."""

    access_set: AccessSet
    location: Location | None
    first_line: int  # Of the decorated function's own lines, the first that may run after it.
    is_older: bool  # Whether it was made before the trace, and so shares none of the trace's own objects.
    is_shown: bool = True  # Whether it is shown the writes that come before it.


class Callbacks:
    """The callbacks of one trace."""

    def __init__(self, snapshot: Snapshot, function: Any, copies: Sequence[Any]) -> None:
        function = getattr(function, "__func__", function)
        self._snapshot, self._copies = snapshot, set(map(id, copies))
        self._code = original_code(function) if type(function) is types.FunctionType else None
        self.root = self._code and definition(self._code)
        self._added: list[_Callback] = []

    @contextlib.contextmanager
    def calling(self, function: Any, is_older: bool) -> Iterator[None]:
        """Have the run fill the places that have changed, and that a callback could read, around the nodes in here."""
        access_set = AccessSet(Snapshot({"": function}))
        self._added.append(_Callback(access_set, user_location(), self._first_line(), is_older))
        changes = self._snapshot.changes(large_arrays=False).items()
        data = Snapshot({"": list(_data_in(function))})
        data.read_arrays()  # No code names what a library reads of it, as `pickle` does.
        shown = {
            at: now for at, now in changes if data.has(at) or (access_set.snapshot.has(at) and _may_see(access_set, at))
        }
        if not shown:
            yield
            return
        lists: list[Place] = [at for at in shown if type(at) is Contents]
        kept = {at: _appended_to(self._snapshot.recorded(at), shown[at]) for at in lists}
        values = (list(now[kept[at] :]) if type(now) is tuple and at in kept else now for at, now in shown.items())
        tensors, spec = pack(tuple(value for value in values if value is not ABSENT))
        deleted, extended = [at for at in shown if shown[at] is ABSENT], {at for at in kept if kept[at] is not None}
        preview = Preview([at for at in shown if at not in deleted], deleted, extended, spec, user_location())
        apply(ops.callback, *tensors, function=preview.begin, types=(), label="py_function")
        yield
        apply(ops.callback, function=preview.end, types=(), label="py_function")

    def _first_line(self) -> int:
        if (code := self._code) is None or code.co_name in names_in(code):  # The second is recursion.
            return 0
        frames = (each for each in user_frames() if each.f_code.co_filename == code.co_filename)
        lines = [frame.f_lineno for frame in frames if frame.f_code.co_name == code.co_name]
        return first_line_after(code, lines[-1]) if lines else 0

    def invariants(self, changes: Mapping[Place, Any]) -> dict[Place, Invariant]:
        """The places that must not change while the graph runs, given those that the trace has changed."""
        for function, location in _called_by_the_graph():
            access_set = AccessSet(Snapshot({"": function}))
            if not access_set.entries <= self._entries():  # It came inside a dataset or a ConcreteFunction.
                self._added.append(_Callback(access_set, location, 0, is_older=True, is_shown=False))
        if not (self._added or current_trace().loops):
            return current_trace().invariants
        traced = self.traced_code()
        flags = {
            place: invariant for place, invariant in flags_in(traced, changes) if not self._may_change(place, changes)
        }
        return current_trace().invariants | flags | dict(self._conflicts(traced, changes))

    def traced_code(self) -> AccessSet:
        """What the function can access, apart from its callbacks."""
        return AccessSet(self._snapshot, skipped=self._entries() - {self.root})

    def _entries(self) -> set[Definition]:
        return {entry for callback in self._added for entry in callback.access_set.entries}

    def _conflicts(self, traced: AccessSet, changes: Mapping[Place, Any]) -> Iterator[tuple[Place, Invariant]]:
        """Refuse what is certain to go wrong, and give the places that the callbacks only may change."""
        for callback in self._added:
            access_set = callback.access_set
            for place in access_set.snapshot.changes(large_arrays=False) if callback.is_shown else changes:
                is_hidden = self._is_temporary(place, callback) or not callback.is_shown
                if is_hidden and access_set.snapshot.has(place) and access_set.reads(place):
                    raise _not_shown(place, callback.location)
            for place in filter(access_set.may_write, access_set.places()):
                reads = [x for x in traced.reads(place) if x.code != self.root or x.line >= callback.first_line]
                is_used = place in changes or self._is_temporary(place, callback)
                if not self._snapshot.has(place):
                    reads = []
                if access_set.writes(place) and (is_used or reads):
                    raise shared_with_a_callback(place, callback.location)
                # An object that is only handed on, as to `partial`, may be on its way to the callback.
                is_read = any(Use.ESCAPE not in each.use or type(place) is not Contents for each in reads)
                if (is_used or is_read) and type(place) is not LargeArray and _is_data(place):
                    yield place, Invariant(callback.location, False)

    def _may_change(self, place: Place, changes: Mapping[Place, Any]) -> bool:
        """Whether a callback may write to a place as the graph runs, or be shown the trace's write to it."""
        reaching = (each.access_set for each in self._added if each.access_set.snapshot.has(place))
        return any(each.may_write(place) or (place in changes and _may_see(each, place)) for each in reaching)

    def _is_temporary(self, place: Place, callback: _Callback) -> bool:
        """Whether Python would make the place anew on each call. The callback keeps the trace's."""
        is_new = not (callback.is_older or type(place) is Global or self._snapshot.has(place))
        return is_new or id(place.holder) in self._copies


def _called_by_the_graph() -> Iterator[tuple[Any, Location | None]]:
    """The user's code in the graph that is being traced. A dataset's source is a string scalar with `generators`."""
    assert state.trace is not None
    graph = state.trace.graph
    nodes = [node for node in graph.walk() if node.op is ops.callback and node.attrs["label"] != "print"]
    yield from {id(node.attrs["function"]): (node.attrs["function"], node.location) for node in nodes}.values()
    for node in nodes:
        yield from ((hook, node.location) for hook in getattr(node.attrs["function"], "hooks", ()))
    if nodes:
        constants = (node.output.constant for node in graph.walk() if node.op is ops.constant)
        outside = (tensor._array for tensor, _ in state.trace.captured.values())
        arrays = (*constants, *outside, *(cell.stored for cell in graph.cells()))
        texts = (x.item() for x in arrays if isinstance(x, np.ndarray) and x.dtype.hasobject and x.shape == ())
        yield from ((text.generators, nodes[0].location) for text in texts if hasattr(text, "generators"))


def _data_in(given: Any) -> Iterator[Any]:
    """The objects that a host call is given to read, among the functions that nodes will call."""
    if type(given) is tuple:
        yield from (thing for each in given for thing in _data_in(each))
    elif not inspect.isroutine(given) and holds_places(type(given)):
        yield given


def _may_see(access_set: AccessSet, place: Place) -> bool:
    return any(Use.LOAD in access.use for access in access_set.uses(place))


def _is_data(place: Place) -> bool:
    return not is_staged(place.read())


def _appended_to(before: Any, now: Any) -> int | None:
    """How many items a list had, if it has only been appended to. The guards let such a list hold any others."""
    is_longer = type(now) is tuple and len(now) > len(before) and all(map(operator.is_, before, now))
    return len(before) if is_longer else None


def _not_shown(place: Place, location: Location | None) -> MutationError:
    return MutationError(
        explain(
            f"`{place.label}` is read by Python code that the graph calls, and the decorated function changes it.",
            "That code runs with the graph, and would not find the value that it has on this line.",
            "pass the value in as an argument, or keep it in a tf.Variable.",
            location,
        )
    )


class Preview(threading.local):
    """Makes a call's pending writes visible for the length of one callback, and then undoes them."""

    def __init__(
        self, places: list[Place], deleted: list[Place], extended: set[Place], spec: OutputSpec, at: Location | None
    ) -> None:
        self._places, self._extended, self._spec, self._location = [*places, *deleted], extended, spec, at

    def begin(self, *arrays: np.ndarray) -> tuple[()]:
        values = collections.deque(self._spec.from_arrays(arrays))
        self._before = [place.read() for place in self._places]
        for place, before in zip(self._places, self._before):
            value = values.popleft() if values else ABSENT
            place.write((*before, *value) if place in self._extended else value)
        self._shown = [place.read() for place in self._places]
        state.previews.append(self)
        return ()

    @always_runs
    def end(self) -> tuple[()]:
        if self not in state.previews:  # Something failed before it began.
            return ()
        state.previews.remove(self)
        changed = [place for place, value in zip(self._places, self._shown) if not place.same(value, place.read())]
        for place, value in zip(self._places, self._before):
            place.write(value)
        if changed:
            raise shared_with_a_callback(changed[0], self._location)
        return ()
