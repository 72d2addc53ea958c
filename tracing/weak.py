"""Python numbers whose values depend on a tensor."""

from __future__ import annotations

from runtime import dtypes, ops
from runtime.dtypes import DType
from tracing.dispatch import apply
from tracing.tensor import GraphTensor, Tensor


class WeakScalar(GraphTensor):
    """A Python bool, int or float in a graph: 64 bits wide until it meets a tensor, whose dtype it then takes."""

    __slots__ = ()

    def _as_dtype(self, dtype: DType) -> Tensor:
        """An ordinary tensor of this number."""
        tensor = GraphTensor(self._value)
        return tensor if dtype is self.dtype else apply(ops.cast, tensor, dtype=dtype)

    def _as_tensor(self) -> Tensor:
        return self._as_dtype({dtypes.int64: dtypes.int32, dtypes.float64: dtypes.float32}.get(self.dtype, self.dtype))
