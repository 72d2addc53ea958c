"""Functions of functions, with JAX's signatures."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

from autograph.api.conversion import converted
from autograph.api.jit import in_numpy
from autograph.tracing.context import is_tracing


def grad(fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A compiled function that gives the gradient of `fun`, which returns one real number.

    `argnums` says which positional argument to differentiate by; a sequence gives a tuple of gradients. Each is nested
    as its argument is. Arrays and Python floats give NumPy's values, and tensors give tensors. `fun` works on copies of
    the arrays among its arguments. With `has_aux` it returns a pair, and the result is `(gradient, aux)`.
    """
    return _transformed(grad, fun, argnums, has_aux)


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but the result is `(value, gradient)`, or with `has_aux`, `((value, aux), gradient)`."""
    return _transformed(value_and_grad, fun, argnums, has_aux)


def _transformed(maker: Any, fun: Any, argnums: Any, has_aux: bool) -> Callable[..., Any]:
    from autograph.tracing.function.polymorphic import Function
    from autograph.tracing.jit.transformed import checked_argnums

    if not callable(fun):
        raise TypeError(f"{maker.__name__} needs something that can be called, not {fun!r:.80}.")
    is_kept = isinstance(fun, (Function, types.FunctionType, types.MethodType)) and not is_tracing()
    return (_recent if is_kept else _made)(maker, fun, checked_argnums(argnums), bool(has_aux))


def _made(maker: Any, fun: Any, argnums: Any, has_aux: bool) -> Callable[..., Any]:
    from autograph.tracing.jit import derivatives
    from autograph.tracing.jit.transformed import Transformed

    rule = functools.partial(derivatives.gradient if maker is grad else derivatives.value_and_gradient, has_aux)
    return Transformed(rule, fun, argnums, (in_numpy, converted), (maker, (fun, argnums, has_aux)))


_recent = functools.lru_cache(32)(_made)  # So that `grad(f)(x)` in a loop compiles once.
