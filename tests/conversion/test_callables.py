"""Every way of calling the user's code reaches the converted code, and leaves the function as it was."""

import functools
import threading
import traceback

import pytest
from oracle import agrees, plain, refused

import autograph as tf


def magnitude(x):
    if x < 0:
        return -x
    return x


def test_callbacks_from_libraries():
    @agrees((1, -2), (-3, 0))
    def f(a, b):
        summed = functools.reduce(lambda total, x: total + magnitude(x), [a, b], 0)
        return summed, tf.nest.map_structure(magnitude, {"a": a, "b": b}), tf.map_fn(magnitude, tf.stack([a, b]))


def test_wrappers_of_the_standard_library():
    @functools.singledispatch
    def describe(x, y):
        return 0

    @describe.register
    def _(x: str, y):
        return 1 if y > 0 else 2

    agrees(1, -1)(lambda y: (describe("text", y), functools.partial(magnitude)(y)))


def test_special_methods_and_descriptors():
    class Interval:
        def __init__(self, low, high):
            self.low, self.high = (low, high) if low < high else (high, low)

        def __bool__(self):
            return bool(self.high > self.low)

        def __contains__(self, x):
            return self.low <= x <= self.high

        def __getitem__(self, fraction):
            return self.high if fraction > 0 else self.low

        def __len__(self):
            return int(self.high - self.low)

        @functools.cached_property
        def width(self):
            return magnitude(self.low - self.high)

        @staticmethod
        def sign(x):
            return 1 if x > 0 else -1

        @classmethod
        def around(cls, x):
            return cls(x, -x if x > 0 else x)

    @agrees(2, -2)
    def f(x):
        interval = Interval.around(x)
        return 1 if interval else 0, 1 in interval, interval[x], len(interval), interval.width, interval.sign(x)


def test_classes_and_functions_defined_under_a_tensor_condition_keep_their_names():
    names = []

    def f(x):
        if names is not None:

            class Inner:
                def method(self, __private=1):
                    if x > 0:
                        __private += 1
                    return __private

            names.append((Inner.__qualname__, Inner.method.__qualname__, (lambda: 0).__qualname__))
        return Inner().method()

    agrees(1, -1)(f)
    assert len(set(names)) == 1


def test_do_not_convert():
    left = tf.autograph.experimental.do_not_convert(magnitude)
    assert tf.function(lambda x: left(-2) + x)(tf.constant(1)).numpy() == 3

    @refused(TypeError, "a Python condition")
    def f(x):
        return left(x)


def test_to_graph_shares_cells_and_works_in_a_trace():
    calls = 0

    def f(x, scale=2):
        nonlocal calls
        calls += 1
        return scale * magnitude(x)

    converted = tf.autograph.to_graph(f)
    assert (converted(-3), calls, converted.__name__) == (6, 1, "f")
    assert tf.function(converted, autograph=False)(tf.constant(-4)).numpy() == 8


def test_to_code_is_valid_python_that_does_the_same():
    from autograph import operators

    def f(items, limit):
        total = 0
        for item in items[::2]:
            match item:
                case (a, b) if a < b:
                    total += b
                case 0:
                    break
            if total > limit:
                return f"{total!r:>4}"
        return total

    text = tf.to_code(tf.function(f))
    namespace = {"ag": operators}
    exec(text, namespace)
    for arguments in ([(1, 2), 9, (2, 5)], 3), ([0, 1, (1, 2)], 1):
        assert namespace["f"](*arguments) == f(*arguments)
    assert text == tf.autograph.to_code(f) and "ag.for_stmt(" in text


def test_to_code_of_a_library_function_or_a_non_function():
    assert "def wraps(" in tf.to_code(functools.wraps)
    with pytest.raises(TypeError, match="written in Python"):
        tf.to_code(len)


@pytest.mark.parametrize("error", [KeyboardInterrupt, KeyError])
def test_code_is_put_back_after_an_exception_and_objects_too_if_the_trace_was_interrupted(error):
    original, state = magnitude.__code__, {"count": 0}

    def f(x):
        for _ in tf.range(x):
            state["count"] += magnitude(x)
            if error is KeyboardInterrupt:
                raise error
        raise error

    with pytest.raises(error):
        tf.function(f)(tf.constant(1))
    assert magnitude.__code__ is original and state["count"] == (error is KeyError)


def test_overlapping_traces_restore_the_code():
    original, first_inside, second_done, results = magnitude.__code__, threading.Event(), threading.Event(), []
    wait = tf.autograph.experimental.do_not_convert(lambda: (first_inside.set(), second_done.wait(30)))

    def slow(x):
        y = magnitude(x)
        wait()
        return y + magnitude(x)

    thread = threading.Thread(target=lambda: results.append(tf.function(slow)(tf.constant(-1))))
    thread.start()
    first_inside.wait(30)
    assert magnitude(-5) == 5  # Converted, but with no trace on this thread.
    results.append(tf.function(magnitude)(tf.constant(-3)))
    second_done.set()
    thread.join()
    assert plain(results) == [3, 2] and magnitude.__code__ is original


def test_traceback_shows_only_the_users_lines():
    def inner(x):
        for i in range(2):
            if i and x.numpy():
                pass

    def outer(x):
        while x > 0:
            inner(x)

    with pytest.raises(TypeError) as caught:
        tf.function(outer)(tf.constant(1))
    frames = traceback.extract_tb(caught.value.__traceback__)
    ours = [frame for frame in frames if frame.filename != __file__]
    shown = [(frame.name, frame.line) for frame in frames[1:] if frame.filename == __file__]
    assert shown == [("outer", "inner(x)"), ("inner", "if i and x.numpy():")] and len(ours) <= 2
