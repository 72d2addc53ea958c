"""Whether a function has enough parallel work to gain from a GPU. The figures are estimates, not measurements."""

from __future__ import annotations

from autograph.runtime import shapes
from autograph.runtime.cuda.backend import CudaBackend
from autograph.runtime.graph import Graph
from autograph.runtime.loops import costs, scalar
from autograph.runtime.loops.statements import Block, For, Host, While, walk
from autograph.runtime.lower import lower

# In scalar operations, of which a CPU does some tens in a nanosecond.
least_gain = 20_000_000
_LAUNCH = 400_000
_BYTE_COPIED = 4
_SLOWDOWN_OF_ONE_THREAD = 100
_ITERATIONS = 100  # Of a While.
_UNKNOWN_SIZE = 256
_FEWEST_ELEMENTS = 1 << 13


def gains(graph: Graph) -> bool:
    """Whether a GPU should take less time than the CPU, with the copies of the arguments and the results."""
    sizes = (shapes.size(value.shape) for node in graph.walk() for value in (*node.inputs, *node.outputs))
    if all(size is not None and size < _FEWEST_ELEMENTS for size in sizes):  # Most functions need no closer look.
        return False
    copied = sum((shapes.size(value.shape) or 0) * value.dtype.size for value in (*graph.inputs, *graph.outputs))
    return _gain(lower(graph, CudaBackend()).body) - _BYTE_COPIED * copied >= least_gain


def _gain(block: Block) -> int:
    total = 0
    for each in block:
        if isinstance(each, For):
            exact = costs.work([each])
            work = scalar.substitute(exact, dict.fromkeys(exact.symbols, scalar.constant(_UNKNOWN_SIZE))).value or 0
            parallel = any(isinstance(inner, For) and not inner.serial for inner in walk([each]))
            total += work - _LAUNCH if parallel else -work * _SLOWDOWN_OF_ONE_THREAD
        elif isinstance(each, While):
            total += _ITERATIONS * (_gain(each.body) - _LAUNCH)
        elif isinstance(each, Host):
            total -= 0 if each.raises else _LAUNCH
        else:
            total += sum(map(_gain, each.blocks()))
    return total
