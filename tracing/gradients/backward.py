"""The backward pass: steps in reverse order, each turning the gradients of its outputs into those of its inputs."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from autograph.runtime import ops
from autograph.runtime.graph import Value
from autograph.runtime.numerics import InGradient
from autograph.tracing import context, regions
from autograph.tracing.gradients import control
from autograph.tracing.gradients.cotangents import Cotangent, Live, either
from autograph.tracing.gradients.recomputation import Block, blocks_around, recomputing
from autograph.tracing.gradients.rules.registry import PASS_THROUGH, RULES
from autograph.tracing.gradients.steps import Key, Step, key_of
from autograph.tracing.tensor import TensorLike


@dataclasses.dataclass
class Backward:
    """The pass over one graph, or over the steps that ran eagerly."""

    relevant: Collection[Key]  # Whatever lies on a path from a source to a target.
    sources: Collection[Key] = ()  # Their gradients are kept, even if steps made them.
    lists: Collection[Key] = ()  # Their gradients have `uses`.
    costly: frozenset[Value] = frozenset()  # Values that would have to be copied to last until the backward pass.
    in_loop: bool = False
    cotangents: dict[Key, Cotangent] = dataclasses.field(default_factory=dict)

    def inside(self, costly: Collection[Value], in_loop: bool) -> Backward:
        """A pass over a subgraph."""
        return Backward(self.relevant, (), self.lists, self.costly.union(costly), self.in_loop or in_loop)

    def of(self, key: Key, primal: TensorLike) -> Cotangent:
        if key not in self.cotangents:
            self.cotangents[key] = Cotangent.blank(primal, with_uses=key in self.lists)
        return self.cotangents[key]

    def add(self, key: Key | None, primal: TensorLike, term: Any, live: Live = True) -> None:
        if term is not None and key in self.relevant:
            self.of(key, primal).add(term, live)

    def run(self, steps: Sequence[Step]) -> None:
        if context.is_tracing() and (blocks := blocks_around(steps)):
            self._run_blocks(steps, blocks)
        else:
            self._run_steps(steps)

    def _run_blocks(self, steps: Sequence[Step], blocks: Mapping[Step, list[Block]], depth: int = 0) -> None:
        """Run steps that share their outer blocks, to some depth."""
        groups = itertools.groupby(steps, lambda step: blocks.get(step, [])[depth : depth + 1])
        for block, inside in reversed([(block, list(inside)) for block, inside in groups]):
            if not block:
                self._run_steps(inside)
                continue
            with recomputing(*block):
                self._run_blocks(inside, blocks, depth + 1)

    def _run_steps(self, steps: Sequence[Step]) -> None:
        for step in reversed(steps):
            upstreams = [self._take(key_of(output)) for output in step.outputs]
            if not any(upstreams):
                continue
            if step.location is None and not context.is_tracing():
                self._differentiate(step, upstreams)
            else:
                line = step.location if step.regions else InGradient.of(step.op, step.location)
                with context.changed(location=line or context.state.location, fast_math=_is_fast(step)):
                    self._differentiate(step, upstreams)

    def _take(self, key: Key) -> Cotangent | None:
        found = self.cotangents.get(key) if key in self.sources else self.cotangents.pop(key, None)
        return found if found is None or context.is_tracing() or found.live else None

    def _differentiate(self, step: Step, upstreams: list[Cotangent | None]) -> None:
        if step.rule is None:
            (control.through_loop if step.op is ops.loop else control.through_branch)(self, step, upstreams)
            return
        step.wanted = [key in self.relevant for key in step.keys]
        if not any(step.wanted):
            return
        if step.is_recorded is not True:
            upstreams = [upstream and upstream.only_if(step.is_recorded) for upstream in upstreams]
        if step.rule is PASS_THROUGH:
            self.add(step.keys[0], step.inputs[0], upstreams[0])
            return
        if (upstream := upstreams[0]) and step.rule is RULES[ops.reshape] and _stays_sparse(step, upstream):
            self.add(step.keys[0], step.inputs[0], upstream.before_reshaping(step.inputs[0]))
            return
        live = functools.reduce(either, [upstream.live for upstream in upstreams if upstream])
        if step.inside:
            step.upstream_uses = [each.uses.dense() if each and each.uses else None for each in upstreams]
        with _speculating(True if step.rule.linear else live):
            terms = step.rule.function(step, *[upstream.dense() if upstream else None for upstream in upstreams])
        if step.is_move and self.lists and any(key in self.lists for key in (key_of(step.output), *step.keys)):
            terms = _with_uses(step, upstreams[0], terms)
        for key, primal, term in zip(step.keys, step.inputs, terms):
            if live is not True and not step.rule.linear and term is not None and key in self.relevant:
                term = _wrapped(term, primal).masked(live)
            self.add(key, primal, term, live)


@contextlib.contextmanager
def _speculating(live: Live) -> Iterator[None]:
    """In the runs in which a gradient is not live, what a rule makes of it is masked, and may well be NaN."""
    if isinstance(live, bool) or not context.is_tracing():
        yield
        return
    regions.note(ops.SPECULATION_START, is_unused := ~live)
    yield
    regions.note(ops.SPECULATION_END, is_unused)


def _stays_sparse(step: Step, upstream: Cotangent) -> bool:
    """Whether a reshape's gradient has patches whose positions the run decides. Others are better joined at once."""
    is_plain = step.op is ops.reshape and context.is_tracing() and upstream.uses is None and not step.is_move
    return is_plain and bool(upstream.patches) and all(patch.indices for patch in upstream.patches)


def _wrapped(term: Any, primal: TensorLike) -> Cotangent:
    if isinstance(term, Cotangent):
        return term
    result = Cotangent(primal)
    result.add(term)
    return result


def _with_uses(step: Step, upstream: Cotangent | None, terms: Sequence[Any]) -> list[Cotangent | None]:
    """The gradients of a step's inputs, each with what the same rule makes of the `uses` of its result."""
    uses = upstream and upstream.having_uses().uses
    assert step.rule is not None and uses is not None
    return [
        None if term is None else dataclasses.replace(_wrapped(term, x), uses=_wrapped(moved, x))
        for x, term, moved in zip(step.inputs, terms, step.rule.function(step, uses.dense()))
    ]


def _is_fast(step: Step) -> bool:
    """Whether the op was traced under `fast_math`, whichever function now takes its gradient."""
    result = key_of(step.output)
    return isinstance(result, Value) and result.producer is not None and result.producer.fast_math
