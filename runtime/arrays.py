"""NumPy arrays as the runtime keeps them: C-contiguous, in native byte order, and aligned when that pays."""

import numpy as np

ALIGNMENT = 64
_WORTH_ALIGNING = 1024  # Bytes. Below this, finding the offset costs more than split cache lines do.


def aligned_copy(array: np.ndarray, dtype: np.dtype | None = None) -> np.ndarray:
    """A copy that shares no memory with `array`."""
    dtype = array.dtype if dtype is None else dtype
    size = array.size * dtype.itemsize
    if size < _WORTH_ALIGNING or dtype.hasobject:
        return np.array(array, dtype, order="C")
    storage = np.empty(size + ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, dtype, storage, -storage.ctypes.data % ALIGNMENT)
    np.copyto(copy, array, casting="unsafe")
    return copy
