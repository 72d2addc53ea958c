"""The table of NumPy's functions. Each module adds rows, which draw calls for `test_numpy_table.py` to try."""

import importlib
import pkgutil

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
