"""Linear algebra on the last two axes, for each index of the others."""

# fmt: off
# isort: off
from autograph.api.contractions import einsum, matmul, matvec, tensordot
from autograph.api.creation import eye
from autograph.api.factorisations import (
    cholesky, cholesky_solve, det, eigh, eigvalsh, expm, inv, logdet, lstsq, matrix_rank, pinv, qr, slogdet, solve, svd,
    triangular_solve,
)
from autograph.api.matrices import (
    adjoint, band_part, cross, diag, diag_part, matrix_transpose, set_diag, tensor_diag, trace,
)
from autograph.api.namespaces import publish as _publish
from autograph.api.norms import global_norm, l2_normalize, norm, normalize

__all__ = [
    "adjoint", "band_part", "cholesky", "cholesky_solve", "cross", "det", "diag", "diag_part", "eigh", "eigvalsh",
    "einsum", "expm", "eye", "global_norm", "inv", "l2_normalize", "logdet", "lstsq", "matmul", "matrix_rank",
    "matrix_transpose", "matvec", "norm", "normalize", "pinv", "qr", "set_diag", "slogdet", "solve", "svd",
    "tensor_diag", "tensordot", "trace", "triangular_solve",
]

_publish(__name__)
