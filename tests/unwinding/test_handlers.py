"""`except`, `else` and `finally` run in compiled code as they do in Python."""

import sys
import warnings

import numpy as np
import pytest
from unwinding_oracle import agree, agree_on

import autograph as tf

pytestmark = pytest.mark.usefixtures("backend")
Invalid = tf.errors.InvalidArgumentError
TABLE = tf.constant([10, 20, 30])


class DivergedError(Exception):
    def __init__(self, step, size):
        super().__init__(step)
        self.size = size


def checked(x):
    if x < 0:
        raise ValueError("negative")
    return x * 2


def _assertion(i):
    assert i < 3, f"{i} is too large"
    return i


def _debugging(i):
    tf.debugging.assert_less(i, 3)
    return i


def _host(i):
    return tf.py_function(lambda i: [1, 2, 3][int(i)], [i], tf.TensorSpec([], tf.int32))


def _in_a_loop(i):
    total = tf.constant(0)
    for k in tf.range(i + 1):
        total += TABLE[k]
    return total


FAILURES = {
    "index": lambda i: TABLE[i],
    "gather": lambda i: tf.reduce_sum(tf.gather(TABLE, [0, i])),
    "update": lambda i: tf.reduce_sum(TABLE.at[i].set(1)),
    "division": lambda i: 12 // (3 - i),
    "singular": lambda i: tf.cast(tf.linalg.inv(tf.eye(2) * tf.cast(3 - i, tf.float32))[0, 0] * 6, tf.int32),
    "shapes": lambda i: tf.reduce_sum(tf.range(i + 1)[:4] + tf.range(i + 1)[:3]),
    "reshape": lambda i: tf.reduce_sum(tf.reshape(tf.range(4), [i, -1])),
    "raise": lambda i: checked(2 - i),
    "assert": _assertion,
    "debugging": _debugging,
    "py_function": _host,
    "loop": _in_a_loop,
    "decorated": tf.function(_in_a_loop),
}


@pytest.mark.parametrize("name", FAILURES)
def test_each_kind_of_failure_reaches_the_handler_with_the_state_at_that_point(name):
    def make():
        steps, log, risky = tf.Variable(0), [], FAILURES[name]

        def function(i):
            stage, y = 0, tf.constant(-1)
            try:
                stage = 1
                steps.assign_add(1)
                y = risky(i)
                stage = 2
                steps.assign_add(10)
            except Exception as error:
                log.append(type(error).__name__)
                y -= 5
            else:
                stage += 10
            finally:
                steps.assign_add(100)
            return stage, y

        return function, steps, log

    agree(make, 1, 3, 2)


@pytest.mark.parametrize("name", FAILURES)
def test_each_kind_of_failure_goes_on_to_the_caller_after_finally(name):
    def make():
        steps, risky = tf.Variable(0), FAILURES[name]

        def function(i):
            try:
                y = risky(i)
                steps.assign_add(10)
                return y
            except KeyError:
                steps.assign(-1)
                raise
            finally:
                steps.assign_add(1)

        return function, steps

    agree(make, 1, 3)


def test_clauses_match_by_class_in_order():
    def function(i):
        try:
            if i == 0:
                raise KeyError("k")
            if i == 1:
                raise IndexError("i")
            if i == 2:
                raise DivergedError(i, 2.5)
            if i == 3:
                raise SystemError("unmatched")
            return TABLE[i - 3]
        except KeyError:
            return 1
        except (LookupError, ArithmeticError):
            return 2
        except DivergedError as error:
            return error.args[0] + int(error.size * 2)
        except Invalid:
            return 4

    agree_on(function, 0, 1, 2, 3, 4, 9)


def test_the_class_that_python_code_raises_is_matched_in_the_run():
    def fail(i):
        if i < 3:
            raise [KeyError, ValueError, OSError][int(i)]("from the host")

    def function(i):
        try:
            tf.py_function(fail, [i], [])
        except LookupError:
            return 1
        except Exception as error:
            if isinstance(error, ValueError):
                return 2
            raise
        return 0

    agree_on(function, 0, 1, 2, 3)


def test_raising_again_and_raising_from():
    def function(i):
        try:
            try:
                return TABLE[checked(i)]
            except ValueError:
                if i == -1:
                    raise
                return -1
            except Invalid as error:
                if i > 5:
                    raise RuntimeError(f"no entry {i}: {error.message}") from error
                raise error
        except ValueError as error:
            raise TypeError("again") from error

    agree_on(function, 0, -1, -2, 2, 6)


def test_an_exception_keeps_its_identity_and_its_context():
    sentinel = ValueError("made before")

    def function(i):
        try:
            try:
                if i < 0:
                    raise sentinel
                return TABLE[i], False
            except Invalid:
                raise ValueError("while handling")  # noqa: B904
        except ValueError as error:
            return 1 if error is sentinel else 2, error.__context__ is None

    agree_on(function, 0, -1, 5)


def test_a_handler_is_undone_between_the_causes_that_its_exception_may_have():
    def make():
        seen = []

        def function(i):
            try:
                try:
                    checked(i), TABLE[i]
                except Exception as error:
                    raise KeyError from error
            except KeyError:
                seen.append(i + 1)

        return function, seen

    agree(make, 0, -1, 5)


def test_a_re_raised_failure_still_names_its_own_line():
    @tf.function
    def function(i, w):
        try:
            return TABLE[checked(i)]
        finally:
            w.assign_add(1)

    with pytest.raises(Invalid, match=r"return TABLE\[checked"):
        function(tf.constant(2), tf.Variable(0))
    with pytest.raises(ValueError, match="negative") as caught:
        function(tf.constant(-2), tf.Variable(0))
    assert 'raise ValueError("negative")' in caught.value.__notes__[0]


def test_a_caught_exception_can_be_shown_and_kept(capsys):
    class Job:
        error = None

    @tf.function
    def function(job, i):
        try:
            TABLE[i]
        except Invalid as error:
            print("failed:", error)
            job.error = error

    function(job := Job(), tf.constant(0))
    assert job.error is None
    function(job, tf.constant(7))
    assert isinstance(job.error, Invalid) and "index 7" in job.error.message
    assert capsys.readouterr().out == f"failed: {job.error}\n"


@pytest.mark.parametrize(
    "use",
    [lambda error: len(error.args), lambda error: error.errno, lambda error: type(error) is FileNotFoundError],
    ids=["args", "attribute", "class"],
)
def test_a_use_of_the_exception_that_only_the_run_could_answer_falls_back(use, fallback):
    def fail():
        raise OSError(2, "missing")

    @tf.function
    def function():
        try:
            tf.py_function(fail, [], [])
        except OSError as error:
            return use(error)
        return 0

    with pytest.warns(tf.errors.FallbackWarning):
        assert function().numpy() == use(OSError(2, "missing"))


def test_a_handler_in_a_loop_can_continue_and_break():
    def function(indices):
        total, misses, seen = 0, 0, []
        for i in indices:
            try:
                seen.append(i)
                total += TABLE[i]
            except Invalid:
                misses += 1
                if misses == 2:
                    break
                continue
            total += 1
        return total, misses, len(seen)

    agree_on(function, [0, 1, 2, 0], [5, 1, 2, 0], [0, 7, 8, 1])


def test_a_failure_ends_nested_loops_where_they_are():
    def make():
        cells = tf.Variable([0, 0, 0, 0])

        def function(n):
            i = j = count = tf.constant(0)
            try:
                for i in tf.range(n):
                    for j in tf.range(n):
                        cells[i + j].assign(count)
                        count += 1
            except Invalid:
                count += 100
            return i, j, count

        return function, cells

    agree(make, 2, 3, 6)


def test_a_loop_after_a_failure_does_not_start():
    def function(i):
        try:
            x = TABLE[i]
            while x != 40:  # It would never end, from the zero that stands for a failed lookup.
                x += x
            return x
        except Invalid:
            return -1

    agree_on(function, 0, 1, 5)


def test_an_exhausted_iterator_ends_an_endless_loop():
    def make():
        items = iter(tf.data.Dataset.range(30))

        def function(start):
            total = tf.cast(start, tf.int64)
            try:
                while True:
                    total += next(items)
            except StopIteration:
                return total

        return function

    agree(make, 1)


def test_what_was_asserted_is_not_taken_for_granted_in_the_handler():
    def function(x):
        positive = x > 0
        best = x if positive else None
        try:
            flag = positive
            assert positive
            assert best is not None
            x += best
        except AssertionError:
            x = 100 if best is None and not positive and not flag else -100
        return x

    agree_on(function, 1, -1)


def test_objects_are_as_they_were_at_the_failure():
    def function(i, j):
        old = {"a": 0}
        try:
            new = [i]
            old["a"] = 1
            new[0] += TABLE[i]
            old["a"], old["b"] = 2, 3
            new[0] += TABLE[j]
            old["a"] = 4
        except Invalid:
            new[0] += 1000
        return new[0], old["a"], old.get("b", -1)

    agree_on(function, (0, 1), (5, 1), (0, 5))


def test_a_name_may_move_to_a_new_list_between_two_failures():
    def function(i, j):
        items = [i]
        try:
            items = [TABLE[i], j]
            items.append(TABLE[j])
        except Invalid as error:
            items[0] += isinstance(error, (KeyError, (OSError | Invalid,)))
        return items[0], len(items)

    agree_on(function, (0, 1), (5, 1), (0, 5))


def test_a_variable_that_the_failure_left_unbound_is_unbound():
    def function(i):
        try:
            y = TABLE[i]
        except Invalid:
            i = 0
        return y

    agree_on(function, 0, 5)


def test_finally_sees_the_exception_in_flight():
    def make():
        failed = tf.Variable(False)

        def function(i):
            try:
                return TABLE[i]
            finally:
                failed.assign(sys.exc_info()[1] is not None)

        return function, failed

    agree(make, 0, 5)


def test_jumps_out_of_finally_cancel_jumps_and_failures():
    def function(indices):
        total = 0
        for i in indices:
            try:
                if i == 1:
                    return -1
                if i == 2:
                    break
                total += TABLE[i]
            finally:
                if total > 15:
                    return total * 100  # noqa: B012
                if i > 6 or (total > 0 and i == 1):
                    continue  # noqa: B012
                total += 1
            total += 1
        return total

    agree_on(function, [1, 0, 0], [0, 1, 2], [7, 0, 0], [0, 5, 0], [2, 1, 0], [8, 9, 2])


def test_a_failure_in_a_handler_or_in_finally_replaces_the_first():
    def function(i, j, k):
        try:
            return TABLE[i]
        except Invalid:
            return checked(j)
        finally:
            checked(k), TABLE[k]

    agree_on(function, (0, 0, 1), (5, 1, 1), (5, -1, 1), (5, -1, 7), (0, 0, -1))


def test_unknown_sizes_that_do_not_fit_are_a_value_error():
    def function(a, b):
        try:
            return tf.reduce_sum(a * b + a)
        except ValueError:
            return -1.0

    specs = [tf.TensorSpec([None])] * 2
    agree_on(function, ([1.0, 2.0], [3.0, 4.0]), ([1.0, 2.0], [1.0, 2.0, 3.0]), input_signature=specs)


def test_a_handler_that_ignores_the_exception_never_calls_python():
    @tf.function
    def function(i):
        try:
            return TABLE[i]
        except Invalid:
            return 0

    concrete = function.get_concrete_function(tf.TensorSpec([], tf.int32))
    assert "Catch" not in concrete.compiler_ir("optimized") and not concrete.host_calls()


def test_a_try_that_can_catch_nothing_changes_nothing():
    def bare(xs, i):
        return xs[i] * 2

    def guarded(xs, i):
        try:
            return xs[i] * 2
        except KeyError:
            return 0

    texts = [tf.function(f).get_concrete_function(TABLE, tf.constant(0)).compiler_ir("loops") for f in (bare, guarded)]
    assert texts[0] == texts[1]


@pytest.mark.parametrize("tape_is_inside", [False, True])
@pytest.mark.parametrize("count", [2, 3, 5])
def test_gradients_follow_the_path_that_was_taken(count, tape_is_inside):
    def loss(xs, n):
        y = xs[0] * xs[1]
        try:
            for i in tf.range(n):
                y = y * y
                y = y + tf.math.log(xs[i])
            y = 1 / tf.sqrt(y - xs[n])
        except Invalid:
            y = 3 * y
        return y

    def gradient(function, xs, n):
        with tf.GradientTape() as tape:
            tape.watch(xs)
            y = function(xs, n)
        return tape.gradient(y, xs)

    xs, n = tf.constant([1.1, 1.2, 1.3], tf.float64), tf.constant(count)
    found = tf.function(gradient)(loss, xs, n) if tape_is_inside else gradient(tf.function(loss), xs, n)
    np.testing.assert_allclose(found, gradient(loss, xs, n), rtol=1e-12)


def test_a_training_step_that_fails_changes_nothing_and_is_counted():
    def make():
        w, skipped, optimizer = tf.Variable([1.0, 2.0]), tf.Variable(0), tf.keras.optimizers.SGD(0.5)
        scaled = tf.function(lambda x, i: w[i] * x)

        def function(x, i):
            try:
                with tf.GradientTape() as tape:
                    loss = x
                    for _ in tf.range(i + 1):
                        loss = scaled(loss, i)
                gradient = tf.debugging.check_numerics(tape.gradient(loss, w), "gradient")
                optimizer.apply_gradients([(gradient, w)])
            except Invalid:
                skipped.assign_add(1)

        return function, w, skipped

    agree(make, (0.5, 0), (np.float32("inf"), 1), (0.5, 4), (0.25, 1))


def test_a_generator_that_would_catch_a_failure_falls_back(fallback):
    def entries(indices):
        for i in indices:
            try:
                yield TABLE[i]
            except Invalid:
                yield -1

    @tf.function
    def function(i, j):
        return sum(entries([i, j]))

    with pytest.warns(tf.errors.FallbackWarning, match="yield"):
        assert function(tf.constant(0), tf.constant(5)).numpy() == 9


@pytest.mark.parametrize("statement", ["try", "with"])
def test_a_function_with_no_source_falls_back_only_for_a_try(statement, fallback):
    lines = {"try": ["try:", " with tf.name_scope('a'): return TABLE[i]", "finally: w.assign_add(1)"]}
    lines["with"] = ["w.assign_add(1)", "with tf.name_scope('a'): return TABLE[i]"]
    exec("\n ".join(["def function(w, i):", *lines[statement]]), namespace := {"tf": tf, "TABLE": TABLE})
    w = tf.Variable(0)
    with warnings.catch_warnings(record=True, action="always") as seen, pytest.raises(Invalid):
        tf.function(namespace["function"])(w, tf.constant(5))
    assert w.numpy() == 1
    assert [each.category for each in seen] == [tf.errors.FallbackWarning] * (statement == "try")


def test_an_export_handles_a_raise_and_warns_that_it_cannot_handle_an_op(tmp_path):
    class Model(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
        def lookup(self, i):
            try:
                return TABLE[checked(i)]
            except (ValueError, Invalid):
                return -1

    with pytest.warns(UserWarning, match="straight to the caller"):
        tf.saved_model.save(Model(), tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    assert [loaded.lookup(i).numpy() for i in (1, -1)] == [30, -1]
    with pytest.raises(Invalid):
        loaded.lookup(4)


NUMPYS_CLASSES = {
    "index": (lambda i: TABLE[i + 5], IndexError),
    "gather": (lambda i: tf.gather(TABLE, [i + 5])[0], IndexError),
    "update": (lambda i: TABLE.at[i + 5].set(1)[0], IndexError),
    "step": (lambda i: TABLE[::i][0], ValueError),
    "power": (lambda i: TABLE[0] ** (i - 1), ValueError),
    "sizes": (lambda i: (TABLE + tf.range(i + 7))[0], ValueError),
    "singular": (lambda i: int(tf.linalg.inv(tf.fill([1, 1], float(i)))[0, 0]), np.linalg.LinAlgError),
}


@pytest.mark.parametrize("name", NUMPYS_CLASSES)
def test_a_failure_has_numpys_class_too(name):
    fail, kind = NUMPYS_CLASSES[name]

    def classify(i):
        try:
            fail(i)
        except np.linalg.LinAlgError:
            return 1
        except IndexError:
            return 2
        except ValueError:
            return 3
        return 0

    with pytest.raises(kind) as raised:
        tf.function(fail)(tf.constant(0))
    assert isinstance(raised.value, Invalid)
    assert tf.function(classify)(tf.constant(0)) == 1 + [np.linalg.LinAlgError, IndexError, ValueError].index(kind)
