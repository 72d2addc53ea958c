"""NumPy's functions that give views, or the array itself."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograph.ndarray import calls
from autograph.ndarray.calls import on_arrays
from autograph.ndarray.values import operand
from autograph.numpy import FUNCTIONS
from autograph.tracing.ndarrays.array import TracedArray
from autograph.tracing.ndarrays.joining import constant_array
from autograph.tracing.operands import static


@on_arrays(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None) -> TracedArray:
    if isinstance(a, np.ndarray):
        a = constant_array(a)
    if type(a) is TracedArray and (dtype is None or a.dtype == dtype):
        return a
    return calls.computed(np.array, FUNCTIONS[np.array], (a, dtype), {})


@on_arrays(np.transpose, np.permute_dims)
def transpose(a: Any, axes: Any = None) -> TracedArray:
    a = asarray(a)
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(static(operand(axes), "axes"), a.ndim)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    return a._viewed(a._view.transposed(order))
