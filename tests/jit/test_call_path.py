"""Later calls of a `jit` function go straight to machine code, but only those for which that is right."""

import gc
import sys
import weakref

import numpy as np
import pytest

import autograph

SCALE, TABLE = 2.0, np.arange(4.0)


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "cpu")


def python_run_by(function, *args, **kwargs):
    """The result of a call, and the names of the Python functions that it ran."""
    names = []
    sys.setprofile(lambda frame, event, _: names.append(frame.f_code.co_name) if event == "call" else None)
    try:
        return function(*args, **kwargs), names
    finally:
        sys.setprofile(None)


def described(value):
    if isinstance(value, (tuple, list)):
        return type(value), list(map(described, value))
    if isinstance(value, np.ndarray):
        return value.dtype, value.tolist(), value.flags.writeable
    return type(value), value


def shift(source, target, by):
    for i in range(1, len(target)):
        target[i] = source[i - 1] + by * SCALE


NUMBERS = [3, -(2**40), 0.5, 1 + 2j, np.float32(2), np.uint8(7), np.complex64(1j), np.complex128(2j), np.True_]


@pytest.mark.parametrize("number", NUMBERS, ids=repr)
def test_numbers_and_new_arrays_cross_with_no_python(number):
    def function(number, x):
        return number + number, x * number, x.sum(), number != 0

    compiled, x = autograph.jit(function), np.ones(3, np.float32)
    compiled(number * type(number)(1), x)
    result, names = python_run_by(compiled, number, x)
    assert described(result) == described(function(number, x))
    assert names == []


def test_other_calls_run_only_generated_python():
    def function(pair, x, scale=2, flip=False):
        x[0] = pair[0][1] * scale + TABLE[1]
        return {"same": x, "sum": [pair[1] + 1]}

    compiled, x, pair = autograph.jit(function), np.zeros(2), (np.asfortranarray(np.ones((2, 3)))[:, 0].copy(), 4)
    compiled(pair, x, flip=True)
    TABLE[1] += 1
    result, names = python_run_by(compiled, pair, x, flip=True)
    assert (result["same"] is x, result["sum"], x[0]) == (True, [5], 2 + TABLE[1])
    assert set(names) == {"__call__", "generated"}


def test_an_array_in_fortrans_order_needs_no_general_path():
    compiled, x = autograph.jit(lambda x, y: x[0, 1] + (x is y)), np.asfortranarray(np.arange(6.0).reshape(2, 3))
    compiled(x, x.copy("F"))
    result, names = python_run_by(compiled, x, x.copy("F"))
    assert (result, set(names)) == (1, {"__call__", "generated"})
    assert (compiled(x, x), compiled(x.copy("C"), x)) == (2, 1)


def frozen(array):
    array.flags.writeable = False
    return array


MISFITS = {
    "dtype": lambda a, b: (a.astype(np.float32), b, 1),
    "size": lambda a, b: (a, b[:5], 1),
    "rank": lambda a, b: (a[:, None], b[:, None], 1),
    "stride": lambda a, b: (a[::-1], b, 1),
    "twice": lambda a, b: (a, a, 1),
    "view": lambda a, b: (a[:], a, 1),
    "overlap": lambda a, b: ((whole := np.arange(9.0))[:8], whole[1:], 1),
    "read-only": lambda a, b: (a, frozen(b), 1),
    "unaligned": lambda a, b: (a, np.zeros(65, np.uint8)[1:].view(np.float64), 1),
    "large": lambda a, b: (a, b, 2**62),
    "float": lambda a, b: (a, b, 0.25),
    "bool": lambda a, b: (a, b, True),
    "scalar": lambda a, b: (a, b, np.float32(0.1)),
    "too few": lambda a, b: (a, b),
}


@pytest.mark.parametrize("name", MISFITS)
def test_arguments_that_differ_from_the_first_calls_are_noticed(name):
    def outcome(function):
        arguments = MISFITS[name](np.arange(8.0), np.zeros(8))
        try:
            function(*arguments)
        except (TypeError, ValueError) as error:
            return isinstance(error, TypeError)
        return described(arguments)

    compiled = autograph.jit(shift)
    compiled(np.arange(8.0), np.zeros(8), 1)
    assert outcome(compiled) == outcome(compiled) == outcome(shift)


def test_changes_to_pythons_state_are_noticed(monkeypatch):
    offset = 1

    def function(x):
        return abs(np.sum(x)) * SCALE + offset

    compiled, x = autograph.jit(function), np.ones(3)

    def agrees():
        return compiled(x) == compiled(x) == function(x)

    assert agrees() and python_run_by(compiled, x)[1] == []
    offset = 5
    assert agrees()
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert agrees()
    monkeypatch.setitem(globals(), "abs", lambda x: -x)
    assert agrees()
    function.__code__ = (lambda x: x[0] - offset).__code__
    assert agrees()


def test_the_settings_of_a_thread_are_noticed():
    seen = []

    @autograph.jit
    def halved(x):
        return x / 2

    x = np.ones(3)
    halved(x)
    with np.errstate(all="raise"), pytest.raises(autograph.errors.StagingError, match="errstate"):
        halved(x)
    autograph.function(lambda: seen.append(type(halved(x))))()
    assert seen != [np.ndarray]
    autograph.config.run_functions_eagerly(True)
    try:
        assert "halved" in python_run_by(halved, x)[1]
    finally:
        autograph.config.run_functions_eagerly(False)


def test_a_call_that_the_code_was_not_specialised_for_still_ends_up_direct():
    def first(x, count):
        total = 0.0
        for i in range(count):
            total += x[i]
        return total

    compiled, x = autograph.jit(first), np.ones(20)
    assert compiled(x, 10) == 10
    with pytest.raises(IndexError):
        compiled(x, 30)
    assert python_run_by(compiled, x, 15) == (15, [])


def test_nothing_is_kept_alive():
    compiled, x, number = autograph.jit(lambda x, number: (x * number, number + 1)), np.ones(1000), 1e300
    compiled(x, number)
    before = sys.getrefcount(x), sys.getrefcount(number)
    result = weakref.ref(compiled(x, number)[0])
    assert (sys.getrefcount(x), sys.getrefcount(number), result()) == (*before, None)
    function = weakref.ref(compiled)
    del compiled
    gc.collect()
    assert function() is None


def test_windows_generators_and_methods_need_no_general_path():
    class Counter:
        total = np.float64(0)

        @autograph.jit
        def add(self, source, target, generator):
            for i in range(len(source)):
                target[i] = source[i] + generator.random()
                self.total += source[i]

    counter, generator, twin, a = Counter(), np.random.default_rng(0), np.random.default_rng(0), np.ones((3, 9))
    for column in range(8):
        _, names = python_run_by(counter.add, a[:, 0], a[:, column + 1], generator)
        np.testing.assert_array_equal(a[:, column + 1], 1 + twin.random(3))
    assert counter.total == 24
    assert "_call_or_fall_back" not in names


def test_a_long_list_of_numbers_is_built_in_one_step():
    def found(x):
        return [(i, x[i], None if i < 0 else 0.5 * i) for i in range(len(x)) if x[i] > 0], [v for v in x if v > 0]

    def pairs(x):
        return [(i, x[i], i > 3) for i in range(len(x)) if x[i] > 0]

    x = np.arange(-3, 500, dtype=np.float32)
    assert described(autograph.jit(found)(x)) == described(found(x))
    (compiled := autograph.jit(pairs))(x)
    result, names = python_run_by(compiled, x)
    assert described(result) == described(pairs(x))
    assert len(names) < len(result)
