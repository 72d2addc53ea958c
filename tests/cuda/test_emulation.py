"""The emulation catches the faults that it is there to catch."""

import re

import numpy as np
import pytest
from emulated_kernels import KernelFault

import autograph as tf
from autograph.runtime.cuda import driver, nvrtc

pytestmark = pytest.mark.emulated


@pytest.fixture
def plant(machine, monkeypatch):
    """Change the kernels that the back end generates from now on."""
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "cuda")

    def change(edit):
        def compiled(source, capability):
            prelude, start, kernels = source.partition('extern "C"')
            assert edit(kernels) != kernels
            return (prelude + start + edit(kernels)).encode()

        monkeypatch.setattr(nvrtc, "compiled", compiled)

    return change


def without_barrier(number):
    def edit(source):
        place = [match.start() for match in re.finditer(r"__syncthreads\(\);", source)][number]
        return source[:place] + source[place + len("__syncthreads();") :]

    return edit


def results_in_both_orders(function, x, machine, monkeypatch):
    compiled, results = tf.function(function), []
    for reversed_order in (False, True):
        monkeypatch.setattr(machine, "reversed_order", reversed_order)
        results.append(compiled(x).numpy())
    return results


@pytest.mark.parametrize("barrier", [0, 1], ids=["before_reading_a_tile", "before_overwriting_it"])
def test_a_missing_barrier_gives_a_wrong_product(barrier, plant, machine, monkeypatch):
    x = np.random.default_rng(0).integers(-3, 4, (70, 70)).astype(np.float32)
    assert all(np.array_equal(y, x @ x) for y in results_in_both_orders(lambda x: x @ x, x, machine, monkeypatch))
    plant(without_barrier(barrier))
    assert not any(np.array_equal(y, x @ x) for y in results_in_both_orders(lambda x: x @ x, x, machine, monkeypatch))


def test_a_missing_barrier_may_show_in_only_one_order(plant, machine, monkeypatch):
    def add_first(x):
        y = x.at[0].set(x[1] + 5)
        return y[::-1] + y[0]

    x = np.arange(200, dtype=np.float32)
    expected = add_first(tf.constant(x)).numpy()
    plant(lambda source: re.sub(r"(\}\s+)__syncthreads\(\);(?!.*__syncthreads)", r"\1", source, flags=re.S))
    right = [np.array_equal(y, expected) for y in results_in_both_orders(add_first, x, machine, monkeypatch)]
    assert right == [True, False]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("__syncthreads();", "if (threadIdx.x >= 32) return; __syncthreads();", "did not all reach one barrier"),
        ("__syncthreads();", "if (threadIdx.x % 2) from_lane(1, 0);", "part of a warp"),
        (" < 70LL", " < 71LL", "guard zone"),
    ],
)
def test_a_fault_is_reported(old, new, words, plant):
    plant(lambda source: source.replace(old, new))
    with pytest.raises(KernelFault, match=words):
        tf.function(lambda x: x @ x)(tf.ones([70, 70]))


def test_a_copy_must_stay_inside_its_allocation(machine):
    gpu = driver.Driver(0)
    address, size, _owner = gpu.allocate(16)
    with pytest.raises(KernelFault, match="not inside one allocation"):
        gpu.download(np.empty(size + 1, np.uint8), address)
