"""Small programs that between them use the array library. Each takes the library, and the tensors of `inputs()`."""

import types

import numpy as np


def inputs():
    rng = np.random.default_rng(0)
    square = rng.normal(size=(3, 3))
    arrays = {
        "x": rng.normal(size=(4, 3)).astype(np.float32),
        "p": rng.uniform(0.1, 0.9, (4, 3)).astype(np.float32),
        "cube": rng.normal(size=(2, 4, 3)).astype(np.float32),
        "image": rng.normal(size=(2, 6, 6, 2)).astype(np.float32),
        "filters": rng.normal(size=(3, 3, 2, 2)).astype(np.float32),
        "definite": square @ square.T + np.eye(3),
        "ints": np.array([[7, -3, 2], [-8, 5, 1], [2, 9, -4], [1, 1, 6]], np.int32),
        "ids": np.array([2, 0, 2, 1], np.int32),
        "n": np.array(2, np.int32),
        "z": (rng.normal(size=(2, 4)) + 1j * rng.normal(size=(2, 4))).astype(np.complex64),
        "words": np.array([b"a", b"bc", b""], object),
    }
    return dict(sorted(arrays.items()))


def each(namespace, names, *operands, **options):
    return [getattr(namespace, name)(*operands, **options) for name in names.split()]


PROGRAMS = {
    "maths": lambda tf, a: each(
        tf.math,
        "abs negative sign square sqrt rsqrt reciprocal exp expm1 log log1p floor ceil round sin cos tan asin acos "
        "atan sinh cosh tanh asinh atanh sigmoid erf erfc erfinv lgamma digamma softplus log_sigmoid is_nan is_inf "
        "is_finite l2_normalize cumsum cumprod cumulative_logsumexp argmax argmin count_nonzero",
        a.p,
    ),
    "pairs": lambda tf, a: (
        each(
            tf.math,
            "add subtract multiply divide floordiv floormod maximum minimum squared_difference divide_no_nan "
            "multiply_no_nan xlogy atan2 nextafter less less_equal greater greater_equal equal not_equal",
            a.x,
            a.p,
        )
        + [a.p**a.x, tf.acosh(a.p + 1), tf.add_n([a.x, a.p]), tf.math.polyval([a.x, a.p], a.p)]
    ),
    "integers": lambda tf, a: [
        *each(tf, "truncatediv truncatemod", a.ints, a.n),
        *each(tf.bitwise, "bitwise_and bitwise_or bitwise_xor left_shift right_shift", abs(a.ints), a.n),
        *(a.ints // a.n, a.ints % a.n, a.ints / a.n, a.ints**a.n, tf.bitwise.invert(a.ints), tf.reduce_mean(a.ints)),
        *(tf.cast(a.x * 3, tf.int32), tf.cast(a.ints, tf.bool), tf.bitcast(a.x, tf.int32)),
        tf.math.logical_xor(a.x > 0, ~(a.p > 0.5)) | (a.ints == 1),
    ],
    "reductions": lambda tf, a: [
        *each(tf.math, "reduce_sum reduce_prod reduce_mean reduce_max reduce_min reduce_logsumexp reduce_std", a.x),
        *each(tf.math, "reduce_sum reduce_variance reduce_max", a.cube, axis=[0, -1], keepdims=True),
        *each(tf, "reduce_all reduce_any", a.x > 0, axis=1),
        *(tf.cumsum(a.x, 1, exclusive=True, reverse=True), tf.norm(a.x), tf.norm(a.x, 1, axis=0)),
        *(*tf.nn.moments(a.x, [0]), tf.clip_by_norm(a.x, 1.0), tf.clip_by_value(a.x, -0.5, 0.5)),
    ],
    "creation": lambda tf, a: [
        *(tf.zeros([a.n, 2]), tf.ones([a.n]), tf.fill([a.n], 3), tf.zeros_like(a.x), tf.ones_like(a.x), tf.eye(a.n)),
        *(tf.range(a.n), tf.range(5, a.n, -1), tf.range(0.0, 1.0, 0.25), tf.linspace(0.0, a.p[0, 0], 4)),
        *(tf.one_hot(a.ids, 3), tf.sequence_mask(a.ids, 3), *tf.meshgrid(a.ids, a.ints[0]), tf.zeros([100, 100]) + 1),
        *(tf.shape(a.x), tf.size(a.x), tf.rank(a.x), tf.ensure_shape(a.x, [4, 3])),
    ],
    "layout": lambda tf, a: [
        *(tf.reshape(a.x, [a.n, -1]), tf.squeeze(tf.expand_dims(a.x, -1), -1), tf.transpose(a.cube, [1, 2, 0])),
        *(tf.broadcast_to(a.x, [a.n, 4, 3]), tf.concat([a.x, a.p], -1), tf.stack([a.x, a.p], 1), tf.transpose(a.x)),
        *(*tf.unstack(a.x, axis=1), *tf.split(a.x, 2), *tf.split(a.x, [1, 2], 1), tf.tile(a.x, [2, a.n])),
        *(tf.repeat(a.x, a.ids, 0), tf.repeat(a.ids, 2), tf.reverse(a.x, [0]), tf.roll(a.x, a.n, 1)),
        *(tf.pad(a.x, [[1, 0], [0, 2]], constant_values=5.0), tf.pad(a.x, [[1, 1], [2, 0]], "REFLECT")),
    ],
    "slices": lambda tf, a: [
        *(a.x[a.n], a.x[-1], a.x[a.n :], a.x[::-1, : a.n], a.cube[..., None, 1], a.cube[1, :: a.n], a.x[a.n - 3, 0]),
        *(tf.slice(a.x, [1, 0], [a.n, -1]), tf.boolean_mask(a.x, a.ids > 0), a.x[a.x > 0], tf.where(a.x > 0)),
        *(tf.gather(a.x, a.ids), tf.gather(a.cube, a.ids, axis=-1), tf.gather(a.x, a.ids, batch_dims=1)),
        *(tf.gather_nd(a.cube, [[0, 1], [1, a.n]]), tf.where(a.x > 0, a.x, a.p), tf.nn.embedding_lookup(a.x, a.ids)),
    ],
    "scatters": lambda tf, a: [
        *(getattr(tf, f"tensor_scatter_nd_{kind}")(a.x, a.ids[:, None], a.p) for kind in ("add", "sub", "min", "max")),
        tf.tensor_scatter_nd_update(a.x, [[0, 1], [a.n, 2]], [5.0, 6.0]),
        tf.scatter_nd(a.ids[:, None], a.p, [3, 3]),
        *(getattr(tf.math, f"unsorted_segment_{kind}")(a.x, a.ids, 3) for kind in ("sum", "mean", "max", "prod")),
        *each(tf.math, "segment_sum segment_mean segment_max segment_min segment_prod", a.x, tf.sort(a.ids)),
        *(tf.math.bincount(a.ids), tf.math.bincount(a.ids, a.p[:, 0], minlength=5)),
    ],
    "ordering": lambda tf, a: [
        *(tf.sort(a.x), tf.argsort(a.x, 0), tf.argsort(a.ints, direction="DESCENDING"), tf.sort(a.ints, 0)),
        *(*tf.math.top_k(a.x, a.n), *tf.unique(a.ids), tf.searchsorted(tf.sort(a.x), a.p, "right")),
    ],
    "products": lambda tf, a: [
        *(
            tf.matmul(a.x, a.p, transpose_b=True),
            tf.matmul(a.cube, a.p, transpose_a=True),
            a.ints @ tf.transpose(a.ints),
        ),
        *(tf.einsum("bij,ij->bj", a.cube, a.x), tf.tensordot(a.cube, a.x, [[1], [0]]), tf.linalg.matvec(a.x, a.p[0])),
        *(
            tf.linalg.cross(a.x, a.p),
            tf.linalg.diag(a.x),
            tf.linalg.band_part(a.x, 1, 0),
            tf.linalg.matrix_transpose(a.cube),
        ),
    ],
    "matrices": lambda tf, a: [
        *each(tf.linalg, "inv pinv det logdet cholesky trace diag_part eigvalsh expm adjoint", a.definite),
        *each(tf.linalg, "solve triangular_solve lstsq cholesky_solve", a.definite, a.definite[:, :2] + 1),
        *(*tf.linalg.slogdet(a.definite), tf.linalg.set_diag(a.definite, a.definite[0])),
        *map(abs, (*tf.linalg.qr(a.definite), *tf.linalg.svd(a.definite), *tf.linalg.eigh(a.definite))),
    ],
    "complex": lambda tf, a: [
        *each(tf.math, "real imag conj angle abs exp", a.z),
        *each(tf.signal, "fft ifft fft2d ifft2d", a.z),
        *(tf.complex(a.x, a.p), tf.signal.irfft(tf.signal.rfft(a.image)), tf.matmul(a.z[None], a.z, transpose_b=True)),
    ],
    "solvers": lambda tf, a: [
        *(*tf.linalg.lu(a.x[:3]), tf.linalg.lu_solve(*tf.linalg.lu(a.x[:3]), a.p[:3])),
        *each(tf.linalg, "tridiagonal_solve tridiagonal_matmul", a.definite, a.definite[:, :2]),
        tf.linalg.tridiagonal_solve(a.definite, a.definite[:2], "matrix", transpose_rhs=True),
        *each(tf.linalg, "sqrtm tensor_diag_part", a.definite),
        tf.sort(tf.math.real(tf.linalg.eigvals(a.definite))),  # TensorFlow's come in no particular order.
        *(tf.sort(abs(tf.linalg.eig(a.definite)[1])), tf.linalg.logm(a.z[:, :2]), tf.linalg.svd(a.z, compute_uv=False)),
    ],
    "special": lambda tf, a: [
        *each(tf.math, "bessel_i0 bessel_i0e bessel_i1 bessel_i1e", 5 * a.x),
        *each(tf.math, "erfcinv is_non_decreasing is_strictly_increasing", a.p),
        *each(tf.math, "igamma igammac zeta", 1 + a.p, 3 * abs(a.x)),
        *(tf.math.betainc(1 + a.p, abs(a.x), a.p), tf.math.polygamma(tf.floor(4 * a.p), abs(a.x))),
    ],
    "signals": lambda tf, a: [
        *each(tf.signal, "fft3d ifft3d irfft3d", tf.complex(a.cube, 0 * a.cube)),
        *(tf.signal.rfft3d(a.image), tf.signal.overlap_and_add(a.cube, 2), tf.signal.dct(a.x, 1)),
        *[tf.signal.dct(a.x, kind, norm=norm) for kind in (2, 3, 4) for norm in (None, "ortho")],
        tf.signal.idct(a.x, n=5),
        tf.signal.inverse_stft(a.z, 6, 2, window_fn=tf.signal.inverse_stft_window_fn(2)),
    ],
    "layers": lambda tf, a: [
        *each(tf.nn, "relu leaky_relu elu gelu silu softmax log_softmax l2_loss", a.x),
        *(
            tf.nn.softmax(a.cube, 1),
            tf.nn.bias_add(a.x, a.p[0]),
            tf.nn.batch_normalization(a.x, 0.1, a.p, 0.2, 0.3, 1e-3),
        ),
        tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(a.p), a.x),
        tf.nn.sparse_softmax_cross_entropy_with_logits(a.ids, a.x),
        tf.nn.sigmoid_cross_entropy_with_logits(a.p, a.x),
    ],
    "convolutions": lambda tf, a: [
        *(tf.nn.conv2d(a.image, a.filters, 2, "SAME"), tf.nn.conv2d(a.image, a.filters, 1, "VALID", dilations=2)),
        tf.nn.conv1d(a.image[0], a.filters[0], 1, "SAME"),
        tf.nn.depthwise_conv2d(a.image, a.filters, [1, 1, 1, 1], "SAME"),
        tf.nn.depthwise_conv2d(a.image, a.filters, [1, 1, 1, 1], "SAME", dilations=[2, 2]),
        tf.nn.conv2d_transpose(a.image, a.filters, [2, 12, 12, 2], 2),
        *each(tf.nn, "max_pool2d avg_pool2d", a.image, 3, 2, "SAME"),
    ],
    "strings": lambda tf, a: [a.words + "!", a.words == "bc", tf.gather(a.words, a.ids), a.words[a.n]],
    "control": lambda tf, a: [
        tf.cond(a.n > 1, lambda: a.x, lambda: a.p),
        *(tf.switch_case(index, [lambda: a.x, lambda: a.p, lambda: a.x * a.p]) for index in (a.n - 1, -a.n, a.n * 9)),
        *tf.while_loop(lambda i, y: i < a.n, lambda i, y: (i + 1, y * a.p), (0, a.x)),
        *(tf.map_fn(tf.sin, a.x), tf.scan(tf.add, a.x), tf.foldl(tf.multiply, a.p)),
    ],
    "tensor_arrays": lambda tf, a: [
        tf.TensorArray(tf.float32, 4).unstack(a.x).write(a.n, a.p[0]).gather(a.ids),
        tf.TensorArray(tf.float32, 0, dynamic_size=True).write(a.n, a.p[0]).stack(),
        tf.TensorArray(tf.float32, 3).scatter([2, 0], a.x[:2]).read(a.n),
        tf.TensorArray(tf.float32, 2, infer_shape=False).write(0, a.x).write(1, a.p[: a.n]).concat(),
        tf.TensorArray(tf.float32, 2, infer_shape=False).split(a.x, [1, 3]).read(1),
    ],
}


def module(tf, name, known):
    """A Module whose `run` is one of the programs. Unless sizes are `known`, the first of each input is left open."""
    specs = {
        label: tf.TensorSpec(
            array.shape if known or label in ("definite", "filters") else [None, *array.shape[1:]][: array.ndim],
            array.dtype,
        )
        for label, array in inputs().items()
    }
    made = tf.Module()
    made.run = tf.function(lambda a: PROGRAMS[name](tf, types.SimpleNamespace(**a)), [specs], autograph=False)
    return made
