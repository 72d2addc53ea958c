"""What a row of the table is, and the ways of drawing arguments that many rows share."""

import dataclasses
from collections.abc import Callable

import numpy as np
from sampling import ANY


@dataclasses.dataclass(frozen=True)
class Op:
    name: str
    definition: Callable
    arguments: Callable  # From a Draw to a tuple of arguments, whose last may be a dict of keywords.
    differentiable: bool = True
    exact: bool = False
    slack: float = 1  # How many times the usual rounding error is allowed. With 0, real results are NumPy's very bits.
    fixed: tuple = ()  # The positions of arguments whose sizes must be known while tracing.
    ragged: bool = False  # Whether the result's shape depends on the elements.
    view: Callable = lambda tf, result: result  # What of the result is uniquely defined.


TABLE = {}


def op(name, definition, arguments, **notes):
    TABLE[name] = Op(name, definition, arguments, **notes)


def discrete(name, definition, arguments, **notes):
    op(name, definition, arguments, differentiable=False, exact=True, **notes)


def one(dtypes, low=-4, high=4, wild=True, **shape):
    return lambda d: (d.tensor(dtypes, low=low, high=high, wild=wild, **shape),)


def two(dtypes, low=-4, high=4, wild=True, divisor=False):
    def arguments(d):
        shape, dtype = d.shape(), d.dtype(dtypes)
        x, y = (d.array(d.broadcastable(shape), dtype, low, high, wild) for _ in range(2))
        return x, np.where(y == 0, y + 1, y) if divisor and y.dtype.kind in "iu" else y

    return arguments


def with_axis(dtypes, **elements):
    return lambda d: (x := d.tensor(dtypes, least_rank=1, **elements), {"axis": d.axis(x)})


def movable(d, least_rank=1, least=0):
    return d.tensor(ANY, least_rank, least=least, room=20_000)
