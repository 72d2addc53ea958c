"""What the current thread is doing: running ops at once, or adding them to a graph."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from autograph.runtime import ops
from autograph.runtime.errors import Location
from autograph.runtime.graph import Graph, Node, Value
from autograph.tracing.source_files import is_users
from autograph.tracing.watcher import Watcher

if TYPE_CHECKING:
    from autograph.tracing.function.callbacks import Preview
    from autograph.tracing.function.fallback import Running
    from autograph.tracing.function.run_guards import Invariant
    from autograph.tracing.function.tracer import Tracer
    from autograph.tracing.places import Attribute, Place, Snapshot
    from autograph.tracing.staging.aliases import AliasGuard
    from autograph.tracing.staging.defaults import DefaultOverlay
    from autograph.tracing.staging.item_views import ViewTable
    from autograph.tracing.staging.loops import LoopMemory
    from autograph.tracing.staging.outcomes import Outcome
    from autograph.tracing.staging.provenance import Provenance
    from autograph.tracing.staging.replay import ReplayLog
    from autograph.tracing.staging.sharing import Log
    from autograph.tracing.tensor import EagerTensor, Tensor
    from autograph.tracing.unwinding.sites import Sites


class Recorder(Protocol):
    """A gradient tape, as dispatch sees it."""

    steps: list[Any]

    def record(
        self, op: ops.Primitive, inputs: Sequence[Tensor], attrs: dict[str, Any], outputs: Sequence[Tensor]
    ) -> None: ...


class Trace:
    """One run of a Python function on graph tensors."""

    prints_sizes = False
    """Whether the text of a shape has the run's sizes. Whoever asks for unknown sizes expects to see None instead."""

    is_about_to_run = False
    """Whether it is for a call. If not, as for an export, an exception while tracing is best raised at once."""

    fast_math = False
    """Whether the compiler may fuse and reorder the float arithmetic that is traced."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.captured: dict[int, tuple[EagerTensor, Value]] = {}  # By the tensor's id, which holding it keeps unique.
        self.also_passed: dict[int, Value] = {}  # By the id of an outside tensor, the argument that it is as well.
        self.origins: dict[Value, Value] = {}  # For an input of a loop's body, its value in the first iteration.
        self.at_end: list[Callable[[], None]] = []  # What waits for the function to return.
        self.when_closed: dict[Graph, list[Callable[[Node], None]]] = {}  # What waits for the While of each body.
        self.listeners: list[Sites] = []  # Each notes Python's state at the nodes that may fail.

        # What staging knows so far.
        self.path_conditions: dict[Graph, dict[Value, bool]] = {}
        """The conditions that are known to hold, or not, for the rest of each graph."""
        self.alias_guards: dict[int, AliasGuard] = {}
        """The objects that must not change, because a join has copied them."""
        self.provenance: dict[int, Provenance] = {}
        """By the id of a join's copy, the object that it stands for in some runs."""
        self.miscopied: dict[int, Any] = {}
        """By id, the older objects whose copies have been changed or given another name."""
        self.kept_apart: set[int] = set()
        """The ids of the older objects that no join may copy."""
        self.labels_kept_apart: set[str] = set()
        """The same, by their labels."""
        self.array_log: Log | None = None
        """The reads and writes of NumPy's arrays."""
        self.overlays: dict[tuple[Attribute, int], DefaultOverlay] = {}
        """The attributes that may fall back on their class, by their place and the id of what it shows."""
        self.view_table: ViewTable | None = None
        """What is known of the mutable items of dynamic lists."""
        self.fields: list[tuple[Any, Any]] = []
        """The function and the arguments behind each marker in a string."""
        self.overrun: dict[int, Any] = {}
        """Python iterators that an unrolled loop read to the end, though a tensor may have stopped it sooner."""
        self.staged_late: set[tuple[Any, ...]] = set()
        """The call stacks of loops that began in Python and then had to be staged."""
        self.outcomes: dict[tuple[Location, Outcome], None] = {}
        """What became of the branches and loops, as an ordered set."""
        self.watched: dict[int, Any] = {}
        """The tensors that the tapes of this trace, or of those around it, were told to watch, by their ids."""
        self.is_entered = False
        """Whether the traced function has begun, so that any other decorated function is a part of it."""
        self.has_initialised = False
        """Whether the branch that Python has just run has created a Variable under tensor control."""

        # What tells this trace's changes to Python's state from other threads'.
        self.known_writes: set[tuple[int, Any]] = set()
        """What the trace has been seen to write: the id of a holder, with a key or with `...` for any."""
        self.is_others: Callable[[Place], bool] = lambda place: False
        """Whether a change to a place is another thread's."""
        self.require_no_race: Callable[[], None] = lambda: None
        """Called before code runs that may write: see `OtherThreads`."""
        self.loops: list[tuple[Snapshot, Location | None]] = []
        """What each outermost loop could reach."""
        self.invariants: dict[Place, Invariant] = {}
        """The places that the decorated callees rely on while they run."""

    @contextlib.contextmanager
    def unheard(self) -> Iterator[None]:
        """The nodes that are added in here are out of the program's order, so Python's state says nothing of them."""
        listeners, self.listeners = self.listeners, []
        try:
            yield
        finally:
            self.listeners = listeners

    def capture(self, tensor: EagerTensor) -> Value:
        """The one value that stands for an outside tensor, in every subgraph. Unless set beforehand, a constant."""
        if id(tensor) not in self.captured:
            node = self.graph.add(ops.constant, (), {"value": np.asarray(tensor._array)}, user_location())
            self.captured[id(tensor)] = tensor, node.output
        return self.captured[id(tensor)][1]

    def specialise(self, tensor: Tensor) -> None:
        """Python has looked at the value of an outside tensor, so the graph holds only for that value."""

    def held_before(self, place: Place) -> Any:
        """What a place that is older than the call held at its start. None or ABSENT for any other place."""
        return None

    def calling_back(self, function: Any) -> contextlib.AbstractContextManager[None]:
        """The nodes that are added in here will call a Python function, or those of a tuple, at run time."""
        return contextlib.nullcontext()

    def initial_value(self, variable: Any, value: Tensor) -> Any:
        """The array with which a Variable that is being created starts."""
        raise ValueError("A tf.Variable cannot be created here. Fix: create it outside this function.")


class _State(threading.local):
    """All that tracing keeps for one thread. It spans nested traces; what belongs to one trace is on the `Trace`."""

    # Where ops go.
    trace: Trace | None = None
    graph: Graph | None = None  # The trace's graph, or one inside it.
    tapes: tuple[Recorder, ...] = ()  # Those that were opened in `graph`, or outside any graph if it is None.
    location: Location | None = None  # If set, new nodes are blamed on it and not on the running line.
    fast_math = False  # For new nodes. It is the trace's, but a gradient is as exact as the op that it comes from.
    replica: Any = None  # Inside `strategy.run`, the ReplicaContext.

    # The decorated functions that are being traced or run.
    watcher = Watcher()  # That of the innermost trace. It goes on hearing under `init_scope`, where `trace` is None.
    tracers: tuple[Tracer, ...] = ()  # Those that are at work.
    inlining = False  # Whether callees are traced as a part of their caller, without their caches.
    fallback: Running | None = None  # The innermost call that has fallen back. There is none inside a trace.
    eager_arrays: Any = None  # By id, the arrays that such a call has by value: see `ndarrays.by_value`.
    tensor_tests = 0  # How many times Python has taken a tensor as a condition.
    replay_log: ReplayLog | None = None  # The actions that are not to be done twice if a trace fails.
    logs_actions = False  # Whether new ones are added to it.
    swallowed: BaseException | None = None  # A staging error that is raised again, in case some code has caught it.

    # The statements that are being staged.
    loop: Snapshot | None = None  # That of the innermost loop, while its body's values are dealt with.
    loop_memory: LoopMemory | None = None  # What that loop learnt when it was last traced.
    gradient_depth = 0  # How many custom gradient functions are being traced, one inside another.
    differentiates = False  # Whether `grad` is at work, so that gradients go through Python's numbers too.
    reads: list[Tensor] | None = None  # While it is a list, the tensors whose values Python takes are added to it.
    recomputes = False  # Whether eager code is inside a `recompute_grad`.
    handler_depth = 0  # How many ways to an `except` or a `finally` are being traced.

    # The layers above define the classes of these.
    session: Any = None  # The functions that are swapped for converted ones: see `operators.swapping`.
    numpy: Any = None  # Inside `jit`, what compiles NumPy's calls: see `ndarray.dialect`.
    library_use: Any = None  # See `operators.library_use`.
    iteration_limit: Any = None  # The `maximum_iterations` of the user's innermost loop.

    def __init__(self) -> None:
        self.regions: list[tuple[Snapshot, Location | None]] = []  # The open branches and loops, outermost first.
        self.attempts: list[Snapshot] = []  # Those of the `try` and `with` statements that are open.
        self.statements: list[Any] = []  # The statements themselves: see `operators.handlers`.
        self.previews: list[Preview] = []  # Those that have begun and not ended, as when their callback has failed.


state = _State()


def is_tracing() -> bool:
    return state.graph is not None


def current_trace() -> Trace:
    """The trace in progress, for code that runs only inside one."""
    assert state.trace is not None
    return state.trace


def under_tensor_control() -> bool:
    """Whether a tensor decides if, or how often, the running code takes effect."""
    return is_tracing() and bool(state.regions)


def open_snapshots() -> list[Snapshot]:
    """The snapshots of the branches and loops that are being staged, outermost first."""
    return [snapshot for snapshot, _ in state.regions]


@contextlib.contextmanager
def changed(**fields: Any) -> Iterator[None]:
    """Set some of the thread's state for a while."""
    saved = {name: getattr(state, name) for name in fields}
    try:
        vars(state).update(fields)
        yield
    finally:
        vars(state).update(saved)


def blaming(location: Location | None) -> contextlib.AbstractContextManager[None]:
    """Put new nodes down to a line, if it is known."""
    return contextlib.nullcontext() if location is None else changed(location=location)


def running(trace: Trace | None) -> contextlib.AbstractContextManager[None]:
    """Send ops to a trace's graph or, with None, run them at once. Open tapes see none of them."""
    fast_math = trace is not None and trace.fast_math
    return changed(trace=trace, graph=trace and trace.graph, tapes=(), location=None, fast_math=fast_math, numpy=None)


def recording(graph: Graph) -> contextlib.AbstractContextManager[None]:
    """Send ops to a graph of the current trace. Tapes outside it will see only the node that comes to hold it."""
    return changed(graph=graph, tapes=state.tapes if graph is state.graph else ())


@contextlib.contextmanager
def copying() -> Iterator[None]:
    """Mark the ops in this block as copies: they stand for Python's storing and fetching of tensors, as in a list."""
    logs: list[list[Any]] = [state.graph.nodes] if state.graph else [tape.steps for tape in state.tapes]
    starts = [len(log) for log in logs]
    yield
    for each in (each for log, start in zip(logs, starts) for each in log[start:]):
        for inner in each.walk() if isinstance(each, Node) else [each]:
            inner.is_copy = True


def user_location() -> Location | None:
    """The innermost running line of the user's."""
    if state.location is not None:
        return state.location
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_users(frame.f_code):
        frame = frame.f_back
    return None if frame is None else Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
