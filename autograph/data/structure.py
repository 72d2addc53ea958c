"""How an item's tensors are nested. As in TensorFlow, tuples, dicts and records nest, but a list is one tensor."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from autograph.runtime.graph import Type
from autograph.runtime.pickling import pickled_as
from autograph.tracing import tree
from autograph.tracing.specs import TensorSpec


@pickled_as("Structure")
class Structure:
    """A tree of positions in a list of leaves. None stays None."""

    def __init__(self, value: Any) -> None:
        counter = itertools.count()
        self._template = tree.fold(lambda leaf: None if leaf is None else next(counter), _plain_node, value, _is_list)
        self.size = next(counter)

    @functools.cached_property
    def _flat(self) -> tuple[tuple[int | None, ...], tree.TreeDef]:
        positions, treedef = tree.flatten(self._template)
        return tuple(positions), treedef

    def pack(self, leaves: Sequence[Any]) -> Any:
        """An item of this structure."""
        positions, treedef = self._flat
        return tree.unflatten(treedef, [None if position is None else leaves[position] for position in positions])

    def unpack(self, value: Any, role: str = "the item") -> list[Any]:
        """The parts of a value that are where this structure has leaves. A list may stand for a tuple."""
        positions, treedef = self._flat
        try:
            parts = tree.flatten_up_to(treedef, value)
        except ValueError:
            raise TypeError(f"{role} must have the structure {self}, but is {value!r:.200}") from None
        return [part for part, position in zip(parts, positions) if position is not None]

    def specs(self, types: Sequence[Type]) -> Any:
        """An item of TensorSpecs."""
        return self.pack([TensorSpec(shape, dtype) for dtype, shape in types])

    def arguments(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        """An item as the arguments of a user's function: a plain tuple is spread."""
        item = self.pack(leaves)
        return item if type(item) is tuple else (item,)

    def __getstate__(self) -> dict[str, Any]:
        return {"_template": self._template, "size": self.size}  # Without the cache, which holds private classes.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and type(other) is type(self) and self._flat == other._flat

    def __hash__(self) -> int:
        return hash(self._flat)

    def __str__(self) -> str:
        return repr(self.pack([...] * self.size)).replace("Ellipsis", "tensor")


def _is_list(value: Any) -> bool:
    return isinstance(value, list)


def _plain_node(node: Any, children: list[Any]) -> Any:
    """Items have dicts for mappings of any class, and plain tuples for those that have no names."""
    if isinstance(node, tuple) and not hasattr(node, "_fields"):
        return tuple(children)
    return tree.rebuild(dict(node) if isinstance(node, Mapping) else node, children)
