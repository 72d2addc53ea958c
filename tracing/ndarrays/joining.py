"""The abstract values of NumPy's arrays and scalars. Importing this module installs them.

Views of one older storage join by carrying their positions. Any other arrays join by carrying their elements into a
new storage, which `sharing` watches over.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime import dtypes, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.context import is_tracing
from autograph.tracing.dispatch import from_array, value_of
from autograph.tracing.extensions import method_of
from autograph.tracing.ndarrays import strides
from autograph.tracing.ndarrays.array import NumpyScalar, Storage, TracedArray
from autograph.tracing.ndarrays.positions import Run
from autograph.tracing.ndarrays.views import WHOLE, Known, View, Window, known_run
from autograph.tracing.staging import sharing
from autograph.tracing.staging.abstract_values import AbstractValue, Array, Number
from autograph.tracing.staging.flattening import Flattener, Unflattener
from autograph.tracing.tensor import GraphTensor, Tensor
from autograph.tracing.weak import LENGTH_BITS, WeakScalar

_POSITION = Type(dtypes.int64, ())
# Python's numbers are these at run time, so they compute alike but for errors.
_AS_WIDE_AS_PYTHONS = (dtypes.int64, dtypes.float64, dtypes.complex128)


class CallersArrays:
    """The real arrays of one call, which come last among the objects that its results may refer to."""

    __slots__ = ("arrays", "gets_new_arrays", "roots")

    def __init__(self, arrays: dict[int, np.ndarray], roots: dict[int, np.ndarray], gets_new_arrays: bool = False):
        self.arrays, self.roots, self.gets_new_arrays = arrays, roots, gets_new_arrays

    def own(self, result: Any) -> np.ndarray:
        """An array that the caller may keep and change. The interpreter's result may be an input or a constant."""
        return result if self.gets_new_arrays and type(result) is np.ndarray else np.array(result)


@dataclasses.dataclass(frozen=True)
class Scalar(AbstractValue):
    """A NumPy scalar. It takes in other numbers only where promotion keeps their values, and adds no wrapping round."""

    dtype: DType

    def types(self) -> list[Type]:
        return [Type(self.dtype, ())]

    def merge(self, other: AbstractValue) -> AbstractValue | None:
        if isinstance(other, Array):
            return other if other.type.dtype is self.dtype and other.firm else None
        if not isinstance(other, (Number, Scalar)) or other.dtype.is_bool:
            return self if other == self else None
        is_same_kind = dtypes.kind_order(other.dtype) == dtypes.kind_order(self.dtype)
        is_wider = self.dtype in _AS_WIDE_AS_PYTHONS and np.can_cast(other.dtype.dtype, self.dtype.dtype)
        if isinstance(other, Number):
            return self if is_wider else None
        return self if other == self or (is_wider and is_same_kind and not self.dtype.is_integer) else None

    def covers(self, constant: Any) -> bool:
        if type(constant) not in (int, float) or not self.dtype.is_floating:
            return False
        is_special = type(constant) is float and not np.isfinite(constant)
        return is_special or (
            abs(constant) <= float(self.dtype.max) and self.dtype.dtype.type(constant).item() == constant
        )

    def flatten(self, value: Any, flattener: Flattener) -> list[Tensor]:
        if isinstance(value, GraphTensor):
            return [arrays.cast(GraphTensor(value._value), self.dtype)]
        return [from_array(np.array(value, self.dtype.dtype))]

    def rebuild(self, unflattener: Unflattener) -> Any:
        tensor = unflattener.take()
        return NumpyScalar.of(tensor) if is_tracing() else np.asarray(tensor._array)[()]

    def __str__(self) -> str:
        return f"np.{self.dtype.name}"


@dataclasses.dataclass(frozen=True)
class Elements(AbstractValue):
    """An array that is carried by its elements, with its `origin`."""

    may_fail = True

    type: Type
    axes: tuple[int, ...] | None
    """Its axes from the outermost in memory to the innermost, if it is known to lie there without gaps."""

    def types(self) -> list[Type]:
        shape = self.type.shape or ()
        return [Type(self.type.dtype, tuple(shape[axis] for axis in self._order)), _POSITION]

    @property
    def _order(self) -> list[int]:
        return list(range(len(self.type.shape or ())) if self.axes is None else self.axes)

    def merge(self, other: AbstractValue) -> AbstractValue | None:
        other = other.elements if isinstance(other, Positions) and not other.is_kept_apart else other
        if not isinstance(other, Elements) or other.type.dtype is not self.type.dtype:
            return None
        shape = shapes.join(self.type.shape, other.type.shape)
        axes = self.axes if self.axes == other.axes else None
        return None if shape is None else Elements(Type(self.type.dtype, shape), axes)

    def flatten(self, value: Any, flattener: Flattener) -> list[Tensor]:
        array = value if type(value) is TracedArray else constant_array(value)
        storage = array._storage
        origin = storage.origin if array._is_copy else array._position
        storage.memory.is_partly_copied |= origin is None
        elements = array._viewed(array._view.transposed(self._order))._as_tensor()
        if flattener.is_for_a_list:
            sharing.lists().copies(storage.memory)
            sharing.lists().read()
        flattener.originals.append((id(self), storage.memory))
        return [elements, arrays.integers(-1 if origin is None else origin)]

    def rebuild(self, unflattener: Unflattener) -> Any:
        elements, origin, back = unflattener.take(), unflattener.take(), np.argsort(self._order).tolist()
        if not is_tracing():
            callers = unflattener.outside[-1] if unflattener.outside else None
            if type(callers) is CallersArrays and origin._array >= 0:
                return callers.arrays[int(origin._array)]
            return np.array(elements._array).transpose(back)
        storage = Storage(GraphTensor(value_of(elements)), is_laid_out=self.axes is not None)
        storage.origin, storage.axes = GraphTensor(value_of(origin)), self._order
        if unflattener.is_for_a_list:
            sharing.lists().read()
            storage.memory.copies(sharing.lists())
        unflattener.copies[id(self)] = storage.memory
        view = View(tuple(elements._shape or ()))
        return TracedArray(
            storage, view if back == sorted(back) else view.transposed(back), _is_chosen=True, _is_copy=True
        )

    def __str__(self) -> str:
        return f"a {self.type.dtype.name} array of {len(self.type.shape or ())} axes"


@dataclasses.dataclass(frozen=True)
class Positions(AbstractValue):
    """A view of a storage that stays where it is. It is carried by the positions that are not always the same."""

    _holds_places = True
    is_portable = False

    storage: Any
    """Or for what leaves the call, the position of its root."""
    lenses: Any
    """The `_outline` of those beneath the last window."""
    below: Known
    picks: tuple[Any, ...]
    """For each axis below that window, an index or a Run. None stands for a number that is carried."""
    order: tuple[int | None, ...]
    is_writeable: bool
    elements: Elements
    is_kept_apart: bool
    """Unless it is, it gives way to its `elements` on meeting another storage."""

    def as_item(self) -> AbstractValue:
        return self.elements

    def _numbers(self, picks: tuple[Any, ...]) -> list[Any]:
        return [number for pick in picks for number in (pick if type(pick) is Run else [pick])]

    def _with_numbers(self, numbers: list[Any]) -> tuple[Any, ...]:
        given = iter(numbers)
        return tuple(Run(*(next(given) for _ in pick)) if type(pick) is Run else next(given) for pick in self.picks)

    def types(self) -> list[Type]:
        return [_POSITION] * (self._numbers(self.picks).count(None) + len(_carried(self.lenses)))

    def merge(self, other: AbstractValue) -> AbstractValue | None:
        if not isinstance(other, Positions):
            return None
        elements = self.elements.merge(other.elements)
        if any(getattr(self, name) != getattr(other, name) for name in ("storage", "lenses", "order", "is_writeable")):
            return None if self.is_kept_apart or other.is_kept_apart else elements
        numbers = [a if a == b else None for a, b in zip(self._numbers(self.picks), self._numbers(other.picks))]
        return dataclasses.replace(self, picks=self._with_numbers(numbers), elements=elements)  # type: ignore[arg-type]

    def flatten(self, value: Any, flattener: Flattener) -> list[Tensor]:
        base, window = value._view.last_window()
        sizes = base.sizes(value._storage.size)
        picks = tuple(
            window.run(axis, sizes) if axis in window.order else pick for axis, pick in enumerate(window.picks)
        )
        pairs = zip(self._numbers(self.picks), self._numbers(picks))
        carried = [*(number for known, number in pairs if known is None), *_carried(base.lenses)]
        return [arrays.integers(number) for number in carried]

    def rebuild(self, unflattener: Unflattener) -> Any:
        def take() -> Any:
            tensor = unflattener.take()
            return WeakScalar(value_of(tensor), LENGTH_BITS) if is_tracing() else int(tensor._array)

        picks = self._with_numbers([take() if known is None else known for known in self._numbers(self.picks)])
        picks = tuple(
            WHOLE if known == (0, 1, size or -1) else pick for pick, known, size in zip(picks, self.picks, self.below)
        )
        lenses = [*_filled(self.lenses, take), Window(picks, self.order)]
        if not is_tracing():
            return real_view(unflattener.outside[-1].roots[self.storage], lenses, self.is_writeable)
        whole = View(tuple(self.storage.value._shape) if self.lenses.fields else self.below)
        return TracedArray(
            self.storage, functools.reduce(View.through, lenses, whole), self.is_writeable, _is_chosen=True
        )

    def __str__(self) -> str:
        return "a view of an array"


class _Outline(NamedTuple):
    """A tuple or a slice within a lens, in a form that can be compared. The class WeakScalar stands for each one."""

    kind: type
    fields: tuple[Any, ...]


def _fields(value: Any) -> tuple[Any, ...]:
    if type(value) is slice:
        return value.start, value.stop, value.step
    return value.fields if type(value) is _Outline else value if isinstance(value, tuple) else ()


def _outline(value: Any) -> Any:
    if isinstance(value, (tuple, slice)):
        return _Outline(type(value), tuple(map(_outline, _fields(value))))
    return WeakScalar if isinstance(value, Tensor) else value


def _carried(value: Any) -> list[Any]:
    """The numbers of the run's in some lenses, or what stands for them in an outline."""
    if value is WeakScalar or isinstance(value, Tensor):
        return [value]
    return [number for field in _fields(value) for number in _carried(field)]


def _filled(outline: Any, take: Callable[[], Any]) -> Any:
    if type(outline) is not _Outline:
        return take() if outline is WeakScalar else outline
    fields = [_filled(field, take) for field in outline.fields]
    if outline.kind is slice:
        return WHOLE if all(field is None for field in fields) else slice(*fields)
    return tuple.__new__(outline.kind, fields)


@dataclasses.dataclass(frozen=True)
class Callers(AbstractValue):
    """One of the caller's own arrays, as a call returns it."""

    position: int
    elements: Elements

    def as_item(self) -> AbstractValue:
        return self.elements

    def rebuild(self, unflattener: Unflattener) -> Any:
        return unflattener.outside[-1].arrays[self.position]


def real_view(array: np.ndarray, lenses: Any, is_writeable: bool) -> np.ndarray:
    """The view of a real array that some lenses give."""
    for lens in lenses:
        array = lens.of(array)
    if not is_writeable:
        array = array.view()
        array.flags.writeable = False
    return array


def constant_array(array: np.ndarray) -> TracedArray:
    """The stand-in for a real array that is only read."""
    made = TracedArray.of(from_array(np.array(array, order="C")), array.flags.c_contiguous)
    made._storage.memory.is_constant = True
    return made


def axes_in_memory(array: TracedArray) -> tuple[int, ...] | None:
    """An array's axes from the outermost to the innermost, if it is known to lie in memory without gaps."""
    order = strides.stride_order(array)
    return order if order is not None and strides.is_contiguous(array._viewed(array._view.transposed(order))) else None


def require_origins(memory: sharing.Memory, is_whole: bool = True) -> None:
    """Check that if a copy that leaves the call stands for the caller's memory in some run, its `origin` says so."""
    if any(each.is_constant for each in (memory, *memory.aliases)):
        raise sharing.unreachable_write("returns or stores")
    for alias in (each for each in memory.aliases if each.is_callers):
        if not is_whole or any(each.is_partly_copied for each in (alias, *alias.aliases)):
            raise sharing.conflict(memory, alias)


@method_of(TracedArray)
def _abstract(self: TracedArray, flattener: Flattener) -> AbstractValue:
    storage, (base, window) = self._storage, self._view.last_window()
    elements, is_callers = Elements(Type(self._dtype, self._shape), axes_in_memory(self)), storage.root is not None
    if is_returned := flattener.leaves_the_call and is_callers:
        storage.memory.is_returned = True
        if self._position is not None:
            return Callers(self._position, elements)
    elif not flattener.is_older(storage):
        if flattener.leaves_the_call:
            require_origins(storage.memory, self._is_copy)
        return elements
    is_kept_apart = is_returned or storage.memory.is_kept_apart
    picks = tuple(
        known_run(pick, size) if axis in window.order else pick if type(pick) is int else None
        for axis, (pick, size) in enumerate(zip(window.picks, base.shape))
    )
    holder = storage.root if is_returned else storage
    return Positions(
        holder, _outline(base.lenses), base.shape, picks, window.order, self._is_writeable, elements, is_kept_apart
    )


NumpyScalar._abstract = lambda self, flattener: Scalar(self.dtype)  # type: ignore[method-assign]
