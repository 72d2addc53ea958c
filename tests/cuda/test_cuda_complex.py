"""Complex numbers in CUDA kernels."""

import numpy as np
import pytest
import test_complex as shared


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["abs", "sqrt", "exp", "log", "tanh", "asin", "atanh"])
def test_functions(gpu, name):
    shared.test_a_function_agrees_with_numpy_everywhere(name, np.complex128)


def test_matrices(gpu):
    shared.test_matrices(40)


def test_a_variable(gpu):
    shared.test_an_element_is_read_whole_before_it_is_overwritten()
