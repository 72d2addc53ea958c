"""Private. NumPy's functions on tensors, as compositions of our primitives. Importing it fills `FUNCTIONS`."""

import importlib
import pkgutil

from autograph.numpy.lookup import function_for
from autograph.numpy.registry import FUNCTIONS, Row

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["FUNCTIONS", "Row", "function_for"]
