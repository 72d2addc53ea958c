"""Object code kept on disk between processes. Any trouble with the cache is a miss, never an error.

What is read here gets executed, so it is used only if nobody else could have written it and its checksum holds.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import sys
import threading

_DEFAULT_LIMIT = 256 << 20
_SUFFIX = ".autograph-code"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_TRIMS_PER_FILL = 32


def folder() -> str:
    """Return the cache's folder. It is empty if `AUTOGRAPH_CACHE_DIR` is, which turns the cache off."""
    default = os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")
    base = os.environ.get("XDG_CACHE_HOME") or default
    return os.environ.get("AUTOGRAPH_CACHE_DIR", os.path.join(base, "autograph") if os.path.isabs(base) else "")


def key_of(*facts: object) -> str:
    """Return the key for code that these facts determine."""
    return hashlib.sha256("\0".join(map(str, facts)).encode()).hexdigest()


def read(key: str) -> bytes | None:
    """Return the code stored under `key`, if it is there and can be trusted."""
    path = os.path.join(folder(), key + _SUFFIX)
    try:
        if not _is_private(os.stat(folder())):
            return None
        with open(path, "rb") as file:
            # Asking the open file leaves no moment at which it could be swapped for another.
            if not _is_private(os.fstat(file.fileno())):
                return None
            checksum, code = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # Trimming drops what has gone unused the longest.
    return code if checksum == _checksum(key, code) else None


def write(key: str, code: bytes) -> None:
    """Store `code` under `key`. Other processes see all of it or none."""
    path = os.path.join(folder(), key + _SUFFIX)
    draft = os.path.join(folder(), f"{key}.{os.getpid()}.{threading.get_ident()}{_SUFFIX}")
    try:
        os.makedirs(folder(), mode=0o700, exist_ok=True)
        if not _is_private(os.stat(folder())):
            return
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(_checksum(key, code) + code)
        os.replace(draft, path)
        # Listing a full cache costs as much as a compilation. The key serves as a random number, so that however
        # short-lived the processes are, it is listed a few dozen times while it fills.
        most = limit()
        if int(key, 16) % (most // _TRIMS_PER_FILL + 1) <= len(code):
            trim(most - most // 4)
    except OSError:
        with contextlib.suppress(OSError):
            os.remove(draft)


def limit() -> int:
    """Return the most bytes that the cache may hold."""
    setting = os.environ.get("AUTOGRAPH_CACHE_BYTES", str(_DEFAULT_LIMIT))
    if not setting.isdecimal():
        raise ValueError(f"AUTOGRAPH_CACHE_BYTES is {setting!r}, but must be a whole number of bytes.")
    return int(setting)


def entries() -> list[tuple[int, int, str]]:
    """Return each entry's time of last use, size and path."""
    found = []
    for name in os.listdir(folder()) if os.path.isdir(folder()) else ():
        if name.endswith(_SUFFIX):
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(path := os.path.join(folder(), name))
                found.append((status.st_mtime_ns, status.st_size, path))
    return found


def trim(size: int) -> None:
    """Remove the least recently used entries until at most `size` bytes are left."""
    for _, length, path in sorted(entries(), reverse=True):
        size -= length
        if size < 0:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)


def _checksum(key: str, code: bytes) -> bytes:
    # With the key in it, a sound file under the wrong name fails too.
    return hashlib.sha256(key.encode() + code).digest()


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
