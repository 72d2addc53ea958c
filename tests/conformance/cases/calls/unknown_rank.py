"""A rank that data decides is the run's."""

from casekit import case, tf

c = tf.constant


@case
def rank_test_on_the_result_of_a_callback():
    @tf.function
    def f(x):
        y = tf.numpy_function(lambda a: a * 2, [x], tf.float32)
        if y.shape.rank == 1:
            y = y[None]
        return y
    return f(c([1.0, 2.0]))


@case(expect=[5.0, 5.0, 5.0], or_refuses=("ensure_shape",))
def rank_of_a_loaded_mask_is_tested():
    @tf.function
    def f(x):
        peaks = tf.squeeze(tf.boolean_mask(x, x > 4))
        return peaks if peaks.shape.rank == 0 else tf.reduce_sum(peaks) * 0 - 1
    return [f(c([5.0, 1.0]))] * 3
