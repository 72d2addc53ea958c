"""Solving and factorising large real matrices a block at a time, so that nearly all the work is in matrix products."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator

from autograph.runtime import dtypes
from autograph.runtime.loops import scalar
from autograph.runtime.loops.scalar import INDEX, ONE, Expression
from autograph.runtime.loops.statements import Dot
from autograph.runtime.lower.lazy_tensor import Indices, LazyTensor
from autograph.runtime.lower.lowering import Lowering
from autograph.runtime.lower.rules.groups import VECTOR_BYTES, groups
from autograph.runtime.lower.rules.linalg import transposed

_BLOCK = 48

Span = tuple[Expression, Expression]  # A start and a count.


def less_product(total: Expression, a: Expression, b: Expression) -> Expression:
    return scalar.fast(total - scalar.fast(a * b))


def find_pivot(
    code: Lowering, entry: Callable[[Expression], Expression], step: Expression, size: Expression
) -> tuple[Expression, Expression]:
    """The row of a column's largest entry from `step` on; and that entry, or 1 if it is 0."""
    best, largest = code.register(INDEX, step), code.register(entry(step).dtype.real_dtype, abs(entry(step)))
    with code.loop(size - step - 1, serial=True) as below:
        candidate = code.let(abs(entry(step + below + 1)))
        code.store(best, scalar.select(candidate > largest, step + below + 1, best))
        code.store(largest, scalar.select(candidate > largest, candidate, largest))
    row = code.let(best)
    return row, code.let(scalar.select(scalar.equal(largest, 0), 1, entry(row)))


def exchange(code: Lowering, first: Expression, second: Expression) -> None:
    kept = code.let(first)
    code.store(first, second)
    code.store(second, kept)


@contextlib.contextmanager
def _blocks(code: Lowering, size: Expression) -> Iterator[Span]:
    """A loop over the blocks of an axis, with kernels inside."""
    position = code.register(INDEX, 0)
    with code.while_(position < size):
        start = code.let(position, "size")
        yield start, scalar.minimum(size - start, _BLOCK)
        code.store(position, start + _BLOCK)


def _part(x: LazyTensor, rows: Span, columns: Span) -> LazyTensor:
    return x.moved((*x.shape[:-2], rows[1], columns[1]), lambda at: [*at[:-2], rows[0] + at[-2], columns[0] + at[-1]])


def _subtract_product(code: Lowering, target: LazyTensor, a: LazyTensor, b: LazyTensor) -> None:
    """`target -= a @ b`, for views of memory."""
    depth = a.shape[-1]
    with code.if_((depth > 0) & (target.size > 0)), code.nest(target.shape) as at:

        def factors(k: Expression) -> tuple[Expression, Expression]:
            return a[[*at[:-1], k]], b[[*at[:-2], k, at[-1]]]

        if target.shape[-1] is ONE:
            total = code.reduce("add", (depth,), lambda k: scalar.fast(scalar.binary("mul", *factors(k[0]))), a.dtype)
        else:
            total, inner = scalar.symbol(a.dtype), scalar.symbol(name="i")
            code.emit(Dot(total, inner, depth, *factors(inner)))
        code.store(target[at], target[at] - total)


def _substitute(code: Lowering, a: LazyTensor, x: LazyTensor, lower: bool = True, is_unit: bool = False) -> None:
    """Overwrite a block of rows with the solution for a triangle. Groups of its columns are independent."""
    *batch, size, columns = x.shape
    with code.nest(batch) as at, groups(code, (columns,), 4 * VECTOR_BYTES // x.dtype.size) as group:  # noqa: SIM117
        with code.loop(size, serial=True) as step, code.loop(group.size) as lane:
            row, (column,) = step if lower else size - 1 - step, group.item(lane)

            def known(k: Indices) -> Expression:
                solved = k[0] if lower else row + 1 + k[0]
                return scalar.fast(a[[*at, row, solved]] * x[[*at, solved, column]])

            rest = x[[*at, row, column]] - code.reduce("add", (step,), known, x.dtype)
            code.store(x[[*at, row, column]], rest if is_unit else rest / a[[*at, row, row]])


def triangular_solve(code: Lowering, size: Expression, a: LazyTensor, b: LazyTensor, *, lower: bool) -> LazyTensor:
    shape = (*map(code.same, (*a.shape[:-2], size), b.shape), b.shape[-1])
    a = a if a.is_strided else LazyTensor.view(code.copy(a))
    x, columns = LazyTensor.view(code.copy(b.moved(shape, lambda at: at))), (scalar.ZERO, shape[-1])
    with _blocks(code, size) as (done, count):
        rows, solved = (
            ((done, count), (scalar.ZERO, done)) if lower else ((size - done - count, count), (size - done, done))
        )
        _subtract_product(code, _part(x, rows, columns), _part(a, rows, solved), _part(x, solved, columns))
        _substitute(code, _part(a, rows, rows), _part(x, rows, columns), lower)
    return x


def cholesky(code: Lowering, size: Expression, x: LazyTensor) -> LazyTensor:
    """It finds the transpose of the factor, whose rows are what vectors want."""
    batch = x.shape[:-2]
    upper = LazyTensor.view(code.copy(x.moved((*batch, size, size), lambda at: [*at[:-2], at[-1], at[-2]])))
    lower = transposed(code, upper)
    with _blocks(code, size) as rows:
        start, count = rows
        above, rest, beyond = (scalar.ZERO, start), (start, size - start), (start + count, size - start - count)
        _subtract_product(code, _part(upper, rows, rest), _part(lower, rows, above), _part(upper, above, rest))
        corner = _part(upper, rows, rows)
        with code.kernel(batch) as at, code.loop(count, serial=True) as step:
            root = code.let(scalar.maths("sqrt")(corner[[*at, step, step]]))
            code.store(corner[[*at, step, step]], root)
            with code.loop(count - step - 1) as k:
                code.store(corner[[*at, step, step + k + 1]], corner[[*at, step, step + k + 1]] / root)
            with code.loop(count - step - 1, serial=True) as below:
                factor = code.let(corner[[*at, step, row := step + below + 1]])
                with code.loop(count - row) as k:
                    target = corner[[*at, row, row + k]]
                    code.store(target, less_product(target, factor, corner[[*at, step, row + k]]))
        _substitute(code, _part(lower, rows, rows), _part(upper, rows, beyond))

    def is_definite(at: Indices) -> Expression:
        return code.reduce("and", (size,), lambda k: upper[[*at, *k, *k]] > 0, dtypes.bool)

    definite = code.tabulate(batch, is_definite, dtypes.bool)

    def entry(at: Indices) -> Expression:
        return scalar.select(definite[at[:-2]], scalar.select(at[-1] <= at[-2], lower[at], 0), math.nan)

    return LazyTensor.of(upper.shape, entry, 2)


def lu(code: Lowering, size: Expression, x: LazyTensor) -> list[LazyTensor]:
    """Crout's order: bring a block of columns up to date and factorise it, and then do the block of rows beside it."""
    batch = x.shape[:-2]
    work = LazyTensor.view(code.copy(x.moved((*batch, size, size), lambda at: at)))
    order = LazyTensor.view(code.copy(LazyTensor.of((*batch, size), lambda at: at[-1])))
    with _blocks(code, size) as block:
        start, count = block
        done, rest, beyond = (scalar.ZERO, start), (start, size - start), (start + count, size - start - count)
        _subtract_product(code, _part(work, rest, block), _part(work, rest, done), _part(work, done, block))
        with code.kernel(batch) as at:
            _factorise_columns(code, work, order, at, block)
        _subtract_product(code, _part(work, block, beyond), _part(work, block, done), _part(work, done, beyond))
        _substitute(code, _part(work, block, block), _part(work, block, beyond), is_unit=True)
    return [work, order]


def _factorise_columns(code: Lowering, work: LazyTensor, order: LazyTensor, at: Indices, block: Span) -> None:
    """Eliminate below the diagonal in a block of columns, in a transposed copy. Whole rows are exchanged."""
    (start, count), size = block, work.shape[-1]
    panel, height = code.allocate(work.dtype, (_BLOCK, size)), size - start
    with code.loop(height) as row, code.loop(count) as column:
        code.store(panel[column, row], work[[*at, start + row, start + column]])
    with code.loop(count, serial=True) as step:
        other, pivot = find_pivot(code, lambda row: panel[step, row], step, height)
        with code.if_(scalar.not_equal(other, step)):
            exchange(code, order[[*at, start + step]], order[[*at, start + other]])
            with code.loop(count) as column:
                exchange(code, panel[column, step], panel[column, other])
            with code.loop(size) as column:
                exchange(code, work[[*at, start + step, column]], work[[*at, start + other, column]])
        with code.loop(height - step - 1) as k:
            code.store(panel[step, step + k + 1], panel[step, step + k + 1] / pivot)
        with code.loop(count - step - 1, serial=True) as beyond:
            factor = code.let(panel[column := step + beyond + 1, step])
            with code.loop(height - step - 1) as k:
                target = panel[column, step + k + 1]
                code.store(target, less_product(target, factor, panel[step, step + k + 1]))
    with code.loop(height) as row, code.loop(count) as column:
        code.store(work[[*at, start + row, start + column]], panel[column, row])
