"""Iterators that outlive the function that made them, optional items, and positions in checkpoints."""

import functools
import gc
import threading
import warnings

import numpy as np
import pytest

import autograph as tf

Dataset = tf.data.Dataset

PIPELINES = {
    "range": lambda x: Dataset.range(20),
    "slices": lambda x: Dataset.from_tensor_slices(x * 2).repeat().batch(2),
    "closure": lambda x: Dataset.range(20).map(lambda i: x + tf.cast(i, x.dtype)).filter(lambda y: y[0] != 3),
    "shuffled": lambda x: Dataset.range(3).shuffle(3, seed=1).repeat(),
    "ragged_shuffle": lambda x: Dataset.range(4).flat_map(Dataset.range).map(tf.range).unbatch().repeat().shuffle(3, 2),
    "generator": lambda x: Dataset.from_generator(lambda: ([1] * n for n in range(9)), tf.int32, [None]).shuffle(3, 4),
}


def plain(items):
    return [np.asarray(item).tolist() for item in items]


def agrees(program):
    wanted = plain(program(lambda function: function))
    assert plain(program(tf.function)) == wanted
    return wanted


@pytest.mark.parametrize("name", PIPELINES)
def test_an_iterator_made_on_the_first_call_goes_on(name, backend):
    def program(wrap):
        holder = tf.Module()
        holder.items = None

        @wrap
        def step(x):
            if holder.items is None:
                holder.items = iter(PIPELINES[name](x))
            return next(holder.items)

        x = tf.constant([1.0, 2.0, 4.0])
        return [step(x), next(holder.items), *[step(x + 1) for _ in range(5)]]

    agrees(program)


def test_each_call_returns_an_iterator_of_its_own(backend):
    def program(wrap):
        @wrap
        def begin(n):
            data = Dataset.range(n).shuffle(9, seed=1)
            items = iter(data.repeat())
            return items, next(items), items, data

        (a, first, same, data), (b, *_) = begin(tf.constant(4, tf.int64)), begin(tf.constant(3, tf.int64))
        return [first, a is same, *[next(each) for _ in range(7) for each in (a, b)], *data]

    agrees(program)


def test_each_call_in_a_trace_returns_a_shuffle_of_its_own(backend):
    def program(wrap):
        @wrap
        def build():
            data = Dataset.range(6).shuffle(6, seed=1).batch(6)
            return data, data.map(lambda x: x * 10)

        @wrap
        def passes():
            (a, scaled), (b, _) = build(), build()
            return [next(iter(each)) for each in (a, b, scaled, b, a)], b

        found, last = passes()
        return [*found, *passes()[0], *last]

    agrees(program)


def test_an_iterator_made_on_every_call_is_not_traced_for_again(request):
    gc.disable()  # It must not matter when the collector happens to run.
    request.addfinalizer(gc.enable)
    feed = tf.Module()

    @tf.function
    def restart(x):
        feed.items = iter(Dataset.from_tensor_slices(x))
        return next(feed.items)

    step, counts = tf.function(lambda: next(feed.items)), []
    for epoch in range(12):
        assert plain([restart(tf.range(5) + epoch), step(), step()]) == [epoch, epoch + 1, epoch + 2]
        counts.append(restart.experimental_get_tracing_count() + step.experimental_get_tracing_count())
    assert counts[-1] == counts[5]


@pytest.mark.parametrize("begins_outside", [False, True])
def test_a_tensor_decides_when_an_iterator_is_replaced(begins_outside, backend):
    def program(wrap):
        feed, data = tf.Module(), Dataset.range(9)
        feed.items = iter(data) if begins_outside else None

        @wrap
        def step(again):
            if again:
                feed.items = iter(data)
            return tf.constant(-1, tf.int64) if feed.items is None else next(feed.items)

        return [step(tf.constant(again)) for again in (False, True, False, False, True, False, False)]

    assert agrees(program)[1:] == [0, 1, 2, 0, 1, 2]


def test_a_loop_begins_another_pass_when_one_ends(backend):
    def program(wrap):
        @wrap
        def cycle(count):
            data = Dataset.range(3)
            items, found = iter(data), []
            for _ in tf.range(count):
                item = items.get_next_as_optional()
                if not item.has_value():
                    items = iter(data)
                    item = items.get_next_as_optional()
                found.append(item.get_value())
            return tf.stack(found), items

        found, items = cycle(tf.constant(7))
        return [*found, *items]

    assert agrees(program) == [0, 1, 2] * 3


def test_a_cached_property_makes_an_iterator_under_a_tensor_condition():
    def program(wrap):
        class Lazy:
            items = functools.cached_property(lambda self: iter(Dataset.range(9)))

            @wrap
            def step(self, wanted):
                return next(self.items) if wanted else tf.constant(-1, tf.int64)

        lazy = Lazy()
        return [lazy.step(tf.constant(wanted)) for wanted in (False, True, False, True, True)]

    assert agrees(program) == [-1, 0, -1, 1, 2]


def test_a_callee_makes_an_iterator_beside_a_variable(backend):
    def program(wrap):
        model, begin = tf.Module(), wrap(lambda n: iter(Dataset.range(n, 99)))
        model.total = None

        @wrap
        def step(n):
            if model.total is None:
                model.total, model.items = tf.Variable(0, dtype=tf.int64), begin(n)
            return model.total.assign_add(next(model.items)) + 0

        return [step(tf.constant(5, tf.int64)) for _ in range(3)]

    assert agrees(program) == [5, 11, 18]


def test_a_concrete_function_returns_an_iterator():
    begin = tf.function(lambda x: iter(Dataset.from_tensor_slices(x))).get_concrete_function(tf.TensorSpec([None]))
    assert "x" in str(begin) and plain(begin(tf.constant([1.0, 2.0]))) == [1, 2]


@pytest.mark.parametrize("in_python", [False, True])
def test_an_optional_is_a_loop_variable_and_a_result(in_python, backend):
    def program(wrap):
        rows = Dataset.from_generator(lambda: range(5), tf.int64, []) if in_python else Dataset.range(5)
        items = iter(rows.batch(2).map(lambda x: {"x": x}))

        @wrap
        def total():
            item, result = items.get_next_as_optional(), tf.constant(0, tf.int64)
            while item.has_value():
                result += tf.reduce_sum(item.get_value()["x"])
                item = items.get_next_as_optional()
            return result, item

        result, last = total()
        assert last.element_spec == {"x": tf.TensorSpec([None], tf.int64)}
        with pytest.raises(tf.errors.InvalidArgumentError, match="has no value"):
            wrap(lambda item: item.get_value())(last)
        return [result, last.has_value(), total()[0]]

    assert agrees(program) == [10, False, 0]


def doubled(data):
    for x in data:
        yield x * 2


def first_three(data):
    return sum(y for _, y in zip(range(3), doubled(data)))


def test_a_generator_over_a_dataset_is_staged_only_if_python_knows_the_end(monkeypatch):
    assert tf.function(lambda: sum(doubled(Dataset.range(4))))() == 12
    assert tf.function(lambda: first_three(Dataset.range(2).repeat()))() == 2
    with pytest.raises(TypeError, match=r"(?s)`doubled` has a `yield`.*for x in data.*Fix: use the dataset's `map`"):
        tf.function(first_three)(Dataset.range(2))
    monkeypatch.delenv("AUTOGRAPH_STRICT")
    with pytest.warns(tf.errors.FallbackWarning, match="yield"):
        assert tf.function(first_three)(Dataset.range(2)) == 2


@pytest.mark.parametrize(
    "options", [{"seed": 3}, {}, {"reshuffle_each_iteration": False}], ids=["seeded", "unseeded", "frozen"]
)
def test_a_restored_shuffle_has_the_same_later_passes(options, tmp_path, backend):
    def begin():
        return iter(Dataset.range(8).shuffle(8, **options).repeat().batch(4))

    fetch, old, new = tf.function(lambda items: next(items)), begin(), begin()
    for _ in range(5):
        next(old)
    path = tf.train.Checkpoint(items=old).write(tmp_path / "run")
    wanted = plain(next(old) for _ in range(7))
    for items in (old, new):
        tf.train.Checkpoint(items=items).read(path).assert_consumed()
        assert plain(fetch(items) for _ in range(7)) == wanted
    assert (wanted[1:3] == wanted[3:5] == wanted[5:]) == ("reshuffle_each_iteration" in options)


def test_an_iterator_over_another_pipeline_is_not_restored(tmp_path):
    path = tf.train.Checkpoint(items=iter(Dataset.range(9).repeat())).write(tmp_path / "run")
    with pytest.raises(ValueError, match="another pipeline for items"):
        tf.train.Checkpoint(items=iter(Dataset.range(9))).read(path)


class Feed(tf.Module):
    def __init__(self):
        self.lists = []

    def step(self):
        if not self.lists:
            self.lists.append(iter(Dataset.range(9)))
        return next(self.lists[0])


def test_a_position_waits_for_an_iterator_that_a_function_makes(tmp_path, monkeypatch):
    def roots(feed):
        return tf.train.Checkpoint(feed=feed)

    old = Feed()
    step = tf.function(old.step)
    assert plain([step(), step()]) == [0, 1]
    path = roots(old).write(tmp_path / "run")
    feeds = [Feed() for _ in range(3)]
    for feed in feeds:
        roots(feed).read(path)
    assert feeds[0].step() == 2
    with pytest.raises(TypeError, match="(?s)`feed/lists/0`, whose position a checkpoint.*Fix: make the iterator outs"):
        tf.function(feeds[1].step)()
    monkeypatch.delenv("AUTOGRAPH_STRICT")
    step = tf.function(feeds[2].step)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tf.errors.FallbackWarning)
        assert plain([step(), step()]) == [2, 3]


@pytest.mark.parametrize("in_python", [False, True])
def test_threads_that_share_an_iterator_get_each_item_once(in_python, backend):
    rows = Dataset.from_generator(lambda: range(600), tf.int64, []) if in_python else Dataset.range(600)
    items, fetch, found = iter(rows.shuffle(7)), tf.function(lambda items: next(items)), []
    found.append(int(fetch(items)))

    def drain(take):
        with pytest.raises(tf.errors.OutOfRangeError):
            while True:
                found.append(int(take(items)))

    threads = [threading.Thread(target=drain, args=[take]) for take in (next, fetch, fetch)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(found) == list(range(600))


def test_a_cache_that_a_function_makes_has_only_the_effects_of_the_items_taken(fallback):
    calls = tf.Variable(0)

    def first_two():
        return sum(Dataset.range(5).map(lambda x: calls.assign_add(1)).cache().take(2))

    with pytest.warns(tf.errors.FallbackWarning, match="caches a dataset"):
        assert [int(tf.function(first_two)()), int(calls)] == [3, 2]


@pytest.mark.parametrize(
    "make", [lambda: zip(Dataset.range(5, 9), iter(Dataset.range(9))), lambda: iter([(5, 0), (6, 1)])]
)
def test_another_kind_of_iterator_that_outlives_the_call_is_made_in_python(make, fallback):
    feed = tf.Module()

    @tf.function
    def restart():
        feed.items = make()
        return next(feed.items)

    with pytest.warns(tf.errors.FallbackWarning, match="outlives the call"):
        assert [plain(restart()), plain(next(feed.items))] == [[5, 0], [6, 1]]


def test_a_generator_made_on_the_first_call_goes_on_in_python(fallback):
    feed = tf.Module()
    feed.items = None

    @tf.function
    def step():
        if feed.items is None:
            feed.items = (x * 2 for x in Dataset.range(9))
        return next(feed.items)

    with pytest.warns(tf.errors.FallbackWarning):
        assert plain([step(), step(), next(feed.items), step()]) == [0, 2, 4, 6]
