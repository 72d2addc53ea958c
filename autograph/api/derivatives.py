"""Functions of functions, with JAX's signatures."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.api.conversion import converted
from autograph.api.jit import in_numpy
from autograph.tracing import tree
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


def jvp(fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """Forward mode: `(fun(*primals), its derivative along tangents)`, and with `has_aux`, `aux` as a third item.

    `primals` and `tangents` are tuples or lists that nest alike. A tangent of None holds its primal fixed.
    Memory does not grow with the iterations of a loop.
    """
    if not (isinstance(primals, (tuple, list)) and isinstance(tangents, (tuple, list))):
        raise TypeError("jvp takes its primals and tangents as tuples or lists. Fix: write jvp(f, (x,), (v,)).")
    widened = tree.replace(lambda leaf: np.float64(leaf) if type(leaf) is float else leaf, tuple(tangents))
    return _transformed(jvp, fun, range(len(primals)), has_aux)(*primals, widened)


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """Reverse mode: `(fun(*primals), pullback)`, and with `has_aux`, `aux` as a third item.

    `pullback(cotangent)` takes weights that nest as the value does, and gives a tuple with a gradient for each primal.
    It can be called any number of times, and `fun` does not run again.
    """
    from autograph.tracing.jit.pullbacks import with_pullback

    return with_pullback(_transformed(vjp, fun, range(len(primals)), has_aux), primals)


def jacfwd(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """Like `jacobian`, in forward mode: the cost grows with the size of the arguments."""
    return _transformed(jacfwd, fun, argnums, has_aux, holomorphic)


def jacrev(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """Like `jacobian`, in reverse mode: the cost grows with the size of the results."""
    return _transformed(jacrev, fun, argnums, has_aux, holomorphic)


def jacobian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """A compiled function that gives the Jacobian of `fun`, by whichever mode takes fewer passes.

    It is nested as the results are, and inside that as the arguments are. Each block has the axes of its result and
    then those of its argument. `holomorphic` promises that a function from complex to complex has a complex derivative.
    The rest is as for `grad`.
    """
    return _transformed(jacobian, fun, argnums, has_aux, holomorphic)


def hessian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """A compiled function that gives the second derivatives of `fun`: the `jacobian` of its `jacrev`."""
    return jacobian(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)


def _transformed(maker: Any, fun: Any, argnums: Any, *options: bool) -> Any:
    from autograph.tracing.function.polymorphic import Function
    from autograph.tracing.jit.transformed import checked_argnums

    if not callable(fun):
        raise TypeError(f"{maker.__name__} needs something that can be called, not {fun!r:.80}.")
    is_kept = isinstance(fun, (Function, types.FunctionType, types.MethodType)) and not is_tracing()
    return (_recent if is_kept else _made)(maker, fun, checked_argnums(argnums), *map(bool, options))


def _made(maker: Any, fun: Any, argnums: Any, *options: bool) -> Callable[..., Any]:
    from autograph.tracing.jit import derivatives, pullbacks
    from autograph.tracing.jit.transformed import Transformed

    rules: dict[Any, Callable[..., Any]] = {
        grad: derivatives.gradient,
        value_and_grad: derivatives.value_and_gradient,
        jvp: derivatives.value_and_tangent,
        vjp: pullbacks.value_alone,
        jacfwd: functools.partial(derivatives.jacobians, derivatives.by_columns),
        jacrev: functools.partial(derivatives.jacobians, derivatives.by_rows),
        jacobian: functools.partial(derivatives.jacobians, derivatives.by_the_fewer),
    }
    rule = functools.partial(rules[maker], *options)
    return Transformed(rule, fun, argnums, (in_numpy, converted), (maker, (fun, argnums, *options)))


_recent = functools.lru_cache(32)(_made)  # So that `grad(f)(x)` in a loop compiles once.
