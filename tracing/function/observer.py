"""Observing a trace, for what bytecode cannot show: which functions ran, and what was handed to libraries."""

from __future__ import annotations

import collections
import dataclasses
import operator
import re
import sys
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from autograph.runtime.errors import Location
from autograph.tracing.context import current_trace, is_tracing, open_snapshots, user_location
from autograph.tracing.errors import UnstageableError, explain
from autograph.tracing.function.initialisers import Initialisers
from autograph.tracing.function.trace_types import reference
from autograph.tracing.function.uses import name_of, uses_in
from autograph.tracing.function.values import is_plain, key_of
from autograph.tracing.places import Place, Snapshot, is_library
from autograph.tracing.places.accesses import READING_METHODS
from autograph.tracing.places.bytecode import instructions_of, names_in
from autograph.tracing.places.foreign import is_array_like, is_foreign, takes_operators
from autograph.tracing.places.ownership import OUR_PACKAGE, original_code
from autograph.tracing.places.place import attributes
from autograph.tracing.places.snapshot import LEAVES
from autograph.tracing.source_files import is_ours
from autograph.tracing.watcher import Watcher

_DICTS: tuple[type, ...] = (dict, type({}.keys()), type({}.values()), type({}.items()))
_CHANGEABLE = (list, dict, set, bytearray, collections.deque)
_BY_NAME = frozenset({"getattr", "hasattr", "setattr", "delattr"})
_READ_EVERY_ATTRIBUTE = frozenset({"str", "repr", "format", "print"})
_SHALLOW = frozenset({"len", "isinstance", "type", "id", "callable", "bool", "get", "hasattr", "getattr", "super"})


class Abandoned(BaseException):
    """Ends a tentative trace, which may do nothing that cannot be undone."""

    def __init__(self, site: Any = None) -> None:
        self.site = site  # Where it was about to create a Variable, if that is the reason.


class Lookup(NamedTuple):
    """A call that only reads a library's state, or a cache. The guards make it again."""

    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    label: str


@dataclasses.dataclass
class Seen:
    """What a trace touched besides the names in its code. Objects are held weakly, by their ids."""

    functions: dict[int, Callable[[], Any]] = dataclasses.field(default_factory=dict)
    opened: dict[int, Callable[[], Any]] = dataclasses.field(default_factory=dict)
    """The objects of which a library may have read any attribute."""
    listed: set[int] = dataclasses.field(default_factory=set)
    """The Modules that were asked for their Variables."""
    names: set[str] = dataclasses.field(default_factory=set)
    """The attributes that were named by strings."""
    code: set[tuple[str, str]] = dataclasses.field(default_factory=set)
    """The names of the functions that ran."""
    callbacks: list[Any] = dataclasses.field(default_factory=list)
    """The Python functions that the graph calls."""
    lookups: dict[Hashable, Lookup] = dataclasses.field(default_factory=dict)
    read: dict[str, tuple[str, Location | None]] = dataclasses.field(default_factory=dict)
    """The libraries whose state the lookups read, each with a label and a line."""
    changed: set[str] = dataclasses.field(default_factory=set)
    """The libraries whose state host calls may change."""
    signals: list[Location | None] = dataclasses.field(default_factory=list)
    """Where host calls let another thread go on."""
    dict_order: bool = False

    def update(self, other: Seen) -> None:
        self.functions.update(other.functions)
        self.opened.update(other.opened)
        self.lookups.update(other.lookups)
        self.read.update(other.read)
        self.changed |= other.changed
        self.signals += other.signals
        self.code |= other.code
        self.listed |= other.listed
        self.names |= other.names
        self.dict_order |= other.dict_order


class Observer(Watcher):
    """The watcher of one trace. Those of nested traces share their initialisers and their output with the outermost."""

    def __init__(self, outer: Observer | None, tentative: bool) -> None:
        self.snapshot = Snapshot()
        self.named: set[str] = set()  # The names in all the code that has run.
        self.seen = Seen()
        self.untracked_functions: list[
            types.FunctionType
        ] = []  # They ran, but may be new: only their globals are guarded.
        self.repeatable = True
        self.outer = outer
        self.tentative: bool = outer.tentative if outer else tentative
        self.initialisers: Initialisers = outer.initialisers if outer else Initialisers()
        self.output: list[Callable[[], None]] = []
        self.abandoned: Abandoned | None = None
        self._early: tuple[str, Location | None] | None = None  # A call that was made for an initialiser's sake.
        self._operands: dict[Any, Any] | None = None

    @property
    def root(self) -> Observer:
        return self.outer.root if self.outer else self

    def chain(self) -> Iterator[Observer]:
        """This observer, and those of the traces around its own."""
        observer: Observer | None = self
        while observer is not None:
            yield observer
            observer = observer.outer

    def ran(self, function: types.FunctionType) -> None:
        code = original_code(function)
        for observer in self.chain():
            observer.seen.code.add(name_of(code))
            observer.snapshot.runs[code] += 1
            if id(function) not in observer.seen.functions:
                if "<" not in function.__qualname__:
                    observer.snapshot.include(function.__name__, function)
                if observer.snapshot.holds(function):
                    observer.seen.functions[id(function)] = reference(function)
                    observer.snapshot.include_globals(function)
                else:
                    observer._note_untracked(function)
        self._read_arrays(names_in(code))
        self.initialisers.expected |= self.snapshot.reaches_installed_code  # What it names is not known until it runs.
        self.root._require_no_foreign_operands(code)
        if is_tracing():
            current_trace().require_no_race()

    def _require_no_foreign_operands(self, code: types.CodeType) -> None:
        """Arithmetic is not converted, so nothing could judge its calls of a library's object. Refuse to name one."""
        if self._operands is None:
            found = {id(thing) for thing in self.snapshot.objects() if takes_operators(thing)}
            links = [
                (thing, at if isinstance(at, str) else at.label)
                for _, thing, at in self.snapshot.links
                if id(thing) in found
            ]
            self._operands = {name: thing for thing, label in links for name in re.findall(r"[^\W\d]\w*", label)[-1:]}
        for name in self._operands.keys() & {*names_in(code), *code.co_freevars, *code.co_varnames}:
            thing = self._operands[name]
            if uses_in(code).has_in_place_operators or not is_array_like(thing):  # The guards compare such a one.
                raise UnstageableError(
                    explain(
                        f"The function may calculate with `{name}`, a {type(thing).__name__}.",
                        "A graph cannot follow the state of that object.",
                        "make it a tensor or a NumPy array outside the function.",
                        Location(code.co_filename, _first_line_naming(name, code), code.co_name),
                    )
                )

    def outlives(self, thing: Any) -> bool:
        return self.root.snapshot.holds(thing)

    def iterated(self, iterable: Any) -> None:
        self.seen.dict_order |= isinstance(iterable, _DICTS)
        if isinstance(iterable, Iterator) and is_library(iterable) and not hasattr(iterable, "_cursor"):
            self._spend(iterable)

    def _spend(self, iterator: Any) -> None:
        """A trace that advances its caller's iterator serves only that call."""
        for observer in self.chain():
            observer.repeatable &= observer.outer is None or not observer.snapshot.holds(iterator)

    def handed(self, callee: Any, package: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if callee is vars:  # Only a Module says so: the user's calls of `vars` show in their bytecode.
            return self.seen.listed.add(id(args[0]))
        values, ours, built_in = [*args, *kwargs.values()], package == OUR_PACKAGE, package == "builtins"
        if ours and LEAVES.issuperset(map(type, values)):
            return
        name, owner = getattr(callee, "__name__", ""), getattr(callee, "__self__", callee)
        if built_in and name in _BY_NAME and len(args) > 1 and isinstance(args[1], str):
            self.seen.names.add(args[1])
            self._read_arrays(args[1:2])
        if built_in and name in _SHALLOW:
            return
        if is_tracing() and name not in READING_METHODS:
            only_reads = ours or package == "numpy" or (built_in and isinstance(owner, types.ModuleType))
            things = [owner] if only_reads else [owner, *values]
            current_trace().known_writes.update((id(each), ...) for each in things if isinstance(each, _CHANGEABLE))
            current_trace().require_no_race()
        self.seen.dict_order |= any(isinstance(value, _DICTS) for value in (owner, *values))
        if not ours and (name in _READ_EVERY_ATTRIBUTE or not built_in):
            self._open([*(() if type(owner) is types.FunctionType else [owner]), *values])

    def looked_up(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], label: str, library: str
    ) -> None:
        key = tuple(key_of(value) if is_plain(value) else id(value) for value in (*args, *kwargs.values()))
        self.seen.lookups[function, key, *kwargs] = Lookup(function, args, kwargs, label)
        if library:
            self.seen.read.setdefault(library, (label, user_location()))

    def found(self, label: str, value: Any) -> None:
        for snapshot in self._snapshots():
            snapshot.include(label, value)

    def left_to_the_run(self, library: str, signals: bool) -> None:
        self.seen.changed.add(library)
        self.seen.signals += [user_location()] * signals

    def initialising(self, what: str) -> None:
        self._abandon_if(self.tentative)
        self.root._early = self.root._early or (what, user_location())

    def printed(self, write: Callable[[], None]) -> None:
        self.output.append(write)

    def has_changed(self, reachable: Snapshot) -> bool:
        places = {place for place, _ in reachable.places()}
        return any(place in places or reachable.holds(place.holder) for place in self.root.snapshot.changes(False))

    def keep(self, changes: Mapping[Place, Any]) -> None:
        for snapshot in self._snapshots():
            snapshot.accept(changes)

    def python_branch(self, body: Callable[[], Any]) -> Any:
        if not self.initialisers.expected:
            return body()
        with self.initialisers.branch([observer.snapshot for observer in self.chain()]):
            return body()

    def region_opened(self, snapshot: Snapshot) -> None:
        snapshot.read_arrays(self.root.named)

    def region_traced(self) -> None:
        if self.initialisers.must_retrace:
            self.initialisers.keep_loose_variables([observer.snapshot for observer in self.chain()])

    def created(self, variable: Any, eagerly: bool = False) -> None:
        if eagerly and is_ours(sys._getframe(2).f_code.co_filename):
            return  # Such as an optimiser's slot, which is kept where nothing undoes it.
        self._abandon_if(self.tentative, self.initialisers.note(variable))
        for observer in self.chain():
            observer.repeatable = False

    def check_order(self, writes_python_state: bool) -> None:
        """Refuse a finished trace if what it did early depends on what it left for later, or the reverse."""
        for library in sorted(self.seen.changed.intersection(self.seen.read)):
            summary = f"The function reads {self.seen.read[library][0]}, and also makes calls that may change it."
            reason = "The read is made before the graph runs, and the calls while it does."
            raise UnstageableError(
                explain(summary, reason, "read it outside the function.", self.seen.read[library][1])
            )
        if self.seen.signals and writes_python_state:
            summary = "The function changes Python's state, and also uses a lock or signals to another thread."
            reason = "A compiled call makes those changes when it ends, so the other thread would not see them in time."
            raise UnstageableError(explain(summary, reason, "keep that state in tf.Variables.", self.seen.signals[0]))
        if self._early and not self.initialisers.sites:
            summary = f"The function {self._early[0]}, which is not known to be pure."
            reason = "Only the code that creates a Variable may do that while it is traced, and none was created."
            raise UnstageableError(explain(summary, reason, "pass in what it gives.", self._early[1]))

    def _snapshots(self) -> list[Snapshot]:
        return [*(observer.snapshot for observer in self.chain()), *open_snapshots()]

    def _note_untracked(self, function: types.FunctionType) -> None:
        if all(original_code(function) is not original_code(other) for other in self.untracked_functions):
            self.snapshot.include_globals(function)
            self.untracked_functions.append(function)

    def _read_arrays(self, names: Iterable[str]) -> None:
        if new := set(names) - self.root.named:
            self.root.named |= new
            for snapshot in self._snapshots():
                snapshot.read_arrays(new)

    def _open(self, pending: list[Any]) -> None:
        visited = set()
        for thing in pending:
            if type(thing) in (int, float, str) or id(thing) in visited:
                continue
            visited.add(id(thing))
            if isinstance(thing, dict):
                self.seen.dict_order = True
                pending += dict.values(thing)
            elif isinstance(thing, (list, tuple)):
                pending += list.__iter__(thing) if isinstance(thing, list) else tuple.__iter__(thing)
            elif isinstance(thing, (operator.attrgetter, operator.methodcaller)):
                names = thing.__reduce__()[1]
                self.seen.names.update(part for name in names if isinstance(name, str) for part in name.split("."))
            if self.snapshot.holds(thing) and type(thing) not in (list, tuple, dict) and not _is_module(thing):
                self.seen.opened[id(thing)] = reference(thing)
                self._read_arrays(() if is_foreign(thing) else attributes(thing))

    def _abandon_if(self, condition: bool, site: Any = None) -> None:
        if condition:
            self.root.abandoned = Abandoned(site)
            raise Abandoned(site)


def _first_line_naming(name: str, code: types.CodeType) -> int:
    lines = (each.line for each in instructions_of(code) if each.argument == name)
    return next(filter(None, lines), code.co_firstlineno)


def _is_module(thing: Any) -> bool:
    return isinstance(thing, types.ModuleType) and (is_library(thing) or thing is sys.modules.get("__main__"))
