"""`vmap`: a function of one item as a function of many."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable
from typing import Any

from autograph.api.conversion import converted
from autograph.api.jit import in_numpy
from autograph.api.rows import map_fn
from autograph.tracing import tree
from autograph.tracing.context import is_tracing


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, axis_name: Any = None, axis_size: int | None = None
) -> Callable[..., Any]:
    """A compiled function that applies `fun` to each slice of its arguments along an axis, and stacks the results.

    `in_axes` is the axis of every positional argument, or a nest that gives one for each, with None for an argument
    that all the items share. Keyword arguments are mapped along axis 0. `out_axes` says likewise where the new axis
    goes in the results. Arrays give arrays, and tensors give tensors. `fun` works on copies of the arrays.
    `axis_size` is the number of items, if no argument tells it. `axis_name` is accepted, and nothing uses it.
    """
    from autograph.tracing.function.polymorphic import Function
    from autograph.tracing.jit.axes import checked_axes

    if not callable(fun):
        raise TypeError(f"vmap needs something that can be called, not {fun!r:.80}.")
    if axis_size is not None and (axis_size := operator.index(axis_size)) < 0:
        raise ValueError(f"axis_size={axis_size} is negative.")
    if tree.is_node(in_axes) and not isinstance(in_axes, (list, tuple)):
        raise TypeError(
            f"in_axes must be an int, None, or a tuple with an entry for each argument, not {in_axes!r:.80}."
        )
    leaves, structure = tree.flatten((checked_axes(in_axes, "in_axes"), checked_axes(out_axes, "out_axes")))
    is_kept = isinstance(fun, (Function, types.FunctionType, types.MethodType)) and not is_tracing()
    return (_recent if is_kept else _made)(fun, tuple(leaves), structure, axis_size)


def _made(fun: Any, leaves: tuple[Any, ...], structure: tree.TreeDef, axis_size: int | None) -> Callable[..., Any]:
    from autograph.tracing.jit.axes import over_axes
    from autograph.tracing.jit.transformed import MayFallBack

    in_axes, out_axes = tree.unflatten(structure, leaves)
    rule = functools.partial(over_axes, in_axes, out_axes, axis_size, map_fn)
    return MayFallBack(rule, fun, (), (in_numpy, converted), (vmap, (fun, in_axes, out_axes, None, axis_size)))


_recent = functools.lru_cache(32)(_made)  # So that `vmap(f)(x)` in a loop compiles once.
