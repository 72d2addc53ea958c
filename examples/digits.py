"""Train a classifier on scikit-learn's handwritten digits. The training, early stopping too, is one native call."""

import itertools
import time

import numpy as np
from sklearn.datasets import load_digits

import autograph as tf

BATCH, MOST_EPOCHS, PATIENCE = 32, 500, 10


class Classifier(tf.Module):
    def __init__(self, sizes):
        shapes = list(itertools.pairwise(sizes))
        self.kernels = [tf.Variable(tf.random.normal(shape, stddev=(2 / shape[0]) ** 0.5)) for shape in shapes]
        self.biases = [tf.Variable(tf.zeros(shape[1:])) for shape in shapes]

    def __call__(self, x):
        for kernel, bias in zip(self.kernels[:-1], self.biases):
            x = tf.nn.relu(x @ kernel + bias)
        return x @ self.kernels[-1] + self.biases[-1]

    def loss(self, images, labels):
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, self(images)))


@tf.function
def fit(model, optimizer, training, validation):
    """Train until the validation loss has not fallen for a while, and keep the best weights. Gives the epochs run."""
    variables = model.trainable_variables
    best_loss, best_weights, waited = float("inf"), [v.read_value() for v in variables], 0
    for epoch in tf.range(1, MOST_EPOCHS + 1):  # noqa: B007
        for images, labels in training:
            with tf.GradientTape() as tape:
                loss = model.loss(images, labels)
            optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))
        loss = model.loss(*validation)
        if loss < best_loss:
            best_loss, best_weights, waited = loss, [v.read_value() for v in variables], 0
        else:
            waited += 1
            if waited == PATIENCE:
                break
    for variable, weights in zip(variables, best_weights):
        variable.assign(weights)
    return epoch


def main():
    tf.random.set_seed(0)
    images, labels = load_digits(return_X_y=True)
    parts = np.split(np.random.default_rng(0).permutation(len(labels)), [1152, 1400])
    training, validation, test = [(np.float32(images[part] / 16), labels[part]) for part in parts]
    batches = tf.data.Dataset.from_tensor_slices(training).shuffle(len(parts[0])).batch(BATCH, drop_remainder=True)

    model = Classifier([64, 64, 10])
    start = time.perf_counter()
    epochs = int(fit(model, tf.optimizers.Adam(0.003), batches, validation))
    seconds = time.perf_counter() - start

    accuracy = np.mean(tf.argmax(model(test[0]), axis=1).numpy() == test[1])
    print(f"Stopped after {epochs} epochs and {seconds:.2f} s, compiling included. Test accuracy: {accuracy:.1%}")
    return epochs, accuracy


if __name__ == "__main__":
    main()
