"""A sweep, two kinds of training and a remote device, on a private Ray cluster or the one at RAY_ADDRESS."""

import autograph as tf


@tf.function
def collatz_steps(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def sweep():
    steps = tf.stack(tf.distribute.map(collatz_steps, range(1, 1000)))
    print(f"sweep: {tf.argmax(steps) + 1} takes {tf.reduce_max(steps)} steps")


def batches():
    x = tf.linspace(-1.0, 1.0, 64)
    return tf.data.Dataset.from_tensor_slices((x, 3 * x)).shuffle(64).repeat().batch(16)


def training_step(strategy):
    """The slope of a line, and a step that fits it under any strategy."""
    with strategy.scope():
        slope, optimizer = tf.Variable(0.0), tf.optimizers.SGD(0.4)

    def replica_step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.nn.compute_average_loss((slope * x - y) ** 2, global_batch_size=16)
        optimizer.apply_gradients([(tape.gradient(loss, slope), slope)])
        return loss

    @tf.function
    def step(iterator):
        return strategy.reduce("SUM", strategy.run(replica_step, args=next(iterator)), axis=None)

    return slope, step


def mirrored():
    strategy = tf.distribute.MultiWorkerMirroredStrategy(num_replicas=2)
    slope, step = training_step(strategy)
    iterator = iter(strategy.experimental_distribute_dataset(batches()))
    for _ in range(40):
        step(iterator)
    print(f"mirrored: slope {slope:.1f}")


def parameter_servers():
    strategy = tf.distribute.ParameterServerStrategy(num_workers=2, num_ps=1)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    slope, step = training_step(strategy)
    iterator = iter(coordinator.create_per_worker_dataset(batches))
    for _ in range(40):
        coordinator.schedule(step, args=(iterator,))
    coordinator.join()
    print(f"parameter servers: slope {slope:.1f}")


def remote():
    with tf.device("/job:worker/task:1"):
        total = tf.reduce_sum(tf.range(1000))
    print(f"remote: {total} on {total.device}")


if __name__ == "__main__":
    sweep()
    mirrored()
    parameter_servers()
    remote()
