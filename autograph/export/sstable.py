"""LevelDB's sorted table, which is the index of a checkpoint: blocks of keys and values, each with a checksum."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from typing import Any

import google_crc32c

from autograph.export.checks import DamagedError, require

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_HANDLES_SIZE = 40
_UNCOMPRESSED = b"\0"
_WORD = struct.Struct("<I")
_MOST_SHARING = 64  # Keys may share their beginnings, but must not grow to many times the size of the file.


def checksum(*parts: Any) -> int:
    """The CRC-32C of some bytes, scrambled so that it can itself be part of what another covers."""
    crc = 0
    for part in parts:
        crc = google_crc32c.extend(crc, part)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def varints(*numbers: int) -> bytes:
    """Numbers at seven bits to a byte, low bits first."""
    result = bytearray()
    for number in numbers:
        while number > 0x7F:
            result.append(number & 0x7F | 0x80)
            number >>= 7
        result.append(number)
    return bytes(result)


def read_varints(data: bytes, start: int, count: int) -> tuple[list[int], int]:
    """So many varints, and the position after them."""
    numbers = []
    for _ in range(count):
        number = 0
        for shift, byte in zip(range(0, 70, 7), data[start : start + 10]):
            number, start = number | (byte & 0x7F) << shift, start + 1
            if byte < 0x80:
                break
        else:
            raise DamagedError("a number does not end")
        numbers.append(number)
    return numbers, start


def write(entries: Mapping[bytes, bytes]) -> bytes:
    """A table of one block, in which no key shares with another."""
    table = bytearray()

    def add_block(pairs: list[tuple[bytes, bytes]]) -> bytes:
        block, restarts = bytearray(), []
        for key, value in pairs:
            restarts.append(len(block))
            block += varints(0, len(key), len(value)) + key + value
        block += b"".join(map(_WORD.pack, [*(restarts or [0]), len(restarts) or 1]))
        handle = varints(len(table), len(block))
        table.extend(block + _UNCOMPRESSED + _WORD.pack(checksum(bytes(block), _UNCOMPRESSED)))
        return handle

    data = add_block(sorted(entries.items()))
    handles = add_block([]) + add_block([(max(entries), data)])
    return bytes(table + handles.ljust(_HANDLES_SIZE, b"\0") + _MAGIC)


def read(table: bytes) -> dict[bytes, bytes]:
    """All the entries of a table."""
    require(len(table) >= _HANDLES_SIZE + len(_MAGIC) and table.endswith(_MAGIC), "it is cut short, or is no index")
    (*unused, offset, size), _ = read_varints(table, len(table) - len(_MAGIC) - _HANDLES_SIZE, 4)
    _checked_block(table, *unused)
    entries: dict[bytes, bytes] = {}
    end = 0
    for _, handle in _pairs(_checked_block(table, offset, size)):
        (offset, size), _ = read_varints(handle, 0, 2)
        require(offset >= end, "its blocks overlap")
        entries.update(_pairs(_checked_block(table, offset, size)))
        end = offset + size
    return entries


def _checked_block(table: bytes, offset: int, size: int) -> bytes:
    block, trailer = table[offset : offset + size], table[offset + size : offset + size + 1 + _WORD.size]
    require(trailer == _UNCOMPRESSED + _WORD.pack(checksum(block, _UNCOMPRESSED)), "a block's checksum does not match")
    return block


def _pairs(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    (restarts,) = _WORD.unpack(block[-_WORD.size :])
    end, position, key, room = len(block) - _WORD.size * (restarts + 1), 0, b"", _MOST_SHARING * len(block)
    while position < end:
        (shared, own, size), start = read_varints(block, position, 3)
        position, room = start + own + size, room - shared
        require(shared <= len(key) and position <= end and room >= 0, "an entry does not fit its block")
        key = key[:shared] + block[start : start + own]
        yield key, block[start + own : position]
