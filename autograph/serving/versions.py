"""Watching a folder of numbered versions, and keeping the highest one that works ready to serve."""

from __future__ import annotations

import contextlib
import logging
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from autograph.runtime import errors
from autograph.serving import signatures

NUMBER = re.compile(r"[0-9]{1,18}")

_log = logging.getLogger(__name__)
_ERROR_CODES = {
    errors.NotFoundError: "NOT_FOUND",
    errors.DataLossError: "DATA_LOSS",
    MemoryError: "RESOURCE_EXHAUSTED",
    PermissionError: "PERMISSION_DENIED",
    NotImplementedError: "UNIMPLEMENTED",
    ValueError: "INVALID_ARGUMENT",
    Exception: "UNKNOWN",
}


class Version(NamedTuple):
    """One compiled version of the model. A request holds one from start to end, so a switch cannot disturb it."""

    number: int
    signatures: dict[str, signatures.Signature]


class Status(NamedTuple):
    """A version's state and error, in TensorFlow Serving's words."""

    state: str
    error_code: str = "OK"
    error_message: str = ""


class Versions:
    """The versions of one model. One thread calls `refresh`, and any may read `serving` and call `statuses`."""

    def __init__(self, base: Path) -> None:
        self.base = base
        self.serving: Version | None = None
        self._statuses: dict[int, Status] = {}
        self._tried: dict[int, Any] = {}  # The stamps of the version in use, and of those that are broken.

    def statuses(self) -> dict[int, Status]:
        """The version in use, and then the others that have been tried, from the highest."""
        serving, known = self.serving, dict(self._statuses)
        found = {} if serving is None else {serving.number: known.pop(serving.number)._replace(state="AVAILABLE")}
        return found | dict(sorted(known.items(), reverse=True))

    def refresh(self) -> None:
        """Switch to the highest version that loads and compiles. A folder is tried again only once it has changed."""
        folders = self._folders()
        for number in sorted(folders, reverse=True):
            if self._tried.get(number) != (stamp := _stamp(folders[number])):
                self._tried[number] = stamp
                self._load(number, folders[number])
            if self.serving is not None and self.serving.number == number:
                break
        for number in self._tried.keys() - folders.keys() - {self.serving and self.serving.number}:
            del self._tried[number], self._statuses[number]

    def _folders(self) -> dict[int, Path]:
        try:
            paths = sorted(self.base.iterdir())
            return {int(path.name): path for path in paths if NUMBER.fullmatch(path.name) and os.path.isdir(path)}
        except OSError:  # What is being served goes on, and the folder may come back.
            return {}

    def _load(self, number: int, folder: Path) -> None:
        self._statuses[number] = Status("LOADING")
        try:
            version = Version(number, signatures.load(folder))
            if not version.signatures:
                raise ValueError("The model has no signatures. Fix: pass signatures= to tf.saved_model.save.")
            for signature in version.signatures.values():
                signature.compile()
        except Exception as error:
            code = next(code for kind, code in _ERROR_CODES.items() if isinstance(error, kind))
            self._statuses[number] = Status("END", code, " ".join(str(error).split()))
            _log.error("Version %d cannot be served: %s", number, self._statuses[number].error_message)
            return
        retired, self.serving = self.serving, version
        self._statuses[number] = Status("END")  # For when it is no longer the one in use.
        if retired is not None and retired.number != number:
            del self._tried[retired.number]  # It is loaded again if the newer one is taken away.
        _log.info("Version %d is being served.", number)


def _stamp(folder: Path) -> list[Any]:
    """A fingerprint of a model's files, which changes whenever they do."""
    stamps = []
    for pattern in ("*", "variables/*"):
        with contextlib.suppress(OSError):
            for path in sorted(folder.glob(pattern)):
                facts = path.stat()
                stamps.append((path.name, facts.st_ino, facts.st_size, facts.st_ctime_ns))
    return stamps
