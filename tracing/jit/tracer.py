"""Tracing a `jit` function, and running the trace on the caller's arrays."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autograph.runtime import ops
from autograph.runtime.graph import Type, Value
from autograph.tracing.function import access_paths, guards
from autograph.tracing.function.arguments import Arguments
from autograph.tracing.function.callbacks import Callbacks
from autograph.tracing.function.traced import Traced
from autograph.tracing.function.tracer import Attempt, Purpose, Tracer
from autograph.tracing.jit import roots
from autograph.tracing.jit.roots import Bound, Root, RootType, StandIns
from autograph.tracing.jit.values import NumpyArguments, NumpyInputFinder, NumpyOutputs
from autograph.tracing.places import Snapshot
from autograph.tracing.staging.other_threads import OtherThreads
from autograph.tracing.tensor import EagerTensor, Tensor


class JitTraced(Traced):
    """A trace whose last inputs are the roots of the caller's arrays."""

    roots: Sequence[Root] = ()
    hidden: Sequence[int] = ()
    """The positions of the arrays that Python's state holds. They are the last objects that the guards find."""
    same: Sequence[tuple[int, int]] = ()
    """The pairs of positions at which the trace met one array."""

    @functools.cached_property
    def changes_nothing(self) -> bool:
        """Whether a run that fails can be started again."""
        effects = {node.op for node in self.program.graph.walk() if node.op.has_effects}
        return not (self.writes or self.pending_writes) and effects <= {ops.check, ops.interrupt}

    def bind(self, arguments: Any, found: Sequence[Any]) -> Bound | None:
        arrays: dict[int, np.ndarray] = dict(enumerate(arguments.arrays.values()))
        arrays.update(zip(self.hidden, found[len(found) - len(self.hidden) :]))
        if any(arrays[first] is not arrays.pop(second) for first, second in self.same):
            return None
        return roots.bind(self.roots, arrays) if len(set(map(id, arrays.values()))) == len(arrays) else None

    def suits(self, arguments: Arguments, found: Sequence[Any]) -> bool:
        return super().suits(arguments, found) and self.bind(arguments, found) is not None

    def run(self, arguments: Arguments, found: Sequence[Any]) -> tuple[Sequence[Tensor], Sequence[Any]]:
        bound = self.bind(arguments, found)
        assert bound is not None
        executable, tensors = self.program.executable, [*arguments.tensors, *found[: self.extra_inputs]]
        bound.callers.gets_new_arrays = executable.backend_name != "interpreter"
        # A device may keep its copy of an array for as long as that object lives.
        inputs = [*(tensor._array for tensor in tensors), *(array.view() for array in bound.inputs)]
        outside = (*arguments.containers, *found[self.extra_inputs :], bound.callers)
        try:
            return [*map(EagerTensor, self.around(outside, executable.run, *inputs))], outside
        finally:
            for copy, array in bound.copies:
                array[...] = copy


@dataclasses.dataclass(eq=False)
class JitTracer(Tracer):
    """Traces with as little as it can taken for granted: numbers and sizes are inputs, and loops are staged."""

    static: set[str] = dataclasses.field(default_factory=set)  # The labels of what Python needs the values of.
    root_types: dict[str, RootType] = dataclasses.field(default_factory=dict)  # The last of each, by its label.
    optional: set[str] = dataclasses.field(default_factory=set)  # What else it could have taken for granted.

    def converted(self) -> Any:
        assert self.transform is not None
        return self.transform(self.function, self.static)  # type: ignore[call-arg]

    def attempt(
        self, arguments: Arguments, kinds: Sequence[Type], purpose: Purpose, labels: set[str] | None
    ) -> Attempt:
        assert isinstance(arguments, NumpyArguments)
        arguments.require_compilable()
        return _JitAttempt(self, arguments, kinds, purpose, labels)

    def opened(self, label: str, given: RootType) -> RootType:
        """A root's type, with each size open that has ever changed."""
        self.root_types[label] = given.joined(self.root_types.get(label, given))
        self.optional |= {SIZES} if self.root_types[label] != given else set()
        return given if SIZES in self.static else self.root_types[label]


SIZES, STATE, LOOPS = "the sizes of arrays", "the arrays in Python's state", "short loops"


class _JitAttempt(Attempt):
    output_flattener = NumpyOutputs
    traced = JitTraced
    tracer: JitTracer
    arguments: NumpyArguments

    def _stand_ins(self, origins: list[Value]) -> list[Any]:
        values, name = super()._stand_ins(origins), f"{self.tracer.name}()"
        reachable: Mapping[str, Any] = {name: self.tracer.function, **dict(zip(self.arguments.labels, values))}
        snapshot = Snapshot(reachable)
        is_shared = OtherThreads(snapshot, Callbacks(snapshot, self.tracer.function, ()).root).share
        self.arrays = StandIns(
            self.arguments.arrays, snapshot, self.copies, lambda place: STATE in self.tracer.static or is_shared(place)
        )
        self.tracer.optional |= {LOOPS, STATE} if self.arrays.arrays[self.arrays.argument_count :] else {LOOPS}
        self.arrays.install(self.tracer.opened)
        return [self.arrays.replaced(value) for value in values]

    def _run(self, values: list[Any]) -> None:
        self.substitutes.finder = NumpyInputFinder
        super()._run(values)
        self.arrays.check()

    def _undo(self) -> None:
        super()._undo()
        self.arrays.withdraw()

    def _record(self, *given: Any) -> guards.TraceRecord:
        return dataclasses.replace(super()._record(*given), inputs=set(map(id, self.arrays.arrays)))

    def _want_more(self, traced: JitTraced, wanted: list[Any], walk: access_paths.Walk | None) -> None:
        arrays, graph = self.arrays, self.trace.graph
        is_reached = walk.has_found if walk else lambda array: True
        real = [each for each in self.snapshot.objects() if isinstance(each, np.ndarray) and is_reached(each)]
        traced.roots, inputs, unused = arrays.close(is_reached, real)
        graph.inputs = [*(value for value in graph.inputs if value not in unused and value not in inputs), *inputs]
        traced.same = [pair for pair in arrays.same if is_reached(arrays.arrays[pair[1]])]
        members = [position for root in traced.roots for position in root.members if position >= arrays.argument_count]
        traced.hidden = [*members, *(second for _, second in traced.same)]
        wanted += [arrays.arrays[position] for position in traced.hidden]
        traced.boundaries = {self.arguments.boundary}
        traced.program = type(traced.program)(graph, self.tracer.name)
