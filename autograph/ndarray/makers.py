"""NumPy's ways of making an array that no function on tensors covers: from code, from a subscript, or of any dtype."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.ndarray import calls
from autograph.ndarray.calls import on_arrays
from autograph.ndarray.values import operand, settled, wrapped
from autograph.numpy import FUNCTIONS, linalg
from autograph.numpy.errors import require
from autograph.numpy.host import host_call
from autograph.numpy.operands import cast, tensor
from autograph.numpy.promotion import rules
from autograph.numpy.shorthands import SHORTHANDS
from autograph.operators import builtins, upcalls
from autograph.runtime import dtypes
from autograph.runtime.dtypes import DType
from autograph.runtime.graph import Type
from autograph.runtime.shapes import Shape
from autograph.tracing.staging.branches import switch
from autograph.tracing.tensor import Tensor

_Eig: Any = type(np.linalg.eig(np.eye(1)))


class Shorthand:
    """Stands for `np.r_` or one of its kind."""

    def __init__(self, original: Any) -> None:
        self._make = SHORTHANDS[id(original)]

    @settled
    def __getitem__(self, key: Any) -> Any:
        return wrapped(self._make(operand(key)), axes=None if self._make is SHORTHANDS[id(np.c_)] else ())


@on_arrays(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return upcalls.call(function)(*calls.call(np.indices, shape, dtype), **kwargs)


@on_arrays(np.fromiter)
def fromiter(iter: Any, dtype: Any) -> Any:
    made = calls.call(np.array, builtins.list_(iter), dtype)
    require(made.ndim == 1, ValueError, "setting an array element with a sequence.")
    return made


def _of_any_dtype(original: Any, x: Tensor, shapes: Sequence[Shape], candidates: Sequence[DType]) -> Any:
    """The results of a function whose data chooses their dtype, as a choice: a branch takes each use of them."""
    kinds = list(dict.fromkeys(candidates))

    def widened(array: np.ndarray) -> list[np.ndarray]:
        results = found if isinstance(found := original(array), tuple) else [found]
        return [np.array(kinds.index(dtypes.as_dtype(results[0].dtype))), *[each.astype(complex) for each in results]]

    types = [Type(dtypes.int64, ()), *[Type(dtypes.complex128, shape) for shape in shapes]]
    chosen, *results = host_call(f"np.{original.__name__}", widened, [x], types)

    def narrowed(result: Tensor, dtype: DType) -> Any:
        return wrapped(cast(result, dtype), axes=None)

    return [switch(chosen, [functools.partial(narrowed, result, dtype) for dtype in kinds]) for result in results]


def _real_or_complex(x: Tensor) -> list[DType]:
    dtype = rules().inexact(x.dtype)
    return [dtype, rules().result_type(dtype, complex)]


@on_arrays(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    x = linalg.matrices(operand(a), square=True)
    return _of_any_dtype(np.linalg.eigvals, x, [(x._shape or ())[:-1]], _real_or_complex(x))[0]


@on_arrays(np.linalg.eig)
def eig(a: Any) -> Any:
    x = linalg.matrices(operand(a), square=True)
    return _Eig(*_of_any_dtype(np.linalg.eig, x, [(x._shape or ())[:-1], x._shape], _real_or_complex(x)))


@on_arrays(np.roots)
def roots(p: Any) -> Any:
    """A polynomial with no roots but zeros gives float64."""
    x = tensor(operand(p))
    return _of_any_dtype(np.roots, x, [(None,)], [*_real_or_complex(x), dtypes.float64])[0]


@on_arrays(np.diag_indices)
def diag_indices(n: Any, ndim: int = 2) -> tuple[Any, ...]:
    """NumPy gives one array several times."""
    return _repeated(np.diag_indices, n, ndim)


@on_arrays(np.diag_indices_from)
def diag_indices_from(arr: Any) -> tuple[Any, ...]:
    return _repeated(np.diag_indices_from, arr)


def _repeated(function: Any, *args: Any) -> tuple[Any, ...]:
    made = calls.computed(function, FUNCTIONS[function], args, {})
    return made[:1] * len(made)
