"""A product is rounded before it is added. Fusing the two would give NaN, or take another branch."""

from casekit import case, tf

c = tf.constant


@case
def equal_products_cancel():
    """The area of a triangle with two equal corners is zero, so it is called degenerate."""
    @tf.function
    def degenerate(u, v):
        if u[0] * v[1] - u[1] * v[0] == 0:
            return 1
        return 0
    return [degenerate(c(p), c(p)) for p in ([0.1, 0.7], [1.1, 2.3], [1234.567, 0.89])]


@case
def variance_of_one_sample():
    @tf.function
    def spread(xs):
        s, q, n = 0.0, 0.0, 0.0
        for x in xs:
            s, q, n = s + x, q + x * x, n + 1
        mean = s / n
        return tf.sqrt(q / n - mean * mean)
    return [spread(c([v])) for v in (0.1, 0.3, 0.7, 1.1, 1000.1)]


@case(expect=[0.0, 0.0, 0.0])
def distance_of_a_point_to_itself():
    @tf.function
    def distance(a, b):
        return tf.sqrt(a * a + b * b - 2 * a * b)
    return distance(c([0.1, 0.7, 1000.1]), c([0.1, 0.7, 1000.1]))


@case(expect=[7, 3])
def bin_index_of_a_value_on_an_edge():
    f = tf.function(lambda x, scale, shift: tf.cast(tf.floor(x * scale - shift), tf.int32) + 7)
    return [f(c(0.7), c(10.0), c(7.0)), f(c(0.3), c(10.0), c(7.0))]
