"""Running a graph on a worker: the driver serialises it, and the worker compiles it and sends back its outcome.

The code behind a `print` or a `raise` stays on the driver, which calls it with the arrays that the worker saw.
"""

from __future__ import annotations

import collections
import functools
import hashlib
import io
import pickle
import threading
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.distribute import cluster
from autograph.export import decoding, encoding
from autograph.export.unwinding import without_unwinding
from autograph.runtime import ops
from autograph.runtime.arrays import aligned_copy
from autograph.runtime.cells import Cell
from autograph.runtime.errors import OpError, UnavailableError
from autograph.runtime.executable import Executable
from autograph.runtime.graph import Graph, Node

_MOST_COMPILED = 256


class Payload:
    """A graph without captures, serialised for workers."""

    def __init__(self, graph: Graph) -> None:
        graph = without_unwinding(graph)
        self._data, self.cells, self._objects = encoding.encode(graph, keep_python=True)
        self.written, self.only_added_to = graph.cells(written=True), _only_added_to(graph)
        callbacks = [node for node in graph.walk() if node.op is ops.callback]
        labels = {id(node.attrs["function"]): node for node in callbacks}
        self._stand_ins = [_stand_in(slot, labels.get(id(thing))) for slot, thing in enumerate(self._objects)]
        self._digest = hashlib.sha256(self._data[-32:] + pickle.dumps(self._stand_ins)).digest()
        self._stored: tuple[object, Any] = None, None

    def ref(self) -> PayloadRef:
        """A reference for workers. The bytes go to Ray's store once, and to each worker on its first call."""
        ray = cluster.connected()
        if self._stored[0] != cluster.session():
            self._stored = cluster.session(), ray.put((self._data, self._stand_ins))
        return PayloadRef(self._digest, self._stored[1])

    def unwrap(self, outcome: Outcome) -> Any:
        """Print what the run printed, and then raise its error or give its value."""
        for slot, arrays in outcome.printed:
            self._objects[slot](*arrays)
        if isinstance(raised := outcome.error, _Raised):
            error = self._objects[raised.args[0]](*raised.args[1])
            raise error._blame(location=raised._location) if isinstance(error, OpError) else error
        return outcome.unwrap()


def _only_added_to(graph: Graph) -> set[Cell]:
    """The Variables that a graph changes only by adding. Such changes by several workers at once all count."""

    def adds(node: Node) -> bool:
        if node.op is not ops.assign_variable:
            return node.attrs["combine"] == "add"
        total = node.inputs[0].producer
        if total is None or total.op not in (ops.add, ops.subtract):
            return False
        read = total.inputs[0].producer
        return read is not None and read.op is ops.read_variable and read.attrs["cell"] is node.attrs["cell"]

    writes = [node for node in graph.walk() if "cell" in node.attrs and node.op.has_effects]
    return {node.attrs["cell"] for node in writes} - {node.attrs["cell"] for node in writes if not adds(node)}


class PayloadRef(NamedTuple):
    """A payload's digest, and Ray's reference to its contents."""

    digest: bytes
    contents: Any


class Outcome(NamedTuple):
    """The value or error of a worker's task. As a value, an error keeps its own type, which Ray would wrap."""

    value: Any = None
    error: BaseException | None = None
    printed: Sequence[tuple[int, Sequence[np.ndarray]]] = ()

    def unwrap(self) -> Any:
        """The value, unless there is an error to raise."""
        if self.error is not None:
            raise self.error
        return self.value


class _Raised(OpError):
    """An Assert failed. The arguments are the slot of its error and its operands."""


class _Output(threading.local):
    printed: list[tuple[int, Sequence[np.ndarray]]]


_output = _Output()


def _raised(slot: int, *arrays: np.ndarray) -> _Raised:
    return _Raised(slot, arrays)


def _printed(slot: int, *arrays: np.ndarray) -> tuple[()]:
    _output.printed.append((slot, arrays))
    return ()


def _stand_in(slot: int, callback: Any) -> bytes:
    if callback is None or callback.attrs["label"] == "print":
        return pickle.dumps(functools.partial(_printed if callback else _raised, slot))

    base: Any = cluster.connected().cloudpickle.CloudPickler

    class Pickler(base):
        def reducer_override(self, thing: Any) -> Any:
            if isinstance(thing, Cell) or isinstance(getattr(thing, "__dict__", {}).get("_cell"), Cell):
                raise TypeError("it uses a Variable, of which a worker would have only a copy")
            return super().reducer_override(thing)

    try:
        Pickler(file := io.BytesIO()).dump(callback.attrs["function"])
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"This {callback.attrs['label']} cannot be sent to a worker: {error}.\n\n{callback.location}\n\n"
            "Fix: pass what it needs as tensors, or do it outside the function."
        ) from None
    return file.getvalue()


def attempt(work: Callable[[], Any]) -> Outcome:
    """On a worker, call `work` and capture its value or error, and what it printed."""
    _output.printed = []
    try:
        return Outcome(work(), None, _output.printed)
    except Exception as error:
        return Outcome(None, _portable(error), _output.printed)


def _portable(error: Exception) -> Exception:
    """The error with the user's frames as a note, since a pickle drops them."""
    from autograph.tracing import tracebacks

    if frames := traceback.format_tb(tracebacks.clean(error).__traceback__):
        error.add_note("On the worker:\n" + "".join(frames).rstrip())
    try:
        pickle.loads(cluster.connected().cloudpickle.dumps(error))
    except Exception:
        return RuntimeError("".join(traceback.format_exception_only(error)))
    return error


class Compiled:
    """A payload that a worker has compiled. Its Variables hold values only during a run."""

    def __init__(self, payload_ref: PayloadRef) -> None:
        data, stand_ins = cluster.connected().get(payload_ref.contents)
        empty = np.empty(0)
        self._cells = [Cell(empty, dtype, shape, "Variable") for dtype, shape in decoding.slot_types(data)]
        graph = decoding.decode(data, self._cells, [pickle.loads(each) for each in stand_ins])
        self._executable, self._written = Executable(graph), graph.cells(written=True)

    def run(self, arrays: Sequence[Any], variables: Sequence[Any]) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The outputs, and the new values of `Payload.written`. The arrays that it is given never change."""
        try:
            for cell, value in zip(self._cells, variables):
                cell.write(value)
            outputs = self._executable.run(*arrays)
            return [np.asarray(output) for output in outputs], [cell.read() for cell in self._written]
        finally:
            for cell in self._cells:
                cell._array = np.empty(0)


_compiled: collections.OrderedDict[bytes, Compiled] = collections.OrderedDict()


def compiled(payload_ref: PayloadRef) -> Compiled:
    """Compile a payload, or find it in this worker's cache."""
    _compiled[payload_ref.digest] = found = _compiled.pop(payload_ref.digest, None) or Compiled(payload_ref)
    if len(_compiled) > _MOST_COMPILED:
        _compiled.popitem(last=False)
    return found


def owned(array: Any) -> np.ndarray:
    """A copy of an array that Ray delivered, which may be unaligned, and pins memory in Ray's store."""
    return aligned_copy(np.asarray(array))


def receive(reference: Any, sender: str) -> Any:
    """Wait for a result from Ray. The loss of the process that owed it is an UnavailableError."""
    ray = cluster.connected()
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError:
        raise
    except ray.exceptions.RayError as error:
        raise UnavailableError(f"{sender} was lost: {str(error).strip().splitlines()[-1]}") from None
