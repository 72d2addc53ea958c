"""What a failed trace did for good is not done again, and nothing is converted inside a function that fell back."""

import contextlib
import json

import numpy as np
import pytest

import autograph as tf

c = tf.constant
pytestmark = [
    pytest.mark.usefixtures("fallback"),
    pytest.mark.filterwarnings("ignore::autograph.errors.FallbackWarning"),
]


class Counter:
    def __init__(self):
        self.steps = tf.Variable(0)

    def count(self):
        with tf.init_scope():
            self.steps.assign_add(1)
            return int(self.steps)

    counted = property(count)

    @contextlib.contextmanager
    def counting(self):
        with tf.init_scope():
            self.steps.assign_add(1)
        yield 1


def in_a_context_manager(counter):
    with counter.counting() as one:
        return one


def in_a_callee_that_falls_back(counter):
    return tf.function(lambda x: counter.count() * x.numpy())(c(1))


@pytest.mark.parametrize("autograph", [True, False])
@pytest.mark.parametrize(
    "count",
    [
        Counter.count,
        lambda counter: counter.counted,
        lambda counter: max([counter], key=Counter.count) and 1,
        tf.autograph.experimental.do_not_convert(Counter.count),
        tf.function(lambda counter: counter.count()),
        in_a_context_manager,
        in_a_callee_that_falls_back,
    ],
)
def test_an_init_scope_runs_once_however_it_is_reached(count, autograph):
    counter = Counter()
    assert int(tf.function(lambda x: count(counter) + x.numpy(), autograph=autograph)(c(10))) == 11
    assert int(counter.steps) == 1


def test_an_initialiser_draws_and_uses_files_once(tmp_path):
    np.savez(tmp_path / "saved.npz", bias=np.float32(3.0))

    def run(decorate, log):
        generator = np.random.default_rng(0)

        class Layer:
            weight = None

            @decorate
            def __call__(self, x):
                if self.weight is None:
                    values = generator.normal(size=3)
                    values *= 2
                    generator.shuffle(values)
                    with open(log, "a") as file:
                        json.dump("built", file)
                    with np.load(tmp_path / "saved.npz") as saved:
                        self.weight = tf.Variable(values + saved["bias"])
                return (x * self.weight).numpy()

        return np.asarray(Layer()(c(1.0, tf.float64))).tolist(), generator.random(), log.read_text()

    assert run(tf.function, tmp_path / "staged") == run(lambda function: function, tmp_path / "plain")


def test_half_an_initialiser_is_not_kept_when_a_concrete_function_is_refused():
    class Layer:
        weight = None

        @tf.function
        def __call__(self, x):
            if self.weight is None:
                self.weight = tf.Variable(1.0)
                self.weight.assign(x.numpy())
            return self.weight * 2

    layer = Layer()
    with pytest.raises(tf.errors.SymbolicValueError):
        layer.__call__.get_concrete_function(c(4.0))
    assert float(layer(c(4.0))) == 8.0


def test_a_compiled_callee_converts_nothing_for_a_caller_in_python():
    weight = tf.Variable(1.0)

    @tf.function
    def inner(x, array):
        return int(x) + 2**40, 0.1, weight, isinstance(array, np.ndarray), tf.executing_eagerly()

    @tf.function
    def outer(x, array):
        number, tenth, variable, is_array, ran_in_python = inner(x, x.numpy() * np.ones(2) if array else None)
        return number == 2**40 + int(x), type(number) is int, tenth == 0.1, variable is weight, is_array, ran_in_python

    assert list(map(bool, outer(c(1), False))) == [True, True, True, True, False, False]
    assert all(all(outer(c(value), True)[:5]) for value in range(12))
    assert inner.experimental_get_tracing_count() <= 4


def test_a_callee_converts_again_when_it_is_the_outermost():
    inner = tf.function(lambda x: int(x))
    assert tf.function(lambda x: (x.numpy(), type(inner(x)) is int)[1])(c(1))
    assert all(tf.is_tensor(inner(c(1))) for _ in range(2))
    assert tf.function(lambda x: (x.numpy(), type(inner(x)) is int)[1])(c(1))
