"""The methods of `Generator` and `RandomState`, with NumPy's own stream. `np.random.f` is a method of a RandomState.

A function here takes the generator first. Its parameters are checked before anything is drawn, as NumPy's are.
"""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, RandomState

from autograph.numpy import sizes
from autograph.numpy.errors import refuse, require
from autograph.numpy.generators import draw, is_legacy, on_host, one_on_host, rounds_each_step, type_of
from autograph.numpy.operands import cast, operand, tensor
from autograph.numpy.promotion import as_dtype
from autograph.numpy.registry import implements
from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply, static_value
from autograph.tracing.gradients.custom import custom_gradient
from autograph.tracing.tensor import Tensor
from autograph.tracing.weak import weak

_FLOAT, _INT = dtypes.float64, dtypes.int64


def shape_for(size: Any, *parameters: Tensor) -> list[sizes.Size]:
    """The shape of a draw: `size`, to which the parameters must broadcast, or else their own."""
    shapes = [sizes.shape_of(x) for x in parameters]
    if size is None:
        return sizes.broadcast_shapes(*shapes)
    shape = sizes.as_shape(size)
    for each in shape:
        require(each >= 0, ValueError, "negative dimensions are not allowed")
    for own in shapes:
        message = "shape mismatch: the parameters cannot be broadcast to the size"
        require(len(own) <= len(shape), ValueError, message)
        for a, b in zip(reversed(own), reversed(shape)):
            require(a is b or (a == b) | (a == 1), ValueError, message)
    return shape


def as_result(x: Tensor, size: Any) -> Tensor:
    """With no size, NumPy gives one draw as a Python number."""
    return weak(x) if size is None and not sizes.rank(x) else x


def require_all(holds: Tensor, message: str, kind: type[Exception] = ValueError) -> None:
    require(arrays.reduce(ops.reduce_all, holds) if sizes.rank(holds) else holds, kind, message)


def parameter(value: Any, dtype: DType = _FLOAT) -> Tensor:
    x = tensor(value)
    if not np.can_cast(x.dtype.dtype, dtype.dtype):
        refuse(f"A distribution's parameter of dtype {x.dtype.name}")
    return cast(x, dtype)


# The values that a parameter may take. NaN passes the first two.


def _not_negative(x: Tensor, name: str) -> None:
    require_all((apply(ops.bitcast, x, dtype=_INT) >= 0) | (x != x), f"{name} < 0")


def _positive(x: Tensor, name: str) -> None:
    require_all(~(x <= 0), f"{name} <= 0")


def _rate(x: Tensor, name: str) -> None:
    require_all(x >= 0, f"{name} < 0 or {name} is NaN")
    require_all(x <= Generator._poisson_lam_max, f"{name} value too large")  # type: ignore[attr-defined]


def _chance(x: Tensor, name: str) -> None:
    require_all((x > 0) & (x <= 1), f"{name} <= 0, {name} > 1 or {name} is NaN")


# Uniform, normal and exponential draws. They are scaled by our own ops, so they have gradients.


def _standard(generator: Any, method: str, name: str, size: Any, dtype: DType, /, **options: Any) -> Tensor:
    """A draw with no parameters, by the C function for one float64, which may have a form for float32."""
    if dtype is not _FLOAT and dtype is not dtypes.float32:
        raise TypeError(f"Unsupported dtype {dtype.dtype!r} for {method}")
    shape = shape_for(size)
    if dtype is not _FLOAT:
        options["dtype"], name = np.float32, "random_standard_uniform" if name == "uniform" else name
    fills = "method" in options or (name == "uniform" and bool(shape) and not is_legacy(generator))

    def definition(receiver: Any, shape: Any) -> Any:
        return getattr(receiver, method)(shape, **options)

    name += "_fill" * fills + "_f" * (dtype is not _FLOAT)
    return as_result(draw(generator, name, definition, dtype, shape, count_at=0 if fills else None), size)


@implements(Generator.random, gives_arrays=True)
def random(generator: Any, size: Any = None, dtype: Any = np.float64) -> Tensor:
    return _standard(generator, "random", "uniform", size, as_dtype(dtype))


@implements(RandomState.random, RandomState.random_sample, gives_arrays=True)
def random_sample(generator: Any, size: Any = None) -> Tensor:
    return random(generator, size)


@implements(RandomState.rand)
def rand(generator: Any, *shape: Any) -> Tensor:
    return random(generator, shape or None)


@implements(Generator.standard_normal, gives_arrays=True)
def standard_normal(generator: Any, size: Any = None, dtype: Any = np.float64) -> Tensor:
    name = "normal" if is_legacy(generator) else "random_standard_normal"
    return _standard(generator, "standard_normal", name, size, as_dtype(dtype))


@implements(RandomState.standard_normal, gives_arrays=True)
def legacy_standard_normal(generator: Any, size: Any = None) -> Tensor:
    return standard_normal(generator, size)


@implements(RandomState.randn)
def randn(generator: Any, *shape: Any) -> Tensor:
    return standard_normal(generator, shape or None)


@implements(Generator.standard_exponential, gives_arrays=True)
def standard_exponential(generator: Any, size: Any = None, dtype: Any = np.float64, method: str = "zig") -> Tensor:
    name = "exponential" if is_legacy(generator) else "random_standard_exponential"
    if method == "zig":
        return _standard(generator, "standard_exponential", name, size, as_dtype(dtype))
    return _standard(generator, "standard_exponential", f"{name}_inv", size, as_dtype(dtype), method=method)


@implements(RandomState.standard_exponential, gives_arrays=True)
def legacy_standard_exponential(generator: Any, size: Any = None) -> Tensor:
    return standard_exponential(generator, size)


@implements(Generator.uniform, RandomState.uniform, gives_arrays=True)
def uniform(generator: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Tensor:
    low, high = parameter(low), parameter(high)
    if not rounds_each_step():
        return _by_host(generator, "uniform", _FLOAT, size, low, high)
    sizes.broadcast_shapes(sizes.shape_of(low), sizes.shape_of(high))
    width = high - low
    require_all(abs(width) < math.inf, "Range exceeds valid bounds", OverflowError)
    if not is_legacy(generator):
        _not_negative(width, "high - low")
    return as_result(low + width * random(generator, shape_for(size, width)), size)


@implements(Generator.normal, RandomState.normal, gives_arrays=True)
def normal(generator: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
    loc, scale = parameter(loc), parameter(scale)
    if not rounds_each_step():
        return _by_host(generator, "normal", _FLOAT, size, loc, scale)
    _not_negative(scale, "scale")
    return as_result(loc + scale * standard_normal(generator, shape_for(size, loc, scale)), size)


@implements(Generator.exponential, RandomState.exponential, gives_arrays=True)
def exponential(generator: Any, scale: Any = 1.0, size: Any = None) -> Tensor:
    _not_negative(scale := parameter(scale), "scale")
    return as_result(scale * standard_exponential(generator, shape_for(size, scale)), size)


# Integers.


@implements(Generator.integers)
def integers(
    generator: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
) -> Tensor:
    method, options = ("randint", {}) if is_legacy(generator) else ("integers", {"endpoint": bool(endpoint)})
    example = getattr(RandomState(0) if is_legacy(generator) else np.random.default_rng(0), method)(1, dtype=dtype)
    kind = as_dtype(np.asarray(example).dtype)
    low, high = (0, operand(low)) if high is None else (operand(low), operand(high))
    shape = shape_for(size, *[x for x in (low, high) if isinstance(x, Tensor)])
    if size is not None and not shape:
        refuse("A draw of integers with `size=()`")
    bounds = _as_bounds(low, high)
    if bounds is None:
        result = on_host(generator, method, type_of(kind, shape), low, high, size, dtype, **options)
    else:
        result = _between(generator, bounds[0], bounds[1], bool(endpoint), shape, kind)
    if shape or isinstance(example, np.generic):
        return result
    return weak(result, max(low.bit_length(), high.bit_length()) if type(low) is type(high) is int else None)


@implements(RandomState.randint)
def randint(generator: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Tensor:
    return integers(generator, low, high, size, dtype)


def _as_bounds(*bounds: Any) -> Sequence[sizes.Size] | None:
    """Python ints or int64 scalars, if the bounds can be had as those."""
    if all(type(x) is int for x in bounds):
        return bounds

    def fits(x: Any) -> bool:
        if isinstance(x, Tensor):
            return not sizes.rank(x) and x.dtype.is_integer and x.dtype is not dtypes.uint64
        return type(x) is int and _INT.min <= x <= _INT.max

    return [tensor(x, _INT) if isinstance(x, Tensor) else x for x in bounds] if all(map(fits, bounds)) else None


def _between(generator: Any, low: Any, high: Any, endpoint: bool, shape: Sequence[sizes.Size], dtype: DType) -> Tensor:
    least, greatest = (0, 1) if dtype.is_bool else (dtype.min, dtype.max)
    is_empty, limit = functools.reduce(operator.or_, [size == 0 for size in shape], False), greatest + (not endpoint)
    if not isinstance(low, Tensor) or least > _INT.min:
        require(is_empty | (low >= least), ValueError, f"low is out of bounds for {dtype.name}")
    if not isinstance(high, Tensor) or limit < _INT.max:
        require(is_empty | (high <= limit), ValueError, f"high is out of bounds for {dtype.name}")
    require(is_empty | (low <= high if endpoint else low < high), ValueError, f"low {'>' if endpoint else '>='} high")
    low, high = (cast(x, dtypes.uint64) if isinstance(x, Tensor) else tensor(np.uint64(x % 2**64)) for x in (low, high))
    most, legacy = high - low - int(not endpoint), is_legacy(generator)
    narrow = dtype if dtype.is_bool else as_dtype(f"u{dtype.size}") if dtype.size < 4 else dtypes.uint64

    def definition(receiver: Any, shape: Any, *arguments: np.ndarray) -> Any:
        count = int(arguments[len(arguments) // 2]) + 1
        return (receiver.randint if legacy else receiver.integers)(0, count, shape, narrow.dtype)

    if narrow is dtypes.uint64 and shape and not legacy:
        steps = draw(generator, "integers_fill", definition, narrow, shape, most, count_at=0)
    elif narrow is dtypes.uint64:
        steps = draw(generator, "integers", definition, narrow, shape, most)
    else:  # Several of these come from each 32 bits.
        name = f"random_bounded_{narrow.name}_fill"
        steps = draw(generator, name, definition, narrow, shape, 0, most, legacy, count_at=2)
    return cast(low + cast(steps, dtypes.uint64), dtype)


# The other distributions of one number.


class _Parameter(NamedTuple):
    name: str
    check: Callable[[Tensor, str], None] | None = None
    default: Any = inspect.Parameter.empty


_LOCATED = _Parameter("loc", None, 0.0), _Parameter("scale", _not_negative, 1.0)
_DEGREES = _Parameter("dfnum", _positive), _Parameter("dfden", _positive)
# A Generator draws these by the C function of the same name.
_IN_C = {
    "beta": [_Parameter("a", _positive), _Parameter("b", _positive)],
    "chisquare": [_Parameter("df", _positive)],
    "f": _DEGREES,
    "gamma": [_Parameter("shape", _not_negative), _LOCATED[1]],
    "geometric": [_Parameter("p", _chance)],
    "gumbel": _LOCATED,
    "laplace": _LOCATED,
    "logistic": _LOCATED,
    "lognormal": [_Parameter("mean", None, 0.0), _Parameter("sigma", _not_negative, 1.0)],
    "pareto": [_Parameter("a", _positive)],
    "poisson": [_Parameter("lam", _rate, 1.0)],
    "power": [_Parameter("a", _positive)],
    "rayleigh": _LOCATED[1:],
    "standard_cauchy": [],
    "standard_t": [_Parameter("df", _positive)],
    "wald": [_Parameter("mean", _positive), _Parameter("scale", _positive)],
    "weibull": [_Parameter("a", _not_negative)],
}
_THE_SAME_IN_LEGACY = ("gumbel", "laplace", "logistic", "poisson")
_ON_HOST = {
    "binomial": "n p",
    "hypergeometric": "ngood nbad nsample",
    "logseries": "p",
    "negative_binomial": "n p",
    "noncentral_chisquare": "df nonc",
    "noncentral_f": "dfnum dfden nonc",
    "triangular": "left mode right",
    "vonmises": "mu kappa",
    "zipf": "a",
}
_DISCRETE = ("binomial", "geometric", "hypergeometric", "logseries", "negative_binomial", "poisson", "zipf")


def _define(method: str, parameters: Sequence[_Parameter]) -> None:
    named = [(each.name, each.default) for each in (*parameters, _Parameter("size", default=None))]
    kind, dtype = inspect.Parameter.POSITIONAL_OR_KEYWORD, _INT if method in _DISCRETE else _FLOAT
    signature = inspect.Signature([inspect.Parameter(name, kind, default=default) for name, default in named])

    def definition(receiver: Any, shape: Any, *arguments: np.ndarray) -> Any:
        return getattr(receiver, method)(*arguments, shape)

    @implements(getattr(Generator, method), getattr(RandomState, method), gives_arrays=True)
    def distribution(generator: Any, /, *args: Any, **kwargs: Any) -> Tensor:
        (bound := signature.bind(*args, **kwargs)).apply_defaults()
        *values, size = bound.args
        if method not in (_THE_SAME_IN_LEGACY if is_legacy(generator) else _IN_C):
            return _by_host(generator, method, dtype, size, *values)
        values = list(map(parameter, values))
        for (name, check, _), x in zip(parameters, values):
            if check is not None:
                check(x, name)
        shape = shape_for(size, *values)
        values = [sizes.broadcast_to(x, shape) if sizes.rank(x) else x for x in values]
        result = draw(generator, f"random_{method}", definition, dtype, shape, *values)
        return as_result(without_gradient(result, method, *values), size)


for _method, _parameters in _IN_C.items():
    _define(_method, _parameters)
for _method, _names in _ON_HOST.items():
    _define(_method, list(map(_Parameter, _names.split())))


@implements(Generator.standard_gamma, gives_arrays=True)
def standard_gamma(generator: Any, shape: Any, size: Any = None, dtype: Any = np.float64) -> Tensor:
    options = {} if (kind := as_dtype(dtype)) is _FLOAT else {"dtype": dtype}
    return _by_host(generator, "standard_gamma", kind, size, shape, **options)


@implements(RandomState.standard_gamma, gives_arrays=True)
def legacy_standard_gamma(generator: Any, shape: Any, size: Any = None) -> Tensor:
    return standard_gamma(generator, shape, size)


def _by_host(generator: Any, method: str, dtype: DType, size: Any, /, *parameters: Any, **options: Any) -> Tensor:
    tensors = list(map(tensor, parameters))
    if size is None and not options and all(x._shape == () and x.dtype in (_INT, _FLOAT) for x in tensors):
        result = one_on_host(generator, method, dtype, *tensors)
    else:
        result = on_host(generator, method, type_of(dtype, shape_for(size, *tensors)), *tensors, size, **options)
    return as_result(without_gradient(result, method, *tensors), size)


def without_gradient(result: Tensor, method: str, *parameters: Tensor) -> Tensor:
    """A continuous draw moves with its parameters, so asking for its gradient is an error, and does not give zero."""
    moving = [x for x in parameters if x.dtype.is_floating and static_value(x) is None]

    def gradient(upstream: Tensor) -> Tensor:
        raise NotImplementedError(f"A draw of `{method}` has no gradient for its parameters.")

    return custom_gradient(lambda *_: (result, gradient))(*moving) if moving and result.dtype.is_floating else result
