"""Random pipelines against plain Python. AUTOGRAPH_RANDOM_PIPELINES sets how many."""

import os

import pytest
from random_pipelines import seeded

import autograph as tf

COUNT = int(os.environ.get("AUTOGRAPH_RANDOM_PIPELINES", 45))


def collect(items):
    found = tf.zeros([0], tf.int64)
    for item in items:
        found = tf.concat([found, [item]], 0)
    return found


def made_inside(build):
    return tf.function(lambda: collect(build()))().numpy().tolist()


def as_argument(build):
    return tf.function(collect)(build()).numpy().tolist()


def by_turns(build):
    """Python takes an item, a graph takes up to two, and Python takes the rest."""

    @tf.function
    def take_two(iterator):
        found = tf.zeros([0], tf.int64)
        for item in iterator:
            found = tf.concat([found, [item]], 0)
            if tf.size(found) == 2:
                break
        return found

    iterator = iter(build())
    return [int(x) for x in [*(x for _, x in zip([0], iterator)), *take_two(iterator), *iterator]]


WAYS = [made_inside, as_argument, by_turns]


@pytest.mark.parametrize("seed", range(COUNT))
def test_pipelines_give_what_python_gives(seed, monkeypatch):
    # Compiling takes longer than interpreting these, so one pipeline in five is compiled.
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter" if seed % 5 else "cpu")
    build, items = seeded(seed)
    dataset = build()
    assert [int(x) for x in dataset] == list(dataset.as_numpy_iterator()) == items
    if items and (cardinality := int(dataset.cardinality())) != tf.data.UNKNOWN_CARDINALITY:
        assert cardinality == len(items)
    assert WAYS[seed % len(WAYS)](build) == items
