"""Trees of values: taking a nested structure apart into leaves, and putting one together from other leaves.

The nodes of a tree are lists, tuples, mappings and *records*, which are instances of dataclasses and attrs classes.
Anything else is a leaf, and so is whatever a caller's `is_leaf` picks.

There are two ways to make a node. The functions on trees give the user a new value, so they call its class, as
TensorFlow does. A `NodeDef` makes a copy that stands for the user's own object, across a call or a join, so it keeps
every attribute and runs none of the user's code.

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
import pathlib
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from autograph.tracing.places.place import ABSENT, Item, attributes, fields_of, set_field
from autograph.tracing.tensor_shape import TensorShape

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

    Each pair comes after the Python for the step to it: `[0]`, `['bias']` or `.weights`.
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


# Exact copies of one node

Key = tuple[str, Hashable]
"""The name of a field of a node: ("item", position or key) or ("attribute", name)."""

BUILTIN_CONTAINERS = (tuple, list, collections.deque, dict)
_IMMUTABLE = (tuple, str, slice, TensorShape, BaseException, pathlib.PurePath)
_CALLABLES = (types.FunctionType, types.MethodType, functools.partial)
_OWN_DICT = "its own __dict__"


class Bound:
    """Like a method, it is made anew at each look-up, and stands for `__func__` bound to `__self__`."""

    __func__: Any
    __self__: Any

    @staticmethod
    def _of(function: Any, instance: Any) -> Bound:
        raise NotImplementedError


def is_wrapper(kind: type) -> bool:
    """Whether a class's instances are made anew wherever they are written, and so are compared by what they wrap."""
    return kind in (types.MethodType, functools.partial) or issubclass(kind, Bound)


def native_base(kind: type) -> Any:
    """The class, written in C, that makes instances of this one."""
    for base in kind.__mro__:
        if type(vars(base).get("__new__")) is types.BuiltinFunctionType or base is collections.OrderedDict:
            return base
    return object


class NodeDef(NamedTuple):
    """One container or object without its *fields*, which are its items and its attributes."""

    kind: Any
    setting: Any = None
    """What else a copy needs, such as a deque's `maxlen` or a defaultdict's factory."""
    order: Any = None
    """Whatever else two objects must share to be joined field by field."""

    @staticmethod
    def of(node: Any) -> NodeDef:
        kind = type(node)
        if (common := _COMMON.get(kind)) is not None:
            return common
        if issubclass(kind, collections.deque):
            return NodeDef(kind, node.maxlen)
        if issubclass(kind, collections.defaultdict):
            return NodeDef(kind, node.default_factory)
        return NodeDef(kind, _OWN_DICT if issubclass(kind, dict) and attributes(node) is node else None)

    @property
    def is_mutable(self) -> bool:
        parameters = getattr(self.kind, "__dataclass_params__", None)
        return not (issubclass(self.kind, (*_IMMUTABLE, *_CALLABLES)) or (parameters and parameters.frozen))

    def flatten(self, node: Any) -> dict[Key, Any]:
        """All the fields of a node."""
        items = self.entries(node) if issubclass(self.kind, dict) else enumerate(self.items(node))
        fields: dict[Key, Any] = {("item", key): item for key, item in items}
        for name, value in self.attributes(node).items():
            fields["attribute", name] = value
        return fields

    def entries(self, node: Any) -> Iterable[tuple[Any, Any]]:
        """The keys and values of a dict, as they were inserted."""
        base: Any = collections.OrderedDict if issubclass(self.kind, collections.OrderedDict) else dict
        return base.items(node)

    def items(self, node: Any) -> Iterable[Any]:
        """The items of any node but a dict. An exception's are its arguments, and a wrapper's are what it wraps."""
        kind = self.kind
        for base in (tuple, list, collections.deque):
            if issubclass(kind, base):
                return base.__iter__(node)
        if kind is slice:
            return node.start, node.stop, node.step
        if kind is functools.partial:
            return node.func, node.args, node.keywords
        if issubclass(kind, BaseException):
            return node.args
        return (node.__func__, node.__self__) if is_wrapper(kind) else ()

    def attributes(self, node: Any) -> dict[str, Any]:
        """The attributes that a copy must be given."""
        return {} if self.kind in _COMMON or self.setting is _OWN_DICT or is_wrapper(self.kind) else fields_of(node)

    def unflatten(self, fields: Mapping[Key, Any]) -> Any:
        """A new node with these fields. An ABSENT one is left out."""
        if self.kind is types.CellType:
            return types.CellType(*(value for value in fields.values() if value is not ABSENT))
        return self.fill(self.new(list(_items_in(fields).values())), fields)

    def new(self, items: Sequence[Any] = ()) -> Any:
        """A node with no attributes. A mutable one starts empty, so that what goes into it can refer to it."""
        kind = self.kind
        if kind is list or kind is dict:
            return kind()
        if issubclass(kind, tuple):
            return tuple.__new__(kind, items)
        if kind is slice or kind is types.MethodType or issubclass(kind, pathlib.PurePath):
            return kind(*items)
        if kind is TensorShape:
            return TensorShape(items)
        if kind is functools.partial:
            return kind(items[0], *items[1], **items[2])
        if issubclass(kind, Bound):
            return kind._of(*items)
        if issubclass(kind, BaseException):
            return _builtin_error(kind).__new__(kind, *items)
        made = native_base(kind).__new__(kind)
        if issubclass(kind, collections.deque):
            collections.deque.__init__(made, (), self.setting)
        elif issubclass(kind, collections.defaultdict):
            collections.defaultdict.__init__(made, self.setting)
        elif self.setting is _OWN_DICT:
            object.__setattr__(made, "__dict__", made)
        return made

    def fill(self, made: Any, fields: Mapping[Key, Any]) -> Any:
        """Give a new node its attributes, and the items that `new` did not."""
        items = _items_in(fields)
        if issubclass(self.kind, dict):
            self.add_entries(made, items.items())
        else:
            self.add_items(made, items.values())
        for (role, name), value in fields.items():
            if role == "attribute":
                set_field(made, name, value)
        return made

    def add_entries(self, made: Any, entries: Iterable[tuple[Any, Any]]) -> None:
        for key, value in entries:
            Item(made, key).write(value)

    def add_items(self, made: Any, items: Iterable[Any]) -> None:
        if issubclass(self.kind, list):
            list.extend(made, items)
        elif issubclass(self.kind, collections.deque):
            collections.deque.extend(made, items)
        elif issubclass(self.kind, BaseException):
            # Some built-in exceptions keep their arguments in fields of their own, which only `__init__` fills.
            _builtin_error(self.kind).__init__(made, *items)


_COMMON = {kind: NodeDef(kind) for kind in (tuple, list, dict)}


def _items_in(fields: Mapping[Key, Any]) -> dict[Any, Any]:
    return {key: value for (role, key), value in fields.items() if role == "item" and value is not ABSENT}


def _builtin_error(kind: type) -> Any:
    return next(base for base in kind.__mro__ if base.__module__ == "builtins")
