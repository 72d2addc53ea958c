"""Finding our form of a function: one in the table, any ufunc, or a method of a ufunc."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from autograph.numpy.foreign import foreign_ufunc
from autograph.numpy.registry import FUNCTIONS, Row
from autograph.numpy.ufunc_methods import METHODS


def function_for(original: Any) -> Row | None:
    """The row for something that is called, such as `np.sum`, `scipy.special.j0` or `np.add.at`, if there is one."""
    if isinstance(original, Hashable) and original in FUNCTIONS:
        return FUNCTIONS[original]
    if isinstance(original, np.ufunc):
        return None if original.signature else Row(foreign_ufunc(original))
    ufunc = getattr(original, "__self__", None)
    if not isinstance(ufunc, np.ufunc) or ufunc.signature or (row := function_for(ufunc)) is None:
        return None
    name = original.__name__
    if name not in METHODS:
        return row if name == "__call__" else None
    return Row(functools.partial(METHODS[name], ufunc, row.function), writes="a" if name == "at" else None)
