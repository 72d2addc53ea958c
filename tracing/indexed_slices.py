"""IndexedSlices: a tensor that is zero but for some rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from autograph.runtime import ops
from autograph.runtime.dtypes import DType
from autograph.tracing import arrays
from autograph.tracing.composite import Composite
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.tensor_shape import TensorShape


class IndexedSlices(Composite):
    """The gradient of a gather: `values[i]` is added to row `indices[i]` of zeros. Ops take it as the dense tensor."""

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self._values, self._indices = as_tensor(values), as_tensor(indices)
        self._dense_shape = None if dense_shape is None else as_tensor(dense_shape)

    @property
    def values(self) -> Tensor:
        """The rows."""
        return self._values

    @property
    def indices(self) -> Tensor:
        """The position of each row. One may occur several times."""
        return self._indices

    @property
    def dense_shape(self) -> Tensor | None:
        """The shape of the dense tensor, as a vector."""
        return self._dense_shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._values.dtype

    @property
    def shape(self) -> TensorShape:
        """The dense tensor's shape."""
        return TensorShape(None) if self._dense_shape is None else TensorShape._of_vector(self._dense_shape)

    def _as_tensor(self) -> Tensor:
        if self._dense_shape is None:
            raise ValueError("IndexedSlices without a dense_shape cannot be made into a tensor")
        zeros = arrays.zeros(self._dense_shape, self.dtype)
        return apply(ops.scatter, zeros, self._values, self._indices, axis=0, combine="add")

    def numpy(self) -> np.ndarray:
        """The dense tensor as an array."""
        return self._as_tensor().numpy()

    # Code that was written for a dense gradient goes on working when a gather makes it sparse.
    __array_priority__ = TensorLike.__array_priority__
    __add__, __radd__, __sub__, __rsub__ = (
        TensorLike.__add__,
        TensorLike.__radd__,
        TensorLike.__sub__,
        TensorLike.__rsub__,
    )
    __mul__, __rmul__, __truediv__ = TensorLike.__mul__, TensorLike.__rmul__, TensorLike.__truediv__
    __pow__, __getitem__ = TensorLike.__pow__, TensorLike.__getitem__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._as_tensor(), dtype)

    def __neg__(self) -> Self:
        return type(self)(-self._values, self._indices, self._dense_shape)

    def __repr__(self) -> str:
        return f"IndexedSlices(indices={self._indices}, values={self._values}, dense_shape={self._dense_shape})"

    def _decompose(self) -> tuple[Hashable, list[Tensor]]:
        shape = [] if self._dense_shape is None else [self._dense_shape]
        return len(shape), [self._values, self._indices, *shape]

    def _recompose(self, tensors: Sequence[Tensor]) -> Self:
        return type(self)(*tensors)
