"""Making one trace: run the function on stand-ins, undo what it did to Python's state, and keep how to do it again."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.graph import Graph, Type, Value
from autograph.tracing import context, regions
from autograph.tracing.concrete.operations import input_names
from autograph.tracing.context import current_trace, state
from autograph.tracing.dispatch import value_of
from autograph.tracing.errors import STAGING_ERRORS, Miscopied, UnstageableError, explain
from autograph.tracing.function import access_paths, guards, transforms
from autograph.tracing.function.arguments import Arguments, classes_in, tensor_labels
from autograph.tracing.function.callbacks import Callbacks
from autograph.tracing.function.dynamic_state import DynamicPlaces, Substitutes
from autograph.tracing.function.function_trace import FunctionTrace
from autograph.tracing.function.generators import SharedState, generators_in
from autograph.tracing.function.identities import StandIns
from autograph.tracing.function.observer import Abandoned, Observer
from autograph.tracing.function.outputs import Orders, OutputFlattener
from autograph.tracing.function.pending_writes import WriteSites
from autograph.tracing.function.program import Program
from autograph.tracing.function.run_guards import RunGuard
from autograph.tracing.function.trace_types import Container, Identity, Leaves, Literal
from autograph.tracing.function.traced import Traced, input_aliases_of
from autograph.tracing.function.transforms import Transform
from autograph.tracing.function.uses import uses_in
from autograph.tracing.function.values import is_plain
from autograph.tracing.ndarrays.by_value import ArrayValue
from autograph.tracing.places import Item, LargeArray, Local, Place, Snapshot
from autograph.tracing.places.bytecode import names_in
from autograph.tracing.places.ownership import original_code
from autograph.tracing.specs import TensorSpec
from autograph.tracing.staging import defaults, provenance, replay
from autograph.tracing.staging.joins import changes_a_large_array
from autograph.tracing.staging.other_threads import OtherThreads
from autograph.tracing.tensor import EagerTensor, TensorLike
from autograph.tracing.variable import Variable
from autograph.tracing.watcher import Watcher

_MAKE_VARIABLES = frozenset({"Variable", "Generator"})


class Purpose(enum.Enum):
    """Why a trace is made."""

    CALL = "the trace is about to be run"
    CONCRETE = "it must serve for every call"
    TENTATIVE = "it is abandoned if it would do anything that cannot be undone"


class Made(NamedTuple):
    """A new trace, with what its guards would find now."""

    traced: Traced
    found: Sequence[Any]
    sites: Collection[Any]  # Where it created Variables.
    must_retrace: bool  # Whether it cannot serve even once.


@dataclasses.dataclass(eq=False)
class Tracer:
    """Traces one function."""

    function: Callable[..., Any]
    name: str
    transform: Transform | None
    strict: bool | None = None
    fast_math: bool = False
    dynamic_places: DynamicPlaces = dataclasses.field(default_factory=DynamicPlaces)
    is_part: bool = False  # Whether it traces a part of a function that runs in Python: see `parts`.
    parts: dict[Any, Any] = dataclasses.field(default_factory=dict)  # Those of this function, by their sites.
    kept_apart: set[str] = dataclasses.field(default_factory=set)  # The labels of the objects that no join may copy.
    # The lines of the staging errors that it has warned of.
    announced: set[Any] = dataclasses.field(default_factory=set)

    def fresh(self) -> Tracer:
        """A tracer of the same function that has learnt nothing yet."""
        return type(self)(
            self.function, self.name, self.transform, self.strict, self.fast_math, announced=self.announced
        )

    def converted(self) -> Callable[..., Any]:
        """The function as a trace calls it."""
        return (self.transform or transforms.as_written)(self.function)

    def trace(self, arguments: Arguments, kinds: Sequence[Type], purpose: Purpose) -> Made:
        """Trace for arguments of these types, with the function's counters made dynamic if they can be."""
        may_make_dynamic = purpose is not Purpose.CONCRETE and state.graph is None and self.transform is not None
        for labels in self.dynamic_places.guesses() if may_make_dynamic else ():
            with contextlib.suppress(Abandoned, Exception):
                made = self._attempt(arguments, kinds, Purpose.TENTATIVE, labels)
                self.dynamic_places.succeeded(labels)
                return made
        return self._attempt(arguments, kinds, purpose, None)

    def _attempt(self, arguments: Arguments, kinds: Sequence[Type], purpose: Purpose, labels: set[str] | None) -> Made:
        while True:
            try:
                return self.attempt(arguments, kinds, purpose, labels).finish()
            except Miscopied as miscopied:
                if miscopied.labels <= self.kept_apart:
                    raise
                self.kept_apart |= miscopied.labels

    def attempt(
        self, arguments: Arguments, kinds: Sequence[Type], purpose: Purpose, labels: set[str] | None
    ) -> Attempt:
        """Run the function once, with the places that have these labels made dynamic."""
        return Attempt(self, arguments, kinds, purpose, labels)


class Failed(NamedTuple):
    """The record of a trace that has failed."""

    record: guards.TraceRecord

    def guards(self, ignored: Collection[str]) -> guards.Guards:
        """Guards for what the trace had read, but for the places with the `ignored` labels."""
        return access_paths.walk(dataclasses.replace(self.record, ignored=tuple(ignored))).guards(())

    def changed(self) -> set[str]:
        """The labels of the places that have changed since the trace began."""
        return {place.label for place in self.record.snapshot.changes(large_arrays=False)}

    def reaches_float64(self) -> bool:
        places = self.record.snapshot.places()
        held = (each for _, value in places for each in (value if type(value) is tuple else (value,)))
        return any(isinstance(each, TensorLike) and each.dtype is dtypes.float64 for each in held)


class Attempt:
    """One run of the function on graph tensors. Whatever happens, Python's state is then as it was."""

    output_flattener = OutputFlattener
    traced = Traced

    def __init__(
        self,
        tracer: Tracer,
        arguments: Arguments,
        kinds: Sequence[Type],
        purpose: Purpose,
        dynamic_labels: set[str] | None,
    ) -> None:
        self.tracer, self.arguments, self.kinds, self.purpose = tracer, arguments, kinds, purpose
        self.dynamic_labels = dynamic_labels
        self.nested = state.graph is not None
        outer = state.watcher if self.nested and isinstance(state.watcher, Observer) else None
        self.observer = Observer(outer, purpose is Purpose.TENTATIVE)
        self.initialisers = self.observer.initialisers
        self.trace = FunctionTrace(self.observer)
        self.trace.fast_math = tracer.fast_math
        self.trace.kept_apart.update(current_trace().kept_apart if self.nested else ())
        self.trace.labels_kept_apart = tracer.kept_apart
        self.trace.is_about_to_run = purpose is not Purpose.CONCRETE and not self.nested
        is_exact = all(isinstance(x, EagerTensor) for x in arguments.tensors) and list(kinds) == list(arguments.types)
        self.trace.prints_sizes = is_exact if state.trace is None else state.trace.prints_sizes
        self.substitutes = Substitutes()
        self.input_aliases, self.merges_aliases = input_aliases_of(arguments.tensors, arguments), False
        origins = [value_of(tensor) for tensor in arguments.tensors] if self.nested else []
        with context.running(self.trace), context.changed(watcher=self.observer):
            values = self._stand_ins(origins)
            roots = {f"{tracer.name}()": tracer.function, **dict(zip(arguments.labels, values))}
            self.snapshot = self.observer.snapshot = Snapshot(roots)
            self.trace.callbacks = Callbacks(self.snapshot, tracer.function, self.copies)
            self.other_threads = OtherThreads(self.snapshot, self.trace.callbacks.root)
            self.snapshot.is_others = current_trace().is_others = self.other_threads.wrote
            self.trace.require_no_race = self.other_threads.require_no_race
            self.snapshot.read_arrays(self.observer.root.named)
            failed = None
            try:
                self._run(values)
            except BaseException as error:
                if outer is None and not self.observer.tentative and not isinstance(error, STAGING_ERRORS):
                    self._release_output()
                if outer is None and (failed := replay.rewound(error)) is None:
                    with contextlib.suppress(Exception):
                        self.initialisers.run_now()
                raise
            finally:
                self._undo()
                if failed:
                    self.initialisers.undo(self.snapshot)
                    failed.failed = Failed(self._record({}, (), ()))

    def _undo(self) -> None:
        self.snapshot.restore()
        self.substitutes.remove()
        self.stand_ins.withdraw(self.snapshot)

    def _release_output(self) -> None:
        """Print what the trace has printed, now that it will not be done again, or leave that to the caller's."""
        for write in self.observer.output:
            (self.observer.outer or Watcher()).printed(write)

    def _stand_ins(self, origins: list[Value]) -> list[Any]:
        inputs: list[Any] = [regions.placeholder(*each) for each in self.kinds]
        inputs = [
            ArrayValue.of(x) if isinstance(given, ArrayValue) else x for x, given in zip(inputs, self.arguments.tensors)
        ]
        input_names[self.trace.graph] = tensor_labels(self.arguments.labels, self.arguments.trace_types)
        self.trace.origins.update(zip(self.trace.graph.inputs, origins))
        for tensor, value in zip(self.arguments.tensors, self.trace.graph.inputs):
            if isinstance(tensor, EagerTensor):
                self.initialisers.arrays[value] = tensor._array
        if len(set(self.input_aliases)) < len(self.input_aliases) and self._detects_aliases():
            inputs = [inputs[first] for first in self.input_aliases]
        leaves = Leaves(inputs, self.arguments.containers)
        values = [trace_type.unflatten(leaves) for trace_type in self.arguments.trace_types]
        self.copies = leaves.made
        self.initialisers.originals.update(zip(map(id, self.copies), self.arguments.containers))
        tensors = [(inputs[position], tensor) for position, tensor in self.arguments.passed.items()]
        has_specs = any(isinstance(each, TensorSpec) for each in self.arguments.tensors)
        given = [*self.arguments.args, *(value for _, value in sorted(self.arguments.kwargs.items()))]
        tuples = [(copy, each) for copy, each in zip(values, given) if isinstance(each, tuple) and copy is not each]
        containers = [] if has_specs else [*zip(self.copies, self.arguments.containers), *tuples]
        self.stand_ins = self.trace.stand_ins = StandIns([*tensors, *containers])
        return values

    def _detects_aliases(self) -> bool:
        functions = Snapshot({"": (self.tracer.function, self.arguments.args, self.arguments.kwargs)}).functions
        self.merges_aliases = any(uses_in(original_code(function)).detects_aliases for function in functions)
        return self.merges_aliases

    def _run(self, values: list[Any]) -> None:
        snapshot, initialisers, count = self.snapshot, self.initialisers, len(self.arguments.args)
        if self.dynamic_labels is not None:
            self.substitutes.install(
                snapshot, self.dynamic_labels, self.tracer.dynamic_places.emptied, self.other_threads.share
            )
        names = {name for function in snapshot.functions for name in names_in(original_code(function))}
        if self.stand_ins.could_be_told(names):
            self.stand_ins.check(snapshot, names)
        is_partial = snapshot.reaches_installed_code  # Then more names will come.
        initialisers.expected |= is_partial or snapshot.holds(Variable) or not _MAKE_VARIABLES.isdisjoint(names)
        if (is_partial or "watch" in names) and not self.arguments.abstract:
            self.trace.note_arguments(self.arguments.tensors)
        if apart := self.tracer.kept_apart:
            provenance.keep_apart(thing for thing in snapshot.objects() if snapshot.label_of(thing) in apart)
        orders = Orders(snapshot)
        keywords = dict(zip(self.arguments.labels[count:], values[count:]))
        self.trace.listeners.append(write_sites := WriteSites(snapshot))

        result = self.tracer.converted()(*values[:count], **{name: keywords[name] for name in self.arguments.keywords})

        if self.observer.root.abandoned:  # The user's code has caught it.
            raise self.observer.root.abandoned
        if self.tracer.is_part:
            self._leave_to_python_what_would_differ()
        if self.observer.outer is None:
            self.must_retrace = bool(initialisers.sites) and (
                initialisers.must_retrace or self.purpose is Purpose.CONCRETE
            )
            if self.must_retrace:
                initialisers.keep_loose_variables([snapshot])
                initialisers.run_now()
        self.trace.listeners.clear()
        defaults.remove_overlays()
        for finish in self.trace.at_end:
            finish()
        self.changes = snapshot.changes() | snapshot.own(orders.changes())
        for place in (place for place in self.changes if type(place) is LargeArray):
            raise changes_a_large_array(place.label)
        if self.trace.provenance:
            self._require_faithful_copies(result)
        self.invariants = self.trace.callbacks.invariants(self.changes)
        if self.stand_ins.could_be_told(named := names | self.observer.root.named):
            changed = [*self.changes.values(), *(place.holder for place in self.changes if type(place) is Item)]
            self.stand_ins.check(Snapshot({"": (self.tracer.function, values, result, changed)}), named)
        # Python works on the value of an outside tensor where no graph shows it.
        floats = (
            dtypes.float64
            if any(x.dtype is dtypes.float64 for x in self.trace.specialised.values())
            else dtypes.float32
        )
        cells = {id(place.holder) for place, _ in snapshot.places() if isinstance(place, Local)}
        self.outputs = self.output_flattener(
            lambda thing: snapshot.holds(thing) or id(thing) in cells, self.copies, self.arguments.boundary, floats
        )
        self.result = self.outputs.result(result)
        self.result_count = len(self.outputs.tensors)
        self.writes = list(self.outputs.writes(self.changes, snapshot))
        self.observer.check_order(writes_python_state=bool(self.writes))
        self.pending_writes = write_sites.add_nodes(self.trace.graph, self.outputs)
        regions.set_outputs(self.trace.graph, self.outputs.tensors)

    def finish(self) -> Made:
        """Write the guards, and put the trace together."""
        observer, outputs, graph, arguments = self.observer, self.outputs, self.trace.graph, self.arguments
        inputs, outside = self.trace.close(), outputs.outside[len(self.copies) :]
        dynamic = [tensor for pairs in self.substitutes.inputs.values() for _, tensor in pairs]
        wanted = [*inputs, *outside, *self.trace.specialised.values()]
        specialised = range(len(dynamic) + len(inputs) + len(outside), len(dynamic) + len(wanted))
        traced = self.traced(
            arguments.key,
            arguments.labels,
            self.kinds,
            Program(graph, self.tracer.name),
            self.result,
            self.result_count,
            guards.Guards(lambda: 0),
            extra_inputs=len(dynamic) + len(inputs),
            writes=self.writes,
            pending_writes=self.pending_writes,
            repeatable=observer.repeatable and outputs.repeatable and not (self.nested and graph.captures()),
            keys=self.stand_ins.keys,
            compares_arguments=self.stand_ins.compared is not None,
            boundaries=outputs.boundaries,
            specialised=specialised,
            seen=observer.seen,
            outcomes=self.trace.outcomes,
        )
        if generators := generators_in([*arguments.tensors, *dynamic, *inputs]):
            traced.shared_state = SharedState(self.trace.callbacks.traced_code(), self.changes, generators)
        if traced.repeatable:
            walk = self._guard(traced, wanted)
            if self.merges_aliases or self.trace.also_passed or any(uses.detects_aliases for uses in walk.code):
                traced.input_aliases = input_aliases_of([*arguments.tensors, *dynamic, *inputs], arguments)
        else:
            self._add_run_guard(traced, wanted, None)
            self._want_more(traced, wanted, None)
        if traced.repeatable or not self.nested:
            graph.parent = None
        self._release_output()
        must_retrace = observer.outer is None and self.must_retrace
        return Made(traced, (*dynamic, *wanted), self.initialisers.sites, must_retrace)

    def _require_faithful_copies(self, result: Any) -> None:
        """Start again if a join's copy of an older object has been changed, stored elsewhere or returned."""
        links = Snapshot({"": (result, *self.changes.values())}).links
        provenance.note_names((thing for _, thing, _ in links), self.changes)
        labels = {self.snapshot.label_of(thing) for thing in provenance.miscopied() if self.snapshot.holds(thing)}
        if labels - self.tracer.kept_apart:
            raise Miscopied(labels)
        if labels:
            raise UnstageableError(
                explain(
                    f"A tensor decides whether `{min(labels)}` is replaced, and it is then changed or passed on.",
                    "The graph holds a copy, and another name for the original would miss the change.",
                    "change the object in place, and do not replace it.",
                )
            )

    def _leave_to_python_what_would_differ(self) -> None:
        """A part has Python to fall back on at no cost to the user, so it need not make the usual compromises."""
        if any(self.snapshot.holds(guard.thing) for guard in self.trace.alias_guards.values()):
            raise UnstageableError("The loop would hand back a copy, and the code after it may change the original.")
        if self.initialisers.sites:
            raise UnstageableError("The Variable would be created before the loop, and not in the iteration that asks.")
        for place, now in self.snapshot.changes(large_arrays=False).items():
            before = self.snapshot.recorded(place)
            pairs = zip(before, now) if type(before) is type(now) is tuple else [(before, now)]
            if any(isinstance(old, (np.ndarray, np.generic)) and old is not new for old, new in pairs):
                raise UnstageableError(f"`{place.label}` holds a NumPy value, which would become a tensor.")

    def _record(self, changes: Any, overwritten: Collection[Place], rewritten: Collection[Place]) -> guards.TraceRecord:
        observer = self.observer
        return guards.TraceRecord(
            getattr(self.tracer.function, "__func__", self.tracer.function),
            list(self._roots()),
            classes_in(self.arguments.trace_types),
            observer.untracked_functions,
            observer.seen,
            self.snapshot,
            self.substitutes,
            self.trace.specialised,
            changes,
            overwritten,
            rewritten,
            roots_are_replaced=self.tracer.is_part,
        )

    def _guard(self, traced: Traced, wanted: list[Any]) -> access_paths.Walk:
        observer, outputs, dynamic_places = self.observer, self.outputs, self.tracer.dynamic_places
        record = self._record(self.changes, outputs.overwritten, outputs.rewritten)
        record.roots_are_replaced &= not (observer.seen.callbacks or outputs.keeps_objects)
        record.kept_apart = () if observer.seen.callbacks or outputs.keeps_objects else self.trace.kept_apart
        walk = access_paths.walk(record)
        if self.dynamic_labels is not None and (
            walk.read.intersection(self.substitutes.emptied) or _always_fails(self.trace.graph)
        ):
            dynamic_places.emptied.clear()
            raise Abandoned
        dynamic_places.emptied.update(place.label for place in outputs.rewritten if place in walk.only_appended)
        dynamic_places.note_changes(
            self.changes, self.snapshot, {name for uses in walk.code for name in uses.incremented}
        )
        compares = self.stand_ins.have_identity or any(uses.compares_identity for uses in walk.code)
        traced.sees_aliases = bool(self.copies and (self.writes or compares))
        wanted += self.stand_ins.compared or ()
        if traced.sees_aliases:
            wanted += walk.containers  # So that a call can tell whether one of them is also an argument.
        self._add_run_guard(traced, wanted, walk)
        self._want_more(traced, wanted, walk)
        traced.guards = walk.guards(wanted)
        traced.repeatable = not (walk.meets_the_graph or self.other_threads.have_overtaken(self.substitutes.dynamic))
        traced.prints = any("print" in uses.globals for uses in walk.code)
        sees_order = observer.seen.dict_order or outputs.orders or any(uses.sees_dict_order for uses in walk.code)
        traced.orders = self.arguments.orders if sees_order else None
        return walk

    def _add_run_guard(self, traced: Traced, wanted: list[Any], walk: access_paths.Walk | None) -> None:
        """Have each call find, and guard, the places that must not change while the graph runs."""
        copies = set(map(id, self.copies))
        # A loop does not read a place that has no access path, and holding the place would keep it alive.
        invariants = {
            place: invariant
            for place, invariant in self.invariants.items()
            if walk is None or not invariant.is_polled or walk.can_access(place) or id(place.holder) in copies
        }
        if invariants:
            first = (
                len(self.copies) + len(wanted) - traced.extra_inputs + sum(map(len, self.substitutes.inputs.values()))
            )
            traced.run_guard = RunGuard(invariants, first, self.copies)
            wanted += traced.run_guard.holders

    def _want_more(self, traced: Any, wanted: list[Any], walk: access_paths.Walk | None) -> None:
        """A last chance to add to the objects that each call is to find."""

    def _roots(self) -> Iterator[tuple[str, Any]]:
        yield f"{self.tracer.name}()", self.tracer.function
        for name, trace_type in zip(self.arguments.labels, self.arguments.trace_types):
            for label, part in trace_type.walk(name):
                if isinstance(part, (Identity, Literal)) and not is_plain(value := part.unflatten(Leaves(()))):
                    yield label, value
                elif isinstance(part, Container):
                    yield from ((f"{label}.keys()[{key}]", key.value) for key in part.keys if not is_plain(key.value))


def _always_fails(graph: Graph) -> bool:
    checks = (node.inputs[0].constant for node in graph.nodes if node.op is ops.check)
    return any(holds is not None and not holds for holds in checks)
