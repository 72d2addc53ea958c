"""The builder's instructions and control flow, against NumPy and plain Python."""

import operator

import numpy as np
import pytest

from autograph.runtime.cpu.llvm.builder import Module
from autograph.runtime.cpu.llvm.types import BOOL, F16, F32, F64, I8, I32, I64, POINTER, VOID, Type
from autograph.runtime.cpu.llvm.values import Field, Record

COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
EDGES = [0.0, -0.0, 0.9, -0.9, 1.5, -1.5, 127.5, 128, -129, 256, 2**31, -(2**31) - 500, 2.0**63, 2e19, np.inf, -np.inf]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float16", "float32"])
def test_operators_agree_with_numpy(dtype, elementwise):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 60)).astype(dtype)
    if a.dtype.kind == "f":
        a[:3] = np.nan

    def arithmetic(x, y):
        return abs(3 - x * y) + -x * 2

    def comparisons(x, y, widen):
        return sum(widen(compare(x, y)) << bit for bit, compare in enumerate(COMPARISONS))

    np.testing.assert_array_equal(elementwise(arithmetic, a, b, lanes=5), arithmetic(a, b))
    got = elementwise(lambda x, y: comparisons(x, y, lambda flag: flag.cast(I32)), a, b, lanes=32)
    np.testing.assert_array_equal(got, comparisons(a, b, np.int32))


def test_division_and_shifts_follow_the_sign_of_the_type(elementwise):
    signed = np.array([-7, 7], np.int32)
    assert list(elementwise(lambda x: x // 2 * 100 + x % 2 * 10 + (x >> 2), signed)) == [-312, 311]
    unsigned = signed.astype(np.uint32)
    np.testing.assert_array_equal(elementwise(lambda x: x // 2 ^ x >> 2, unsigned), unsigned // 2 ^ unsigned >> 2)


@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
@pytest.mark.parametrize("result", ["int8", "uint8", "int32", "int64", "uint64"])
def test_floats_saturate_as_integers(source, result, elementwise):
    with np.errstate(over="ignore"):
        numbers = np.array([np.nan, *EDGES]).astype(source)
    limits = np.iinfo(result)
    expected = [0] + [int(min(max(float(number), limits.min), limits.max)) for number in numbers[1:]]
    assert elementwise(lambda x: x.cast(Type.of(result)), numbers, lanes=4).tolist() == expected


def test_halves_round_once(elementwise, runnable_target):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(elementwise(lambda x: x.cast(F32), halves), halves.astype(np.float32))
        ties = (halves[:-1].astype(np.float64) + halves[1:]) / 2
        doubles = np.concatenate([ties, ties * (1 + 2.0**-40), ties * (1 - 2.0**-40), EDGES, [65519.9, 65520, 1e-300]])
        np.testing.assert_array_equal(elementwise(lambda x: x.cast(F16), doubles, lanes=4), doubles.astype(np.float16))


def test_lanes_can_be_rearranged_and_combined(native):
    def body(source, result):
        vector = source.load(I64.with_lanes(7))
        result.store(vector.shuffle([6, 7, 0], vector.function.iota(vector.type) + 100).insert(2, vector.extract(3)))
        result.store(vector.reduce(operator.add), 3)
        result.store((vector > 5).any().cast(I64) + (vector > 5).all().cast(I64) * 2 + (vector >= 0).all().cast(I64), 4)

    result = np.zeros(5, np.int64)
    native(body, POINTER, POINTER)(np.arange(7), result)
    assert list(result) == [6, 100, 3, 21, 2]


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("dtype", ["bool", "float32"])
def test_masked_lanes_touch_no_memory(lanes, dtype, native, runnable_target):
    def body(source, result, filled, count):
        function, type = count.function, Type.of(dtype, lanes)
        with function.loop(0, 8, lanes) as start:
            mask = function.iota(I64.with_lanes(lanes)) + start < count
            value = source.load(type, start, mask, otherwise=1)
            result.store(value, start, mask)
            filled.store(value, start)

    source, result, filled = np.array([1, 0, 0], dtype), np.zeros(8, dtype), np.zeros(8, dtype)
    native(body, POINTER, POINTER, POINTER, I64)(source, result, filled, 3)
    assert list(result) == [1, 0, 0, 0, 0, 0, 0, 0]
    assert list(filled) == [1, 0, 0, 1, 1, 1, 1, 1]


def test_a_vector_of_indices_gathers_and_scatters(native):
    def body(source, result):
        indices = source.function.constants(I32, [3, 1 << 30, 0, 1])
        result.store(source.load(F64, indices, indices < 4, otherwise=-1), source.function.constants(I32, [3, 2, 1, 0]))

    result = np.zeros(4)
    native(body, POINTER, POINTER)(np.arange(4.0) + 10, result)
    assert list(result) == [11, 10, -1, 13]


@pytest.mark.parametrize("thorough", [False, True])
def test_loops_and_branches_nest(thorough, native):
    def body(limit):
        function = limit.function
        steps = function.local(I64, 0)
        with function.loop(limit, 0, -1) as start:
            n = function.local(I64, start)
            with function.while_(lambda: n.value != 1) as done:
                function.jump_if(n.value == 40, done, likely=False)
                with function.if_(n.value % 2 == 0):
                    n.value //= 2
                with function.else_():
                    n.value = 3 * n.value + 1
                steps.value += 1
        return steps.value

    def steps_from(n):
        return 0 if n in (1, 40) else 1 + steps_from(3 * n + 1 if n % 2 else n // 2)

    run = native(body, I64, result=I64, thorough=thorough)
    assert [run(0), run(30)] == [0, sum(map(steps_from, range(1, 31)))]


def test_records_are_laid_out_as_in_c(native):
    class Mixed(Record):
        flag = Field(I8)
        count = Field()
        weight = Field(F32)

    def body(address):
        record = Mixed(address)
        record.count += record.flag.cast(I64)
        record.weight = 0.1

    data = np.array([(3, 4, 0)], np.dtype("i1,i8,f4", align=True))
    native(body, POINTER)(data)
    assert data[0].tolist() == (3, 7, np.float32(0.1))


def test_any_bytes_stay_data(native):
    content = bytes(range(256)) + '"\n\\22 é'.encode()

    def body(result):
        function = result.function
        function.copy(result, function.address(function.module.data(content)), len(content))

    result = np.zeros(len(content), np.uint8)
    native(body, POINTER)(result)
    assert result.tobytes() == content


def test_mistakes_are_caught_while_building():
    function = Module().function("mistaken", VOID, F32, I64, BOOL)
    real, integer, flag = function.parameters
    for mistake in (lambda: real + integer, lambda: integer * 0.5, lambda: integer / 2, lambda: bool(flag)):
        with pytest.raises(TypeError):
            mistake()
    with pytest.raises(ValueError, match="straight after"), function.else_():
        pass
