"""The rules of `grad` and `value_and_grad`: a tape around an application."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograph.runtime import dtypes, ops
from autograph.runtime.graph import Node
from autograph.tracing import arrays
from autograph.tracing.context import changed, state
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import UnstageableError, explain, final
from autograph.tracing.gradients.steps import Paths, is_inexact, key_of
from autograph.tracing.gradients.tape import GradientTape
from autograph.tracing.jit.transformed import Application, tensor_of
from autograph.tracing.staging.alternatives import OneOf, split
from autograph.tracing.tensor import Tensor


def value_and_gradient(has_aux: bool, call: Application) -> Any:
    for x in (x for x in call.primals if not is_inexact(x)):
        raise TypeError(f"A gradient is taken with respect to floats, not {x.dtype.name}. Fix: pass 2.0 for 2.")
    assert state.graph is not None
    earlier = set(state.graph.nodes)
    with changed(differentiates=True), GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(call.primals)
        result = call(call.primals)
        if has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
            raise TypeError(f"With has_aux=True the function must return a pair, not {result!r:.80}.")
        value = result[0] if has_aux else result
        target = _scalar(value)
    _require_no_gap(tape, earlier, call.primals, target)
    gradients = tape.gradient(target, call.primals, unconnected_gradients="zero")
    # For a complex argument, JAX's gradient is the conjugate of the tape's.
    gradients = [apply(ops.conjugate, x) if x.dtype.is_complex else x for x in gradients]
    value = call.result(value, target)
    return (value, result[1]) if has_aux else value, call.nested(gradients)


def gradient(has_aux: bool, call: Application) -> Any:
    value, gradients = value_and_gradient(has_aux, call)
    return (gradients, value[1]) if has_aux else gradients


def _scalar(value: Any) -> Tensor:
    if type(value) is OneOf:
        return split(value, lambda each: arrays.cast(_scalar(each + 0.0), dtypes.float64))
    x = None if value is None or isinstance(value, (tuple, list, dict)) else tensor_of(value)
    if x is None or x._shape not in ((), None) or not x.dtype.is_floating:
        what = f"{value!r:.80}" if x is None else f"{x.dtype.name} of shape {x._shape}"
        raise TypeError(f"A gradient is taken of one real number, but the function returns {what}.")
    return arrays.ensure_shape(x, ())


def _require_no_gap(tape: GradientTape, earlier: set[Node], sources: Sequence[Tensor], target: Tensor) -> None:
    """Refuse the ways from a source to the target that a tape does not follow, and would take for zero."""

    def nodes() -> list[Node]:
        assert state.graph is not None
        return [inner for node in state.graph.nodes if node not in earlier for inner in node.walk()]

    if not any(node.op is ops.callback or node.op is ops.write_argument or "cell" in node.attrs for node in nodes()):
        return
    paths = Paths(tape._recording().steps)
    reached, needed = paths.after(map(key_of, sources)), paths.before([key_of(target)])
    read = {node.attrs["cell"] for node in nodes() if node.op is ops.read_variable}
    for node in (node for node in nodes() if not reached.isdisjoint(node.inputs)):
        if node.op is ops.write_argument or (node.op.has_effects and node.attrs.get("cell") in read):
            summary = "The function stores what depends on its argument in an array or a Variable that outlives it."
            reason, fix = "No gradient can follow it there.", "pass the array as an argument, or change a copy of it."
        elif node.op is ops.callback and "gradient" not in node.attrs and not needed.isdisjoint(node.outputs):
            summary = f"`{node.attrs['label']}` has no gradient."
            reason, fix = "Python computes it, out of the graph's sight.", "write it with other functions."
        else:
            continue
        raise final(UnstageableError(explain(summary, reason, fix, node.location)))
