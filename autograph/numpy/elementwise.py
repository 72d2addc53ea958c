"""What every ufunc does around its formula: choosing dtypes, and casting the operands."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.numpy.operands import cast, kind_of, operand, tensor
from autograph.numpy.promotion import as_dtype, rules
from autograph.numpy.registry import implements
from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor

Function = Callable[..., Any]


def resolve(original: np.ufunc, values: Any, dtype: Any, casting: str) -> tuple[list[Tensor], tuple[DType, ...]]:
    """A ufunc's operands in the dtypes of the loop that NumPy would choose, and the dtypes of its results."""
    if len(values) != original.nin:
        raise TypeError(f"{original.__name__}() takes {original.nin} operands, but {len(values)} were given")
    operands = [operand(value) for value in values] if len(values) > 1 else [tensor(values[0])]
    loop = rules().loop(original, tuple(map(kind_of, operands)), None if dtype is None else as_dtype(dtype), casting)
    return [tensor(value, wanted) for value, wanted in zip(operands, loop)], loop[len(values) :]


def with_formula(original: np.ufunc, formula: Function, widens: bool = False) -> Function:
    """A ufunc, from a formula on tensors of its loop's dtypes. If it `widens`, float16 is rounded only at the end."""

    def function(*operands: Any, dtype: Any = None, casting: str = "same_kind") -> Any:
        tensors, results = resolve(original, operands, dtype, casting)
        result = formula(*map(widened, tensors)) if widens else formula(*tensors)
        return cast(result, results[0]) if len(results) == 1 else tuple(map(cast, result, results))

    function.__name__ = function.__qualname__ = original.__name__
    return function


def ufunc(original: np.ufunc, *aliases: np.ufunc, widens: bool = False) -> Callable[[Function], Function]:
    """Make a ufunc of the decorated formula, and enter it in the table."""
    return lambda formula: implements(original, *aliases)(with_formula(original, formula, widens))


def primitive(original: np.ufunc, op: ops.Primitive, **by_kind: Function | ops.Primitive) -> Function:
    """A ufunc that is one op, but for kinds of dtype that are named by NumPy's letters: `b`, `i`, `u`, `f`, `c`."""

    def formula(*tensors: Tensor) -> Tensor:
        chosen = by_kind.get(tensors[0].dtype.dtype.kind, op)
        return apply(chosen, *tensors) if isinstance(chosen, ops.Primitive) else chosen(*tensors)

    return ufunc(original)(formula)


def widened(x: Tensor) -> Tensor:
    return cast(x, dtypes.float32) if x.dtype is dtypes.float16 else x


def parts(z: Tensor) -> tuple[Tensor, Tensor]:
    """The real and the imaginary part of complex numbers."""
    return apply(ops.real, z), apply(ops.imaginary, z)


def on_parts(function: Function, z: Tensor) -> Tensor:
    """A real function of real numbers, or of each part of complex ones."""
    return apply(ops.make_complex, *map(function, parts(z))) if z.dtype.is_complex else function(z)


def calling(op: ops.Primitive) -> Function:
    return functools.partial(apply, op)
