"""Module: the base class of objects that hold Variables."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from autograph.api.holdings import Holdings, as_object, holdings, is_container
from autograph.api.optimizers import Optimizer
from autograph.api.scopes import name_scope
from autograph.tracing.context import state
from autograph.tracing.variable import Variable

attribute_hooks: list[Callable[[Any], None]] = []
"""They are given whatever becomes an attribute of a Module. A checkpoint has one here while it has values left over."""


class Module:
    """Finds the Variables and Modules in its attributes, and in whatever containers and objects of yours they hold.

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
        return tuple(part for part in _parts(self) if isinstance(part, Module))


def _variables(module: Module) -> list[Variable]:
    return [part for part in _parts(module) if isinstance(part, Variable)]


def _parts(module: Module) -> list[Variable | Module]:
    """All that it holds. What has no name comes last, with its Variables in the order in which they were created."""
    search = _Search(module)
    named = list(search.below(module))
    rest = [part for start in search.nameless for part in search.starting_at(start)]
    return named + sorted(rest, key=lambda part: part._cell.order if isinstance(part, Variable) else -1)


class _Search:
    """A search for the Variables and Modules that a Module holds, which meets each once."""

    def __init__(self, root: Module) -> None:
        self.nameless: list[Any] = []
        self._seen = {id(root): root}

    def below(self, module: Module) -> Iterator[Variable | Module]:
        return self.starting_at(*self._named(module, as_object(module)))

    def starting_at(self, *values: Any) -> Iterator[Variable | Module]:
        found, pending = [], list(reversed(values))
        while pending:
            if id(value := pending.pop()) in self._seen or isinstance(value, Optimizer):
                continue
            self._seen[id(value)] = value
            if isinstance(value, (Variable, Module)):
                found.append(value)
            elif held := holdings(value):
                pending += reversed(self._named(value, held))
        yield from found
        yield from (part for each in found if isinstance(each, Module) for part in self.below(each))

    def _named(self, holder: Any, held: Holdings) -> list[Any]:
        if isinstance(holder, Module) or not is_container(holder):
            # A trace that asks must be made again if the answer changes.
            state.watcher.handed(vars, "builtins", [holder], {})
        self.nameless += held.nameless
        return list(held.named.values())
