"""Dtypes, shapes and arrays out of TensorFlow's protocol buffers. `tracing.concrete` has the schema and the reverse."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograph.export import attributes, decoding
from autograph.export.checks import DamagedError, UnsupportedError, require
from autograph.runtime import dtypes, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.shapes import Shape
from autograph.tracing.concrete.schema import DATA_TYPES, message

_NAMES = {number: name for name, number in DATA_TYPES.items()}
_DTYPES = {DATA_TYPES[dtype.name]: dtype for dtype in dtypes.ALL}
_FIELDS = {
    "float16": "half_val", "float32": "float_val", "float64": "double_val", "bool": "bool_val", "string": "string_val",
    "int64": "int64_val", "uint32": "uint32_val", "uint64": "uint64_val",
    "complex64": "scomplex_val", "complex128": "dcomplex_val",
}  # fmt: skip


def parse(name: str, data: bytes) -> Any:
    """The message of a kind that some bytes hold."""
    from google.protobuf.message import DecodeError

    try:
        return message(name).FromString(data)
    except (DecodeError, UnicodeDecodeError):
        pass
    raise DamagedError(f"its {name} is cut short or altered")


def is_dtype(number: int) -> bool:
    """Whether one of TensorFlow's dtypes is also one of ours."""
    return number in _DTYPES


def dtype_of(number: int) -> DType:
    """The dtype that TensorFlow gives this number."""
    if number not in _DTYPES:
        raise UnsupportedError(f"Tensors of TensorFlow's dtype {_NAMES.get(number, number)} cannot be loaded.")
    return _DTYPES[number]


def shape_of(proto: Any) -> Shape:
    """The shape in a TensorShapeProto."""
    return attributes.decode_shape(
        None if proto.unknown_rank else [None if dim.size == -1 else dim.size for dim in proto.dim]
    )


def static_shape_of(proto: Any) -> tuple[int, ...]:
    """The shape in a TensorShapeProto that must leave nothing unknown."""
    shape = shape_of(proto)
    if not shapes.is_static(shape):
        raise DamagedError("a stored tensor has no shape")
    return shape


def stored_elements(proto: Any) -> np.ndarray:
    """The elements that a TensorProto lists. If they are fewer than its shape holds, the last one repeats."""
    dtype, count = dtype_of(proto.dtype), math.prod(static_shape_of(proto.tensor_shape))
    if proto.tensor_content and dtype is not dtypes.string:
        return decoding.elements(proto.tensor_content, dtype, [count])
    listed = list(getattr(proto, _FIELDS.get(dtype.name, "int_val")))
    if dtype is dtypes.float16:
        elements = np.array(listed, np.int64).astype(np.uint16).view(np.float16)
    elif dtype.is_complex:
        elements = np.array(listed, dtype.real_dtype.dtype).view(dtype.dtype)
    else:
        elements = np.array(listed, dtype.dtype)
    require(len(elements) <= count, "a constant has too many elements")
    return elements if len(elements) or not count else np.array([b"" if dtype is dtypes.string else 0], dtype.dtype)


def array_of(proto: Any, most_repeats: int = 2**16) -> np.ndarray:
    """The array in a TensorProto. It may be only so much larger than the message."""
    shape, elements = static_shape_of(proto.tensor_shape), stored_elements(proto)
    missing = math.prod(shape) - len(elements)
    require(missing <= most_repeats, f"a constant of shape {shape} lists only {len(elements)} elements")
    return (np.concatenate([elements, elements[-1:].repeat(missing)]) if missing else elements).reshape(shape)
