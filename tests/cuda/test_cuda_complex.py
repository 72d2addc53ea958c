"""Complex numbers in CUDA kernels."""

import numpy as np
import pytest
import test_complex as shared

import autograph as tf


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["abs", "sqrt", "exp", "log", "tanh", "asin", "atanh"])
def test_functions(gpu, name):
    shared.test_a_function_agrees_with_numpy_everywhere(name, np.complex128)


def test_matrices(gpu):
    shared.test_matrices(40)


def test_eager_ops_keep_complex_tensors_on_the_gpu(gpu):
    z = (np.arange(600) % 7 + 1j * (np.arange(600) % 5)).reshape(20, 30).astype(np.complex64)
    with tf.device("GPU:0"):
        x = tf.constant(z)
    product = tf.matmul(x * x[3, 4], x, adjoint_b=True)
    spectrum = tf.signal.fft(x)  # By a host call.
    assert {x.device, product.device, spectrum.device} == {gpu.name}
    np.testing.assert_array_equal(product, z * z[3, 4] @ z.conj().T)
    np.testing.assert_allclose(spectrum, np.fft.fft(z), atol=1e-3)


def test_a_variable(gpu):
    shared.test_an_element_is_read_whole_before_it_is_overwritten()
