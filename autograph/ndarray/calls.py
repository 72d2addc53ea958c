"""Calling the library of NumPy's functions: reading the arrays, `out=`, `where=` and `order=`, and the results."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.ndarray.subscripts import fill
from autograph.ndarray.values import kept_order, operand, settled, wrapped
from autograph.numpy import Row, function_for, sizes
from autograph.numpy.errors import refuse
from autograph.numpy.operands import cast, tensor
from autograph.operators.arguments import replaced
from autograph.tracing import arrays
from autograph.tracing.jit.function import require_quiet_arithmetic
from autograph.tracing.ndarrays.array import TracedArray
from autograph.tracing.staging.sharing import unreachable_write
from autograph.tracing.tensor import Tensor

ON_ARRAYS: dict[Any, Callable[..., Any]] = {}
"""The functions that take the arrays themselves, since they give views or ask about memory."""

_OURS = ("out", "order", "subok", "like")
_KEEP_THE_ORDER = {
    *(np.array, np.astype, np.copy, np.empty_like, np.full_like, np.ones_like, np.zeros_like),
    *(np.clip, np.nan_to_num, np.round, np.sort, np.where),
}
# NumPy makes these results by transposing or slicing others, so that how they lie in memory is not known.
_LAID_OUT_OTHERWISE = {
    *(np.argwhere, np.cross, np.delete, np.einsum, np.geomspace, np.histogram2d, np.histogramdd, np.linspace),
    *(np.logspace, np.nanpercentile, np.nanquantile, np.unique),
}
# Where ours gives back the very tensor of an argument, NumPy's gives back the very array.
_GIVE_ARGUMENTS_BACK = {np.histogram, np.histogram_bin_edges, np.histogram2d, np.histogramdd, np.polyder, np.polyint}


def on_arrays(*originals: Any) -> Callable[[Any], Any]:
    """Enter the decorated function in `ON_ARRAYS`."""
    return lambda function: ON_ARRAYS.update(dict.fromkeys(originals, function)) or function


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Trace a call of one of NumPy's functions."""
    return _call(function, args, kwargs)


@settled
def _call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if function in ON_ARRAYS:
        return checked(function, ON_ARRAYS[function], args, kwargs)
    return computed(function, function_for(function) or refuse(_name(function)), args, kwargs)


def computed(function: Any, row: Row, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Trace a call by way of the library's row for it."""
    args, kwargs = _with_ours_by_name(function, args, kwargs)
    is_ufunc = isinstance(function, np.ufunc)
    out, where = kwargs.pop("out", None), kwargs.pop("where", True) if is_ufunc else True
    order = kwargs.pop("order", None) if "order" not in _signature(row.function).parameters else None
    if kwargs.pop("like", None) is not None or (where is not True and out is None):
        refuse(f"{_name(function)} with `like`, or with `where` and no `out`")
    kwargs.pop("subok", None)
    positional, named = operands = operand(given := [list(args), list(kwargs.values())])
    result = checked(function, row.function, positional, dict(zip(kwargs, named)))
    if function in _GIVE_ARGUMENTS_BACK:
        result = replaced(result, dict(_origins(given, operands)))
    if row.writes:
        return _writable(_signature(row.function).bind(*args, **kwargs).arguments[row.writes])._write(result)
    if out is not None:
        casting = kwargs.get("casting", "same_kind") if is_ufunc else None
        outs, results = (each if isinstance(each, tuple) else (each,) for each in (out, result))
        stored = [wrapped(x) if to is None else store(to, x, casting, where) for to, x in zip(outs, results)]
        return tuple(stored) if isinstance(result, tuple) else stored[0]
    return wrapped(result, row.gives_arrays, _axes(function, order, args, result))


def _origins(given: Any, operands: Any) -> Iterator[tuple[int, TracedArray]]:
    """The arrays among some arguments, each with the id of its tensor."""
    if type(given) is TracedArray:
        yield id(operands), given
    elif type(given) in (list, tuple):
        for pair in zip(given, operands):
            yield from _origins(*pair)


def checked(original: Any, ours: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call our function, unless it lacks a parameter that NumPy's may have."""
    require_quiet_arithmetic()
    try:
        _signature(ours).bind(*args, **kwargs)
    except TypeError:
        refuse(f"{_name(original)} with these arguments")
    return ours(*args, **kwargs)


def store(out: Any, x: Tensor, casting: Any, where: Any = True) -> TracedArray:
    """Write a result to an `out` array. Without a rule for `casting`, it must have the very dtype and shape."""
    array = _writable(out)
    if casting is None and (x.dtype is not array._dtype or sizes.rank(x) != array.ndim):
        refuse("An `out` of another dtype or shape than the result's")
    if not np.can_cast(x.dtype.dtype, array.dtype, casting or "no"):
        given = np.zeros(1, x.dtype.dtype)
        np.add(given, given, out=np.zeros(1, array.dtype), casting=casting)  # For NumPy's error.
    if sizes.rank(x) > array.ndim:
        raise ValueError(f"non-broadcastable output operand with shape {array._shape}")
    x = cast(x, array._dtype)
    for axis in range(array.ndim) if casting is None else ():
        sizes.require_equal(
            sizes.size_of(x, axis), sizes.size_of(array._as_tensor(), axis), "`out` has size {1}, not {0}"
        )
    fill(array, x if where is True else arrays.select(tensor(operand(where)), x, array._as_tensor()))
    return array


def _writable(out: Any) -> TracedArray:
    if isinstance(out, np.ndarray):
        raise unreachable_write()
    if type(out) is not TracedArray:
        raise TypeError("the array to be changed must be an ndarray")
    return out


def _axes(function: Any, order: Any, args: Sequence[Any], result: Any) -> Sequence[int] | None:
    """How NumPy lays a result out, as `new_array` takes it."""
    ndim = len(result._shape or ()) if isinstance(result, Tensor) else 0
    fortran, kept = (
        tuple(reversed(range(ndim))),
        kept_order([*args, *(args[0] if args and type(args[0]) in (list, tuple) else ())]),
    )
    if order not in (None, "K", "A", "C", "F"):
        refuse(f"`order={order!r}`")
    if order in ("C", "F"):
        return fortran if order == "F" else ()
    if order == "A":
        return None if kept else kept
    if function in _LAID_OUT_OTHERWISE:
        return None
    is_elementwise = isinstance(function, np.ufunc) and function.signature is None
    return kept if is_elementwise or function in _KEEP_THE_ORDER or not kept else None


def _with_ours_by_name(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments, with keywords for those from the first parameter on that the library's functions leave out."""
    if isinstance(function, np.ufunc):
        return args[: function.nin], {
            **kwargs,
            **({"out": tuple(args[function.nin :])} if args[function.nin :] else {}),
        }
    names = _positional_names(function)
    first = next((at for at, name in enumerate(names) if name in _OURS), len(args))
    return (
        (args, dict(kwargs))
        if len(args) > len(names)
        else (args[:first], {**dict(zip(names[first:], args[first:])), **kwargs})
    )


@functools.cache
def _positional_names(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


_signature = functools.cache(inspect.signature)


def _name(function: Any) -> str:
    return f"`{getattr(function, '__name__', function)}`"
