import numpy as np

from numpy_table.rows import REALS, call, row

row(np.array, lambda d: call(d.operand(REALS), **d.some(dtype=d.dtype(), ndmin=d.randint(0, 3))))
row(np.array, lambda d: call([d.operand(shape=shape) for shape in [d.shape((0, 2), 1)] * 3]), label="nested")
