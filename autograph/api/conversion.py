"""`tf.autograph`: looking at conversion, and steering it."""

from __future__ import annotations

import enum
import functools
import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, TypeVar

from autograph.tracing.context import is_tracing

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Feature(enum.Enum):
    """The optional parts of TensorFlow's conversion. Here every one of them is always on."""

    ALL = "ALL"
    ASSERT_STATEMENTS = "ASSERT_STATEMENTS"
    BUILTIN_FUNCTIONS = "BUILTIN_FUNCTIONS"
    EQUALITY_OPERATORS = "EQUALITY_OPERATORS"
    LISTS = "LISTS"


def to_code(entity: Callable[..., Any], recursive: bool = True, experimental_optional_features: Any = None) -> str:
    """The converted source of a function or method, decorated or not. In it, `ag` is `autograph.operators`."""
    from autograph.conversion import printing, source
    from autograph.tracing.places.ownership import is_converted, original_code

    function = _python_function(entity)
    code = original_code(function)
    try:
        return printing.converted_text(source.find(code, function.__globals__, verify=not is_converted(code)))
    except source.NoSourceError as error:
        raise _no_source(function, str(error)) from None


def to_graph(entity: _Function, recursive: bool = True, experimental_optional_features: Any = None) -> _Function:
    """The converted function. In a trace its control flow can be staged; outside one it does what `entity` does."""
    from autograph.operators import swapping
    from autograph.tracing.errors import unconverted
    from autograph.tracing.places.ownership import original_code

    function = _python_function(entity)
    code = swapping.converted_code(function)
    if code is None:
        raise _no_source(function, unconverted[id(original_code(function))])
    made: Any = functools.update_wrapper(swapping.copy_with(function, code), function)
    del made.__wrapped__
    made._is_from_to_graph = True  # Its branches are staged even where those of its caller are not.
    bound = getattr(entity, "python_function", entity)
    return MethodType(made, bound.__self__) if isinstance(bound, MethodType) else made  # type: ignore[return-value]


def _python_function(entity: Any) -> FunctionType:
    function = getattr(entity, "python_function", entity)
    if not inspect.isroutine(function) and callable(function) and not isinstance(function, (type, functools.partial)):
        function = type(function).__call__
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType):
        raise TypeError(f"only a function or method that is written in Python can be converted, not {entity!r}")
    return function


def _no_source(function: FunctionType, reason: str) -> Exception:
    from autograph.runtime.errors import Location
    from autograph.tracing.errors import SourceError, explain

    return SourceError(
        explain(
            f"`{function.__name__}` cannot be converted.",
            f"Conversion rewrites a function's source, but {reason}.",
            "define the function in a file or a notebook, and import it again.",
            Location(function.__code__.co_filename, function.__code__.co_firstlineno, function.__name__),
        )
    )


def do_not_convert(func: Any = None) -> Any:
    """A decorator that leaves a function as it is written, so that only Python values may decide its branches."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> Any:
        return (as_written(func) if is_tracing() else func)(*args, **kwargs)

    return unconverted


def set_loop_options(
    parallel_iterations: Any = None,
    swap_memory: Any = None,
    maximum_iterations: Any = None,
    shape_invariants: Any = None,
) -> None:
    """Set options for the loop whose body this call begins, while it is traced.

    The loop stops after `maximum_iterations`. The other options are accepted and not needed: a loop variable's shape
    may change without being declared.
    """
    if maximum_iterations is not None:
        from autograph.operators.statements import limit_iterations

        limit_iterations(maximum_iterations)


def converted(function: Callable[..., Any]) -> Callable[..., Any]:
    """The source transform: a callable that, inside a trace, runs `function` and all the user's code that it reaches
    converted. It leaves every function as it found it.
    """
    from autograph.operators.entry import _traced_call

    return functools.partial(_traced_call, function, False)


def as_written(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `converted`, but only Python values may decide a branch. Calls into libraries are judged all the same."""
    from autograph.operators.entry import _traced_call

    return functools.partial(_traced_call, function, True)
