"""What distribution gains and costs, on a private Ray cluster: a sweep's speed-up, and a training step's overhead."""

import statistics
import time
from collections.abc import Callable

import autograph as tf

ITEMS, ITEM_SECONDS = 60, 0.1


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time of some work."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@tf.function
def logistic_map(x, steps):
    for _ in tf.range(steps):
        x = 3.9 * x * (1 - x)
    return x


def sweeps() -> None:
    starts, trial = list(tf.linspace(0.1, 0.9, ITEMS)), tf.constant(5_000_000)
    steps = tf.constant(round(int(trial) * ITEM_SECONDS / seconds(lambda: logistic_map(starts[0], trial), 5)))
    item = seconds(lambda: logistic_map(starts[0], steps), 3)

    def sweep(workers: int, count: int = ITEMS) -> float:
        return seconds(lambda: tf.distribute.map(logistic_map, starts[:count], [steps] * count, workers=workers))

    sweep(2, 30)  # Both workers start, and compile.
    one, two = sweep(1), sweep(2)
    print(f"sweep of {ITEMS} items of {1e3 * item:.0f} ms: {one:.2f} s on one worker, {two:.2f} s on two")
    print(f"  speed-up {one / two:.2f} (goal 1.7)")
    tiny = seconds(lambda: tf.distribute.map(logistic_map, starts * 50, [tf.constant(1)] * (50 * ITEMS), workers=2))
    print(f"sweep of empty items: {1e3 * tiny / (50 * ITEMS):.3f} ms an item")


def step_seconds(strategy: tf.distribute.Strategy, size: int) -> float:
    """A step with next to no arithmetic besides the update, so that what a strategy adds is all overhead."""
    with strategy.scope():
        weights, optimizer = tf.Variable(tf.ones(size)), tf.optimizers.SGD(0.01)

    def replica_step(x):
        optimizer.apply_gradients([(weights * x, weights)])
        return x

    step = tf.function(lambda x: strategy.reduce("SUM", strategy.run(replica_step, args=(x,)), axis=None))
    x = tf.constant(0.5)
    if isinstance(strategy, tf.distribute.ParameterServerStrategy):
        coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
        return seconds(lambda: coordinator.schedule(step, args=(x,)).get(), 30)
    return seconds(lambda: step(x), 30)


def steps() -> None:
    strategies = {
        "one process": tf.distribute.get_strategy(),
        "two replicas": tf.distribute.MirroredStrategy(num_replicas=2),
        "a parameter server": tf.distribute.ParameterServerStrategy(num_workers=1, num_ps=1),
    }
    for name, strategy in strategies.items():
        small, large = (1e3 * step_seconds(strategy, size) for size in (256, 1 << 20))
        print(f"training step, {name}: {small:.2f} ms with 1 KiB of weights, {large:.2f} ms with 4 MiB")


def remote_op() -> None:
    with tf.device("/job:worker/task:1"):
        x = tf.range(3)
        print(f"remote op: {1e3 * seconds(lambda: x + x, 50):.2f} ms")


if __name__ == "__main__":
    print(f"starting the cluster: {seconds(tf.distribute.connect):.1f} s")
    sweeps()
    steps()
    remote_op()
