"""Writing loop programs: statements, loop nests, reductions, and putting lazy tensors in memory."""

from __future__ import annotations

import contextlib
import functools
import math
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from autograph.runtime import ops
from autograph.runtime.dtypes import DType
from autograph.runtime.errors import Location
from autograph.runtime.loops import scalar
from autograph.runtime.loops.costs import SHORT
from autograph.runtime.loops.memory import Array, Buffer, Sizes
from autograph.runtime.loops.scalar import ONE, ZERO, Expression, Operand
from autograph.runtime.loops.statements import Allocate, Block, For, If, Let, Reduce, Statement, Store, While
from autograph.runtime.lower.lazy_tensor import Indices, LazyTensor, is_tiny, positions

_DEEPEST_UNNAMED = 6
_MOST_TERMS = 8
_LARGEST_ON_STACK = 1024  # Elements.


@functools.cache
def _loop_index(depth: int) -> Expression:
    """All loops at one depth share their index, so two can be fused without renaming."""
    return scalar.symbol(name="i")


class Builder:
    """Appends statements to the current block of a loop program."""

    def __init__(self) -> None:
        self.statements: Block = []
        self.depth = 0  # Of `For` loops.
        self.location: Location | None = None
        self.origins: dict[Expression, Location | None] = {}  # The lines of lazy tensors, by their elements.
        self.known: ChainMap[Hashable, Any] = ChainMap()  # What has been computed or checked on every path to here.

    def emit(self, statement: Statement) -> None:
        self.statements.append(statement)

    @contextlib.contextmanager
    def block(self, statements: Block | None = None) -> Iterator[Block]:
        """Collect statements in a new block, or add them to one."""
        saved = self.statements, self.known
        self.statements, self.known = [] if statements is None else statements, self.known.new_child()
        try:
            yield self.statements
        finally:
            self.statements, self.known = saved

    # Scalars.

    def let(self, value: Expression, name: str = "v") -> Expression:
        """Compute a value here. Simple integer arithmetic stays unnamed, so that equal sizes are seen to be equal."""
        simple = value.dtype.is_integer and value.depth < _DEEPEST_UNNAMED and value.op not in ("div", "rem")
        if (not value.operands and not value.arrays) or (simple and not value.arrays and name == "v"):
            return value
        if (name, value) in self.known:
            return self.known[name, value]
        symbol = scalar.symbol(value.dtype, name)
        self.emit(Let(symbol, value))
        if name == "size" and not value.arrays:  # Two slices with the same bounds are then seen to be equally long.
            self.known[name, value] = symbol
        return symbol

    def register(self, dtype: DType, initial: Operand | None = None) -> Expression:
        """A mutable scalar. The expression that this gives reads it afresh wherever it is used."""
        register = self.allocate(dtype, ())[()]
        if initial is not None:
            self.store(register, initial)
        return register

    def store(self, target: Expression, value: Operand) -> None:
        self.emit(Store(target, scalar.lift(value, target.dtype)))

    # Control flow.

    @contextlib.contextmanager
    def loop(self, extent: Operand, serial: bool = False) -> Iterator[Expression]:
        extent, index = scalar.lift(extent), _loop_index(self.depth)
        if extent is ONE:
            yield ZERO
            return
        self.depth += 1
        with self.block() as body:
            yield index
        self.depth -= 1
        if extent is not ZERO:
            self.emit(For(index, extent, body, serial, self.location))

    @contextlib.contextmanager
    def nest(self, shape: Sequence[Expression], serial: bool = False) -> Iterator[Indices]:
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(self.loop(size, serial)) for size in shape]

    @contextlib.contextmanager
    def kernel(self, batch: Sequence[Expression]) -> Iterator[Indices]:
        """A nest for a procedure of loops and branches. It is one kernel, even if the batch has only one item."""
        with contextlib.ExitStack() as stack:
            if all(size is ONE for size in batch):
                body: Block = []
                self.emit(For(_loop_index(self.depth), ONE, body, True, self.location))
                stack.enter_context(self.block(body))
                self.depth += 1
                stack.callback(setattr, self, "depth", self.depth - 1)
            yield stack.enter_context(self.nest(batch))

    @contextlib.contextmanager
    def while_(self, test: Expression) -> Iterator[None]:
        with self.block() as body:
            yield
        self.emit(While(test, body))

    @contextlib.contextmanager
    def if_(self, test: Expression, likely: bool | None = None) -> Iterator[None]:
        with self.block() as then:
            yield
        self.emit(If(test, then, [], likely))

    # Memory.

    def allocate(self, dtype: DType, shape: Sequence[Operand]) -> Array:
        array = Buffer(dtype).shaped(map(scalar.lift, shape))
        self.emit(Allocate(array, location=self.location))
        return array

    def write(self, target: LazyTensor, value: LazyTensor) -> None:
        """Store each element of `value` in the same element of a view of memory."""
        buffer = target.element.detail.buffer
        # LLVM would take a read of what was never written on the stack as licence to drop a bounds check.
        if value.element is scalar.unspecified(value.dtype) and (target.size.value or math.inf) > _LARGEST_ON_STACK:
            return
        if buffer in value.buffers:
            loads = scalar.walk([value[target.axes]], lambda x: bool(x.arrays))
            if any(x.op == "load" and x.detail.buffer is buffer and x is not target.element for x in loads):
                value = self.settled(value)  # Or one element's store could come before another's load.
        if is_tiny(target.shape):
            for at in positions(target.shape):
                self.store(target[at], value[at])
        else:
            here, self.location = self.location, self.origins.get(value.element, self.location)
            with self.nest(target.shape) as at:
                self.store(target[at], value[at])
            self.location = here

    def copy(self, value: LazyTensor) -> Array:
        array = self.allocate(value.dtype, value.shape)
        self.write(LazyTensor.view(array), value)
        return array

    def in_memory(self, value: LazyTensor) -> Array:
        return value.array() or self.copy(value)

    def settled(self, value: LazyTensor) -> LazyTensor:
        """Compute the value here, into registers or a new buffer."""
        if value.element is scalar.unspecified(value.dtype):
            return value
        if is_tiny(value.shape):
            if (
                value.element.op == "maths"
                and value.element.detail not in ("sqrt", "rsqrt")
                and value.size.value >= SHORT
                and not value.is_uniform
            ):
                value = self._in_one_vector(value)
            return LazyTensor.listing(value.shape, [self.let(element) for element in value.elements()], value.dtype)
        if value.is_uniform and all(size.op == "constant" and size.value for size in value.shape):
            return LazyTensor(value.shape, self.let(value.element))
        return LazyTensor.view(self.copy(value))

    def _in_one_vector(self, value: LazyTensor) -> LazyTensor:
        """A long function of a few registers is quicker in the lanes of one vector, and much less code."""
        columns = [LazyTensor(value.shape, operand).elements() for operand in value.element.operands]
        array = self.allocate(value.dtype, [value.size])
        with self.loop(value.size) as lane:
            self.store(array[lane], scalar.rebuild(value.element, [scalar.pick(lane, column) for column in columns]))
        return LazyTensor.view(array.buffer.shaped(value.shape))

    def reusable(self, value: LazyTensor, affordable: int = 0) -> LazyTensor:
        """The value in a form whose elements are cheap to ask for many times."""
        return self.settled(value) if value.cost > affordable else value

    # Reductions.

    def reduce(self, combine: str, extents: Sizes, term: Callable[[Indices], Expression], dtype: DType) -> Expression:
        """Combine a term over a nest of loops, which is emitted here."""
        neutral = scalar.constant(ops.neutral(combine, dtype), dtype)
        if is_unrolled(extents) or ZERO in extents:
            terms = [term(at) for at in positions(extents)]
            return written_out(combine, terms, dtype)
        if extents[0] is ONE:
            return self.reduce(combine, extents[1:], lambda at: term([ZERO, *at]), dtype)
        symbol = scalar.symbol(dtype)
        with self.loop(extents[0]) as index:
            rest = extents[1:]
            inner = self.reduce(combine, rest, lambda at: term([index, *at]), dtype) if rest else term([index])
            self.emit(Reduce(symbol, combine, neutral, inner))
        return symbol

    def tabulate(
        self, shape: Sequence[Expression], element: Callable[[Indices], Expression], dtype: DType
    ) -> LazyTensor:
        """Compute a tensor here, from a function that may emit statements."""
        shape = tuple(shape)
        if all(size is ONE for size in shape):
            return LazyTensor(shape, self.let(element([ZERO] * len(shape))))
        array = self.allocate(dtype, shape)
        # Side by side, the few elements of a short last axis let the loops that compute them fuse into one.
        unrolled = shape[-1:] if (shape[-1].value or SHORT + 1) <= SHORT else ()
        with self.nest(shape[: len(shape) - len(unrolled)]) as leading:
            for last in positions(unrolled):
                self.store(array[[*leading, *last]], element([*leading, *last]))
        return LazyTensor.view(array)


def is_unrolled(extents: Sizes) -> bool:
    """Whether a reduction over these extents is written out term by term, and so stays a lazy tensor."""
    return is_tiny(extents) and scalar.product(extents).value <= _MOST_TERMS


def written_out(combine: str, terms: Sequence[Expression], dtype: DType) -> Expression:
    """A reduction of a few terms. A sum of floats starts from +0 like any other, which matters if all are -0.

    So does a complex product start from 1, which matters if a part is infinite.
    """
    start = [scalar.constant(ops.neutral(combine, dtype), dtype)]
    needed = not terms or (combine == "add" and dtype.is_floating) or dtype.is_complex

    def step(total: Expression, term: Expression) -> Expression:
        result = scalar.binary(combine, total, term)
        return scalar.fast(result) if term.is_fusable else result

    return functools.reduce(step, start * needed + list(terms))
