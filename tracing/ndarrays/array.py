"""The stand-ins for NumPy's arrays and scalars. `autograph.ndarray` gives them NumPy's operators and methods."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from autograph.runtime import ops
from autograph.runtime.dtypes import DType
from autograph.tracing import arrays
from autograph.tracing.context import state
from autograph.tracing.dispatch import apply, value_of
from autograph.tracing.errors import no_value
from autograph.tracing.ndarrays import positions
from autograph.tracing.ndarrays.positions import Position
from autograph.tracing.ndarrays.views import Known, View
from autograph.tracing.operands import ChosenArray
from autograph.tracing.staging.cursors import Indexed, length_of
from autograph.tracing.staging.sharing import Memory
from autograph.tracing.staging.structures import Carried
from autograph.tracing.tensor import GraphTensor, Tensor

if TYPE_CHECKING:
    from autograph.tracing.staging.abstract_values import AbstractValue
    from autograph.tracing.staging.flattening import Flattener


class Storage(Carried):
    """The elements of an array and of its views. `value` is a place, and the rest never changes."""

    _holds_places = True

    root: int | None = None
    """If the memory is the caller's, its position among the call's roots."""
    origin: Tensor | None = None
    """For a join's copy, the position of the caller's array that it stands for in this run, or -1."""
    axes: Sequence[int] = ()
    """Which axis of that array each of its own is."""

    def __init__(self, value: Tensor, label: str | None = None, is_laid_out: bool = True) -> None:
        self.value, self.memory = value, Memory(label)
        self.is_laid_out = is_laid_out
        """Whether NumPy's array would be known to lie in memory just as this does, in C's order."""

    def size(self, axis: int) -> Position:
        return length_of(self.value, axis)

    def load(self) -> Tensor:
        self.memory.read()
        return self.value

    def store(self, value: Tensor) -> None:
        self.memory.write()
        self.value = GraphTensor(value_of(value))

    def _as_it_is_now(self, copied: Callable[[Any], Any]) -> Storage:
        return copy.copy(self)


class CallersStorage(Storage):
    """Memory that the caller owns, and that the graph changes in place. `value` is the input that stands for it."""

    def __init__(self, value: Tensor, label: str, root: int) -> None:
        super().__init__(value, label)
        self.root, self.memory.is_callers = root, True

    def load(self) -> Tensor:
        return apply(ops.read_argument, super().load())

    def store(self, value: Tensor) -> None:
        self.memory.write()
        apply(ops.write_argument, self.value, value)


class TracedArray(Carried):
    """Stands for an `np.ndarray`: a view of a storage."""

    _holds_places = True
    _python_type = np.ndarray
    __array_priority__ = 50

    _storage: Storage
    _view: View
    _is_writeable: bool
    _position: int | None = None
    """If it is an array of the caller's itself, its position among them."""
    _is_chosen = False
    """Whether a join made it, so that it may be any of the arrays that went in."""
    _is_copy = False
    """Whether it is the very array for which a join made its storage."""

    def __init__(self, storage: Storage, view: View | None = None, is_writeable: bool = True, **others: Any) -> None:
        view = view or View(tuple(storage.value._shape or ()))
        vars(self).update(_storage=storage, _view=view, _is_writeable=is_writeable, **others)

    if TYPE_CHECKING:
        # `joining` installs the first, and `autograph.ndarray` the others.
        def _abstract(self, flattener: Flattener) -> AbstractValue: ...
        def __getitem__(self, key: Any) -> Any: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...

    @classmethod
    def of(cls, tensor: Tensor, is_laid_out: bool = True) -> TracedArray:
        """A new array with a tensor's elements."""
        arrays.rank(tensor, "a NumPy array")
        return cls(Storage(GraphTensor(value_of(tensor)), is_laid_out=is_laid_out))

    @property
    def _shape(self) -> Known:
        return self._view.shape

    @property
    def _dtype(self) -> DType:
        dtypes = (lens.dtype for lens in reversed(self._view.lenses) if hasattr(lens, "dtype"))
        return next(dtypes, self._storage.value.dtype)

    def _size(self, axis: int) -> Position:
        return self._view.sizes(self._storage.size)(axis)

    def _viewed(self, view: View, is_writeable: bool = True) -> TracedArray:
        return TracedArray(self._storage, view, self._is_writeable and is_writeable)

    def _as_tensor(self) -> Tensor:
        """The elements, as they are now."""
        return self._view.get(self._storage.load(), self._storage.size)

    def _write(self, value: Tensor) -> None:
        """Replace the elements with those of a tensor of the same dtype and shape."""
        storage = self._storage
        if not self._is_writeable:
            raise ValueError("assignment destination is read-only")
        storage.store(self._view.put(storage.load(), value, storage.size))

    def _as_it_is_now(self, copied: Callable[[Any], Any]) -> TracedArray:
        if (storage := copied(self._storage)) is self._storage:
            return self
        made = object.__new__(TracedArray)
        vars(made).update(vars(self), _storage=storage)
        return made

    def _is(self, other: TracedArray) -> bool:
        """`is`, for another object. A join's array could stand for it."""
        mine, theirs = self._storage.memory, other._storage.memory
        # A loop's copies learn their may-aliases only at its end.
        may_be_one = mine.may_be(theirs) or (state.loop is not None and (self._is_copy or other._is_copy))
        if may_be_one and (self._is_chosen or other._is_chosen):
            self._refuse("`is`")
        return False

    def _cursor(self) -> Indexed:
        return Indexed(self.__len__(), self.__getitem__)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype.dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def shape(self) -> tuple[Position, ...]:
        return tuple(map(self._size, range(self.ndim)))

    @property
    def size(self) -> Position:
        return functools.reduce(positions.multiply, self.shape) if self.ndim else 1

    def __len__(self) -> Position:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return self._size(0)

    def __iter__(self) -> Iterator[Any]:
        if self.ndim and self._shape[0] is None:
            self._refuse("iterating over it in code that is not converted")
        return map(self.__getitem__, range(self.__len__()))

    def _refuse(self, use: str) -> NoReturn:
        raise no_value(self, use)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        self._refuse("a library's function")

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            self._refuse(f"`.{name}`")
        raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("real", "imag", "flat"):
            self._refuse(f"setting `.{name}`")
        getattr(self, name)[...] = value

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self._shape}>"


class NumpyScalar(ChosenArray):
    """Stands for a NumPy scalar, such as an `np.float32`. Unlike a tensor, it follows NumPy's promotion."""

    __slots__ = ()

    if TYPE_CHECKING:

        def _abstract(self, flattener: Flattener) -> AbstractValue: ...

    @classmethod
    def of(cls, tensor: Tensor) -> NumpyScalar:
        return cls(value_of(tensor))

    @property
    def _python_type(self) -> type:
        return self.dtype.as_numpy_dtype

    @property
    def shape(self) -> Any:
        return ()

    @property
    def ndim(self) -> int:
        return 0

    def __hash__(self) -> int:  # type: ignore[override]
        self._refuse("a set, or a dict's key")

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(self._python_type, name):
            self._refuse(f"`.{name}`")
        return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        return f"<np.{self.dtype.name} that depends on the data>"
