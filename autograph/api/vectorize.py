"""`vectorized_map`. A loop in machine code costs nothing for each trip, so it needs no batching rule for each op."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph.api.arguments import ranked
from autograph.api.control_flow import map_fn
from tracing import arrays, nest


def vectorized_map(fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True) -> Any:
    """`fn` of each row of a tensor, or of a nest of tensors, stacked. A tensor of one row is used for every row."""
    tensors = [ranked(leaf, "vectorized_map", "each tensor", 1) for leaf in nest.flatten(elems)]
    if len(tensors) > 1:
        rows = arrays.shape(sum(arrays.zeros(arrays.shape(x)[:1]) for x in tensors))
        tensors = [arrays.broadcast_to(x, arrays.concat([rows, arrays.shape(x)[1:]])) for x in tensors]
    return map_fn(fn, nest.pack_sequence_as(elems, tensors))
