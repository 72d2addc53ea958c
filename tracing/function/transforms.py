"""Source transforms, which the layer above supplies."""

from collections.abc import Callable
from typing import Any

Transform = Callable[[Callable[..., Any]], Callable[..., Any]]

as_written: Transform
"""The transform for a function that is not converted. No branch is staged, but its library calls are still checked."""
