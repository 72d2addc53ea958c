"""Each primitive's rule, against central differences."""

import numpy as np
import pytest

import autograph as tf
from autograph.runtime import ops
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.rules import rule_for

REAL = np.array([[0.3, 0.8, 0.55], [0.7, 0.15, 0.45], [0.9, 0.35, 0.6]])
COMPLEX = REAL + 1j * (REAL.T - 0.5)[::-1]


def scatter(combine, rows):
    return lambda x: apply(ops.scatter, x, tf.sin(2 * x), tf.constant(rows), axis=0, combine=combine)


def positive(x):
    return x @ tf.linalg.adjoint(x) + tf.eye(3, dtype=x.dtype)


def projectors(vectors):
    """What is left of some vectors once their arbitrary phases are gone."""
    return vectors[:, None] * tf.math.conj(vectors)


def svd(x):
    s, u, v = tf.linalg.svd(x)
    return tf.concat([tf.reshape(u[:, None] * tf.math.conj(v), [-1]), tf.cast(s, x.dtype)], 0)


def qr(x):
    q, r = tf.linalg.qr(x)
    return q[:, :, None] * r


UNARY = "sqrt exp expm1 log log1p sigmoid sin cos tan asin acos atan sinh cosh tanh asinh atanh negative absolute sign"
ANY_NUMBER = {name: lambda x, name=name: apply(getattr(ops, name), x) for name in UNARY.split()} | {
    "acosh": lambda x: tf.acosh(x + 1),
    "broadcasts": lambda x: (x[:, :1] + x[0]) * x[1, 1] / (x - x[:1] + 2),
    "power": lambda x: x ** x[0] + x**3,
    "where": lambda x: tf.where(REAL > 0.5, x[0], x * x),
    "layout": lambda x: tf.transpose(tf.reshape(tf.concat([x, x[:1] * x[2]], 0), [2, 3, 2]), [1, 2, 0]) ** 2,
    "stack": lambda x: tf.stack([x[0] * x[1], x[2], x[0]], axis=-1),
    "pad": lambda x: tf.pad(x * x, [[1, 0], [0, 2]], constant_values=x[0, 0]),
    "slices": lambda x: x[::-1, 1:] * x[:, :2] + x[1, None, ::2],
    "gather": lambda x: tf.gather(x, [[2, 0], [2, 2]], axis=1) ** 2,
    "set_twice": scatter("set", [2, 0, 2]),
    "add_twice": scatter("add", [2, 0, 2]),
    "multiply_twice": scatter("multiply", [2, 0, 2]),
    "slice_update": lambda x: x.at[1:, 0].set(x[0, :2] ** 2).at[2].multiply(x[1]),
    "sum": lambda x: tf.reduce_sum(x * x, axis=1) * tf.reduce_sum(x, axis=0, keepdims=True),
    "product": lambda x: tf.reduce_prod(x, axis=1) * tf.reduce_prod(x),
    "product_with_a_zero": lambda x: tf.reduce_prod(x - x.dtype.as_numpy_dtype(0.8), axis=1),
    "cumsum": lambda x: tf.cumsum(x * x, axis=1),
    "cumprod_with_a_zero": lambda x: tf.math.cumprod(x - x.dtype.as_numpy_dtype(0.8), axis=1),
    "windows": lambda x: apply(ops.windows, tf.reshape(x, [9]), axis=0, size=3, stride=2, dilation=2) ** 3,
    "matmul": lambda x: tf.matmul(x[:2] @ x, tf.matmul(x, x, transpose_a=True), transpose_b=True),
    "batched_matmul": lambda x: x @ (tf.stack([x, x * x]) @ x) @ x[None],
    "solve": lambda x: tf.linalg.solve(x, x[:, :2] ** 2),
    "triangular_solve": lambda x: tf.linalg.triangular_solve(x, tf.linalg.triangular_solve(x, x, lower=False)),
    "cholesky": lambda x: tf.linalg.cholesky(positive(x)),
    "determinant": tf.linalg.det,
    "log_determinant": lambda x: tf.stack(tf.linalg.slogdet(x)),
    "eigenvalues": lambda x: tf.linalg.eigh(positive(x))[0],
    "eigenvectors": lambda x: projectors(tf.linalg.eigh(positive(x))[1]),
    "singular_values": lambda x: tf.linalg.svd(x[:2], compute_uv=False),
    "svd_wide": lambda x: svd(x[:2]),
    "svd_tall": lambda x: svd(x[:, :2]),
    "qr_wide": lambda x: qr(x[:2]),
    "qr_tall": lambda x: qr(x[:, :2]),
}
REALS_ONLY = {
    "gamma": lambda x: apply(ops.gamma, x) + apply(ops.gamma, -x),
    "logarithms": lambda x: apply(ops.log2, x) * apply(ops.log10, x),
    "special": lambda x: tf.math.erf(x) * tf.math.erfc(x) + tf.math.lgamma(x),
    "atan2": lambda x: tf.atan2(x, x[0] - 1),
    "remainders": lambda x: (5 * x) % (x[0] + 0.013) * tf.truncatemod(-5 * x, x[1] + 0.017),
    "extremes": lambda x: tf.maximum(x, x[0] + 0.01) * tf.minimum(x * x, x[1, 2]),
    "reduce_max": lambda x: tf.reduce_max(x, axis=0) * tf.reduce_min(x),
    "scatter_max": scatter("max", [2, 0, 2]),
    "scatter_min": scatter("min", [2, 0, 2]),
    "cumulative_logsumexp": lambda x: tf.math.cumulative_logsumexp(x, axis=1),
    "complex": lambda x: tf.complex(x, x[0]) ** 2 + tf.cast(x, tf.complex128),
    "range": lambda x: tf.range(x[0, 0], 2.0, x[0, 2]) ** 2,
}
COMPLEX_ONLY = {
    "parts": lambda x: tf.math.real(x) * tf.math.imag(tf.math.conj(x) * x[0]),
    "fourier": lambda x: tf.signal.ifft(tf.signal.fft(x) ** 2),
}


@pytest.mark.parametrize("name", ANY_NUMBER | REALS_ONLY)
def test_real_rules_hold_to_second_order(name, oracle):
    oracle.check((ANY_NUMBER | REALS_ONLY)[name], REAL)


@pytest.mark.parametrize("name", ANY_NUMBER | COMPLEX_ONLY)
def test_complex_rules_hold_to_second_order(name, oracle):
    oracle.check((ANY_NUMBER | COMPLEX_ONLY)[name], COMPLEX)


@pytest.mark.parametrize("name", ANY_NUMBER | REALS_ONLY)
def test_rules_hold_for_unknown_sizes(name, oracle):
    oracle.check((ANY_NUMBER | REALS_ONLY)[name], REAL, orders=1, input_signature=[tf.TensorSpec([None] * 2, "double")])


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("spec", [[None, 3], None])
def test_a_broadcast_that_only_the_run_can_see_is_undone(rows, spec, oracle):
    function = lambda x: tf.reduce_sum(tf.sin(x * REAL), axis=0)
    oracle.check(function, REAL[:rows], input_signature=[tf.TensorSpec(spec, tf.float64)])


def test_static_shapes_need_no_run_time_unbroadcasting(oracle):
    gradient = tf.function(oracle.slope(lambda x: tf.sin(x + REAL[0]) * x[:, :1, None][..., 0] ** 2 * 3))
    graph = gradient.get_concrete_function(tf.TensorSpec([3, 3], tf.float64)).graph
    assert "SumToShape" not in [op.type for op in graph.get_operations()]


def test_every_primitive_has_a_rule_or_gives_nothing_to_differentiate():
    flat = "Floor Ceil Rint FloorDiv TruncateDiv Bitcast StopGradient Unspecified Const PyFunc If While PartitionedCall"
    integers_and_bools = """Shape All Any ArgMax ArgMin ArgSort SearchSorted Nonzero Equal NotEqual Less LessEqual
        Greater GreaterEqual LogicalAnd LogicalOr LogicalNot BitwiseAnd BitwiseOr BitwiseXor Invert LeftShift
        RightShift Threefry Probe Catch Matches ReadArgument UnstableArgSort"""
    without = {name for name, op in ops.REGISTRY.items() if not op.has_effects and not rule_for(op, {"combine": "set"})}
    assert without <= {*flat.split(), *integers_and_bools.split()}


def test_powers_are_smooth_at_zero(oracle):
    function = lambda x: x**2
    derivatives = [float((function := oracle.slope(function))(tf.constant(0.0))) for _ in range(4)]
    assert derivatives == [0, 2, 0, 0]


def test_kinks_and_ties_follow_tensorflow(oracle):
    x = tf.constant([0.0, 2.0, 2.0])
    assert oracle.slope(tf.abs)(x).numpy().tolist() == [0, 1, 1]
    assert oracle.slope(tf.reduce_max)(x).numpy().tolist() == [0, 0.5, 0.5]
    assert oracle.slope(lambda x: tf.maximum(x, 2.0))(x).numpy().tolist() == [0, 1, 1]
    assert oracle.slope(lambda x: tf.maximum(2.0, x))(x).numpy().tolist() == [0, 0, 0]
    assert oracle.slope(lambda z: tf.math.real(z * z))(tf.constant(1 + 2j)).numpy() == 2 - 4j
