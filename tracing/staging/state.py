"""What staging remembers while a function is traced."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from autograph.runtime.errors import Location
from autograph.runtime.graph import Graph, Value
from autograph.tracing.context import Trace, is_tracing, state, user_location
from autograph.tracing.places.ownership import original_code as original_code

if TYPE_CHECKING:
    from autograph.tracing.places import Attribute, Place, Snapshot
    from autograph.tracing.staging.aliases import AliasGuard
    from autograph.tracing.staging.defaults import DefaultOverlay
    from autograph.tracing.staging.item_views import ViewTable

_Condition = TypeVar("_Condition")


class Outcome(NamedTuple):
    """One thing that happened at a branch or a loop of the user's."""

    kind: Literal["true", "false", "tensor", "implicit", "python", "unrolled", "branch", "loop"]
    """The first three are answers to a test; an "implicit" test is one that conversion added, to skip what follows a
    jump. A loop was left to "python" unconverted, or "unrolled". A "branch" or a "loop" is a node of the graph."""
    iterations: int = 0
    carried: tuple[str, ...] = ()


class Invariant(NamedTuple):
    """Why a place must not change while the graph runs."""

    location: Location | None
    is_polled: bool  # Whether a loop reads it. Otherwise a callback may change it.
    reset: tuple[Any, ...] = ()  # The value that the function gives it before the loop, if there is one.


@dataclasses.dataclass
class Notes:
    """Staging's part of one trace."""

    path_conditions: dict[Graph, dict[Value, bool]] = dataclasses.field(default_factory=dict)
    """The conditions that are known to hold, or not, for the rest of each graph."""
    alias_guards: dict[int, AliasGuard] = dataclasses.field(default_factory=dict)
    """The objects that must not change, since a join has cut them off from their aliases."""
    overlays: dict[tuple[Attribute, int], DefaultOverlay] = dataclasses.field(default_factory=dict)
    """The attributes that may fall back on their class, by their place and the id of what it shows."""
    view_table: ViewTable | None = None
    """What is known of the mutable items of growing lists."""
    fields: list[tuple[Any, Any]] = dataclasses.field(default_factory=list)
    """The function and the arguments behind each marker in a string."""
    overrun: dict[int, Any] = dataclasses.field(default_factory=dict)
    """Python iterators that an unrolled loop read to the end, though a tensor may have stopped it sooner."""
    staged_late: set[tuple[Any, ...]] = dataclasses.field(default_factory=set)
    """The call stacks of loops that began in Python and then had to be staged."""
    outcomes: dict[tuple[Location, Outcome], None] = dataclasses.field(default_factory=dict)
    """What became of the branches and loops, as an ordered set."""
    is_entered: bool = False
    """Whether the traced function has begun, so that any other decorated function is a part of it."""
    has_initialised: bool = False
    """Whether the branch that Python has just run has created a Variable under tensor control."""
    known_writes: set[tuple[int, Any]] = dataclasses.field(default_factory=set)
    """What the trace has been seen to write: the id of a holder, with a key or with `...` for any."""
    is_others: Callable[[Place], bool] = lambda place: False
    """Whether a change to a place is another thread's."""
    loops: list[tuple[Snapshot, Location | None]] = dataclasses.field(default_factory=list)
    """What each outermost loop could reach."""
    invariants: dict[Place, Invariant] = dataclasses.field(default_factory=dict)
    """The places that the decorated callees rely on while they run."""


class _Thread(threading.local):
    def __init__(self) -> None:
        self.regions: list[tuple[Snapshot, Location | None]] = []
        self.attempts: list[Snapshot] = []  # Those of the `try` and `with` statements that are open.
        self.loop: Snapshot | None = None  # That of the innermost loop, while its body's values are dealt with.
        self.swallowed: BaseException | None = None


thread = _Thread()


def notes(trace: Trace | None = None) -> Notes:
    """The notes of a trace, by default the current one."""
    trace = trace or state.trace
    assert trace is not None
    trace.notes = trace.notes or Notes()
    return trace.notes


def record(location: Location | None, outcome: Outcome) -> None:
    """Note what became of the statement at a location."""
    if location:
        notes().outcomes[location, outcome] = None


def answered(condition: _Condition, block: Any = None) -> _Condition:
    """Note the answer to a test: on the running line, or on the first line of the block that it leads to."""
    if is_tracing() and (location := user_location()):
        line = block.__code__.co_firstlineno if block else location.line
        outcome = Outcome(("true" if condition else "false") if isinstance(condition, bool) else "tensor")
        record(Location(location.file, line, location.function), outcome)
    return condition


def under_tensor_control() -> bool:
    """Whether a tensor decides if, or how often, the running code takes effect."""
    return is_tracing() and bool(thread.regions)


def open_snapshots() -> list[Snapshot]:
    """The snapshots of the branches and loops that are being staged, outermost first."""
    return [snapshot for snapshot, _ in thread.regions]
