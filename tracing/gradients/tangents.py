"""The forward derivative of one step, derived from its reverse rule.

That rule is a linear map from the gradients of the results to those of the operands. Its transpose maps the operands'
tangents to the results', and reverse mode is itself the way to transpose a linear map.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from autograph.runtime import ops
from autograph.runtime.graph import Graph
from autograph.runtime.transforms import drop_unused_nodes
from autograph.tracing import arrays, context
from autograph.tracing.context import state
from autograph.tracing.dispatch import apply, value_of
from autograph.tracing.gradients.backward import Backward
from autograph.tracing.gradients.cotangents import Cotangent
from autograph.tracing.gradients.errors import TapeError, tape_error
from autograph.tracing.gradients.recording import GraphRecording
from autograph.tracing.gradients.rules import registered
from autograph.tracing.gradients.steps import Key, Paths, Step, key_of
from autograph.tracing.gradients.surgery import prepare
from autograph.tracing.tensor import Tensor

Tangent = Tensor | None  # None is a zero that needs no arithmetic.

# The operands in each of which an op is linear while the others stay fixed.
_LINEAR_IN: dict[ops.Primitive, set[int]] = {
    ops.multiply: {0, 1},
    ops.matmul: {0, 1},
    ops.divide: {0},
    ops.solve: {1},
    ops.triangular_solve: {1},
    ops.tridiagonal_solve: {3},
}
_FIX = "use reverse mode: `grad`, `vjp`, `jacrev` or a GradientTape."


class NoTransposeError(TapeError):
    """A gradient function of the user's gives no forward derivative."""


def tangents_of(step: Step, tangents: Sequence[Tangent], needed: Sequence[bool]) -> Sequence[Tangent]:
    """The tangents of a step's results, or at least of those that are needed, from those of its operands."""
    assert step.rule is not None
    if step.rule.forward and (results := step.rule.forward(step, *tangents)) is not None:
        return results
    is_users = "gradient" in step.attrs or step.op is ops.call or step.op.name in registered
    given = {position: tangent for position, tangent in enumerate(tangents) if tangent is not None}
    if not is_users and given.keys() <= _LINEAR_IN.get(step.op, set()):
        operands = [[*step.inputs[:at], tangent, *step.inputs[at + 1 :]] for at, tangent in given.items()]
        terms = [apply(step.op, *each, **step.attrs) for each in operands]
        return [sum(terms[1:], terms[0])]
    start = len(state.graph.nodes) if state.graph else 0
    found = _transposed(step, given, needed, is_users)
    _drop_unused(start, found)
    return found


def _transposed(step: Step, given: dict[int, Tensor], needed: Sequence[bool], is_users: bool) -> list[Tangent]:
    assert step.rule is not None
    upstreams = [_any_point(x) if is_needed else None for x, is_needed in zip(step.outputs, needed)]
    sources = [upstream for upstream in upstreams if upstream is not None]
    asked = dataclasses.replace(step, wanted=[position in given for position in range(len(step.inputs))])
    with _recorded(sources) as recording:
        terms = enumerate(step.rule.function(asked, *upstreams))
        targets = {at: _dense(x, step.inputs[at]) for at, x in terms if at in given and x is not None}
    paths = Paths(recording.steps)
    varying, used = paths.after(map(key_of, sources)), paths.before(map(key_of, targets.values()))
    if is_users:
        _require_linear(step, recording, varying, used)
        for constant in (x for x in targets.values() if key_of(x) not in varying):
            message = f"a custom gradient does not follow from its argument by ops, so it cannot be transposed; {_FIX}"
            arrays.require(arrays.reduce(ops.reduce_all, constant == 0), message)
    backward = Backward(varying & used, {key_of(source) for source in sources})
    for position, target in targets.items():
        backward.add(key_of(target), target, given[position])
    backward.run(recording.steps)
    found = [None if upstream is None else backward.cotangents.get(key_of(upstream)) for upstream in upstreams]
    return [None if cotangent is None else cotangent.dense() for cotangent in found]


def _dense(term: Any, primal: Tensor) -> Tensor:
    total = Cotangent(primal)
    total.add(term)
    return total.dense()


def _any_point(x: Tensor) -> Tensor:
    """A linear map has the same transpose at any point, but rules have special cases for zeros."""
    ones = arrays.broadcast_to(arrays.cast(1, x.dtype), arrays.shape(x))
    return arrays.ensure_shape(ones, x._shape)


class _Log(GraphRecording):
    """A recording that also lists the ops which have no gradient, and the tensors whose values Python took."""

    def __init__(self) -> None:
        super().__init__(watches_variables=False)
        self.applied: list[Step] = []
        self.reads: list[Tensor] = []

    def record(self, op: ops.Primitive, inputs: Sequence[Any], attrs: dict[str, Any], outputs: Sequence[Tensor]) -> Any:
        step = super().record(op, inputs, attrs, outputs)
        self.applied.append(step or Step(op, inputs, attrs, outputs, None))
        return step


@contextlib.contextmanager
def _recorded(sources: Sequence[Tensor]) -> Iterator[_Log]:
    log, graph = _Log(), state.graph
    for source in sources:
        log.watch(source)
    if graph is None:
        with context.changed(tapes=(*state.tapes, log), reads=log.reads):
            yield log
        return
    start = len(graph.nodes)
    yield log
    prepare(graph, start)
    log.read(graph, start)


def _drop_unused(start: int, results: Sequence[Tangent]) -> None:
    """The rule's own results are not wanted, and the optimiser would keep those of its ops that can fail."""
    if (graph := state.graph) is not None:
        added = Graph()
        added.outputs = [value_of(x) for x in results if x is not None]
        added.nodes = graph.nodes[start:]
        drop_unused_nodes(added)
        graph.nodes[start:] = added.nodes


def _require_linear(step: Step, log: _Log, varying: set[Key], used: set[Key]) -> None:
    """Refuse a gradient function that clips its argument, say, or hands it to NumPy."""
    last_reads = {each.attrs["cell"]: at for at, each in enumerate(log.applied) if each.op is ops.read_variable}
    for at, each in enumerate(log.applied):
        positions = {position for position, x in enumerate(each.inputs) if key_of(x) in varying}
        if each.outputs:
            is_idle = each.rule is not None and used.isdisjoint(map(key_of, each.outputs))
        else:
            is_idle = last_reads.get(each.attrs.get("cell"), at) <= at
        if positions and not is_idle and not _is_linear(each, positions):
            raise _no_transpose(step, f"applies {each.attrs.get('label', each.op.name)} to")
    if not varying.isdisjoint(map(key_of, log.reads)):
        raise _no_transpose(step, "hands NumPy or Python the value of")


def _no_transpose(step: Step, action: str) -> BaseException:
    error = tape_error(
        f"A custom gradient {action} the gradient that it is given.",
        "Forward mode transposes a gradient function, which must be made of linear ops for that.",
        _FIX,
        step.location,
    )
    return NoTransposeError(*error.args) if isinstance(error, TapeError) else error


def _is_linear(step: Step, positions: set[int]) -> bool:
    if step.rule is None:  # Our own rules test for zeros, to keep infinities away from them.
        return step.op in (ops.shape, ops.equal, ops.not_equal)
    if step.op is ops.call:  # Its own rule is checked where it is transposed in its turn.
        return True
    if step.rule.linear:
        return step.op not in (ops.maximum, ops.minimum)
    return len(positions) == 1 and positions <= _LINEAR_IN.get(step.op, set())
