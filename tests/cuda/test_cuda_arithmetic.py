"""Arithmetic in CUDA kernels is NumPy's to the last bit."""

import pytest
import test_exact_arithmetic as shared


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(12))
def test_random_formulas(gpu, seed):
    shared.check_random_formulas(seed)


@pytest.mark.sampled
@pytest.mark.parametrize("function", shared.SUMS)
def test_sums_keep_the_order_written(gpu, function):
    shared.check_order(function)


@pytest.mark.parametrize("exponent", [3, -2.5])
def test_small_powers(gpu, exponent):
    shared.test_small_powers_are_within_one_ulp(exponent, "float32")
