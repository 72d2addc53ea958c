"""Whether a tape followed a tensor in this run. In a graph it records whatever it follows in any run."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

from autograph.runtime import ops
from autograph.runtime.graph import Value
from autograph.tracing.gradients import flags
from autograph.tracing.gradients.cotangents import Live, both, either
from autograph.tracing.gradients.steps import Key, Step, key_of


class Followed:
    """A forward pass over the steps that give some `wanted` values, with a flag in place of each value."""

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
