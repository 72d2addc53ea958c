"""Message templates: the errors that a graph raises and the lines that it prints, as data that a file can hold."""

from __future__ import annotations

import builtins
import dataclasses
import functools
import linecache
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.api import printing
from autograph.export.checks import require, typed
from autograph.runtime import errors
from autograph.runtime.errors import Location, OpError
from autograph.tracing.staging.failures import Failure
from autograph.tracing.tensor import EagerTensor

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

    @property
    def template(self) -> Template:
        """All the arguments as one template, for a format whose errors have only a text."""
        return tuple(part for item in self.arguments for part in (item if isinstance(item, tuple) else [str(item)]))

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
    """A `raise` in a loaded graph. An `except` matches it by the class that it loads as."""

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
