"""The cache of one function's traces: finding the trace that serves a call, and making it if there is none."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from autograph.runtime import dtypes, locks, shapes, stack
from autograph.runtime.errors import Location
from autograph.runtime.graph import Type
from autograph.tracing import tree
from autograph.tracing.context import changed, current_trace, state, under_tensor_control, user_location
from autograph.tracing.errors import STAGING_ERRORS, explain, final, is_about_a_condition, location_of, moved
from autograph.tracing.function import retracing
from autograph.tracing.function.arguments import Arguments, Parameters, conform, is_spec, with_specs
from autograph.tracing.function.entry import Entry, entry_for
from autograph.tracing.function.failed_traces import FailedTrace, FailedTraces, FallBack
from autograph.tracing.function.guards import Guards
from autograph.tracing.function.identities import IdentityMatters
from autograph.tracing.function.interrupts import delivered_safely
from autograph.tracing.function.observer import Abandoned, Observer
from autograph.tracing.function.results import Boundary
from autograph.tracing.function.traced import Reason, Traced, signature_of
from autograph.tracing.function.tracer import Failed, Made, Purpose, Tracer
from autograph.tracing.source_files import is_users
from autograph.tracing.staging import replay
from autograph.tracing.staging.failures import can_defer
from autograph.tracing.tracebacks import raised_at
from autograph.tracing.unwinding.sites import handles_interrupts

MOST_TRACES = 128
_MOST_ENTRIES = 6
_MOST_TRACES_FOR_NUMPY = 4
_CANNOT_REPEAT = (
    "The function does not fall back to Python, which would run this `init_scope` a second time:\n{}\n"
    "Fix: write `with tf.init_scope():` in converted code, and use none of the function's tensors inside it."
)


Tolerance = Callable[[BaseException], bool]


class Match(NamedTuple):
    """A trace that serves a call."""

    traced: Traced
    arguments: Arguments
    found: Sequence[Any]


def inlining() -> contextlib.AbstractContextManager[None]:
    """Trace the bodies of the decorated functions that this trace calls, and neither use nor keep traces of theirs."""
    return changed(inlining=True)


class Cache:
    """The traces, failed traces and fast paths of one function, or of one method on one instance."""

    def __init__(
        self,
        tracer: Tracer,
        parameters: Parameters,
        specs: tuple[Any, ...] | None,
        reduce_retracing: bool,
        has_instance: bool = False,
    ) -> None:
        self.tracer, self.parameters = tracer, parameters
        self.specs, self.reduce_retracing, self.has_instance = specs, reduce_retracing, has_instance
        self.first = 0  # The position of the first argument that `specs` describe.
        self.entries: tuple[Entry, ...] = ()
        # Least recently used first, each with the weak references whose death ends it.
        self.traces: collections.OrderedDict[Traced, list[Any]] = collections.OrderedDict()
        self.failed_traces = FailedTraces()
        self.count = 0
        self.reasons: collections.deque[Reason] = collections.deque(maxlen=MOST_TRACES)
        self.lock = locks.reentrant()
        self._entered: dict[Entry, Traced] = {}
        self._recognised: dict[int, Any] = {}  # Weak references to the arguments that are passed as they are.
        self._retraces = retracing.RetraceCounter()
        self._unchecked_sites: set[Any] = set()

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], abstract: bool = False
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments of a call, made to fit the `input_signature` if there is one."""
        if self.parameters.is_outdated():
            self.parameters = Parameters.of(self.tracer.function, self.tracer.name, self.specs is not None)
            for traced in list(self.traces):
                traced.entries.clear()
            self._set_entries({})
        args, kwargs = self.parameters.bind(args, kwargs)
        if self.specs is None:
            return args, kwargs
        self.parameters.check(self.specs, self.first)
        labels, end = self.parameters.labels(len(args)), self.first + len(self.specs)
        if len(args) < end or len(args) > max(end, len(self.parameters.positional)):
            given = len(args) - self.first
            raise TypeError(f"{self.tracer.name}() has {len(self.specs)} specs, but was given {given} arguments.")
        described = zip(args[self.first : end], self.specs, labels[self.first :])
        fitted = [conform(*each, self.tracer.name, by_reference=not abstract) for each in described]
        return (*args[: self.first], *fitted, *args[end:]), kwargs

    def arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any], abstract: bool = False) -> Arguments:
        """The arguments of a call, taken apart."""
        args, kwargs = self.bind(args, kwargs, abstract)
        whole = {*self._recognised, *([id(args[0])] if self.has_instance else [])}
        return self._taken_apart(args, kwargs, abstract, whole)

    def _taken_apart(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], abstract: bool, whole: set[int]
    ) -> Arguments:
        return Arguments(self.parameters, args, kwargs, abstract, whole)

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any], tolerates: Tolerance | None = None) -> Any:
        """Make a call that no fast path has taken. If tracing fails in a way that it `tolerates`, raise FallBack."""
        arguments = self.arguments(args, kwargs)
        if state.graph is not None:
            return self._call_in_a_trace(arguments)
        match = self._find(arguments)
        if match is None or match.traced.writes:
            # Tracing changes Python's state for a while, and a trace with writes reads it, runs, and then writes it.
            with self.lock:
                match = self._find(arguments)
                match, made = (match, None) if match else self._make_or_fall_back(arguments, tolerates)
                if match.traced.writes or not match.traced.repeatable:
                    result = self.run(match, args, kwargs)
                    if made and made.sites:
                        self._check_creation(args, kwargs, made)
                    return result
        return self.run(match, args, kwargs)

    def concrete(self, args: Sequence[Any], kwargs: Mapping[str, Any], exact: bool = True) -> Match:
        """The trace for these arguments, in which specs may stand for tensors. Unless `exact`, any that serves them."""
        arguments = self.arguments(args, kwargs, abstract=True)
        with self.lock:
            return self._find(arguments, exact) or self._make(arguments, Purpose.CONCRETE)[0]

    def serves(self, args: Sequence[Any]) -> bool:
        """Whether a call would find a trace."""
        return self._find(self.arguments(args, {})) is not None

    def for_a_call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Match:
        """The trace that a call would use. A new one must then be run, if it creates Variables."""
        arguments = self.arguments(args, kwargs)
        with self.lock:
            return self._find(arguments) or self._make(arguments, Purpose.CALL)[0]

    def continuing(self, traced: Traced) -> Cache:
        """A cache that starts with one trace, and makes others for the same shapes as Python's state moves on."""
        cache = Cache(self.tracer, self.parameters, None, reduce_retracing=True, has_instance=self.has_instance)
        cache.lock, cache._recognised = self.lock, self._recognised
        cache._keep(traced)
        return cache

    def run(self, match: Match, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Make a call with the trace that serves it."""
        traced = match.traced
        result = traced.call(match.arguments, match.found)
        if traced in self.traces and not state.tapes:
            entry = self._entry_for(match, len(args), tuple(kwargs))
            if entry is not None and entry not in self._entered:
                self._set_entries({entry: traced, **self._entered})
        return result

    def _entry_for(self, match: Match, count: int, keywords: tuple[str, ...]) -> Entry | None:
        """The fast path for calls like one that has just been made, if there can be any."""
        if Boundary.OUTER not in match.traced.boundaries or match.arguments.has_numpy:
            return None
        return entry_for(match.traced, self.parameters, count, keywords, self.specs is not None)

    def _set_entries(self, entered: dict[Entry, Traced]) -> None:
        self._entered = dict([pair for pair in entered.items() if pair[1] in self.traces][:_MOST_ENTRIES])
        self.entries = tuple(
            _locked(entry, self) if traced.writes else entry for entry, traced in self._entered.items()
        )

    def _call_in_a_trace(self, arguments: Arguments) -> Any:
        def inline() -> Any:
            with self._judging():
                return self.tracer.converted()(*arguments.args, **arguments.kwargs)

        assert state.trace is not None
        if arguments.staged or state.inlining or self.tracer in state.tracers:  # The last is recursion.
            return inline()
        if handles_interrupts():  # Its loops must look for them.
            return inline()
        try:
            found = self._find(arguments)
            match, made = (found, None) if found else self._make(arguments, Purpose.CALL)
        except Exception as error:
            if not can_defer(error):
                raise
        else:
            if match.traced.compares_arguments:  # Only the caller's trace knows what its own arguments are.
                return inline()
            # What it writes before it fails is the caller's too. But its Variables must not be created twice.
            if match.traced.pending_writes and not (made and made.sites):
                return inline()
            if isinstance(state.watcher, Observer):
                # To the caller, a function that it has just made is no part of the state to be guarded.
                for function in filter(None, [get() for get in match.traced.seen.functions.values()]):
                    state.watcher.ran(function)
                state.watcher.seen.update(dataclasses.replace(match.traced.seen, functions={}))
            for position in match.traced.specialised:
                state.trace.specialise(match.found[position])
            current_trace().outcomes.update(match.traced.outcomes)
            callbacks = tuple(match.traced.seen.callbacks)
            with state.trace.calling_back(callbacks) if callbacks else contextlib.nullcontext():
                outputs = match.traced.run(match.arguments, match.found)
            return match.traced.finish(*outputs)
        # The caller may catch the exception, and must then see what the function did before it.
        with inlining():
            return inline()

    def described(self, arguments: Arguments) -> Arguments:
        """The arguments with the specs of the `input_signature`, if there is one, in place of their tensors."""
        if self.specs is None:
            return arguments
        args, end, done = list(arguments.args), self.first + len(self.specs), dict[int, Any]()
        args[self.first : end] = [
            with_specs(*pair, arguments.whole, done) for pair in zip(args[self.first :], self.specs)
        ]
        return Arguments(self.parameters, args, arguments.kwargs, True, arguments.whole)

    def _candidates(self, arguments: Arguments, exact: bool = False) -> Iterator[Traced]:
        """The traces whose specs fit, with the closest and the most recent first."""
        similar = [traced for traced in reversed(list(self.traces)) if traced.is_like(arguments)]
        yield from (traced for traced in similar if traced.types == arguments.types)
        if not exact or self.specs is not None:
            yield from (each for each in similar if each.types != arguments.types and each.covers(arguments.types))

    def _find(self, arguments: Arguments, exact: bool = False) -> Match | None:
        for traced in self._candidates(arguments, exact):
            found = traced.guards.test()
            # Under tensor control, even a `print` of Python values must be part of the graph.
            is_mute = traced.prints and under_tensor_control()
            if type(found) is tuple and not is_mute and traced.has_same_aliases(arguments, found):
                if not traced.suits(arguments, found):
                    continue
                if whole := self._shared(Match(traced, arguments, found)):
                    return self._find(whole, exact)
                with contextlib.suppress(KeyError):
                    self.traces.move_to_end(traced)
                return Match(traced, arguments, found)
        return None

    def _shared(self, match: Match) -> Arguments | None:
        """New arguments that pass an object by identity, if the function could tell that it has an alias."""
        traced, arguments, found = match
        containers, given = arguments.containers, (*arguments.args, *arguments.kwargs.values())
        others = [*arguments.passed.values(), *(each for each in given if isinstance(each, tuple))]
        counts = collections.Counter(map(id, containers * traced.sees_aliases + others * traced.compares_arguments))
        shared = {key for key, count in counts.items() if count > 1} | (counts.keys() & map(id, found))
        shared = (shared | traced.keys.intersection(map(id, containers + others))).difference(arguments.whole)
        return self._passing(arguments, shared) if shared else None

    def _passing(self, arguments: Arguments, whole: Iterable[int]) -> Arguments:
        return self._taken_apart(arguments.args, arguments.kwargs, arguments.abstract, {*arguments.whole, *whole})

    def _recognise(self, things: Sequence[Any]) -> None:
        known = self._recognised
        for key, thing in zip(map(id, things), things):
            with contextlib.suppress(TypeError):  # A list or a dict, which each call must then recognise anew.
                known[key] = weakref.ref(thing, lambda _, key=key: known.pop(key, None))  # type: ignore[misc]

    def _make_or_fall_back(self, arguments: Arguments, tolerates: Tolerance | None) -> tuple[Match, Made | None]:
        if tolerates is None:
            return self._make(arguments, Purpose.CALL)
        if failure := self.failed_traces.find(arguments):
            raise FallBack(failure)
        if arguments.has_numpy and self.count >= _MOST_TRACES_FOR_NUMPY and (running := state.fallback):
            raise FallBack(running.outer[running.tracer])  # Each new value takes a trace, which costs more than Python.
        log = replay.ReplayLog(tolerates, state.replay_log)
        try:
            with replay.using(log, True):
                return self._make(arguments, Purpose.CALL)
        except Exception as error:
            if not tolerates(error) or getattr(error, "is_for_one_call", False):
                raise
            if log.missed:
                error.add_note(_CANNOT_REPEAT.format(log.missed[0]))
                raise
            failure = self._record_failure(arguments, error, log.failed)
        raise FallBack(failure, log)

    def _record_failure(self, arguments: Arguments, error: Exception, failed: Failed | None) -> FailedTrace:
        types = self.described(arguments).types
        if self.reduce_retracing:
            types = [Type(each.dtype, each.shape and (None,) * len(each.shape)) for each in types]
        is_wide = any(each.dtype is dtypes.float64 for each in types) or bool(failed and failed.reaches_float64())
        failure = FailedTrace(
            str(error), location_of(error), arguments.key, arguments.labels, types, Guards(tuple), is_wide
        )
        failure.compiles_parts = getattr(error, "compiles_parts", True)
        reason = self._explain(arguments)
        self.failed_traces.add(failure, arguments, failed.guards if failed else lambda ignored: failure.guards)
        signature = signature_of(self.tracer.name, failure)  # type: ignore[arg-type]
        self.count += 1
        detail = f"{reason.detail}. It runs in Python: {failure.summary}"
        self.reasons.append(reason._replace(signature=signature, detail=detail))
        return failure

    @contextlib.contextmanager
    def _judging(self) -> Iterator[None]:
        """Let the function's own options say whether a staging error is final, whichever caller it gets to."""
        try:
            yield
        except STAGING_ERRORS as error:
            code = getattr(self.tracer.function, "__code__", None)
            if code and is_users(code) and location_of(error) == user_location() and not raised_at(error):
                # The function had returned, and the fault lies in what it gave or stored. Its caller is not to blame.
                moved(error, Location(code.co_filename, code.co_firstlineno, code.co_name))
            final(error, bool(self.tracer.strict) or (self.tracer.transform is None and is_about_a_condition(error)))
            raise

    def _make(self, arguments: Arguments, purpose: Purpose) -> tuple[Match, Made | None]:
        try:
            match, made = self._make_for(arguments, purpose)
            whole = self._shared(match) if made.traced.repeatable else None
            if whole is None:
                return match, made
        except IdentityMatters as recognised:
            self._recognise(recognised.arguments)
            whole = self._passing(arguments, map(id, recognised.arguments))
        return (found, None) if (found := self._find(whole)) else self._make(whole, purpose)

    def _make_for(self, arguments: Arguments, purpose: Purpose) -> tuple[Match, Made]:
        reason = self._explain(arguments)
        types = self.described(arguments).types
        if self.reduce_retracing and self.specs is None and purpose is not Purpose.CONCRETE:
            types = self._relaxed(arguments)
        made = self._trace(arguments, types, purpose, reason)
        if made.must_retrace:
            first, reason = made, Reason(None, "the last trace created Variables", reason.location)
            arguments = self._passing(arguments, ())
            made = self._trace(
                arguments, types if self.specs or self.reduce_retracing else arguments.types, purpose, reason
            )
            if made.must_retrace:
                raise self._creates_every_time(min(made.sites & first.sites or made.sites))  # type: ignore[operator]
        if purpose is Purpose.CALL and state.graph is None and not self.tracer.is_part:
            self._retraces.note(reason, self.tracer.name, self.count)
        return Match(made.traced, arguments, made.found), made

    def _trace(self, arguments: Arguments, types: Sequence[Type], purpose: Purpose, reason: Reason) -> Made:
        inside = changed(tracers=(*state.tracers, self.tracer), fallback=None)
        with delivered_safely(), stack.room(may_be_endless=True), inside, self._judging():
            made = self.tracer.trace(arguments, types, purpose)
        self.count += 1
        self.reasons.append(reason._replace(signature=signature_of(self.tracer.name, made.traced)))
        if made.traced.repeatable and not (made.traced.prints and under_tensor_control()):
            self._keep(made.traced)
        return made

    def _keep(self, traced: Traced) -> None:
        cache, trace = weakref.ref(self), weakref.ref(traced)

        def forget(_: Any) -> None:
            if (owner := cache()) and (dead := trace()):
                owner._forget(dead)

        objects = [part.get for part in traced.identities()]
        self.traces[traced] = [weakref.ref(get(), forget) for get in objects if isinstance(get, weakref.ref)]
        for oldest in list(self.traces)[:-MOST_TRACES]:
            self._forget(oldest)

    def _forget(self, traced: Traced) -> None:
        self.traces.pop(traced, None)
        traced.entries.clear()
        self._set_entries(self._entered)

    def _check_creation(self, args: Sequence[Any], kwargs: Mapping[str, Any], made: Made) -> None:
        """Trace for the next call now, to see that it will not create the same Variables again."""
        repeated = self._unchecked_sites.intersection(made.sites)
        self._unchecked_sites = set(made.sites)
        try:
            arguments = self.arguments(args, kwargs)
            reason = Reason(None, "the last trace created Variables", user_location())
            types = self._relaxed(arguments) if self.reduce_retracing else self.described(arguments).types
            if self._find(arguments) is None:
                self._trace(arguments, types, Purpose.TENTATIVE, reason)
            self._unchecked_sites.clear()
        except Abandoned as abandoned:
            if abandoned.site in made.sites or repeated:
                raise self._creates_every_time(abandoned.site or min(repeated)) from None
        except (Exception, IdentityMatters):  # The next call will raise it, if it is ever made in this state.
            self._unchecked_sites.clear()

    def _creates_every_time(self, site: Sequence[tuple[str, int]]) -> ValueError:
        return ValueError(
            explain(
                f"`{self.tracer.name}` would create a tf.Variable on every call.",
                "A graph refers to its Variables, a tf.random.Generator's among them, so they are created only once.",
                "create it outside the function, or under a test such as `if self.v is None:`; or use a tensor.",
                Location(*site[0], self.tracer.name) if site else None,
            )
        )

    def _relaxed(self, arguments: Arguments) -> list[Type]:
        types = arguments.types
        for traced in list(self.traces):
            pairs = list(zip(traced.types, types))
            if traced.is_like(arguments) and all(a.dtype is b.dtype and _rank(a) == _rank(b) for a, b in pairs):
                types = [Type(a.dtype, shapes.join(a.shape, b.shape)) for a, b in pairs]
        return types

    def _explain(self, arguments: Arguments) -> Reason:
        """Why no trace serves the call. If state has changed, the next trace learns from that."""
        for traced in self._candidates(arguments):
            if type(position := traced.guards.test()) is int:
                check = traced.guards.checks[position]
                if check.place is not None and state.graph is None:
                    self.tracer.dynamic_places.note(check.place, check.weight)
                return retracing.changed_state(check)
        if failed := self.failed_traces.changed(arguments):
            return retracing.changed_state(failed)
        if traces := list(self.traces)[::-1]:
            return retracing.changed_arguments(traces, arguments)
        if self.failed_traces.any():
            return Reason("the signature", "is new", user_location())
        if self.count:
            return Reason("an object among the arguments", "is new, or no trace could be kept", user_location())
        return Reason(None, "this is the first call", user_location())


def _rank(kind: Type) -> int | None:
    return None if kind.shape is None else len(kind.shape)


def _locked(entry: Entry, cache: Cache) -> Entry:
    def locked(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with cache.lock:
            return entry(args, kwargs)

    return locked


def check_specs(specs: Any) -> tuple[Any, ...] | None:
    """An `input_signature` as a tuple."""
    if specs is None:
        return None
    if not isinstance(specs, (list, tuple)):
        raise TypeError(f"input_signature must be a list or tuple with a spec for each argument, not {specs!r:.80}.")
    for leaf in tree.leaves(specs):
        if not is_spec(leaf):
            raise TypeError(f"input_signature may hold only tf.TensorSpecs and nests of them, not {leaf!r:.80}.")
    return tuple(specs)
