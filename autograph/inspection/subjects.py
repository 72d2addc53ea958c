"""The callables that the inspection tools take: a decorated function, a plain one, or a ConcreteFunction."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from autograph.api.function import function as decorate
from autograph.inspection.listing import Line, excerpt_at
from autograph.tracing import tree
from autograph.tracing.concrete.function import ConcreteFunction
from autograph.tracing.context import is_tracing
from autograph.tracing.function.polymorphic import Function
from autograph.tracing.source_files import is_ours
from autograph.tracing.specs import TensorSpec
from autograph.tracing.tensor import TensorLike


def require_no_trace(tool: str) -> None:
    """Refuse to run in a trace: the tools trace functions of their own, which cannot take another trace's tensors."""
    if is_tracing():
        raise RuntimeError(f"tf.{tool} cannot be used inside a decorated function. Fix: call it from outside.")


def decorated(function: Callable[..., Any]) -> Function[..., Any]:
    """Decorate a function, unless it is decorated already."""
    function = _behind(function)
    return function if isinstance(function, Function) else decorate(function)


def for_arguments(function: Callable[..., Any], args: Any, kwargs: Any) -> Function[..., Any]:
    """The decorated function whose traces take these arguments. For tensors and specs, `jit` has one apart."""
    polymorphic = decorated(function)
    has_tensors = any(isinstance(leaf, (TensorLike, TensorSpec)) for leaf in tree.leaves((args, kwargs)))
    return polymorphic._exported() if has_tensors else polymorphic


def _behind(function: Any) -> Any:
    """The `__call__` method that users wrote for an object, such as a Module. Anything else stands for itself."""
    code = getattr(inspect.unwrap(type(function).__call__), "__code__", None)
    return function if code is None or is_ours(code.co_filename) else function.__call__


def start_of(function: Any) -> Line | None:
    """The first line of the user's code behind a callable."""
    if isinstance(function, ConcreteFunction):  # It keeps no Python function, but its nodes know their lines.
        lines = [node.location[:2] for node in function._graph.nodes if node.location]
        return excerpt_at(lines[-1])[:2] if lines else None
    function = inspect.unwrap(getattr(function, "func", function))
    code = getattr(inspect.unwrap(_behind(function)), "__code__", None)
    return None if code is None or is_ours(code.co_filename) else (code.co_filename, code.co_firstlineno)
