"""Guards: generated code that checks, on each call, that Python's state is as the trace found it.

Numbers and strings are compared by value, containers by structure, and other objects by identity. Tensors need only
keep their types: the code gives back the ones that it meets, to be the graph's extra inputs. Which places
are checked is for `access_paths` to say.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.tracing.composite import Composite
from autograph.tracing.function import uses, values
from autograph.tracing.function.dynamic_state import DYNAMIC_THRESHOLD, Substitutes
from autograph.tracing.function.observer import Seen
from autograph.tracing.function.source import Source, tuple_of
from autograph.tracing.function.trace_types import is_structure, reference
from autograph.tracing.function.uses import ANYTHING, ONLY_APPENDED, ONLY_STORED, Key, Paths
from autograph.tracing.places import ABSENT, Contents, Item, Local, Place, Snapshot, is_library
from autograph.tracing.places.foreign import is_array_like
from autograph.tracing.places.large_arrays import ArrayImage
from autograph.tracing.places.ownership import holds_places, original_code
from autograph.tracing.places.place import attributes
from autograph.tracing.random_generators import is_generator
from autograph.tracing.tensor import EagerTensor, GraphTensor
from autograph.tracing.tree import Bound

_HELPERS = {
    "ABSENT": ABSENT,
    "EagerTensor": EagerTensor,
    "Local": Local,
    "attributes": attributes,
    "original_code": original_code,
    "same_value": values.same_value,
    "same_values": values.same_values,
    "asarray": np.asarray,
}


class Check(NamedTuple):
    """One thing that the guards test."""

    label: str
    place: str | None = None  # The label of the place to make dynamic if the test keeps failing.
    weight: int = 1
    holds: Any = ABSENT  # What the trace found there: a plain value itself, or else its type.


class Guards(NamedTuple):
    """Compiled guards. `test()` gives the objects for this call or, if a guard fails, its position in `checks`."""

    test: Callable[[], Any]
    checks: Sequence[Check] = ()
    lines: Sequence[str] = ()  # The source of `test`, if it was generated.


@dataclasses.dataclass
class TraceRecord:
    """The record of how a finished trace used Python's state, from which its guards are written."""

    function: Any
    roots: Sequence[tuple[str, Any]]
    classes: Collection[type]
    untracked_functions: Sequence[types.FunctionType]
    seen: Seen
    snapshot: Snapshot
    substitutes: Substitutes
    specialised: Collection[int]  # The ids of the tensors whose values were looked at.
    changes: Mapping[Place, Any]
    overwritten: Collection[Place]
    rewritten: Collection[Place]
    roots_are_replaced: bool = False  # Whether the functions and instances that they hold are made anew for each call.
    ignored: tuple[str, ...] = ()  # The labels of the places that need not be checked.
    kept_apart: Collection[int] = ()  # The ids of the objects that some runs replace, and that each call finds anew.
    inputs: Collection[int] = ()  # The ids of the arrays that the graph reads where they lie, whatever they hold.


class Depth(enum.Enum):
    """How much of an object is checked."""

    NAMED = "the attributes that the code names"
    SKELETON = "what decides which Variables a Module has"
    WHOLE = "every attribute"


class Visit(NamedTuple):
    """An object that is still to be checked, and the variable of the generated code that holds it."""

    variable: str
    value: Any
    check: Check
    paths: Paths = ANYTHING
    depth: Depth = Depth.NAMED
    replaced: bool = False  # Whether each call puts a new object here, so that its identity cannot count.


class GuardWriter:
    """Writes the checks for places and for the values and containers in them, breadth first."""

    def __init__(self, record: TraceRecord, labels: Mapping[Place, str]) -> None:
        self.containers: list[Any] = []  # The mutable objects that were not checked by identity.
        self.only_appended: set[Place] = set()
        self.read: set[Place] = set()  # The lists whose contents are checked.
        self.meets_the_graph = False  # Whether some place holds a value of a trace around this one.
        self._record, self._labels = record, labels
        self._source = Source(**_HELPERS)
        self._checks = [Check("Python state")]
        self._found: dict[int, str] = {}  # By an object's id, the expression for it.
        self._places: dict[Place, str] = {}
        self._accessed: set[Place] = set()
        self._done: set[Any] = set()
        self._by_type: dict[type, list[str]] = collections.defaultdict(list)
        self._pending: collections.deque[Visit] = collections.deque()

    def guards(self, wanted: Sequence[Any]) -> Guards:
        """Compile guards that give the inputs of the dynamic places, and then each call's own `wanted` objects."""
        source, results = self._source, []
        for place, inputs in self._record.substitutes.inputs.items():
            found = self._places.get(place) or source.constant([tensor for _, tensor in inputs])
            results += [f"{found}[{position}]" for position in range(len(inputs))]
        results += [self._found.get(id(thing)) or source.constant(thing) for thing in wanted]
        source.add(f"return {tuple_of(results)}")
        return Guards(source.compile("", on_error="0"), self._checks, source.lines)

    def has_found(self, thing: Any) -> bool:
        """Whether an access path leads to an object."""
        return id(thing) in self._found

    def _drain(self) -> None:
        while self._pending:
            visit = self._pending.popleft()
            value, variable = visit.value, visit.variable
            holds = value if value is ABSENT or values.is_plain(value) else type(value)
            visit = visit._replace(check=visit.check._replace(holds=holds))
            if value is ABSENT or value is None or type(value) is bool:
                self._require(f"{variable} is {'ABSENT' if value is ABSENT else value}", visit.check)
            elif isinstance(value, GraphTensor) or values.is_joined(value):
                self.meets_the_graph = True
            elif values.is_plain(value):
                recorded = self._source.constant(value)
                self._require(f"{variable} is {recorded} or same_value({variable}, {recorded})", visit.check)
            else:
                if id(value) not in self._found:
                    self._found[id(value)] = variable
                    self._identify(visit)
                elif self._found[id(value)] != variable:
                    self._require(f"{variable} is {self._found[id(value)]}", visit.check)
                if self._first((id(value), visit.paths, visit.depth)):
                    self._open(visit)

    def _first(self, task: Any) -> bool:
        return task not in self._done and not self._done.add(task)  # type: ignore[func-returns-value]

    def _require(self, condition: str, check: Check) -> None:
        if any(check.label == each or check.label.startswith(f"{each}[") for each in self._record.ignored):
            return
        self._source.add(f"if not ({condition}): return {len(self._checks)}")
        self._checks.append(check)

    def _identify(self, visit: Visit) -> None:
        """Check that the object is the same one or, where only what is in it counts, of the same type."""
        value, variable, constant = visit.value, visit.variable, self._source.constant
        kind, is_replaced = type(value), visit.replaced or self._record.roots_are_replaced
        if isinstance(value, EagerTensor):
            return self._identify_tensor(visit)
        is_data = is_structure(kind) or _is_changeable_data(value) or id(value) in self._record.inputs
        if is_data or (is_replaced and is_instance(value)):
            self._require(f"type({variable}) is {constant(kind)}", visit.check)
            self.containers += [] if issubclass(kind, (tuple, types.MethodType, Bound)) else [value]
        elif self._record.roots_are_replaced and kind is types.FunctionType and not is_library(value):
            self._identify_closure(visit)
        elif isinstance(value, (type, types.ModuleType)):
            self._require(f"{variable} is {constant(value)}", visit.check)
        else:
            could_be_input = isinstance(value, Composite) or is_generator(value)
            check = visit.check._replace(weight=DYNAMIC_THRESHOLD) if could_be_input else visit.check
            self._require(f"{variable} is {constant(reference(value))}() is not None", check)
        self._by_type[kind].append(variable)

    def _identify_closure(self, visit: Visit) -> None:
        """Check that a function comes from the same definition, and shares its variables with the same others."""
        function, variable, constant = visit.value, visit.variable, self._source.constant
        same_code = f"original_code({variable}) is {constant(original_code(function))}"
        self._require(f"{same_code} and {variable}.__globals__ is {constant(function.__globals__)}", visit.check)
        for position, cell in enumerate(function.__closure__ or ()):
            expression = f"{variable}.__closure__[{position}]"
            if self._found.setdefault(id(cell), expression) != expression:
                self._require(f"{expression} is {self._found[id(cell)]}", visit.check)
            else:
                self.containers.append(cell)
                self._by_type[types.CellType].append(expression)

    def _identify_tensor(self, visit: Visit) -> None:
        variable, array, constant = visit.variable, visit.value._array, self._source.constant
        self._require(
            f"type({variable}) is {constant(type(visit.value))} "
            f"and (array := {variable}._array).shape == {array.shape} and array.dtype == {constant(array.dtype)}",
            visit.check._replace(place=None),
        )
        if id(visit.value) in self._record.specialised:
            same = f"array is {constant(array)} or {constant(ArrayImage.of(np.asarray(array)).matches)}(asarray(array))"
            self._require(same, visit.check._replace(weight=DYNAMIC_THRESHOLD))

    def _open_contents(self, visit: Visit) -> None:
        value, variable, constant = visit.value, visit.variable, self._source.constant
        if id(value) in self._record.inputs:
            return
        if isinstance(value, (dict, types.MappingProxyType)):
            self._open_dict(visit)
        elif isinstance(value, (tuple, list, collections.deque)):
            self._open_sequence(visit)
        elif isinstance(value, (set, frozenset)):
            self._require(f"{variable} == {constant(frozenset(value))}", visit.check)
            self._visit_members(value, visit)
        elif _is_changeable_data(value):
            self._require(f"{constant(ArrayImage.of(np.asarray(value)).matches)}(asarray({variable}))", visit.check)
        elif isinstance(value, np.ndarray):
            self._require(f"not {variable}.flags.writeable", visit.check)

    def _open_sequence(self, visit: Visit) -> None:
        value, variable, check = visit.value, visit.variable, visit.check
        base: Any = next(base for base in (tuple, list, collections.deque) if isinstance(value, base))
        if base is not tuple:
            place = Contents(value)
            if visit.paths == ONLY_APPENDED:
                self.only_appended.add(place)
                if place not in self._record.rewritten:
                    return
            self.read.add(place)
            check = Check(check.label, self._labels.get(place), holds=check.holds)
            if place in self._record.substitutes.dynamic:
                return self._dynamic_input(place, f"tuple({variable})", check)
        items = tuple(base.__iter__(value))
        if type(value) is not base:
            variable = self._source.let(f"tuple({self._source.constant(base)}.__iter__({variable}))")
        if items and all(map(values.is_plain, items)):
            return self._require(f"same_values({variable}, {self._source.constant(items)})", check)
        self._require(f"len({variable}) == {len(items)}", check)
        paths = ANYTHING if () in visit.paths else frozenset(path[1:] for path in visit.paths)
        for position, item in enumerate(items):
            inner = check._replace(label=f"{check.label}[{position}]")
            item_variable = self._source.let(f"{variable}[{position}]")
            self._pending.append(visit._replace(variable=item_variable, value=item, check=inner, paths=paths))

    def _open_dict(self, visit: Visit) -> None:
        value, variable, constant = visit.value, visit.variable, self._source.constant
        table = value if isinstance(value, dict) else dict(value)
        variable = variable if isinstance(value, dict) else self._source.let(f"dict({variable})")
        keys = [path[0].value for path in visit.paths if path and isinstance(path[0], Key)]
        if len(keys) < len(visit.paths):
            base = collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
            keys = list(base.keys(table))
            self._require(f"same_values({constant(base)}.keys({variable}), {constant(keys)})", visit.check)
            self._visit_members(keys, visit)
            if len(keys) > 64 and all(map(values.is_plain, items := list(dict.values(table)))):
                return self._require(f"same_values(dict.values({variable}), {constant(items)})", visit.check)
        for key in dict.fromkeys(keys):
            place = Item(table, key, visit.check.label)
            self._read(place, f"dict.get({variable}, {constant(key)}, ABSENT)", uses.after(visit.paths, key), visit)

    def _visit_members(self, members: Collection[Any], visit: Visit) -> None:
        """Look into the keys of a dict or the members of a set, which have been checked to be the same ones."""
        for member in members:
            if not values.is_plain(member):
                self._pending.append(Visit(self._source.constant(member), member, visit.check, depth=visit.depth))

    def _read(self, place: Place, expression: str, paths: Paths, holder: Visit) -> None:
        """Check what one place holds."""
        record, check = self._record, Check(place.label, self._labels.get(place))
        self._accessed.add(place)
        if (paths == ONLY_STORED and place in record.overwritten) or not self._first((place, paths, holder.depth)):
            return
        if place in record.substitutes.dynamic:
            return self._dynamic_input(place, expression, check)
        if place not in self._places:
            self._places[place] = self._source.let(expression)
        value = place.read()
        replaced = holder.replaced or type(record.changes.get(place, ABSENT)) is type(value)
        replaced |= place in record.changes and id(value) in record.kept_apart
        self._pending.append(Visit(self._places[place], value, check, paths, holder.depth, replaced))

    def _dynamic_input(self, place: Place, expression: str, check: Check) -> None:
        if place not in self._places:
            match = self._source.constant(self._record.substitutes.dynamic[place])
            self._places[place] = self._source.let(f"{match}({expression})")
            self._require(f"{self._places[place]} is not None", check)

    def _open(self, visit: Visit) -> None:
        """Queue whatever an object leads to."""
        raise NotImplementedError

    def _require_distinct(self) -> None:
        """Objects that are checked by their contents must not have become aliases of one another."""
        for kind in {type(container) for container in self.containers}:
            if len(same_type := self._by_type[kind]) > 1:
                identities = ", ".join(f"id({variable})" for variable in same_type)
                self._require(f"len({{{identities}}}) == {len(same_type)}", Check(f"which {kind.__name__} is where"))


def is_instance(value: Any) -> bool:
    """Whether the object is one whose attributes are places, and not a class or the like."""
    return holds_places(type(value)) and not isinstance(value, (type, types.ModuleType, enum.Enum))


def _is_changeable_data(value: Any) -> bool:
    """Whether the object is a set, or an array that could be written to through it or through what it is a view of."""
    if isinstance(value, np.ndarray):
        return value.flags.writeable or (value.base is not None and _is_changeable_data(value.base))
    if isinstance(value, memoryview):
        return _is_changeable_data(value.obj)
    return isinstance(value, (set, bytearray, np.void)) or is_array_like(value)
