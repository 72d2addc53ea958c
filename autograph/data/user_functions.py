"""Tracing a user's function of an item, once. That freezes the Python state that it reads, so it may change none."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from autograph.api.conversion import converted
from autograph.data.functions import TracedFunction
from autograph.data.numbers import Leaf, tensor
from autograph.runtime.errors import Location
from autograph.runtime.graph import Type
from autograph.tracing import context
from autograph.tracing.context import state
from autograph.tracing.errors import MutationError, explain
from autograph.tracing.function.observer import Observer
from autograph.tracing.function.polymorphic import Function
from autograph.tracing.places import Attribute, Place
from autograph.tracing.specs import TensorSpec
from autograph.tracing.staging.joins import Region
from autograph.tracing.tensor import Tensor

_Description = TypeVar("_Description")


def trace_function(
    function: Any,
    role: str,
    types: Sequence[Type],
    arguments: Callable[[list[Tensor]], Sequence[Any]],
    flatten: Callable[[Any], tuple[_Description, Sequence[Leaf]]],
) -> tuple[TracedFunction, _Description]:
    """Trace a function of the `arguments` for some leaves. `flatten` describes its result, and gives the leaves."""
    if not callable(function):
        raise TypeError(f"{role} must be a function, not {function!r:.80}")
    description: Any = None

    def of_leaves(leaves: Sequence[Tensor]) -> list[Tensor]:
        nonlocal description
        description, results = flatten(converted(function)(*arguments(list(leaves))))
        return [tensor(leaf) for leaf in results]

    if context.is_tracing():
        return TracedFunction.of(functools.partial(_in_a_region, function, of_leaves), types), description

    def watched(*leaves: Tensor) -> list[Tensor]:
        results = of_leaves(leaves)
        assert isinstance(state.watcher, Observer)
        _refuse_changes(function, state.watcher.snapshot.changes())
        return results

    # Only a decorated function's trace records what Python does.
    watched.__name__ = name_of(function)
    whole = Function(watched, converted)
    concrete = whole.get_concrete_function(*[TensorSpec(shape, dtype) for dtype, shape in types])
    return TracedFunction.of(lambda leaves: concrete(*leaves), types), description


def _in_a_region(function: Any, of_leaves: Callable[..., list[Tensor]], leaves: Sequence[Tensor]) -> list[Tensor]:
    """Trace the function inside another trace. Like a loop's body, it runs as often as the graph decides."""
    graph, results = context.state.graph, list[Tensor]()
    assert graph is not None
    path = Region(graph, [function], None, "", in_loop=True).trace(graph, lambda: results.extend(of_leaves(leaves)))
    if path.error:
        raise path.error
    _refuse_changes(function, path.changes)
    return results


def name_of(function: Any) -> str:
    """A function's name, for messages."""
    return getattr(function, "__name__", type(function).__name__)


def _refuse_changes(function: Any, changed: Iterable[Place]) -> None:
    code = getattr(function, "__code__", None)
    for place in (each for each in changed if not (type(each) is Attribute and each.is_cache())):
        raise MutationError(
            explain(
                f"`{name_of(function)}` changes `{place.label}`.",
                "A dataset's function is traced once, and its graph cannot change Python's state for each item.",
                "keep that state in a tf.Variable, or change it in the loop over the dataset.",
                code and Location(code.co_filename, code.co_firstlineno, code.co_name),
            )
        )
