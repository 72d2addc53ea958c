"""What a call wrote to Python objects before it failed stays, and what it would have written afterwards does not."""

import contextlib
import types

import pytest
from unwinding_oracle import agree, agree_on, plain

import autograph as tf

pytestmark = pytest.mark.usefixtures("backend")
TABLE = tf.constant([10, 20, 30])


def _raise(i):
    if i > 2:
        raise ValueError(f"{i} is too large")
    return i


def _host(i):
    return tf.py_function(lambda i: [1, 2, 3][int(i)], [i], tf.TensorSpec([], tf.int32))


@pytest.mark.parametrize("risky", [lambda i: TABLE[i], _raise, _host], ids=["op", "raise", "py_function"])
@pytest.mark.parametrize("decorate", [lambda function: function, tf.function], ids=["plain", "decorated"])
def test_writes_before_each_failure_stay(risky, decorate):
    def make():
        job, history = types.SimpleNamespace(calls=0, stage="idle", last=tf.constant(0)), []

        @decorate
        def inner(j):
            job.stage = "inner"
            history.append(j)
            job.last = risky(j)

        def function(i, j):
            job.calls += 1
            job.stage = "outer"
            job.last = risky(i)
            inner(j)
            job.stage = "idle"

        return function, vars(job), history

    agree(make, (0, 1), (5, 1), (1, 5), (2, 2))


def test_the_iterations_before_a_failure_stay():
    def make():
        counts, history = {"iterations": 0}, []

        def function(indices):
            for i in indices:
                counts["iterations"] += 1
                history.append(TABLE[i])

        return function, counts, history

    agree(make, [0, 1, 2], [1, 5, 0], [7, 0, 0])


def test_a_write_that_was_undone_before_the_failure_is_not_made():
    def make():
        flags = {"busy": False}

        def function(n, i):
            flags["busy"] = True
            total = tf.constant(0)
            for k in tf.range(n):
                total += TABLE[k]
            flags["busy"] = False
            return total + TABLE[i]

        return function, flags

    agree(make, (2, 0), (2, 5), (5, 0), (2, 5), (2, 0))


def test_a_flag_that_a_loop_tests_is_reset_only_if_the_call_gets_that_far():
    def make():
        job = types.SimpleNamespace(limit=2)

        def function(i, n):
            TABLE[i]
            job.limit = 0
            for k in tf.range(n):
                if TABLE[k] < job.limit:
                    break

        return function, vars(job)

    agree(make, (5, 1), (0, 5), (0, 1))


def test_a_write_of_the_value_that_the_trace_found_there_stays_too():
    def make():
        job = types.SimpleNamespace(stage="running")

        def function(i):
            job.stage = "running"
            TABLE[i]
            job.stage = "done"

        return function, vars(job)

    agree(make, 0, 5)


@pytest.mark.parametrize("blank", [None, tf.constant(0)], ids=["None", "tensor"])
def test_a_result_that_is_cleared_first_stays_cleared(blank):
    def make():
        job, results = types.SimpleNamespace(result=blank), {"last": blank}

        def function(i):
            job.result = results["last"] = blank
            job.result = results["last"] = TABLE[i]

        return function, vars(job), results

    agree(make, 0, 5)


@pytest.mark.parametrize("blank", [None, tf.constant(0)], ids=["None", "tensor"])
@pytest.mark.parametrize("how", ["called_twice", "in_a_loop"])
def test_a_result_stays_cleared_when_one_statement_clears_and_sets_it(how, blank):
    def make():
        job = types.SimpleNamespace(result=blank)

        def store(value):
            job.result = value

        def called_twice(i):
            store(blank)
            store(TABLE[i])

        def in_a_loop(i):
            for is_ready in (False, True):
                job.result = TABLE[i] if is_ready else blank

        return locals()[how], vars(job)

    agree(make, 0, 5)


def test_writes_before_an_exception_that_python_alone_decides_stay():
    def make():
        log = []

        def function(i):
            log.append("tried")
            raise NotImplementedError("not yet")

        return function, log

    agree(make, 0)


def test_a_failure_in_the_run_comes_before_a_later_one_that_python_alone_decides():
    def function(i):
        TABLE[i]
        return None % 2

    agree_on(function, 0, 5)


@pytest.mark.parametrize("mistake", [lambda: TABLE[7], lambda: TABLE + tf.range(2)], ids=["index", "shapes"])
def test_what_comes_before_a_mistake_that_tracing_finds_is_done(mistake):
    def make():
        w, job = tf.Variable(0), types.SimpleNamespace(last=None)

        def function(i):
            w.assign_add(i)
            job.last = i
            return mistake()

        return function, w, vars(job)

    agree(make, 1, 2)
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        tf.function(make()[0])(tf.constant(1))
    assert [entry.name for entry in caught.traceback][-2:] == ["function", "<lambda>"]


def test_an_argument_is_the_object_that_is_written():
    @tf.function
    def function(counts, i):
        counts["before"] = i
        TABLE[i]
        counts["after"] = i

    for index, expected in [(0, {"before": 0, "after": 0}), (5, {"before": 5}), (6, {"before": 6})]:
        with contextlib.suppress(tf.errors.InvalidArgumentError):
            function(counts := {}, tf.constant(index))
        assert plain(counts) == expected


def test_writes_that_no_failure_can_follow_cost_nothing():
    job = types.SimpleNamespace(last=None)

    @tf.function
    def function(i):
        job.last = TABLE[i] * 2

    assert "Journal" not in function.get_concrete_function(tf.constant(0)).compiler_ir("graph")


@pytest.mark.parametrize("caught", [KeyError, IndexError], ids=["leaving", "caught"])
def test_what_a_failing_py_function_was_shown_is_written_once(caught):
    def make():
        job, history = types.SimpleNamespace(offset=0), []

        def look_up(i):
            return [1, 2][int(i) + job.offset - len(history[-1:])]

        def function(i):
            job.offset = 1
            history.append(i)
            with contextlib.suppress(caught):
                tf.py_function(look_up, [i], [])
            job.offset = 0

        return function, vars(job), history

    agree(make, 0, 5)


def _fails_in_a_try(job, indices):
    try:
        TABLE[indices[0]]
        job.last = indices[0]
        TABLE[indices[1]]
    finally:
        pass
    job.last = indices[1] + 100


def _fails_in_a_loop(job, indices):
    for i in indices:
        TABLE[i]
        job.last = i
    job.last = indices[1] + 100


def _fails_after_a_branch(job, indices):
    if indices[0] < 3:
        job.last = indices[0]
    TABLE[indices[0]], TABLE[indices[1]]
    job.last = indices[1] + 100


@pytest.mark.parametrize("step", [_fails_in_a_try, _fails_in_a_loop, _fails_after_a_branch])
def test_a_failure_before_the_first_write_leaves_what_the_last_call_wrote(step):
    def make():
        job = types.SimpleNamespace(last=tf.constant(-1))
        return (lambda indices: step(job, indices)), job.__dict__

    agree(make, [0, 1], [5, 0], [2, 5], [5, 0])
