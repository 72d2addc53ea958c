"""Exceptions that a tensor decides on. Each becomes an Assert node, which raises it at run time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from autograph.runtime import ops
from autograph.runtime.errors import Location, OpError
from autograph.runtime.graph import Node
from autograph.tracing.composite import Composite
from autograph.tracing.context import changed, state, user_location
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import STAGING_ERRORS, UnstageableError, explain
from autograph.tracing.operands import as_tensor
from autograph.tracing.source_files import is_ours
from autograph.tracing.staging import path_conditions
from autograph.tracing.staging.abstract_values import Constant
from autograph.tracing.staging.flattening import Unflattener
from autograph.tracing.staging.packing import OutputSpec, is_staged, pack
from autograph.tracing.staging.path_conditions import Condition
from autograph.tracing.tensor import Tensor
from autograph.tracing.tracebacks import raised_at, user_frames
from autograph.tracing.weak import is_a_limit


class Failure:
    """Makes an exception anew, from the values that its tensors have at run time. It is an Assert's `error`."""

    is_unforeseen = False

    def __init__(self, error: BaseException, spec: OutputSpec, chain: OutputSpec, location: Location | None):
        self.kind, self.identity = type(error), id(error)  # The exception itself would keep frames alive.
        self.location = location
        self.is_unforeseen = state.numpy is not None and is_a_limit(error)  # By the `except` clauses of NumPy code.
        self._spec, self._chain = spec, chain
        self._count = len(spec.abstract.types())  # The operands after these are those of its cause and context.

    def rebuild(self, tensors: Sequence[Tensor]) -> tuple[Any, Any]:
        """The exception, and what `chained` takes with it, as a trace would hold them."""
        unflattener = Unflattener(tensors)
        error, chain = (spec.abstract.rebuild(unflattener) for spec in (self._spec, self._chain))
        for memory in unflattener.copies.values():
            memory.is_constant = True  # A write would not reach the array that was raised.
        return error, chain

    def __call__(self, *arrays: np.ndarray) -> BaseException:
        error = chained(self._spec.from_arrays(arrays), *self._chain.from_arrays(arrays[self._count :]))
        if self.location and not isinstance(error, OpError):
            error.__notes__ = [*getattr(error, "__notes__", ()), f"Raised here, in the graph:\n{self.location}"]
        return error

    def __repr__(self) -> str:
        return self.kind.__name__


def chained(error: BaseException, cause: Any, context: Any, hides_context: bool) -> BaseException:
    """Set an exception's cause and context, and give it back."""
    if not isinstance(error, Composite):
        error.__cause__, error.__context__, error.__suppress_context__ = cause, context, hides_context
    return error


class Unreachable(Exception):
    """Ends the tracing of a path after every way on has raised. The graph already holds those exceptions."""


def can_defer(error: BaseException) -> bool:
    """Whether an exception is the program's own, so that Python too would raise it on reaching that point."""
    return isinstance(error, (Exception, SystemExit)) and not isinstance(error, (*STAGING_ERRORS, RecursionError))


def check(holds: Any, error: BaseException) -> None:
    """Raise `error` unless the condition holds: now if that is known, and otherwise at run time."""
    condition = path_conditions.decide(holds)
    if condition is False:
        raise error
    if condition is not True:
        _add(condition, error, user_location())
        path_conditions.assume(condition, True)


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
    tensors, spec = pack(error, read_variables=True)
    chain = error.__cause__, error.__context__ if was_handled(error.__context__) else None, error.__suppress_context__
    causes, chain_spec = pack(chain, read_variables=True) if is_staged(chain) else ([], OutputSpec(Constant(chain)))
    with changed(location=location):
        failure = Failure(error, spec, chain_spec, location)
        apply(ops.check, as_tensor(holds), *tensors, *causes, error=failure)


def was_handled(error: BaseException | None) -> bool:
    """Whether an exception came to a handler in the traced code, and not to one around the call."""
    if error is None or error.__traceback__ is None or not can_defer(error):
        return False
    frame = error.__traceback__.tb_frame
    return is_ours(frame.f_code.co_filename) or frame in user_frames()


def staged_in(nodes: Iterable[Node]) -> Iterator[Failure]:
    """The exceptions that some nodes, or those inside them, may raise on Python's behalf."""
    for node in (inner for outer in nodes for inner in outer.walk()):
        if node.op is ops.check and isinstance(node.attrs["error"], Failure):
            yield node.attrs["error"]
