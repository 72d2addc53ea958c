"""One question to a tape: which of its steps lie between the sources and the targets, and what the gradients are."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from runtime.graph import Value
from tracing import arrays, context, regions
from tracing.gradients.backward import Backward
from tracing.gradients.cotangents import Cotangent, Live, both, either
from tracing.gradients.followed import Followed
from tracing.gradients.history import Replay
from tracing.gradients.recording import Recording
from tracing.gradients.sources import Origins
from tracing.gradients.steps import Key, Paths, is_inexact, key_of
from tracing.operands import as_tensor
from tracing.tensor import Tensor, TensorLike


class Question:
    """Some targets and sources, and the steps between them. It can be answered for any weights of the targets."""

    def __init__(self, recording: Recording, targets: list[TensorLike], sources: list[TensorLike], zeros: bool) -> None:
        self._steps = list(recording.steps)  # A persistent tape may record the backward pass too.
        paths = Paths(self._steps)
        before = paths.before(key_of(target) for target in targets if is_inexact(target))
        self.origins = origins = Origins(recording, paths, before)
        self.targets, self.sources, self.zeros = targets, [origins.original(source) for source in sources], zeros
        keys = {key for key in map(key_of, self.sources) if key in recording.watched}
        origins.check(keys)
        self._shares: dict[Key, dict[Key, Live]] = {}
        self._followed: dict[Key, Live] = {}
        if isinstance(recording, Replay):
            recording.check_reach(keys, before)
            values = [key for key in map(key_of, self.sources) if key in keys and isinstance(key, Value)]
            self._shares = {value: _shares(value, recording, paths, before) for value in values}
            self._followed = _followed([value for value in values if value not in recording.chosen], recording, paths)
            for value in recording.chosen.intersection(values):
                recording.namesakes.require_all_known(value, recording.operands)
        self._keys = keys.union(*self._shares.values())
        self._relevant = before & paths.after(self._keys)

    def answer(self, weights: Sequence[Any]) -> list[Cotangent | None]:
        backward = Backward(self._relevant, self._keys)
        for target, weight in zip(self.targets, weights):
            if key_of(target) in self._relevant:
                seed = as_tensor(1 if weight is None else weight, target.dtype)
                backward.add(key_of(target), target, arrays.broadcast_like(seed, target))
        backward.run(self._steps)
        return [self._total(source, backward.cotangents) for source in self.sources]

    def _total(self, source: TensorLike, found: dict[Key, Cotangent]) -> Cotangent | None:
        key = key_of(source)
        shares = {name: counts for name, counts in self._shares.get(key, {key: True}).items() if name in found}
        if not shares:
            return Cotangent(source) if self.zeros else None
        total = Cotangent(source)
        for name, counts in shares.items():
            term = found[name] if counts is True else _if(counts, found[name], source)
            total.add(term, both(counts, found[name].live))
        return total.only_if(self._followed.get(key, True))


def _followed(sources: list[Value], replay: Replay, paths: Paths) -> dict[Key, Live]:
    """For each source that was not itself watched, whether it comes from something that was, in this run."""
    followed = Followed(replay.steps, replay.chosen | replay.twins.keys(), paths.before(sources))
    return {
        source: functools.reduce(either, [replay.namesakes.same(source, each) for each in replay.twins[source]])
        if source in replay.twins
        else followed.of(source)
        for source in sources
    }


def _shares(source: Value, replay: Replay, paths: Paths, before_targets: set[Key]) -> dict[Key, Live]:
    """The values whose gradients add up to the source's, each with whether it counts in this run.

    Of those that are the same tensor, one that another leads to is left out: its gradient has flowed to that other.
    """
    others = [each for each in replay.namesakes.of(source) if each in before_targets and each in replay.watched]
    later = paths.after([source]) if others else set()
    same: dict[Value, Live] = {each: replay.namesakes.same(source, each) for each in others if each not in later}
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
