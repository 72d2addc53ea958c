"""Saving what a graph raises and prints, as the templates of `tracing.messages`.

Some nodes hold a template already. A `raise` or a `print` holds Python values instead, whose text is found by
formatting them with a placeholder for each tensor.
"""

from __future__ import annotations

import dataclasses
import linecache
import operator
import pprint
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.api import printing
from autograph.export.checks import require, typed
from autograph.export.pickles import OldMessage
from autograph.operators import output
from autograph.runtime.errors import Location, OpError
from autograph.runtime.graph import Node, Value
from autograph.tracing import context, regions
from autograph.tracing.messages import FORMS, STYLES, Error, Field, Line, Template, error_like, summary
from autograph.tracing.staging import structures, text
from autograph.tracing.staging.failures import Failure
from autograph.tracing.staging.packing import OutputSpec, is_staged
from autograph.tracing.tensor import GraphTensor
from autograph.tracing.weak import WeakScalar

_STREAMS = ("stdout", "stderr")
_PERCENT = re.compile(r"%(?:%|(?:\((\w*)\))?([-+ #0]*[0-9]*(?:\.[0-9]+)?[a-zA-Z]))")
_MARK = "\U0010fffb"  # A private-use character.
_UNKNOWN = "..."  # Stands for a value whose very type depends on the run.


class SavedLocation(Location):
    """A line that a file names. Its text is quoted only from code that the process has loaded of its own accord."""

    def __str__(self) -> str:
        files = (vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__"))
        if self.file in linecache.cache or self.file in files:
            return super().__str__()
        return f'  File "{self.file}", line {self.line}, in {self.function}'

    @classmethod
    def decode(cls, data: Any) -> SavedLocation | None:
        """The location that a list of a file, a line and a function stands for."""
        return None if data is None else cls(typed(data[0], str), typed(data[1], int), typed(data[2], str))


class SavedRaise(Failure):
    """A `raise` in a loaded graph. An `except` matches it by the class that it loads as."""

    def __init__(self, error: Error) -> None:
        self.error, self.kind, self.location = error, error.kind, error.location

    def __call__(self, *operands: np.ndarray) -> BaseException:
        return self.error(*operands)


def encode(message: Error | Line) -> Any:
    """A message as JSON."""
    if isinstance(message, Line):
        return {"text": message.template, "stream": message.stream}
    return {
        "name": message.name,
        "bases": message.bases,
        "arguments": message.arguments,
        "location": message.location,
        "raise": message.is_raise,
    }


def decode_line(data: Any, operands: int) -> Line:
    """The reverse of `encode`, as the `function` of a node of so many operands."""
    require(data["stream"] in _STREAMS, "a line is printed to an unknown stream")
    return Line(_decode_template(data["text"], operands), data["stream"])


def decode_error(data: Any, operands: int) -> Error | SavedRaise:
    """The reverse of `encode`, as the `error` of a node of so many operands."""
    arguments = [_decode_template(item, operands) if type(item) is list else item for item in data["arguments"]]
    bases, location = tuple(typed(data["bases"], list)), SavedLocation.decode(data["location"])
    error = Error(typed(data["name"], str), bases, tuple(arguments), location, typed(data["raise"], bool))
    require(issubclass(error.kind, Exception), "an error has no class")
    return SavedRaise(error) if error.is_raise else error


def _decode_template(data: Any, operands: int) -> Template:
    parts = [part if type(part) is str else Field(*typed(part, list)) for part in typed(data, list)]
    for field in (part for part in parts if isinstance(part, Field)):
        known = field.form in FORMS and field.style in STYLES and not re.search("[0-9]{5}", typed(field.spec, str))
        require(known and 0 <= typed(field.operand, int) < operands, f"a message has the field {field!r:.100}")
    return tuple(parts)


def error_of(node: Node) -> Error:
    """What an Assert raises."""
    make, operands = node.attrs["error"], node.inputs[1:]
    if isinstance(make, (Error, SavedRaise)):
        return make if isinstance(make, Error) else make.error
    if isinstance(make, OldMessage):
        return make.as_error(len(operands))
    if isinstance(make, Failure):
        with context.running(context.Trace()):
            marker = _Marker(operands)
            raised = marker.rebuild(make._spec)
            return error_like(make.kind, map(marker.argument, _arguments(raised)), make.location, is_raise=True)
    error = make(*[np.zeros([size or 0 for size in value.shape or ()], value.dtype.dtype) for value in operands])
    words, cited, _ = str(error).partition(f"\n\n{node.location}")
    return error_like(type(error), [(words,)], node.location if cited else None)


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
        if isinstance(function, printing.Printer) and function.stream in _STREAMS:
            values = marker.marked(marker.rebuild(function.spec), "array", ("summary", str(function.edge)))
            texts = [value if isinstance(value, str) else pprint.pformat(value) for value in values]
            return Line(marker.template(function.sep.join(texts) + function.end), function.stream)
        if isinstance(function, output.Print) and function.stream in _STREAMS:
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
            node_def, fields = text.flatten_node(value)
            (first, *pieces), functions = node_def.setting
            filled = [
                self._filled(function, self.marked(arguments, "tensor"))
                for function, arguments in zip(functions, fields.values())
            ]
            return first + "".join(field + piece for field, piece in zip(filled, pieces))
        if isinstance(value, np.ndarray) and style:
            return printing.Verbatim(summary(value, int(style[1])))
        if isinstance(value, (list, tuple, dict)) or is_staged(value):
            parts = structures.flatten_node(value)
            if parts is None:
                return printing.Verbatim(_UNKNOWN)
            return parts[0].unflatten({key: self.marked(field, form, style) for key, field in parts[1].items()})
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
