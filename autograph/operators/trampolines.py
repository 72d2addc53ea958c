"""Code that can stand in for any function's, and only passes its arguments on."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from types import CodeType
from typing import Any

from autograph.tracing.places.ownership import TRAMPOLINES

_TARGET = "<target>"


@dataclasses.dataclass(eq=False)
class _Target:
    function: Callable[..., Any]
    keywords: tuple[str, ...]

    def __call__(self, positional: tuple[Any, ...], named: tuple[Any, ...], others: dict[str, Any]) -> Any:
        return self.function(*positional, **dict(zip(self.keywords, named)), **others)


def standing_in(code: CodeType, function: Callable[..., Any]) -> CodeType:
    """Code with the parameters and free variables of some other code, which calls `function` with its arguments."""
    kinds = (bool(code.co_flags & flag) for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS, inspect.CO_GENERATOR))
    template = _template(code.co_argcount, code.co_kwonlyargcount, len(code.co_freevars), *kinds)
    names = code.co_varnames[: len(template.co_varnames)]
    target = _Target(function, names[code.co_argcount : code.co_argcount + code.co_kwonlyargcount])
    return template.replace(
        co_consts=(*(target if value == _TARGET else value for value in template.co_consts), code),
        co_varnames=names,
        co_freevars=code.co_freevars,
        co_posonlyargcount=code.co_posonlyargcount,
        co_name=code.co_name,
        co_qualname=code.co_qualname,
    )


@functools.cache
def _template(positional: int, named: int, free: int, has_args: bool, has_kwargs: bool, is_generator: bool) -> CodeType:
    first, keywords, cells = (
        "".join(f"{letter}{position}, " for position in range(count))
        for letter, count in [("p", positional), ("k", named), ("c", free)]
    )
    rest = "*args, " if has_args else ""
    call = f"{_TARGET!r}.__call__(({first}{rest}), ({keywords}), {'kwargs' if has_kwargs else '{}'})"
    lines = [
        f"def outer({cells}):",
        f" def inner({first}{rest or '*, ' * bool(named)}{keywords}{'**kwargs' * has_kwargs}):",
        f"  nonlocal {cells[:-2]}" if free else "",
        f"  return (yield from {call})" if is_generator else f"  return {call}",
    ]
    code = compile("\n".join(lines), TRAMPOLINES, "exec")
    for _ in range(2):
        code = next(inner for inner in code.co_consts if isinstance(inner, CodeType))
    return code
