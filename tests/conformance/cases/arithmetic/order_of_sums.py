"""A sum that the user wrote adds in the order written."""

from casekit import case, tf

c = tf.constant


@case(expect=0.0)
def a_sum_that_the_user_wrote_keeps_its_order():
    @tf.function
    def total(values):
        result = 0.0
        for value in values:
            result += value
        return result
    return total(c([3e38, -3e38] * 50))
