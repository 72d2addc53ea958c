"""A call's arguments: bound to parameters, checked against `input_signature`, and taken apart into a key."""

from __future__ import annotations

import collections
import functools
import inspect
import operator
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes, shapes
from autograph.tracing import arrays, tree
from autograph.tracing.composite import Composite
from autograph.tracing.context import is_tracing, state
from autograph.tracing.function.results import Boundary
from autograph.tracing.function.trace_types import (
    ARRAY,
    CallFlattener,
    Container,
    Identity,
    Leaf,
    Literal,
    Sink,
    TraceType,
    first_difference,
)
from autograph.tracing.function.uses import ONLY_APPENDED, uses_in
from autograph.tracing.function.values import is_joined
from autograph.tracing.ndarrays.by_value import ArrayValue, is_numpys
from autograph.tracing.operands import as_tensor
from autograph.tracing.places import is_library
from autograph.tracing.places.ownership import original_code
from autograph.tracing.specs import TensorSpec
from autograph.tracing.tensor import GraphTensor, Tensor, TensorLike
from autograph.tracing.variable import Variable

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = [inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD]
_ANY_PARAMETERS = inspect.signature(lambda *args, **kwargs: None)


class Parameters:
    """The parameters of a function. However a call is written, it binds to the same `args` and `kwargs`."""

    def __init__(self, name: str, signature: inspect.Signature, sinks: Collection[str] = ()) -> None:
        self.name = name
        self.signature = signature
        self.sinks = sinks  # The parameters that the function only appends to.
        self.function: Any = None  # Whose defaults these are. A reloader, for one, replaces them.
        self.defaults: tuple[Any, ...] = ()
        every = signature.parameters.values()
        self.positional = [parameter.name for parameter in every if parameter.kind in _POSITIONAL]
        self._rest = next((each.name for each in every if each.kind is inspect.Parameter.VAR_POSITIONAL), None)

    @classmethod
    def of(cls, function: Callable[..., Any], name: str, has_specs: bool) -> Parameters:
        """The parameters of any callable. Specs for a wrapper of `*args` and `**kwargs` describe what it wraps."""
        try:
            signature = inspect.signature(function, follow_wrapped=False)
            if has_specs and [each.kind for each in signature.parameters.values()] == _VARIADIC:
                signature = inspect.signature(function)
        except (TypeError, ValueError):
            signature = _ANY_PARAMETERS
        code = getattr(function, "__func__", function)
        variables = uses_in(original_code(code)).variables if type(code) is types.FunctionType else {}
        made = cls(name, signature, [name for name in signature.parameters if variables.get(name) == ONLY_APPENDED])
        if type(code) in (types.FunctionType, functools.partial):
            made.function, made.defaults = code, _defaults(code)
        return made

    def is_outdated(self) -> bool:
        """Whether the function has other defaults now."""
        return self.function is not None and not _identical(_defaults(self.function), self.defaults)

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments with the defaults filled in, and by position wherever they can be."""
        if not kwargs and len(args) == len(self.positional) == len(self.signature.parameters):
            return tuple(args), {}
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        bound.apply_defaults()
        return bound.args, bound.kwargs

    def labels(self, count: int) -> list[str]:
        """The function's names for its first `count` positional arguments."""
        extra = range(count - len(self.positional))
        return self.positional[:count] + [f"{self._rest}[{position}]" for position in extra]

    def check(self, specs: Sequence[Any], first: int) -> None:
        """Refuse an `input_signature`, for the parameters from `first` on, that no call could match."""
        if len(specs) > len(self.positional) - first and self._rest is None:
            raise TypeError(
                f"The input_signature of {self.name}() has {len(specs)} specs, "
                f"but the function has {len(self.positional) - first} positional parameters."
            )
        covered = self.positional[: first + len(specs)]
        for name, parameter in self.signature.parameters.items():
            if name not in covered and parameter.kind not in _VARIADIC and parameter.default is parameter.empty:
                raise TypeError(f"The input_signature of {self.name}() has no spec for `{name}`, which has no default.")


def _identical(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _defaults(function: Any) -> tuple[Any, ...]:
    keywords = getattr(function, "keywords" if type(function) is functools.partial else "__kwdefaults__", None)
    return getattr(function, "__defaults__", None), *(keywords or {}).values()


def is_spec(leaf: Any) -> bool:
    """Whether it is a TensorSpec or a Composite of them, such as a distributed dataset's `element_spec` holds."""
    parts = leaf._decompose()[1] if isinstance(leaf, Composite) else [leaf]
    return bool(parts) and all(isinstance(part, TensorSpec) for part in parts)


def conform(
    value: Any, expected: Any, label: str, function: str, by_reference: bool = False, within: tuple[int, ...] = ()
) -> Any:
    """The argument with a tensor wherever `expected` has a spec. One that does not fit is a TypeError.

    `by_reference`, a Variable that is sure to fit stays as it is. `within` has the ids of the nodes around it.
    """
    if isinstance(expected, TensorSpec):
        stays = by_reference and isinstance(value, Variable) and TensorSpec.from_tensor(value).is_subtype_of(expected)
        return value if stays else _conform_tensor(value, expected, label, function)
    if is_spec(expected) and type(value) is type(expected):
        (layout, tensors), (wanted, specs) = value._decompose(), expected._decompose()
        if layout == wanted:
            return value._recompose([_conform_tensor(*pair, label, function) for pair in zip(tensors, specs)])
    if value is expected or id(value) in within:
        return value
    if tree.is_node(expected) and (parts := tree.zip_children(value, expected)) is not None:
        within = (*within, id(value))
        new = [conform(part, spec, label + step, function, by_reference, within) for step, part, spec in parts]
        # A sequence takes the class that is expected, unless it would lose the names of its fields by that.
        is_converted = type(value) is not type(expected) and isinstance(value, (list, tuple))
        if is_converted and (hasattr(expected, "_fields") or not hasattr(value, "_fields")):
            return tree.rebuild(expected, new)
        if _identical(new, [part for _, part, _ in parts]):
            return value
        return tree.updated(dict(value) if isinstance(value, Mapping) else value, new)
    if any(map(is_spec, tree.leaves(expected))):
        raise TypeError(f"Argument `{label}` of {function}() must be nested like {expected}, but is {value!r:.200}.")
    return value


def _conform_tensor(value: Any, spec: TensorSpec, label: str, function: str) -> Any:
    tensor = value
    if not isinstance(value, TensorSpec):
        try:
            tensor = as_tensor(value, hint=spec.dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"Argument `{label}` of {function}() must fit {spec}, but {error}.") from None
    if isinstance(tensor, GraphTensor) and tensor.dtype is spec.dtype and shapes.compatible(spec._shape, tensor._shape):
        return arrays.ensure_shape(tensor, spec.shape)
    if tensor.dtype is not spec.dtype or not shapes.covers(spec._shape, tensor._shape):
        raise misfit(label, function, spec, TensorSpec(tensor._shape, tensor.dtype))
    return tensor


def with_specs(value: Any, expected: Any, whole: Collection[int], done: dict[int, Any]) -> Any:
    """An argument that conforms, with the specs in place of the tensors that the graph will take."""
    if id(value) in whole or isinstance(value, Variable):
        return value
    if is_spec(expected):
        return expected
    if isinstance(value, tuple):
        return tuple(with_specs(*pair, whole, done) for pair in zip(value, expected))
    if id(value) not in done and isinstance(value, Mapping):
        kind = collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
        done[id(value)] = kind({key: with_specs(value[key], expected[key], whole, done) for key in value})
    elif id(value) not in done and isinstance(value, list):
        done[id(value)] = [with_specs(*pair, whole, done) for pair in zip(value, expected)]
    elif id(value) not in done and tree.is_record(value):
        pairs = zip(tree.children(value), tree.children(expected))
        done[id(value)] = tree.updated(value, [with_specs(*pair, whole, done) for pair in pairs])
    return done.get(id(value), value)


def misfit(label: str, function: str, expected: Any, given: Any) -> TypeError:
    """The error for an argument that a signature rules out."""
    return TypeError(f"Argument `{label}` of {function}() must fit {expected}, but is {given}.")


def is_array(value: Any) -> bool:
    """Whether an argument is a library's array or scalar, which becomes a tensor."""
    if isinstance(value, (np.ndarray, np.generic)):
        numeric = value.dtype.newbyteorder("=") in dtypes.FROM_NUMPY and not value.dtype.hasobject
        text = isinstance(value, np.ndarray) and (
            value.dtype.kind in "SUT"
            or (value.dtype.hasobject and all(isinstance(x, (str, bytes)) for x in value.flat))
        )
        return (numeric or text) and not hasattr(value, "mask")
    foreign = hasattr(type(value), "__dlpack__") or (hasattr(type(value), "__array__") and is_library(value))
    return foreign and not isinstance(value, TensorLike)


class Arguments(CallFlattener):
    """The arguments of one call, taken apart.

    With `abstract`, a TensorSpec stands for a tensor. Objects whose ids are in `whole` are passed as they are.
    """

    def __init__(
        self,
        parameters: Parameters,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        abstract: bool = False,
        whole: Collection[int] = (),
    ) -> None:
        super().__init__()
        self.args, self.kwargs, self.whole = args, kwargs, whole
        self.abstract = abstract
        is_inner = is_tracing() or state.fallback is not None
        self.boundary = Boundary.CONCRETE if abstract else Boundary.INNER if is_inner else Boundary.OUTER
        self.has_numpy = False  # Whether an array or a NumPy number is passed as it is.
        self.staged = False  # Whether some argument could be handed on as it is only within the caller's own trace.
        self.passed: dict[int, Tensor] = {}  # By position, those of `tensors` that the caller itself gave.
        self.labels = [*parameters.labels(len(args)), *sorted(kwargs)]
        values = [*args, *(kwargs[name] for name in sorted(kwargs))]
        self.trace_types = [self._argument(value, name in parameters.sinks) for name, value in zip(self.labels, values)]
        self.keywords = tuple(kwargs)
        self.orders.append(tuple(map(sorted(kwargs).index, kwargs)))
        self.key = (tuple(self.trace_types), tuple(sorted(kwargs)))
        self.hash = hash(self.key)
        self.types = self.tensor_types()

    def _argument(self, value: Any, only_appended: bool) -> TraceType:
        if only_appended and type(value) is list and id(value) not in self.whole and not is_joined(value):
            self.containers.append(value)  # Not remembered: it may well be read under another name.
            return Sink()
        return self.flatten(value)

    def special(self, value: Any) -> TraceType | None:
        if isinstance(value, Tensor) and id(value) not in self.whole:
            self.passed[len(self.tensors)] = value
            self.staged |= isinstance(value, ArrayValue) and value._made_by is not None
            return self.leaf(value)
        if self.abstract and isinstance(value, TensorSpec):
            return self.leaf(value)
        is_inner = self.boundary is Boundary.INNER
        self.has_numpy |= is_inner and is_array(value)
        self.staged |= is_joined(value) or (is_inner and is_array(value) and not isinstance(value, np.generic))
        if id(value) in self.whole or self.staged:
            return Identity(value)
        if is_inner or not is_array(value):
            return None
        leaf = self.leaf(as_tensor(value))
        return ARRAY if is_numpys(value) and not self.abstract else leaf

    def other(self, value: Any) -> TraceType:
        if isinstance(value, (types.BuiltinMethodType, types.MethodWrapperType)):
            return Literal((id(value.__self__), value.__qualname__), value)
        return Identity(value)


def tensor_labels(labels: Sequence[str], trace_types: Sequence[TraceType]) -> list[str]:
    """The expression, such as `batch['x']`, for each tensor among a function's arguments."""
    walks = (trace_type.walk(label) for label, trace_type in zip(labels, trace_types))
    return [label for walk in walks for label, trace_type in walk if isinstance(trace_type, Leaf)]


def difference(old: Sequence[TraceType], new: Arguments) -> tuple[str, str, str] | None:
    """The first argument, or part of one, whose trace type has changed: its label, what it was, and what it is."""
    if len(old) != len(new.trace_types):
        return "the number of arguments", str(len(old)), str(len(new.trace_types))
    for label, before, after in zip(new.labels, old, new.trace_types):
        if found := first_difference(before, after, label):
            return f"`{found[0]}`", str(found[1]), str(found[2])
    return None


def classes_in(trace_types: Sequence[TraceType]) -> set[type]:
    """The user's classes of which the arguments hold copied instances."""
    parts = (part for trace_type in trace_types for _, part in trace_type.walk(""))
    return {part.kind for part in parts if isinstance(part, Container) and not is_library(part.kind)}
