"""An item of a growing list that the loss never uses adds no NaN to the gradient."""

from casekit import case, tf

c = tf.constant


def slope(f, x, *rest):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = f(x, *rest)
    return tape.gradient(y, x)


def inside_and_around(f, *args):
    return tf.function(lambda *a: slope(f, *a))(*args), slope(tf.function(f), *args)


@case
def nan_in_a_list_item_that_the_loss_does_not_use():
    def f(x, n):
        out = []
        for k in tf.range(n):
            out.append(tf.sqrt(x - tf.cast(k, tf.float32)))
        return out[0]
    return inside_and_around(f, c(1.0), c(3))


@case(expect=1.0)
def nan_in_a_candidate_that_min_passes_over():
    @tf.function
    def f(x, shifts):
        with tf.GradientTape() as tape:
            tape.watch(x)
            costs = [1 / (x - s) for s in shifts]
            best = min(costs)
        return -tape.gradient(best, x)
    return f(c(2.0), c([2.0, 1.0]))
