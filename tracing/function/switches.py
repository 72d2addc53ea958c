"""The setting that every decorated function consults. Importing this does not load the tracer."""


class _Switch:
    eager = False  # Whether decorated functions run as plain Python.


switch = _Switch()
