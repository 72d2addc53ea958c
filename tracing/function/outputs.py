"""The outputs of a call: its result, and its side effects on objects that are older than it.

The trace makes both from graph tensors. Their structure is kept, and filled in again after every run.
"""

from __future__ import annotations

import collections
import operator
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.runtime.graph import Value
from autograph.tracing.composite import Composite
from autograph.tracing.concrete.operations import Output
from autograph.tracing.context import current_trace, is_tracing, state
from autograph.tracing.errors import UnstageableError, explain
from autograph.tracing.function.results import Boundary, becomes_a_tensor, made_from_float64, returned
from autograph.tracing.function.trace_types import (
    NUMBER,
    CallFlattener,
    Leaves,
    Literal,
    Outside,
    TraceType,
    is_structure,
)
from autograph.tracing.function.values import is_joined, is_plain
from autograph.tracing.operands import ChosenArray, as_tensor
from autograph.tracing.places import ABSENT, Contents, Item, Local, Place, Snapshot
from autograph.tracing.places.foreign import is_foreign
from autograph.tracing.places.ownership import holds_places
from autograph.tracing.specs import TensorSpec
from autograph.tracing.staging import abstract_values, defaults, orders, provenance
from autograph.tracing.staging.packing import OutputSpec, is_staged, pack
from autograph.tracing.staging.structures import flatten_node
from autograph.tracing.tensor import EagerTensor, GraphTensor
from autograph.tracing.weak import WeakScalar


@dataclass(frozen=True)
class Joined(TraceType):
    """A value whose very kind the run decides: None or a tensor, say, or a list of any length."""

    spec: OutputSpec = field(compare=False)
    count: int
    floats: DType | None  # If its numbers are to become tensors, the dtype of the floats.

    @property
    def flag_if_present(self) -> bool | None:
        """For a tensor that may be None, which travels as a flag and a tensor, the flag's value when it is there."""
        match self.spec.abstract:
            case abstract_values.Union(options=[abstract_values.Array(), abstract_values.Constant(value=None)]):
                return True
            case abstract_values.Union(options=[abstract_values.Constant(value=None), abstract_values.Array()]):
                return False
        return None

    def unflatten(self, leaves: Leaves) -> Any:
        tensors = leaves.take(self.count)
        if any(isinstance(tensor, (Output, TensorSpec)) for tensor in tensors):
            # A ConcreteFunction is describing its result.
            return tuple(tensors) if self.flag_if_present is None else tensors[1]
        if is_tracing():
            return self.spec.rebuild(tensors, True, leaves.outside)
        value = self.spec(tensors, True, leaves.outside)
        if self.floats is None or value is ABSENT:
            return value
        outputs = OutputFlattener(lambda thing: not is_structure(type(thing)), leaves.outside, floats=self.floats)
        return outputs.result(value).unflatten(Leaves(outputs.tensors, outputs.outside))


@dataclass(frozen=True)
class Copied(TraceType):
    """A set or an array that the call made. Each call gets a copy of its own."""

    model: Any

    def unflatten(self, leaves: Leaves) -> Any:
        leaves.made.append(self.model.copy())
        return leaves.made[-1]


@dataclass(frozen=True)
class Succeeded(TraceType):
    """An object that serves only in a trace, as a dataset's iterator does, and says what takes its place afterwards."""

    inside: TraceType

    def unflatten(self, leaves: Leaves) -> Any:
        position, made = len(leaves.made), self.inside.unflatten(leaves)
        if not is_tracing():
            leaves.made[position] = made._after_the_run()
        return leaves.made[position]

    def children(self, label: str) -> Iterator[tuple[str, TraceType]]:
        yield label, self.inside


@dataclass(frozen=True)
class Cell(TraceType):
    """A variable of the call's that a closure keeps."""

    contents: TraceType

    def unflatten(self, leaves: Leaves) -> Any:
        leaves.made.append(cell := types.CellType())
        if (value := self.contents.unflatten(leaves)) is not ABSENT:
            cell.cell_contents = value
        return cell


@dataclass(frozen=True)
class Closure(TraceType):
    """A function that the call defined."""

    model: types.FunctionType  # Without its closure, which holds graph tensors.
    inside: TraceType  # Its cells and its defaults.

    def unflatten(self, leaves: Leaves) -> Any:
        cells, positional, keyword = self.inside.unflatten(leaves)
        made = _function_like(self.model, cells)
        made.__defaults__, made.__kwdefaults__ = positional, keyword
        return made


def _function_like(model: types.FunctionType, cells: tuple[types.CellType, ...]) -> types.FunctionType:
    made = types.FunctionType(model.__code__, model.__globals__, model.__name__, None, cells)
    made.__qualname__, made.__doc__ = model.__qualname__, model.__doc__
    vars(made).update(vars(model))
    return made


class SideEffect(NamedTuple):
    """One write that a call makes to an older object."""

    kind: type[Place]
    holder: Outside
    key: Any
    value: TraceType
    appends: bool = False
    label: str = ""
    outputs: range = range(0)  # The positions of its tensors among the graph's outputs.
    is_optional: bool = False  # Whether a flag before those tensors may say that the place is to keep its object.

    def prepare(self, leaves: Leaves) -> Callable[[], None]:
        """Build the value, which may fail, and give a function that stores it, which cannot."""
        is_kept = self.is_optional and NUMBER.unflatten(leaves)
        holder, value = self.holder.unflatten(leaves), self.value.unflatten(leaves)
        if is_kept is True:
            return lambda: None
        if is_tracing():
            current_trace().known_writes.add((id(holder), self.key))
            if self.is_optional:
                value = provenance.either(is_kept, self.kind(holder, self.key).read(), value)
        if self.appends:
            base: Any = list if isinstance(holder, list) else collections.deque
            return lambda: base.extend(holder, value)
        return lambda: _store(self.kind(holder, self.key), value)


def _store(place: Place, value: Any) -> None:
    place.write(value)
    defaults.overlay(place)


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


class OutputFlattener(CallFlattener):
    """Flattens a trace's result, and then its side effects. Their tensors become the graph's outputs."""

    def __init__(
        self,
        is_old: Callable[[Any], bool],
        copies: Sequence[Any],
        boundary: Boundary = Boundary.OUTER,
        floats: DType = dtypes.float32,
    ) -> None:
        super().__init__()
        self.boundaries = set(Boundary)  # Those at which the result would have the same trace type.
        self.outside = list(copies)  # The trace's copies of the arguments' containers come first.
        self.repeatable = True  # Whether all that the call made can be made again.
        self.keeps_objects = False  # Whether a join may give one particular object, and not each call's own.
        self.overwritten: set[Place] = set()  # The places that every run replaces, whatever they held.
        self.rewritten: list[Place] = []  # The lists that were changed in other ways than by appending.
        self._is_old = is_old
        self._outside = {id(thing): position for position, thing in enumerate(copies)}
        self._boundary, self._floats = boundary, floats
        self._in_result = False
        self._from_float64: set[Value] | None = None

    def sibling(self) -> OutputFlattener:
        """A flattener for another way in which the call can end. Each call finds the older objects for both."""
        other = OutputFlattener(self._is_old, ())
        other.outside, other._outside = self.outside, self._outside
        return other

    def result(self, value: Any) -> TraceType:
        """The trace type of a result."""
        self._in_result = True
        trace_type = self.flatten(value)
        self._in_result = False
        for container in self.containers if Boundary.INNER not in self.boundaries else ():
            if is_structure(type(container)):  # What is stored is not converted, so it needs a container of its own.
                del self._positions[id(container)]
        return trace_type

    def writes(self, changes: Mapping[Place, Any], snapshot: Snapshot) -> Iterator[SideEffect]:
        """The writes that bring about the changes."""
        flags = self._kept(changes, snapshot)
        for place, value in changes.items():
            self.tensors += [flags[place]] if place in flags else []
            start, appends = len(self.tensors), False
            if isinstance(place, Contents) and isinstance(value, tuple):
                old = snapshot.recorded(place)
                appends = len(value) > len(old) and all(map(operator.is_, old, value))
                value = value[len(old) :] if appends else value
                self.rewritten += [] if appends else [place]
            trace_type = Literal(None, value) if isinstance(value, frozenset) else self.flatten(value)
            if place not in flags and not is_joined(value) and not any(map(_comes_from_a_join, self.tensors[start:])):
                self.overwritten.add(place)
            yield SideEffect(
                type(place),
                self.old(place.holder),
                place.key,
                trace_type,
                appends,
                place.label,
                range(start, len(self.tensors)),
                place in flags,
            )

    def _kept(self, changes: Mapping[Place, Any], snapshot: Snapshot) -> dict[Place, Any]:
        """The flags of the places that some runs have not rebound."""
        return {
            place: as_tensor(known.condition)
            for place, value in changes.items()
            if (known := provenance.of(value)) and known.original is snapshot.recorded(place)
        }

    def old(self, thing: Any) -> Outside:
        """The trace type of an object that each call is to find for itself."""
        if id(thing) not in self._outside:
            self._outside[id(thing)] = len(self.outside)
            self.outside.append(thing)
        return Outside(self._outside[id(thing)])

    def special(self, value: Any) -> TraceType | None:
        if (position := self._older_container(value)) is not None:
            return Outside(position)
        if is_joined(value) or (type(value) is ChosenArray and not self._in_result):
            converts = self._converts()
            tensors, spec = pack(value, converts, self._older_container)
            self.tensors += tensors
            self._from_float64 = None
            constants = (part.value for part in spec.abstract.walk() if isinstance(part, abstract_values.Constant))
            self.keeps_objects |= any(callable(each) or holds_places(type(each)) for each in constants)
            return Joined(spec, len(tensors), self._floats_for(tensors) if converts else None)
        if self._in_result:
            if isinstance(value, (EagerTensor, GraphTensor)) and not isinstance(value, WeakScalar):
                return self.leaf(value)
            if becomes_a_tensor(value) and self._converts():
                return self.leaf(returned(value, self._floats_for([value])))
            if is_structure(type(value)):
                return None
        if value is ABSENT or is_plain(value):
            return Literal(None, value)
        if isinstance(value, (GraphTensor, tuple, Composite)) and is_staged(value):
            return None  # It may be the substitute in a dynamic place, which is not the place's own value.
        return self.old(value) if isinstance(value, EagerTensor) or self._is_old(value) else None

    def _is_at(self, boundary: Boundary) -> bool:
        """Whether the call is made across this boundary. The result serves no call for which the answer differs."""
        self.boundaries &= {boundary} if boundary is self._boundary else set(Boundary) - {boundary}
        return boundary is self._boundary

    def _converts(self) -> bool:
        return self._in_result and not self._is_at(Boundary.INNER)

    def _older_container(self, value: Any) -> int | None:
        """The position in `outside` of a container that is to stay itself. A tuple is only a value."""
        if isinstance(value, tuple) or not (is_structure(type(value)) or provenance.is_kept_apart(value)):
            return None
        is_older = id(value) in self._outside or self._is_old(value)
        return (
            self.old(value).position if is_older and not (self._in_result and self._is_at(Boundary.CONCRETE)) else None
        )

    def _floats_for(self, numbers: Sequence[Any]) -> DType:
        """The dtype for the Python floats that some tensors carry."""
        values = [each._value for each in numbers if isinstance(each, GraphTensor) and each.dtype is dtypes.float64]
        if not values or state.graph is None:
            return self._floats
        if self._from_float64 is None:
            self._from_float64 = made_from_float64(state.graph)
        return self._floats if self._from_float64.isdisjoint(values) else dtypes.float64

    def other(self, value: Any) -> TraceType:
        in_result, self._in_result = self._in_result, False
        try:
            return self._made_by_the_call(value)
        finally:
            self._in_result = in_result

    def _made_by_the_call(self, value: Any) -> TraceType:
        if isinstance(value, (set, bytearray, np.ndarray)):
            self.remember(value)
            return Copied(value.copy())
        if isinstance(value, types.CellType):
            self.remember(value)
            return Cell(self.flatten(Local(value).read()))
        if isinstance(value, types.FunctionType) and value.__closure__:
            model = _function_like(value, tuple(types.CellType() for _ in value.__closure__))
            return Closure(model, self.flatten((value.__closure__, value.__defaults__, value.__kwdefaults__)))
        if isinstance(value, (types.CoroutineType, types.AsyncGeneratorType)):
            if isinstance(value, types.CoroutineType) and state.graph is not None and state.graph.parent is None:
                value.close()  # Or Python would warn that it was never awaited.
            self._note_single_use(
                "The function makes a coroutine that outlives the call.",
                "Its body would run after the trace has ended, on tensors that have no values.",
                "keep the tensor code in a function of its own that is not async.",
            )
        if isinstance(value, Iterator) and not hasattr(type(value), "_after_the_run"):
            self._note_iterator(value)
        if not isinstance(value, (BaseException, slice)) and flatten_node(value) is not None:
            trace_type = self.container(value)
            return Succeeded(trace_type) if hasattr(type(value), "_after_the_run") else trace_type
        if is_foreign(value):
            self._note_single_use(
                f"The function makes a {type(value).__name__} that outlives the call.",
                "It would be made once, while the function is traced, but each call needs one of its own.",
                "make it outside the function.",
            )
        return Literal(None, value)

    def _note_iterator(self, iterator: Any) -> None:
        """If its position is out of reach, it can serve a caller's trace, but cannot be made again after a run."""
        is_copied = iterator._cursor().polls_freely if hasattr(iterator, "_cursor") else holds_places(type(iterator))
        if not is_copied:
            self._note_single_use(
                "The function makes an iterator, such as a generator or a `zip`, that outlives the call.",
                "Python advanced it while tracing, and a graph cannot hand on how far it has got.",
                "make it outside the function, or use `iter` of a tf.data.Dataset, with its `zip` and `map`.",
            )

    def _note_single_use(self, summary: str, reason: str, fix: str) -> None:
        if state.graph is not None:
            self.repeatable = False
            if state.graph.parent is None:
                raise UnstageableError(explain(summary, reason, fix))


def _comes_from_a_join(tensor: Any) -> bool:
    # A branch that a tensor chooses may keep what the place held. A flag may be joined without an If.
    if tensor.dtype.is_bool or not isinstance(tensor, GraphTensor):
        return tensor.dtype.is_bool
    if (producer := tensor._value.producer) is None:  # An input of a loop's body starts as what the place held.
        return tensor._value.graph is not current_trace().graph
    return producer.op in (ops.branch, ops.loop, ops.call)
