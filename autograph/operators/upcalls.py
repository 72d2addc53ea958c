"""The calls that go up the layers of this package.

`call` hands `sorted` to our stand-in for it, which has to `call` the user's `key` in turn. That recursion is real, so
the operators under `calls` reach it through the names here, which the modules that define them fill in.
"""

from collections.abc import Callable
from typing import Any

call: Callable[[Any], Any]
"""`calls.call`: what to call in a callee's place."""

to_list: Callable[[Any], Any]
"""`builtins.list_`: `list`, of anything that converted code can loop over."""
