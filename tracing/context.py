"""What the current thread is doing: running ops at once, or adding them to a graph."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from autograph.runtime import ops
from autograph.runtime.errors import Location
from autograph.runtime.graph import Graph, Node, Value

if TYPE_CHECKING:
    from autograph.tracing.staging.state import Notes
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
        self.notes: Notes | None = None  # Staging's part, which it makes on first use.
        self.captured: dict[int, tuple[EagerTensor, Value]] = {}  # By the tensor's id, which holding it keeps unique.
        self.also_passed: dict[int, Value] = {}  # By the id of an outside tensor, the argument that it is as well.
        self.origins: dict[Value, Value] = {}  # For an input of a loop's body, its value on the first trip.
        self.at_end: list[Callable[[], None]] = []  # What waits for the function to return.
        self.when_closed: dict[Graph, list[Callable[[Node], None]]] = {}  # What waits for the While of each body.
        self.listeners: list[Sites] = []  # Each notes Python's state at the nodes that may fail.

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

    def calling_back(self, function: Any) -> contextlib.AbstractContextManager[None]:
        """The nodes that are added in here will call a Python function, or those of a tuple, in the run."""
        return contextlib.nullcontext()

    def initial_value(self, variable: Any, value: Tensor) -> Any:
        """The array with which a Variable that is being created starts."""
        raise ValueError("A tf.Variable cannot be created here. Fix: create it outside this function.")


class _State(threading.local):
    trace: Trace | None = None
    graph: Graph | None = None  # The trace's graph, or one inside it.
    tapes: tuple[Recorder, ...] = ()  # Those that were opened in `graph`, or outside any graph if it is None.
    location: Location | None = None  # If set, new nodes are blamed on it and not on the running line.
    fast_math = False  # For new nodes. It is the trace's, but a gradient is as exact as the op that it comes from.
    replica: Any = None  # Inside `strategy.run`, the ReplicaContext.


state = _State()


def is_tracing() -> bool:
    return state.graph is not None


@contextlib.contextmanager
def changed(**fields: Any) -> Iterator[None]:
    """Set some of the thread's state for a while."""
    saved = {name: getattr(state, name) for name in fields}
    try:
        vars(state).update(fields)
        yield
    finally:
        vars(state).update(saved)


def running(trace: Trace | None) -> contextlib.AbstractContextManager[None]:
    """Send ops to a trace's graph or, with None, run them at once. Open tapes see none of them."""
    fast_math = trace is not None and trace.fast_math
    return changed(trace=trace, graph=trace and trace.graph, tapes=(), location=None, fast_math=fast_math)


def recording(graph: Graph) -> contextlib.AbstractContextManager[None]:
    """Send ops to a graph of the current trace. Tapes outside it will see only the node that comes to hold it."""
    return changed(graph=graph, tapes=state.tapes if graph is state.graph else ())


@contextlib.contextmanager
def copying() -> Iterator[None]:
    """The ops in here stand for Python's keeping and fetching of tensors, as in a list."""
    logs: list[list[Any]] = [state.graph.nodes] if state.graph else [tape.steps for tape in state.tapes]
    starts = [len(log) for log in logs]
    yield
    for each in (each for log, start in zip(logs, starts) for each in log[start:]):
        for inner in each.walk() if isinstance(each, Node) else [each]:
            inner.is_copy = True


_PACKAGES = ("autograph", "autograph.tracing", "autograph.runtime")  # An editable install may leave them side by side.
_OUR_FOLDERS = tuple(os.path.join(sys.modules[name].__path__[0], "") for name in _PACKAGES)


def is_ours(filename: str) -> bool:
    return filename.startswith(_OUR_FOLDERS) or filename == contextlib.__file__


def is_users(code: CodeType) -> bool:
    """Whether an error may quote the code: it is not ours, nor a library's, nor what `dataclasses` has written."""
    return _is_users_file(code.co_filename) and not code.co_qualname.startswith("__create_fn__.")


@functools.lru_cache(maxsize=4096)
def _is_users_file(filename: str) -> bool:
    from autograph.tracing.places.ownership import _is_library_file

    return not _is_library_file(filename)


def user_location() -> Location | None:
    """The innermost running line of the user's."""
    if state.location is not None:
        return state.location
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_users(frame.f_code):
        frame = frame.f_back
    return None if frame is None else Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
