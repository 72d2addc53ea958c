"""The gradient of an If is an If, and that of a While is a While that counts the iterations back down."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Graph, Value
from autograph.tracing import arrays, regions
from autograph.tracing.context import recording
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.cotangents import Cotangent, chosen, either, rows_patch, settled
from autograph.tracing.gradients.residuals import BranchResiduals, dependents
from autograph.tracing.gradients.stacks import LoopResiduals
from autograph.tracing.gradients.steps import Key, Region, Step, key_of, owner_of
from autograph.tracing.gradients.surgery import adopted
from autograph.tracing.rows import Rows
from autograph.tracing.tensor import Tensor, TensorLike

if TYPE_CHECKING:
    from autograph.tracing.gradients.backward import Backward


@dataclasses.dataclass
class Carrier:
    """How one gradient crosses the boundary of a subgraph: whole or as rows, its `uses`, and whether it is live."""

    key: Key
    flagged: bool
    as_rows: bool = False
    with_uses: bool = False

    @property
    def primal(self) -> TensorLike:
        return owner_of(self.key)

    def pack(self, cotangent: Cotangent) -> list[Tensor]:
        tensors = self._appended(cotangent) if self.as_rows else [cotangent.dense()]
        if self.with_uses and (uses := cotangent.having_uses().uses):
            tensors.append(uses.dense())
        return [*tensors, arrays.cast(cotangent.live, dtypes.bool)] if self.flagged else tensors

    def unpack(self, tensors: Iterator[Tensor]) -> Cotangent:
        result = Cotangent(self.primal)
        result.add(rows_patch(next(tensors), next(tensors)) if self.as_rows else next(tensors))
        result.uses = Cotangent(self.primal, next(tensors)) if self.with_uses else None
        result.live = settled(next(tensors)) if self.flagged else True
        return result

    def placeholders(self) -> list[Tensor]:
        dtype, shape = self.primal.dtype, self.primal._shape
        types = [(dtype, (None, *(shape or ())[1:])), (dtypes.int64, (None,))] if self.as_rows else [(dtype, shape)]
        types += [(dtype, shape)] * self.with_uses + [(dtypes.bool, ())] * self.flagged
        return [regions.placeholder(*type_) for type_ in types]

    def withdraw(self, outer: Cotangent) -> Cotangent:
        """Take the sum so far into the subgraph, which can then add a row in place and need not make zeros."""
        taken = Cotangent(self.primal, uses=outer.uses and self.withdraw(outer.uses))
        if not self.as_rows:
            taken.whole, outer.whole = outer.whole, None
        elif outer.is_rows:
            taken.patches, outer.patches = outer.patches, []
        return taken

    def _appended(self, cotangent: Cotangent) -> list[Tensor]:
        item_shape = (self.primal._shape or ())[1:]
        if cotangent.whole is None and all(patch.is_rows for patch in cotangent.patches):
            pairs = [patch.flat_rows() for patch in cotangent.patches]
        else:  # A rule of the user's made it dense after all.
            pairs = [(cotangent.dense(), arrays.arange(arrays.dimension(self.primal, 0)))]
        stacks = [Rows.blank(self.primal.dtype, item_shape), Rows.blank(dtypes.int64, ())]
        for number, (values, positions) in enumerate(pairs):
            items = Rows(arrays.ensure_shape(values, (None, *item_shape))), Rows(arrays.integers(positions))
            stacks = [stack.extend(more) if number else more for stack, more in zip(stacks, items)]
        return [stack.data for stack in stacks]


def _outer_carriers(backward: Backward, step: Step) -> list[Carrier]:
    """One for each tensor or Variable from outside whose gradient the subgraphs add to."""
    home = step.regions[0].graph.parent
    assert home is not None
    used = [start for start, end in step.inner_edges() if start in backward.relevant and end in backward.relevant]
    carriers = []
    for key in dict.fromkeys(used):
        if isinstance(key, Cell) or (isinstance(key, Value) and home.sees(key)):
            flagged = backward.of(key, owner_of(key)).live is not True
            as_rows = is_table(key) and _only_gathered(step, {key}, backward)
            carriers.append(Carrier(key, flagged, as_rows, with_uses=key in backward.lists))
    return carriers


def is_table(key: Key) -> bool:
    """Whether it is a Variable, or the value of one, whose gradient can be carried as rows."""
    while isinstance(key, Value) and key.producer is not None and key.producer.op is ops.identity:
        key = key.producer.inputs[0] if key.producer.inputs[0].shape == key.shape else None
    if isinstance(key, Value) and key.producer is not None and key.producer.op is ops.read_variable:
        key = key.producer.attrs["cell"]
    return isinstance(key, Cell) and bool(key.shape) and shapes.is_static(key.shape)


def _only_gathered(step: Step, names: set[Key], backward: Backward) -> bool:
    """Whether all that a step does with a Variable is to look up rows. Its reads are added to `names`."""
    if step.regions:
        inner = all(_only_gathered(each, names, backward) for region in step.regions for each in region.steps)
        return inner and names.isdisjoint([*step.keys, *(key for region in step.regions for key in region.exits)])
    if names.isdisjoint(step.keys) or not any(key_of(output) in backward.relevant for output in step.outputs):
        return True
    if step.op is ops.read_variable or step.op is ops.identity:
        names.add(key_of(step.output))
        return True
    return step.op is ops.gather and step.attrs["axis"] == 0 and len(step.inputs) == 2 and step.output._rank is not None


def _seed(inner: Backward, region: Region, upstreams: Sequence[Cotangent | None]) -> None:
    for key, upstream in zip(region.exits, upstreams):
        if key is not None:
            inner.add(key, owner_of(key), upstream)


def through_branch(backward: Backward, step: Step, upstreams: list[Cotangent | None]) -> None:
    """Add the gradient of an If: another If on the same test, with a backward pass on each side."""
    assert step.node is not None
    carriers = _outer_carriers(backward, step)
    bases = [carrier.withdraw(backward.cotangents[carrier.key]) for carrier in carriers]
    graphs, sums = [], []
    for region in step.regions:
        inner = backward.inside(dependents(region.graph, backward.costly), in_loop=False)
        graphs.append(Graph(parent=region.graph))
        with adopted(region.graph), recording(graphs[-1]):
            for carrier, base in zip(carriers, bases):
                inner.add(carrier.key, carrier.primal, base)
            _seed(inner, region, upstreams)
            inner.run(region.steps)
        sums.append([inner.cotangents[carrier.key] for carrier in carriers])
    for carrier, *sides in zip(carriers, *sums):
        carrier.flagged &= any(side.live is not True for side in sides)
    for region, graph, results in zip(step.regions, graphs, sums):
        with adopted(region.graph), recording(graph):
            regions.set_outputs(graph, _packed(carriers, results))
        BranchResiduals(step.node, region.graph, backward.costly, backward.in_loop).detach(graph)
    outputs = iter(apply(ops.branch, step.inputs[0], then=graphs[0], otherwise=graphs[1]))
    for carrier, *sides in zip(carriers, *sums):
        result = carrier.unpack(outputs)
        if all(isinstance(side.live, bool) for side in sides):  # Gradients that share a flag need only one test of it.
            result.live = chosen(step.inputs[0], sides[0].live, sides[1].live)
        backward.add(carrier.key, carrier.primal, result)


def through_loop(backward: Backward, step: Step, upstreams: list[Cotangent | None]) -> None:
    """Add the gradient of a While: another While, which undoes the iterations from the last to the first."""
    assert step.node is not None
    (region,) = step.regions
    state = region.graph.inputs[: len(upstreams)]
    slots = [slot for slot, value in enumerate(state) if value in backward.relevant]
    certain = _always_live(region, upstreams, backward.lists)
    own = [Carrier(state[slot], slot not in certain, with_uses=state[slot] in backward.lists) for slot in slots]
    outer = _outer_carriers(backward, step)
    carriers = own + outer
    starts = [upstreams[slot] or Cotangent(step.outputs[slot]) for slot in slots]
    starts += [carrier.withdraw(backward.cotangents[carrier.key]) for carrier in outer]
    initial = _packed(carriers, starts)

    residuals = LoopResiduals(step.node, backward.costly)
    inner = backward.inside(dependents(region.graph, {*residuals.changing, *backward.costly}), in_loop=True)
    graph = Graph(parent=region.graph)
    with adopted(region.graph), recording(graph):
        iteration = regions.placeholder(dtypes.int64, ())
        carried = [carrier.unpack(iter(carrier.placeholders())) for carrier in carriers]
        for carrier, cotangent in zip(outer, carried[len(own) :]):
            inner.add(carrier.key, carrier.primal, cotangent)
        by_slot = dict(zip(slots, carried))
        _seed(inner, region, [by_slot.get(slot) for slot in range(len(state))])
        inner.run(region.steps)
        ends = [inner.of(carrier.key, carrier.primal) for carrier in carriers]
        regions.set_outputs(graph, [iteration > 0, iteration - 1, *_packed(carriers, ends)])
    residuals.detach(graph)

    outputs = iter(apply(ops.loop, residuals.iterations > 0, residuals.iterations - 1, *initial, body=graph)[1:])
    entries = [(step.keys[1 + slot], step.inputs[1 + slot]) for slot in slots]
    entries += [(carrier.key, carrier.primal) for carrier in outer]
    for (key, primal), carrier, start, end in zip(entries, carriers, starts, ends):
        result = carrier.unpack(outputs)
        if end.live is True:
            result.live = either(start.live, residuals.has_run)
        backward.add(key, primal, result)


def _packed(carriers: Sequence[Carrier], cotangents: Sequence[Cotangent]) -> list[Tensor]:
    return [tensor for carrier, cotangent in zip(carriers, cotangents) for tensor in carrier.pack(cotangent)]


def _always_live(region: Region, upstreams: Sequence[Cotangent | None], lists: Collection[Key]) -> set[int]:
    """The places in a loop's state whose gradients are live in every iteration, and so need neither flags nor masks."""
    slots = {slot for slot, upstream in enumerate(upstreams) if upstream and upstream.live is True}
    while True:
        reached = _surely_reached(region, slots, lists)
        kept = {slot for slot in slots if (x := region.graph.inputs[slot]) in reached and x not in lists}
        if kept == slots:
            return slots
        slots = kept


def _surely_reached(region: Region, exits: set[int], lists: Collection[Key]) -> set[Key | None]:
    """What some of a region's results depend on, whichever way its branches go."""
    reached = {region.exits[position] for position in exits}
    for step in reversed(region.steps):
        live = {at for at, key in enumerate(map(key_of, step.outputs)) if key in reached and key not in lists}
        if live and step.op is ops.branch:
            reached |= set.intersection(*[_surely_reached(side, live, lists) for side in step.regions])
        elif live and step.op is not ops.loop and step.is_recorded is True and not _may_give_none(step):
            reached.update(step.keys)
    return reached


def _may_give_none(step: Step) -> bool:
    return "gradient" in step.attrs and step.attrs["gradient"].is_optional
