"""What becomes of the numbers, arrays and Variables in a result. Only the outermost call makes tensors of them."""

from __future__ import annotations

import enum
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.runtime.graph import Graph, Value
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import GraphTensor, Tensor, TensorLike
from autograph.tracing.weak import WeakScalar, require_room

_BECOME_TENSORS = (bool, int, float, complex, str, bytes, np.ndarray, np.generic, TensorLike)
_FIX = "return it as a float64 tensor"


class Boundary(enum.Enum):
    """Who makes a call. A trace serves all those for whom its result would be the same."""

    INNER = "from another decorated function"  # Nothing is converted.
    OUTER = "from Python"  # Numbers, arrays and Variables become tensors.
    CONCRETE = "for a ConcreteFunction"  # Besides, older containers are copied, since a signature must describe them.


def becomes_a_tensor(value: Any) -> bool:
    """Whether the outermost call gives a tensor for a value."""
    return isinstance(value, _BECOME_TENSORS) and not isinstance(value, enum.Enum)


def returned(value: Any, floats: DType) -> Tensor:
    """A number, an array or a Variable as the outermost call gives it. A Python float gets the dtype `floats`."""
    if isinstance(value, WeakScalar) and value.dtype.is_floating:
        tensor = value._as_dtype(floats)
        if floats is not dtypes.float64 and not _is_widened(value._value):
            whole = GraphTensor(value._value)
            fits = ((abs(tensor) != math.inf) | (abs(whole) == math.inf)) & ((tensor != 0) | (whole == 0))
            require_room(fits, floats, "a Python float that is returned", _FIX)
        return tensor
    if not isinstance(value, float) or isinstance(value, np.generic):
        return as_tensor(value)
    with np.errstate(over="ignore", under="ignore"):
        narrowed = floats.as_numpy_dtype(value)
    if (math.isfinite(value) and np.isinf(narrowed)) or (value != 0 and narrowed == 0):
        raise OverflowError(f"the result {value} does not fit in {floats.name}; {_FIX}")
    return as_tensor(value, floats)


def _is_widened(value: Value) -> bool:
    return value.producer is not None and value.producer.op is ops.cast


def made_from_float64(graph: Graph, inputs: Collection[Value] = ()) -> set[Value]:
    """The values that a float64 tensor went into by way of a Python number, given some for which that is known.

    A tensor becomes a Python float through a StopGradient. A condition only chooses, so nothing goes on through a bool.
    """
    found = set(inputs)
    _spread(graph, found)
    return found


def _spread(graph: Graph, found: set[Value]) -> None:
    def hand_on(sources: Sequence[Value], targets: Sequence[Value], among: Collection[Value] = found) -> set[Value]:
        return {target for source, target in zip(sources, targets) if source in among}

    for node in graph.nodes:
        if node.op is ops.stop_gradient:
            found.update(value for value in node.outputs if value.dtype is dtypes.float64)
        elif node.op is ops.branch:
            for side in node.subgraphs:
                _spread(side, found)
                found |= hand_on(side.outputs, node.outputs)
        elif node.op is ops.loop:
            body, state = node.attrs["body"], hand_on(node.inputs[1:], node.attrs["body"].inputs)
            while True:
                found |= state
                _spread(body, found)
                if (state := hand_on(body.outputs[1:], body.inputs)) <= found:
                    break
            found |= hand_on(body.inputs, node.outputs)
        elif node.op is ops.call:  # Other calls share its body, so what is found in there is kept apart.
            body = node.attrs["body"]
            inside = made_from_float64(body, hand_on(node.inputs, body.inputs) | found.intersection(body.captures()))
            found |= hand_on(body.outputs, node.outputs, inside)
        elif node.op is not ops.shape and not found.isdisjoint(node.inputs):
            found.update(value for value in node.outputs if not value.dtype.is_bool)
