"""Element types, and the type that two of them promote to."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np


class DType:
    """The type of a tensor's elements. There is one instance of each, equal to its name and to its NumPy type."""

    __slots__ = ("_numpy", "is_bool", "is_complex", "is_floating", "is_integer", "is_unsigned", "name", "size")

    def __init__(self, name: str, numpy_type: Any = None) -> None:
        self._numpy: np.dtype[Any] = np.dtype(numpy_type or name)
        self.name = name
        self.size: int = self._numpy.itemsize
        self.is_bool: builtins.bool = self._numpy.kind == "b"
        self.is_integer: builtins.bool = self._numpy.kind in "iu"
        self.is_unsigned: builtins.bool = self._numpy.kind == "u"
        self.is_floating: builtins.bool = self._numpy.kind == "f"
        self.is_complex: builtins.bool = self._numpy.kind == "c"

    @property
    def as_numpy_dtype(self) -> Any:
        """The NumPy scalar type."""
        return self._numpy.type

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype. Under this name, NumPy accepts a DType wherever it takes one of its own."""
        return self._numpy

    @property
    def kind(self) -> str:
        """As for a NumPy dtype: "b", "i", "u", "f" or "c", and "O" for strings."""
        return self._numpy.kind

    @property
    def itemsize(self) -> int:
        """NumPy's name for `size`."""
        return self.size

    @property
    def type(self) -> Any:
        """NumPy's name for `as_numpy_dtype`."""
        return self._numpy.type

    @property
    def base_dtype(self) -> DType:
        """This type itself."""
        return self

    @property
    def real_dtype(self) -> DType:
        """The type of a complex number's parts; any other type is its own."""
        return as_dtype(np.finfo(self._numpy).dtype) if self.is_complex else self

    @property
    def min(self) -> Any:
        """The least finite value."""
        return self._limits().min

    @property
    def max(self) -> Any:
        """The greatest finite value."""
        return self._limits().max

    def is_compatible_with(self, other: object) -> builtins.bool:
        """Whether `other` names this type."""
        return self == other

    def _limits(self) -> Any:
        if not (self.is_integer or self.is_floating):
            raise TypeError(f"{self.name} has no least or greatest value")
        return np.iinfo(self._numpy) if self.is_integer else np.finfo(self._numpy)

    def __eq__(self, other: object) -> builtins.bool:
        if type(other) is DType:
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: '{self.name}'>"


bool = DType("bool")
int8, int16, int32, int64 = DType("int8"), DType("int16"), DType("int32"), DType("int64")
uint8, uint16, uint32, uint64 = DType("uint8"), DType("uint16"), DType("uint32"), DType("uint64")
float16, float32, float64 = DType("float16"), DType("float32"), DType("float64")
complex64, complex128 = DType("complex64"), DType("complex128")
string = DType("string", object)  # Arrays of `bytes` objects.

BOOLS = (bool,)
SIGNED = (int8, int16, int32, int64)
INTEGERS = SIGNED + (uint8, uint16, uint32, uint64)
FLOATS = (float16, float32, float64)
COMPLEX = (complex64, complex128)
REALS = INTEGERS + FLOATS
INEXACT = FLOATS + COMPLEX
NUMBERS = REALS + COMPLEX
ALL = BOOLS + NUMBERS + (string,)

FROM_NUMPY: dict[np.dtype[Any], DType] = {dtype.dtype: dtype for dtype in ALL}
_SPELLINGS: dict[Any, DType] = {
    **{dtype.name: dtype for dtype in ALL},
    **{float: float32, "float": float32, "half": float16, "double": float64, complex: complex128},
    **{int: int64, str: string, bytes: string},
}


def as_dtype(type_value: Any) -> DType:
    """The DType for a name, a NumPy type or a Python type. `float` means float32."""
    if isinstance(type_value, DType):
        return type_value
    if isinstance(type_value, (str, type)) and type_value in _SPELLINGS:
        return _SPELLINGS[type_value]
    if isinstance(type_value, np.dtype) or (isinstance(type_value, type) and issubclass(type_value, _NUMPY_SCALARS)):
        numpy_type = np.dtype(type_value)
        if numpy_type.kind in "SUT":
            return string
        if found := FROM_NUMPY.get(numpy_type.newbyteorder("=")):
            return found
    raise TypeError(f"{type_value!r} is not a tensor dtype. Use one of: {', '.join(dtype.name for dtype in ALL)}.")


_NUMPY_SCALARS = (np.generic, builtins.bool)


def kind_order(dtype: DType) -> int:
    """The place of a type in bool < integer < floating < complex < string."""
    return (dtype.is_bool, dtype.is_integer, dtype.is_floating, dtype.is_complex, True).index(True)


def promote(first: DType, second: DType) -> DType | None:
    """The type in which an op on both is done, or None. As in JAX, an integer never widens a float."""
    if first is second:
        return first
    if first is string or second is string:
        return None
    low, high = sorted((first, second), key=kind_order)
    if high in INEXACT and low not in INEXACT:
        return high
    return FROM_NUMPY[np.promote_types(low.dtype, high.dtype)]
