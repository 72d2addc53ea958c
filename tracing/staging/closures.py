"""Callables that one side of a branch made. They are joined through the values that they hold."""

from __future__ import annotations

import functools
from types import FunctionType, MethodType
from typing import Any

from autograph.tracing.tree import Key, NodeDef

KINDS = (FunctionType, MethodType, functools.partial)


def flatten_node(function: Any) -> tuple[NodeDef, dict[Key, Any]]:
    """The NodeDef and the fields of a function, a bound method or a partial."""
    if type(function) is not FunctionType:
        node_def = NodeDef.of(function)
        return node_def, node_def.flatten(function)
    parts = function.__closure__, function.__defaults__, function.__kwdefaults__
    return NodeDef(FunctionType, function), {("item", position): part for position, part in enumerate(parts)}


def unflatten(node_def: NodeDef, fields: dict[Key, Any]) -> Any:
    """The reverse of `flatten_node`."""
    if node_def.kind is not FunctionType:
        return node_def.unflatten(fields)
    cells, positional, keyword = fields.values()
    model = node_def.setting
    made: Any = FunctionType(model.__code__, model.__globals__, None, positional, cells)
    functools.update_wrapper(made, model)
    made.__kwdefaults__ = keyword
    del made.__wrapped__
    return made
