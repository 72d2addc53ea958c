"""A failure at run time runs `except`, `finally` and `__exit__`, and keeps earlier writes to Python objects."""

import contextlib

from casekit import case, tf

c = tf.constant


@case
def weights_restored_by_finally_after_a_raise():
    """Weights are perturbed for a trial and put back, even if the trial raises."""
    w = tf.Variable(1.0)
    @tf.function
    def trial(x):
        w.assign_add(100.0)
        try:
            if x < 0:
                raise ValueError("negative input")
            return w * x
        finally:
            w.assign_sub(100.0)
    with contextlib.suppress(ValueError):
        trial(c(-1.0))
    return w


@case(expect=3)
def progress_counter_survives_a_failed_call():
    class Job:
        attempts = 0
        @tf.function
        def run(self, x):
            self.attempts += 1
            if x < 0:
                raise ValueError("negative")
            return x
    job = Job()
    for v in (1, -1, 2):
        with contextlib.suppress(ValueError):
            job.run(c(v))
    return job.attempts


@case(expect=[0.5, 2])
def a_solver_shrinks_its_step_when_a_matrix_is_singular():
    @tf.function
    def usable_step(h):
        tries = 0
        while True:
            tries += 1
            try:
                tf.linalg.solve(tf.eye(2) * (1 - h), tf.ones([2, 1]))
                return h, tries
            except tf.errors.InvalidArgumentError:
                h /= 2
    return usable_step(c(1.0))


@case(expect=[1.0, 2])
def cleanup_runs_when_an_index_is_out_of_range():
    w, log = tf.Variable(1.0), []
    @contextlib.contextmanager
    def averaged():
        kept = w.read_value()
        w.assign(5.0)
        try:
            yield
        finally:
            w.assign(kept)
            log.append("restored")
    @tf.function
    def score(xs, i):
        with averaged():
            return xs[i] * w
    for i in (0, 7):
        with contextlib.suppress(tf.errors.InvalidArgumentError):
            score(tf.ones([2]), c(i))
    return [float(w), len(log)]


@case(expect=[0, 9, -1])
def return_under_a_condition_inside_finally():
    @tf.function
    def capped(x):
        try:
            if x < 0:
                return -1
            x *= 10
        finally:
            if x > 9:
                return 9
        return x
    return [capped(c(v)) for v in (0, 3, -4)]
