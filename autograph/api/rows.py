"""Loops over the rows of tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph.api.arguments import ranked
from autograph.api.control_flow import as_tensors, like, results_of
from autograph.runtime import dtypes
from autograph.tracing import arrays, tree
from autograph.tracing.context import is_tracing
from autograph.tracing.operands import as_tensor
from autograph.tracing.regions import placeholder
from autograph.tracing.tensor_array import TensorArray


class _Rows:
    """The rows of a nest of tensors, along their common first axis."""

    def __init__(self, elems: Any, name: str) -> None:
        is_numbers = isinstance(elems, list) and all(isinstance(item, (int, float)) for item in elems)
        self.elems = as_tensor(elems) if is_numbers else tree.map(as_tensor, elems)
        leaves = tree.leaves(self.elems)
        if not leaves or any(leaf._shape == () for leaf in leaves):
            raise ValueError(f"{name} needs tensors of rank 1 or more to go through")
        lengths = sorted((arrays.dimension(leaf, 0) for leaf in leaves), key=lambda length: not isinstance(length, int))
        self.length = lengths[0]
        for other in lengths[1:]:
            arrays.require(other == self.length, f"the tensors of {name} have {{}} and {{}} rows", self.length, other)

    def __getitem__(self, position: Any) -> Any:
        return tree.map(lambda leaf: leaf[position], self.elems)

    def sweep(self, step: Callable[[Any, Any], Any], carried: Any, start: int = 0) -> Any:
        """`carried = step(position, carried)` for each position from `start` on."""
        from autograph.tracing.staging.loops import loop

        first = arrays.integers(start) if is_tracing() else start
        return loop(lambda now: now[0] < self.length, lambda now: (now[0] + 1, step(*now)), (first, carried))[1]

    def outputs(self, kinds: Any) -> list[TensorArray]:
        """An array with a slot for each row, for each dtype, spec or tensor in a nest."""
        return [
            TensorArray(getattr(kind, "dtype", kind) if hasattr(kind, "shape") else kind, size=self.length)
            for kind in tree.leaves(kinds)
        ]

    def stacked(self, kinds: Any, outputs: list[TensorArray]) -> Any:
        tensors = [output.stack() for output in outputs]
        known = self.length if isinstance(self.length, int) else None
        shaped = [arrays.ensure_shape(each, each._shape and (known, *each._shape[1:])) for each in tensors]
        return tree.with_leaves(kinds, shaped)


def _written(outputs: list[TensorArray], position: Any, values: Any) -> list[TensorArray]:
    return [output.write(position, value) for output, value in zip(outputs, tree.leaves(values))]


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: Any = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: Any = None,
    fn_output_signature: Any = None,
) -> Any:
    """Apply `fn` to each row of `elems`, a tensor or a nest of them, and stack the results.

    `fn_output_signature` gives the dtypes of the results. Without it they are whatever `fn` gives.
    """
    rows = _Rows(elems, "tf.map_fn")
    kinds = dtype if fn_output_signature is None else fn_output_signature
    first = None
    if kinds is None and (is_tracing() or rows.length):
        kinds = first = _first_result(lambda position: tree.map(as_tensor, fn(rows[position])))
    kinds = rows.elems if kinds is None else kinds
    outputs = rows.outputs(kinds)

    def step(position: Any, outputs: list[TensorArray]) -> list[TensorArray]:
        result = fn(rows[position])
        tree.assert_same_structure(kinds, result, check_types=False)
        return _written(outputs, position, result)

    if first is not None and not is_tracing():
        results = rows.stacked(kinds, rows.sweep(step, _written(outputs, 0, first), start=1))
    else:
        results = rows.stacked(kinds, rows.sweep(step, outputs))
    return results_of(results, back_prop)


def _first_result(row_result: Callable[[Any], Any]) -> Any:
    """Eagerly, the first row's result. In a trace, one of the same types, from a graph that is then dropped."""
    if not is_tracing():
        return row_result(0)
    from autograph.tracing.staging.loops import rehearse

    return rehearse(lambda: row_result(placeholder(dtypes.int64, ())))


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: Any = None,
) -> Any:
    """Stack each value of `total = fn(total, row)`. Without `initializer`, the first row is the first total."""
    rows = _Rows(elems, "tf.scan")

    def at(position: Any) -> Any:
        return rows.length - 1 - position if reverse else position

    def step(position: Any, carried: tuple[Any, list[TensorArray]]) -> tuple[Any, list[TensorArray]]:
        total = like(carried[0], fn(carried[0], rows[at(position)]), is_leaf=None)
        return total, _written(carried[1], at(position), total)

    first = rows[at(0)] if initializer is None else as_tensors(initializer, is_leaf=None)
    outputs = rows.outputs(first) if initializer is not None else _written(rows.outputs(first), at(0), first)
    _, outputs = results_of(rows.sweep(step, (first, outputs), start=int(initializer is None)))
    return results_of(rows.stacked(first, outputs), back_prop)


def foldl(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: Any = None,
) -> Any:
    """The last value of `total = fn(total, row)`. Without `initializer`, the first row is the first total."""
    rows = _Rows(elems, "tf.foldl")
    first = rows[0] if initializer is None else as_tensors(initializer)
    total = rows.sweep(lambda position, total: like(total, fn(total, rows[position])), first, int(initializer is None))
    return results_of(total, back_prop)


def foldr(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: Any = None,
) -> Any:
    """`foldl`, from the last row to the first."""
    backwards = tree.map(lambda leaf: leaf[::-1], _Rows(elems, "tf.foldr").elems)
    return foldl(fn, backwards, initializer, back_prop=back_prop)


def vectorized_map(fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True) -> Any:
    """`fn` of each row of a tensor, or of a nest of tensors, stacked. A tensor of one row is used for every row."""
    leaves, treedef = tree.flatten(elems)
    tensors = [ranked(leaf, "vectorized_map", "each tensor", 1) for leaf in leaves]
    if len(tensors) > 1:
        rows = arrays.shape(sum(arrays.zeros(arrays.shape(x)[:1]) for x in tensors))
        tensors = [arrays.broadcast_to(x, arrays.concat([rows, arrays.shape(x)[1:]])) for x in tensors]
    if not is_tracing():
        return map_fn(fn, tree.unflatten(treedef, tensors))
    from autograph.tracing.mapping import map_items

    count = _Rows(tensors, "tf.vectorized_map").length
    found = map_items(lambda row: fn(tree.unflatten(treedef, row)), tensors, count, as_tensor, map_fn)
    return found.nested(found.tensors)
