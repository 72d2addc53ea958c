"""`enable_check_numerics` names the op and the line that first make a NaN or an infinity."""

import numpy as np
import pytest

import autograph as tf


@pytest.fixture(autouse=True)
def checking():
    tf.debugging.enable_check_numerics()
    yield
    tf.debugging.disable_check_numerics()


@pytest.fixture(params=["eager", "interpreter", "cpu"])
def decorate(request, monkeypatch):
    if request.param == "eager":
        return lambda function: function
    monkeypatch.setenv("AUTOGRAPH_BACKEND", request.param)
    return tf.function


def complaint(function, *arguments):
    """The first line of the error, and the source line that it blames."""
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        function(*arguments)
    lines = caught.value.message.splitlines()
    return lines[0], lines[-1].strip()


def repeated_log(x):
    for _ in tf.range(10):
        y = tf.math.log(x)
        x = y * 1.5
    return x


@pytest.mark.parametrize(("start", "what"), [(3.0, "NaN"), (1.0, "an infinity")])
@pytest.mark.parametrize("shape", [[], [100]])
def test_the_first_op_in_a_loop_is_named(start, what, shape, decorate):
    assert complaint(decorate(repeated_log), tf.fill(shape, start)) == (f"Log made {what}.", "y = tf.math.log(x)")


def distance(x):
    for _ in tf.range(3):
        x = tf.sqrt(x)
        x = x * 2
    return x


def slope(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x)


@pytest.mark.parametrize("is_tape_outside", [False, True])
def test_a_backward_pass_blames_the_forward_line(is_tape_outside, decorate):
    function, gradient = (decorate(distance), slope) if is_tape_outside else (distance, decorate(slope))
    expected = "RealDiv in the gradient of Sqrt made an infinity.", "x = tf.sqrt(x)"
    assert complaint(gradient, function, tf.constant([1.0, 0.0])) == expected


def growth(x, steps):
    for _ in range(steps):
        x = np.exp(x)
    return x


@pytest.mark.parametrize("decorator", [tf.jit, tf.function])
def test_functions_that_have_been_compiled_follow_the_switch(decorator):
    function = decorator(growth if decorator is tf.jit else lambda x, steps: tf.exp(tf.exp(x) * steps))
    for _ in range(2):
        tf.debugging.disable_check_numerics()
        for _ in range(4):  # Enough for every fast path to be made.
            assert np.isinf(function(np.array([7.0]), 5))
        tf.debugging.enable_check_numerics()
        assert complaint(function, np.array([7.0]), 5)[0] == "Exp made an infinity."
    assert function.experimental_get_tracing_count() == 1


def test_jit_and_grad_blame_the_line():
    def norm(x):
        squares = np.sum(x * x)
        return np.sqrt(squares)

    assert complaint(tf.jit(growth), np.ones(3), 9) == ("Exp made an infinity.", "x = np.exp(x)")
    assert complaint(tf.grad(norm), np.zeros(3))[1] == "return np.sqrt(squares)"
    assert complaint(tf.jacfwd(np.sqrt), np.zeros(3))[0] == "RealDiv made an infinity."


def test_a_mask_of_infinities_is_no_fault_and_hides_none(decorate):
    def attend(scores, gain):
        masked = scores + tf.constant([0.0, -np.inf, 0.0])
        return tf.nn.softmax(masked * gain)

    attend = decorate(attend)
    np.testing.assert_allclose(attend(tf.ones([3]), tf.constant(2.0)), [0.5, 0, 0.5])
    assert complaint(attend, tf.fill([3], 1e30), tf.constant(1e30))[0] == "Mul made an infinity."


def test_a_nan_that_is_passed_in_is_reported_where_it_is_first_used(decorate):
    def shifted(x):
        first = x[:2]
        return first + 1

    assert complaint(decorate(shifted), tf.constant([np.nan, 1, 2]))[0].startswith("AddV2 was given NaN")
    np.testing.assert_array_equal(decorate(shifted)(tf.constant([0, 1, np.nan])), [1, 2])


def test_products_and_complex_numbers(decorate):
    big = tf.fill([8, 8], 1e30)
    assert complaint(decorate(lambda x: x @ x), big)[0] == "MatMul made an infinity."
    assert complaint(decorate(lambda z: z / (z - z)), tf.constant([1j, 2]))[0].startswith("RealDiv made")


def test_what_follows_a_caught_failure_is_not_blamed(decorate):
    def solve(matrix):
        try:
            return 1 / tf.linalg.inv(matrix)
        except tf.errors.InvalidArgumentError:
            return -matrix

    np.testing.assert_array_equal(decorate(solve)(tf.ones([2, 2])), -np.ones([2, 2]))


def test_a_gradient_that_this_run_does_not_need_is_not_blamed(decorate):
    def choose(x):
        root = tf.abs(x) ** 0.5
        return root if x > 0 else 2 * x

    assert decorate(slope)(choose, tf.constant(0.0)) == 2
