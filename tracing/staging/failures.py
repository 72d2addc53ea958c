"""Exceptions that a tensor decides on: they become nodes that raise them at run time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from runtime import ops
from runtime.errors import Location, OpError
from runtime.graph import Node
from tracing.composite import Composite
from tracing.context import changed, user_location
from tracing.dispatch import apply
from tracing.operands import as_tensor
from tracing.staging import facts
from tracing.staging.errors import REFUSALS, UnstageableError, explain
from tracing.staging.facts import Condition
from tracing.staging.forms import Constant
from tracing.staging.packing import Realiser, is_staged, pack
from tracing.staging.tracebacks import raised_at, user_frames
from tracing.tensor import Tensor


class Failure:
    """Makes an exception anew, from the values that its tensors have in the run. It is an Assert's `error`."""

    def __init__(self, kind: type[BaseException], realise: Realiser, cause: Realiser, location: Location | None):
        self.kind = kind
        self.location = location
        self._realise, self._cause = realise, cause
        self._count = len(realise.form.types())  # The operands after these are the cause's.

    def rebuild(self, tensors: Sequence[Tensor]) -> tuple[Any, Any]:
        """The exception and its cause, as a trace would hold them."""
        return self._realise.rebuild(tensors), self._cause.rebuild(tensors[self._count :])

    def __call__(self, *arrays: np.ndarray) -> BaseException:
        error: BaseException = self._realise.from_arrays(arrays)
        error.__cause__ = self._cause.from_arrays(arrays[self._count :])
        if self.location and not isinstance(error, OpError):
            error.__notes__ = [*getattr(error, "__notes__", ()), f"Raised here, in the graph:\n{self.location}"]
        return error

    def __repr__(self) -> str:
        return self.kind.__name__


class Unreachable(Exception):
    """Ends the tracing of a path after every way on has raised. The graph already holds those exceptions."""


def can_defer(error: BaseException) -> bool:
    """Whether an exception is the program's own, so that Python too would raise it on reaching that point."""
    return isinstance(error, (Exception, SystemExit)) and not isinstance(error, (*REFUSALS, RecursionError))


def check(holds: Any, error: BaseException) -> None:
    """Raise `error` unless the condition holds: now if that is known, and otherwise in the run."""
    condition = facts.decide(holds)
    if condition is False:
        raise error
    if condition is not True:
        _add(condition, error, user_location())
        facts.assume(condition, True)


def stage(error: BaseException, origin: Location | None = None) -> None:
    """Raise, when the run gets this far, an exception that was caught while tracing. It is blamed on any `origin`."""
    if isinstance(error, Unreachable):
        return
    _add(False, error, origin or raised_at(error) or user_location())


def _add(holds: Condition, error: BaseException, location: Location | None) -> None:
    if isinstance(error, Composite):  # It stands for one that the run has caught, and its layout raises that again.
        layout, handle = error._decompose()
        apply(ops.check, as_tensor(holds), *handle, error=layout)
        return
    if isinstance(error, StopIteration) and any(frame.f_code.co_name == "__next__" for frame in user_frames()):
        raise UnstageableError(
            explain(
                "A tensor decides when an iterator's `__next__` raises StopIteration.",
                "Python runs the loop over such an iterator, and cannot follow an end that is known only in the run.",
                "write a `while` loop, or have `__iter__` return `iter` of a list, a tensor or a range.",
                location,
            )
        )
    tensors, realise = pack(error, read_variables=True)
    cause = error.__cause__
    causes, realise_cause = pack(cause, read_variables=True) if is_staged(cause) else ([], Realiser(Constant(cause)))
    with changed(location=location):
        failure = Failure(type(error), realise, realise_cause, location)
        apply(ops.check, as_tensor(holds), *tensors, *causes, error=failure)


def staged_in(nodes: Iterable[Node]) -> Iterator[Failure]:
    """The exceptions that some nodes, or those inside them, may raise on Python's behalf."""
    for node in (inner for outer in nodes for inner in outer.walk()):
        if node.op is ops.check and isinstance(node.attrs["error"], Failure):
            yield node.attrs["error"]
