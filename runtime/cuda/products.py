"""Matrix products: a kernel that works tile by tile through shared memory, and cuBLAS for those that are large."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from autograph.runtime.cuda.expressions import type_name
from autograph.runtime.cuda.kernels import THREADS, Kernel
from autograph.runtime.cuda.layout import Layout
from autograph.runtime.cuda.scalars import evaluator
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Buffer, address, flat_position, stride
from autograph.runtime.loops.scalar import INDEX, ONE, ZERO, Expression
from autograph.runtime.loops.statements import Block, Dot, For, Let, Store

if TYPE_CHECKING:
    from autograph.runtime.cuda.running import Run
    from autograph.runtime.cuda.steps import Step

_SIDE = math.isqrt(THREADS)  # Of the square of threads.
_STAGED = 4 * THREADS  # Elements of each operand that a block holds at a time.
_ENOUGH_TILES = 256  # To give every multiprocessor some.

least_for_cublas = 1 << 24
"""Multiplications. Below this, one fused launch beats cuBLAS's and the epilogue's two."""

_DEEPEST = 1024  # A block adds up the terms in turn, however few the tiles are. cuBLAS divides them among blocks.


def is_product(loop: For) -> bool:
    return loop.dot is not None and all(isinstance(each, (Let, Store, Dot)) for each in loop.nest[-1].body)


def may_be_large(loop: For) -> bool:
    """Whether a kernel is a product that cuBLAS might be asked for."""
    if not is_product(loop):
        return False
    sizes = [extent.value for extent in _extents(loop)]
    return None in sizes or _is_large(sizes)


def _is_large(sizes: Sequence[int]) -> bool:
    return math.prod(sizes) >= least_for_cublas or (sizes[-1] > _DEEPEST and all(sizes))


def _extents(loop: For) -> list[Expression]:
    """Those of the batch, the rows, the columns and the depth."""
    assert loop.dot is not None
    return [*(level.extent for level in loop.nest), loop.dot.extent]


class Product(Kernel):
    """A block makes a tile of the result, and runs the rest of the loop's body, the *epilogue*, on it."""

    def __init__(self, layout: Layout, loop: For, guard: Expression | None) -> None:
        super().__init__(layout, THREADS, guard)
        *self.batch, self.rows, self.columns = loop.nest
        assert loop.dot is not None
        self.dot, self.a_block = loop.dot, 1
        # A thread sums `each` rows by `each` columns. Large tiles load less, and small ones keep more of the GPU busy.
        fills = (
            each for each in (4, 2) if (self._count(_SIDE * each).value or _ENOUGH_TILES * 2 // each) >= _ENOUGH_TILES
        )
        self.each = next(fills, 1)
        self.tile = tile = _SIDE * self.each
        self.step = min(_STAGED // tile, _SIDE * math.ceil((self.dot.extent.value or _STAGED) / _SIDE))  # Of the depth.
        self.count, (down, across), kind = self._count(tile), self._tiles(tile), type_name(self.dot.symbol.dtype)
        self.header.append(f"__shared__ {kind} left[{self.step}][{tile + 1}], right[{self.step}][{tile + 1}];")
        self.header.append(f"int y = threadIdx.x / {_SIDE}, x = threadIdx.x % {_SIDE};")
        if self.guard:
            self.line(f"if (!{self.guard}) return;")
        with self.braces(f"for (i64 tile = blockIdx.x; tile < {self.text(self.count)}; tile += gridDim.x)"):
            self.number([*self.batch, down, across], "tile")
            self.line(f"i64 top = {self.names[down.index]} * {tile}, first = {self.names[across.index]} * {tile};")
            self.line(f"{kind} sums[{self.each}][{self.each}] = {{}};")
            self._accumulate()
            self._finish()

    def _tiles(self, tile: int) -> list[For]:
        """The loops down and across the tiles."""
        return [For(scalar.symbol(name="i"), (x.extent + (tile - 1)) // tile, []) for x in (self.rows, self.columns)]

    def _count(self, tile: int) -> Expression:
        return scalar.product(level.extent for level in (*self.batch, *self._tiles(tile)))

    def _accumulate(self) -> None:
        with self.braces(f"for (i64 start = 0; start < {self.text(self.dot.extent)}; start += {self.step})"):
            self._stage("left", self.dot.left, self.rows, "top")
            self._stage("right", self.dot.right, self.columns, "first")
            self.barrier()
            for counter, count in (("k", self.step), ("r", self.each), ("c", self.each)):
                self.line("#pragma unroll")
                self.line(f"for (int {counter} = 0; {counter} < {count}; {counter}++)")
            fused = "fma" if self.dot.symbol.dtype.size == 8 else "fmaf"
            self.line(f"    sums[r][c] = {fused}(left[k][y + {_SIDE} * r], right[k][x + {_SIDE} * c], sums[r][c]);")
            self.barrier()

    def _stage(self, name: str, operand: Expression, level: For, origin: str) -> None:
        """Copy a tile of an operand to shared memory, with neighbouring threads on neighbouring elements."""
        dot, step, tile = self.dot, self.step, self.tile
        self.line("#pragma unroll")  # With no branch in it either, all of a thread's loads are under way at once.
        with self.braces(f"for (int turn = 0; turn < {step * tile // THREADS}; turn++)"):
            along_depth = stride(operand, dot.index) is ONE
            self.line(f"int e = turn * {THREADS} + threadIdx.x;")
            self.line(f"int k = e % {step}, j = e / {step};" if along_depth else f"int k = e / {tile}, j = e % {tile};")
            for each, position in ((dot, "start + k"), (level, f"{origin} + j")):
                last = f"{self.text(each.extent)} - 1"
                self.names[each.index] = self.declare(INDEX, f"lesser<i64>({position}, {last})", "i")
            element = self.declare(dot.symbol.dtype, self.text(scalar.cast(operand, dot.symbol.dtype)))
            self.line(f"{name}[k][j] = start + k < {self.text(dot.extent)} ? {element} : 0;")

    def _finish(self) -> None:
        each = self.each
        self.line("#pragma unroll")
        with self.braces(f"for (int e = 0; e < {each * each}; e++)"), self.alone():
            self.names[self.rows.index] = self.declare(INDEX, f"top + y + {_SIDE} * (e / {each})", "i")
            self.names[self.columns.index] = self.declare(INDEX, f"first + x + {_SIDE} * (e % {each})", "i")
            inside = (self.rows.index < self.rows.extent) & (self.columns.index < self.columns.extent)
            with self.braces(f"if ({self.text(inside)})"):
                self.define(self.dot.symbol, f"sums[e / {each}][e % {each}]")
                self.block([statement for statement in self.columns.body if statement is not self.dot])


def geometry(loop: For) -> list[Expression]:
    """For each operand of a product, its first element's position and its stride in each of the loops."""
    assert loop.dot is not None
    indices, numbers = [*(level.index for level in loop.nest), loop.dot.index], []
    for operand in (loop.dot.left, loop.dot.right):
        numbers.append(scalar.substitute(address(operand), dict.fromkeys(indices, ZERO)))
        numbers += [step for index in indices if (step := stride(operand, index)) is not None]
    return numbers


def epilogue(loop: For, sums: Buffer) -> For:
    """What is left of a product once its sums are in a buffer."""
    ready = sums.shaped(level.extent for level in loop.nest)[[level.index for level in loop.nest]]
    body: Block = [Let(each.symbol, ready) if isinstance(each, Dot) else each for each in loop.nest[-1].body]
    for level in reversed(loop.nest):
        body = [outermost := level.changed(body=body)]
    return outermost


def _plain_result(loop: For) -> Buffer | None:
    """The buffer that takes the sums in their own order, if the product does nothing else."""
    match loop.nest[-1].body:
        case [Dot() as dot, Store(target, value)] if value is dot.symbol:
            position = flat_position([level.index for level in loop.nest], tuple(_extents(loop)[:-1]))
            return target.detail.buffer if address(target) is position else None
    return None


class Matrices(NamedTuple):
    """An operand as cuBLAS takes it: stored column by column, or else `transposed`. Strides count elements."""

    address: int
    transposed: bool
    stride: int
    batch_stride: int


class Cublas:
    """The step for a product that may be large. If it is, and lies as cuBLAS needs, that makes its sums."""

    def __init__(
        self, layout: Layout, loop: For, places: list[Expression], sums: Buffer, rest: Step, tiles: Step
    ) -> None:
        """`places` is its `geometry`, `rest` launches its `epilogue`, and `tiles` the whole of it."""
        dot = loop.dot
        assert dot is not None
        self._extents, self._places = evaluator(*_extents(loop)), evaluator(*places)
        self._slots = [layout.slot(operand.detail.buffer) for operand in (dot.left, dot.right)]
        self._dtypes, self._location = (dot.left.dtype, dot.symbol.dtype), loop.location
        self._sums, self._rest, self._tiles = layout.slot(sums), rest, tiles
        self._result = None if (result := _plain_result(loop)) is None else layout.slot(result)

    def __call__(self, run: Run) -> None:
        if not self._multiply(run):
            self._tiles(run)

    def _multiply(self, run: Run) -> bool:
        *batch, rows, columns, depth = sizes = self._extents(run.values)
        count = math.prod(batch)
        if not _is_large(sizes) or max(count, rows, columns, depth) >= 2**31:
            return False
        places = self._places(run.values)  # This waits for an index that only the GPU has.
        left, right = places[: len(sizes) + 1], places[len(sizes) + 1 :]
        # Column by column, a row-major product is that of the transposes in the other order.
        first = self._matrices(run, 1, right, batch, (right[-2], right[-1]), (columns, depth))
        second = self._matrices(run, 0, left, batch, (left[-1], left[-3]), (depth, rows))
        if first is None or second is None:
            return False
        # The error word cannot stop cuBLAS, so if a check may have failed, it writes to memory that nothing else uses.
        target = self._sums if self._result is None or run.may_have_failed else self._result
        run.reserve(target, count * rows * columns * self._dtypes[1].size, 0, self._location)
        try:
            run.gpu.driver.multiply(
                first, second, run.slots[target].address, (count, columns, rows, depth), *self._dtypes
            )
        except (ImportError, RuntimeError) as error:  # It is not installed, or has no room for its own workspace.
            warnings.warn(f"cuBLAS failed, so a slower kernel is used: {error}", RuntimeWarning, stacklevel=1)
            return False
        if target == self._sums:
            self._rest(run)
        return True

    def _matrices(
        self,
        run: Run,
        side: int,
        numbers: Sequence[int],
        batch: list[int],
        steps: tuple[int, int],
        shape: tuple[int, int],
    ) -> Matrices | None:
        walked = [(size, step) for size, step in zip(batch, numbers[1:]) if size > 1]
        if any(outer != size * inner for (_, outer), (size, inner) in itertools.pairwise(walked)):
            return None
        start, between = (
            run.slots[self._slots[side]].address + numbers[0] * self._dtypes[0].size,
            walked[-1][1] if walked else 0,
        )
        for transposed in (False, True):
            if steps[transposed] == 1 and shape[transposed] <= steps[not transposed] < 2**31 and between >= 0:
                return Matrices(start, transposed, steps[not transposed], between)
        return None
