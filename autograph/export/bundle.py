"""TensorFlow's tensor bundle: `PREFIX.index`, which lists named tensors, and `PREFIX.data-...`, which holds them."""

from __future__ import annotations

import contextlib
import math
import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from autograph.export import decoding, files, protos, sstable
from autograph.export.checks import UnsupportedError, check_room, reading, require
from autograph.runtime import dtypes
from autograph.tracing.concrete.graph_def import shape_proto
from autograph.tracing.concrete.schema import DATA_TYPES, message


def data_name(prefix: str, shard: int = 0, shards: int = 1) -> str:
    """The name of a file of tensors."""
    return f"{prefix}.data-{shard:05}-of-{shards:05}"


def contents(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, list[Any]]:
    """The files of a bundle, by name. The index comes last."""
    entries = {b"": message("BundleHeaderProto")(num_shards=1, version={"producer": 1}).SerializeToString()}
    chunks: list[Any] = []
    offset = 0
    for key, array in sorted(arrays.items()):
        stored, crc = _strings(array) if array.dtype.hasobject else _numbers(array)
        size, dtype = sum(map(len, stored)), DATA_TYPES[dtypes.FROM_NUMPY[array.dtype].name]
        entry = message("BundleEntryProto")(
            dtype=dtype, shape=shape_proto(array.shape), offset=offset, size=size, crc32c=crc
        )
        entries[key.encode()] = entry.SerializeToString()
        chunks += stored
        offset += size
    return {data_name(prefix): chunks, f"{prefix}.index": [sstable.write(entries)]}


def _numbers(array: np.ndarray) -> tuple[list[Any], int]:
    raw = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
    return [raw], sstable.checksum(raw)


def _strings(array: np.ndarray) -> tuple[list[Any], int]:
    """The lengths are stored as varints, but their checksum is of 32-bit words."""
    lengths, text = [len(item) for item in array.flat], b"".join(array.flat)
    words = np.array(lengths, "<u4").tobytes()
    seal = struct.pack("<I", sstable.checksum(words))
    return [sstable.varints(*lengths), seal, text], sstable.checksum(words, seal, text)


class Bundle:
    """A bundle whose index has been read and checked."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        with reading(f"{prefix}.index"):
            self.index = files.read(Path(f"{prefix}.index"))
            entries = sstable.read(self.index)
            self._header = protos.parse("BundleHeaderProto", entries.pop(b""))
            if self._header.endianness or self._header.version.min_consumer > 1:
                raise UnsupportedError(f"{prefix}.index is big-endian, or of a later version than this release reads.")
            # The keys of the pieces of a partitioned Variable start with a zero byte.
            self.entries = {
                key.decode(): protos.parse("BundleEntryProto", value) for key, value in entries.items() if key[0]
            }
            self.shapes = {key: protos.static_shape_of(entry.shape) for key, entry in self.entries.items()}

    def read(self) -> dict[str, np.ndarray]:
        """Every tensor that has one of our dtypes."""
        wanted = {key: entry for key, entry in self.entries.items() if protos.is_dtype(entry.dtype)}
        if any(entry.slices for entry in wanted.values()):
            raise UnsupportedError(f"{self.prefix} has partitioned Variables. Fix: save it without a sharding policy.")
        arrays = {}
        with contextlib.ExitStack() as stack:
            shards: dict[int, BinaryIO] = {}
            for shard in sorted({entry.shard_id for entry in wanted.values()}):
                with reading(name := data_name(self.prefix, shard, self._header.num_shards)):
                    shards[shard] = stack.enter_context(files.open_plain(Path(name)))
                    own = [entry for entry in wanted.values() if entry.shard_id == shard]
                    _check_extents(own, os.fstat(shards[shard].fileno()).st_size)
            check_room(sum(entry.size for entry in wanted.values()), self.prefix)
            for key, entry in wanted.items():
                with reading(data_name(self.prefix, entry.shard_id, self._header.num_shards)):
                    shards[entry.shard_id].seek(entry.offset)
                    arrays[key] = _array(shards[entry.shard_id].read(entry.size), entry, self.shapes[key], key)
        return arrays


def _check_extents(entries: list[Any], file_size: int) -> None:
    end = 0
    for offset, size in sorted((entry.offset, entry.size) for entry in entries):
        require(offset >= end and size >= 0, "its tensors overlap")
        end = offset + size
    require(end <= file_size, f"it has {file_size:,} bytes, but its index speaks of {end:,}")


def _array(data: bytes, entry: Any, shape: tuple[int, ...], key: str) -> np.ndarray:
    dtype, altered = protos.dtype_of(entry.dtype), f"the checksum of {key!r} does not match"
    if dtype is not dtypes.string:
        require(sstable.checksum(data) == entry.crc32c, altered)
        return decoding.elements(data, dtype, shape)
    require(math.prod(shape) <= len(data), f"{key!r} has more strings than bytes")
    lengths, start = sstable.read_varints(data, 0, math.prod(shape))
    require(sstable.checksum(np.array(lengths, "<u4").tobytes(), data[start:]) == entry.crc32c, altered)
    return decoding.strings(data[start + 4 :], lengths, shape)
