"""Estimating the work of one iteration of a user's loop, from the trip counts of the loops inside it.

The estimate is an expression that can be evaluated before the loop, in which each counter stands at the middle of its
range. It is a float, so it cannot overflow.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from autograph.runtime import dtypes
from autograph.runtime.loops import costs, scalar
from autograph.runtime.loops.scalar import INDEX, ZERO, Expression
from autograph.runtime.loops.statements import Block, Dot, For, If, Let, Statement, While
from autograph.runtime.lower.passes.counted_loops import initial_value, recognise

_FEW, _MANY = 16, 128  # Guesses at the trip count of a loop that data ends.


class Work(NamedTuple):
    """In the units of `costs.work`."""

    least: Expression  # By the cheaper side of each branch, and with a low guess at trip counts that are unknown.
    most: Expression
    is_bounded: bool  # Whether no trip count was guessed.


def estimate(block: Block, typical: dict[Expression, Expression], is_fixed: Callable[[Expression], bool]) -> Work:
    """`typical` has values for the symbols that change, in terms of the fixed ones. It gains those of the block."""

    def known(x: Expression | None) -> Expression | None:
        return x if x is not None and is_fixed(x := scalar.substitute(x, typical)) else None

    def trips_of(loop: Statement, before: Block) -> Expression | None:
        if isinstance(loop, For):
            counter, first, stop, step = loop.index, known(ZERO), known(loop.extent), 1
        elif isinstance(loop, While) and (counted := recognise(loop, any_step=True)):
            counter, step = counted.counter, counted.step
            first, stop = known(initial_value(counted.register, before)), known(counted.limit)
        else:
            return None
        if first is None or stop is None:
            return None
        typical[counter] = first + (stop - first) // 2
        distance = scalar.cast(stop, INDEX) - scalar.cast(first, INDEX)
        return _as_float(scalar.maximum((distance if step > 0 else -distance) // abs(step), 0))

    own = _as_float(scalar.constant(sum(each.own_weight for each in block)))
    least, most, is_bounded = own, own, True
    for position, each in enumerate(block):
        if isinstance(each, Let) and each.symbol.dtype.is_integer and (value := known(each.value)) is not None:
            typical[each.symbol] = value
        elif isinstance(each, Dot):
            extent = known(each.extent)
            terms = _as_float(scalar.constant(_FEW) if extent is None else extent // costs.MULTIPLICATIONS_IN_A_UNIT)
            least, most, is_bounded = _sum(least, terms), _sum(most, terms), is_bounded and extent is not None
        elif isinstance(each, If):
            a, b = (estimate(side, typical, is_fixed) for side in each.blocks())
            is_bounded &= a.is_bounded and b.is_bounded
            least, most = _sum(least, _extreme(min, a.least, b.least)), _sum(most, _extreme(max, a.most, b.most))
        elif isinstance(each, (For, While)):
            trips = trips_of(each, block[:position])
            bound = each.max_iterations if isinstance(each, While) else scalar.upper_bound(each.extent)
            guesses = [min(_FEW, bound or _FEW), bound or _MANY]
            few, many = [trips] * 2 if trips is not None else [_as_float(scalar.constant(x)) for x in guesses]
            inside = estimate(each.body, typical, is_fixed)
            is_bounded &= inside.is_bounded and (trips is not None or bound is not None)
            least, most = _sum(least, product(few, inside.least)), _sum(most, product(many, inside.most))
    return Work(least, most, is_bounded)


# Expressions of floats do not fold by themselves.


def _as_float(x: Expression) -> Expression:
    return scalar.cast(x, dtypes.float64)


def _sum(a: Expression, b: Expression) -> Expression:
    return a + b if None in (a.value, b.value) else scalar.constant(a.value + b.value, dtypes.float64)


def product(a: Expression, b: Expression) -> Expression:
    """Of two counts, either of which may be an integer."""
    a, b = _as_float(a), _as_float(b)
    return a * b if None in (a.value, b.value) else scalar.constant(a.value * b.value, dtypes.float64)


def _extreme(choose: Callable[[float, float], float], a: Expression, b: Expression) -> Expression:
    if None in (a.value, b.value):
        return scalar.binary(choose.__name__, a, b)
    return scalar.constant(choose(a.value, b.value), dtypes.float64)
