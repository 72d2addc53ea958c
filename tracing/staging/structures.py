"""Taking containers and objects apart into a layout and fields, and making a copy from other fields."""

from __future__ import annotations

import collections
import enum
import functools
import pathlib
import types
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from autograph.tracing.composite import Composite
from autograph.tracing.places import ABSENT, Item, Local, is_library
from autograph.tracing.places.ownership import holds_places
from autograph.tracing.places.place import fields_of, set_field
from autograph.tracing.tensor_shape import TensorShape, is_measured

Key = tuple[str, Hashable]
"""("item", position or key) or ("attribute", name)."""

FIELD = "\U0010fffc"
"""The private-use character that opens a field of a string. See `text`."""

_CONTAINERS = (tuple, list, collections.deque, dict)
_IMMUTABLE = (tuple, str, slice, TensorShape, BaseException, types.FunctionType, types.MethodType, functools.partial)


class Layout(NamedTuple):
    """What a copy needs besides the fields."""

    kind: type
    setting: Any = None
    """A deque's `maxlen`, or a defaultdict's factory."""
    order: Any = None
    """Whatever else two objects must share to be joined field by field."""

    @property
    def is_mutable(self) -> bool:
        parameters = getattr(self.kind, "__dataclass_params__", None)
        return not (issubclass(self.kind, (*_IMMUTABLE, pathlib.PurePath)) or (parameters and parameters.frozen))

    def build(self, fields: Mapping[Key, Any]) -> Any:
        """A new object, made without running any of the user's code."""
        kind: Any = self.kind
        items = _items(fields)
        if kind is slice:
            return slice(*items.values())
        if issubclass(kind, pathlib.PurePath):
            return kind(*items.values())
        if kind is types.CellType:
            return types.CellType(*(value for value in fields.values() if value is not ABSENT))
        if kind is TensorShape:
            return TensorShape(items.values())
        if issubclass(kind, tuple):
            made = tuple.__new__(kind, items.values())
        elif issubclass(kind, BaseException):
            # Some built-in exceptions keep their arguments in fields of their own, which only `__init__` fills.
            base = next(base for base in kind.__mro__ if base.__module__ == "builtins")
            made = base.__new__(kind, *items.values())
            base.__init__(made, *items.values())
        else:
            made = _native_base(kind).__new__(kind)
        return self.fill(made, fields)

    def fill(self, made: Any, fields: Mapping[Key, Any]) -> Any:
        """Give a new object its attributes and, if it is mutable, its items."""
        items = _items(fields)
        if isinstance(made, list):
            list.extend(made, items.values())
        elif isinstance(made, collections.deque):
            collections.deque.__init__(made, items.values(), self.setting)
        elif isinstance(made, dict):
            for key, value in items.items():
                Item(made, key).write(value)
        if isinstance(made, collections.defaultdict):
            made.default_factory = self.setting
        for (role, name), value in fields.items():
            if role == "attribute":
                set_field(made, name, value)
        return made


def _items(fields: Mapping[Key, Any]) -> dict[Any, Any]:
    return {key: value for (role, key), value in fields.items() if role == "item" and value is not ABSENT}


def take_apart(value: Any) -> tuple[Layout, dict[Key, Any]] | None:
    """The layout and fields of a container, an exception or an object of the user's. None for anything else."""
    kind = type(value)
    if kind is types.CellType:
        return Layout(kind), {("attribute", "contents"): Local(value).read()}
    if is_path_with_fields(value):
        return Layout(kind), {("item", 0): str(value)}
    if not _can_copy(kind):
        return None
    items: Any = ()
    if kind is slice:
        items = enumerate((value.start, value.stop, value.step))
    elif issubclass(kind, BaseException):
        items = enumerate(value.args)
    elif issubclass(kind, dict):
        items = (collections.OrderedDict if issubclass(kind, collections.OrderedDict) else dict).items(value)
    elif issubclass(kind, _CONTAINERS):
        items = enumerate(_native_base(kind).__iter__(value))
    fields: dict[Key, Any] = {("item", key): item for key, item in items}
    if kind not in _CONTAINERS:
        fields.update({("attribute", name): item for name, item in fields_of(value).items()})
    setting = value.maxlen if issubclass(kind, collections.deque) else None
    return Layout(kind, value.default_factory if issubclass(kind, collections.defaultdict) else setting), fields


def is_path_with_fields(value: Any) -> bool:
    """Whether a value is a path that the run completes, such as `folder / f"{step}.npy"`."""
    return issubclass(type(value), pathlib.PurePath) and FIELD in str(value)


def _can_copy(kind: type) -> bool:
    if kind in _CONTAINERS or kind is slice or issubclass(kind, BaseException):
        return not issubclass(kind, Composite)
    if issubclass(kind, (enum.Enum, type)):
        return False
    base = _native_base(kind)
    if base in (object, types.SimpleNamespace):
        return holds_places(kind)
    return base in (*_CONTAINERS, collections.OrderedDict, collections.defaultdict)


def _native_base(kind: type) -> Any:
    """The class, written in C, that makes instances of this one."""
    return next(
        base
        for base in kind.__mro__
        if isinstance(vars(base).get("__new__"), types.BuiltinFunctionType) or base is collections.OrderedDict
    )


def is_plain_value(value: Any) -> bool:
    """Whether the value is immutable, holds no tensor, and can stand for any other that equals it."""
    kind = type(value)
    if value is None or issubclass(kind, (enum.Enum, type, types.ModuleType)):
        return True
    if kind in (bool, int, float, str):
        return True
    if kind is TensorShape:
        return not is_measured(value)
    if issubclass(kind, (tuple, slice, Composite)) or hasattr(kind, "_as_tensor") or holds_places(kind):
        return False
    if is_path_with_fields(value):
        return False
    if callable(value) and kind is not types.MethodType:
        return is_library(value)
    return kind.__eq__ is not object.__eq__ and kind.__hash__ is not None
