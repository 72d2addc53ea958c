"""A tape treats one tensor under two names, a path not taken and a dynamic list as it does undecorated."""

import itertools

import numpy as np
import pytest

import autograph as tf

X, Y = tf.constant([1.0, 2.0]), tf.constant([3.0, 5.0])


def assert_same(program, calls):
    """`program(decorate)` gives the function to call."""
    plain, decorated = program(lambda function: function), program(tf.function)
    for arguments in [*calls, *calls]:
        expected, found = (tf.nest.flatten(each(*arguments)) for each in (plain, decorated))
        assert [each is None for each in found] == [each is None for each in expected], arguments
        for ours, pythons in zip(found, expected):
            if ours is not None:
                np.testing.assert_allclose(tf.convert_to_tensor(ours), tf.convert_to_tensor(pythons), rtol=1e-5)


def slope(target, source):
    with tf.GradientTape() as tape:
        tape.watch(source)
        y = target()
    return tape.gradient(y, source, unconnected_gradients="zero")


@pytest.mark.parametrize("order", [1, -1], ids=["aliased_first", "aliased_last"])
def test_argument_that_is_passed_twice_or_also_captured(order, backend):
    def f(a, b):
        return slope(lambda: a * b * b * Y, a), slope(lambda: a * Y, Y), a is b

    calls = [(X, X), (X, X + 0), (Y, X), (Y, Y), (X, X + 1)][::order]
    assert_same(lambda decorate: decorate(f), calls)
    assert_same(lambda decorate: decorate(lambda a, b, inner=decorate(f): inner(a, b)[0] + inner(a, a)[0]), calls)


def test_passing_a_tensor_twice_retraces_only_a_function_that_can_tell():
    add = tf.function(lambda a, b: a + b)
    assert [add(X, X).numpy().tolist(), add(X, Y).numpy().tolist()] == [[2, 4], [4, 7]]
    assert add.experimental_get_tracing_count() == 1


def test_concrete_function_of_aliased_inputs_takes_any_tensors():
    f = tf.function(lambda a, b: slope(lambda: a * b, a))
    f(X, X)
    assert f.get_concrete_function(X, X)(X, Y).numpy().tolist() == [3, 5]


def test_tensor_that_a_call_hands_back(backend):
    def program(decorate):
        f = decorate(lambda a: (a, Y, *[a * 2] * 2))

        def run(a):
            same, captured, first, second = f(a)
            return slope(lambda: a * same, a), slope(lambda: Y * Y, captured), slope(lambda: first * second, first)

        return run

    assert_same(program, [(X,), (Y,)])
    assert_same(lambda decorate: decorate(program(decorate)), [(X,)])


def chosen(a, n):
    return a if n > 0 else -a


def chosen_twice(a, n):
    b = a * 2 if n > 1 else a
    return b if n > 0 else a * Y


def looped(a, n):
    for _ in tf.range(n):
        a = a * 3
    return a


def swapped(a, n):
    b = a * 2
    for _ in tf.range(n):
        a, b = b, a
    return a


def grown(a, n):
    return a if n > 0 else tf.concat([a, a], 0)


@pytest.mark.parametrize("rename", [chosen, chosen_twice, looped, swapped, grown])
@pytest.mark.parametrize("inside", [False, True], ids=["before_the_tape", "under_the_tape"])
def test_tensor_that_a_branch_or_a_loop_hands_on(rename, inside, backend):
    def f(a, n):
        results = []
        for watches_b, asks_b in [(False, False), (False, True)] if inside else [(False, False), (True, True)]:
            b = None if inside else rename(a, n)
            with tf.GradientTape() as tape:
                tape.watch(b if watches_b else a)
                b = rename(a, n) if inside else b
                y = tf.reduce_sum(a * a) * tf.reduce_sum(b)
            results.append(tape.gradient(y, b if asks_b else a, unconnected_gradients="zero"))
        return results

    assert_same(lambda decorate: decorate(f), [(X, tf.constant(n)) for n in range(3)])


def test_source_that_only_a_path_not_taken_uses(backend):
    used, looked_up = tf.Variable(2.0), tf.Variable([1.0, 2.0])

    def f(x, n):
        for i in tf.range(n):
            x = x * used if i == 0 else x * tf.gather(looked_up, 1)
        return x

    def program(decorate):
        call = decorate(f)

        def run(n, unconnected):
            with tf.GradientTape() as tape:
                y = call(X, tf.constant(n))
            return tape.gradient(y, [used, looked_up], unconnected_gradients=unconnected)

        return run

    assert_same(program, list(itertools.product(range(3), ["none", "zero"])))


def powers(x, n, ragged=False):
    found = []
    for i in tf.range(n):
        found.append(x[: i + 1] * 2 if ragged else x * tf.cast(i, tf.float32))
    return found


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("inside", [False, True], ids=["watched", "computed"])
def test_dynamic_list_as_a_source(inside, ragged, backend):
    def f(x, n):
        items = None if inside else powers(x, n, ragged)
        with tf.GradientTape() as tape:
            tape.watch(x if inside else items)
            items = powers(x, n, ragged) if inside else items
            y = 0.0
            for item in items:
                y += tf.reduce_sum(item * item)
        return tape.gradient(y, items)

    assert_same(lambda decorate: decorate(f), [(X, tf.constant(n)) for n in (1, 2)])


def test_dynamic_list_whose_items_were_also_used_before_is_refused():
    @tf.function
    def f(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            states = []
            for _ in tf.range(n):
                x = x * x
                states.append(x)
            y = tf.add_n(states)
        return tape.gradient(y, states)

    with pytest.raises(tf.errors.UnstageableError, match="depends on how it was used before"):
        f(X, tf.constant(2))


@pytest.mark.parametrize("nested", [False, True])
def test_state_of_a_loop_is_its_initial_value_on_the_first_iteration(nested, backend):
    def descend(x, start, n):
        for _ in tf.range(n):
            x = x - 0.1 * slope(lambda: x * x * start, x)
        return x

    def f(start, n):
        x = start
        for _ in tf.range(2) if nested else [0]:
            x = descend(x, start, n)
        return x

    calls = [(X, tf.constant(n)) for n in range(3)]
    assert_same(lambda decorate: decorate(f), calls)
    assert_same(lambda decorate: decorate(lambda x, n: slope(lambda: f(x, n), x)), calls)


@pytest.mark.parametrize("is_nested", [False, True])
def test_concrete_function_refuses_a_source_that_is_passed_twice(is_nested):
    inner = tf.function(lambda a, b, c: slope(lambda: a * b * c, a))
    concrete = (tf.function(lambda *args: inner(*args)) if is_nested else inner).get_concrete_function(X, Y, Y + 0)
    for _ in range(2):
        assert concrete(X, Y, Y + 0).numpy().tolist() == concrete(X, Y, Y).numpy().tolist() == [9, 25]
        with pytest.raises(ValueError, match="tf.identity"):
            concrete(X, Y, X)
