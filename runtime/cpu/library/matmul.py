"""Matrix products of float32 and float64 on one thread, from tiles of the result that stay in registers.

All strides count elements. The left operand is read in place, one element at a time, so it may have any strides. The
right operand is read as *panels* of `panel_width` columns. It is either a plain row-major matrix, whose panel stride is
the width, or one that `pack` has laid out as `[ceil(n / width), k, width]`.

A tile's kernel takes about 10 ms to compile, so each is a part of its own, and a product links only those that its
shape can use.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from numpy.typing import DTypeLike

from autograph.runtime.cpu.library import packing
from autograph.runtime.cpu.llvm import target
from autograph.runtime.cpu.llvm.builder import Function, Module, Routine
from autograph.runtime.cpu.llvm.types import I64, POINTER, VOID, Type
from autograph.runtime.cpu.llvm.values import Operand, Value

_DEPTH = 256  # Terms summed in one pass: a tile's rows of the left operand then stay in the first-level cache.
_STRIP_BYTES = 192 << 10  # The part of the right operand that stays in the second-level cache.
_FAR = 1024  # Rows this many bytes apart fall in few sets of a cache, and each needs its own stream of prefetches.
_STREAMS = 16  # How many such streams the hardware follows.
ONE_PASS = _STREAMS  # So few terms are summed before the result is touched, whatever the other sizes.
_FEW_ROWS = 32
_CHUNK_WORK = 1 << 19  # Multiply-adds that are worth handing to another thread: about 10 microseconds.
_BAND = 8  # The most rows in a tile.


class Plan(NamedTuple):
    """How to run a product: whether to pack a row-major right operand, and the block of the result for one chunk."""

    pack: bool
    rows: int
    columns: int  # A multiple of the panel width.


class _Tile(NamedTuple):
    rows: int
    vectors: int
    ragged: bool = False  # Whether its last vector is masked.


def panel_width(dtype: DTypeLike) -> int:
    """Return the number of columns in a panel of the right operand."""
    cpu = target.current()
    return cpu.lanes(Type.of(dtype)) * _panel_vectors(cpu)


def plan(dtype: DTypeLike, m: int | None, n: int | None, k: int | None) -> Plan:
    """Plan an m x k by k x n product, where None is a size unknown until run time.

    The answer is for packing on every product. Packing that can be done once for many always pays. A product that is
    too small for two threads gets a single block.
    """
    width, itemsize = panel_width(dtype), Type.of(dtype).itemsize
    m, n, k = (512 if size is None else max(size, 1) for size in (m, n, k))
    # Blocks are small enough to stay in cache for an epilogue and to balance the threads, yet worth handing over.
    work = min(max(_CHUNK_WORK, m * n * k // 16), 32 * _CHUNK_WORK)
    if m <= _FEW_ROWS:  # The time goes on streaming `b`, which long pieces of its rows do best.
        return Plan(False, m, _even_share(n, max(work // (m * k), 2 * _FAR // itemsize), 4 * width))
    strip = _even_share(n, _STRIP_BYTES // (min(k, _DEPTH) * itemsize), width)
    rows = _even_share(m, max(work // (min(strip, n) * k), 96 if m >= 384 else 48), 12)
    columns = _even_share(n, min(strip, max(work // (min(rows, m) * k), 4 * width)), width)
    return Plan(n * itemsize >= _FAR and k * n * itemsize > _STRIP_BYTES, rows, columns)


def pack(
    dtype: DTypeLike, b: Value, row_stride: Operand, column_stride: Operand, k: Operand, n: Operand, packed: Value
) -> None:
    """Emit a copy of the k x n matrix `b` to `packed`, as `[ceil(n / width), k, width]` with zeros after column n.

    To pack some panels only, move `b` to their first column, and `packed` by that column's number times `k`.
    """
    packing.pack(Type.of(dtype, panel_width(dtype)), b, row_stride, column_stride, k, n, packed)


def multiply(
    dtype: DTypeLike,
    a: Value,
    a_row_stride: Operand,
    a_column_stride: Operand,
    b: Value,
    b_row_stride: Operand,
    b_panel_stride: Operand,
    c: Value,
    c_row_stride: Operand,
    m: Operand,
    n: Operand,
    k: Operand,
    accumulate: Operand = False,
    shape: tuple[int | None, int | None] = (None, None),
) -> None:
    """Emit `c = a @ b`, or `c += a @ b`, for an m x n block whose first column is the first of a panel.

    `shape` is that of the whole result, if it is known and has been cut into blocks at the edges of panels.
    No element outside the three matrices is touched. `c` must not overlap the others.
    """
    cpu, element = target.current(), Type.of(dtype)
    rows, columns = (size if isinstance(size, int) else whole for size, whole in zip((m, n), shape))
    may_be_far = not isinstance(a_column_stride, int) or a_column_stride * element.itemsize >= _FAR
    routine = _driver(cpu, element, _tiles_for(cpu, element, rows, columns), may_be_far)
    adding = a.function.value(accumulate).cast(I64)
    routine(a, a_row_stride, a_column_stride, b, b_row_stride, b_panel_stride, c, c_row_stride, m, n, k, adding)


def _panel_vectors(cpu: target.Target) -> int:
    return cpu.registers // 8  # Six rows of sums, a row of the panel and an element of `a` then fill the registers.


def _even_share(total: int, most: int, unit: int) -> int:
    """Return the multiple of `unit` that cuts `total` most evenly into pieces of about `most` or less."""
    return math.ceil(total / math.ceil(total / most) / unit) * unit


def _tiles_for(cpu: target.Target, element: Type, m: int | None, n: int | None) -> tuple[_Tile, ...]:
    """Choose the tiles for a result of this shape. Where several fit, the driver takes the last."""
    lanes, panel = cpu.lanes(element), _panel_vectors(cpu)
    tall = 6 if cpu.has_fma else 4  # Without FMA each product needs a register too.
    tiles = []
    edge = None if n is None else n % (panel * lanes)
    pair = _Tile(tall, 2, ragged=cpu.masked_loads_are_cheap(element))
    if edge is None or 0 < edge % (2 * lanes) <= (lanes if pair.ragged else 2 * lanes):
        tiles.append(_Tile(_BAND, 1, ragged=True))
    if edge is None or edge > (lanes if pair.ragged else 2 * lanes - 1):
        tiles.append(pair)
    if n is None or n >= panel * lanes or not tiles:
        if m is None or m not in (1, 2, 3, 4, 7, 8):
            tiles.append(_Tile(tall, panel))
        if m is None or (m < 128 and 0 < m % tall <= 4) or m in (4, 8):
            tiles.append(_Tile(4, panel))
    if m in (1, None) and (n is None or n >= 8 * lanes):
        vectors = n // (panel * lanes) * panel if n and n <= 12 * lanes else 8
        tiles.append(_Tile(1, vectors))
    return tuple(dict.fromkeys(tiles))


_PARAMETERS = POINTER, I64, I64, POINTER, I64, I64, POINTER, I64, I64, I64, I64, I64


@functools.cache
def _driver(cpu: target.Target, element: Type, tiles: tuple[_Tile, ...], may_be_far: bool) -> Routine:
    name = "_".join([f"autograph_multiply_{element}", *map(_name_of, tiles), "far" * may_be_far])

    def part() -> Module:
        module = Module(quick=True)
        _define_driver(module.function(name, VOID, *_PARAMETERS), cpu, element, tiles, may_be_far)
        return module

    return Routine(part, name, VOID)


@functools.cache
def _kernel(cpu: target.Target, element: Type, tile: _Tile) -> Routine:
    name = f"autograph_tile_{element}_{_name_of(tile)}"

    def part() -> Module:
        module = Module()
        function = module.function(name, VOID, *_PARAMETERS)
        _define_kernel(function, tile, element.with_lanes(cpu.lanes(element)), _panel_vectors(cpu))
        return module

    return Routine(part, name, VOID)


def _name_of(tile: _Tile) -> str:
    return f"{tile.rows}x{tile.vectors}{'r' * tile.ragged}"


def _define_driver(
    function: Function, cpu: target.Target, element: Type, tiles: tuple[_Tile, ...], may_be_far: bool
) -> None:
    """Cut the product into passes along k, strips of columns and bands of rows, and run a kernel on each band."""
    a, a_row_stride, a_column_stride, b, b_row_stride, b_panel_stride, c, c_row_stride, m, n, k, adding = (
        function.parameters
    )
    lanes, panel = cpu.lanes(element), _panel_vectors(cpu)
    width, far = panel * lanes, _FAR // element.itemsize
    code = {tile: _kernel(cpu, element, tile).address(function) for tile in tiles}
    tall, short = _Tile(6, panel), _Tile(4, panel)
    evens_out = tall in code and short in code

    # A few rows of `a` do too little with each row of `b` to hide its latency, unless `b` is read as a few streams.
    depth = ((b_row_stride >= far) & (m <= _FEW_ROWS)).select((m == 1).select(_STREAMS, 2 * _STREAMS), _DEPTH)
    widest = (_STRIP_BYTES // element.itemsize // k.minimum(depth).maximum(1) & -width).maximum(width)
    with function.loop(0, k.maximum(1), depth) as level:
        terms, column = (k - level).minimum(depth), function.local(I64, 0)
        with function.while_(lambda: column.value < n):
            first = column.value
            left = n - first
            kernel, height, columns = function.constant(POINTER, 0), function.value(0), left
            for tile in tiles:
                if tile == short and evens_out:
                    continue
                span = tile.vectors * lanes
                fits = (left > span - lanes if tile.ragged else left >= span) & ((m == 1) | (tile.rows > 1))
                covered = (left - left % span).minimum(widest) if tile.vectors == panel else left - left % span
                covered = covered if _repeats(tile, panel) else left.minimum(span)
                kernel, height = fits.select(code[tile], kernel), fits.select(tile.rows, height)
                columns = fits.select(covered, columns)
            strip = b.at(first // width * b_panel_stride + first % width + level * b_row_stride, element)

            top = function.local(I64, 0)
            with function.while_(lambda: top.value < m):
                rest, chosen, rows = m - top.value, kernel, height
                if evens_out:  # Seven or eight rows are best done as two short bands.
                    is_short = (kernel == code[tall]) & (rest <= 8) & ((rest > 6) | (rest <= 4))
                    chosen, rows = is_short.select(code[short], kernel), is_short.select(short.rows, height)
                rows = rows.minimum(rest)
                band = function.local(POINTER, a.at(top.value * a_row_stride + level * a_column_stride, element))
                step = function.local(I64, a_column_stride)
                if may_be_far:
                    with function.if_((a_column_stride >= far) & (a_row_stride == 1) & (columns > 2 * width)):
                        copy = function.stack(_DEPTH * _BAND * element.itemsize)
                        line = element.with_lanes(_BAND)
                        packing.pack(line, band.value, a_column_stride, 1, terms, rest.minimum(_BAND), copy)
                        band.value, step.value = copy, _BAND
                operands = band.value, a_row_stride, step.value, strip, b_row_stride, b_panel_stride
                result = c.at(top.value * c_row_stride + first, element), c_row_stride
                function.call(chosen, VOID, *operands, *result, rows, columns, terms, adding | level)
                top.value += rows
            column.value = first + columns


def _repeats(tile: _Tile, panel: int) -> bool:
    """Return whether the tile's kernel loops over whole panels. The others serve the last, partial one."""
    return not tile.ragged and tile.vectors >= panel


def _define_kernel(function: Function, tile: _Tile, vector: Type, panel: int) -> None:
    """Define the product for at most `tile.rows` rows."""
    a, a_row_stride, a_column_stride, b, b_row_stride, b_panel_stride, c, c_row_stride, m, n, k, adding = (
        function.parameters
    )
    element, lanes = vector.scalar, vector.lanes
    # Missing rows repeat the last one. They store the same sums to the same place, after all the loads.
    rows = [(m - 1).minimum(row) if row else function.value(0) for row in range(tile.rows)]
    a_rows = [a.at(row * a_row_stride, element) for row in rows]
    masks: list[Value | None] = [None] * tile.vectors
    if tile.ragged:
        index = vector.with_kind("i")
        masks[-1] = function.iota(index) < (n - (tile.vectors - 1) * lanes).cast(index)

    def compute(b: Value, c: Value) -> None:
        sums = [[function.local(vector, 0) for _ in masks] for _ in rows]
        panels = [b.at(b_panel_stride * index, element) if index else b for index in range(-(-tile.vectors // panel))]
        c_rows = [c.at(row * c_row_stride, element) for row in rows]
        for c_row in c_rows:
            function.prefetch(c_row)
        with function.loop(0, k) as term:
            a_offset, b_offset = term * a_column_stride, term * b_row_stride
            if tile.rows > 1 and tile.vectors >= 4:  # Narrower tiles have no time to spare for the next band's rows.
                function.prefetch(a.at((a_row_stride + term) * tile.rows, element))
            rights = [
                panels[index // panel].at(b_offset, element).load(vector, index % panel * lanes, mask)
                for index, mask in enumerate(masks)
            ]
            for a_row, row_sums in zip(a_rows, sums):
                left = a_row.load(element, a_offset).splat(lanes)
                for total, right in zip(row_sums, rights):
                    total.value = left.multiply_add(right, total.value)
        places = [
            (c_row.at(index * lanes, element), mask, total)
            for c_row, row_sums in zip(c_rows, sums)
            for index, (mask, total) in enumerate(zip(masks, row_sums))
        ]
        with function.if_(adding != 0):
            for place, mask, total in places:
                total.value += place.load(vector, mask=mask)
        for place, mask, total in places:
            place.store(total.value, mask=mask)

    if _repeats(tile, panel):
        with function.loop(0, n, tile.vectors * lanes) as column:
            compute(b.at(column // (panel * lanes) * b_panel_stride, element), c.at(column, element))
    else:
        compute(b, c)
