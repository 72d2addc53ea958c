"""Small models for the tests of saving. The files in `format_1` were written from them, and must always load."""

import autograph as tf


class TooLarge(ValueError):
    pass


@tf.custom_gradient
def clipped(x):
    return tf.identity(x), lambda upstream: tf.clip_by_value(upstream, -1.0, 1.0)


class Layer(tf.Module):
    def __init__(self, weights):
        self.w = tf.Variable(weights, name="w")

    @tf.function
    def __call__(self, x):
        return clipped(x @ self.w)


class Halver(tf.Module):
    def __init__(self, scale=1.0):
        self.layers = [Layer([[scale, 0.0], [0.0, 2 * scale]]), None, {"limit": tf.Variable(1.0)}]
        self.again = self.layers[0]
        self.calls = tf.Variable(0, trainable=False, name="calls")
        self.label = tf.Variable(["a", "bc"], trainable=False)

    @tf.function(input_signature=[tf.TensorSpec([None, 2], name="x")])
    def __call__(self, x):
        self.calls.assign_add(1)
        x, peaks = self.again(x), []
        while tf.reduce_max(x) > self.layers[2]["limit"]:
            if len(peaks) == 20:
                raise TooLarge(f"still {tf.reduce_max(x):.1f} after {len(peaks)} steps")
            peaks.append(tf.reduce_max(x))
            x /= 2
        return {"x": x, "peaks": tf.stack(peaks)}


class Training:
    """A Layer that is made on first use, with an optimiser, a generator and a shuffled dataset."""

    def __init__(self):
        self.model, self.optimizer = tf.Module(), tf.optimizers.Adam(0.1)
        self.model.layers = []
        self.generator = tf.random.Generator.from_seed(3)
        self.batches = iter(
            tf.data.Dataset.from_tensor_slices(tf.range(12.0)).shuffle(5, seed=1).repeat().batch(2, True)
        )
        self.checkpoint = tf.train.Checkpoint(
            model=self.model, optimizer=self.optimizer, generator=self.generator, batches=self.batches
        )

    @tf.function
    def step(self):
        if not self.model.layers:
            self.model.layers.append(Layer([[1.0], [2.0]]))
        (layer,), x = self.model.layers, next(self.batches) + self.generator.normal([1, 2])
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(layer(x) ** 2)
        self.optimizer.apply_gradients([(tape.gradient(loss, layer.w), layer.w)])
        return loss
