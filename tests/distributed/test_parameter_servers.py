import numpy as np
import pytest

import autograph as tf


@pytest.fixture(scope="module")
def coordinator(cluster):
    strategy = tf.distribute.ParameterServerStrategy(num_workers=2, num_ps=2)
    return tf.distribute.coordinator.ClusterCoordinator(strategy)


def test_training_converges_with_variables_on_both_servers(coordinator):
    strategy, x = coordinator.strategy, np.random.default_rng(0).normal(size=(64, 3)).astype("f4")
    with strategy.scope():
        w, b, optimizer = tf.Variable(tf.zeros(3)), tf.Variable(0.0), tf.optimizers.SGD(0.1)

    def replica_step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((tf.linalg.matvec(x, w) + b - y) ** 2)
        optimizer.apply_gradients(zip(tape.gradient(loss, [w, b]), [w, b]))
        return loss

    @tf.function
    def step(iterator):
        return strategy.reduce("SUM", strategy.run(replica_step, args=next(iterator)), axis=None)

    data = tf.data.Dataset.from_tensor_slices((x, x @ np.float32([1, -2, 3]) + 0.5))
    iterator = iter(coordinator.create_per_worker_dataset(lambda: data.shuffle(64).repeat().batch(16)))
    losses = [coordinator.schedule(step, args=(iterator,)) for _ in range(60)]
    coordinator.join()
    assert coordinator.done() and coordinator.fetch({"last": losses[-1]})["last"] < 1e-3
    np.testing.assert_allclose(np.append(w, b), [1, -2, 3, 0.5], atol=0.02)
    assert int(optimizer.iterations) == 60
    assert w._cell.server is not b._cell.server


def test_additions_all_count_and_assignments_replace(coordinator):
    total, last = tf.Variable(0), tf.Variable(0)
    step = tf.function(lambda n: (total.assign_add(n), last.assign(5), None)[2])
    before = total.read_value()
    for n in range(10):
        coordinator.schedule(step, args=(tf.constant(n),))
    coordinator.join()
    assert (int(before), int(total), int(last)) == (0, 45, 5)
    total.assign(100)
    step(tf.constant(1))
    assert coordinator.schedule(tf.function(lambda: total + 1)).fetch() == 102


def test_each_worker_advances_its_own_iterator(coordinator):
    iterator = iter(coordinator.create_per_worker_dataset(lambda: tf.data.Dataset.range(100)))
    step = tf.function(lambda iterator: next(iterator))
    items = coordinator.fetch([coordinator.schedule(step, args=(iterator,)) for _ in range(8)])
    assert sorted(items) == sorted([*range(max(items) + 1), *range(7 - max(items))])
    with pytest.raises(ValueError, match="cannot share an iterator"):
        coordinator.schedule(step, args=(iter(tf.data.Dataset.range(3)),))


def test_a_failure_is_raised_once(coordinator):
    @tf.function
    def step(n):
        if n < 0:
            raise ArithmeticError("negative")
        return n

    failed = coordinator.schedule(step, args=(tf.constant(-1),))
    with pytest.raises(ArithmeticError, match="(?s)negative.*test_parameter_servers.py"):
        coordinator.join()
    with pytest.raises(ArithmeticError):
        failed.fetch()
    assert coordinator.schedule(step, args=(tf.constant(1),)).fetch() == 1


def test_a_lost_server_is_reported_and_a_checkpoint_refills_it(cluster, coordinator, tmp_path):
    total = tf.Variable(0)
    step, checkpoint = tf.function(lambda: total.assign_add(1)), tf.train.Checkpoint(total=total)
    coordinator.schedule(step).get()
    saved = checkpoint.save(tmp_path / "checkpoint")
    coordinator.schedule(step).get()
    actor = total._cell.address().actor
    with pytest.raises(cluster.exceptions.RayError):
        cluster.get(actor.__ray_call__.remote(lambda _: __import__("os")._exit(1)))
    with pytest.raises(tf.errors.UnavailableError):
        coordinator.schedule(step)
        coordinator.join()
    with pytest.raises(tf.errors.UnavailableError, match="restore a checkpoint"):
        total.numpy()
    checkpoint.restore(saved)
    assert coordinator.schedule(step).fetch() == 2
