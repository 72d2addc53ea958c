"""Pure functions of Python numbers that have no op. The run calls the real one, on the numbers that it then has."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.runtime.graph import Type
from autograph.tracing.dispatch import apply
from autograph.tracing.staging.abstract_values import AbstractValue, Array, Conflict, Constant, Empty, Number, Structure
from autograph.tracing.staging.dynamic_lists import ListType
from autograph.tracing.staging.flattening import is_staged
from autograph.tracing.staging.packing import pack
from autograph.tracing.weak import weak

_STATISTICS = ("fmean", "geometric_mean", "mean", "pstdev", "pvariance", "stdev", "variance")
_RESULTS: dict[int, DType] = {
    **{id(each): dtypes.int64 for each in (math.comb, math.factorial, math.perm)},
    **{id(each): dtypes.float64 for each in (math.exp2, math.gamma, math.lgamma, math.ldexp)},
    **{id(each): dtypes.float64 for each in (math.cbrt, math.fsum, math.nextafter, math.remainder, math.ulp)},
    **{id(getattr(statistics, name)): dtypes.float64 for name in _STATISTICS},
}
_OF_NUMPY = {
    id(each) for each in (np.clip, np.max, np.mean, np.median, np.min, np.prod, np.round, np.std, np.sum, np.var)
}


def offers(function: Any) -> bool:
    """Whether `call` may be able to stand in for a function."""
    return id(function) in _RESULTS or id(function) in _OF_NUMPY or isinstance(function, np.ufunc) or function is pow


def call(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """The function's result as a weak number, or None unless it is a function of numbers that the run decides."""
    if not is_staged((args, kwargs)) or (function is pow and len(args) < 3):
        return None
    tensors, spec = pack((args, kwargs), read_variables=True)
    dtype = dtypes.int64 if function is pow else _RESULTS.get(id(function)) or _numpy_dtype(function, spec.abstract)
    if dtype is None:
        return None

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        positional, named = spec.from_arrays(arrays)
        return [np.array(function(*positional, **named), dtype.dtype)]

    return weak(apply(ops.callback, *tensors, function=run, types=(Type(dtype, ()),), label=function.__name__)[0])


def _numpy_dtype(function: Any, abstract: AbstractValue) -> DType | None:
    """The dtype that NumPy gives for such arguments, if it gives one number. Tensors are left to the `tf` ops."""
    if any(isinstance(part, (Array, Conflict, Empty)) for part in abstract.walk()):
        return None
    positional, named = _example(abstract)
    with np.errstate(all="ignore"):
        result = function(*positional, **named)
    return dtypes.FROM_NUMPY.get(result.dtype) if isinstance(result, np.generic) else None


def _example(abstract: AbstractValue) -> Any:
    """A value of an abstract value's type, with 1 for each number and two items in each dynamic list."""
    if isinstance(abstract, Number):
        return abstract.dtype.as_numpy_dtype(1).item()
    if isinstance(abstract, Structure):
        return abstract.node_def.unflatten({key: _example(field) for key, field in abstract.fields.items()})
    if isinstance(abstract, ListType):
        return abstract.kind([_example(abstract.item)] * 2)
    return abstract.value if isinstance(abstract, Constant) else _example(abstract.parts()[0])
