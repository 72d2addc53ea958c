"""A tape's history while a function is traced. The graph holds the ops, so the tape only marks positions in it."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any

from autograph.runtime import ops
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Graph, Node, Value
from autograph.tracing.context import current_trace, state
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients import flags
from autograph.tracing.gradients.aliases import AliasAnalysis
from autograph.tracing.gradients.cotangents import Live
from autograph.tracing.gradients.errors import tape_error
from autograph.tracing.gradients.recording import GraphRecording
from autograph.tracing.gradients.rules import PASS_THROUGH
from autograph.tracing.gradients.steps import Key, Region, Step, key_of
from autograph.tracing.gradients.surgery import prepare
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import GraphTensor

_LISTENING = "listening"


class History:
    """When a tape started and stopped, and when it was told to watch each tensor or Variable."""

    def __init__(self, watches_variables: bool, persistent: bool) -> None:
        self._watches_variables = watches_variables
        # An event is whether the tape listens from then on, or something to watch. Its mark is the node before it, or
        # the graph if there was none. The events of a subgraph that is thrown away and traced again go with it.
        self._events: dict[Node | Graph, list[Any]] = collections.defaultdict(list)
        # Where it starts afresh. One that is not persistent does so each time it is opened after answering.
        self.home = state.graph if persistent else None

    @classmethod
    def of_the_trace(cls, watched: Iterable[Any]) -> History:
        """That of a tape which has listened to the whole trace, and watched these from the start."""
        history = cls(watches_variables=False, persistent=True)
        history.home = current_trace().graph
        history._events[history.home] += [True, *watched]
        return history

    def note(self, event: Any) -> None:
        graph = state.graph
        assert graph is not None
        self.home = self.home or graph
        if graph.parent is not None and all(node.op is ops.constant for node in graph.nodes):
            apply(ops.identity, as_tensor(True))  # A branch with nothing in it would be left out of the graph.
        self._events[graph.nodes[-1] if graph.nodes else graph].append(event)

    def replay(self) -> Replay:
        """The steps so far, with those of the branches and loop bodies that are being traced now."""
        chain: list[Graph] = []
        graph = state.graph
        while graph is not None and not (chain and chain[0] is self.home):
            chain.insert(0, graph)
            graph = graph.parent
        replay, first = Replay(self._watches_variables, self._events), next(iter(self._events), None)
        for graph in chain:
            start = 0
            if graph is self.home and isinstance(first, Node) and first in graph.nodes:
                start = graph.nodes.index(first) + 1
                replay.passed(first)
            prepare(graph, start, self._events)
            if graph is not chain[0]:
                replay.enter_unfinished(graph)
            replay.read(graph, start)
        return replay


class Replay(GraphRecording):
    """The recording that a tape would have made, had it recorded each node as it was added."""

    def __init__(self, watches_variables: bool, events: dict[Node | Graph, list[Any]]) -> None:
        super().__init__(watches_variables)
        self._events = events
        # Whether it is listening, and whether it has been told to watch a key. They join as a program's variables do.
        self._switches: dict[Key, Live] = {_LISTENING: False}
        self._switched: set[Key] = set()  # The keys that it watches for no other reason, on any path read so far.
        self._unfinished: list[Graph] = []
        self.aliases = AliasAnalysis()
        self.chosen: set[Key] = set()  # What it was told to watch. It also watches every loop's state, just in case.
        self.aliased: dict[Key, list[Value]] = {}  # What it watches as a possible alias of those values.
        self.operands: set[Value] = set()  # Of the nodes that it recorded, watched or not.

    def records(self, node: Node) -> Live:
        is_recorded = node.is_copy or self._switches[_LISTENING]
        if is_recorded is not False and node.op is not ops.stop_gradient:
            self.operands.update(node.inputs, *(graph.outputs for graph in node.subgraphs))
        return is_recorded

    def passed(self, mark: Graph | Node) -> None:
        for event in self._events.get(mark, ()):
            if isinstance(event, bool):
                self._switches[_LISTENING] = event
                continue
            if isinstance(key := key_of(event), Cell):
                self.access(key)
            if key not in self.watched or key in self._switched:
                self._switched.add(key)
                self._switches[key] = True
            self.watch(event)
            self.chosen.add(key)
            for value in self.aliases.may_alias(key) if isinstance(key, Value) else ():
                if value not in self.watched or value in self.aliased:
                    self.watch(GraphTensor(value))
                    self.aliased.setdefault(value, []).append(event._value)

    def _key(self, x: Any) -> Key | None:
        """The key for a use. What is watched in only some runs is used through a copy that only those runs record."""
        is_watched = self._switches.get(key_of(x), key_of(x) not in self._switched)
        if isinstance(is_watched, bool):
            return key_of(x) if is_watched else None
        with flags.before(*self.position):
            copy = apply(ops.identity, x._as_tensor())
        self.watch(copy)
        self.steps.append(Step(ops.identity, [x], {}, [copy], PASS_THROUGH, [key_of(x)], is_recorded=is_watched))
        return key_of(copy)

    def _regions(self, node: Node) -> list[Region]:
        for output in node.outputs:  # It is made after the watching began, so the steps say what it comes from.
            self.aliased.pop(output, None)
        before, regions, ends = self._switches, [], []
        for graph in node.subgraphs:
            self._switches = before.copy()
            regions.append(self._region(node, graph))
            ends.append(self._switches)
        home = regions[0].graph.parent
        assert home is not None
        lasting = [key for key in ends[0] | ends[-1] if not isinstance(key, Value) or home.sees(key)]
        changed = [key for key in lasting if any(end.get(key, False) is not before.get(key, False) for end in ends)]
        if node.op is ops.branch:
            after = {key: flags.out_of_branch(node, [end.get(key, False) for end in ends]) for key in changed}
        elif changed:  # Later iterations begin as the last one ended, so the body is read again.
            self._switches = before | {key: flags.into_loop(node, before.get(key, False)) for key in changed}
            regions = [self._region(node, regions[0].graph)]
            after = {key: flags.out_of_loop(node, self._switches[key]) for key in changed}
        self._switches = before | after if changed else before
        return regions

    def _region(self, node: Node, graph: Graph) -> Region:
        for value in graph.inputs:
            self.aliased.pop(value, None)
        return super()._region(node, graph)

    def enter_unfinished(self, graph: Graph) -> None:
        self._unfinished.append(graph)
        for value in graph.inputs:
            self.watch(GraphTensor(value))

    def check_reach(self, sources: Iterable[Key], before_targets: set[Key]) -> None:
        """Refuse a gradient that would have to go back through the earlier iterations of a loop that has not ended."""
        for graph in self._unfinished:
            outside = graph.parent
            assert outside is not None
            from_outside = any(not isinstance(key, Value) or outside.sees(key) for key in sources)
            if from_outside and not before_targets.isdisjoint(graph.inputs):
                raise tape_error(
                    "A gradient is asked for inside a loop that runs in the graph, on a tape opened outside it.",
                    "The target depends on earlier iterations, which the graph has not kept.",
                    "open the tape inside the loop, or ask for the gradient after the loop.",
                )
