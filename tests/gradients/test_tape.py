"""What a tape records and gives, eagerly and in a graph."""

import gc
import math
import weakref

import numpy as np
import pytest

import autograph as tf
from autograph.tracing.gradients.rules import registered


@pytest.fixture(params=["eager", "graph"])
def mode(request):
    """A decorator that traces a function, or leaves it as it is."""
    return tf.function if request.param == "graph" else lambda function: function


def values(nested):
    return tf.nest.map_structure(lambda x: None if x is None else x.numpy().tolist(), nested)


def test_only_what_is_watched_has_a_gradient(mode):
    trained, frozen = tf.Variable(2.0), tf.Variable(3.0, trainable=False)

    @mode
    def f(x, y, count):
        with tf.GradientTape() as tape:
            tape.watch([x, count])
            z = trained * frozen * x * y * tf.cast(count, tf.float32) + tf.floor(x)
        assert [variable is trained for variable in tape.watched_variables()] == [True]
        return tape.gradient(z, {"variables": (trained, frozen), "tensors": [x, y, count]})

    found = f(tf.constant(5.0), tf.constant(7.0), tf.constant(1))
    assert values(found) == {"variables": (105, None), "tensors": [42, None, None]}


def test_watching_starts_where_it_is_asked_for(mode):
    ignored, chosen = tf.Variable(2.0), tf.Variable(3.0)

    @mode
    def f(x):
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(chosen)
            early = x * chosen
            tape.watch(x)
            y = early * x * ignored
        late = y * x
        return tape.gradient([y, late], [x, ignored, chosen])

    assert values(f(tf.constant(5.0))) == [30, None, 50]


def test_a_persistent_tape_answers_again_and_another_refuses(mode):
    @mode
    def f(x):
        with tf.GradientTape(persistent=True) as kept, tf.GradientTape() as once:
            kept.watch(x)
            y = x * x
            z = y * y
        once.gradient(z, x)
        try:
            once.gradient(z, x)
        except RuntimeError as error:
            assert "persistent=True" in str(error)
            return kept.gradient(z, [x, y, z]), kept.gradient(y, x, output_gradients=tf.constant(10.0))

    assert values(f(tf.constant(3.0))) == ([108, 18, 1], 60)


def test_stop_recording_and_reset(mode):
    @mode
    def f(x, n):
        with tf.GradientTape() as outer, tf.GradientTape() as tape:
            outer.watch(x)
            tape.watch(x)
            forgotten = x * x
            tape.reset()
            tape.watch(x)
            y = forgotten
            for _ in tf.range(n):
                with tape.stop_recording():
                    hidden = x * x
                y += hidden * x
        return tape.gradient(y, x), outer.gradient(y, x)

    assert values(f(tf.constant(3.0), tf.constant(2))) == (18, 60)


def test_gradients_can_be_asked_for_under_a_tensor_condition(mode):
    @mode
    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * x
            if x > 0:
                return tape.gradient(y * x, x)
            return tape.gradient(y, x)

    assert values([f(tf.constant(2.0)), f(tf.constant(-2.0))]) == [12, -4]


def test_a_gradient_through_the_earlier_iterations_of_an_open_loop_is_refused():
    @tf.function
    def f(x):
        y = slope = x
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            for _ in tf.range(3):
                y = y * x
                slope = tape.gradient(y, x)
        return slope

    with pytest.raises(tf.errors.UnstageableError, match="earlier iterations"):
        f(tf.constant(2.0))


def test_a_tape_does_not_cross_into_a_function():
    x = tf.constant(1.0)
    with tf.GradientTape() as tape, pytest.raises(tf.errors.UnstageableError, match="same function"):
        tape.watch(x)
        tf.function(lambda: tape.gradient(x * x, x))()


@pytest.mark.parametrize("target, source", [(1.0, tf.constant(1.0)), (tf.constant(1.0), np.ones(2))])
def test_targets_and_sources_must_be_tensors(target, source):
    with pytest.raises(TypeError, match="must be a tensor or a Variable"):
        tf.GradientTape().gradient(target, source)


def test_a_tape_that_has_answered_lets_go_of_its_tensors():
    x = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        middle = x * x
        y = tf.sin(middle)
    alive = weakref.ref(middle)
    del middle
    tape.gradient(y, x)
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("rows", [0, 2])
def test_jacobians(mode, rows):
    matrix = np.arange(6.0).reshape(3, 2)

    @mode
    def f(x, unused):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch([x, unused])
            y = tf.sin(x) @ matrix
        return tape.jacobian(y, [x, unused]), tape.batch_jacobian(y, x), tape.jacobian(y, unused, "zero")

    x = np.arange(3.0 * rows).reshape(rows, 3)
    (whole, nothing), by_row, zeros = f(tf.constant(x), tf.ones([4]))
    np.testing.assert_allclose(by_row, np.einsum("bi,io->boi", np.cos(x), matrix))
    np.testing.assert_allclose(whole, np.einsum("boi,bc->boci", by_row, np.eye(rows)))
    assert nothing is None and zeros.shape == (rows, 2, 4) and not zeros.numpy().any()


def test_a_jacobian_of_unknown_size_is_a_loop_that_can_be_differentiated(oracle):
    def jacobian(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            while tf.reduce_sum(y) < 4:
                y = y + tf.sin(y[::-1] * x)
        return tape.jacobian(y, x)

    oracle.check(jacobian, [0.5, 1.1, 0.8], orders=1, input_signature=[tf.TensorSpec([None], tf.float64)])


def test_gathering_from_a_variable_gives_rows(mode):
    table, mixed = tf.Variable(np.ones((5, 2))), tf.Variable(np.ones((5, 2)))

    @tf.function
    def look_up(ids):
        total = tf.gather(table, [[4]])[0, 0]
        for id_ in ids:
            if id_ != 2:
                total += 2 * tf.gather(table, id_) + tf.gather(mixed, id_) + mixed[0]
        return total

    @mode
    def f(ids):
        with tf.GradientTape() as tape:
            total = look_up(ids)
        return tape.gradient(total, [table, mixed])

    sparse, dense = f(tf.constant([1, 2, 1, 3]))
    assert isinstance(sparse, tf.IndexedSlices) and sorted(sparse.indices.numpy()) == [1, 1, 3, 4]
    assert sparse.shape == (5, 2) and tf.convert_to_tensor(sparse).numpy()[:, 0].tolist() == [0, 4, 0, 2, 1]
    assert dense.numpy()[:, 0].tolist() == [3, 2, 0, 1, 0]


def test_a_custom_gradient_holds_in_branches_loops_and_calls(mode):
    @tf.custom_gradient
    def scaled_back(x, factor):
        return x + 1, lambda upstream: (upstream * factor * x, None)

    @tf.function
    def repeat(x, n):
        for i in tf.range(n):
            if i != 1:
                x = scaled_back(x, tf.cast(i + 2, tf.float32))
        return x

    @mode
    def f(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = repeat(x, n)
        return y, tape.gradient(y, x)

    assert values(f(tf.constant(3.0), tf.constant(3))) == (5, 2 * 3 * 4 * 4)


def test_a_custom_gradient_is_given_the_variables_it_read(mode):
    class Layer(tf.Module):
        weight = tf.Variable(3.0)

        @tf.custom_gradient
        def __call__(self, x):
            def backward(upstream, variables):
                assert len(variables) == 1 and variables[0] is self.weight
                return upstream * 10, [upstream * x * 100]

            return x * self.weight, backward

    @mode
    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = 2 * Layer()(x)
        return tape.gradient(y, [x, Layer.weight])

    assert values(f(tf.constant(5.0))) == [20, 1000]
    with pytest.raises(TypeError, match="variables="):
        mode(tf.custom_gradient(lambda x: (x * Layer.weight, lambda upstream: upstream)))(tf.constant(1.0))


def test_a_custom_gradient_may_call_its_own_op(mode, oracle):
    @tf.custom_gradient
    def grows(x):
        return x, lambda upstream: 2 * upstream * grows(x)

    assert mode(oracle.slope(oracle.slope(oracle.slope(grows))))(tf.constant(3.0)).numpy() == 24


@pytest.mark.parametrize(
    "backward, error",
    [(lambda g: (g, g), ValueError), (lambda g: tf.ones([3]), ValueError), (lambda g: {}[0], KeyError)],
)
def test_a_bad_gradient_function_fails_only_when_it_is_needed(mode, oracle, backward, error):
    function = tf.custom_gradient(lambda x: (x + 1, backward))
    x = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        y = mode(function)(x)
    assert y.numpy() == 2
    with pytest.raises(error):
        tape.gradient(y, x)
    with pytest.raises(error):
        mode(oracle.slope(function))(tf.constant(1.0))


def test_a_gradient_can_be_registered_for_an_op_type(mode, oracle):
    try:
        tf.RegisterGradient("Floor")(lambda op, upstream: upstream * (op.inputs[0] - op.outputs[0]))
        assert mode(oracle.slope(tf.floor))(tf.constant(2.25)).numpy() == 0.25
        with pytest.raises(KeyError, match="already"):
            tf.RegisterGradient("Floor")(print)
        with pytest.warns(UserWarning, match="never be used"):
            tf.RegisterGradient("Flor")(print)
    finally:
        registered.clear()


def test_a_gradient_function_that_changes_python_objects_runs_as_it_would_eagerly_or_is_refused(oracle):
    seen = []

    @tf.custom_gradient
    def noted(x):
        return x, lambda upstream: seen.append("backward") or 2 * upstream

    x, forward, backward = tf.constant(1.0), tf.function(noted), tf.function(oracle.slope(noted))
    assert values([forward(x), backward(x), backward(x)]) == [1, 2, 2] and seen == ["backward"] * 2
    with pytest.raises(NotImplementedError, match="cannot change `seen`"):
        oracle.slope(forward)(x)


def test_a_tape_that_is_opened_again_on_each_iteration():
    weight = tf.Variable(2.0)

    def f(x, persistent):
        tape, total = tf.GradientTape(persistent), 0.0
        for _ in tf.range(3):
            with tape:
                x = weight * x
            total += tape.gradient(x, weight)
        return total

    assert tf.function(f)(tf.constant(2.0), False).numpy() == f(tf.constant(2.0), False).numpy() == 14
    with pytest.raises(tf.errors.UnstageableError, match="earlier iterations"):
        tf.function(f)(tf.constant(2.0), True)


def powers(x, count):
    found, y = [], x
    for _ in tf.range(count):
        y *= x
        found.append(y)
    return found


@pytest.mark.parametrize(
    ("pick", "slope"),
    [
        (lambda found: found, 48),
        (lambda found: found[-1], 32),
        (lambda found: found[1:], 44),
        (lambda found: {"rest": found[:-1], "last": found.pop()}, 48),
        (lambda found: found[0] if found[0] > 0 else found[1], 4),
        (lambda found: [item for item in found if item > 5], 44),
    ],
)
def test_targets_are_picked_from_a_dynamic_list_after_the_tape_has_closed(mode, pick, slope):
    def run(x, count):
        with tf.GradientTape() as tape:
            tape.watch(x)
            found = powers(x, count)
        return tape.gradient(pick(found), x)

    assert values(mode(run)(tf.constant(2.0), tf.constant(3))) == slope


def test_a_dynamic_list_of_items_of_several_sizes_is_a_target(mode):
    def run(x, count):
        with tf.GradientTape() as tape:
            tape.watch(x)
            found = [(x[:size] ** 2, size) for size in tf.range(count)]
        return tape.gradient(found[:-1], x)

    assert values(mode(run)(tf.ones([3]), tf.constant(4))) == [4, 2, 0]


def test_a_target_is_chosen_after_the_tape_has_closed(mode):
    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            square, cube = x * x, x * x * x
        return tape.gradient(square if x > 0 else cube, x)

    assert [values(mode(run)(tf.constant(x))) for x in (3.0, -3.0)] == [6, 27]


def with_activation(x):
    hidden = 2 * x
    return hidden, hidden * hidden


def in_a_branch(x):
    return with_activation(x) if x > 0 else (-x, x)


def in_a_loop(x):
    for _ in range(int(x)):
        hidden, x = with_activation(x)
    return hidden, x


def in_a_list(x):
    found = powers(x, int(x) + 1)
    return found[0], found[1]


def for_the_activation(model, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        hidden, result = model(x)
    return tape.gradient(result, hidden)


def test_a_source_that_a_nested_function_returns_has_its_uses_in_there():
    assert values(tf.function(for_the_activation)(tf.function(with_activation), tf.constant(1.0))) == 4


@pytest.mark.parametrize("model", [in_a_branch, in_a_loop, in_a_list])
def test_a_source_whose_uses_are_out_of_sight_is_refused(model):
    assert for_the_activation(model, tf.constant(1.0)) is not None
    with pytest.raises(tf.errors.UnstageableError, match="A source of this gradient comes out of"):
        tf.function(for_the_activation)(model, tf.constant(1.0))


def test_a_source_that_a_compiled_call_has_used_is_refused():
    with pytest.raises(NotImplementedError, match=r"comes out of a tf\.function"):
        for_the_activation(tf.function(with_activation), tf.constant(1.0))


def test_the_result_of_a_loop_that_the_tape_did_not_follow_is_a_source(mode):
    def run(x):
        with tf.GradientTape() as tape:
            hidden, result = in_a_loop(x)
            tape.watch(hidden)
            loss = hidden * result
        return tape.gradient(loss, hidden)

    assert values(mode(run)(tf.constant(1.0))) == 4


def test_no_gradient_flows_through_a_python_number(mode):
    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * float(x) + math.exp(x)
        return tape.gradient(y, x)

    assert values(mode(run)(tf.constant(2.0))) == 2


def test_a_tensor_is_the_same_source_and_target_after_set_shape(mode):
    def run(x):
        x = x[x > 0]
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * x
        x.set_shape([1])
        y.set_shape([1])
        return tape.gradient(y, x)

    assert values(mode(run)(tf.constant([2.0, -1.0]))) == [4]
