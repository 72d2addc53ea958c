"""Calls of functions under `functools.cache`. They run at once, in Python, since what they keep outlives the trace."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any

from autograph.operators import library_calls, vetting
from autograph.operators.library_use import library_use
from autograph.tracing.context import running, state, under_tensor_control
from autograph.tracing.errors import UnstageableError, explain
from autograph.tracing.function.uses import Step, uses_in
from autograph.tracing.function.values import is_plain
from autograph.tracing.places import Snapshot, is_library
from autograph.tracing.places.ownership import original_code


def keeps_its_results(callee: Any) -> bool:
    """Whether a callable is a function of the user's under `functools.cache`, and will be called after this trace."""
    function = callee.__func__ if type(callee) is MethodType else callee
    is_cache = type(function) is functools._lru_cache_wrapper and not is_library(function.__wrapped__)
    return is_cache and library_use().before.holds(function)


def call(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a cached function. Its changes to Python's state are its own, and are neither undone nor repeated."""
    reachable = Snapshot({"": (callee, args, kwargs)})
    is_out_of_turn = under_tensor_control() or library_use().has_host_calls or state.watcher.has_changed(reachable)
    info = callee.cache_info()
    is_out_of_turn |= info.currsize == info.maxsize  # It will forget, and the guards would then run it again.
    if is_out_of_turn and (effect := next(filter(None, map(_effect_of, reachable.functions)), None)):
        raise UnstageableError(
            explain(
                f"`{callee.__name__}` is cached, and may {effect}.",
                "It would run while the function is traced, which is before the code that leads to it.",
                "call it once before this function, or outside it and pass the result in.",
            )
        )
    with running(None):
        if all(is_plain(value) or isinstance(value, type) for value in (*args, *kwargs.values())):
            result = library_calls.look_up(callee, args, kwargs, f"what {callee.__name__}() has kept")
        else:
            result = callee(*args, **kwargs)
    state.watcher.keep(reachable.changes())
    return result


def _effect_of(function: FunctionType) -> str | None:
    code = original_code(function)
    uses = uses_in(code)
    outer = [*uses.globals.values(), *(uses.variables[name] for name in code.co_freevars), *uses.attributes.values()]
    if code.co_name != "__init__" and any(
        {Step.STORE, Step.APPEND}.intersection(path) for each in outer for path in each
    ):
        return "change Python's state"
    unknown = vetting.first_unknown(function)
    return unknown and f"use {unknown}"
