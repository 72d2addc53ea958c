"""The commonest of NumPy's distributions, written out so that a loop makes no call. They use its stream as it does."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from autograph.runtime.cpu.library.bit_generators import PCG_MULTIPLIER, U128, BitGenerator, Pcg64, Twister
from autograph.runtime.cpu.llvm.types import F64, I32, I64, POINTER, U32, U64, Type
from autograph.runtime.cpu.llvm.values import Field, Record, Value

_LAYERS = 256


class _Legacy(Record):
    """What a RandomState adds to its bit generator: the second of a pair of Gaussians."""

    bit_generator = Field(POINTER)
    has_gaussian = Field(I32)
    gaussian = Field(F64)


def uniform(source: BitGenerator) -> Value:
    return source.next(F64)


def inverted_exponential(source: BitGenerator) -> Value:
    return -_log(1.0 - uniform(source))


def polar_normal(legacy: _Legacy) -> Value:
    """Marsaglia's polar method."""
    function = legacy.address.function
    result = function.local(F64, legacy.gaussian)
    with function.if_(legacy.has_gaussian != 0):
        legacy.has_gaussian, legacy.gaussian = 0, 0.0
    with function.else_(), function.while_() as done:
        x, y = (2.0 * uniform(Twister(legacy.bit_generator)) - 1.0 for _ in range(2))
        radius = x * x + y * y
        with function.if_((radius < 1.0) & (radius != 0.0)):
            scale = function.intrinsic("sqrt", -2.0 * _log(radius) / radius)
            legacy.has_gaussian, legacy.gaussian, result.value = 1, scale * x, scale * y
            function.jump(done)
    return result.value


def _log(x: Value) -> Value:
    """The C library's, as NumPy's is. Ours may differ in the last bit."""
    return x.function.call("log", F64, x)


def masked(source: BitGenerator, most: Value) -> Value:
    """An integer from 0 to `most`, by rejecting those too large among the numbers of as many bits."""
    function, most = most.function, most.cast(U64)
    result = function.local(U64, 0)
    with function.if_(most != 0, likely=True):
        mask = function.constant(U64, -1) >> function.intrinsic("ctlz", most, True)
        with function.while_() as done:
            with function.if_(most < 1 << 32, likely=True):
                result.value = source.next(U32).cast(U64) & mask
            with function.else_():
                result.value = source.next(U64) & mask
            function.jump_if(result.value <= most, done, likely=True)
    return result.value


def multiplied(source: BitGenerator, most: Value) -> Value:
    """An integer from 0 to `most`, by Lemire's method (Fast Random Integer Generation in an Interval, 2019)."""
    function, most = most.function, most.cast(U64)
    result = function.local(U64, 0)

    def scale(narrow: Type, wide: Type) -> None:
        count = most.cast(wide) + 1
        with function.while_() as done:
            product = source.next(narrow).cast(wide) * count
            result.value, fraction = (product >> narrow.bits).cast(U64), product.cast(narrow)
            function.jump_if(fraction >= count.cast(narrow), done, likely=True)
            function.jump_if(fraction >= (-count.cast(narrow)) % count.cast(narrow), done)

    with function.if_(most - 1 < (1 << 32) - 1, likely=True):
        scale(U32, U64)
    with function.else_(), function.if_(most != 0):
        scale(U64, U128)
    return result.value


def permutation(source: BitGenerator, count: Value, result: Value) -> None:
    """The positions below `count`, after a Fisher-Yates shuffle."""
    with count.function.loop(0, count) as position:
        result.store(position, position)
    with count.function.loop(count - 1, 0, -1) as last:
        chosen = masked(source, last)
        first, second = result.load(I64, last), result.load(I64, chosen)
        result.store(second, last)
        result.store(first, chosen)


def filling(one: Callable[..., Value]) -> Callable[..., None]:
    """`fill(source, count, *arguments, result)`, from the way to draw one number."""

    def fill(source: Pcg64, count: Value, *arguments: Value) -> None:
        def each(source: Pcg64) -> None:
            with count.function.loop(0, count) as position:
                arguments[-1].store(one(source, *arguments[:-1]), position)

        with count.function.if_(source.is_as_expected()), source.in_registers() as local:
            each(local)
        with count.function.else_():
            each(source)

    return fill


@dataclasses.dataclass(frozen=True)
class _Ziggurat:
    """A method in which nearly every draw is some random bits times the width of a random layer.

    That case is written out. For any other, the bits are left unread, and NumPy's function starts again from them.
    """

    method: str
    layer_at: int  # The positions of the fields in 64 random bits.
    sign_at: int | None
    number_at: int
    number_bits: int

    def __call__(self, source: Pcg64) -> Value:
        function = source.address.function
        result, done = function.local(F64), function.block()
        with function.if_(source.is_as_expected(), likely=True):
            bits, advance = source.peek()
            number = (bits >> self.number_at & (1 << self.number_bits) - 1).cast(I64)
            table = function.address(function.module.data(_table(self)))
            row = table.at((bits >> self.layer_at & _LAYERS - 1) * 2, I64)
            with function.if_(number < row.load(I64, 1), likely=True):
                advance()
                size = (number.cast(F64) * row.load(F64)).bitcast(U64)
                result.value = (size if self.sign_at is None else size | bits >> self.sign_at << 63).bitcast(F64)
                function.jump(done)
        result.value = function.call(f"random_{self.method}", F64, source.address)
        function.start(done)
        return result.value


@functools.cache
def _table(ziggurat: _Ziggurat) -> bytes:
    """Each layer's width, and a bound on the numbers that it takes at once. They are found by asking NumPy."""
    source = np.random.PCG64(0)
    draw, state = getattr(np.random.Generator(source), ziggurat.method), source.state
    inverse = pow(PCG_MULTIPLIER, -1, 1 << 128)

    def drawn(layer: int, number: int) -> tuple[float, bool]:
        """What these bits give, and whether they were all that it took. A state below 2**64 is its own output."""
        bits = layer << ziggurat.layer_at | number << ziggurat.number_at
        state["state"] = {"state": (bits - 1) * inverse % (1 << 128), "inc": 1}
        source.state = state
        return draw(), source.state["state"]["state"] == bits

    widths, rows = [drawn(layer, 1)[0] for layer in range(_LAYERS)], []
    for layer, width in enumerate(widths):
        last = int(min(widths[layer - 1] / width, 1) * 0.99999 * (1 << ziggurat.number_bits))
        rows.append((width, last if drawn(layer, last) == (last * width, True) else 0))
    return np.array(rows, "f8, i8").tobytes()


FUNCTIONS: dict[str, tuple[Callable[..., Value | None], type[Record]]] = {
    "uniform": (uniform, Pcg64),
    "integers": (multiplied, Pcg64),
    "uniform_fill": (filling(uniform), Pcg64),
    "integers_fill": (filling(multiplied), Pcg64),
    "permutation": (permutation, Pcg64),
    "random_standard_normal": (_Ziggurat("standard_normal", 0, 8, 9, 52), Pcg64),
    "random_standard_exponential": (_Ziggurat("standard_exponential", 3, None, 11, 53), Pcg64),
    "legacy_uniform": (uniform, Twister),
    "legacy_integers": (masked, Twister),
    "legacy_permutation": (permutation, Twister),
    "legacy_normal": (polar_normal, _Legacy),
    "legacy_exponential": (inverted_exponential, Twister),
}
"""By the name of a foreign function: what emits it, and how that sees the state."""
