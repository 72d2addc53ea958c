"""What every decorated function consults. Importing this does not load the tracer."""

from __future__ import annotations


class _Switch:
    eager = False  # Whether decorated functions run as plain Python.


switch = _Switch()
