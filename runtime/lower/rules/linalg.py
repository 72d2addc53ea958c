"""Matrix products."""

from __future__ import annotations

from autograph.runtime import ops
from autograph.runtime.loops import scalar
from autograph.runtime.loops.costs import SHORT
from autograph.runtime.loops.memory import Array, Sizes
from autograph.runtime.loops.scalar import ONE, ZERO, Expression
from autograph.runtime.loops.statements import Dot
from autograph.runtime.lower.builder import written_out
from autograph.runtime.lower.lazy_tensor import Indices, LazyTensor, is_tiny
from autograph.runtime.lower.lowering import Lowering, lowers
from autograph.runtime.lower.rules.elementwise import broadcast_shape, stretched
from autograph.runtime.lower.rules.reductions import reduce
from autograph.runtime.lower.rules.structure import transpose

_LEAST_TILED = 4096  # Multiplications. A smaller product is a plain reduction, which fuses with its neighbours.


def transposed(code: Lowering, x: LazyTensor) -> LazyTensor:
    return transpose(code, x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


@lowers(ops.matmul)
def matmul(code: Lowering, a: LazyTensor, b: LazyTensor, *, transpose_a: bool, transpose_b: bool) -> LazyTensor:
    dtype, wide = a.dtype, ops.accumulator_dtype(a.dtype)
    a, b = (transposed(code, x) if flag else x for x, flag in ((a, transpose_a), (b, transpose_b)))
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
