"""Optional: the result of `Iterator.get_next_as_optional`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from autograph.data.structure import Structure
from autograph.runtime.graph import Type
from autograph.runtime.shapes import Shape
from autograph.tracing import arrays
from autograph.tracing.composite import Composite
from autograph.tracing.tensor import Tensor


class Optional(Composite):
    """An item, or nothing. It can be a loop variable, an argument or a result."""

    def __init__(self, structure: Structure, types: tuple[Type, ...], found: Tensor, leaves: Sequence[Tensor]) -> None:
        self._structure, self._types, self._found, self._leaves = structure, types, found, leaves

    @property
    def element_spec(self) -> Any:
        """A TensorSpec for each tensor of the item."""
        return self._structure.specs(self._types)

    def has_value(self, name: str | None = None) -> Tensor:
        """Whether there is an item, as a bool scalar."""
        return self._found

    def get_value(self, name: str | None = None) -> Any:
        """The item. If there is none, this raises InvalidArgumentError."""
        arrays.require(self._found, "the Optional has no value")
        return self._structure.pack(self._leaves)

    def _decompose(self) -> tuple[Hashable, list[Tensor]]:
        return (self._structure, self._types), [self._found, *self._leaves]

    def _general_shapes(self, tensors: Sequence[Tensor]) -> list[Shape]:
        return [(), *[kind.shape for kind in self._types]]

    def _recompose(self, tensors: Sequence[Tensor]) -> Optional:
        return Optional(self._structure, self._types, tensors[0], tensors[1:])
