"""Checkpoints in TensorFlow's format, and the file that lists those of a folder."""

from __future__ import annotations

import contextlib
import operator
import os
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from autograph.api.scopes import get_logger
from autograph.export import bundle, files, restoring, tracking
from autograph.export.checks import DamagedError, MissingError, reading, require
from autograph.export.restoring import Restoration, path_of
from autograph.export.tracking import ObjectGraph, Trackable
from runtime import dtypes
from tracing import context
from tracing.concrete.schema import message
from tracing.variable import Variable

_LISTING = "checkpoint"
_COUNTER = "save_counter"
_MOST_LISTED = 12


class Checkpoint(Trackable):
    """Saves and restores the objects that it is given by keyword, and all that they hold.

    Values are matched by their path of attribute names, list positions and dict keys. The attributes of `root` count as
    the checkpoint's own. A value whose Variable does not exist yet is restored when it does.
    """

    _holds_places = True

    def __init__(self, root: Any = None, **objects: Any) -> None:
        for name, value in {**objects, **({} if root is None else {"root": root})}.items():
            if not tracking.is_trackable(value):
                raise ValueError(
                    f"Checkpoint cannot save `{name}`, which is a {type(value).__name__}. It takes Variables, Modules, "
                    "optimisers, Generators and dataset iterators, and lists, tuples and dicts of them."
                )
        vars(self).update(objects, _root=root)

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value
        restoring.look_again()

    def __getattr__(self, name: str) -> Any:
        if name == "root" and vars(self).get("_root") is not None:
            return vars(self)["_root"]
        raise AttributeError(f"This Checkpoint has no attribute {name!r}.")

    def _tracked(self) -> dict[str, Any]:
        own = dict(vars(self))
        root = own.pop("_root")
        return own if root is None else {**tracking.parts(root), "root": root, **own}

    @property
    def save_counter(self) -> Variable:
        """How many times `save` has been called. It is saved and restored too."""
        if _COUNTER not in vars(self):
            with context.running(None):
                self.__setattr__(_COUNTER, Variable(0, dtype=dtypes.int64, trainable=False, name=_COUNTER))
        return vars(self)[_COUNTER]

    def write(self, file_prefix: str | os.PathLike[str], options: Any = None) -> str:
        """Write the values under exactly this prefix, and return it."""
        return self._write(os.fspath(file_prefix), {})

    def save(self, file_prefix: str | os.PathLike[str], options: Any = None) -> str:
        """Write the values as `PREFIX-N`, where N counts the saves, and make that its folder's latest checkpoint."""

        def write(count: int) -> str:
            path = f"{os.fspath(file_prefix)}-{count}"
            return self._write(path, _listing({path: time.time()}))

        return self._counted(write)

    def _counted(self, write: Callable[[int], str]) -> str:
        _refuse_in_a_trace("saved")
        self.save_counter.assign_add(1)
        try:
            return write(int(self.save_counter))
        except BaseException:
            self.save_counter.assign_sub(1)
            raise

    def _write(self, prefix: str, others: Mapping[str, files.Contents]) -> str:
        _refuse_in_a_trace("saved")
        restoring.look_again()
        folder, name = os.path.split(prefix)
        files.replace(Path(folder), {**bundle.contents(name, ObjectGraph(self).arrays()), **others})
        return prefix

    def read(self, save_path: str | os.PathLike[str] | None, options: Any = None) -> Status:
        """Restore what `write` wrote. With None, as `latest_checkpoint` gives for an empty folder, do nothing."""
        _refuse_in_a_trace("restored")
        if save_path is None:
            return Status(self, None)
        prefix = os.fspath(save_path)
        if not os.path.exists(f"{prefix}.index"):
            if not os.path.exists(os.path.join(prefix, "saved_model.pb")):
                raise MissingError(
                    f"There is no checkpoint at {prefix}. Fix: pass what `save` or tf.train.latest_checkpoint returns."
                )
            prefix = os.path.join(prefix, "variables", "variables")
        return Status(self, Restoration(prefix, self))

    def restore(self, save_path: str | os.PathLike[str] | None, options: Any = None) -> Status:
        """Restore what `save` wrote, `save_counter` included, or the Variables of a saved model's folder."""
        _refuse_in_a_trace("restored")
        self.save_counter  # noqa: B018  It is made on first use.
        return self.read(save_path)


def _refuse_in_a_trace(verb: str) -> None:
    if context.is_tracing():
        raise NotImplementedError(
            f"A checkpoint cannot be {verb} inside a tf.function, where that would happen only while tracing.\n"
            "Fix: do it outside the function, or through tf.py_function."
        )


class Status:
    """How far a restore has got. Its methods return it."""

    def __init__(self, root: Checkpoint, restoration: Restoration | None) -> None:
        self._root, self._restoration = root, restoration
        self._left_out = self._unmatched() if restoration else []

    def _unmatched(self) -> list[str]:
        graph, restored = ObjectGraph(self._root), self._current().restored
        missed = (number for number, state in graph.states().items() if tracking.cell_of(state) not in restored)
        return [path for number in missed if (path := path_of(graph.key(number))) != _COUNTER]

    def _current(self) -> Restoration:
        self._left_out = []  # Whoever asks needs no warning.
        if self._restoration is None:
            raise AssertionError("Nothing was restored, since the checkpoint's path was None.")
        restoring.look_again()
        return self._restoration

    def assert_existing_objects_matched(self) -> Self:
        """Raise AssertionError if a Variable that exists now had no value in the checkpoint."""
        if unmatched := self._unmatched():
            raise AssertionError(f"The checkpoint has no value for: {_some(unmatched)}.")
        return self

    def assert_consumed(self) -> Self:
        """Raise AssertionError unless every Variable had a value, and every value has found a Variable."""
        if unused := [path for key in self._current().unused.values() if (path := path_of(key)) != _COUNTER]:
            raise AssertionError(f"No Variable has been found for these values of the checkpoint: {_some(unused)}.")
        return self.assert_existing_objects_matched()

    def assert_nontrivial_match(self) -> Self:
        """Raise AssertionError if no value at all has been restored."""
        restoration = self._current()
        if all(path_of(restoration.saved.keys[number]) == _COUNTER for number in restoration.restored.values()):
            raise AssertionError("No value of the checkpoint has been restored.")
        return self

    def expect_partial(self) -> Self:
        """Give no warning about Variables that the checkpoint has no value for."""
        self._left_out = []
        return self

    def __del__(self) -> None:
        if getattr(self, "_left_out", None):
            get_logger().warning(
                "The checkpoint has no value for: %s. If that is meant, call expect_partial().", _some(self._left_out)
            )


def _some(paths: list[str]) -> str:
    rest = len(paths) - _MOST_LISTED
    return ", ".join(paths[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def _listing(times: Mapping[str, float], preserved: float = 0) -> dict[str, files.Contents]:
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


def _read_listing(folder: str, name: str = _LISTING) -> tuple[dict[str, float], float]:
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
    listed = list(_read_listing(os.fspath(checkpoint_dir), latest_filename or _LISTING)[0])
    return listed[-1] if listed and os.path.exists(f"{listed[-1]}.index") else None


def _bundle(path: str | os.PathLike[str]) -> bundle.Bundle:
    prefix = latest_checkpoint(path) if os.path.isdir(path) else os.fspath(path)
    if prefix is None:
        raise MissingError(f"There is no checkpoint in {path}.")
    return bundle.Bundle(prefix)


def list_variables(ckpt_dir_or_file: str | os.PathLike[str]) -> list[tuple[str, list[int]]]:
    """The name and shape of each tensor in a checkpoint, or in a folder's latest."""
    return [(key, list(shape)) for key, shape in sorted(_bundle(ckpt_dir_or_file).shapes.items())]


def load_variable(ckpt_dir_or_file: str | os.PathLike[str], name: str) -> np.ndarray:
    """The tensor of one of the names that `list_variables` gives."""
    arrays = _bundle(ckpt_dir_or_file).read()
    if name.removesuffix(":0") not in arrays:
        raise MissingError(f"The checkpoint {ckpt_dir_or_file} has no tensor called {name!r}.")
    return arrays[name.removesuffix(":0")]


class CheckpointManager:
    """Saves numbered checkpoints in a folder, and deletes all but the last `max_to_keep`. None keeps them all.

    With `keep_checkpoint_every_n_hours`, one from each such period is kept for good. With `checkpoint_interval`, `save`
    does nothing until the Variable `step_counter` has moved on by that much.
    It takes over the checkpoints that the folder lists.
    """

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
        self.checkpoint, self.directory, self.checkpoint_interval = (
            checkpoint,
            os.fspath(directory),
            checkpoint_interval,
        )
        self._most, self._hours, self._name = max_to_keep, keep_checkpoint_every_n_hours, checkpoint_name
        self._step_counter, self._init_fn = step_counter, init_fn
        self._last_step: int | None = None
        times, preserved = _read_listing(self.directory)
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
        _refuse_in_a_trace("saved")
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
        self.checkpoint._write(path, _listing(times, preserved))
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
