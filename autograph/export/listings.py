"""The file called `checkpoint`, TensorFlow's CheckpointState, which lists the checkpoints of a folder."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from pathlib import Path

from autograph.export import files
from autograph.export.checks import DamagedError, reading, require
from autograph.tracing.concrete.schema import message

_LISTING = "checkpoint"


def contents(times: Mapping[str, float], preserved: float = 0) -> dict[str, files.Contents]:
    """The file that lists a folder's checkpoints, oldest first."""
    from google.protobuf import text_format

    names = [os.path.basename(path) for path in times]
    state = message("CheckpointState")(
        model_checkpoint_path=names[-1],
        all_model_checkpoint_paths=names,
        all_model_checkpoint_timestamps=times.values(),
        last_preserved_timestamp=preserved,
    )
    return {_LISTING: [text_format.MessageToString(state).encode()]}


def read(folder: str, name: str = _LISTING) -> tuple[dict[str, float], float]:
    """The time of each listed checkpoint, with the latest last, and that of the last one to be kept for good."""
    from google.protobuf import text_format

    path = os.path.join(folder, name)
    if not os.path.exists(path):
        return {}, 0
    with reading(path):
        try:
            state = text_format.Parse(files.read(Path(path)).decode(), message("CheckpointState")())
        except text_format.ParseError as error:
            require(False, str(error))
        if not state.model_checkpoint_path:
            raise DamagedError("it names no checkpoint")
        stamps = [*state.all_model_checkpoint_timestamps, *[time.time()] * len(state.all_model_checkpoint_paths)]
        times = {_inside(folder, listed): stamp for listed, stamp in zip(state.all_model_checkpoint_paths, stamps)}
        latest = _inside(folder, state.model_checkpoint_path)
        times[latest] = times.pop(latest, time.time())
        return times, state.last_preserved_timestamp


def _inside(folder: str, listed: str) -> str:
    parent, name = os.path.split(os.path.join(folder, listed))
    is_inside = os.path.realpath(parent) == os.path.realpath(folder) and name not in ("", ".", "..")
    require(is_inside, f"it names {listed!r:.200}, which is not in its folder")
    return os.path.join(folder, name)


def latest_checkpoint(checkpoint_dir: str | os.PathLike[str], latest_filename: str | None = None) -> str | None:
    """The prefix of the checkpoint that was last saved in a folder, or None if there is none."""
    listed = list(read(os.fspath(checkpoint_dir), latest_filename or _LISTING)[0])
    return listed[-1] if listed and os.path.exists(f"{listed[-1]}.index") else None
