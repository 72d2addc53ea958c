"""How an item's tensors are nested. As in TensorFlow, tuples and dicts nest, but a list is one tensor."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from autograph.runtime.graph import Type
from autograph.tracing import nest
from autograph.tracing.specs import TensorSpec


class Structure:
    """A nest of positions in a list of leaves. None stays None."""

    def __init__(self, value: Any) -> None:
        self.size = 0
        self._template, self._key = self._describe(value)

    def _describe(self, value: Any) -> tuple[Any, Hashable]:
        if isinstance(value, Mapping):
            parts = {key: self._describe(value[key]) for key in sorted(value)}
            return _like(value, {key: parts[key][0] for key in value}), tuple((k, p[1]) for k, p in parts.items())
        if isinstance(value, tuple):
            children = [self._describe(item) for item in value]
            return _like(value, [template for template, _ in children]), (type(value), *[key for _, key in children])
        if value is None:
            return None, None
        self.size += 1
        return self.size - 1, ...

    def pack(self, leaves: Sequence[Any]) -> Any:
        """An item of this structure."""

        def filled(template: Any) -> Any:
            if type(template) is int:
                return leaves[template]
            if isinstance(template, tuple):
                return _like(template, [filled(child) for child in template])
            return template and _like(template, {key: filled(child) for key, child in template.items()})

        return filled(self._template)

    def unpack(self, value: Any, role: str = "the item") -> list[Any]:
        """The parts of a value that are where this structure has leaves. A list may stand for a tuple."""

        def parts(template: Any, part: Any) -> list[Any]:
            if not nest.is_nested(template):
                return [] if template is None else [part]
            if isinstance(template, tuple):
                if isinstance(part, (tuple, list)) and len(part) == len(template):
                    return [leaf for pair in zip(template, part) for leaf in parts(*pair)]
            elif isinstance(part, Mapping) and part.keys() == template.keys():
                return [leaf for key in sorted(template) for leaf in parts(template[key], part[key])]
            raise TypeError(f"{role} must have the structure {self}, but is {value!r:.200}")

        return parts(self._template, value)

    def specs(self, types: Sequence[Type]) -> Any:
        """An item of TensorSpecs."""
        return self.pack([TensorSpec(shape, dtype) for dtype, shape in types])

    def arguments(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        """An item as the arguments of a user's function: a plain tuple is spread."""
        item = self.pack(leaves)
        return item if type(item) is tuple else (item,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        return repr(self.pack([...] * self.size)).replace("Ellipsis", "tensor")


def _like(model: Any, children: Any) -> Any:
    if isinstance(model, Mapping):
        return children
    return type(model)(*children) if hasattr(model, "_fields") else tuple(children)
