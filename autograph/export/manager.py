"""`CheckpointManager`, which keeps the last few checkpoints of a run."""

from __future__ import annotations

import contextlib
import operator
import os
import re
import time
from collections.abc import Callable
from typing import Any

from autograph.export import listings
from autograph.export.checkpoints import Checkpoint
from autograph.tracing.variable import Variable


class CheckpointManager:
    """Saves numbered checkpoints in a folder, and deletes all but the last `max_to_keep`. None keeps them all.

    With `keep_checkpoint_every_n_hours`, one from each such period is kept for good. With `checkpoint_interval`, `save`
    does nothing until the Variable `step_counter` has moved on by that much.
    It takes over the checkpoints that the folder lists.
    """

    _is_foreign = True  # A trace leaves all that it does to the run.

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: str | os.PathLike[str],
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Variable | None = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"max_to_keep must be a positive number or None, not {max_to_keep}.")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("A checkpoint_interval needs a step_counter.")
        if os.path.basename(checkpoint_name) != checkpoint_name:
            raise ValueError(f"checkpoint_name must be a file's name with no folder in it, not {checkpoint_name!r}.")
        self.checkpoint, self.directory = checkpoint, os.fspath(directory)
        self.checkpoint_interval = checkpoint_interval
        self._most, self._hours, self._name = max_to_keep, keep_checkpoint_every_n_hours, checkpoint_name
        self._step_counter, self._init_fn = step_counter, init_fn
        self._last_step: int | None = None
        times, preserved = listings.read(self.directory)
        self._times = {path: stamp for path, stamp in times.items() if os.path.exists(f"{path}.index")}
        self._preserved = min(preserved or time.time(), time.time())

    @property
    def checkpoints(self) -> list[str]:
        """The prefixes of the checkpoints that it manages, oldest first."""
        return list(self._times)

    @property
    def latest_checkpoint(self) -> str | None:
        """The prefix of the newest checkpoint, or None."""
        return next(reversed(self._times), None)

    def save(self, checkpoint_number: Any = None, check_interval: bool = True, options: Any = None) -> str | None:
        """Write a checkpoint, numbered by `save_counter` unless a number is given. Return its prefix."""
        step = None if self._step_counter is None else int(self._step_counter)
        if self.checkpoint_interval is not None and step is not None and self._last_step is not None:
            is_early = check_interval and step < self._last_step + self.checkpoint_interval
            if is_early or step == self._last_step:
                return None
        path = self.checkpoint._counted(
            lambda count: self._write(count if checkpoint_number is None else operator.index(checkpoint_number))
        )
        self._last_step = step
        return path

    def _write(self, number: int) -> str:
        path = os.path.join(self.directory, f"{self._name}-{number}")
        times = {**{other: stamp for other, stamp in self._times.items() if other != path}, path: time.time()}
        preserved, expired = self._preserved, []
        for old in list(times)[: -self._most] if self._most else ():
            stamp = times.pop(old)
            if self._hours is not None and stamp - preserved >= 3600 * self._hours:
                preserved = stamp
            else:
                expired.append(old)
        self.checkpoint._write(path, listings.contents(times, preserved))
        self._times, self._preserved = times, preserved
        for old in expired:
            pattern = re.compile(re.escape(os.path.basename(old)) + r"\.(index|data-[0-9]{5}-of-[0-9]{5})")
            for name in sorted(filter(pattern.fullmatch, os.listdir(self.directory or ".")), reverse=True):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(os.path.join(self.directory, name))
        return path

    def restore_or_initialize(self) -> str | None:
        """Restore the latest checkpoint and return its prefix. If there is none, call `init_fn` and return None."""
        if self.latest_checkpoint is not None:
            self.checkpoint.restore(self.latest_checkpoint)
            self._last_step = None if self._step_counter is None else int(self._step_counter)
        elif self._init_fn is not None:
            self._init_fn()
        return self.latest_checkpoint
