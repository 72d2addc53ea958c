"""Snapshots: records of every place that some code can reach, which can be compared with the present and restored."""

from __future__ import annotations

import collections
import itertools
import operator
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from autograph.tracing.places import edges
from autograph.tracing.places.bytecode import names_in
from autograph.tracing.places.foreign import is_foreign
from autograph.tracing.places.large_arrays import LargeArray, is_large_array
from autograph.tracing.places.ownership import holds_places, is_converted, is_installed, is_library, original_code
from autograph.tracing.places.place import (
    ABSENT,
    Attribute,
    Contents,
    Global,
    Item,
    Local,
    Place,
    Slot,
    attributes,
    put_in_order,
    slots,
)
from autograph.tracing.places.unread_arrays import EVERYTHING, UnreadArrays
from autograph.tracing.tensor import EagerTensor, GraphTensor

LEAVES = frozenset({type(None), type(ABSENT), bool, int, float, complex, str, bytes, range, EagerTensor, GraphTensor})
_COMMON = frozenset({types.FunctionType, types.ModuleType, type, list, tuple, dict})
_BOOKKEEPING = frozenset({"__annotations__", "__dataclass_fields__", "__dict__", "__weakref__", "_value2member_map_"})


class _Table:
    """The entries of one dict, or the attributes of one object. Copying them at once is far quicker than one by one."""

    __slots__ = ("holder", "kind", "label", "live", "recorded")

    def __init__(self, kind: type[Place], holder: Any, live: Mapping[Any, Any], label: str) -> None:
        self.kind, self.holder, self.live, self.label = kind, holder, live, label
        self.recorded = self._now()

    def _now(self) -> dict[Any, Any]:
        if isinstance(self.live, collections.OrderedDict):
            return dict(collections.OrderedDict.items(self.live))
        return dict(dict.items(self.live) if isinstance(self.live, dict) else self.live)

    def place(self, key: Any) -> Place:
        return self.kind(self.holder, key, self.label)

    def changes(self) -> Iterator[tuple[Place, Any]]:
        now, recorded = self._now(), self.recorded
        if list(now) != list(recorded) or not all(map(operator.is_, now.values(), recorded.values())):
            for key in recorded | now:
                if now.get(key, ABSENT) is not recorded.get(key, ABSENT):
                    yield self.place(key), now.get(key, ABSENT)

    def restore(self, is_others: Callable[[Place], bool]) -> None:
        changed = [place for place, _ in self.changes()]
        for place in itertools.filterfalse(is_others, changed):
            place.write(self.recorded.get(place.key, ABSENT))
        if self.kind is Item and list(self._now()) != list(self.recorded) and not is_others(Contents(self.holder)):
            put_in_order(self.holder, list(self.recorded))


class Snapshot:
    """The places that can be reached from some roots, with what each holds now.

    A function reaches its closure, its defaults and the globals that its code names. An object reaches its contents,
    its attributes and its class. An object that the snapshot does not hold is new, and belongs to whoever made it.

    Two things would cost too much, and wait until code runs that could get to them: the globals that an installed
    package's function names, and large arrays.
    """

    def __init__(self, roots: Mapping[str, Any] | None = None) -> None:
        self.functions: list[types.FunctionType] = []
        """The user's functions that were reached."""
        self.classes: list[type] = []
        """The user's classes that were reached."""
        self.ran: dict[types.FunctionType, None] = {}
        """The functions that have run since."""
        self.runs: collections.Counter[types.CodeType] = collections.Counter()
        """In a trace's own snapshot, how often each function's code has run."""
        self.links: list[tuple[Any, Any, str | Place]] = []
        """Each step that was taken: from a holder, or from None to a root, to a thing in a place or under a label."""
        self.is_others: Callable[[Place], bool] = lambda place: False
        """Whether a change to a place is another thread's. It is then neither reported nor undone."""
        self.reaches_installed_code = False
        self._objects: dict[int, Any] = {}
        self._labels: dict[int, str] = {}
        self._followed: dict[tuple[int, int], types.CodeType] = {}  # By the ids of the code and of its globals.
        self._unread = UnreadArrays()
        self._holders: dict[type, bool] = {}
        self._places: dict[Place, Any] = {}
        self._tables: dict[tuple[type, int], _Table] = {}
        self._names: dict[str, None] = {}
        self._modules: list[tuple[types.ModuleType, str]] = []
        self._pending: collections.deque[tuple[Any, str | Place]] = collections.deque()
        self._pending.extend((root, label) for label, root in (roots or {}).items())
        self._walk()

    def include(self, label: str, root: Any) -> None:
        """Also record what another root reaches. Places that are already recorded keep their recorded values."""
        self._pending.append((root, label))
        self._walk()

    def include_globals(self, function: types.FunctionType) -> None:
        """Also record the globals that a function names, since it is about to run. The function itself may be new."""
        self.ran[function] = None
        self._record_globals(function)
        self._walk()

    def read_arrays(self, names: Iterable[str] = EVERYTHING) -> None:
        """From now on, record the large arrays that code with these names could access. By default, all of them."""
        self._unread.names = {*(self._unread.names or ()), *names}
        self._walk()

    def track(self, place: Place) -> None:
        """Also record one place, and what it reaches."""
        self._record(place)
        self._walk()

    def holds(self, thing: Any) -> bool:
        """Whether the object was reached, and so is older than the snapshot."""
        return id(thing) in self._objects

    def has(self, place: Place) -> bool:
        """Whether the place was reached, though it may have been empty."""
        return place in self._places or (type(place) is not Global and self.holds(place.holder))

    def label_of(self, holder: Any) -> str:
        """The expression that the user would write for an object that was reached."""
        return self._labels.get(id(holder), "")

    def objects(self) -> list[Any]:
        """Every object that was reached, apart from numbers, strings and tensors."""
        return list(self._objects.values())

    def places(self) -> Iterator[tuple[Place, Any]]:
        """Each place, with the value that was recorded for it."""
        yield from self._places.items()
        for table in self._tables.values():
            yield from ((table.place(key), value) for key, value in table.recorded.items())

    def recorded(self, place: Place) -> Any:
        """What the place held, or ABSENT."""
        if table := self._tables.get((type(place), id(place.holder))):
            return table.recorded.get(place.key, ABSENT)
        return self._places.get(place, ABSENT)

    def changes(self, large_arrays: bool = True) -> dict[Place, Any]:
        """The places that hold something else now, with what they hold. Reading `large_arrays` may take long."""
        return self.own(self._differences(large_arrays))

    def own(self, changes: Mapping[Place, Any]) -> dict[Place, Any]:
        """The changes, without those of other threads."""
        return {place: value for place, value in changes.items() if not self.is_others(place)}

    def others_changes(self) -> list[Place]:
        """The places that other threads have changed."""
        return list(filter(self.is_others, self._differences(large_arrays=False)))

    def _differences(self, large_arrays: bool) -> dict[Place, Any]:
        places = (pair for pair in self._places.items() if large_arrays or type(pair[0]) is not LargeArray)
        readings = ((place, recorded, place.read()) for place, recorded in places)
        changed = {
            place: now for place, recorded, now in readings if now is not recorded and not place.same(recorded, now)
        }
        for table in self._tables.values():
            changed.update(table.changes())
        return changed

    def restore(self) -> None:
        """Make every place hold what it held."""
        for place, recorded in self._places.items():
            if not place.same(recorded, place.read()) and not self.is_others(place):
                place.write(recorded)
        for table in self._tables.values():
            table.restore(self.is_others)

    def accept(self, changes: Mapping[Place, Any]) -> None:
        """Take these values for what the places always held, so that they are neither reported nor undone."""
        for place, value in changes.items():
            if table := self._tables.get((type(place), id(place.holder))):
                Item(table.recorded, place.key).write(value)
            elif place in self._places:
                self._places[place] = value
                if type(place) is LargeArray:
                    continue
            else:
                continue
            self._pending.append((value, place))
        self._walk()

    def _walk(self) -> None:
        # Breadth first, so that each object is labelled with its shortest access path.
        pending = self._pending
        self._link(None, pending)
        while pending:
            thing, origin = pending.popleft()
            if type(thing) not in LEAVES and id(thing) not in self._objects:
                self._objects[id(thing)], earlier = thing, len(pending)
                label = self._labels[id(thing)] = origin if isinstance(origin, str) else origin.label
                if type(thing) not in _COMMON and is_large_array(thing):
                    self._unread.arrays[id(thing)] = LargeArray(thing, None, label)
                self._open(thing, label)
                self._link(thing, itertools.islice(reversed(pending), len(pending) - earlier))
        self._places.update((place, place.read()) for place in self._unread.due())

    def _link(self, holder: Any, pairs: Iterable[tuple[Any, str | Place]]) -> None:
        if steps := [pair for pair in pairs if type(pair[0]) not in LEAVES]:
            self._unread.link(holder, steps)
            self.links += [(holder, *pair) for pair in steps]

    def _open(self, thing: Any, label: str) -> None:
        kind = type(thing)
        if kind is types.FunctionType:
            self._open_function(thing, label)
        elif kind is Local:
            self._record(thing)
        elif issubclass(kind, types.ModuleType):
            if not is_library(thing):
                self._modules.append((thing, label))
                self._record_names(vars(thing), list(self._names), label)
        elif issubclass(kind, type):
            if not is_library(thing):
                self.classes.append(thing)
                self._record_table(Attribute, thing, vars(thing), thing.__name__)
                self._pending.extend((base, label) for base in (*thing.__bases__, kind))
        else:
            self._open_contents(thing, kind, label)
            if kind in (list, tuple, dict):
                return
            if self._holds_places(kind):
                self._open_instance(thing, kind, label)
            else:
                self._open_library_object(thing, label)

    def _open_function(self, function: types.FunctionType, label: str) -> None:
        cells = edges.cells(function)
        for _, given in edges.defaults(function):
            named = given.items() if isinstance(given, dict) else zip(itertools.repeat(f"a default of {label}"), given)
            self._pending.extend((value, name) for name, value in named)
        if is_library(function) and not is_converted(original_code(function)):
            self._pending.extend((cell.read(), cell.label) for cell in cells)
            self._pending.extend((edge.target, label) for edge in edges.wrapped(function))
            return
        self.functions.append(function)
        for cell in cells:
            self._record(cell)
        if is_installed(code := original_code(function)) and not is_converted(code):
            self.reaches_installed_code = True
        else:
            self._record_globals(function)
        self._record_table(Attribute, function, vars(function), label)

    def _open_contents(self, thing: Any, kind: type, label: str) -> None:
        if issubclass(kind, dict):
            self._record_table(Item, thing, thing, label)
            self._reach_keys(thing, label)
        elif issubclass(kind, (tuple, frozenset)):
            self._reach_items(thing if kind in (tuple, frozenset) else list(thing), label)
        elif issubclass(kind, (list, collections.deque, set, bytearray)) or self._is_small_array(thing):
            place = Contents(thing, None, label)
            self._places[place] = contents = place.read()
            if not isinstance(contents, bytes):
                self._reach_items(contents, label)

    def _holds_places(self, kind: type) -> bool:
        # Asking costs about as much as opening an object, and most objects share their class with others.
        if kind not in self._holders:
            self._holders[kind] = holds_places(kind)
        return self._holders[kind]

    def _is_small_array(self, thing: Any) -> bool:
        is_array = issubclass(type(thing), np.ndarray) and not is_foreign(thing)
        return is_array and thing.flags.writeable and not is_large_array(thing)

    def _open_instance(self, thing: Any, kind: type, label: str) -> None:
        self._pending.append((kind, label))
        self._record_table(Attribute, thing, attributes(thing), label)
        for name in slots(kind):
            self._record(Slot(thing, name, label))

    def _open_library_object(self, thing: Any, label: str) -> None:
        for each in edges.suspended(thing):
            self._pending.append((each, label))
        for edge in edges.wrapped(thing):
            self._pending.append((edge.target, label))
        for mapping in edges.viewed(thing):
            if issubclass(type(mapping), dict):
                # A view cannot write the entries, and those of a class's dict must not be restored as items.
                self._reach_keys(mapping, label)
                self._reach_items(list(dict.values(mapping)), label)
            else:
                self._pending.append((mapping, label))

    def _reach_keys(self, mapping: Any, label: str) -> None:
        """Reach the keys that have attributes, also inside tuples. A table may have very many tuples of numbers."""
        keys = list(dict.keys(mapping))
        kinds = set(map(type, keys)) - LEAVES
        if tuple in kinds and LEAVES.issuperset(map(type, itertools.chain(*(x for x in keys if type(x) is tuple)))):
            kinds.remove(tuple)
        if kinds := {kind for kind in kinds if kind is tuple or self._holds_places(kind)}:
            self._pending.extend((key, f"list({label})[{at}]") for at, key in enumerate(keys) if type(key) in kinds)

    def _reach_items(self, items: Iterable[Any], label: str) -> None:
        if not LEAVES.issuperset(map(type, items)):
            self._pending.extend((item, f"{label}[{position}]") for position, item in enumerate(items))

    def _record(self, place: Place) -> None:
        if place not in self._places:
            self._places[place] = value = place.read()
            self._pending.append((value, place))

    def _record_table(self, kind: type[Place], holder: Any, live: Mapping[Any, Any], label: str) -> None:
        table = self._tables[kind, id(holder)] = _Table(kind, holder, live, label)
        for key, value in table.recorded.items():
            if type(value) not in LEAVES and not (kind is Attribute and key in _BOOKKEEPING):
                self._pending.append((value, table.place(key)))

    def _record_globals(self, function: types.FunctionType) -> None:
        code = original_code(function)
        key = id(code), id(function.__globals__)
        if key in self._followed:
            return
        self._followed[key] = code
        names = names_in(code)
        self._record_names(function.__globals__, names, "")
        unseen = [name for name in names if name not in self._names]
        self._names.update(dict.fromkeys(unseen))
        for module, label in self._modules:
            self._record_names(vars(module), unseen, label)

    def _record_names(self, namespace: dict[str, Any], names: Iterable[str], label: str) -> None:
        for name in names:
            self._record(Global(namespace, name, label))
