"""Layouts: what is left of a Python value when its tensors are taken out.

The layout of a call's arguments is its cache key. The layouts of its result, and of what it stored in Python objects,
are the recipes from which each later call builds its own.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import types
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from autograph.runtime import dtypes
from autograph.runtime.graph import Type, Value
from autograph.runtime.shapes import Shape
from autograph.tracing import tree
from autograph.tracing.composite import Composite
from autograph.tracing.function.values import Bound, is_plain, key_of
from autograph.tracing.places.place import Item, attributes, fields_of, set_field
from autograph.tracing.tensor import EagerTensor, GraphTensor, Tensor
from autograph.tracing.weak import WeakScalar


class Parts:
    """What layouts are filled from."""

    def __init__(self, tensors: Iterable[Any], outside: Sequence[Any] = ()) -> None:
        self.tensors = iter(tensors)
        self.outside = outside
        self.made: list[Any] = []  # The mutable containers so far, in the order in which flattening met them.

    def take(self, count: int) -> list[Any]:
        return [next(self.tensors) for _ in range(count)]


class Layout:
    """A value without its tensors. Equal layouts describe values that differ only in those."""

    def build(self, parts: Parts) -> Any:
        """A value of this layout."""
        raise NotImplementedError

    def children(self, label: str) -> Iterator[tuple[str, Layout]]:
        """The layouts inside this one in order, each with its spelling if this one is spelled `label`."""
        return iter(())

    def walk(self, label: str) -> Iterator[tuple[str, Layout]]:
        """This layout, then all those inside it."""
        yield label, self
        for inner_label, child in self.children(label):
            yield from child.walk(inner_label)


@dataclass(frozen=True)
class Leaf(Layout):
    """A tensor, or with `weak`, a Python number that travels as one."""

    weak: bool = False

    def build(self, parts: Parts) -> Any:
        tensor = next(parts.tensors)
        if not self.weak or not isinstance(tensor, (EagerTensor, GraphTensor)):
            return tensor
        return tensor._array.item() if isinstance(tensor, EagerTensor) else WeakScalar(tensor._value)

    def __str__(self) -> str:
        return "a number that depends on a tensor" if self.weak else "a tensor"


TENSOR, NUMBER = Leaf(), Leaf(weak=True)
NUMBER_DTYPES = {int: dtypes.int64, float: dtypes.float64}


@dataclass(frozen=True)
class Constant(Layout):
    """An object that is the same for every call."""

    key: Hashable
    value: Any = field(compare=False)

    @classmethod
    def of(cls, value: Any) -> Constant:
        return cls(key_of(value), value)

    def build(self, parts: Parts) -> Any:
        return self.value

    def __str__(self) -> str:
        return f"{self.value!r:.60}"


class Identity(Layout):
    """One particular object, which the layout does not keep alive if Python lets it choose."""

    def __init__(self, value: Any) -> None:
        self.get = reference(value)
        self._id = id(value)
        self._kind = type(value).__name__

    def build(self, parts: Parts) -> Any:
        return self.get()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and self.get() is other.get() is not None

    def __hash__(self) -> int:
        return self._id

    def __str__(self) -> str:
        return f"the {self._kind} at {self._id:#x}"


def reference(value: Any) -> Callable[[], Any]:
    """A weak reference, or for an object that allows none, a strong one that is called in the same way."""
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value


@dataclass(frozen=True)
class Outside(Layout):
    """An object that is older than the call, which each call finds for itself."""

    position: int

    def build(self, parts: Parts) -> Any:
        return parts.outside[self.position]


@dataclass(frozen=True)
class Alias(Layout):
    """A container that was met before in the same value."""

    position: int

    def build(self, parts: Parts) -> Any:
        return parts.made[self.position]

    def __str__(self) -> str:
        return "the same object as an earlier argument"


@dataclass(frozen=True)
class Sink(Layout):
    """A list that is only appended to, so that what it holds does not matter."""

    def build(self, parts: Parts) -> Any:
        parts.made.append([])
        return parts.made[-1]

    def __str__(self) -> str:
        return "a list"


@dataclass(frozen=True)
class Recomposed(Layout):
    """A Composite, such as a TensorArray or a dataset."""

    kind: type
    layout: Hashable
    count: int
    model: Composite = field(compare=False)

    def build(self, parts: Parts) -> Any:
        tensors = parts.take(self.count)  # In a ConcreteFunction's signature they are specs, which no Composite holds.
        return self.model._recompose(
            [x if isinstance(x, Tensor) else GraphTensor(Value(x.dtype, x._shape)) for x in tensors]
        )

    def children(self, label: str) -> Iterator[tuple[str, Layout]]:
        return ((label, TENSOR) for _ in range(self.count))

    def __str__(self) -> str:
        return f"a {self.kind.__name__}"


@dataclass(frozen=True)
class Container(Layout):
    """A tuple, list, dict or deque, or an object with attributes. A dict's items are sorted by key."""

    kind: type
    items: tuple[Layout, ...]
    keys: tuple[Constant, ...] = ()
    attributes: tuple[tuple[str, Layout], ...] = ()
    setting: Any = None  # A defaultdict's factory, a deque's limit, or True for a dict that is its own `__dict__`.
    order: tuple[int, ...] = field(default=(), compare=False)  # Of `keys`, as they were inserted.

    def build(self, parts: Parts) -> Any:
        if issubclass(self.kind, tuple):
            return tuple.__new__(self.kind, [item.build(parts) for item in self.items])
        if _is_wrapper(self.kind):
            return _wrapped(self.kind, *[item.build(parts) for item in self.items])
        base = next(base for base in _BASES if issubclass(self.kind, base))
        made = self._empty(base)
        parts.made.append(made)
        items = [item.build(parts) for item in self.items]
        for position in self.order:
            Item(made, self.keys[position].value).write(items[position])
        if items and not self.keys:
            base.extend(made, items)
        for name, layout in self.attributes:
            set_field(made, name, layout.build(parts))
        return made

    def _empty(self, base: Any) -> Any:
        made = base.__new__(self.kind)
        if base is collections.deque:
            base.__init__(made, (), self.setting)
        elif base is collections.defaultdict:
            base.__init__(made, self.setting)
        elif self.setting:
            object.__setattr__(made, "__dict__", made)
        return made

    def children(self, label: str) -> Iterator[tuple[str, Layout]]:
        fields = getattr(self.kind, "_fields", None) if issubclass(self.kind, tuple) else None
        for position, item in enumerate(self.items):
            key = self.keys[position].value if self.keys else position
            yield f"{label}.{fields[position]}" if fields else f"{label}[{key!r}]", item
        yield from ((f"{label}.{name}", layout) for name, layout in self.attributes)

    def outline(self) -> Hashable:
        """All that the layout says of the container itself, leaving out what is inside."""
        return self.kind, len(self.items), self.keys, tuple(name for name, _ in self.attributes), self.setting

    def __str__(self) -> str:
        if self.keys:
            return f"a {self.kind.__name__} with the keys {[key.value for key in self.keys]!r:.60}"
        return f"a {self.kind.__name__}" + ("" if self.attributes else f" of length {len(self.items)}")


_BASES: tuple[Any, ...] = (collections.OrderedDict, collections.defaultdict, dict, list, collections.deque, object)


def _unwrapped(wrapper: Any) -> tuple[Any, ...]:
    is_partial = isinstance(wrapper, functools.partial)
    return (wrapper.func, wrapper.args, wrapper.keywords) if is_partial else (wrapper.__func__, wrapper.__self__)


def _wrapped(kind: Any, function: Any, *rest: Any) -> Any:
    if kind is functools.partial:
        return kind(function, *rest[0], **rest[1])
    return (kind._of if issubclass(kind, Bound) else kind)(function, *rest)


def _is_wrapper(kind: type) -> bool:
    """Whether its instances are made anew wherever they are spelled, and so are compared by what they wrap."""
    return kind in (types.MethodType, functools.partial) or issubclass(kind, Bound)


def is_structure(kind: type) -> bool:
    """Whether a class's instances are data, to be looked into and copied, and not objects with an identity."""
    if issubclass(kind, tuple):
        return kind is tuple or hasattr(kind, "_fields")
    if getattr(kind, "_holds_places", False):
        return False
    return tree.declares_fields(kind) or issubclass(kind, _BASES[:-1]) or _is_wrapper(kind)


class Flattener:
    """Takes values apart into layouts and tensors. Subclasses say what becomes of whatever is not a structure."""

    def __init__(self) -> None:
        self.tensors: list[Any] = []
        self.general: dict[int, Shape] = {}  # By position, the shapes that Composites want their tensors traced for.
        self.containers: list[Any] = []  # The mutable ones.
        self.orders: list[tuple[int, ...]] = []  # Those of the dicts that have several keys.
        self._positions: dict[int, int] = {}

    def flatten(self, value: Any) -> Layout:
        """The layout of a value. Its tensors are appended to `tensors`."""
        if id(value) in self._positions:
            return Alias(self._positions[id(value)])
        if (layout := self.special(value)) is not None:
            return layout
        if isinstance(value, Tensor):
            return self.leaf(value)
        if isinstance(value, Composite):
            outline, tensors = value._decompose()
            self.general.update(enumerate(value._general_shapes(tensors), len(self.tensors)))
            self.tensors += tensors
            return Recomposed(type(value), outline, len(tensors), value._skeleton())
        if is_structure(type(value)):
            return self.container(value)
        return Constant.of(value) if is_plain(value) else self.other(value)

    def special(self, value: Any) -> Layout | None:
        """The layout of a value for which the usual rules do not hold."""
        return None

    def other(self, value: Any) -> Layout:
        """The layout of an object that is neither a tensor, a structure nor a plain value."""
        return Identity(value)

    def leaf(self, tensor: Any) -> Layout:
        self.tensors.append(tensor)
        return NUMBER if isinstance(tensor, WeakScalar) else TENSOR

    def tensor_types(self) -> list[Type]:
        """The types of the inputs that would stand for `tensors`."""
        return [Type(each.dtype, self.general.get(at, each._shape)) for at, each in enumerate(self.tensors)]

    def remember(self, container: Any) -> None:
        self._positions[id(container)] = len(self.containers)
        self.containers.append(container)

    def container(self, value: Any) -> Container:
        kind = type(value)
        if issubclass(kind, tuple) or _is_wrapper(kind):
            inside = tuple.__iter__(value) if issubclass(kind, tuple) else _unwrapped(value)
            return Container(kind, tuple(map(self.flatten, inside)))
        self.remember(value)
        base = next(base for base in _BASES if issubclass(kind, base))
        keys: list[Any] = []
        order: tuple[int, ...] = ()
        if issubclass(base, dict):
            keys, order = self._sorted_keys(list(base.keys(value)), base is collections.OrderedDict)
            items = [dict.__getitem__(value, key) for key in keys]
            setting = value.default_factory if base is collections.defaultdict else attributes(value) is value or None
        else:
            items = [] if base is object else list(base.__iter__(value))
            setting = value.maxlen if base is collections.deque else None
        layouts = tuple(map(self.flatten, items))
        fields = {} if kind is base or setting is True else fields_of(value)
        named = tuple((name, self.flatten(item)) for name, item in fields.items())
        return Container(kind, layouts, tuple(map(Constant.of, keys)), named, setting, order)

    def _sorted_keys(self, inserted: list[Any], ordered: bool) -> tuple[list[Any], tuple[int, ...]]:
        keys = inserted
        if not ordered:
            with contextlib.suppress(TypeError):
                keys = sorted(inserted)
        positions = {id(key): position for position, key in enumerate(keys)}
        order = tuple(positions[id(key)] for key in inserted)
        if len(order) > 1:
            self.orders.append(order)
        return keys, order


def first_difference(old: Layout, new: Layout, label: str) -> tuple[str, Layout, Layout] | None:
    """The first place where two layouts differ, with what each has there."""
    for (spelling, before), (_, after) in zip(old.walk(label), new.walk(label)):
        if isinstance(before, Container) and isinstance(after, Container):
            if before.outline() != after.outline():
                return spelling, before, after
        elif before != after:
            return spelling, before, after
    return None
