"""The shape of loop programs: what is fused, what is done in place, and what leaves a loop."""

import re

import numpy as np
import pytest

import autograph as tf
from autograph.api.conversion import converted
from autograph.runtime.cpu.backend import CpuBackend
from autograph.runtime.loops import lanes
from autograph.runtime.loops.statements import Allocate, Check, For, Let, Swap, While, kernels, walk
from autograph.runtime.lower import lower
from autograph.runtime.optimize import optimize
from autograph.tracing import context, regions

random = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return random.standard_normal(shape).astype(dtype)


def program_of(function, *arrays):
    """The function's loop program, once its machine code is seen to agree with its eager run."""
    tensors = [tf.constant(array) for array in arrays]
    for got, wanted in zip(*map(tf.nest.flatten, (tf.function(function)(*tensors), function(*tensors))), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-3)
    with context.running(trace := context.Trace()):
        results = converted(function)(*[regions.placeholder(x.dtype, x._shape) for x in tensors])
        regions.set_outputs(trace.graph, tf.nest.flatten(results))
    return lower(optimize(trace.graph), CpuBackend())


def count(kind, block):
    return sum(isinstance(each, kind) for each in walk(block))


def loop_of(program):
    return next(each for each in program.body if isinstance(each, While))


def buffers(block):
    """The sizes of what is allocated outside kernels, but for registers."""
    inside = {each for kernel in kernels(block) for each in walk([kernel])}
    arrays = [each.array for each in walk(block) if isinstance(each, Allocate) and each not in inside]
    return [array.size.value for array in arrays if array.shape]


def test_chains_with_several_outputs_and_a_reduction_are_one_loop():
    def chain(x, y):
        shared = tf.exp(x) * y
        return shared + 1, tf.tanh(shared), tf.reduce_sum(shared)

    program = program_of(chain, normal(30, 37), normal(30, 37))
    assert count(For, program.body) == 1
    assert buffers(program.body) == [30 * 37, 30 * 37]


def test_row_wise_chain_runs_a_row_at_a_time():
    program = program_of(lambda x: tf.nn.softmax(x - tf.reduce_mean(x, 1, keepdims=True)), normal(50, 201))
    assert len(list(kernels(program.body))) == 1
    assert buffers(program.body) == [50 * 201]


def test_epilogue_joins_its_product():
    program = program_of(lambda a, b, bias: tf.nn.relu(a @ b + bias), normal(33, 47), normal(47, 21), normal(21))
    (kernel,) = kernels(program.body)
    assert kernel.dot is not None
    assert buffers(program.body) == [33 * 21]


def test_scores_of_attention_never_leave_their_batch():
    def attention(q, k, v):
        return tf.nn.softmax(tf.matmul(q, k, transpose_b=True)) @ v

    assert buffers(program_of(attention, *[normal(9, 41, 16) for _ in "qkv"]).body) == [9 * 41 * 16]


def test_patches_of_a_convolution_are_never_whole():
    program = program_of(lambda x, w: tf.nn.conv2d(x, w, 1, "VALID"), normal(2, 22, 22, 8), normal(3, 3, 8, 12))
    assert buffers(program.body) == [2 * 20 * 20 * 12]


def test_views_cost_no_loop_of_their_own():
    program = program_of(
        lambda x: tf.transpose(x[1:, ::2])[None] + tf.reshape(x, [10, 2, 20])[0, 1, 1:], normal(20, 20)
    )
    assert len(list(kernels(program.body))) == 1


def test_tiny_tensors_need_no_memory():
    def orbit(y):
        while tf.reduce_sum(y * y) < 50:
            y = y + 0.1 * tf.stack([y[1], y[2], y[0]])
        return y

    program = program_of(orbit, np.float32([1, 2, 3]))
    assert count(For, program.body) == 0 and buffers(program.body) == []


def test_state_is_updated_in_place():
    def descend(x, y):
        for _ in tf.range(5):
            step = tf.reduce_mean(x * y)
            x, y = x - 0.1 * step * y, 0.5 * y + 0.1 * x
        return x, y

    body = loop_of(program_of(descend, normal(100), normal(100))).body
    assert buffers(body) == [] and count(Swap, body) == 0


def test_scatter_in_a_branch_in_a_loop_copies_nothing():
    def count_positive(xs):
        counts = tf.zeros([1000], tf.int32)
        for x in xs:
            if x > 0:
                counts = counts.at[x].add(1)
        return counts

    body = loop_of(program_of(count_positive, np.int32([5, -3, 999, 5] * 5))).body
    assert count((For, Swap), body) == 0 and buffers(body) == []


def test_a_row_that_is_still_needed_is_copied_and_not_the_table():
    def swap_rows(table, order):
        for row in order:
            first = table[0]
            table = table.at[0].set(table[row]).at[row].set(first)
        return table

    body = loop_of(program_of(swap_rows, normal(100, 20), np.int32([3, 0, 99] * 4))).body
    assert set(buffers(body)) <= {20} and all(kernel.extent.value == 20 for kernel in kernels(body))


def test_elementwise_state_runs_its_iterations_in_registers():
    def newton(x, iterations):
        root = tf.ones_like(x)
        for _ in tf.range(iterations):
            root = (root + x / root) / 2
        return root

    for iterations in (0, 3, 150):
        (kernel,) = kernels(loop_of(program_of(newton, np.abs(normal(3001)) + 0.1, np.int32(iterations))).body)
    assert count(While, kernel.body) == 1 and lanes.suits_lanes(kernel)


@pytest.mark.parametrize(("axis", "outer"), [(0, True), (1, False)])
def test_vectors_run_along_rows_whichever_axis_is_summed(axis, outer):
    (kernel,) = kernels(program_of(lambda x: tf.reduce_sum(x, axis), normal(60, 70)).body)
    assert lanes.suits_lanes(kernel) == outer


def test_static_shapes_need_no_checks():
    assert count(Check, program_of(lambda x: tf.reshape(x, [-1])[3:] + x[0, 0], normal(6, 7)).body) == 0


def test_batch_size_keeps_its_symbol():
    def flatten_and_back(x):
        return tf.reshape(tf.reshape(x, [-1, 12]) * 2, tf.shape(x)) + x

    concrete = tf.function(flatten_and_back).get_concrete_function(tf.TensorSpec([None, 3, 4]))
    assert "==" not in concrete.compiler_ir("loops")
    np.testing.assert_allclose(concrete(x := normal(5, 3, 4)), 3 * x, rtol=1e-6)


def test_independent_serial_kernels_run_side_by_side():
    def both(x, y):
        return tf.cumsum(x), tf.math.cumprod(y), tf.cumsum(tf.cumsum(y))

    program = program_of(both, normal(100_000, dtype=np.float64), 1 + normal(100_000, dtype=np.float64) / 1000)
    assert [kernel.extent.value for kernel in kernels(program.body)] == [3, 1]


def test_the_operand_from_the_last_iteration_is_used_last():
    def cheapest(row, costs):
        for j in tf.range(30):
            row = row.at[j + 1].set(costs[j] + tf.minimum(costs[j + 1], tf.minimum(row[j], row[j + 1])))
        return row

    body = loop_of(program_of(cheapest, normal(31), normal(31))).body
    (minimum,) = [each.value for each in body if isinstance(each, Let) and each.value.op == "min"]
    early, late = minimum.operands
    assert early.op == "min" and late.op == "symbol"


@pytest.mark.parametrize("rows", [48, 203, 1601])
def test_layers_pass_on_a_band_of_rows_at_a_time(rows):
    def layers(x, first, second):
        scores = tf.nn.softmax(tf.tanh(x @ first) @ tf.transpose(second))
        return scores, tf.reduce_sum(tf.reduce_max(scores, 1))

    program = program_of(layers, normal(rows, 19), normal(19, 70), normal(11, 70))
    assert len(list(kernels(program.body))) == 1
    assert buffers(program.body) == [rows * 11]


def test_a_product_that_needs_every_row_of_another_is_not_banded_with_it():
    program = program_of(lambda x, w: w @ tf.tanh(w @ x), normal(100, 30), normal(100, 100))
    assert len(list(kernels(program.body))) == 2


def test_state_for_the_next_iteration_does_not_wait_for_a_break():
    def has_no_factor(n):
        divisor = 0 * n + 2
        while divisor < n:
            if n % divisor == 0:
                return False
            divisor += 1
        return True

    function = tf.function(has_no_factor)
    assert re.search(r"\] = v\d+ \+ 1\n", function.get_concrete_function(tf.constant(7)).compiler_ir("loops"))
    assert [bool(function(tf.constant(n))) for n in (2, 9, 13)] == [True, False, True]


def test_slices_with_the_same_computed_bounds_are_known_to_be_equally_long():
    product = tf.function(lambda x, y, n: tf.reduce_sum(x[:n] * y[:n]))
    x = np.arange(40, dtype=np.float32)
    assert "check" not in product.get_concrete_function(x, x, tf.constant(5)).compiler_ir("loops")
    assert product(x, x, tf.constant(5)) == x[:5] @ x[:5]
