"""`tf.onnx.export` as users meet it: names, control flow, state, failures and refusals."""

import collections
import math
import sys

import numpy as np
import onnx
import pytest
from onnx_runner import exported, results_by_name
from scipy import special

import autograph as tf
from autograph.export.onnx import model

VECTOR, NUMBER = tf.TensorSpec([None], tf.float32), tf.TensorSpec([], tf.int32)


@pytest.fixture
def export(tmp_path):
    return lambda function, *specs: exported(tf.function(function).get_concrete_function(*specs), tmp_path)


def names(values):
    return [value.name for value in values]


def test_inputs_and_outputs_are_named(export):
    pair = collections.namedtuple("pair", "low high")

    def function(x, second, scale, batch):
        return {"sum": x + second * scale, "same": x, "ends": pair(x[0], x[-1]), "count": 3, "more": [batch["a"]]}

    session = export(function, VECTOR, tf.TensorSpec([None], name="offsets"), 2.0, {"a": NUMBER})
    assert names(session.get_inputs()) == ["x", "offsets", "batch_a"]
    x = np.float32([1, 2])
    results = results_by_name(session, {"x": x, "offsets": x, "batch_a": np.array(7, np.int32)})
    expected = {"count": 3, "ends/low": 1, "ends/high": 2, "more/0": 7, "same": [1, 2], "sum": [3, 6]}
    assert {name: array.tolist() for name, array in results.items()} == expected
    assert names(export(lambda x: (x, None, [x]), VECTOR).get_outputs()) == ["output_0", "output_1"]


def test_an_output_gives_way_to_an_input_of_its_name(export):
    with pytest.warns(UserWarning, match="`x` is called `x_1`"):
        session = export(lambda x: {"x": x + 1, "add_1": x}, VECTOR)
    assert names(session.get_outputs()) == ["add_1", "x_1"]


def running_totals(rows, limit):
    totals, total = tf.TensorArray(tf.float32, size=0, dynamic_size=True), tf.zeros_like(tf.reduce_sum(rows, 0))
    for row in rows:
        if row[0] < 0:
            continue
        total += row
        if tf.reduce_sum(total) > limit:
            break
        totals = totals.write(totals.size(), total)
    return totals.stack(), total


def recurrence(rows, limit):
    states, state = tf.TensorArray(tf.float32, size=tf.shape(rows)[0]), tf.reduce_sum(rows, 0)
    for step in tf.range(tf.shape(rows)[0]):
        state = tf.tanh(state + rows[step])
        states = states.write(step, state)
        if tf.cast(step, tf.float32) > limit:
            break
    return states.stack(), state


def appended(rows, limit):
    seen, total = [tf.reduce_sum(rows, 0)], 0.0
    for row in rows:
        seen.append(row * total)
        total += tf.reduce_sum(row)
    return tf.stack(seen), total


def differentiated(rows, limit):
    with tf.GradientTape() as tape:
        tape.watch(rows)
        states, state = recurrence(rows, limit)
        loss = tf.reduce_sum(states) + tf.reduce_sum(state)
    return loss, tape.gradient(loss, rows)


@pytest.mark.parametrize("function", [running_totals, recurrence, appended, differentiated])
@pytest.mark.parametrize("width", [2, None])
def test_loops_and_tensor_arrays_over_unknown_dimensions(function, width, tmp_path):
    concrete = tf.function(function).get_concrete_function(tf.TensorSpec([None, width]), tf.TensorSpec([]))
    session = exported(concrete, tmp_path)
    for count, limit in [(0, 9), (1, 9), (9, 2), (9, 99)]:
        feeds = {"rows": np.random.default_rng(count).normal(0.5, 1, [count, 2]), "limit": np.array(limit)}
        feeds = {name: array.astype(np.float32) for name, array in feeds.items()}
        for got, wanted in zip(session.run(None, feeds), concrete(**feeds), strict=True):
            np.testing.assert_allclose(got, wanted.numpy(), rtol=1e-4, atol=1e-5, strict=True)


def overwritten(rows, limit):
    kept = tf.TensorArray(tf.float32, size=2, element_shape=[2]).write(1, [5.0, 5.0])
    for row in rows:
        kept = kept.write(tf.cast(row[0] > limit, tf.int32), row)
    return kept.stack(), limit


def popped(rows, limit):
    kept = [tf.zeros([2])] * 10
    for row in rows:
        kept.pop()
        kept[-1] = row
    return tf.stack(kept), limit


@pytest.mark.parametrize(
    ("function", "is_log"), [(recurrence, True), (appended, True), (overwritten, True), (popped, False)]
)
def test_a_tensor_that_a_loop_only_writes_is_not_copied_on_each_iteration(function, is_log, export, tmp_path):
    session = export(function, tf.TensorSpec([None, 2]), tf.TensorSpec([]))
    (loop,) = [node for node in onnx.load(tmp_path / "model.onnx").graph.node if node.op_type == "Loop"]
    assert is_log != any(node.op_type == "ScatterElements" for node in loop.attribute[0].g.node)
    rows, limit = np.float32([[1, 2], [7, 3], [0, 4]]), np.array(9, np.float32)
    wanted = function(tf.constant(rows), tf.constant(limit))[0]
    np.testing.assert_allclose(session.run(None, {"rows": rows, "limit": limit})[0], wanted, rtol=1e-5)


def test_a_written_variable_is_an_optional_input_and_an_output(export):
    counts, step, outside = tf.Variable([0, 0, 0], name="counts"), tf.Variable(2), tf.constant(10)

    def tally(n):
        for i in tf.range(n):
            if i != 1:
                counts[i % 3].assign(counts[i % 3] + step)
        return tf.reduce_sum(counts) + outside

    with pytest.warns(UserWarning, match="keeps no state.*`counts`"):
        session = export(tally, NUMBER)
    feeds = {"n": np.array(4, np.int32)}
    first = results_by_name(session, feeds)
    second = results_by_name(session, feeds | {"counts": first["counts:updated"]})
    assert (first["output_0"], second["output_0"], second["counts:updated"].tolist()) == (16, 22, [8, 0, 4])
    assert counts.numpy().tolist() == [0, 0, 0]


def test_a_raise_fails_the_run_before_the_loop_that_it_guards(export):
    def halvings(n):
        if n < 1:
            raise ValueError(f"{n} is not positive")
        steps = 0
        while n != 1:
            n, steps = n // 2, steps + 1
            tf.debugging.assert_none_equal(n, 5, message="five is unlucky")
        return steps

    session = export(halvings, NUMBER)
    assert session.run(None, {"n": np.array(8, np.int32)}) == [3]
    for n, complaint in [(0, r"ValueError: \.\.\. is not positive \(test_onnx_export.py, line"), (10, "unlucky")]:
        with pytest.raises(Exception, match=complaint):
            session.run(None, {"n": np.array(n, np.int32)})


@pytest.mark.parametrize(
    ("function", "bad"),
    [
        (lambda n: tf.gather([1, 2, 3], n), -1),
        (lambda n: tf.gather_nd([[1, 2], [3, 4]], [0, n]), 2),
        (lambda n: tf.tensor_scatter_nd_add([1, 2], [[n]], [5]), -1),
        (lambda n: 7 // n, 0),
        (lambda n: 7 % n, 0),
        (lambda n: tf.cond(n > 5, lambda: n // 0, lambda: n), 6),
        (lambda n: 2**n, -1),
        (lambda n: tf.ensure_shape(tf.range(n), [1]), 2),
        (lambda n: tf.pad([1, 2], [[n, 0]]), -1),
        (lambda n: tf.range(0.0, 1.0, tf.cast(n, tf.float32)), 0),
        (lambda n: tf.linalg.inv(tf.cast([[n]], tf.float32)), 0),
    ],
)
def test_what_fails_here_fails_there(function, bad, export):
    session = export(function, NUMBER)
    np.testing.assert_array_equal(session.run(None, {"n": np.array(1, np.int32)})[0], function(tf.constant(1)))
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        session.run(None, {"n": np.array(bad, np.int32)})


def test_an_empty_batch_is_flattened(export):
    session = export(lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), tf.TensorSpec([None, 2, 3]))
    for rows in (0, 4):
        assert session.run(None, {"x": np.zeros([rows, 2, 3], np.float32)})[0].shape == (rows, 6)


def test_slices_mean_what_they_do_in_python(export):
    session = export(lambda x, a, b, c: (x[a:b:c], x[a::c], x[:b:c], x.at[a:b:c].add(10)), VECTOR, *[NUMBER] * 3)
    bounds = [-9, -4, -1, 0, 2, 4, 2**31 - 1]
    for size, a, b, c in [(n, a, b, c) for n in (0, 4) for a in bounds for b in bounds for c in (-3, -1, 2)]:
        x = np.arange(size, dtype=np.float32)
        updated = x.copy()
        updated[a:b:c] += 10
        got = session.run(None, {"x": x} | {name: np.array(n, np.int32) for name, n in zip("abc", (a, b, c))})
        assert [each.tolist() for each in got] == [each.tolist() for each in (x[a:b:c], x[a::c], x[:b:c], updated)]


@pytest.mark.parametrize("name", "tan asin acos atan sinh cosh asinh acosh atanh expm1 log1p erf erfc lgamma".split())
def test_float64_functions_keep_their_precision(name, export):
    sizes = np.concatenate([np.geomspace(1e-300, 1e300, 300), np.linspace(0.01, 26, 700), [1, math.inf, math.nan]])
    x = np.concatenate([sizes, -sizes])
    x = x[~(np.abs(x) > 1e3)] if name == "tan" else x[x != -math.inf] if name == "lgamma" else x
    oracle = {"erf": special.erf, "erfc": special.erfc, "lgamma": special.gammaln}.get(name) or getattr(np, name)
    (got,) = export(lambda x: getattr(tf.math, name)(x), tf.TensorSpec([None], tf.float64)).run(None, {"x": x})
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(got, oracle(x), rtol=1e-12, atol=1e-13 if name == "lgamma" else 1e-300)


def test_random_numbers_are_ours_to_the_bit(export):
    def draw(n):
        return tf.random.stateless_uniform([n], tf.stack([n, 7]))

    np.testing.assert_array_equal(export(draw, NUMBER).run(None, {"n": np.array(50, np.int32)})[0], draw(50))


def test_a_loaded_signature_is_exported(tmp_path):
    saved = tf.Module()
    saved.weights = tf.Variable([2.0, 3.0])
    saved.scale = tf.function(lambda x: {"y": x * saved.weights}, input_signature=[VECTOR])
    tf.saved_model.save(saved, tmp_path / "saved", signatures=saved.scale)
    loaded = tf.saved_model.load(tmp_path / "saved")
    for function in (saved.scale, loaded.scale, loaded.signatures["serving_default"]):
        assert results_by_name(exported(function, tmp_path), {"x": np.float32([1, 2])})["y"].tolist() == [2, 6]


def test_large_weights_go_in_a_file_of_their_own(export, tmp_path, monkeypatch):
    monkeypatch.setattr(model, "LARGEST_INSIDE", 10_000)
    first, second = tf.Variable(tf.range(3001.0)), tf.constant(np.ones(3001, np.float32))
    (got,) = export(lambda x: x * first + second, VECTOR).run(None, {"x": np.float32([2])})
    np.testing.assert_array_equal(got, 2 * np.arange(3001) + 1)
    assert (tmp_path / "model.onnx").stat().st_size < 2000 < (tmp_path / "model.onnx.data").stat().st_size


def test_a_print_is_left_out_with_a_warning(export):
    with pytest.warns(UserWarning, match="cannot print"):
        session = export(lambda n: [tf.print(n), n + 1], NUMBER)
    assert session.run(None, {"n": np.array(1, np.int32)}) == [2]


@pytest.mark.parametrize(
    ("function", "spec", "words"),
    [
        (lambda x: tf.py_function(abs, [x], tf.float32), VECTOR, "py_function.*test_onnx_export.py"),
        (lambda x: tf.linalg.svd(x[None])[0], VECTOR, "Svd cannot be exported.*test_onnx_export.py"),
        (lambda x: tf.abs(tf.signal.rfft(x)), tf.TensorSpec([8]), "complex64"),
        (lambda x: tf.bitcast(x, tf.int32), VECTOR, "bitcast"),
        (lambda x: x, tf.TensorSpec(None), "`x`, having the shape <unknown>"),
        (lambda n: [i for i in tf.range(n)], NUMBER, "not all tensors"),
        (lambda n: tf.constant(b"\xff"), NUMBER, "not UTF-8"),
        (lambda n: None, NUMBER, "no tensor"),
    ],
)
def test_a_refusal_leaves_the_old_file(function, spec, words, export, tmp_path):
    (tmp_path / "model.onnx").write_text("old")
    with pytest.raises(ValueError, match=f"(?s){words}.*Fix: "):
        export(function, spec)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_bad_arguments_and_a_missing_extra(tmp_path, monkeypatch):
    function = tf.function(lambda x: x)
    with pytest.raises(TypeError, match="get_concrete_function"):
        tf.onnx.export(function, tmp_path / "model.onnx")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        tf.onnx.export(function.get_concrete_function(VECTOR), tmp_path)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[onnx\]'"):
        tf.onnx.export(function.get_concrete_function(VECTOR), tmp_path / "model.onnx")


def test_a_result_that_may_be_none_fails_in_the_runs_in_which_it_is(tmp_path):
    concrete = tf.function(lambda n: n + 1 if n > 0 else None).get_concrete_function(NUMBER)
    session = exported(concrete, tmp_path)
    assert session.run(None, {"n": np.array(2, NUMBER.dtype.as_numpy_dtype)}) == [3]
    with pytest.raises(Exception, match="result is None"):
        session.run(None, {"n": np.array(-2, NUMBER.dtype.as_numpy_dtype)})
