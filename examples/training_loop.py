"""A training loop with a progress bar, a log and checkpoints inside it. All of it is one compiled call."""

import logging
import tempfile

import numpy as np
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

import autograph as tf

log = logging.getLogger("training")


@tf.function(strict=True)
def train(weights, optimizer, batches, manager, epochs):
    """Fit a line, and save a checkpoint whenever an epoch is the best so far."""
    best = float("inf")
    bar = tqdm(range(epochs), desc="epoch")
    for epoch in bar:
        total = 0.0
        for x, y in batches:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((tf.linalg.matvec(x, weights) - y) ** 2)
            optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
            total += loss
        bar.set_postfix(loss=float(total))
        if total < 0.9 * best:
            best = total
            log.info("Epoch %d: loss %.4f, saved as %s", epoch, total, manager.save())
    return best


def main():
    random = np.random.default_rng(0)
    x = random.normal(size=(4096, 8)).astype(np.float32)
    y = x @ np.arange(8, dtype=np.float32) + random.normal(0, 0.1, len(x)).astype(np.float32)
    batches = tf.data.Dataset.from_tensor_slices((x, y)).batch(64)
    weights, optimizer = tf.Variable(tf.zeros([8])), tf.optimizers.SGD(0.01)

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with tempfile.TemporaryDirectory() as folder, logging_redirect_tqdm():
        manager = tf.train.CheckpointManager(tf.train.Checkpoint(weights=weights), folder, max_to_keep=2)
        train(weights, optimizer, batches, manager, tf.constant(50))
        restored = tf.Variable(tf.zeros([8]))
        tf.train.Checkpoint(weights=restored).restore(manager.latest_checkpoint).expect_partial()

    error = np.abs(restored.numpy() - np.linalg.lstsq(x, y, rcond=None)[0]).max()
    print(f"The best checkpoint is within {error:.3f} of the least-squares fit.")
    assert error < 0.02


if __name__ == "__main__":
    main()
