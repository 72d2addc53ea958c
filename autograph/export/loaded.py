"""The objects and functions that `saved_model.load` gives."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autograph.api.module import Module
from autograph.export import structures
from autograph.runtime import shapes
from autograph.runtime.graph import Graph
from autograph.runtime.pickling import pickled_as
from autograph.tracing import context, tree
from autograph.tracing.concrete.function import ConcreteFunction
from autograph.tracing.operands import as_tensor
from autograph.tracing.specs import TensorSpec
from autograph.tracing.tensor import GraphTensor, TensorLike
from autograph.tracing.weak import WeakScalar


class _Overridable:
    """A property that gives way to an attribute of the same name, as the models of Keras have."""

    def __init__(self, inherited: Any) -> None:
        self._inherited = inherited

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self._inherited.__get__(instance, owner)


class Loaded(Module):
    """A Module from a saved model. It has the Variables, Modules and decorated functions of the one that was saved."""

    signatures: Mapping[str, ConcreteFunction]
    name: Any = _Overridable(Module.name)
    variables: Any = _Overridable(Module.variables)
    trainable_variables: Any = _Overridable(Module.trainable_variables)
    non_trainable_variables: Any = _Overridable(Module.non_trainable_variables)
    submodules: Any = _Overridable(Module.submodules)

    def __getattr__(self, name: str) -> Any:
        held = ", ".join(sorted(each for each in vars(self) if not each.startswith("_"))) or "nothing"
        raise AttributeError(
            f"This loaded object has no attribute {name!r}. It has: {held}. Plain Python values are not saved."
        )


class LoadedCallable(Loaded):
    """A loaded Module whose `__call__` was a decorated function."""

    @property
    def __call__(self) -> Any:
        """The function that was saved."""
        return vars(self)["__call__"]


class LoadedFunction:
    """A decorated function from a saved model. It has no source, so each call must fit a trace that was saved."""

    def __init__(
        self, name: str, traces: Sequence[ConcreteFunction], signature: inspect.Signature, input_signature: Any
    ) -> None:
        self.__name__, self.__signature__, self.input_signature = name, signature, input_signature
        self.concrete_functions = sorted(traces, key=_generality)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the most specific trace that fits. If none fits as it is, Python values and arrays are converted."""
        args, kwargs = self._bind(args, kwargs)
        return self._choose(args, kwargs)(*args, **kwargs)

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace that serves these arguments or specs. With an `input_signature`, they may be left out."""
        return self._choose(*self._bind(args or (() if kwargs else self.input_signature or ()), kwargs))

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        is_complete = not kwargs and len(args) == len(self.__signature__.parameters)
        if is_complete and all(isinstance(each, TensorLike) for each in args):
            return tuple(args), {}
        try:
            bound = self.__signature__.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.__name__}(): {error}") from None
        bound.apply_defaults()
        return structures.plain((bound.args, bound.kwargs))

    def _choose(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ConcreteFunction:
        for converts in (False, True):
            for concrete in self.concrete_functions:
                if _fits((args, kwargs), concrete.structured_input_signature, converts):
                    return concrete
        given = tree.map(lambda x: TensorSpec.from_tensor(x) if isinstance(x, TensorLike) else x, (args, kwargs))
        saved = [f"  {each.pretty_printed_signature(verbose=False)}" for each in self.concrete_functions] or ["  none"]
        raise NoTraceError(
            f"The loaded {self.__name__}() has no trace for the arguments {given[0]!r:.1000} "
            f"and the keywords {given[1]!r:.1000}. "
            "These were saved:\n"
            + "\n".join(saved)
            + "\nFix: before saving, give it an input_signature, or call it with such arguments."
        )

    def __repr__(self) -> str:
        return f"<loaded tf.function {self.__name__}>"


@pickled_as("NoTraceError")
class NoTraceError(ValueError, TypeError):
    """No saved trace fits. TensorFlow raises one base class, or with an `input_signature` the other."""


def _generality(concrete: ConcreteFunction) -> int:
    specs = [leaf for leaf in tree.leaves(concrete.structured_input_signature) if isinstance(leaf, TensorSpec)]
    return sum(shapes.MAX_RANK + 1 if spec._shape is None else spec._shape.count(None) for spec in specs)


def _fits(value: Any, expected: Any, converts: bool) -> bool:
    if isinstance(expected, TensorSpec):
        return _fits_spec(value, expected, converts)
    if isinstance(expected, dict):
        return (
            isinstance(value, dict)
            and value.keys() == expected.keys()
            and all(_fits(value[key], expected[key], converts) for key in value)
        )
    if isinstance(expected, (list, tuple)):
        return (
            isinstance(value, (list, tuple))
            and len(value) == len(expected)
            and all(_fits(*pair, converts) for pair in zip(value, expected))
        )
    return type(value) is type(expected) and repr(value) == repr(expected)


def _fits_spec(value: Any, spec: TensorSpec, converts: bool) -> bool:
    if isinstance(value, (TensorLike, TensorSpec)) and not isinstance(value, WeakScalar):
        test = shapes.compatible if converts and isinstance(value, GraphTensor) else shapes.covers
        return value.dtype is spec.dtype and test(spec._shape, value._shape)
    if not converts:
        return (
            isinstance(value, (np.ndarray, np.generic))
            and value.dtype == spec.dtype.dtype
            and shapes.covers(spec._shape, value.shape)
        )
    try:
        if context.state.graph is None:
            return _fits_spec(as_tensor(value, hint=spec.dtype), spec, converts)
        with context.recording(Graph(context.state.graph)):  # What the attempt adds is dropped.
            return _fits_spec(as_tensor(value, hint=spec.dtype), spec, converts)
    except (TypeError, ValueError, OverflowError):
        return False
