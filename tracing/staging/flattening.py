"""Flattening Python values into tensors on the way into a join, and rebuilding them on the way out."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes
from autograph.runtime.graph import Graph, Type
from autograph.tracing.composite import Composite
from autograph.tracing.context import is_tracing, state
from autograph.tracing.errors import StagingError
from autograph.tracing.operands import ChosenArray, has_dynamic_length
from autograph.tracing.places import ABSENT, Place
from autograph.tracing.staging import closures, dynamic_lists, orders, text
from autograph.tracing.staging.abstract_values import (
    CYCLE,
    DEPTH,
    NOTHING,
    AbstractValue,
    Array,
    Compound,
    Conflict,
    Constant,
    Empty,
    Number,
    Structure,
    Union,
    cycle_error,
    join,
)
from autograph.tracing.staging.alternatives import Missing, OneOf, Unusable, split
from autograph.tracing.staging.path_conditions import any_of, negation
from autograph.tracing.staging.structures import Carried, flatten_node, is_atomic
from autograph.tracing.tensor import GraphTensor, Tensor, TensorLike
from autograph.tracing.tensor_shape import TensorShape, is_measured, is_whole
from autograph.tracing.tree import Key, NodeDef
from autograph.tracing.weak import LENGTH_BITS, WIDEST, WeakScalar, bits_of, note_constant, weak

_DEEPEST = 40
_OF_UNKNOWN_RANK = NodeDef(TensorShape, "one vector of sizes")


class Flattener:
    """Finds the abstract values of what one path leaves at a join, and turns those values into tensors.

    It knows what was there before the branch or loop, and how the path left Python's state. By default nothing was
    there before, but objects with no tensor inside count as old, and are not copied.
    """

    is_for_a_list = False
    """Whether the values become items of a dynamic list."""
    leaves_the_call = False
    """Whether they are what a function returns or stores."""

    def __init__(
        self,
        outer: Graph | None = None,
        is_old: Callable[[Any], bool] | None = None,
        changes: Mapping[Place, Any] | None = None,
        in_loop: bool = False,
    ) -> None:
        self.changes = changes or {}
        self.opened: list[tuple[AbstractValue, Any]] = []
        """The mutable objects that were flattened, and so will come out as copies."""
        self.originals: list[tuple[int, Any]] = []
        """The memory of the arrays that were flattened, each with the id of its abstract value."""
        self._outer = outer
        self._is_old = is_old or _is_inert
        self._in_loop = in_loop
        self._ancestors: list[int] = []

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Make the places hold what this path left in them, for a while."""
        saved = {place: place.read() for place in self.changes}
        try:
            for place, value in self.changes.items():
                place.write(value)
            yield
        finally:
            for place, value in saved.items():
                place.write(value)

    def describe(self, value: Any) -> AbstractValue:
        """The least abstract value that covers a value."""
        kind = type(value)
        if value is NOTHING:
            return Empty()
        if kind is orders.Keys:
            return value.abstract()
        if kind is Unusable:
            # A host call's result is only that of one path.
            return Conflict("", "", "", Unusable(value._staging_error))
        is_in_branch = self._outer is not None and not self._in_loop
        if kind in closures.KINDS and is_in_branch and not (self._is_old(value) or id(value) in self._ancestors):
            abstract = self._inside(value)  # Unless it holds tensors, it can go on being itself.
            return abstract if abstract and abstract.types() else Constant(value)
        if kind is Missing or (is_atomic(value) and not text.has_fields(value)):
            return Constant(value, self._open)
        if isinstance(value, (Tensor, Composite)):
            tensors = [value] if isinstance(value, Tensor) else value._decompose()[1]
            is_old = self._outer is not None and all(map(self._is_outer, tensors))
        elif kind in (OneOf, TensorShape):
            is_old = self._outer is not None and self._is_old(value)
        else:
            is_old = isinstance(value, (TensorLike, np.ndarray)) or self._is_old(value)
        if is_old:
            return Constant(value, self._open_later)
        if id(value) in self._ancestors or len(self._ancestors) >= _DEEPEST:
            aspect = CYCLE if id(value) in self._ancestors else DEPTH
            return Conflict(f"a {kind.__name__}", "", aspect) if self._outer or is_staged(value) else Constant(value)
        if abstract := self._open(value):
            return abstract
        if self._in_loop:  # Tracing the body again would make yet another.
            return Conflict("one object", f"a new {kind.__name__}", "value")
        return Constant(value)

    def is_older(self, thing: Any) -> bool:
        """Whether an object was there before the branch or loop, if there is one."""
        return self._outer is not None and self._is_old(thing)

    def _is_outer(self, tensor: Tensor) -> bool:
        assert self._outer is not None
        return not isinstance(tensor, GraphTensor) or self._outer.sees(tensor._value)

    def _open_later(self, value: Any) -> AbstractValue | None:
        if isinstance(value, (TensorLike, Composite)):
            return self._open(value)
        with self.applied():
            return self._open(value)

    def _open(self, value: Any) -> AbstractValue | None:
        """The abstract value that carries a value as tensors, if there is one."""
        if state.numpy and isinstance(value, (np.ndarray, np.generic)):
            return state.numpy.abstract(value)
        if issubclass(type(value), (Carried, Tensor)) and hasattr(type(value), "_abstract"):
            return value._abstract(self)
        if isinstance(value, (np.bool_, np.integer, np.inexact)):
            value = value.item()
        if isinstance(value, WeakScalar) or type(value) in (bool, int, float, complex):
            return self._number(value)
        if isinstance(value, TensorLike):
            return Array(Type(value.dtype, value._shape), firm=type(value) is not ChosenArray)
        if isinstance(value, np.ndarray):
            known = dtypes.FROM_NUMPY.get(value.dtype)
            return Array(Type(known, value.shape), firm=False) if known and known is not dtypes.string else None
        if isinstance(value, Composite):
            return Compound.of(value)
        if type(value) is TensorShape:
            return self._shape(value)
        return None if type(value) in closures.KINDS else self._inside(value)

    def _inside(self, value: Any) -> AbstractValue | None:
        self._ancestors.append(id(value))
        try:
            if type(value) is OneOf:
                return self._joined(option for _, option in value._choices)
            if has_dynamic_length(value):
                return None if isinstance(value, collections.deque) else dynamic_lists.ListType.of(value, self)
            if type(value) is Missing or (parts := _flatten_node(value)) is None:
                return None
            node_def, fields = parts
            abstracts = {key: self.describe(field) for key, field in fields.items()}
            if isinstance(value, dict):
                keys = orders.KeyOrder(value).read()
                node_def = node_def._replace(order=(keys.order, tuple(keys.stamps)))
                if keys.stamps:
                    abstracts["item", orders.MARK] = self._inside(keys.stamps) or Empty()
            return Structure(node_def, abstracts)
        finally:
            self._ancestors.pop()

    def _joined(self, values: Iterable[Any]) -> AbstractValue:
        abstract: AbstractValue = Empty()
        for value in values:
            abstract = join(abstract, self.describe(value))
        return abstract

    def _shape(self, shape: TensorShape) -> AbstractValue | None:
        """A shape's abstract value. Its sizes are not measured yet, since those ops belong at the end of the path."""
        if not is_whole(shape):
            return None
        if shape._sizes is None:
            return Structure(_OF_UNKNOWN_RANK, {("item", 0): Array(Type(dtypes.int64, (None,)))})
        size = Number(dtypes.int64, LENGTH_BITS)
        sizes = [size if known is None else self.describe(known) for known in shape._sizes]
        return Structure(NodeDef(TensorShape), {("item", axis): abstract for axis, abstract in enumerate(sizes)})

    def _number(self, value: Any) -> AbstractValue | None:
        kind = value._python_type if isinstance(value, WeakScalar) else type(value)
        if kind is not int:
            return (
                Number(dtypes.bool, 1)
                if kind is bool
                else Number(dtypes.complex128 if kind is complex else dtypes.float64)
            )
        if bits_of(value) > WIDEST:
            return None
        if type(value) is int:
            note_constant(value)
        # In a loop the bound would grow by a little on every trace.
        return Number(dtypes.int64, WIDEST if self._in_loop else bits_of(value))

    def flatten(self, abstract: AbstractValue, value: Any) -> list[Tensor]:
        """The tensors that carry a value, laid out for an abstract value that covers it."""
        if isinstance(abstract, (Constant, Conflict)):
            return []
        if value is NOTHING:
            return abstract.filler()
        if type(value) is not OneOf:
            return abstract.flatten(value, self)
        is_total = not any(part.may_fail for part in abstract.walk())
        if is_total and isinstance(abstract, Union) and all(type(option) is not OneOf for _, option in value._choices):
            positions = {abstract.position(self.describe(option)) for _, option in value._choices}
            if len(positions) == len(value._choices):
                return abstract.flatten_choices(value._choices, self)
        return list(split(value, lambda option: tuple(self.flatten(abstract, option)), keep_missing=True))

    def fields(self, value: Any, abstract: Structure) -> dict[Key, Any]:
        """The fields of a value that is being flattened."""
        if abstract.node_def.is_mutable:
            self.opened.append((abstract, value))
        parts = _flatten_node(value)
        assert parts is not None
        return parts[1]


def _flatten_node(value: Any) -> tuple[NodeDef, dict[Key, Any]] | None:
    if type(value) in closures.KINDS:
        return closures.flatten_node(value)
    if type(value) is TensorShape:
        if value._sizes is None:
            return _OF_UNKNOWN_RANK, {("item", 0): value._operand()}
        return NodeDef(TensorShape), {("item", axis): size for axis, size in enumerate(value)}
    return text.flatten_node(value) if text.has_fields(value) else flatten_node(value)


def _unflatten(node_def: NodeDef, fields: dict[Key, Any]) -> Any:
    if node_def.kind in closures.KINDS:
        return closures.unflatten(node_def, fields)
    if node_def == _OF_UNKNOWN_RANK:
        return TensorShape._of_vector(*fields.values())
    return text.unflatten(node_def, fields) if node_def.kind is str else node_def.unflatten(fields)


def _is_inert(value: Any) -> bool:
    return not isinstance(value, (list, tuple, dict, BaseException)) and not is_staged(value)


def is_staged(value: Any, kinds: tuple[type, ...] = (GraphTensor,), shapes: bool = True) -> bool:
    """Whether a value holds anything known only at run time: an instance of `kinds`, or the result of a join."""
    pending, seen = [value], set()
    for each in pending:
        kind = type(each)
        if kind in (int, float, bool) or id(each) in seen:
            continue
        seen.add(id(each))
        if (
            issubclass(kind, (*kinds, OneOf, dynamic_lists.DynamicList, Unusable, Carried))
            or text.has_fields(each)
            or (shapes and is_measured(each))
        ):
            return True
        if isinstance(each, Composite):
            pending += each._decompose()[1]
        elif parts := flatten_node(each):
            pending += parts[1].values()
    return False


class Unflattener:
    """Rebuilds values from abstract values and tensors: graph tensors while tracing, and eager ones after a run."""

    is_for_a_list = False
    """Whether the values are items of a dynamic list."""

    def __init__(
        self,
        tensors: Iterable[Tensor],
        make_error: Callable[[Conflict], StagingError] | None = None,
        outside: Sequence[Any] = (),
    ) -> None:
        self.make_error = make_error
        self.outside = outside
        """The objects that are older than the call."""
        self.made: list[tuple[AbstractValue, Any]] = []
        """The mutable objects that were built."""
        self.copies: dict[int, Any] = {}
        """The memory of the arrays that were built, by the ids of their abstract values."""
        self.unfinished: dict[int, Any] = {}
        """The objects that are being built, and that their own fields refer to."""
        self._tensors = iter(tensors)
        self._may_be_absent = False

    def take(self) -> Tensor:
        """The next tensor."""
        return next(self._tensors)

    def for_place(self, abstract: AbstractValue) -> Any:
        """A value for a place or a field, which is ABSENT if there is to be none."""
        previous, self._may_be_absent = self._may_be_absent, True
        try:
            return abstract.rebuild(self)
        finally:
            self._may_be_absent = previous

    def missing(self, missing: Missing) -> Any:
        """What stands for a value that does not exist."""
        if self._may_be_absent:
            return ABSENT
        raise missing.error

    def build(self, abstract: Structure) -> Any:
        """A container, an object or a string, from its fields."""
        previous, is_sequence = self._may_be_absent, not issubclass(abstract.node_def.kind, dict)
        fields = {}
        for key, field in abstract.fields.items():
            self._may_be_absent = not (is_sequence and key[0] == "item")
            fields[key] = field.rebuild(self)
        self._may_be_absent = previous
        made = _unflatten(abstract.node_def, fields)
        orders.settle(made)
        if hasattr(type(made), "_after_the_run") and not is_tracing():
            return made._after_the_run()
        if abstract.node_def.is_mutable:
            self.made.append((abstract, made))
        return made

    def choose(self, abstract: Union) -> Any:
        """A OneOf while tracing, and after a run the alternative that it took."""
        flags = [self.take() for _ in abstract.options[1:]]
        if is_tracing():
            conditions = [weak(flag) for flag in flags]
            values = [
                option.value if isinstance(option, Constant) else option.rebuild(self) for option in abstract.options
            ]
            return OneOf(list(zip([*conditions, negation(any_of(conditions))], values)))
        chosen, result = [*map(bool, flags), True].index(True), None
        for position, option in enumerate(abstract.options):
            if position == chosen:
                result = option.rebuild(self)
            else:
                for _ in option.types():
                    self.take()
        return result

    def unusable(self, conflict: Conflict) -> Unusable:
        """What stands for values that could not be joined."""
        assert self.make_error is not None
        return Unusable(cycle_error(conflict) or self.make_error(conflict))
