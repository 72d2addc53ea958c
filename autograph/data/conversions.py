"""Converting users' values to the flat lists of leaves that stages work on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autograph.data.numbers import Leaf
from autograph.data.structure import Structure
from autograph.runtime import shapes
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Type
from autograph.runtime.shapes import Dimensions
from autograph.tracing import arrays, tree
from autograph.tracing.operands import as_tensor, static
from autograph.tracing.specs import TensorSpec
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.tensor_shape import TensorShape


def flattened(value: Any, role: str) -> tuple[Structure, list[Tensor]]:
    """Split a user's value into the structure and the tensors of an item."""
    structure = Structure(value)
    if not structure.size:
        raise ValueError(f"{role} must hold at least one tensor, but is {value!r:.200}")
    return structure, [as_tensor(leaf) for leaf in structure.unpack(value)]


def generator_types(output_types: Any, output_shapes: Any, output_signature: Any) -> tuple[Structure, list[Type]]:
    """The items that `from_generator` was told to expect."""
    if (output_signature is None) == (output_types is None) or (output_types is None and output_shapes is not None):
        raise TypeError("from_generator needs either output_signature, or output_types and perhaps output_shapes")
    structure = Structure(declared := output_types if output_signature is None else output_signature)
    leaves = structure.unpack(declared)
    if output_signature is None:
        sizes = [None] * len(leaves) if output_shapes is None else structure.unpack(output_shapes, "output_shapes")
        leaves = list(map(TensorSpec, sizes, leaves))
    if not leaves or not all(isinstance(spec, TensorSpec) for spec in leaves):
        raise TypeError(f"output_signature must be a TensorSpec, or tuples and dicts of them, not {declared!r:.200}")
    return structure, [Type(spec.dtype, spec._shape) for spec in leaves]


def checked_items(
    generator: Callable[..., Any], structure: Structure, types: Sequence[Type]
) -> Callable[..., Iterator[list[Leaf]]]:
    """A user's generator function, as one that gives leaves of the declared types."""
    if not callable(generator):
        raise TypeError(f"from_generator needs a function that returns an iterable, not {generator!r:.80}")

    def items(*arguments: Any) -> Iterator[list[Leaf]]:
        for item in generator(*arguments):
            parts = structure.unpack(item, "each item of the generator")
            leaves = [as_tensor(part, kind.dtype) for part, kind in zip(parts, types)]
            for leaf, kind in zip(leaves, types):
                if not shapes.covers(kind.shape, leaf._shape):
                    raise ShapeError(f"the generator gave shape {leaf.shape} where {kind.shape} was declared")
            yield leaves

    return items


def padding_targets(padded_shapes: Any, structure: Structure, types: Sequence[Type]) -> tuple[Dimensions, ...]:
    """The shape to pad each leaf to, with None for the largest size in the batch."""
    given = (
        [kind.shape for kind in types] if padded_shapes is None else structure.unpack(padded_shapes, "padded_shapes")
    )
    targets = []
    for shape, kind in zip(given, types):
        sizes = shape._sizes if isinstance(shape, TensorShape) else static(shape, "padded_shapes")
        if sizes is None:
            raise ValueError("padded_batch needs padded_shapes for items of unknown rank")
        target = TensorShape([None if size == -1 else size for size in tree.leaves(sizes)])._sizes or ()
        if not shapes.compatible((None,) * len(target), kind.shape):
            raise ShapeError(f"items of shape {kind.shape} cannot be padded to shape {target}")
        targets.append(target)
    return tuple(targets)


def padding_fillings(padding_values: Any, structure: Structure, types: Sequence[Type]) -> tuple[Tensor, ...]:
    """The scalar to pad each leaf with. One value may stand for all, and None for zero."""
    one_for_all = isinstance(padding_values, TensorLike) or not tree.is_node(padding_values)
    given = [padding_values] * len(types) if one_for_all else structure.unpack(padding_values, "padding_values")
    fillings = [arrays.zero(kind.dtype) if x is None else as_tensor(x, kind.dtype) for x, kind in zip(given, types)]
    return tuple(arrays.ensure_shape(filling, ()) for filling in fillings)
