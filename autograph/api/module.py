"""Module: the base class of objects that hold Variables."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from autograph.api.scopes import name_scope
from tracing.staging import watching
from tracing.variable import Variable

attribute_hooks: list[Callable[[Any], None]] = []
"""They are given whatever becomes an attribute of a Module. A checkpoint has one here while it has values left over."""


class Module:
    """Finds the Variables and Modules in its attributes, and in the lists, tuples and dicts that they hold.

    A subclass need not call `__init__`.
    """

    _holds_places = True

    def __init__(self, name: str | None = None) -> None:
        if name is not None and not (isinstance(name, str) and name.isidentifier()):
            raise ValueError(f"A Module's name must be a valid Python identifier, not {name!r:.80}.")
        self._name = name

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        for hook in attribute_hooks:
            hook(value)

    @property
    def name(self) -> str:
        """The name that it was given, or else that of its class in snake case."""
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(self).__name__)
        return getattr(self, "_name", None) or words.lower()

    @property
    def name_scope(self) -> Any:
        """`tf.name_scope` for its name."""
        return name_scope(self.name)

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        """Make a method run in its Module's `name_scope`."""

        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Its own Variables in the order of their attributes' names, then those of each submodule. Each comes once."""
        return tuple(_variables(self))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        """Those of `variables` that are trainable."""
        return tuple(variable for variable in _variables(self) if variable.trainable)

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        """Those of `variables` that are not trainable."""
        return tuple(variable for variable in _variables(self) if not variable.trainable)

    @property
    def submodules(self) -> tuple[Module, ...]:
        """The Modules that it holds, at any depth."""
        return tuple(part for part in _parts(self, {id(self)}) if isinstance(part, Module))


def _variables(module: Module) -> list[Variable]:
    return [part for part in _parts(module, {id(module)}) if isinstance(part, Variable)]


def _parts(module: Module, seen: set[int]) -> Iterator[Variable | Module]:
    watching.current.watcher.handed(vars, [module], {})  # A trace that asks must be made again if the answer changes.
    own = list(_leaves(vars(module), seen))
    yield from own
    for part in own:
        if isinstance(part, Module):
            yield from _parts(part, seen)


def _leaves(value: Any, seen: set[int]) -> Iterator[Variable | Module]:
    if not isinstance(value, (Variable, Module, Mapping, list, tuple)) or id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, (Variable, Module)):
        yield value
    else:
        for item in [value[key] for key in _ordered(value)] if isinstance(value, Mapping) else value:
            yield from _leaves(item, seen)


def _ordered(mapping: Mapping[Any, Any]) -> list[Any]:
    try:
        return sorted(mapping)
    except TypeError:
        return list(mapping)
