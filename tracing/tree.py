"""Trees of values: taking a nested structure apart into leaves, and putting one together from other leaves.

The nodes of a tree are lists, tuples, mappings and *records*, which are instances of dataclasses and attrs classes.
Anything else is a leaf, and so is whatever a caller's `is_leaf` picks.

`tf.nest` runs these functions converted when a list's length depends on a tensor. So `leaves`, `map` and what they call
treat a list only as a user's code could: they go through its items, and never through its positions.
"""

from __future__ import annotations

import builtins
import collections
import copy
import dataclasses
import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

IsLeaf = Callable[[Any], bool] | None

_MAPPINGS = (dict, Mapping)  # A dict is a Mapping, but is much quicker to recognise as a dict.
_CONTAINERS = (list, tuple, *_MAPPINGS)


# One node


def declares_fields(kind: type) -> bool:
    """Whether a class is a dataclass or an attrs class."""
    return hasattr(kind, "__dataclass_fields__") or hasattr(kind, "__attrs_attrs__")


def is_record(value: Any) -> bool:
    """Whether a value is just its fields. A Module has an identity too, and an array-like stands for one tensor."""
    return is_node(value) and not isinstance(value, _CONTAINERS)


def is_node(value: Any, is_leaf: IsLeaf = None) -> bool:
    """Whether a value has children, or could have."""
    kind: Any = type(value)
    return (isinstance(value, (list, tuple, dict)) or _has_keys(kind)) and (is_leaf is None or not is_leaf(value))


@functools.lru_cache(256)  # It is asked about every leaf, and a class is slow to say that it lacks an attribute.
def _has_keys(kind: type) -> bool:
    """Whether a class's instances are mappings or records."""
    is_opaque = getattr(kind, "_holds_places", False) or hasattr(kind, "__array__")
    return issubclass(kind, Mapping) or (declares_fields(kind) and not is_opaque)


def keys(node: Any) -> tuple[Any, ...]:
    """What a node's children are called, in their order: a mapping's sorted keys, or a record's fields as declared."""
    if isinstance(node, (list, tuple)):
        return ()
    if isinstance(node, _MAPPINGS):
        try:
            return tuple(sorted(node))
        except TypeError:
            return tuple(sorted(node, key=repr))
    fields = dataclasses.fields(node) if dataclasses.is_dataclass(node) else node.__attrs_attrs__
    return tuple(field.name for field in fields if hasattr(node, field.name))


def children(node: Any) -> list[Any]:
    """The values directly inside a node."""
    if isinstance(node, (list, tuple)):
        return list(node)
    return [node[key] for key in keys(node)] if isinstance(node, _MAPPINGS) else [getattr(node, x) for x in keys(node)]


def zip_children(value: Any, node: Any) -> list[tuple[str, Any, Any]] | None:
    """The children of a value beside those of a node, or None if they do not correspond.

    Each pair comes after the step that Python spells to get there: `[0]`, `['bias']` or `.weights`.
    """
    names, theirs = keys(node), children(node)
    if not _has_children(value, type(node), names, len(theirs)):
        return None
    if isinstance(node, (list, tuple)):
        return [(f"[{position}]", *pair) for position, pair in enumerate(zip(value, theirs))]
    if isinstance(node, _MAPPINGS):
        return [(f"[{key!r}]", value[key], child) for key, child in zip(names, theirs)]
    return [(f".{name}", getattr(value, name), child) for name, child in zip(names, theirs)]


def _has_children(value: Any, kind: type, names: tuple[Any, ...], count: int) -> bool:
    """A list may stand for a tuple, and any mapping for another."""
    if issubclass(kind, (list, tuple)):
        return isinstance(value, (list, tuple)) and len(value) == count
    is_same_kind = isinstance(value, _MAPPINGS) if issubclass(kind, _MAPPINGS) else type(value) is kind
    return is_same_kind and keys(value) == names


def rebuild(node: Any, new: list[Any]) -> Any:
    """A node like this one, with new children.

    A record is made without its `__init__`, whose checks might refuse a spec or a missing gradient. It gets only the
    declared fields, since any other attribute may have been worked out from the old ones.
    """
    return _constructor(node)(new)


def updated(node: Any, new: list[Any]) -> Any:
    """`rebuild`, for children that stand for the old ones: the node itself if they are the same, or else a copy."""
    if all(builtins.map(operator.is_, children(node), new)):
        return node
    return _with_fields(copy.copy(node), keys(node), new) if is_record(node) else rebuild(node, new)


def _constructor(node: Any) -> Callable[[list[Any]], Any]:
    """What makes a node like this one from a list of children. It keeps none of this one's alive."""
    kind: Any = type(node)
    if isinstance(node, (list, tuple)):
        return functools.partial(_named_tuple, kind) if hasattr(kind, "_fields") else kind
    if isinstance(node, _MAPPINGS):
        make = functools.partial(kind, node.default_factory) if isinstance(node, collections.defaultdict) else kind
        return functools.partial(_mapping, make, tuple(node), keys(node))
    return functools.partial(_record, kind, keys(node))


def _named_tuple(kind: Any, items: list[Any]) -> Any:
    return kind(*items)


def _mapping(make: Any, inserted: Sequence[Any], in_order: Sequence[Any], values: list[Any]) -> Any:
    by_key = dict(zip(in_order, values))
    return make({key: by_key[key] for key in inserted})


def _record(kind: type, names: Sequence[str], values: list[Any]) -> Any:
    return _with_fields(object.__new__(kind), names, values)


def _with_fields(record: Any, names: Sequence[str], values: list[Any]) -> Any:
    for name, value in zip(names, values):
        object.__setattr__(record, name, value)  # The record's own may be frozen.
    return record


def _below(node: Any, is_leaf: IsLeaf) -> IsLeaf:
    """The test for leaves inside a node. Records often point back at their owners, and a cycle ends where it closes."""
    if isinstance(node, _CONTAINERS):
        return is_leaf
    return lambda value: value is node or (is_leaf is not None and is_leaf(value))


# Whole trees


def leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves, in order."""
    if not is_node(tree, is_leaf):
        return [tree]
    is_leaf = _below(tree, is_leaf)
    return [leaf for child in children(tree) for leaf in leaves(child, is_leaf)]


def map(function: Callable[..., Any], *trees: Any, check_types: bool = True, is_leaf: IsLeaf = None) -> Any:
    """A tree like the first, of a function of the corresponding leaves of trees that must be nested alike."""
    for other in trees[1:]:
        assert_same_structure(trees[0], other, check_types, is_leaf)
    return _map(function, trees, is_leaf)


def _map(function: Callable[..., Any], trees: Sequence[Any], is_leaf: IsLeaf) -> Any:
    if not is_node(trees[0], is_leaf):
        return function(*trees)
    is_leaf, columns = _below(trees[0], is_leaf), zip(*[children(tree) for tree in trees])
    return rebuild(trees[0], [_map(function, column, is_leaf) for column in columns])


def with_leaves(tree: Any, new: Iterable[Any], is_leaf: IsLeaf = None) -> Any:
    """A tree like this one, with new leaves."""
    remaining = iter(new)
    return _map(lambda _: next(remaining), [tree], is_leaf)


def fold(
    at_leaf: Callable[[Any], Any], at_node: Callable[[Any, list[Any]], Any], tree: Any, is_leaf: IsLeaf = None
) -> Any:
    """A result built from the leaves up: `at_leaf(leaf)`, and `at_node(node, results_for_its_children)`."""
    if not is_node(tree, is_leaf):
        return at_leaf(tree)
    is_leaf = _below(tree, is_leaf)
    return at_node(tree, [fold(at_leaf, at_node, child, is_leaf) for child in children(tree)])


def replace(function: Callable[[Any], Any], tree: Any) -> Any:
    """`map`, for a function that gives most leaves back. Only the nodes above a leaf that changes are copied."""
    return fold(function, updated, tree)


def assert_same_structure(first: Any, second: Any, check_types: bool = True, is_leaf: IsLeaf = None) -> None:
    """Raise ValueError if the nesting differs, or TypeError if only the classes of sequences or of records do."""
    if not (is_node(first, is_leaf) or is_node(second, is_leaf)):
        return
    if not (is_node(first, is_leaf) and is_node(second, is_leaf)) or len(children(first)) != len(children(second)):
        raise ValueError(_differ(first, second))
    if keys(first) and keys(second) and keys(first) != keys(second):
        raise ValueError(_differ(first, second))
    mappings = isinstance(first, Mapping) and isinstance(second, Mapping)
    if check_types and not mappings and type(first) is not type(second):
        raise TypeError(_differ(first, second))
    is_leaf = _below(first, _below(second, is_leaf))
    for ours, theirs in zip(children(first), children(second)):
        assert_same_structure(ours, theirs, check_types, is_leaf)


def _differ(first: Any, second: Any) -> str:
    return f"the structures differ: {first!r:.200} and {second!r:.200}"


# Trees without their leaves


@dataclasses.dataclass(frozen=True)
class TreeDef:
    """The structure of a tree. Those of two trees are equal if the trees differ only in their leaves."""

    kind: type | None = None  # None for a leaf.
    keys: tuple[Hashable, ...] = ()
    children: tuple[TreeDef, ...] = ()
    construct: Callable[[list[Any]], Any] = dataclasses.field(default=list, compare=False, repr=False)


_LEAF = TreeDef()


def flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeDef]:
    """The leaves, and the structure that `unflatten` puts them back in."""
    found: list[Any] = []

    def at_leaf(leaf: Any) -> TreeDef:
        found.append(leaf)
        return _LEAF

    def at_node(node: Any, inner: list[TreeDef]) -> TreeDef:
        return TreeDef(type(node), keys(node), tuple(inner), _constructor(node))

    return found, fold(at_leaf, at_node, tree, is_leaf)


def unflatten(treedef: TreeDef, leaves: Iterable[Any]) -> Any:
    """A tree of this structure, with as many of these leaves as it has room for."""
    return _filled(treedef, iter(leaves))


def _filled(treedef: TreeDef, leaves: Iterator[Any]) -> Any:
    if treedef.kind is None:
        return next(leaves)
    return treedef.construct([_filled(child, leaves) for child in treedef.children])


def flatten_up_to(treedef: TreeDef, tree: Any) -> list[Any]:
    """The subtrees that are where a structure has its leaves. If the nodes above are not alike, it is a ValueError."""
    if treedef.kind is None:
        return [tree]
    if not _has_children(tree, treedef.kind, treedef.keys, len(treedef.children)):
        expected = f"the keys {list(treedef.keys)}" if treedef.keys else f"{len(treedef.children)} items"
        raise ValueError(f"expected a {treedef.kind.__name__} with {expected}, but got {tree!r:.200}")
    return [part for pair in zip(treedef.children, children(tree)) for part in flatten_up_to(*pair)]
