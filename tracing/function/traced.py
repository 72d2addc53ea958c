"""A finished trace: for which calls it serves, and how one of them is made."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from autograph.runtime import shapes
from autograph.runtime.errors import Location
from autograph.runtime.graph import Type
from autograph.runtime.pickling import pickled_as
from autograph.tracing.context import state
from autograph.tracing.function.arguments import Arguments, tensor_labels
from autograph.tracing.function.generators import SharedState
from autograph.tracing.function.guards import Guards
from autograph.tracing.function.observer import Seen
from autograph.tracing.function.outputs import SideEffect
from autograph.tracing.function.pending_writes import PendingWrites
from autograph.tracing.function.program import Program
from autograph.tracing.function.results import Boundary
from autograph.tracing.function.run_guards import RunGuard
from autograph.tracing.function.trace_types import Identity, Leaf, Leaves, TraceType
from autograph.tracing.tensor import Tensor


@pickled_as("Reason")
class Reason(NamedTuple):
    """One trace of a function, and why it was made."""

    subject: str | None
    """The argument or the place that no earlier trace could serve, or None for a first trace."""
    detail: str
    location: Location | None
    """The call that needed the trace."""
    signature: str = ""

    def __str__(self) -> str:
        return f"{self.subject} {self.detail}" if self.subject else self.detail

    def __repr__(self) -> str:
        caller = f" (at {self.location.brief})" if self.location else ""
        return f"{self.signature}: {self}{caller}"


@pickled_as("Reasons")
class Reasons(list[Reason]):
    """A list that prints one trace a line."""

    def __repr__(self) -> str:
        return "\n".join(map(repr, self)) or "No traces."


@dataclasses.dataclass(eq=False)
class Traced:
    """A traced graph with its guards, its output spec and its side effects: all that a Python call needs.

    The graph's inputs are the arguments' tensors and then the first `extra_inputs` of the objects that the guards find.
    Its outputs are the tensors of the result, and then those that the writes store.
    """

    key: tuple[tuple[TraceType, ...], tuple[str, ...]]  # The arguments' trace types, and the keywords of the last ones.
    labels: Sequence[str]
    types: Sequence[Type]
    program: Program
    result: TraceType
    result_count: int
    guards: Guards
    extra_inputs: int
    writes: Sequence[SideEffect] = ()
    pending_writes: PendingWrites | None = None  # If a failure can come after a write.
    orders: Sequence[tuple[int, ...]] | None = None  # Of the dicts among the arguments, if the function can tell.
    repeatable: bool = True
    prints: bool = False
    sees_aliases: bool = False  # Whether it matters that a container among the arguments can be reached in other ways.
    compares_arguments: bool = False  # The same for a tensor or a tuple among them.
    keys: frozenset[int] = frozenset()  # The ids of what the state knows by identity: see `identities`.
    boundaries: Collection[Boundary] = frozenset(Boundary)  # Those whose calls its result suits.
    input_aliases: tuple[int, ...] | None = None  # Which inputs are one tensor, if the function can tell.
    specialised: Sequence[
        int
    ] = ()  # The positions, among the objects found, of the tensors whose values were looked at.
    run_guard: RunGuard | None = None
    shared_state: SharedState | None = None  # If there are datasets' generators among its inputs.
    seen: Seen = dataclasses.field(default_factory=Seen)
    outcomes: Mapping[Any, None] = dataclasses.field(default_factory=dict)  # Of the branches and loops.
    entries: dict[Hashable, Callable[..., Any] | None] = dataclasses.field(default_factory=dict)
    concrete: Callable[[], Any] = lambda: None  # A weak reference to the ConcreteFunction that was last made of it.

    def __post_init__(self) -> None:
        self.hash = hash(self.key)

    def is_like(self, arguments: Arguments) -> bool:
        """Whether the arguments differ from those of the trace in no more than the types of their tensors."""
        same_key = self.hash == arguments.hash and self.key == arguments.key and arguments.boundary in self.boundaries
        return same_key and (self.orders is None or self.orders == arguments.orders)

    def suits(self, arguments: Arguments, found: Sequence[Any]) -> bool:
        """The last test of a call: its generators must have in common with the function what the trace's had."""
        shared = self.shared_state
        return shared is None or shared.is_the_same_for([*arguments.tensors, *found[: self.extra_inputs]])

    def has_same_aliases(self, arguments: Arguments, found: Sequence[Any]) -> bool:
        """Whether a call's inputs alias each other as the trace's did, as far as that matters."""
        return self.input_aliases is None or self.input_aliases == input_aliases_of(
            [*arguments.tensors, *found[: self.extra_inputs]], arguments
        )

    @property
    def needs_aliased_inputs(self) -> bool:
        """Whether the graph is right only for calls in which two of its inputs are one tensor."""
        return self.input_aliases is not None and len(set(self.input_aliases)) < len(self.input_aliases)

    def identities(self) -> list[Identity]:
        """The parts of the key that stand for particular objects."""
        return [part for trace_type in self.key[0] for _, part in trace_type.walk("") if isinstance(part, Identity)]

    def covers(self, types: Sequence[Type]) -> bool:
        """Whether tensors of these types fit the graph."""
        return all(
            mine.dtype is theirs.dtype and shapes.covers(mine.shape, theirs.shape)
            for mine, theirs in zip(self.types, types)
        )

    def call(self, arguments: Arguments, found: Sequence[Any]) -> Any:
        """Run the graph, or add it to the current trace, and give the result."""
        return self.finish(*self.run(arguments, found))

    def run(self, arguments: Arguments, found: Sequence[Any]) -> tuple[Sequence[Tensor], Sequence[Any]]:
        """The first half of a call, which gives what `finish` takes."""
        inputs = [*arguments.tensors, *found[: self.extra_inputs]]
        outside = (*arguments.containers, *found[self.extra_inputs :])
        return self.around(outside, self.program.call, inputs), outside

    def around(self, outside: Sequence[Any], run: Callable[..., Any], *arguments: Any) -> Any:
        """Run the graph, under its run guard and with its pending writes, if it has them."""
        if self.pending_writes:
            run = self.run_guard.undoing_resets(outside, run) if self.run_guard else run
            run, arguments = self.pending_writes.run, (outside, run, *arguments)
        return self.run_guard.around(outside, run, *arguments) if self.run_guard else run(*arguments)

    def finish(self, outputs: Sequence[Tensor], outside: Sequence[Any]) -> Any:
        """Build the result from the graph's outputs, and make the writes."""
        leaves = Leaves(outputs, outside)
        result = self.result.unflatten(leaves)
        for change in [write.prepare(leaves) for write in self.writes]:
            change()
        return result


def aliasing_matters(tensor: Any) -> bool:
    """Whether it could matter to a tape that the tensor is passed twice."""
    return bool(tensor.dtype.is_floating or tensor.dtype.is_complex)


def input_aliases_of(tensors: Sequence[Any], arguments: Arguments) -> tuple[int, ...]:
    """For each tensor, the position of its first alias. A ConcreteFunction must take any tensors, so it sees none."""
    also_passed, first = state.trace.also_passed if state.trace else {}, dict[int, int]()
    keys = [id(getattr(x, "_value", None) or also_passed.get(id(x), x)) for x in tensors]
    return tuple(
        first.setdefault(key, at) if aliasing_matters(tensors[at]) and not arguments.abstract else at
        for at, key in enumerate(keys)
    )


def signature_of(name: str, traced: Traced) -> str:
    """The calls that a trace serves, in one line: `f(x: float32[3], n=2)`."""
    types, parameters = iter(traced.types), []
    for label, trace_type in zip(traced.labels, traced.key[0]):
        kinds = ", ".join(str(next(types)) for _ in tensor_labels([label], [trace_type]))
        if isinstance(trace_type, Leaf):
            parameters.append(f"{label}: {kinds}")
        elif isinstance(trace_type, Identity):
            parameters.append(label)
        else:
            parameters.append(f"{label}: {trace_type} ({kinds:.80})" if kinds else f"{label}={trace_type}")
    return f"{name}({', '.join(parameters)})"
