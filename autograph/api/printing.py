"""Printing tensors as a graph runs, in TensorFlow's layout."""

from __future__ import annotations

import dataclasses
import pprint
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.api import nest
from autograph.runtime import ops
from autograph.tracing import context
from autograph.tracing.dispatch import apply
from autograph.tracing.indexed_slices import IndexedSlices
from autograph.tracing.messages import summary
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import TensorLike

_FILE_PREFIX = "file://"


class Verbatim:
    """Text that `pprint` leaves as it is."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text


def _standard_name(stream: Any) -> str | None:
    names = (name for name in ("stderr", "stdout") if stream is None or stream is getattr(sys, name))
    return next(names, None)


@dataclasses.dataclass(frozen=True, eq=False)
class Printer:
    """The function of a `print` node. Its parts are open to view, so that it can be saved."""

    spec: Any
    write: Callable[[str], Any]
    stream: str | None  # The name of the standard stream that `write` writes to.
    edge: int
    sep: str
    end: str

    def __call__(self, *arrays: np.ndarray) -> tuple[()]:
        self.write(_line(self.spec.from_arrays(arrays), self.edge, self.sep, self.end))
        return ()


def _writer(stream: Any) -> Callable[[str], Any]:
    if isinstance(stream, str) and stream.startswith(_FILE_PREFIX):

        def append(text: str) -> None:
            with open(stream.removeprefix(_FILE_PREFIX), "a", encoding="utf-8") as file:
                file.write(text)

        return append
    if callable(stream):  # A logger's method, which ends the line itself.
        return lambda text: stream(text.removesuffix("\n"))
    # A standard stream is looked up on each call, in case it has been redirected since the trace.
    standard = _standard_name(stream)
    if standard is None and not hasattr(stream, "write"):
        raise ValueError(f'`output_stream` must be an open file, a logging function or "file://path", not {stream!r}')

    def write(text: str) -> None:
        file = stream if standard is None else getattr(sys, standard)
        file.write(text)
        file.flush()

    return write


def print(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int | None = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> None:
    """Write values on every call, in program order, to standard error unless `output_stream` says otherwise.

    That may be an open file, a logging function or "file://path". Long axes show `summarize` items at each end.
    """
    write, edge = _writer(output_stream), 3 if summarize is None else summarize
    if not context.is_tracing():
        write(_line(inputs, edge, sep, end))
        return
    from autograph.tracing.staging.packing import pack

    packed = pack(inputs, read_variables=True)
    printer = Printer(packed.spec, write, _standard_name(output_stream), edge, sep, end)
    apply(ops.callback, *packed.tensors, function=printer, types=(), label="print")


def _line(values: Sequence[Any], edge: int, sep: str, end: str) -> str:
    def shown(leaf: Any) -> Any:
        is_array = isinstance(leaf, (TensorLike, IndexedSlices, np.ndarray))
        return Verbatim(summary(as_tensor(leaf)._array, edge)) if is_array else leaf

    with context.running(None):
        texts = [item if isinstance(item, str) else pprint.pformat(nest.map_structure(shown, item)) for item in values]
    return sep.join(texts) + end
