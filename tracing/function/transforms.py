"""Source transforms, which the layer above supplies."""

from collections.abc import Callable
from typing import Any

Transform = Callable[[Callable[..., Any]], Callable[..., Any]]

as_written: Transform
"""That of a function which has none. Its branches are not staged, but its calls have to be judged all the same."""
