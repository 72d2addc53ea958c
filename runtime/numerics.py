"""Finding the op that first makes a NaN or an infinity: a check after an eager op, and a graph with a check after each.

An op that only moves elements is never at fault. Nor is one that hands on an infinity, since masks are made of those.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.devices import placement_active
from autograph.runtime.errors import InvalidArgumentError, Location
from autograph.runtime.graph import Graph, Node, Value, building
from autograph.runtime.transforms import copy_graph

_REASON = "numerics"
_MOVES = frozenset(
    [ops.constant, ops.unspecified, ops.identity, ops.stop_gradient, ops.select, ops.bitcast, ops.sort]
    + [ops.ensure_shape, ops.reshape, ops.resize, ops.broadcast_to, ops.transpose, ops.pack, ops.concat, ops.pad]
    + [ops.windows, ops.strided_slice, ops.gather, ops.read_variable, ops.read_argument]
)


def set_checking(enabled: bool) -> None:
    """Every fast path already stands aside while placement is active, so the switch costs nothing when it is off."""
    (placement_active.add if enabled else placement_active.discard)(_REASON)


def is_checking() -> bool:
    return _REASON in placement_active


class InGradient(Location):
    """The line of an op, as that of the ops which make its gradient."""

    op: str

    @classmethod
    def of(cls, op: ops.Primitive, location: Location | None) -> Location | None:
        if location is None or isinstance(location, cls):
            return location
        result = cls(*location)
        result.op = "a call" if op is ops.call else op.name
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return Location, tuple(self)


def _computes(op: ops.Primitive, attrs: dict[str, Any]) -> bool:
    return not (op in _MOVES or op.regions or attrs.get("combine") == "set")


def _is_inexact(x: Value | np.ndarray) -> bool:
    return (x.dtype if isinstance(x, Value) else dtypes.FROM_NUMPY[x.dtype]) in dtypes.INEXACT


def check(
    op: ops.Primitive, attrs: dict[str, Any], results: Sequence[Any], operands: Sequence[Any], location: Location | None
) -> None:
    """Raise if an op that has run is at fault: if a result has a NaN, or an infinity that no operand accounts for."""
    for result in map(np.asarray, filter(_is_inexact, results)) if _computes(op, attrs) else ():
        if not (is_fine := np.isfinite(result)).all():
            arrays = list(map(np.asarray, operands))
            for is_given in map(np.isinf, filter(_is_inexact, arrays)):
                is_fine |= (is_given if isinstance(op, ops.Elementwise) else is_given.any()) & ~np.isnan(result)
            if not is_fine.all():
                raise Fault(attrs.get("label", op.name), location)(result, *arrays)


@dataclasses.dataclass(frozen=True)
class Fault:
    """Makes the error for an op that is at fault, from its result and its operands."""

    op: str
    location: Location | None

    def __call__(self, result: np.ndarray, *operands: np.ndarray) -> InvalidArgumentError:
        what = "made NaN" if np.isnan(result).any() else "made an infinity"
        if any(_is_inexact(x) and np.isnan(x).any() for x in operands):
            what = "was given NaN, which came from an argument, a constant or a Variable"
        where = f" in the gradient of {self.location.op}" if isinstance(self.location, InGradient) else ""
        lines = [f"{self.op}{where} {what}.", f"  result: {_described(result)}"]
        lines += [f"  operand {position}: {_described(x)}" for position, x in enumerate(operands)]
        return InvalidArgumentError("\n".join(lines))._blame(location=self.location)


def _described(x: np.ndarray) -> str:
    kind = f"{dtypes.FROM_NUMPY[x.dtype].name} {shapes.describe(x.shape)}"
    if x.size <= 6 or not _is_inexact(x):
        return f"{kind} {np.array2string(x.ravel() if x.ndim else x, threshold=6)}"
    finite, counts = (
        x[np.isfinite(x)],
        {"NaN": np.isnan(x).sum(), "infinite": np.isinf(x).sum(), "zero": (x == 0).sum()},
    )
    parts = [f"{count} {name}" for name, count in counts.items() if count]
    extremes = [f"from {finite.min():.6g} to {finite.max():.6g}"] if finite.size and x.dtype.kind == "f" else []
    return ", ".join([kind, *extremes, *parts])


def checked(graph: Graph) -> Graph:
    """A copy that raises where an op is at fault. It is made before optimising, while the ops are still the user's."""
    _add_checks(copy := copy_graph(graph), in_loop=False, statuses=[])
    return copy


def _add_checks(graph: Graph, in_loop: bool, statuses: list[Value]) -> None:
    """`statuses` are those of the speculations that are open. If one is not 0, no op is at fault."""
    nodes, graph.nodes, statuses = graph.nodes, [], list(statuses)
    for node in nodes:
        graph.nodes.append(node)
        if ops.bounds_speculation(node) and node.attrs["name"] == ops.SPECULATION_START:
            statuses += node.inputs
        elif ops.bounds_speculation(node) and node.inputs[0] in statuses:
            statuses.remove(node.inputs[0])
        for inner in node.subgraphs:
            _add_checks(inner, in_loop or node.op is ops.loop, statuses)
        # To read a whole tensor after each update of one row would make a loop quadratic.
        if _computes(node.op, node.attrs) and not (in_loop and isinstance(node.op, ops.Update)):
            with building(graph, node.location):
                for result in filter(_is_inexact, node.outputs):
                    _add_check(node, result, statuses)


def _add_check(node: Node, result: Value, statuses: Sequence[Value]) -> None:
    """`check`, in ops."""
    is_fine = _is_finite(result)
    for x in filter(_is_inexact, node.inputs):
        is_given = ops.logical_and(ops.logical_not(_is_finite(x)), ops.equal(x, x))
        is_given = is_given if isinstance(node.op, ops.Elementwise) else _over_all(ops.reduce_any, is_given)
        is_fine = ops.logical_or(is_fine, ops.logical_and(is_given, ops.equal(result, result)))
    holds = functools.reduce(
        ops.logical_or, [ops.cast(x, dtype=dtypes.bool) for x in statuses], _over_all(ops.reduce_all, is_fine)
    )
    ops.check(holds, result, *node.inputs, error=Fault(node.attrs.get("label", node.op.name), node.location))


def _is_finite(x: Value) -> Value:
    difference = ops.subtract(x, x)
    return ops.equal(difference, difference)


def _over_all(op: ops.Primitive, x: Value) -> Value:
    return x if x.shape == () else op(x, axes=None, keepdims=False)
