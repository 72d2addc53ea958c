"""Elementwise ops, and broadcasting."""

from __future__ import annotations

from typing import Any

from autograph.runtime import dtypes, ops
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Sizes
from autograph.runtime.loops.scalar import INDEX, ONE, ZERO, Expression
from autograph.runtime.lower.lazy_tensor import Indices, LazyTensor, is_tiny
from autograph.runtime.lower.lowering import Lowering, lowers

_EXACT_ON_FLOAT16 = (ops.identity, ops.stop_gradient, ops.cast, ops.bitcast, ops.select)


def broadcast_shape(code: Lowering, *shapes: Sizes) -> Sizes:
    result = [ONE] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, -len(shape)):
            result[axis] = _broadcast_size(code, result[axis], size)
    return tuple(result) if tuple(result) in shapes else code.countable(result)


def _broadcast_size(code: Lowering, first: Expression, second: Expression) -> Expression:
    if first is second or second is ONE or ("covers", first, second) in code.known:
        return first
    if first is ONE or ("covers", second, first) in code.known:
        return second
    if (key := ("broadcast", frozenset([first, second]))) not in code.known:
        code.require(scalar.equal(first, second) | scalar.equal(first, 1) | scalar.equal(second, 1))
        size = next((each for each in (first, second) if each.op == "constant"), None)
        size = code.let(scalar.select(scalar.equal(first, 1), second, first), "size") if size is None else size
        code.known.update({key: size, ("covers", size, first): True, ("covers", size, second): True})
    return code.known[key]


def stretched(x: LazyTensor, shape: Sizes) -> LazyTensor:
    """`x` broadcast to a shape that it is known to fit."""

    def source(at: Indices) -> Indices:
        # A size that only the run knows may be 1. Its index is then multiplied by 0.
        trailing = zip(x.shape, shape[len(shape) - x.rank :], at[len(shape) - x.rank :])
        return [
            index if size is full else index * scalar.cast(scalar.not_equal(size, 1), INDEX)
            for size, full, index in trailing
        ]

    return x if x.shape == shape else x.moved(shape, source)


def broadcast(code: Lowering, x: LazyTensor, shape: Sizes) -> LazyTensor:
    """The same, without computing an element again for each of its copies."""
    repeats = x.rank < len(shape) and any(size is not ONE for size in shape[: len(shape) - x.rank])
    repeats |= any(size is ONE and full is not ONE for size, full in zip(reversed(x.shape), reversed(shape)))
    return stretched(code.reusable(x) if repeats else x, shape)


@lowers(*[op for op in ops.REGISTRY.values() if isinstance(op, ops.Elementwise)])
def elementwise(code: Lowering, *operands: LazyTensor, **attrs: Any) -> LazyTensor:
    op = code.node.op
    assert isinstance(op, ops.Elementwise)
    shape = broadcast_shape(code, *[x.shape for x in operands])
    if op.refuses and op.may_refuse(code.node.inputs[-1]):
        last, applies = code.reusable(operands[-1]), op.refuses.applies
        code.check(~_any(code, LazyTensor(last.shape, applies(last.element))), op.refuses.error)
        operands = (*operands[:-1], last)
    full = [broadcast(code, x, shape) for x in operands]
    elements = [x.element for x in full]
    if op not in _EXACT_ON_FLOAT16:
        elements = [scalar.cast(x, ops.accumulator_dtype(x.dtype)) for x in elements]
    element = op.element(*elements, **attrs)
    if code.node.fast_math and op in (ops.add, ops.subtract, ops.multiply):
        element = scalar.fast(element)
    element = scalar.cast(element, code.node.output.dtype)
    return LazyTensor(shape, element, sum(x.cost for x in dict.fromkeys(full)) + (element not in elements))


def _any(code: Lowering, tests: LazyTensor) -> Expression:
    if tests.is_uniform and not tests.buffers:
        return tests.element & scalar.not_equal(tests.size, ZERO)
    if is_tiny(tests.shape):
        return ~scalar.every(~test for test in tests.elements())
    return code.reduce("or", tests.shape, tests.__getitem__, dtypes.bool)
