"""Workers as the driver sees them: a team that runs each step together, and handles to the arrays that it holds."""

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

from autograph.distribute import cluster, shipping
from autograph.distribute.shipping import Outcome, Parcel
from autograph.distribute.worker import Operand, Worker
from autograph.runtime.devices import CPU, Device, DeviceArray, resolved
from autograph.runtime.errors import CancelledError, UnavailableError

_KEYS_A_STEP = 1 << 20
_PATIENCE = 0.5  # Seconds that a replica may lag before it is told how the others ended.
_keys = itertools.count(_KEYS_A_STEP, _KEYS_A_STEP)
_untidy: queue.SimpleQueue[Crew] = queue.SimpleQueue()


def new_key() -> int:
    """The first of a range of keys that nothing uses."""
    return next(_keys)


class Crew:
    """The actors of a team for as long as none is lost, and what they hold."""

    def __init__(self, actors: Sequence[Any]) -> None:
        self.actors, self.session = actors, cluster.session()
        self.is_disbanded = False
        self.dropped: collections.deque[int] = collections.deque()
        self.copies: dict[int, tuple[int, Any]] = {}  # By the id of an array of the driver's: its key there.

    def drop(self, key: int, untidy: Any = _untidy) -> None:
        """Have an array freed soon. It is called from finalisers, so it must not call Ray."""
        self.dropped.append(key)
        untidy.put(self)

    def take_dropped(self) -> list[int]:
        """The keys that are to be freed, which the caller must send."""
        keys = []
        with contextlib.suppress(IndexError):
            while True:
                keys.append(self.dropped.popleft())
        return keys


def _tidy() -> None:
    """Free what was dropped, unless a step has taken the keys along first."""
    while True:
        crews = {_untidy.get()}
        time.sleep(0.1)
        while not _untidy.empty():
            crews.add(_untidy.get())
        while crews:
            _free(crews.pop())


def _free(crew: Crew) -> None:
    with cluster.lock:  # A call to a Ray that has been shut down would start another.
        keys = crew.take_dropped()
        for actor in crew.actors if crew.session == cluster.session() else ():
            if keys:
                actor.free.remote(keys)
            if crew.is_disbanded:  # Ray ends an actor when the last handle to it goes, and its peers hold some.
                actor.meet.remote(0, (), "", False)


@functools.cache
def _start_tidying() -> None:
    threading.Thread(target=_tidy, name="autograph-tidy", daemon=True).start()


class Handle(DeviceArray):
    """An array that each actor of a crew holds. Their values are equal, unless `combine` says how to make one."""

    def __init__(self, device: Device, crew: Crew, key: int, kind: tuple[np.dtype, tuple[int, ...]]) -> None:
        super().__init__(device, *kind)
        self.crew, self.key = crew, key
        self.combine: Callable[[list[np.ndarray]], np.ndarray] | None = None
        self._fetched: np.ndarray | None = None

    def __del__(self) -> None:  # type: ignore[override]
        self.crew.drop(self.key)
        super().__del__()

    def fetch(self) -> np.ndarray:
        """The elements. They come over once, from any actor that is left."""
        if self._fetched is None:
            self._fetched = self._first() if self.combine is None else np.asarray(self.combine(self.parts()))
        return self._fetched

    def parts(self) -> list[np.ndarray]:
        """The value on each actor."""
        return [self._fetch_from(actor) for actor in self.crew.actors]

    def _first(self) -> np.ndarray:
        for actor in self.crew.actors[:-1]:
            with contextlib.suppress(UnavailableError):
                return self._fetch_from(actor)
        return self._fetch_from(self.crew.actors[-1])

    def _fetch_from(self, actor: Any) -> np.ndarray:
        if self.crew.session == cluster.session():
            with contextlib.suppress(UnavailableError):
                return shipping.owned(shipping.receive(actor.fetch.remote([self.key]), "A worker")[0])
        raise UnavailableError(
            "The worker that held this value is gone. Fix: compute it again, or restore Variables from a checkpoint."
        )


class Team:
    """Actors that are started when first needed. After a loss the next step has a new one in that place."""

    def __init__(self, names: Sequence[str], choose_nodes: Callable[[], Sequence[str]], device: Device = CPU) -> None:
        self.names, self._choose_nodes, self._device = names, choose_nodes, device
        self._crew: Crew | None = None
        self._lost: set[int] = set()
        self._lock = threading.RLock()

    def __del__(self, untidy: Any = _untidy) -> None:  # Bound early, since globals go first at exit.
        if self._crew is not None:
            self._crew.is_disbanded = True
            untidy.put(self._crew)

    def crew(self) -> Crew:
        """The actors, with replacements for any that are known to be lost."""
        with self._lock:
            cluster.connect()
            crew = self._crew if self._crew and self._crew.session == cluster.session() else None
            if crew is None or self._lost:
                crew = self._crew = self._hire(crew.actors if crew else ())
                self._lost = set()
                if len(crew.actors) > 1:
                    use_gloo = all(self._gather([actor.has_gloo.remote() for actor in crew.actors]))
                    use_gloo &= not cluster.is_private()  # It listens on every interface, and looks up host names.
                    meeting = crew.actors, f"autograph-{secrets.token_hex(8)}", use_gloo
                    self._gather([actor.meet.remote(rank, *meeting) for rank, actor in enumerate(crew.actors)])
            return crew

    def is_current(self, crew: Crew) -> bool:
        """Whether these are still its actors, and none is known to be lost."""
        return crew is self._crew and not self._lost and crew.session == cluster.session()

    def drop(self, key: int) -> None:
        """Have an array freed soon, if the actors have it."""
        if self._crew is not None:
            self._crew.drop(key)

    def _hire(self, old: Sequence[Any]) -> Crew:
        _start_tidying()
        cpus, places = cluster.nodes(), list(itertools.islice(itertools.cycle(self._choose_nodes()), len(self.names)))
        return Crew(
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
            return shipping.receive(reference, self.names[rank])
        except UnavailableError:
            self._lost.add(rank)
            raise

    def _gather(self, references: Sequence[Any]) -> list[Any]:
        try:
            return [self.receive(rank, reference) for rank, reference in enumerate(references)]
        except BaseException:
            self._crew = None  # They have not met.
            raise

    def run_op(self, name: str, attrs: dict[str, Any], arrays: Sequence[Any]) -> list[Handle]:
        """Run an op of the graph format on a team of one."""
        with self._lock:
            crew, key = self.crew(), new_key()
            operands = [_operand(crew, array) for array in arrays]
            (kinds,) = self._step(crew, key, "run_op", [(name, attrs, operands, key)], Outcome.unwrap)
            return self._handles(crew, key, kinds)

    def run_graph(
        self,
        parcel: Parcel,
        arrays: Sequence[Sequence[Any]],
        own: dict[Any, Sequence[np.ndarray]] | None = None,
    ) -> tuple[list[list[Any]], list[Handle]]:
        """Run a graph on each actor, with its own `arrays`, and with its `own` values for some Variables' cells.

        Gives each one's outputs, and the new values of `parcel.written`. If any actor fails, there are none.
        """
        with self._lock:
            crew, key, own = self.crew(), new_key(), own or {}
            holds_outputs = self._device is not CPU
            values = {cell: resolved(cell.held()) for cell in parcel.cells if cell not in own}
            shared = {cell: _operand(crew, value, keep=True) for cell, value in values.items()}
            calls = [
                (
                    parcel.ticket(),
                    [_operand(crew, array) for array in arguments],
                    [Operand(None, own[cell][rank]) if cell in own else shared[cell] for cell in parcel.cells],
                    key,
                    holds_outputs,
                )
                for rank, arguments in enumerate(arrays)
            ]
            try:
                results = self._step(crew, key, "run_graph", calls, parcel.unwrap)
            except BaseException:
                sent = [each.key for each in shared.values() if each.key is not None and each.array is not None]
                for made in (*sent, *range(key, key + len(parcel.written))):
                    crew.drop(made)
                raise
            for cell, operand in shared.items():
                _remember(crew, values[cell], operand)
            written = self._handles(crew, key, results[0][1])
            if holds_outputs:
                return [self._handles(crew, key + len(written), results[0][0])], written
            return [[shipping.owned(output) for output in outputs] for outputs, _ in results], written

    def _handles(self, crew: Crew, key: int, kinds: Sequence[Any]) -> list[Handle]:
        return [Handle(self._device, crew, key + offset, kind) for offset, kind in enumerate(kinds)]

    def _step(self, crew: Crew, step: int, method: str, calls: Sequence[Any], unwrap: Callable[..., Any]) -> list[Any]:
        """Make a call on each actor. None is left waiting for one that has failed, died or finished."""
        ray, freed = cluster.connected(), crew.take_dropped()
        outcomes: dict[int, Outcome] = {}
        pending = {
            getattr(actor, method).remote(step, freed, *call): rank
            for rank, (actor, call) in enumerate(zip(crew.actors, calls))
        }

        def limit(exchanges: int) -> None:
            for rank in pending.values():
                crew.actors[rank].limit.remote(step, exchanges)

        try:
            untold = None  # How many exchanges a finished actor made.
            while pending:
                ready, _ = ray.wait(list(pending), timeout=_PATIENCE)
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


def _operand(crew: Crew, array: Any, keep: bool = False) -> Operand:
    if isinstance(array, Handle) and array.crew is crew:
        return Operand(array.key)
    if id(array) in crew.copies:
        return Operand(crew.copies[id(array)][0])
    return Operand(new_key() if keep and not isinstance(array, np.generic) else None, np.asarray(array))


def _remember(crew: Crew, array: Any, operand: Operand) -> None:
    """Send a Variable's value once for as long as it lasts. A cell never changes an array that is weakly referenced."""
    if operand.key is None or operand.array is None:
        return
    if id(array) in crew.copies:  # Two Variables have one value.
        crew.drop(operand.key)
    else:
        key, identity, owner = operand.key, id(array), weakref.ref(crew)

        def forget(_: Any) -> None:
            if (crew := owner()) and crew.copies.pop(identity, None):
                crew.drop(key)

        crew.copies[identity] = key, weakref.ref(array, forget)
