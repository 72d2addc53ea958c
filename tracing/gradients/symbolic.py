"""`tf.gradients` and `tf.hessians`, which need no tape, since the graph holds every op of the trace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograph.runtime import ops
from autograph.tracing import context
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.forward import forward_jacobians
from autograph.tracing.gradients.history import History
from autograph.tracing.gradients.queries import GradientQuery
from autograph.tracing.gradients.steps import key_of
from autograph.tracing.gradients.tape import UnconnectedGradients, as_gradient, identified
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor, TensorLike


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
) -> list[Any]:
    """Inside a tf.function, a list of the gradients of the sum of `ys`, weighted by `grad_ys`, for each of `xs`.

    No gradient passes through the tensors in `stop_gradients`.
    """
    targets, sources, stops = (_tensors(each, "gradients") for each in (ys, xs, stop_gradients))
    weights = [None] * len(targets) if grad_ys is None else _listed(grad_ys)
    if len(weights) != len(targets):
        raise ValueError(f"There are {len(targets)} ys, but {len(weights)} grad_ys.")
    zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    replay, stopped = History.of_the_trace(sources).replay(), set(map(key_of, stops))
    for step in replay.steps:  # A result that the step does not seem to give has nothing before it.
        step.outputs = [apply(ops.identity, x) if key_of(x) in stopped else x for x in step.outputs]
    return [as_gradient(each, zeros) for each in GradientQuery(replay, targets, sources, zeros).answer(weights)]


def hessians(
    ys: Any, xs: Any, gate_gradients: bool = False, aggregation_method: Any = None, name: str = "hessians"
) -> list[Tensor]:
    """Inside a tf.function, a list of the Hessians of the sum of `ys`: one for each of `xs`, with its axes twice."""
    sources, results = _tensors(xs, "hessians"), []
    for source, slope in zip(sources, gradients(ys, sources, unconnected_gradients=UnconnectedGradients.ZERO)):
        target = identified(as_tensor(slope))
        results += forward_jacobians(History.of_the_trace([source]).replay().steps, [source], [target])[0]
    return results


def _listed(given: Any) -> Sequence[Any]:
    return () if given is None else given if isinstance(given, (list, tuple)) else [given]


def _tensors(given: Any, user: str) -> list[TensorLike]:
    if not context.is_tracing():
        raise RuntimeError(f"tf.{user} works only inside a tf.function. Fix: use tf.grad or a tf.GradientTape.")
    return [identified(x if isinstance(x, TensorLike) else as_tensor(x)) for x in _listed(given)]
