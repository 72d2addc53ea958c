"""Streams of random bits. Element `i` of a draw is a hash of a key and of a counter plus `i`, on every back end."""

from __future__ import annotations

import functools
import operator
import os
from typing import Any, Self

import numpy as np

from autograph.api import distributions
from autograph.api.distributions import Source, mix
from autograph.runtime import dtypes, placement
from autograph.runtime.dtypes import int64, uint64
from autograph.tracing import arrays, context
from autograph.tracing.arrays import cast
from autograph.tracing.operands import holds_tensors, static
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.variable import Variable


def positions_in(shape: Any) -> Tensor:
    """The uint64 position of each element of a shape."""
    model = arrays.zeros(shape, dtypes.bool)  # Unlike a reshape, this refuses a size of -1.
    if model._shape == ():
        return arrays.zero(uint64)
    return arrays.reshape(cast(arrays.arange(arrays.size(model)), uint64), arrays.shape(model))


def _key(seed: Any) -> Tensor:
    """A uint64 scalar for an integer of any size, or for a sequence of integers."""
    if isinstance(seed, TensorLike) or holds_tensors(seed):
        words: Any = arrays.reshape(arrays.integers(seed, "seeds"), [-1])
    else:
        numbers = [operator.index(number) for number in np.ravel(np.array(seed, object))]
        words = [(number >> shift) % 2**64 for number in numbers for shift in range(0, number.bit_length() or 1, 64)]
    return functools.reduce(mix, words, arrays.zero(uint64))


def _entropy() -> int:
    return int.from_bytes(os.urandom(8))


class Generator:
    """A stream of random numbers. Its state is a Variable, so a decorated function draws afresh on each call."""

    def __init__(self, copy_from: Generator | None = None, state: Any = None, alg: Any = None) -> None:
        if (copy_from is None) == (state is None):
            raise ValueError("give a Generator either `copy_from` or `state`, or make it with Generator.from_seed")
        initial = arrays.ensure_shape(cast(state if copy_from is None else copy_from.state, int64), [3])
        self._state = Variable(initial, trainable=False, name="StateVar")
        self._state._cell.is_stream = True

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> Self:
        """The generator for an integer, or for a sequence of integers."""
        return cls(state=[0, 0, _key(seed)])

    @classmethod
    def from_state(cls, state: Any, alg: Any = None) -> Self:
        """A generator that goes on from the `state` of another."""
        return cls(state=state)

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Self:
        """A generator that the operating system seeds."""
        return cls.from_seed(_entropy())

    @property
    def state(self) -> Variable:
        """Three int64 numbers, as in TensorFlow's checkpoints: the count of elements drawn, a spare, and the key."""
        return self._state

    def reset(self, state: Any) -> None:
        """Go on from a `state` that was read earlier."""
        self._state.assign(cast(state, int64))

    def reset_from_seed(self, seed: Any) -> None:
        """Start again, as `from_seed` would."""
        self.reset([0, 0, _key(seed)])

    def _bits(self, shape: Any) -> Tensor:
        positions = positions_in(shape)
        with placement.at_once(), self._state._cell.lock:
            counter, spare, key = self._state.read_value()
            self._state.assign([counter + arrays.size(positions), spare, key])
        return mix(key, cast(counter, uint64) + positions)

    def uniform(
        self, shape: Any, minval: Any = 0, maxval: Any = None, dtype: Any = dtypes.float32, name: str | None = None
    ) -> Tensor:
        """Like `random.uniform`."""
        return distributions.uniform(self._bits, shape, minval, maxval, dtype)

    def uniform_full_int(self, shape: Any, dtype: Any = uint64, name: str | None = None) -> Tensor:
        """Integers from the whole range of a dtype."""
        return self.uniform(shape, None, None, dtype)

    def normal(
        self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = dtypes.float32, name: str | None = None
    ) -> Tensor:
        """Like `random.normal`."""
        return distributions.normal(self._bits, shape, mean, stddev, dtype)

    def truncated_normal(
        self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = dtypes.float32, name: str | None = None
    ) -> Tensor:
        """Like `random.truncated_normal`."""
        return distributions.truncated_normal(self._bits, shape, mean, stddev, dtype)

    def make_seeds(self, count: Any = 1) -> Tensor:
        """A tensor of shape `[2, count]`, whose columns are seeds for the stateless functions."""
        return self.uniform_full_int([2, count], int64)

    def split(self, count: int = 1) -> list[Self]:
        """New generators that are independent of each other and of this one."""
        return [type(self)(state=[0, 0, key]) for key in self._bits([static(count, "count")])]


class _Streams:
    """The state behind the functions that take no generator. It is all in Variables, so traces see `set_seed`."""

    def __init__(self) -> None:
        with context.running(None):
            self.unseeded = Generator.from_non_deterministic_state()
            self.public = Generator.from_non_deterministic_state()
            # How often the seed was set, and its key.
            self.seeding = Variable([0, 0], False, dtype=int64, name="global_seed")
        self.progress: dict[int, Variable] = {}  # By an op's seed: the seeding that it last drew under, and how much.

    def source(self, seed: int | None) -> Source:
        return self.unseeded._bits if seed is None else functools.partial(self._seeded_bits, static(seed, "seed"))

    def progress_of(self, seed: int) -> Variable:
        if seed not in self.progress:
            with context.running(None):
                self.progress.setdefault(seed, Variable([0, 0], False, dtype=int64, name="op_seed"))
            self.progress[seed]._cell.is_stream = True
        return self.progress[seed]

    def _seeded_bits(self, seed: int, shape: Any) -> Tensor:
        progress, positions = self.progress_of(seed), positions_in(shape)
        times_set, key = self.seeding.read_value()
        with placement.at_once(), progress._cell.lock:
            drawn_under, counter = progress.read_value()
            counter = arrays.select(drawn_under == times_set, counter, 0)
            progress.assign([times_set, counter + arrays.size(positions)])
        return mix(mix(key, _key(seed)), cast(counter, uint64) + positions)


streams = _Streams()


def set_seed(seed: Any) -> None:
    """Restart the functions that take no generator, in functions already traced too. None makes them unpredictable."""
    key = _key(_entropy() if seed is None else seed)
    streams.unseeded.reset([0, 0, ~key])  # Not the stream of `Generator.from_seed(seed)`.
    streams.seeding.assign([streams.seeding.read_value()[0] + 1, 0 if seed is None else cast(key, int64)])


def get_global_generator() -> Generator:
    """A Generator that the whole process shares. As in TensorFlow, `set_seed` does not touch it."""
    return streams.public
