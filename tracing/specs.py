"""Descriptions of tensors, for signatures."""

from __future__ import annotations

from typing import Any

from autograph.runtime import dtypes, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.shapes import Shape
from autograph.tracing.tensor import TensorLike
from autograph.tracing.tensor_shape import TensorShape


class TensorSpec:
    """The dtype of a tensor and what is known of its shape. A size, or the whole shape, may be None."""

    __slots__ = ("_dtype", "_name", "_shape")

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f"the name of a TensorSpec must be a string or None, not {name!r:.80}")
        self._shape: Shape = TensorShape(shape)._sizes
        self._dtype = dtypes.as_dtype(dtype)
        self._name = name

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        """The spec that describes a tensor."""
        if not isinstance(tensor, TensorLike):
            raise ValueError(f"TensorSpec.from_tensor needs a tensor, not {tensor!r:.80}")
        return cls(tensor._shape, tensor.dtype, name)

    @classmethod
    def from_spec(cls, spec: TensorSpec, name: str | None = None) -> TensorSpec:
        """A copy of a spec, perhaps under another name."""
        return cls(spec.shape, spec.dtype, name or spec.name)

    @property
    def shape(self) -> TensorShape:
        """What is known of the shape."""
        return TensorShape(self._shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._dtype

    @property
    def name(self) -> str | None:
        """The name that the tensor has in a graph or a saved signature."""
        return self._name

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        """Whether some tensor fits both this spec and the other spec or tensor."""
        if not (hasattr(spec_or_tensor, "dtype") and hasattr(spec_or_tensor, "shape")):
            return False
        return self._dtype == spec_or_tensor.dtype and self.shape.is_compatible_with(spec_or_tensor.shape)

    def is_subtype_of(self, other: TensorSpec) -> bool:
        """Whether every tensor that fits this spec also fits the other."""
        return (
            isinstance(other, TensorSpec) and self._dtype is other._dtype and shapes.covers(other._shape, self._shape)
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorSpec):
            return NotImplemented
        return (self._shape, self._dtype, self._name) == (other._shape, other._dtype, other._name)

    def __hash__(self) -> int:
        return hash((self._shape, self._dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorSpec, (self._shape, self._dtype, self._name)

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self._dtype!r}, name={self._name!r})"
