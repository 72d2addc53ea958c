"""Python numbers whose values depend on a tensor. Among themselves they follow Python's arithmetic, not a tensor's.

Python's integers have no limit and these have 64 bits, so a result that does not fit raises OverflowError. Each one
carries a bound on its size, which shows most of those checks to be needless.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.runtime.graph import Value
from autograph.tracing.context import state, user_location
from autograph.tracing.dispatch import apply, value_of
from autograph.tracing.tensor import GraphTensor, Tensor

WIDEST = 63
LENGTH_BITS = 40  # The bound on a length or a position.
A_WEAK_INT = "a Python int that depends on a tensor"
NEGATIVE_POWER = "a negative power that depends on a tensor needs a float base, such as 2.0"
COMPLEX_POWER = "the power would be a complex number"
NO_ROOM = "does not fit in"  # The words of each OverflowError that Python itself would not raise.
_LIMITS = (f"{NO_ROOM} int64", "an integer of 64 bits", NEGATIVE_POWER, COMPLEX_POWER)
DTYPES = {bool: dtypes.bool, int: dtypes.int64, float: dtypes.float64, complex: dtypes.complex128}
_TYPES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}  # By NumPy's kinds.


class WeakScalar(GraphTensor):
    """A Python bool, int, float or complex in a graph: wide until it meets a tensor, whose dtype it then takes."""

    __slots__ = ("_bits",)

    def __init__(self, value: Value, bits: int = WIDEST) -> None:
        super().__init__(value)
        self._bits = 1 if value.dtype.is_bool else min(bits, WIDEST)  # An integer lies in [-2**bits, 2**bits).

    if TYPE_CHECKING:
        # `staging.scalars` installs these, the other operators and `__str__`.
        def __neg__(self) -> Any: ...
        def __pos__(self) -> Any: ...
        def __abs__(self) -> Any: ...
        def _count(self, bits: Callable[[Tensor, Tensor], Tensor]) -> WeakScalar: ...

    def _as_dtype(self, dtype: DType, require: Callable[[Tensor, DType], None] | None = None) -> Tensor:
        """An ordinary tensor of this number. `require` takes the place of `require_room`, for an int."""
        tensor = GraphTensor(self._value)
        if dtype is self.dtype:
            return tensor
        result = apply(ops.cast, tensor, dtype=dtype)
        if self.dtype.is_integer and dtype.is_integer and (dtype.min == 0 or self._bits >= 8 * dtype.size):
            fits = tensor >= 0 if dtype.size == 8 else apply(ops.cast, result, dtype=self.dtype) == tensor
            (require or require_room)(fits, dtype)
        return result

    def _as_tensor(self) -> Tensor:
        return self._as_dtype({dtypes.int64: dtypes.int32, dtypes.float64: dtypes.float32}.get(self.dtype, self.dtype))

    @property
    def _python_type(self) -> type:
        return python_type(self)

    def __hash__(self) -> int:  # type: ignore[override]
        self._refuse("a set, or a dict's key")

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(python_type(self), name):
            self._refuse(f"`.{name}`")
        return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        return f"<{python_type(self).__name__} that depends on a tensor>"

    def is_integer(self) -> Any:
        """As for a Python number."""
        return self % 1 == 0

    def bit_length(self) -> Any:
        """As for a Python int."""
        return self._count(lambda size, shifts: size >> shifts != 0)

    def bit_count(self) -> Any:
        """As for a Python int."""
        return self._count(lambda size, shifts: size >> shifts & 1)

    def conjugate(self) -> Any:
        """As for a Python number."""
        return self._of_complex(ops.conjugate) if self.dtype.is_complex else +self

    @property
    def real(self) -> Any:
        """As for a Python number."""
        return self._of_complex(ops.real) if self.dtype.is_complex else +self

    @property
    def imag(self) -> Any:
        """As for a Python number."""
        return self._of_complex(ops.imaginary) if self.dtype.is_complex else 0.0 if self.dtype.is_floating else 0

    def _of_complex(self, op: ops.Primitive) -> WeakScalar:
        return weak(apply(op, GraphTensor(self._value)))


def weak(tensor: Tensor, bits: int | None = None) -> WeakScalar:
    """A scalar tensor as the Python number that `bool`, `int`, `float` or `complex` would make of it."""
    dtype = tensor.dtype
    if isinstance(tensor, WeakScalar) and bits is None:
        return tensor
    plain = GraphTensor(value_of(tensor))
    wide = DTYPES[_TYPES[dtype.dtype.kind]]
    if dtype is dtypes.uint64:
        require_room(plain <= dtypes.int64.max, dtypes.int64)
    result = plain if wide is dtype else apply(ops.cast, plain, dtype=wide)
    natural = int(dtype.max).bit_length() if dtype.is_integer else WIDEST
    return WeakScalar(result._value, natural if bits is None else bits)


def is_number(value: Any) -> bool:
    """Whether the value is a Python bool, int, float or complex, now or at run time."""
    return isinstance(value, (WeakScalar, int, float, complex))


def bits_of(number: Any) -> int:
    """A bound on an integer: it lies in [-2**bits, 2**bits)."""
    return number._bits if isinstance(number, WeakScalar) else int(number).bit_length()


def note_constant(number: int) -> None:
    """Note an int that goes into the graph."""
    if state.numpy and bits_of(number) >= WIDEST:
        state.numpy.has_huge_ints = True


def python_type(number: Any) -> type:
    """Which of bool, int, float and complex a number is, now or at run time."""
    if isinstance(number, WeakScalar):
        return _TYPES[number.dtype.dtype.kind]
    return next((kind for kind in (bool, int, complex) if isinstance(number, kind)), float)


def require_room(fits: Tensor, dtype: DType, what: str = A_WEAK_INT, fix: str = "use a float") -> None:
    """Raise OverflowError, now or at run time, unless a bool scalar is true."""
    location = user_location()
    message = f"{what} {NO_ROOM} {dtype.name}; {fix}" + (f"\n\n{location}" if location else "")
    apply(ops.check, fits, error=functools.partial(OverflowError, message))


def is_a_limit(error: BaseException) -> bool:
    """Whether an error says only that a graph's numbers, unlike Python's, cannot grow or change their type."""
    return type(error) in (OverflowError, ValueError) and any(words in str(error) for words in _LIMITS)
