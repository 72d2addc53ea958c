"""Cut up or join a kernel's loops for the sake of the cache and the threads. What they compute stays the same."""

from __future__ import annotations

from autograph.runtime.loops import lanes, scalar
from autograph.runtime.loops.memory import stride
from autograph.runtime.loops.scalar import ONE, ZERO
from autograph.runtime.loops.statements import Block, For, Let, Program, Statement

FEW_CHUNKS = 8  # A kernel whose outer loop has fewer iterations than this cannot keep threads equally busy.
_TILE = 32


def run(program: Program) -> Block:
    return _between_kernels(program.body)


def _between_kernels(block: Block) -> Block:
    return [
        (each if each.dot else _spread(_tiled(each))) if isinstance(each, For) else each.with_blocks(_between_kernels)
        for each in block
    ]


def _tiled(outer: For) -> For:
    """Do a transposing pair of loops a square at a time, so that each cache line is fetched once."""
    if len(outer.nest) > 2:
        return outer.changed(body=[_tiled(outer.nest[1])])
    inner = outer.nest[-1]
    if inner is outer or outer.serial or inner.serial or inner.reductions or any(each.regions for each in inner.body):
        return outer
    crosswise = (stride(x, outer.index) is ONE and stride(x, inner.index) not in (ZERO, ONE) for x in inner.accesses)
    if (
        not any(crosswise)
        or (inner.extent.value or 4 * _TILE) < 4 * _TILE
        or (outer.extent.value or _TILE) < _TILE // 2
    ):
        return outer
    tiles = [scalar.symbol(name="i") for _ in (outer, inner)]
    shifts = {loop.index: tile * _TILE + loop.index for loop, tile in zip((outer, inner), tiles)}
    body = inner.rewritten(lambda x: scalar.substitute(x, shifts)).body
    for loop, tile in ((inner, tiles[1]), (outer, tiles[0])):
        whole = loop.extent.op == "constant" and loop.extent.value % _TILE == 0
        extent = scalar.constant(_TILE) if whole else scalar.minimum(loop.extent - tile * _TILE, _TILE)
        body = [loop.changed(extent=extent, body=body)]
    across = inner.changed(index=tiles[1], extent=(inner.extent + (_TILE - 1)) // _TILE, body=body)
    return outer.changed(index=tiles[0], extent=(outer.extent + (_TILE - 1)) // _TILE, body=[across])


def _spread(outer: For) -> Statement:
    """Join a short outer loop with the next, unless that one is wanted for vectors."""
    inner = outer.nest[1] if len(outer.nest) > 1 else None
    if (
        inner is None
        or lanes.suits_lanes(outer)
        or (outer.extent.value or 0) >= 2 * FEW_CHUNKS
        or outer.serial
        or inner.serial
    ):
        return outer
    if inner.reductions or outer.index in inner.extent.symbols or lanes.suits_lanes(inner):
        return outer
    both, length = scalar.symbol(name="i"), scalar.maximum(inner.extent, 1)
    parts = [Let(outer.index, both // length), Let(inner.index, both % length)]
    return outer.changed(index=both, extent=outer.extent * inner.extent, body=[*parts, *inner.body])
