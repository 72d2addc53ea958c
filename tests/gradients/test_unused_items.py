"""An item of a list that the target does not depend on has no gradient, and so leaks no NaN."""

import numpy as np
import pytest

import autograph as tf
from autograph.runtime import ops

X = tf.constant([1.5, 1.25], tf.float64)
CALLS = [(X, tf.constant(n)) for n in (2, 4)]


def root(x, k):
    """NaN from k = 2 on. Unlike `sqrt`, it makes NaN of a zero gradient there."""
    return tf.exp(tf.math.log(x - tf.cast(k, x.dtype)) / 2)


def roots(x, n):
    found = []
    for k in tf.range(n):
        found.append(root(x, k))
    return found


def first(x, n):
    return roots(x, n)[0]


def sliced(x, n):
    return tf.stack(roots(x, n)[:2])


def filtered(x, n):
    return sum(item for item in roots(x, n) if item[0] > 0)


def popped(x, n):
    found = roots(x, n)
    while len(found) > 2:
        found.pop()
    return tf.stack(found)


def replaced(x, n):
    found = roots(x, n)
    for k in tf.range(2, n):
        found[k] = x
    return tf.stack(found)


def indexed_by_a_tensor(x, n):
    return [root(x, 0), root(x, 1), root(x, 2)][n // 4]


def least(x, n):
    return min([root(x[0], k) for k in tf.range(n)])


def of_several_sizes(x, n):
    return [root(tf.concat([x, x], 0)[: k + 1], k) for k in tf.range(n)][1]


def in_records(x, n):
    return [(root(x, k), root(x, k + 2)) for k in tf.range(n)][1][0]


def read_by_later_iterations(x, n):
    found = [x]
    for k in tf.range(n):
        found.append(root(found[k // 4] * x, k))
    return found[2]


def from_an_array(x, n):
    array = tf.TensorArray(x.dtype, n)
    for k in tf.range(n):
        array = array.write(k, root(x, k))
    return array.read(0) + array.gather([1, 0])


def overwritten_in_an_array(x, n):
    array = tf.TensorArray(x.dtype, 2).write(1, root(x, 5))
    for k in tf.range(n):
        array = array.write(k % 2, root(x, n - 1 - k))
    return array.stack()


def from_a_callee(x, n):
    return tf.function(roots)(x, n)[1]


def unused_after_the_last_iteration(x, n):
    total, step = x * x, x
    for k in tf.range(tf.minimum(n, 3)):
        total += step * x
        step = root(x, k)
    return total


PROGRAMS = [
    first,
    sliced,
    filtered,
    popped,
    replaced,
    indexed_by_a_tensor,
    least,
    of_several_sizes,
    in_records,
    read_by_later_iterations,
    from_an_array,
    overwritten_in_an_array,
    from_a_callee,
    unused_after_the_last_iteration,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_an_unused_item_leaks_no_nan(program, oracle, backend):
    oracle.check(program, X, tf.constant(4), orders=2 if backend == "interpreter" else 1)


@pytest.mark.parametrize("pick", [lambda items: items[0], lambda items: items[0] * items[1]])
def test_a_tape_around_a_call_follows_the_list_that_it_gives(pick, agree, oracle, backend):
    compiled = tf.function(roots)
    plain, around = (oracle.slope(lambda x, n, f=f: pick(f(x, n))) for f in (roots, compiled))
    agree(plain, CALLS, around)
    agree(oracle.slope(plain), CALLS, oracle.slope(around))


def test_a_saved_function_leaks_no_nan(oracle, tmp_path):
    model = tf.Module()
    model.first = tf.function(first, input_signature=[tf.TensorSpec([2], tf.float64), tf.TensorSpec([], tf.int32)])
    tf.saved_model.save(model, str(tmp_path))
    found = oracle.slope(tf.saved_model.load(str(tmp_path)).first)(X, tf.constant(4))
    np.testing.assert_allclose(found, 0.5 / np.sqrt(X))


def test_what_reaches_only_unused_items_has_no_gradient(agree):
    early, late = tf.Variable(2.0), tf.Variable(3.0)

    def f(n):
        with tf.GradientTape() as tape:
            items = [early * 2 if k < 1 else late * 0 for k in tf.range(3)]
            y = items[n]
        return tape.gradient(y, [early, late])

    agree(f, [(tf.constant(n),) for n in range(3)])


def test_an_unused_item_of_a_source_has_no_gradient(agree):
    def f(x, n):
        items = [x * tf.cast(k, x.dtype) for k in tf.range(n)]
        with tf.GradientTape() as tape:
            tape.watch(items)
            y = items[0] * items[-1]
        return tape.gradient(y, items)

    agree(f, CALLS)


def states(x, n):
    found = []
    for _ in tf.range(n):
        x = tf.sin(x)
        found.append(x)
    return found


def for_the_first_state(model, x, n):
    with tf.GradientTape() as tape:
        tape.watch(x)
        found = model(x, n)
        start = found[0]
        y = start + found[-1]
    return tape.gradient(y, start)


def test_an_item_that_was_used_before_it_was_fetched_is_not_given_a_part_of_its_gradient(agree, fallback):
    with pytest.warns(tf.errors.FallbackWarning, match="comes out of a list"):
        agree(lambda x, n: for_the_first_state(states, x, n), CALLS)
    with pytest.raises(NotImplementedError, match="comes out of a list"):
        for_the_first_state(tf.function(states), *CALLS[0])


def written_in_order(x, n):
    array = tf.TensorArray(x.dtype, n + 1).write(0, x)
    for k in tf.range(n):
        array = array.write(k + 1, tf.sin(x))
    return array.stack()


def appended(x, n):
    array, items = tf.TensorArray(x.dtype, 0, dynamic_size=True), [x]
    for _ in tf.range(n):
        array = array.write(array.size(), tf.sin(x))
        items.append(tf.cos(x))
    return tf.concat([array.stack(), tf.stack(items)], 0)


@pytest.mark.parametrize("program", [written_in_order, appended])
def test_a_list_that_is_wholly_used_pays_nothing(program, oracle):
    concrete = tf.function(oracle.slope(program)).get_concrete_function(X, tf.constant(3))
    assert ops.reduce_any.name not in concrete.compiler_ir("graph")
    assert ops.reduce_any.name in tf.function(oracle.slope(first)).get_concrete_function(*CALLS[0]).compiler_ir("graph")
