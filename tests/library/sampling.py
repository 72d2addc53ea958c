"""Arguments for property tests. Hypothesis chooses the dtypes, shapes and options; a seeded NumPy fills in elements."""

import math
import os

import numpy as np
from hypothesis import strategies as st

EXHAUSTIVE = int(os.environ.get("AUTOGRAPH_TEST_EXAMPLES", "0"))
"""How many examples of each op a long run tries on each path. By default the run is a quick sample."""

BOOLS = ("bool",)
SIGNED = ("int32", "int64", "int8", "int16")
INTEGERS = SIGNED + ("uint8", "uint16", "uint32", "uint64")
WIDE_FLOATS = ("float32", "float64")
FLOATS = WIDE_FLOATS + ("float16",)
COMPLEX = ("complex64", "complex128")
REALS = FLOATS + INTEGERS
INEXACT = FLOATS + COMPLEX
NUMBERS = REALS + COMPLEX
LAPACK = WIDE_FLOATS + COMPLEX
ANY = NUMBERS + BOOLS

# Machine code has separate paths for tiny tensors, whole vectors, their tails, and work that is split among threads.
_SIZES = (3, 1, 2, 5, 0, 4, 8, 9, 16, 17, 31, 33, 70)
_LONG_SIZES = (257, 1000, 70_001)
_SPECIALS = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0)


class Draw:
    """If `smooth`, arguments are small, in double precision, and away from the points that have no derivative."""

    def __init__(self, data, smooth=False):
        self.data, self.smooth = data, smooth
        self.random = np.random.default_rng(data.draw(st.integers(0, 2**32)))

    def pick(self, *options):
        return self.data.draw(st.sampled_from(options))

    def flag(self):
        return self.data.draw(st.booleans())

    def integer(self, least, most):
        return self.data.draw(st.integers(least, most))

    def size(self, least=0, most=70):
        most = min(most, 5) if self.smooth else most
        return self.pick(*[size for size in _SIZES + _LONG_SIZES if least <= size <= most] or [least])

    def shape(self, least_rank=0, most_rank=3, least=0, room=None):
        room, sizes = room or (300_000 if EXHAUSTIVE else 3000), []
        for _ in range(self.pick(*sorted(range(least_rank, most_rank + 1), key=lambda rank: abs(rank - 1.9)))):
            sizes.append(self.size(least, room // max(1, math.prod(sizes))))
        return tuple(sizes)

    def batch(self):
        return self.pick((), (2,), (1,), (3, 2), (0,), (17,))

    def broadcastable(self, shape):
        return tuple(self.pick(size, size, 1) for size in shape[self.pick(0, *range(len(shape) + 1)) :])

    def dtype(self, choices):
        if self.smooth:
            return self.pick(*[name for name in choices if name in ("float64", "complex128")])
        return self.pick(*choices, *[name for name in choices if name in WIDE_FLOATS] * 2)

    def axis(self, x):
        return self.integer(-x.ndim, x.ndim - 1)

    def axes(self, x):
        some = [axis - x.ndim * self.flag() for axis in range(x.ndim) if self.flag()]
        return self.pick(some, None, *some[:1])

    def array(self, shape, dtype, low=-4, high=4, wild=False):
        """Elements between the bounds. If `wild`, there may also be NaN, infinities, ties and the extreme integers."""
        kind, random = np.dtype(dtype).kind, self.random
        if kind == "b":
            return np.array(random.random(shape) < self.pick(0.5, 0.02, 0.98))
        if kind == "c":
            return np.array(random.uniform(low, high, shape) + 1j * random.uniform(-1, 1, shape), dtype)
        if kind == "f":
            values, specials = np.array(random.uniform(low, high, shape), dtype), _SPECIALS
        else:
            limits = np.iinfo(dtype)
            values = np.array(
                random.integers(max(math.ceil(low), limits.min), math.floor(high), shape, endpoint=True), dtype
            )
            specials = (limits.min, limits.max, limits.max - 1, limits.min + 1)
        if wild and not self.smooth and self.flag():
            chosen = random.random(shape) < self.pick(0.3, 2 / max(values.size, 1))
            values[chosen] = random.choice(np.array(specials, dtype), chosen.sum())
        return values

    def tensor(self, dtypes, least_rank=0, most_rank=3, least=0, room=None, **elements):
        return self.array(self.shape(least_rank, most_rank, least, room), self.dtype(dtypes), **elements)

    def like(self, x, shape=None, **elements):
        return self.array(x.shape if shape is None else shape, x.dtype, **elements)

    def indices(self, shape, size):
        return np.array(self.random.integers(0, size, shape), self.pick("int32", "int64"))

    def matrix(self, dtypes=LAPACK, square=True):
        """A batch of well-conditioned matrices whose singular values are far apart."""
        rows = self.size(1, 17)
        columns, dtype = rows if square else self.size(1, 17), self.dtype(dtypes)
        u, _, v = np.linalg.svd(self.array((*self.batch(), rows, columns), np.result_type(dtype, "float64")), False)
        return (u * np.linspace(2, 0.7, min(rows, columns)) @ v).astype(dtype)

    def positive_definite(self):
        x = self.matrix()
        return x @ x.mT.conj()
