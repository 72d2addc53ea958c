"""A gradient query: which of a tape's steps lie between the sources and the targets, and what the gradients are."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from autograph.runtime import ops
from autograph.runtime.graph import Value
from autograph.tracing import arrays, context, regions
from autograph.tracing.gradients import flags
from autograph.tracing.gradients.backward import Backward
from autograph.tracing.gradients.cotangents import Cotangent, Live, both, either
from autograph.tracing.gradients.custom import captured_state_in
from autograph.tracing.gradients.errors import tape_error
from autograph.tracing.gradients.history import Replay
from autograph.tracing.gradients.lists import Lists
from autograph.tracing.gradients.recording import Recording
from autograph.tracing.gradients.sources import Origins
from autograph.tracing.gradients.steps import Key, Paths, Step, is_inexact, key_of
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor, TensorLike


class GradientQuery:
    """Some targets and sources, and the steps between them. It can be answered for any weights of the targets."""

    def __init__(
        self,
        recording: Recording,
        targets: list[TensorLike],
        sources: list[TensorLike],
        zeros: bool,
        lists: Collection[Key] = (),
    ) -> None:
        """`lists` are those of the sources that hold the items of a list. Their gradients come with `uses`."""
        self._steps = list(recording.steps)  # A persistent tape may record the backward pass too.
        paths = Paths(self._steps)
        before = paths.before(key_of(target) for target in targets if is_inexact(target))
        origins = Origins(recording, paths, before)
        self.targets, self.sources, self.zeros = targets, [origins.original(source) for source in sources], zeros
        keys = {key for key in map(key_of, self.sources) if key in recording.watched}
        origins.check(keys, lists)
        self._shares: dict[Key, dict[Key, Live]] = {}
        self._followed: dict[Key, Live] = {}
        if isinstance(recording, Replay):
            recording.check_reach(keys, before)
            values = [key for key in map(key_of, self.sources) if key in keys and isinstance(key, Value)]
            self._shares = {value: _shares(value, recording, paths, before) for value in values}
            self._followed = _followed([value for value in values if value not in recording.chosen], recording, paths)
            for value in (value for value in values if value in recording.chosen):
                recording.aliases.require_all_known(value, recording.operands)
        self._keys = keys.union(*self._shares.values())
        self._relevant = before & paths.after(self._keys)
        for step, captured in captured_state_in(self._steps, self._relevant):
            captured.check(step.inputs)
        if not paths.before(recording.hidden).isdisjoint(keys):
            raise tape_error(
                "A source of this gradient is used by a py_function that a tf.function calls, and is not passed to it.",
                "Only `inp` has gradients there, and the Variables that the function could reach when it was traced.",
                "pass the tensor in `inp`, or create the Variable before the first call.",
            )
        self._listed = [key_of(source) in lists for source in sources]
        given = [*itertools.compress(map(key_of, self.sources), self._listed), *_lists_from_calls(self._steps)]
        self._lists = Lists(self._steps, given).partly_used(given)

    def answer(self, weights: Sequence[Any]) -> list[Cotangent | None]:
        backward = Backward(self._relevant, self._keys, self._lists)
        for target, weight in zip(self.targets, weights):
            if key_of(target) in self._relevant:
                seed = as_tensor(1 if weight is None else weight, target.dtype)
                backward.add(key_of(target), target, arrays.broadcast_like(seed, target))
        backward.run(self._steps)
        return [self._total(*each, backward.cotangents) for each in zip(self.sources, self._listed)]

    def _total(self, source: TensorLike, is_list: bool, found: dict[Key, Cotangent]) -> Cotangent | None:
        key = key_of(source)
        shares = {name: counts for name, counts in self._shares.get(key, {key: True}).items() if name in found}
        if not shares:
            return Cotangent(source) if self.zeros else None
        total = Cotangent.blank(source, with_uses=is_list)
        for name, counts in shares.items():
            term = found[name] if counts is True else _if(counts, found[name], source)
            total.add(term, both(counts, found[name].live))
        return total.only_if(self._followed.get(key, True))


def _lists_from_calls(steps: Sequence[Step]) -> Iterator[Key]:
    for step in steps:
        if step.inside:
            yield from (key_of(x) for x, value in zip(step.outputs, step.inside.results) if value in step.inside.lists)


def _followed(sources: list[Value], replay: Replay, paths: Paths) -> dict[Key, Live]:
    """For each source that was not itself watched, whether it comes from something that was, in this run."""
    followed = Followed(replay.steps, replay.chosen | replay.aliased.keys(), paths.before(sources))
    return {
        source: functools.reduce(either, [replay.aliases.same(source, each) for each in replay.aliased[source]])
        if source in replay.aliased
        else followed.of(source)
        for source in sources
    }


def _shares(source: Value, replay: Replay, paths: Paths, before_targets: set[Key]) -> dict[Key, Live]:
    """The values whose gradients add up to the source's, each with whether it counts in this run.

    Of those that are the same tensor, one that another leads to is left out: its gradient has flowed to that other.
    """
    others = [each for each in replay.aliases.may_alias(source) if each in before_targets and each in replay.watched]
    later = paths.after([source]) if others else set()
    same: dict[Value, Live] = {each: replay.aliases.same(source, each) for each in others if each not in later}
    shares: dict[Key, Live] = {}
    for value, is_same in {source: True, **same}.items():
        earlier = paths.before([value]) - {value} if same else set()
        shares[value] = functools.reduce(both, [~flag for each, flag in same.items() if each in earlier], is_same)
    return shares


def _if(counts: Live, cotangent: Cotangent, source: TensorLike) -> Tensor:
    """A gradient, or zeros. It takes a branch, since a tensor that is not the source may have another shape."""
    gradient, sides = cotangent.dense(), [regions.subgraph(), regions.subgraph()]
    with context.recording(sides[1]):
        zeros = Cotangent(source).dense()
    return regions.add_if(counts, sides[0], [gradient], sides[1], [zeros])[0]


class Followed:
    """Whether a tape followed a tensor in this run. In a graph it records whatever it follows in any run.

    This is a forward pass over the steps that give some `wanted` values, with a flag in place of each value.
    """

    def __init__(self, steps: Sequence[Step], watched: Collection[Key], wanted: Collection[Key]) -> None:
        self._watched, self._wanted = watched, wanted
        self._flags: dict[Key, Live] = {}
        self._run(steps)

    def of(self, key: Key | None) -> Live:
        """Whether the tape followed a value. One that no step gives was watched for its own sake."""
        return key is not None and (key in self._watched or self._flags.get(key, True))

    def _run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            results = {at: key for at, key in enumerate(map(key_of, step.outputs)) if key in self._wanted}
            if not results:
                continue
            if step.op is ops.loop:
                self._through_loop(step)
            elif step.node is not None:
                for region in step.regions:
                    self._run(region.steps)
                for position, key in results.items():
                    sides = [self.of(region.exits[position]) for region in step.regions]
                    self._flags[key] = flags.out_of_branch(step.node, sides)
            else:
                self._flags.update(dict.fromkeys(results.values(), self._through_op(step)))

    def _through_op(self, step: Step) -> Live:
        given, result = [self.of(key) for key in step.keys], key_of(step.output)
        if step.is_recorded is True and any(flag is True for flag in given):
            return True
        assert isinstance(result, Value) and result.graph is not None
        with flags.before(result.producer, result.graph):
            return both(step.is_recorded, functools.reduce(either, given))

    def _through_loop(self, step: Step) -> None:
        (region,), node = step.regions, step.node
        assert node is not None
        state = region.graph.inputs
        slots = [slot for slot in range(len(step.outputs)) if state[slot] in self._wanted]
        # What starts as followed is taken to stay so, until a pass over the body shows otherwise.
        certain = {slot for slot in slots if self.of(step.keys[1 + slot]) is True}
        while True:
            for slot in slots:
                self._flags[state[slot]] = slot in certain or flags.into_loop(node, self.of(step.keys[1 + slot]))
            self._run(region.steps)
            for slot in slots:
                last = slot in certain or flags.out_of_loop(node, self.of(region.exits[slot]))
                self._flags[key_of(step.outputs[slot])] = last
            kept = {slot for slot in certain if self.of(region.exits[slot]) is True}
            if kept == certain:
                return
            certain = kept
