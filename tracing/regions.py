"""Adding If, While and Call nodes, from subgraphs that have been traced."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from autograph.runtime import ops
from autograph.runtime.dtypes import DType
from autograph.runtime.graph import Graph
from autograph.runtime.shapes import Shape
from autograph.tracing.arrays import ensure_shape
from autograph.tracing.context import recording, state
from autograph.tracing.dispatch import apply, value_of
from autograph.tracing.tensor import GraphTensor, Tensor


def subgraph() -> Graph:
    """A new graph inside the current one. Fill it under `recording(graph)`."""
    return Graph(parent=state.graph)


def placeholder(dtype: DType, shape: Shape) -> GraphTensor:
    """A new input of the current graph."""
    assert state.graph is not None
    return GraphTensor(state.graph.add_input(dtype, shape))


def set_outputs(graph: Graph, results: Sequence[Tensor]) -> None:
    with recording(graph):
        graph.outputs = [value_of(result) for result in results]


def add_if(
    test: Tensor, then: Graph, then_results: Sequence[Tensor], otherwise: Graph, otherwise_results: Sequence[Tensor]
) -> list[Tensor]:
    """`test` is a bool scalar. The two lists agree in dtypes."""
    set_outputs(then, then_results)
    set_outputs(otherwise, otherwise_results)
    return apply(ops.branch, test, then=then, otherwise=otherwise)


def add_while(
    go: Tensor, initial: Sequence[Tensor], body: Graph, go_again: Tensor, results: Sequence[Tensor]
) -> list[Tensor]:
    """The body's placeholders are the state. Their types cover those of `initial` and of `results`."""
    set_outputs(body, [go_again, *results])
    outputs = apply(ops.loop, go, *initial, body=body)
    assert state.trace is not None and state.graph is not None
    node = state.graph.nodes[-1]
    for finish in state.trace.when_closed.pop(body, ()):
        finish(node)
    return outputs


def note(name: str, *operands: Tensor) -> None:
    """Add a Call that does nothing, and whose name tells a later stage something."""
    body = Graph()
    for x in operands:
        body.add_input(x.dtype, x._shape)
    apply(ops.call, *operands, body=body, name=name)


def either(test: bool | Tensor, then: Callable[[], Tensor], otherwise: Callable[[], Tensor]) -> Tensor:
    """`then() if test else otherwise()`, for our own pure functions, whose results have one dtype."""
    if not isinstance(test, GraphTensor):
        return then() if test else otherwise()
    with recording(first := subgraph()):
        chosen = then()
    with recording(second := subgraph()):
        other = otherwise()
    return add_if(test, first, [chosen], second, [other])[0]


def iterate(test: Callable[..., Tensor], step: Callable[..., Sequence[Tensor]], *tensors: Tensor) -> Sequence[Tensor]:
    """`while test(*tensors): tensors = step(*tensors)`, for our own pure functions, whose tensors keep their types."""
    if state.graph is None:
        while test(*tensors):
            tensors = tuple(step(*tensors))
        return tensors
    go, body = test(*tensors), subgraph()
    with recording(body):
        stepped = step(*[placeholder(tensor.dtype, tensor._shape) for tensor in tensors])
        results = [ensure_shape(result, tensor._shape) for result, tensor in zip(stepped, tensors)]
        go_again = test(*results)
    return add_while(go, tensors, body, go_again, results)
