"""Fast Fourier transforms, by Stockham's algorithm, with one signal in each lane of a vector.

A signal that is long, or has too few others beside it, is folded into a matrix, whose columns and then rows are
transformed: the four-step algorithm. A length that is unknown, or has a large prime factor, is left to NumPy.
"""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.runtime import ops
from autograph.runtime.dtypes import DType
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array, stride
from autograph.runtime.loops.scalar import ONE, ZERO, Expression, fast, from_parts, imaginary, real
from autograph.runtime.lower.lazy_tensor import Indices, LazyTensor
from autograph.runtime.lower.lowering import Lowering, lowers
from autograph.runtime.lower.rules.groups import VECTOR_BYTES, grouped_axis, groups
from autograph.runtime.lower.rules.structure import constant

_RADICES = (8, 4, 2, 3, 5, 7, 11, 13)
_LONGEST = 1 << 22  # The table of twiddle factors is as long as the signal.
_LONGEST_UNFOLDED = 2048  # A group's two arrays then fit in the second-level cache.
_SHORTEST_FOLDED = 32


def _radices(length: int) -> list[int]:
    """The factors of a length that have a butterfly."""
    found = []
    for radix in _RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found


def _has_loop_form(code: Lowering, length: Expression) -> bool:
    fits = code.backend.sees_host_memory and 1 < (length.value or 0) <= _LONGEST
    return fits and math.prod(_radices(length.value)) == length.value


@lowers(ops.fourier)
def fourier(code: Lowering, x: LazyTensor, *, inverse: bool) -> Any:
    if not _has_loop_form(code, x.shape[-1]):
        return NotImplemented
    return _transform(code, x, 1 if inverse else -1, 1 / x.shape[-1].value if inverse else 1, _lies_in_rows(x))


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
    turns = _roots(code, np.arange(half), length.value, -1, dtype)
    with code.nest(batch) as at:
        first = code.let(both[[*at, ZERO]])
        code.store(result[[*at, 0]], scalar.cast(real(first) + imaginary(first), dtype))
        code.store(result[[*at, half]], scalar.cast(real(first) - imaginary(first), dtype))
        with code.loop(half - 1) as k:
            mixed = _mixed(code, both[[*at, k + 1]], both[[*at, half - 1 - k]], turns[[k + 1]], -1)
            code.store(result[[*at, k + 1]], _scaled(mixed, 0.5))
    return LazyTensor.view(result)


@lowers(ops.inverse_real_fourier)
def inverse_real_fourier(code: Lowering, x: LazyTensor, given: LazyTensor) -> Any:
    batch, length = x.shape[:-1], code.integer(given.element) if given.element.op == "constant" else ZERO
    if not _has_loop_form(code, length):
        return NotImplemented
    half = length.value // 2
    code.same(x.shape[-1], scalar.constant(half + 1))
    x = code.reusable(x)
    if length.value % 2:

        def mirrored(at: Indices) -> Expression:
            value = _real_at(x[[*at[:-1], scalar.minimum(at[-1], length - at[-1])]], at[-1])
            return scalar.select(at[-1] <= half, value, scalar.conjugate(value))

        whole = _transform(code, LazyTensor.of((*batch, length), mirrored, 1), 1, 1 / length.value)
        return whole.cast(x.dtype.real_dtype)
    both, turns = code.allocate(x.dtype, (*batch, half)), _roots(code, np.arange(half), length.value, 1, x.dtype)
    with code.nest(batch) as at:
        with code.loop(half) as k:
            code.store(both[[*at, k]], _mixed(code, x[[*at, k]], x[[*at, half - k]], turns[[k]], 1))
        first, last = (code.let(real(x[[*at, scalar.constant(k)]])) for k in (0, half))
        code.store(both[[*at, 0]], from_parts(first + last, first - last))
    pairs = _transform(code, LazyTensor.view(both), 1, 1 / length.value)
    samples = code.allocate(x.dtype.real_dtype, (*batch, half, 2))
    with code.nest(pairs.shape) as at:
        for part, value in enumerate([real(pair := code.let(pairs[at])), imaginary(pair)]):
            code.store(samples[[*at, part]], value)
    return LazyTensor.view(samples.buffer.shaped((*batch, length)))


def _real_at(value: Expression, frequency: Expression) -> Expression:
    """At frequency 0, a real signal's transform is real."""
    return from_parts(real(value), scalar.select(scalar.equal(frequency, 0), 0, imaginary(value)))


def _mixed(code: Lowering, value: Expression, opposite: Expression, turn: Expression, sign: int) -> Expression:
    a, b = code.let(value), scalar.conjugate(code.let(opposite))
    return code.let(a + b + _quarter_turn(code.let(fast((a - b) * turn)), sign))


def _lies_in_rows(x: LazyTensor) -> bool:
    """Whether each signal is consecutive in memory. A result that is laid out like its operand needs no transposing."""
    loads = [each for each in scalar.walk([x.element], lambda part: bool(part.arrays)) if each.op == "load"]
    return not any(stride(load, axis) is ONE for load in loads for axis in x.axes[:-1] if axis is not ZERO)


def _roots(code: Lowering, powers: np.ndarray, order: int, sign: int, dtype: DType) -> LazyTensor:
    """A table of roots of unity. Whole quarter turns are taken out first, which keeps them exact."""
    quarters = (8 * powers + order) // (2 * order)
    roots = np.exp(0.5j * np.pi * (4 * powers - quarters * order) / order) * np.array([1, 1j, -1, -1j])[quarters % 4]
    parts = [constant(code, value=part.astype(dtype.real_dtype.dtype)) for part in (roots.real, sign * roots.imag)]
    return LazyTensor(parts[0].shape, from_parts(*[part.element for part in parts]))


def _transform(code: Lowering, x: LazyTensor, sign: int, scale: float = 1, in_rows: bool = True) -> LazyTensor:
    """`scale * sum(x[j] * exp(sign * 2j * pi * j * k / length))`, for each `k`. It is stored in rows, or in columns."""
    batch, length, lanes = x.shape[:-1], x.shape[-1].value, _lanes(x.dtype)
    has_company = bool(batch) and 2 * (batch[grouped_axis(batch, lanes)].value or lanes) > lanes
    if length < _SHORTEST_FOLDED or (has_company and length <= _LONGEST_UNFOLDED):
        return _side_by_side(code, x, sign, scale, in_rows)
    height = max(size for size in range(1, math.isqrt(length) + 1) if length % size == 0)
    rows, columns = scalar.constant(height), scalar.constant(length // height)
    folded = x.moved((*batch, columns, rows), lambda at: [*at[:-2], at[-1] * columns + at[-2]])
    first = _side_by_side(code, folded, sign, 1, in_rows=False)
    turns = _roots(code, np.outer(np.arange(height), np.arange(columns.value)), length, sign, x.dtype)
    turned = LazyTensor.of((*batch, rows, columns), lambda at: fast(first[_swapped(at)] * turns[at[-2:]]), 1)
    second = _side_by_side(code, turned, sign, scale, in_rows=False)
    return LazyTensor.view(second.element.detail.buffer.shaped(x.shape))


def _swapped(items: Sequence[Expression]) -> Indices:
    return [*items[:-2], *items[-2:][::-1]]


def _lanes(dtype: DType) -> int:
    return VECTOR_BYTES // dtype.real_dtype.size


def _side_by_side(code: Lowering, x: LazyTensor, sign: int, scale: float, in_rows: bool) -> LazyTensor:
    """Copy a group of signals into the lanes, make a pass from one array to another for each radix, and copy out."""
    batch, length = x.shape[:-1], x.shape[-1].value
    layout = list if in_rows else _swapped
    result = code.allocate(x.dtype, layout(x.shape))
    turns = _roots(code, np.arange(length), length, sign, x.dtype)
    with groups(code, batch, _lanes(x.dtype)) as group:
        source, target = (code.allocate(x.dtype, (length, group.width)) for _ in range(2))
        if group.count is not group.width:  # Stray bits in idle lanes might be denormal, and so slow.
            with code.if_(group.count < group.width), code.nest(source.shape) as at:
                code.store(source[at], 0)
        with code.loop(length) as j, code.loop(group.count) as lane:
            code.store(source[j, lane], x[[*group.item(lane), j]])
        done = 1
        for radix in _radices(length):
            _pass(code, source, target, radix, done, turns, sign)
            source, target, done = target, source, done * radix
        with code.nest(layout([group.count, x.shape[-1]])) as at:
            lane, k = layout(at)
            code.store(result[layout([*group.item(lane), k])], _scaled(source[k, lane], scale))
    return LazyTensor.of(x.shape, lambda at: result[layout(at)])


def _pass(code: Lowering, source: Array, target: Array, radix: int, done: int, turns: LazyTensor, sign: int) -> None:
    """Split each of `done` interleaved signals into `radix` shorter ones."""
    length, width = source.shape
    rest = length.value // (done * radix)
    with code.loop(rest) as j, code.loop(done) as signal, code.loop(width) as lane:
        terms = [code.let(source[(j + part * rest) * done + signal, lane]) for part in range(radix)]
        for part, value in enumerate(_butterfly(code, terms, sign)):
            turned = fast(value * turns[[j * (part * done)]]) if part and rest > 1 else value
            code.store(target[j * (radix * done) + signal + part * done, lane], turned)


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
    """`x`, turned by a multiple of an eighth of the circle."""
    if fraction >= 1 / 4:
        return _turned(_quarter_turn(x, sign), fraction - 1 / 4, sign)
    return _scaled(x + _quarter_turn(x, sign), math.sqrt(0.5)) if fraction else x
