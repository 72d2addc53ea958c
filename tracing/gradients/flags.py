"""Carrying a bool out of a branch, or around a loop, that has been traced already."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from autograph.runtime import dtypes
from autograph.runtime.graph import Graph, Node
from autograph.tracing import regions
from autograph.tracing.context import recording
from autograph.tracing.dispatch import value_of
from autograph.tracing.gradients.cotangents import Live
from autograph.tracing.gradients.residuals import add_result
from autograph.tracing.gradients.surgery import inserting
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor


def out_of_branch(node: Node, flags: Sequence[Live]) -> Live:
    """The flag of whichever side of an If has run."""
    if flags[0] is flags[1]:
        return flags[0]
    for side, flag in zip(node.subgraphs, flags):
        with recording(side):
            side.outputs.append(value_of(as_tensor(flag)))
    return add_result(node, side.parent, side.outputs[-1], ())


def into_loop(node: Node, initial: Live) -> Tensor:
    """Add a flag to a While's state, and give it as the body sees it. `out_of_loop` must follow, in the same order."""
    body = node.attrs["body"]
    with before(node, body.parent):
        node.inputs.append(value_of(as_tensor(initial)))
    with recording(body):
        return regions.placeholder(dtypes.bool, ())


def out_of_loop(node: Node, following: Live) -> Tensor:
    """Give such a flag its value for the next iteration, and get its last."""
    body = node.attrs["body"]
    with recording(body):
        body.outputs.append(value_of(as_tensor(following)))
    return add_result(node, body.parent, body.outputs[-1], ())


def before(node: Node | None, home: Graph) -> contextlib.AbstractContextManager[None]:
    """Send ops to just before a node of a graph or, with None, to its end."""
    return inserting(home, len(home.nodes) if node is None else home.nodes.index(node))
