"""A `jit` function as a `tf.function`: a pure graph from tensors to tensors, for other traces, tapes and exports."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.runtime.graph import Type, Value
from autograph.tracing import tree
from autograph.tracing.context import changed, state
from autograph.tracing.function.arguments import Arguments
from autograph.tracing.function.cache import Cache
from autograph.tracing.function.callbacks import Callbacks
from autograph.tracing.function.polymorphic import Function
from autograph.tracing.function.trace_types import ARRAY, TraceType
from autograph.tracing.function.tracer import Attempt, Purpose
from autograph.tracing.jit import crossing
from autograph.tracing.jit.function import JitCache
from autograph.tracing.jit.roots import is_numeric, withdraw
from autograph.tracing.jit.tracer import LOOPS, STATE, JitTracer
from autograph.tracing.ndarrays.array import Storage, TracedArray
from autograph.tracing.ndarrays.by_value import ArrayValue
from autograph.tracing.operands import as_tensor
from autograph.tracing.places import Place, Snapshot
from autograph.tracing.places.ownership import is_pure_class
from autograph.tracing.staging.other_threads import OtherThreads
from autograph.tracing.tensor import EagerTensor, GraphTensor
from autograph.tracing.weak import WeakScalar


class _Arguments(Arguments):
    """Real arrays are passed by value, whoever makes the call."""

    with_numbers = ()

    def special(self, value: Any) -> TraceType | None:
        if isinstance(value, ArrayValue):  # Nothing here can change it, whoever made it.
            return self.leaf(value)
        if not is_numeric(value):
            return super().special(value)
        leaf = self.leaf(as_tensor(value))
        return leaf if self.abstract else ARRAY


class _Cache(JitCache):
    _explain = Cache._explain

    def _taken_apart(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], abstract: bool, whole: set[int]
    ) -> Arguments:
        return _Arguments(self.parameters, args, kwargs, abstract, whole)

    def _call_in_a_trace(self, arguments: Arguments) -> Any:
        if not state.differentiates or any(isinstance(tracer, JitTracer) for tracer in state.tracers):
            return super()._call_in_a_trace(arguments)
        # No trace that is kept will do for `grad`. But inlined, the function would have no stand-ins for its state.
        with changed(inlining=False):
            return Cache._call_in_a_trace(_Cache(self.tracer.fresh(), self.parameters, None, False), arguments)


def _constant(array: np.ndarray) -> TracedArray:
    """The stand-in for an array that is only read. The graph gets its elements only if they are used."""
    storage = Storage(EagerTensor(np.array(array, order="C")), is_laid_out=array.flags.c_contiguous)
    storage.memory.is_constant = True
    return TracedArray(storage)


class _Attempt(Attempt):
    """The arrays in Python's state have constants for stand-ins, so that what is computed from them can be changed."""

    tracer: _Tracer

    def _stand_ins(self, origins: list[Value]) -> list[Any]:
        values, tracer = super()._stand_ins(origins), self.tracer
        snapshot = Snapshot({f"{tracer.name}()": tracer.function, **dict(zip(self.arguments.labels, values))})
        is_shared = OtherThreads(snapshot, Callbacks(snapshot, tracer.function, ()).root).share
        self.real: dict[Place, Any] = {}
        made: dict[int, Any] = {}

        def replaced(value: Any) -> Any:
            if type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_fields")):
                return tree.updated(value, list(map(replaced, value)))
            if is_numeric(value) and id(value) not in made:
                made[id(value)] = _constant(value)
            return made.get(id(value), value)

        for place, value in [] if STATE in tracer.static else list(snapshot.places()):
            if not is_pure_class(type(place.holder)) and (new := replaced(value)) is not value and not is_shared(place):
                self.real[place] = value
                place.write(new)
        tracer.optional |= {LOOPS, STATE} if self.real else {LOOPS}
        return values

    def _undo(self) -> None:
        super()._undo()
        withdraw(self.real)


@dataclasses.dataclass(eq=False)
class _Tracer(JitTracer):
    gives_written = False

    def attempt(
        self, arguments: Arguments, kinds: Sequence[Type], purpose: Purpose, labels: set[str] | None
    ) -> Attempt:
        return _Attempt(self, arguments, kinds, purpose, labels)

    def converted(self) -> Callable[..., Any]:
        return functools.partial(self._call, super().converted())

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        written: list[Any] = []
        arrays = crossing.arrays_for((args, kwargs), written if self.gives_written else None)
        with changed(fast_math=self.fast_math), arrays as (args, kwargs):
            result = function(*args, **kwargs)
        if written:
            every = (*(() if result is None else result if type(result) is tuple else (result,)), *written)
            result = every if len(every) > 1 else every[0]
        return tree.replace(self._result, result)

    def _result(self, value: Any) -> Any:
        """A Python number keeps its 64 bits, which the outermost call would take from it."""
        if type(value) is WeakScalar and (self.gives_written or value.dtype.is_floating):
            return ArrayValue.of(GraphTensor(value._value))
        return crossing.by_value(np.array(value) if self.gives_written and type(value) in (int, float) else value)


class _WritingTracer(_Tracer):
    gives_written = True


class OnTensors(Function[..., Any]):
    """It may not change its arguments."""

    _new_tracer, _new_cache = _Tracer, _Cache


class GivingWritten(OnTensors):
    """The arguments that it changes are further results."""

    _new_tracer = _WritingTracer
