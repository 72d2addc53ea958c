"""Raising NumPy's errors, while tracing or at run time, and refusing what cannot be compiled exactly."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

from autograph.runtime import ops
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import UnstageableError, explain, unmissable
from autograph.tracing.messages import Error, error_like, parse
from autograph.tracing.tensor import Tensor


def refuse(what: str) -> NoReturn:
    """Raise a staging error, so that the caller falls back to NumPy itself."""
    reason, fix = "It has no compiled form that gives NumPy's result.", "move it out of the compiled function."
    raise unmissable(UnstageableError(explain(f"{what} cannot be compiled.", reason, fix)))


def require(holds: Any, kind: type[Exception], message: str, *data: Any) -> None:
    """Raise a built-in exception unless a bool, or a bool scalar tensor, is true. `data` fill the message's `{}`."""
    if not isinstance(holds, Tensor) and holds:
        return
    tensors = [item for item in data if isinstance(item, Tensor)]
    if not isinstance(holds, Tensor):
        raise kind(message.format(*["?" if isinstance(item, Tensor) else item for item in data]))
    message = message.format(*["{}" if isinstance(item, Tensor) else item for item in data])
    apply(ops.check, holds, *tensors, error=_error(kind, message, len(tensors)))  # type: ignore[arg-type]


@functools.lru_cache(1024)
def _error(kind: type[Exception], message: str, operands: int) -> Error:
    return error_like(kind, [parse(message, "{}", operands, "format")])
