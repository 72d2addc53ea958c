"""Cotangents: gradients that are being summed.

One stays sparse for as long as it can, and knows if anything reached it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.devices import placement_active
from autograph.runtime.errors import Location
from autograph.runtime.ops.indexing import resolve
from autograph.tracing import arrays
from autograph.tracing.context import blaming, is_tracing, state
from autograph.tracing.dispatch import apply, static_value
from autograph.tracing.gradients.steps import Rule, Step
from autograph.tracing.tensor import EagerTensor, GraphTensor, Tensor, TensorLike

# Whether the run took a path from a tensor to the target: True, False, or a bool scalar if only the run can tell.
# A gradient that is not live is zeros, but must not be multiplied by anything: 0 * inf would leak a NaN.
Live = Any


def either(first: Live, second: Live) -> Live:
    if first is True or second is False or first is second:
        return first
    return second if second is True or first is False else first | second


def both(first: Live, second: Live) -> Live:
    if first is False or second is True or first is second:
        return first
    return second if second is False or first is True else first & second


def chosen(test: Tensor, then: Live, otherwise: Live) -> Live:
    """`then if test else otherwise`."""
    return then if then is otherwise else either(both(test, then), both(~test, otherwise))


def masked(x: Tensor, live: Live) -> Tensor:
    """`x`, or zeros if it is not live."""
    if live is True:
        return x
    # StopGradient does nothing to a bool. It tells a later backward pass that this is a mask, and not a user's `where`.
    return apply(ops.select, apply(ops.stop_gradient, arrays.cast(live, dtypes.bool)), x, arrays.zero(x.dtype))


def is_mask(condition: Tensor) -> bool:
    producer = condition._value.producer if isinstance(condition, GraphTensor) else None
    return producer is not None and producer.op is ops.stop_gradient and condition._shape == ()


class Patch(NamedTuple):
    """A gradient that is zero but for the elements that a slice or a gather read."""

    update: ops.Update
    values: Tensor
    indices: Sequence[Tensor]
    attrs: dict[str, Any]
    sizes: Tensor | None = None  # If the elements were read from a reshaped tensor, its shape.
    location: Location | None = None  # The line that read them. The patch is applied later, under another.

    @property
    def is_rows(self) -> bool:
        """Whether IndexedSlices can hold it."""
        ranked = self.values._shape is not None and all(index._shape is not None for index in self.indices)
        return (
            self.sizes is None
            and self.update is ops.scatter
            and len(self.indices) == 1
            and self.attrs["axis"] == 0
            and ranked
        )

    def read(self, x: Tensor) -> Tensor:
        return apply(ops.gather if self.update is ops.scatter else ops.strided_slice, x, *self.indices, **self.attrs)

    def written(self, x: Tensor, combine: str) -> Tensor:
        with blaming(self.location):
            seen = x if self.sizes is None else apply(ops.reshape, x, self.sizes)
            updated = apply(self.update, seen, self.values, *self.indices, **self.attrs, combine=combine)
            return updated if self.sizes is None else apply(ops.reshape, updated, arrays.shape(x))

    def flat_rows(self) -> tuple[Tensor, Tensor]:
        """The rows and a vector of their positions."""
        (positions,), rank = self.indices, arrays.rank(self.indices[0], "a gather")
        if rank == 1:
            return self.values, positions
        count = arrays.size(positions)
        sizes = arrays.dimensions(self.values)[rank:]
        return arrays.reshape(self.values, [count, *sizes]), arrays.reshape(positions, [count])


def rows_patch(values: Tensor, positions: Tensor) -> Patch:
    return Patch(ops.scatter, values, [positions], {"axis": 0})


@dataclasses.dataclass(eq=False)
class Cotangent:
    """The gradient of `primal` so far: the sum of `whole`, if there is one, and of the patches."""

    primal: TensorLike
    whole: Tensor | None = None
    patches: list[Patch] = dataclasses.field(default_factory=list)
    live: Live = False
    uses: Cotangent | None = None  # For the items of a list, nonzero at those that are live. See `lists`.

    @classmethod
    def blank(cls, primal: TensorLike, with_uses: bool) -> Cotangent:
        return cls(primal, uses=cls(primal) if with_uses else None)

    def add(self, term: Tensor | Patch | Cotangent, live: Live = True) -> None:
        uses = None
        if isinstance(term, Cotangent):
            self.patches += term.patches
            live, whole, uses = both(live, term.live), term.whole, term.uses
        elif isinstance(term, Patch):
            self.patches.append(term._replace(location=term.location or state.location))
            whole = None
        else:
            whole = term
        if whole is not None:
            whole = self._fitted(whole)
            self.whole = whole if self.whole is None else self.whole + whole
        if self.uses is not None and (uses or live is not False):
            self.uses.add(uses or arrays.broadcast_like(arrays.cast(live, self.primal.dtype), self.primal))
        elif uses is not None and self.live is not True:
            live = both(live, is_used(uses.dense()))
        self.live = either(self.live, live)

    def before_reshaping(self, primal: TensorLike) -> Cotangent:
        """The gradient of what was reshaped. Its patches stay sparse, or a loop over elements would be quadratic."""
        whole = None if self.whole is None else apply(ops.reshape, self.whole, arrays.shape(primal))
        sizes = arrays.shape(self.primal)
        patches = [patch._replace(sizes=sizes) if patch.sizes is None else patch for patch in self.patches]
        return Cotangent(primal, whole, patches, self.live)

    def having_uses(self) -> Cotangent:
        """The same gradient, with `uses`."""
        result = Cotangent.blank(self.primal, with_uses=True)
        result.add(self)
        return result

    def masked(self, live: Live) -> Cotangent:
        patches = [patch._replace(values=masked(patch.values, live)) for patch in self.patches]
        whole = None if self.whole is None else masked(self.whole, live)
        return Cotangent(self.primal, whole, patches, self.live, self.uses and self.uses.masked(live))

    def only_if(self, holds: Live) -> Cotangent:
        """This gradient in the runs in which a condition holds, and none in the others."""
        return dataclasses.replace(self.masked(holds), live=both(self.live, holds))

    @property
    def is_rows(self) -> bool:
        return self.whole is None and bool(self.patches) and all(patch.is_rows for patch in self.patches)

    def rows(self) -> tuple[Tensor, Tensor]:
        """For one that `is_rows`, the values and indices of IndexedSlices."""
        values, positions = zip(*[patch.flat_rows() for patch in self.patches])
        return (values[0], positions[0]) if len(values) == 1 else (arrays.concat(values), arrays.concat(positions))

    def dense(self) -> Tensor:
        if self.patches:
            with blaming(self.patches[-1].location):
                if (joined := _tiled(self.patches, self.primal, gaps=self.whole is None)) is not None:
                    self.whole = joined if self.whole is None else self.whole + joined
                else:
                    self.whole = self._fitted(
                        _patched(self._zeros() if self.whole is None else self.whole, self.patches)
                    )
            self.patches = []
        elif self.whole is None:
            self.whole = self._zeros()
        return self.whole

    def _zeros(self) -> Tensor:
        return self._fitted(arrays.zeros(arrays.shape(self.primal), self.primal.dtype))

    def _fitted(self, x: Tensor) -> Tensor:
        """As much is known of a gradient's shape as of its tensor's, so that it can be a loop's state."""
        known = self.primal._shape
        return x if x._shape == known else arrays.ensure_shape(x, known)


def is_used(uses: Tensor) -> Tensor:
    """Whether an item is live, from its part of `uses`. One with no elements counts as that."""
    found = arrays.reduce(ops.reduce_any, uses != 0)
    return found if shapes.size(uses._shape) else found | (arrays.size(uses) == 0)


def _patched(whole: Tensor, patches: list[Patch]) -> Tensor:
    if is_tracing() or placement_active:
        for patch in patches:
            whole = patch.written(whole, "add")
        return whole
    # One copy for all of them. A copy each would make the gradient of `for x in xs` quadratic.
    array = whole._array.copy()
    for update, values, indices, attrs, *_ in patches:
        update.change(array, values._array, *[index._array for index in indices], **attrs, combine="add")
    result = EagerTensor(array)
    rule = Rule(lambda step, upstream: [upstream, *[patch.read(upstream) for patch in patches]], linear=True)
    step = Step(ops.scatter, [whole, *[patch.values for patch in patches]], {}, [result], rule)
    for tape in state.tapes:
        tape.add(step)  # type: ignore[attr-defined]
    return result


def _band(patch: Patch, shape: shapes.Dimensions) -> tuple[int, int, int] | None:
    """The axis, start and stop of a patch that is a constant range of one axis, with all of the others."""
    if patch.update is not ops.slice_update or patch.indices or None in patch.attrs["index"]:
        return None
    cut = [(axis, item) for axis, item in enumerate(resolve(patch.attrs["index"], (), len(shape))) if item != _ALL]
    if len(cut) != 1 or (size := shape[cut[0][0]]) is None:
        return None
    ((axis, item),) = cut
    span = range(size)[slice(*item)] if isinstance(item, ops.Span) else range(item % size, item % size + 1)
    return (axis, span.start, span.stop) if span.step == 1 and span else None


_ALL = ops.Span()


def _tiled(patches: list[Patch], primal: TensorLike, gaps: bool) -> Tensor | None:
    """Patches that lie side by side, as those of `split` and `unstack` do, joined by one concat."""
    shape = primal._shape
    if shape is None or (len(patches) == 1 and not is_tracing()):
        return None
    bands = [band for patch in patches if (band := _band(patch, shape))]
    if len(bands) < len(patches) or len({axis for axis, _, _ in bands}) > 1:
        return None
    axis = bands[0][0]
    bounds = [0, *[bound for _, *span in sorted(set(bands)) for bound in span], shape[axis] or 0]
    holes = [(start, stop) for start, stop in zip(bounds[::2], bounds[1::2]) if start != stop]
    if bounds != sorted(bounds) or (holes and not gaps):
        return None
    parts: dict[int, Tensor] = {}
    for patch, (_, start, _) in zip(patches, bands):
        part = patch.values if patch.values._rank == len(shape) else arrays.expand_dims(patch.values, axis)
        parts[start] = parts[start] + part if start in parts else part
    for start, stop in holes:
        sizes = shapes.replace_axis(tuple(arrays.dimensions(primal)), axis, stop - start)
        parts[start] = arrays.zeros(sizes, primal.dtype)
    return arrays.ensure_shape(arrays.concat([parts[start] for start in sorted(parts)], axis), shape)


def settled(live: Tensor) -> Live:
    """A flag that came out of a graph, as a Python bool if it is known to be true."""
    known = static_value(live)
    return True if known is not None and known else live
