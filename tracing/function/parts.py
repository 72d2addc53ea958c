"""Compiling a part of a function that runs in Python, such as a loop, as a function of its own.

The part has no arguments or results to convert. Its variables are Python state like any other: the guards read them
from the closures of its blocks, and the trace's writes put them back.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from autograph.tracing.context import state
from autograph.tracing.function import fallback
from autograph.tracing.function.arguments import Parameters
from autograph.tracing.function.cache import Cache
from autograph.tracing.function.dynamic_state import DYNAMIC_THRESHOLD, DynamicPlaces
from autograph.tracing.function.entry import MISS
from autograph.tracing.function.failed_traces import FallBack
from autograph.tracing.function.tracer import Tracer

_FREE_TRACES = 8
_RUNS_FOR_EACH_FURTHER_TRACE = 50


class _DynamicAtOnce(DynamicPlaces):
    """Makes a place dynamic on its first change. Between runs of a part, it was most likely computed from a tensor."""

    def note(self, label: str, weight: int) -> None:
        super().note(label, DYNAMIC_THRESHOLD)


class _Part:
    """One loop of a function that has fallen back, with its own cache of traces."""

    def __init__(self, action: Callable[..., None], owner: Tracer) -> None:
        tracer = Tracer(action, owner.name, owner.transform, None, owner.fast_math, _DynamicAtOnce(), is_part=True)
        self.cache = Cache(tracer, Parameters.of(action, owner.name, False), None, False, has_instance=True)
        self.values: list[Any] = []
        self.runs = 0

    def run(self, args: tuple[Any, ...]) -> bool:
        cache, args = self.cache, (self.values, *args)
        self.runs += 1
        if not state.tapes and any(entry(args, {}) is not MISS for entry in cache.entries):
            return True
        may_trace = cache.count < _FREE_TRACES + self.runs // _RUNS_FOR_EACH_FURTHER_TRACE
        if not (may_trace or cache.serves(args)):
            return False
        try:
            cache.call(args, {}, tolerates=lambda error: True)  # If the error is the program's own, Python raises it.
        except FallBack:
            return False
        return True


def run(site: Hashable, action: Callable[..., None], values: list[Any], args: Sequence[Any] = ()) -> bool:
    """Run `action(values, *args)` compiled, or give False having done nothing. It may append results to `values`."""
    running = state.fallback
    if running is None or running.tracer.transform is None or not fallback.compiles_parts():
        return False
    parts = running.tracer.parts
    part = parts.get(site) or parts.setdefault(site, _Part(action, running.tracer))
    if not part.cache.lock.acquire(blocking=False):  # The other thread's loop may be waiting for this one.
        return False
    try:
        part.values[:] = values
        is_done = part.run(tuple(args))
        values[:] = part.values
        return is_done
    finally:
        part.values.clear()
        part.cache.lock.release()
