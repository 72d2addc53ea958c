"""Access paths: which places a function's guards cover, starting from the function and its arguments.

Code can access the globals and closure cells that it names. It can access an attribute of any object that it gets to if
it, or any function that it gets to, names that attribute.
"""

from __future__ import annotations

import collections
import enum
import functools
import inspect
import sys
import types
from collections.abc import Mapping
from typing import Any

from autograph.tracing.composite import Composite
from autograph.tracing.context import running, state
from autograph.tracing.function.guards import Check, Depth, GuardWriter, TraceRecord, Visit, is_instance
from autograph.tracing.function.observer import Lookup
from autograph.tracing.function.trace_types import is_structure, reference
from autograph.tracing.function.uses import ANYTHING, ONLY_APPENDED, ONLY_STORED, Path, Paths, Uses, name_of, uses_in
from autograph.tracing.places import ABSENT, Attribute, Global, Local, Place, Slot, edges, is_library
from autograph.tracing.places.foreign import is_foreign
from autograph.tracing.places.ownership import OUR_PACKAGE, holds_places, is_converted, is_pure_class, original_code
from autograph.tracing.places.place import attributes, slots
from autograph.tracing.tensor import EagerTensor, GraphTensor, Reference
from autograph.tracing.variable import Variable

_CONSTRUCTORS = ("__init__", "__new__")
# Python calls the other special methods with no name in the caller's code, so they all count as run.
_NEVER_IMPLICIT = frozenset({*_CONSTRUCTORS, "__post_init__", "__del__", "__repr__", "__init_subclass__"})
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE
_EVERY_NAME = "*"
_NUMERIC = frozenset({type(None), bool, int, float, EagerTensor})


def walk(record: TraceRecord) -> Walk:
    """Follow all the paths. Code that is met on the way names more attributes, so this goes on until none is new."""
    names: dict[str, set[Path]] = {name: {()} for name in record.seen.names}
    labels = {place: place.label for place, value in record.snapshot.places() if value is not ABSENT}
    if type(record.function) is types.FunctionType:  # Starting from these spares most functions a second pass.
        _add_names(names, uses_in(original_code(record.function)))
    while True:
        size = sum(map(len, names.values()))
        result = Walk(record, names, labels)
        if sum(map(len, names.values())) == size:
            return result


class Walk(GuardWriter):
    """One pass over the state that a function can reach, which writes the guards as it goes."""

    def __init__(self, record: TraceRecord, names: dict[str, set[Path]], labels: Mapping[Place, str]) -> None:
        super().__init__(record, labels)
        self.code: list[Uses] = []
        self._names = names  # The attributes that are named, with what is done to them.
        self._dormant: set[int] = set()  # The accessors of properties that no code names.
        self._follow_roots()

    def can_access(self, place: Place) -> bool:
        """Whether the function's code has an access path to the place."""
        if isinstance(place, (Global, Local)):
            return place in self._accessed or (isinstance(place, Global) and place.key in self._names)
        named = not isinstance(place, Attribute) or not {place.key, _EVERY_NAME}.isdisjoint(self._names)
        reached = id(place.holder) in self._found or isinstance(place.holder, type)
        return (named and reached) or id(place.holder) in self._record.seen.opened

    def _follow_roots(self) -> None:
        record = self._record
        for label, root in record.roots:
            self._root(root, label)
        for cls in record.classes:
            self._open_class(cls)
        self._drain()
        for get in record.seen.functions.values():
            if (function := get()) is not None and not (id(function) in self._found or id(function) in self._dormant):
                self._root(function, function.__name__)
                self._drain()
        for function in record.untracked_functions:
            code = original_code(function)
            if not any(
                (code.co_filename, code.co_firstlineno) in known.definitions for known in self.code
            ) and self._may_have_run(function):
                self._follow_code(function)
                self._drain()
        for lookup in record.seen.lookups.values():
            variable = self._source.let(f"{self._source.constant(functools.partial(_outcome, lookup))}()")
            self._pending.append(Visit(variable, _outcome(lookup), Check(lookup.label)))
            self._drain()
        self._require_distinct()

    def _root(self, root: Any, label: str) -> None:
        variable = self._source.let(f"{self._source.constant(reference(root))}()")
        self._require(f"{variable} is not None", Check(label))
        self._found.setdefault(id(root), variable)
        self._by_type[type(root)] += [variable] * (self._found[id(root)] == variable)
        self._pending.append(Visit(self._found[id(root)], root, Check(label)))

    def _open(self, visit: Visit) -> None:
        value, kind = visit.value, type(visit.value)
        is_opened = id(value) in self._record.seen.opened or is_pure_class(kind)
        if is_opened or (_EVERY_NAME in self._names and is_instance(value)):
            visit = visit._replace(paths=ANYTHING, depth=Depth.WHOLE)
        paths = visit.paths - ONLY_STORED
        visit = visit._replace(paths=paths if paths and is_library(kind) else ANYTHING)
        if kind is types.FunctionType:
            self._open_function(visit)
        elif issubclass(kind, type):
            self._open_class(value, constructed=True)
            self._open_class(kind)
        elif issubclass(kind, types.ModuleType):
            if not is_library(value):
                namespace = self._source.constant(vars(value))
                self._open_namespace(visit, Global, vars(value), namespace, vars(value))
        elif isinstance(value, Composite):
            # Its tensors stay with it, so any other place that holds one of them must go on holding it.
            for tensor in value._decompose()[1]:
                self._pending.append(Visit(self._source.constant(tensor), tensor, visit.check))
        elif not isinstance(value, EagerTensor):
            self._open_contents(visit)
            if holds_places(kind):
                self._open_instance(visit)
            else:
                self._open_wrapped(visit)

    def _open_instance(self, visit: Visit) -> None:
        value, kind = visit.value, type(visit.value)
        if not (is_structure(kind) or visit.replaced):
            self._require(f"type({visit.variable}) is {self._source.constant(kind)}", visit.check)
        self._open_class(kind)
        if issubclass(kind, enum.Enum) and "value" in self._names:
            self._names.setdefault("_value_", {()})
        if id(value) in self._record.seen.listed and visit.depth is Depth.NAMED:
            self._pending.append(visit._replace(depth=Depth.SKELETON))
        if visit.depth is Depth.WHOLE and not issubclass(kind, enum.Enum):
            self._open_class(kind, printed=True)
        if kind.__dictoffset__ and attributes(value) is not value:
            plain = kind.__getattribute__ is object.__getattribute__
            table = self._source.let(f"{visit.variable}.__dict__" if plain else f"attributes({visit.variable})")
            self._open_namespace(visit, Attribute, value, table, attributes(value))
        for name in slots(kind):
            if name in self._names or visit.depth is not Depth.NAMED:
                expression = f"{self._source.constant(Slot)}({visit.variable}, {name!r}).read()"
                self._read(Slot(value, name, visit.check.label), expression, self._paths(name, visit), visit)

    def _open_namespace(
        self, visit: Visit, kind: type[Place], holder: Any, table: str, live: Mapping[str, Any]
    ) -> None:
        """Check the attributes of an object, a class or a module, and that those which were missing still are."""
        label, constant = visit.check.label, self._source.constant
        if visit.depth is Depth.NAMED:
            missing = frozenset(name for name in self._names if name not in live and self._matters(kind, holder, name))
            condition = f"{constant(missing)}.isdisjoint({table})"
            if len(missing) <= len(live) // 2 + 1:
                condition = " and ".join(f"{constant(name)} not in {table}" for name in missing)
            if missing:
                self._require(condition, Check(f"the set of attributes of {label}"))
        else:
            self._require(f"len({table}) == {len(live)}", Check(f"the set of attributes of {label}"))
        for name, value in list(live.items()):
            if visit.depth is Depth.NAMED and name not in self._names:
                continue
            place, expression = kind(holder, name, label), f"{table}.get({constant(name)}, ABSENT)"
            if visit.depth is Depth.SKELETON and not _may_hold_variables(value):
                kinds = _NUMERIC if isinstance(value, (GraphTensor, *_NUMERIC)) else {type(value)}
                self._require(f"type({expression}) in {constant(kinds)}", Check(place.label))
            else:
                self._read(place, expression, self._paths(name, visit), visit)

    def _matters(self, kind: type[Place], holder: Any, name: str) -> bool:
        return self._names[name] != ONLY_STORED or kind(holder, name) not in self._record.overwritten

    def _paths(self, name: str, visit: Visit) -> Paths:
        return frozenset(self._names[name]) if visit.depth is Depth.NAMED else ANYTHING

    def _open_class(self, cls: type, constructed: bool = False, printed: bool = False) -> None:
        """Check what a class's instances inherit."""
        implicit = (*(_CONSTRUCTORS if constructed else ()), *(["__repr__"] if printed else []))
        if not is_library(cls) and self._first((cls, "__mro__")):
            lineage = f"{self._source.constant(cls)}.__mro__ is {self._source.constant(cls.__mro__)}"
            self._require(lineage, Check(f"the bases of {cls.__name__}"))
        for base in cls.__mro__:
            live, check = vars(base), Check(base.__name__)
            if not is_library(base):
                table = self._source.constant(live)
                if self._first((base, Attribute)):
                    self._open_namespace(Visit(table, base, check), Attribute, base, table, live)
                for name, method in list(live.items()):
                    if isinstance(method, (property, functools.cached_property)) and name not in self._names:
                        self._dormant.update(
                            id(getattr(method, attribute, None))
                            for attribute in (*edges.WRAPPED_ATTRIBUTES[property], "func")
                        )
                    special = name.startswith("__") and name.endswith("__") and callable(method)
                    if special and (name not in _NEVER_IMPLICIT or name in implicit):
                        expression = f"{table}.get({self._source.constant(name)}, ABSENT)"
                        self._read(Attribute(base, name, check.label), expression, ANYTHING, Visit(table, base, check))
            elif base is not object and holds_places(base) and not is_pure_class(base):
                self._follow_library_class(base)

    def _follow_library_class(self, cls: type) -> None:
        """A library's methods are not followed, but the attributes that they name count as named.

        Unless the code names one of them, only the special methods can have run.
        """
        is_named = not vars(cls).keys().isdisjoint(self._names)
        for key, member in vars(cls).items():
            method = getattr(member, "fget", member)
            may_run = key not in _CONSTRUCTORS if is_named else key.startswith("__") and key not in _NEVER_IMPLICIT
            if may_run and isinstance(method, types.FunctionType):
                for name in uses_in(method.__code__).attributes:
                    self._names.setdefault(name, set()).add(())

    def _open_wrapped(self, visit: Visit) -> None:
        """Visit the user's objects that a library's object leads to."""
        value = visit.value
        is_builtin = type(value) is types.BuiltinMethodType
        paths = ONLY_APPENDED if is_builtin and value.__name__ in ("append", "extend") else ANYTHING
        for edge in edges.wrapped(value):
            if not (is_builtin and isinstance(edge.target, types.ModuleType)):  # That is only where it was defined.
                self._follow(visit.variable, edge, visit.check, paths)
        if type(value) is not types.MappingProxyType:  # Its entries are checked as a dict's are: those that are named.
            self._visit_members(edges.viewed(value), visit)

    def _follow(self, holder: str, edge: edges.Edge, check: Check, paths: Paths = ANYTHING) -> None:
        self._pending.append(Visit(self._source.let(holder + edge.step), edge.target, check, paths))

    def _open_function(self, visit: Visit) -> None:
        function, variable = visit.value, visit.variable
        if not self._first((id(function), Uses)):
            return
        code, cells = original_code(function), edges.cells(function)
        if is_library(function):
            self._open_wrapped(visit)
            self._visit_members([cell.read() for cell in cells if callable(cell.read())], visit)
            return
        outside, record = Visit(variable, function, visit.check), self._record
        if vars(function) or record.seen.names or any(place.holder is function for place in record.changes):
            self._open_namespace(outside, Attribute, function, self._source.let(f"{variable}.__dict__"), vars(function))
        if not self._may_have_run(function):
            return
        recorded = self._source.constant(code)
        same_code = f"{variable}.__code__ is {recorded} or original_code({variable}) is {recorded}"
        self._require(same_code, Check(f"the code of {function.__name__}"))
        known = self._follow_code(function)
        for position, place in enumerate(cells):
            cell = self._found.setdefault(id(place.holder), f"{variable}.__closure__[{position}]")
            expression = f"Local({cell}).read()" if place.read() is ABSENT else f"{cell}.cell_contents"
            self._read(place, expression, frozenset(known.variables.get(place.label) or ANYTHING), outside)
        if function is not record.function:  # Its own defaults are among its arguments.
            for edge in edges.defaults(function):
                self._follow(variable, edge, Check(f"a default of {function.__name__}"))

    def _may_have_run(self, function: types.FunctionType) -> bool:
        """Whether a function may have run. A trace sees every call but those of converted code and of coroutines."""
        code = original_code(function)
        return name_of(code) in self._record.seen.code or is_converted(code) or bool(code.co_flags & _ASYNCHRONOUS)

    def _follow_code(self, function: types.FunctionType) -> Uses:
        known, namespace = uses_in(original_code(function)), function.__globals__
        self.code.append(known)
        self._record.seen.code.add(name_of(original_code(function)))
        _add_names(self._names, known)
        table = self._source.constant(namespace)
        for name, paths in known.globals.items():
            expression = f"{table}.get({self._source.constant(name)}, ABSENT)"
            self._read(Global(namespace, name), expression, frozenset(paths), Visit(table, namespace, Check(name)))
        for name, member in sorted(known.members):
            if name in known.globals and isinstance(module := namespace.get(name), types.ModuleType):
                self._follow_library_member(module, member, name)
        for name in known.imports & sys.modules.keys():
            if not is_library(module := sys.modules[name]):
                self._pending.append(Visit(self._source.constant(module), module, Check(name)))
        return known

    def _follow_library_member(self, module: types.ModuleType, name: str, label: str) -> None:
        """Check what the code takes straight from a library's module, as in `sys.argv` or `math.sqrt`."""
        live, constant = vars(module), self._source.constant
        if not is_library(module) or module.__name__.partition(".")[0] == OUR_PACKAGE or name not in live:
            return
        value, place = live[name], Global(live, name, label)
        expression = f"{constant(live)}[{constant(name)}]"
        if callable(value) and is_library(value):
            if self._first(place):
                self._require(f"{expression} is {constant(value)}", Check(place.label))
        elif not (is_foreign(value) or isinstance(value, types.ModuleType) or value is sys.modules):
            self._read(place, expression, ANYTHING, Visit(expression, module, Check(label)))


def _outcome(lookup: Lookup) -> Any:
    """What a lookup gives now, or the class of the exception that it raises."""
    if state.graph is not None:
        with running(None):
            return _outcome(lookup)
    try:
        return lookup.function(*lookup.args, **lookup.kwargs)
    except Exception as error:
        return type(error)


def _add_names(names: dict[str, set[Path]], known: Uses) -> None:
    for name, paths in known.attributes.items():
        if name != "__dict__":
            names.setdefault(name, set()).update(paths)
    if known.names_every_attribute:
        names[_EVERY_NAME] = {()}


def _may_hold_variables(value: Any) -> bool:
    if isinstance(value, (list, tuple, collections.deque, dict, set, frozenset)):
        return not value or any(map(_may_hold_variables, value.values() if isinstance(value, dict) else value))
    return isinstance(value, (Variable, Reference)) or is_instance(value)
