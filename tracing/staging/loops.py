"""Staging a loop as a While node.

The body is traced to a fixed point: until the set of places that it changes, and their abstract values, stop growing.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from autograph.tracing.context import changed, current_trace, is_tracing, recording, state, user_location
from autograph.tracing.dispatch import static_value, value_of
from autograph.tracing.errors import STAGING_ERRORS, LoopVariableError, Miscopied, explain, final
from autograph.tracing.operands import as_tensor
from autograph.tracing.places import Place, Snapshot
from autograph.tracing.regions import add_while, placeholder, subgraph
from autograph.tracing.staging import aliases, item_views, provenance, sharing
from autograph.tracing.staging.abstract_values import (
    AbstractValue,
    Array,
    Conflict,
    Constant,
    Union,
    is_variable,
    join,
    widen,
)
from autograph.tracing.staging.alternatives import Missing
from autograph.tracing.staging.branches import branch
from autograph.tracing.staging.cursors import Cursor
from autograph.tracing.staging.joins import AbstractState, Path, Region
from autograph.tracing.staging.path_conditions import Condition, all_of
from autograph.tracing.staging.structures import is_atomic
from autograph.tracing.tensor import Tensor
from autograph.tracing.tracebacks import call_stack
from autograph.tracing.weak import is_number

Iteration = Callable[[Any], tuple[Condition, Any]]
"""Runs the body once on the explicit state. Gives whether to go on, and the next state."""

_STATE = "the loop's state"
_MOST_WIDENINGS = 12


@dataclasses.dataclass
class LoopMemory:
    """What a loop learnt when an outer body was last traced. Without it, the work would double with each level."""

    abstracts: dict[tuple[type, str], AbstractValue] = dataclasses.field(default_factory=dict)
    peels: bool = False
    inner: dict[Any, LoopMemory] = dataclasses.field(default_factory=dict)
    visits: collections.Counter[Any] = dataclasses.field(default_factory=collections.Counter)

    def of_inner_loop(self) -> LoopMemory:
        site = call_stack()
        self.visits[site] += 1
        return self.inner.setdefault((site, self.visits[site]), LoopMemory())


def repeat(
    go: Condition | Callable[[], Condition],
    iterate: Iteration,
    carried: Any = None,
    assigned: Sequence[Place] = (),
    may_peel: bool = True,
) -> Any:
    """`while go: go, carried = iteration(carried)`, as a While. Gives the last `carried`.

    A callable `go` is called once the body has been traced, since that is where a loop's options are set.
    `assigned` are places that the body is expected to change. Without them, it is traced once more to find them.
    """
    memory = state.loop_memory.of_inner_loop() if state.loop_memory else LoopMemory()
    loop = _Loop(iterate, carried, memory)
    if (memory.peels and may_peel) or not loop.settle(assigned, may_peel):
        # After one iteration each variable has its lasting type, as `total = 0.0` has once a vector has been added.
        memory.peels = True
        return branch(_known(go), lambda: repeat(*_swapped(iterate, carried), assigned, False), lambda: carried)
    return loop.add(go() if callable(go) else go)


def _swapped(iterate: Iteration, carried: Any) -> tuple[Condition, Iteration, Any]:
    go, carried = iterate(carried)
    return go, iterate, carried


def _known(go: Condition | Callable[[], Condition]) -> Condition:
    condition = go() if callable(go) else go
    known = None if isinstance(condition, bool) else static_value(condition)
    return condition if known is None else bool(known)


class _Loop:
    """One loop that is being staged. `settle` finds its state, and `add` adds the While."""

    def __init__(self, iterate: Iteration, carried: Any, memory: LoopMemory) -> None:
        assert state.graph is not None
        self._iterate, self._memory = iterate, memory
        self._region = Region(state.graph, (iterate,), carried, _STATE, in_loop=True)
        self._start = self._region.start()
        self._abstracts: AbstractState = {}
        self._given: dict[Place, Any] = {}  # What the places held at the start of the body.
        self._events = len(item_views.view_table().events)
        self._accesses, self._birth = len(sharing.log().events), next(sharing.births)
        self._body: Path
        self._go: Condition = False
        self._copies: list[tuple[Any, aliases.AliasGuard]] = []

    def settle(self, assigned: Sequence[Place], may_peel: bool) -> bool:
        """Trace the body until the state's abstract values cover what it gives back.

        False if the first iteration should be peeled off.
        """
        self._seed()
        guessed = self._guess(assigned)
        widenings: collections.Counter[Place] = collections.Counter()
        outcomes = current_trace().outcomes
        earlier = len(outcomes)
        while True:
            while len(outcomes) > earlier:  # Only the trace that is kept says what became of the body.
                outcomes.popitem()
            del item_views.view_table().events[self._events :]
            sharing.log().rewind(self._accesses)
            self._body = self._trace()
            wrong, guessed = [place for place in guessed if self._body.value(place) is self._given[place]], []
            if wrong:
                self._abstracts = {place: abstract for place, abstract in self._abstracts.items() if place not in wrong}
                continue
            places = [place for place in provenance.with_flags(self._body.changes) if place not in self._abstracts]
            before, wider = self._abstracts | self._start.describe(places), {}
            for place, after in self._body.describe(before).items():
                if (abstract := join(before[place], after)) != before[place]:
                    if may_peel and _first_iteration_differs(before[place], after, abstract):
                        return False
                    widenings[place] += 1
                    endless = widenings[place] > _MOST_WIDENINGS
                    wider[place] = Conflict(str(after), "another value", "value") if endless else abstract
            self._abstracts = before | wider
            # The body has seen what these places held before the loop, which need not be what a later iteration finds.
            if not wider and not any(_varies(before[place]) for place in places):
                self._memory.abstracts = {
                    _name(place): abstract for place, abstract in before.items() if _is_portable(abstract)
                }
                return True

    def _seed(self) -> None:
        """Start from a guess at the abstract values, which saves tracing the body just to find them."""
        explicit = self._start.describe([self._region.carried])
        self._abstracts = {place: widen(abstract, _is_data) for place, abstract in explicit.items()}
        remembered = dict(self._memory.abstracts)
        for place, _ in self._region.snapshot.places() if remembered else ():
            if (abstract := remembered.pop(_name(place), None)) is not None:
                now = self._abstracts.get(place) or self._start.describe([place])[place]
                guess = join(now, abstract)
                if guess == abstract or not any(isinstance(part, (Conflict, Union)) for part in guess.walk()):
                    self._abstracts[place] = guess if _unranked(guess) == _unranked(abstract) else now

    def _guess(self, assigned: Sequence[Place]) -> list[Place]:
        """The first time that the loop is met, take it that each tensor which the body may replace is carried."""
        values = {} if self._memory.abstracts else {place: self._start.value(place) for place in assigned}
        places = [place for place, value in values.items() if isinstance(value, Tensor)]
        self._abstracts |= {
            place: widen(abstract, _is_data) for place, abstract in self._start.describe(places).items()
        }
        return places

    def _trace(self) -> Path:
        region = self._region
        types = [each for abstract in self._abstracts.values() for each in abstract.types()]

        def run() -> None:
            self._placeholders = [placeholder(*each) for each in types]
            self._note_origins()
            made = region.write(self._abstracts, self._placeholders, _staging_error)
            self._given = {place: place.read() for place in self._abstracts}
            before = [(abstract, aliases.AliasGuard.of(thing)) for abstract, thing in made]
            self._go = False
            _poll_for_interrupts(list(self._abstracts))
            self._go, carried = self._iterate(region.carried.read())
            region.carried.write(carried)
            self._copies = [(abstract, guard) for abstract, guard in before if guard.is_broken()]

        self._memory.visits.clear()
        with changed(loop=region.snapshot, loop_memory=self._memory):
            return region.trace(subgraph(), run)

    def _note_origins(self) -> None:
        """Say what each placeholder is in the first iteration, for a Variable that is made from it."""
        assert state.trace is not None
        placeholders = iter(self._placeholders)
        for place, abstract in self._abstracts.items():
            value, taken = self._start.value(place), [next(placeholders) for _ in abstract.types()]
            if isinstance(abstract, Array) and isinstance(value, Tensor) and value.dtype is abstract.type.dtype:
                state.trace.origins[value_of(taken[0])] = value_of(value)

    def add(self, go: Condition) -> Any:
        """Add the While, and leave its results in the places."""
        region, body, abstracts = self._region, self._body, self._abstracts
        heads, log = region.copies, sharing.log()
        with log.set_aside(self._accesses):  # The first state is read before the body.
            initial = self._start.flatten(abstracts)
            start = len(log.events)
        with changed(loop=region.snapshot):
            results = self._placeholders if body.error else body.flatten(abstracts)
        item_views.repeat(self._events)
        with recording(body.graph):
            go_again = as_tensor(self._go)
        made = region.write(abstracts, add_while(as_tensor(go), initial, body.graph, go_again, results), _staging_error)
        pairs = sharing.joined(region.copies, region.originals, heads, is_entered=go is True and not body.error)
        sharing.require_repeatable(self._birth, log.events[start:], heads, pairs)

        # A change that comes before the copy in the body comes after it in the next iteration.
        originals = region.finish([self._start, body], abstracts, made)
        kept = [place for place, given in self._given.items() if place.same(given, body.changes.get(place, given))]
        written = {id(place.holder) for place in body.changes if place not in kept}
        for thing in (*body.guarded, *(thing for _, thing in originals)):
            if id(thing) in written:
                raise aliases.AliasGuard.of(thing).staging_error()
        for guard in aliases.copies_of(originals, self._copies):
            raise guard.staging_error()
        return region.carried.read()


def _poll_for_interrupts(carried: Sequence[Place]) -> None:
    """At the start of an iteration, raise any waiting Ctrl-C, if there is something to do before the call ends."""
    if listener := next((each for each in current_trace().listeners if each.takes_interrupts(carried)), None):
        listener.poll()


def _name(place: Place) -> tuple[type, str]:
    """The key that identifies a place in the next trace. A variable and the contents of its list share a label."""
    return type(place), place.label


def _varies(abstract: AbstractValue) -> bool:
    return bool(abstract.types()) or any(isinstance(part, Conflict) for part in abstract.walk())


def _is_data(constant: Constant) -> bool:
    return is_number(constant.value) or not is_atomic(constant.value)


def _is_portable(abstract: AbstractValue) -> bool:
    """Whether an abstract value refers to nothing that belongs to one trace of the outer body."""
    return all(
        is_atomic(part.value) or type(part.value) is Missing
        if isinstance(part, Constant)
        else part.is_portable and not isinstance(part, Conflict)
        for part in abstract.walk()
    )


def _first_iteration_differs(before: AbstractValue, after: AbstractValue, joined: AbstractValue) -> bool:
    """Whether a value changes rank, starts as a Variable and goes on as a tensor, or is an array that changes dtype."""
    if isinstance(before, Array) and isinstance(after, Array) and before.type.dtype is not after.type.dtype:
        return not before.firm or _unranked(joined) > _unranked(before)
    return _unranked(joined) > _unranked(before) or (is_variable(before) and isinstance(after, Array))


def _unranked(abstract: AbstractValue) -> int:
    return sum(isinstance(part, Array) and part.type.shape is None for part in abstract.walk())


def _staging_error(label: str, conflict: Conflict) -> LoopVariableError:
    name = label if label == _STATE else f"`{label}`"
    if conflict.aspect == "dtype":
        reason = f"Before the loop it is {conflict.first}; after one iteration it is {conflict.second}."
        fix = f"give {name} a {conflict.second} value before the loop, or cast it back at the end of the body."
    else:
        reason = f"It goes from {conflict.first} to {conflict.second}, and no tensor can carry that."
        fix = f"keep only tensors, numbers and containers of them in {name}, or loop over a Python range."
    error = LoopVariableError(
        explain(
            f"{name[0].upper()}{name[1:]} changes {conflict.aspect} inside a loop that runs in the graph.",
            f"{reason}\nThe loop is compiled once, so every iteration must see the same type.",
            fix,
            user_location(),
        )
    )
    return final(error, conflict.aspect == "dtype")


def loop(test: Callable[[Any], Condition], body: Callable[[Any], Any], carried: Any) -> Any:
    """`while test(carried): carried = body(carried)`. Gives the last `carried`. It works eagerly too."""
    if not is_tracing():
        while test(carried):
            carried = body(carried)
        return carried

    def iterate(before: Any) -> tuple[Condition, Any]:
        after = body(before)
        return test(after), after

    return repeat(test(carried), iterate, carried)


def rehearse(action: Callable[[], Any]) -> Any:
    """Trace an action into a graph that is then dropped, and give its result, of which only the types are of use."""
    assert state.graph is not None
    results: list[Any] = []
    path = Region(state.graph, (action,), None, _STATE).trace(subgraph(), lambda: results.append(action()))
    if path.error:
        raise path.error
    return results[0]


def tried(action: Callable[[], Any]) -> bool:
    """Trace an action. If that meets a staging error, undo it and give False."""
    assert state.graph is not None
    trace, graph, snapshot = current_trace(), state.graph, Snapshot({"": action})
    nodes, swallowed, accesses = list(graph.nodes), state.swallowed, len(sharing.log().events)
    conditions, snapshot.is_others = dict(trace.path_conditions.get(graph, {})), trace.is_others
    try:
        action()
    except Miscopied:
        raise
    except STAGING_ERRORS:
        graph.nodes, state.swallowed, trace.path_conditions[graph] = nodes, swallowed, conditions
        snapshot.restore()
        sharing.log().rewind(accesses)
        return False
    return True


def for_each(
    cursor: Cursor,
    body: Callable[[Any], Condition | None],
    may_start: Callable[[], Condition] = lambda: True,
    assigned: Sequence[Place] = (),
) -> None:
    """Run `body` on each of a cursor's items, in a While. A body may give a condition for going on."""
    cursor = cursor.for_loop()

    def iterate(position: Any) -> tuple[Condition, Any]:
        item, position = cursor.next(position)
        goes_on = body(item)
        if goes_on is None or cursor.polls_freely:
            more, position = cursor.poll(position)
            return all_of([more, True if goes_on is None else goes_on]), position
        return branch(goes_on, lambda: cursor.poll(position), lambda: (False, position))

    more, start = cursor.poll(cursor.start())
    cursor.finish(repeat(lambda: all_of([more, may_start()]), iterate, start, assigned))
