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
from autograph.runtime.loops.memory import address, stride
from autograph.runtime.loops.scalar import INDEX, ONE, ZERO, Expression
from autograph.runtime.loops.statements import Dot, For, Let, Store

if TYPE_CHECKING:
    from autograph.runtime.cuda.running import Run

_SIDE = math.isqrt(THREADS)  # Of the square of threads, and the depth of a tile.
_EACH = 4  # A thread sums this many rows by this many columns.
_TILE = _SIDE * _EACH

least_for_cublas = 1 << 24
"""Multiplications. Below this, one fused launch should beat cuBLAS's and the epilogue's two."""


def is_product(loop: For) -> bool:
    return loop.dot is not None and all(isinstance(each, (Let, Store, Dot)) for each in loop.nest[-1].body)


class Product(Kernel):
    """A block makes a tile of the result, and runs the rest of the loop's body on it.

    If cuBLAS has already made the sums, the kernel is given their address, and has only that rest to do.
    """

    def __init__(self, layout: Layout, loop: For, guard: Expression | None) -> None:
        super().__init__(layout, THREADS, guard)
        *self.batch, self.rows, self.columns = loop.nest
        assert loop.dot is not None
        self.dot, self.location, self.a_block = loop.dot, loop.location, 1
        down, across = (
            For(scalar.symbol(name="i"), (level.extent + (_TILE - 1)) // _TILE, [])
            for level in (self.rows, self.columns)
        )
        self.count = scalar.product(level.extent for level in (*self.batch, down, across))
        kind = type_name(self.dot.symbol.dtype)
        self.header.append(f"{kind}* ready = ({kind}*){self.argument(lambda run: run.sums)};")
        self.header.append(f"__shared__ {kind} left[{_SIDE}][{_TILE + 1}], right[{_SIDE}][{_TILE + 1}];")
        self.header.append(f"int y = threadIdx.x / {_SIDE}, x = threadIdx.x % {_SIDE};")
        if self.guard:
            self.line(f"if (!{self.guard}) return;")
        with self.braces(f"for (i64 tile = blockIdx.x; tile < {self.text(self.count)}; tile += gridDim.x)"):
            self.number([*self.batch, down, across], "tile")
            self.line(f"i64 top = {self.names[down.index]} * {_TILE}, first = {self.names[across.index]} * {_TILE};")
            self.line(f"{kind} sums[{_EACH}][{_EACH}] = {{}};")
            self._accumulate()
            self._finish()

    def _accumulate(self) -> None:
        with self.braces(f"for (i64 start = 0; !ready && start < {self.text(self.dot.extent)}; start += {_SIDE})"):
            self._stage("left", self.dot.left, self.rows, "top")
            self._stage("right", self.dot.right, self.columns, "first")
            self.barrier()
            for counter, count in (("k", _SIDE), ("r", _EACH), ("c", _EACH)):
                self.line("#pragma unroll")
                self.line(f"for (int {counter} = 0; {counter} < {count}; {counter}++)")
            fused = "fma" if self.dot.symbol.dtype.size == 8 else "fmaf"
            self.line(f"    sums[r][c] = {fused}(left[k][y + {_SIDE} * r], right[k][x + {_SIDE} * c], sums[r][c]);")
            self.barrier()

    def _stage(self, tile: str, operand: Expression, level: For, origin: str) -> None:
        """Copy a tile of an operand to shared memory, with neighbouring threads on neighbouring elements."""
        dot = self.dot
        with self.braces(f"for (int e = threadIdx.x; e < {_SIDE * _TILE}; e += {THREADS})"):
            along_depth = stride(operand, dot.index) is ONE
            self.line(
                f"int k = e % {_SIDE}, j = e / {_SIDE};" if along_depth else f"int k = e / {_TILE}, j = e % {_TILE};"
            )
            self.names[dot.index] = self.declare(INDEX, "start + k", "i")
            self.names[level.index] = self.declare(INDEX, f"{origin} + j", "i")
            self.line(f"{tile}[k][j] = 0;")
            with self.braces(f"if ({self.text((dot.index < dot.extent) & (level.index < level.extent))})"):
                self.line(f"{tile}[k][j] = {self.text(scalar.cast(operand, dot.symbol.dtype))};")

    def _finish(self) -> None:
        position = ZERO
        for level in (*self.batch, self.rows, self.columns):
            position = position * level.extent + level.index
        self.line("#pragma unroll")
        with self.braces(f"for (int e = 0; e < {_EACH * _EACH}; e++)"), self.alone():
            self.names[self.rows.index] = self.declare(INDEX, f"top + y + {_SIDE} * (e / {_EACH})", "i")
            self.names[self.columns.index] = self.declare(INDEX, f"first + x + {_SIDE} * (e % {_EACH})", "i")
            inside = (self.rows.index < self.rows.extent) & (self.columns.index < self.columns.extent)
            with self.braces(f"if ({self.text(inside)})"):
                self.define(self.dot.symbol, f"ready ? ready[{self.text(position)}] : sums[e / {_EACH}][e % {_EACH}]")
                self.block([each for each in self.columns.body if each is not self.dot])

    def geometry(self) -> list[Expression]:
        """The extents; and for each operand, its first element's position and its stride in each of the loops."""
        indices = [level.index for level in (*self.batch, self.rows, self.columns)] + [self.dot.index]
        numbers = [level.extent for level in (*self.batch, self.rows, self.columns)] + [self.dot.extent]
        for operand in (self.dot.left, self.dot.right):
            numbers.append(scalar.substitute(address(operand), dict.fromkeys(indices, ZERO)))
            numbers += [step for index in indices if (step := stride(operand, index)) is not None]
        return numbers


class Matrices(NamedTuple):
    """An operand as cuBLAS takes it: stored column by column, or else `transposed`. Strides count elements."""

    address: int
    transposed: bool
    stride: int
    batch_stride: int


class Cublas:
    """Makes a product's sums, if it is large and its operands are laid out as cuBLAS needs."""

    def __init__(self, product: Product) -> None:
        dot, layout = product.dot, product.layout
        self._geometry, self._rank = evaluator(*product.geometry()), len(product.batch) + 3
        self._slots = [layout.slot(operand.detail.buffer) for operand in (dot.left, dot.right)]
        self._dtypes, self._location = (dot.left.dtype, dot.symbol.dtype), product.location
        # The error word cannot stop cuBLAS, so it writes to memory that nothing else uses.
        self._result = layout.numbered("sums")

    def __call__(self, run: Run) -> int:
        """The address of the sums, or 0 to leave them to the kernel."""
        numbers, rank = self._geometry(run.values), self._rank
        (*batch, rows, columns, depth), left, right = (
            numbers[:rank],
            numbers[rank : 2 * rank + 1],
            numbers[2 * rank + 1 :],
        )
        count = math.prod(batch)
        if count * rows * columns * depth < least_for_cublas or max(count, rows, columns, depth) >= 2**31:
            return 0
        # Column by column, a row-major product is that of the transposes in the other order.
        first = self._matrices(run, 1, right, batch, (right[-2], right[-1]), (columns, depth))
        second = self._matrices(run, 0, left, batch, (left[-1], left[-3]), (depth, rows))
        if first is None or second is None:
            return 0
        run.reserve(self._result, count * rows * columns * self._dtypes[1].size, 0, self._location)
        sums = run.slots[self._result].address
        try:
            run.gpu.driver.multiply(first, second, sums, (count, columns, rows, depth), *self._dtypes)
        except (ImportError, RuntimeError) as error:  # It is not installed, or has no room for its own workspace.
            warnings.warn(f"cuBLAS failed, so a slower kernel is used: {error}", RuntimeWarning, stacklevel=1)
            return 0
        return sums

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
