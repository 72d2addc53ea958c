"""The boundary of a `jit` function: a traced function that takes the caller's own arrays, and gives NumPy's values."""
