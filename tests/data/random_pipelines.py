"""Seeded random pipelines, each with the list of items that plain Python gives for it."""

import random

import numpy as np

import autograph as tf

Dataset = tf.data.Dataset


def collatz_step(n):
    if n % 2 == 0:
        return n // 2
    return 3 * n + 1


def chunks(items, size, whole):
    return [items[i : i + size] for i in range(0, len(items), size) if not whole or i + size <= len(items)]


def source(chance):
    """A function that builds a dataset of int64 scalars, and its items."""
    count, start, step = chance.randint(0, 9), chance.randint(-3, 9), chance.choice([1, 2, -3])
    values = np.array([chance.randint(0, 20) for _ in range(count)], np.int64)
    signature = tf.TensorSpec([], tf.int64)
    return chance.choice(
        [
            (lambda: Dataset.range(start, count, step), list(range(start, count, step))),
            (lambda: Dataset.from_tensor_slices(values), values.tolist()),
            (lambda: Dataset.from_tensor_slices(values), values.tolist()),
            (lambda: Dataset.from_tensors(np.int64(start)), [start]),
            (lambda: Dataset.from_generator(lambda: values, output_signature=signature), values.tolist()),
        ]
    )


def transformation(chance, items, depth):
    """A function from one dataset of scalars to another, and the new items."""
    count, size, whole = chance.randint(0, 6), chance.randint(1, 4), chance.random() < 0.4
    other, others = pipeline(chance, depth + 1) if depth < 1 else source(chance)
    batches, padded = chunks(items, size, whole), [[x % 3 for x in batch] for batch in chunks(items, size, whole)]
    return chance.choice(
        [
            (lambda d: d.take(count), items[:count]),
            (lambda d: d.skip(size), items[size:]),
            (lambda d: d.repeat(count % 3), items * (count % 3)),
            (lambda d: d.repeat().skip(size).take(count), (items * 10)[size : size + count]),
            (lambda d: d.map(collatz_step), list(map(collatz_step, items))),
            (lambda d: d.filter(lambda x: x % 3 != 1), [x for x in items if x % 3 != 1]),
            (lambda d: d.batch(size, whole).map(tf.reduce_sum), list(map(sum, batches))),
            (lambda d: d.batch(size, whole).skip(1).take(2).unbatch(), [x for batch in batches[1:3] for x in batch]),
            (lambda d: d.batch(size).batch(1).map(tf.reduce_max), list(map(max, chunks(items, size, False)))),
            (lambda d: d.enumerate(size).map(lambda i, x: i * x), [i * x for i, x in enumerate(items, size)]),
            (lambda d: d.concatenate(other()), items + others),
            (lambda d: d.shuffle(1).cache().prefetch(2), items),
            (lambda d: d.flat_map(lambda x: Dataset.range(x, x + x % 3)), [x + i for x in items for i in range(x % 3)]),
            (
                lambda d: Dataset.zip(d, other()).batch(size).map(lambda a, b: tf.reduce_sum(a - b)),
                list(map(sum, chunks([a - b for a, b in zip(items, others)], size, False))),
            ),
            (
                lambda d: (
                    d.map(lambda x: tf.fill([x % 3], x % 3))
                    .shuffle(1)
                    .padded_batch(size, padding_values=10, drop_remainder=whole)
                    .map(lambda rows: tf.cast(tf.reduce_sum(rows), tf.int64))
                ),
                [sum(x * x + 10 * (max(batch) - x) for x in batch) for batch in padded],
            ),
        ]
    )


def pipeline(chance, depth=0):
    """A function that builds a dataset of scalars, and its items."""
    (build, items), steps = source(chance), []
    for _ in range(chance.randint(0, 1) if depth else chance.randint(1, 3)):
        step, items = transformation(chance, items, depth)
        steps.append(step)

    def build_all():
        dataset = build()
        for step in steps:
            dataset = step(dataset)
        return dataset

    return build_all, items


def seeded(seed):
    return pipeline(random.Random(seed))
