"""The fixed signature of a ConcreteFunction."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from autograph.tracing.concrete.operations import Names, identifier
from autograph.tracing.function.arguments import Parameters, conform
from autograph.tracing.specs import TensorSpec


class Signature(Parameters):
    """The arguments that a graph was traced for. Those without a tensor in them may be left out of a call."""

    def __init__(
        self,
        name: str,
        labels: Sequence[str],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        defaults: Mapping[str, Any],
        sinks: Collection[str] = (),
    ) -> None:
        super().__init__(name, inspect.Signature(), sinks)
        self.positional, self.args, self.kwargs, self._defaults = list(labels), tuple(args), dict(kwargs), defaults
        self._expected = {**dict(zip(labels, args)), **kwargs}
        named = {spec.name: label for label, spec in self._expected.items() if isinstance(spec, TensorSpec)}
        self._spellings: dict[str | None, str] = {**named, **{label: label for label in self._expected}}

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments as they were given to the trace. A spec's name may be used as its keyword."""
        by_position = self.positional or list(self.kwargs)
        if len(args) > len(by_position):
            raise TypeError(f"{self.name}() takes {len(by_position)} positional arguments, but was given {len(args)}.")
        given = dict(zip(by_position, args))
        for spelling, value in kwargs.items():
            if spelling not in self._spellings:
                raise TypeError(f"{self.name}() has no argument `{spelling}`. It has: {', '.join(self._expected)}.")
            if self._spellings[spelling] in given:
                raise TypeError(f"{self.name}() was given two values for `{spelling}`.")
            given[self._spellings[spelling]] = value
        given = {**self._defaults, **given}
        for label in (label for label in self._expected if label not in given):
            raise TypeError(f"{self.name}() needs the argument `{label}`, which must fit {self._expected[label]}.")
        return tuple(given[label] for label in self.positional), {label: given[label] for label in self.kwargs}

    def conform(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], by_reference: bool = False
    ) -> tuple[list[Any], dict[str, Any]]:
        """The arguments, bound, with tensors that fit wherever there are specs."""
        args, kwargs = self.bind(args, kwargs)
        fitted = [
            conform(value, spec, label, self.name, by_reference)
            for value, spec, label in zip(args, self.args, self.positional)
        ]
        return fitted, {
            label: conform(kwargs[label], spec, label, self.name, by_reference) for label, spec in self.kwargs.items()
        }

    def for_inspection(self, first: int, result: Any) -> inspect.Signature:
        """The parameters from `first` on, each annotated with its spec or its fixed value."""
        names, parameters = Names(), []
        for label, expected in list(self._expected.items())[first:]:
            name = label if label.isidentifier() and not keyword.iskeyword(label) else f"_{identifier(label)}"
            kind = inspect.Parameter.KEYWORD_ONLY if label in self.kwargs else inspect.Parameter.POSITIONAL_OR_KEYWORD
            parameters.append(
                inspect.Parameter(name if name == label else names.unique(name), kind, annotation=expected)
            )
        return inspect.Signature(parameters, return_annotation=result)
