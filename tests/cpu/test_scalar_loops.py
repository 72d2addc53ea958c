"""Loops over single elements, which may become kernels. AUTOGRAPH_TEST_LOOPS sets how many random ones to try."""

import os
import random
import re

import numpy as np
import pytest

import autograph as tf
from autograph.runtime.errors import OpError
from autograph.runtime.loops import scalar
from autograph.runtime.loops.statements import For
from autograph.runtime.lower.passes import fission, parallelise


def loops_of(function, *arrays, fast_math=False):
    return tf.function(function, fast_math=fast_math).get_concrete_function(*arrays).compiler_ir("loops")


def test_independent_iterations_and_their_sums_become_a_kernel():
    def smooth(x, y):
        total, count = 0.0, 0
        for i in tf.range(1, x.shape[0] - 1):
            y = y.at[i].set(x[i - 1] + x[i + 1])
            if x[i] > 0:
                total += x[i]
                count += tf.constant(1)
        return y, total, count

    x = np.arange(-30, 70, dtype=np.float32)
    assert loops_of(smooth, x, x, fast_math=True).count("reduce add") == 2
    y, total, count = tf.function(smooth, fast_math=True)(x, x)
    np.testing.assert_array_equal(y, [x[0], *(2 * x[1:-1]), x[-1]])
    assert (total, count) == (x[31:-1].sum(), 68)


def test_iterations_with_loops_of_their_own_become_a_kernel():
    def subject(x):
        digits, most = tf.zeros_like(x), 0
        for i in tf.range(len(x)):
            rest, total = x[i], 0
            while rest > 0:
                rest, total = rest // 10, total + rest % 10
            digits, most = digits.at[i].set(total), max(most, total)
        return digits, most

    x = np.arange(0, 70_000, 7, dtype=np.int32)
    assert re.search(r"(?s)for all .* while .*reduce max", loops_of(subject, x))
    digits, most = tf.function(subject)(x)
    expected = [sum(map(int, str(each))) for each in x]
    assert (digits.numpy().tolist(), most) == (expected, max(expected))


def test_a_kernel_that_meets_bad_indices_raises_for_the_first():
    def subject(table, links):
        found = tf.zeros_like(links)
        for i in tf.range(len(links)):
            found = found.at[i].set(table[links[i]])
        return found

    table, links = np.arange(9, dtype=np.int32) ** 2, np.arange(100_000, dtype=np.int32) % 9
    assert "reduce and" in loops_of(subject, table, links)
    np.testing.assert_array_equal(tf.function(subject)(table, links), table[links])
    links[[30_000, 70_000]] = 11, 12
    with pytest.raises(OpError, match=r"(?s)index 11.*table\[links\[i\]\]"):
        tf.function(subject)(table, links)


def test_a_sum_that_gets_no_terms_keeps_its_negative_zero():
    def positives(x, total):
        for item in x:
            if item > 0:
                total += item
        return total

    assert np.signbit(tf.function(positives, fast_math=True)(-np.ones(50, np.float32), np.float32(-0.0)))


def test_a_scalar_variable_is_updated_on_every_iteration():
    total = tf.Variable(0.0)

    @tf.function
    def add_up(x):
        for item in x:
            total.assign_add(item)

    add_up(np.ones(50, np.float32))
    assert total.numpy() == 50


def test_a_recurrence_stays_in_order_and_in_a_register():
    def decay(y):
        for i in tf.range(1, 40):
            y = y.at[i].set(y[i] + y[i - 1] / 2)
        return y

    y = np.ones(40)
    assert re.search(r"if .*:\n +b\d+\[\] = b\d+\[", loops_of(decay, y)), "only the first iteration should load"
    np.testing.assert_array_equal(tf.function(decay)(y), 2 - 0.5 ** np.arange(40))


def random_loop(chooser):
    def index():
        found = f"tf.cast({chooser.choice('xxy')}[i], tf.int32) * 14 + k"
        return chooser.choice(
            ["i"] * 12 + ["i - 1", "i + 1", "i + k", "2 * i", "60 - i", "k", "i - 70", "i // 2", "r", found]
        )

    def element(arrays="xxym"):
        array = chooser.choice(arrays)
        return array, f"[{chooser.choice(['0', '1', 'k', '-1'])}, {index()}]" if array == "m" else f"[{index()}]"

    def value(depth=2):
        if depth and chooser.random() < 0.5:
            form = chooser.choice(["({} + {})", "({} - {})", "tf.minimum({}, {})", "({} * {} % 5)"])
            return form.format(value(depth - 1), value(depth - 1))
        return chooser.choice(["".join(element())] * 12 + ["tf.cast(i, x.dtype)", "tf.cast(i, x.dtype)", "a", "b"])

    def inner_loop():
        test = chooser.choice(["t > 1", "u < 3", "u < t % 4", "t > 1 and u < 2"])
        step = chooser.choice(["t -= 2", "t = t // 2", "t -= 1 + u", f"t -= 1 + {value(0)} % 2 * {value(0)} % 2"])
        extra = chooser.choice(["pass"] * 4 + ["if t == 3: break", "if t > 4: t = t // 2 - t % 3", "a += 1"])
        use = chooser.choice(["a += u", "b = tf.maximum(b, t)", "y = y.at[i].set(u)", "m = m.at[1, i].add(t % 3)"])
        lines = [f"t, u = {value(1)} % 9, 0 * x[0]", f"while {test}:", "    u += 1", f"    {step}", f"    {extra}", use]
        return "\n        ".join(lines)

    def nested_loop():
        row, other = (chooser.choice(["i"] * 6 + ["i - 1", "j", "k", "0"]) for _ in range(2))
        column = chooser.choice(["j"] * 4 + ["j - 1", "j + k", "i", "tf.cast(x[j], tf.int32) * 14 + k"])
        term = chooser.choice(
            [f"x[{column}]", f"q[{other}, {column}]", f"y[{other}]", f"x[i] // (x[{column}] + 1 - c)"]
        )
        step = chooser.choice([f"q = q.at[{row}, j].set({term} % 9)", f"u += {term}", f"y = y.at[{row}].add({term})"])
        use = chooser.choice(["a += u % 9", "y = y.at[i].set(u % 9)", "m = m.at[2, i].set(u % 9)"])
        stop = chooser.choice(["3", "30", "i", "n"])
        step = chooser.choice(
            [step, step, f"b = max(b, {term})", f"p += int({term})", f"w[{row}, j].assign({term} % 9)"]
        )
        return "\n        ".join(["u = 0 * x[0]", f"for j in tf.range({stop}):", f"    {step}", use])

    def whole_rows():
        source = chooser.choice(["q[i]"] * 3 + ["x", "x * x[i]", "q[i - 1]", "q[:, i]", "q[k]", "y", "q[0] + q[i]"])
        total = chooser.choice([source, source, "q", "q[i : i + 2]", "m"])
        forms = [f"q = q.at[i].set(({source} + 1) % 9)", f"q = q.at[:, i].set({source})"]
        return chooser.choice([*forms, f"y = y.at[i].set(tf.reduce_sum({total}) % 9)", f"a += tf.reduce_max({total})"])

    def statement():
        if chooser.random() < 0.4:
            return chooser.choice([inner_loop, nested_loop, whole_rows])()
        array, place = element("yym")
        forms = [f"{array} = {array}.at{place}.{how}({value()} % 9)" for how in ("set", "set", "add")]
        forms += [f"a += {value()} % 9", f"a = {value()} % 9 - a", f"b = tf.maximum(b, {value(1)} % 9)"]
        forms += [f"a -= {value(0)} % 9", f"b = {value()} % 9", f"if {value(0)} > 2:\n            a += 2"]
        forms += [f"p -= int({value(0)})", "if y[i] < b:\n            b, p = y[i], int(i)"]
        forms += [f"assert {value(1)} < 5 + k"]
        forms += [f"v[{index()}].assign({value()} % 9)"]
        return chooser.choice(forms)

    start, stop = chooser.choice(["0", "1", "k", "-20"]), chooser.choice(["30", "61", "n", "n"])
    if chooser.random() < 0.3:
        start, stop = chooser.choice([(start, f"{stop}, 2"), (f"{stop} - 1", f"{start}, -1"), (stop, f"{start}, -2")])
    counter = chooser.choice(["tf.range({}, {})", "range({} + 0 * k, {})", "tf.range({}, {}, dtype=tf.int64)"])
    return "\n".join(
        [
            "def subject(x, y, m, v, w, n, k):",
            "    a, b, c, p, q = x[0], x[0], tf.cast(k // 2, x.dtype), int(k), (x[:, None] + 2 * y) % 7",
            "    r = k + 2",
            f"    for i in {counter.format(start, stop)}:",
            f"        r += {chooser.choice([1, 1, 2, -1])}",
            *[f"        {statement()}" for _ in range(chooser.randint(1, 3))],
            "    return y, m, q, a, b, p, r",
        ]
    )


def run_kernels_backwards(monkeypatch):
    """Iterations that wrongly passed for independent then disagree, as on threads they only might."""

    def backwards(index, extent, body, **fields):
        return For(index, extent, body, **fields).rewritten(lambda x: scalar.substitute(x, {index: extent - 1 - index}))

    statements = parallelise._Kernel.statements

    def reversing(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(parallelise, "For", backwards)
            return statements(*arguments)

    monkeypatch.setattr(parallelise._Kernel, "statements", reversing)


@pytest.mark.parametrize("seed", range(int(os.environ.get("AUTOGRAPH_TEST_LOOPS", 60))))
def test_random_loops_agree_with_the_interpreter(seed, tmp_path, monkeypatch):
    chooser, numbers = random.Random(seed), np.random.default_rng(seed)
    (path := tmp_path / "subject.py").write_text(source := random_loop(chooser))
    exec(compile(source, path, "exec"), names := {"tf": tf})
    dtype = chooser.choice([np.float32, np.float64, np.int32, np.int64])
    x, y, m = (numbers.integers(0, 6, shape).astype(dtype) for shape in (70, 70, (3, 70)))
    fast_math = seed % 4 == 0
    if x.dtype.kind == "f" and not fast_math and "reduce_sum" not in source:  # Any other order would round otherwise.
        x, y, m = (array + numbers.random(array.shape, dtype) / 3 for array in (x, y, m))
    monkeypatch.setattr(fission, "STRIP", 20)
    monkeypatch.setattr(parallelise, "_WORTH_STORING", 0)
    monkeypatch.setattr(parallelise, "_WORTH_COPYING", 0)
    monkeypatch.setattr(parallelise, "_WORTH_THREADS", 0)
    monkeypatch.setattr(parallelise, "_LARGEST_SHADOW", 100)
    if seed % 2:
        run_kernels_backwards(monkeypatch)
    outcomes = []
    for backend in ("interpreter", "cpu"):
        monkeypatch.setenv("AUTOGRAPH_BACKEND", backend)
        function, v, seen = tf.function(names["subject"], fast_math=fast_math), tf.Variable(y), []
        w = tf.Variable(x[:, None] + y)
        for n, k in [(35, 0), (69, 1), (34, -2), (70, 2), (71, 0), (5, 1)]:
            try:
                seen += [each.numpy() for each in function(x, y, m, v, w, tf.constant(n), tf.constant(k))]
            except (OpError, AssertionError, OverflowError, ValueError) as error:
                seen.append(str(error))
            seen += [v.numpy(), w.numpy()]
        outcomes.append(seen)
    np.testing.assert_equal(outcomes[1], outcomes[0], source)


def test_an_element_that_is_stored_twice_is_loaded_by_no_later_step():
    def solve(x, y):
        for j in range(1, int(tf.size(x))):
            x = x.at[j].add(x[j - 1])
            y = y.at[j].set(x[j])
            x = x.at[j].set(x[j] / 3)
        return x, y

    x = np.arange(40.0)
    body = tf.function(solve).get_concrete_function(tf.TensorSpec([None], tf.float64), x).compiler_ir("loops")
    assert len(re.findall(r"= b\d+\[[^\]]", body.partition("while")[2].partition("for all")[0])) == 1
    np.testing.assert_equal(
        *[[part.numpy() for part in f(tf.constant(x), tf.constant(x))] for f in (solve, tf.function(solve))]
    )
