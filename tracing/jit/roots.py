"""The caller's arrays: those among the arguments, and those that the function reaches through Python's state.

For the length of a trace, each is replaced by a view of a storage that is an input of the graph. Arrays that overlap
share one. Each call then finds its own arrays, and checks that they lie as the trace's did.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime import dtypes
from autograph.runtime.graph import Value
from autograph.tracing.context import current_trace
from autograph.tracing.errors import UnstageableError, explain
from autograph.tracing.jit import layouts
from autograph.tracing.jit.layouts import Layout
from autograph.tracing.ndarrays.array import CallersStorage, TracedArray
from autograph.tracing.ndarrays.joining import CallersArrays
from autograph.tracing.ndarrays.views import WHOLE, Known, View
from autograph.tracing.places import Contents, Place, Snapshot
from autograph.tracing.places.ownership import is_pure_class
from autograph.tracing.regions import placeholder
from autograph.tracing.weak import LENGTH_BITS, WeakScalar

_LONGEST_SEARCHED = 64  # Of the lists and tuples in Python's state.


def is_numeric(value: Any) -> bool:
    """Whether a value is a plain array of a dtype that graphs have."""
    return type(value) in (np.ndarray, np.memmap) and value.dtype in dtypes.FROM_NUMPY and not value.dtype.hasobject


class RootType(NamedTuple):
    """What a trace needs of one root, and of the arrays that lie in it. None stands for an input of the graph."""

    outline: tuple[Any, ...]
    writeable: tuple[bool, ...]
    shape: Known
    numbers: Known

    @classmethod
    def of(cls, layout: Layout, arrays: Sequence[np.ndarray]) -> RootType:
        writeable = tuple(array.flags.writeable for array in arrays)
        return cls(layouts.outline_of(layout), writeable, layout.root.shape, tuple(layouts.numbers_of(layout)))

    def joined(self, other: RootType) -> RootType:
        """This type, opened wherever it differs from one of the same outline."""
        if self[:2] != other[:2]:
            return self
        shape, numbers = (tuple(a if a == b else None for a, b in zip(*pair)) for pair in zip(self[2:], other[2:]))
        return self._replace(shape=shape, numbers=numbers)


class Root(NamedTuple):
    """One input of the graph, which is followed by one for each of its open numbers."""

    number: int
    label: str
    type: RootType
    members: Sequence[int]  # The positions of the arrays in it.
    is_written: bool = False
    is_returned: bool = False


class Bound(NamedTuple):
    """The roots of one call."""

    inputs: list[np.ndarray]
    callers: CallersArrays
    copies: list[tuple[np.ndarray, np.ndarray]]  # The roots that have to be copied back, and where to.


class Overlap(UnstageableError):
    """The arrays of one call lie so that no trace can serve it."""

    is_for_one_call = True

    def __init__(self, label: str) -> None:
        reason = "It overlaps another array or itself, in a way that no slices of one array would."
        super().__init__(explain(f"`{label}` cannot be changed or viewed in place.", reason, "pass a copy of it."))


def bind(roots: Sequence[Root], arrays: Mapping[int, np.ndarray]) -> Bound | None:
    """The graph's inputs for a call's arrays, by their positions. None if they do not lie as the trace's did."""
    bound = Bound([], CallersArrays(dict(arrays), {}), [])
    for root in roots:
        members = [arrays[position] for position in root.members]
        if not all(map(is_numeric, members)) or (layout := layouts.layout_of(members)) is None:
            return None
        if root.type.joined(given := RootType.of(layout, members)) != root.type or given[:2] != root.type[:2]:
            return None
        if layout.is_copy and (root.is_returned or (root.is_written and 0 in members[0].strides)):
            raise Overlap(root.label)
        bound.callers.roots[root.number] = layout.root
        bound.inputs.append(layout.root)
        bound.inputs.extend(np.array(now) for now, known in zip(given.numbers, root.type.numbers) if known is None)
        bound.copies.extend([(layout.root, members[0])] if layout.is_copy and root.is_written else ())
    for first, second in itertools.combinations(roots, 2):
        pairs = itertools.product(first.members, second.members) if first.is_written or second.is_written else ()
        if any(np.may_share_memory(arrays[a], arrays[b]) for a, b in pairs):
            if layouts.layout_of([arrays[position] for position in _overlapping(first.members[0], arrays)]) is None:
                raise Overlap(first.label if first.is_written else second.label)
            return None
    return bound


def _overlapping(position: int, arrays: Mapping[int, np.ndarray]) -> list[int]:
    """The positions of the arrays whose memory may meet one's, directly or through others."""
    found = [position]
    for each in found:
        found += [at for at, array in arrays.items() if at not in found and np.may_share_memory(array, arrays[each])]
    return sorted(found)


def withdraw(real: Mapping[Place, Any]) -> None:
    """Give places their real arrays back, but for those that another thread has set meanwhile."""
    for place, value in real.items():
        if isinstance(place, Contents) or not isinstance(place.read(), np.ndarray):
            place.write(value)
            current_trace().known_writes.add((id(place.holder), place.key))  # Or it would pass for that thread's.


class StandIns:
    """The stand-ins of one trace. The arguments' arrays come first, and then those that Python's state holds."""

    def __init__(
        self,
        arguments: Mapping[str, np.ndarray],
        snapshot: Snapshot,
        copies: Sequence[Any],
        is_left: Callable[[Place], bool],
    ) -> None:
        """`copies` are the containers among the arguments. A place that `is_left` keeps its real arrays."""
        self.arrays, self.labels = list(arguments.values()), list(arguments)
        self.argument_count = len(self.arrays)
        self._places: dict[Place, Any] = {}
        self._positions = {id(array): position for position, array in enumerate(self.arrays)}
        self.same: list[tuple[int, int]] = []
        """The positions of each argument that Python's state holds too, and of it as that holds it."""
        self._traced: dict[int, TracedArray] = {}
        self._roots: list[tuple[Root, CallersStorage, list[Value]]] = []
        given = set(map(id, copies))
        for place, value in list(snapshot.places()):
            is_argument = id(place.holder) in given
            found = [] if is_pure_class(type(place.holder)) else _arrays_in(value, is_argument)
            if found and (is_argument or not is_left(place)):
                self._places[place] = value
                for array in () if is_argument else found:
                    self._add(array, place.label)

    def _add(self, array: np.ndarray, label: str) -> None:
        if any(each is array for each in self.arrays[self.argument_count :]):
            return
        if (first := self._positions.setdefault(id(array), len(self.arrays))) < len(self.arrays):
            self.same.append((first, len(self.arrays)))
        self.arrays.append(array)
        self.labels.append(label)

    def install(self, seen: Callable[[str, RootType], RootType]) -> None:
        """Add the graph's inputs, and put the stand-ins in their places. `seen` may open a root's type."""
        left = {position: self.arrays[position] for position in self._positions.values()}
        while left:
            members = _overlapping(next(iter(left)), left)
            groups = [members] if layouts.layout_of([left[at] for at in members]) else [[at] for at in members]
            for group in groups:
                self._add_root(group, [left.pop(position) for position in group], seen)
        for place, value in self._places.items():
            place.write(self.replaced(value))

    def _add_root(
        self, members: list[int], arrays: list[np.ndarray], seen: Callable[[str, RootType], RootType]
    ) -> None:
        layout, label = layouts.layout_of(arrays), self.labels[members[0]]
        assert layout is not None
        root = Root(len(self._roots), label, seen(label, RootType.of(layout, arrays)), members)
        whole = placeholder(dtypes.FROM_NUMPY[layout.root.dtype], root.type.shape)
        storage, inputs, numbers = CallersStorage(whole, label, root.number), [whole._value], []
        storage.is_laid_out = not layout.is_copy
        for known in root.type.numbers:
            inputs += [placeholder(dtypes.int64, ())._value] if known is None else []
            numbers.append(WeakScalar(inputs[-1], LENGTH_BITS) if known is None else known)
        for position, array, window in zip(members, arrays, layouts.with_numbers(layout.windows, numbers)):
            view = View(root.type.shape)
            is_all = all(pick is WHOLE for pick in window.picks) and list(window.order) == list(range(len(view.shape)))
            view = view if is_all else view.through(window)
            self._traced[id(array)] = TracedArray(storage, view, array.flags.writeable, _position=position)
        self._roots.append((root, storage, inputs))

    def replaced(self, value: Any) -> Any:
        """A value with stand-ins for the arrays that it is, or that it holds in tuples."""
        if isinstance(value, tuple) and _arrays_in(value, True):
            return tuple.__new__(type(value), map(self.replaced, value))
        return self._traced.get(id(value), value)

    def withdraw(self) -> None:
        withdraw(self._places)

    def check(self) -> None:
        """At the end of the trace, see that the caller gets every write that was meant for its arrays."""
        for _, storage, _ in self._roots:
            if storage.memory.outdated_by is not None:
                storage.memory.read()

    def close(
        self, is_reached: Callable[[np.ndarray], bool], real: Sequence[np.ndarray]
    ) -> tuple[list[Root], list[Value], set[Value]]:
        """The roots that calls have to supply, their inputs, and the inputs of the others.

        `real` are the arrays that the function could reach, and that had no stand-ins.
        """
        roots, inputs, unused = [], [], set()
        for root, storage, values in self._roots:
            memory, arrays = storage.memory, [self.arrays[position] for position in root.members]
            is_needed = memory.is_used or memory.is_returned or root.members[0] < self.argument_count
            if memory.is_written and any(np.may_share_memory(mine, other) for mine in arrays for other in real):
                raise Overlap(root.label)
            if is_needed or None in root.type.shape + root.type.numbers or any(map(is_reached, arrays)):
                roots.append(root._replace(is_written=memory.is_written, is_returned=memory.is_returned))
                inputs += values
            else:
                unused.update(values)
        return roots, inputs, unused


def _arrays_in(value: Any, however_long: bool) -> list[np.ndarray]:
    if isinstance(value, tuple) and (type(value) is tuple or hasattr(value, "_fields")):
        is_searched = however_long or len(value) <= _LONGEST_SEARCHED
        return [array for item in value for array in _arrays_in(item, however_long)] if is_searched else []
    return [value] if is_numeric(value) else []
