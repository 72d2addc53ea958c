"""The Ray cluster: the user's if there is one, and otherwise a private one that stays on this machine."""

from __future__ import annotations

import atexit
import contextlib
import functools
import logging
import os
import secrets
import site
import socketserver
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from autograph.runtime import extras
from autograph.runtime.cpu.llvm import cache
from autograph.runtime.errors import UnavailableError

lock = threading.RLock()
_ours = contextlib.ExitStack()  # Undoes whatever `connect` did.
_exiting, _private = threading.Event(), threading.Event()
_addresses: set[str] = set()  # The addresses by which `connect` joined this cluster.


def connect(address: str | None = None) -> None:
    """Join the Ray cluster at `address` or RAY_ADDRESS, or with neither, start a private one on this machine.

    All else here calls it when it must. If Ray is already initialised, that cluster is used as it is.
    """
    with lock:
        if _exiting.is_set():
            raise UnavailableError("The process is exiting.")
        if session() is not None:
            known = {None, "auto", *_addresses}
            if address not in known and address != sys.modules["ray"].get_runtime_context().gcs_address:
                raise ValueError(f"Cannot join {address!r}: this process is in another Ray cluster. Fix: join first.")
            _watch_for_exit()
            return
        shutdown()
        try:
            if address := address or os.environ.get("RAY_ADDRESS"):
                _addresses.add(address)
            _start_privately() if address in (None, "", "local") else _start(address=address)
        except BaseException:
            shutdown()
            raise


def shutdown() -> None:
    """Leave the cluster that `connect` joined, or stop the one that it started. Values that workers hold are lost."""
    with lock:
        _addresses.clear()
        _ours.close()


def connected() -> Any:
    """The `ray` module, in a cluster."""
    connect()
    return sys.modules["ray"]


def session() -> object:
    """An identifier of the present cluster and job, or None. Ray's handles mean nothing outside their own."""
    ray = sys.modules.get("ray")
    return ray.get_runtime_context().get_worker_id() if ray and ray.is_initialized() and not _exiting.is_set() else None


def is_private() -> bool:
    """Whether the cluster is one that `connect` started."""
    return _private.is_set()


def _imported() -> Any:
    extras.require("ray", "tf.distribute", "ray")
    return sys.modules["ray"]


def _start_privately() -> None:
    _ours.enter_context(confined())
    _ours.callback(_private.clear)
    _private.set()
    # Ray reads one of the settings as it is imported, which may have been before now, and is for good.
    constants = _imported()._private.ray_constants
    _ours.callback(setattr, constants, "ENABLE_RAY_CLUSTER", sys.platform == "linux")
    constants.ENABLE_RAY_CLUSTER = False
    with _environment({"HOME": os.environ["AUTOGRAPH_RAY_HOME"]}):
        _start(address="local", include_dashboard=False, logging_level=logging.ERROR)


def _start(**options: Any) -> None:
    _ours.callback(_imported().shutdown)
    _imported().init(**options)
    _watch_for_exit()


@functools.cache
def _watch_for_exit() -> None:
    """Shut down at exit, and stop our threads from starting another cluster. Registered after Ray, this runs first."""
    atexit.register(shutdown)
    atexit.register(_exiting.set)


@contextlib.contextmanager
def confined() -> Iterator[None]:
    """Keep Ray from contacting anything outside. Its processes must be started with AUTOGRAPH_RAY_HOME as HOME."""
    with (
        tempfile.TemporaryDirectory(prefix="autograph-ray-") as home,
        socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler) as sink,
    ):
        # Without this file Ray asks three clouds' metadata addresses where it is, even with its statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "AUTOGRAPH_RAY_HOME": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or it finds its own address by way of a public DNS server.
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{sink.server_address[1]}",  # It reports that they are off.
            "no_proxy": f"127.0.0.1,localhost,{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))}",
            "RAY_USE_TLS": "0",
            "RAY_AUTH_MODE": "token",  # Other users of this machine can reach loopback too.
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
            # Workers would look for these under their private HOME.
            "AUTOGRAPH_CACHE_DIR": cache.folder(),
            "PYTHONUSERBASE": site.getuserbase(),
        }
        with _environment(settings):
            yield


@contextlib.contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})


def nodes() -> dict[str, int]:
    """The CPUs of each live node that takes work, by the node's id."""
    alive = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in connected().nodes() if node["Alive"]}
    return {node: cpus for node, cpus in alive.items() if cpus} or dict.fromkeys(alive, 1)


def rotation(task: int) -> Callable[[], list[str]]:
    """A function that chooses a task's node, round-robin."""
    return lambda: [(every := list(nodes()))[task % len(every)]]


def start_actor(kind: type, node: str, *arguments: Any) -> Any:
    """An actor on a node. It reserves no CPU, so it never waits for ever to start."""
    # Ray places an actor that reserves nothing at random, unless its affinity is hard.
    placement = connected().util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
    return remote(kind).options(num_cpus=0, max_concurrency=16, scheduling_strategy=placement).remote(*arguments)


@functools.cache
def remote(definition: Any) -> Any:
    """Ray's wrapper for one of our functions or classes."""
    return _imported().remote(definition)


def positive(count: Any, name: str) -> int:
    """Check that a count of processes or items is a positive int."""
    if isinstance(count, bool) or not isinstance(count, int) or count < 1:
        raise ValueError(f"{name} must be a positive int, not {count!r}.")
    return count


def refuse_resolver(cluster_resolver: Any) -> None:
    """Reject a cluster resolver: Ray knows the cluster, and a description of other machines must not be ignored."""
    if cluster_resolver is not None:
        raise ValueError("Ray finds the machines, so no cluster resolver is taken. Fix: pass the cluster's `address=`.")
