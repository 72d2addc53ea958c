"""NumPy's functions whose answer depends on how an array lies in memory, such as whether `reshape` copies it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.ndarray import calls
from autograph.ndarray.calls import on_arrays
from autograph.ndarray.subscripts import position
from autograph.ndarray.values import kept_order, new_array
from autograph.numpy import FUNCTIONS, sizes
from autograph.numpy.errors import refuse, require
from autograph.numpy.promotion import as_dtype
from autograph.tracing.ndarrays import positions, strides
from autograph.tracing.ndarrays.array import NumpyScalar, TracedArray
from autograph.tracing.ndarrays.joining import constant_array, real_view
from autograph.tracing.ndarrays.lenses import Line, Retyped, Strided
from autograph.tracing.ndarrays.positions import Position
from autograph.tracing.ndarrays.views import differ_by_ones
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.staging.flattening import is_staged
from autograph.tracing.tensor import TensorLike


def _view_or_copy(
    original: TracedArray, is_view: bool | None, viewed: Callable[[], TracedArray], copied: Callable[[], TracedArray]
) -> TracedArray:
    """Where only the run could tell, a copy that is a may-alias of the original: a write that would show is refused."""
    if is_view:
        return viewed()
    copy = copied()
    if is_view is None:
        memory = original._storage.memory
        copy._storage.memory.copies(memory)
        copy._storage.memory.is_constant, memory.is_partly_copied = not original._is_writeable, True
        vars(copy)["_is_chosen"] = True
    return copy


def _require_no_copy(copy: Any, is_view: bool | None) -> None:
    if copy is False and is_view is None:
        refuse("`copy=False`, for an array whose layout the run decides,")
    require(copy is not False or is_view, ValueError, "Unable to avoid a copy, as `copy=False` asks.")


def reversed_axes(a: TracedArray) -> TracedArray:
    return a._viewed(a._view.transposed(range(a.ndim)[::-1]))


def is_in_order(a: TracedArray, order: Any) -> bool | None:
    """Whether an array will do for a function that is asked for this order."""
    order = _letter(order)
    return order not in ("C", "F") or strides.is_contiguous(a if order == "C" else reversed_axes(a))


def _letter(order: Any) -> str | None:
    if order is not None and order not in tuple("CFAKcfak"):
        refuse(f"`order={order!r}`")
    return order and order.upper()


def with_ndim(a: TracedArray, ndim: int) -> TracedArray:
    """An array with leading axes of size 1, so that it has at least so many."""
    return a if a.ndim >= ndim else a[(*[None] * (ndim - a.ndim), ...)]


@on_arrays(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: Any = False, ndmin: int = 0
) -> TracedArray:
    a = constant_array(object) if type(object) is np.ndarray and not copy else object
    is_ready = not copy and type(a) is TracedArray and (dtype is None or a.dtype == dtype) and is_in_order(a, order)
    _require_no_copy(copy, is_ready)

    def copied() -> TracedArray:
        return calls.computed(np.array, FUNCTIONS[np.array], (a, dtype), {"order": _letter(order)})

    return with_ndim(_view_or_copy(a, is_ready, lambda: a, copied), ndmin)


@on_arrays(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> TracedArray:
    return a if type(a) is TracedArray and dtype is order is copy is None else array(a, dtype, copy=copy, order=order)


@on_arrays(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> TracedArray:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@on_arrays(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> TracedArray:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@on_arrays(np.asarray_chkfinite)
def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> TracedArray:
    FUNCTIONS[np.asarray_chkfinite].function((a := asarray(a, dtype, order))._as_tensor())
    return a


def converted(
    a: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: Any = True, copy: Any = True
) -> Any:
    """The method `astype`."""
    is_ready = not copy and type(a) is TracedArray and a.dtype == dtype
    if is_ready and _letter(order) == "A":
        refuse("`astype` with `order='A'` and `copy=False`")

    def copied() -> Any:
        made = calls.computed(
            np.astype, FUNCTIONS[np.astype], (a, dtype), {"order": _letter(order), "casting": casting}
        )
        return made if type(a) is TracedArray else made[()]

    return _view_or_copy(a, is_ready and is_in_order(a, order), lambda: a, copied)


@on_arrays(np.astype)
def astype(x: Any, dtype: Any, /, *, copy: Any = True) -> Any:
    require(isinstance(x, (TracedArray, NumpyScalar, np.ndarray, np.generic)), TypeError, "Input should be an array.")
    return converted(asarray(x) if isinstance(x, np.ndarray) else x, dtype, copy=copy)


def as_positions(value: Any) -> list[Position]:
    """An argument that is one integer or a sequence of them."""
    if has_dynamic_length(value):
        refuse("A shape whose number of axes depends on the data")
    is_sequence = value._shape != () if isinstance(value, (TracedArray, TensorLike)) else np.iterable(value)
    return [position(each) for each in value] if is_sequence else [position(value)]


def _completed(shape: Sequence[Position], count: Position) -> list[Position]:
    """A shape for so many elements, with the size that a negative one stands for."""
    are_free = [size < 0 for size in shape]
    require(sum(are_free) <= 1, ValueError, "can only specify one unknown dimension")
    given = [positions.if_negative(size, lambda: 1, lambda size=size: size) for size in shape]  # type: ignore[misc]
    rest = functools.reduce(positions.multiply, given, 1)

    @functools.cache
    def missing() -> Position:
        return positions.divide(count, positions.greatest(rest, 1))

    found = [positions.if_negative(size, missing, lambda size=size: size) for size in shape]  # type: ignore[misc]
    fits = (functools.reduce(positions.multiply, found, 1) == count) & ((rest > 0) | (sum(are_free) == 0))
    require(
        fits,
        ValueError,
        f"cannot reshape array of size {{}} into shape ({','.join(['{}'] * len(shape))})",
        count,
        *shape,
    )
    return found


def _is_fortran(a: TracedArray, order: Any) -> bool:
    """Whether an order is F, or is A and stands for it."""
    return bool(isfortran(a)) if _letter(order) == "A" else _letter(order) == "F"


def _reshaped(a: TracedArray, shape: Sequence[Position], is_view: bool | None) -> TracedArray:
    view = a._viewed(a._view.reshaped(shape))
    return _view_or_copy(a, is_view, lambda: view, lambda: new_array(view._as_tensor()))


@on_arrays(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: Any = None) -> TracedArray:
    a, wanted = asarray(a), as_positions(shape)
    require(_letter(order) != "K", ValueError, "order 'K' is not permitted for reshaping")
    if _is_fortran(a, order):
        return reversed_axes(reshape(reversed_axes(a), wanted[::-1], copy=copy))
    wanted = _completed(wanted, a.size)
    known = tuple(size if type(size) is int else None for size in wanted)
    is_view = not copy and (differ_by_ones(a._shape, known) or strides.can_be_viewed_as(a, known))
    _require_no_copy(copy, is_view)
    result = _reshaped(a, wanted, is_view)
    if is_view is None:  # If it is a view, it may have any strides.
        result._storage.is_laid_out = False
    return result


def _in_order(a: TracedArray, order: Any) -> TracedArray:
    """The array with its axes turned so that C's order is the given one."""
    if _letter(order) != "K":
        return reversed_axes(a) if _is_fortran(a, order) else a
    if (axes := kept_order([a])) is None:
        refuse("`order='K'`, for an array whose layout is not known,")
    return a._viewed(a._view.transposed(axes)) if axes else a


@on_arrays(np.ravel)
def ravel(a: Any, order: Any = "C") -> TracedArray:
    a = _in_order(asarray(a), order)
    return _reshaped(a, [a.size], strides.is_contiguous(a))


def flatten(a: Any, order: Any = "C") -> TracedArray:
    return new_array(sizes.ravel(_in_order(asarray(a), order)._as_tensor()))


def strides_of(a: TracedArray) -> tuple[Position, ...]:
    if (axes := strides.axes_of(a)) is None:
        refuse("Asking how an array lies in memory, when that is not known,")
    return tuple(stride.value(a._storage.size) for _, stride in axes)


def is_contiguous(a: TracedArray) -> Any:
    """A Python bool, now or at run time."""
    if (known := strides.is_contiguous(a)) is not None:
        return known
    fits, expected = True, a.dtype.itemsize
    for size, stride in reversed(list(zip(a.shape, strides_of(a)))):
        fits, expected = fits & ((size == 1) | (stride == expected)), positions.multiply(expected, size)
    return fits | (a.size == 0)


@on_arrays(np.isfortran)
def isfortran(a: TracedArray) -> Any:
    return (is_c := is_contiguous(a)) is not True and is_contiguous(reversed_axes(a)) & (is_c ^ True)


class Flags:
    """Stands for an array's `flags`."""

    def __init__(self, array: TracedArray) -> None:
        vars(self)["_array"] = array

    def __getattr__(self, name: str) -> Any:
        array = vars(self)["_array"]
        if name in ("c_contiguous", "contiguous", "f_contiguous", "fortran"):
            return is_contiguous(array if name[0] == "c" else reversed_axes(array))
        if name == "writeable" and not array._storage.memory.is_constant and array._storage.origin is None:
            return array._is_writeable
        if not name.startswith("_"):
            refuse(f"`.flags.{name}`")
        raise AttributeError(name)

    def __getitem__(self, key: str) -> Any:
        return getattr(self, {"C": "contiguous", "F": "fortran", "W": "writeable"}.get(key, key.lower()))

    def __setattr__(self, name: str, value: Any) -> None:
        refuse("Setting an array's flags")

    __setitem__ = __setattr__


def view(a: Any, dtype: Any = None) -> Any:
    """The method `view`."""
    if isinstance(dtype, type) and issubclass(dtype, np.ndarray):
        refuse("A view of another class")
    if type(a) is not TracedArray:
        return view(asarray(a), dtype)[()]
    if dtype is None or (dtype := as_dtype(dtype)) is a._dtype:
        return a._viewed(a._view)
    if dtype.size != a._dtype.size:
        require(a.ndim > 0, ValueError, "Changing the dtype of a 0d array needs the same itemsize")
        length = a._size(-1 % a.ndim)
        is_packed = (length == 1) | (a.size == 0) | (strides_of(a)[-1] == a._dtype.size)
        require(is_packed, ValueError, "To change to a dtype of a different size, the last axis must be contiguous")
        require(length * a._dtype.size % dtype.size == 0, ValueError, "The new itemsize must divide the last axis.")
    return a._viewed(a._view.through(Retyped(dtype, a._dtype, a.ndim)))


@on_arrays(np.frombuffer)
def frombuffer(buffer: Any, dtype: Any = float, count: Any = -1, offset: Any = 0) -> TracedArray:
    if type(buffer) is not TracedArray:
        refuse("np.frombuffer of anything but an array")
    require(is_contiguous(buffer), ValueError, "ndarray is not C-contiguous")
    flat, count, offset = _reshaped(buffer, [buffer.size], True), position(count), position(offset)
    if not (positions.is_known(offset, 0) and positions.is_known(count, -1)):
        flat, size = view(flat, np.uint8), as_dtype(dtype).size
        require((offset >= 0) & (offset <= flat.size), ValueError, "offset must be within the buffer")
        require(offset + count * size <= flat.size, ValueError, "buffer is smaller than requested size")
        flat = flat[offset : positions.if_negative(count, lambda: flat.size, lambda: offset + count * size)]
    return view(flat, dtype)


@on_arrays(np.lib.stride_tricks.as_strided)
def as_strided(
    x: Any, shape: Any = None, strides: Any = None, subok: Any = False, writeable: Any = True
) -> TracedArray:
    """It may reach only the array's own elements. NumPy would read whatever lies beside them."""
    a = asarray(x)
    if is_in_order(a, "C") is not True:
        refuse("`as_strided` of an array that is not known to be contiguous")
    shape, itemsize = a.shape if shape is None else as_positions(shape), a.dtype.itemsize
    if strides is None:
        strides = [functools.reduce(positions.multiply, shape[axis + 1 :], itemsize) for axis in range(len(shape))]
    steps = as_positions(strides)
    require(len(steps) == len(shape), ValueError, "mismatch in length of strides and shape")
    for size, step in zip(shape, steps):
        require(size >= 0, ValueError, "negative dimensions are not allowed")
        if (is_aligned := step % itemsize == 0) is False:
            refuse("A stride that is not a whole number of elements")
        require(is_aligned, NotImplementedError, "a stride of {} bytes is not a whole number of elements", step)
    lines = tuple(Line(size, (positions.divide(step, itemsize),)) for size, step in zip(shape, steps))
    return a._viewed(a._view.reshaped([a.size]).through(Strided((0,), lines)), bool(writeable))


def _sharing(original: Callable[..., bool]) -> None:
    @on_arrays(original)
    def function(a: Any, b: Any, /) -> Any:
        a, b = asarray(a), asarray(b)
        first, second = a._storage, b._storage
        if a is b:
            return a.size > 0
        outside = [each.memory.is_callers or each.memory.is_constant or each.memory.aliases for each in (first, second)]
        if first is not second and not (first.memory.may_be(second.memory) or all(outside)):
            return False
        lenses = a._view.lenses, b._view.lenses
        if (
            first is not second
            or not first.is_laid_out
            or is_staged(lenses, (TensorLike,))
            or None in first.value._shape
        ):
            refuse(f"np.{original.__name__} of arrays whose places the run decides")
        root = np.empty(first.value._shape, first.value.dtype.dtype)
        return original(*(real_view(root, each, True) for each in lenses))


_sharing(np.shares_memory)
_sharing(np.may_share_memory)
