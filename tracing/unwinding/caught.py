"""Stand-ins for an exception that exists only at run time, such as an op's, and for its class.

They can be raised, matched, formatted, stored and given to host calls. Any other use is refused.
"""

from __future__ import annotations

import dataclasses
import operator
import typing
from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from autograph.runtime import ops
from autograph.runtime.errors import CancelledError, OpError
from autograph.runtime.handles import exception_of
from autograph.tracing.composite import Composite
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import STAGING_ERRORS, no_value
from autograph.tracing.places import is_library
from autograph.tracing.staging import text
from autograph.tracing.staging.path_conditions import Condition
from autograph.tracing.tensor import EagerTensor, Tensor
from autograph.tracing.weak import weak


@dataclasses.dataclass(frozen=True)
class Kind:
    """What is known of the class of an exception. As an Assert's `error`, it raises the one that a handle names."""

    bound: type[BaseException]
    is_exact: bool = True

    def matches(self, classes: Any) -> bool | None:
        """Whether `except classes` catches the exception, or None if only the run can tell."""
        listed = classes if isinstance(classes, tuple) else (classes,)
        if not all(isinstance(each, type) and issubclass(each, BaseException) for each in listed):
            raise TypeError("catching classes that do not inherit from BaseException is not allowed")
        if any(each in self.bound.__mro__ for each in listed):
            return True
        return None if any(issubclass(inner, listed) for inner in self._others()) else False

    def _others(self) -> list[type]:
        """The other classes that it may have. An op raises only ours, but Python code can raise anything."""
        found = [] if self.is_exact else [self.bound]
        for each in found:
            found += [inner for inner in type.__subclasses__(each) if inner is not Caught]
        return found

    def __call__(self, handle: np.ndarray) -> BaseException:
        return exception_of(handle)

    def __repr__(self) -> str:
        return self.bound.__name__


class Interruption(Kind):
    """Ctrl-C, or what another signal's handler raises. That is no KeyError, for one, so such a clause costs no poll."""

    def _others(self) -> list[type]:
        return [each for each in super()._others() if each in _SIGNALLED or not is_library(each)]


class Overflow(Kind):
    """A staged int has passed 64 bits. Python would have gone on, so no `except` clause was written for that."""

    def matches(self, classes: Any) -> bool | None:
        return False


_SIGNALLED = (KeyboardInterrupt, SystemExit, Exception, RuntimeError, TimeoutError, InterruptedError, CancelledError)
INTERRUPTION = Interruption(BaseException, is_exact=False)
OVERFLOW = Overflow(OverflowError)


class _StandIn(Composite):
    """Stands for a caught exception or its class, by a handle that the run fills in."""

    kind: Kind
    handle: Tensor

    def __init__(self, kind: Kind, handle: Tensor) -> None:
        vars(self).update(kind=kind, handle=handle)

    def _decompose(self) -> tuple[Hashable, list[Tensor]]:
        return self.kind, [self.handle]

    def _recompose(self, tensors: Sequence[Tensor]) -> Any:
        if isinstance(tensors[0], EagerTensor):
            return self._real(exception_of(tensors[0]._array))
        return type(self)(self.kind, tensors[0])

    def _real(self, error: BaseException) -> Any:
        return error

    def _is_of(self, classes: Any) -> Condition:
        """Whether the exception is an instance of one of the classes."""
        if object in (listed := flattened(classes)):
            return True
        listed = tuple(each for each in listed if issubclass(each, BaseException))
        if (known := self.kind.matches(listed)) is not None:
            return known
        return weak(apply(ops.matches, self.handle, classes=listed, spared=STAGING_ERRORS))

    def _field(self, name: str) -> str:
        return text.field(operator.attrgetter(name), (self,))

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise no_value(self, "this use of it")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise no_value(self, f"`.{name}`")

    __str__ = __format__ = _refuse


class Caught(_StandIn, Exception):
    """An exception that the run has caught. Raising it while tracing raises the real one at run time."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "__traceback__":  # `contextlib` puts that back as it was.
            raise no_value(self, f"setting `.{name}`")
        super().__setattr__(name, value)

    @property
    def message(self) -> str:
        return self._field("message") if issubclass(self.kind.bound, OpError) else self._refuse()

    args = add_note = property(_StandIn._refuse)

    def __repr__(self) -> str:
        return "The exception that was caught"


class CaughtClass(_StandIn):
    """The class of a caught exception, if only the run knows it."""

    def _real(self, error: BaseException) -> Any:
        return type(error)

    @property
    def __name__(self) -> str:
        return self._field("__name__")

    __call__ = __eq__ = __ne__ = __hash__ = _StandIn._refuse
    __bases__ = property(_StandIn._refuse)

    def __repr__(self) -> str:
        return "The class of the exception that was caught"


def flattened(classes: Any) -> tuple[Any, ...]:
    """The classes in an argument of `isinstance`, which unlike an `except` clause takes unions and nested tuples."""
    inside = classes if isinstance(classes, tuple) else typing.get_args(classes)
    is_one = not inside and not isinstance(classes, tuple)
    return (classes,) if is_one else tuple(kind for each in inside for kind in flattened(each))


def class_of(error: BaseException) -> Any:
    """`type(error)`, for a stand-in too."""
    if not isinstance(error, Caught):
        return type(error)
    return error.kind.bound if error.kind.is_exact else CaughtClass(error.kind, error.handle)


def catches(classes: Any, error: BaseException) -> Condition:
    """Whether `except classes` catches an exception."""
    if isinstance(error, Caught):
        error.kind.matches(classes)
        return error._is_of(classes)
    return bool(Kind(type(error)).matches(classes))


def refuse_identity(*values: Any) -> None:
    """Refuse to say whether a stand-in is some other object, which it may be at run time."""
    for value in values:
        if isinstance(value, _StandIn):
            raise no_value(value, "`is`")
