"""Checkpoints in TensorFlow's format."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Set
from pathlib import Path
from typing import Any, Self

import numpy as np

from autograph.api.holdings import is_container
from autograph.api.scopes import get_logger
from autograph.export import bundle, files, listings, restoring, tracking
from autograph.export.checks import MissingError, UnsupportedError
from autograph.export.restoring import Restoration, path_of
from autograph.export.tracking import ObjectGraph, Trackable
from autograph.runtime import dtypes
from autograph.tracing import context
from autograph.tracing.variable import Variable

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
            if not _can_save(value):
                raise ValueError(
                    f"Checkpoint cannot save `{name}`, which is a {type(value).__name__}. It takes Variables, Modules, "
                    "optimisers, Generators and dataset iterators, and containers and objects that hold them."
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
            return self._write(path, listings.contents({path: time.time()}))

        return self._counted(write)

    def _counted(self, write: Callable[[int], str]) -> str:
        self.save_counter.assign_add(1)
        try:
            return write(int(self.save_counter))
        except BaseException:
            self.save_counter.assign_sub(1)
            raise

    def _write(self, prefix: str, others: Mapping[str, files.Contents]) -> str:
        restoring.look_again()
        folder, name = os.path.split(prefix)
        graph = ObjectGraph(self)
        for path, value in graph.left_out():
            raise UnsupportedError(tracking.why_left_out(path, value))
        files.replace(Path(folder), {**bundle.contents(name, graph.arrays()), **others})
        return prefix

    def read(self, save_path: str | os.PathLike[str] | None, options: Any = None) -> Status:
        """Restore what `write` wrote. With None, as `latest_checkpoint` gives for an empty folder, do nothing."""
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
        self.save_counter  # noqa: B018  It is made on first use.
        return self.read(save_path)


def _can_save(value: Any) -> bool:
    """An object that holds no state is taken for a mistake. A container may be filled later."""
    return is_container(value) or isinstance(value, (Set, *tracking.HOLDERS)) or bool(ObjectGraph(value).children[0])


class Status:
    """What `Checkpoint.restore` gives: how far it has got. Each method returns the status."""

    def __init__(self, root: Checkpoint, restoration: Restoration | None) -> None:
        self._root, self._restoration = root, restoration
        self._left_out = self._unmatched() if restoration else []

    def _unmatched(self) -> list[str]:
        graph, restored = ObjectGraph(self._root), self._current().restored
        missed = (number for number, state in graph.states().items() if tracking.cell_of(state) not in restored)
        paths = [path for number in missed if (path := path_of(graph.key(number))) != _COUNTER]
        return paths + list(dict.fromkeys(path for path, _ in graph.left_out()))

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


def _bundle(path: str | os.PathLike[str]) -> bundle.Bundle:
    prefix = listings.latest_checkpoint(path) if os.path.isdir(path) else os.fspath(path)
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
