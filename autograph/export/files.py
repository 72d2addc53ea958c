"""Replacing several files of a folder as one step, which no crash can split.

A rename is atomic, but moves one file. So each old file is first swapped for a link to itself that passes through a
single link, `current`. Pointing `current` at the new files changes them all at once, and the links are then swapped for
those files. Every other step is invisible to a reader, ours or not, and the next save tidies up after a killed one.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from autograph.export.checks import DamagedError, MissingError, check_room, require

Contents = Iterable[Any]  # Of objects that have the buffer protocol.
T = TypeVar("T")

_WORK = re.compile(r"\.autograph-save-[0-9a-f]{16}")
_NOT_OFFERED = (errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOLCK, errno.EBADF, errno.EXDEV)
_ATTEMPTS = 20


def replace(folder: Path, files: Mapping[str, Contents]) -> None:
    """Give a folder these files, all or none, and sync them. The last should be the one that readers look for first."""
    is_new = not os.path.lexists(folder)
    home = folder.parent if is_new else folder
    _make_folders(home)
    with _locked(home):
        if not (is_new and os.path.lexists(folder)):
            return _replace(home, files, folder if is_new else None)
    return replace(folder, files)  # Another save made it in the meantime.


def _replace(home: Path, files: Mapping[str, Contents], new_folder: Path | None) -> None:
    for name in filter(_WORK.fullmatch, os.listdir(home)):
        with contextlib.suppress(PermissionError):  # It is another user's.
            _settle(home / name)
    work = home / f".autograph-save-{os.urandom(8).hex()}"
    try:
        work.mkdir()
    except OSError as error:
        raise type(error)(error.errno, f"Cannot write in the folder ({error.strerror})", str(home)) from None
    try:
        for name, contents in files.items():
            _write(work / "new" / name, contents)
        if new_folder is not None:
            os.rename(work / "new", new_folder)
            _sync(home)
        elif len(files) > 1 and any(os.path.lexists(home / name) for name in files) and _link_old(work, list(files)):
            _link("new", work / "current", work)
        else:
            for name in files:
                _move(work / "new" / name, home / name)
    finally:
        _settle(work)


def _link_old(work: Path, names: Sequence[str]) -> bool:
    """Lead each name through `current` to the file that it has now. False if the file system has no links."""
    home = work.parent
    try:
        _make_folders(work / "old")
        for name in names:
            if (home / name).exists():
                _make_folders((work / "old" / name).parent)
                os.link((home / name).resolve(), work / "old" / name)
                _sync((work / "old" / name).parent)
        _link("old", work / "current", work)
    except OSError as error:
        if error.errno in _NOT_OFFERED:
            return False
        raise
    _sync(home)
    for name in names:
        _make_folders((home / name).parent)
        _link(_way_through(work, name), home / name, work)
    return True


def _way_through(work: Path, name: str) -> str:
    return os.path.relpath(work.resolve() / "current" / name, (work.parent / name).parent.resolve())


def _settle(work: Path) -> None:
    """Put real files in the place of the links that lead through a save's folder, and remove that folder."""
    if work.is_symlink():
        return
    if (work / "current").is_symlink():
        names = {path.relative_to(work / side) for side in ("old", "new") for path in (work / side).rglob("*")}
        for name in sorted(names):
            link = work.parent / name
            if link.is_symlink() and os.readlink(link) == _way_through(work, str(name)):
                if link.exists():
                    _move(work / "current" / name, link)
                else:
                    link.unlink()
    shutil.rmtree(work)


def _write(path: Path, contents: Contents) -> None:
    _make_folders(path.parent)
    with open(path, "xb") as file:
        file.writelines(contents)
        file.flush()
        os.fsync(file.fileno())
    _sync(path.parent)


def _link(target: str, link: Path, work: Path) -> None:
    os.symlink(target, work / "link")
    _move(work / "link", link)


def _move(source: Path, target: Path) -> None:
    _make_folders(target.parent)
    os.replace(source, target)
    _sync(target.parent)


def _make_folders(folder: Path) -> None:
    if not folder.is_dir():
        _make_folders(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


@contextlib.contextmanager
def _opened(folder: Path, action: Callable[[int], None]) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            action(descriptor)
        except OSError as error:
            if error.errno not in _NOT_OFFERED:  # Some network file systems neither lock nor sync a folder.
                raise
        yield
    finally:
        os.close(descriptor)


def _sync(folder: Path) -> None:
    with _opened(folder, os.fsync):
        pass


def _locked(folder: Path) -> contextlib.AbstractContextManager[None]:
    """Saves into one folder take turns, so whatever work one finds there was left by a process that died."""
    return _opened(folder, lambda descriptor: fcntl.flock(descriptor, fcntl.LOCK_EX))


def open_plain(path: Path) -> BinaryIO:
    """Open a file to read. A pipe or a device, which might never end, is refused."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        raise MissingError(f"There is no file {path}.") from None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        require(False, f"{path.name} is not a plain file")
    return os.fdopen(descriptor, "rb")


def read(path: Path) -> bytes:
    """All of a plain file."""
    with open_plain(path) as file:
        check_room(os.fstat(file.fileno()).st_size, str(path))
        return file.read()


def read_settled(marker: Path, action: Callable[[], T]) -> T:
    """Read files that belong together. If they do not fit and a save has replaced `marker`, read them again."""

    def stamp() -> Any:
        with contextlib.suppress(OSError):
            return [
                (status.st_ino, status.st_ctime_ns) for status in (marker.lstat(), marker.parent.stat(), marker.stat())
            ]

    for _ in range(_ATTEMPTS):
        before = stamp()
        try:
            return action()
        except (DamagedError, MissingError):
            if stamp() == before:
                raise
    return action()
