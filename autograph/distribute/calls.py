"""A call of a decorated function that is traced on the driver now, and will run on some worker later."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.api.function import function as decorate
from autograph.distribute import cluster, transport
from autograph.distribute.transport import Payload
from autograph.runtime.executable import Executable
from autograph.tracing import context, tracebacks
from autograph.tracing.concrete.function import ConcreteFunction
from autograph.tracing.function.polymorphic import Function
from autograph.tracing.tensor import EagerTensor

_SHARED_FROM = 100_000  # Bytes. Ray sends anything smaller along with the task.
_payloads: weakref.WeakKeyDictionary[Executable, Payload] = weakref.WeakKeyDictionary()
_shared: dict[int, tuple[object, Any, Any]] = {}  # By an array's id: a session, its reference there, and a weak one.


def decorated(function: Any, user: str) -> Function[..., Any]:
    """Decorate a function, unless it is decorated already. `user` names the caller, for errors."""
    if context.is_tracing():
        raise RuntimeError(f"{user} cannot be called inside a tf.function. Fix: call it from Python.")
    if isinstance(function, Function):
        return function
    if isinstance(function, ConcreteFunction):
        return decorate(lambda *args, **kwargs: function(*args, **kwargs))
    return decorate(function)


class Call:
    """The graph for some arguments, the arrays to give it, and how to make a result of its outputs."""

    def __init__(self, function: Function[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        try:
            with context.running(None):
                traced, arguments, found = function._cache.concrete((*function._instance(), *args), kwargs)
        except Exception as error:
            raise tracebacks.clean(error) from error.__cause__
        if traced.writes:
            raise ValueError(
                f"`{function.__name__}` changes Python objects, which a call on a worker cannot do.\n"
                "Fix: return the values instead."
            )
        executable = traced.program.executable
        self.payload = _payloads.get(executable) or _payloads.setdefault(executable, Payload(executable.graph))
        self.arrays = [tensor._array for tensor in (*arguments.tensors, *found[: traced.extra_inputs])]
        self._finish: Callable[..., Any] = traced.finish
        self._outside = (*arguments.containers, *found[traced.extra_inputs :])

    def result(self, outputs: Sequence[np.ndarray]) -> Any:
        """Rebuild the function's result from the graph's outputs."""
        with context.running(None):
            return self._finish([EagerTensor(transport.owned(output)) for output in outputs], self._outside)


def outgoing(array: Any) -> Any:
    """An array for a task. A large one is put in Ray's store once, however many tasks use it."""
    array = np.asarray(array)
    if array.nbytes < _SHARED_FROM:
        return array
    identity, session = id(array), cluster.session()
    if identity not in _shared or _shared[identity][0] != session:
        # A cell never changes an array that is weakly referenced.
        watch = weakref.ref(array, lambda _: _shared.pop(identity, None))
        _shared[identity] = session, cluster.connected().put(array), watch
    return _shared[identity][1]


def incoming(array: Any) -> np.ndarray:
    """On a worker, the array that the driver gave to `outgoing`."""
    if isinstance(array, np.ndarray):
        return transport.owned(array)
    stored = cluster.connected().get(array)
    return stored if stored.flags.aligned and stored.flags.c_contiguous else transport.owned(stored)
