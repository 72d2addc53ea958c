"""A module may note in a container that it has built its Variables."""

from casekit import case, tf

c = tf.constant


@case(expect=2.0, oracle="graph")
def module_notes_that_it_is_built_in_a_set():
    class Gain(tf.Module):
        def __call__(self, x):
            if not hasattr(self, "stages"):
                self.stages = set()
            if "weights" not in self.stages:
                self.gain = tf.Variable(2.0)
                self.stages.add("weights")
            return x * self.gain
    return tf.function(Gain()).get_concrete_function(tf.TensorSpec([]))(c(1.0))
