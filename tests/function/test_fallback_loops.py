"""The tensor loops of a function that has fallen back are compiled, and do what Python's do."""

import itertools
import random
import sys

import numpy as np
import pytest

import autograph as tf

c = tf.constant
pytestmark = [
    pytest.mark.usefixtures("fallback"),
    pytest.mark.filterwarnings("ignore::autograph.errors.FallbackWarning"),
]
set_loop_options = tf.autograph.experimental.set_loop_options


class Probe:
    """Counts the iterations that Python runs, and those that a trace does."""

    def __init__(self):
        self._eager, self._traced = tf.Variable(0), tf.Variable(0)

    def __call__(self):
        (self._eager if tf.executing_eagerly() else self._traced).assign_add(1)

    def counts(self):
        return int(self._eager), int(self._traced)


def plain(value):
    return tf.nest.map_structure(lambda leaf: np.asarray(leaf).tolist(), value)


def over_a_tensor(x, n, probe):
    total, count, rate = 0.0, 0, 0.1
    for item in x:
        probe()
        total += item * n
        count += 1
        rate *= 0.5
    return total, type(count) is int, repr(rate)


def while_a_tensor_holds(x, n, probe):
    history = []
    while tf.reduce_sum(x) > 1 and len(x) > 0:
        probe()
        x = x / 2
        history.append(x[0] + n)
    return history


def over_zip_and_enumerate(x, n, probe):
    best = None
    for position, (a, b) in enumerate(zip(x, x[::-1]), 1):
        probe()
        if a > b:
            best = position
    return best + n


def over_a_range_of_a_tensor(x, n, probe):
    total = 0
    for i in range(tf.size(x) + n):
        probe()
        total += i * 2**33
    return total >> 33


def over_a_dataset(x, n, probe):
    total = 0.0
    for batch in tf.data.Dataset.from_tensor_slices(x).batch(2):
        probe()
        total += tf.reduce_max(batch)
    return total


def returns_from_the_loop(x, n, probe):
    for item in x:
        probe()
        if item > n:
            return item, "found"
    return x[0], "none"


def through_a_closure_and_an_object(x, n, probe):
    totals = Totals()
    calls = 0

    def note(item):
        nonlocal calls
        calls += 1
        totals.add(item)

    for item in x:
        probe()
        note(item)
    return calls, totals.value


class Totals:
    def __init__(self):
        self.value = 0.0

    def add(self, item):
        self.value += item


def inside_a_python_loop(x, n, probe):
    found = set()
    for step in range(3):
        for item in x:
            probe()
            x = x + item * step
        found.add(float(x.numpy()[0]))
    return sorted(found)


def explicit(x, n, probe):
    return tf.while_loop(lambda y: y[0] < 100, lambda y: (probe() or y * 2 + n,), (x,))


def until_a_break(x, n, probe):
    iterations = 0
    while True:
        probe()
        iterations += 1
        x = x / 2
        if x[0] < 0.1:
            break
    return iterations


def long_range_with_a_break(x, n, probe):
    for iteration in range(1000):
        probe()
        x = x / 2
        if x[0] < 0.1:
            break
    return iteration


@pytest.mark.parametrize(
    ("loop", "python_iterations"),
    [
        (over_a_tensor, 0),
        (while_a_tensor_holds, 0),
        (over_zip_and_enumerate, 0),
        (over_a_range_of_a_tensor, 0),
        (over_a_dataset, 0),
        (returns_from_the_loop, 0),
        (through_a_closure_and_an_object, 0),
        (inside_a_python_loop, 0),
        (explicit, 0),
        (until_a_break, 1),
        (long_range_with_a_break, 1),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_tensor_loop_is_compiled_for_all_calls(loop, python_iterations):
    probe, oracle = Probe(), Probe()
    staged = tf.function(lambda x: loop(x, int(x.numpy()[0]), probe))
    for first in range(1, 13):  # More than a loop may be traced.
        x = c([first, 9.0, 2.0, 0.5])
        assert plain(staged(x)) == plain(tf.nest.map_structure(tf.convert_to_tensor, loop(x, first, oracle)))
    assert probe.counts() == (12 * python_iterations, oracle.counts()[0] - 12 * python_iterations)


def test_a_loop_that_replaces_an_array_leaves_an_array():
    @tf.function
    def run(x):
        array = x.numpy()
        for _ in tf.range(2):
            array = array * 2
        return isinstance(array, np.ndarray)

    assert run(c([1.0]))


def test_a_loop_that_replaces_an_attribute_leaves_numpy_its_values():
    totals = Totals()
    totals.value = np.float32(1)

    @tf.function
    def run(x):
        x.numpy()
        for _ in x:
            totals.add(1)

    run(c([1, 2]))
    assert (type(totals.value), totals.value) == (np.float32, 3)


def test_each_epoch_of_a_training_loop_is_one_compiled_run():
    def train(decorate):
        weights, optimizer, probe, rates = tf.Variable([0.0, 1.0]), tf.optimizers.Adam(0.1), Probe(), random.Random(0)

        @decorate
        def run(batches):
            losses = []
            for _ in range(12):
                total, target = 0.0, rates.random()
                for batch in batches:
                    probe()
                    with tf.GradientTape() as tape:
                        loss = tf.reduce_mean((batch * weights - target) ** 2)
                    optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
                    total += loss
                losses.append(total.numpy())
            return losses

        return run(tf.data.Dataset.from_tensor_slices(tf.reshape(tf.range(12.0), [6, 2])).batch(2)), probe.counts()

    (losses, counts), (expected, _) = train(tf.function), train(lambda function: function)
    np.testing.assert_allclose(losses, expected, rtol=1e-4)
    assert counts == (0, 36)


def has_one_frame_and_sum(items):
    total = 0
    for item in items:
        total += item
        frame = sys._getframe()
    return frame is sys._getframe(), total


def test_a_callee_runs_as_written_unless_it_is_given_tensors():
    @tf.function
    def run(x):
        return has_one_frame_and_sum(x.numpy().tolist()), has_one_frame_and_sum([x[0], x[1]])

    assert plain(run(c([1, 2]))) == ((True, 3), (False, 3))


def test_a_loop_whose_shapes_keep_changing_is_right():
    @tf.function
    def run(x):
        total = 0
        for item in c(np.unique(x.numpy())):
            total += item
        return total

    assert [int(run(tf.range(20) % size)) for size in range(1, 13)] == [sum(range(size)) for size in range(1, 13)]


def test_a_callback_in_a_loop_sees_the_variables_of_its_own_call():
    @tf.function
    def run(x):
        x.numpy()
        seen = []
        for item in x:
            tf.py_function(lambda value: seen.append(int(value)), [item], [])
        return seen

    assert [plain(run(c([n, n + 1]))) for n in range(3)] == [[0, 1], [1, 2], [2, 3]]


@pytest.mark.parametrize("limit", [0, 1, 3, 100])
@pytest.mark.parametrize("is_refused", [False, True], ids=["compiled", "in_python"])
def test_loop_options_hold(limit, is_refused):
    @tf.function
    def run(x):
        x.numpy()
        counts = [0, 0, 0]
        while x[0] > counts[0]:
            set_loop_options(maximum_iterations=limit)
            counts[0] += 1 + 0 * (int(x.numpy()[0]) if is_refused else 0)
        for _ in x:
            set_loop_options(maximum_iterations=c(limit))
            counts[1] += 1 + 0 * (int(x.numpy()[0]) if is_refused else 0)
        while True:
            set_loop_options(maximum_iterations=limit)
            counts[2] += 1 + 0 * (int(x.numpy()[0]) if is_refused else 0)
            if counts[2] >= x[0]:
                break
        return counts

    assert plain(run(c([5] * 5))) == [min(limit, 5)] * 3


@pytest.mark.parametrize("limit", [0, 2, 100])
def test_loop_options_hold_in_a_generator_and_not_in_the_loop_that_reads_it(limit):
    def halves(x):
        while x > 1:
            set_loop_options(maximum_iterations=limit)
            x = x // 2
            yield x

    def firsts(items):
        for item in items:
            set_loop_options(maximum_iterations=limit)
            yield item

    @tf.function
    def run(x):
        found = []
        for item in itertools.chain(halves(x), firsts([7, 8, 9])):
            found.append(item)
        return found

    assert plain(run(c(16))) == [8, 4, 2, 1][:limit] + [7, 8, 9][:limit]


def test_a_list_that_a_loop_might_replace_stays_itself():
    @tf.function
    def f(n):
        items = [n.numpy()]
        append = items.append
        for i in tf.range(n):
            items = [i, *items[:1]]
        append(7)
        return items

    assert plain(f(c(0))) == [0, 7]
