"""Buffers for compiled code, from a pool: a fresh mapping takes ten times as long to fill as a reused one.

Code holds a buffer in a `Slot`. Sizes are rounded up to one of four classes for each power of two, and each class has a
shelf of idle blocks. Blocks go on and off a shelf by single atomic operations, so there is no lock for a thread to wait
on or for a forked child to inherit.

With `AUTOGRAPH_DEBUG_MEMORY=1` each buffer instead ends at an inaccessible page, starts full of NaN, and becomes
inaccessible when it is released.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
from collections.abc import Callable

from autograph.runtime.cpu.llvm import jit
from autograph.runtime.cpu.llvm.builder import Function, Module, Routine
from autograph.runtime.cpu.llvm.types import BOOL, I32, I64, POINTER, U64, VOID
from autograph.runtime.cpu.llvm.values import Field, Operand, Record, Value

ALIGNMENT = 64
POOL_BYTES = 256 << 20  # The most that idle blocks may take up.

_LARGEST = 1 << 46
_SHELVES, _SHELF_LENGTH = 4 * 48, 32
_HUGE_PAGE = 2 << 20
_STAGGERED = 16 << 10  # Blocks from this size up start at varying offsets within a page.
_MAP_FIXED = 0x10


class Slot(Record):
    """A buffer and its size in bytes. Both are zero when the slot is empty."""

    data = Field(POINTER)
    capacity = Field()


class _Header(Record):
    """What lies just before a block's data."""

    allocation = Field(POINTER)
    capacity = Field()
    shelf = Field()


def reserve(slot: Value, size: Operand, keep: Operand = 0) -> Value:
    """Emit code that gives a slot room for `size` bytes, keeping its first `keep`, and return whether that worked.

    A slot that keeps anything at least doubles when it grows. On failure the slot can still be released.
    """
    return _reserve(slot, size, keep) != 0


def release(slot: Value) -> None:
    """Emit code that empties a slot, which may be empty already."""
    _release(slot)


def release_data(data: Value) -> None:
    """Emit code that frees a buffer which has been taken out of its slot."""
    _free(data)


def reserve_now(slot: int, size: int) -> int:
    """From Python, give the slot at an address room for `size` bytes, and return the address of its data."""
    if not (0 <= size <= _LARGEST and _native_reserve()(slot, size, 0)):
        raise MemoryError(f"Cannot allocate {size} bytes.")
    return ctypes.c_uint64.from_address(slot).value


@functools.cache
def _native_reserve() -> Callable[[int, int, int], int]:
    prototype = ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
    return prototype(jit.load_part(_part).addresses[_reserve.name])


def _part() -> Module:
    module = Module(quick=True)
    allocate = module.function("allocate", POINTER, I64, export=False)
    free = module.function(_free.name, VOID, POINTER)
    if os.environ.get("AUTOGRAPH_DEBUG_MEMORY") == "1":
        _define_guarded(allocate, free)
    else:
        module.variable("shelves", 8 * _SHELVES * _SHELF_LENGTH)
        module.variable("idle_bytes", 8)
        module.variable("blocks_made", 8)
        _define_allocate(allocate)
        _define_free(free)

    function = module.function(_release.name, VOID, POINTER)
    slot = Slot(function.parameters[0])
    with function.if_(slot.data != 0):
        function.call(free, VOID, slot.data)
        slot.data = slot.capacity = 0

    function = module.function(_reserve.name, I32, POINTER, I64, I64)
    address, size, keep = function.parameters
    slot = Slot(address)
    with function.if_(size.cast(U64) <= slot.capacity.cast(U64)):
        function.return_(1)
    with function.if_(size.cast(U64) > _LARGEST):
        function.return_(0)
    keep = keep.minimum(slot.capacity)
    data = function.call(allocate, POINTER, (keep > 0).select(size.maximum(2 * slot.capacity), size))
    with function.if_(data == 0):
        function.return_(0)
    with function.if_(keep > 0):
        function.copy(data, slot.data, keep)
    function.call(_release.name, VOID, address)
    slot.data, slot.capacity = data, _header(data).capacity
    function.return_(1)
    return module


def _header(data: Value) -> _Header:
    return _Header(data.at(-_Header.size))


def _round_up(address: Value, alignment: Operand) -> Value:
    return address.at(-address.cast(I64) & alignment - 1)


def _define_allocate(function: Function) -> None:
    last_byte = function.parameters[0].maximum(ALIGNMENT) - 1
    shift = 61 - function.intrinsic("ctlz", last_byte, function.constant(BOOL, True))
    leading_bits = last_byte >> shift  # From 4 to 7.
    shelf, capacity = (4 * shift + leading_bits) * _SHELF_LENGTH, leading_bits + 1 << shift

    with function.loop(shelf, shelf + _SHELF_LENGTH) as position:
        place = function.address("shelves").at(position, POINTER)
        with function.if_(place.atomic_load(order="monotonic") != 0):
            data = place.atomic_update("xchg", 0).cast(POINTER)
            with function.if_(data != 0):
                function.address("idle_bytes").atomic_update("sub", capacity)
                function.return_(data)

    # Buffers at equal offsets within their pages compete for cache sets, and make loads wait on unrelated stores.
    turn = function.address("blocks_made").atomic_update("add", 1)
    offset = ALIGNMENT + (capacity >= _STAGGERED).select(turn * 11 * ALIGNMENT & 4095, 0)
    is_huge = capacity >= _HUGE_PAGE
    boundary = is_huge.select(_HUGE_PAGE, ALIGNMENT)
    allocation = function.call("malloc", POINTER, boundary + offset + capacity)
    with function.if_(allocation == 0):
        function.return_(0)
    start = _round_up(allocation, boundary)
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with function.if_(is_huge):
            function.call("madvise", I32, start, offset + capacity, function.constant(I32, mmap.MADV_HUGEPAGE))
    data = start.at(offset)
    header = _header(data)
    header.allocation, header.capacity, header.shelf = allocation, capacity, shelf
    function.return_(data)


def _define_free(function: Function) -> None:
    (data,) = function.parameters
    shelves, idle_bytes = function.address("shelves"), function.address("idle_bytes")
    capacity, shelf = _header(data).capacity, _header(data).shelf
    with function.if_(capacity <= POOL_BYTES):
        # Emptying a full pool, and not refusing the block, stops sizes that are no longer used from clogging it.
        is_full = idle_bytes.atomic_update("add", capacity) + capacity > POOL_BYTES
        with function.if_(is_full, likely=False), function.loop(0, _SHELVES * _SHELF_LENGTH) as position:
            idle = shelves.at(position, POINTER).atomic_update("xchg", 0).cast(POINTER)
            with function.if_(idle != 0):
                idle_bytes.atomic_update("sub", _header(idle).capacity)
                function.call("free", VOID, _header(idle).allocation)
        with function.loop(shelf, shelf + _SHELF_LENGTH) as position:
            place = shelves.at(position, POINTER)
            is_free = place.atomic_load(order="monotonic") == 0
            with function.if_(is_free), function.if_(place.compare_and_swap(0, data)):
                function.return_()
        idle_bytes.atomic_update("sub", capacity)
    function.call("free", VOID, _header(data).allocation)


def _define_guarded(allocate: Function, free: Function) -> None:
    def map_pages(function: Function, address: Operand, size: Value, protection: int, flags: int) -> Value:
        options = [function.constant(I32, each) for each in (protection, flags | mmap.MAP_PRIVATE | mmap.MAP_ANON, -1)]
        return function.call("mmap", POINTER, function.value(address, POINTER), size, *options, 0)

    def pages_for(size: Value) -> Value:
        return size + _Header.size + mmap.PAGESIZE - 1 & -mmap.PAGESIZE

    (size,) = allocate.parameters
    length = pages_for(size)
    start = map_pages(allocate, 0, length + 2 * mmap.PAGESIZE, 0, 0).at(mmap.PAGESIZE)
    with allocate.if_(start.cast(I64) == mmap.PAGESIZE - 1):
        allocate.return_(0)
    with allocate.if_(map_pages(allocate, start, length, mmap.PROT_READ | mmap.PROT_WRITE, _MAP_FIXED) != start):
        allocate.return_(0)
    allocate.call("memset", POINTER, start, allocate.constant(I32, 0xFF), length)
    data = start.at(length - size)
    _header(data).allocation, _header(data).capacity = start, size
    allocate.return_(data)

    # The addresses stay mapped, so that no later buffer can hide a use after release.
    header = _header(free.parameters[0])
    map_pages(free, header.allocation, pages_for(header.capacity), 0, _MAP_FIXED)


_reserve = Routine(_part, "autograph_reserve", I32)
_release = Routine(_part, "autograph_release", VOID)
_free = Routine(_part, "autograph_free", VOID)
