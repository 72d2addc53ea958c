"""Sources that came out of a call, a branch, a loop or a dynamic list.

In Python such a tensor is the very one that was computed in there, so its gradient includes its uses in there. In a
graph it is another value. The inner value takes the source's place where it can, and otherwise the source is refused.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Sequence

from autograph.runtime.cells import Cell
from autograph.runtime.graph import Node, Value
from autograph.tracing.context import is_tracing, state
from autograph.tracing.gradients.aliases import is_renaming
from autograph.tracing.gradients.errors import tape_error
from autograph.tracing.gradients.history import Replay
from autograph.tracing.gradients.recording import Recording
from autograph.tracing.gradients.steps import Key, Paths, Step, key_of
from autograph.tracing.tensor import GraphTensor, TensorLike


class Origins:
    """Finds where the sources of one query were computed."""

    def __init__(self, recording: Recording, paths: Paths, before_targets: set[Key]) -> None:
        self._recording, self._paths, self._before = recording, paths, before_targets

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

    def check(self, sources: set[Key], lists: Collection[Key]) -> None:
        """Refuse a source if the targets depend on the tensor that it stands for in a way that bypasses it."""
        fetched = {*lists, *(x for x in sources if isinstance(x, Value) and x.producer and _is_fetch(x.producer))}
        for step in self._recording.steps:
            if step.regions or step.inside:
                for position, output in enumerate(step.outputs):
                    if key_of(output) in sources and any(self._bypasses(step, position)):
                        raise _staging_error(
                            "a branch or loop that a tensor controls" if step.regions else "a tf.function"
                        )
            elif step.is_copy and not is_tracing() and key_of(step.output) in sources:
                fetched.add(key_of(step.output))
        for key in fetched:
            if isinstance(key, Value):
                is_used = not self._before.isdisjoint(_other_uses(key, self._paths, self._followed))
            else:
                is_used = any(self._used_in_a_call(key))
            if is_used:
                raise _staging_error("a list whose length or index depends on a tensor")

    def _used_in_a_call(self, item: Key) -> Iterator[bool]:
        """For an item of a list that a call gave, whether the targets depend on how the call used its items."""
        holders = Paths(step for step in self._recording.steps if step.is_copy).before([item])
        for step in self._recording.steps:
            if step.inside:
                paths, results = step.inside.paths, dict(zip(map(key_of, step.outputs), step.inside.results))
                used = paths.before(value for key, value in results.items() if key in self._before)
                for key in holders.intersection(results):
                    yield not used.isdisjoint(_other_uses(results[key], paths, used))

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
            yield step.inside.paths, step.inside.results
        for region in step.regions:
            yield Paths(region.steps), region.exits


def _is_fetch(node: Node) -> bool:
    return node.is_copy and not is_renaming(node)


def _other_uses(items: Value, paths: Paths, followed: set[Key]) -> set[Key]:
    """What is made of a list's items, on their way into it and out of it, apart from `items`."""
    on_the_way: set[Key] = {items}
    for key in (pending := [*on_the_way]):
        node = key.producer if isinstance(key, Value) else None
        if isinstance(key, Value) and (node is None or node.is_copy or node.subgraphs):
            pending += paths.just_before(key) - on_the_way
            on_the_way |= paths.just_before(key)
    return {each for key in (on_the_way - {items}) & followed for each in paths.just_after(key)} - on_the_way


def _staging_error(where: str) -> Exception:
    return tape_error(
        f"A source of this gradient comes out of {where}.",
        "The target depends on how it was used before that, when the graph knew it by another name.",
        "compute the target from the source afterwards, or add a watched tensor of zeros to the source where it "
        "is computed, and ask for the gradient of that.",
    )
