"""Unroll a loop by the period of state that only goes round, so that the branches which it decides fold away.

After `u, v = v, u` on the caller's arrays, each use of `u` is a branch on a flag that flips on every iteration.

    while go:                          while go:
        body(flag)            ->           body(True)
        flag = not flag                    if go: body(False)
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autograph.runtime import ops
from autograph.runtime.graph import Graph, Node, Value, building, cursor
from autograph.runtime.optimize.analysis import is_small
from autograph.runtime.transforms import copy_graph

_LONGEST_PERIOD, _MOST_NODES, _LONGEST_SEARCH = 4, 3000, 64

Phase = dict[Value, np.ndarray]  # What some of a body's inputs are in one iteration.


def unroll_rotations(graph: Graph) -> bool:
    """Change each such loop in place, and return whether there was any."""
    changed = False
    for loop in [node for node in graph.walk() if node.op is ops.loop][::-1]:  # Inner loops first.
        if (phases := _phases(loop)) and len(phases) * len(list(loop.walk())) <= _MOST_NODES:
            loop.attrs["body"], changed = _unrolled(loop, phases), True
    return changed


def _phases(loop: Node) -> list[Phase]:
    """The values, over one period, of the state that chooses between large tensors and depends on nothing else."""
    body = loop.attrs["body"]
    starts, following = (dict(zip(body.inputs, values)) for values in (loop.inputs[1:], body.outputs[1:]))
    best: list[Phase] = []
    for test in dict.fromkeys(node.inputs[0] for node in body.walk() if _chooses_tensors(node)):
        state = _state_behind([test, *(best[0] if best else ())], following)
        if not state or any(starts[variable].constant is None for variable in state):
            continue
        phases: list[Phase] = [{variable: np.asarray(starts[variable].constant) for variable in state}]
        while len(phases) <= _LONGEST_PERIOD:
            known = dict(phases[-1])
            if (phase := {variable: _evaluate(following[variable], known) for variable in state}) == phases[0]:
                best = phases
                break
            phases.append(phase)
    return best


def _chooses_tensors(node: Node) -> bool:
    return node.op is ops.branch and any(
        inner.op in ops.ARGUMENT_OPS or not all(map(is_small, inner.inputs + inner.outputs)) for inner in node.walk()
    )


def _state_behind(values: list[Value], following: dict[Value, Value]) -> list[Value]:
    """The loop's variables from which some scalars are computed, now or in earlier iterations, if nothing else is."""
    found = dict.fromkeys(values)
    for value in values:
        node = value.producer
        if value.shape != () or not (value.dtype.is_bool or value.dtype.is_integer) or len(found) > _LONGEST_SEARCH:
            return []
        if value in following:
            sources = [following[value]]
        elif value.constant is not None:
            sources = []
        elif node is not None and isinstance(node.op, ops.Elementwise) and not node.can_fail():
            sources = node.inputs
        else:
            return []
        values += [source for source in dict.fromkeys(sources) if source not in found]
        found.update(dict.fromkeys(sources))
    return [value for value in found if value in following]


def _evaluate(value: Value, known: Phase) -> np.ndarray:
    if value not in known:
        node = value.producer
        assert node is not None
        (known[value],) = node.op.run([_evaluate(operand, known) for operand in node.inputs], node.attrs)
    return known[value]


def _unrolled(loop: Node, phases: Sequence[Phase]) -> Graph:
    """Each copy of the body is a call, which the next pass inlines."""
    body = loop.attrs["body"]

    def iterations(state: Sequence[Value], phases: Sequence[Phase]) -> list[Value]:
        home, phase = cursor.graph, phases[0]
        state = [ops.constant(value=phase[slot]) if slot in phase else x for slot, x in zip(body.inputs, state)]
        results = ops.call(*state, body=copy_graph(body, home))
        if len(phases) == 1:
            return list(results)
        with building(Graph(home)) as then:
            then.outputs = iterations(results[1:], phases[1:])
        otherwise = Graph(home)
        otherwise.outputs = list(results)
        return list(ops.branch(results[0], then=then, otherwise=otherwise))

    with building(Graph(body.parent), loop.location) as unrolled:
        unrolled.outputs = iterations([unrolled.add_input(*value.type) for value in body.inputs], phases)
    return unrolled
