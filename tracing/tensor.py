"""Tensors: immutable arrays, or values in a graph."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from autograph.runtime import shapes
from autograph.runtime.devices import CPU, device_of, resolved
from autograph.runtime.dtypes import FROM_NUMPY, DType
from autograph.runtime.graph import Value
from autograph.runtime.pickling import pickled_as, public
from autograph.runtime.shapes import Shape
from autograph.tracing.context import state
from autograph.tracing.errors import SymbolicValueError, no_value
from autograph.tracing.tensor_shape import TensorShape

if TYPE_CHECKING:
    from autograph.tracing.concrete.operations import Operation, Output
    from autograph.tracing.indexing import Indexer


class TensorLike:
    """What tensors and Variables share: a type, and Python's operators."""

    __slots__ = ("__weakref__",)
    __array_priority__ = 100  # Makes `array + tensor` ours to answer.

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        raise NotImplementedError

    @property
    def _shape(self) -> Shape:
        raise NotImplementedError

    def _as_tensor(self) -> Tensor:
        """The value that an op is given."""
        raise NotImplementedError

    @property
    def shape(self) -> TensorShape:
        """The size of each axis."""
        return TensorShape(self._shape)

    def get_shape(self) -> TensorShape:
        """The same as `shape`."""
        return self.shape

    @property
    def ndim(self) -> Any:
        """The number of axes."""
        return self.shape.rank

    @property
    def _rank(self) -> int | None:
        """The number of axes, if it is known before the graph runs."""
        return None if self._shape is None else len(self._shape)

    @property
    def device(self) -> str:
        """The full name of the device that holds the value."""
        return CPU.name

    @property
    def at(self) -> Indexer:
        """`x.at[index].set(value)` and `.add(value)` give an updated copy, which machine code makes in place."""
        return self._indexer()

    def numpy(self) -> Any:
        """A copy of the value as an array, or as a NumPy scalar."""
        if state.numpy and self.dtype.kind != "O":
            return state.numpy.array_of(self._as_tensor())
        array = self._concrete("numpy()")
        return array.copy() if array.ndim else array[()]

    def ref(self) -> Reference:
        """A hashable stand-in, for use in a set or as a dict's key."""
        return Reference(self)

    def _concrete(self, use: str) -> np.ndarray:
        tensor = self if isinstance(self, GraphTensor) else self._as_tensor()
        if isinstance(tensor, GraphTensor):
            tensor._refuse(use)
        if state.trace is not None:
            state.trace.specialise(tensor)
        if state.reads is not None and use not in ("str()", "repr()"):
            state.reads.append(tensor)
        return tensor._array

    def _scalar(self, use: str) -> Any:
        array = self._concrete(use)
        if array.size != 1:
            raise TypeError(f"{use} needs a tensor of one element, but this one has shape {array.shape}")
        return array.item()

    if TYPE_CHECKING:
        # `methods` installs these.
        def _binary(self, other: Any) -> Any: ...
        def _unary(self) -> Tensor: ...
        def __round__(self, ndigits: int | None = None) -> Tensor: ...
        def __getitem__(self, key: Any) -> Tensor: ...
        def _indexer(self) -> Indexer: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _binary
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __divmod__ = __rdivmod__ = _binary
        __pow__ = __rpow__ = __matmul__ = __rmatmul__ = __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _binary
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _binary
        __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _binary
        __neg__ = __abs__ = __invert__ = _unary

    __hash__ = None  # type: ignore[assignment]

    def __pos__(self) -> Tensor:
        return self._as_tensor()

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError("A tensor cannot be changed. Write `x = x.at[index].set(value)` for `x[index] = value`.")

    def __len__(self) -> int:
        if self._shape == ():
            raise TypeError("A scalar tensor has no len() and cannot be iterated over.")
        if self._shape is None or self._shape[0] is None:
            raise SymbolicValueError(f"The length of a tensor of shape {self.shape} is unknown. Use tf.shape(x)[0].")
        return self._shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self._as_tensor().__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        array = self._concrete("a Python condition")
        if array.size != 1:
            raise ValueError(f"A tensor of shape {array.shape} is ambiguous as a condition. Use tf.reduce_any or _all.")
        return bool(array.item())

    def __int__(self) -> int:
        return int(self._scalar("int()"))

    def __float__(self) -> float:
        return float(self._scalar("float()"))

    def __complex__(self) -> complex:
        return complex(self._scalar("complex()"))

    def __index__(self) -> int:
        return operator.index(self._concrete("a Python integer"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        array = self._concrete("a NumPy function")
        if copy is not False:
            return np.array(array, dtype)
        view = np.array(array, dtype, copy=False).view()
        view.flags.writeable = False
        return view

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        if share := getattr(resolved(self._concrete("DLPack")), "share", None):  # It is on a GPU.
            return share(copy=copy, **options)
        # Like `__array__`, it shares memory only on request, since not every consumer heeds the read-only flag.
        return self.__array__(copy=copy).__dlpack__(
            **{name: value for name, value in options.items() if value is not None}
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._concrete("DLPack").__dlpack_device__()


@pickled_as("Reference")
class Reference:
    """A tensor or Variable that is compared and hashed by identity."""

    def __init__(self, target: TensorLike) -> None:
        self._target = target

    def deref(self) -> Any:
        """The tensor or Variable."""
        return self._target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and other._target is self._target

    def __hash__(self) -> int:
        return id(self._target)


class Tensor(TensorLike):
    """An immutable array of one dtype. While a function is traced, it stands for a value of the future run."""

    __slots__ = ()
    _array: np.ndarray

    def _as_tensor(self) -> Tensor:
        return self

    def set_shape(self, shape: Any) -> None:
        """State more of the shape than could be inferred. The run checks it."""
        shapes.merge(self._shape, TensorShape(shape)._sizes)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return public("convert_to_tensor"), (self._concrete("pickling"),)


class EagerTensor(Tensor):
    """A tensor that has its value. The array is C-contiguous, and nothing ever writes to it."""

    __slots__ = ("_array",)

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return FROM_NUMPY[self._array.dtype]

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def device(self) -> str:
        """The full name of the device that holds the value."""
        return device_of(self._array).name

    def __str__(self) -> str:
        return f"tf.Tensor({array_text(self._concrete('str()'), str)}, shape={self._shape}, dtype={self.dtype.name})"

    def __repr__(self) -> str:
        value = array_text(self._concrete("repr()"), repr)
        return f"<tf.Tensor: shape={self._shape}, dtype={self.dtype.name}, numpy={value}>"

    def __format__(self, spec: str) -> str:
        return format(self.numpy(), spec)


def array_text(array: np.ndarray, style: Callable[[Any], str]) -> str:
    """An array as it is shown inside the text of a tensor: on lines of its own if it needs several."""
    text = style(array) if array.ndim else str(array[()])
    return f"\n{text}" if "\n" in text else text


class GraphTensor(Tensor):
    """A tensor that stands for a value in a graph."""

    __slots__ = ("_value",)

    def __init__(self, value: Value) -> None:
        self._value = value

    if TYPE_CHECKING:
        # `methods`, `staging.sizes` and `concrete.operations` install these, in that order.
        def _with_shape(self, shape: Any) -> Value: ...
        def _measured(self, axis: int | None = None) -> Any: ...
        def _described(self) -> Output: ...

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._value.dtype

    @property
    def _shape(self) -> Shape:
        return self._value.shape

    @property
    def _array(self) -> np.ndarray:  # type: ignore[override]
        raise out_of_scope(self)

    @property
    def shape(self) -> TensorShape:
        """The size of each axis. One that is not known yet is a Python int of the run's."""
        shape = TensorShape(self._shape)
        if shapes.is_static(self._shape) or self._if_in_sight() is None:
            return shape
        if self._shape is None:
            shape._measure_all = self._measured
        else:
            shape._measures = tuple(functools.partial(self._measured, axis) for axis in range(len(self._shape)))
        return shape

    def _if_in_sight(self) -> Self | None:
        return self if state.graph and state.graph.sees(self._value) else None

    def set_shape(self, shape: Any) -> None:
        """State more of the shape than could be inferred. The run checks it."""
        self._value = self._with_shape(shape)

    def _refuse(self, use: str) -> NoReturn:
        raise no_value(self, use)

    def __format__(self, spec: str) -> str:
        return self._refuse("formatting") if spec else str(self)

    @property
    def op(self) -> Operation:
        """The operation that makes this tensor."""
        return self._described()._operation

    @property
    def name(self) -> str:
        """The operation's name, a colon, and the tensor's position among its outputs."""
        described = self._described()
        return f"{described._operation.name}:{described.value_index}"

    def __repr__(self) -> str:
        return f'Tensor("{self.name}", shape={self.shape}, dtype={self.dtype.name})'


def out_of_scope(tensor: GraphTensor) -> SymbolicValueError:
    producer = tensor._value.producer
    origin = f" It was made here:\n\n{producer.location}\n" if producer and producer.location else ""
    return SymbolicValueError(
        f"{tensor} belongs to a branch, loop or trace that has ended.{origin}\n"
        "Fix: return the tensor from there, in a list if an iterator holds it now, or keep it in a tf.Variable."
    )
