"""Loops whose test only the GPU has. Waiting for it on each iteration would take longer than most iterations do.

So the loop keeps all its scalars on the GPU, and its kernels do nothing once it has ended. The host launches iterations
ahead, and waits only between batches of them. Every iteration is then the same launches, so once there have been enough
to repay it, a few are captured as a CUDA graph, which is replayed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from autograph.runtime import cancellation
from autograph.runtime.loops.scalar import Expression

if TYPE_CHECKING:
    from autograph.runtime.cuda.kernels import Kernel
    from autograph.runtime.cuda.running import Run
    from autograph.runtime.cuda.steps import Step

_LAUNCHES_IN_A_GRAPH = 16
_FEWEST_AHEAD = 4  # Iterations in a batch that is worth a graph.
_MOST_AHEAD = 64  # Ctrl-C waits for a batch.


class Loop:
    """The step for such a loop. Its body sets the register `going`, and counts its iterations in `done`."""

    def __init__(
        self,
        going: Expression,
        done: Expression,
        body: list[Step],
        kernels: Sequence[Kernel],
        swaps: Sequence[tuple[int, int]],
    ) -> None:
        self._going, self._done, self._body, self._swaps = going, done, body, swaps
        self._outputs = {x for kernel in kernels for x in kernel.outputs}
        self._can_fail = any(kernel.can_fail for kernel in kernels)
        period = _period(swaps)  # A graph's addresses are fixed, so it must leave the memory in the slots it was in.
        self._in_a_graph = period * math.ceil(_LAUNCHES_IN_A_GRAPH / len(kernels) / period)

    def __call__(self, run: Run) -> None:
        launched, graph = 0, None
        while run.values[self._going]:
            cancellation.check()
            ahead = min(max(launched // 2, 1), max(_MOST_AHEAD, self._in_a_graph))
            if ahead < max(self._in_a_graph, _FEWEST_AHEAD):
                run.perform(self._body * ahead)
            else:
                graph = graph or self._capture(run)
                ahead -= ahead % self._in_a_graph
                for _ in range(ahead // self._in_a_graph):
                    run.module.replay(graph)
                run.expect(self._outputs, self._can_fail)
            launched += ahead
        for _ in range(launched - run.values[self._done]):
            _exchange(run.slots, self._swaps[::-1])

    def _capture(self, run: Run) -> Any:
        run.expect(self._outputs, self._can_fail)  # Or the launches would be given the host's copies, as constants.
        while True:
            before = list(run.slots)
            launches = run.record(self._body * self._in_a_graph)
            if run.slots == before:  # Otherwise some memory has grown, and earlier launches have its old address.
                return run.module.capture(launches)


def _exchange(items: list[Any], swaps: Sequence[tuple[int, int]]) -> None:
    for first, second in swaps:
        items[first], items[second] = items[second], items[first]


def _period(swaps: Sequence[tuple[int, int]]) -> int:
    """After how many iterations the swaps have put everything back."""
    start = list(range(1 + max(map(max, swaps), default=0)))
    places, count = list(start), 0
    while not count or places != start:
        _exchange(places, swaps)
        count += 1
    return count
