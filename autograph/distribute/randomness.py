"""Random numbers on workers. Each replica or call draws from its own range of the driver's streams."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from autograph.api.generators import streams
from autograph.runtime import dtypes
from autograph.runtime.cells import Cell
from autograph.runtime.shapes import Shape

_STRIDE = 1 << 36  # Elements that one call may draw before it meets the next one's.
# Which element counts the draws: in a Generator's state, and in the progress of an op's seed.
_COUNTERS: dict[tuple[str, Shape], int] = {("StateVar", (3,)): 0, ("op_seed", (2,)): 1}


def is_stream(cell: Cell) -> bool:
    """Whether the cell holds a position in a stream of random numbers."""
    return cell.dtype is dtypes.int64 and (cell.name, cell.shape) in _COUNTERS


def reserve(cells: Iterable[Cell], count: int) -> dict[Cell, list[np.ndarray]]:
    """For each stream among the cells, the states with which `count` calls start. The stream moves on past them all."""
    reserved = {}
    for cell in filter(is_stream, cells):
        with cell.lock:
            states, counter = np.tile(cell.read(), (count + 1, 1)), _COUNTERS[cell.name, cell.shape]
            if counter and states[0, 0] != (seeding := streams.seeding._cell.read()[0]):
                states[:] = seeding, 0  # `set_seed` has been called since, so a worker would start again from 0.
            states[:, counter] += _STRIDE * np.arange(count + 1)
            cell.write(states[count].copy())
        reserved[cell] = list(states[:count])
    return reserved
