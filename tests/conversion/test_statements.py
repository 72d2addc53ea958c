"""Statements and expressions whose course a tensor decides."""

import dataclasses
import functools
import itertools
import logging
import math
import sys
import warnings

import numpy as np
import pytest
from oracle import agrees, op_names, plain, refused

import autograph as tf

VECTOR = [tf.TensorSpec([None], tf.int32)]


def test_collatz_is_one_while_holding_one_if():
    def collatz(n):
        steps = 0
        while n != 1:
            if n % 2 == 0:
                n = n // 2
            else:
                n = 3 * n + 1
            steps += 1
        return steps

    assert [name for name in op_names(collatz, tf.constant(6)) if name in ("While", "If")] == ["While", "If"]


def test_python_range_unrolls():
    def f(x):
        for _ in range(3):
            x = tf.sin(x)
        return x

    assert op_names(f, tf.constant(1.0)) == ["Sin"] * 3


@pytest.mark.parametrize("numbers", [tf.range, range], ids=["tf.range", "range"])
def test_loop_over_a_range_is_a_counter(numbers):
    def f(x, n):
        for i in numbers(n):
            if x > 9:
                break
            x = tf.sin(x)
        return x

    text = tf.function(f).get_concrete_function(tf.constant(1.0), tf.constant(3)).compiler_ir("optimized")
    (body,) = [line for line in text.splitlines() if "body(" in line]
    assert body.count("%") == 2 and "Range" not in text and "Assert" not in text


@pytest.mark.parametrize("bounds", [(0, 7, 3), (7, 0, -2), (3, 3, 1), (2**31 - 5, 2**31 - 1, 3), (5, 0, -1), (0, 1, 0)])
def test_ranges_with_any_step(bounds):
    @agrees(bounds, (0, 2, 1))
    def f(start, stop, step):
        numbers = range(start, stop, step)
        return [i for i in numbers], [i for i in tf.range(start, stop, step)], list(reversed(numbers)), 3 in numbers


def test_float_range():
    @agrees(1.0, 0.0)
    def f(limit):
        return [x for x in tf.range(0.0, limit, 0.3)]


def test_long_python_range_with_a_tensor_break_becomes_a_loop(backend):
    def f(x):
        for step in range(100_000):
            x = x / 2
            if x < 1:
                break
        return step, x

    agrees(0.5, 1000.0)(f)
    assert op_names(f, tf.constant(1.0)).count("While") == 1


def test_long_python_range_is_unrolled_if_its_index_is_needed_in_python():
    @agrees(0, 25, 99)
    def f(x):
        for step in range(30):
            if x < math.factorial(step % 5) + step:
                break
        return step


def test_endless_python_iterators():
    @agrees(0, 50)
    def f(x):
        for n in itertools.count(1, 2):
            if n * n > x:
                return n


def test_loop_that_ends_only_by_raising():
    @tf.function
    def f(x):
        while True:
            x -= 1
            if x < 0:
                raise ValueError(f"ended at {x}")

    with pytest.raises(ValueError, match="ended at -1"):
        f(tf.constant(500))


def test_generator_effects_stop_with_the_loop():
    @agrees(0, 1, 5)
    def f(x):
        def numbers():
            for number in range(3):
                print("making", number, x)
                yield number

        for number in numbers():
            if number >= x:
                break
        return number


def test_iterators_over_tensors_keep_their_position():
    @agrees([1, 2, 3, 4], [5, 0], [7], signature=VECTOR)
    def f(xs):
        items = iter(xs)
        first = next(items)
        for x in items:
            if x % 2 == 0:
                break
        return first, next(items, -1), list(items)


def test_structural_patterns_hold_tensors():
    @dataclasses.dataclass
    class Point:
        x: object
        y: object

    @agrees((0, 0), (0, 3), (1, 1), (2, 5), (7, 9))
    def f(x, y):
        other = -1
        match Point(x, y), {"sum": x + y}:
            case Point(0, 0), _:
                return 0, other
            case (Point(0, other), _) | (Point(other, 5), _):
                return 1, other
            case Point(x=1 | 2 as small), {"sum": total, **rest} if total < 3:
                return small + len(rest), other
        return 9, other


def test_raise_keeps_its_class_arguments_and_line(backend):
    class TooBig(Exception):
        def __init__(self, value, limit):
            super().__init__(f"{value} is over {limit}")
            self.value = value

    @tf.function
    def f(x):
        if x > 3:
            raise TooBig(x, 3) from KeyError("cause")
        return x

    assert f(tf.constant(1)).numpy() == 1
    with pytest.raises(TooBig, match="5 is over 3") as caught:
        f(tf.constant(5))
    assert caught.value.value.numpy() == 5 and isinstance(caught.value.__cause__, KeyError)
    assert "raise TooBig(x, 3)" in caught.value.__notes__[0]


def test_every_path_raises():
    @tf.function
    def f(x):
        if x > 0:
            raise KeyError
        elif x < 0:
            raise IndexError
        raise OSError(2, "missing")

    for x, kind in [(1, KeyError), (-1, IndexError), (0, FileNotFoundError)]:
        with pytest.raises(kind):
            f(tf.constant(x))


def test_handler_inside_a_branch_catches_python_exceptions():
    @agrees(0, 1)
    def f(x):
        if x > 0:
            try:
                return {}["missing"]
            except KeyError:
                return 5
        return 6


def test_exception_in_finally_cancels_a_return():
    @agrees(0)
    def f(x):
        for attempt in range(2):
            try:
                try:
                    return attempt
                finally:
                    1 / attempt
            except ZeroDivisionError:
                pass


def test_return_in_finally_swallows_an_exception():
    def f(x):
        for _ in range(2):
            try:
                raise KeyError
            finally:
                return x  # noqa: B012

    agrees(3)(f)


def test_handlers_do_not_swallow_staging_errors():
    @refused(TypeError, "numpy()")
    def f(x):
        try:
            return x.numpy()
        except Exception:
            return 0


def test_print_runs_on_every_call_if_a_tensor_is_involved(backend, capsys):
    @tf.function
    def f(x):
        print("tracing")
        seen = [x]
        print("x is", x, seen, f"{x * 1.5:.2f}|{x:>3}", "%d%%" % x, "{}".format(x), sep=";")  # noqa: UP031, UP032
        seen.append(0)
        if x > 1:
            print("big", file=sys.stderr)

    f(tf.constant(1)), f(tf.constant(2))
    captured = capsys.readouterr()
    assert captured.out.splitlines() == [
        "tracing",
        "x is;1;[np.int32(1)];1.50|  1;1%;1",
        "x is;2;[np.int32(2)];3.00|  2;2%;2",
    ]
    assert captured.err == "big\n"


def test_logging_and_warnings_follow_a_tensor_condition(caplog):
    @tf.function
    def f(x):
        if x > 0:
            logging.getLogger("test").warning("got %s", x)
            warnings.warn("positive", stacklevel=1)

    with warnings.catch_warnings(action="error"):
        f(tf.constant(0))
    with pytest.warns(UserWarning, match="positive"):
        f(tf.constant(4))
    assert caplog.messages == [f"got {tf.constant(4)!s}"]


def test_strings_with_fields_join_and_are_returned():
    @agrees(1, 2)
    def f(x):
        word = f"odd {x}" if x % 2 else "even"
        return "<" + word + ">", ", ".join(f"{i}" for i in range(x)), f"{x}a".upper(), str(int(x))


def test_looking_inside_a_string_with_fields_is_refused():
    @refused(TypeError, "looking inside the string")
    def f(x):
        return len(f"{x}")


def test_comprehensions_nest_and_filter(backend):
    @agrees(0, 1, 4)
    def f(n):
        pairs = [i * 10 + j for i in range(n) if i != 2 for j in (0, 1, 2) if j < i]
        return pairs, {name: n + k for k, name in enumerate("ab") if n > k}, sum(p for p in pairs if p % 2)


def test_comprehension_over_a_tensor_keeps_its_length():
    def f(xs):
        a, b, c = [x + 1 for x in xs]
        doubled = [x * 2 for x in xs]
        assert tf.stack(doubled).shape == (3,) and len(doubled) == 3
        return a + b + c, max(*doubled), {i: x for i, x in enumerate(xs)}

    agrees([1, 5, 3])(f)
    assert "While" in op_names(f, tf.constant([1, 5, 3]))


def test_generator_expressions_stay_lazy():
    @agrees(0, 1)
    def f(x):
        seen = []
        numbers = (seen.append(i) or i for i in range(5))
        first = next(numbers)
        return first, any(i > 1 for i in numbers), list(seen), list(numbers), next((i for i in (1, 2) if i > x), None)


@pytest.mark.parametrize("values", [[3, -7, 3, 0], [2], []], ids=str)
def test_built_ins_over_a_tensor_of_unknown_length(values):
    def f(xs):
        return (
            (len(xs), sum(xs), sum(xs, 5), any(xs), all(xs), min(xs, default=9), max(xs, key=abs, default=9)),
            (sorted(xs), sorted(xs, key=lambda x: (abs(x), -x), reverse=True), list(zip(xs, "abc"))),
            (list(map(abs, xs)), list(filter(lambda x: x > 0, xs)), functools.reduce(lambda a, b: a - b, xs, 1)),
            (list(enumerate(xs, 3)), tuple(reversed(xs)), 3 in xs, (1, 2) == tuple(xs)),
        )

    xs = tf.constant(values, tf.int32)
    assert plain(tf.function(f, input_signature=VECTOR)(xs)) == plain(f(xs))


def test_built_ins_over_lists_of_tensors():
    @agrees((1, 2, 3), (3, 1, 1), (2, 2, 0))
    def f(a, b, c):
        items = [(a, 0), (b, 1), (c, 2)]
        return sorted([a, b, c]), max(items), min(items, key=lambda item: item[0]), (a, b) == (b, a), a in [b, c]


def test_min_of_nothing_raises():
    @agrees(0, 2)
    def f(n):
        return min(i for i in range(n))


@pytest.mark.parametrize("x", [2.5, -3.5, 0.0, math.nan, math.inf])
@pytest.mark.parametrize("function", [int, round, math.floor, math.ceil, math.sqrt, math.log, math.isnan, math.sin])
def test_scalar_built_ins(function, x):
    agrees(x, 1.25)(lambda x: function(float(x)))


def test_round_divmod_and_abs():
    @agrees((7, 2.345), (-7, -0.125))
    def f(n, x):
        return divmod(int(n), 2), divmod(n, 3), round(float(x), 1), abs(int(n)), round(int(n) * 10 + 5, -1), -float(x)


def test_condition_must_have_one_element():
    def f(xs):
        return 1 if xs > 0 else 2

    with pytest.raises(ValueError, match="reduce_any"):
        tf.function(f)(tf.constant([1, 2]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="reduce_any"):
        tf.function(f, input_signature=VECTOR)([1, 2])
    assert tf.function(f, input_signature=VECTOR)([1]).numpy() == 1


def test_yield_under_a_tensor_condition_is_refused():
    def positive(x):
        if x > 0:
            yield x

    @refused(tf.errors.UnstageableError, "`positive`", "`yield`", "if x > 0:")
    def f(x):
        return list(positive(x))


def test_generator_may_hold_tensor_branches_without_a_yield():
    def magnitudes(xs):
        for x in xs:
            if x < 0:
                x = -x
            yield x

    agrees([1, -2])(lambda xs: list(magnitudes(xs)))


def test_recursion_on_a_tensor_is_refused():
    def count(n):
        return 0 if n == 0 else 1 + count(n - 1)

    refused(tf.errors.UnstageableError, "`count` calls itself")(count)


@pytest.mark.filterwarnings("ignore:.*`eval`")
def test_frame_readers_still_see_the_variables(fallback):
    @agrees(1, -1)
    def f(x):
        y = 2
        if x > 0:
            y = 3
        if y is not None:
            z = eval("y + x")
        return z, sorted(locals())


def test_long_unrolling_warns_once():
    def f(x):
        for _ in range(3100):
            x = -x
        return x

    with pytest.warns(RuntimeWarning, match="tf.range") as caught:
        tf.function(f).get_concrete_function(tf.constant(1.0))
        tf.function(f).get_concrete_function(tf.constant(1))
    assert [each.filename for each in caught] == [__file__]


def test_number_that_depends_on_a_tensor_matches_its_class():
    @agrees(0, 1, 2)
    def f(x):
        match (None if x == 0 else int(x)), float(x):
            case int(1), _:
                return "one"
            case int(n), float() | bool():
                return f"int {n}"
        return "none"


def test_tuples_of_tensors_are_ordered():
    @agrees((1, 2), (2, 1), (1, 1))
    def f(a, b):
        return (a, b) < (b, a), [a] >= [b], (a,) < (b, 0) <= (a, 0)


def test_product_enumerate_and_sum_over_what_a_tensor_decides():
    @agrees(0, 3)
    def f(n):
        pairs = [i * 10 + j for i, j in itertools.product(range(n), (1, 2))]
        return (
            pairs,
            [at * p for at, p in enumerate((p for p in (1, 2, 3) if p < n), 1)],
            sum([(p,) for p in pairs], ()),
        )


def test_formulas_of_a_loop_index():
    @agrees(0, 3)
    def f(n):
        total, form = 0, "%s of %d"
        for step in range(n):
            total += 2**-step + (-1) ** step + np.sqrt(step + 1) + math.exp(-step)
            print(form % (step, n))
        return total
