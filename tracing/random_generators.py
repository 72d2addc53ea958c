"""Stand-ins for NumPy's random generators that are not the same object in every run. Each holds an address."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from autograph.runtime.foreign import address_of, is_address_of, object_at
from autograph.tracing.composite import Composite
from autograph.tracing.context import state
from autograph.tracing.errors import UnstageableError, explain, unmissable
from autograph.tracing.tensor import EagerTensor, Tensor


class StagedGenerator:
    """A generator or a bit generator that the run makes. It is no Composite, so it cannot outlive its block."""

    _is_foreign = True
    _python_type: type

    def __init__(self, address: Tensor) -> None:
        self._address = address

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        summary = f"A {self._python_type.__name__} is used for something other than drawing numbers."
        raise unmissable(UnstageableError(explain(summary, "It exists only in the run.", "do that outside.")))

    __reduce_ex__ = __format__ = __str__ = __eq__ = __hash__ = _refuse


class GivenGenerator(StagedGenerator, Composite):
    """One that is older than the call, and so outlasts it. Outside a trace it turns back into the real one."""

    def _decompose(self) -> tuple[Hashable, list[Tensor]]:
        return self._python_type, [self._address]

    def _recompose(self, tensors: Sequence[Tensor]) -> Any:
        (address,) = tensors
        return object_at(address._array) if isinstance(address, EagerTensor) else type(self)(address)

    def _skeleton(self) -> Composite:
        return object.__new__(type(self))


@functools.cache
def _class_for(base: type, kind: type) -> Any:
    """It has the real class's attributes, so that `hasattr` is right. `call` knows what to do with the methods."""

    def attribute(name: str) -> Any:
        def method(self: StagedGenerator, *args: Any, **kwargs: Any) -> None:
            self._refuse()

        method.__name__ = name
        return method if callable(getattr(kind, name)) else property(method)

    public = {name: attribute(name) for name in dir(kind) if not name.startswith("_")}
    return type(kind.__name__, (base,), {"_python_type": kind, "__module__": __name__, **public})


def is_generator(value: Any) -> bool:
    """Whether it is a real Generator or RandomState. A subclass might draw in its own way."""
    kind = type(value)
    return kind.__name__ in ("Generator", "RandomState") and kind is getattr(np.random, kind.__name__)


def as_given(generator: Any) -> GivenGenerator:
    """The stand-in that takes a generator into a graph, or out to a host call."""
    return _class_for(GivenGenerator, kind_of(generator))(address(generator))


def made(kind: type, address: Tensor) -> StagedGenerator:
    return _class_for(StagedGenerator, kind)(address)


def kind_of(generator: Any) -> type:
    """The class of a generator, or of what a stand-in stands for."""
    return generator._python_type if isinstance(generator, StagedGenerator) else type(generator)


def address(generator: Any) -> Tensor:
    """A real generator's is an outside tensor, and so an input: as a constant, it would defeat the cache of code."""
    if isinstance(generator, StagedGenerator):
        return generator._address
    captured = (tensor for tensor, _ in state.trace.captured.values()) if state.trace else ()
    known = (tensor for tensor in captured if is_address_of(tensor._array, generator))
    return next(known, EagerTensor(address_of(generator)))
