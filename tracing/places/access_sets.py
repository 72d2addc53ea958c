"""Access sets: the places of a snapshot that some code can read or write, going by the names in its bytecode.

The code is that of the snapshot's roots and of the functions that have run, and then of every function that it names. A
place is judged by the last name on its access path, so that no alias can hide a use.
"""

from __future__ import annotations

import collections
import functools
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from autograph.tracing.places.accesses import ANY, BY_NAME, ESCAPES, Access, Definition, Use, accesses_in, definition
from autograph.tracing.places.bytecode import names_in
from autograph.tracing.places.ownership import holds_places, is_converted, is_library, is_our_class, original_code
from autograph.tracing.places.place import ABSENT, Attribute, Global, Item, Local, Place, slots
from autograph.tracing.places.snapshot import Snapshot

_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_PLAIN_CONTAINERS = (list, dict, set, collections.deque, collections.OrderedDict)
_HANDED_ON, _LOADED = Access(ANY, ESCAPES), Access(ANY, Use.LOAD)
_ON_CONTENTS = Use.READ | Use.CHANGE


class AccessSet:
    """What some code can do to a snapshot's places, leaving out the functions with the `skipped` definitions.

    Python calls special methods that no code names. Those of an object that is called, tested or handed on count. With
    `only_run`, the code is just that of the functions that have run.
    """

    def __init__(self, snapshot: Snapshot, skipped: Collection[Definition] = (), only_run: bool = False) -> None:
        self.snapshot, self._skipped = snapshot, skipped
        self._named: dict[tuple[bool, Any], list[tuple[Any, Place]]] = collections.defaultdict(list)
        self._inside: dict[int, list[tuple[Any, Any]]] = collections.defaultdict(list)
        self._special: dict[int, list[Any]] = collections.defaultdict(list)
        self._owners: dict[int, list[type]] = collections.defaultdict(list)  # The classes that each method is in.
        self._accesses: dict[tuple[bool, Any], list[tuple[Access, tuple[type, ...]]]] = collections.defaultdict(list)
        self._uses: dict[int, set[Access]] = collections.defaultdict(set)
        self._pending: collections.deque[tuple[Any, Access]] = collections.deque()
        self._functions: list[types.FunctionType] = []
        self._modules = {id(vars(each)) for each in snapshot.objects() if issubclass(type(each), types.ModuleType)}
        self._managed: Callable[[type], set[str] | None] = functools.cache(_managed_names)
        # Converted code that is new lies inside a function which has run, and says less clearly what it does.
        ran = [each for each in snapshot.ran if snapshot.holds(each) or not is_converted(original_code(each))]
        # A block of converted code is called directly, so nothing says that it has run.
        self._unseen = {*ran, *(x for x in snapshot.functions if not only_run or is_converted(original_code(x)))}
        for holder, thing, origin in snapshot.links:
            self._link(holder, thing, origin)
        self._pending.extend((function, _HANDED_ON) for function in ran)
        self._drain()
        self.entries = {definition(original_code(function)) for function in self._functions}
        """The functions that are reached without the help of any other."""
        for function in self._functions:
            self._follow(function)
            self._drain()

    def uses(self, place: Place) -> list[Access]:
        """The accesses that bear on a place."""
        if not isinstance(place, (Attribute, Global, Local)):
            uses = self._uses.get(id(place.holder), ())
            return [each for each in uses if each.key is ANY or type(place) is not Item or each.key == place.key]
        found = (pair for name_key in self._names_of(place) for pair in self._accesses.get(name_key, ()))
        is_inherited = isinstance(place.holder, type)
        return [x for x, owners in found if _is_one_of(place.holder, owners) or (is_inherited and Use.LOAD in x.use)]

    def may_write(self, place: Place) -> bool:
        """Whether the code has any way to change what a place holds."""
        uses = self.uses(place)
        if isinstance(place, (Attribute, Global, Local)):
            return any(Use.STORE in each.use for each in uses) or self._is_managed(place)
        if type(place.holder) not in _PLAIN_CONTAINERS:  # A defaultdict grows as it is read, and an array has views.
            return id(place.holder) in self._uses
        return any(each.use & (Use.CHANGE | Use.ESCAPE) or each.use is Use.LOAD for each in uses)

    def writes(self, place: Place) -> bool:
        """Whether a statement of the code explicitly changes a place."""
        wanted = Use.STORE if isinstance(place, (Attribute, Global, Local)) else Use.CHANGE
        is_in_reach = not isinstance(place, Attribute) or id(place.holder) in self._uses
        return is_in_reach and any(wanted in each.use and each.name is not ANY for each in self.uses(place))

    def reads(self, place: Place) -> list[Access]:
        """The accesses that read what a place holds."""
        if isinstance(place, (Attribute, Global, Local)):
            uses = self.uses(place) if self._gets_to(place) else ()
            return [each for each in uses if Use.LOAD in each.use and each.name is not ANY]
        return [each for each in self.uses(place) if Use.READ in each.use]

    def places(self) -> Iterator[Place]:
        """The places that the code gets to, and the empty ones that it names."""
        recorded = dict(self.snapshot.places())
        yield from (place for place in recorded if self._gets_to(place) and self.uses(place))
        names = [name for is_attribute, name in self._accesses if is_attribute and type(name) is str]
        for thing in self.snapshot.objects():
            uses, label, empty = self._uses.get(id(thing)), self.snapshot.label_of(thing), list[Place]()
            if uses and isinstance(thing, dict):
                empty += [Item(thing, key, label) for key in {each.key for each in uses} - {ANY}]
            if uses and holds_places(type(thing)) and not isinstance(thing, type):
                empty += [Attribute(thing, name, label) for name in names if self._may_appear(thing, name)]
            yield from (place for place in empty if place not in recorded)

    def _names_of(self, place: Place) -> list[tuple[bool, Any]]:
        """The names for a place, as pairs of `is_attribute` and the name. A module's variable may be either kind."""
        kinds = {isinstance(place, Attribute), isinstance(place, Attribute) or id(place.holder) in self._modules}
        return [(kind, name) for kind in kinds for name in (place.label if type(place) is Local else place.key, ANY)]

    def _gets_to(self, place: Place) -> bool:
        return isinstance(place, (Global, Local)) or isinstance(place.holder, type) or id(place.holder) in self._uses

    def _may_appear(self, thing: Any, name: str) -> bool:
        """Whether the code can tell that an object has been given an attribute, or gives it one itself."""
        place = Attribute(thing, name)
        if name in slots(type(thing)) or not (uses := self.uses(place)):
            return False
        is_hidden = (default := place.inherited()) is not ABSENT and not callable(default)
        return is_hidden or any(each.name is not ANY and (Use.STORE in each.use or each.is_optional) for each in uses)

    def _is_managed(self, place: Place) -> bool:
        """Whether Python or a library's base class may use an attribute, though the code does not name it."""
        if not isinstance(place, Attribute):
            return False
        names = self._managed(type(place.holder))
        return names is None or place.key in names

    def _link(self, holder: Any, thing: Any, origin: str | Place) -> None:
        if isinstance(origin, (Attribute, Global, Local)):
            name = origin.key
            for name_key in self._names_of(origin):
                self._named[name_key].append((thing, origin))
            if isinstance(holder := origin.holder, type):
                self._owners[id(thing)].append(holder)
            if name in _CONSTRUCTORS or self._is_managed(origin):
                self._inside[id(origin.holder)].append((thing, ANY))
            elif isinstance(holder, type) and str(name).startswith("__") and str(name).endswith("__"):
                self._special[id(holder)].append(thing)
        elif holder is None:
            self._pending.append((thing, _HANDED_ON))
        elif thing is not type(holder):
            self._inside[id(holder)].append((thing, origin.key if type(origin) is Item else ANY))

    def _drain(self) -> None:
        while self._pending:
            thing, access = self._pending.popleft()
            uses = self._uses[id(thing)]
            is_new = all((each.use, each.key) != (access.use, access.key) for each in uses)
            uses.add(access)
            if is_new:
                self._open(thing, access)

    def _open(self, thing: Any, access: Access) -> None:
        kind = type(thing)
        if kind is types.FunctionType and thing in self._unseen:
            self._unseen.remove(thing)
            self._functions.append(thing)
        elif (name := thing.__name__ if kind is types.BuiltinFunctionType else kind.__name__) in BY_NAME:
            self._add([Access(ANY, BY_NAME[name], is_attribute) for is_attribute in (True, False)], ())
        if access.use & _ON_CONTENTS:
            self._pending.extend(
                (each, _HANDED_ON) for base in kind.__mro__ for each in self._special.get(id(base), ())
            )
        for inner, key in self._inside.get(id(thing), ()):
            if access.key is ANY or key is ANY or key == access.key:
                is_receiver = kind is types.MethodType and inner is thing.__self__
                self._pending.append((inner, _LOADED if is_receiver else _HANDED_ON))

    def _follow(self, function: types.FunctionType) -> None:
        code = original_code(function)
        owners = tuple(self._owners.get(id(function), ()))
        receiver = code.co_varnames[0] if code.co_argcount else ANY
        for each in (pending := [code]):
            if definition(each) not in self._skipped:
                accesses = accesses_in(each)
                self._add((access for access in accesses if access.receiver == receiver), owners)
                self._add((access for access in accesses if access.receiver != receiver), ())
                pending += [inner for inner in each.co_consts if type(inner) is types.CodeType]

    def _add(self, accesses: Iterable[Access], owners: tuple[type, ...]) -> None:
        for access in accesses:
            self._accesses[access.is_attribute, access.name].append((access, owners))
            for thing, origin in self._named.get((access.is_attribute, access.name), ()):
                is_in_class = isinstance(origin.holder, type)  # Storing runs a property's setter.
                if is_in_class or (Use.LOAD in access.use and _is_one_of(origin.holder, owners)):
                    self._pending.append((thing, access))


def _is_one_of(holder: Any, owners: tuple[type, ...]) -> bool:
    """Whether `self`, in a method of these classes, may be the holder."""
    return not owners or any(owner in type(holder).__mro__ for owner in owners)


def _managed_names(kind: type) -> set[str] | None:
    """The attributes that a class's caches and its library bases use. In an object of ours, that is all of them."""
    if is_our_class(kind):
        return None
    names = {"__slotnames__", "__annotations__"}
    for base in kind.__mro__:
        names.update(name for name, member in vars(base).items() if isinstance(member, functools.cached_property))
        for member in vars(base).values() if is_library(base) and holds_places(base) else ():
            if type(method := getattr(member, "fget", member)) is types.FunctionType:
                names.update(names_in(method.__code__))
    return names
