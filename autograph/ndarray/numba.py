"""Numba's names in a `jit` function, so that changing one decorator is enough. Numba itself is never imported."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.ndarray.values import kept_order, new_array, operand, wrapped
from autograph.numpy import sizes
from autograph.numpy.errors import refuse
from autograph.numpy.operands import cast, kind_of, tensor
from autograph.numpy.operands import operand as weak_or_tensor
from autograph.numpy.promotion import rules
from autograph.operators import swapping, upcalls
from autograph.tracing.context import recording
from autograph.tracing.regions import placeholder, subgraph


def _is_a(value: Any, module: str, *names: str) -> bool:
    """Whether it is an instance of one of Numba's classes, which it cannot be unless their module has been imported."""
    found = sys.modules.get(f"numba.{module}")
    return found is not None and issubclass(type(value), tuple(getattr(found, name) for name in names))


def as_numpys(value: Any) -> Any:
    """NumPy's scalar type for one of Numba's, and any other value as it is."""
    return np.dtype(value.name).type if _is_a(value, "core.types", "Number", "Boolean") else value


def stand_in(callee: Any) -> Callable[..., Any] | None:
    """What to call in place of `prange`, a scalar type, or a function that Numba has decorated."""
    if "numba" not in sys.modules:
        return None
    if callee is getattr(sys.modules["numba"], "prange", range):
        return upcalls.call(range)
    if as_numpys(callee) is not callee:
        return functools.partial(_cast, callee)
    if _is_a(callee, "core.registry", "CPUDispatcher"):
        return functools.partial(_call_jitted, callee)
    if _is_a(callee, "np.ufunc.dufunc", "DUFunc"):
        return functools.partial(_call_vectorized, callee)
    return None


def _cast(kind: Any, value: Any) -> Any:
    """In Numba an integer that does not fit wraps round, where NumPy's scalar types raise for a Python int."""
    if (scalar_type := as_numpys(kind)) is kind:
        return value
    return upcalls.call(upcalls.call(np.asarray)(value).astype)(scalar_type)[()]


def _call_jitted(dispatcher: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A signature in the decorator converts the scalars that go in and come out."""
    function = upcalls.call(dispatcher.py_func)
    if dispatcher.locals:
        refuse(f"`{dispatcher.__name__}`, whose decorator gives types to its `locals`,")
    if dispatcher._can_compile:
        return function(*args, **kwargs)
    (bound := inspect.signature(dispatcher.py_func).bind(*args, **kwargs)).apply_defaults()
    signature = _chosen_signature(dispatcher, bound.args)
    return _cast(signature.return_type, function(*map(_cast, signature.args, bound.args)))


def _chosen_signature(dispatcher: Any, args: Any) -> Any:
    """The only signature or, among several, the one that has the arguments' very dtypes."""

    def fits(kind: Any, value: Any) -> bool:
        element = as_numpys(getattr(kind, "dtype", kind))
        if not isinstance(element, type):
            return True
        x = tensor(operand(value))
        return x.dtype.dtype == element and sizes.rank(x) == getattr(kind, "ndim", 0)

    signatures = dispatcher.nopython_signatures
    exact = (each for each in signatures if len(signatures) == 1 or all(map(fits, each.args, args)))
    return next(exact, None) or refuse(f"A call of `{dispatcher.__name__}` that no signature matches exactly")


def _call_vectorized(ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The function of scalars, called for each element in a loop."""
    if len(args) != ufunc.nin or kwargs:
        refuse(f"`{ufunc.__name__}` with other arguments than its operands")
    function, operands = ufunc.__wrapped__, [weak_or_tensor(operand(each)) for each in args]
    if ufunc._frozen:
        *kinds, result = rules().loop(ufunc.ufunc, tuple(map(kind_of, operands)), None, "same_kind")
        tensors = list(map(tensor, operands, kinds))
    else:
        tensors = list(map(tensor, operands))
    if not any(map(sizes.rank, tensors)):
        value = tensor(operand(upcalls.call(function)(*wrapped(tensors))))
        return wrapped(cast(value, result) if ufunc._frozen else value)
    tensors = sizes.broadcast(*tensors)
    if not ufunc._frozen:
        with recording(subgraph()):  # It is traced only for the type of its result.
            result = tensor(
                operand(upcalls.call(function)(*wrapped([placeholder(x.dtype, ()) for x in tensors])))
            ).dtype
    columns = [new_array(sizes.ravel(x)) for x in tensors]
    flat = swapping.converted_copy(_for_each)(function, columns, result.dtype)
    return new_array(sizes.reshape(operand(flat), sizes.shape_of(tensors[0])), kept_order(args) and None)


def _for_each(function: Any, columns: list[Any], dtype: Any) -> Any:
    results = np.empty(len(columns[0]), dtype)
    for position in range(len(results)):
        results[position] = function(*[column[position] for column in columns])
    return results
