"""NumPy's random generators in a trace, and the two ways to draw from one: in C, or by a host call of its method.

The state stays in NumPy's own object, which a graph knows by its address. So it is right however a run ends.
"""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.numpy import sizes
from autograph.numpy.operands import tensor
from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.runtime.foreign import ForeignFunction, NumberFunction, object_at
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.random_generators import StagedGenerator, address, as_given, kind_of, made
from autograph.tracing.staging.packing import pack
from autograph.tracing.tensor import Tensor


def is_legacy(generator: Any) -> bool:
    return kind_of(generator) is np.random.RandomState


class _Layout(NamedTuple):
    """Offsets in a generator."""

    bit_generator: int  # Its copy of the bit generator's C interface.
    gaussian: int  # In a RandomState, a pointer to that, followed by the cached Gaussian.
    lock: int


@functools.cache
def _layout(kind: type) -> _Layout | None:
    """NumPy does not publish it, so it is read off an instance. None if that holds a surprise."""
    source = np.random.PCG64(0)
    model = kind(source)
    words = np.frombuffer(ctypes.string_at(id(model), kind.__basicsize__), np.int64)
    interface = np.frombuffer(ctypes.string_at(source.ctypes.bit_generator, 32), np.int64).tolist()
    try:
        start, lock = (words.tolist().index(word) for word in (interface[0], id(source.lock)))
        gaussian = words.tolist().index(id(model) + 8 * start) if kind is np.random.RandomState else 0
    except ValueError:
        return None
    if gaussian:
        model.standard_normal()
        flag, cached = np.frombuffer(ctypes.string_at(id(model) + 8 * gaussian + 8, 16), "i4, i4, f8")[0].item()[::2]
        if (flag, cached) != (1, model.standard_normal()):
            return None
    return _Layout(8 * start, 8 * gaussian, 8 * lock) if words[start : start + 4].tolist() == interface else None


@functools.cache
def _exported(name: str) -> int | None:
    """The address of one of NumPy's C distributions."""
    function = getattr(ctypes.CDLL(np.random._generator.__file__), name, None)
    return function and ctypes.cast(function, ctypes.c_void_p).value


@functools.cache
def rounds_each_step() -> bool:
    """Whether NumPy was compiled without fusing `a + b * c`, as it is for x86. Only then can we do its arithmetic."""
    first, second = np.random.RandomState(0), np.random.RandomState(0)
    return bool((first.uniform(0.1, 0.8, 64) == 0.1 + (0.8 - 0.1) * second.random(64)).all())


def draw(
    generator: Any,
    name: str,
    definition: Callable[..., Any],
    dtype: DType,
    shape: Sequence[sizes.Size],
    *arguments: Any,
    count_at: int | None = None,
) -> Tensor:
    """Draw by a C function: NumPy's if the name starts with `random_`, or else ours. See `ForeignFunction`.

    The arguments must be valid. With a NumPy in which the function or the state cannot be found, it is a host call.
    """
    layout, is_numpys = _layout(kind_of(generator)), name.startswith("random_")
    name = f"legacy_{name}" if is_legacy(generator) and not is_numpys else name
    code, is_gaussian = _exported(name) if is_numpys else None, name == "legacy_normal"
    state, lock = (layout.gaussian if is_gaussian else layout.bit_generator, layout.lock) if layout else (0, 0)
    function = ForeignFunction(definition, name, code, state, lock, count_at)
    is_found = layout is not None and (code or not is_numpys) and (not is_gaussian or rounds_each_step())
    operands = [address(generator), arrays.integers(list(shape)), *map(tensor, arguments)]
    attrs = {"types": (type_of(dtype, shape),), "label": f"numpy.random.{re.sub('^(random|legacy)_|_fill', '', name)}"}
    return apply(ops.callback, *operands, function=function if is_found else function.__call__, **attrs)[0]


def type_of(dtype: DType, shape: Sequence[sizes.Size]) -> Type:
    return Type(dtype, tuple(None if isinstance(size, Tensor) else size for size in shape))


def on_host(generator: Any, method: str, result: Type | None, /, *args: Any, **kwargs: Any) -> Any:
    """Have the run call one of a generator's methods, which gives a result of that type, or none."""

    def call(receiver: np.ndarray, *args: Any, **kwargs: Any) -> list[Any]:
        value = getattr(object_at(receiver), method)(*args, **kwargs)
        return [] if result is None else [np.asarray(value, result.dtype.dtype)]

    results = host_call(method, call, () if result is None else (result,), address(generator), *args, **kwargs)
    return results[0] if results else None


def one_on_host(generator: Any, method: str, dtype: DType, *parameters: Tensor) -> Tensor:
    """`on_host` for one number from int64 and float64 scalars. It costs about what the call does in Python."""
    unbound = getattr(kind_of(generator), method)
    function = NumberFunction(lambda receiver, *numbers: unbound(object_at(receiver), *numbers))
    attrs = {"function": function, "types": (Type(dtype, ()),), "label": f"numpy.random.{method}"}
    return apply(ops.callback, address(generator), *parameters, **attrs)[0]


def make(kind: type, maker: Callable[..., Any], *args: Any, **kwargs: Any) -> StagedGenerator:
    """Have the run make a generator. The second result is what keeps it alive, until the run ends or makes the next."""

    def call(*args: Any, **kwargs: Any) -> list[Any]:
        holder = np.empty((), object)
        holder[()] = generator = maker(*args, **kwargs)
        return [np.int64(id(generator)), holder]

    types = Type(dtypes.int64, ()), Type(dtypes.string, ())
    return made(kind, host_call(maker.__name__, call, types, *args, **kwargs)[0])


def host_call(name: str, function: Callable[..., Any], types: Sequence[Type], /, *args: Any, **kwargs: Any) -> Any:
    """Have the run call a function with these arguments, whose tensors are then arrays."""
    args, kwargs = tuple(map(_for_the_run, args)), {key: _for_the_run(value) for key, value in kwargs.items()}
    tensors, spec = pack((args, kwargs), read_variables=True)

    def run(*given: np.ndarray) -> list[Any]:
        args, kwargs = spec.from_arrays(given)
        return function(*map(_for_numpy, args), **{key: _for_numpy(value) for key, value in kwargs.items()})

    return apply(ops.callback, *tensors, function=run, types=tuple(types), label=f"numpy.random.{name}")


def _for_the_run(value: Any) -> Any:
    """A generator that the run has made is alive during the call, so there it can pass for one that was given."""
    return as_given(value) if isinstance(value, StagedGenerator) else value


def _for_numpy(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_for_numpy, value))
    return value.numpy() if isinstance(value, Tensor) else value
