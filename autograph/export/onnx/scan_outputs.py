"""ONNX's scan outputs, for a tensor that a loop only writes, a row at a time: most TensorArrays and growing lists.

ONNX has no update in place, so carrying one would copy all of it in every iteration. The loop carries its shape
instead, and hands out each row and its position as scan outputs, which take linear time. One scatter then replays
them.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import NamedTuple

from autograph.runtime import ops
from autograph.runtime.graph import Graph, Node, Value
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor


class ScanOutput(NamedTuple):
    """A loop variable that can become a scan output, and the nodes of the body that use it."""

    slot: int
    write: Node
    passive: list[Node]  # The Shapes and the Resize. Once a shape stands for the tensor, each gives its last operand.


def scan_outputs_of(body: Graph) -> Iterator[ScanOutput]:
    """The state of a loop that is only measured, grown, and written at one position."""
    users: dict[Value, list[Node | None]] = collections.defaultdict(list)
    for node in body.walk():
        for value in [*node.inputs, *(output for graph in node.subgraphs for output in graph.outputs)]:
            users[value].append(node)
    for value in body.outputs:
        users[value].append(None)
    for slot, (before, after) in enumerate(zip(body.inputs, body.outputs[1:])):
        match after.producer:
            case (
                Node(op=ops.scatter, inputs=[target, _, Value(shape=())], attrs={"axis": 0, "combine": "set"}) as write
            ):
                resize = [target.producer] if target.producer and _only_grows(target.producer, before) else []
                measures = [node for node in users[before] if node is not None and node.op is ops.shape]
                chain = [before, *(node.output for node in resize), after]
                count = sum(len(users[value]) for value in chain)
                if (resize or target is before) and after.graph is body and count == len(chain) + len(measures):
                    yield ScanOutput(slot, write, measures + resize)


def _only_grows(node: Node, tensor: Value) -> bool:
    if node.op is not ops.resize or node.inputs[0] is not tensor:
        return False
    length = node.inputs[1]
    while length.producer is not None and length.producer.op in (ops.concat, ops.pack) and length.shape != (0,):
        length = length.producer.inputs[0]
    return _is_at_least_length(length, tensor)


def _is_at_least_length(size: Value, tensor: Value) -> bool:
    match size.producer:
        case Node(op=ops.strided_slice, inputs=[Value(producer=Node(op=ops.shape, inputs=[x]))], attrs={"index": (0,)}):
            return x is tensor
        case Node(op=ops.maximum, inputs=operands):
            return any(_is_at_least_length(operand, tensor) for operand in operands)
        case Node(op=ops.add, inputs=[first, Value(shape=(), constant=step)]) if step is not None and step >= 0:
            return _is_at_least_length(first, tensor)
    return False


def replay(initial: Tensor, shape: Tensor, positions: Tensor, rows: Tensor) -> Tensor:
    """The tensor after the loop. If there was no iteration, ONNX does not know the shape of the rows."""
    positions = arrays.reshape(positions, [-1])
    rows = arrays.reshape(rows, arrays.concat([arrays.shape(positions), shape[1:]]))
    return apply(ops.scatter, apply(ops.resize, initial, shape), rows, positions, axis=0, combine="set")
