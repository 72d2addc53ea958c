"""The rest of `np.random`: choosing and shuffling, distributions of vectors, and making and seeding generators."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from autograph.numpy import generators, random, sizes
from autograph.numpy.errors import refuse, require
from autograph.numpy.generators import draw, on_host, type_of
from autograph.numpy.operands import tensor
from autograph.numpy.random import shape_for
from autograph.numpy.registry import implements
from autograph.runtime import dtypes, ops
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.random_generators import kind_of
from autograph.tracing.tensor import Tensor

# Items. Only their positions are drawn, so the items keep their gradients.


@implements(Generator.choice)
def choice(
    generator: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None, axis: Any = 0, shuffle: Any = True
) -> Tensor:
    items, shape = tensor(a), shape_for(size)
    if size is not None and not shape:
        refuse("A choice with `size=()`")
    if sizes.rank(items):
        count = sizes.size_of(items, axis := sizes.as_axis(axis, sizes.rank(items)))
    else:
        require(items.dtype.is_integer, ValueError, "a must be a sequence or an integer")
        count = sizes.as_size(items)
    require((count > 0) | (sizes.product(shape) == 0), ValueError, "a cannot be empty unless no samples are taken")
    if not replace:
        options = {} if shuffle else {"shuffle": False}
        positions = on_host(generator, "choice", type_of(dtypes.int64, shape), count, size, False, p, **options)
    elif p is None:
        positions = random.integers(generator, 0, count, size)
    else:
        positions = _weighted(generator, tensor(p), count, shape)
    return apply(ops.gather, items, positions, axis=axis) if sizes.rank(items) else random.as_result(positions, size)


@implements(RandomState.choice)
def legacy_choice(generator: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Tensor:
    require(sizes.rank(items := tensor(a)) <= 1, ValueError, "a must be 1-dimensional")
    return choice(generator, items, size, replace, p)


def _weighted(generator: Any, p: Tensor, count: sizes.Size, shape: list[sizes.Size]) -> Tensor:
    if not sizes.rank(p):
        refuse("A choice with a scalar `p`")
    require(sizes.rank(p) == 1, ValueError, "p must be 1-dimensional")
    tolerance = float(np.sqrt(np.finfo(p.dtype.dtype if p.dtype.is_floating else float).eps))
    p = apply(ops.stop_gradient, random.parameter(p))
    require(sizes.size_of(p, 0) == count, ValueError, "a and p must have same size")
    require(count > 0, ValueError, "probabilities do not sum to 1")
    totals = apply(ops.cumsum, p, axis=0)
    random.require_all(p >= 0, "probabilities are not non-negative")
    require(abs(totals[-1] - 1) <= tolerance, ValueError, "probabilities do not sum to 1")
    draws = sizes.ravel(random.random(generator, shape))
    return sizes.reshape(apply(ops.search_sorted, totals / totals[-1], draws, side="right"), shape)


def _order(generator: Any, count: sizes.Size) -> Tensor:
    def definition(receiver: Any, shape: Any) -> Any:
        return receiver.permutation(*shape)

    return draw(generator, "permutation", definition, dtypes.int64, [count], count_at=0)


@implements(Generator.shuffle, writes="x")
def shuffle(generator: Any, x: Any, axis: Any = 0) -> Tensor:
    if not isinstance(x, Tensor):
        refuse(f"Shuffling a {type(x).__name__}")
    require(sizes.rank(x) > 0, TypeError, "len() of unsized object")
    axis = sizes.as_axis(axis, sizes.rank(x))
    count = sizes.size_of(x, axis)
    if sizes.rank(x) > 1:  # NumPy draws nothing for an empty array.
        drawn = _order(generator, sizes.least(count, sizes.count_of(x)))
        return sizes.reshape(apply(ops.gather, x, drawn, axis=axis), sizes.shape_of(x))
    return apply(ops.gather, x, _order(generator, count), axis=axis)


@implements(RandomState.shuffle, writes="x")
def legacy_shuffle(generator: Any, x: Any) -> Tensor:
    return shuffle(generator, x)


@implements(Generator.permutation)
def permutation(generator: Any, x: Any, axis: Any = 0) -> Tensor:
    if not sizes.rank(x := tensor(x)):
        if not x.dtype.is_integer or x.dtype is dtypes.uint64:
            refuse(f"A permutation of a {x.dtype.name} scalar")
        return _order(generator, sizes.greatest(sizes.as_size(x), 0))
    axis = sizes.as_axis(axis, sizes.rank(x))
    return apply(ops.gather, x, _order(generator, sizes.size_of(x, axis)), axis=axis)


@implements(RandomState.permutation)
def legacy_permutation(generator: Any, x: Any) -> Tensor:
    return permutation(generator, x)


@implements(Generator.permuted)
def permuted(generator: Any, x: Any, *, axis: Any = None) -> Tensor:
    shape = sizes.shape_of(x := tensor(x))
    positions = sizes.reshape(arrays.arange(sizes.count_of(x)), shape)
    positions = on_host(generator, "permuted", type_of(dtypes.int64, shape), positions, axis=axis)
    return apply(ops.gather, sizes.ravel(x), positions, axis=0)


# Vectors.


def _vectors(generator: Any, method: str, dtype: Any, shape: Any, like: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
    """Draws that are each as long as the last axis of `like`."""
    if not sizes.rank(like):
        refuse(f"`{method}` with a scalar for a vector")
    result = on_host(generator, method, type_of(dtype, [*shape, sizes.size_of(like, -1)]), *args, **kwargs)
    return random.without_gradient(result, method, *[x for x in args if isinstance(x, Tensor)])


@implements(Generator.multinomial, RandomState.multinomial)
def multinomial(generator: Any, n: Any, pvals: Any, size: Any = None) -> Tensor:
    pvals, counts = tensor(pvals), sizes.shape_of(tensor(n))
    shape = sizes.broadcast_shapes(counts, sizes.shape_of(pvals)[:-1]) if size is None else shape_for(size)
    return _vectors(generator, "multinomial", dtypes.int64, shape, pvals, n, pvals, size)


@implements(Generator.dirichlet, RandomState.dirichlet)
def dirichlet(generator: Any, alpha: Any, size: Any = None) -> Tensor:
    return _vectors(generator, "dirichlet", dtypes.float64, shape_for(size), alpha := tensor(alpha), alpha, size)


@implements(Generator.multivariate_normal, RandomState.multivariate_normal)
def multivariate_normal(generator: Any, mean: Any, cov: Any, size: Any = None, *args: Any, **kwargs: Any) -> Tensor:
    given = tensor(mean), tensor(cov), size, *args
    return _vectors(generator, "multivariate_normal", dtypes.float64, shape_for(size), given[0], *given, **kwargs)


@implements(Generator.multivariate_hypergeometric)
def multivariate_hypergeometric(
    generator: Any, colors: Any, nsample: Any, size: Any = None, method: str = "marginals"
) -> Tensor:
    given = colors, nsample, size, method
    return _vectors(generator, "multivariate_hypergeometric", dtypes.int64, shape_for(size), tensor(colors), *given)


# Generators.


@implements(RandomState.seed)
def seed(generator: Any, seed: Any = None) -> None:
    on_host(generator, "seed", None, seed)


@implements(np.random.seed)
def seed_the_global_generator(seed: Any = None) -> None:
    generators.host_call("seed", lambda seed: np.random.seed(seed) or [], (), seed)


@implements(np.random.ranf, np.random.sample, gives_arrays=True)
def sample(size: Any = None) -> Tensor:
    return random.random(np.random.random.__self__, size)  # type: ignore[attr-defined]


@implements(np.random.default_rng)
def default_rng(seed: Any = None) -> Any:
    return seed if kind_of(seed) is Generator else generators.make(Generator, np.random.default_rng, seed)


for _name in ("Generator", "RandomState", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"):
    implements(_kind := getattr(np.random, _name))(functools.partial(generators.make, _kind, _kind))
