"""`tf.nest`: trees with TensorFlow's leaves, among which a record is one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autograph.tracing import tree


def is_nested(seq: Any) -> bool:
    """Whether the value is a structure, and not a leaf."""
    return tree.is_node(seq, tree.is_record)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The leaves in order. A dict's come in the order of its sorted keys."""
    return tree.leaves(structure, tree.is_record)


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any], expand_composites: bool = False) -> Any:
    """The structure with these leaves in place of its own."""
    if (count := len(flatten(structure))) != len(flat_sequence):
        raise ValueError(f"the structure has {count} leaves, but {len(flat_sequence)} were given")
    return tree.with_leaves(structure, flat_sequence, tree.is_record)


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False) -> None:
    """Raise ValueError if the nesting differs, or TypeError if only the kinds of container do."""
    tree.assert_same_structure(nest1, nest2, check_types, tree.is_record)


def map_structure(func: Callable[..., Any], *structure: Any, check_types: bool = True, **options: bool) -> Any:
    """Apply a function to the corresponding leaves of structures that are nested alike."""
    return tree.map(func, *structure, check_types=check_types, is_leaf=tree.is_record)
