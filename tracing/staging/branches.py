"""Staging a branch: trace both sides, undo each, and join what they did into the results of an If node."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.graph import Graph, Value
from autograph.tracing import arrays
from autograph.tracing.context import is_tracing, recording, state, user_location
from autograph.tracing.dispatch import from_array, value_of
from autograph.tracing.errors import BranchError, explain, final
from autograph.tracing.extensions import method_of
from autograph.tracing.operands import as_tensor
from autograph.tracing.regions import add_if, subgraph
from autograph.tracing.staging import failures, path_conditions, provenance
from autograph.tracing.staging.abstract_values import NOTHING, Conflict, join
from autograph.tracing.staging.alternatives import OneOf, possible
from autograph.tracing.staging.joins import Path, Region
from autograph.tracing.staging.path_conditions import Condition, any_of, negation
from autograph.tracing.tensor import GraphTensor, Tensor
from autograph.tracing.weak import WeakScalar, weak

Action = Callable[[], Any]

_RESULT = "the result"
_LONGEST_NEST = 6


def branch(test: Condition, then: Action, otherwise: Action) -> Any:
    """`then() if test else otherwise()`, where `test` is a bool or a bool scalar. It works eagerly too."""
    test = path_conditions.decide(test) if is_tracing() else bool(test)
    if isinstance(test, bool):
        return then() if test else otherwise()
    assert state.graph is not None
    region = Region(state.graph, (then, otherwise), NOTHING, _RESULT)
    first, second = _trace(region, test, True, then), _trace(region, test, False, otherwise)

    places = provenance.with_flags([*first.changes, *second.changes])
    described = first.describe(places), second.describe(places)
    abstracts = {place: join(described[0][place], described[1][place]) for place in places}
    tensors = _add_if(test, first.graph, first.flatten(abstracts), second.graph, second.flatten(abstracts))
    if first.error and second.error:
        kinds = " or ".join(sorted({type(path.error).__name__ for path in (first, second)}))
        raise failures.Unreachable(f"both sides of a tensor condition raise: {kinds}")
    if first.error or second.error:
        path_conditions.assume(test, not first.error)

    region.finish([first, second], abstracts, region.write(abstracts, tensors, _staging_error))
    return region.carried.read()


def _trace(region: Region, test: Tensor, holds: bool, action: Action) -> Path:
    def run() -> None:
        path_conditions.assume(test, holds)
        region.carried.write(action())

    return region.trace(subgraph(), run)


def _add_if(test: Tensor, then: Graph, firsts: list[Tensor], otherwise: Graph, seconds: list[Tensor]) -> list[Tensor]:
    """Add the If, and give its results. Those that follow from the test alone, as most flags do, bypass it."""
    pairs = list(zip(_values(then, firsts), _values(otherwise, seconds)))
    results = {pair: _shortcut(test, *pair) for pair in pairs}
    needed = [pair for pair, result in results.items() if result is None]
    if needed or any(node.op is not ops.constant for node in then.nodes + otherwise.nodes):
        firsts, seconds = ([_tensor(pair[side]) for pair in needed] for side in (0, 1))
        results.update(zip(needed, add_if(as_tensor(test), then, firsts, otherwise, seconds)))
    return [result for pair in pairs if (result := results[pair]) is not None]


def _values(graph: Graph, tensors: list[Tensor]) -> list[Value | bool]:
    """Each tensor's value in the graph, or the bool that it is known to be at the graph's end."""
    with recording(graph):
        values = [value_of(tensor) for tensor in tensors]
        known = [
            path_conditions.decide(WeakScalar(value)) if value.type == (dtypes.bool, ()) else None for value in values
        ]
    return [answer if isinstance(answer, bool) else value for value, answer in zip(values, known)]


def _tensor(value: Value | bool) -> Tensor:
    return from_array(np.array(value)) if isinstance(value, bool) else GraphTensor(value)


def _shortcut(test: Tensor, first: Value | bool, second: Value | bool) -> Tensor | None:
    if first is second:
        return _tensor(first)
    if isinstance(first, bool) and isinstance(second, bool):
        return as_tensor(test if first else negation(test))
    return None


def _staging_error(label: str, conflict: Conflict) -> BranchError:
    name = label if label == _RESULT else f"`{label}`"
    fix = f"give {name} the same type on both sides, for example with tf.cast."
    if conflict.aspect == "value":
        fix = "carry a tensor or a number in its place, or collect the pieces of a string in a list and join them."
    error = BranchError(
        explain(
            f"{name[0].upper()}{name[1:]} has a different {conflict.aspect} on each side of a tensor condition.",
            f"It is {conflict.first} on one side and {conflict.second} on the other.\n"
            "The code after the branch is compiled once, so both sides must give it the same type.",
            fix,
            user_location(),
        )
    )
    return final(error, conflict.aspect == "dtype")


def select(arms: Sequence[tuple[Condition, Action]]) -> Any:
    """Run the one action whose condition holds. Exactly one does."""
    if len(arms) == 1:
        return arms[0][1]()
    half = 1 if len(arms) <= 3 else len(arms) // 2
    test = any_of(condition for condition, _ in arms[:half])
    return branch(test, lambda: select(arms[:half]), lambda: select(arms[half:]))


@method_of(OneOf)
def _branch_on_choices(self: OneOf, action: Callable[[Any], Any]) -> Any:
    """`action` of the alternative that the run takes."""
    return select([(condition, functools.partial(action, option)) for condition, option in possible(self)])


def switch(index: Tensor, actions: Sequence[Action], offset: int = 0) -> Any:
    """Run `actions[index - offset]`, which exists, by halving."""
    if len(actions) == 1:
        return actions[0]()
    half = len(actions) // 2
    return branch(
        index < offset + half,
        lambda: switch(index, actions[:half], offset),
        lambda: switch(index, actions[half:], offset + half),
    )


def first_match(arms: Sequence[tuple[Callable[[], Condition], Action]], otherwise: Action) -> Any:
    """An `if` with its `elif`s. Each test is made only if those before it failed."""
    if len(arms) <= _LONGEST_NEST:
        if not arms:
            return otherwise()
        return branch(arms[0][0](), arms[0][1], lambda: first_match(arms[1:], otherwise))
    # Nesting one If in the next would make the graph as deep as the chain is long. So find the arm, then go to it.
    found: Any = len(arms)
    for position, (test, _) in enumerate(arms):
        found = branch(found == len(arms), _attempt(test, position, len(arms)), lambda earlier=found: earlier)  # type: ignore[misc]
    return switch(found, [*(action for _, action in arms), otherwise])


def _attempt(test: Callable[[], Condition], position: int, none: int) -> Action:
    def attempt() -> Any:
        holds = path_conditions.decide(test())
        if isinstance(holds, bool):
            return position if holds else none
        return weak(arrays.select(holds, arrays.integers(position), none), none.bit_length())

    return attempt
