"""A weight that only a branch not taken uses has no gradient, and does not move."""

from casekit import case, tf

c = tf.constant


@case
def dropped_layer_is_left_alone_after_clipping():
    """A layer that this step skipped has no gradient, so Adam does not move it."""
    a, b = tf.Variable(1.0), tf.Variable(1.0)
    opt = tf.keras.optimizers.Adam(0.1)
    opt.build([a, b]) if hasattr(opt, "build") else None
    @tf.function
    def step(x, deep):
        with tf.GradientTape() as tape:
            y = a * x
            if deep:
                y = y * b
        grads, _ = tf.clip_by_global_norm(tape.gradient(y, [a, b]), 5.0)
        opt.apply_gradients(zip(grads, [a, b]))
    for deep in (True, False, False, False):
        step(c(1.0), c(deep))
    return tf.convert_to_tensor(b)
