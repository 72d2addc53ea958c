"""Formatting and printing that wait for the run."""

from __future__ import annotations

import dataclasses
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.operators import host_calls, library_calls, objects
from autograph.operators.arguments import nested
from autograph.operators.known import Origin
from autograph.runtime import ops
from autograph.tracing.context import is_tracing, state, under_tensor_control
from autograph.tracing.dispatch import apply
from autograph.tracing.staging import text as fields
from autograph.tracing.staging.packing import OutputSpec, frozen, is_staged, pack
from autograph.tracing.staging.structures import flatten_node
from autograph.tracing.tensor import TensorLike


def involves_tensors(value: Any) -> bool:
    """Whether the text of a value would depend on the run."""
    trace = state.trace
    return trace is not None and is_staged(value, (TensorLike,), shapes=trace.prints_sizes or under_tensor_control())


def formatted(function: Callable[..., str], *arguments: Any) -> str:
    """`function(*arguments)`, now or as a field that the run fills in."""
    for thing in filter(library_calls.is_outside, nested(arguments) if is_tracing() else ()):
        raise library_calls.unreadable(thing, "Formatting")
    return fields.field(function, frozen(arguments)) if involves_tensors(arguments) else function(*arguments)


class _Shown:
    """A proxy for a value in an f-string, whose formatting may wait for the run."""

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
    return _Shown(value) if involves_tensors(value) or (is_tracing() and library_calls.is_outside(value)) else value


def text(string: str) -> str:
    """An f-string's value."""
    return fields.guarded(string) if is_tracing() else string


def modulo(left: Any, right: Any) -> Any:
    """`left % right`, which may be formatting."""
    if isinstance(left, str) and is_tracing():
        library_calls.check_factories([right], "Formatting")
    return formatted(operator.mod, left, right) if isinstance(left, str) else left % right


def print_(*values: Any, file: Any = None, **options: Any) -> None:
    """`print`. It waits for the run if it shows a tensor, if a tensor decides on it, or if it writes to a file.

    Under `jit` it always does.
    """
    is_late = [involves_tensors(value) or objects.is_host_object(value) for value in values]
    texts = [value if late else str(value) for value, late in zip(values, is_late)]
    stream = host_calls.stream_of(sys.stdout if file is None else file)
    shows_tensors = involves_tensors((texts, options.get("sep"), options.get("end")))
    must_wait = shows_tensors or under_tensor_control() or state.numpy is not None
    if stream is None and not shows_tensors and not objects.is_host_object(file):
        print(*texts, file=file, **options)
    elif stream is None or (must_wait and any(map(objects.is_host_object, values))):
        receiver = None if stream else file
        host_calls.host_call(_print, Origin("io", "write"), receiver, texts, {**options, "file": file})
    elif must_wait:
        tensors, spec = pack((tuple(texts), options), read_variables=True)
        apply(ops.callback, *tensors, function=Print(spec, stream.name), types=(), label="print")
    else:
        state.watcher.printed(functools.partial(print, *map(str, texts), file=stream.get(), **options))


def _print(*values: Any, **options: Any) -> None:
    print(*map(_numpy_form, values), **options)


def _numpy_form(value: Any) -> Any:
    if isinstance(value, TensorLike):
        return value.numpy()
    parts = flatten_node(value) if isinstance(value, (list, tuple, dict)) else None
    return parts[0].unflatten({key: _numpy_form(field) for key, field in parts[1].items()}) if parts else value


@dataclasses.dataclass(frozen=True, eq=False)
class Print:
    """The function of a node that prints to a standard stream. Its parts are open to view, so that it can be saved."""

    spec: OutputSpec
    stream: str

    def __call__(self, *arrays: np.ndarray) -> tuple[()]:
        values, options = self.spec.from_arrays(arrays)
        _print(*values, file=getattr(sys, self.stream), **options)
        return ()
