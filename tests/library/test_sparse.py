"""Sparse tensors against the dense arrays that they stand for."""

import numpy as np
import pytest

import autograph as tf

random = np.random.default_rng(0)
A, B = random.normal(size=(2, 4, 5)) * (random.random((2, 4, 5)) < 0.4)
CUBE = random.integers(-1, 2, (3, 2, 4))


def test_ops_match_dense_ones(backend):
    @tf.function
    def everything(a, b, cube):
        sparse = tf.sparse
        x, y, z = map(sparse.from_dense, (a, b, cube))
        lists = [sparse.add(x, y), sparse.transpose(z, [1, 2, 0]), sparse.reduce_sum(z, 1, True, True), x * b / 2]
        sums = [sparse.add(a, y), sparse.reduce_sum(z), sparse.reduce_sum(z, [0, -1])]
        products = [sparse.sparse_dense_matmul(x, b, adjoint_a=True), sparse.sparse_dense_matmul(a, y, adjoint_b=True)]
        return [*map(sparse.to_dense, lists), *sums, *products]

    wanted = [A + B, CUBE.transpose(1, 2, 0), CUBE.sum(1, keepdims=True), A * B / 2]
    wanted += [A + B, CUBE.sum(), CUBE.sum((0, 2)), A.T @ B, A @ B.T]
    for got, each in zip(everything(*map(tf.constant, (A, B, CUBE))), wanted, strict=True):
        np.testing.assert_allclose(got, each, atol=1e-14, strict=True)


def test_one_trace_serves_any_number_of_elements_and_knows_the_shape(backend):
    @tf.function
    def repeated(x, times):
        assert x.shape == (4, 5)
        total = x
        for _ in tf.range(times):
            total = tf.sparse.add(total, x)
        return total

    for dense in (A, B, 0 * A):
        total = repeated(tf.sparse.from_dense(dense), tf.constant(2))
        np.testing.assert_allclose(tf.sparse.to_dense(total), 3 * dense)
    assert repeated.experimental_get_tracing_count() == 1


def test_tensors_of_different_shapes_join(backend):
    @tf.function
    def either(x, turned):
        return tf.sparse.to_dense(tf.sparse.transpose(x) if turned else x)

    for turned in (True, False):
        np.testing.assert_array_equal(either(tf.sparse.from_dense(A), tf.constant(turned)), A.T if turned else A)


def test_gradients_reach_the_values_and_the_dense_operand():
    x = tf.sparse.from_dense(A)

    def total(values, dense):
        return tf.reduce_sum(tf.sparse.sparse_dense_matmul(x.with_values(values), dense) ** 2)

    for_values, for_dense = tf.grad(total, (0, 1))(A[A != 0], B.T)
    np.testing.assert_allclose(for_values, (2 * A @ B.T @ B)[A != 0])
    np.testing.assert_allclose(for_dense, 2 * A.T @ A @ B.T)


def test_indices_out_of_order_are_refused_until_they_are_sorted():
    x = tf.SparseTensor([[1, 0], [0, 1]], [5, 7], [2, 2])
    with pytest.raises(tf.errors.InvalidArgumentError, match="reorder"):
        tf.sparse.to_dense(x)
    assert tf.sparse.to_dense(tf.sparse.reorder(x), -1).numpy().tolist() == [[-1, 7], [5, -1]]


@pytest.mark.parametrize("index", [[0, 2], [0, -1], [2, 0]])
@pytest.mark.parametrize(
    "use",
    [tf.sparse.to_dense, lambda x: tf.sparse.reduce_sum(x, 0), lambda x: tf.sparse.sparse_dense_matmul(x, tf.eye(2))],
)
def test_an_index_out_of_range_is_an_error(use, index):
    with pytest.raises(tf.errors.InvalidArgumentError):
        use(tf.SparseTensor([index], [1.0], [2, 2]))
