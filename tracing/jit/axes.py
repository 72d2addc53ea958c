"""The rule of `vmap`: the axes along which it takes arguments apart, and puts results together."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from autograph.tracing import arrays, tree
from autograph.tracing.batching.rules import moved
from autograph.tracing.context import is_tracing, state
from autograph.tracing.jit.transformed import Application, is_plain_tensor, like, tensor_of
from autograph.tracing.mapping import StagedLoop, map_items
from autograph.tracing.ndarrays.array import NumpyScalar, TracedArray
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.weak import WeakScalar


def checked_axes(axes: Any, name: str) -> Any:
    """A copy of a nest of axes, each of which is an int or None."""

    def checked(axis: Any) -> int | None:
        if axis is not None and (isinstance(axis, bool) or not isinstance(axis, (int, np.integer))):
            raise TypeError(f"{name} must be an int, None, or a nest of those, not {axes!r:.80}.")
        return None if axis is None else operator.index(axis)

    return tree.map(checked, axes)


def over_axes(in_axes: Any, out_axes: Any, axis_size: int | None, staged_loop: StagedLoop, call: Application) -> Any:
    function, args, kwargs = call.parts()
    axes = [*_spread(in_axes, tuple(args), "in_axes"), *_spread(0, kwargs, "in_axes")]
    picked = [(leaf, axis) for leaf, axis in zip(tree.leaves((args, kwargs)), axes) if axis is not None]
    tensors = [_with_items_first(leaf, axis) for leaf, axis in picked]
    count = _count([arrays.dimension(x, 0) for x in tensors] + [axis_size] * (axis_size is not None))

    def arguments(items: Iterator[Any]) -> Any:
        remaining = iter(axes)
        return tree.replace(lambda leaf: leaf if next(remaining) is None else next(items), (args, kwargs))

    if not is_tracing():
        columns = [x if is_plain_tensor(leaf) else x.numpy() for (leaf, _), x in zip(picked, tensors)]
        calls = (tree.replace(_copied, arguments(column[at] for column in columns)) for at in range(count))
        results = [call.given(*each) for each in calls]
        return _joined(results, out_axes, any(map(is_plain_tensor, tree.leaves((args, kwargs)))))

    def one_item(rows: list[Tensor], function: Any = function) -> Any:
        """A region finds what it may change through the closures and defaults of its functions."""
        return call.given(*arguments(map(_item, [leaf for leaf, _ in picked], rows)))

    found = map_items(one_item, tensors or [arrays.arange(count)], count, _to_tensor, staged_loop)
    leaves = zip(tree.leaves(found.model), _spread(out_axes, found.model, "out_axes"))
    present = [pair for pair in leaves if pair[0] is not None]
    placed = map(_placed, found.tensors, found.varies, [axis for _, axis in present])
    return found.nested([_result(call, leaf, x) for (leaf, _), x in zip(present, placed)])


def _spread(axes: Any, values: Any, name: str) -> list[int | None]:
    """An axis for each leaf of some values, from a nest that may stop short of their leaves."""
    if not tree.is_node(axes):
        return [None if leaf is None else axes for leaf in tree.leaves(values)]
    inner = tree.children(axes)
    fits = tree.is_node(values) and len(inner) == len(tree.children(values))
    if not fits or (
        (isinstance(axes, Mapping) or isinstance(values, Mapping)) and tree.keys(axes) != tree.keys(values)
    ):
        nesting = tree.map(lambda leaf: leaf if leaf is None else ..., values)
        raise ValueError(f"{name} has {axes!r:.200} for values that are nested as {nesting!r:.200}.")
    return [axis for pair in zip(inner, tree.children(values)) for axis in _spread(*pair, name)]


def _with_items_first(leaf: Any, axis: int) -> Tensor:
    x = tensor_of(leaf) if isinstance(leaf, (TensorLike, TracedArray, np.ndarray)) else None
    if x is None or (x._shape is not None and not -len(x._shape) <= axis < len(x._shape)):
        what = f"{leaf!r:.80}" if x is None else f"an argument of shape {x._shape}"
        raise ValueError(f"vmap cannot map over axis {axis} of {what}. Fix: give it None in in_axes.")
    return moved(x, axis, 0)


def _count(sizes: list[Any]) -> Any:
    if not sizes:
        raise ValueError("vmap needs an argument to map over, or an axis_size.")
    known = list(dict.fromkeys(size for size in sizes if isinstance(size, int)))
    if len(known) > 1:
        raise ValueError(f"The mapped axes of vmap must have one size, but have sizes {known[0]} and {known[1]}.")
    count = (known or sizes)[0]
    for size in (size for size in sizes if size is not count):
        arrays.require(size == count, "the mapped axes of vmap have sizes {} and {}", count, size)
    return count


def _item(leaf: Any, row: Tensor) -> Any:
    return NumpyScalar.of(row) if state.numpy and row._shape == () and not is_plain_tensor(leaf) else like(leaf, row)


def _is_pythons(leaf: Any) -> bool:
    return type(leaf) in (bool, int, float, complex, WeakScalar)


def _to_tensor(leaf: Any) -> Tensor:
    """Among tensors a Python number gets the dtype that it would in `vectorized_map`, and among arrays NumPy's."""
    return tensor_of(leaf) if state.numpy else as_tensor(leaf)


def _result(call: Application, leaf: Any, x: Tensor) -> Any:
    return x if _is_pythons(leaf) and not state.numpy else call.result(leaf, x)


def _placed(x: Tensor, varies: bool, axis: int | None) -> Tensor:
    if axis is None:
        if varies:
            raise ValueError("out_axes is None for a result of vmap that depends on the mapped arguments.")
        return x[0]
    if x._shape is not None and not -len(x._shape) <= axis < len(x._shape):
        raise ValueError(f"out_axes is {axis} for a result of vmap that has shape {x._shape[1:]} for each item.")
    return moved(x, 0, axis)


# In Python, after a staging error.


def _copied(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _joined(results: list[Any], out_axes: Any, gives_tensors: bool) -> Any:
    if not results:
        raise ValueError("vmap has no items, and cannot tell the shapes of its results without compiling the function.")
    axes = iter(_spread(out_axes, results[0], "out_axes"))

    def stacked(*leaves: Any) -> Any:
        axis = next(axes)
        if leaves[0] is None:
            return None
        x = arrays.stack(leaves) if gives_tensors else as_tensor(np.stack(leaves))
        x = _placed(x, axis is None and len({row.tobytes() for row in x.numpy()}) > 1, axis)
        return x if gives_tensors else x.numpy()

    return tree.map(stacked, *results)
