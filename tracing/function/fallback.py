"""When a function that cannot be staged may run in Python instead, and the warning that says so."""

from __future__ import annotations

import os
import warnings

from tracing.staging.errors import REFUSALS, FallbackWarning


def is_strict(strict: bool | None = None) -> bool:
    """A function's own choice or, if it made none, that of the environment."""
    return os.environ.get("AUTOGRAPH_STRICT", "") not in ("", "0") if strict is None else strict


def may_fall_back(error: BaseException, strict: bool | None = None) -> bool:
    """Whether an error in tracing says only that a graph has no form for the code, so that Python should run it."""
    return isinstance(error, REFUSALS) and not is_strict(strict)


def warn(name: str, error: BaseException) -> None:
    """Say that a function runs in Python, and why."""
    warnings.warn(f"`{name}` runs in Python. {error}", FallbackWarning, stacklevel=4)
