"""Lowering for the calls that have been seen. Open sizes that are equal in all of those share one symbol."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autograph.runtime import shapes
from autograph.runtime.graph import Graph
from autograph.runtime.loops import scalar
from autograph.runtime.loops.guards import guard
from autograph.runtime.loops.memory import Array
from autograph.runtime.loops.statements import Example, InputAxis, Program
from autograph.runtime.lower.lowering import is_opaque

Pairs = Sequence[tuple[InputAxis, InputAxis]]


def has_parameters(graph: Graph) -> bool:
    """Whether an example could say anything that the types of the inputs do not."""
    return any(not shapes.is_static(x.shape) or (x.shape == () and x.dtype.is_integer) for x in graph.inputs)


def example_of(arrays: Sequence[np.ndarray]) -> Example:
    return [int(x) if x.ndim == 0 and x.dtype.kind in "iu" else x.shape for x in arrays]


def equal_axes(graph: Graph, examples: Sequence[Example]) -> Pairs:
    """Each open axis that is as long as an earlier one in every example, after the earliest such."""
    firsts: dict[tuple[int, ...], InputAxis] = {}
    pairs = []
    for position, value in enumerate(graph.inputs if examples else ()):
        for axis, size in enumerate(() if is_opaque(value) else value.shape or ()):
            if size is None:
                sizes = tuple(example[position][axis] for example in examples)  # type: ignore[index]
                pairs.append((firsts.setdefault(sizes, (position, axis)), (position, axis)))
    return [(first, second) for first, second in pairs if first != second]


def guard_equal_axes(program: Program, pairs: Pairs) -> None:
    """Give the second axis of each pair a symbol of its own, which only a guard uses."""
    for _, (position, axis) in pairs:
        array, own = program.inputs[position], scalar.symbol(name="size")
        assert isinstance(array, Array)
        program.inputs[position] = array.buffer.shaped([*array.shape[:axis], own, *array.shape[axis + 1 :]])
        program.body = [guard(scalar.equal(own, array.shape[axis])), *program.body]
