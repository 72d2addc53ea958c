"""Gradients at a singular point, and of a Variable itself."""

from casekit import case, tf

c = tf.constant


@case(expect=[0.0, 0.25])
def a_masked_root_has_no_nan_gradient():
    """As in TensorFlow, `sqrt`, `rsqrt` and `reciprocal` pass on a zero gradient as zero."""
    @tf.function
    def slope(t):
        with tf.GradientTape() as tape:
            tape.watch(t)
            width = tf.where(t > 0, tf.sqrt(t), 0.0)
        return tape.gradient(width, t)
    return slope(c([0.0, 4.0]))


@case(expect=1.0)
def gradient_of_a_variable_with_respect_to_itself():
    w = tf.Variable(4.0)
    with tf.GradientTape() as tape:
        chosen = w
    return tape.gradient(chosen, w)
