"""Timing one call of a function by the lines of its source."""

from __future__ import annotations

import collections
import copy
import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from autograph.inspection import subjects
from autograph.inspection.listing import Line, Note, Report
from autograph.runtime.pickling import pickled_as
from autograph.runtime.profiling import Account, Charge, Profiled
from autograph.tracing import tracebacks
from autograph.tracing.concrete.function import ConcreteFunction
from autograph.tracing.context import state
from autograph.tracing.function.cache import Match
from autograph.tracing.function.traced import signature_of


@pickled_as("Profile")
@dataclasses.dataclass(repr=False)
class Profile(Report):
    """What `tf.profile` gives: the call's `result`, and the seconds of `tracing`, `compiling`, `running` and `lines`.

    `lines` is by file and line number, and has the slowest first.
    """

    tracing: float
    compiling: float
    running: float
    lines: dict[Line, float]
    result: Any


def measure(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Profile:
    """Trace, compile and make a call."""
    subjects.require_no_trace("profile")
    if state.tapes:
        raise RuntimeError("tf.profile cannot be used under a GradientTape. Fix: open the tape inside the function.")
    try:
        started = time.perf_counter()
        traced, arguments, found = _trace(function, args, kwargs)
        tracing = time.perf_counter() - started
        program = copy.copy(traced.program)
        program.executable = executable = Profiled(program.graph, program.name)
        traced = copy.copy(traced)
        traced.program = program
        result = traced.call(arguments, found)
    except Exception as error:
        tracebacks.clean(error)
        raise

    start, charges = subjects.start_of(function), executable.charges()
    by_line: dict[Line, dict[Account, Charge]] = collections.defaultdict(dict)
    for account, charge in sorted(charges.items(), key=lambda item: -item[1].seconds):
        by_line[account.location[:2] if account.location else start or (program.name, 0)][account] = charge
    seconds = {line: sum(charge.seconds for charge in found.values()) for line, found in by_line.items()}
    running = sum(seconds.values())
    notes = {line: [_note(by_line[line], spent, running)] for line, spent in seconds.items()}
    phases = [
        f"tracing   {_duration(tracing)}",
        f"compiling {_duration(executable.compiling_seconds)}",
        f"running   {_duration(running)}" + f", the mean of {executable.runs} runs" * (executable.runs > 1),
    ]
    return Profile(
        signature_of(program.name, traced),
        start,
        notes,
        {"Time": phases},
        tracing,
        executable.compiling_seconds,
        running,
        dict(sorted(seconds.items(), key=lambda item: -item[1])),
        result,
    )


def _trace(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Match:
    if isinstance(function, ConcreteFunction):
        return Match(function._traced, function._arguments((*function._instance, *args), kwargs), function._found)
    polymorphic = subjects.for_arguments(function, args, kwargs)
    own = polymorphic._cache  # A cache of our own makes tracing happen now, and leaves the function's as it was.
    cache = type(own)(own.tracer.fresh(), own.parameters, own.specs, own.reduce_retracing, own.has_instance)
    cache.first = own.first
    return cache.for_a_call((*polymorphic._instance(), *args), kwargs)


def _note(charges: Mapping[Account, Charge], seconds: float, total: float) -> Note:
    parts = dict.fromkeys(
        "scalar code" if kind in ("loop", "function") else f"{charge.runs:,.0f} {kind}{'s' * (charge.runs > 1)}"
        for (kind, _), charge in charges.items()
    )
    share = seconds / total if total else 0.0
    tone: Any = "host" if any(account.kind == "host call" for account in charges) else "graph"
    return Note(f"{share:4.0%} {_duration(seconds)}  {', '.join(parts)}", tone, share)


def _duration(seconds: float) -> str:
    scale, unit = (1, "s ") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:6.1f} {unit}"
