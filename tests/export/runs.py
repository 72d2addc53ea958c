"""Runs that are stopped part of the way. `format_1/runs` has checkpoints of them, and what each went on to give.

Commit e6f2773 wrote that folder, by running this file. It must always restore, so never write it again.
"""

import collections
import dataclasses
import json
import os
import pathlib
import sys
import types

import numpy as np

import autograph as tf

Dataset = tf.data.Dataset
Pair = collections.namedtuple("Pair", "first second")


def rows():
    return Dataset.from_tensor_slices({"x": np.arange(14.0).reshape(7, 2), "y": np.arange(7)})


def shuffled(seed=1):
    return Dataset.range(7).shuffle(4, seed)


PIPELINES = {
    "range": lambda: Dataset.range(3, 60, 2),
    "slices": lambda: rows().repeat().map(lambda row: row["x"] * 2),
    "batches": lambda: rows().map(lambda row: row["y"]).batch(3).repeat(9).skip(1).take(14),
    "whole_batches": lambda: Dataset.range(99).filter(lambda x: x % 3 != 1).batch(2, drop_remainder=True),
    "padded_batches": lambda: Dataset.range(5).repeat().map(tf.range).padded_batch(2),
    "unbatched": lambda: Dataset.range(40).batch(3, drop_remainder=True).unbatch(),
    "shard": lambda: Dataset.range(60).shard(3, 1),
    "zipped": lambda: Dataset.zip(shuffled().repeat(), shuffled().repeat(2).skip(3).repeat()).enumerate(),
    "concatenated": lambda: Dataset.range(11).concatenate(shuffled(2).repeat(3)),
    "flat": lambda: Dataset.range(2, 9).flat_map(lambda n: Dataset.range(n).repeat(2)),
    "cached": lambda: Dataset.range(30).map(lambda x: x * x).cache().prefetch(1),
    "shuffled": lambda: shuffled().repeat().batch(2),
    "shuffled_rows": lambda: rows().map(lambda row: row["x"]).repeat().shuffle(5, seed=3),
    "shuffled_lookups": lambda: Dataset.range(7).map(lambda i: tf.range(7)[i]).skip(1).shuffle(3, 5).repeat(),
    "shuffled_once": lambda: Dataset.range(7).shuffle(7, seed=4, reshuffle_each_iteration=False).repeat(),
    "shuffled_without_a_seed": lambda: Dataset.range(40).shuffle(9),
}
TAKEN, WANTED = 9, 12


def take(iterator, count):
    items = (tf.nest.flatten(item) for _, item in zip(range(count), iterator))
    return [[leaf.numpy().tolist() for leaf in item] for item in items]


def iterators():
    return tf.train.Checkpoint(**{name: iter(build()) for name, build in PIPELINES.items()})


@dataclasses.dataclass
class Parameters:
    w: tf.Variable


class Fit(tf.Module):
    """Variables in containers, with an optimiser of each kind and a generator."""

    def __init__(self):
        self.listed = [tf.Variable(1.0), (tf.Variable(2.0), {3: tf.Variable(3.0), (4, "a"): tf.Variable(4.0)})]
        self.pair = Pair(tf.Variable(5.0), collections.OrderedDict(w=tf.Variable(6.0)))
        self.optimizers = [
            tf.optimizers.SGD(0.01, momentum=0.9),
            tf.optimizers.Adam(0.1),
            tf.optimizers.AdamW(0.1),
            tf.optimizers.RMSprop(0.1),
        ]
        self.generator = tf.random.Generator.from_seed(7)

    def step(self):
        for optimizer, variable in zip(self.optimizers * 2, self.trainable_variables):
            optimizer.apply_gradients([(variable + self.generator.normal([]), variable)])
        return [float(variable) for variable in self.trainable_variables]


class Nested(tf.Module):
    """Of its Variables, the checkpoint has only `b`. Its writer looked no further than lists, tuples and dicts."""

    def __init__(self):
        self.b, self.parameters = tf.Variable(0.0), Parameters(tf.Variable(0.0))
        self.queue, self.layers = collections.deque([tf.Variable(0.0)]), {Fit()}
        self.feed = types.SimpleNamespace(items=iter(Dataset.from_generator(lambda: [1], tf.int32)))


def write():
    saved = iterators()
    for name in PIPELINES:
        take(getattr(saved, name), TAKEN)
    saved.write("iterators")
    wanted = {name: take(getattr(saved, name), WANTED) for name in PIPELINES}

    fit = Fit()
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(fit=fit), "managed", max_to_keep=2)
    for _ in range(3):
        fit.step()
        manager.save()
    tf.saved_model.save(fit, "model")
    wanted["fit"] = [fit.step() for _ in range(2)][-1]

    nested = Nested()
    nested.b.assign(3.0)
    tf.train.Checkpoint(nested=nested).write("nested")
    lines = [f" {json.dumps(name)}: {json.dumps(items)}" for name, items in wanted.items()]
    pathlib.Path("next.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    write()
