"""Listening to a trace, for what bytecode cannot show: which code ran, and what was handed to libraries."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import operator
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from runtime.errors import Location
from tracing.context import is_ours, user_location
from tracing.function import impurity
from tracing.function.initialisers import Initialisers
from tracing.function.layouts import reference
from tracing.function.uses import name_of
from tracing.places import Snapshot, is_library
from tracing.staging.state import under_tensor_control
from tracing.staging.watching import Watcher
from tracing.weak import WeakScalar

_DICTS: tuple[type, ...] = (dict, type({}.keys()), type({}.values()), type({}.items()))
_BY_NAME = frozenset({"getattr", "hasattr", "setattr", "delattr"})
_READ_EVERY_ATTRIBUTE = frozenset({"str", "repr", "format", "print"})
_ONLY_GLANCE = frozenset({"len", "isinstance", "type", "id", "callable", "bool", "get", "hasattr", "getattr", "super"})


class Abandoned(BaseException):
    """Ends a tentative trace, which may do nothing that cannot be undone."""

    def __init__(self, site: Any = None) -> None:
        self.site = site  # Where it was about to create a Variable, if that is the reason.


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
    """The names of the functions that did run, or may have."""
    dict_order: bool = False

    def update(self, other: Seen) -> None:
        self.functions.update(other.functions)
        self.opened.update(other.opened)
        self.code |= other.code
        self.listed |= other.listed
        self.names |= other.names
        self.dict_order |= other.dict_order


class Impurity(NamedTuple):
    """A call that would give something else, or do something again, on each call of the function."""

    what: str
    location: Location | None
    under_tensor_control: bool


class Observer(Watcher):
    """The watcher of one trace. Those of nested traces share their initialisers and impurities with the outermost."""

    def __init__(self, outer: Observer | None, tentative: bool) -> None:
        self.snapshot = Snapshot()
        self.seen = Seen()
        self.strangers: list[types.FunctionType] = []  # They ran, but may be new: only their globals are guarded.
        self.repeatable = True
        self.outer = outer
        self.tentative: bool = outer.tentative if outer else tentative
        self.impurities: list[Impurity] = outer.impurities if outer else []
        self.initialisers: Initialisers = outer.initialisers if outer else Initialisers()
        self.seeded = False
        self.abandoned: Abandoned | None = None

    @property
    def root(self) -> Observer:
        return self.outer.root if self.outer else self

    def chain(self) -> Iterator[Observer]:
        """This observer, and those of the traces around its own."""
        observer: Observer | None = self
        while observer is not None:
            yield observer
            observer = observer.outer

    @contextlib.contextmanager
    def profiling(self, wanted: bool) -> Iterator[bool]:
        """Note exactly which functions run, which slows the trace. Says whether that could be done."""
        earlier, codes = sys.getprofile(), dict[int, types.CodeType]()
        is_own = getattr(earlier, "__module__", None) == __name__
        if not (is_own or (wanted and earlier is None)):
            yield False
            return

        def note(frame: types.FrameType, event: str, argument: Any) -> None:
            codes[id(frame.f_code)] = frame.f_code

        sys.setprofile(note)
        try:
            yield True
        finally:
            sys.setprofile(earlier)
            for observer in self.chain():
                observer.seen.code.update(map(name_of, codes.values()))

    def ran(self, function: types.FunctionType) -> None:
        for observer in self.chain():
            if id(function) in observer.seen.functions:
                continue
            if "<" not in function.__qualname__:
                observer.snapshot.include(function.__name__, function)
            if observer.snapshot.holds(function):
                observer.seen.functions[id(function)] = reference(function)
            elif all(function.__code__ is not other.__code__ for other in observer.strangers):
                observer.snapshot.include_globals(function)
                observer.strangers.append(function)

    def outlives(self, thing: Any) -> bool:
        return self.root.snapshot.holds(thing)

    def iterated(self, iterable: Any) -> None:
        self.seen.dict_order |= isinstance(iterable, _DICTS)
        self._check_purity(iterable, "advances an iterator")

    def handed(self, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if callee is vars:  # Only a Module says so: the user's calls of `vars` show in their bytecode.
            return self.seen.listed.add(id(args[0]))
        name, package = getattr(callee, "__name__", ""), impurity.package_of(callee)
        owner = getattr(callee, "__self__", None)
        values = [*args, *kwargs.values()]
        built_in = package == "builtins"
        if built_in and name in _BY_NAME and len(args) > 1 and isinstance(args[1], str):
            self.seen.names.add(args[1])
        if built_in and name in _ONLY_GLANCE:
            return
        self.seen.dict_order |= any(isinstance(value, _DICTS) for value in (owner, *values))
        ours = package in impurity.OUR_PACKAGES
        if not ours and (name in _READ_EVERY_ATTRIBUTE or not built_in):
            self._open([owner, *values])
        if self.tentative and not ours and impurity.may_have_effects(callee):
            # A counter that has become an input would turn this into something that happens just once.
            self._abandon_if(under_tensor_control() or any(isinstance(value, WeakScalar) for value in values))
        if impurity.seeds_a_generator(callee, values):
            self.root.seeded = True
        elif not (name == "print" or (isinstance(owner, io.IOBase) and name in ("write", "writelines", "flush"))):
            for thing in (callee, owner, *values):
                self._check_purity(thing, f"calls `{impurity.spelling(callee)}`")

    def python_branch(self, body: Callable[[], Any]) -> Any:
        if not self.initialisers.expected:
            return body()
        count = len(self.impurities)
        with self.initialisers.branch([observer.snapshot for observer in self.chain()]) as branch:
            result = body()
        if branch.initialises:
            del self.impurities[count:]
        return result

    def region_traced(self) -> None:
        if self.initialisers.spoiled:
            self.initialisers.keep_loose_variables([observer.snapshot for observer in self.chain()])

    def created(self, variable: Any, eagerly: bool = False) -> None:
        if eagerly and is_ours(sys._getframe(2).f_code.co_filename):
            return  # Such as an optimiser's slot, which is kept where nothing undoes it.
        self._abandon_if(self.tentative, self.initialisers.note(variable))
        for observer in self.chain():
            observer.repeatable = False

    def note_impurity(self, what: str) -> None:
        """The trace does something that no graph can repeat."""
        self._abandon_if(self.tentative)
        self.impurities.append(Impurity(what, user_location(), under_tensor_control()))
        for observer in self.chain():
            observer.repeatable = False

    def _check_purity(self, thing: Any, what: str) -> None:
        if impurity.is_impure_function(thing):
            self.note_impurity(what)
        elif (draws := impurity.is_generator(thing)) or impurity.is_consumed(thing):
            for observer in self.chain():
                observer.repeatable &= not observer.snapshot.holds(thing)
            if self.root.snapshot.holds(thing) or (draws and (impurity.is_shared(thing) or not self.root.seeded)):
                self.note_impurity(what)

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

    def _abandon_if(self, condition: bool, site: Any = None) -> None:
        if condition:
            self.root.abandoned = Abandoned(site)
            raise Abandoned(site)


def _is_module(thing: Any) -> bool:
    return isinstance(thing, types.ModuleType) and (is_library(thing) or thing is sys.modules.get("__main__"))
