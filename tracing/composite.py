"""Objects that are made of tensors, and so can cross the boundary of a branch, a loop or a function."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Self

from autograph.runtime.shapes import Shape
from autograph.tracing.tensor import Tensor


class Composite:
    """An immutable object that is a layout, which is known while tracing, and tensors."""

    __slots__ = ()

    def _decompose(self) -> tuple[Hashable, list[Tensor]]:
        """The layout and the tensors. Objects of one class and equal layouts join tensor by tensor."""
        raise NotImplementedError

    def _recompose(self, tensors: Sequence[Tensor]) -> Self:
        """An object of this layout with other tensors. It reads none of this one's."""
        raise NotImplementedError

    def _align(self, other: Self) -> Self:
        """This value in a layout that `other._align(self)` also has, if there is one. It reads no tensor of `other`."""
        return self

    def _general_shapes(self, tensors: Sequence[Tensor]) -> list[Shape]:
        """The shapes that a function traces this object's tensors for. General ones let more calls share a trace."""
        return [tensor._shape for tensor in tensors]

    def _skeleton(self) -> Composite:
        """Something that recomposes as this object does. A cache keeps it, so it should hold as little as it can."""
        return self
