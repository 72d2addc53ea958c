"""Saving a function that keeps its state in an attribute is an error."""

import tempfile

from casekit import case, tf

c = tf.constant
S = tf.TensorSpec


def reloaded(model, **options):
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(model, folder, **options)
        return tf.saved_model.load(folder)


@case(refuses=("self.total", "tf.Variable"))
def saved_function_keeps_its_state_in_a_tensor_attribute():
    class Sum(tf.Module):
        def __init__(self):
            self.total = c(0.0)
        @tf.function(input_signature=[S([])])
        def __call__(self, x):
            self.total = self.total + x
            return self.total
    g = reloaded(Sum())
    return [g(c(1.0)) for _ in range(3)]
