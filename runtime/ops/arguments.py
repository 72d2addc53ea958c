"""Ops that change an argument in place: they treat an input of the outermost graph as the caller's memory.

An input that is written is used only by these ops, and to be measured. Its array must be writable, C-contiguous,
aligned and in native byte order, and may overlap no other input. Since a write is an effect, a run that fails leaves
in that array what had been written by then.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from autograph.runtime import shapes
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Node, Type, Value
from autograph.runtime.ops.primitive import Primitive, common_dtype

__all__ = ["ARGUMENT_OPS", "overwritten_by", "read_argument", "write_argument"]


class ReadArgument(Primitive):
    """The value that an argument has now."""

    arity = 1
    reads_state = True

    def infer(self, argument: Value) -> Type:
        return argument.type

    def numpy(self, argument: np.ndarray) -> Any:
        return argument.copy()

    def can_fail(self, node: Node) -> bool:
        return False


class WriteArgument(Primitive):
    """Give an argument a new value of the same shape. If that is an update of its old one, only the update is made."""

    arity = 2
    multiple_results = True
    has_effects = True

    def infer(self, argument: Value, x: Value) -> list[Type]:
        common_dtype([argument, x])
        if argument.shape is None or x.shape is None or not shapes.compatible(argument.shape, x.shape):
            wanted, given = shapes.describe(argument.shape), shapes.describe(x.shape)
            raise ShapeError(f"an argument of shape {wanted} cannot take a value of shape {given}")
        return []

    def numpy(self, argument: np.ndarray, x: np.ndarray) -> Any:
        argument[...] = x
        return ()

    def can_fail(self, node: Node) -> bool:
        return False  # Whoever adds the node has made the shapes agree.


read_argument = ReadArgument("ReadArgument")
write_argument = WriteArgument("WriteArgument")
ARGUMENT_OPS = frozenset({read_argument, write_argument})


def overwritten_by(nodes: Iterable[Node]) -> list[Value]:
    """The inputs that some of these nodes write."""
    return list(dict.fromkeys(node.inputs[0] for node in nodes if node.op is write_argument))
