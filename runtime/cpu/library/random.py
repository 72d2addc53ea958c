"""The ways of drawing from NumPy's bit generators that NumPy's own modules do not export, or not quickly enough.

Each takes the address of a bit generator's C interface, and uses its stream exactly as NumPy does.
"""

from __future__ import annotations

from collections.abc import Callable

from autograph.runtime.cpu.llvm.types import F64, I32, I64, POINTER, U32, U64, Type
from autograph.runtime.cpu.llvm.values import Field, Record, Value

_U128 = Type("u", 128)


class _BitGenerator(Record):
    """NumPy's `bitgen_t`."""

    state = Field(POINTER)
    next_uint64 = Field(POINTER)
    next_uint32 = Field(POINTER)
    next_double = Field(POINTER)

    def next(self, type: Type) -> Value:
        source = self.next_double if type is F64 else self.next_uint64 if type is U64 else self.next_uint32
        return self.address.function.call(source, type, self.state)


class _Legacy(Record):
    """What a RandomState adds to its bit generator: the second of a pair of Gaussians."""

    bit_generator = Field(POINTER)
    has_gaussian = Field(I32)
    gaussian = Field(F64)


def uniform(source: Value) -> Value:
    return _BitGenerator(source).next(F64)


def legacy_exponential(source: Value) -> Value:
    return -_log(1.0 - uniform(source))


def legacy_normal(source: Value) -> Value:
    """Marsaglia's polar method. `source` is a `_Legacy`."""
    function, legacy = source.function, _Legacy(source)
    result = function.local(F64, legacy.gaussian)
    with function.if_(legacy.has_gaussian != 0):
        legacy.has_gaussian, legacy.gaussian = 0, 0.0
    with function.else_(), function.while_() as done:
        x, y = (2.0 * uniform(legacy.bit_generator) - 1.0 for _ in range(2))
        radius = x * x + y * y
        with function.if_((radius < 1.0) & (radius != 0.0)):
            scale = function.intrinsic("sqrt", -2.0 * _log(radius) / radius)
            legacy.has_gaussian, legacy.gaussian, result.value = 1, scale * x, scale * y
            function.jump(done)
    return result.value


def _log(x: Value) -> Value:
    """The C library's, as NumPy's is. Ours may differ in the last bit."""
    return x.function.call("log", F64, x)


def masked(source: Value, most: Value) -> Value:
    """An integer from 0 to `most`, by rejecting those too large among the numbers of as many bits."""
    function, generator, most = source.function, _BitGenerator(source), most.cast(U64)
    result = function.local(U64, 0)
    with function.if_(most != 0, likely=True):
        mask = function.constant(U64, -1) >> function.intrinsic("ctlz", most, True)
        with function.while_() as done:
            with function.if_(most < 1 << 32, likely=True):
                result.value = generator.next(U32).cast(U64) & mask
            with function.else_():
                result.value = generator.next(U64) & mask
            function.jump_if(result.value <= most, done)
    return result.value


def multiplied(source: Value, most: Value) -> Value:
    """An integer from 0 to `most`, by Lemire's method (Fast Random Integer Generation in an Interval, 2019)."""
    function, generator, most = source.function, _BitGenerator(source), most.cast(U64)
    result = function.local(U64, 0)

    def scale(narrow: Type, wide: Type) -> None:
        count = most.cast(wide) + 1
        with function.while_() as done:
            product = generator.next(narrow).cast(wide) * count
            result.value, fraction = (product >> narrow.bits).cast(U64), product.cast(narrow)
            function.jump_if(fraction >= count.cast(narrow), done, likely=True)
            function.jump_if(fraction >= (-count.cast(narrow)) % count.cast(narrow), done)

    with function.if_(most - 1 < (1 << 32) - 1, likely=True):
        scale(U32, U64)
    with function.else_(), function.if_(most != 0):
        scale(U64, _U128)
    return result.value


def permutation(source: Value, count: Value, result: Value) -> None:
    """The positions below `count`, after a Fisher-Yates shuffle."""
    with source.function.loop(0, count) as position:
        result.store(position, position)
    with source.function.loop(count - 1, 0, -1) as last:
        chosen = masked(source, last)
        first, second = result.load(I64, last), result.load(I64, chosen)
        result.store(second, last)
        result.store(first, chosen)


FUNCTIONS: dict[str, Callable[..., Value | None]] = {
    each.__name__: each for each in (uniform, legacy_exponential, legacy_normal, masked, multiplied, permutation)
}
