"""The driver's side of workers: a group of actors that runs each step together, and the arrays that they hold."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import queue
import secrets
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.distribute import cluster, transport
from autograph.distribute.transport import Outcome, Payload
from autograph.distribute.worker import Operand, Worker
from autograph.runtime.devices import CPU, Device, DeviceArray, resolved
from autograph.runtime.errors import CancelledError, UnavailableError

_KEYS_A_STEP = 1 << 20
_STRAGGLER_SECONDS = 0.5  # Seconds that a replica may lag before it is told how the others ended.
_keys = itertools.count(_KEYS_A_STEP, _KEYS_A_STEP)
_to_collect: queue.SimpleQueue[Membership] = queue.SimpleQueue()


def new_key() -> int:
    """The first of a range of keys that nothing uses."""
    return next(_keys)


class Membership:
    """One generation of a WorkerGroup: its actors until one is lost, and the arrays that they hold."""

    def __init__(self, actors: Sequence[Any]) -> None:
        self.actors, self.session = actors, cluster.session()
        self.is_closed = False
        self.dropped: collections.deque[int] = collections.deque()
        self.copies: dict[int, tuple[int, Any]] = {}  # By the id of an array of the driver's: its key there.

    def drop(self, key: int, to_collect: Any = _to_collect) -> None:
        """Have an array freed soon. It is called from finalisers, so it must not call Ray."""
        self.dropped.append(key)
        to_collect.put(self)

    def take_dropped(self) -> list[int]:
        """The keys that are to be freed, which the caller must send."""
        keys = []
        with contextlib.suppress(IndexError):
            while True:
                keys.append(self.dropped.popleft())
        return keys


def _collect() -> None:
    """Free what was dropped, unless a step has taken the keys along first."""
    while True:
        memberships = {_to_collect.get()}
        time.sleep(0.1)
        while not _to_collect.empty():
            memberships.add(_to_collect.get())
        while memberships:
            _free(memberships.pop())


def _free(members: Membership) -> None:
    with cluster.lock:  # A call to a Ray that has been shut down would start another.
        keys = members.take_dropped()
        for actor in members.actors if members.session == cluster.session() else ():
            if keys:
                actor.free.remote(keys)
            if members.is_closed:  # Ray ends an actor when the last handle to it goes, and its peers hold some.
                actor.rendezvous.remote(0, (), "", False)


@functools.cache
def _start_collector() -> None:
    threading.Thread(target=_collect, name="autograph-collector", daemon=True).start()


class RemoteArray(DeviceArray):
    """An array that each actor of a group holds. Their values are equal, unless `combine` says how to make one."""

    def __init__(self, device: Device, members: Membership, key: int, kind: tuple[np.dtype, tuple[int, ...]]) -> None:
        super().__init__(device, *kind)
        self.members, self.key = members, key
        self.combine: Callable[[list[np.ndarray]], np.ndarray] | None = None
        self._fetched: np.ndarray | None = None

    def __del__(self) -> None:  # type: ignore[override]
        self.members.drop(self.key)
        super().__del__()

    def fetch(self) -> np.ndarray:
        """The elements. They come over once, from any actor that is left."""
        if self._fetched is None:
            self._fetched = self._first() if self.combine is None else np.asarray(self.combine(self.parts()))
        return self._fetched

    def parts(self) -> list[np.ndarray]:
        """The value on each actor."""
        return [self._fetch_from(actor) for actor in self.members.actors]

    def _first(self) -> np.ndarray:
        for actor in self.members.actors[:-1]:
            with contextlib.suppress(UnavailableError):
                return self._fetch_from(actor)
        return self._fetch_from(self.members.actors[-1])

    def _fetch_from(self, actor: Any) -> np.ndarray:
        if self.members.session == cluster.session():
            with contextlib.suppress(UnavailableError):
                return transport.owned(transport.receive(actor.fetch.remote([self.key]), "A worker")[0])
        raise UnavailableError(
            "The worker that held this value is gone. Fix: compute it again, or restore Variables from a checkpoint."
        )


class WorkerGroup:
    """Actors that run steps together. They start when first needed, and one that is lost is replaced."""

    def __init__(self, names: Sequence[str], choose_nodes: Callable[[], Sequence[str]], device: Device = CPU) -> None:
        self.names, self._choose_nodes, self._device = names, choose_nodes, device
        self._members: Membership | None = None
        self._lost: set[int] = set()
        self._lock = threading.RLock()

    def __del__(self, to_collect: Any = _to_collect) -> None:  # Bound early, since globals go first at exit.
        if self._members is not None:
            self._members.is_closed = True
            to_collect.put(self._members)

    def members(self) -> Membership:
        """The actors, with replacements for any that are known to be lost."""
        with self._lock:
            cluster.connect()
            members = self._members if self._members and self._members.session == cluster.session() else None
            if members is None or self._lost:
                members = self._members = self._start_actors(members.actors if members else ())
                self._lost = set()
                if len(members.actors) > 1:
                    use_gloo = all(self._gather([actor.has_gloo.remote() for actor in members.actors]))
                    use_gloo &= not cluster.is_private()  # It listens on every interface, and looks up host names.
                    settings = members.actors, f"autograph-{secrets.token_hex(8)}", use_gloo
                    self._gather(
                        [actor.rendezvous.remote(rank, *settings) for rank, actor in enumerate(members.actors)]
                    )
            return members

    def is_current(self, members: Membership) -> bool:
        """Whether these are still the group's actors, and none is known to be lost."""
        return members is self._members and not self._lost and members.session == cluster.session()

    def drop(self, key: int) -> None:
        """Have an array freed soon, if the actors have it."""
        if self._members is not None:
            self._members.drop(key)

    def _start_actors(self, old: Sequence[Any]) -> Membership:
        _start_collector()
        cpus, places = cluster.nodes(), list(itertools.islice(itertools.cycle(self._choose_nodes()), len(self.names)))
        return Membership(
            [
                old[rank]
                if old and rank not in self._lost
                else cluster.start_actor(Worker, node, max(1, cpus.get(node, 1) // places.count(node)))
                for rank, node in enumerate(places)
            ]
        )

    def receive(self, rank: int, reference: Any) -> Any:
        """Wait for one actor's answer."""
        try:
            return transport.receive(reference, self.names[rank])
        except UnavailableError:
            self._lost.add(rank)
            raise

    def _gather(self, references: Sequence[Any]) -> list[Any]:
        try:
            return [self.receive(rank, reference) for rank, reference in enumerate(references)]
        except BaseException:
            self._members = None  # The rendezvous has failed.
            raise

    def run_op(self, name: str, attrs: dict[str, Any], arrays: Sequence[Any]) -> list[RemoteArray]:
        """Run an op of the graph format on a group of one."""
        with self._lock:
            members, key = self.members(), new_key()
            operands = [_operand(members, array) for array in arrays]
            (kinds,) = self._step(members, key, "run_op", [(name, attrs, operands, key)], Outcome.unwrap)
            return self._remote_arrays(members, key, kinds)

    def run_graph(
        self,
        payload: Payload,
        arrays: Sequence[Sequence[Any]],
        own: dict[Any, Sequence[np.ndarray]] | None = None,
    ) -> tuple[list[list[Any]], list[RemoteArray]]:
        """Run a graph on each actor, with its own `arrays`, and with its `own` values for some Variables' cells.

        Gives each one's outputs, and the new values of `payload.written`. If any actor fails, there are none.
        """
        with self._lock:
            members, key, own = self.members(), new_key(), own or {}
            holds_outputs = self._device is not CPU
            values = {cell: resolved(cell.held()) for cell in payload.cells if cell not in own}
            shared = {cell: _operand(members, value, keep=True) for cell, value in values.items()}
            calls = [
                (
                    payload.ref(),
                    [_operand(members, array) for array in arguments],
                    [Operand(None, own[cell][rank]) if cell in own else shared[cell] for cell in payload.cells],
                    key,
                    holds_outputs,
                )
                for rank, arguments in enumerate(arrays)
            ]
            try:
                results = self._step(members, key, "run_graph", calls, payload.unwrap)
            except BaseException:
                sent = [each.key for each in shared.values() if each.key is not None and each.array is not None]
                for made in (*sent, *range(key, key + len(payload.written))):
                    members.drop(made)
                raise
            for cell, operand in shared.items():
                _remember(members, values[cell], operand)
            written = self._remote_arrays(members, key, results[0][1])
            if holds_outputs:
                return [self._remote_arrays(members, key + len(written), results[0][0])], written
            return [[transport.owned(output) for output in outputs] for outputs, _ in results], written

    def _remote_arrays(self, members: Membership, key: int, kinds: Sequence[Any]) -> list[RemoteArray]:
        return [RemoteArray(self._device, members, key + offset, kind) for offset, kind in enumerate(kinds)]

    def _step(
        self, members: Membership, step: int, method: str, calls: Sequence[Any], unwrap: Callable[..., Any]
    ) -> list[Any]:
        """Make a call on each actor. None is left waiting for one that has failed, died or finished."""
        ray, freed = cluster.connected(), members.take_dropped()
        outcomes: dict[int, Outcome] = {}
        pending = {
            getattr(actor, method).remote(step, freed, *call): rank
            for rank, (actor, call) in enumerate(zip(members.actors, calls))
        }

        def limit(exchanges: int) -> None:
            for rank in pending.values():
                members.actors[rank].limit.remote(step, exchanges)

        try:
            untold = None  # How many exchanges a finished actor made.
            while pending:
                ready, _ = ray.wait(list(pending), timeout=_STRAGGLER_SECONDS)
                for reference in ready:
                    rank = pending.pop(reference)
                    try:
                        outcomes[rank], untold = self.receive(rank, reference)
                    except UnavailableError as error:
                        outcomes[rank] = Outcome(error=error)
                    if outcomes[rank].error is not None:
                        limit(-1)
                if not ready and untold is not None:
                    limit(untold)
                    untold = None
        except BaseException:  # Ctrl-C.
            limit(-1)
            raise
        # A loss explains the others' errors, and any error explains their being cancelled.
        ordered = [outcomes[rank] for rank in sorted(outcomes)]
        ordered.sort(key=lambda each: (each.error is not None, isinstance(each.error, CancelledError)))
        losses = [each for each in ordered if isinstance(each.error, UnavailableError)]
        return [unwrap(each) for each in losses or ordered]


def _operand(members: Membership, array: Any, keep: bool = False) -> Operand:
    if isinstance(array, RemoteArray) and array.members is members:
        return Operand(array.key)
    if id(array) in members.copies:
        return Operand(members.copies[id(array)][0])
    return Operand(new_key() if keep and not isinstance(array, np.generic) else None, np.asarray(array))


def _remember(members: Membership, array: Any, operand: Operand) -> None:
    """Send a Variable's value once for as long as it lasts. A cell never changes an array that is weakly referenced."""
    if operand.key is None or operand.array is None:
        return
    if id(array) in members.copies:  # Two Variables have one value.
        members.drop(operand.key)
    else:
        key, identity, owner = operand.key, id(array), weakref.ref(members)

        def forget(_: Any) -> None:
            if (members := owner()) and members.copies.pop(identity, None):
                members.drop(key)

        members.copies[identity] = key, weakref.ref(array, forget)
