"""The array library, saved by one library and run by the other."""

import numpy as np
import op_catalogue
import pytest
import tensorflow

import autograph


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")


def assert_same(got, wanted):
    assert len(got) == len(wanted)
    for position, (first, second) in enumerate(zip(got, wanted)):
        first, second = np.asarray(first.numpy()), np.asarray(second.numpy())
        assert (position, first.dtype, first.shape) == (position, second.dtype, second.shape)
        if first.dtype.kind in "fc":
            np.testing.assert_allclose(
                first, second, rtol=2e-3 if first.itemsize == 2 else 2e-4, atol=2e-5, err_msg=f"result {position}"
            )
        else:
            np.testing.assert_array_equal(first, second, err_msg=f"result {position}")


@pytest.mark.parametrize("known", [True, False], ids=["static", "open"])
@pytest.mark.parametrize("name", op_catalogue.PROGRAMS)
@pytest.mark.parametrize(("saver", "loader"), [(autograph, tensorflow), (tensorflow, autograph)], ids=["out", "in"])
def test_the_loader_gives_what_the_saver_gives(saver, loader, name, known, tmp_path):
    module, arrays = op_catalogue.module(saver, name, known), op_catalogue.inputs()
    saver.saved_model.save(module, str(tmp_path), signatures={})
    wanted = module.run({label: saver.constant(array) for label, array in arrays.items()})
    got = loader.saved_model.load(str(tmp_path)).run({label: loader.constant(array) for label, array in arrays.items()})
    assert_same(got, wanted)


def only_ours(x, y, i):
    """What TensorFlow has no op for, has no kernel for in some dtype, or defines otherwise."""
    tf, results = autograph, []
    for dtype in (tf.int8, tf.uint8, tf.uint16, tf.uint32, tf.uint64, tf.int64, tf.float16):
        a, b = tf.cast(abs(x) * 9, dtype), tf.cast(i + 1, dtype)
        results += [-a, abs(a), tf.sign(a), a**b, a // b, tf.truncatemod(a, b), tf.range(b), tf.argsort(a)]
        results += [tf.matmul(a, a, transpose_b=True), tf.reduce_sum(a), tf.reduce_max(a, 0), a.at[i].add(a[0])]
    positions = tf.stack([i, 0, i])
    results += [x.at[:, positions].set(y), x.at[:, positions].multiply(y), x.at[positions, positions].add(y[0])]
    results += [x.at[i:, 0].max(0.0), x.at[...].add(1.0), (x > 0) < (y > 0), tf.range(i, 0), tf.range(0, i, -i)]
    results += [
        tf.cast(x * [1e20, np.nan, 1.0], tf.int32),
        tf.cast(x * 300, tf.uint8),
        (i - 9) >> (i * 40),
        i << (i * 40),
    ]
    results += [tf.truncatediv(3 * x, 1.0), tf.truncatediv(3 * x, tf.ones_like(x))]
    results += [tf.random.stateless_uniform([5], [i, 3]), tf.random.stateless_normal([2, i], [i, 4])]
    with tf.GradientTape() as tape:
        tape.watch([x, y])
        pooled = tf.nn.avg_pool2d((x * y[:i])[None, :, :, None], 2, 1, "SAME")
    return results + tape.gradient(pooled, [x, y])


def anything(x):
    tf = autograph
    return [
        tf.transpose(x),
        tf.reduce_sum(x),
        x[..., 0],
        tf.gather(x, [1, 0], axis=-1),
        tf.matmul(x, x, transpose_a=True),
    ]


@pytest.mark.parametrize("function", [only_ours, anything])
def test_tensorflow_runs_what_only_we_have(function, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)
    arrays = [x, y, np.int32(1)] if function is only_ours else [x]
    shapes = [[None, 3], [None, 3], []] if function is only_ours else [None]
    module = autograph.Module()
    module.run = autograph.function(
        function, [autograph.TensorSpec(shape, array.dtype) for shape, array in zip(shapes, arrays)]
    )
    autograph.saved_model.save(module, tmp_path)
    assert_same(tensorflow.saved_model.load(str(tmp_path)).run(*map(tensorflow.constant, arrays)), module.run(*arrays))


def sparse_results(tf, arrays):
    x, y = (tf.sparse.from_dense(arrays[name] * (arrays[name] > 0.4)) for name in ("x", "p"))
    lists = [x, tf.sparse.transpose(x), tf.sparse.add(x, y * -1.0), tf.sparse.add(x, y * -1.0, threshold=0.7)]
    lists += [tf.sparse.reduce_sum(x, 1, keepdims=True, output_is_sparse=True)]
    dense = [tf.sparse.to_dense(x, 2.0), tf.sparse.reduce_sum(x, 0), tf.sparse.add(x, arrays["p"])]
    dense += [tf.sparse.sparse_dense_matmul(x, arrays["p"], adjoint_b=True)]
    return [part for each in lists for part in (each.indices, each.values, each.dense_shape)] + dense


def test_sparse_tensors_list_the_elements_that_tensorflows_do():
    assert_same(*[sparse_results(tf, op_catalogue.inputs()) for tf in (autograph, tensorflow)])
