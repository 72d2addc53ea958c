"""What the public modules share: loading on first use, names for pickles, and advice on what is not offered."""

from __future__ import annotations

import importlib
import inspect
import sys
from typing import Any

_ADVICE = {
    "keras losses metrics initializers": (
        "subclass tf.Module, use the losses in tf.nn and initialise from tf.random; tf.optimizers has the optimisers"
    ),
    "constant_initializer ones_initializer zeros_initializer random_normal_initializer random_uniform_initializer": (
        "give the Variable a tensor from tf.zeros, tf.fill or tf.random"
    ),
    "version": "use tf.__version__",
    "debugging.experimental": "use tf.debugging.enable_check_numerics to find a NaN",
    "checkpoint remat": "use tf.recompute_grad to save a gradient's memory, or tf.train.Checkpoint to save Variables",
    "timestamp": "time the call from Python, or use tf.profile",
    "config.experimental_run_functions_eagerly": "use tf.config.run_functions_eagerly",
    "test.is_gpu_available test.is_built_with_cuda": 'use tf.config.list_physical_devices("GPU")',
    "compat Graph Session placeholder": "build graphs with tf.function",
    "strings lookup as_string": "turn text into integer ids in Python first",
    "ragged RaggedTensor RaggedTensorSpec": "pad, and mask with tf.sequence_mask; or keep flat values with segment ids",
    "sparse": "work on a SparseTensor's indices and values, with tf.gather and tf.math.unsorted_segment_sum",
    "SparseTensorSpec": "state the indices, values and shape as three TensorSpecs, and make the SparseTensor inside",
    "summary profiler": "return the values and log them from Python, or use tf.print",
    "io image audio data.TFRecordDataset data.TextLineDataset data.FixedLengthRecordDataset": (
        "load the data with Python, then use tf.data.Dataset.from_tensor_slices or from_generator"
    ),
    "linalg.LinearOperator": "use tf.linalg.solve on a dense matrix, or tf.linalg.tridiagonal_solve",
    "math linalg signal": "compose it of other ops, or call SciPy through tf.numpy_function",
    "experimental types": "use the op's name in tf, and a named tuple or a dataclass to group tensors",
    "raw_ops python load_op_library": "use tf.numpy_function with tf.custom_gradient",
    "bfloat16 qint8 qint16 qint32 quint8 quint16 quantization tpu lite": (
        "use float32; for other hardware, save a SavedModel and convert that with TensorFlow"
    ),
}
_ADVICE_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names.split()}

_published: set[str] = set()


def publish(module_name: str) -> None:
    """Make a module show only its `__all__`. A listed name that it lacks is a submodule, imported on first use."""
    module = sys.modules[module_name]

    def look_up(name: str) -> Any:
        if name in module.__all__:
            return importlib.import_module(f"{module_name}.{name}")
        raise AttributeError(_not_offered(module_name, name))

    vars(module).update(__getattr__=look_up, __dir__=lambda: module.__all__)
    _published.add(module_name)
    members = {name: vars(module)[name] for name in module.__all__ if name in vars(module)}
    # Of a member's several names, its own comes first.
    for name in sorted(members, key=lambda name: name != getattr(members[name], "__name__", None)):
        _give_public_name(members[name], module_name, name)


def _give_public_name(member: Any, module_name: str, name: str) -> None:
    """Make a class or a function claim to be defined where users find it, since that is what a pickle records."""
    if not (inspect.isclass(member) or inspect.isfunction(member)):
        return
    if member.__module__.startswith("autograph.") and member.__module__ not in _published:
        member.__module__, member.__qualname__ = module_name, name
        for method in (each for each in dir(member) if not each.startswith("_")):
            _give_public_name(getattr(member, method, None), module_name, f"{name}.{method}")


def _not_offered(module_name: str, name: str) -> str:
    refusal = f"module {module_name!r} has no attribute {name!r}"
    if name.startswith("_"):
        return refusal
    path = f"{module_name}.{name}".removeprefix("autograph.").removeprefix("dtypes.")
    advice = _ADVICE_BY_NAME.get("linalg.LinearOperator" if path.startswith("linalg.LinearOperator") else path)
    if advice is None and path in importlib.import_module("autograph.math").__all__:
        return f"{refusal}. Use tf.math.{name}."
    advice = advice or _ADVICE_BY_NAME.get(path.partition(".")[0])
    return f"{refusal}: it is not offered. Instead, {advice}." if advice else refusal
