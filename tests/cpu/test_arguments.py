"""Arguments that are changed in place: the caller's array ends as NumPy would leave it, and is never copied."""

import numpy as np
import pytest

import autograph as tf
from autograph.runtime import ops
from autograph.runtime.cpu.backend import CpuBackend
from autograph.runtime.executable import Executable
from autograph.runtime.loops.statements import Allocate, walk
from autograph.runtime.lower import lower
from autograph.tracing.dispatch import apply


class Argument:
    """As much of an ndarray as these programs need, on the two ops."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __getitem__(self, index):
        return apply(ops.read_argument, self.tensor)[index]

    def __setitem__(self, index, value):
        apply(ops.write_argument, self.tensor, self[...].at[index].set(value))


class Plain:
    """An ndarray whose subscripts are values, as a tensor's are."""

    def __init__(self, array):
        self.array = array

    def __getitem__(self, index):
        return self.array[index].copy()

    def __setitem__(self, index, value):
        self.array[index] = value


def one_element(a, n):
    a[n] += 1
    return a[0]


def prefix_sums(a, n):
    for i in range(1, n):
        a[i] += a[i - 1]
    return a[-1]


def bubble_sort(a, n):
    swaps = n * 0
    for i in range(n):
        for j in range(n - 1 - i):
            if a[j] > a[j + 1]:
                a[j], a[j + 1] = a[j + 1], a[j]
                swaps += 1
    return swaps


def guarded(a, n):
    failures = n * 0
    for i in range(n):
        try:
            a[i] = a[i] * 2
            a[2 * i] += 1
        except IndexError:
            a[0] -= 1
            failures += 1
    return failures


def raising(a, n):
    for i in range(n):
        a[i] = -a[i]
        if i == 7:
            a[0] = 99
            raise ValueError("seven")
    return a[1]


def smooth(a, n):
    for _ in range(n):
        a[1:-1] += a[2:] - a[:-2]
    a[n] = 0
    return a[2]


def old_values(a, n):
    before, total = a[...], a[0]
    for i in range(n):
        inside = a[1:]
        if i % 2:
            a[i] = 5
        total += inside[i - 1]
    return before + total


def shifted(a, n):
    a[1:] = a[:-1]
    a[:] = a[::-1]
    return a[n]


ELEMENTWISE = [one_element, prefix_sums, bubble_sort, guarded, raising]


def executable_of(program, shape, dtype=tf.int64):
    function = tf.function(lambda a, n: program(Argument(a), n))
    return Executable(
        function.get_concrete_function(tf.TensorSpec(shape, dtype), tf.TensorSpec([], tf.int32))._traced.program.graph
    )


def outcome(run):
    try:
        return np.asarray(run()).tolist()
    except (IndexError, ValueError) as error:
        return isinstance(error, IndexError)


@pytest.mark.parametrize("size", [4, 20, None])
@pytest.mark.parametrize("program", [*ELEMENTWISE, smooth, old_values, shifted])
def test_the_argument_ends_as_in_numpy(program, size, backend):
    executable = executable_of(program, [size])
    for n in (0, 3, 12, 30):
        expected = np.random.default_rng(n).integers(0, 9, size or 14)
        found = expected.copy()
        result = outcome(lambda: executable.run(found, np.array(n, np.int32))[0])
        assert result == outcome(lambda: program(Plain(expected), n))
        assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("size", [1000, None])
@pytest.mark.parametrize("program", ELEMENTWISE)
def test_writing_elements_copies_nothing(program, size):
    body = lower(executable_of(program, [size]).optimized, CpuBackend()).body
    assert all(each.array.size.value in (0, 1) for each in walk(body) if isinstance(each, Allocate))


@pytest.mark.parametrize(("dtype", "items"), [(tf.complex128, [1j, 2, 3]), (tf.string, [b"a", b"b", b"c"])])
def test_other_dtypes(dtype, items, backend):
    def double(a, n):
        a[n] += a[0]

    array = np.array(items, dtype.as_numpy_dtype)
    executable_of(double, [None], dtype).run(array, np.array(1, np.int32))
    assert array.tolist() == [items[0], items[1] + items[0], items[2]]
