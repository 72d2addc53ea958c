"""Finding the library's function for a call of `np.random`'s. These have effects, so none is made while tracing."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.ndarray import calls
from autograph.ndarray.values import settled
from autograph.numpy import FUNCTIONS
from autograph.numpy.errors import refuse
from autograph.operators import swapping
from autograph.operators.library_use import library_use
from autograph.tracing.ndarrays.array import TracedArray
from autograph.tracing.random_generators import StagedGenerator, is_generator, kind_of

_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator)
_FILLING = {"random": 3, "standard_normal": 3, "standard_exponential": 4, "standard_gamma": 4}  # Where `out` comes.
_FUNCTIONS = {id(each) for each in FUNCTIONS if getattr(np.random, getattr(each, "__name__", ""), None) is each}


def stand_in(callee: Any) -> Callable[..., Any] | None:
    """What to call in place of a function of `np.random` or a generator's method, if the library has it."""
    if id(callee) in _FUNCTIONS:
        return functools.partial(_call, callee)
    owner = callee.__self__ if type(callee).__name__ in ("method", "builtin_function_or_method") else None
    if not (is_generator(owner) or isinstance(owner, StagedGenerator)):
        return None
    method = getattr(kind_of(owner), callee.__name__, None)
    return functools.partial(_call, method, owner) if method in FUNCTIONS else None


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    @settled
    def call(args: Any, kwargs: dict[str, Any]) -> Any:
        if any(isinstance(each, _GENERATORS) and library_use().is_made(each) for each in (*args, *kwargs.values())):
            refuse("A draw from a generator that a `tf.function` has made")
        if function.__name__ in _FILLING:
            args, kwargs = _sized_by_out(function, args, kwargs)
        if function.__name__ == "shuffle" and [*map(type, args[1:])] == [list] and not kwargs:
            return swapping.converted_copy(_shuffle_list)(*args)
        return calls.computed(function, FUNCTIONS[function], args, kwargs)

    return call(args, kwargs)


def _sized_by_out(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """NumPy fills `out` in the order of its memory, and takes the size from it."""
    if len(args) > _FILLING[function.__name__]:
        refuse("A draw with `out` by position")
    if (out := kwargs.get("out")) is None:
        return args, kwargs
    if type(out) is not TracedArray or out.flags.c_contiguous is not True:
        refuse("A draw with an `out` that may not be in C's order")
    return args, {"size": out.shape, **kwargs}


def _shuffle_list(generator: Any, items: list[Any]) -> None:
    items[:] = [items[position] for position in generator.permutation(len(items))]
