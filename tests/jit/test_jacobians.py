"""`jvp`, `vjp`, the Jacobians and `hessian`, against finite differences of the plain function and closed forms."""

import collections
import math
import pickle

import numpy as np
import pytest

import autograph as tf

X, V = np.array([0.3, 0.8, 1.1, 0.5]), np.array([1.0, 0.5, -2.0, 0.25])
MODES = [tf.jacfwd, tf.jacrev, tf.jacobian]
Point = collections.namedtuple("Point", "x y")


@pytest.fixture(autouse=True)
def interpreter_unless_asked(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")


def numerically(function, x, step=1e-6):
    return np.stack([(function(x + v) - function(x - v)) / (2 * step) for v in step * np.eye(len(x))], -1)


def in_place(u):
    for i in range(1, len(u)):
        u[i] = math.sin(u[i - 1]) * u[i]
    u[1:-1] += 0.1 * (u[2:] - u[:-2]) ** 2
    return u


def until_small(u):
    history, scale = [u], 1.0
    while np.abs(u).max() > 0.2:
        scale = scale * float(u[0]) if u[0] > 0.1 else 0.5
        u = np.tanh(u) / 2
        history.append(u * scale)
    return np.stack(history).sum(0)


def halvings(u):
    found = []
    while u[0] > 0.1:
        found.append(u := u / 2)
    return found


def with_a_handler(u):
    try:
        return np.linalg.solve(np.outer(u, [1, 0, 0, 0]), u)
    except np.linalg.LinAlgError:
        return np.linalg.solve(np.outer(u, u) + np.eye(4), np.sort(u))


def through_complex_numbers(u):
    return np.abs(np.fft.fft(u * np.exp(1j * u)))


@pytest.mark.parametrize("function", [in_place, until_small, with_a_handler, through_complex_numbers])
def test_each_transform_matches_differences(function, backend):
    expected, x = numerically(function, X), X.copy()
    value, tangent = tf.jvp(function, (x,), (V,))
    same, pullback = tf.vjp(function, x)
    found = [value, same, tangent, *pullback(V), tf.jacfwd(function)(x), tf.jacrev(function)(x)]
    wanted = [function(X.copy())] * 2 + [expected @ V, V @ expected, expected, expected]
    for ours, theirs in zip(found, wanted, strict=True):
        assert type(ours) is np.ndarray
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-8)
    np.testing.assert_array_equal(x, X)


@pytest.mark.parametrize("function", [in_place, until_small])
def test_second_derivatives_in_any_order_and_inside_jit(function):
    expected = numerically(lambda x: numerically(function, x, 1e-4), X, 1e-4)

    def products(x):
        return tf.vmap(lambda v: tf.jvp(tf.jacrev(function), (x,), (v,))[1], out_axes=-1)(np.eye(4))

    pairs = [outer(inner(function)) for outer in MODES[:2] for inner in MODES[:2]]
    for second in (*pairs, tf.hessian(function), tf.jit(products)):
        np.testing.assert_allclose(second(X), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("wrap", [np.asarray, tf.constant])
def test_nests_argnums_and_auxiliary_data(mode, wrap):
    def function(point, power, scale, *, shift):
        return {"sum": point.x[0] * scale + shift, "all": (point.x**power * point.y, None)}, {"power": power}

    found, aux = mode(function, argnums=(0, 2), has_aux=True)(Point(wrap(X), wrap(np.float64(2))), 3, 5.0, shift=1.0)
    assert aux == {"power": 3}
    assert found["all"][1] is None
    assert isinstance(found["sum"][0].x, type(wrap(X)))
    expected = {
        "sum": (Point([5, 0, 0, 0], 0), X[0]),
        "all": ((Point(np.diag(6 * X**2), X**3), np.zeros(4)), None),
    }
    for ours, theirs in ((found["sum"], expected["sum"]), (found["all"][0], expected["all"][0])):
        for block, wanted in zip((*ours[0], ours[1]), (*theirs[0], theirs[1]), strict=True):
            np.testing.assert_allclose(block, np.array(wanted, float), strict=True)


def test_auxiliary_data_comes_back_as_it_was():
    def function(x):
        return x * x, {"count": 2**40, "name": "square", "best": x.argmax(), "size": int(x[2] * 1e10)}

    expected = function(X)[1]
    assert tf.vjp(function, X, has_aux=True)[2] == tf.jvp(function, (X,), (V,), has_aux=True)[2] == expected


def test_only_the_argument_varies_and_not_another_name_of_it():
    x = tf.constant(X)
    np.testing.assert_allclose(tf.jacfwd(lambda a, b: a * b * x)(x, x), np.diag(X * X))
    np.testing.assert_allclose(tf.jvp(lambda a, b: a * b * x, (x, x), (V, None))[1], X * X * V)
    np.testing.assert_allclose(tf.vjp(lambda a, b: a * a * b * x, x, x)[1](V), [2 * X**3 * V, X**3 * V])
    inside = tf.function(lambda x: tf.jvp(lambda a: a * tf.jvp(lambda b: a + b, (a,), (V,))[1], (x,), (V,))[1])
    np.testing.assert_allclose(inside(x), V * V)


def test_complex_numbers_follow_jax():
    z = X + 1j * V
    np.testing.assert_allclose(tf.jvp(lambda z: z * z + np.conj(z), (z,), (1j * V,))[1], 2j * z * V - 1j * V)
    np.testing.assert_allclose(tf.vjp(lambda z: z * z, z)[1](1j * V)[0], 2j * z * V)
    for mode in MODES:
        np.testing.assert_allclose(mode(np.sin, holomorphic=True)(z), np.diag(np.cos(z)))
        with pytest.raises(TypeError, match="holomorphic"):
            mode(np.sin)(z)
    np.testing.assert_allclose(tf.jacobian(lambda z: np.abs(z) ** 2)(z), np.diag(2 * z.conj()))
    np.testing.assert_allclose(tf.jacobian(lambda x: np.exp(1j * x.sum()))(X), np.full(4, 1j * np.exp(1j * X.sum())))


def loops_in(function, *args):
    return tf.function(function).get_concrete_function(*args).compiler_ir("graph").count("While(")


def test_jacobian_runs_a_loop_backwards_only_for_fewer_results():
    def simulate(rates, count):
        y = tf.ones(count, tf.float64)
        for _ in tf.range(50):
            y = tf.sin(y * rates[0] + rates[1])
        return y

    assert loops_in(lambda x: tf.jacobian(simulate)(x, 5), tf.constant(X)) == 1
    assert loops_in(lambda x: tf.jacobian(simulate)(x, 3), tf.constant(X)) == 2


@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
def test_the_jacobian_of_a_matrix_times_the_argument_takes_no_product(flip_a, flip_b):
    matrix = tf.constant(np.arange(12.0).reshape(3, 4))

    def product(a, b):
        return tf.matmul(tf.transpose(a) if flip_a else a, b if flip_b else tf.transpose(b), flip_a, flip_b)

    def function(x):
        row, column = x[None], tf.reshape(x, [4, 1])
        left = tf.matmul(column if flip_a else row, matrix if flip_b else tf.transpose(matrix), flip_a, flip_b)
        right = tf.matmul(tf.transpose(matrix) if flip_a else matrix, row if flip_b else column, flip_a, flip_b)
        return left, right

    def other_products(x):
        return product(matrix, x[None, ::-1]), product(matrix[:, :2], tf.reshape(x, [2, 2])), product(x[None], x[None])

    x = tf.constant(X)
    for each in (function, other_products):
        for ours, expected in zip(tf.jacfwd(each)(x), tf.jacrev(each)(x)):
            np.testing.assert_allclose(ours, expected, strict=True)
    graph = tf.function(lambda x: tf.jacfwd(function)(x)).get_concrete_function(x).compiler_ir("graph")
    assert graph.count("MatMul(") == 2


def test_effects_and_random_numbers_happen_once_for_all_the_columns():
    calls = tf.Variable(0)

    def noisy(x):
        calls.assign_add(1)
        y = tf.reduce_sum(x) * tf.random.normal([5], dtype=x.dtype)
        return y, y

    found, y = tf.jacfwd(noisy, has_aux=True)(tf.constant(X))
    np.testing.assert_allclose(found, np.outer(y / X.sum(), np.ones(4)))
    (y, _), pullback = tf.vjp(noisy, tf.constant(X))
    for _ in range(2):
        np.testing.assert_allclose(pullback((np.ones(5), None))[0], np.full(4, np.sum(y) / X.sum()))
    assert calls.numpy() == 2


def test_a_pullback_keeps_what_it_needs_and_can_be_mapped():
    x = X.copy()
    y, pullback = tf.vjp(lambda x: np.exp(x) * x, x)
    x[:] = y[:] = 0
    np.testing.assert_allclose(tf.vmap(pullback)(np.eye(4))[0], np.diag(np.exp(X) * (1 + X)))
    inside = tf.function(lambda x: tf.vmap(tf.vjp(tf.exp, x)[1])(tf.eye(4, dtype=x.dtype))[0])
    np.testing.assert_allclose(inside(tf.constant(X)), np.diag(np.exp(X)))


def test_sizes_that_only_the_run_knows(backend):
    def function(x):
        steps = tf.TensorArray(x.dtype, 0, dynamic_size=True)
        for i in tf.range(tf.size(x) - 1):
            steps = steps.write(i, x[i] * x[i + 1])
        return tf.concat([steps.stack(), x[x > 0.6]], 0)

    compiled = tf.function(tf.jacfwd(function), input_signature=[tf.TensorSpec([None], tf.float64)])
    for x in (X, X[:2]):
        expected = numerically(lambda x: function(tf.constant(x)).numpy(), x)
        np.testing.assert_allclose(compiled(x), expected, atol=1e-8)


def test_jacobian_turns_to_reverse_mode_for_a_gradient_that_cannot_be_transposed():
    def function(x):
        for _ in tf.range(2):
            x = tf.ensure_shape(tf.py_function(tf.sin, [x * 2], tf.float64), [4])
        return x

    expected = np.diag(4 * np.cos(2 * np.sin(2 * X)) * np.cos(2 * X))
    np.testing.assert_allclose(tf.jacobian(function)(tf.constant(X)), expected)
    with pytest.raises(tf.errors.UnstageableError, match="use reverse mode"):
        tf.jacfwd(function)(tf.constant(X))


def test_a_derivative_that_cannot_be_had_is_an_error():
    stored = tf.Variable(X)

    def through_a_variable(x):
        stored.assign(x * 2)
        return stored * 1

    def through_numpy(x):
        return tf.numpy_function(np.sin, [x], tf.float64)

    for function, message in ((through_a_variable, "outlives"), (through_numpy, "no gradient")):
        for transform in (
            tf.jacfwd(function),
            lambda x, f=function: tf.jvp(f, (x,), (x,)),
            lambda x, f=function: tf.vjp(f, x),
        ):
            with pytest.raises(tf.errors.UnstageableError, match=message):
                transform(tf.constant(X))


def test_a_handler_catches_the_failure_of_a_tangent():
    @tf.jit
    def slope(matrix):
        try:
            return tf.jvp(np.linalg.det, (matrix,), (np.eye(2),))[1]
        except np.linalg.LinAlgError:
            return np.float64(-1)

    assert slope(np.diag([2.0, 3.0])) == pytest.approx(5)
    assert slope(np.zeros((2, 2))) == -1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tf.jvp(np.sin, X, V), TypeError, "tuples or lists"),
        (lambda: tf.jvp(np.sin, (X,), (V, V)), ValueError, "1 items"),
        (lambda: tf.jvp(np.sin, (X,), (V[:1],)), tf.errors.InvalidArgumentError, "tangent of shape"),
        (lambda: tf.jvp(np.sin, (2,), (1,)), TypeError, "pass None"),
        (lambda: tf.jvp(np.sin, (X,), (1j * V,)), TypeError, "complex"),
        (lambda: tf.vjp(np.sin, X)[1](1.0), tf.errors.InvalidArgumentError, "cotangent of shape"),
        (lambda: tf.jacfwd(np.sin)(np.arange(3)), TypeError, "floats"),
        (lambda: tf.jacrev(np.argsort)(X), TypeError, "has_aux"),
        (lambda: tf.jacfwd(halvings)(X), tf.errors.UnstageableError, "stacked"),
        (lambda: tf.hessian(np.sum, has_aux=True)(X), TypeError, "pair"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_transformed_function_pickles():
    np.testing.assert_allclose(pickle.loads(pickle.dumps(tf.hessian(in_place)))(X), tf.hessian(in_place)(X))
