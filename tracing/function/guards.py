"""Guards: generated code that checks, on each call, that Python's state is as the trace found it.

It follows every path that the function's code can spell, from the function and from the objects among its arguments.
Numbers and strings are compared by value, containers by structure, and other objects by identity. Tensors need only
keep their types: the code gives back the ones that it meets, to be the graph's extra inputs.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import os
import sys
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tracing.composite import Composite
from tracing.function import uses, values
from tracing.function.layouts import is_structure, reference
from tracing.function.lifting import ENOUGH, Substitutes
from tracing.function.observer import Seen
from tracing.function.source import Source, tuple_of
from tracing.function.uses import ANYTHING, ONLY_APPENDED, ONLY_STORED, Key, Path, Paths, Uses, uses_in
from tracing.places import ABSENT, Attribute, Contents, Global, Item, Local, Place, Slot, Snapshot, is_library
from tracing.places.place import attributes, slots
from tracing.places.snapshot import DOORS, holds_places
from tracing.staging.state import original_code
from tracing.tensor import EagerTensor, GraphTensor
from tracing.variable import Variable

_CONSTRUCTORS = ("__init__", "__new__")
# Python calls the other special methods with no name in the caller's code, so they all count as run.
_NEVER_IMPLICIT = frozenset({*_CONSTRUCTORS, "__post_init__", "__del__", "__repr__", "__init_subclass__"})
_EVERY_NAME = "*"
_HELPERS = {
    "ABSENT": ABSENT,
    "EagerTensor": EagerTensor,
    "Local": Local,
    "attributes": attributes,
    "original_code": original_code,
    "same_array": values.same_array,
    "same_value": values.same_value,
    "same_values": values.same_values,
    "asarray": np.asarray,
}


class Check(NamedTuple):
    """One thing that the guards test."""

    label: str
    place: str | None = None  # The label of the place to lift if the test keeps failing.
    weight: int = 1


class Guards(NamedTuple):
    """`test()` gives the objects that this call is to use or, if the state has changed, a position in `checks`."""

    test: Callable[[], Any]
    checks: Sequence[Check] = ()


@dataclasses.dataclass
class Evidence:
    """What a finished trace knows of its use of Python's state."""

    function: Any
    roots: Mapping[str, Any]
    classes: Collection[type]
    strangers: Sequence[types.FunctionType]
    seen: Seen
    snapshot: Snapshot
    substitutes: Substitutes
    pinned: Collection[int]  # The ids of the tensors whose values were looked at.
    changes: Mapping[Place, Any]
    overwritten: Collection[Place]
    rewritten: Collection[Place]


class _Depth(enum.Enum):
    NAMED = "the attributes that the code names"
    SKELETON = "what decides which Variables a Module has"
    WHOLE = "every attribute"


class _Visit(NamedTuple):
    variable: str
    value: Any
    check: Check
    paths: Paths = ANYTHING
    depth: _Depth = _Depth.NAMED
    replaced: bool = False  # Whether each call puts a new object here, so that its identity cannot count.


def walk(evidence: Evidence) -> Walk:
    """Follow all the paths. Code that is met on the way names more attributes, so this goes on until none is new."""
    names: dict[str, set[Path]] = {name: {()} for name in evidence.seen.names}
    labels = {place: place.label for place, _ in evidence.snapshot.places()}
    while True:
        size = sum(map(len, names.values()))
        result = Walk(evidence, names, labels)
        if sum(map(len, names.values())) == size:
            return result


class Walk:
    """One pass over the state that a function can reach, which writes the guards as it goes."""

    def __init__(self, evidence: Evidence, names: dict[str, set[Path]], labels: Mapping[Place, str]) -> None:
        self.code: list[Uses] = []
        self.containers: list[Any] = []  # The mutable objects that were not checked by identity.
        self.only_appended: set[Place] = set()
        self.read: set[Place] = set()  # The lists whose contents are checked.
        self.meets_the_graph = False  # Whether some place holds a value of a trace around this one.
        self._evidence, self._names, self._labels = evidence, names, labels
        self._source = Source(**_HELPERS)
        self._checks = [Check("Python state")]
        self._found: dict[int, str] = {}
        self._places: dict[Place, str] = {}
        self._dormant: set[int] = set()  # The accessors of properties that no code names.
        self._done: set[Any] = set()
        self._rivals: dict[type, list[str]] = collections.defaultdict(list)
        self._pending: collections.deque[_Visit] = collections.deque()
        self._follow_roots()

    def guards(self, wanted: Sequence[Any]) -> Guards:
        """Guards that give the inputs of the lifted places, and then each call's own version of the wanted objects."""
        source, results = self._source, []
        for place, inputs in self._evidence.substitutes.inputs.items():
            found = self._places.get(place) or source.constant([tensor for _, tensor in inputs])
            results += [f"{found}[{position}]" for position in range(len(inputs))]
        results += [self._found.get(id(thing)) or source.constant(thing) for thing in wanted]
        source.add(f"return {tuple_of(results)}")
        return Guards(source.compile("", on_error="0"), self._checks)

    def _follow_roots(self) -> None:
        evidence = self._evidence
        for label, root in evidence.roots.items():
            self._root(root, label)
        for cls in evidence.classes:
            self._open_class(cls)
        self._drain()
        for get in evidence.seen.functions.values():
            if (function := get()) is not None and not (id(function) in self._found or id(function) in self._dormant):
                self._root(function, function.__name__)
                self._drain()
        for function in evidence.strangers:
            code = original_code(function)
            if not any((code.co_filename, code.co_firstlineno) in known.definitions for known in self.code):
                self._follow_code(function)
                self._drain()
        if {"environ", "getenv"} & {*self._names, *(name for known in self.code for name in known.globals)}:
            variables = getattr(os.environ, "_data", os.environ)
            copy = self._source.constant(dict(variables))
            self._require(f"{self._source.constant(variables)} == {copy}", Check("os.environ"))
        for kind in {type(container) for container in self.containers}:
            if len(rivals := self._rivals[kind]) > 1:
                identities = ", ".join(f"id({variable})" for variable in rivals)
                self._require(f"len({{{identities}}}) == {len(rivals)}", Check(f"which {kind.__name__} is where"))

    def _root(self, root: Any, label: str) -> None:
        variable = self._source.let(f"{self._source.constant(reference(root))}()")
        self._require(f"{variable} is not None", Check(label))
        self._found.setdefault(id(root), variable)
        self._rivals[type(root)] += [variable] * (self._found[id(root)] == variable)
        self._pending.append(_Visit(self._found[id(root)], root, Check(label)))

    def _drain(self) -> None:
        while self._pending:
            visit = self._pending.popleft()
            value, variable = visit.value, visit.variable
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
        self._source.add(f"if not ({condition}): return {len(self._checks)}")
        self._checks.append(check)

    def _identify(self, visit: _Visit) -> None:
        """Check that the object is the same one or, where only what is in it counts, of the same type."""
        value, variable, constant = visit.value, visit.variable, self._source.constant
        kind = type(value)
        if isinstance(value, EagerTensor):
            return self._identify_tensor(visit)
        if is_structure(kind) or _is_changeable_data(value) or (visit.replaced and _is_instance(value)):
            self._require(f"type({variable}) is {constant(kind)}", visit.check)
            self.containers += [] if issubclass(kind, (tuple, types.MethodType)) else [value]
        elif isinstance(value, (type, types.ModuleType)):
            self._require(f"{variable} is {constant(value)}", visit.check)
        else:
            check = visit.check._replace(weight=ENOUGH) if isinstance(value, Composite) else visit.check
            self._require(f"{variable} is {constant(reference(value))}() is not None", check)
        self._rivals[kind].append(variable)

    def _identify_tensor(self, visit: _Visit) -> None:
        variable, array, constant = visit.variable, visit.value._array, self._source.constant
        self._require(
            f"isinstance({variable}, EagerTensor) and (array := {variable}._array).shape == {array.shape} "
            f"and array.dtype == {constant(array.dtype)}",
            visit.check._replace(place=None),
        )
        if id(visit.value) in self._evidence.pinned:
            same = f"array is {constant(array)} or same_array(array, {constant(values.fingerprint(array))})"
            self._require(same, visit.check._replace(weight=ENOUGH))

    def _open(self, visit: _Visit) -> None:
        value, kind = visit.value, type(visit.value)
        if id(value) in self._evidence.seen.opened or (_EVERY_NAME in self._names and _is_instance(value)):
            visit = visit._replace(paths=ANYTHING, depth=_Depth.WHOLE)
        paths = visit.paths - ONLY_STORED
        visit = visit._replace(paths=paths if paths and is_library(kind) else ANYTHING)
        if kind is types.FunctionType:
            self._open_function(visit)
        elif issubclass(kind, type):
            self._open_class(value, constructed=True)
        elif issubclass(kind, types.ModuleType):
            if not is_library(value):
                namespace = self._source.constant(vars(value))
                self._open_namespace(visit, Global, vars(value), namespace, vars(value))
        elif isinstance(value, Composite):
            # Its tensors stay with it, so any other place that holds one of them must go on holding it.
            for tensor in value._decompose()[1]:
                if isinstance(tensor, EagerTensor) or isinstance(tensor, GraphTensor):
                    self._pending.append(_Visit(self._source.constant(tensor), tensor, visit.check))
        elif not isinstance(value, EagerTensor):
            self._open_contents(visit)
            if holds_places(kind):
                self._open_instance(visit)
            else:
                self._open_doors(visit)

    def _open_contents(self, visit: _Visit) -> None:
        value, variable, constant = visit.value, visit.variable, self._source.constant
        if isinstance(value, (dict, types.MappingProxyType)):
            self._open_dict(visit)
        elif isinstance(value, (tuple, list, collections.deque)):
            self._open_sequence(visit)
        elif isinstance(value, (set, frozenset)):
            self._require(f"{variable} == {constant(frozenset(value))}", visit.check)
            self._reach(value, visit)
        elif _is_changeable_data(value):
            recorded = constant(values.fingerprint(np.asarray(value)))
            self._require(f"same_array(asarray({variable}), {recorded})", visit.check)

    def _open_sequence(self, visit: _Visit) -> None:
        value, variable, check = visit.value, visit.variable, visit.check
        base: Any = next(base for base in (tuple, list, collections.deque) if isinstance(value, base))
        if base is not tuple:
            place = Contents(value)
            if visit.paths == ONLY_APPENDED:
                self.only_appended.add(place)
                if place not in self._evidence.rewritten:
                    return
            self.read.add(place)
            check = Check(check.label, self._labels.get(place))
            if place in self._evidence.substitutes.lifted:
                return self._lifted(place, f"tuple({variable})", check)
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

    def _open_dict(self, visit: _Visit) -> None:
        value, variable, constant = visit.value, visit.variable, self._source.constant
        table = value if isinstance(value, dict) else dict(value)
        variable = variable if isinstance(value, dict) else self._source.let(f"dict({variable})")
        keys = [path[0].value for path in visit.paths if path and isinstance(path[0], Key)]
        if len(keys) < len(visit.paths):
            base = collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
            keys = list(base.keys(table))
            self._require(f"same_values({constant(base)}.keys({variable}), {constant(keys)})", visit.check)
            self._reach(keys, visit)
            if len(keys) > 64 and all(map(values.is_plain, items := list(dict.values(table)))):
                return self._require(f"same_values(dict.values({variable}), {constant(items)})", visit.check)
        for key in dict.fromkeys(keys):
            place = Item(table, key, visit.check.label)
            self._read(place, f"dict.get({variable}, {constant(key)}, ABSENT)", uses.after(visit.paths, key), visit)

    def _reach(self, members: Collection[Any], visit: _Visit) -> None:
        """Look into the keys of a dict or the members of a set, which have been checked to be the same ones."""
        for member in members:
            if not values.is_plain(member):
                self._pending.append(_Visit(self._source.constant(member), member, visit.check, depth=visit.depth))

    def _open_instance(self, visit: _Visit) -> None:
        value, kind = visit.value, type(visit.value)
        self._open_class(kind)
        if id(value) in self._evidence.seen.listed and visit.depth is _Depth.NAMED:
            self._pending.append(visit._replace(depth=_Depth.SKELETON))
        if visit.depth is _Depth.WHOLE and not issubclass(kind, enum.Enum):
            self._open_class(kind, printed=True)
        if kind.__dictoffset__ and attributes(value) is not value:
            plain = kind.__getattribute__ is object.__getattribute__
            table = self._source.let(f"{visit.variable}.__dict__" if plain else f"attributes({visit.variable})")
            self._open_namespace(visit, Attribute, value, table, attributes(value))
        for name in slots(kind):
            if name in self._names or visit.depth is _Depth.WHOLE:
                expression = f"{self._source.constant(Slot)}({visit.variable}, {name!r}).read()"
                self._read(Slot(value, name, visit.check.label), expression, self._paths(name, visit), visit)

    def _open_namespace(
        self, visit: _Visit, kind: type[Place], holder: Any, table: str, live: Mapping[str, Any]
    ) -> None:
        """Check the attributes of an object, a class or a module, and that those which were missing still are."""
        label, constant = visit.check.label, self._source.constant
        if visit.depth is _Depth.NAMED:
            missing = frozenset(name for name in self._names if name not in live and self._matters(kind, holder, name))
            if len(missing) <= 2:
                condition = " and ".join(f"{constant(name)} not in {table}" for name in missing)
            else:
                condition = f"{table}.keys().isdisjoint({constant(missing)})"
            if missing:
                self._require(condition, Check(f"the set of attributes of {label}"))
        else:
            self._require(f"len({table}) == {len(live)}", Check(f"the set of attributes of {label}"))
        for name, value in list(live.items()):
            if visit.depth is _Depth.NAMED and name not in self._names:
                continue
            place, expression = kind(holder, name, label), f"{table}.get({constant(name)}, ABSENT)"
            if visit.depth is _Depth.SKELETON and not _may_hold_variables(value):
                if not isinstance(value, (EagerTensor, GraphTensor, int, float)):
                    self._require(f"type({expression}) is {constant(type(value))}", Check(place.label))
            else:
                self._read(place, expression, self._paths(name, visit), visit)

    def _matters(self, kind: type[Place], holder: Any, name: str) -> bool:
        return self._names[name] != ONLY_STORED or kind(holder, name) not in self._evidence.overwritten

    def _paths(self, name: str, visit: _Visit) -> Paths:
        return frozenset(self._names[name]) if visit.depth is _Depth.NAMED else ANYTHING

    def _open_class(self, cls: type, constructed: bool = False, printed: bool = False) -> None:
        """Check what a class's instances inherit."""
        implicit = (*(_CONSTRUCTORS if constructed else ()), *(["__repr__"] if printed else []))
        for base in cls.__mro__:
            live, check = vars(base), Check(base.__name__)
            if not is_library(base):
                table = self._source.constant(live)
                if self._first((base, Attribute)):
                    self._open_namespace(_Visit(table, base, check), Attribute, base, table, live)
                for name, method in list(live.items()):
                    if isinstance(method, (property, functools.cached_property)) and name not in self._names:
                        self._dormant.update(id(getattr(method, door, None)) for door in (*DOORS[property], "func"))
                    special = name.startswith("__") and name.endswith("__") and callable(method)
                    if special and (name not in _NEVER_IMPLICIT or name in implicit):
                        expression = f"{table}.get({self._source.constant(name)}, ABSENT)"
                        self._read(Attribute(base, name, check.label), expression, ANYTHING, _Visit(table, base, check))
            elif base is not object and holds_places(base):
                self._follow_library_class(base)

    def _follow_library_class(self, cls: type) -> None:
        """A library's methods are not followed, but the attributes that they name count as named."""
        methods = [getattr(method, "fget", method) for name, method in vars(cls).items() if name not in _CONSTRUCTORS]
        for method in methods:
            if isinstance(method, types.FunctionType):
                for name in uses_in(method.__code__).attributes:
                    self._names.setdefault(name, set()).add(())

    def _open_doors(self, visit: _Visit) -> None:
        """Reach the user's things that a library's object wraps: a partial, a property, a decorated function."""
        value = visit.value
        doors = [*DOORS.get(type(value), ()), *({"__wrapped__", "__self__"} & attributes(value).keys())]
        appends = isinstance(value, types.BuiltinMethodType) and value.__name__ in ("append", "extend")
        for door in doors:
            inner = getattr(value, door, None)
            if inner is not None and not isinstance(inner, types.ModuleType):
                variable = self._source.let(f"{visit.variable}.{door}")
                self._pending.append(_Visit(variable, inner, visit.check, ONLY_APPENDED if appends else ANYTHING))

    def _open_function(self, visit: _Visit) -> None:
        function, variable = visit.value, visit.variable
        if not self._first((id(function), Uses)):
            return
        code = original_code(function)
        cells = [Local(cell, None, name) for name, cell in zip(code.co_freevars, function.__closure__ or ())]
        if is_library(function):
            self._open_doors(visit)
            self._reach([cell.read() for cell in cells if callable(cell.read())], visit)
            return
        recorded = self._source.constant(code)
        same_code = f"{variable}.__code__ is {recorded} or original_code({variable}) is {recorded}"
        self._require(same_code, Check(f"the code of {function.__name__}"))
        known, outside = self._follow_code(function), _Visit(variable, function, visit.check)
        for position, place in enumerate(cells):
            cell = self._found.setdefault(id(place.holder), f"{variable}.__closure__[{position}]")
            expression = f"Local({cell}).read()" if place.read() is ABSENT else f"{cell}.cell_contents"
            self._read(place, expression, frozenset(known.variables.get(place.label) or ANYTHING), outside)
        if function is not self._evidence.function:  # Its own defaults are among its arguments.
            for name in ("__defaults__", "__kwdefaults__"):
                if defaults := getattr(function, name):
                    check = Check(f"a default of {function.__name__}")
                    self._pending.append(_Visit(self._source.let(f"{variable}.{name}"), defaults, check))
        if vars(function) or any(place.holder is function for place in self._evidence.changes):
            self._open_namespace(outside, Attribute, function, self._source.let(f"{variable}.__dict__"), vars(function))

    def _follow_code(self, function: types.FunctionType) -> Uses:
        known, namespace = uses_in(original_code(function)), function.__globals__
        self.code.append(known)
        for name, paths in known.attributes.items():
            self._names.setdefault(name, set()).update(paths)
        if "__dict__" in known.attributes or not {"vars", "dir"}.isdisjoint(known.globals):
            self._names[_EVERY_NAME] = {()}
        table = self._source.constant(namespace)
        for name, paths in known.globals.items():
            expression = f"{table}.get({self._source.constant(name)}, ABSENT)"
            self._read(Global(namespace, name), expression, frozenset(paths), _Visit(table, namespace, Check(name)))
        for name in known.imports & sys.modules.keys():
            if not is_library(module := sys.modules[name]):
                self._pending.append(_Visit(self._source.constant(module), module, Check(name)))
        return known

    def _read(self, place: Place, expression: str, paths: Paths, holder: _Visit) -> None:
        """Check what one place holds."""
        evidence, check = self._evidence, Check(place.label, self._labels.get(place))
        if (paths == ONLY_STORED and place in evidence.overwritten) or not self._first((place, paths, holder.depth)):
            return
        if place in evidence.substitutes.lifted:
            return self._lifted(place, expression, check)
        if place not in self._places:
            self._places[place] = self._source.let(expression)
        value = place.read()
        replaced = holder.replaced or type(evidence.changes.get(place, ABSENT)) is type(value)
        self._pending.append(_Visit(self._places[place], value, check, paths, holder.depth, replaced))

    def _lifted(self, place: Place, expression: str, check: Check) -> None:
        if place not in self._places:
            match = self._source.constant(self._evidence.substitutes.lifted[place])
            self._places[place] = self._source.let(f"{match}({expression})")
            self._require(f"{self._places[place]} is not None", check)


def _is_instance(value: Any) -> bool:
    return holds_places(type(value)) and not isinstance(value, (type, types.ModuleType, enum.Enum))


def _is_changeable_data(value: Any) -> bool:
    """Whether the object is a set, or an array that could be written to through it or through what it is a view of."""
    if isinstance(value, np.ndarray):
        return value.flags.writeable or (value.base is not None and _is_changeable_data(value.base))
    kind = type(value)
    foreign_array = hasattr(kind, "__array__") and kind.__module__.startswith("pandas.")
    return foreign_array or issubclass(kind, (set, bytearray)) or kind.__module__ == "array"


def _may_hold_variables(value: Any) -> bool:
    if isinstance(value, (list, tuple, dict)):
        return not value or any(map(_may_hold_variables, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Variable) or getattr(type(value), "_holds_places", False)
