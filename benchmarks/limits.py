#!/usr/bin/env python3
"""Measure what keeps a long-lived process healthy: interrupts, very large programs, and memory over many calls.

Each probe runs in a fresh process, with the cache on disk turned off.
"""

import argparse
import concurrent.futures
import contextlib
import gc
import os
import pathlib
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
import time

from measure import peak_megabytes
from report import number, table

import autograph as tf

SETTINGS = {"AUTOGRAPH_CACHE_DIR": "", "AUTOGRAPH_STRICT": "1"}


def seconds_to_interrupt(call):
    sent = []
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, lambda: (sent.append(time.perf_counter()), os.kill(os.getpid(), signal.SIGINT))).start()
    with contextlib.suppress(KeyboardInterrupt):
        call()
    return time.perf_counter() - sent[0]


def interrupt():
    """Seconds from Ctrl-C to KeyboardInterrupt, in an endless loop on all threads."""

    @tf.function
    def settle(x, floor):
        while tf.reduce_max(x) > floor:
            x = tf.tanh(x)
        return x

    x = tf.ones([1000, 1000])
    settle(x, tf.constant(0.9))
    return seconds_to_interrupt(lambda: settle(x, tf.constant(-1.0)))


def kernel():
    """The same inside one kernel: the worst of a sum over 10¹⁴ pairs, a product of 10,000² matrices, and a sort."""

    def seconds(subject, shape):
        function = tf.function(subject, input_signature=[tf.TensorSpec([None] * len(shape))])
        function(tf.ones([2] * len(shape)))
        x = tf.ones(shape)
        return seconds_to_interrupt(lambda: function(x))

    pairs = seconds(lambda x: tf.reduce_sum(tf.abs(x[:, None] - x)), [10**7])
    return max(pairs, seconds(lambda x: x @ x, [10_000, 10_000]), seconds(tf.sort, [5 * 10**7]))


def threaded():
    """Time for two Python threads to make a long scalar call each, over the time for one call."""

    @tf.function
    def settle(x):
        for _ in tf.range(20_000_000):
            x = tf.sin(x) + 1.0
        return x

    def seconds(count):
        start = time.perf_counter()
        with concurrent.futures.ThreadPoolExecutor(count) as pool:
            list(pool.map(settle, [tf.constant(0.5)] * count))
        return time.perf_counter() - start

    seconds(1)
    return seconds(2) / seconds(1)


def growth_per_size(size, source_for, arguments_for=lambda size: [tf.constant(0.5)]):
    """Return how much longer each piece of a program takes to compile at `size` than at a fifth of it."""
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for each in (size // 5 + 1, size // 5, size):  # The first pays for imports and the runtime's parts.
            path = pathlib.Path(folder, f"size_{each}.py")
            path.write_text(source_for(each))
            function, arguments = runpy.run_path(str(path), {"tf": tf})["subject"], arguments_for(each)
            start = time.process_time()
            tf.function(function)(*arguments)
            seconds[each] = time.process_time() - start
    print(f"{number(seconds[size])} s in all")
    return seconds[size] / seconds[size // 5] / 5


def unrolled():
    """Time a step to compile 10,000 unrolled steps, over that for 2,000."""
    source = "def subject(x):\n    for _ in range({}):\n        x = x * x * 0.5 + 0.25\n    return x\n"
    return growth_per_size(10_000, source.format)


def arms():
    """Time an arm to compile 300 `elif` arms, over that for 60."""

    def source(count):
        middle = "".join(f"    elif x < {arm}:\n        x = x * {arm}\n" for arm in range(count))
        return f"def subject(x):\n    if x < -1:\n        x = -x\n{middle}    return x\n"

    return growth_per_size(300, source)


def nesting():
    """Time a level to compile 15 nested loops, over that for 3."""

    def source(depth):
        loops = "".join(f"{'    ' * (level + 1)}for _ in tf.range(2):\n" for level in range(depth))
        return f"def subject(x):\n{loops}{'    ' * (depth + 1)}x = x * 0.5 + 1.0\n    return x\n"

    return growth_per_size(15, source)


def arguments():
    """Time an argument to compile 1,000 arguments, over that for 200."""
    source = "def subject(*values):\n    return sum(values)\n"
    return growth_per_size(1000, lambda _: source, lambda count: [tf.constant(float(each)) for each in range(count)])


def megabytes_for(count, action):
    """Return the growth of peak memory over `count` actions, after a few that load what they need."""
    for index in range(20):
        action(count + index)
    gc.collect()
    before = peak_megabytes(reset=True)
    for index in range(count):
        action(index)
    return peak_megabytes() - before


def dropped():
    """MB for 500 functions compiled and dropped."""
    x = tf.ones([100])
    return megabytes_for(500, lambda index: tf.function(lambda x: tf.tanh(x * float(index)))(x))


def failing():
    """MB for 10,000 calls that fail after allocating."""
    pick, x, index = tf.function(lambda x, index: tf.cumsum(x)[index]), tf.ones([10_000]), tf.constant(10_000)

    def fail(_):
        with contextlib.suppress(tf.errors.InvalidArgumentError):
            pick(x, index)
            sys.exit("The call should have failed.")

    return megabytes_for(10_000, fail)


def good():
    """MB for a million good calls."""
    double, x = tf.function(lambda x: x + x), tf.ones([1000])
    return megabytes_for(1_000_000, lambda _: double(x))


BOUNDS = {interrupt: 1, kernel: 1, threaded: 1.5, unrolled: 1.5, arms: 1.5, nesting: 1.5, arguments: 1.5}
BOUNDS |= {dropped: 40, failing: 40, good: 40}
PROBES = {probe.__name__: probe for probe in BOUNDS}


def run_probe(name):
    """Return the probe's figure, or None, and a note."""
    command, environment = [sys.executable, "-B", __file__, name, "--child"], os.environ | SETTINGS
    try:
        child = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    except subprocess.TimeoutExpired:
        return None, "timed out"
    if child.returncode:
        return None, f"exit status {child.returncode}: {child.stderr.strip().rpartition(chr(10))[2][:80]}"
    *notes, value = child.stdout.splitlines()
    return float(value), " ".join(notes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PROBES), metavar="PROBE", help=", ".join(PROBES))
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in PROBES]:
        parser.error(f"{', '.join(unknown)} is not among {', '.join(PROBES)}")
    if options.child:
        return print(PROBES[options.names[0]]())
    rows = []
    for name in options.names:
        (value, note), bound = run_probe(name), BOUNDS[PROBES[name]]
        met = "yes" if value is not None and value <= bound else "no"
        rows.append([PROBES[name].__doc__.rstrip("."), f"≤ {bound}", number(value), met, note])
    print(table(["Figure", "Goal", "Measured", "Met", "Note"], rows, text_columns=(0, 1, 3, 4)))
    return any(row[3] == "no" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
