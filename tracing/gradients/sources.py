"""Sources that came out of a call, a branch, a loop or a growing list.

In Python such a tensor is the very one that was computed in there, so its gradient includes its uses in there. In a
graph it is another value. The inner value takes the source's place where it can, and otherwise the source is refused.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from runtime.cells import Cell
from runtime.graph import Value
from tracing.context import is_tracing, state
from tracing.gradients.history import Replay
from tracing.gradients.namesakes import is_renaming
from tracing.gradients.recording import Recording
from tracing.gradients.steps import Key, Paths, Step, key_of
from tracing.staging.errors import UnstageableError, explain
from tracing.tensor import GraphTensor, TensorLike


class Origins:
    """Where the sources of one question were computed."""

    def __init__(self, recording: Recording, paths: Paths, before_targets: set[Key]) -> None:
        self._recording, self._paths, self._before = recording, paths, before_targets
        self._handovers = state.trace.handovers if state.trace else set()

    @functools.cached_property
    def _followed(self) -> set[Key]:
        """What the tape would have followed in undecorated code."""
        assert isinstance(self._recording, Replay)
        return self._paths.after([*self._recording.chosen, *(x for x in self._recording.watched if type(x) is Cell)])

    def original(self, source: TensorLike) -> TensorLike:
        """The value that an inlined function returned, or that a tensor had before `set_shape`."""
        while isinstance(source, GraphTensor) and (node := source._value.producer) and is_renaming(node):
            if node.inputs[0] not in self._followed:
                break
            source = GraphTensor(node.inputs[0])
        return source

    def check(self, sources: set[Key]) -> None:
        """Refuse a source if the targets depend on the tensor that it stands for in a way that bypasses it."""
        for step in self._recording.steps:
            if step.regions or step.inside:
                for position, output in enumerate(step.outputs):
                    if key_of(output) in sources and any(self._bypasses(step, position)):
                        raise _refusal("a branch or loop that a tensor controls" if step.regions else "a tf.function")
        for key in sources - self._before:
            is_item = isinstance(key, Value) and key.producer in self._handovers
            if is_item and key in self._followed and not self._paths.before([key]).isdisjoint(self._before):
                raise _refusal("a list whose length or index depends on a tensor")

    def check_list(self, items: Key) -> None:
        """Refuse a growing list as a source if the targets also depend on its items by their other names."""
        on_the_way = {items}
        for key in (pending := [items]):
            node = key.producer if isinstance(key, Value) else None
            if isinstance(key, Value) and (node is None or node in self._handovers or node.subgraphs):
                pending += self._paths.just_before(key) - on_the_way
                on_the_way |= self._paths.just_before(key)
        for key in (on_the_way - {items}) & self._followed:
            if not self._before.isdisjoint(self._paths.just_after(key) - on_the_way):
                raise _refusal("a list whose length or index depends on a tensor")

    def _bypasses(self, step: Step, position: int) -> Iterator[bool]:
        for paths, results in self._insides(step):
            inner = results[position]
            is_outer = isinstance(inner, Value) and step.regions and state.graph and state.graph.sees(inner)
            if isinstance(inner, Value) and inner.producer is not None and not is_outer:
                reached = paths.after([inner])
                others = (output for output, result in zip(step.outputs, results) if result in reached)
                used = any(x is not step.outputs[position] and key_of(x) in self._before for x in others)
                yield used and (not step.regions or inner in self._followed)

    @staticmethod
    def _insides(step: Step) -> Iterator[tuple[Paths, Sequence[Key | None]]]:
        if step.inside:
            yield step.inside
        for region in step.regions:
            yield Paths(region.steps), region.exits


def _refusal(where: str) -> Exception:
    """In a trace the function can still run in Python. Outside one, it has run already."""
    return (UnstageableError if is_tracing() else NotImplementedError)(
        explain(
            f"A source of this gradient comes out of {where}.",
            "The target depends on how it was used before that, when the graph knew it by another name.",
            "compute the target from the source afterwards, or add a watched tensor of zeros to the source where it "
            "is computed, and ask for the gradient of that.",
        )
    )
