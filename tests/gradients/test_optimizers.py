"""The optimisers and Module."""

import copy
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

import autograph as tf
from autograph.runtime import ops

# What Keras 3 on TensorFlow 2.22 leaves in the two Variables after the six steps of `train`.
FROM_KERAS = [
    ("SGD", {}, [0.3321659, -1.910841, 0.5, 0.06998399]),
    ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}, [-0.3834348, -0.9862341, 0.4707401, 0.00498943]),
    ("SGD", {"momentum": 0.5, "clipvalue": 0.4, "loss_scale_factor": 2.0}, [0.59875, -1.942485, 0.5, 1.09875]),
    ("Adam", {}, [0.4063047, -1.439396, 0.5, 0.9076405]),
    ("Adam", {"amsgrad": True, "beta_2": 0.5, "clipnorm": 0.5}, [0.4014074, -1.529281, 0.5, 0.9000004]),
    ("Adam", {"gradient_accumulation_steps": 2, "global_clipnorm": 1.0}, [0.6997654, -1.723904, 0.5, 1.200042]),
    (
        "Adam",
        {"use_ema": True, "ema_momentum": 0.6, "ema_overwrite_frequency": 4},
        [0.5209888, -1.544352, 0.5, 1.022425],
    ),
    ("AdamW", {}, [0.4045526, -1.43528, 0.4988012, 0.9047007]),
    ("RMSprop", {}, [0.09467264, -0.5423821, 0.5, 0.5047659]),
    ("RMSprop", {"momentum": 0.8, "centered": True, "rho": 0.7}, [-0.5557566, 0.8139606, 0.5, -0.5722236]),
]


def train(optimizer, a, b, steps):
    for _ in tf.range(steps):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sin(a) * a + tf.gather(b, [1]) ** 2)
        optimizer.apply_gradients(zip(tape.gradient(loss, [a, b]), [a, b]))


@pytest.mark.parametrize("decorate", [lambda function: function, tf.function], ids=["eager", "graph"])
@pytest.mark.parametrize("name, options, expected", FROM_KERAS)
def test_the_arithmetic_is_that_of_keras(name, options, expected, decorate):
    a, b = tf.Variable([1.0, -2.0]), tf.Variable([[0.5], [1.5]])
    optimizer, run = getattr(tf.keras.optimizers, name)(0.1, **options), decorate(train)
    run(optimizer, a, b, tf.constant(2))
    run(optimizer, a, b, tf.constant(4))
    np.testing.assert_allclose([*a.numpy(), *b.numpy().ravel()], expected, rtol=1e-4, atol=1e-5)
    assert optimizer.iterations.numpy() == 6 // options.get("gradient_accumulation_steps", 1)


def test_a_training_loop_is_one_native_call_whatever_the_learning_rate(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "cpu")
    a, b, optimizer = tf.Variable([1.0, -2.0]), tf.Variable([[0.5], [1.5]]), tf.optimizers.Adam()
    run = tf.function(lambda steps: train(optimizer, a, b, steps))
    run(tf.constant(3))
    optimizer.learning_rate, before = 0.0, a.numpy()
    run(tf.constant(3))
    assert a.numpy().tolist() == before.tolist() and optimizer.iterations.numpy() == 6
    assert run.experimental_get_tracing_count() == 1
    assert not run.get_concrete_function(tf.constant(3)).host_calls()


@pytest.mark.parametrize("rate, expected", [(lambda: 0.5, -1.5), (lambda step: tf.cast(step, tf.float32), -3)])
def test_the_learning_rate_may_be_a_function(rate, expected):
    x, optimizer = tf.Variable(0.0), tf.optimizers.SGD(rate)
    step = tf.function(lambda: optimizer.apply_gradients([(1.0, x)]))
    for _ in range(3):
        step()
    assert x.numpy() == expected


# The rates that Keras 3 gives at steps 0, 3, 4, 6 and 20.
SCHEDULES = [
    ("ExponentialDecay", (0.1, 4, 0.5), [0.1, 0.0594604, 0.05, 0.0353553, 0.003125]),
    ("ExponentialDecay", (0.1, 4, 0.5, True), [0.1, 0.1, 0.05, 0.05, 0.003125]),
    ("PiecewiseConstantDecay", ([3, 4], [0.3, 0.2, 0.1]), [0.3, 0.3, 0.2, 0.1, 0.1]),
    ("PolynomialDecay", (0.1, 4, 0.01, 2.0), [0.1, 0.015625, 0.01, 0.01, 0.01]),
    ("PolynomialDecay", (0.1, 4, 0.01, 1.0, True), [0.1, 0.0325, 0.01, 0.0325, 0.01]),
    ("CosineDecay", (0.1, 5, 0.2), [0.1, 0.0476393, 0.0276393, 0.02, 0.02]),
    ("CosineDecay", (0.02, 5, 0.1, "warm", 0.1, 4), [0.02, 0.08, 0.1, 0.0689058, 0.01]),
]


@pytest.mark.parametrize("name, arguments, expected", SCHEDULES)
def test_schedules_give_the_rates_of_keras(name, arguments, expected):
    schedule, steps = getattr(tf.keras.optimizers.schedules, name)(*arguments), (0, 3, 4, 6, 20)
    compiled = tf.function(lambda step: schedule(step))
    np.testing.assert_allclose([schedule(step) for step in steps], expected, rtol=1e-5)
    np.testing.assert_allclose([compiled(tf.constant(step, tf.int64)) for step in steps], expected, rtol=1e-5)


def test_a_schedule_counts_accumulated_steps_as_keras_does():
    a, b = tf.Variable([1.0, -2.0]), tf.Variable([[0.5], [1.5]])
    optimizer = tf.optimizers.SGD(tf.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5), gradient_accumulation_steps=2)
    tf.function(train)(optimizer, a, b, tf.constant(6))
    np.testing.assert_allclose([*a.numpy(), *b.numpy().ravel()], [0.8315215, -1.989557, 0.5, 0.8582952], rtol=1e-5)


def test_a_function_sees_a_change_to_a_schedule():
    x, schedule = tf.Variable(0.0), tf.optimizers.schedules.ExponentialDecay(1.0, 1, 1.0)
    optimizer = tf.optimizers.SGD(schedule)
    step = tf.function(lambda: optimizer.apply_gradients([(1.0, x)]))
    step()
    schedule.initial_learning_rate = 10.0
    step()
    assert x.numpy() == -11


def test_a_schedule_of_ones_own_may_branch_on_the_step():
    class Warming(tf.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 1.0 if step < 2 else 10.0

    x, optimizer = tf.Variable(0.0), tf.optimizers.SGD(Warming())
    step = tf.function(lambda: optimizer.apply_gradients([(1.0, x)]))
    for _ in range(3):
        step()
    assert x.numpy() == -12


def test_a_sparse_step_touches_only_its_rows(monkeypatch):
    table = tf.Variable(tf.ones([100, 2]))
    monkeypatch.setattr(ops.assign_variable, "numpy", lambda x, cell: () if x.ndim == 0 else pytest.fail("dense"))
    with tf.GradientTape() as tape:
        rows = tf.gather(table, [3, 3, 7])
    tf.optimizers.SGD(0.25).apply_gradients([(tape.gradient(rows, table), table)])
    assert table.numpy()[[2, 3, 7], 0].tolist() == [1, 0.5, 0.75]


def test_constraints_apply_and_missing_gradients_are_skipped():
    x, y = tf.Variable(1.0, constraint=lambda x: tf.maximum(x, 0.5)), tf.Variable(1.0)
    tf.optimizers.SGD(1.0).apply([3.0, None], [x, y])
    assert (x.numpy(), y.numpy()) == (0.5, 1)


@pytest.mark.parametrize(
    "misuse, message",
    [
        (lambda: tf.optimizers.SGD().apply_gradients([(None, tf.Variable(1.0))]), "no gradient"),
        (lambda: tf.optimizers.Adam().apply_gradients([(1.0, tf.Variable([1.0, 2.0]))]), "its gradient"),
        (lambda: tf.optimizers.SGD(momentum=2.0), "between 0 and 1"),
        (lambda: tf.optimizers.SGD(clipnorm=1, clipvalue=1), "Only one"),
        (lambda: tf.Module("two words"), "identifier"),
    ],
)
def test_misuse_is_refused(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()


class LSTMCell(tf.Module):
    def __init__(self, value):
        self.weight, self.bias = tf.Variable(value), tf.Variable(value + 1, trainable=False)


def test_a_module_lists_its_own_variables_by_name_and_then_its_submodules():
    model, shared = tf.Module("model"), LSTMCell(10)
    model.z, model.cells = tf.Variable(1), {"b": [shared, model], "a": (LSTMCell(20), shared, tf.Variable(0))}
    model.cells["b"].append(model.cells)
    assert [int(variable) for variable in model.variables] == [0, 1, 21, 20, 11, 10]
    assert [int(variable) for variable in model.trainable_variables] == [0, 1, 20, 10]
    assert [module.name for module in (model, *model.submodules)] == ["model", "lstm_cell", "lstm_cell"]


def test_a_function_sees_variables_that_a_module_gains():
    model = LSTMCell(1.0)
    total = tf.function(lambda: tf.add_n(model.variables))
    assert total().numpy() == 3
    model.extra = tf.Variable(4.0)
    assert total().numpy() == 7


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_model_and_its_optimiser_trains_on_alike(duplicate):
    model = tf.Module()
    model.a, model.b, model.optimizer = tf.Variable([1.0, -2.0]), tf.Variable([[0.5], [1.5]]), tf.optimizers.Adam(0.1)
    train(model.optimizer, model.a, model.b, 2)
    twin = duplicate(model)
    for each in (model, twin):
        train(each.optimizer, each.a, each.b, 2)
    assert twin.a.numpy().tolist() == model.a.numpy().tolist() and len(twin.optimizer.variables) == 6


def test_the_digits_example_stops_early_with_a_good_classifier(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "cpu")
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "digits.py"))
    epochs, accuracy = example["main"]()
    assert epochs < example["MOST_EPOCHS"] and accuracy >= 0.95


@pytest.mark.parametrize("kind", ["Adam", "RMSprop", "AdamW"])
def test_a_variable_that_the_run_did_not_use_is_left_alone(kind, backend):
    def trained(decorate):
        first, second, optimizer = tf.Variable(1.0), tf.Variable([2.0, 3.0]), getattr(tf.optimizers, kind)(0.1)

        @decorate
        def step(x):
            with tf.GradientTape() as tape:
                loss = first * first * x if x > 0 else tf.gather(second, 1) * x
            optimizer.apply_gradients(zip(tape.gradient(loss, [first, second]), [first, second]))

        for x in (1.0, -1.0, -2.0, 1.0):
            step(tf.constant(x))
        return [first.numpy(), *second.numpy()]

    np.testing.assert_allclose(trained(tf.function), trained(lambda function: function), rtol=1e-5)
