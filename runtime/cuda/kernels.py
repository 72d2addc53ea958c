"""Whole kernels: their arguments, their scratch memory, and how their threads are laid over the work."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, NamedTuple

from autograph.runtime.cuda.expressions import type_name
from autograph.runtime.cuda.layout import ERROR, Layout
from autograph.runtime.cuda.patterns import WARP, Nest, Scan
from autograph.runtime.cuda.scalars import to_word
from autograph.runtime.cuda.statements import Statements
from autograph.runtime.dtypes import DType
from autograph.runtime.loops.memory import Array, Buffer, stride
from autograph.runtime.loops.scalar import ONE, Expression
from autograph.runtime.loops.statements import Block, For, walk

if TYPE_CHECKING:
    from autograph.runtime.cuda.running import Run

THREADS = 256
_LARGEST_LOCAL = 512  # Bytes of an array that a thread keeps by itself.
_SHARED_BYTES = 32 << 10  # Of the 48 KiB that a block may declare.
_FEW_ITERATIONS = 2048  # With a thread for each, they would leave most of a GPU idle.


class Workspace(NamedTuple):
    """Memory that the host provides for a launch."""

    slot: int
    bytes_a_block: Expression


class Kernel(Statements):
    """A `__global__` function. Its one parameter is an array of words, of which the first is the frame's address."""

    def __init__(self, layout: Layout, threads: int, guard: Expression | None) -> None:
        super().__init__(together=threads > 1)
        self.layout, self.threads, self.registers = layout, threads, layout.registers
        self.arguments: list[Callable[[Run], int]] = [lambda run: run.frame]
        self.workspaces: list[Workspace] = []
        self.outputs: list[Expression] = []  # The symbols and registers that it leaves in the frame.
        self.can_fail = False
        self.header: list[str] = []
        self._pointers: dict[Hashable, str] = {}
        self._shared_bytes = 0
        self.guard = None if guard is None else self.name(guard)  # Unless it holds, the kernel does nothing.

    def source(self, name: str) -> str:
        """The definition, once the whole program has been printed."""
        start = ["i64* frame = (i64*)in.at[0];"] * (self.layout.needs_frame or "frame" in "".join(self.lines))
        start += [f"if (frame[{ERROR}]) return;"] * bool(self.layout.failures)
        heading = (
            f'extern "C" __global__ void __launch_bounds__({self.threads}) {name}(Words<{len(self.arguments)}> in) {{'
        )
        return "\n".join([heading, *(f"    {line}" for line in start + self.header), *self.lines, "}"])

    def argument(self, value: Callable[[Run], int]) -> str:
        self.arguments.append(value)
        return f"in.at[{len(self.arguments) - 1}]"

    def outside(self, x: Expression) -> str:
        if x in self.layout.results:
            word = f"frame[{self.layout.word(x)}]"
        elif x.op == "symbol":
            word = self.argument(lambda run: to_word(run.values[x]))
        else:  # Either side may have written a register last.
            on_host, given = self.argument(lambda run: x in run.values), self.argument(lambda run: run.word_of(x))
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
        self.header.append(f"{kind}* {name} = ({kind}*){self.argument(lambda run: run.slots[slot].address)};")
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
            owner = "(i64)blockIdx.x" if self.together else "((i64)blockIdx.x * blockDim.x + threadIdx.x)"
            start = f"{whole} + {owner} * {self.text(size)}"
            self.line(f"{kind}* {name}; {name} = {start};")
        self._pointers[self.layout.key(buffer)] = name


class Grid(Kernel):
    """One loop nest on any number of blocks, with a thread or a block for each iteration of its outer loops."""

    def __init__(self, layout: Layout, loop: For, guard: Expression | None) -> None:
        nest = Nest.of(loop)
        team = _team(nest, layout.registers)
        super().__init__(layout, team or THREADS, guard)
        self.count, self.a_block = nest.iterations, 1 if team else THREADS  # Of iterations.
        self.partials = [Buffer(x.symbol.dtype) for x in loop.reductions]  # Each block's share of each reduction.
        if self.guard:
            self.line(f"if (!{self.guard}) return;")
        if team:
            self.iterations(nest, "blockIdx.x", "gridDim.x")
        else:
            self.share_out(nest, "(i64)blockIdx.x * blockDim.x + threadIdx.x", "(i64)gridDim.x * blockDim.x")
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


def _team(nest: Nest, registers: set[Buffer]) -> int | None:
    """How many threads should run each iteration together, or None for one alone."""
    if not (inner := wide_loops(nest.body, registers)):
        return None
    if (nest.iterations.value or _FEW_ITERATIONS) < _FEW_ITERATIONS:
        return threads_for(inner)
    # Neighbouring threads should use neighbouring elements.
    along = sum(stride(access, loop.index) is ONE for loop in inner for access in loop.accesses)
    across = sum(stride(access, nest.levels[-1].index) is ONE for loop in inner for access in loop.accesses)
    return threads_for(inner, iterations_each=8) if along >= across else None
