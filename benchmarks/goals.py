"""The project's goals for speed, worked out from the figures that `run.py` collects."""

import operator
import statistics
from typing import NamedTuple

import inputs

OURS = "autograph"
RELATIONS = {"≥": operator.ge, ">": operator.gt, "≤": operator.le}


class Goal(NamedTuple):
    """A figure and its bound. The figure is None if the run did not measure it."""

    title: str
    relation: str
    bound: float
    value: float | None
    detail: str  # The workload that decided it, or the ones that are missing from it.
    complete: bool

    @property
    def met(self):
        return self.complete and RELATIONS[self.relation](self.value, self.bound)


def best_peer(row):
    """Return the fastest of the other libraries in `{library: seconds}`, or None."""
    return min((library for library in row if library != OURS), key=row.get, default=None)


def speedup(row):
    """Return the best peer's time over ours. Raises KeyError if either is missing."""
    return row[best_peer(row)] / row[OURS]


def goal(title, summary, names, figure, relation, bound):
    """Summarise `figure(name)` over the workloads for which it was measured."""
    values = {}
    for name in names:
        try:
            values[name] = figure(name)
        except KeyError:
            continue
    if not values:
        return Goal(title, relation, bound, None, "", complete=False)
    value, missing = summary(values.values()), [name for name in names if name not in values]
    details = [name for name in values if summary in (min, max) and len(names) > 1 and values[name] == value][:1]
    details += [f"{len(missing)} of {len(names)} not measured"] if missing else []
    return Goal(title, relation, bound, value, "; ".join(details), complete=not missing)


def goals(results):
    """Return every goal, with what this run reached."""
    steady, first, memory, mean = results["steady"], results["first"], results["memory"], statistics.geometric_mean
    everything, second = list(inputs.INPUTS), list(inputs.SECOND)
    loops = [name for name in inputs.FIRST if name != "call"]
    forward = [name for name in inputs.FIRST if name not in inputs.WITH_GRADIENTS]
    both_batches, tenfold = [*inputs.ALSO_UNKNOWN, *inputs.UNKNOWN_BATCH], [*inputs.MORE_ITERATIONS, *inputs.MORE_DATA]

    def over_best(name):
        return speedup(steady[name])

    def over(library):
        return lambda case: steady[case][library] / steady[case][OURS]

    def under_jax(figures):
        return lambda name: figures[name][OURS] / figures[name]["jax"]

    def variant(kind, figures=steady, library=OURS):
        return lambda name: figures[f"{name}:{kind}"][library] / figures[name][library]

    def unknown_over_fixed(name):
        return variant("other_batch")(name) ** (-1 if name in inputs.UNKNOWN_BATCH else 1)

    def growth(name):
        peer = best_peer({library: steady[name][library] for library in steady[f"{name}:tenfold"]})
        return variant("tenfold")(name) / max(10, variant("tenfold", library=peer)(name) if peer else 0)

    def import_ratio(_):
        return results["import"]["autograph"] / results["import"]["numpy"]

    def memory_past_jax(name):
        return memory[name][OURS] - memory[name]["jax"]

    def memory_for_iterations(name):
        return memory[f"{name}:tenfold"][OURS]

    def host_calls(name):
        return results["host_calls"][name][OURS]

    rows = [
        ("Best peer / ours: mean of the first set, without `call`", mean, loops, over_best, "≥", 1.5),
        ("Best peer / ours: mean of the second set", mean, second, over_best, "≥", 1.5),
        ("Best peer / ours: worst workload, without `call`", min, loops + second, over_best, "≥", 0.9),
        ("TensorFlow / ours: worst of the first set without gradients", min, forward, over("tf"), ">", 1),
        ("JAX / ours: mean of the same", mean, forward, over("jax"), "≥", 1),
        ("Host calls in the same", sum, forward, host_calls, "≤", 0),
        ("`call`: ours / JAX", max, ["call"], under_jax(steady), "≤", 0.6),
        ("First call, empty cache: ours / JAX, mean", mean, everything, under_jax(first), "≤", 1),
        ("First call: warm cache / empty cache, mean", mean, everything, variant("once", first), "≤", 0.5),
        ("Eager ops on four floats: TensorFlow / ours", min, ["call:eager"], over("tf"), ">", 1),
        ("`import autograph` / `import numpy`", max, [OURS], import_ratio, "≤", 2),
        ("`[None, ...]` signature / fixed one: worst", max, both_batches, unknown_over_fixed, "≤", 1.25),
        ("Growth of peak memory less JAX's, MB: worst", max, everything, memory_past_jax, "≤", 32),
        (
            "Further growth for ten times the iterations, MB: worst",
            max,
            inputs.MORE_ITERATIONS,
            memory_for_iterations,
            "≤",
            4,
        ),
        ("Ten times the work: time's growth / the greater of 10 and the best peer's", max, tenfold, growth, "≤", 1),
        ("`gelu`: one thread / all threads", min, ["gelu"], variant("one_thread"), ">", 1),
    ]
    return [goal(*row) for row in rows]
