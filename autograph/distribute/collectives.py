"""Collectives: all-reduce and all-gather. Replicas send to each other, and never by way of the driver."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autograph.runtime.errors import CancelledError, InvalidArgumentError, ShapeError

LARGE = 1 << 18  # Bytes. Below it, a message costs more than its contents, and one hop beats two.


class Communicator:
    """One replica's connection to the others. A message belongs to a step, and to one of the exchanges in that step."""

    def __init__(self) -> None:
        self._arrived = threading.Condition()
        self._inbox: dict[tuple[int, int, int], Any] = {}
        self._limits: dict[int, float] = {}  # For a step, how many exchanges all its replicas will make.
        self._step = self.exchanges = 0
        self._gloo: str | None = None

    def rendezvous(self, rank: int, peers: Sequence[Any], name: str, use_gloo: bool) -> None:
        """Record this replica's rank, and who its peers now are."""
        self._rank, self._peers, self._name, self._use_gloo = rank, peers, name, use_gloo

    @contextlib.contextmanager
    def stepping(self, step: int) -> Iterator[None]:
        """Serve the collectives that this thread's graph calls."""
        with self._arrived:
            self._step, self.exchanges, _current.communicator = step, 0, self
            self._inbox = {key: part for key, part in self._inbox.items() if key[0] >= step}
            self._limits = {key: limit for key, limit in self._limits.items() if key >= step}
        try:
            yield
        finally:
            del _current.communicator

    def deliver(self, key: tuple[int, int, int], part: Any) -> None:
        """Take a message from another replica."""
        with self._arrived:
            self._inbox[key] = part
            self._arrived.notify_all()

    def limit(self, step: int, exchanges: int) -> None:
        """Record that another replica ended a step after so many exchanges, or with -1, that the step has failed."""
        with self._arrived:
            self._limits[step] = min(exchanges, self._limits.get(step, math.inf))
            self._arrived.notify_all()

    def exchange(self, parts: Sequence[Any]) -> list[Any]:
        """Send a part to each replica, and give the part that each one sent here."""
        step, number = self._step, self.exchanges
        self.exchanges += 1
        for rank, (peer, part) in enumerate(zip(self._peers, parts)):
            key = step, number, self._rank
            self.deliver(key, part) if rank == self._rank else peer.deliver.remote(key, part)
        keys = [(step, number, rank) for rank in range(len(parts))]
        with self._arrived:
            while not all(key in self._inbox for key in keys):
                if (limit := self._limits.get(step, math.inf)) < 0:
                    raise CancelledError("another replica failed")
                if limit <= number:
                    raise InvalidArgumentError("another replica skipped this collective. Fix: call it on all or none.")
                self._arrived.wait()
            return [self._inbox.pop(key) for key in keys]

    def gather(self, part: Any) -> list[Any]:
        """Every replica's part, in order."""
        return self.exchange([part] * len(self._peers))

    def sum(self, array: np.ndarray) -> np.ndarray:
        """The sum of every replica's array, with the same bits on each."""
        is_large, count = array.nbytes >= LARGE, len(self._peers)
        with_gloo = is_large and self._use_gloo and array.dtype.name in ("float32", "float64", "int32", "int64")
        in_pieces = is_large and count > 2
        pieces = np.array_split(array.ravel(), count) if in_pieces else [array] * count
        # Gloo cannot be interrupted, so it too begins with an exchange, which shows that everyone has come.
        shapes, parts = zip(*self.exchange([(array.shape, None if with_gloo else piece) for piece in pieces]))
        if len(set(shapes)) > 1:
            raise ShapeError(f"all_reduce needs one shape on every replica, but has {', '.join(map(str, shapes))}")
        if with_gloo:
            return self._sum_with_gloo(array.copy())
        total = functools.reduce(np.add, parts)
        return np.concatenate(self.gather(total)).reshape(array.shape) if in_pieces else total

    def _sum_with_gloo(self, array: np.ndarray) -> np.ndarray:
        from ray.util import collective

        if self._gloo != self._name:
            if self._gloo is not None:
                collective.destroy_collective_group(self._gloo)
            self._gloo = None
            collective.init_collective_group(len(self._peers), self._rank, backend="gloo", group_name=self._name)
            self._gloo = self._name
        collective.allreduce(array, self._name)
        return array


def has_gloo() -> bool:
    """Whether the back end of Ray's collectives for CPUs, which is part of PyTorch, is installed here."""
    return importlib.util.find_spec("torch") is not None


class _Current(threading.local):
    communicator: Communicator


_current = _Current()


def all_reduce(array: np.ndarray) -> list[np.ndarray]:
    """The function of a node that sums over the replicas."""
    return [_current.communicator.sum(array)]


def all_gather(axis: int, array: np.ndarray) -> list[np.ndarray]:
    """The function of a node that concatenates over the replicas. It also gives where each one's part starts."""
    parts = _current.communicator.gather(array)
    if len({part.shape[:axis] + part.shape[axis + 1 :] for part in parts}) > 1:
        raise ShapeError(f"all_gather along axis {axis} cannot join {', '.join(str(part.shape) for part in parts)}")
    return [np.concatenate(parts, axis), np.cumsum([0, *(part.shape[axis] for part in parts)], dtype=np.int64)]
