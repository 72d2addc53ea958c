"""Abstract values: the types that Python values have where two paths of control flow join.

An abstract value describes a set of Python values, and the tensors that carry any of them through a graph. `join` gives
the least one that covers two others. A `Flattener` finds a value's abstract value and turns the value into tensors, and
`rebuild` makes a value from the results of an If or a While. Branches, loops, dynamic lists, staged `print` and
`raise`, and a function's results all work this way.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from autograph.runtime import dtypes, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.composite import Composite
from autograph.tracing.context import is_tracing, recording
from autograph.tracing.dispatch import value_of
from autograph.tracing.errors import MutationError, StagingError, explain
from autograph.tracing.operands import ChosenArray, as_tensor
from autograph.tracing.regions import placeholder, subgraph
from autograph.tracing.staging.alternatives import Missing, OneOf
from autograph.tracing.staging.provenance import is_kept_apart
from autograph.tracing.staging.structures import flatten_node, is_atomic
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.tree import Key, NodeDef
from autograph.tracing.weak import WIDEST, WeakScalar

if TYPE_CHECKING:
    from autograph.tracing.staging.flattening import Flattener, Unflattener


class _Nothing:
    def __repr__(self) -> str:
        return "<no value>"


NOTHING: Final[Any] = _Nothing()
"""The value of a dead variable, one that is not read before it is assigned again. It joins with anything."""

MOST_ALTERNATIVES = 64


class AbstractValue:
    """A set of Python values that one list of tensors can carry."""

    is_portable = True
    """Whether, its parts aside, it refers to nothing that belongs to one trace of a loop's body."""
    may_fail = False
    """Whether `flatten` may fail on an alternative that the run has not taken, whose tensors are fillers."""

    def types(self) -> list[Type]:
        """The types of the tensors that carry such a value."""
        return [each for part in self.parts() for each in part.types()]

    def parts(self) -> Sequence[AbstractValue]:
        """The abstract values directly inside this one."""
        return ()

    def with_parts(self, parts: Sequence[AbstractValue]) -> AbstractValue:
        """A copy of this abstract value with other parts."""
        return self

    def walk(self) -> Iterator[AbstractValue]:
        """This abstract value, and all those inside it."""
        yield self
        for part in self.parts():
            yield from part.walk()

    def merge(self, other: AbstractValue) -> AbstractValue | None:
        """The least abstract value, other than a union, that covers both. `join` tries both orders of the two."""
        return None

    def as_item(self) -> AbstractValue:
        """What carries such values as the items of a dynamic list, which may outlive whatever is older now."""
        return self.with_parts([part.as_item() for part in self.parts()]) if self.parts() else self

    def covers(self, constant: Any) -> bool:
        """Whether it can carry one particular value, though perhaps not all of its type."""
        return False

    def flatten(self, value: Any, flattener: Flattener) -> list[Tensor]:
        """The tensors for a value that this one covers. Call it through `Flattener.flatten`."""
        return []

    def rebuild(self, unflattener: Unflattener) -> Any:
        """Make a Python value from the unflattener's next tensors."""
        raise NotImplementedError

    def filler(self) -> list[Tensor]:
        """Tensors for a path on which the value is never read."""
        return [
            arrays.zeros([size or 0 for size in shape], dtype) if shape else arrays.zero(dtype)
            for dtype, shape in self.types()
        ]


@dataclasses.dataclass(frozen=True)
class Empty(AbstractValue):
    """The abstract value of NOTHING, and the bottom of the lattice."""

    def rebuild(self, unflattener: Unflattener) -> Any:
        return NOTHING


class Constant(AbstractValue):
    """One value that exists outside the branch or loop, and so needs no tensors. It widens only on meeting another."""

    _holds_places = True

    def __init__(self, value: Any, widen: Callable[[Any], AbstractValue | None] = lambda value: None) -> None:
        self.value = value
        self.widened = functools.cache(functools.partial(widen, value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and _same(self.value, other.value)

    def rebuild(self, unflattener: Unflattener) -> Any:
        return unflattener.missing(self.value) if type(self.value) is Missing else self.value

    def __str__(self) -> str:
        if isinstance(self.value, (FunctionType, MethodType, functools.partial)):
            return "a function"
        return "unbound" if type(self.value) is Missing else f"{self.value!r:.60}"


def _same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if type(first) is not type(second) or not (type(first) is Missing or is_atomic(first)):
        return False
    if isinstance(first, (float, complex, np.floating)):
        return repr(first) == repr(second)  # -0.0 differs from 0.0, and NaN is NaN.
    return type(first) is Missing or bool(first == second)


@dataclasses.dataclass(frozen=True)
class Number(AbstractValue):
    """A Python bool, int, float or complex. `bits` bounds an int as in `WeakScalar`."""

    dtype: DType
    bits: int = WIDEST

    def types(self) -> list[Type]:
        return [Type(self.dtype, ())]

    def as_item(self) -> AbstractValue:
        # An int loses its bound, since a list whose item type changed would have to be copied.
        return Number(self.dtype) if self.dtype.is_integer else self

    def merge(self, other: AbstractValue) -> AbstractValue | None:
        if not isinstance(other, Number):
            return None
        dtype = max(self.dtype, other.dtype, key=dtypes.kind_order)
        return Number(dtype, WIDEST if dtype in dtypes.INEXACT else max(self.bits, other.bits))

    def flatten(self, value: Any, flattener: Flattener) -> list[Tensor]:
        return [as_tensor(value.item() if isinstance(value, np.generic) else value, self.dtype)]

    def rebuild(self, unflattener: Unflattener) -> Any:
        tensor = unflattener.take()
        return WeakScalar(value_of(tensor), self.bits) if is_tracing() else tensor._array.item()

    def __str__(self) -> str:
        return f"a Python {type(self.dtype.as_numpy_dtype().item()).__name__}"


@dataclasses.dataclass(frozen=True)
class Array(AbstractValue):
    """A tensor or, unless `firm`, a NumPy array, which takes the dtype of a tensor that it meets, as in an op."""

    type: Type
    firm: bool = True

    def types(self) -> list[Type]:
        return [self.type]

    def merge(self, other: AbstractValue) -> AbstractValue | None:
        dtype, shape = self.type
        if isinstance(other, Number):
            fits = dtype is not dtypes.string and dtypes.kind_order(dtype) >= dtypes.kind_order(other.dtype)
            return Array(Type(dtype, shapes.join(shape, ())), self.firm) if fits else None
        if not isinstance(other, Array) or other.firm > self.firm or not (self.firm or type(other) is Array):
            return None
        adopts = self.firm > other.firm and dtypes.kind_order(dtype) == dtypes.kind_order(other.type.dtype)
        if dtype is not other.type.dtype and not adopts:
            return Conflict(str(self), str(other), "dtype")
        return Array(Type(dtype, shapes.join(shape, other.type.shape)), self.firm)

    def flatten(self, value: Any, flattener: Flattener) -> list[Tensor]:
        return [as_tensor(value, self.type.dtype)]

    def rebuild(self, unflattener: Unflattener) -> Any:
        tensor = unflattener.take()
        if self.firm:
            return tensor
        return ChosenArray(value_of(tensor)) if is_tracing() else np.array(tensor._array)

    def __str__(self) -> str:
        return self.type.dtype.name


@dataclasses.dataclass(frozen=True)
class Compound(AbstractValue):
    """A `Composite`, such as a TensorArray. Only the layout of the template is used, never its tensors."""

    kind: type
    layout: Hashable
    tensor_types: tuple[Type, ...]
    template: Composite = dataclasses.field(compare=False)

    @classmethod
    def of(cls, value: Composite) -> Compound:
        layout, tensors = value._decompose()
        return cls(type(value), layout, tuple(Type(tensor.dtype, tensor._shape) for tensor in tensors), value)

    def types(self) -> list[Type]:
        return list(self.tensor_types)

    def _aligned(self, other: Compound) -> Compound:
        with recording(subgraph()):  # Only the types matter here, so any nodes go to a graph that is dropped.
            value = self.template._recompose([placeholder(*each) for each in self.tensor_types])
            return Compound.of(value._align(other.template))

    def merge(self, other: AbstractValue) -> AbstractValue | None:
        if not isinstance(other, Compound) or other.kind is not self.kind:
            return None
        first, second = (self, other) if self.layout == other.layout else (self._aligned(other), other._aligned(self))
        pairs = list(zip(first.tensor_types, second.tensor_types))
        if first.layout != second.layout or any(a.dtype is not b.dtype for a, b in pairs):
            return None
        joined = tuple(Type(a.dtype, shapes.join(a.shape, b.shape)) for a, b in pairs)
        return dataclasses.replace(first, tensor_types=joined)

    def flatten(self, value: Any, flattener: Flattener) -> list[Tensor]:
        layout, tensors = value._decompose()
        return tensors if layout == self.layout else value._align(self.template)._decompose()[1]

    def rebuild(self, unflattener: Unflattener) -> Any:
        return self.template._recompose([unflattener.take() for _ in self.tensor_types])

    def __str__(self) -> str:
        return f"a {self.kind.__name__}"


@dataclasses.dataclass(frozen=True)
class Structure(AbstractValue):
    """A container or an object, which joins field by field and is rebuilt as a copy."""

    _holds_places = True

    node_def: NodeDef
    fields: dict[Key, AbstractValue]

    if TYPE_CHECKING:
        # `dynamic_lists` installs it.
        def _merge_lengths(self, other: Structure) -> AbstractValue | None: ...

    def parts(self) -> Sequence[AbstractValue]:
        return list(self.fields.values())

    def with_parts(self, parts: Sequence[AbstractValue]) -> AbstractValue:
        return type(self)(self.node_def, dict(zip(self.fields, parts)))

    def merge(self, other: AbstractValue) -> AbstractValue | None:
        if not isinstance(other, Structure) or other.node_def != self.node_def:
            return None
        if other.fields.keys() == self.fields.keys():
            return self.with_parts([join(abstract, other.fields[key]) for key, abstract in self.fields.items()])
        return self._merge_lengths(other)

    def flatten(self, value: Any, flattener: Flattener) -> list[Tensor]:
        fields = flattener.fields(value, self)
        return [tensor for key, abstract in self.fields.items() for tensor in flattener.flatten(abstract, fields[key])]

    def rebuild(self, unflattener: Unflattener) -> Any:
        return unflattener.build(self)

    def __str__(self) -> str:
        kind = self.node_def.kind
        return f"a {kind.__name__} of {len(self.fields)}" if kind in (list, tuple, dict) else f"a {kind.__name__}"


@dataclasses.dataclass(frozen=True)
class Union(AbstractValue):
    """Values that have nothing in common, such as None and a tensor. Flags say which it is; the last needs none."""

    _holds_places = True

    options: tuple[AbstractValue, ...]

    def parts(self) -> Sequence[AbstractValue]:
        return self.options

    def with_parts(self, parts: Sequence[AbstractValue]) -> AbstractValue:
        return functools.reduce(join, parts)

    def types(self) -> list[Type]:
        return [Type(dtypes.bool, ())] * (len(self.options) - 1) + super().types()

    def flatten(self, value: Any, flattener: Flattener) -> list[Tensor]:
        return self.flatten_choices([(True, value)], flattener)

    def flatten_choices(self, choices: Sequence[tuple[Any, Any]], flattener: Flattener) -> list[Tensor]:
        """The tensors for values that each have a condition. No two of the values may fall under one option."""
        chosen = {self.position(flattener.describe(value)): (flag, value) for flag, value in choices}
        entries = [chosen.get(position, (False, NOTHING)) for position in range(len(self.options))]
        tensors = [as_tensor(flag) for flag, _ in entries[:-1]]
        return tensors + [
            each for abstract, (_, value) in zip(self.options, entries) for each in flattener.flatten(abstract, value)
        ]

    def position(self, abstract: AbstractValue) -> int:
        """The index of the option that covers an abstract value."""
        if abstract in self.options:
            return self.options.index(abstract)
        return next(position for position, option in enumerate(self.options) if _merged(option, abstract) is not None)

    def rebuild(self, unflattener: Unflattener) -> Any:
        return unflattener.choose(self)

    def __str__(self) -> str:
        options = list(dict.fromkeys(map(str, self.options)))
        return " or ".join(options[:3]) + (" and so on" if options[3:] else "")


@dataclasses.dataclass(frozen=True)
class Conflict(AbstractValue):
    """Values that cannot be joined, and the top of the lattice. It is an error only if the result is used."""

    first: str
    second: str
    aspect: str
    earlier: Any = dataclasses.field(default=None, compare=False)
    """The unusable value that an earlier join made, if that is what this describes."""

    def rebuild(self, unflattener: Unflattener) -> Any:
        return unflattener.unusable(self) if self.earlier is None else self.earlier


CYCLE, DEPTH = "lead back to it", "are nested too deeply"


def cycle_error(conflict: Conflict) -> StagingError | None:
    """The staging error for a conflict that comes from cyclic or very deep references. None for any other."""
    if conflict.aspect not in (CYCLE, DEPTH):
        return None
    return MutationError(
        explain(
            f"A tensor decides whether {conflict.first} is made, and its references {conflict.aspect}.",
            "The graph carries a copy of such an object, field by field, and a copy cannot keep that reference.",
            "make the objects before this line and change only their fields, or refer to them by index.",
        )
    )


def join(first: AbstractValue, second: AbstractValue) -> AbstractValue:
    """The least abstract value that covers both."""
    if isinstance(second, Empty) or isinstance(first, Conflict) or first == second:
        return first
    if isinstance(first, Empty) or isinstance(second, Conflict):
        return second
    options: list[AbstractValue] = []
    for abstract in (*_options(first), *_options(second)):
        _insert(abstract, options)
    if conflict := next((option for option in options if isinstance(option, Conflict)), None):
        return conflict
    if len(options) > MOST_ALTERNATIVES:
        return Conflict(str(options[0]), f"one of {MOST_ALTERNATIVES} other Python values", "value")
    return Union(tuple(options)) if len(options) > 1 else options[0]


def _options(abstract: AbstractValue) -> Sequence[AbstractValue]:
    if isinstance(abstract, Constant) and type(abstract.value) is OneOf:
        abstract = abstract.widened() or abstract
    return abstract.options if isinstance(abstract, Union) else [abstract]


def _insert(abstract: AbstractValue, options: list[AbstractValue]) -> None:
    """Add an abstract value to a union's options, merging until no two of them merge."""
    for position, option in enumerate(options):
        if (merged := _merged(option, abstract)) is not None:
            if merged != option:
                # Having grown, it may now merge with others.
                others = [*options[:position], merged, *options[position + 1 :]]
                options.clear()
                for other in others:
                    _insert(other, options)
            return
    options.append(abstract)


def _merged(first: AbstractValue, second: AbstractValue) -> AbstractValue | None:
    if first == second:
        return first
    if is_variable(first) or is_variable(second) or (_is_mutable(first) and _is_mutable(second)):
        return None  # Keeping both lets a later change reach the right one.
    if any(isinstance(abstract, Constant) and is_kept_apart(abstract.value) for abstract in (first, second)):
        return None
    a, b = (abstract.widened() if isinstance(abstract, Constant) else abstract for abstract in (first, second))
    if a is None or b is None or _is_out_of_range(first, b) or _is_out_of_range(second, a):
        return None
    for constant, other in ((first, b), (second, a)):
        if isinstance(constant, Constant) and other.covers(constant.value):
            return other
    return a.merge(b) or b.merge(a)


def is_variable(abstract: AbstractValue) -> bool:
    """Whether an abstract value stands for one particular Variable."""
    return (
        isinstance(abstract, Constant)
        and isinstance(abstract.value, TensorLike)
        and not isinstance(abstract.value, Tensor)
    )


def _is_mutable(abstract: AbstractValue) -> bool:
    parts = flatten_node(abstract.value) if isinstance(abstract, Constant) else None
    return parts is not None and parts[0].is_mutable


def _is_out_of_range(number: AbstractValue, other: AbstractValue) -> bool:
    if not (isinstance(number, Constant) and type(number.value) is int and isinstance(other, Array)):
        return False
    dtype = other.type.dtype
    return dtype.is_integer and not dtype.min <= number.value <= dtype.max


def widen(abstract: AbstractValue, should: Callable[[Constant], bool]) -> AbstractValue:
    """Replace the constants that `should` picks with abstract values that tensors carry."""
    if isinstance(abstract, Constant):
        wider = abstract.widened() if should(abstract) else None
        return abstract if wider is None else widen(wider, should)
    return abstract.with_parts([widen(part, should) for part in abstract.parts()]) if abstract.parts() else abstract
