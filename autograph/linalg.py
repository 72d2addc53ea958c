"""Linear algebra on the last two axes, for each index of the others."""

# fmt: off
# isort: off
from autograph.api.contractions import einsum, matmul, matvec, tensordot
from autograph.api.creation import eye
from autograph.api.namespaces import publish as _publish

__all__ = ["einsum", "eye", "matmul", "matvec", "tensordot"]

_publish(__name__)
