"""Linear algebra on the last two axes, for each index of the others."""

# fmt: off
# isort: off
from autograph.api.contractions import einsum, matmul, matvec, tensordot
from autograph.api.creation import eye
from autograph.api.factorisations import (
    cholesky, cholesky_solve, det, eig, eigh, eigvals, eigvalsh, inv, logdet, lstsq, lu, lu_solve, matrix_rank, pinv,
    qr, slogdet, solve, svd, triangular_solve,
)
from autograph.api.matrices import (
    adjoint, band_part, cross, diag, diag_part, matrix_transpose, set_diag, tensor_diag, tensor_diag_part, trace,
)
from autograph.api.matrix_functions import expm, logm, sqrtm
from autograph.api.namespaces import publish as _publish
from autograph.api.norms import global_norm, l2_normalize, norm, normalize
from autograph.api.tridiagonal import tridiagonal_matmul, tridiagonal_solve

__all__ = [
    "adjoint", "band_part", "cholesky", "cholesky_solve", "cross", "det", "diag", "diag_part", "eig", "eigh", "eigvals",
    "eigvalsh", "einsum", "expm", "eye", "global_norm", "inv", "l2_normalize", "logdet", "logm", "lstsq", "lu",
    "lu_solve", "matmul", "matrix_rank", "matrix_transpose", "matvec", "norm", "normalize", "pinv", "qr", "set_diag",
    "slogdet", "solve", "sqrtm", "svd", "tensor_diag", "tensor_diag_part", "tensordot", "trace", "triangular_solve",
    "tridiagonal_matmul", "tridiagonal_solve",
]

_publish(__name__)
