"""Fast Fourier transforms, by Stockham's algorithm, with one signal in each lane of a vector.

A signal that is long, or has too few others beside it, is folded into a matrix, whose columns and then rows are
transformed: the four-step algorithm. A length that is unknown, or has a large prime factor, is left to NumPy.
"""

from __future__ import annotations

import cmath
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime import ops
from autograph.runtime.dtypes import DType
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array, Buffer, stride
from autograph.runtime.loops.scalar import ONE, ZERO, Expression, fast, from_parts, imaginary, real
from autograph.runtime.lower.lazy_tensor import Indices, LazyTensor
from autograph.runtime.lower.lowering import Lowering, lowers
from autograph.runtime.lower.rules.groups import VECTOR_BYTES, grouped_axis, groups
from autograph.runtime.lower.rules.structure import constant

_RADICES = (8, 4, 2, 3, 5, 7, 11, 13)
_LONGEST = 1 << 22  # The table of twiddle factors is as long as the signal.
_LONGEST_UNFOLDED = 2048  # A group's two arrays then fit in the second-level cache.
_SHORTEST_FOLDED = 32
_CHEAP = 2  # The ops for an element that may be repeated in each term of a butterfly.


def _radices(length: int) -> list[int]:
    """The factors of a length that have a butterfly."""
    found = []
    for radix in _RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    if 8 in found and 2 in found:  # A pass of its own costs more than the registers that 16 spills.
        found = [*(radix for radix in found[1:] if radix != 2), 16]
    return found


def _has_loop_form(code: Lowering, length: Expression) -> bool:
    fits = code.backend.sees_host_memory and 1 < (length.value or 0) <= _LONGEST
    return fits and math.prod(_radices(length.value)) == length.value


@lowers(ops.fourier)
def fourier(code: Lowering, x: LazyTensor, *, inverse: bool) -> Any:
    if not _has_loop_form(code, x.shape[-1]):
        return NotImplemented
    return _transform(code, x, 1 if inverse else -1, 1 / x.shape[-1].value if inverse else 1, keeps_columns=True)


@lowers(ops.real_fourier)
def real_fourier(code: Lowering, x: LazyTensor) -> Any:
    """The even and the odd samples are the parts of a signal of half the length. Symmetry tells their spectra apart."""
    (*batch, length), dtype = x.shape, code.node.output.dtype
    if not _has_loop_form(code, length):
        return NotImplemented
    half = length.value // 2
    if length.value % 2:
        whole = _transform(code, x.cast(dtype), -1)
        return LazyTensor.of((*batch, scalar.constant(half + 1)), lambda at: _real_at(whole[at], at[-1]), 1)
    samples = code.in_memory(x).buffer.shaped((*batch, scalar.constant(half), scalar.constant(2)))
    pairs = LazyTensor.of(samples.shape[:-1], lambda at: from_parts(samples[[*at, 0]], samples[[*at, 1]]))
    both, result = _transform(code, pairs, -1), code.allocate(dtype, (*batch, half + 1))
    with code.nest(batch) as at:
        first = code.let(both[[*at, ZERO]])
        code.store(result[[*at, 0]], scalar.cast(real(first) + imaginary(first), dtype))
        code.store(result[[*at, half]], scalar.cast(real(first) - imaginary(first), dtype))
        _mix(code, both, result, at, half, -1)
    return LazyTensor.view(result)


@lowers(ops.inverse_real_fourier)
def inverse_real_fourier(code: Lowering, x: LazyTensor, given: LazyTensor) -> Any:
    batch, length = x.shape[:-1], code.integer(given.element) if given.element.op == "constant" else ZERO
    if not _has_loop_form(code, length):
        return NotImplemented
    half = length.value // 2
    code.same(x.shape[-1], scalar.constant(half + 1))
    if length.value % 2:

        def mirrored(at: Indices) -> Expression:
            value = _real_at(x[[*at[:-1], scalar.minimum(at[-1], length - at[-1])]], at[-1])
            return scalar.select(at[-1] <= half, value, scalar.conjugate(value))

        whole = _transform(code, LazyTensor.of((*batch, length), mirrored, x.cost + _CHEAP + 1), 1, 1 / length.value)
        return whole.cast(x.dtype.real_dtype)
    both, samples = code.allocate(x.dtype, (*batch, half)), code.allocate(x.dtype.real_dtype, (*batch, length))
    with code.nest(batch) as at:
        first, last = (code.let(real(x[[*at, scalar.constant(k)]])) for k in (0, half))
        code.store(both[[*at, 0]], from_parts(first + last, first - last))
        _mix(code, x, both, at, half, 1)
    _transform(code, LazyTensor.view(both), 1, 1 / length.value, into=samples.buffer)
    return LazyTensor.view(samples)


def _real_at(value: Expression, frequency: Expression) -> Expression:
    """At frequency 0, a real signal's transform is real."""
    return from_parts(real(value), scalar.select(scalar.equal(frequency, 0), 0, imaginary(value)))


def _mix(code: Lowering, source: LazyTensor, target: Array, at: Indices, half: int, sign: int) -> None:
    """Between the spectrum of a real signal and that of its pairs, for all frequencies but the two ends."""
    turns = _roots(code, np.arange(half // 2) + 1, 2 * half, sign, source.dtype)
    with code.loop(half // 2) as k:
        low, high = [*at, k + 1], [*at, half - 1 - k]
        a, b = code.let(source[low]), scalar.conjugate(code.let(source[high]))
        even, odd = code.let(a + b), _quarter_turn(code.let(fast((a - b) * turns[[k]])), sign)
        for place, value in ((low, even + odd), (high, scalar.conjugate(even - odd))):
            code.store(target[place], _scaled(value, 0.5 if sign < 0 else 1))


def _lies_in_columns(x: LazyTensor) -> bool:
    """Whether the signals are side by side in memory, as they are in the lanes."""
    if x.rank == 1 or (axis := x.axes[grouped_axis(x.shape[:-1], _lanes(x.dtype))]) is ZERO:
        return False
    loads = [each for each in scalar.walk([x.element], lambda part: bool(part.arrays)) if each.op == "load"]
    return any(stride(load, axis) is ONE for load in loads)


def _roots(code: Lowering, powers: np.ndarray, order: int, sign: int, dtype: DType) -> LazyTensor:
    """A table of roots of unity. Whole quarter turns are taken out first, which keeps them exact."""
    quarters = (8 * powers + order) // (2 * order)
    roots = np.exp(0.5j * np.pi * (4 * powers - quarters * order) / order) * np.array([1, 1j, -1, -1j])[quarters % 4]
    parts = [constant(code, value=part.astype(dtype.real_dtype.dtype)) for part in (roots.real, sign * roots.imag)]
    return LazyTensor(parts[0].shape, from_parts(*[part.element for part in parts]))


def _transform(
    code: Lowering, x: LazyTensor, sign: int, scale: float = 1, into: Buffer | None = None, keeps_columns: bool = False
) -> LazyTensor:
    """`scale * sum(x[j] * exp(sign * 2j * pi * j * k / length))`, for each `k`.

    It is stored in rows, unless it may keep the layout of signals that lie in columns, which saves transposing them.
    """
    batch, length, lanes = x.shape[:-1], x.shape[-1].value, _lanes(x.dtype)
    into = into or code.allocate(x.dtype, x.shape).buffer
    has_company = bool(batch) and 2 * (batch[grouped_axis(batch, lanes)].value or lanes) > lanes
    if length < _SHORTEST_FOLDED or (has_company and length <= _LONGEST_UNFOLDED):
        return _side_by_side(code, x, sign, scale, into, in_rows=not (keeps_columns and _lies_in_columns(x)))
    height = max(size for size in range(1, math.isqrt(length) + 1) if length % size == 0)
    rows, columns = scalar.constant(height), scalar.constant(length // height)
    folded = x.moved((*batch, columns, rows), lambda at: [*at[:-2], at[-1] * columns + at[-2]])
    first = _side_by_side(code, folded, sign, 1, code.allocate(x.dtype, x.shape).buffer, in_rows=False)
    turns = _roots(code, np.outer(np.arange(height), np.arange(columns.value)), length, sign, x.dtype)
    turned = LazyTensor.of((*batch, rows, columns), lambda at: fast(first[_swapped(at)] * turns[at[-2:]]), 1)
    _side_by_side(code, turned, sign, scale, into, in_rows=False)
    return LazyTensor.view(into.shaped(x.shape, x.dtype))


def _swapped(items: Sequence[Expression]) -> Indices:
    return [*items[:-2], *items[-2:][::-1]]


def _lanes(dtype: DType) -> int:
    return VECTOR_BYTES // dtype.real_dtype.size


class _Signals(NamedTuple):
    """Where a pass reads or writes a group of signals."""

    place: Callable[[Expression, Expression], Expression]  # Of a position in a lane's signal.
    size: Expression  # Of the group.

    @classmethod
    def in_lanes(cls, array: Array) -> _Signals:
        return cls(lambda j, lane: array[j, lane], array.shape[1])


def _side_by_side(code: Lowering, x: LazyTensor, sign: int, scale: float, into: Buffer, in_rows: bool) -> LazyTensor:
    """Make a pass over a group of signals for each radix. Rows are transposed into the lanes first, and back last."""
    batch, length = x.shape[:-1], x.shape[-1].value
    layout = list if in_rows else _swapped
    result, radices = into.shaped(layout(x.shape), x.dtype), _radices(length) or [1]
    turns = _roots(code, np.arange(length), length, sign, x.dtype)
    with groups(code, batch, _lanes(x.dtype)) as group:
        arrays = [code.allocate(x.dtype, (length, group.width)) for _ in range(2)]
        scratch = itertools.cycle(map(_Signals.in_lanes, arrays))
        source = _Signals(lambda j, lane: x[[*group.item(lane), j]], group.size)
        last = _Signals(lambda k, lane: result[layout([*group.item(lane), k])], group.size)
        if group.size is not group.width:  # Stray bits in idle lanes might be denormal, and so slow.
            with code.if_(group.size < group.width), code.nest(arrays[0].shape) as at:
                code.store(arrays[0][at], 0)
        if not _lies_in_columns(x) or x.cost > _CHEAP:
            given, source = source, next(scratch)
            with code.loop(length) as j, code.loop(group.size) as lane:
                code.store(source.place(j, lane), given.place(j, lane))
        done = 1
        for radix in radices:
            is_last = done * radix == length
            target = last if is_last and not in_rows else next(scratch)
            _pass(code, source, target, radix, done, turns, sign, scale if is_last else 1)
            source, done = target, done * radix
        if in_rows:
            with code.loop(group.size) as lane, code.loop(length) as k:
                code.store(last.place(k, lane), source.place(k, lane))
    return LazyTensor.of(x.shape, lambda at: result[layout(at)])


def _pass(
    code: Lowering,
    source: _Signals,
    target: _Signals,
    radix: int,
    done: int,
    turns: LazyTensor,
    sign: int,
    scale: float,
) -> None:
    """Split each of `done` interleaved signals into `radix` shorter ones."""
    rest, count = turns.shape[0].value // (done * radix), source.size if target.size.value else target.size
    with code.loop(rest) as j, code.loop(done) as signal, code.loop(count) as lane:
        terms = [code.let(source.place((j + part * rest) * done + signal, lane)) for part in range(radix)]
        for part, value in enumerate(_butterfly(code, terms, sign)):
            turned = fast(value * turns[[j * (part * done)]]) if part and rest > 1 else value
            code.store(target.place(j * (radix * done) + signal + part * done, lane), _scaled(turned, scale))


def _butterfly(code: Lowering, terms: list[Expression], sign: int) -> list[Expression]:
    """The transform of a few numbers, written out. They are a power of two, or an odd number."""
    count, half = len(terms), len(terms) // 2
    if count % 2 == 0:
        evens, odds = _butterfly(code, terms[::2], sign), _butterfly(code, terms[1::2], sign)
        odds = [code.let(_turned(x, k / count, sign)) for k, x in enumerate(odds)]
        return [code.let(scalar.binary(op, a, b)) for op in ("add", "sub") for a, b in zip(evens, odds)]
    sums, differences = (
        [code.let(scalar.binary(op, terms[j], terms[-j])) for j in range(1, half + 1)] for op in ("add", "sub")
    )
    results = [code.let(scalar.combined("add", [terms[0], *sums]))] * count
    for k in range(1, half + 1):
        roots = [cmath.exp(2j * math.pi * (j * k % count) / count) for j in range(1, half + 1)]
        even = code.let(_total([terms[0], *[_scaled(x, root.real) for x, root in zip(sums, roots)]]))
        odd = _quarter_turn(code.let(_total([_scaled(x, root.imag) for x, root in zip(differences, roots)])), sign)
        results[k], results[-k] = code.let(even + odd), code.let(even - odd)
    return results


def _total(terms: list[Expression]) -> Expression:
    return functools.reduce(lambda total, term: fast(total + term), terms)


def _scaled(x: Expression, factor: float) -> Expression:
    return x if factor == 1 else from_parts(fast(real(x) * factor), fast(imaginary(x) * factor))


def _quarter_turn(x: Expression, sign: int) -> Expression:
    return from_parts(-imaginary(x), real(x)) if sign > 0 else from_parts(imaginary(x), -real(x))


def _turned(x: Expression, fraction: float, sign: int) -> Expression:
    """`x`, turned by a fraction of the circle."""
    if fraction >= 1 / 4:
        return _turned(_quarter_turn(x, sign), fraction - 1 / 4, sign)
    if fraction == 1 / 8:
        return _scaled(x + _quarter_turn(x, sign), math.sqrt(0.5))
    return fast(x * scalar.constant(cmath.exp(sign * 2j * math.pi * fraction), x.dtype)) if fraction else x
