"""The callbacks that machine code calls directly: C functions, with no Python or GIL, and functions of numbers."""

from __future__ import annotations

import _ctypes
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class ForeignFunction:
    """The `function` of a callback that runs a C function on the state inside a Python object, its *receiver*.

    The operands are the receiver's address, the shape of the one result, and the arguments, which are scalars or have
    that shape. `name(state, *arguments)` is called for each element in turn. It cannot fail.
    """

    definition: Callable[..., Any]
    """The same in Python: `definition(receiver, shape, *arguments)` gives the whole result."""
    name: str
    address: int | None
    """None for a function that only the CPU's library has."""
    state: int
    """The offset of the state in the receiver."""
    lock: int | None
    """The offset of the receiver's reference to the lock that guards the state."""
    count_at: int | None = None
    """If one call fills the whole result: where the count goes among the arguments. The result's address comes last."""

    def __call__(self, receiver: np.ndarray, shape: np.ndarray, *arguments: np.ndarray) -> list[Any]:
        return [self.definition(object_at(receiver), tuple(shape.tolist()), *arguments)]


@dataclasses.dataclass(frozen=True, eq=False)
class NumberFunction:
    """The `function` of a callback from int64 and float64 scalars to one, which needs no arrays made for it.

    It must run none of the user's code.
    """

    of_numbers: Callable[..., Any]

    def __call__(self, *scalars: np.ndarray) -> list[Any]:
        return [self.of_numbers(*[each.item() for each in scalars])]


class _Reference(bytearray):
    referent: Any


def address_of(thing: Any) -> np.ndarray:
    """An object's address, as an int64 scalar that keeps the object alive."""
    reference = _Reference(np.int64(id(thing)).tobytes())
    reference.referent = thing
    return np.ndarray((), np.int64, reference)


def is_address_of(array: Any, thing: Any) -> bool:
    """Whether `address_of` made the array for that object."""
    reference = getattr(array, "base", None)
    return type(reference) is _Reference and reference.referent is thing


def object_at(address: Any) -> Any:
    """The object at an address. Something else must have kept it alive."""
    return _ctypes.PyObj_FromPtr(int(address))
