"""Losses. Those of classifiers take logits, so that they need never take the logarithm of a tiny probability."""

from __future__ import annotations

from typing import Any

from autograph.api.activations import log_softmax
from autograph.api.arguments import expect_same_sizes, typed
from autograph.api.elementwise import exp, log1p, multiply_no_nan, softplus, square
from autograph.api.reductions import reduce_sum
from autograph.api.selection import as_indices, take_along
from autograph.runtime import dtypes
from autograph.tracing import arrays, context
from autograph.tracing.arrays import cast, dimensions, select
from autograph.tracing.tensor import Tensor


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """Half the sum of the squares."""
    return reduce_sum(square(typed(t, "l2_loss"))) / 2


def softmax_cross_entropy_with_logits(labels: Any, logits: Any, axis: int = -1, name: str | None = None) -> Tensor:
    """The cross entropy between distributions `labels` and `softmax(logits)` along an axis."""
    logits = typed(logits, "softmax_cross_entropy_with_logits")
    return -reduce_sum(multiply_no_nan(log_softmax(logits, axis), cast(labels, logits.dtype)), axis)


def sparse_softmax_cross_entropy_with_logits(labels: Any, logits: Any, name: str | None = None) -> Tensor:
    """Minus the log-probability that `softmax(logits)` gives to each class in `labels`."""
    op = "sparse_softmax_cross_entropy_with_logits"
    scores, labels = log_softmax(typed(logits, op)), typed(as_indices(labels), op, dtypes.INTEGERS)
    if labels._rank is not None:
        scores = scores if scores._rank is not None else arrays.ensure_shape(scores, [None] * (labels._rank + 1))
    elif scores._rank is not None:
        labels = arrays.ensure_shape(labels, [None] * (scores._rank - 1))
    rows = dimensions(scores, op)[:-1]
    expect_same_sizes(op, "the shapes of the labels and of the rows of logits", dimensions(labels), rows)
    return -take_along(scores, labels, len(rows))


def _paired(op: str, labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    if labels is None or logits is None:
        raise ValueError(f"{op}: both `labels` and `logits` must be given")
    logits = typed(logits, op)
    labels = cast(labels, logits.dtype)
    if labels._rank is not None and logits._rank is not None:
        expect_same_sizes(op, "the shapes of the labels and the logits", dimensions(labels), dimensions(logits))
    return labels, logits


def sigmoid_cross_entropy_with_logits(labels: Any = None, logits: Any = None, name: str | None = None) -> Tensor:
    """The cross entropy between each probability in `labels` and `sigmoid(logits)`."""
    labels, x = _paired("sigmoid_cross_entropy_with_logits", labels, logits)
    is_positive = x > 0  # The large terms cancel before the small one is added.
    return select(is_positive, x, 0) - x * labels + log1p(exp(select(is_positive, -x, x)))


def weighted_cross_entropy_with_logits(labels: Any, logits: Any, pos_weight: Any, name: str | None = None) -> Tensor:
    """`sigmoid_cross_entropy_with_logits`, with the term for positive labels scaled by `pos_weight`."""
    labels, x = _paired("weighted_cross_entropy_with_logits", labels, logits)
    return labels * pos_weight * softplus(-x) + (1 - labels) * softplus(x)


def compute_average_loss(per_example_loss: Any, sample_weight: Any = None, global_batch_size: Any = None) -> Tensor:
    """A replica's share of the mean loss of a whole batch, whose size by default is this one's times the replicas."""
    losses = typed(per_example_loss, "compute_average_loss")
    if sample_weight is not None:
        weights = cast(sample_weight, losses.dtype)
        missing = arrays.rank(losses, "compute_average_loss") - arrays.rank(weights, "compute_average_loss")
        losses = losses * weights[(..., *[None] * missing)]
    if global_batch_size is None:
        global_batch_size = arrays.dimension(losses, 0) * _replicas()
    size = cast(global_batch_size, losses.dtype)
    return reduce_sum(losses) / select(size == 0, 1, size)


def scale_regularization_loss(regularization_loss: Any) -> Tensor:
    """A replica's share of a loss that every replica computes alike."""
    return reduce_sum(regularization_loss) / _replicas()


def _replicas() -> int:
    return 1 if context.state.replica is None else context.state.replica.num_replicas_in_sync
