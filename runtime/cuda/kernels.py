"""Whole kernels: their arguments, their scratch memory, and how their threads are laid over the work."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

from autograph.runtime.cuda.expressions import type_name
from autograph.runtime.cuda.layout import ERROR, Layout
from autograph.runtime.cuda.patterns import WARP, Nest, Scan
from autograph.runtime.cuda.scalars import Parameter
from autograph.runtime.cuda.statements import Statements
from autograph.runtime.dtypes import DType
from autograph.runtime.loops.memory import Array, Buffer, stride
from autograph.runtime.loops.scalar import ONE, Expression, upper_bound
from autograph.runtime.loops.statements import Block, Dot, For, Let, Reduce, Store, walk

THREADS = 256
_LARGEST_LOCAL = 512  # Bytes of an array that a thread keeps by itself.
_SHARED_BYTES = 32 << 10  # Of the 48 KiB that a block may declare.
_FEW_ITERATIONS = 2048  # With a thread for each, they would leave most of a GPU idle.
_MANY_ITERATIONS = 1 << 16  # With a thread for each, they keep its memory busy.
_SECTOR = 8  # Elements. Memory is read no less than 32 bytes at a time.


class Workspace(NamedTuple):
    """Memory that the host provides for a launch."""

    slot: int
    bytes_a_block: Expression


class Kernel(Statements):
    """A `__global__` function. Its one parameter is an array of words, of which the first is the frame's address."""

    def __init__(self, layout: Layout, threads: int, guard: Expression | None) -> None:
        super().__init__(threads)
        self.layout, self.registers = layout, layout.registers
        self.parameter = Parameter()
        self.parameter.add("run.frame")
        self.workspaces: list[Workspace] = []
        self.outputs: list[Expression] = []  # The symbols and registers that it leaves in the frame.
        self.can_fail = False
        self.header: list[str] = []
        self._pointers: dict[Hashable, str] = {}
        self._shared_bytes = 0
        self.guard = None if guard is None else self.name(guard)  # Unless it holds, the kernel does nothing.

    def source(self, name: str) -> str:
        """The definition, once the whole program has been printed."""
        start = ["i64* frame = in_global_memory<i64>(in.at[0]);"] * (
            self.layout.needs_frame or "frame" in "".join(self.lines)
        )
        start += [f"if (frame[{ERROR}]) return;"] * bool(self.layout.failures)
        parameter = f"Words<{len(self.parameter.words)}> in"
        heading = f'extern "C" __global__ void __launch_bounds__({self.threads}) {name}({parameter}) {{'
        return "\n".join([heading, *(f"    {line}" for line in start + self.header), *self.lines, "}"])

    def outside(self, x: Expression) -> str:
        if x in self.layout.results:
            word = f"frame[{self.layout.word(x)}]"
        elif x.op == "symbol":
            word = self.parameter.add("values[{}]", x.dtype, x)
        else:  # Either side may have written a register last.
            on_host = self.parameter.add("{} in values", subject=x)
            given = self.parameter.add("values.get({}, 0)", x.dtype, x)
            word = f"{on_host} ? {given} : frame[{self.layout.word(x)}]"
        name, kind = self.fresh("r" if x.arrays else x.detail), type_name(x.dtype)
        self.header.append(f"{kind} {name} = from_word<{kind}>({word});")
        return name

    def memory_key(self, buffer: Buffer) -> Hashable:
        return self.layout.key(buffer)

    def pointer(self, buffer: Buffer) -> str:
        if (key := self.layout.key(buffer)) not in self._pointers:
            self._pointers[key] = self._slot(self.layout.slot(buffer), buffer.dtype)
        return self._pointers[key]

    def _slot(self, slot: int, dtype: DType) -> str:
        name, kind = self.fresh("b"), type_name(dtype.real_dtype)
        address = self.parameter.add(f"slots[{slot}].address")
        self.header.append(f"{kind}* {name} = in_global_memory<{kind}>({address});")
        return name

    def workspace(self, buffer: Buffer, count: Expression) -> str:
        """Memory of `count` elements for each block. It lasts until the next launch that has any."""
        slot = self.layout.numbered(("workspace", len(self.workspaces)))
        self.workspaces.append(Workspace(slot, count * buffer.dtype.size))
        return self._slot(slot, buffer.dtype)

    def scratch(self, array: Array) -> None:
        buffer, size = array.buffer, array.size
        name, kind, known = self.fresh("scratch"), type_name(buffer.dtype), size.value
        size_in_bytes = math.inf if known is None else max(known, 1) * buffer.dtype.size
        if self.together and self._shared_bytes + size_in_bytes <= _SHARED_BYTES:
            self._shared_bytes += int(size_in_bytes) + 8
            self.header.append(f"__shared__ {kind} {name}[{max(known, 1)}];")
        elif not self.together and size_in_bytes <= _LARGEST_LOCAL:
            self.header.append(f"{kind} {name}[{max(known, 1)}];")
        else:
            whole = self.workspace(buffer, size if self.together else size * self.threads)
            owner = "(i64)blockIdx.x" if self.together else f"((i64)blockIdx.x * {self.threads} + threadIdx.x)"
            start = f"{whole} + {owner} * {self.text(size)}"
            self.line(f"{kind}* {name}; {name} = {start};")
        self._pointers[self.layout.key(buffer)] = name


class Shape(NamedTuple):
    """How a block is laid over a nest: it runs `abreast` iterations at once, and divides its threads among them."""

    threads: int
    abreast: int


class Grid(Kernel):
    """One loop nest on any number of blocks, with a thread, a team or a block for each iteration of its outer loops."""

    def __init__(self, layout: Layout, loop: For, guard: Expression | None) -> None:
        nest = Nest.of(loop)
        threads, abreast = _shape(nest, layout.registers)
        super().__init__(layout, threads, guard)
        self.count, self.a_block = nest.iterations, abreast  # Of iterations.
        self.partials = [Buffer(x.symbol.dtype) for x in loop.reductions]  # Each block's share of each reduction.
        if self.guard:
            self.line(f"if (!{self.guard}) return;")
        if abreast == 1:
            self.iterations(nest, "blockIdx.x", "gridDim.x")
        elif abreast == threads:
            self.share_out(nest, f"(i64)blockIdx.x * {threads} + threadIdx.x", f"(i64)gridDim.x * {threads}")
        else:
            self.in_teams(nest, abreast)
        for reduction, partial in zip(loop.reductions, self.partials):
            self.workspaces.append(Workspace(layout.slot(partial), ONE * partial.dtype.size))
            self.line(f"if (threadIdx.x == 0) {self.pointer(partial)}[blockIdx.x] = {self.names[reduction.symbol]};")


def wide_loops(block: Block, registers: set[Buffer]) -> list[For]:
    """The loops, at any depth, that have work for a warp."""
    loops = [each for each in walk(block) if isinstance(each, For) and (not each.serial or Scan.of(each, registers))]
    return [loop for loop in loops if (Nest.of(loop).iterations.value or WARP) >= WARP // 2]


def threads_for(loops: list[For], iterations_each: int = 1) -> int:
    """The size of a block that shares out these loops."""
    longest = max(Nest.of(loop).iterations.value or THREADS * 4 for loop in loops)
    return min(THREADS, WARP * math.ceil(longest / iterations_each / WARP))


def _shape(nest: Nest, registers: set[Buffer]) -> Shape:
    """Neighbouring threads should use neighbouring elements, and there should be threads enough to fill a GPU."""
    if not (inner := wide_loops(nest.body, registers)):
        return Shape(THREADS, THREADS)
    # What either loop leaves in place is small, and comes from the cache however it is read.
    outer = {level.index for level in nest.levels}
    large = [(x, loop) for loop in inner for x in loop.accesses if loop.index in x.symbols and outer & x.symbols]
    along = sum(stride(x, loop.index) is ONE for x, loop in large)
    across = sum(stride(x, nest.levels[-1].index) is ONE for x, _ in large)
    count = nest.iterations.value or _FEW_ITERATIONS
    is_long = any((upper_bound(loop.extent) or THREADS) > WARP for loop in inner)
    if across > along and is_long and _SECTOR * WARP <= count < _MANY_ITERATIONS and _suits_teams(nest, registers):
        return Shape(THREADS, _SECTOR if count * WARP <= 4 * _MANY_ITERATIONS else WARP)
    if count < _FEW_ITERATIONS:
        return Shape(threads_for(inner), 1)
    return Shape(THREADS, THREADS) if across > along else Shape(threads_for(inner, iterations_each=8), 1)


def _suits_teams(nest: Nest, registers: set[Buffer]) -> bool:
    """Whether each iteration only reduces and then stores, so that all the teams of a block take one path."""
    stores = [each for each in nest.body if isinstance(each, Store) and each.target.detail.buffer not in registers]
    return not nest.levels[0].reductions and all(
        not each.serial if isinstance(each, For) else isinstance(each, (Let, Reduce, Dot)) or each in stores
        for each in walk(nest.body)
    )
