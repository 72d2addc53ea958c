"""The one table of ops: for each public name, a definition in NumPy or SciPy and a way to draw its arguments.

Arrays among the arguments become tensors. A definition takes the same arguments as the op, with floats widened to
double precision unless the row is `exact`.
"""

from op_table import algebra, layout, maths, networks, selection, solvers
from op_table.rows import TABLE

__all__ = ["TABLE", "algebra", "layout", "maths", "networks", "selection", "solvers"]
