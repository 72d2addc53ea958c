"""The Trace of a decorated function, which turns the outside tensors that it captures into inputs or constants."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.runtime import ops, shapes
from autograph.runtime.graph import Node, Value
from autograph.tracing.context import Trace, state
from autograph.tracing.dispatch import static_value, value_of
from autograph.tracing.function.callbacks import Callbacks
from autograph.tracing.function.identities import StandIns
from autograph.tracing.function.observer import Observer
from autograph.tracing.function.traced import aliasing_matters
from autograph.tracing.places import Place
from autograph.tracing.tensor import EagerTensor, Tensor

_SMALL = 2 * shapes.MAX_RANK


class _Captured(Value):
    """An outside tensor. It is an input of the graph, unless the trace turns out to rely on its value."""

    __slots__ = ("array", "consulted")

    @property
    def constant(self) -> np.ndarray | None:
        self.consulted = self.array is not None
        return self.array

    @constant.setter
    def constant(self, array: np.ndarray | None) -> None:
        self.array, self.consulted = array, False


class FunctionTrace(Trace):
    """The trace of a decorated function. Inside another trace, it can see the values of that one's graphs."""

    callbacks: Callbacks
    stand_ins: StandIns

    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self.graph.parent = state.graph
        self._callers = state.trace.also_passed if state.trace else {}
        self.watched = dict(state.trace.watched) if state.trace else {}
        self.array_log = state.trace.array_log if state.trace else None
        self.observer = observer
        self.origins = observer.initialisers.origins
        self.specialised: dict[int, Tensor] = {}

    def capture(self, tensor: EagerTensor) -> Value:
        if id(tensor) not in self.captured:
            array = tensor._array
            known = np.asarray(array) if array.size <= _SMALL else None
            value = _Captured(tensor.dtype, array.shape, self.graph, constant=known)
            self.captured[id(tensor)] = tensor, value
            self.observer.initialisers.arrays[value] = array
        return self.also_passed.get(id(tensor)) or self.captured[id(tensor)][1]

    def note_arguments(self, tensors: Sequence[Tensor]) -> None:
        """Let an argument stand for the outside tensor that it is, in this call or in the caller's trace."""
        pairs = reversed(list(zip(tensors, self.graph.inputs)))
        passed = {id(getattr(x, "_value", x)): value for x, value in pairs if aliasing_matters(x)}
        self.also_passed = passed | {key: passed[id(x)] for key, x in self._callers.items() if id(x) in passed}

    def specialise(self, tensor: Tensor) -> None:
        self.specialised[id(tensor)] = tensor

    def held_before(self, place: Place) -> Any:
        return self.observer.snapshot.recorded(place)

    def calling_back(self, function: Any, is_older: bool = False) -> contextlib.AbstractContextManager[None]:
        self.observer.seen.callbacks.append(function)
        return self.callbacks.calling(function, is_older)

    def array_of(self, tensor: Tensor) -> np.ndarray | None:
        """What a constant, an argument or an outside tensor is in the call that is being traced."""
        if isinstance(tensor, EagerTensor):
            return tensor._array
        value, arrays = value_of(tensor), self.observer.initialisers.arrays
        while value not in arrays and value in self.origins:
            value = self.origins[value]
        return arrays.get(value, value.constant)

    def initial_value(self, variable: Any, value: Tensor) -> np.ndarray:
        self.observer.created(variable)
        array = static_value(value)
        return self.observer.initialisers.value(value) if array is None else array

    def close(self) -> list[Tensor]:
        """Settle what becomes of each outside tensor, and give those that have become inputs."""
        inputs: list[Tensor] = []
        constants = []
        for tensor, value in self.captured.values():
            assert isinstance(value, _Captured)
            if value.consulted:
                self.specialise(tensor)
            if value.consulted and not (value.dtype.is_floating or value.dtype.is_complex):
                value.producer = Node(ops.constant, (), {"value": np.asarray(tensor._array)}, None)
                value.producer.outputs = [value]
                constants.append(value.producer)
            else:  # A tape may be watching a float.
                value.constant = None
                self.graph.inputs.append(value)
                inputs.append(tensor)
        self.graph.nodes[:0] = constants
        return inputs
