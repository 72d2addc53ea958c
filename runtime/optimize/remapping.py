"""Rules that turn several ops into one that does the same work in less memory."""

from __future__ import annotations

from autograph.runtime import ops, shapes
from autograph.runtime.graph import Node, Value
from autograph.runtime.optimize.analysis import is_positive_zero, lacks_negative_zero
from autograph.runtime.optimize.options import Switch
from autograph.runtime.optimize.rules import literal, rewrites
from autograph.runtime.optimize.structure import permutation


@rewrites(ops.matmul, switch=Switch.REMAPPING, keeps_failures=True)
def fold_transposes_into_matmul(node: Node) -> Value | None:
    """Let a matmul read an operand transposed."""
    operands, attrs = list(node.inputs), dict(node.attrs)
    for position, flag in enumerate(("transpose_a", "transpose_b")):
        inner = operands[position].producer
        if inner is not None and inner.op is ops.transpose and (order := permutation(inner)):
            rank = len(order)
            if order == (*range(rank - 2), rank - 1, rank - 2):
                operands[position], attrs[flag] = inner.inputs[0], not attrs[flag]
    return ops.matmul(*operands, **attrs) if operands != node.inputs else None


@rewrites(ops.add, switch=Switch.REMAPPING)
def add_update_in_place(node: Node) -> Value | None:
    """Turn `total + update(zeros, ...)`, which is how the gradient of a slice arrives, into an update of `total`."""
    for total, addend in (node.inputs, node.inputs[::-1]):
        match addend.producer:
            case Node(op=ops.Update() as op, inputs=[base, updates, *indices], attrs=attrs) if is_positive_zero(base):
                if not (shapes.is_static(total.shape) and total.shape == addend.shape) or total is addend:
                    continue
                hits_each_once = all(shapes.size(index.shape) == 1 for index in indices)
                if attrs["combine"] == "add" and (hits_each_once or node.fast_math or total.dtype.is_integer):
                    start = ops.add(total, literal(0, total.dtype))  # It goes too, unless there may be a -0.
                    return op(start, updates, *indices, **attrs)
                if attrs["combine"] == "set" and hits_each_once and lacks_negative_zero(total):
                    return op(total, updates, *indices, **attrs | {"combine": "add"})
    return None
