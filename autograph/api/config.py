"""`tf.config`: how functions are run, and with how many threads."""

from __future__ import annotations

import operator

from autograph.runtime.cpu.library import thread_count
from autograph.tracing.function.switches import switch


def run_functions_eagerly(run_eagerly: bool) -> None:
    """While this is on, decorated functions run as plain Python, on every thread. It is meant for debugging."""
    switch.eager = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    """Whether `run_functions_eagerly` is on."""
    return switch.eager


_threads = {"intra_op": 0, "inter_op": 0}


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """Use this many threads from the next call on. With 0, use one for each CPU that the process may use."""
    thread_count.set_thread_count(num_threads)
    _threads["intra_op"] = operator.index(num_threads)


def get_intra_op_parallelism_threads() -> int:
    """The number that was set, or 0 if it is chosen automatically."""
    return _threads["intra_op"]


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """Record a number of threads. One pool does all the work, and `set_intra_op_parallelism_threads` sizes it."""
    if operator.index(num_threads) < 0:
        raise ValueError(f"The number of threads must be positive, or 0 to choose automatically, not {num_threads}.")
    _threads["inter_op"] = operator.index(num_threads)


def get_inter_op_parallelism_threads() -> int:
    """The number that was set, or 0."""
    return _threads["inter_op"]
