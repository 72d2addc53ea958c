"""Tensors that list only the elements that are not zero."""

# fmt: off
# isort: off
from autograph.api.namespaces import publish as _publish
from autograph.api.sparse import (
    SparseTensor, add, from_dense, reduce_sum, reorder, sparse_dense_matmul, to_dense, transpose,
)

__all__ = ["SparseTensor", "add", "from_dense", "reduce_sum", "reorder", "sparse_dense_matmul", "to_dense", "transpose"]

_publish(__name__)
