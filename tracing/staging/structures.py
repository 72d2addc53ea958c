"""Which Python values a join copies field by field, and which it takes whole."""

from __future__ import annotations

import collections
import enum
import pathlib
import types
from collections.abc import Callable
from typing import Any

from autograph.tracing.composite import Composite
from autograph.tracing.places import Local, is_library
from autograph.tracing.places.ownership import holds_places
from autograph.tracing.tensor_shape import TensorShape, is_measured
from autograph.tracing.tree import BUILTIN_CONTAINERS, Key, NodeDef, native_base

FIELD = "\U0010fffc"
"""The private-use character that opens a field of a string. See `text`."""


class Carried:
    """A mutable object of the trace's own, which is never copied field by field: it says how a join carries it."""

    def _abstract(self, flattener: Any) -> Any:
        """The abstract value that carries it."""
        raise NotImplementedError

    def _as_it_is_now(self, copied: Callable[[Any], Any]) -> Any:
        """A copy that later changes do not reach, given what makes such copies of its parts."""
        raise NotImplementedError


def flatten_node(value: Any) -> tuple[NodeDef, dict[Key, Any]] | None:
    """The NodeDef and fields of a container, an exception or an object of the user's. None for anything else."""
    kind = type(value)
    if kind is types.CellType:
        return NodeDef(kind), {("attribute", "contents"): Local(value).read()}
    if is_path_with_fields(value):
        return NodeDef(kind), {("item", 0): str(value)}
    if not _can_copy(kind):
        return None
    node_def = NodeDef.of(value)
    return node_def, node_def.flatten(value)


def is_path_with_fields(value: Any) -> bool:
    """Whether a value is a path that the run completes, such as `folder / f"{step}.npy"`."""
    return issubclass(type(value), pathlib.PurePath) and FIELD in str(value)


def _can_copy(kind: type) -> bool:
    if kind in BUILTIN_CONTAINERS or kind is slice or issubclass(kind, BaseException):
        return not issubclass(kind, Composite)
    if issubclass(kind, (enum.Enum, type, Carried)):
        return False
    base = native_base(kind)
    if base in (object, types.SimpleNamespace):
        return holds_places(kind)
    return base in (*BUILTIN_CONTAINERS, collections.OrderedDict, collections.defaultdict)


def is_atomic(value: Any) -> bool:
    """Whether a join need not look into a value: it is immutable, holds no tensor, and stands for any equal one.

    A class, a module or a library's function is atomic, and a tuple is not. The guards' `is_plain` says the reverse.
    """
    kind = type(value)
    if value is None or issubclass(kind, (enum.Enum, type, types.ModuleType)):
        return True
    if kind in (bool, int, float, str):
        return True
    if kind is TensorShape:
        return not is_measured(value)
    if issubclass(kind, (tuple, slice, Composite)) or hasattr(kind, "_as_tensor") or holds_places(kind):
        return False
    if is_path_with_fields(value):
        return False
    if callable(value) and kind is not types.MethodType:
        return is_library(value)
    return kind.__eq__ is not object.__eq__ and kind.__hash__ is not None
