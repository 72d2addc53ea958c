"""Private. NumPy's interface on the arrays and scalars of a `jit` trace.

`autograph.numpy` computes on tensors, which never change. This package adds what NumPy has besides: views, writes,
layouts and scalars. Read `values` and `calls` first. Importing it installs the operators and methods.
"""

from autograph.ndarray import iterators, makers, memory, methods, operators, subscripts, views
from autograph.tracing.ndarrays import joining

__all__ = ["iterators", "joining", "makers", "memory", "methods", "operators", "subscripts", "views"]
