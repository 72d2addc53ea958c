import gc
import os
import signal
import threading
import time

import numpy as np
import pytest

import autograph as tf
from autograph.distribute import collectives, worker_group

X = np.random.default_rng(0).normal(size=(17, 3)).astype("f4")
Y = X @ np.float32([1, -2, 3]) + 0.5


class Trainer(tf.Module):
    """The usual program. Under the default strategy it is one process with the whole batch."""

    def __init__(self, strategy):
        self.strategy = strategy
        with strategy.scope():
            self.w, self.b = tf.Variable(tf.zeros(3)), tf.Variable(0.0)
            self.optimizer = tf.optimizers.Adam(0.1)

    def step(self, batch):
        x, y = batch
        with tf.GradientTape() as tape:
            loss = tf.nn.compute_average_loss((tf.linalg.matvec(x, self.w) + self.b - y) ** 2, global_batch_size=8)
        self.optimizer.apply_gradients(zip(tape.gradient(loss, [self.w, self.b]), [self.w, self.b]))
        return loss

    def eager_step(self, batch):
        return self.strategy.reduce(tf.distribute.ReduceOp.SUM, self.strategy.run(self.step, args=(batch,)), axis=None)

    graph_step = tf.function(eager_step)

    def batches(self, size=17):
        dataset = tf.data.Dataset.from_tensor_slices((X[:size], Y[:size])).batch(8)
        return self.strategy.experimental_distribute_dataset(dataset)

    def weights(self):
        return np.append(self.w.numpy(), self.b.numpy())


def eagerly(trainer, batches):
    return sum(trainer.eager_step(batch) for batch in batches)


def step_in_a_graph(trainer, batches):
    return sum(trainer.graph_step(batch) for batch in batches)


@tf.function
def epoch_in_a_graph(trainer, batches):
    total = 0.0
    for batch in batches:
        total += trainer.graph_step(batch)
    return total


def iterator_in_a_graph(trainer, batches):
    iterator, step = iter(batches), tf.function(lambda iterator: trainer.graph_step(next(iterator)))
    return sum(step(iterator) for _ in range(len(batches)))


@pytest.mark.parametrize(
    ("epoch", "size"), [(eagerly, 17), (step_in_a_graph, 13), (epoch_in_a_graph, 17), (iterator_in_a_graph, 13)]
)
def test_two_replicas_match_one_process_with_the_whole_batch(strategy, epoch, size):
    """A last batch of five splits into three and two, and one of one leaves a replica with nothing."""
    alone, together = Trainer(tf.distribute.get_strategy()), Trainer(strategy)
    for _ in range(2):
        expected = eagerly(alone, alone.batches(size))
        np.testing.assert_allclose(epoch(together, together.batches(size)), expected, rtol=1e-5)
    np.testing.assert_allclose(together.weights(), alone.weights(), rtol=1e-5)
    assert int(together.optimizer.iterations) == int(alone.optimizer.iterations)


def test_the_replicas_are_on_two_nodes(cluster, strategy):
    node = lambda: np.array(cluster.get_runtime_context().get_node_id().encode(), object)
    places = strategy.run(lambda: tf.numpy_function(node, [], tf.string))
    assert len({place.numpy() for place in places.values}) == strategy.num_replicas_in_sync == 2


def test_variables_and_gradients_stay_on_the_replicas(cluster, strategy, monkeypatch):
    with strategy.scope():
        weights = [tf.Variable(tf.ones(100_000)), tf.Variable(tf.ones([2, 3]))]
        optimizer = tf.optimizers.SGD(0.25)

    @tf.function
    def step():
        optimizer.apply_gradients([(tf.ones_like(each), each) for each in weights])

    step()  # Its trace has no all-reduce, and must not serve a replica.
    train = tf.function(lambda: strategy.run(step))
    train()
    before, traffic, original = weights[1].read_value(), [], worker_group.WorkerGroup._step

    def watch(self, members, number, method, calls, unwrap):
        traffic.extend(operand.array for call in calls for operand in call[2])
        return original(
            self, members, number, method, calls, lambda outcome: traffic.extend(outcome.value[0]) or unwrap(outcome)
        )

    monkeypatch.setattr(worker_group.WorkerGroup, "_step", watch)
    train()
    assert weights[0]._cell.stored._fetched is None
    assert traffic and all(array is None for array in traffic)
    assert set(weights[0].numpy()) == {-0.25} and set(before.numpy().flat) == {0.25}
    exchanges = strategy._group.members().actors[0].__ray_call__.remote(lambda worker: worker._communicator.exchanges)
    assert cluster.get(exchanges) == 1
    weights[1].assign(tf.zeros([2, 3]))
    monkeypatch.undo()
    train()
    assert set(weights[1].numpy().flat) == {-0.5}


def test_collectives_reduce_and_gather(strategy):
    rows = strategy.experimental_distribute_values_from_function(
        lambda where: tf.fill([where.replica_id_in_sync_group + 1], 3.0 * where.replica_id_in_sync_group + 1)
    )

    def step(x):
        replica = tf.distribute.get_replica_context()
        with tf.GradientTape() as tape:
            tape.watch(x)
            whole = replica.all_gather(x, axis=0)
            loss = replica.all_reduce("MEAN", tf.reduce_sum(x * x)) + tf.reduce_sum(whole)
        sums = replica.all_reduce(tf.distribute.ReduceOp.SUM, {"rank": replica.replica_id_in_sync_group, "x": x[0]})
        return whole, sums, tape.gradient(loss, x), tf.random.uniform([])

    whole, sums, gradient, noise = strategy.run(step, args=(rows,))
    for seen, total in strategy.experimental_local_results((whole, sums)):
        assert seen.numpy().tolist() == [1, 4, 4] and (int(total["rank"]), float(total["x"])) == (1, 5)
    assert strategy.gather(gradient, axis=0).numpy().tolist() == [4, 10, 10]
    assert noise.values[0] != noise.values[1]
    assert float(strategy.reduce("MEAN", rows, axis=0)) == 3
    with pytest.raises(ValueError, match="axis"):
        strategy.reduce("SUM", rows, axis=None)
    with pytest.raises(ValueError, match="PerReplica"):
        tf.square(rows)


def test_a_tape_outside_run_refuses(strategy):
    w = tf.Variable(2.0)

    def gradient():
        with tf.GradientTape() as tape:
            total = strategy.reduce("SUM", strategy.run(lambda: w * w), axis=None)
        return tape.gradient(total, w)

    for call in (gradient, tf.function(gradient)):
        with pytest.raises(NotImplementedError, match="open the tape inside"):
            call()


def test_an_element_spec_is_an_input_signature(strategy):
    batches = strategy.experimental_distribute_dataset(tf.data.Dataset.range(7).batch(4))
    total = tf.function(lambda batch: strategy.reduce("SUM", batch, axis=0), input_signature=[batches.element_spec])
    assert [int(total(batch)) for batch in batches] == [6, 15] and total.experimental_get_tracing_count() == 1
    with pytest.raises(TypeError, match="must fit"):
        total(strategy.experimental_distribute_values_from_function(lambda _: 1.0))


def test_aggregated_variables(strategy):
    kinds = tf.VariableAggregation
    with strategy.scope():
        counters = [tf.Variable(10.0, aggregation=kind) for kind in (kinds.SUM, kinds.MEAN, kinds.ONLY_FIRST_REPLICA)]
        metric = tf.Variable(10.0, aggregation=kinds.SUM, synchronization=tf.VariableSynchronization.ON_READ)
        plain = tf.Variable(0.0, name="plain")

    def rank():
        return tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.float32)

    def step():
        for each in (*counters, metric):
            each.assign_add(rank() + 1)

    def only_on_one():
        if rank() > 0:
            plain.assign_add(1.0)

    for _ in range(2):
        strategy.run(step)
    assert [float(each) for each in (*counters, metric)] == [16, 13, 12, 16]
    metric.assign(0.0)
    strategy.run(step)
    assert float(metric) == 3
    for diverging in (only_on_one, lambda: plain.assign(rank()), lambda: plain.assign(tf.random.normal([]))):
        with pytest.raises(ValueError, match="different values to the Variable 'plain'"):
            strategy.run(diverging)


def test_a_model_may_make_its_variables_in_its_first_step(strategy):
    model = tf.Module()
    model.w = None

    def step(x):
        if model.w is None:
            model.w = tf.Variable(tf.random.normal([3]))
        return model.w * x

    result = tf.function(lambda x: strategy.run(step, args=(x,)))(tf.constant(2.0))
    np.testing.assert_array_equal(strategy.reduce("MEAN", result, axis=None), model.w * 2)


def test_batches_are_dealt_from_a_function(strategy):
    def dataset(where):
        items = tf.data.Dataset.range(5).shard(where.num_input_pipelines, where.input_pipeline_id)
        return items.map(lambda n: {"n": n}).batch(where.get_per_replica_batch_size(4))

    dealt = [
        [x.numpy().tolist() for x in item["n"].values] for item in strategy.distribute_datasets_from_function(dataset)
    ]
    assert dealt == [[[0, 1], [2, 3]], [[4], []]]
    with pytest.raises(ValueError, match="batch"):
        strategy.experimental_distribute_dataset(tf.data.Dataset.range(3))


def test_one_replicas_failure_frees_the_other(strategy):
    count = tf.Variable(0)

    def step(failing, skipping):
        replica = tf.distribute.get_replica_context()
        count.assign_add(1)
        if replica.replica_id_in_sync_group == failing:
            raise KeyError("this one")
        total = 0
        if replica.replica_id_in_sync_group != skipping:
            total = replica.all_reduce("SUM", 1)
        return total

    run = lambda *ranks: strategy.run(step, [tf.constant(rank) for rank in ranks])
    with pytest.raises(KeyError, match="(?s)this one.*test_mirrored.py"):
        run(1, -1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="skipped this collective"):
        run(-1, 0)
    assert [int(x) for x in run(-1, -1).values] == [2, 2] and int(count) == 1


def test_ctrl_c_stops_the_replicas(strategy):
    def spin(n):
        while n > 0:
            n = n % 7 + 1
        return n

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
    strategy.run(spin, [tf.constant(0)])
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        strategy.run(spin, [tf.constant(1)])
    assert int(strategy.reduce("SUM", strategy.run(spin, [tf.constant(-1)]), axis=None)) == -2


def test_training_resumes_from_a_checkpoint_after_a_replica_is_killed(strategy, tmp_path):
    marker = tmp_path / "killed"

    def die_once(rank, step):
        if (rank, step) == (0, 4) and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    class Fragile(Trainer):
        def step(self, batch):
            rank = tf.distribute.get_replica_context().replica_id_in_sync_group
            tf.numpy_function(die_once, [rank, self.optimizer.iterations], [])
            return super().step(batch)

    alone, together = Trainer(tf.distribute.get_strategy()), Fragile(strategy)
    checkpoint = tf.train.Checkpoint(w=together.w, b=together.b, optimizer=together.optimizer)
    step_in_a_graph(together, together.batches())
    saved = checkpoint.save(tmp_path / "checkpoint")
    with pytest.raises(tf.errors.UnavailableError, match="Replica 0"):
        step_in_a_graph(together, together.batches())
    assert time.time() - marker.stat().st_mtime < 20
    checkpoint.restore(saved)
    step_in_a_graph(together, together.batches())
    for _ in range(2):
        eagerly(alone, alone.batches())
    np.testing.assert_allclose(together.weights(), alone.weights(), rtol=1e-5)


def test_three_replicas_sum_a_large_buffer_and_end_with_their_strategy(cluster):
    """In pieces, or where PyTorch is installed, through Gloo."""
    strategy, x = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1", "CPU:2"]), tf.range(100_001.0)

    def step():
        replica = tf.distribute.get_replica_context()
        return replica.all_reduce("SUM", x * tf.cast(replica.replica_id_in_sync_group + 1, tf.float32))

    for total in strategy.run(step).values:
        np.testing.assert_array_equal(total, x * 6)
    actor = strategy._group.members().actors[0]
    joined = actor.__ray_call__.remote(lambda worker: worker._communicator._gloo is not None)
    assert cluster.get(joined) == collectives.has_gloo()

    processes = [
        int(x) for x in strategy.run(lambda: tf.numpy_function(lambda: np.int64(os.getpid()), [], tf.int64)).values
    ]
    del strategy, actor, joined
    deadline = time.monotonic() + 30
    while (alive := [each for each in processes if os.path.exists(f"/proc/{each}")]) and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.2)
    assert not alive
