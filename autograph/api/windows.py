"""Windows that slide over a batch of images, in any number of dimensions, for convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from autograph.api.arguments import (
    Size,
    at_least,
    axis_list,
    expect,
    one_of,
    ranked,
    typed,
)
from autograph.api.layout import move_axis
from autograph.runtime import dtypes, ops
from autograph.tracing import arrays
from autograph.tracing.arrays import dimension, dimensions
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import SymbolicValueError
from autograph.tracing.operands import as_tensor, unify
from autograph.tracing.tensor import Tensor


class Window(NamedTuple):
    """How a window slides along one axis of a batch of images whose channels are last."""

    axis: int
    size: int
    stride: int
    dilation: int
    padding: str | Sequence[int]

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def amounts(self, length: Size) -> Sequence[Size]:
        """The padding before and after an axis of this length. SAME puts an odd element at the end."""
        if self.padding != "SAME":
            return (0, 0) if self.padding == "VALID" else self.padding
        total = self.reach - 1 if self.stride == 1 else at_least(self.reach - 1 - (length - 1) % self.stride, 0)
        return total // 2, total - total // 2

    def taps(self, x: Tensor) -> Tensor:
        return apply(ops.windows, x, axis=self.axis, size=self.size, stride=self.stride, dilation=self.dilation)


class Geometry:
    """The arguments that convolutions and pools share, checked and expanded for each spatial axis."""

    def __init__(self, op: str, count: int, data_format: str | None) -> None:
        expect(1 <= count <= 3, op, f"the input must have 1 to 3 spatial axes, not {count}")
        self.op, self.count = op, count
        spatial = "DHW"[-count:]
        formats = (None, f"N{spatial}C", f"NC{spatial}", *(("NHWC", "NCHW") if count == 1 else ()))
        self.channel_axis = 1 if (one_of(data_format, formats, op, "data_format") or "").startswith("NC") else -1
        # For einsum: n is the batch, c and o are channels, x to z are positions and i to k are taps.
        self.positions, self.taps = "xyz"[:count], "ijk"[:count]
        self.patches = "n" + "".join(map(str.__add__, self.positions, self.taps))

    def channels_last(self, images: Any) -> Tensor:
        x = ranked(typed(images, self.op, dtypes.REALS), self.op, "the input", self.count + 2, self.count + 2)
        return move_axis(x, self.channel_axis, -1, self.op)

    def restored(self, x: Tensor) -> Tensor:
        return move_axis(x, -1, self.channel_axis, self.op)

    def operands(self, images: Any, filters: Any) -> tuple[Tensor, Tensor, list[int]]:
        images, filters = unify(images, filters)
        filters = ranked(filters, self.op, "the filters", self.count + 2, self.count + 2)
        sizes = dimensions(filters)[:-2]
        if not all(isinstance(size, int) for size in sizes):
            raise SymbolicValueError(f"{self.op} needs filters of known size. Fix: state it with tf.ensure_shape.")
        return self.channels_last(images), filters, sizes

    def spatial(self, entries: list[Any], role: str, nothing: Any) -> list[Any]:
        """One entry for each spatial axis, from one for all of them, one for each, or one for every axis."""
        if len(entries) == self.count + 2:
            others = [entries.pop(self.channel_axis), entries.pop(0)]
            expect(others == [nothing] * 2, self.op, f"the {role} of the batch and the channels must be {nothing}")
        expect(len(entries) in (1, self.count), self.op, f"the {role} need 1, {self.count} or {self.count + 2} entries")
        return entries * self.count if len(entries) == 1 else entries

    def windows(self, sizes: Any, strides: Any, padding: Any, dilations: Any = None) -> list[Window]:
        given = {"sizes": sizes, "strides": strides, "dilations": dilations}
        columns = [self.spatial(axis_list(1 if value is None else value), role, 1) for role, value in given.items()]
        expect(min(map(min, columns)) > 0, self.op, f"the sizes, strides and dilations {columns} must be positive")
        if isinstance(padding, str):
            paddings = [one_of(padding.upper(), ("SAME", "VALID"), self.op, "padding")] * self.count
        else:
            paddings = self.spatial([axis_list(pair) for pair in padding], "paddings", [0, 0])
        return [Window(axis, *row) for axis, row in enumerate(zip(*columns, paddings), start=1)]


def padded(x: Tensor, windows: Sequence[Window], fill: Any) -> Tensor:
    """The images, with the padding that each window asks for."""
    if all(window.padding == "VALID" for window in windows):
        return x
    amounts = {window.axis: list(window.amounts(dimension(x, window.axis))) for window in windows}
    rows = [amounts.get(axis, [0, 0]) for axis in range(len(dimensions(x)))]
    return apply(ops.pad, x, arrays.integers(rows), as_tensor(fill, x.dtype))
