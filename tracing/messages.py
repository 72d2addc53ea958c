"""Message templates: the errors that a graph raises and the lines that it prints, as data.

A template is a sequence of texts and fields, each of which shows one operand of its node. Being data, it can be
compared, pickled and saved. A message that needs Python to make it, such as the user's own `raise`, becomes a template
only when it is exported: see `export.messages`.
"""

from __future__ import annotations

import builtins
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime import errors
from autograph.runtime.errors import Location, OpError
from autograph.runtime.pickling import pickled_as
from autograph.tracing.tensor import EagerTensor

# The keys of these tables are written in files.
FORMS: dict[str, Callable[[np.ndarray], Any]] = {
    "tensor": lambda array: EagerTensor(np.array(array)),
    "array": lambda array: np.array(array)[()],
    "number": lambda array: array.item(),
}
STYLES: dict[str, Callable[[Any, str], Any]] = {
    "itself": lambda value, spec: value,
    "str": lambda value, spec: str(value),
    "repr": lambda value, spec: repr(value),
    "format": format,
    "percent": lambda value, spec: spec % (value,),
    "summary": lambda value, spec: summary(np.asarray(value, object if type(value) is bytes else None), int(spec)),
}
_EXCEPTIONS: dict[str, type[Exception]] = {
    **{name: kind for name, kind in vars(builtins).items() if isinstance(kind, type) and issubclass(kind, Exception)},
    "OpError": OpError,
    "InvalidArgumentError": errors.InvalidArgumentError,
    "NotFoundError": errors.NotFoundError,
    "OutOfRangeError": errors.OutOfRangeError,
    "LinAlgError": np.linalg.LinAlgError,
}
_EXCEPTION_NAMES = {kind: name for name, kind in _EXCEPTIONS.items() if name == kind.__name__}


@pickled_as("Field")
class Field(NamedTuple):
    """An operand's place in a text. Its array is taken in one of FORMS, and shown in one of STYLES."""

    operand: int
    form: str
    style: str
    spec: str = ""


Template = tuple[str | Field, ...]


def parse(text: str, placeholder: str, operands: int, style: str, spec: str = "") -> Template:
    """The template in which the first placeholders of a text show so many operands, in order."""
    first, *pieces = text.split(placeholder, operands)
    fields = [Field(position, "array", style, spec) for position in range(len(pieces))]
    return first, *(part for pair in zip(fields, pieces) for part in pair)


def render(template: Template, operands: Sequence[np.ndarray]) -> Any:
    """The text for some arrays. A field that stands alone, in the style "itself", gives its value."""
    parts = [
        part if isinstance(part, str) else STYLES[part.style](FORMS[part.form](operands[part.operand]), part.spec)
        for part in template
    ]
    return parts[0] if len(parts) == 1 else "".join(part if isinstance(part, str) else str(part) for part in parts)


def summary(array: np.ndarray, edge: int = 3, depth: int = 0) -> str:
    """An array's text, with only the first and last `edge` items of each long axis. -1 keeps them all."""
    if array.ndim == 0:
        return _element(array[()], quoted=depth > 0)
    positions = [*range(edge), None, *range(-edge, 0)] if 0 <= 2 * edge < len(array) else range(len(array))
    items = ["..." if position is None else summary(array[position, ...], edge, depth + 1) for position in positions]
    return "[" + ("\n" * (array.ndim - 1) + " " * (depth + 1 if array.ndim > 1 else 1)).join(items) + "]"


def _element(value: Any, quoted: bool) -> str:
    if isinstance(value, bytes):
        text = value.decode(errors="backslashreplace")
        return f'"{text}"' if quoted else text
    if isinstance(value, np.complexfloating):
        return f"({_element(value.real, quoted)},{_element(value.imag, quoted)})"
    if not isinstance(value, np.floating):
        return str(int(value))
    usual, exact = (15, 17) if value.itemsize == 8 else (6, 9)
    text = f"{float(value):.{usual}g}"
    return text if type(value)(text) == value else f"{float(value):.{exact}g}"


@pickled_as("Line")
@dataclasses.dataclass(frozen=True)
class Line:
    """What a node prints. It is the node's `function`."""

    template: Template
    stream: str

    def __call__(self, *operands: np.ndarray) -> tuple[()]:
        print(render(self.template, operands), end="", file=getattr(sys, self.stream), flush=True)
        return ()


@pickled_as("Error")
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

    def __str__(self) -> str:
        return "".join(part if isinstance(part, str) else "{}" for part in self.template)

    def __repr__(self) -> str:
        return repr(str(self))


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


@functools.lru_cache(1024)  # Eager checks ask for their error even if they pass.
def invalid_argument(message: str, operands: int) -> Error:
    """An InvalidArgumentError whose operands fill the message's `{}`."""
    return error_like(errors.InvalidArgumentError, [parse(message, "{}", operands, "format")])


@functools.lru_cache(1024)
def failed_assertion(words: tuple[str | None, ...], edge: int) -> Error:
    """An InvalidArgumentError of words with spaces between, and the `summary` of an operand in place of each None."""
    fields = (Field(position, "array", "summary", str(edge)) for position in range(len(words)))
    parts = [part for word in words for part in (" ", next(fields) if word is None else word)]
    return error_like(errors.InvalidArgumentError, [tuple(parts[1:])])
