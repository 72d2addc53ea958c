"""Element types, and conversions between them."""

# fmt: off
# isort: off
from autograph.api.elementwise import complex, saturate_cast
from autograph.api.namespaces import publish as _publish
from autograph.runtime.dtypes import (
    DType, as_dtype, bool, complex128, complex64, float16, float16 as half, float32, float64, float64 as double, int16,
    int32, int64, int8, string, uint16, uint32, uint64, uint8,
)
from autograph.tracing.arrays import cast

__all__ = [
    "DType", "as_dtype", "bool", "cast", "complex", "complex64", "complex128", "double", "float16", "float32",
    "float64", "half", "int8", "int16", "int32", "int64", "saturate_cast", "string", "uint8", "uint16", "uint32",
    "uint64",
]

_publish(__name__)
