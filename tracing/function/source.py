"""Writing straight-line Python, for the checks that run on every call."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

_FILE = os.path.join(os.path.dirname(__file__), "<generated>")


class Source:
    """The body of one function. Whatever comes from users enters it as a named constant, never as text."""

    def __init__(self, **helpers: Any) -> None:
        self.lines: list[str] = []
        self._namespace = dict(helpers)
        self._names: dict[int, str] = {}

    def constant(self, value: Any) -> str:
        """A name for an object, which the function keeps alive."""
        if id(value) not in self._names:
            name = self._names[id(value)] = f"c{len(self._names)}"
            self._namespace[name] = value
        return self._names[id(value)]

    def add(self, statement: str) -> None:
        """Append a statement."""
        self.lines.append(statement)

    def let(self, expression: str) -> str:
        """A variable that holds the expression's value."""
        if expression.isidentifier():
            return expression
        name = f"v{len(self.lines)}"
        self.add(f"{name} = {expression}")
        return name

    def compile(self, parameters: str, on_error: str | None = None) -> Callable[..., Any]:
        """The function. If `on_error` is given, it is the result whenever a statement raises."""
        lines = self.lines
        if on_error is not None:
            lines = ["try:", *(f"    {line}" for line in lines), "except Exception:", f"    return {on_error}"]
        text = "\n    ".join([f"def generated({parameters}):", *lines])
        namespace = dict(self._namespace)
        exec(compile(text, _FILE, "exec"), namespace)
        function: Callable[..., Any] = namespace.pop("generated")  # Left there, it would be part of a cycle.
        return function


def tuple_of(expressions: list[str]) -> str:
    """The expression for a tuple."""
    return f"({''.join(f'{expression}, ' for expression in expressions)})"
