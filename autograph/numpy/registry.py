"""The table from each of NumPy's functions to ours.

Ours has NumPy's parameters, without `out`, `order`, `subok` and `like`. An operand is a tensor, a Python number, a
WeakScalar, an array, a NumPy scalar, or nested lists and tuples of those. Its rank is known, but its sizes may not be.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Row(NamedTuple):
    """How one of NumPy's functions is computed on tensors."""

    function: Callable[..., Any]
    gives_arrays: bool = False  # Whether NumPy gives a result of rank 0 as an array, and not as a scalar.
    writes: str | None = None  # The parameter that NumPy changes in place. `function` returns its new value.


FUNCTIONS: dict[Any, Row] = {}


def implements(
    *originals: Any, gives_arrays: bool = False, writes: str | None = None
) -> Callable[[_Function], _Function]:
    """Enter the decorated function in the table, for each of these functions of NumPy's."""

    def register(function: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(originals, Row(function, gives_arrays, writes)))
        return function

    return register
