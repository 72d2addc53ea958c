"""Sparse tensors: the coordinates and the values of the elements that are not zero. Their ops are compositions."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Self

from autograph.api.arguments import axis_list, expect, expect_same_sizes, known_sizes, ranked, size_list
from autograph.api.elementwise import conj
from autograph.api.matrices import adjoint
from autograph.api.reductions import cumsum, reduce_all
from autograph.api.selection import gather, gather_nd, tensor_scatter_nd_add, tensor_scatter_nd_update, where
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.shapes import Shape
from autograph.tracing import arrays
from autograph.tracing.arrays import cast, dimension
from autograph.tracing.composite import Composite
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor, unify
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.tensor_shape import TensorShape


class SparseTensor(Composite):
    """A tensor of the shape `dense_shape` that is zero but for `values[i]` at the coordinates `indices[i]`."""

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self._indices = ranked(arrays.integers(indices, "indices"), "SparseTensor", "the indices", 2, 2)
        self._values = ranked(values, "SparseTensor", "the values", 1, 1)
        self._dense_shape = ranked(arrays.integers(dense_shape), "SparseTensor", "the shape", 1, 1)
        count, rank = arrays.dimensions(self._indices)
        given = dimension(self._values, 0), dimension(self._dense_shape, 0)
        expect(count == given[0], "SparseTensor", "there are {} indices for {} values", count, given[0])
        expect(rank == given[1], "SparseTensor", "each index has {} coordinates, for {} axes", rank, given[1])
        sizes = size_list(self._dense_shape, "sizes", rank if isinstance(rank, int) else None)
        self._known = tuple(known_sizes(sizes))

    @property
    def indices(self) -> Tensor:
        """The int64 coordinates of each value, in a row."""
        return self._indices

    @property
    def values(self) -> Tensor:
        """The elements that are listed."""
        return self._values

    @property
    def dense_shape(self) -> Tensor:
        """The shape, as an int64 vector."""
        return self._dense_shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._values.dtype

    @property
    def shape(self) -> TensorShape:
        """What is known of the shape while tracing."""
        return TensorShape(self._known)

    def with_values(self, new_values: Any) -> SparseTensor:
        """The same coordinates, with other values."""
        return SparseTensor(self._indices, new_values, self._sizes())

    __array_priority__ = TensorLike.__array_priority__

    def __mul__(self, dense: Any) -> SparseTensor:
        return self.with_values(self._values * self._picked_from(dense))

    def __truediv__(self, dense: Any) -> SparseTensor:
        return self.with_values(self._values / self._picked_from(dense))

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"SparseTensor(indices={self._indices}, values={self._values}, dense_shape={self._dense_shape})"

    def _sizes(self) -> list[Any]:
        return [self._dense_shape[axis] if size is None else size for axis, size in enumerate(self._known)]

    def _picked_from(self, dense: Any) -> Tensor:
        return gather_nd(arrays.broadcast_to(unify(self._values, dense)[1], self._sizes()), self._indices)

    def _decompose(self) -> tuple[Hashable, list[Tensor]]:
        return self._known, [self._indices, self._values, self._dense_shape]

    def _recompose(self, tensors: Sequence[Tensor]) -> Self:
        result = object.__new__(type(self))
        (result._indices, result._values, result._dense_shape), result._known = tensors, self._known
        return result

    def _align(self, other: Self) -> Self:
        result = self._recompose(self._decompose()[1])
        if len(self._known) == len(other._known):
            result._known = tuple(size if size == its else None for size, its in zip(self._known, other._known))
        return result

    def _general_shapes(self, tensors: Sequence[Tensor]) -> list[Shape]:
        return [(None, len(self._known)), (None,), (len(self._known),)]


def _sparse(value: Any, op: str) -> SparseTensor:
    if not isinstance(value, SparseTensor):
        raise TypeError(f"{op} needs a SparseTensor, not {type(value).__name__}")
    return value


def _inside(x: SparseTensor, op: str) -> SparseTensor:
    are_inside = reduce_all((x.indices >= 0) & (x.indices < x.dense_shape))
    expect(are_inside, op, "an index is out of range for the shape {}", x.dense_shape)
    return x


def _positions(x: SparseTensor, op: str) -> Tensor:
    """Where each value lies in the flattened dense tensor."""
    indices, sizes = _inside(x, op).indices, x._sizes()
    count = arrays.reduce(ops.reduce_prod, cast(arrays.integers(sizes), dtypes.float64))
    expect(count < 2.0**63, op, "the shape {} has too many elements to number", x.dense_shape)
    positions = arrays.zeros([dimension(indices, 0)], dtypes.int64)
    for axis, size in enumerate(sizes):
        positions = positions * size + indices[:, axis]
    return positions


def from_dense(tensor: Any, name: str | None = None) -> SparseTensor:
    """The elements that are not zero, in row-major order."""
    x = as_tensor(tensor)
    indices = where(x != arrays.zero(x.dtype))
    return SparseTensor(indices, gather_nd(x, indices), arrays.dimensions(x, "from_dense"))


def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    """The dense tensor. To validate is to check that the indices are in row-major order, and that none repeats."""
    x = _sparse(sp_input, "to_dense")
    if validate_indices:
        positions = _positions(x, "to_dense")
        message = "the indices repeat or are out of order; tf.sparse.reorder sorts them"
        expect(reduce_all(positions[1:] > positions[:-1]), "to_dense", message)
    fill = arrays.zero(x.dtype) if default_value is None else as_tensor(default_value, x.dtype)
    return tensor_scatter_nd_update(arrays.broadcast_to(fill, x._sizes()), x.indices, x.values)


def reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    """The same tensor, with its elements listed in row-major order."""
    positions = _positions(x := _sparse(sp_input, "reorder"), "reorder")
    order = apply(ops.argsort, positions, arrays.integers(dimension(positions, 0)), descending=False)
    return SparseTensor(gather(x.indices, order), gather(x.values, order), x._sizes())


def _with_axes(x: SparseTensor, axes: Sequence[int | None]) -> SparseTensor:
    """The tensor with just these axes, in this order. None stands for a new one of size 1."""
    padded, sizes = arrays.concat([x.indices, arrays.zeros([dimension(x.indices, 0), 1], dtypes.int64)], 1), x._sizes()
    columns = arrays.integers([len(sizes) if axis is None else axis for axis in axes])
    return SparseTensor(
        gather(padded, columns, axis=1), x.values, [1 if axis is None else sizes[axis] for axis in axes]
    )


def transpose(sp_input: Any, perm: Any = None, name: str | None = None) -> SparseTensor:
    """Permute the axes, or reverse them. The result is in row-major order."""
    axes = list(range(len((x := _sparse(sp_input, "transpose"))._known)))
    order = axes[::-1] if perm is None else axis_list(perm)
    expect(sorted(order) == axes, "transpose", f"{order} is not a permutation of {len(axes)} axes")
    return reorder(_with_axes(x, order))


def _coalesced(x: SparseTensor, op: str) -> SparseTensor:
    """In order, with the values that share an index added."""
    positions = _positions(x := reorder(x), op)
    is_first = positions != arrays.shifted(positions + 1, 1, 0) - 1
    indices, runs = x.indices[is_first], cumsum(cast(is_first, dtypes.int64)) - 1
    totals = tensor_scatter_nd_add(arrays.zeros([dimension(indices, 0)], x.dtype), runs[:, None], x.values)
    return SparseTensor(indices, totals, x._sizes())


def add(a: Any, b: Any, threshold: Any = 0) -> Any:
    """The sum, which is dense if an operand is. A sparse one leaves out the sums whose size is below `threshold`."""
    x, other = (a, b) if isinstance(a, SparseTensor) else (_sparse(b, "add"), a)
    other = other if isinstance(other, SparseTensor) else unify(x.values, other)[1]
    shape = other._sizes() if isinstance(other, SparseTensor) else arrays.dimensions(other, "add")
    expect_same_sizes("add", "the shapes", x._sizes(), shape)
    if not isinstance(other, SparseTensor):
        return tensor_scatter_nd_add(other, x.indices, cast(x.values, other.dtype))
    both = SparseTensor(arrays.concat([x.indices, other.indices]), arrays.concat([x.values, other.values]), shape)
    total, origins = (
        _coalesced(both, "add"),
        _coalesced(both.with_values(arrays.zeros_like(both.indices[:, 0]) + 1), "add"),
    )
    is_kept = ~((origins.values > 1) & (abs(total.values) < threshold))
    return SparseTensor(total.indices[is_kept], total.values[is_kept], shape)


def reduce_sum(
    sp_input: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """The sum over some axes, or all. It is dense unless `output_is_sparse`."""
    rank = len((x := _inside(_sparse(sp_input, "reduce_sum"), "reduce_sum"))._known)
    summed = range(rank) if axis is None else [shapes.normalize_axis(each, rank) for each in axis_list(axis)]
    axes = [None if each in summed else each for each in range(rank) if keepdims or each not in summed]
    if output_is_sparse:
        return _coalesced(_with_axes(x, axes), "reduce_sum")
    x = _with_axes(x, [None, *axes])
    return tensor_scatter_nd_add(arrays.zeros(x._sizes(), x.dtype), x.indices, x.values)[0]


def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """The dense product of two matrices, of which either one is sparse."""
    op = "sparse_dense_matmul"
    if isinstance(b, SparseTensor) and not isinstance(sp_a, SparseTensor):
        return adjoint(sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a))
    a = _sparse(sp_a, op)
    expect(len(a._known) == 2, op, f"the sparse operand must be a matrix, but has {len(a._known)} axes")
    values, dense = unify(conj(a.values) if adjoint_a else a.values, ranked(b, op, "the dense operand", 2, 2))
    dense, (outer, inner), sizes = adjoint(dense) if adjoint_b else dense, (1, 0) if adjoint_a else (0, 1), a._sizes()
    depth, columns = arrays.dimensions(dense)
    expect(sizes[inner] == depth, op, "{} columns meet {} rows", sizes[inner], depth)
    terms = values[:, None] * gather(dense, a.indices[:, inner])
    return tensor_scatter_nd_add(arrays.zeros([sizes[outer], columns], terms.dtype), a.indices[:, outer, None], terms)
