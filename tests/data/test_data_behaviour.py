"""Datasets against plain Python, decorated and not. The values of the edge cases are TensorFlow's."""

import collections
import gc
import itertools
import pathlib
import re
import runpy
import weakref

import numpy as np
import pytest

import autograph as tf

Dataset = tf.data.Dataset
Point = collections.namedtuple("Point", "x y")


def items(dataset):
    return [tf.nest.map_structure(lambda x: np.asarray(x).tolist(), item) for item in dataset.as_numpy_iterator()]


def stacked(dataset):
    found = []
    for item in dataset:
        found.append(item)
    return tf.stack(found)


def both_ways(function, *arguments):
    plain, decorated = (np.asarray(f(*arguments)).tolist() for f in (function, tf.function(function)))
    assert decorated == plain
    return plain


def test_tuples_and_dicts_nest_and_lists_do_not():
    data = Dataset.from_tensor_slices({"p": Point([1, 2], [[3.0], [4.0]]), "name": ["a", "b"], "gap": None})
    assert items(data) == [{"p": (1, [3.0]), "name": b"a", "gap": None}, {"p": (2, [4.0]), "name": b"b", "gap": None}]
    assert data.batch(2).element_spec["p"] == Point(tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, 1]))
    assert items(Dataset.from_tensor_slices(Point([1], [2])).map(lambda p: [p.y, p.x])) == [(2, 1)]
    assert items(Dataset.zip({"b": Dataset.range(1), "a": data.map(lambda d: d["p"])})) == [{"a": (1, [3.0]), "b": 0}]


@pytest.mark.parametrize(
    ("build", "cardinality"),
    [
        (lambda: Dataset.range(5, 0, -2, output_type=tf.float32), 3),
        (lambda: Dataset.range(4).take(-1), 4),
        (lambda: Dataset.range(4).skip(-1), 0),
        (lambda: Dataset.range(0).repeat(), 0),
        (lambda: Dataset.range(4).repeat().batch(3).skip(5), tf.data.INFINITE_CARDINALITY),
        (lambda: Dataset.range(4).repeat().enumerate().take(9), 9),
        (lambda: Dataset.range(4).filter(lambda x: x > 1).take(1), tf.data.UNKNOWN_CARDINALITY),
        (lambda: Dataset.range(4).batch(2).unbatch(), tf.data.UNKNOWN_CARDINALITY),
        (lambda: Dataset.range(5).batch(2, drop_remainder=True).unbatch(), 4),
    ],
)
def test_cardinality(build, cardinality):
    assert both_ways(lambda: build().cardinality()) == cardinality


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: Dataset.from_tensor_slices(([1, 2], [1])), ValueError, "2 and 1 rows"),
        (lambda: Dataset.from_tensor_slices(1), ValueError, "rank at least 1"),
        (lambda: Dataset.range(0, 5, 0), tf.errors.InvalidArgumentError, "must not be zero"),
        (lambda: Dataset.range(3).batch(0), tf.errors.InvalidArgumentError, "batch size must be greater than zero"),
        (lambda: Dataset.range(3).shuffle(-1), tf.errors.InvalidArgumentError, "buffer size must be greater"),
        (lambda: Dataset.range(3).filter(lambda x: x), ValueError, "bool scalar, not int64"),
        (lambda: Dataset.range(3).map(lambda x: None), ValueError, "at least one tensor"),
        (lambda: Dataset.range(3).flat_map(lambda x: x), TypeError, "must be a Dataset"),
        (lambda: Dataset.zip([Dataset.range(3)]), TypeError, "must be a Dataset"),
        (lambda: Dataset.range(3).concatenate(Dataset.from_tensors(1)), TypeError, "cannot follow"),
        (lambda: len(Dataset.range(3).repeat()), TypeError, "infinite"),
        (lambda: len(Dataset.range(3).filter(lambda x: True)), TypeError, "unknown"),
        (lambda: items(Dataset.range(4).map(tf.range).batch(2)), tf.errors.InvalidArgumentError, "shape"),
        (lambda: items(Dataset.range(4).map(tf.range).padded_batch(4, [2])), tf.errors.OpError, "larger than"),
        (lambda: items(Dataset.from_generator(lambda: [[1, 2]], tf.int32, [3])), tf.errors.OpError, r"\(3,\) was"),
        (lambda: Dataset.from_generator(iter([1]), tf.int32), TypeError, "needs a function"),
        (lambda: Dataset.range(3).reduce(tf.constant(0), lambda s, x: x), TypeError, "int32 state into int64"),
        (lambda: tf.function(lambda d: d.as_numpy_iterator())(Dataset.range(1)), RuntimeError, "loop over"),
    ],
)
def test_mistakes_are_named(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()


def test_jumps_enumerate_and_zip_work_in_a_graph_loop(backend):
    def first_large_product(left, right, limit):
        for position, (a, b) in enumerate(zip(left, right)):
            if a % 2 == 1:
                continue
            if a > 6:
                break
            if a * b > limit:
                return position
        return -1

    left, right = Dataset.range(100).repeat(), Dataset.from_tensor_slices(np.arange(20, 0, -1))
    limits = [tf.constant(limit, tf.int64) for limit in (0, 70, 1000)]
    assert [both_ways(first_large_product, left, right, limit) for limit in limits] == [2, 6, -1]


def test_pipelines_in_memory_need_no_host_call(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "cpu")
    rows = Dataset.from_tensor_slices(np.ones((10, 3), np.float32))
    data = (
        Dataset.zip(rows, Dataset.range(10))
        .shuffle(4, seed=1)
        .map(lambda x, i: x * 2)
        .repeat(3)
        .batch(4)
        .take(5)
        .enumerate()
    )

    @tf.function
    def total(source):
        result = 0.0
        for _, batch in source:
            result += tf.reduce_sum(batch)
        return result

    assert total(data) == 20 * 6
    assert not total.get_concrete_function(data).host_calls()
    iterator = iter(rows.shuffle(10).repeat(2).batch(4).enumerate())
    assert not total.get_concrete_function(iterator).host_calls()
    assert total(iterator) == 60


def test_ragged_and_filtered_pipelines_need_no_host_call():
    @tf.function
    def last(n):
        data = Dataset.range(n).filter(lambda x: x > 1).skip(1).concatenate(Dataset.range(2)).flat_map(Dataset.range)
        return data.map(tf.range).padded_batch(2).unbatch().reduce(0, lambda _, row: tf.size(row))

    assert not last.get_concrete_function(tf.TensorSpec([], tf.int64)).host_calls()


def test_a_batch_of_slices_is_one_gather():
    @tf.function
    def first(features, labels):
        sources = Dataset.from_tensor_slices(features), Dataset.from_tensor_slices(labels)
        return next(iter(Dataset.zip(sources).skip(1).batch(4)))

    types = [op.type for op in first.get_concrete_function(tf.ones([9, 2]), tf.ones([9])).graph.get_operations()]
    assert types.count("GatherV2") == 2 and not any("While" in kind for kind in types)


def test_lengths_windows_and_rebuilt_functions_are_data(backend):
    def build(rows, size):
        return Dataset.from_tensor_slices(np.ones((rows, 2))).map(lambda x: x * 2).shuffle(rows).batch(size)

    total = tf.function(lambda data: data.reduce(np.float64(0), lambda total, x: total + tf.reduce_sum(x)))
    datasets = [build(5, 2), build(9, 4), build(9, 2).take(3), build(7, 3).take(1)]
    assert [total(data) for data in datasets] == [20, 36, 24, 12]
    assert total.experimental_get_tracing_count() == 1
    batches = Dataset.from_tensor_slices(np.ones((9, 2))).batch(2)
    assert [total(data) for data in (batches, batches.skip(3), batches.take(4).skip(1))] == [18, 6, 12]
    assert total.experimental_get_tracing_count() == 2


def test_a_trace_does_not_keep_its_dataset_alive():
    count, rows = tf.function(lambda data: data.reduce(0, lambda n, _: n + 1)), tf.ones([5])
    assert count(Dataset.from_tensor_slices(rows)) == 5
    watcher = weakref.ref(rows)
    del rows
    gc.collect()
    assert watcher() is None


def test_sizes_and_closures_may_be_tensors_of_the_trace(backend):
    def function(values, size, scale):
        data = Dataset.from_tensor_slices(tf.boolean_mask(values, values > 0)).map(lambda x: x * scale)
        return stacked(data.repeat(size).batch(size).skip(size - 1).map(lambda x: tf.reduce_sum(x) + len(data)))

    assert both_ways(function, tf.constant([1, -2, 3, 5]), tf.constant(2), tf.constant(10)) == [63, 83]


def test_a_dataset_can_be_returned_and_chosen_by_a_tensor(backend):
    @tf.function
    def build(n):
        data = Dataset.range(9).map(lambda x: x * n)
        if n > 2:
            data = data.skip(6)
        return data

    assert [items(build(tf.constant(n, tf.int64))) for n in (1, 3)] == [list(range(9)), [18, 21, 24]]


def test_map_is_traced_once_and_reads_variables_for_each_item(capsys):
    scale, data = tf.Variable(1, dtype=tf.int64), Dataset.range(2)
    for offset in (10, 100):
        data = data.map(lambda x: print("traced") or (x + offset) * scale)
    assert items(data) == [110, 111]
    scale.assign(2)
    assert items(data) == [240, 244] and capsys.readouterr().out == "traced\n" * 2


@pytest.mark.parametrize("seed", [None, 3])
def test_each_pass_has_a_new_order_and_decorating_does_not_change_it(seed, backend):
    def orders(wrap):
        tf.random.set_seed(1)
        data, run = Dataset.range(12).shuffle(12, seed).repeat(2), wrap(stacked)
        return np.reshape([run(data), run(data)], (4, 12)).tolist()

    plain = orders(lambda function: function)
    assert orders(tf.function) == plain
    assert all(sorted(order) == list(range(12)) for order in plain) and len(set(map(tuple, plain))) == 4


def test_a_shuffle_is_uniform_and_looks_no_further_than_its_buffer():
    tf.random.set_seed(0)
    orders = collections.Counter(map(tuple, items(Dataset.range(3).shuffle(3).repeat(600).batch(3))))
    assert len(orders) == 6 and min(orders.values()) > 65
    assert all(x < position + 5 for position, x in enumerate(items(Dataset.range(10**15).shuffle(5).take(200))))


@pytest.mark.parametrize(
    "freeze", [lambda d: d.shuffle(9, reshuffle_each_iteration=False), lambda d: d.shuffle(9).cache()]
)
def test_an_order_can_be_frozen(freeze, backend):
    def two_passes():
        return stacked(freeze(Dataset.range(9)).repeat(2).batch(9))

    tf.random.set_seed(0)
    for first, second in (two_passes().numpy().tolist(), tf.function(two_passes)().numpy().tolist()):
        assert first == second != sorted(first)


def test_a_generator_runs_once_for_each_pass_and_only_as_far_as_needed(backend):
    log = []

    def ragged(count):
        for length in range(count):
            log.append(length)
            yield {"row": [1.0] * length}

    def sizes(data):
        return stacked(data.shuffle(1).map(lambda item: tf.size(item["row"])))

    data = Dataset.from_generator(ragged, {"row": tf.float32}, args=[4])
    assert both_ways(sizes, data.take(2)) == [0, 1] and log == [0, 1] * 2
    log.clear()
    assert both_ways(sizes, data.cache()) == [0, 1, 2, 3] == log


def test_strings_are_batched_and_padded(backend):
    data = Dataset.from_tensor_slices(["a", "b", "c"]).batch(2).padded_batch(2, padding_values="-")
    assert both_ways(lambda data: next(iter(data)), data) == [[b"a", b"b"], [b"c", b"-"]]


@pytest.mark.parametrize("captured", [False, True])
@pytest.mark.parametrize("in_python", [False, True])
def test_an_iterator_keeps_its_position_across_calls_and_raises_at_its_end(captured, in_python, backend):
    iterator = iter(
        Dataset.from_generator(lambda: range(6), tf.int64, []) if in_python else Dataset.range(6).shuffle(1)
    )
    pair = tf.function(lambda given: next(given or iterator) * 10 + (given or iterator).get_next())
    argument = None if captured else iterator
    assert [pair(argument), next(iterator), pair(argument), next(iterator)] == [1, 2, 34, 5]
    with pytest.raises(tf.errors.OutOfRangeError, match="End of sequence"):
        pair(argument)
    assert next(iterator, None) is None and pair.experimental_get_tracing_count() == 1


def test_next_gives_its_default_at_the_end(backend):
    def function():
        iterator = iter(Dataset.range(2).filter(lambda x: x > 0))
        return tf.stack([next(iterator, -1), next(iterator, -1)])

    assert both_ways(function) == [1, -1]


def test_zip_takes_one_item_too_many_from_an_iterator_as_python_does(backend):
    def function(n):
        iterator = iter(Dataset.range(6))
        for _ in zip(iterator, tf.range(n)):
            pass
        return next(iterator)

    assert both_ways(function, tf.constant(2)) == 3


def test_python_can_unpack_a_dataset_only_if_its_end_is_known(monkeypatch):
    def function(data):
        return tf.stack([x for (x,) in itertools.permutations(data or Dataset.range(2), 1)])

    assert both_ways(function, None) == [0, 1]
    monkeypatch.setattr("autograph.data.iterators._MOST_UNROLLED", 10)
    with pytest.raises(TypeError, match="(?s)traced 10 times.*Fix: loop over the dataset"):
        tf.function(function)(Dataset.range(2).filter(lambda x: True))


def test_datasets_can_be_chained():
    def function(data):
        return tf.stack(list(itertools.chain(Dataset.range(2), data)))

    assert both_ways(function, Dataset.range(3)) == [0, 1, 0, 1, 2]


def test_a_dataset_or_iterator_in_an_attribute_can_be_replaced(backend):
    holder = tf.Module()

    @tf.function
    def function():
        return sum(holder.data) + next(holder.iterator)

    for count in (3, 5, 4):
        holder.data, holder.iterator = Dataset.range(count), iter(Dataset.range(100, 200))
        assert [function(), function()] == [sum(range(count)) + 100, sum(range(count)) + 101]


def test_a_new_iterator_for_each_epoch_reuses_the_trace():
    step, data, firsts = tf.function(lambda iterator: next(iterator)), Dataset.range(3, 9), []
    kept = iter(data)
    for _ in range(4):
        iterator = iter(data)
        firsts += [step(iterator), step(iterator), step(kept)]
    assert firsts == [3, 4, 3, 3, 4, 4, 3, 4, 5, 3, 4, 6] and step.experimental_get_tracing_count() == 2


def test_an_iterator_made_in_a_graph_is_shared_by_loops_branches_and_callees(backend):
    fetch = tf.function(lambda iterator: next(iterator))

    def function(n):
        iterator, found = iter(Dataset.range(20).filter(lambda x: x != 3)), []
        for _ in tf.range(n):
            found.append(fetch(iterator))
        for x in iterator:
            if x % 2 == 0:
                found.append(next(iterator))
            if x > 6:
                break
        return tf.stack([*found, next(iterator)])

    assert both_ways(function, tf.constant(2)) == [0, 1, 4, 7, 9, 10]


def test_no_gradient_flows_through_a_pipeline(backend):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = 0.0
            for batch in Dataset.from_tensor_slices(x).batch(2):
                total += tf.reduce_sum(batch) * x[0]
        return tape.gradient(total, x)

    assert both_ways(gradient, tf.constant([1.0, 2.0, 4.0])) == [7, 0, 0]


def test_the_example_in_the_manual_runs(tmp_path):
    manual = (pathlib.Path(__file__).parents[2] / "docs" / "datasets.md").read_text()
    (tmp_path / "example.py").write_text(re.search(r"```python\n(.*?)```", manual, re.S)[1])
    assert runpy.run_path(str(tmp_path / "example.py"))["total"].experimental_get_tracing_count() == 1
