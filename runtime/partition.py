"""Partitioning a graph by `tf.device`: ops that ask for another device than the function's become calls to it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from autograph.runtime import ops
from autograph.runtime.backend import Run
from autograph.runtime.graph import Graph, Node, Value, building

Delegate = Callable[[str, Graph], Run]  # Gives the function that runs a graph on the device with that name.


def divide(graph: Graph, home: str, delegate: Delegate) -> Graph:
    """The graph for the device `home`, in which each segment of nodes that belongs elsewhere is one host call."""
    if all((node.device or home) == home for node in graph.walk()):
        return graph
    return _Copier(home, delegate).graph(graph.inputs, graph.nodes, graph.outputs)


def _used(nodes: Sequence[Node]) -> list[Value]:
    return [value for node in nodes for value in (*node.inputs, *node.captures()) if value.constant is None]


class _Copier:
    """Copies the part of a function that one device runs. Constants are made again wherever they are used."""

    def __init__(self, home: str, delegate: Delegate) -> None:
        self._home, self._delegate = home, delegate
        self._copies: dict[Value, Value] = {}

    def graph(
        self, inputs: Sequence[Value], nodes: Sequence[Node], outputs: Sequence[Value], parent: Graph | None = None
    ) -> Graph:
        work = (node for node in nodes if node.op is not ops.constant)
        segments = [(name, list(group)) for name, group in itertools.groupby(work, self._device_of)]
        last_use = {value: place for place, (_, segment) in enumerate(segments) for value in _used(segment)}
        last_use |= dict.fromkeys(outputs, len(segments))
        with building(Graph(parent)) as graph:
            self._copies |= {value: graph.add_input(*value.type) for value in inputs}
            for place, (device, segment) in enumerate(segments):
                if device == self._home:
                    for node in segment:
                        self._copy(node, graph)
                else:
                    results = [value for node in segment for value in node.outputs if last_use.get(value, 0) > place]
                    self._send(segment, results, device, graph)
            graph.outputs = self._values(outputs)
        return graph

    def _device_of(self, node: Node) -> str:
        """Another device would get only a copy of an argument, so what reads or writes one stays here."""
        stays = not node.device or any(inner.op in ops.ARGUMENT_OPS for inner in node.walk())
        return self._home if stays else str(node.device)

    def _values(self, values: Sequence[Value]) -> list[Value]:
        return [self._copies[x] if x.constant is None else ops.constant(value=x.constant) for x in values]

    def _copy(self, node: Node, graph: Graph) -> None:
        subgraphs = [self.graph(each.inputs, each.nodes, each.outputs, graph) for each in node.subgraphs]
        attrs = node.attrs | dict(zip(node.op.regions, subgraphs))
        copy = graph.add(node.op, self._values(node.inputs), attrs, node.location, node.fast_math)
        for old, new in zip(node.outputs, copy.outputs):
            # Tracing may have worked a size out from a value that now comes from another device.
            self._copies[old] = new if new.shape == old.shape else ops.ensure_shape(new, shape=old.shape)

    def _send(self, nodes: list[Node], results: list[Value], device: str, graph: Graph) -> None:
        own = {value for node in nodes for value in node.outputs}
        arguments = [value for value in dict.fromkeys(_used(nodes)) if value not in own]
        part = _Copier(device, self._delegate).graph(arguments, nodes, results)
        function, types = self._delegate(device, part), tuple(value.type for value in results)
        attrs = {"function": function, "types": types, "label": device}
        call = graph.add(ops.callback, self._values(arguments), attrs, nodes[0].location)
        self._copies.update(zip(results, call.outputs))
