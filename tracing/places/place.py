"""Places: where Python keeps values, such as a cell, a global, an attribute or a dict's entry.

Reading or writing a place never runs the user's code: no properties, no `__setattr__`.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import operator
import threading
import weakref
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any, Final

import numpy as np


class _Absent:
    def __repr__(self) -> str:
        return "<absent>"


ABSENT: Final[Any] = _Absent()
"""What an unbound variable, a missing key or a missing attribute holds."""


class Place:
    """Somewhere Python keeps a value. Two places are equal if they have the same holder and key."""

    __slots__ = ("holder", "key", "owner_label")

    def __init__(self, holder: Any, key: Any = None, owner_label: str = "") -> None:
        self.holder = holder
        self.key = key
        self.owner_label = owner_label

    @property
    def label(self) -> str:
        """The expression that the user would write for the place."""
        return self.owner_label

    def read(self) -> Any:
        """The value there now, or ABSENT."""
        raise NotImplementedError

    def write(self, value: Any) -> None:
        """Put a value there. ABSENT empties the place."""
        raise NotImplementedError

    def same(self, first: Any, second: Any) -> bool:
        """Whether two readings show that nothing changed."""
        return first is second

    def absence(self) -> Exception:
        """What Python raises on reading the place while it is empty."""
        return AttributeError(f"{type(self.holder).__name__!r} object has no attribute {self.key!r}")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.holder is self.holder and other.key == self.key

    def __hash__(self) -> int:
        return hash((id(self.holder), self.key))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.label}>"


class Local(Place):
    """A variable of a function, in its cell."""

    __slots__ = ()

    def read(self) -> Any:
        try:
            return self.holder.cell_contents
        except ValueError:
            return ABSENT

    def write(self, value: Any) -> None:
        if value is ABSENT:
            del self.holder.cell_contents
        else:
            self.holder.cell_contents = value

    def absence(self) -> Exception:
        return UnboundLocalError(f"cannot access local variable {self.label!r} where it is not associated with a value")


class Item(Place):
    """An entry of a dict."""

    __slots__ = ()

    @property
    def label(self) -> str:
        return f"{self.owner_label}[{self.key!r}]"

    def read(self) -> Any:
        return dict.get(self.holder, self.key, ABSENT)

    def write(self, value: Any) -> None:
        base: Any = collections.OrderedDict if isinstance(self.holder, collections.OrderedDict) else dict
        if value is not ABSENT:
            base.__setitem__(self.holder, self.key, value)
        elif dict.__contains__(self.holder, self.key):
            base.__delitem__(self.holder, self.key)

    def absence(self) -> Exception:
        return KeyError(self.key)


def put_in_order(mapping: dict[Any, Any], keys: list[Any]) -> None:
    """Give a dict's keys this order again. Deleting one and putting it back moves it to the end."""
    if list(mapping) != keys and not _are_in_order(mapping, keys):
        for place in [Item(mapping, key) for key in keys]:
            value = place.read()
            place.write(ABSENT)
            place.write(value)


def _are_in_order(mapping: dict[Any, Any], keys: list[Any]) -> bool:
    """Whether the keys that the dict has come first and in this order. Another thread may have added others."""
    kept = [key for key in keys if dict.__contains__(mapping, key)]
    return list(mapping)[: len(kept)] == kept


class Global(Item):
    """A variable of a module. The holder is the module's dict."""

    __slots__ = ()

    @property
    def label(self) -> str:
        return f"{self.owner_label}.{self.key}" if self.owner_label else self.key

    def absence(self) -> Exception:
        return NameError(f"name {self.key!r} is not defined")


class Uncached(AttributeError):
    """The absence of a `cached_property`'s value, which a read does not raise but computes."""

    holder: weakref.ref[Any]
    name: str


class Attribute(Place):
    """An entry in the `__dict__` of an object or of a class."""

    __slots__ = ()

    @property
    def label(self) -> str:
        return f"{self.owner_label}.{self.key}"

    def read(self) -> Any:
        return attributes(self.holder).get(self.key, ABSENT)

    def write(self, value: Any) -> None:
        if not isinstance(self.holder, type):
            Item(attributes(self.holder), self.key).write(value)
        elif value is not ABSENT:
            type.__setattr__(self.holder, self.key, value)
        elif self.key in vars(self.holder):
            type.__delattr__(self.holder, self.key)

    def absence(self) -> Exception:
        if not (self.is_cache() and type(self.holder).__weakrefoffset__):
            return super().absence()
        error = Uncached(*super().absence().args)
        error.holder, error.name = weakref.ref(self.holder), self.key
        return error

    def inherited(self) -> Any:
        """What a read gives while the place is empty: a plain value from a class, or ABSENT."""
        classes = self.holder.__mro__[1:] if isinstance(self.holder, type) else type(self.holder).__mro__
        found = next((vars(cls)[self.key] for cls in classes if self.key in vars(cls)), ABSENT)
        if type(found) is FunctionType and not isinstance(self.holder, type):
            return MethodType(found, self.holder)
        return ABSENT if hasattr(type(found), "__get__") else found

    def is_cache(self) -> bool:
        """Whether Python fills the place by itself when it finds it empty, so that emptying it loses nothing."""
        if isinstance(self.holder, type):
            return self.key in ("__slotnames__", "__annotations__")
        if hasattr(type(self.read()), "__next__"):  # Another would begin again.
            return False
        return any(isinstance(vars(cls).get(self.key), functools.cached_property) for cls in type(self.holder).__mro__)


class Slot(Attribute):
    """An attribute that `__slots__` declared."""

    __slots__ = ()

    def read(self) -> Any:
        try:
            return slots(type(self.holder))[self.key].__get__(self.holder)
        except AttributeError:
            return ABSENT

    def write(self, value: Any) -> None:
        descriptor = slots(type(self.holder))[self.key]
        if value is not ABSENT:
            descriptor.__set__(self.holder, value)
        else:
            with contextlib.suppress(AttributeError):
                descriptor.__delete__(self.holder)


class Contents(Place):
    """All that a list or deque (as a tuple), a set (as a frozenset), or a bytearray or array (as bytes) holds."""

    __slots__ = ()

    def read(self) -> Any:
        holder = self.holder
        if isinstance(holder, np.ndarray):
            return np.asarray(holder).tobytes()
        if isinstance(holder, (list, collections.deque)):
            return tuple((list if isinstance(holder, list) else collections.deque).__iter__(holder))  # type: ignore[arg-type]
        return frozenset(holder) if isinstance(holder, set) else bytes(holder)

    def write(self, value: Any) -> None:
        holder = self.holder
        if isinstance(holder, np.ndarray):
            np.asarray(holder).flat[:] = np.frombuffer(value, holder.dtype)
            return
        base: Any = next(base for base in (list, collections.deque, set, bytearray) if isinstance(holder, base))
        base.clear(holder)
        (base.update if base is set else base.extend)(holder, value)

    def same(self, first: Any, second: Any) -> bool:
        if isinstance(first, tuple):
            return len(first) == len(second) and all(map(operator.is_, first, second))
        return bool(first == second)


def attributes(holder: Any) -> Any:
    """The `__dict__` of an object or class, or an empty dict if it has none."""
    try:
        if isinstance(holder, type):
            return vars(holder)
        base = threading.local if issubclass(type(holder), threading.local) else object
        return base.__getattribute__(holder, "__dict__")
    except AttributeError:
        return {}


def slots(cls: type) -> dict[str, MemberDescriptorType]:
    """The descriptors of the slots that a class and its bases declare."""
    declaring = [base for base in reversed(cls.__mro__) if vars(base).get("__slots__")]
    return {
        name: found for base in declaring for name, found in vars(base).items() if type(found) is MemberDescriptorType
    }


def fields_of(holder: Any) -> dict[str, Any]:
    """The attributes that an object has of its own, in its slots or in its `__dict__`."""
    declared = {name: Slot(holder, name).read() for name in slots(type(holder))}
    return {name: value for name, value in (declared | attributes(holder)).items() if value is not ABSENT}


def set_field(holder: Any, name: Any, value: Any) -> None:
    """Give an object an attribute of its own."""
    (Slot(holder, name) if name in slots(type(holder)) else Item(attributes(holder), name)).write(value)
