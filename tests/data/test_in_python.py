"""A dataset's function that cannot be staged runs in Python, once for each item."""

import functools

import numpy as np
import pytest

import autograph as tf

Dataset = tf.data.Dataset
pytestmark = pytest.mark.usefixtures("fallback")


def items(dataset):
    return [tf.nest.map_structure(lambda x: np.asarray(x).tolist(), item) for item in dataset.as_numpy_iterator()]


def warned(run, words="runs in Python"):
    with pytest.warns(tf.errors.FallbackWarning, match=words) as caught:
        result = run()
    assert len(caught) == 1
    return result


USES = {
    "map": (lambda data: items(data.map(lambda x: [x, {"bits": len(bin(x.numpy())) - 2}]).skip(3)), [(3, {"bits": 2})]),
    "filter": (lambda data: items(data.filter(lambda x: x.numpy() in {1, 3})), [1, 3]),
    "flat_map": (lambda data: items(data.flat_map(lambda x: Dataset.from_tensors(x.numpy()).take(x % 2))), [1, 3]),
    "reduce": (lambda data: int(data.reduce(0, lambda total, x: total + x.numpy().item())), 6),
    "ragged": (
        lambda data: items(data.map(lambda x: np.ones(x.numpy(), int)).padded_batch(2)),
        [[[0], [1]], [[1, 1, 0], [1, 1, 1]]],
    ),
}


@pytest.mark.parametrize("name", USES)
def test_it_warns_once_or_in_strict_mode_raises(name, monkeypatch):
    use, wanted = USES[name]
    assert warned(lambda: use(Dataset.range(4)), r"(?s)test_in_python.py.*Fix") == wanted
    monkeypatch.setenv("AUTOGRAPH_STRICT", "1")
    with pytest.raises(TypeError, match="no value until the graph runs"):
        use(Dataset.range(4))


def test_nothing_is_made_twice_and_a_loop_over_it_is_compiled(backend):
    log = []

    def source():
        for number in range(3):
            log.append(f"yield {number}")
            yield number

    def note(x):
        log.append(f"map {x.numpy()}")
        return x * 2

    data = warned(lambda: Dataset.from_generator(source, tf.int32, []).map(note))
    assert data.element_spec == tf.TensorSpec([], tf.int32) and log == ["yield 0", "map 0"]
    iter(Dataset.range(1, output_type=tf.int32).concatenate(data))
    total = tf.function(lambda data: sum(data), strict=True)
    assert [total(data), total(data)] == [6, 6]
    assert log == [f"{verb} {number}" for number in range(3) for verb in ("yield", "map")] * 2


def test_the_first_pass_has_the_first_order_of_a_shuffle():
    plain, mapped = (Dataset.range(9).shuffle(9, seed=1) for _ in range(2))
    mapped = warned(lambda: mapped.map(lambda x: x.numpy()))
    assert len(mapped) == 9 and items(mapped.repeat(2)) == items(plain.repeat(2))


class Counter:
    calls = 0

    def count(self, x):
        self.calls += 1
        return x + self.calls

    @functools.cached_property
    def scale(self):
        return 3


def test_a_function_that_changes_python_does_so_for_each_item():
    counter, seen = Counter(), []
    assert warned(lambda: items(Dataset.range(3).map(counter.count)), "changes `.*calls`") == [1, 3, 5]
    assert warned(lambda: items(Dataset.range(3).filter(lambda x: not seen.append(x))), "changes `seen`") == seen
    assert counter.calls == 3 and seen == [0, 1, 2]


def test_filling_a_cache_is_no_change(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT", "1")
    outside, inside = Counter(), Counter()
    assert items(Dataset.range(2).map(lambda x: x * outside.scale)) == [0, 3]
    assert tf.function(lambda: sum(Dataset.range(3).map(lambda x: x * inside.scale)))() == 9


@pytest.mark.parametrize("kind", ["counter", "generator"])
def test_a_decorated_function_that_builds_one_falls_back(kind):
    def total():
        counter, generator = Counter(), np.random.default_rng(0)
        function = counter.count if kind == "counter" else lambda x: x + int(generator.integers(100))
        return sum(Dataset.range(3).map(function)) + counter.calls

    assert warned(tf.function(total)) == warned(total)


def test_each_item_gets_a_new_draw():
    generator, twin = np.random.default_rng(0), np.random.default_rng(0)
    data = warned(lambda: Dataset.range(4).map(lambda x: x + generator.integers(1000)))
    assert items(data) == [x + twin.integers(1000) for x in range(4)]


def test_a_call_whose_result_is_dropped_is_made_for_each_item(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT", "1")

    def keep(x):
        np.save(tmp_path / "last", x)
        return x

    data = Dataset.range(3).map(keep)
    assert not list(tmp_path.iterdir())
    assert [int(np.load(tmp_path / "last.npy")) for _ in data] == [0, 1, 2]


def test_an_iterator_goes_on_after_an_item_fails():
    iterator = iter(warned(lambda: Dataset.range(3).map(lambda x: 6 // (x.numpy().item() - 1))))
    assert next(iterator) == -6
    with pytest.raises(ZeroDivisionError):
        next(iterator)
    assert list(iterator) == [6]


def test_a_source_may_be_empty_at_first():
    rows = []
    data = warned(lambda: Dataset.from_generator(lambda: rows, tf.int32, []).map(lambda x: x.numpy() + 1))
    assert items(data) == []
    rows.append(1)
    assert items(data) == [2]


@pytest.mark.parametrize("other", [0.5, np.array([1], np.int32)])
def test_an_item_must_be_like_the_first(other):
    data = warned(lambda: Dataset.range(2).map(lambda x: [1, other][x.numpy()]))
    with pytest.raises(TypeError, match=r"map_func gave .* in a dataset of int32\[\]"):
        items(data)
