"""Formatting and printing that wait for the run."""

from __future__ import annotations

import dataclasses
import io
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from runtime import ops
from tracing.context import is_tracing, state
from tracing.dispatch import apply
from tracing.staging import text as fields
from tracing.staging.packing import Realiser, frozen, is_staged, pack
from tracing.staging.state import under_tensor_control
from tracing.staging.structures import take_apart
from tracing.staging.watching import current
from tracing.tensor import TensorLike

_LOGGING = frozenset({"debug", "info", "warning", "error", "exception", "critical", "log"})
_PUTS = ("put", "put_nowait")


def involves_tensors(value: Any) -> bool:
    """Whether the text of a value would depend on the run."""
    trace = state.trace
    return trace is not None and is_staged(value, (TensorLike,), shapes=trace.measures_sizes or under_tensor_control())


def formatted(function: Callable[..., str], *arguments: Any) -> str:
    """`function(*arguments)`, now or as a field that the run fills in."""
    return fields.field(function, frozen(arguments)) if involves_tensors(arguments) else function(*arguments)


class _Shown:
    def __init__(self, value: Any) -> None:
        self._value = value

    def __format__(self, spec: str) -> str:
        return formatted(format, self._value, spec)

    def __str__(self) -> str:
        return formatted(str, self._value)

    def __repr__(self) -> str:
        return formatted(repr, self._value)


def shown(value: Any) -> Any:
    """What to format in an f-string in the value's place."""
    return _Shown(value) if involves_tensors(value) else value


def text(string: str) -> str:
    """An f-string's value."""
    return fields.guarded(string) if is_tracing() else string


def modulo(left: Any, right: Any) -> Any:
    """`left % right`, which may be formatting."""
    return formatted(operator.mod, left, right) if isinstance(left, str) else left % right


def print_(*values: Any, **options: Any) -> None:
    """`print`. It waits for the run if it shows a tensor, or if a tensor decides whether it happens."""
    if options.get("file") is None and _standard_name(sys.stdout) is None:
        options["file"] = sys.stdout
    must_wait = under_tensor_control() or involves_tensors((values, options.get("sep"), options.get("end")))
    if not current.watcher.postpones(options.get("file"), must_wait):
        return print(*values, **options)
    stream = _standard_name(options.get("file"))
    file = options.pop("file", None)

    def write(*values: Any, **options: Any) -> None:
        print(*map(_numpy_form, values), file=getattr(sys, stream) if stream else file, **options)

    texts = [value if involves_tensors(value) else str(value) for value in values]
    in_the_run(write, "print", texts, options, "stdout" if file is None else stream)


def _standard_name(stream: Any) -> str | None:
    """Which standard stream this is, if any. One that the function itself has put there is a file like any other."""
    assert state.trace is not None
    return next((name for name, standard in state.trace.streams.items() if stream is standard), None)


def _numpy_form(value: Any) -> Any:
    if isinstance(value, TensorLike):
        return value.numpy()
    parts = take_apart(value) if isinstance(value, (list, tuple, dict)) else None
    return parts[0].build({key: _numpy_form(field) for key, field in parts[1].items()}) if parts else value


@dataclasses.dataclass(frozen=True, eq=False)
class Deferred:
    """The function of a node that makes a call in the run. Its parts are open to view, so that it can be saved."""

    function: Callable[..., Any]
    realise: Realiser
    stream: str | None  # If the call is a `print` to a standard stream, that stream's name.

    def __call__(self, *arrays: np.ndarray) -> tuple[()]:
        positional, named = self.realise.from_arrays(arrays)
        self.function(*positional, **named)
        return ()


def in_the_run(function: Callable[..., Any], label: str, args: Any, kwargs: Any, stream: str | None = None) -> None:
    """Call a function that gives no result when the run gets here, with the values that its arguments then have."""
    tensors, realise = pack((tuple(args), kwargs), read_variables=True)
    apply(ops.callback, *tensors, function=Deferred(function, realise, stream), types=(), label=label)


def is_output(callee: Any) -> bool:
    """Whether a library's function only writes somewhere: to a log, a warning, a file or a queue."""
    name, owner = getattr(callee, "__name__", None), getattr(callee, "__self__", None)
    module = getattr(callee, "__module__", None)
    if isinstance(owner, io.IOBase):
        return name in ("write", "writelines", "flush")
    if name in _PUTS:
        return any(base.__module__.lstrip("_") == "queue" for base in type(owner).__mro__)
    return (module == "logging" and name in _LOGGING) or (module, name) in (("_warnings", "warn"), ("pprint", "pprint"))


def write_output(callee: Any, *args: Any, **kwargs: Any) -> Any:
    """Call such a function, now or in the run, on the same terms as `print`."""
    sink = getattr(callee, "__self__", None)
    if not current.watcher.postpones(sink, under_tensor_control() or involves_tensors((args, kwargs))):
        if callee.__name__ in _LOGGING or (callee.__name__ == "warn" and len(args) < 3):
            kwargs["stacklevel"] = kwargs.get("stacklevel", 1) + 1  # They blame their caller, which is now this.
        return callee(*args, **kwargs)
    stream = _standard_name(sink)

    def write(*args: Any, **kwargs: Any) -> None:
        function = getattr(getattr(sys, stream), callee.__name__) if stream else callee
        function(*(args if callee.__name__ in _PUTS else map(_numpy_form, args)), **kwargs)

    in_the_run(write, callee.__name__, args, kwargs)
    return len(args[0]) if callee.__name__ == "write" and not involves_tensors(args) else None
