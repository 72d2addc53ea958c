"""An argument that is written is memory which the program reads and writes where it lies, as a Variable is."""

from __future__ import annotations

from typing import Any

from autograph.runtime import ops
from autograph.runtime.loops import scalar
from autograph.runtime.lower.lazy_tensor import LazyTensor
from autograph.runtime.lower.lowering import Lowering, lowers


@lowers(ops.read_argument)
def read_argument(code: Lowering, argument: LazyTensor) -> LazyTensor:
    array = code.arguments.get(code.node.inputs[0])
    return argument if array is None else LazyTensor.view(array)


@lowers(ops.write_argument)
def write_argument(code: Lowering, argument: LazyTensor, x: LazyTensor) -> Any:
    array = code.arguments[code.node.inputs[0]]
    code.require(scalar.every(map(scalar.equal, x.shape, array.shape)))
    if (source := x.array()) is None or source.buffer is not array.buffer:  # Or else it was updated in place.
        code.detach(array.buffer)
        code.write(LazyTensor.view(array), x)
    return []
