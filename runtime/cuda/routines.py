"""Host calls that CuPy has a routine for, which then stay on the GPU. This is the one place that names ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.runtime import errors, ops
from autograph.runtime.cuda.memory import GpuArray
from autograph.runtime.devices import result_types
from autograph.runtime.graph import Node

if TYPE_CHECKING:
    from autograph.runtime.cuda.gpu import Gpu

fewest_elements = 4096
"""Of the first operand. The CPU is quicker with fewer."""

_LONGEST_SORTED_BY_ONE_THREAD = 256


def _argsort(cupy: Any, x: Any, count: Any, descending: bool) -> list[Any]:
    if not descending:
        return [cupy.argsort(x, -1, "stable")[..., : int(count)]]
    backwards = cupy.argsort(cupy.ascontiguousarray(x[..., ::-1]), -1, "stable")  # So that ties keep their order.
    return [(x.shape[-1] - 1 - backwards)[..., ::-1][..., : int(count)]]


def _svd(cupy: Any, x: Any, full_matrices: bool, vectors: str = "lapack") -> list[Any]:
    u, s, transposed = cupy.linalg.svd(x, full_matrices)
    return [s] if vectors == "none" else [s, u, cupy.swapaxes(transposed, -1, -2)]


def _eigh(cupy: Any, x: Any, vectors: str = "lapack") -> list[Any]:
    return list(cupy.linalg.eigh(x, "L"))[: 1 if vectors == "none" else 2]


_ROUTINES: dict[ops.Primitive, Callable[..., Sequence[Any]]] = {
    ops.argsort: _argsort,
    ops.cholesky: lambda cupy, x: [cupy.linalg.cholesky(x)],
    ops.determinant: lambda cupy, x: [cupy.linalg.det(x)],
    ops.eigh: _eigh,
    ops.log_determinant: lambda cupy, x: cupy.linalg.slogdet(x),
    ops.qr: lambda cupy, x, full_matrices: cupy.linalg.qr(x, "complete" if full_matrices else "reduced"),
    ops.solve: lambda cupy, a, b: [cupy.linalg.solve(a, b)],
    ops.sort: lambda cupy, x: [cupy.sort(x, -1)],
    ops.svd: _svd,
}


def is_better(node: Node) -> bool:
    """Whether a routine beats the op's own loop form, which sorts each row on one thread."""
    length = node.inputs[0].shape[-1] if node.op is ops.argsort and node.inputs[0].shape else 0
    return length is None or length > _LONGEST_SORTED_BY_ONE_THREAD


def attempt(gpu: Gpu, node: Node | None, arrays: Sequence[GpuArray]) -> Sequence[Any] | None:
    """The node's results, or None to leave it to NumPy, which alone knows what errors and NaN should give."""
    if node is None or node.op not in _ROUTINES or len(arrays) < len(node.inputs):
        return None
    if arrays[0].size < fewest_elements or not all(array.size for array in arrays):
        return None
    cupy, operands = gpu.driver.array_module, [array.as_cupy() for array in arrays]
    try:
        types = result_types(node.op, arrays, node.attrs)
        if operands[0].dtype.kind in "bc" or not _are_finite(cupy, operands):
            return None
        with gpu.driver.strictly():
            results = _ROUTINES[node.op](cupy, *operands, **node.attrs)
        results = [cupy.asarray(x, kind.dtype.dtype, "C") for x, kind in zip(results, types)]
        return [gpu.adopt(x) for x in results] if _are_finite(cupy, results) else None
    # cuSOLVER answers a size that it cannot take with a RuntimeError, and may not be installed.
    except (errors.OpError, np.linalg.LinAlgError, MemoryError, RuntimeError, ImportError):
        return None


def _are_finite(cupy: Any, arrays: Sequence[Any]) -> bool:
    return all(x.dtype.kind != "f" or bool(cupy.isfinite(x).all()) for x in arrays)
