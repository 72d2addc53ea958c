"""Values that a join could not merge: `OneOf`, a choice that a tensor makes, and `Unusable`, which raises if used."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from autograph.tracing.composite import Composite
from autograph.tracing.errors import StagingError, no_value
from autograph.tracing.operands import as_tensor
from autograph.tracing.places.place import Uncached
from autograph.tracing.staging import path_conditions
from autograph.tracing.staging.path_conditions import Condition, any_of, negation
from autograph.tracing.tensor import GraphTensor, Tensor, TensorLike
from autograph.tracing.weak import WeakScalar, weak

_BINARY = ["add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
_OTHERS = ["lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert", "getitem", "setitem", "delitem"]
_CONVERSIONS = ["bool", "len", "int", "float", "complex", "index", "hash", "contains", "array"]

_USES = {"hash": "a set, or a dict's key,", "index": "a Python integer", "contains": "`in`", "array": "NumPy"}


class Missing(NamedTuple):
    """The alternative in which a variable is unbound, or a key or an attribute does not exist."""

    error: Exception


class OneOf:
    """One of several Python values, as a tensor decides: None or a tensor, a string or another, a value or none at all.

    Whatever is done to it is done to each alternative, in a branch of the graph. What fails for an alternative
    raises at run time, if that is the one, just what Python would raise.
    """

    _holds_places = True
    _choices: Sequence[tuple[Condition, Any]]
    """Pairs of a condition and an alternative. Exactly one condition holds."""

    def __init__(self, choices: Sequence[tuple[Condition, Any]]) -> None:
        vars(self)["_choices"] = tuple(choices)

    if TYPE_CHECKING:
        # A join makes a OneOf, and using one stages a branch. So `branches` and `defaults` install these.
        def _branch_on_choices(self, action: Callable[[Any], Any]) -> Any: ...
        def _without_missing(self, fills: bool) -> Any: ...

    def _as_tensor(self) -> Tensor:
        return as_tensor(split(self, as_tensor))

    def _as_index(self) -> Any:
        are_integers = all(isinstance(each, (int, TensorLike)) for _, each in possible(self))
        return split(self, operator.pos) if are_integers else self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return split(self, lambda value: getattr(value, name))

    def __setattr__(self, name: str, new: Any) -> None:
        split(self, lambda value: setattr(value, name, new))

    def __delattr__(self, name: str) -> None:
        split(self, lambda value: delattr(value, name))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return split(self, lambda value: value(*args, **kwargs))

    def __enter__(self) -> Any:
        return split(self, lambda value: value.__enter__())

    def __exit__(self, *outcome: Any) -> Any:
        return split(self, lambda value: value.__exit__(*outcome))

    def __iter__(self) -> Iterator[Any]:
        items = split(self, tuple)
        if type(items) is not tuple:
            raise no_value(self, "iterating over it here")
        return iter(items)

    def __repr__(self) -> str:
        shown = ("unbound" if type(value) is Missing else _brief(value) for _, value in self._choices)
        return f"<one of {', '.join(shown)}>"


def _brief(value: Any) -> str:
    return "a tensor" if type(value) is GraphTensor else f"{value!r:.40}"


def _forwarded(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: OneOf, *others: Any) -> Any:
        return split(self, lambda value: function(*others, value) if reflected else function(value, *others))

    return method


def _refused(name: str) -> Callable[..., Any]:
    def method(self: OneOf, *others: Any, **options: Any) -> Any:
        raise no_value(self, _USES.get(name, f"`{name}()`"))

    return method


for _name in _BINARY + _OTHERS:
    setattr(OneOf, f"__{_name}__", _forwarded(getattr(operator, f"__{_name}__")))
for _name in _BINARY:
    setattr(OneOf, f"__r{_name}__", _forwarded(getattr(operator, f"__{_name}__"), reflected=True))
    setattr(OneOf, f"__i{_name}__", _forwarded(getattr(operator, f"__i{_name}__")))
for _name in _CONVERSIONS:
    setattr(OneOf, f"__{_name}__", _refused(_name))
for _name in "divmod", "rdivmod":
    setattr(OneOf, f"__{_name}__", _forwarded(divmod, reflected=_name != "divmod"))
OneOf.__array_ufunc__ = None  # type: ignore[attr-defined]


def possible(value: OneOf) -> list[tuple[Condition, Any]]:
    """The alternatives that have not been ruled out at this point of the trace."""
    choices = [(path_conditions.decide(condition), option) for condition, option in value._choices]
    certain = [choice for choice in choices if choice[0] is True]
    return certain or [choice for choice in choices if choice[0] is not False] or choices[-1:]


def may_be_missing(value: Any) -> bool:
    """Whether a value that was read from a place stands, on some paths, for none at all."""
    return type(value) is OneOf and any(type(option) is Missing for _, option in value._choices)


def uncached(value: Any) -> Uncached | None:
    """The error that locates a `cached_property`, if the value is one that only some paths have computed."""
    errors = (option.error for _, option in value._choices if type(option) is Missing) if type(value) is OneOf else ()
    return next((error for error in errors if isinstance(error, Uncached)), None)


def present(value: Any, fills: bool = True) -> Any:
    """The value without its missing alternative, after a check that it is not missing.

    With `fills`, a missing `cached_property` is computed instead.
    """
    return value._without_missing(fills) if type(value) is OneOf else value


def split(value: Any, action: Callable[[Any], Any], keep_missing: bool = False) -> Any:
    """`action(value)`, with a branch of the graph for each alternative that the value has."""
    if not keep_missing:
        value = present(value)
    if type(value) is Unusable:
        value._refuse()
    if type(value) is not OneOf:
        return action(value)
    return value._branch_on_choices(lambda option: split(option, action, keep_missing))


def holds_where(value: OneOf, predicate: Callable[[Any], bool]) -> Condition:
    """Whether the alternative that the run takes satisfies a predicate. It needs no branch."""
    choices = possible(value)
    matching = [condition for condition, option in choices if predicate(option)]
    return len(matching) == len(choices) or any_of(matching)


def optional(exists: Condition, value: Any) -> Any:
    """`value if exists else None`. It needs no branch, and works eagerly too."""
    exists = path_conditions.decide(exists)
    if not isinstance(exists, GraphTensor):
        return value if exists else None
    return OneOf([(weak(exists), value), (negation(exists), None)])


def is_optional(value: Any) -> bool:
    """Whether a value is a tensor in some runs and None in the others, as a gradient may be."""
    options = [option for _, option in value._choices] if type(value) is OneOf else []
    others = [option for option in options if option is not None]
    return len(others) < len(options) and all(
        isinstance(each, (Tensor, Composite)) and not isinstance(each, WeakScalar) for each in others
    )


def is_not_none(value: Any) -> Condition:
    """`value is not None`."""
    return holds_where(value, lambda option: option is not None) if type(value) is OneOf else value is not None


def unless_none(value: Any, action: Callable[[Any], Any]) -> Any:
    """`None if value is None else action(value)`."""
    return split(value, lambda option: None if option is None else action(option))


class Unusable:
    """The result of a failed join, or the placeholder for a host call's `result`. Any use raises a staging error."""

    def __init__(self, staging_error: StagingError, result: Any = None) -> None:
        self._staging_error, self._result = staging_error, result

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise copy.copy(self._staging_error)

    _as_tensor = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._refuse() if self._result is None or name.startswith("_") else self._result.method(name)


for _name in [*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS, *_CONVERSIONS, "call", "iter", "str", "format"]:
    setattr(Unusable, f"__{_name}__", Unusable._refuse)
