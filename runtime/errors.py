"""Errors that ops raise, and the places in users' code that they are blamed on."""

from __future__ import annotations

import linecache
import os
from typing import Any, NamedTuple, Self

import numpy as np

from autograph.runtime.pickling import pickled_as


@pickled_as("Location")
class Location(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int
    function: str

    def __str__(self) -> str:
        heading = f'  File "{self.file}", line {self.line}, in {self.function}'
        source = linecache.getline(self.file, self.line).strip()
        return f"{heading}\n    {source}" if source else heading

    @property
    def brief(self) -> str:
        """The file's short name and the line."""
        return f"{short_name(self.file)}:{self.line}"


def short_name(file: str) -> str:
    """A file's name without its folder. That of a notebook's cell is a hash, which would tell users nothing."""
    folder, name = os.path.split(file)
    return "cell" if os.path.basename(folder).startswith("ipykernel_") else name


class OpError(Exception):
    """An op failed. Takes a message, or TensorFlow's `(node_def, op, message)`."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._text = str(arguments[2] if len(arguments) > 2 else arguments[0]) if arguments else ""
        self._op: str | None = None
        self._location: Location | None = None

    @property
    def message(self) -> str:
        """What went wrong, in which op, and on which line."""
        text = f"{self._op}: {self._text}" if self._op else self._text
        return f"{text}\n\n{self._location}" if self._location else text

    def _blame(self, op: str | None = None, location: Location | None = None) -> Self:
        """Record what is not yet known of the culprit. The innermost witness comes first, and knows best."""
        self._op = self._op or op
        self._location = self._location or location
        return self

    def __str__(self) -> str:
        return self.message


class InvalidArgumentError(OpError):
    """An op was given a bad index, divisor, shape or dtype, or an assertion failed."""


class NotFoundError(OpError):
    """A file, or an entry in one, does not exist."""


class DataLossError(OpError):
    """A file is damaged."""


class OutOfRangeError(OpError):
    """An iterator was advanced past its end."""


class CancelledError(OpError):
    """Another thread stopped the call."""


class UnavailableError(OpError):
    """A process that the work needs has been lost."""


class ResourceExhaustedError(OpError, MemoryError):
    """A tensor does not fit in memory."""


@pickled_as("ShapeError")
class ShapeError(InvalidArgumentError, ValueError):
    """Shapes do not fit. TensorFlow raises one base class at run time and the other while tracing."""


@pickled_as("DTypeError")
class DTypeError(InvalidArgumentError, TypeError):
    """Dtypes do not fit. TensorFlow raises one base class at run time and the other while tracing."""


@pickled_as("BoundsError")
class BoundsError(InvalidArgumentError, IndexError):
    """An index is out of bounds. Like those below, it has both TensorFlow's class and NumPy's."""


@pickled_as("DomainError")
class DomainError(InvalidArgumentError, ValueError):
    """An op is not defined for a number that it was given."""


@pickled_as("LinAlgError")
class LinAlgError(InvalidArgumentError, np.linalg.LinAlgError):
    """A matrix does not have the factorisation that was asked for."""


# Failures that depend on data. The NumPy definitions and machine code share them, so that their words agree.


def bad_index(index: int, size: int) -> OpError:
    return BoundsError(f"index {index} is out of bounds for an axis of size {size}")


def zero_divisor() -> OpError:
    return InvalidArgumentError("integer division by zero")


def zero_step() -> OpError:
    return DomainError("the step must not be zero")


def negative_power() -> OpError:
    return DomainError("integers cannot be raised to negative powers; cast the base to a float first")


def singular_matrix() -> OpError:
    return LinAlgError("the matrix is not invertible")


def out_of_memory(size: int) -> OpError:
    return ResourceExhaustedError(f"cannot allocate {size:,} bytes" if size > 0 else "the size overflows 64 bits")
