"""Saying why a function has to be traced again, and warning when the same thing keeps causing that."""

from __future__ import annotations

import collections
import warnings
from collections.abc import Sequence

from autograph.runtime import shapes
from autograph.tracing.context import user_location
from autograph.tracing.function.arguments import Arguments, difference, tensor_labels
from autograph.tracing.function.guards import Check
from autograph.tracing.function.traced import Reason, Traced
from autograph.tracing.places import ABSENT

_RETRACES_BEFORE_WARNING = 5


def changed_state(check: Check) -> Reason:
    """The reason for a trace when one of the guards of an earlier one has failed."""
    was = "" if check.holds is ABSENT or isinstance(check.holds, type) else f": it was {check.holds!r:.60}"
    return Reason(check.label if " " in check.label else f"`{check.label}`", f"has changed{was}", user_location())


def changed_arguments(traces: Sequence[Traced], arguments: Arguments) -> Reason:
    """How the arguments differ from those of the trace that comes closest. The most recent trace is first."""
    location = user_location()
    for traced in (traced for traced in traces if traced.key == arguments.key):
        for label, old, new in zip(
            tensor_labels(arguments.labels, arguments.trace_types), traced.types, arguments.types
        ):
            if old.dtype is not new.dtype or not shapes.covers(old.shape, new.shape):
                aspect = "shape" if old.dtype is new.dtype else "dtype"
                return Reason(f"the {aspect} of `{label}`", f"has changed: it was {old}, and is {new}", location)
        if arguments.boundary not in traced.boundaries:
            return Reason(
                None, f"the call is made {arguments.boundary.value}, so its result takes another form", location
            )
        if not traced.is_like(arguments):
            return Reason("the order of a dict", "has changed", location)
        if traced.input_aliases is not None:
            return Reason("which of the inputs are one tensor", "has changed", location)
    if found := difference(traces[0].key[0], arguments):
        return Reason(found[0], f"has changed: it was {found[1]}, and is {found[2]}", location)
    return Reason(None, "the call is made in another way", location)


class RetraceCounter:
    """Counts one function's traces by their cause, and warns once if a cause keeps recurring."""

    def __init__(self) -> None:
        self._counts: collections.Counter[str] | None = collections.Counter()

    def note(self, reason: Reason, name: str, traces: int) -> None:
        if self._counts is None or reason.subject is None:
            return
        self._counts[reason.subject] += 1
        if self._counts[reason.subject] >= _RETRACES_BEFORE_WARNING:
            self._counts = None
            fix = (
                "give the function an input_signature with None for that size, or reduce_retracing=True"
                if reason.subject.startswith("the shape")
                else "pass what changes as a tensor, or keep it in a tf.Variable"
            )
            message = (
                f"`{name}` has been traced {traces} times, which is slow, because {reason.subject} "
                f"keeps changing. This time it {reason.detail}. Fix: {fix}."
            )
            warnings.warn_explicit(message, RuntimeWarning, *(reason.location or (__file__, 0))[:2])
