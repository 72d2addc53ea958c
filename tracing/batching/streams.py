"""Random numbers under batching. Each item gets the very numbers that it would get in a loop.

A stream's state is a Variable, which a draw only moves on by its number of elements. So a quick loop, which draws
nothing, can find where each item starts. The state is then one more mapped input, and the graph has no effects.
"""

from __future__ import annotations

from autograph.runtime import ops
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Graph, Value
from autograph.runtime.transforms import Liveness, copy_graph, eliminate_dead_code, substitute
from autograph.tracing.batching.plan import has_effects

State = dict[Cell, Value]


def without_streams(body: Graph) -> tuple[Graph, Graph, list[Cell]] | None:
    """A pure graph with the states of some streams as more inputs; one that gives their next states; and the streams.

    None if there are other effects, or if it takes real work to tell how many numbers an item draws.
    """
    cells, pure = body.cells(written=True), copy_graph(body, body.parent)
    if not cells or not all(cell.is_stream for cell in cells):
        return None
    reads: dict[Value, Value] = {}
    last = _thread(pure, _as_inputs(pure, cells), reads)
    results, pure.outputs = len(pure.outputs), [*pure.outputs, *last.values()]
    substitute(pure, reads)
    counting = copy_graph(pure, body.parent)
    del pure.outputs[results:], counting.outputs[:results]
    needed = Liveness(counting, fallible=None)
    if has_effects(pure) or any(node.op in (ops.threefry, ops.call, ops.matmul) for node in needed.nodes):
        return None
    eliminate_dead_code(counting, needed)
    return pure, counting, cells


def _as_inputs(graph: Graph, cells: list[Cell]) -> State:
    return {cell: graph.add_input(cell.dtype, cell.shape) for cell in cells}


def _thread(graph: Graph, state: State, reads: dict[Value, Value]) -> State:
    """Make values of the streams' states, in place. Gives the last ones, and notes what each read is."""
    nodes, graph.nodes, state = graph.nodes, [], dict(state)
    for node in nodes:
        if node.op is ops.read_variable and node.attrs["cell"] in state:
            reads[node.output] = state[node.attrs["cell"]]
            continue
        if node.op is ops.assign_variable and node.inputs[0].shape == node.attrs["cell"].shape:
            state[node.attrs["cell"]] = reads.get(node.inputs[0], node.inputs[0])
            continue
        graph.nodes.append(node)
        written = list(dict.fromkeys(cell for inner in node.subgraphs for cell in inner.cells(written=True)))
        for inner in node.subgraphs:
            last = _thread(inner, state | (_as_inputs(inner, written) if node.op is ops.loop else {}), reads)
            inner.outputs += [last[cell] for cell in written]
        node.inputs += [state[cell] for cell in written if node.op is ops.loop]
        after = {cell: Value(cell.dtype, cell.shape, graph, node) for cell in written}
        node.outputs += after.values()
        state |= after
    return state
