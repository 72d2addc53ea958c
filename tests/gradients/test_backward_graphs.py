"""Gradients of branches, loops and calls: their values, and what their graphs save."""

import numpy as np
import pytest

import autograph as tf
from autograph.runtime import ops
from autograph.runtime.ops.primitive import Primitive


def f64(value):
    return tf.constant(value, tf.float64)


def nested(x, n):
    states = tf.TensorArray(tf.float64, 0, dynamic_size=True, element_shape=[2])
    for i in tf.range(n):
        for j in tf.range(i + 1):
            if (i + j) % 2 == 0:
                x = tf.sin(x * x[::-1]) + 0.5
            elif j > 1:
                break
        states = states.write(i, x)
        if i == 3:
            return tf.reduce_prod(states.stack(), 0)
    return x


def test_nested_control_flow_to_third_order(oracle, backend):
    oracle.check(nested, [0.4, 0.9], tf.constant(6), orders=3 if backend == "interpreter" else 1)


def test_state_may_change_shape(oracle, backend):
    def grow(x):
        pieces = tf.TensorArray(tf.float64, 3, infer_shape=False)
        for i in tf.range(3):
            x = tf.concat([tf.sin(x), x[:1] * x[-1:]], 0)
            pieces = pieces.write(i, x * x)
        return pieces.concat()

    oracle.check(grow, [0.4, 0.9], orders=2 if backend == "interpreter" else 1)


def through_a_reshape(x):
    for i in tf.range(1, tf.size(x)):
        product = tf.sin(tf.reshape(x, [-1])[i - 1]) * tf.reshape(x, [-1])[i]
        x = tf.reshape(tf.reshape(x, [-1]).at[i].set(product), x.shape)
    return x


def test_elements_of_a_reshaped_tensor(oracle, backend):
    oracle.check(through_a_reshape, [[0.4, 0.9, 0.2], [0.5, 0.3, 0.7]], orders=2 if backend == "interpreter" else 1)


def test_their_gradients_are_not_added_as_whole_tensors():
    concrete = tf.grad(lambda x: tf.reduce_sum(through_a_reshape(x))).get_concrete_function(tf.TensorSpec([5, 7]))
    in_loops = [line for line in concrete.compiler_ir().splitlines() if line.startswith(6 * " ")]
    assert in_loops and not [line for line in in_loops if "[5, 7] = AddV2" in line]


def test_values_of_unknown_rank_are_saved(oracle):
    def iterate(x):
        for _ in tf.range(3):
            x = tf.sin(x) * x
        return x

    oracle.check(iterate, [[0.4, 0.9]], input_signature=[tf.TensorSpec(None, tf.float64)])


def inside_the_branch(x):
    return tf.sqrt(x) if x > 0 else x * x


def before_the_branch(x):
    root = tf.sqrt(x) * x
    return root if x > 0 else x * x


def rejected_on_some_iterations(x):
    best = x * x
    for i in tf.range(3):
        candidate = tf.math.log(x + tf.cast(i, x.dtype) * 1.5) * best
        if i == 2:
            best = candidate
    return best


def unused_after_the_last_iteration(x):
    total, step = x * x, x
    for i in tf.range(2):
        total += step * x
        step = tf.sqrt(x + 2.5 - 2 * tf.cast(i, x.dtype))
    return total


def before_a_loop_that_never_runs(x):
    root, total = tf.sqrt(x), x * x
    while total < 1:
        total += root
    return total


@pytest.mark.parametrize(
    "function",
    [
        inside_the_branch,
        before_the_branch,
        rejected_on_some_iterations,
        unused_after_the_last_iteration,
        before_a_loop_that_never_runs,
    ],
)
def test_a_path_that_was_not_taken_leaks_no_nan(function, oracle, backend):
    oracle.check(function, -2.0, orders=1 if function is unused_after_the_last_iteration or backend == "cpu" else 2)


def test_a_variable_that_is_written_in_the_loop_gives_the_values_that_were_read(backend):
    def run(decorate):
        weight, fixed = tf.Variable(f64(1.5)), tf.Variable(f64(0.7))

        @decorate
        def forward(x):
            for _ in tf.range(3):
                x = tf.sin(x * weight) * fixed
                weight.assign_add(0.25)
            fixed.assign(9.0)
            return x

        x = f64(0.3)
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = forward(x)
            first = inner.gradient(y, [x, weight, fixed])
        return [*first, *outer.gradient(first[0], [weight, fixed]), weight]

    np.testing.assert_allclose(run(tf.function), run(lambda function: function))


def test_one_persistent_tape_takes_any_order_through_a_call(backend):
    scale = tf.Variable(2.0)
    fifth = tf.function(lambda x: scale * x**5)
    x, found = tf.constant(1.0), []
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = fifth(x)
        for _ in range(3):
            found.append(float(y := tape.gradient(y, x)))
    assert [*found, float(tape.gradient(y, scale))] == [10, 40, 120, 60]


def test_a_call_under_a_tape_runs_once_and_knows_what_is_unconnected(backend):
    calls, captured = tf.Variable(0), tf.constant(4.0)

    @tf.function
    def pair(a, b):
        calls.assign_add(1)
        return a * captured, tf.sqrt(b), calls + 0

    a, b = tf.constant(3.0), tf.constant(-1.0)
    with tf.GradientTape() as tape:
        tape.watch([a, b, captured])
        first, _, count = pair(a, b)
    for_a, for_b, for_captured = tape.gradient(first, [a, b, captured])
    assert (for_a.numpy(), for_b, for_captured.numpy(), count.numpy(), calls.numpy()) == (4, None, 3, 1, 1)


def recurrent(xs, w):
    h, states = tf.zeros_like(xs[0]), tf.TensorArray(xs.dtype, xs.shape[0])
    for t in tf.range(xs.shape[0]):
        left, right = tf.split(h @ w, 2, axis=1)
        h = tf.tanh(left + right + xs[t])
        states = states.write(t, h)
    return states.stack()


def traced(function, *arguments):
    """The nodes of the graph that a function adds to a trace."""
    graphs = []

    def noting(*arguments):
        graphs.append(tf.identity(arguments[0])._value.graph)
        return function(*arguments)

    tf.function(noting)(*arguments)
    return graphs[-1]


def test_a_backward_loop_is_as_tight_as_one_written_by_hand():
    w = tf.Variable(tf.ones([4, 8]))

    def gradients(xs):
        with tf.GradientTape() as tape:
            tape.watch(xs)
            y = recurrent(xs, w)
        return tape.gradient(y, [xs, w])

    forward, backward = [node for node in traced(gradients, tf.ones([7, 3, 4])).nodes if node.op is ops.loop]
    # Besides `h` and `states`, it has stacks of `h` before and after the iteration; none of `w`, `xs[t]` or `t`.
    assert sorted(value.shape for value in forward.outputs if value.shape) == [(3, 4)] + [(7, 3, 4)] * 3
    nodes = backward.attrs["body"].nodes
    assert [node.op for node in nodes if node.outputs[0].shape == (7, 3, 4)] == [ops.scatter, ops.slice_update]
    assert [node.op for node in nodes].count(ops.concat) == 1
    assert ops.select not in [node.op for node in nodes]


def reads_under_a_branch(xs):
    total, table = xs[0], tf.TensorArray(xs.dtype, xs.shape[0], element_shape=[])
    for t in tf.range(1, xs.shape[0]):
        if t % 2 == 0:
            total += tf.sin(table.read(t - 1) * tf.reshape(xs, [-1, 1])[t, 0])
        for j in tf.range(2):
            total += table.read(t - j) * xs[t]
        table = table.write(t, tf.sin(total))
    return total


def test_no_iteration_makes_or_saves_a_whole_array(oracle):
    oracle.check(reads_under_a_branch, np.linspace(0.1, 0.9, 5))
    in_place = (ops.scatter, ops.slice_update, ops.branch, ops.loop, ops.identity)
    for loop in traced(oracle.slope(reads_under_a_branch), tf.ones([1000])).nodes:
        for node in loop.walk() if loop.op is ops.loop else ():
            if any(1000 in value.shape for value in node.outputs):
                assert node.op in in_place
                assert not isinstance(node.op, ops.Update) or 1000 not in node.inputs[1].shape


def test_a_rare_branch_saves_its_operands_only_when_it_runs(oracle, monkeypatch):
    def rarely(xs):
        total = xs[0]
        for t in tf.range(40):
            xs = xs.at[t].set(tf.sin(xs[t]))
            if t == 20:
                total += tf.reduce_sum(xs * xs)
        return total

    sizes = []
    for op in (ops.scatter, ops.slice_update):
        monkeypatch.setattr(op, "run", lambda xs, attrs, run=op.run: sizes.append(xs[0].size) or run(xs, attrs))
    xs = tf.linspace(0.0, 1.0, 2000)
    np.testing.assert_allclose(tf.function(oracle.slope(rarely))(xs), oracle.slope(rarely)(xs), rtol=1e-5)
    assert max(sizes) == 2000


def test_eager_gradients_of_rows_copy_the_array_once(monkeypatch, oracle):
    large, run = [], Primitive.run

    def counting(op, arrays, attrs):
        results = run(op, arrays, attrs)
        large.extend(result for result in results if result.size >= 200)
        return results

    xs = tf.ones([200])
    monkeypatch.setattr(Primitive, "run", counting)
    assert oracle.slope(lambda xs: sum(xs[t] * xs[t] for t in range(0, 200, 2)) + xs[::2][0])(xs).numpy()[2] == 2
    assert len(large) <= 2


def test_a_failure_in_the_backward_pass_names_the_forward_line(backend):
    def singular(x):
        return tf.linalg.det(x)

    @tf.function
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = singular(x)
        return tape.gradient(y, x)

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"return tf.linalg.det\(x\)"):
        gradient(tf.ones([2, 2]))
