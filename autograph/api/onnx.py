"""Exporting to ONNX."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from autograph.runtime import extras
from autograph.tracing.concrete.function import ConcreteFunction


def export(concrete: Any, path: str | os.PathLike[str]) -> None:
    """Write a ConcreteFunction, or a `tf.function` that has an input signature, as an ONNX model.

    Inputs take their spec's or their argument's name, and outputs their dict key, or else `output_0` and so on.
    Variables are stored with the values that they have now. One that the function writes is also an optional input,
    and has an output `NAME:updated`, to be fed back for the next call.
    """
    extras.require("onnx", "tf.onnx.export", "onnx")
    from autograph.export import functions, python_state
    from autograph.export.onnx import model

    if getattr(concrete, "input_signature", None) is not None:
        concrete = concrete.get_concrete_function()
    if not isinstance(concrete, ConcreteFunction):
        raise TypeError(
            f"tf.onnx.export needs a ConcreteFunction, not {concrete!r:.80}. "
            "Fix: pass tf.function(f).get_concrete_function(...), with a TensorSpec for each argument."
        )
    python_state.require_stateless([concrete])
    model.write(model.translate(*functions.parts_of(concrete)), Path(path))
