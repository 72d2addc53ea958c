"""A generator that loops over a dataset runs in Python."""

from casekit import case, tf

c = tf.constant
D = tf.data.Dataset


@case(or_refuses=("yield",))
def generator_wraps_a_dataset():
    def doubled(data):
        for x in data:
            yield x * 2
    @tf.function
    def f(data):
        total = c(0, tf.int64)
        for y in doubled(data):
            total += y
        return total
    return f(D.range(4))
