"""Strings with fields that are filled in at run time, such as `f"loss {loss:.2f}"` of a tensor.

A field is a marker inside an ordinary string, so joining and concatenating, in any code, keep it. `print`, `raise`
and a function's results fill it in.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from autograph.tracing.context import current_trace, is_tracing
from autograph.tracing.errors import no_value
from autograph.tracing.staging.structures import FIELD
from autograph.tracing.tree import Key, NodeDef

_OPEN, _CLOSE = FIELD, "\U0010fffd"
_MARKER = re.compile(f"{_OPEN}([0-9]+){_CLOSE}")


class Text(str):
    """A string with fields. Any operation whose result would depend on them is a staging error."""

    __slots__ = ()

    def _refuse(self, *others: Any) -> Any:
        raise no_value(self, "looking inside the string")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _refuse
    __len__ = __iter__ = __getitem__ = __contains__ = __int__ = __float__ = _as_tensor = _refuse

    def __add__(self, other: str) -> str:
        return Text(str.__add__(self, other)) if isinstance(other, str) else NotImplemented

    def __radd__(self, other: str) -> str:
        return Text(str.__add__(other, self)) if isinstance(other, str) else NotImplemented

    def __repr__(self) -> str:
        return repr(_MARKER.sub("{...}", self))


def has_fields(value: Any) -> bool:
    """Whether a value is a string with fields."""
    return type(value) in (str, Text) and str.__contains__(value, _OPEN)


def guarded(value: Any) -> Any:
    """The value, as a Text if it has fields."""
    return Text(value) if has_fields(value) else value


def field(function: Callable[..., str], arguments: Any) -> Text:
    """A string that will be `function(*arguments)`. The arguments must not change in the meantime."""
    fields = current_trace().fields
    fields.append((function, arguments))
    return Text(f"{_OPEN}{len(fields) - 1}{_CLOSE}")


def flatten_node(text: str) -> tuple[NodeDef, dict[Key, Any]]:
    """The fixed parts of a string with fields, and the arguments of each field."""
    pieces, known = _MARKER.split(text), current_trace().fields
    if any(_OPEN in piece for piece in pieces[::2]) or any(int(number) >= len(known) for number in pieces[1::2]):
        raise no_value(Text(text), "editing the string")
    fields = [known[int(number)] for number in pieces[1::2]]
    node_def = NodeDef(str, (tuple(pieces[::2]), tuple(function for function, _ in fields)))
    return node_def, {("item", position): arguments for position, (_, arguments) in enumerate(fields)}


def unflatten(node_def: NodeDef, fields: Mapping[Key, Any]) -> str:
    """The reverse of `flatten_node`. After a run, it fills the fields in."""
    (first, *pieces), functions = node_def.setting
    filled = [
        field(function, arguments) if is_tracing() else function(*arguments)
        for function, arguments in zip(functions, fields.values())
    ]
    return guarded("".join([first, *(part for pair in zip(filled, pieces) for part in pair)]))
