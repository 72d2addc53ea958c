"""Copying a matrix into narrow panels, each contiguous, which is how a matrix product reads it fastest."""

from __future__ import annotations

import functools

from autograph.runtime.cpu.llvm import target
from autograph.runtime.cpu.llvm.builder import Function, Module, Routine
from autograph.runtime.cpu.llvm.types import I64, POINTER, VOID, Type
from autograph.runtime.cpu.llvm.values import Operand, Value


def pack(
    line: Type, b: Value, row_stride: Operand, column_stride: Operand, k: Operand, n: Operand, packed: Value
) -> None:
    """Emit a copy of the k x n matrix `b` to `packed`, in panels whose rows are of type `line`, filled with zeros."""
    by_rows = isinstance(column_stride, int) and column_stride == 1
    _routine(target.current(), line, by_rows)(b, row_stride, column_stride, k, n, packed)


@functools.cache
def _routine(cpu: target.Target, line: Type, by_rows: bool) -> Routine:
    name = f"autograph_pack_{'rows_' * by_rows}{line}"

    def part() -> Module:
        module = Module()
        function = module.function(name, VOID, POINTER, I64, I64, I64, I64, POINTER)
        if by_rows:
            _define_by_rows(function, line)
        else:
            _define_general(function, line, min(cpu.lanes(line), 8))
        return module

    return Routine(part, name, VOID)


def _define_by_rows(function: Function, line: Type) -> None:
    b, row_stride, _, k, n, packed = function.parameters
    whole, index = n & -line.lanes, line.with_kind("i")
    mask = function.iota(index) < (n - whole).cast(index)
    with function.loop(0, k) as row:
        source, destination = b.at(row * row_stride, line), packed.at(row * line.lanes, line)
        with function.loop(0, whole, line.lanes) as column:
            destination.store(source.load(line, column), column * k)
        with function.if_(whole < n):
            destination.store(source.load(line, whole, mask), whole * k)


def _define_general(function: Function, line: Type, side: int) -> None:
    b, row_stride, column_stride, k, n, packed = function.parameters
    width, vector = line.lanes, line.with_lanes(side)
    # `side` columns at a time: whole squares of a transposed matrix in registers, and the rest one by one.
    with function.loop(0, n + width - 1 & -width, side) as column:
        source = b.at(column * column_stride, line)
        destination = packed.at((column & -width) * k + (column & width - 1), line)
        squares_end = ((row_stride == 1) & (column + side <= n)).select(k & -side, 0)
        with function.loop(0, squares_end, side) as row:
            corner, square = source.at(row, line), destination.at(row * width, line)
            for offset, values in enumerate(transpose([corner.load(vector, column_stride * i) for i in range(side)])):
                square.store(values, offset * width)
        with function.loop(squares_end, k) as row:
            destination.store(function.constant(vector, 0), row * width)
            with function.loop(0, (n - column).minimum(side)) as lane:
                destination.store(source.load(line.scalar, row * row_stride + lane * column_stride), row * width + lane)


def transpose(rows: list[Value]) -> list[Value]:
    """Emit the transpose of a square of vectors, whose side is a power of two."""
    side, rows = len(rows), list(rows)
    for step in (1 << power for power in range(side.bit_length() - 1)):
        # Swapping the off-diagonal blocks of each size in turn needs only shuffles that are single instructions.
        low = [lane + (side - step) * bool(lane & step) for lane in range(side)]
        for upper in (row for row in range(side) if not row & step):
            first, second = rows[upper], rows[upper + step]
            rows[upper] = first.shuffle(low, second)
            rows[upper + step] = first.shuffle([lane + step for lane in low], second)
    return rows
