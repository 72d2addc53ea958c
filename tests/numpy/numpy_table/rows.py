"""What a row is, and the random arguments that rows are made of."""

import dataclasses
import random
from typing import Any, NamedTuple

import numpy as np

BOOLS = ("bool",)
SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = SIGNED + ("uint8", "uint16", "uint32", "uint64")
WIDE_FLOATS = ("float32", "float64")
FLOATS = ("float16",) + WIDE_FLOATS
COMPLEX = ("complex64", "complex128")
REALS = BOOLS + INTEGERS + FLOATS
ALL = REALS + COMPLEX


class Row(NamedTuple):
    name: str
    function: Any  # NumPy's.
    draw: Any  # From a Draw to a `call`.
    slack: float  # How many roundings, of the largest element of a result, an element may be off by.
    view: Any  # What is compared of a result, where NumPy leaves some of it open.
    opens: bool  # Whether it compiles for sizes that are known only at run time.


ROWS = {}


def row(functions, draw, slack=8, view=None, label="", opens=True):
    """Add a row for a function or for each of a list. A function's second row needs a label."""
    for function in functions if isinstance(functions, list) else [functions]:
        owner = getattr(function, "__self__", None)
        prefix = owner.__name__ if isinstance(owner, np.ufunc) else getattr(function, "__module__", None) or ""
        name = ".".join(filter(None, [prefix.removeprefix("numpy").strip("."), function.__name__, label]))
        assert name not in ROWS, name
        ROWS[name] = Row(name, function, draw, slack, view, opens)


def call(*args, **kwargs):
    """Arguments. Arrays and NumPy scalars among them, in lists and tuples too, are known only at run time."""
    return args, kwargs


@dataclasses.dataclass
class Late:
    """A Python number that is known only at run time."""

    value: Any


@dataclasses.dataclass
class Early:
    """An array or a NumPy scalar that is known while tracing."""

    value: Any


class Draw(random.Random):
    """A source of random arguments."""

    def one_of(self, *options):
        return self.choice(options)

    def flag(self, chance=0.5):
        return self.random() < chance

    def dtype(self, among=ALL):
        """The usual dtypes come more often than the others."""
        return self.choice([*among, *[name for name in ("float64", "int64") if name in among] * 2])

    def size(self, least=0, most=5):
        return least if self.flag(0.06) else self.randint(min(max(least, 1), most), most)

    def shape(self, rank=(0, 3), least=0, most=5):
        rank = self.randint(*rank) if isinstance(rank, tuple) else rank
        return tuple(self.size(least, most) for _ in range(rank))

    def stretchable(self, shape):
        """A shape that broadcasts to this one, nearly always."""
        kept = shape[self.randint(0, len(shape)) :] if self.flag(0.4) else shape
        return tuple(1 if self.flag(0.2) else size + self.flag(0.02) for size in kept)

    def array(self, among=ALL, shape=None, rank=(0, 3), least=0, low=-6, high=6, special=False):
        """An array of one of some dtypes. `special` mixes in zeros, infinities, NaN and the ends of the range."""
        dtype = np.dtype(among if isinstance(among, str) else self.dtype(among))
        shape = self.shape(rank, least) if shape is None else shape
        count = int(np.prod(shape))
        return np.array([self._element(dtype, low, high, special) for _ in range(count)], dtype).reshape(shape)

    def _element(self, dtype, low, high, special):
        if dtype.kind == "b":
            return self.flag()
        if dtype.kind == "c":
            return complex(*[self._element(np.dtype(float), low, high, False) for _ in range(2)])
        if special and self.flag(0.3):
            if dtype.kind == "f":
                return self.one_of(0.0, -0.0, 1.0, -1.0, 0.5, np.inf, -np.inf, np.nan)
            return self.one_of(0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max)
        if dtype.kind == "f":
            return self.uniform(low, high)
        return self.randint(max(int(low), np.iinfo(dtype).min), min(int(high), np.iinfo(dtype).max))

    def late(self, number):
        """A Python number, which half the time is known only at run time."""
        return Late(number) if self.flag() and not isinstance(number, complex) else number

    def operand(self, among=ALL, shape=None, **options):
        """An array, or anything else that NumPy takes for one."""
        x = self.array(among, shape, **options)
        if x.ndim == 0 and self.flag(0.6) and x.item() != np.iinfo(np.uint64).max:
            return self.late(x.item())
        return self.one_of(x, x, x, x[()], x[()], Early(x), x.tolist() if x.size and x.dtype != "uint64" else x)

    def axis(self, x, none=True):
        """An axis of an array, and now and then one that it lacks."""
        if none and self.flag(0.3):
            return None
        return x.ndim if self.flag(0.03) or not x.ndim else self.randrange(-x.ndim, x.ndim)

    def axes(self, x):
        """An axis, None, or a tuple of axes."""
        return tuple(self.sample(range(x.ndim), self.randint(0, x.ndim))) if self.flag(0.3) else self.axis(x)

    def some(self, **options):
        """Some of these keyword arguments."""
        return {name: value for name, value in options.items() if self.flag(0.4)}
