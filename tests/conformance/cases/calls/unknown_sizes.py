"""Under `reduce_retracing` or `input_signature`, a size is the run's."""

from casekit import case, tf

c = tf.constant


@case(or_refuses=("None",))
def static_shape_compared_under_a_signature():
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def f(x):
        if x.shape[0] == 1:
            return x * 0
        return x - tf.reduce_mean(x) + 5
    return f(c([3.0])), f(c([1.0, 3.0]))


@case(or_refuses=("None",))
def relaxed_shapes_compared_with_each_other():
    @tf.function(reduce_retracing=True)
    def f(a, b):
        if a.shape != b.shape:
            return -1.0
        return tf.reduce_sum(a * b)
    return [f(tf.ones([n]), tf.ones([m])) for n, m in ((2, 2), (3, 3), (4, 1), (5, 5))]


@case(expect=[3.0, 7.0, 3.0])
def relaxed_mean_divides_by_the_static_size():
    @tf.function(reduce_retracing=True)
    def f(x):
        n = x.shape[0] or 1
        return tf.reduce_sum(x) / n
    return [f(tf.fill([n], v)) for n, v in ((2, 3.0), (3, 7.0), (4, 3.0))]
