"""Loops whose branches become selects. AUTOGRAPH_TEST_BRANCHES sets how many random ones to try."""

import os
import random

import numpy as np
import pytest

import autograph as tf


def test_a_piecewise_function_has_no_branch_in_its_kernel():
    def subject(x, y):
        for i in range(int(tf.size(x))):
            if x[i] < -1:
                y = y.at[i].set(tf.exp(x[i]))
            elif x[i] > 0:
                y = y.at[i].set(x[i] * y[i])
        return y

    x = np.linspace(-3, 3, 99)
    function = tf.function(subject, input_signature=[tf.TensorSpec([99], tf.float64)] * 2)
    loops = function.get_concrete_function().compiler_ir("loops")
    assert "select" in (kernel := loops.rpartition("for all")[2].partition("while")[0]) and " if " not in kernel
    np.testing.assert_allclose(function(x, x), np.where(x < -1, np.exp(x), np.where(x > 0, x * x, x)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_threshold_between_constants_treats_ties_and_nan_as_numpy_does(dtype):
    @tf.function
    def subject(x, limit):
        return tf.where(x < limit, dtype(2), dtype(-0.0)), tf.where(x <= limit, dtype(np.inf), dtype(3))

    for x in map(dtype, [0, 1, 2, np.nan]):
        expected = np.where(x < 1, 2, -0.0), np.where(x <= 1, np.inf, 3)
        np.testing.assert_equal([each.numpy() for each in subject(x, dtype(1))], list(map(dtype, expected)))


def test_a_check_in_a_select_counts_only_for_the_side_that_is_taken():
    @tf.jit
    def steps(n):
        count = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            count += 1
        return count

    assert [steps(27), steps(2**62)] == [111, 62]
    with pytest.raises(OverflowError):
        steps(2**62 + 1)


def random_loop(chooser):
    pick = chooser.choice

    def element():
        return pick(
            ["x[i]"] * 4 + ["y[i]", "z[i]", "m[i, 0]", "m[i, 1]", "x[i - 1]", "x[i + 1]", "x[k]", "m[k, 1]", "t"]
        )

    def block(depth):
        lines = []
        for _ in range(chooser.randint(1, 2)):
            if depth and chooser.random() < 0.6:
                test = pick([f"{element()} > 2"] * 4 + ["i > 0", "i + 1 < len(x)", "k < len(x)", "i < len(z)"])
                lines += [f"if {test}:", *block(depth - 1), *pick([[], ["else:", *block(depth - 1)]])]
            else:
                target = pick(["y[i]", "y[i]", "z[i]", "m[i, 0]", "m[i, 1]", "m[i, k % 2]", "t", "count"])
                value = f"{element()} {pick('+-*')} {element()}"
                lines.append("count += 1" if target == "count" else f"{target} {pick(['=', '+='])} {value}")
        return [f"    {line}" for line in lines]

    copies = pick(["y, m = y.copy(), m.copy()"] * 3 + ["pass"])  # A kernel may write back only what is its own.
    body = [copies, "for i in range(len(x)):", "    t = x[i]", *block(2), "return y, m, z, count"]
    return "\n    ".join(["def subject(x, y, m, n, k):", "z, count = np.ones(n), 0", *body])


@pytest.mark.parametrize("seed", range(int(os.environ.get("AUTOGRAPH_TEST_BRANCHES", 8))))
def test_random_loops_with_branches_agree_with_numpy(seed, tmp_path):
    (path := tmp_path / "subject.py").write_text(source := random_loop(random.Random(seed)))
    exec(compile(source, path, "exec"), names := {"np": np})
    outcomes = []
    for function in names["subject"], tf.jit(names["subject"]):
        numbers, seen = np.random.default_rng(seed), []
        for n, k in [(45, 1), (40, 45)]:
            arrays = [numbers.integers(0, 6, shape).astype(float) for shape in (45, 45, (45, 2))]
            try:
                seen.append(function(*arrays, n, k))
            except IndexError:
                seen.append(None)
            seen.append(arrays)
        outcomes.append(seen)
    np.testing.assert_equal(outcomes[1], outcomes[0], source)
