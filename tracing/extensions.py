"""Methods that a higher layer gives to a class of a lower one, so that imports point one way.

`x + y` applies an op, and applying an op makes a tensor. So `Tensor` only declares such methods, for editors and type
checkers, and says which module installs them. This package's `__init__` imports all those modules.
"""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def method_of(cls: type) -> Callable[[_Function], _Function]:
    """Install the decorated function as a method of `cls`, under its own name."""

    def install(function: _Function) -> _Function:
        setattr(cls, function.__name__, function)
        return function

    return install
