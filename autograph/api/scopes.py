"""Context managers, and questions about where ops run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from autograph.tracing import context, errors

if TYPE_CHECKING:
    import logging


def executing_eagerly() -> bool:
    """Whether ops run at once, and are not being traced."""
    return not context.is_tracing()


def init_scope() -> contextlib.AbstractContextManager[None]:
    """Inside this context, ops run at once, even while a function is being traced."""
    if context.is_tracing():
        from autograph.tracing.staging import replay

        errors.raise_swallowed()
        replay.expect_block()
    return context.running(None)


@contextlib.contextmanager
def name_scope(name: str) -> Iterator[str]:
    """A context that gives the prefix `name/`. Ops are known by their lines of source, so it changes nothing."""
    yield f"{name}/" if name else ""


def control_dependencies(control_inputs: Any) -> contextlib.AbstractContextManager[None]:
    """A context that changes nothing, since effects always happen in program order."""
    return contextlib.nullcontext()


def group(*inputs: Any, name: str | None = None) -> None:
    """Nothing: the effects of the arguments already have their place in program order."""


def no_op(name: str | None = None) -> None:
    """Nothing."""


def get_logger() -> logging.Logger:
    """The package's logger."""
    import logging

    return logging.getLogger("autograph")
