"""Tables of how each primitive is exported: by a rule that writes ONNX nodes, as other primitives, or not at all."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from autograph.runtime import ops

Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[ops.Primitive, Callable[..., Any]] = {}
COMPOSITIONS: dict[ops.Primitive, Callable[..., Any]] = {}
UNSUPPORTED: dict[ops.Primitive, str] = {
    **dict.fromkeys(
        [
            ops.real,
            ops.imaginary,
            ops.conjugate,
            ops.make_complex,
            ops.fourier,
            ops.real_fourier,
            ops.inverse_real_fourier,
        ],
        "ONNX Runtime has no complex numbers; keep the real and the imaginary part in two tensors.",
    ),
    **dict.fromkeys(
        [ops.qr, ops.svd, ops.eigh, ops.eig, ops.lu, ops.tridiagonal_solve],
        "ONNX has no such factorisation; compute it outside the function, or use tf.linalg.solve or cholesky.",
    ),
    ops.next_after: "ONNX cannot read the bits of a float; add or subtract a small multiple of `abs(x)` instead.",
}


def maps(*primitives: ops.Primitive) -> Callable[[Rule], Rule]:
    """Register `rule(node, *operands)`, which writes a node's output, or returns NotImplemented to have it composed."""
    return _registering(RULES, primitives)


def composes(*primitives: ops.Primitive) -> Callable[[Rule], Rule]:
    """Register `function(*tensors, **attrs)`, which is traced, and exported in the place of a node."""
    return _registering(COMPOSITIONS, primitives)


def _registering(table: dict[ops.Primitive, Any], primitives: tuple[ops.Primitive, ...]) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        table.update(dict.fromkeys(primitives, rule))
        return rule

    return register
