"""What every decorated function consults. Importing this does not load the tracer."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autograph.tracing.function.fallback import Running


class _Switch:
    eager = False  # Whether decorated functions run as plain Python.


class _Thread(threading.local):
    running: Running | None = None  # The innermost call that has fallen back. There is none inside a trace.
    tests = 0  # How many times Python has taken a tensor as a condition.


switch, thread = _Switch(), _Thread()
