"""Context managers hear of failures in the run, and Ctrl-C in a compiled loop runs the cleanup."""

import contextlib
import logging
import os
import signal
import threading

import pytest
from unwinding_oracle import agree, agree_on

import autograph as tf
from autograph.runtime.errors import BoundsError

pytestmark = pytest.mark.usefixtures("backend")
Invalid = tf.errors.InvalidArgumentError
TABLE = tf.constant([10, 20, 30])


def risky(i):
    if i < 0:
        raise KeyError("negative")
    return TABLE[i]


class Transaction(contextlib.ContextDecorator):
    """Undoes a change to a Variable if its body fails, and swallows a KeyError."""

    def __init__(self, variable, log):
        self.variable, self.log = variable, log

    def __enter__(self):
        self.before = self.variable.read_value()
        return self

    def __exit__(self, kind, error, traceback):
        if kind is None:
            self.log.append("committed")
            return False
        self.variable.assign(self.before)
        self.log.append(kind.__name__)
        return issubclass(kind, KeyError)


@contextlib.contextmanager
def transaction(variable, log):
    before = variable.read_value()
    try:
        yield
    except KeyError:
        variable.assign(before)
        log.append("KeyError")
    except Invalid:
        variable.assign(before)
        raise
    else:
        log.append("committed")


@contextlib.contextmanager
def careless(variable, log):
    yield
    log.append("left")


@contextlib.contextmanager
def nested(variable, log):
    with careless(variable, log), transaction(variable, log):
        yield


MANAGERS = [Transaction, transaction, careless, nested, lambda *_: contextlib.suppress(KeyError, Invalid)]


@pytest.mark.parametrize("manager", MANAGERS)
def test_a_manager_sees_how_its_body_ended(manager):
    def make():
        w, log = tf.Variable(0), []

        def function(i):
            reached = 0
            with manager(w, log):
                w.assign_add(1)
                reached = 1
                w.assign_add(risky(i))
                return 2
            return reached

        return function, w, log

    agree(make, 0, -1, 5)


@pytest.mark.parametrize("manager", MANAGERS)
def test_a_manager_in_a_loop(manager):
    def make():
        w = tf.Variable(0)

        def function(indices):
            done = 0
            for i in indices:
                with manager(w, []):
                    w.assign_add(1)
                    w.assign_add(risky(i))
                    done += 1
            return done

        return function, w

    agree(make, [0, 1, 2], [0, -1, 2], [1, 5, 0])


@pytest.mark.parametrize("manager", [Transaction, transaction])
def test_a_manager_as_a_decorator(manager):
    def make():
        w, log = tf.Variable(0), []

        @manager(w, log)
        def add(i):
            w.assign_add(1)
            w.assign_add(risky(i))

        return lambda i: add(i), w, log

    agree(make, 0, -1, 5)


def test_an_exit_stack_unwinds_in_order():
    def make():
        w, log = tf.Variable(0), []

        def function(i):
            with contextlib.ExitStack() as stack:
                stack.callback(w.assign_add, 1000)
                stack.enter_context(Transaction(w, log))
                stack.enter_context(careless(w, log))
                w.assign_add(1)
                w.assign_add(risky(i))

        return function, w, log

    agree(make, 0, -1, 5)


@pytest.mark.parametrize("scope", [tf.GradientTape, lambda: tf.name_scope("a"), lambda: tf.device("CPU:0")])
def test_a_manager_may_wrap_one_of_ours(scope):
    class Wrapper:
        def __enter__(self):
            self.inner = scope()
            self.inner.__enter__()

        def __exit__(self, *outcome):
            return self.inner.__exit__(*outcome)

    def function(i):
        with Wrapper():
            return risky(i)

    agree_on(function, 0, -1, 5)


def test_a_generator_that_is_left_by_hand_falls_back(fallback):
    def make():
        log = []

        def function(i):
            (manager := careless(None, log)).__enter__()
            try:
                return risky(i)
            finally:
                manager.__exit__(None, None, None)

        return function, log

    with pytest.warns(tf.errors.FallbackWarning, match="generator"):
        agree(make, 0, 5)


def test_an_exit_stack_that_is_closed_by_hand_falls_back(fallback):
    def make():
        w, log = tf.Variable(0), []

        def function(i):
            stack = contextlib.ExitStack()
            try:
                stack.enter_context(careless(w, log))
                return risky(i)
            finally:
                stack.close()

        return function, log

    with pytest.warns(tf.errors.FallbackWarning, match="ExitStack"):
        agree(make, 0, 5)


def test_a_manager_is_told_the_class_that_python_code_raised():
    def make():
        w, log = tf.Variable(0), []

        def function(i):
            with Transaction(w, log):
                w.assign_add(1)
                tf.py_function(lambda i: 1 / {0: 1, 1: 0}[int(i)], [i], [])

        return function, w, log

    agree(make, 0, 1, 2)


def test_values_made_under_a_manager_that_swallows_nothing_stay_plain():
    class Quiet:
        def __enter__(self):
            pass

        def __exit__(self, *outcome):
            pass

    def function(i):
        with Quiet():
            names = {"a"}
            items = same = [risky(i)]
            names.add("b")
            items.append(risky(i + 1))
        items.append(tf.constant(len(names)))
        return tf.stack(same)

    agree_on(function, 0, 2, -1)


@contextlib.contextmanager
def interrupted(error=KeyboardInterrupt):
    def handler(*_):
        raise error

    previous = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.15)
    try:
        yield
        assert signal.getsignal(signal.SIGVTALRM) is handler
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


FOR_EVER = tf.constant(10**15, tf.int64)


@pytest.mark.parametrize("decorate", [lambda function: function, tf.function], ids=["plain", "decorated"])
def test_ctrl_c_runs_finally_with_the_state_of_the_last_iteration(decorate):
    steps, saved, lock = tf.Variable(0, dtype=tf.int64), tf.Variable(-1, dtype=tf.int64), threading.Lock()

    @decorate
    def spin(n):
        for _ in tf.range(n):
            steps.assign_add(1)

    @tf.function
    def train(n):
        with lock:
            try:
                spin(n)
            finally:
                saved.assign(steps)

    train(tf.constant(3, tf.int64))
    with interrupted(), pytest.raises(KeyboardInterrupt):
        train(FOR_EVER)
    assert saved.numpy() == steps.numpy() > 3
    assert not lock.locked()


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_what_a_signal_raises_can_be_caught(error):
    @tf.function
    def count(n):
        iterations = tf.constant(0, tf.int64)
        try:
            while iterations < n:
                iterations += 1
        except error:
            return iterations, True
        return iterations, False

    assert not count(tf.constant(3, tf.int64))[1]
    with interrupted(error):
        iterations, was_stopped = count(FOR_EVER)
    assert was_stopped and iterations > 3


def test_ctrl_c_keeps_the_writes_of_the_iterations_so_far():
    class Trainer:
        def __init__(self):
            self.calls, self.steps, self.w = 0, 0, tf.Variable(0, dtype=tf.int64)

        @tf.function
        def fit(self, n):
            self.calls += 1
            for _ in tf.range(n):
                self.w.assign_add(1)
                self.steps += 1

    trainer = Trainer()
    for _ in range(5):
        trainer.fit(tf.constant(1, tf.int64))
    with interrupted(), pytest.raises(KeyboardInterrupt):
        trainer.fit(FOR_EVER)
    assert trainer.calls == 6 and trainer.steps == trainer.w.numpy() > 5


@pytest.mark.parametrize("index", [-1, 5])
def test_a_library_s_objects_are_left_whatever_fails(index, tmp_path):
    lock, path = threading.Lock(), tmp_path / "log.txt"

    @tf.function
    def function(i):
        with lock, contextlib.ExitStack() as stack:
            file = stack.enter_context(open(path, "w"))
            file.write("before")
            assert i >= 0
            tf.range(3)[i]
            file.write(", after")

    function(tf.constant(0))
    with pytest.raises((AssertionError, Invalid)):
        function(tf.constant(index))
    assert not lock.locked() and path.read_text() == "before"


def test_what_a_host_call_raises_can_be_caught(tmp_path):
    def function(i):
        try:
            if i > 0:
                os.rmdir(str(tmp_path / "missing"))
        except FileNotFoundError:
            return 1
        return 0

    agree_on(function, 0, 1)


def test_a_log_is_told_which_exception_is_being_handled(caplog):
    @tf.function
    def function(i):
        try:
            risky(i)
        except Exception:
            logging.getLogger(__name__).exception("no entry")

    for index in (0, -1, 5):
        function(tf.constant(index))
    assert [record.exc_info[0] for record in caplog.records] == [KeyError, BoundsError]


class _LooksUpOnExit:
    def __init__(self, index):
        self.index = index

    def __enter__(self):
        return self

    def __exit__(self, *outcome):
        TABLE[self.index]


def test_a_swallowed_failure_in_cleanup_cancels_a_return():
    def from_finally(i):
        with contextlib.suppress(tf.errors.InvalidArgumentError):
            try:
                return i
            finally:
                TABLE[i]
        return -1

    def from_the_next_manager(i):
        with contextlib.suppress(tf.errors.InvalidArgumentError), _LooksUpOnExit(i):
            return i
        return -1

    agree_on(from_finally, 1, 5)
    agree_on(from_the_next_manager, 1, 5)


def test_a_swallowed_failure_in_cleanup_cancels_a_break_or_a_continue():
    def function(indices):
        total = 0
        for i in indices:
            with contextlib.suppress(tf.errors.InvalidArgumentError), _LooksUpOnExit(i):
                if i % 2:
                    break
                continue
            total += i
        return total

    agree_on(function, [0, 5, 6], [7, 1, 8], [4, 2, 9])


def test_a_return_that_is_cancelled_inside_finally_leaves_the_earlier_jump_under_way():
    def function(i, j):
        try:
            if j > 0:
                return j
        finally:
            with contextlib.suppress(tf.errors.InvalidArgumentError), _LooksUpOnExit(i):
                return i + 100  # noqa: B012
        return -1

    agree_on(function, (1, 0), (1, 2), (5, 0), (5, 2))
