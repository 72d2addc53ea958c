"""Python state that a decorated function shares with the Python code that its graph calls."""

import functools
import heapq
import types

import numpy as np
import pytest
from scenarios import Box

import autograph as tf

ONE = tf.constant(1.0)
INT = tf.TensorSpec([], tf.int32)


def counted_then_read(decorate, box):
    def bump():
        box.count += 1

    return decorate(lambda: [tf.py_function(bump, [], []), box.count][1])


def appended_then_measured(decorate, box):
    @decorate
    def f():
        tf.numpy_function(lambda: box.log.append(1), [], [])
        return len(box.log)

    return f


def both_append(decorate, box):
    @decorate
    def f():
        box.log.append("before")
        tf.py_function(lambda: box.log.append("during"), [], [])
        box.log.append("after")

    return f


def read_on_the_next_iteration(decorate, box):
    def bump():
        box.count += 1

    @decorate
    def f():
        total = 0
        for _ in tf.range(3):
            total += box.count
            tf.py_function(bump, [], [])
        return total

    return f


def changes_a_local(decorate, box):
    @decorate
    def f():
        seen = []
        tf.py_function(lambda: seen.append(1), [], [])
        return len(seen)

    return f


def closes_over_a_loop_variable(decorate, box):
    @decorate
    def f():
        for step in range(3):
            tf.py_function(lambda: box.log.append(step), [], [])

    return f


def counting_generator(decorate, box):
    def rows():
        for row in range(2):
            box.count += 1
            yield row

    f = decorate(lambda data: [sum(row for row in data), box.count])
    return functools.partial(f, tf.data.Dataset.from_generator(rows, output_signature=INT))


def counting_iterator(decorate, box):
    def rows():
        while True:
            box.count += 1
            yield 0

    iterator = iter(tf.data.Dataset.from_generator(rows, output_signature=INT))
    return decorate(lambda: next(iterator) + box.count)


def inside_a_dataset(decorate, box):
    def note(row):
        box.log.append(1)
        return row

    data = tf.data.Dataset.range(2).map(lambda row: tf.py_function(note, [row], tf.int64))
    return decorate(lambda: [sum(1 for _ in data), len(box.log)])


def inside_a_concrete_function(decorate, box):
    def count():
        return box.count

    concrete = tf.function(lambda: tf.py_function(count, [], INT)).get_concrete_function()

    @decorate
    def f():
        box.count += 1
        return concrete()

    return f


def read_beforehand(decorate, box):
    def bump():
        box.count += 1

    @decorate
    def f():
        result = ONE * box.count
        tf.py_function(bump, [], [])
        return result

    return f


def shown_a_list_and_a_deletion(decorate, box):
    box.flag = True

    @decorate
    def f():
        box.log.append(1)
        box.flag = False
        del box.flag
        return tf.py_function(lambda: len(box.log) + 100 * hasattr(box, "flag"), [], INT)

    return f


def generator_reads_fresh_state(decorate, box):
    data = tf.data.Dataset.from_generator(lambda: range(box.count), output_signature=INT)

    @decorate
    def f():
        box.count += 1
        return sum(row for row in data)

    return f


def both_only_read(decorate, box):
    table = np.arange(3.0)
    return decorate(lambda: tf.numpy_function(lambda: np.dot(table, table), [], tf.float64) + table[1])


def logs_through_a_partial(decorate, box):
    record = functools.partial(lambda log, x: log.append(float(x)), box.log)
    return decorate(lambda: tf.py_function(record, [ONE], []) and None)


def another_class_has_the_same_attribute(decorate, box):
    class World:
        count = 0

        def step(self):
            self.count += 1
            return self.count

    box.world = World()

    @decorate
    def f():
        return tf.py_function(lambda: box.world.step(), [], INT) + box.count

    return f


def history(program, decorate):
    box = types.SimpleNamespace(count=0, log=[])
    f = program(decorate, box)
    return [(np.array(f()).tolist(), box.count, list(box.log)) for _ in range(4)]


STAGED = [read_beforehand, shown_a_list_and_a_deletion, generator_reads_fresh_state, both_only_read]
STAGED += [logs_through_a_partial, another_class_has_the_same_attribute]
REFUSED = {
    counted_then_read: r"box\.count",
    appended_then_measured: r"box\.log",
    both_append: r"box\.log",
    read_on_the_next_iteration: r"box\.count",
    changes_a_local: "seen",
    closes_over_a_loop_variable: "step",
    counting_generator: r"box\.count",
    counting_iterator: r"count",
    inside_a_dataset: r"box\.log",
    inside_a_concrete_function: r"box\.count",
}


@pytest.mark.parametrize("program", STAGED)
def test_what_the_graph_can_follow_stays_compiled(program, backend):
    assert history(program, tf.function) == history(program, lambda f: f)


@pytest.mark.parametrize("program", REFUSED)
def test_what_it_cannot_is_refused_by_name(program):
    with pytest.raises(tf.errors.MutationError, match=rf"(?s){REFUSED[program]}` is .*the graph calls.*Fix"):
        history(program, tf.function)


@pytest.mark.parametrize("program", REFUSED)
def test_and_then_runs_in_python(program, fallback):
    with pytest.warns(tf.errors.FallbackWarning):
        assert history(program, tf.function) == history(program, lambda f: f)


def test_a_change_that_only_the_run_shows_is_an_error():
    heap = []

    @tf.function
    def f():
        tf.py_function(lambda: heapq.heappush(heap, 1), [], [])
        return len(heap)

    with pytest.raises(tf.errors.MutationError, match="`heap` is changed by Python code that the graph calls"):
        f()


@pytest.mark.filterwarnings("ignore::autograph.errors.FallbackWarning")
@pytest.mark.parametrize("how", ["reads", "writes"])
def test_a_trace_is_reused_only_for_a_generator_that_shares_the_same_state(how, fallback):
    def observed(decorate):
        mine, other = Box(count=0), Box(count=3)

        def rows(box):
            def generate():
                box.count += how == "writes"
                yield box.count

            reader = lambda: [box.count]
            return tf.data.Dataset.from_generator(generate if how == "writes" else reader, output_signature=INT)

        @decorate
        def f(data):
            mine.count = 5
            return sum(row for row in data) + mine.count

        return [(int(f(rows(box))), setattr(mine, "count", 0)) for box in (other, other, mine, other)]

    assert observed(tf.function) == observed(lambda function: function)


def test_generators_that_share_nothing_with_a_function_share_its_trace():
    box = Box(calls=[])
    f = tf.function(lambda data: (box.calls.append(1), sum(row for row in data))[1])
    totals = [int(f(tf.data.Dataset.from_generator(lambda: range(n), output_signature=INT))) for n in (2, 3, 4)]
    assert (totals, f.experimental_get_tracing_count()) == ([1, 3, 6], 1)
