"""The trace types of NumPy's values, as they enter and leave a `jit` function."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes
from autograph.tracing import random_generators
from autograph.tracing.errors import UnstageableError, explain
from autograph.tracing.function.arguments import Arguments, Parameters
from autograph.tracing.function.dynamic_state import InputFinder
from autograph.tracing.function.outputs import Joined, OutputFlattener
from autograph.tracing.function.results import Boundary
from autograph.tracing.function.trace_types import Leaf, Leaves, TraceType
from autograph.tracing.jit.roots import is_numeric
from autograph.tracing.ndarrays.array import NumpyScalar, TracedArray
from autograph.tracing.ndarrays.joining import Elements, Scalar, real_view, require_origins
from autograph.tracing.rows import Rows
from autograph.tracing.staging import sharing
from autograph.tracing.staging.abstract_values import Number
from autograph.tracing.staging.cursors import length_of
from autograph.tracing.staging.dynamic_lists import DynamicList, ListType
from autograph.tracing.tensor import EagerTensor, GraphTensor, Tensor
from autograph.tracing.weak import WIDEST, WeakScalar

SMALL_BITS = 31  # Most ints are this small, and then their products need no check for overflow.
_MOST_NUMBERS = 256
_LONGEST_SPREAD = 32  # Of the lists whose numbers are each an input.
_DTYPES = {int: np.dtype(np.int64), float: np.dtype(np.float64), complex: np.dtype(np.complex128)}


@dataclasses.dataclass(frozen=True)
class NumberArgument(Leaf):
    """A Python number, which the graph takes as an input."""

    bits: int = WIDEST

    def unflatten(self, leaves: Leaves) -> Any:
        return WeakScalar(next(leaves.tensors)._value, self.bits)

    def __str__(self) -> str:
        return "a small int" if self.bits < WIDEST else "a number"


@dataclasses.dataclass(frozen=True)
class ScalarType(Leaf):
    """A NumPy scalar."""

    def unflatten(self, leaves: Leaves) -> Any:
        tensor = next(leaves.tensors)
        return NumpyScalar(tensor._value) if isinstance(tensor, GraphTensor) else np.asarray(tensor._array)[()]

    def __str__(self) -> str:
        return "a NumPy scalar"


@dataclasses.dataclass(frozen=True)
class NumberList(Leaf):
    """A long list of numbers of one type, which the graph takes as a vector."""

    kind: type = float

    def unflatten(self, leaves: Leaves) -> Any:
        vector = next(leaves.tensors)
        item = Number(vector.dtype) if self.kind in _DTYPES else Scalar(vector.dtype)
        leaves.made.append([DynamicList(item, length_of(vector), [Rows(vector)])])
        return leaves.made[-1]

    def __str__(self) -> str:
        return f"a long list of {self.kind.__name__}"


@dataclasses.dataclass(frozen=True)
class ArrayArgument(TraceType):
    """An array, which is passed by reference. How it lies in memory is checked by `roots.bind`."""

    dtype: np.dtype
    ndim: int

    def unflatten(self, leaves: Leaves) -> Any:
        leaves.made.append(leaves.outside[len(leaves.made)])
        return leaves.made[-1]

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(':' * self.ndim)}]"


class NumpyArguments(Arguments):
    """The arguments of a call. The numbers in those with the `static` labels are part of the key."""

    def __init__(
        self,
        parameters: Parameters,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        whole: Collection[int],
        static: Collection[str],
    ) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.with_numbers: dict[str, None] = {}  # The labels of the arguments whose numbers are inputs.
        self.refusal: str | None = None
        self._static, self._labels = static, iter([*parameters.labels(len(args)), *sorted(kwargs)])
        super().__init__(parameters, args, kwargs, False, whole)
        self.boundary = Boundary.INNER

    def _argument(self, value: Any, only_appended: bool) -> TraceType:
        self._label = next(self._labels)
        return super()._argument(value, only_appended)

    def special(self, value: Any) -> TraceType | None:
        kind = type(value)
        if is_numeric(value):
            self.remember(value)
            self.arrays[self._label + "'" * sum(label.startswith(self._label) for label in self.arrays)] = value
            return ArrayArgument(value.dtype, value.ndim)
        if isinstance(value, np.ndarray):
            self.refusal = f"`{self._label}` holds a {kind.__name__} of {value.dtype}, which cannot be compiled."
            return TraceType()
        if random_generators.is_generator(value):
            return self.flatten(random_generators.as_given(value))
        is_dynamic = self._label not in self._static and id(value) not in self.whole
        if kind is list and is_dynamic and (vector := _as_vector(value)) is not None:
            self.remember(value)
            self.with_numbers[self._label], self.general[len(self.tensors)] = None, (None,)
            self.tensors.append(EagerTensor(vector))
            return NumberList(kind=type(value[0]))
        is_scalar = _is_scalar(value)
        if self._label in self._static or not (is_scalar or kind in _DTYPES):
            return super().special(value) if isinstance(value, Tensor) or id(value) in self.whole else None
        if kind is int and value.bit_length() > WIDEST:
            return None
        if len(self.tensors) > _MOST_NUMBERS:
            self.refusal = f"`{self._label}` holds a long list of numbers, each of which would be an argument."
            return TraceType()
        self.with_numbers[self._label] = None
        self.tensors.append(EagerTensor(np.array(value, _DTYPES.get(kind))))
        is_small = kind is int and value.bit_length() <= SMALL_BITS
        return ScalarType() if is_scalar else NumberArgument(bits=SMALL_BITS if is_small else WIDEST)

    def require_compilable(self) -> None:
        if self.refusal:
            raise UnstageableError(
                explain(self.refusal, "A graph takes arrays of numbers.", "pass `np.asarray` of it.")
            )


class NumpyInputFinder(InputFinder):
    """Makes NumPy's scalars in Python's state dynamic too."""

    def special(self, value: Any) -> TraceType | None:
        if not _is_scalar(value):
            return super().special(value)
        self.tensors.append(EagerTensor(np.array(value)))
        return ScalarType()


def _as_vector(items: list[Any]) -> np.ndarray | None:
    """The items of a long list, if they are numbers of one type."""
    if len(items) <= _LONGEST_SPREAD or len(set(map(type, items))) > 1:
        return None
    with contextlib.suppress(OverflowError):
        if type(items[0]) in _DTYPES or _is_scalar(items[0]):
            return np.array(items, _DTYPES.get(type(items[0])))
    return None


def _is_scalar(value: Any) -> bool:
    return isinstance(value, (np.number, np.bool_)) and value.dtype in dtypes.FROM_NUMPY


@dataclasses.dataclass(frozen=True)
class CallersArray(TraceType):
    """An array that is older than the call."""

    position: int

    def unflatten(self, leaves: Leaves) -> Any:
        return leaves.outside[-1].arrays[self.position]


@dataclasses.dataclass(frozen=True)
class CallersRoot(TraceType):
    """The memory of such an array."""

    number: int

    def unflatten(self, leaves: Leaves) -> Any:
        return leaves.outside[-1].roots[self.number]


@dataclasses.dataclass(frozen=True)
class NewMemory(TraceType):
    """The memory of an array that the call made. With `axes`, it may be a join's copy of one of the caller's."""

    axes: tuple[int, ...] | None

    def unflatten(self, leaves: Leaves) -> Any:
        elements, origin = next(leaves.tensors), -1 if self.axes is None else int(next(leaves.tensors)._array)
        callers = leaves.outside[-1]
        leaves.made.append(callers.own(elements._array) if origin < 0 else callers.arrays[origin].transpose(self.axes))
        return leaves.made[-1]


@dataclasses.dataclass(frozen=True)
class ArrayResult(TraceType):
    """A view of some memory. With `may_be_callers`, an `origin` comes first."""

    memory: TraceType
    lenses: TraceType
    is_writeable: bool
    may_be_callers: bool

    def unflatten(self, leaves: Leaves) -> Any:
        position = len(leaves.made)
        leaves.made.append(None)
        origin = int(next(leaves.tensors)._array) if self.may_be_callers else -1
        view = real_view(self.memory.unflatten(leaves), self.lenses.unflatten(leaves), self.is_writeable)
        leaves.made[position] = view if origin < 0 else leaves.outside[-1].arrays[origin]
        return leaves.made[position]

    def children(self, label: str) -> Iterator[tuple[str, TraceType]]:
        yield label, self.lenses


@dataclasses.dataclass(frozen=True)
class SliceResult(TraceType):
    """A slice, whose bounds the run may decide."""

    parts: TraceType

    def unflatten(self, leaves: Leaves) -> Any:
        return slice(*self.parts.unflatten(leaves))


class NumpyOutputs(OutputFlattener):
    """Flattens results and side effects into NumPy's values."""

    def special(self, value: Any) -> TraceType | None:
        if type(value) is NumpyScalar:
            self.tensors.append(value._as_tensor())
            return ScalarType()
        if type(value) is TracedArray:
            return self._array(value)
        if type(value) is slice:
            return SliceResult(self.flatten((value.start, value.stop, value.step)))
        found = super().special(value)
        if isinstance(found, Joined) and (lists := sharing.log().lists):
            items = (part.item for part in found.spec.abstract.walk() if isinstance(part, ListType))
            if any(isinstance(part, Elements) for item in items for part in item.walk()):
                lists.read()
                require_origins(lists)
        return found

    def other(self, value: Any) -> TraceType:
        if isinstance(value, np.ndarray) and value.base is not None:  # Each call would get a copy, and not a view.
            raise sharing.unreachable_write("returns or stores a view of")
        return super().other(value)

    def _array(self, array: TracedArray) -> TraceType:
        storage = array._storage
        storage.memory.is_returned |= array._position is None
        if array._position is not None:
            storage.memory.is_used = True
            return CallersArray(array._position)
        self.remember(array)
        is_chosen = storage.origin is not None and any(alias.is_callers for alias in storage.memory.aliases)
        self.tensors += [storage.origin] * (is_chosen and array._is_copy)
        memory: TraceType
        if storage.root is not None:
            memory = CallersRoot(storage.root)
        elif id(storage) in self._positions:
            memory = self.flatten(storage)
        else:
            require_origins(storage.memory)
            self.remember(storage)
            self.tensors += [storage.load(), *[storage.origin] * is_chosen]
            memory = NewMemory(tuple(storage.axes) if is_chosen else None)
        return ArrayResult(memory, self.flatten(array._view.lenses), array._is_writeable, is_chosen and array._is_copy)
