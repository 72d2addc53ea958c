"""The rules that choose dtypes. They are a parameter of the library: NumPy 2's, unless `using` says otherwise."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from autograph.numpy.errors import refuse
from autograph.runtime import dtypes
from autograph.runtime.dtypes import DType

Kind = DType | type
"""What promotion sees of an operand: its dtype, or `int`, `float` or `complex` for a Python number, which is weak."""


def as_dtype(dtype: Any) -> DType:
    """The DType for anything that `np.dtype` takes. Python's types stand for the defaults of the rules in force."""
    if type(dtype) is DType:
        return dtype
    if dtype is int or dtype is float or dtype is complex:
        return rules().default(dtype)
    return _numeric(np.dtype(dtype))


def _numeric(dtype: np.dtype) -> DType:
    found = dtypes.FROM_NUMPY.get(dtype)
    if found is None or found is dtypes.string:
        refuse(f"An array of dtype {dtype}")
    return found


class Rules:
    """NumPy 2's promotion. A subclass gives another library's."""

    def default(self, kind: type) -> DType:
        """The dtype of a Python int, float or complex that meets no array."""
        return _DEFAULTS[kind]

    def result_type(self, *kinds: Kind) -> DType:
        """The dtype that holds operands of all these kinds."""
        return _result_type(*self._anchored(kinds))

    def loop(self, ufunc: np.ufunc, kinds: tuple[Kind, ...], dtype: DType | None, casting: str) -> tuple[DType, ...]:
        """The dtypes to which a ufunc casts its operands, and then those of its results."""
        return _loop(ufunc, dtype, casting, *(kinds if dtype else self._anchored(kinds)))

    def _anchored(self, kinds: tuple[Kind, ...]) -> tuple[Kind, ...]:
        """Python numbers that meet no array take the default dtypes."""
        return kinds if DType in map(type, kinds) else tuple(map(self.default, kinds))  # type: ignore[arg-type]

    def accumulator(self, dtype: DType) -> DType:
        """The dtype of a sum or a product of many elements."""
        if dtype.is_floating or dtype.is_complex:
            return dtype
        return dtypes.uint64 if dtype.is_unsigned else dtypes.int64

    def long_sum(self, dtype: DType) -> DType:
        """The dtype in which many terms are added, before the sum is rounded to theirs.

        NumPy adds in pairs, which keeps the error small. Machine code keeps running totals, so it needs more digits.
        """
        return {dtypes.float32: dtypes.float64, dtypes.complex64: dtypes.complex128}.get(dtype, dtype)

    def inexact(self, dtype: DType) -> DType:
        """The dtype of a mean of many elements."""
        return dtype if dtype.is_floating or dtype.is_complex else self.default(float)


_DEFAULTS: dict[type, DType] = {int: dtypes.int64, float: dtypes.float64, complex: dtypes.complex128}


# These caches are typed, since a DType equals the Python type that spells it.
@functools.lru_cache(None, typed=True)
def _result_type(*kinds: Kind) -> DType:
    return _numeric(np.result_type(*[kind.dtype if isinstance(kind, DType) else kind() for kind in kinds]))


@functools.lru_cache(None, typed=True)
def _loop(ufunc: np.ufunc, dtype: DType | None, casting: Any, *kinds: Kind) -> tuple[DType, ...]:
    given = (*[kind.dtype if isinstance(kind, DType) else kind for kind in kinds], *[None] * ufunc.nout)
    options: Any = {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype.dtype,) * ufunc.nout}
    return tuple(map(_numeric, ufunc.resolve_dtypes(given, casting=casting, **options)))


NUMPY = Rules()
_rules = contextvars.ContextVar("rules", default=NUMPY)
rules = _rules.get


@contextlib.contextmanager
def using(chosen: Rules) -> Iterator[None]:
    """Put other rules in force for a block."""
    token = _rules.set(chosen)
    try:
        yield
    finally:
        _rules.reset(token)
