"""An array that is passed to a tf.function has NumPy's interface, and is still taken wherever a tensor is."""

import warnings

import numpy as np
import pytest

import autograph as tf

TABLE = np.arange(12.0).reshape(4, 3)
SINGLES = tf.constant([1.0, 2.0, 3.0])


def arguments():
    return TABLE / 7, np.array([1_700_000_000_123, 1_700_000_001_456, 3]), np.array([200, 100, 7], np.uint8)


def through_a_branch(a, stamps, small):
    chosen = a if a[0, 1] > 0 else -a
    return chosen[[0, 1]], (stamps if small[0] < 3 else stamps + 1) * 1e-3


def through_a_loop(a, stamps, small):
    total, rows = np.zeros_like(a[0]), []
    for row in a:
        total += row[[2, 1, 0]]
        if row[0] > 1:
            total += 1
        rows.append(row.max())
    return total, np.array(rows)


def widening_in_a_loop(a, stamps, small):
    x = small
    for stamp in stamps:
        x = x + stamp * 1e-3
    return x


def meeting_a_tensor_in_a_loop(a, stamps, small):
    x = a[1] + 1e9
    for _ in stamps:
        x = (x - 1e9) * SINGLES
    return x


def keeping_its_dtype(a, stamps, small):
    x = a.astype(np.float32)
    x += a
    return x


@tf.function
def first_rows(x):
    return x[[0, 1]]


PROGRAMS = {
    "rows": lambda a, stamps, small: (a[[0, 1]], a[[0, 1], [2, 2]], a[a > 1], a[:, small % 3], a[1][[0, 0]]),
    "promotion": lambda a, stamps, small: (stamps * 1e-3, small / 2, small + small, small * 0.5, stamps + small),
    "reflected": lambda a, stamps, small: (TABLE[0].astype("f4") * small, np.float32(2) ** small[2], 1e-3 * stamps),
    "methods": lambda a, stamps, small: (small.sum(), a.mean(axis=0), a.T[[0, 2]], a.astype("f4"), a.argmax()),
    "functions": lambda a, stamps, small: (np.sqrt(small), np.where(a > 1, a, 0), np.concatenate([stamps, small])),
    "a_real_table": lambda a, stamps, small: (TABLE[small % 4][[0, 1]], TABLE.dot(small), 0 in a),
    "cast": lambda a, stamps, small: tf.cast(stamps, tf.uint8),
    "beside_a_tensor": lambda a, stamps, small: (a * SINGLES, SINGLES - a[0], tf.add(a, SINGLES), a[0, 1] * SINGLES),
    "builtins": lambda a, stamps, small: (sum(a)[[0, 1]], max(stamps) * 1e-3, abs(-a)[[0, 1]], list(a)[1][[0, 1]]),
    "a_callee": lambda a, stamps, small: first_rows(a)[[1, 0]] if isinstance(a, np.ndarray) else None,
    **{
        each.__name__: each
        for each in (
            through_a_branch,
            through_a_loop,
            widening_in_a_loop,
            meeting_a_tensor_in_a_loop,
            keeping_its_dtype,
        )
    },
}


def assert_same(got, expected):
    for mine, theirs in zip(tf.nest.flatten(got), tf.nest.flatten(expected), strict=True):
        assert type(mine) is type(SINGLES)
        np.testing.assert_allclose(mine.numpy(), np.asarray(theirs), rtol=1e-12, strict=True)


def undecorated(program):
    tf.config.run_functions_eagerly(True)
    try:
        return program(*arguments())
    finally:
        tf.config.run_functions_eagerly(False)


def in_python(program):
    def falling_back(*args):
        tf.identity(args[0]).numpy()
        return program(*args)

    def call(*args):
        with pytest.warns(tf.errors.FallbackWarning):
            return tf.function(falling_back, strict=False)(*args)

    return call


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_computes_what_the_undecorated_function_does(name):
    staged = tf.function(PROGRAMS[name])
    for _ in range(2):  # The second call takes the fast path.
        assert_same(staged(*arguments()), undecorated(PROGRAMS[name]))
    assert staged.experimental_get_tracing_count() == 1


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_function_that_falls_back_computes_the_same(name):
    assert_same(in_python(PROGRAMS[name])(*arguments()), undecorated(PROGRAMS[name]))


@pytest.mark.parametrize("decorate", [tf.function, in_python])
def test_it_is_still_a_tensor(decorate):
    def use(x):
        assert x.shape.as_list() == [4, 3] and x.dtype.is_floating and x.dtype.kind == "f" and tf.is_tensor(x)
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(x[[0, 1]] ** 2) + np.sin(x).sum()
        return tape.gradient(loss, x), x.at[0, 0].set(5.0)[0]

    gradient, row = decorate(use)(TABLE)
    np.testing.assert_allclose(gradient, np.cos(TABLE) + 2 * TABLE * (np.arange(4) < 2)[:, None])
    assert row.numpy().tolist() == [5, 1, 2]


def test_arrays_and_tensors_have_their_own_traces():
    staged = tf.function(first_rows.python_function)
    for _ in range(3):
        assert staged(tf.constant(TABLE)).shape == ()
        assert staged(TABLE).shape == (2, 3)
    assert "a tensor" in str(staged.traces()[1]) and "an array" in str(staged.traces()[1])


def test_a_signature_makes_it_a_plain_tensor():
    with_specs = tf.function(first_rows.python_function, input_signature=[tf.TensorSpec([4, 3], tf.float64)])
    for function in (with_specs, first_rows.get_concrete_function(TABLE)):
        assert [function(TABLE).shape for _ in range(2)] == [(), ()]


def test_a_saved_trace_computes_what_its_call_did(tmp_path):
    module = tf.Module()
    module.rows = tf.function(lambda x: x[[0, 1]].sum(axis=0))
    expected = module.rows(TABLE)
    tf.saved_model.save(module, tmp_path)
    assert_same(tf.saved_model.load(tmp_path).rows(TABLE), expected)


def test_an_element_that_does_not_fit_the_tensor_beside_it_is_an_error():
    with pytest.raises(OverflowError):
        tf.function(lambda stamps: stamps + tf.constant(1))(arguments()[1])


def store(a):
    a[0] = 1


def store_in_a_view(a):
    a[1:][0] = 1


@pytest.mark.parametrize("program", [store, store_in_a_view, lambda a: np.add(a, 1, out=a)])
def test_a_write_points_to_jit(program, fallback):
    a = np.zeros(3)
    with warnings.catch_warnings(action="ignore"), pytest.raises(TypeError, match=r"autograph\.jit"):
        tf.function(program)(a)
    assert not a.any()


def fills(a):
    out = np.zeros_like(a)
    out[1:] = a[:-1]
    return out


def adds_after_a_branch(a):
    out = other = np.ones_like(a)
    if a[0, 0] > 100:
        other = out * 2
    other += 1
    return out


def adds_to_what_was_chosen(a):
    out = np.ones_like(a)
    chosen = out if a[0, 0] < 100 else out * 2
    out += 1
    return chosen


def adds_under_another_name(a):
    out = np.ones_like(a)
    other = out
    other += 1
    return out


def adds_to_a_view(a):
    out = np.ones_like(a)
    row = out[1]
    row += 1
    return out


@pytest.mark.parametrize(
    "program",
    [
        fills,
        adds_under_another_name,
        adds_after_a_branch,
        adds_to_what_was_chosen,
        adds_to_a_view,
    ],
)
def test_changing_an_array_that_numpy_made_is_left_to_python(program, fallback):
    with pytest.warns(tf.errors.FallbackWarning):
        assert_same(tf.function(program)(TABLE), program(TABLE))


@pytest.mark.parametrize("decorate", [tf.function, in_python])
def test_what_is_stored_is_a_plain_tensor(decorate):
    kept = []
    decorate(lambda a: kept.append(a * 2))(TABLE)
    assert_same(kept, [TABLE * 2])
