"""What a call leaves behind: its result, and what it stored in objects that are older than it.

The trace makes both from graph tensors. Their layouts are kept, and filled in again after every run.
"""

from __future__ import annotations

import collections
import enum
import operator
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from runtime import ops
from tracing.composite import Composite
from tracing.concrete.operations import Output
from tracing.context import is_tracing
from tracing.function.layouts import Constant, Flattener, Layout, Outside, Parts, is_structure
from tracing.function.values import is_joined, is_plain
from tracing.operands import as_tensor
from tracing.places import ABSENT, Contents, Item, Local, Place, Snapshot
from tracing.places.ownership import holds_places
from tracing.specs import TensorSpec
from tracing.staging import defaults, forms, orders
from tracing.staging.packing import Realiser, is_staged, pack
from tracing.staging.structures import take_apart
from tracing.tensor import EagerTensor, GraphTensor, TensorLike

_BECOME_TENSORS = (bool, int, float, complex, str, bytes, np.ndarray, np.generic, TensorLike)


@dataclass(frozen=True)
class Joined(Layout):
    """A value whose very kind the run decides: None or a tensor, say, or a list of any length."""

    realise: Realiser = field(compare=False)
    count: int
    is_result: bool

    @property
    def flag_if_present(self) -> bool | None:
        """For a tensor that may be None, which travels as a flag and a tensor, the flag's value when it is there."""
        match self.realise.form:
            case forms.Union(options=[forms.Array(), forms.Constant(value=None)]):
                return True
            case forms.Union(options=[forms.Constant(value=None), forms.Array()]):
                return False
        return None

    def build(self, parts: Parts) -> Any:
        tensors = parts.take(self.count)
        if any(isinstance(tensor, (Output, TensorSpec)) for tensor in tensors):
            # A ConcreteFunction is describing its result.
            return tuple(tensors) if self.flag_if_present is None else tensors[1]
        if is_tracing():
            return self.realise.rebuild(tensors, for_place=True)
        value = self.realise(tensors, for_place=True)
        if not self.is_result or value is ABSENT:
            return value
        recipes = Recipes(lambda thing: not is_structure(type(thing)), ())
        return recipes.result(value).build(Parts(recipes.tensors, recipes.outside))


@dataclass(frozen=True)
class Copied(Layout):
    """A set or an array that the call made. Each call gets a copy of its own."""

    model: Any

    def build(self, parts: Parts) -> Any:
        parts.made.append(self.model.copy())
        return parts.made[-1]


@dataclass(frozen=True)
class Succeeded(Layout):
    """An object that serves only in a trace, as a dataset's iterator does, and says what takes its place afterwards."""

    inside: Layout

    def build(self, parts: Parts) -> Any:
        position, made = len(parts.made), self.inside.build(parts)
        if not is_tracing():
            parts.made[position] = made._after_the_run()
        return parts.made[position]

    def children(self, label: str) -> Iterator[tuple[str, Layout]]:
        yield label, self.inside


@dataclass(frozen=True)
class Cell(Layout):
    """A variable of the call's that a closure keeps."""

    contents: Layout

    def build(self, parts: Parts) -> Any:
        parts.made.append(cell := types.CellType())
        if (value := self.contents.build(parts)) is not ABSENT:
            cell.cell_contents = value
        return cell


@dataclass(frozen=True)
class Closure(Layout):
    """A function that the call defined."""

    model: types.FunctionType  # Without its closure, which holds graph tensors.
    inside: Layout  # Its cells and its defaults.

    def build(self, parts: Parts) -> Any:
        cells, positional, keyword = self.inside.build(parts)
        made = _function_like(self.model, cells)
        made.__defaults__, made.__kwdefaults__ = positional, keyword
        return made


def _function_like(model: types.FunctionType, cells: tuple[types.CellType, ...]) -> types.FunctionType:
    made = types.FunctionType(model.__code__, model.__globals__, model.__name__, None, cells)
    made.__qualname__, made.__doc__ = model.__qualname__, model.__doc__
    vars(made).update(vars(model))
    return made


class Write(NamedTuple):
    """One change that a call makes to an older object."""

    kind: type[Place]
    holder: Outside
    key: Any
    value: Layout
    appends: bool = False

    def prepare(self, parts: Parts) -> Callable[[], None]:
        """What makes the change. Building the value may fail, but that then cannot."""
        holder, value = self.holder.build(parts), self.value.build(parts)
        if self.appends:
            base: Any = list if isinstance(holder, list) else collections.deque
            return lambda: base.extend(holder, value)
        return lambda: _store(self.kind(holder, self.key), value)


def _store(place: Place, value: Any) -> None:
    place.write(value)
    defaults.cover(place)


class Order(Place):
    """The order of a dict's keys."""

    __slots__ = ()

    def read(self) -> tuple[Any, ...]:
        return tuple(
            (collections.OrderedDict if isinstance(self.holder, collections.OrderedDict) else dict).keys(self.holder)
        )

    def write(self, value: Any) -> None:
        for item in (Item(self.holder, key) for key in value):
            held = item.read()
            item.write(ABSENT)
            item.write(held)
        orders.settle(self.holder)


class Orders:
    """The orders of the dicts in a snapshot, which itself reports only the items that change."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._before = {Order(thing): Order(thing).read() for thing in snapshot.objects() if isinstance(thing, dict)}

    def changes(self) -> dict[Place, Any]:
        """The orders that adding and deleting the changed items would not give."""
        found: dict[Place, Any] = {}
        for place, before in self._before.items():
            now, kept = place.read(), [key for key in before if dict.__contains__(place.holder, key)]
            if list(now[: len(kept)]) != kept or orders.is_marked(place.holder):
                found[place] = now
        return found


class Recipes(Flattener):
    """Takes apart a trace's result, and then its writes. Their tensors become the graph's outputs."""

    def __init__(self, is_old: Callable[[Any], bool], copies: Sequence[Any]) -> None:
        super().__init__()
        self.outside = list(copies)  # The trace's copies of the arguments' containers come first.
        self.repeatable = True  # Whether all that the call made can be made again.
        self.keeps_objects = False  # Whether a join may give one particular object, and not each call's own.
        self.overwritten: set[Place] = set()  # The places that every run replaces, whatever they held.
        self.rewritten: list[Place] = []  # The lists that were changed in other ways than by appending.
        self._is_old = is_old
        self._outside = {id(thing): position for position, thing in enumerate(copies)}
        self._in_result = False

    def result(self, value: Any) -> Layout:
        """The layout of a result. Its structures are always copies, with tensors for their numbers."""
        self._in_result = True
        layout = self.flatten(value)
        self._in_result = False
        for container in self.containers:
            if is_structure(type(container)):
                del self._positions[id(container)]
        return layout

    def writes(self, changes: Mapping[Place, Any], snapshot: Snapshot) -> Iterator[Write]:
        """The writes that bring about the changes."""
        for place, value in changes.items():
            start, appends = len(self.tensors), False
            if isinstance(place, Contents) and isinstance(value, tuple):
                old = snapshot.recorded(place)
                appends = len(value) > len(old) and all(map(operator.is_, old, value))
                value = value[len(old) :] if appends else value
                self.rewritten += [] if appends else [place]
            layout = Constant(None, value) if isinstance(value, frozenset) else self.flatten(value)
            if not is_joined(value) and not any(map(_comes_from_a_join, self.tensors[start:])):
                self.overwritten.add(place)
            yield Write(type(place), self.old(place.holder), place.key, layout, appends)

    def old(self, thing: Any) -> Outside:
        """The layout of an object that each call is to find for itself."""
        if id(thing) not in self._outside:
            self._outside[id(thing)] = len(self.outside)
            self.outside.append(thing)
        return Outside(self._outside[id(thing)])

    def special(self, value: Any) -> Layout | None:
        if is_joined(value):
            tensors, realise = pack(value, read_variables=self._in_result)
            self.tensors += tensors
            constants = (part.value for part in realise.form.walk() if isinstance(part, forms.Constant))
            self.keeps_objects |= any(callable(each) or holds_places(type(each)) for each in constants)
            return Joined(realise, len(tensors), self._in_result)
        if self._in_result:
            if isinstance(value, _BECOME_TENSORS) and not isinstance(value, enum.Enum):
                return self.leaf(as_tensor(value))
            if is_structure(type(value)):
                return None
        if value is ABSENT or is_plain(value):
            return Constant(None, value)
        if isinstance(value, (GraphTensor, tuple, Composite)) and is_staged(value):
            return None  # It may be what a lifted place holds, which is not the place's own value.
        return self.old(value) if isinstance(value, EagerTensor) or self._is_old(value) else None

    def other(self, value: Any) -> Layout:
        in_result, self._in_result = self._in_result, False
        try:
            return self._made_by_the_call(value)
        finally:
            self._in_result = in_result

    def _made_by_the_call(self, value: Any) -> Layout:
        if isinstance(value, (set, bytearray, np.ndarray)):
            self.remember(value)
            return Copied(value.copy())
        if isinstance(value, types.CellType):
            self.remember(value)
            return Cell(self.flatten(Local(value).read()))
        if isinstance(value, types.FunctionType) and value.__closure__:
            model = _function_like(value, tuple(types.CellType() for _ in value.__closure__))
            return Closure(model, self.flatten((value.__closure__, value.__defaults__, value.__kwdefaults__)))
        if not isinstance(value, (BaseException, slice)) and take_apart(value) is not None:
            layout = self.container(value)
            return Succeeded(layout) if hasattr(type(value), "_after_the_run") else layout
        self.repeatable &= not isinstance(value, Iterator) or hasattr(value, "_cursor")
        return Constant(None, value)


def _comes_from_a_join(tensor: Any) -> bool:
    # A branch that a tensor chooses may keep what the place held. A flag may be joined without an If.
    producer = tensor._value.producer if isinstance(tensor, GraphTensor) else None
    return tensor.dtype.is_bool or (producer is not None and producer.op in (ops.branch, ops.loop, ops.call))
