"""`get_next_as_optional` tells a loop that an iterator has ended."""

from casekit import case, tf

c = tf.constant
D = tf.data.Dataset


@case
def optional_next():
    it = iter(D.range(3))
    @tf.function
    def f(n):
        total = c(0, tf.int64)
        for _ in tf.range(n):
            item = it.get_next_as_optional()
            if not item.has_value():
                break
            total += item.get_value()
        return total
    return f(c(2)), f(c(5))
