"""What distribution gains and costs, on a private Ray cluster: a sweep's speed-up, and a training step's overhead.

It prints two tables, and with --write, puts them in docs/distribution.md.
"""

import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import autograph as tf

ITEMS, ITEM_SECONDS = 60, 0.1
LARGE = 4 << 20  # Bytes of weights.
CORES, NETWORK, MODEL = 16, 1.25e9, 100e6  # For the estimate: a machine's cores, bytes a second, bytes of weights.
PAGE = Path(__file__).parents[1] / "docs" / "distribution.md"


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time of some work."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@tf.function(strict=True)
def logistic_map(x, steps):
    for _ in tf.range(steps):
        x = 3.9 * x * (1 - x)
    return x


def sweep_seconds() -> tuple[float, float, float, float]:
    """One item here; all of them on one worker, and on two; and an item that does nothing."""
    starts, trial = list(tf.linspace(0.1, 0.9, ITEMS)), tf.constant(5_000_000)
    steps = tf.constant(round(int(trial) * ITEM_SECONDS / seconds(lambda: logistic_map(starts[0], trial), 5)))
    item = seconds(lambda: logistic_map(starts[0], steps), 3)

    def sweep(starts: list[tf.Tensor], steps: tf.Tensor, workers: int) -> float:
        return seconds(lambda: tf.distribute.map(logistic_map, starts, [steps] * len(starts), workers=workers))

    sweep(starts[:30], steps, 2)  # Both workers start, and compile.
    empty = sweep(starts * 50, tf.constant(1), 2) / (50 * ITEMS)
    return item, sweep(starts, steps, 1), sweep(starts, steps, 2), empty


def step_seconds(strategy: tf.distribute.Strategy, size: int) -> float:
    """A step with next to no arithmetic besides the update, so that what a strategy adds is all overhead."""
    with strategy.scope():
        weights, optimizer = tf.Variable(tf.ones(size)), tf.optimizers.SGD(0.01)

    def replica_step(x):
        optimizer.apply_gradients([(weights * x, weights)])
        return x

    step = tf.function(lambda x: strategy.reduce("SUM", strategy.run(replica_step, args=(x,)), axis=None), strict=True)
    x = tf.constant(0.5)
    if isinstance(strategy, tf.distribute.ParameterServerStrategy):
        coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
        return seconds(lambda: coordinator.schedule(step, args=(x,)).get(), 30)
    return seconds(lambda: step(x), 30)


def report() -> str:
    load, start = os.getloadavg()[0], seconds(tf.distribute.connect)
    item, one, two, empty = sweep_seconds()
    lines = [
        f"On {os.cpu_count()} cores, with a load average of {load:.1f} beforehand:\n",
        "| Measured | |\n|---|---|",
        f"| Starting the private cluster | {start:.1f} s |",
        f"| {ITEMS} items of {1e3 * item:.0f} ms, on one worker and on two | {one:.2f} s and {two:.2f} s |",
        f"| The sweep's speed-up (the goal is 1.7) | {one / two:.2f} |",
        f"| An item that does nothing | {1e3 * empty:.2f} ms |",
    ]
    strategies = {
        "in one process": tf.distribute.get_strategy(),
        "on two replicas": tf.distribute.MirroredStrategy(num_replicas=2),
        "with a parameter server": tf.distribute.ParameterServerStrategy(num_workers=1, num_ps=1),
    }
    steps = {name: [step_seconds(each, size) for size in (256, LARGE // 4)] for name, each in strategies.items()}
    for name, (small, large) in steps.items():
        lines.append(f"| A step {name}, 1 KiB and 4 MiB of weights | {1e3 * small:.2f} and {1e3 * large:.2f} ms |")
    with tf.device("/job:worker/task:1"):
        x = tf.range(3)
        lines.append(f"| An eager op on a remote device | {1e3 * seconds(lambda: x + x, 50):.2f} ms |")

    fixed, large = (there - here for there, here in zip(steps["on two replicas"], steps["in one process"]))
    each_byte = max((large - fixed) / LARGE, 1 / NETWORK)

    def least_step(machines: int, size: float) -> str:
        return f"{machines * (fixed * machines / 2 + 2 * (machines - 1) / machines * size * each_byte):.2f} s"

    lines += [
        "\n| Estimated, not measured: machines stop paying below | 8 machines | 64 machines |\n|---|---|---|",
        f"| A sweep's item of | {1e3 * empty * 8 * CORES:.0f} ms | {1e3 * empty * 64 * CORES:.0f} ms |",
        f"| A step that takes one machine, with 1 MB of weights | {least_step(8, 1e6)} | {least_step(64, 1e6)} |",
        f"| The same with {MODEL / 1e6:.0f} MB | {least_step(8, MODEL)} | {least_step(64, MODEL)} |",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(tables := report())
    if "--write" in sys.argv:
        PAGE.write_text(re.sub(r"(?s)(?<=<!-- figures -->\n).*(?=<!-- end -->)", f"{tables}\n", PAGE.read_text()))
