"""The report of `tf.explain`: a trace's branches and loops, its host calls and its guards, in words."""

from __future__ import annotations

import ast
import collections
import linecache
import re
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.api.module import Module
from autograph.api.optimizers import Optimizer
from autograph.inspection import subjects
from autograph.inspection.listing import Line, Note, Report, excerpt_at
from autograph.runtime.pickling import pickled_as
from autograph.tracing import tracebacks, tree
from autograph.tracing.concrete.function import ConcreteFunction
from autograph.tracing.errors import UnstageableError, location_of
from autograph.tracing.function import fallback
from autograph.tracing.function.guards import Check
from autograph.tracing.function.polymorphic import Function
from autograph.tracing.function.traced import Traced, signature_of
from autograph.tracing.function.tracer import Tracer
from autograph.tracing.jit.function import JitFunction
from autograph.tracing.jit.tracer import JitTraced
from autograph.tracing.ndarrays.by_value import ArraySpec, is_numpys
from autograph.tracing.places import ABSENT
from autograph.tracing.staging.outcomes import Outcome
from autograph.tracing.tensor import Tensor
from autograph.tracing.variable import Variable

_CODE = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, type, Function, property)
_MOST_LISTED = 40


@pickled_as("Explanation")
class Explanation(Report):
    """What `tf.explain` gives: the source with its notes, the host calls and the guarded state."""


def explanation(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Explanation:
    """The report on the trace that serves some arguments."""
    subjects.require_no_trace("explain")
    try:
        traced = _trace(function, args, kwargs)
    except Exception as error:
        tracebacks.clean(error)
        if isinstance(function, ConcreteFunction) or not fallback.may_fall_back(error, _tracer(function).strict):
            raise
        return _fallback(function, error)
    notes = _control_flow(traced)
    calls = []
    for name, location in dict.fromkeys(traced.program.executable.host_calls()):
        calls.append(f"{name}, at {location.brief}" if location else name)
        if location:
            notes[location[:2]].append(Note(f"host call: {name}", "host", 0.5))
    title = signature_of(traced.program.name, traced)
    inputs = {root.label for root in traced.roots} if isinstance(traced, JitTraced) else set()
    lists = {"Host calls": calls, "Guarded Python state": _guarded(traced.guards.checks, inputs)}
    return Explanation(title, subjects.start_of(function), notes, lists)


def _tracer(function: Callable[..., Any]) -> Tracer:
    return subjects.decorated(function)._cache.tracer


def _fallback(function: Callable[..., Any], error: Exception) -> Explanation:
    """The report on a function that runs in Python."""
    location, paragraphs = location_of(error), str(error).split("\n\n")
    notes = {location[:2]: [Note("falls back here", "host", 0.8)]} if location else {}
    cause = [line for each in paragraphs if each != str(location) for line in each.splitlines()]
    parts = "" if isinstance(subjects.decorated(function), JitFunction) else "tensor loops and "
    title = f"{_tracer(function).name} runs in Python. Its {parts}decorated callees are compiled if they can be"
    return Explanation(title, subjects.start_of(function), notes, {"Why": cause})


def _trace(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Traced:
    if isinstance(function, ConcreteFunction):
        return function._traced
    polymorphic = subjects.for_arguments(function, args, kwargs)
    cache, instance = polymorphic._cache, polymorphic._instance()
    args = (*instance, *(args if args or kwargs else cache.specs or ()))
    if isinstance(polymorphic, JitFunction):
        return cache.for_a_call(args, kwargs).traced
    try:
        described = (args, kwargs) if cache.specs else tree.replace(_as_in_a_call, (args, kwargs))
        return cache.concrete(described[0], described[1], exact=False).traced
    except UnstageableError:  # A call accepts more than a ConcreteFunction does, and refuses the rest in the same way.
        return cache.for_a_call(args, kwargs).traced


def _as_in_a_call(leaf: Any) -> Any:
    return ArraySpec(leaf.shape, leaf.dtype) if is_numpys(leaf) else leaf


def _control_flow(traced: Traced) -> dict[Line, list[Note]]:
    outcomes: dict[Line, list[Outcome]] = collections.defaultdict(list)
    for location, outcome in traced.outcomes:
        outcomes[location[:2]].append(outcome)
    _move_branches_to_elifs(outcomes)
    notes: dict[Line, list[Note]] = collections.defaultdict(list)
    for excerpt in dict.fromkeys(map(excerpt_at, outcomes)):
        nodes = list(ast.walk(excerpt.tree)) if excerpt.tree else []
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        # A callee may write to variables that this function never names.
        for declared in re.findall(r"\b(?:global|nonlocal) ([\w, ]+)", "".join(linecache.getlines(excerpt.file))):
            names.update(declared.replace(",", " ").split())
        for line in filter(excerpt.holds, outcomes):
            notes[line] = list(_notes(outcomes[line], names))
        for line in ((excerpt.file, node.lineno) for node in nodes if isinstance(node, (ast.If, ast.For, ast.While))):
            if line not in outcomes and excerpt_at(line) == excerpt:
                notes[line] = [Note("not reached while tracing", "python", 0.1)]
    return collections.defaultdict(list, {line: found for line, found in notes.items() if found})


def _move_branches_to_elifs(outcomes: dict[Line, list[Outcome]]) -> None:
    """Move an If from its chain's first line to the `elif` that needed it, if Python decided the tests before that."""
    kinds = {line: {outcome.kind for outcome in found} for line, found in outcomes.items()}
    elifs = sorted(line for line in kinds if "tensor" in kinds[line] and "branch" not in kinds[line])
    for line, found in outcomes.items():
        if {"branch", "false"} <= kinds[line] and "tensor" not in kinds[line]:
            for later in [each for each in elifs if each > line and each[0] == line[0]][:1]:
                outcomes[later] += [outcome for outcome in found if outcome.kind == "branch"]
                found[:] = [outcome for outcome in found if outcome.kind != "branch"]


def _notes(outcomes: Sequence[Outcome], names: set[str]) -> Iterator[Note]:
    """The notes for one line's outcomes. It has several if it holds two constructs, or ran in different ways."""
    kinds = {outcome.kind for outcome in outcomes}

    def carried(verb: str, kind: str) -> str:
        labels = dict.fromkeys(label for each in outcomes if each.kind == kind for label in each.carried)
        # The rest are the flags that stand for jumps, and the state of our own operators.
        own = {label.removesuffix("._storage.value") for label in labels if re.split(r"[.\[]", label)[0] in names}
        return f", {verb} {', '.join(sorted(own))}" if own else ""

    if iterations := sorted({outcome.iterations for outcome in outcomes if outcome.kind == "unrolled"}):
        count = f"{iterations[0]} to {iterations[-1]}" if len(iterations) > 1 else str(iterations[0])
        stopped = "branch" in kinds and kinds.isdisjoint({"loop", "implicit", "tensor"})
        text = f"unrolled {count} time{'s' * (count != '1')}{', each later iteration a staged branch' * stopped}"
        yield Note(text, "python")
    if "loop" in kinds:
        yield Note(f"staged loop{carried('carries', 'loop')}", "graph")
    elif "tensor" in kinds or ("branch" in kinds and kinds.isdisjoint({"unrolled", "implicit"})):
        yield Note(f"staged branch{carried('carries', 'branch')}", "graph")
    if answers := [kind for kind in ("true", "false") if kind in kinds]:
        yield Note(f"ran in Python: {' and '.join(answers)}", "python")
    elif "python" in kinds:
        yield Note("ran in Python", "python")


def _guarded(checks: Iterable[Check], inputs: Collection[str]) -> list[str]:
    """The places that hold data, one to a line, and then the names of the functions and classes.

    `inputs` are the labels of the arrays that the graph reads where they lie.
    """
    held: dict[str, Any] = {}
    for check in checks:
        if check.holds is not ABSENT and check.label[-2:] != "()":
            held.setdefault(check.label, check.holds)  # Later checks under one label are of the object's parts.
    data, code = [], []
    for label, holds in held.items():
        if _goes_without_saying(label, held):
            continue
        if not isinstance(holds, type):
            data.append(f"{label} = {holds!r:.60}")
        elif issubclass(holds, np.ndarray) and label in inputs:
            data.append(f"{label}: an array of the same dtype and layout, whatever it holds")
        elif issubclass(holds, _CODE):
            code.append(label)
        elif not issubclass(holds, types.ModuleType):
            data.append(f"{label}: {_manner(holds)}")
    if len(data) > _MOST_LISTED:
        data[_MOST_LISTED:] = [f"and {len(data) - _MOST_LISTED} more"]
    return data + [f"the definition{'s' * (len(code) > 1)} of {', '.join(code)}"] * bool(code)


def _goes_without_saying(label: str, held: Mapping[str, Any]) -> bool:
    """Whether a place is one that users did not write, in something that is listed anyway."""

    def is_a(label: str, kind: type) -> bool:
        return isinstance(held.get(label), type) and issubclass(held[label], kind)

    owner, _, name = label.rpartition(".")
    owners = [label[: dot.start()] for dot in re.finditer(r"\.", label)]
    return (
        any(is_a(each, Optimizer) for each in owners)
        or (name == "_name" and is_a(owner, Module))
        or (is_a(owner, type) and isinstance(held[label], type) and hasattr(held[label], "__get__"))  # A method.
        or label == "_tuple_new"  # A global of every named tuple's constructor.
    )


def _manner(kind: type) -> str:
    if issubclass(kind, Optimizer):
        return f"this {kind.__name__}, and its settings"
    if issubclass(kind, Variable):
        return "the same Variable, whatever its value"
    if issubclass(kind, Tensor):
        return "a tensor of the same dtype and shape"
    if issubclass(kind, (np.ndarray, list, tuple, dict, set, frozenset, collections.deque)):
        return f"the contents of this {kind.__name__}"
    return f"this {kind.__name__}"
