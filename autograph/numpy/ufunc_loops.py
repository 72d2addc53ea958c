"""Calling a compiled ufunc on scalars straight from machine code, through the C loop that NumPy would run."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.runtime import ops
from autograph.runtime.foreign import ForeignFunction, address_of
from autograph.runtime.graph import Type
from autograph.runtime.ops.primitive import QUIET
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import EagerTensor, Tensor

_CAPSULE = b"numpy_1.24_ufunc_call_info"  # NumPy will change the name if it changes the layout.


class _Loop(bytes):
    """NumPy's `ufunc_call_info`: the loop, its context, its data, and then whether it needs the GIL."""

    owner: Any


@functools.lru_cache(256)
def _loop(ufunc: Any, kinds: tuple[np.dtype, ...]) -> _Loop | None:
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    try:
        resolved, capsule = ufunc._resolve_dtypes_and_context(kinds)
        ufunc._get_strided_loop(capsule)
        loop = _Loop(ctypes.string_at(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, _CAPSULE), 25))
    except (AttributeError, TypeError, ValueError):
        return None
    loop.owner = capsule
    return loop if resolved == kinds and not loop[24] else None


def call(ufunc: Any, operands: Sequence[Tensor], types: Sequence[Type]) -> list[Tensor] | None:
    """The one result of a ufunc of real scalars, or None for any other call."""
    every = [*(Type(x.dtype, x._shape) for x in operands), *types]
    if type(ufunc) is not np.ufunc or ufunc.signature or len(types) != 1:
        return None
    if any(shape != () or dtype.dtype.kind not in "biuf" for dtype, shape in every):
        return None
    if (loop := _loop(ufunc, tuple(dtype.dtype for dtype, _ in every))) is None:
        return None

    def definition(receiver: Any, shape: Any, *arguments: np.ndarray) -> Any:
        return QUIET.copy().run(ufunc, *arguments, dtype=types[0].dtype.dtype)

    function = ForeignFunction(definition, "ufunc_loop", None, bytes.__basicsize__ - 1, None)
    given = EagerTensor(address_of(loop)), arrays.integers([]), *operands
    return apply(ops.callback, *given, function=function, types=tuple(types), label=ufunc.__name__)
