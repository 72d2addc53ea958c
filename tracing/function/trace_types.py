"""Trace types: what is left of a Python value when its tensors are taken out.

The trace types of a call's arguments are its cache key. From those of its result, and of what it stored in Python
objects, each later call builds its own. They are only ever compared for equality, and they record which containers are
the same object. The abstract values of `staging` are joined instead, and stand for sets of values.
"""

from __future__ import annotations

import collections
import contextlib
import operator
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from autograph.runtime import dtypes
from autograph.runtime.graph import Type, Value
from autograph.runtime.shapes import Shape
from autograph.tracing.composite import Composite
from autograph.tracing.function.values import is_plain, key_of
from autograph.tracing.ndarrays.by_value import ArraySpec, ArrayValue
from autograph.tracing.places.place import set_field
from autograph.tracing.tensor import EagerTensor, GraphTensor, Tensor
from autograph.tracing.tree import BUILTIN_CONTAINERS, NodeDef, declares_fields, is_wrapper
from autograph.tracing.weak import WeakScalar


class Leaves:
    """What trace types are unflattened from."""

    def __init__(self, tensors: Iterable[Any], outside: Sequence[Any] = ()) -> None:
        self.tensors = iter(tensors)
        self.outside = outside
        self.made: list[Any] = []  # The mutable containers so far, in the order in which flattening met them.

    def take(self, count: int) -> list[Any]:
        return [next(self.tensors) for _ in range(count)]


class TraceType:
    """A value without its tensors. Equal trace types describe values that differ only in those."""

    def unflatten(self, leaves: Leaves) -> Any:
        """A value of this trace type."""
        raise NotImplementedError

    def children(self, label: str) -> Iterator[tuple[str, TraceType]]:
        """The trace types inside this one in order, each with its access path if this one's is `label`."""
        return iter(())

    def walk(self, label: str) -> Iterator[tuple[str, TraceType]]:
        """This trace type, then all those inside it."""
        yield label, self
        for inner_label, child in self.children(label):
            yield from child.walk(inner_label)


@dataclass(frozen=True)
class Leaf(TraceType):
    """A tensor, or with `weak`, a Python number that travels as one."""

    weak: bool = False

    def unflatten(self, leaves: Leaves) -> Any:
        tensor = next(leaves.tensors)
        if isinstance(tensor, ArrayValue):  # The graph has handed on an argument.
            return tensor._as_tensor()
        if not self.weak or not isinstance(tensor, (EagerTensor, GraphTensor)):
            return tensor
        return tensor._array.item() if isinstance(tensor, EagerTensor) else WeakScalar(tensor._value)

    def __str__(self) -> str:
        return "a number that depends on a tensor" if self.weak else "a tensor"


@dataclass(frozen=True)
class ArrayLeaf(Leaf):
    """An array that is passed by value."""

    def unflatten(self, leaves: Leaves) -> Any:
        tensor = next(leaves.tensors)
        is_plain = isinstance(tensor, (EagerTensor, GraphTensor)) and not isinstance(tensor, ArrayValue)
        return ArrayValue.of(tensor) if is_plain else tensor

    def __str__(self) -> str:
        return "an array"


TENSOR, NUMBER, ARRAY = Leaf(), Leaf(weak=True), ArrayLeaf()
NUMBER_DTYPES = {int: dtypes.int64, float: dtypes.float64, complex: dtypes.complex128}


@dataclass(frozen=True)
class Literal(TraceType):
    """An object that is the same for every call."""

    key: Hashable
    value: Any = field(compare=False)

    @classmethod
    def of(cls, value: Any) -> Literal:
        return cls(key_of(value), value)

    def unflatten(self, leaves: Leaves) -> Any:
        return self.value

    def __str__(self) -> str:
        return f"{self.value!r:.60}"


class Identity(TraceType):
    """One particular object, which the trace type does not keep alive if Python lets it choose."""

    def __init__(self, value: Any) -> None:
        self.get = reference(value)
        self._id = id(value)
        self._kind = type(value).__name__

    def unflatten(self, leaves: Leaves) -> Any:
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
class Outside(TraceType):
    """An object that is older than the call, which each call finds for itself."""

    position: int

    def unflatten(self, leaves: Leaves) -> Any:
        return leaves.outside[self.position]


@dataclass(frozen=True)
class Alias(TraceType):
    """A container that was met before in the same value."""

    position: int

    def unflatten(self, leaves: Leaves) -> Any:
        return leaves.made[self.position]

    def __str__(self) -> str:
        return "the same object as an earlier argument"


@dataclass(frozen=True)
class Sink(TraceType):
    """A list that is only appended to, so that what it holds does not matter."""

    def unflatten(self, leaves: Leaves) -> Any:
        leaves.made.append([])
        return leaves.made[-1]

    def __str__(self) -> str:
        return "a list"


@dataclass(frozen=True)
class Recomposed(TraceType):
    """A Composite, such as a TensorArray or a dataset."""

    kind: type
    layout: Hashable
    count: int
    model: Composite = field(compare=False)

    def unflatten(self, leaves: Leaves) -> Any:
        tensors = leaves.take(self.count)  # In a ConcreteFunction's signature they are specs, which no Composite holds.
        return self.model._recompose(
            [x if isinstance(x, Tensor) else GraphTensor(Value(x.dtype, x._shape)) for x in tensors]
        )

    def children(self, label: str) -> Iterator[tuple[str, TraceType]]:
        return ((label, TENSOR) for _ in range(self.count))

    def __str__(self) -> str:
        return f"a {self.kind.__name__}"


@dataclass(frozen=True)
class Container(TraceType):
    """A tuple, list, dict or deque, or an object with attributes. A dict's items are sorted by key."""

    node_def: NodeDef
    items: tuple[TraceType, ...]
    keys: tuple[Literal, ...] = ()
    attributes: tuple[tuple[str, TraceType], ...] = ()
    order: tuple[int, ...] = field(default=(), compare=False)  # Of `keys`, as they were inserted.

    @property
    def kind(self) -> type:
        return self.node_def.kind

    def unflatten(self, leaves: Leaves) -> Any:
        node_def = self.node_def
        if _has_no_identity(node_def.kind):
            return node_def.new([item.unflatten(leaves) for item in self.items])
        leaves.made.append(made := node_def.new())
        items = [item.unflatten(leaves) for item in self.items]
        if self.keys:
            node_def.add_entries(made, [(self.keys[position].value, items[position]) for position in self.order])
        elif items:
            node_def.add_items(made, items)
        for name, trace_type in self.attributes:
            set_field(made, name, trace_type.unflatten(leaves))
        return made

    def children(self, label: str) -> Iterator[tuple[str, TraceType]]:
        fields = getattr(self.kind, "_fields", None) if issubclass(self.kind, tuple) else None
        for position, item in enumerate(self.items):
            key = self.keys[position].value if self.keys else position
            yield f"{label}.{fields[position]}" if fields else f"{label}[{key!r}]", item
        yield from ((f"{label}.{name}", trace_type) for name, trace_type in self.attributes)

    def outline(self) -> Hashable:
        """All that the trace type says of the container itself, leaving out what is inside."""
        return self.node_def, len(self.items), self.keys, tuple(name for name, _ in self.attributes)

    def __str__(self) -> str:
        if self.keys:
            return f"a {self.kind.__name__} with the keys {[key.value for key in self.keys]!r:.60}"
        return f"a {self.kind.__name__}" + ("" if self.attributes else f" of length {len(self.items)}")


def _has_no_identity(kind: type) -> bool:
    """Whether a container cannot change, so that it does not matter if two of them are the same object."""
    return issubclass(kind, tuple) or is_wrapper(kind)


def is_structure(kind: type) -> bool:
    """Whether a class's instances are data, to be looked into and copied, and not objects with an identity."""
    if issubclass(kind, tuple):
        return kind is tuple or hasattr(kind, "_fields")
    if getattr(kind, "_holds_places", False):
        return False
    return declares_fields(kind) or issubclass(kind, BUILTIN_CONTAINERS) or is_wrapper(kind)


class CallFlattener:
    """Flattens what enters or leaves a call. Subclasses say what becomes of whatever is not a structure."""

    def __init__(self) -> None:
        self.tensors: list[Any] = []
        self.general: dict[int, Shape] = {}  # By position, the shapes that Composites want their tensors traced for.
        self.containers: list[Any] = []  # The mutable ones.
        self.orders: list[tuple[int, ...]] = []  # Those of the dicts that have several keys.
        self._positions: dict[int, int] = {}

    def flatten(self, value: Any) -> TraceType:
        """The trace type of a value. Its tensors are appended to `tensors`."""
        if id(value) in self._positions:
            return Alias(self._positions[id(value)])
        if (trace_type := self.special(value)) is not None:
            return trace_type
        if isinstance(value, Tensor):
            return self.leaf(value)
        if isinstance(value, Composite):
            outline, tensors = value._decompose()
            self.general.update(enumerate(value._general_shapes(tensors), len(self.tensors)))
            self.tensors += tensors
            return Recomposed(type(value), outline, len(tensors), value._skeleton())
        if is_structure(type(value)):
            return self.container(value)
        return Literal.of(value) if is_plain(value) else self.other(value)

    def special(self, value: Any) -> TraceType | None:
        """The trace type of a value for which the usual rules do not hold."""
        return None

    def other(self, value: Any) -> TraceType:
        """The trace type of an object that is neither a tensor, a structure nor a plain value."""
        return Identity(value)

    def leaf(self, tensor: Any) -> TraceType:
        self.tensors.append(tensor)
        return (
            NUMBER
            if isinstance(tensor, WeakScalar)
            else ARRAY
            if isinstance(tensor, (ArrayValue, ArraySpec))
            else TENSOR
        )

    def tensor_types(self) -> list[Type]:
        """The types of the inputs that would stand for `tensors`."""
        return [Type(each.dtype, self.general.get(at, each._shape)) for at, each in enumerate(self.tensors)]

    def remember(self, container: Any) -> None:
        self._positions[id(container)] = len(self.containers)
        self.containers.append(container)

    def container(self, value: Any) -> Container:
        node_def = NodeDef.of(value)
        if _has_no_identity(node_def.kind):
            return Container(node_def, tuple(map(self.flatten, node_def.items(value))))
        self.remember(value)
        keys: tuple[Literal, ...] = ()
        order: tuple[int, ...] = ()
        if issubclass(node_def.kind, dict):
            entries, order = self._sorted(list(node_def.entries(value)), node_def.kind)
            keys, items = tuple([Literal.of(key) for key, _ in entries]), [item for _, item in entries]
        else:
            items = list(node_def.items(value))
        trace_types = tuple(map(self.flatten, items))
        named = tuple([(name, self.flatten(item)) for name, item in node_def.attributes(value).items()])
        return Container(node_def, trace_types, keys, named, order)

    def _sorted(self, inserted: list[tuple[Any, Any]], kind: type) -> tuple[list[tuple[Any, Any]], tuple[int, ...]]:
        """A dict's entries by key, unless their order is part of its value, and where each has gone."""
        entries = inserted
        if not issubclass(kind, collections.OrderedDict):
            with contextlib.suppress(TypeError):
                entries = sorted(inserted, key=operator.itemgetter(0))
        positions = {id(entry): position for position, entry in enumerate(entries)}
        order = tuple([positions[id(entry)] for entry in inserted])
        if len(order) > 1:
            self.orders.append(order)
        return entries, order


def first_difference(old: TraceType, new: TraceType, label: str) -> tuple[str, TraceType, TraceType] | None:
    """The first place where two trace types differ, with what each has there."""
    for (path, before), (_, after) in zip(old.walk(label), new.walk(label)):
        if isinstance(before, Container) and isinstance(after, Container):
            if before.outline() != after.outline():
                return path, before, after
        elif before != after:
            return path, before, after
    return None
