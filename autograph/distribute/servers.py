"""Parameter servers: actors that hold Variables, which workers read before each call and update after it."""

from __future__ import annotations

import collections
import contextlib
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.distribute import cluster, transport
from autograph.distribute.strategy import Strategy
from autograph.distribute.worker_group import Membership, WorkerGroup, new_key
from autograph.runtime.cells import Cell
from autograph.runtime.errors import UnavailableError


class ParameterServerStrategy(Strategy):
    """Asynchronous training: Variables are spread over `num_ps` servers, and `num_workers` calls run at a time.

    By default there is a server for each node, and a worker for each CPU. A ClusterCoordinator hands out the calls.
    """

    def __init__(
        self,
        cluster_resolver: Any = None,
        variable_partitioner: Any = None,
        *,
        num_workers: int | None = None,
        num_ps: int | None = None,
        address: str | None = None,
    ) -> None:
        cluster.refuse_resolver(cluster_resolver)
        if variable_partitioner is not None:
            raise ValueError("A Variable lives whole on one server. Fix: make several in place of a partitioner.")
        for name, count in {"num_workers": num_workers, "num_ps": num_ps}.items():
            if count is not None:
                cluster.positive(count, name)
        cluster.connect(address)
        nodes = cluster.nodes()
        self._num_workers = num_workers or sum(nodes.values())
        self._servers = [
            WorkerGroup([f"/job:ps/task:{task}"], cluster.rotation(task)) for task in range(num_ps or len(nodes))
        ]
        self._loads = dict.fromkeys(self._servers, 0)

    def _serve(self, cell: Cell) -> ServedCell:
        """Put a Variable on the server that has the fewest bytes, unless it is on one."""
        if not isinstance(cell, ServedCell):
            server = min(self._servers, key=self._loads.__getitem__)
            self._loads[server] += cell.read().nbytes
            ServedCell.adopt(cell, server)
        assert isinstance(cell, ServedCell)
        return cell


class Address(NamedTuple):
    """Where a worker finds a Variable, and whether it sends back the change or the new value."""

    actor: Any
    key: int
    adds: bool = False


class ServedCell(Cell):
    """The cell of a Variable that lives on a server. Its array is the driver's copy, which is renewed when read."""

    server: WorkerGroup
    _key: int
    _home: Membership | None  # Who has the value, unless the driver's is newer.
    _writers: int  # Calls that are yet to finish, and will change it.
    _is_stale: bool

    @classmethod
    def adopt(cls, cell: Any, server: WorkerGroup) -> None:
        """Turn a cell into one of these, in place, for graphs already name it."""
        vars(cell).update(server=server, _key=new_key(), _home=None, _writers=0, _is_stale=False)
        cell.__class__ = cls
        weakref.finalize(cell, server.drop, cell._key).atexit = False

    def address(self) -> Address:
        """The Variable's address, once the server has what the driver last wrote."""
        with self.lock:
            members = self.server.members()
            if self._home is not members:
                change = self._key, self.read(), False
                self.server.receive(0, members.actors[0].update.remote([change]))
                self._home = members
            return Address(members.actors[0], self._key)

    def note_writer(self, change: int) -> None:
        """Count a call that will write the Variable, or with -1, one that has ended."""
        with self.lock:
            self._writers += change
            self._is_stale = True

    def _renew(self) -> None:
        with self.lock:
            if self._is_stale and self._home is not None:
                self._array, self._allocated_here = self._pull(self._home), False
            self._is_stale = self._writers > 0

    def _pull(self, home: Membership) -> np.ndarray:
        if self.server.is_current(home):
            with contextlib.suppress(UnavailableError):
                return transport.owned(self.server.receive(0, home.actors[0].fetch.remote([self._key]))[0])
        raise UnavailableError(
            f"{self.server.names[0]} was lost, and the Variable {self.name!r} with it. Fix: restore a checkpoint."
        )

    def read(self) -> np.ndarray:
        self._renew()
        return super().read()

    def held(self) -> Any:
        self._renew()
        return super().held()

    def write(self, array: Any) -> None:
        with self.lock:
            super().write(array)
            self._home = None

    def exclusive(self) -> np.ndarray:
        self._renew()
        self._home = None
        return super().exclusive()


def pull(addresses: Sequence[Address]) -> dict[int, np.ndarray]:
    """The values at some addresses by their keys, with one request to each server."""
    keys = _by_server((address.actor, address.key) for address in addresses)
    answers = transport.receive([actor.fetch.remote(each) for actor, each in keys.items()], "A parameter server")
    return {key: transport.owned(array) for pair in zip(keys.values(), answers) for key, array in zip(*pair)}


def push(changes: Iterable[tuple[Address, np.ndarray, np.ndarray]]) -> None:
    """Update the servers, given the value that each address had and the one that it was left with."""
    updates = _by_server((at.actor, (at.key, new - old if at.adds else new, at.adds)) for at, old, new in changes)
    transport.receive([actor.update.remote(each) for actor, each in updates.items()], "A parameter server")


def _by_server(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, list[Any]]:
    grouped = collections.defaultdict(list)
    for actor, item in pairs:
        grouped[actor].append(item)
    return grouped
