"""The parts of tf.distribute that need no cluster. The rest is in tests/distributed."""

import subprocess
import sys

import pytest

import autograph as tf


@pytest.mark.parametrize(
    "use",
    [
        lambda: tf.distribute.map(lambda x: x, [1]),
        lambda: tf.distribute.MirroredStrategy(),
        lambda: tf.distribute.ParameterServerStrategy(),
        lambda: tf.device("/job:worker/task:1").__enter__(),
    ],
)
def test_the_error_names_the_extra(use, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[ray\]'"):
        use()


def test_the_default_strategy_is_the_caller():
    strategy = tf.distribute.get_strategy()
    step = lambda x: tf.distribute.get_replica_context().all_reduce("SUM", tf.nn.compute_average_loss(x, [1, 3]))
    with strategy.scope():
        assert float(strategy.reduce("MEAN", strategy.run(step, args=(tf.constant([1.0, 2.0]),)), axis=None)) == 3.5
        assert not tf.distribute.has_strategy()


def test_a_shard_takes_every_nth_item():
    shard = tf.data.Dataset.zip(tf.data.Dataset.range(7), tf.data.Dataset.range(1, 8)).shard(3, 1)
    assert list(shard.as_numpy_iterator()) == [(1, 2), (4, 5)]


def test_other_programs_load_none_of_it():
    program = (
        "import sys, autograph as tf; tf.Variable(1).assign(2); print([m for m in sys.modules if '.distribute' in m])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
