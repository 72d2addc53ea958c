"""Turning the Python callables of Assert and print nodes into message templates, by calling them on placeholders."""

from __future__ import annotations

import dataclasses
import operator
import pprint
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.api import debugging, printing
from autograph.export.messages import STREAMS, Error, Field, Line, SavedRaise, Template, error_like
from autograph.operators import output
from autograph.runtime import errors
from autograph.runtime.errors import OpError
from autograph.runtime.graph import Node, Value
from autograph.tracing import arrays, context, regions
from autograph.tracing.staging import structures, text
from autograph.tracing.staging.failures import Failure
from autograph.tracing.staging.packing import OutputSpec, is_staged
from autograph.tracing.tensor import GraphTensor
from autograph.tracing.weak import WeakScalar

_PERCENT = re.compile(r"%(?:%|(?:\((\w*)\))?([-+ #0]*[0-9]*(?:\.[0-9]+)?[a-zA-Z]))")
_MARK = "\U0010fffb"  # A private-use character.
_UNKNOWN = "..."  # Stands for a value whose very type depends on the run.


def error_of(node: Node) -> Error:
    """What an Assert raises."""
    make, operands = node.attrs["error"], node.inputs[1:]
    if isinstance(make, (Error, SavedRaise)):
        return make if isinstance(make, Error) else make.error
    if isinstance(make, Failure):
        with context.running(context.Trace()):
            marker = _Marker(operands)
            raised = marker.rebuild(make._spec)
            return error_like(make.kind, map(marker.argument, _arguments(raised)), make.location, is_raise=True)
    parts: list[str | Field] = []
    if isinstance(make, arrays.Complaint):
        for position, piece in enumerate(make.split("{}", len(operands))):
            parts += [Field(position - 1, "array", "format"), piece] if position else [piece]
    elif isinstance(make, debugging.Report):
        fields = (Field(position, "array", "summary", str(make.edge)) for position in range(len(operands)))
        parts = [part for word in make.words for part in (" ", next(fields) if word is None else word)][1:]
    else:
        error = make(*[np.zeros([size or 0 for size in value.shape or ()], value.dtype.dtype) for value in operands])
        words, cited, _ = str(error).partition(f"\n\n{node.location}")
        return error_like(type(error), [(words,)], node.location if cited else None)
    return error_like(errors.InvalidArgumentError, [tuple(parts)])


def _arguments(error: BaseException) -> Sequence[Any]:
    """What gives the same text in a class that has none of the user's methods."""
    words = next(base for base in type(error).__mro__ if "__str__" in vars(base))
    if words.__module__ != "builtins" and words is not OpError and not is_staged(error):
        return [str(error)]
    return error.args[2:3] if isinstance(error, OpError) and len(error.args) > 2 else error.args


def line_of(node: Node) -> Line | None:
    """What a callback prints, if that is all it does and the stream is a standard one."""
    function = node.attrs["function"]
    if isinstance(function, Line):
        return function
    with context.running(context.Trace()):
        marker = _Marker(node.inputs)
        if isinstance(function, printing.Printer) and function.stream in STREAMS:
            values = marker.marked(marker.rebuild(function.spec), "array", ("summary", str(function.edge)))
            texts = [value if isinstance(value, str) else pprint.pformat(value) for value in values]
            return Line(marker.template(function.sep.join(texts) + function.end), function.stream)
        if isinstance(function, output.Print) and function.stream in STREAMS:
            values, options = marker.marked(marker.rebuild(function.spec), "array")
            sep, end = (
                usual if options.get(name) is None else options[name] for name, usual in [("sep", " "), ("end", "\n")]
            )
            return Line(marker.template(str(sep).join(map(str, values)) + str(end)), function.stream)
    return None


class _Marker:
    """Turns values that hold tensors into text with marks in it, and that into templates. It works inside a trace."""

    def __init__(self, operands: Sequence[Value]) -> None:
        self._tensors = [regions.placeholder(*value.type) for value in operands]
        self._positions = {tensor._value: position for position, tensor in enumerate(self._tensors)}
        self._fields: list[Field] = []

    def rebuild(self, spec: OutputSpec) -> Any:
        return spec.rebuild(self._tensors)

    def mark(self, field: Field) -> str:
        self._fields.append(field)
        return f"{_MARK}{len(self._fields) - 1}{_MARK}"

    def template(self, marked: str) -> Template:
        pieces = re.split(f"{_MARK}([0-9]+){_MARK}", marked)
        return tuple(self._fields[int(piece)] if odd % 2 else piece for odd, piece in enumerate(pieces) if piece)

    def argument(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float):
            return value
        marked = self.marked(value, "tensor")
        return (marked.field("itself"),) if isinstance(marked, _Mark) else self.template(str(marked))

    def marked(self, value: Any, form: str, style: tuple[str, str] | None = None) -> Any:
        """The value with a _Mark for each tensor."""
        if isinstance(value, GraphTensor) and value._value in self._positions:
            if isinstance(value, WeakScalar):
                return _Mark(self, self._positions[value._value], "number", None)
            return _Mark(self, self._positions[value._value], form, style)
        if text.has_fields(value):
            layout, fields = text.take_apart(value)
            (first, *pieces), functions = layout.setting
            filled = [
                self._filled(function, self.marked(arguments, "tensor"))
                for function, arguments in zip(functions, fields.values())
            ]
            return first + "".join(field + piece for field, piece in zip(filled, pieces))
        if isinstance(value, np.ndarray) and style:
            return printing.Verbatim(printing.summary(value, int(style[1])))
        if isinstance(value, (list, tuple, dict)) or is_staged(value):
            parts = structures.take_apart(value)
            if parts is None:
                return printing.Verbatim(_UNKNOWN)
            return parts[0].build({key: self.marked(field, form, style) for key, field in parts[1].items()})
        return value

    def _filled(self, function: Callable[..., str], arguments: Any) -> str:
        try:
            return _percent(*arguments) if function is operator.mod else function(*arguments)
        except (TypeError, ValueError, AttributeError):  # It needs more of a tensor than its text.
            return _UNKNOWN


@dataclasses.dataclass(frozen=True, repr=False)
class _Mark:
    """A placeholder for a tensor. Formatting it records a field, and gives the text that marks that field's place."""

    marker: _Marker
    operand: int
    form: str
    style: tuple[str, str] | None

    def field(self, style: str, spec: str = "") -> Field:
        return Field(self.operand, self.form, *(self.style or (style, spec)))

    def __format__(self, spec: str) -> str:
        return self.marker.mark(self.field("format", spec))

    def __str__(self) -> str:
        return self.marker.mark(self.field("str"))

    def __repr__(self) -> str:
        return self.marker.mark(self.field("repr"))


def _percent(template: str, values: Any) -> str:
    positional = iter(values if isinstance(values, tuple) else [values])

    def filled(match: re.Match[str]) -> str:
        if match[2] is None:
            return "%"
        value, spec = next(positional, None) if match[1] is None else values[match[1]], f"%{match[2]}"
        return value.marker.mark(value.field("percent", spec)) if isinstance(value, _Mark) else spec % (value,)

    return _PERCENT.sub(filled, template)
