"""Matrix products, and factorisations of matrices too small to be worth a call to LAPACK."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from autograph.runtime import dtypes, errors, ops
from autograph.runtime.loops import formulas, scalar
from autograph.runtime.loops.costs import SHORT
from autograph.runtime.loops.memory import Array, Sizes
from autograph.runtime.loops.scalar import INDEX, ONE, ZERO, Expression
from autograph.runtime.loops.statements import Dot
from autograph.runtime.lower import host
from autograph.runtime.lower.builder import written_out
from autograph.runtime.lower.lazy_tensor import Indices, LazyTensor, is_tiny
from autograph.runtime.lower.lowering import Lowering, Unreachable, lowers
from autograph.runtime.lower.rules.elementwise import broadcast_shape, stretched
from autograph.runtime.lower.rules.reductions import reduce
from autograph.runtime.lower.rules.structure import transpose

_LEAST_TILED = 4096  # Multiplications. A smaller product is a plain reduction, which fuses with its neighbours.
_LARGEST_FACTORISED = 64


def _transposed(code: Lowering, x: LazyTensor) -> LazyTensor:
    return transpose(code, x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


@lowers(ops.matmul)
def matmul(code: Lowering, a: LazyTensor, b: LazyTensor, *, transpose_a: bool, transpose_b: bool) -> LazyTensor:
    dtype, wide = a.dtype, ops.accumulator_dtype(a.dtype)
    a, b = (_transposed(code, x) if flag else x for x, flag in ((a, transpose_a), (b, transpose_b)))
    rows, depth, columns = a.shape[-2], code.same(a.shape[-1], b.shape[-2]), b.shape[-1]
    batch = broadcast_shape(code, a.shape[:-2], b.shape[:-2])
    shape, count = code.countable((*batch, rows, columns)), scalar.product([rows, depth, columns])
    is_large = (depth.value is None or depth.value > SHORT) and (count.op != "constant" or count.value >= _LEAST_TILED)
    if is_large and dtype.is_complex and columns is not ONE:
        return _complex_product(code, a, b, shape, depth)
    tiled = is_large and wide.is_floating and ONE not in (rows, columns)
    if not (tiled and code.backend.has_float16_products):
        a, b = a.cast(wide), b.cast(wide)
    a, b = (
        stretched(_operand(code, x, tiled, copies), (*batch, *x.shape[-2:]))
        for x, copies in ((a, (*batch, columns)), (b, (*batch, rows)))
    )
    if not tiled:

        def product(at: Indices) -> Expression:
            return scalar.fast(a[at[:-1]] * b[[*at[:-3], *at[-2:]]])

        terms = LazyTensor.of((*batch, rows, depth, columns), product, a.cost + b.cost + 1)
        if is_tiny(shape) and is_tiny((depth,)) and depth is not ZERO:
            total = LazyTensor.of(shape, lambda at: _unrolled_dot(terms, at, depth.value), 1)
        else:
            total = reduce(code, terms, [len(batch) + 1], "add").moved(shape, lambda at: [*at[:-1], ZERO, at[-1]])
        return total.cast(dtype)
    return LazyTensor.view(_tiled_product(code, a, b, shape, depth)).cast(dtype)


def _complex_product(code: Lowering, a: LazyTensor, b: LazyTensor, shape: Sizes, depth: Expression) -> LazyTensor:
    """One real product of twice the rows and columns, which holds all four products of the parts.

    The right operand serves as it lies in memory. In the left, each row becomes one of real and one of imaginary parts.
    """
    (*batch, rows, columns), real, two = shape, a.dtype.real_dtype, scalar.constant(2)
    split = code.allocate(real, (*a.shape[:-1], two, depth))
    with code.nest((*a.shape[:-1], depth)) as at:
        element = code.let(a[at])
        for part, value in enumerate([scalar.real(element), scalar.imaginary(element)]):
            code.store(split[[*at[:-1], part, at[-1]]], value)
    left, right = (
        stretched(LazyTensor.view(array), (*batch, *array.shape[-2:]))
        for array in (
            split.buffer.shaped((*a.shape[:-2], rows * 2, depth)),
            code.in_memory(b).buffer.shaped((*b.shape[:-1], columns * 2), real),
        )
    )
    four = _tiled_product(code, left, right, (*batch, rows * 2, columns * 2), depth)
    four = four.buffer.shaped((*batch, rows, two, columns, two))

    def combined(at: Indices) -> Expression:
        reals, first, second, imaginaries = (four[[*at[:-1], i, at[-1], j]] for i in range(2) for j in range(2))
        return scalar.from_parts(reals - imaginaries, first + second)

    return LazyTensor.of(shape, combined, 2)


def _tiled_product(code: Lowering, a: LazyTensor, b: LazyTensor, shape: Sizes, depth: Expression) -> Array:
    wide = ops.accumulator_dtype(a.dtype)
    result, inner, symbol = code.allocate(wide, shape), scalar.symbol(name="i"), scalar.symbol(wide)
    with code.nest(shape) as at:
        code.emit(Dot(symbol, inner, depth, a[[*at[:-1], inner]], b[[*at[:-2], inner, at[-1]]]))
        code.store(result[at], symbol)
    return result


def _operand(code: Lowering, x: LazyTensor, tiled: bool, copies: Sizes) -> LazyTensor:
    if tiled:
        return x if x.is_strided else LazyTensor.view(code.copy(x))
    return x if all(size is ONE for size in copies) else code.reusable(x)


def _unrolled_dot(terms: LazyTensor, at: Indices, depth: int) -> Expression:
    return written_out("add", [terms[[*at[:-1], scalar.constant(k), at[-1]]] for k in range(depth)], terms.dtype)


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


def _load(code: Lowering, at: Indices, size: Expression, *matrices: LazyTensor) -> Array:
    """A scratch matrix that holds the given ones side by side."""
    work, offset = code.allocate(matrices[0].dtype, [size, sum((x.shape[-1] for x in matrices), ZERO)]), ZERO
    for x in matrices:
        with code.loop(size, serial=True) as row, code.loop(x.shape[-1], serial=True) as column:
            code.store(work[row, offset + column], x[[*at, row, column]])
        offset += x.shape[-1]
    return work


def _less_product(total: Expression, a: Expression, b: Expression) -> Expression:
    return scalar.fast(total - scalar.fast(a * b))


def _eliminate(code: Lowering, work: Array) -> Expression:
    """Make the square part upper triangular, with partial pivoting. Gives the sign of the permutation."""
    size, width = work.shape
    sign = code.register(work.buffer.dtype, 1)
    with code.loop(size, serial=True) as step:
        best, largest = code.register(INDEX, step), code.register(sign.dtype.real_dtype, abs(work[step, step]))
        with code.loop(size - step - 1, serial=True) as below:
            candidate = code.let(abs(work[step + below + 1, step]))
            code.store(best, scalar.select(candidate > largest, step + below + 1, best))
            code.store(largest, scalar.select(candidate > largest, candidate, largest))
        other = code.let(best)
        with code.if_(scalar.not_equal(other, step)):
            code.store(sign, -sign)
            with code.loop(width) as column:
                upper = code.let(work[step, column])
                code.store(work[step, column], work[other, column])
                code.store(work[other, column], upper)
        pivot = code.let(scalar.select(scalar.equal(largest, 0), 1, work[step, step]))
        with code.loop(size - step - 1, serial=True) as below:
            factor = code.let(work[step + below + 1, step] / pivot)
            with code.loop(width) as column:  # Whole rows make whole vectors. Nothing reads left of the diagonal.
                target = work[step + below + 1, column]
                code.store(target, _less_product(target, factor, work[step, column]))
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


@lowers(ops.solve, ops.triangular_solve)
@_if_small
def solve(code: Lowering, size: Expression, a: LazyTensor, b: LazyTensor, *, lower: bool = False) -> Any:
    batch = [code.same(first, second) for first, second in zip(a.shape[:-2], b.shape)]
    result = code.allocate(a.dtype, (*batch, code.same(size, b.shape[-2]), b.shape[-1]))
    singular = code.allocate(dtypes.bool, batch)
    with code.kernel(batch) as at:
        work = _load(code, at, size, a, b)
        if code.node.op is ops.solve:
            _eliminate(code, work)
            code.store(singular[at], code.reduce("or", (size,), lambda i: scalar.equal(work[[*i, *i]], 0), dtypes.bool))
        _substitute(code, work, result, at, lower)
    if code.node.op is ops.solve:
        code.check(~code.reduce("or", tuple(batch), singular.__getitem__, dtypes.bool), errors.singular_matrix)
    return LazyTensor.view(result)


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
@_if_small
def cholesky(code: Lowering, size: Expression, x: LazyTensor) -> Any:
    result = code.allocate(x.dtype, (*x.shape[:-2], size, size))
    with code.kernel(x.shape[:-2]) as at:
        work, definite = _load(code, at, size, x), code.register(dtypes.bool, True)
        with code.loop(size, serial=True) as row, code.loop(row + 1, serial=True) as column:
            rest = code.register(x.dtype, work[row, column])
            with code.loop(column, serial=True) as inner:
                code.store(rest, _less_product(rest, work[row, inner], scalar.conjugate(work[column, inner])))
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
