"""The one way that an op is applied to tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograph.runtime import ops, placement
from autograph.runtime.devices import placement_active
from autograph.runtime.graph import Value
from autograph.runtime.ops import partial
from autograph.tracing.context import state, user_location
from autograph.tracing.tensor import EagerTensor, GraphTensor, Tensor, out_of_scope


def apply(op: ops.Primitive, *inputs: Tensor, **attrs: Any) -> Any:
    """Run an op now or add its node, and tell the tapes. Gives a tensor, or a list for an op of several results."""
    outputs: list[Tensor]
    if state.graph is None:
        arrays = [tensor._array for tensor in inputs]
        results = placement.run_op(op, arrays, attrs, user_location) if placement_active else op.run(arrays, attrs)
        outputs = [EagerTensor(array) for array in results]
    else:
        node = state.graph.add(op, [value_of(tensor) for tensor in inputs], attrs, user_location(), state.fast_math)
        outputs = [GraphTensor(value) for value in node.outputs]
        for listener in state.trace.listeners if state.trace else ():
            listener.added(node)
    for tape in state.tapes:
        tape.record(op, inputs, attrs, outputs)
    return outputs if op.multiple_results else outputs[0]


def from_array(array: np.ndarray) -> Tensor:
    """A tensor that owns a C-contiguous array. In a trace, it is a constant of the graph."""
    if state.graph is None:
        return EagerTensor(placement.place(array) if placement_active else array)
    return GraphTensor(state.graph.add(ops.constant, (), {"value": array}, user_location()).output)


def value_of(tensor: Tensor) -> Value:
    """The tensor as a value that the current graph can use."""
    assert state.trace is not None and state.graph is not None
    if isinstance(tensor, EagerTensor):
        return state.trace.capture(tensor)
    assert isinstance(tensor, GraphTensor)
    if not state.graph.sees(tensor._value):
        raise out_of_scope(tensor)
    return tensor._value


def static_value(tensor: Tensor) -> np.ndarray | None:
    """The tensor's array, if it is known before the graph runs. The caller must not change it."""
    if state.graph is None:
        return np.asarray(tensor._array)
    return partial.static_value(value_of(tensor))
