"""A gradient is None in just those runs in which it is None undecorated, and is then treated as None is."""

import numpy as np
import pytest

import autograph as tf

FLAGS = [[True, True, True], [True, False, False], [False, True, False], [True, False, True]]


def layered(weights, used):
    """The gradients of a model that skips some layers, the second of which looks up a row."""
    with tf.GradientTape() as tape:
        y = tf.constant(1.5)
        for position, weight in enumerate(weights):
            if used[position]:
                y = tf.sin(y * (tf.gather(weight, 1) if position == 1 else tf.reduce_sum(weight)))
    return tape.gradient(y, weights)


def new_weights(count=3, **options):
    return [tf.Variable([0.3 + position, 0.7], **options) for position in range(count)]


@pytest.mark.parametrize(
    "use",
    [
        lambda gradients: gradients,
        lambda gradients: [each is None for each in gradients],
        lambda gradients: sum(tf.reduce_sum(each) for each in gradients if each is not None),
        lambda gradients: [tf.ones([2]) if each is None else each * 2 for each in gradients],
        lambda gradients: tf.clip_by_global_norm(gradients, 0.1),
        lambda gradients: tf.linalg.global_norm(gradients[1:]),
        lambda gradients: tf.nest.map_structure(lambda each: None if each is None else -each, gradients),
        lambda gradients: tf.function(lambda inner: [each is None for each in inner])(gradients),
        lambda gradients: tf.cond(tf.constant(1) > 0, lambda: gradients[0], lambda: gradients[2]),
    ],
)
def test_what_is_done_with_gradients_that_may_be_missing(use, agree):
    weights = new_weights()
    agree(lambda used: use(layered(weights, used)), [(tf.constant(used),) for used in FLAGS])


def test_source_of_a_loop_that_may_not_run(agree, backend):
    weight, other = tf.Variable(2.0), tf.Variable(3.0)

    def f(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for i in tf.range(n):
                y = weight * weight if i < 2 else y * other
        return tape.gradient(y, [x, weight, other])

    agree(f, [(tf.constant(1.0), tf.constant(n)) for n in range(4)])


def test_using_a_missing_gradient_raises_as_none_does(backend):
    (weight,) = new_weights(1)
    step = tf.function(lambda used: 0.1 * layered([weight], used)[0])
    assert step(tf.constant([True])).shape == (2,)
    with pytest.raises(TypeError, match="NoneType"):
        step(tf.constant([False]))


def test_a_loop_of_known_length_gives_a_gradient_that_can_be_saved(tmp_path):
    model = tf.Module()
    model.weight = tf.Variable(2.0)

    def slope(x):
        with tf.GradientTape() as tape:
            for _ in tf.range(3):
                x *= model.weight
        return tape.gradient(x, model.weight)

    model.slope = tf.function(slope, input_signature=[tf.TensorSpec([])])
    tf.saved_model.save(model, str(tmp_path))
    assert tf.saved_model.load(str(tmp_path)).slope(1.0).numpy() == 12


def test_a_saved_function_fails_where_it_would_give_none(tmp_path):
    model = tf.Module()
    model.weights = new_weights(1)
    model.slope = tf.function(lambda used: layered(model.weights, used), input_signature=[tf.TensorSpec([1], tf.bool)])
    tf.saved_model.save(model, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    np.testing.assert_allclose(loaded.slope([True]), model.slope([True]), rtol=1e-6)
    with pytest.raises(tf.errors.InvalidArgumentError, match="unconnected_gradients"):
        loaded.slope([False])


@pytest.mark.parametrize("total", [tf.linalg.global_norm, tf.add_n, tf.stack, lambda items: tf.concat(items, 0)])
def test_the_graph_does_not_double_with_each_gradient(total, agree):
    weights = new_weights(20)
    agree(lambda used: total(layered(weights, used)[2:]), [(tf.constant([True] * 20),)])


@pytest.mark.parametrize(
    "options",
    [{}, {"global_clipnorm": 0.1}, {"clipnorm": 0.1}, {"clipvalue": 0.1}, {"gradient_accumulation_steps": 2}],
    ids=str,
)
def test_an_optimiser_skips_a_missing_gradient(options):
    def trained(decorate):
        weights = new_weights(constraint=lambda x: x * 0.9)
        optimizer = tf.optimizers.AdamW(0.1, use_ema=True, **options)
        step = decorate(lambda used: optimizer.apply(tf.clip_by_global_norm(layered(weights, used), 1.0)[0], weights))
        for used in FLAGS:
            step(tf.constant(used))
        with pytest.raises(ValueError, match="no gradient for any"):
            step(tf.constant([False] * 3))
        return np.concatenate([np.ravel(each) for each in [*weights, *optimizer.variables]])

    np.testing.assert_allclose(trained(tf.function), trained(lambda function: function), rtol=1e-5)


def test_a_gradient_that_may_be_missing_is_differentiated_again(agree):
    def f(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = x * x * x if x > 0 else tf.constant(1.0)
            first = inner.gradient(y, x)
        return None if first is None else outer.gradient([first], x)

    agree(f, [(tf.constant(2.0),), (tf.constant(-2.0),)])


def test_a_custom_gradient_may_be_missing(agree, tmp_path):
    @tf.custom_gradient
    def gated(x):
        return x * 2, lambda upstream: upstream * 3 if x > 0 else None

    def slope(function, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(tf.sqrt(x + 1)) if x > 5 else function(x)
        return tape.gradient(y, x)

    agree(lambda x: slope(gated, x), [(tf.constant(x),) for x in (2.0, -2.0, 8.0)])
    model = tf.Module()
    model.gated = tf.function(gated, input_signature=[tf.TensorSpec([])])
    tf.saved_model.save(model, str(tmp_path))
    for function in (model.gated, tf.saved_model.load(str(tmp_path)).gated):
        assert slope(function, tf.constant(2.0)).numpy() == 3 and slope(function, tf.constant(-2.0)) is None


def test_a_variable_is_a_target(agree):
    trained, frozen = tf.Variable(4.0), tf.Variable(3.0, trainable=False)

    def f(x):
        with tf.GradientTape(persistent=True) as tape:
            chosen = trained if x > 0 else trained * x
        return tape.gradient(chosen, trained), tape.gradient(frozen, frozen)

    assert f(tf.constant(1.0))[0].numpy() == 1
    agree(f, [(tf.constant(1.0),), (tf.constant(-2.0),)])


@pytest.mark.parametrize("function, slope", [(tf.sqrt, 0.25), (tf.math.rsqrt, -1 / 16), (tf.math.reciprocal, -1 / 16)])
def test_a_zero_gradient_passes_a_singular_point_as_zero(function, slope, oracle, backend):
    masked, x = oracle.slope(lambda x: tf.where(x > 0, function(x), 0.0)), tf.constant([0.0, -1.0, 4.0])
    for each in (masked, tf.function(masked)):
        np.testing.assert_allclose(each(x), [0, 0, slope], rtol=1e-6)
    assert np.isinf(oracle.slope(function)(x)[0])
    oracle.check(lambda x: (function(x) - 1) ** 2, 1.0)  # At a minimum the first gradient is zero, but not the second.


def in_a_loop(optimizer, pairs):
    for gradient, variable in [pair for pair in pairs if pair[0] is not None]:
        variable.assign_sub(0.1 * gradient)


@pytest.mark.parametrize(
    "apply",
    [
        lambda optimizer, pairs: optimizer.apply_gradients([(g, v) for g, v in pairs if g is not None]),
        lambda optimizer, pairs: optimizer.apply_gradients((g, v) for g, v in pairs if g is not None),
        lambda optimizer, pairs: optimizer.apply_gradients([(g * 2, v) for g, v in pairs if g is not None]),
        lambda optimizer, pairs: optimizer.apply_gradients([(None if g is None else -g, v) for g, v in pairs]),
        lambda optimizer, pairs: pairs[0][1].assign(tf.linalg.global_norm([g for g, _ in pairs if g is not None])),
        in_a_loop,
    ],
)
def test_missing_gradients_of_several_ranks_are_filtered_out(apply):
    def trained(decorate):
        weights = [tf.Variable(0.4), tf.Variable([0.3, 0.7]), tf.Variable([[0.2, 0.1]])]
        optimizer = tf.optimizers.Adam(0.1)
        step = decorate(lambda used: apply(optimizer, list(zip(layered(weights, used), weights))))
        for used in FLAGS:
            step(tf.constant(used))
        return np.concatenate([np.ravel(each) for each in weights])

    np.testing.assert_allclose(trained(tf.function), trained(lambda function: function), rtol=1e-5)
