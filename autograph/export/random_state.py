"""The process's own random state. A loaded function draws from that of the process that loads it, as any other does."""

from __future__ import annotations

from autograph.api.generators import streams
from autograph.export.checks import require
from autograph.runtime.cells import Cell

_SEEDED = "seeded "


def entropy() -> Cell:
    """The state behind the draws that have no seed."""
    return streams.unseeded.state._cell


def roles() -> dict[Cell, str]:
    """The name that each piece of the state has in a file."""
    seeded = {variable._cell: f"{_SEEDED}{seed}" for seed, variable in list(streams.progress.items())}
    return {entropy(): "unseeded", streams.seeding._cell: "seeding", **seeded}


def cell_for(role: str) -> Cell:
    """The piece of state of a name."""
    if role.startswith(_SEEDED):
        return streams.progress_of(int(role.removeprefix(_SEEDED)))._cell
    named = {name: cell for cell, name in roles().items()}
    require(role in named, f"it needs the unknown random state {role!r:.40}")
    return named[role]
