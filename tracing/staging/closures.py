"""Callables that one side of a branch made. They are joined through the values that they hold."""

from __future__ import annotations

import functools
from types import FunctionType, MethodType
from typing import Any

from autograph.tracing.staging.structures import Key, Layout

KINDS = (FunctionType, MethodType, functools.partial)


def take_apart(function: Any) -> tuple[Layout, dict[Key, Any]]:
    """The layout and the fields of a function, a bound method or a partial."""
    parts: tuple[Any, Any, Any]
    if type(function) is FunctionType:
        layout = Layout(FunctionType, function)
        parts = function.__closure__, function.__defaults__, function.__kwdefaults__
    elif type(function) is MethodType:
        layout, parts = Layout(MethodType), (function.__func__, function.__self__, None)
    else:
        layout, parts = Layout(functools.partial), (function.func, function.args, function.keywords)
    return layout, {("item", position): part for position, part in enumerate(parts)}


def build(layout: Layout, fields: dict[Key, Any]) -> Any:
    """The reverse of `take_apart`."""
    first, second, third = fields.values()
    if layout.kind is MethodType:
        return MethodType(first, second)
    if layout.kind is functools.partial:
        return functools.partial(first, *second, **third)
    model = layout.setting
    made: Any = functools.update_wrapper(FunctionType(model.__code__, model.__globals__, None, second, first), model)
    made.__kwdefaults__ = third
    del made.__wrapped__
    return made
