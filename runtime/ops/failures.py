"""Ops that let a graph go on after a failure. With them, a `try` is only flags, branches and loops."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes, interrupts
from autograph.runtime.dtypes import DType
from autograph.runtime.errors import Location, OpError
from autograph.runtime.graph import Node, Type, Value
from autograph.runtime.handles import exception_of, handle_for
from autograph.runtime.ops.effects import Assert, UpdateVariable
from autograph.runtime.ops.elementwise import Elementwise
from autograph.runtime.ops.indexing import Gather, StridedSlice, Update
from autograph.runtime.ops.linalg import solve
from autograph.runtime.ops.primitive import Primitive, zeros

__all__ = ["catch", "interrupt", "journal", "matches", "probe"]


def decisive_operands(node: Node) -> range:
    """The positions of the operands whose elements, and not only shapes, can make a node fail."""
    op, count = node.op, len(node.inputs)
    if isinstance(op, Assert):
        return range(count)
    if isinstance(op, (StridedSlice, Gather, UpdateVariable)):
        return range(1, count)
    if isinstance(op, Update):
        return range(2, count)
    if isinstance(op, Elementwise) and op.refuses and node.inputs[-1].dtype.is_integer:
        return range(count - 1, count)
    return range(1) if op is solve else range(op.sized_by[0], op.sized_by[-1] + 1) if op.sized_by else range(0)


@dataclasses.dataclass(frozen=True)
class Trial:
    """An op that is run only to see whether it fails. If only an operand's shape matters, it is given that."""

    op: Primitive
    attrs: tuple[tuple[str, Any], ...]
    measured: tuple[DType | None, ...]  # For each operand, its dtype if only its shape is given.
    location: Location | None

    def failure(self, arrays: Sequence[np.ndarray]) -> BaseException | None:
        """What the op raises, if anything."""
        attrs = dict(self.attrs)
        operands = [
            array if dtype is None else np.broadcast_to(zeros((), dtype), array.tolist())
            for array, dtype in zip(arrays, self.measured)
        ]
        try:
            (self.op._look_up if all(self.measured) else self.op.run)(operands, attrs)
        except OpError as error:
            return error._blame(location=self.location).with_traceback(None)
        except Exception as error:
            return error.with_traceback(None)
        return None

    def __repr__(self) -> str:
        return self.op.name


class Probe(Primitive):
    """Whether a trial fails."""

    arity = 0
    variadic = True
    attributes = ("trial",)

    def infer(self, *operands: Value, trial: Trial) -> Type:
        return Type(dtypes.bool, ())

    def numpy(self, *arrays: np.ndarray, trial: Trial) -> Any:
        return trial.failure(arrays) is not None

    def can_fail(self, node: Node) -> bool:
        return False


class Catch(Probe):
    """The handle of what a trial raises. Having no effects, it is dropped unless a handler uses the exception."""

    reads_state = True  # A handle that was made when the graph was compiled would not last.

    def infer(self, *operands: Value, trial: Trial) -> Type:
        return Type(dtypes.int64, ())

    def numpy(self, *arrays: np.ndarray, trial: Trial) -> Any:
        error = trial.failure(arrays)
        return 0 if error is None else handle_for(error)


class Matches(Primitive):
    """Whether the exception that a handle names is of one of the classes, and of none of those that are `spared`."""

    arity = 1
    attributes = ("classes", "spared")
    reads_state = True

    def infer(self, handle: Value, *, classes: tuple[type, ...], spared: tuple[type, ...]) -> Type:
        return Type(dtypes.bool, ())

    def numpy(self, handle: np.ndarray, *, classes: tuple[type, ...], spared: tuple[type, ...]) -> Any:
        error = exception_of(handle)
        return isinstance(error, classes) and not isinstance(error, spared)


class Interrupt(Primitive):
    """The handle of a KeyboardInterrupt, or the like, that is waiting to be raised. See `runtime.interrupts`.

    Unless a handler waits for it, it only lets the call make its writes, and a back end may take it for 0.
    """

    arity = 0
    attributes = ("is_handled",)
    has_effects = True

    def infer(self, *, is_handled: bool) -> Type:
        return Type(dtypes.int64, ())

    def numpy(self, *, is_handled: bool) -> Any:
        error = interrupts.take()
        return 0 if error is None else handle_for(error)


class Journal(Primitive):
    """If a scalar is true, give the other operands' arrays to `keep`, for the caller to find if the run then fails."""

    arity = 1
    variadic = True
    attributes = ("keep",)
    multiple_results = True
    has_effects = True

    def infer(self, when: Value, *operands: Value, keep: Callable[..., None]) -> list[Type]:
        return []

    def numpy(self, when: np.ndarray, *arrays: np.ndarray, keep: Callable[..., None]) -> Any:
        if when:
            keep(*arrays)
        return ()

    def can_fail(self, node: Node) -> bool:
        return False


probe = Probe("Probe")
catch = Catch("Catch")
matches = Matches("Matches")
interrupt = Interrupt("Interrupt")
journal = Journal("Journal")
