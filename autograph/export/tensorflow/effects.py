"""The translations of TensorFlow's ops that have effects: Variables, random numbers, assertions and printing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import autograph as tf
from autograph.api import distributions, random
from autograph.api.distributions import Source, mix
from autograph.api.generators import positions_in
from autograph.runtime import ops
from autograph.runtime.dtypes import int32, int64, uint64
from autograph.tracing import arrays, messages
from autograph.tracing.dispatch import apply, static_value
from autograph.tracing.tensor import Tensor
from autograph.tracing.variable import Variable

_SKIPPED_PER_SAMPLE = 256  # How far a Generator's counter moves for each element that it draws.


class _Formatted(NamedTuple):
    """What StringFormat gives. There is no op for it here, so it can only be printed."""

    template: messages.Template
    tensors: tuple[Tensor, ...]


def _format(*tensors: Tensor, template: str = "%s", placeholder: str = "%s", summarize: int = 3) -> _Formatted:
    return _Formatted(messages.parse(template, placeholder, len(tensors), "summary", str(summarize)), tensors)


def _print(text: Tensor | _Formatted, *, output_stream: str = "stderr", end: str = "\n") -> None:
    template, tensors = text if isinstance(text, _Formatted) else _format(text)
    if output_stream.startswith("file:"):
        raise ValueError("a loaded model may not write files")
    line = messages.Line((*template, end), "stdout" if output_stream == "stdout" else "stderr")
    apply(ops.callback, *tensors, function=line, types=(), label="print")


def _assert(holds: Tensor, *data: Any, summarize: int = 3) -> None:
    def shown(item: Any) -> list[Any]:
        if isinstance(item, _Formatted):
            return [part if isinstance(part, str) else item.tensors[part.operand] for part in item.template]
        known = static_value(item) if item.dtype is tf.string and item._shape == () else None
        return [item if known is None else known.item().decode(errors="replace")]

    tf.debugging.Assert(holds, [part for item in data for part in shown(item)], summarize)


def _assign(variable: Variable, value: Tensor) -> None:
    variable.assign(value)


def _scatter(combine: str) -> Callable[..., Any]:
    return lambda variable, indices, updates: variable._scatter([indices], updates, combine)


def _read_and_skip(state: Variable, algorithm: Tensor, count: Tensor) -> Tensor:
    before = state.read_value()
    state.assign(before.at[0].add(tf.cast(count, int64) * _SKIPPED_PER_SAMPLE))
    return tf.pad(before, [[0, 3 - len(before)]])


def _keyed(key: Tensor, counter: Tensor) -> Source:
    return lambda shape: mix(mix(key[0], counter[-1]), counter[0] + positions_in(shape))


def _key_and_counter(seed: Tensor) -> dict[str, Tensor]:
    return {"key": mix(seed[0], seed[1])[None], "counter": tf.zeros([2], uint64), "alg": tf.constant(1)}


def _seeded(draw: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For an op that has its seeds in attrs, where 0 means none. `draw` takes the operands, a dtype and a seed."""

    def translate(*operands: Tensor, seed2: int = 0, dtype: Any = None, output_dtype: Any = int64) -> Tensor:
        return draw(*operands, dtype or output_dtype, seed2 or None)

    return translate


TRANSLATIONS: dict[str, Callable[..., Any]] = {
    "ReadVariableOp": lambda variable: variable.read_value(),
    "VariableShape": lambda variable, *, out_type=int32: tf.shape(variable, out_type),
    "VarIsInitializedOp": lambda variable: tf.constant(True),
    "AssignVariableOp": _assign,
    "AssignAddVariableOp": lambda variable, delta: variable.assign_add(delta),
    "AssignSubVariableOp": lambda variable, delta: variable.assign_sub(delta),
    "ResourceGather": lambda variable, indices, *, batch_dims=0: tf.gather(
        variable, indices, axis=batch_dims, batch_dims=batch_dims
    ),
    "ResourceGatherNd": lambda variable, indices: tf.gather_nd(variable, indices),
    "ResourceScatterUpdate": _scatter("set"),
    "ResourceScatterAdd": _scatter("add"),
    "ResourceScatterSub": _scatter("subtract"),
    "ResourceScatterMul": _scatter("multiply"),
    "ResourceScatterMin": _scatter("min"),
    "ResourceScatterMax": _scatter("max"),
    "ResourceScatterNdUpdate": lambda variable, indices, updates: variable.scatter_nd_update(indices, updates),
    "ResourceScatterNdAdd": lambda variable, indices, updates: variable.scatter_nd_add(indices, updates),
    "ResourceScatterNdSub": lambda variable, indices, updates: variable.scatter_nd_sub(indices, updates),
    "Assert": _assert,
    "CheckNumerics": lambda x, *, message: tf.debugging.check_numerics(x, message),
    "StringFormat": _format,
    "PrintV2": _print,
    "RandomUniform": _seeded(lambda shape, dtype, seed: random.uniform(shape, dtype=dtype, seed=seed)),
    "RandomUniformInt": _seeded(lambda shape, low, high, _, seed: random.uniform(shape, low, high, low.dtype, seed)),
    "RandomStandardNormal": _seeded(lambda shape, dtype, seed: random.normal(shape, dtype=dtype, seed=seed)),
    "TruncatedNormal": _seeded(lambda shape, dtype, seed: random.truncated_normal(shape, dtype=dtype, seed=seed)),
    "RandomGamma": _seeded(lambda shape, alpha, _, seed: random.gamma(shape, alpha, dtype=alpha.dtype, seed=seed)),
    "RandomPoissonV2": _seeded(random.poisson),
    "Multinomial": _seeded(random.categorical),
    "RandomShuffle": _seeded(lambda x, _, seed: random.shuffle(x, seed)),
    "RngReadAndSkip": _read_and_skip,
    "StatelessRandomGetKeyCounter": _key_and_counter,
    "StatelessRandomGetKeyCounterAlg": _key_and_counter,
    "StatelessRandomGetAlg": lambda: tf.constant(1),
    "StatelessRandomUniformV2": lambda shape, key, counter, _, *, dtype=tf.float32: distributions.uniform(
        _keyed(key, counter), shape, 0, None, dtype
    ),
    "StatelessRandomUniformIntV2": lambda shape, key, counter, _, low, high: distributions.uniform(
        _keyed(key, counter), shape, low, high, low.dtype
    ),
    "StatelessRandomUniformFullIntV2": lambda shape, key, counter, _, *, dtype=uint64: arrays.cast(
        _keyed(key, counter)(shape), dtype
    ),
    "StatelessRandomNormalV2": lambda shape, key, counter, _, *, dtype=tf.float32: distributions.normal(
        _keyed(key, counter), shape, 0.0, 1.0, dtype
    ),
    "StatelessTruncatedNormalV2": lambda shape, key, counter, _, *, dtype=tf.float32: distributions.truncated_normal(
        _keyed(key, counter), shape, 0.0, 1.0, dtype
    ),
    "StatelessMultinomial": lambda logits, count, seed, *, output_dtype=int64: random.stateless_categorical(
        logits, count, seed, output_dtype
    ),
}
