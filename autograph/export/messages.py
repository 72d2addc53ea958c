"""The errors that a graph raises and the lines that it prints, as data.

In a traced graph they are Python callables. To learn what one would say, it is given markers in place of its tensors.
"""

from __future__ import annotations

import builtins
import dataclasses
import functools
import linecache
import operator
import pprint
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.api import debugging, printing
from autograph.export.checks import require, typed
from autograph.operators import output
from runtime import errors
from runtime.errors import Location, OpError
from runtime.graph import Node, Value
from tracing import arrays, context, regions
from tracing.staging import structures, text
from tracing.staging.failures import Failure
from tracing.staging.packing import Realiser, is_staged
from tracing.tensor import EagerTensor, GraphTensor
from tracing.weak import WeakScalar

# The keys of these tables are written in files.
_FORMS: dict[str, Callable[[np.ndarray], Any]] = {
    "tensor": lambda array: EagerTensor(np.array(array)),
    "array": lambda array: np.array(array)[()],
    "number": lambda array: array.item(),
}
_STYLES: dict[str, Callable[[Any, str], Any]] = {
    "itself": lambda value, spec: value,
    "str": lambda value, spec: str(value),
    "repr": lambda value, spec: repr(value),
    "format": format,
    "percent": lambda value, spec: spec % (value,),
    "summary": lambda value, spec: printing.summary(np.asarray(value), int(spec)),
}
_EXCEPTIONS: dict[str, type[Exception]] = {
    **{name: kind for name, kind in vars(builtins).items() if isinstance(kind, type) and issubclass(kind, Exception)},
    "OpError": OpError,
    "InvalidArgumentError": errors.InvalidArgumentError,
    "NotFoundError": errors.NotFoundError,
    "OutOfRangeError": errors.OutOfRangeError,
}
_EXCEPTION_NAMES = {kind: name for name, kind in _EXCEPTIONS.items() if name == kind.__name__}
STREAMS = ("stdout", "stderr")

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


class Field(NamedTuple):
    """An operand's place in a text."""

    operand: int
    form: str
    style: str
    spec: str = ""


Template = tuple[str | Field, ...]


def render(template: Template, operands: Sequence[np.ndarray]) -> Any:
    """The text for some arrays. A field that stands alone, in the style "itself", gives its value."""
    parts = [
        part if isinstance(part, str) else _STYLES[part.style](_FORMS[part.form](operands[part.operand]), part.spec)
        for part in template
    ]
    return parts[0] if len(parts) == 1 else "".join(map(str, parts))


def _decode_template(data: Any, operands: int) -> Template:
    parts = [part if type(part) is str else Field(*typed(part, list)) for part in typed(data, list)]
    for field in (part for part in parts if isinstance(part, Field)):
        known = field.form in _FORMS and field.style in _STYLES and not re.search("[0-9]{5}", typed(field.spec, str))
        require(known and 0 <= typed(field.operand, int) < operands, f"a message has the field {field!r:.100}")
    return tuple(parts)


@dataclasses.dataclass(frozen=True)
class Line:
    """What a node prints. It is the node's `function`."""

    template: Template
    stream: str

    def __call__(self, *operands: np.ndarray) -> tuple[()]:
        print(render(self.template, operands), end="", file=getattr(sys, self.stream), flush=True)
        return ()

    def encode(self) -> Any:
        """The line as JSON."""
        return {"text": self.template, "stream": self.stream}

    @classmethod
    def decode(cls, data: Any, operands: int) -> Line:
        """The reverse of `encode`, for a node of so many operands."""
        require(data["stream"] in STREAMS, "a line is printed to an unknown stream")
        return cls(_decode_template(data["text"], operands), data["stream"])


@dataclasses.dataclass(frozen=True)
class Error:
    """What a node raises. A class that is not built in comes back as a new one, of the same name and built-in bases."""

    name: str
    bases: tuple[str, ...]
    arguments: tuple[Any, ...]  # Templates, numbers and None.
    location: Location | None = None
    is_raise: bool = False  # Whether it stands for Python's own `raise`, which an `except` would expect to catch.

    @property
    def kind(self) -> type[Exception]:
        """The class of the exception."""
        return _exception_class(self.name, self.bases)

    def __call__(self, *operands: np.ndarray) -> Exception:
        error = self.kind(*[render(item, operands) if isinstance(item, tuple) else item for item in self.arguments])
        if self.location and not self.is_raise:
            error.args = (f"{error}\n\n{self.location}",)
        elif self.location and not isinstance(error, OpError):
            error.add_note(f"Raised here, in the graph:\n{self.location}")
        return error

    def encode(self) -> Any:
        """The error as JSON."""
        return {
            "name": self.name,
            "bases": self.bases,
            "arguments": self.arguments,
            "location": self.location,
            "raise": self.is_raise,
        }

    @classmethod
    def decode(cls, data: Any, operands: int) -> Error | SavedRaise:
        """The reverse of `encode`, as the `error` of a node of so many operands."""
        arguments = [_decode_template(item, operands) if type(item) is list else item for item in data["arguments"]]
        bases, location = tuple(typed(data["bases"], list)), SavedLocation.decode(data["location"])
        error = cls(typed(data["name"], str), bases, tuple(arguments), location, typed(data["raise"], bool))
        require(issubclass(error.kind, Exception), "an error has no class")
        return SavedRaise(error) if error.is_raise else error


class SavedRaise(Failure):
    """A `raise` in a loaded graph. Being a Failure, it is refused under a matching `except` as the original was."""

    def __init__(self, error: Error) -> None:
        self.error, self.kind, self.location = error, error.kind, error.location

    def __call__(self, *operands: np.ndarray) -> BaseException:
        return self.error(*operands)


@functools.lru_cache(1024)
def _exception_class(name: str, bases: tuple[str, ...]) -> type[Exception]:
    if bases == (name,):
        return _EXCEPTIONS[name]
    return type(name, tuple(_EXCEPTIONS[base] for base in bases), {"__module__": "autograph.saved_model"})


def error_like(
    kind: type[BaseException], arguments: Iterable[Any], location: Location | None = None, is_raise: bool = False
) -> Error:
    """An Error of the class that is nearest to `kind`. A model may not end the process, so SystemExit is not kept."""
    known = [base for base in kind.__mro__ if base in _EXCEPTION_NAMES] or [RuntimeError]
    nearest = [base for base in known if not any(issubclass(other, base) for other in known if other is not base)]
    return Error(kind.__name__, tuple(_EXCEPTION_NAMES[base] for base in nearest), tuple(arguments), location, is_raise)


def error_of(node: Node) -> Error:
    """What an Assert raises."""
    make, operands = node.attrs["error"], node.inputs[1:]
    if isinstance(make, (Error, SavedRaise)):
        return make if isinstance(make, Error) else make.error
    if isinstance(make, Failure):
        with context.running(context.Trace()):
            marker = _Marker(operands)
            raised = marker.rebuild(make._realise)
            return error_like(make.kind, map(marker.argument, _arguments(raised)), make.location, is_raise=True)
    parts: list[str | Field] = []
    if isinstance(make, arrays.Complaint):
        for position, piece in enumerate(make.split("{}", len(operands))):
            parts += [Field(position - 1, "array", "format"), piece] if position else [piece]
    elif isinstance(make, debugging._Report):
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
            values = marker.marked(marker.rebuild(function.realise), "array", ("summary", str(function.edge)))
            texts = [value if isinstance(value, str) else pprint.pformat(value) for value in values]
            return Line(marker.template(function.sep.join(texts) + function.end), function.stream)
        if isinstance(function, output.Deferred) and function.stream in STREAMS:
            values, options = marker.marked(marker.rebuild(function.realise), "array")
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

    def rebuild(self, realise: Realiser) -> Any:
        return realise.rebuild(self._tensors)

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
            return printing._Verbatim(printing.summary(value, int(style[1])))
        if isinstance(value, (list, tuple, dict)) or is_staged(value):
            parts = structures.take_apart(value)
            if parts is None:
                return printing._Verbatim(_UNKNOWN)
            return parts[0].build({key: self.marked(field, form, style) for key, field in parts[1].items()})
        return value

    def _filled(self, function: Callable[..., str], arguments: Any) -> str:
        try:
            return _percent(*arguments) if function is operator.mod else function(*arguments)
        except (TypeError, ValueError, AttributeError):  # It needs more of a tensor than its text.
            return _UNKNOWN


@dataclasses.dataclass(frozen=True, repr=False)
class _Mark:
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
