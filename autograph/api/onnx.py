"""Exporting to ONNX."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from runtime import extras
from tracing.concrete.function import ConcreteFunction
from tracing.function.layouts import Container, Layout, Leaf, Recomposed


def export(concrete: Any, path: str | os.PathLike[str]) -> None:
    """Write a ConcreteFunction, or a `tf.function` that has an input signature, as an ONNX model.

    Inputs take their spec's or their argument's name, and outputs their dict key, or else `output_0` and so on.
    Variables are stored with the values that they have now. One that the function writes is also an optional input,
    and has an output `NAME:updated`, to be fed back for the next call.
    """
    extras.require("onnx", "tf.onnx.export", "onnx")
    from autograph.export.onnx import model

    if getattr(concrete, "input_signature", None) is not None:
        concrete = concrete.get_concrete_function()
    if not isinstance(concrete, ConcreteFunction):
        raise TypeError(
            f"tf.onnx.export needs a ConcreteFunction, not {concrete!r:.80}. "
            "Fix: pass tf.function(f).get_concrete_function(...), with a TensorSpec for each argument."
        )
    keys = list(_keys(concrete._traced.result, ()))
    if len(keys) != concrete._traced.result_count:
        raise ValueError(
            f"The result of {concrete.name}() is not all tensors: a part may be None, text, or a list whose length "
            "depends on a tensor. Fix: return tensors on every path, and tf.stack such a list."
        )
    outputs = ["/".join(key) or f"output_{position}" for position, key in enumerate(keys)]
    captured = [np.asarray(tensor) for tensor in concrete.captured_inputs]
    model.write(model.translate(concrete._graph, concrete.name, concrete._labels, outputs, captured), Path(path))


def _keys(layout: Layout, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The way to each tensor of a result. Positions count only below a key or a field."""
    if isinstance(layout, Leaf):
        yield path
    elif isinstance(layout, Recomposed):
        yield from (path and (*path, str(position)) for position in range(layout.count))
    elif isinstance(layout, Container):
        names = [str(key.value) for key in layout.keys] or getattr(layout.kind, "_fields", None)
        for position, item in enumerate(layout.items):
            yield from _keys(item, (*path, names[position]) if names else path and (*path, str(position)))
        for name, item in layout.attributes:
            yield from _keys(item, (*path, name))
