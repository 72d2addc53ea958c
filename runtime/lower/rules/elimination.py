"""Solving and factorising small matrices whole. A large one goes to `blocks`, or is left to LAPACK."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from autograph.runtime import dtypes, errors, ops
from autograph.runtime.loops import formulas, scalar
from autograph.runtime.loops.memory import Array, Sizes
from autograph.runtime.loops.scalar import INDEX, ZERO, Expression
from autograph.runtime.lower import host
from autograph.runtime.lower.lazy_tensor import Indices, LazyTensor
from autograph.runtime.lower.lowering import Lowering, Unreachable, lowers
from autograph.runtime.lower.rules import blocks
from autograph.runtime.lower.rules.blocks import exchange, find_pivot, less_product
from autograph.runtime.lower.rules.reductions import reduce

_LARGEST_FACTORISED = 64


def _if_small(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Use `rule(code, size, *operands)` for small square matrices, and LAPACK for the rest. The run may decide."""

    def lower(code: Lowering, *operands: LazyTensor, **attrs: Any) -> Any:
        node, (*_, rows, size) = code.node, operands[0].shape
        is_small = (size > 0) & (size <= _LARGEST_FACTORISED)
        if is_small is scalar.TRUE:
            return rule(code, code.same(rows, size), *operands, **attrs)
        if is_small is scalar.FALSE or not code.backend.sees_host_memory:
            return NotImplemented
        operands = tuple(map(code.reusable, operands))
        shapes = [operands[-1].shape[: len(value.shape or ())] for value in node.outputs]
        results = [LazyTensor.view(code.allocate(value.dtype, shape)) for value, shape in zip(node.outputs, shapes)]
        with code.if_(is_small), contextlib.suppress(Unreachable):
            found = rule(code, code.same(rows, size), *operands, **attrs)
            for target, result in zip(results, found if node.op.multiple_results else [found]):
                code.write(target, result.moved(target.shape, lambda at: at))
        host.call_if(code, ~is_small, operands, results)
        return results if node.op.multiple_results else results[0]

    return lower


def _or_in_blocks(large: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """As `_if_small`, but a real matrix that is not known to be small goes to `large`, which takes any size."""

    def decorate(rule: Callable[..., Any]) -> Callable[..., Any]:
        def lower(code: Lowering, x: LazyTensor, *others: LazyTensor, **attrs: Any) -> Any:
            *_, rows, size = x.shape
            if x.dtype.is_complex or not code.backend.sees_host_memory or (size <= _LARGEST_FACTORISED) is scalar.TRUE:
                return _if_small(rule)(code, x, *others, **attrs)
            return large(code, code.same(rows, size), x, *others, **attrs)

        return lower

    return decorate


def _load(code: Lowering, at: Indices, size: Expression, *matrices: LazyTensor) -> Array:
    """A scratch matrix that holds the given ones side by side."""
    work, offset = code.allocate(matrices[0].dtype, [size, sum((x.shape[-1] for x in matrices), ZERO)]), ZERO
    for x in matrices:
        with code.loop(size, serial=True) as row, code.loop(x.shape[-1], serial=True) as column:
            code.store(work[row, offset + column], x[[*at, row, column]])
        offset += x.shape[-1]
    return work


def _eliminate(code: Lowering, work: Array, order: Array | None = None) -> Expression:
    """Make the square part upper triangular, with partial pivoting. Gives the sign of the permutation.

    Given an `order` of the rows to permute too, it leaves the lower factor below the diagonal.
    """
    size, width = work.shape
    sign = code.register(work.buffer.dtype, 1)
    with code.loop(size, serial=True) as step:
        other, pivot = find_pivot(code, lambda row: work[row, step], step, size)
        with code.if_(scalar.not_equal(other, step)):
            code.store(sign, -sign)
            with code.loop(width) as column:
                exchange(code, work[step, column], work[other, column])
            if order:
                exchange(code, order[step], order[other])
        with code.loop(size - step - 1, serial=True) as below:
            factor = code.let(work[step + below + 1, step] / pivot)
            with code.loop(width) as column:  # Whole rows make whole vectors.
                target = work[step + below + 1, column]
                kept = scalar.select(column < step, target, factor)
                rest = less_product(target, factor, work[step, column])
                code.store(target, scalar.select(column > step, rest, kept) if order else rest)
    return sign


def _substitute(code: Lowering, work: Array, result: Array, at: Indices, lower: bool) -> None:
    """Solve the triangular system in the square part of `work`, for the columns beside it."""
    size, columns = work.shape[0], result.shape[-1]
    with code.loop(size, serial=True) as step:
        row = step if lower else size - 1 - step
        with code.loop(columns) as column:

            def known(inner: Indices) -> Expression:
                solved = inner[0] if lower else row + 1 + inner[0]
                return scalar.fast(work[row, solved] * result[[*at, solved, column]])

            rest = work[row, size + column] - code.reduce("add", (step,), known, result.buffer.dtype)
            code.store(result[[*at, row, column]], rest / work[row, row])


@lowers(ops.solve)
@_if_small
def solve(code: Lowering, size: Expression, a: LazyTensor, b: LazyTensor) -> Any:
    result = code.allocate(a.dtype, _solution_shape(code, size, a, b))
    singular = code.allocate(dtypes.bool, batch := result.shape[:-2])
    with code.kernel(batch) as at:
        work = _load(code, at, size, a, b)
        _eliminate(code, work)
        code.store(singular[at], code.reduce("or", (size,), lambda i: scalar.equal(work[[*i, *i]], 0), dtypes.bool))
        _substitute(code, work, result, at, lower=False)
    code.check(~code.reduce("or", batch, singular.__getitem__, dtypes.bool), errors.singular_matrix)
    return LazyTensor.view(result)


def _solution_shape(code: Lowering, size: Expression, a: LazyTensor, b: LazyTensor) -> Sizes:
    return (*map(code.same, (*a.shape[:-2], size), b.shape), b.shape[-1])


@lowers(ops.triangular_solve)
@_or_in_blocks(blocks.triangular_solve)
def triangular_solve(code: Lowering, size: Expression, a: LazyTensor, b: LazyTensor, *, lower: bool) -> Any:
    result = code.allocate(a.dtype, _solution_shape(code, size, a, b))
    with code.kernel(result.shape[:-2]) as at:
        _substitute(code, _load(code, at, size, a, b), result, at, lower)
    return LazyTensor.view(result)


@lowers(ops.lu)
@_or_in_blocks(blocks.lu)
def lu(code: Lowering, size: Expression, x: LazyTensor) -> Any:
    factors, orders = code.allocate(x.dtype, (*x.shape[:-2], size, size)), code.allocate(INDEX, (*x.shape[:-2], size))
    with code.kernel(x.shape[:-2]) as at:
        work, order = _load(code, at, size, x), code.allocate(INDEX, (size,))
        with code.loop(size) as row:
            code.store(order[row], row)
        _eliminate(code, work, order)
        with code.loop(size, serial=True) as row:
            code.store(orders[[*at, row]], order[row])
            with code.loop(size) as column:
                code.store(factors[[*at, row, column]], work[row, column])
    return [LazyTensor.view(factors), LazyTensor.view(orders)]


@lowers(ops.determinant, ops.log_determinant)
@_if_small
def determinant(code: Lowering, size: Expression, x: LazyTensor) -> Any:
    pivots = code.allocate(x.dtype, (*x.shape[:-2], size))
    with code.kernel(x.shape[:-2]) as at:
        work = _load(code, at, size, x)
        sign = code.let(_eliminate(code, work))
        with code.loop(size, serial=True) as row:
            code.store(pivots[[*at, row]], work[row, row] * scalar.select(scalar.equal(row, 0), sign, 1))

    def total(combine: str, term: Expression) -> LazyTensor:
        return reduce(code, LazyTensor(pivots.shape, term, 1), [x.rank - 2], combine).moved(x.shape[:-2], lambda at: at)

    pivot = LazyTensor.view(pivots).element
    if code.node.op is ops.determinant:
        return total("mul", pivot)
    return [total("mul", formulas.sign(pivot)), total("add", scalar.maths("log")(abs(pivot))).cast(x.dtype)]


@lowers(ops.cholesky)
@_or_in_blocks(blocks.cholesky)
def cholesky(code: Lowering, size: Expression, x: LazyTensor) -> Any:
    result = code.allocate(x.dtype, (*x.shape[:-2], size, size))
    with code.kernel(x.shape[:-2]) as at:
        work, definite = _load(code, at, size, x), code.register(dtypes.bool, True)
        with code.loop(size, serial=True) as row, code.loop(row + 1, serial=True) as column:
            rest = code.register(x.dtype, work[row, column])
            with code.loop(column, serial=True) as inner:
                code.store(rest, less_product(rest, work[row, inner], scalar.conjugate(work[column, inner])))
            on_diagonal = scalar.equal(row, column)
            code.store(definite, definite & (~on_diagonal | (scalar.real(rest) > 0)))
            root = scalar.cast(scalar.maths("sqrt")(scalar.real(rest)), x.dtype)
            entry = scalar.select(on_diagonal, root, rest / work[column, column])
            code.store(work[row, column], entry)
        succeeded = code.let(definite)
        with code.loop(size, serial=True) as row, code.loop(size) as column:
            entry = scalar.select(column <= row, work[row, column], 0)
            code.store(result[[*at, row, column]], scalar.select(succeeded, entry, float("nan")))
    return LazyTensor.view(result)
