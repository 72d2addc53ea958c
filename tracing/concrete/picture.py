"""A graph as Graphviz DOT. A node that holds graphs is a box, with a box inside it for each of them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from autograph.runtime import ops
from autograph.runtime.graph import Graph, Node, Value

_MOST_SHOWN_NODES = 1000  # Graphviz can take minutes over more, and a notebook did not ask for that.
_LONGEST_TEXT = 48
_TERMINAL = 'shape=ellipse, fillcolor="#e8e8e8"'
_DECISION = "shape=diamond, style=filled"
_TINTS: dict[ops.Primitive, str] = {ops.loop: "#e3effb", ops.branch: "#fdf1dc", ops.call: "#e9f5e6"}


class Picture(str):
    """The text of a DOT file."""

    def to_svg(self) -> str:
        """The picture as SVG, laid out by Graphviz's `dot` command."""
        import subprocess

        try:
            result = subprocess.run(["dot", "-Tsvg"], input=self, capture_output=True, encoding="utf-8", check=False)
        except FileNotFoundError:
            raise RuntimeError("Drawing needs Graphviz's `dot` command: see https://graphviz.org/download.") from None
        if result.returncode:
            raise RuntimeError(f"Graphviz could not draw the graph: {result.stderr.strip()}")
        return result.stdout

    def _repr_svg_(self) -> str | None:
        try:
            return self.to_svg() if self.count("[label=") <= _MOST_SHOWN_NODES else None
        except RuntimeError:
            return None  # The notebook then shows the text.


def draw(graph: Graph, name: str, input_names: Sequence[str]) -> Picture:
    """The picture of a graph, whose first inputs have names."""
    drawing = _Drawing()
    names = itertools.chain(input_names, itertools.repeat("captured"))
    lines = [
        f'graph [label={_quoted(name)}, labelloc=t, fontname="Helvetica", ranksep=0.3, nodesep=0.2, newrank=true]',
        'node [shape=box, style="rounded,filled", fillcolor=white, fontname="Helvetica", fontsize=10, height=0.3]',
        'edge [color="#555555", arrowsize=0.6]',
        *drawing.inputs(graph, names),
        *drawing.nodes(graph),
    ]
    for position, value in enumerate(graph.outputs):
        lines.append(drawing.vertex([f"output {position}", str(value.type)], _TERMINAL, [value]))
    # Edges come last, since naming a vertex inside a box would draw it into that box.
    return Picture("\n".join(["digraph {", *_indented([*lines, *drawing.edges]), "}", ""]))


class _Drawing:
    def __init__(self) -> None:
        self.edges: list[str] = []
        self._vertices: dict[Value, str] = {}
        self._numbers = itertools.count()
        self._entry: str | None = None  # The vertex at the head of the side of a branch that is being drawn.
        self._under_entry: set[str] = set()

    def vertex(
        self, text: list[str], style: str, sources: Sequence[Value] = (), stands_for: Sequence[Value] = ()
    ) -> str:
        """Declare a vertex. A constant among its sources is written in it, and gets no vertex of its own."""
        name = f"n{next(self._numbers)}"
        above = dict.fromkeys(self._vertices[value] for value in sources if value in self._vertices)
        self.edges += [f"{source} -> {name}" for source in above]
        if self._entry and self._under_entry.isdisjoint(above):
            self._keep_above(self._entry, name)
        self._under_entry.add(name)
        if not all(value in self._vertices for value in sources):
            operands = ["·" if value in self._vertices else _constant(value) for value in sources]
            text = [f"{text[0]}({', '.join(operands)})", *text[1:]]
        self._vertices.update(dict.fromkeys(stands_for, name))
        return f"{name} [label={_quoted(*text)}{style and ', '}{style}]"

    def _keep_above(self, upper: str, lower: str) -> None:
        """Graphviz ranks by edges alone, and would draw what a branch does above its test."""
        self.edges.append(f"{upper} -> {lower} [style=invis]")

    def inputs(self, graph: Graph, names: Iterator[str], sources: Sequence[Value] = ()) -> Iterator[str]:
        for position, (value, name) in enumerate(zip(graph.inputs, names)):
            source = sources[position : position + 1]
            if source and source[0] not in self._vertices:
                name, source = f"{name}, from {_constant(source[0])}", []
            yield self.vertex([name, str(value.type)], _TERMINAL, source, [value])

    def nodes(self, graph: Graph) -> Iterator[str]:
        for node in graph.nodes:
            if node.op.regions:
                title = " ".join([node.op.name, *_subject(node), *_line(node)])
                contents = self._branch(node) if node.op is ops.branch else self._loop_or_call(node)
                yield from self._box(title, _TINTS.get(node.op, "white"), contents)
            elif node.op is not ops.constant:
                types = ", ".join(str(value.type) for value in node.outputs)
                text = [node.op.name, *_subject(node), "  ".join([types, *_line(node)]).strip()]
                yield self.vertex(text, 'fillcolor="#fbe3e3"' * node.op.has_effects, node.inputs, node.outputs)

    def _branch(self, node: Node) -> Iterator[str]:
        test = Value(*node.inputs[0].type)
        yield self.vertex(["test"], _DECISION, node.inputs, [test])
        outer, entries = (self._entry, self._under_entry), []
        for title in node.op.regions:
            self._entry, mark = None, Value(*test.type)
            entry = self.vertex([title], "shape=plain, style=solid", [test], [mark])
            self._entry, self._under_entry = self._vertices[mark], set()
            entries.append(self._entry)
            yield from self._box("", "white", [entry, *self.nodes(node.attrs[title])])
        self._entry, self._under_entry = outer
        for value, *sides in zip(node.outputs, *(graph.outputs for graph in node.subgraphs)):
            yield self.vertex(["join", str(value.type)], _TERMINAL, sides, [value])
            for entry in entries:
                self._keep_above(entry, self._vertices[value])

    def _loop_or_call(self, node: Node) -> Iterator[str]:
        (body,), skipped = node.subgraphs, int(node.op is ops.loop)
        role = "state" if node.op is ops.loop else "argument"
        yield from self.inputs(body, (f"{role} {position}" for position in itertools.count()), node.inputs[skipped:])
        yield from self.nodes(body)
        if node.op is ops.loop:
            tests = [test for test in (node.inputs[0], body.outputs[0]) if test in self._vertices]
            yield self.vertex(["go on?"], _DECISION, tests)
        for position, (result, value) in enumerate(zip(body.outputs[skipped:], node.outputs)):
            yield self.vertex([f"{'next' if skipped else 'result'} {position}"], _TERMINAL, [result], [value])
            if node.op is ops.loop:
                ends = self._vertices[value], self._vertices[body.inputs[position]]
                self.edges.append(f"{ends[0]} -> {ends[1]} [style=dashed, constraint=false]")

    def _box(self, title: str, tint: str, contents: Iterable[str]) -> list[str]:
        style = f'label={_quoted(title)}; labeljust=l; fontsize=11; style="rounded,filled"; fillcolor="{tint}"'
        return [f"subgraph cluster_{next(self._numbers)} {{", *_indented([style, *contents]), "}"]


def _subject(node: Node) -> list[str]:
    """The name of the Variable that a node uses, or of the function that it calls."""
    owner = node.attrs["cell"].owner() if "cell" in node.attrs else None
    name = getattr(owner, "name", None) or node.attrs.get("name") or node.attrs.get("label")
    return [str(name)] if name else []


def _line(node: Node) -> list[str]:
    return [node.location.brief] if node.location else []


def _constant(value: Value) -> str:
    array = value.producer.attrs["value"] if value.producer else None
    if array is None or array.size > 4:
        return str(value.type)
    return np.array2string(np.asarray(array), precision=4, separator=", ").replace("\n", "")


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _quoted(*lines: str) -> str:
    """A label that Graphviz shows as it is: it would otherwise expand backslashes and HTML's entities."""

    def escaped(text: str) -> str:
        text = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
        text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
        return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")

    return '"' + "\\n".join(map(escaped, lines)) + '"'
