"""What staging remembers while a function is traced."""

from __future__ import annotations

import dataclasses
import threading
import weakref
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from runtime.errors import Location
from runtime.graph import Graph, Value
from tracing.context import Trace, is_tracing, state

if TYPE_CHECKING:
    from tracing.places import Snapshot
    from tracing.staging.aliases import Watch


class Outcome(NamedTuple):
    """What became of one branch or loop of the user's: "python", "unrolled" or "staged"."""

    kind: str
    trips: int = 0
    carried: tuple[str, ...] = ()


@dataclasses.dataclass
class Notes:
    """Staging's part of one trace."""

    facts: dict[Graph, dict[Value, bool]] = dataclasses.field(default_factory=dict)
    """The conditions that are known to hold, or not, for the rest of each graph."""
    watches: dict[int, Watch] = dataclasses.field(default_factory=dict)
    """The objects that must not change, since a join has cut them off from their aliases."""
    fields: list[tuple[Any, Any]] = dataclasses.field(default_factory=list)
    """The function and the arguments behind each marker in a string."""
    overrun: dict[int, Any] = dataclasses.field(default_factory=dict)
    """Python iterators that an unrolled loop read to the end, though a tensor may have stopped it sooner."""
    staged_late: set[tuple[Any, ...]] = dataclasses.field(default_factory=set)
    """The call stacks of loops that began in Python and then had to be staged."""
    last_staged: int = 0
    """The id of the exception that was last made into a node."""
    outcomes: dict[Location, Outcome] = dataclasses.field(default_factory=dict)
    """What became of each branch and loop. For one that ran several times, staging outranks the rest."""


class _Thread(threading.local):
    def __init__(self) -> None:
        self.regions: list[tuple[Snapshot, Location | None]] = []
        self.swallowed: BaseException | None = None


thread = _Thread()
_notes: weakref.WeakKeyDictionary[Trace, Notes] = weakref.WeakKeyDictionary()

swapped: dict[FunctionType, CodeType] = {}
"""The functions whose `__code__` is the converted one for the moment, with their own."""


def notes(trace: Trace | None = None) -> Notes:
    """The notes of a trace, by default the current one."""
    trace = trace or state.trace
    assert trace is not None
    return _notes.get(trace) or _notes.setdefault(trace, Notes())


def record(location: Location | None, outcome: Outcome) -> None:
    """Note what became of the statement at a location."""
    outcomes = notes().outcomes
    if location and (outcome.kind == "staged" or outcomes.get(location, outcome).kind != "staged"):
        outcomes[location] = outcome


def under_tensor_control() -> bool:
    """Whether a tensor decides if, or how often, the running code takes effect."""
    return is_tracing() and bool(thread.regions)


def open_snapshots() -> list[Snapshot]:
    """The snapshots of the branches and loops that are being staged, outermost first."""
    return [snapshot for snapshot, _ in thread.regions]


def original_code(function: FunctionType) -> CodeType:
    """A function's own code, even while a trace has put the converted code in its place."""
    return swapped.get(function, function.__code__)
