"""Rules for the layout of images. Convolution and pooling want the channels last, and transpose them if need be."""

from __future__ import annotations

from autograph.runtime import ops
from autograph.runtime.graph import Node, Value
from autograph.runtime.optimize.options import Switch
from autograph.runtime.optimize.rules import rewrites
from autograph.runtime.optimize.structure import permutation

_RANKS = (3, 4, 5)
_CHANNELS_FIRST = {rank: (0, rank - 1, *range(1, rank - 1)) for rank in _RANKS}
_CHANNELS_LAST = {rank: (0, *range(2, rank), 1) for rank in _RANKS}


def _with_channels_last(x: Value) -> Value | None:
    """The tensor that `x` was made from by moving the channels first."""
    if x.producer is None or x.producer.op is not ops.transpose or x.shape is None or len(x.shape) not in _RANKS:
        return None
    return x.producer.inputs[0] if permutation(x.producer) == _CHANNELS_FIRST[len(x.shape)] else None


@rewrites(ops.Elementwise, switch=Switch.LAYOUT)
def delay_moving_channels(node: Node) -> Value | None:
    """Do an elementwise op before the transpose that feeds it, which brings that up against the next one."""
    rank, sources = len(node.output.shape or ()), [_with_channels_last(x) for x in node.inputs]
    if not any(source is not None and len(source.shape or ()) == rank for source in sources):
        return None
    for position, (x, source) in enumerate(zip(node.inputs, sources)):
        shape = x.shape or ()
        if source is None or len(shape) < rank:
            if len(shape) - shape.count(1) > 1:  # Only a vector, such as a bias, is free to transpose.
                return None
            sources[position] = None
    operands = [source or _moved_last(x, rank) for x, source in zip(node.inputs, sources)]
    return ops.transpose(node.op(*operands, **node.attrs), perm=_CHANNELS_FIRST[rank])


def _moved_last(x: Value, rank: int) -> Value:
    if not x.shape:
        return x
    return ops.transpose(ops.strided_slice(x, index=(None,) * (rank - len(x.shape))), perm=_CHANNELS_LAST[rank])


@rewrites(ops.transpose, switch=Switch.LAYOUT)
def cancel_moving_channels(node: Node) -> Value | None:
    """Moving the channels first and then last again leaves them where they were."""
    order = permutation(node) or ()
    return _with_channels_last(node.inputs[0]) if order == _CHANNELS_LAST.get(len(order)) else None
