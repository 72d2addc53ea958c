"""Finding our form of a function: one in the table, any ufunc, or a method of a ufunc."""

from __future__ import annotations

import functools
from types import BuiltinMethodType, MethodWrapperType
from typing import Any

import numpy as np

from autograph.numpy.foreign import foreign_ufunc
from autograph.numpy.registry import FUNCTIONS, Row
from autograph.numpy.ufunc_methods import METHODS


def function_for(original: Any) -> Row | None:
    """The row for something that is called, such as `np.sum`, `scipy.special.j0` or `np.add.at`, if there is one."""
    try:
        if original in FUNCTIONS:
            return FUNCTIONS[original]
    except TypeError:  # It cannot be hashed.
        return None
    if isinstance(original, np.ufunc):
        return _row(original, "__call__")
    owner = original.__self__ if isinstance(original, (BuiltinMethodType, MethodWrapperType)) else None
    return _row(owner, original.__name__) if isinstance(owner, np.ufunc) else None


@functools.lru_cache(1024)
def _row(ufunc: np.ufunc, method: str) -> Row | None:
    if ufunc.signature:
        return None
    row = FUNCTIONS.get(ufunc) or Row(foreign_ufunc(ufunc))
    if method not in METHODS:
        return row if method == "__call__" else None
    return Row(functools.partial(METHODS[method], ufunc, row.function), writes="a" if method == "at" else None)
