"""Views, and the methods of arrays and scalars, against NumPy: what they show, and where a write through them goes.

Each expression is tried on one layout of its argument, and with AUTOGRAPH_NUMPY_EXAMPLES set, on all.
"""

import copy
import inspect
import itertools
import os
import random
import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.polynomial.polyutils import trimseq

import autograph as tf
from autograph.tracing.errors import STAGING_ERRORS

LAYOUTS = {
    "c": lambda x: x,
    "fortran": np.asfortranarray,
    "gaps": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "block": lambda x: np.pad(x, 1)[1:-1, 1:-1],
}
IS_THOROUGH = "AUTOGRAPH_NUMPY_EXAMPLES" in os.environ
ERRORS = (np.exceptions.AxisError, IndexError, ValueError, TypeError, ZeroDivisionError)


def matrix(layout, shape, dtype="float64"):
    x = np.arange(np.prod(shape)).reshape(shape) - 1.5
    return LAYOUTS[layout]((x + 1j * x[::-1] if dtype == "complex128" else x).astype(dtype))


def cases(expressions):
    """The expressions with layouts, each named by its text."""
    return [
        pytest.param(expression, layout, id=inspect.getsource(expression).split(":", 1)[1].strip()[:60] + layout)
        for expression, own in zip(expressions, itertools.cycle(LAYOUTS))
        for layout in (LAYOUTS if IS_THOROUGH else [own])
    ]


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, (list, tuple)):
        assert len(got) == len(expected)
        for ours, theirs in zip(got, expected):
            assert_same(ours, theirs)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


def check(program, layout="c", dtype="float64", shapes=((4, 6), (6, 4))):
    """The second call opens both sizes."""
    compiled = tf.jit(program)
    for shape in shapes:
        ours, theirs = matrix(layout, shape, dtype), matrix(layout, shape, dtype)
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = program(theirs, 2)
        except ERRORS as error:
            with pytest.raises(next(kind for kind in ERRORS if isinstance(error, kind))) as caught:
                compiled(ours, 2)
            assert not isinstance(caught.value, STAGING_ERRORS)
        else:
            assert_same(got := compiled(ours, 2), expected)
            if isinstance(expected, tuple) and isinstance(view := expected[-1], np.ndarray):
                assert np.shares_memory(got[-1], ours) == np.shares_memory(view, theirs)
                assert got[-1].flags.writeable == view.flags.writeable
        assert_same(ours, theirs)


def writing_through(make):
    def program(a, n):
        view = make(a, n)
        view[...] += 100
        view[(0,) * view.ndim] = 7
        a[1] *= 2
        return view.copy(), view

    return program


def reading_through(make):
    def program(a, n):
        view = make(a, n)
        before = view.copy()
        a *= 2
        return before, view.copy(), view.T[-1:].copy(), view[(-1,) * view.ndim], view[1:]

    return program


@pytest.fixture(autouse=True)
def on_the_interpreter(request, monkeypatch):
    if "machine_code" not in request.node.name and not IS_THOROUGH:
        monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")


VIEWS_OR_COPIES = [
    lambda a, n: a.reshape(-1),
    lambda a, n: a.ravel(),
    lambda a, n: a.ravel("F"),
    lambda a, n: a.reshape(n, -1),
    lambda a, n: a.reshape((len(a), -1, 2)),
    lambda a, n: a.reshape(2, -1, a.shape[1]).transpose(2, 0, 1),
    lambda a, n: a.reshape(-1, 3, order="F"),
    lambda a, n: a.reshape(-1, 8, order="A"),
    lambda a, n: a.ravel("K"),
    lambda a, n: a.flatten("F"),
    lambda a, n: a.reshape(5, -1),
    lambda a, n: a.reshape(-1, -1),
    lambda a, n: a.reshape(n, 0),
    lambda a, n: a[:, n].reshape(-1, 1),
    lambda a, n: a[:, n].reshape(2, -1),
    lambda a, n: a[:, n].ravel(),
    lambda a, n: a[1:3].ravel()[::3].reshape(1, -1),
    lambda a, n: a[::-1, ::-1].reshape(-1),
    lambda a, n: a.T.reshape(-1),
    lambda a, n: a.T.reshape(n * len(a.T) // 2, -1).ravel(),
    lambda a, n: a[:, :4].reshape(-1, 2, 2)[:, 1],
    lambda a, n: a[1:2, None, 2:3].reshape(()),
    lambda a, n: np.reshape(a, np.array([3, 8])).reshape(2, 12),
    lambda a, n: np.ascontiguousarray(a),
    lambda a, n: np.ascontiguousarray(a.T),
    lambda a, n: np.asfortranarray(a),
    lambda a, n: np.asarray(a, np.float64),
    lambda a, n: np.asarray(a, np.float32),
    lambda a, n: np.array(a, copy=None, ndmin=3),
    lambda a, n: np.array(a, copy=False, order="C"),
    lambda a, n: np.array(a).T.ravel(),
    lambda a, n: np.asarray_chkfinite(a),
    lambda a, n: a.astype(float, copy=False),
    lambda a, n: a.astype(float, "C", copy=False),
    lambda a, n: np.astype(a, np.float64, copy=False),
    lambda a, n: a.astype(float),
    lambda a, n: copy.copy(a),
    lambda a, n: copy.deepcopy(a),
    lambda a, n: a.conj(),
    lambda a, n: a.real,
    lambda a, n: a.imag,
    lambda a, n: a.view(),
    lambda a, n: a.mT,
    lambda a, n: a[None].transpose((1, 0, 2)),
    lambda a, n: np.swapaxes(a[None], 0, n),
    lambda a, n: np.moveaxis(a[None], [0, 1], [-1, 0]),
    lambda a, n: np.rollaxis(a[None], 2, 1),
    lambda a, n: np.expand_dims(a, (0, -1)),
    lambda a, n: np.expand_dims(a, 3),
    lambda a, n: a[None, :, 1:2].squeeze(),
    lambda a, n: a[n : n + 1].squeeze(0),
    lambda a, n: a.squeeze(0),
    lambda a, n: np.atleast_1d(a[0, 1, ...]),
    lambda a, n: np.atleast_2d(a[0], a)[0],
    lambda a, n: np.atleast_3d(a[0]),
    lambda a, n: np.flip(a),
    lambda a, n: np.fliplr(a),
    lambda a, n: np.flipud(a[n]),
    lambda a, n: np.rot90(a),
    lambda a, n: np.rot90(a, n + 1, (1, 0)),
    lambda a, n: np.split(a, n)[1],
    lambda a, n: np.split(a, 5)[1],
    lambda a, n: np.array_split(a, 4, 1)[1],
    lambda a, n: np.hsplit(a, [1, n + 1])[1],
    lambda a, n: np.vsplit(a, np.array([1, 3]))[2],
    lambda a, n: np.dsplit(a[None], 2)[0],
    lambda a, n: np.trim_zeros(np.maximum(a, 0, out=a)[0]),
    lambda a, n: trimseq(np.minimum(a, 0, out=a)[0]),
    lambda a, n: np.linalg.matrix_power(a[:3, :3], 1),
    lambda a, n: np.linalg.matrix_power(a[:3, :3], n),
    lambda a, n: np.ix_(a[0], [1, n])[0],
    lambda a, n: np.histogram(a, bins=a[0])[1],
    lambda a, n: np.polyder(a[0], 0),
    lambda a, n: a.diagonal(),
    lambda a, n: np.diag(a[0]),
    lambda a, n: a.flat[n::3],
    lambda a, n: a.view(np.int64),
    lambda a, n: a.view(np.uint16),
    lambda a, n: a.view(np.complex128),
    lambda a, n: np.frombuffer(a, np.int32, 5, 8),
]


@pytest.mark.parametrize("make, layout", cases(VIEWS_OR_COPIES))
def test_a_write_shows_just_where_it_does_in_numpy(make, layout):
    check(writing_through(make), layout)


OF_COMPLEX_NUMBERS = [
    lambda a, n: a.real,
    lambda a, n: a.imag.T[n:],
    lambda a, n: np.imag(a).reshape(-1),
    lambda a, n: a.real.ravel(),
    lambda a, n: a.conj(),
    lambda a, n: a.copy().view(np.float64),
]


@pytest.mark.parametrize("make, layout", cases(OF_COMPLEX_NUMBERS))
def test_a_write_to_a_part_of_a_complex_array(make, layout):
    check(writing_through(make), layout, "complex128")


READ_ONLY = [
    lambda a, n: np.diag(a),
    lambda a, n: np.diag(a, -n),
    lambda a, n: np.diagonal(a, 9),
    lambda a, n: a.reshape(2, 2, -1).diagonal(0, 1, 0),
    lambda a, n: np.linalg.diagonal(a, offset=n)[::-1],
    lambda a, n: np.broadcast_to(a[:, :1], (n, len(a), 3)),
    lambda a, n: np.broadcast_to(a[n], a.shape).reshape(-1),
    lambda a, n: np.broadcast_to(a, (3, 3)),
    lambda a, n: np.broadcast_to(a[0, 0, ...], 3),
    lambda a, n: sliding_window_view(a[0], n),
    lambda a, n: sliding_window_view(a, (n, 3))[1:, ::2],
    lambda a, n: sliding_window_view(a, 3, axis=0),
    lambda a, n: sliding_window_view(a, 5, axis=0),
    lambda a, n: as_strided(np.ascontiguousarray(a)[1], (3, n), (8, 8), writeable=False),
]


@pytest.mark.parametrize("make, layout", cases(READ_ONLY))
def test_a_view_that_repeats_elements_follows_its_array(make, layout):
    check(reading_through(make), layout)


ANSWERS = [
    lambda a, n: (a.itemsize, a.nbytes, a.strides, a.T[::n].strides, a[0, 0].nbytes),
    lambda a, n: (a.flags.c_contiguous, a.flags["F_CONTIGUOUS"], a[:, :n].flags.contiguous, a.flags.writeable),
    lambda a, n: (np.isfortran(a), np.isfortran(a.T), a[n:].flags.c_contiguous, a[:1].T.flags.c_contiguous),
    lambda a, n: (np.shares_memory(a, a), np.shares_memory(a, a + 1), np.may_share_memory(a[0], a[:, 1])),
    lambda a, n: (a.item(n), a.item(1, n), a.item((0, -1)), a[1:2, 2].item(), a[0, 1].item()),
    lambda a, n: a.item(),
    lambda a, n: a.item(24),
    lambda a, n: (a.tolist(), a[0, 0].tolist(), (a > 0)[0].tolist()),
    lambda a, n: a[1].fill(n),
    lambda a, n: (a[::-1].sort(0), a[0].put([0, n], 9), a[1].partition(n)),
    lambda a, n: (a.clip(max=n), a.compress([0, 1, 1], 0), a.dot(a.T), a.round(), np.ndarray.sum(a, 0)),
    lambda a, n: (round(a[0, 1]), round(a[0, 3] / 7, n), int(a[1, 1]), float(a[1, 1]), complex(a[1, 1])),
    lambda a, n: (a[0, 1].is_integer(), a[0, 1].astype(np.int8), a[0, 1].astype(np.int8).bit_count(), a[0, 0].size),
    lambda a, n: (a[0, 1].real, a[0, 1].imag, a[0, 1].conj(), a[0, 1].T, a[0, 1].copy(), a[0, 1].view(np.int64)),
    lambda a, n: (a[0, 1].reshape(1, 1), a[0, 1].flatten(), a[0, 1].squeeze(), a[0, 1].clip(0, n), a[0, 1].sum()),
    lambda a, n: (np.isscalar(a), np.isscalar(a[0, 0]), np.isscalar(n), np.iterable(a), np.iterable(n), np.real(n)),
    lambda a, n: ((a > 0).view(np.uint8), a.astype(np.float32, order="C").view(np.int64), a[0, 0, ...].view(np.int64)),
    lambda a, n: [x + 0 for x in np.broadcast_arrays(a[0], a[:, :1], n)],
    lambda a, n: (a.flat[n], a.T.flat[-7], a.flat[[1, n]], len(a.flat), sum(a.flat), np.sum(a.T.flat), a.flat.copy()),
    lambda a, n: [x * n for x in a.T.flat],
    lambda a, n: a.flat[99],
    lambda a, n: [(i, j, k) for i, j, k in np.ndindex(len(a), n, 2)],
    lambda a, n: [a[index] for index in np.ndindex(a.shape)],
    lambda a, n: [(index, x) for index, x in np.ndenumerate(a.T)],
    lambda a, n: [float(x) for x in np.nditer(a)],
    lambda a, n: [x * y for x, y in np.nditer([a, a[0]], order="C")],
]


@pytest.mark.parametrize("ask, layout", cases(ANSWERS))
def test_an_attribute_or_a_method_answers_as_in_numpy(ask, layout):
    check(lambda a, n: [ask(a, n)], layout)


STEPS = [
    lambda v, n: v.T,
    lambda v, n: v[None],
    lambda v, n: v[..., None],
    lambda v, n: v[::-1],
    lambda v, n: v[..., ::n],
    lambda v, n: v[..., 1:],
    lambda v, n: v[:n],
    lambda v, n: v[n - 1 : n],
    lambda v, n: v[-1, ...],
    lambda v, n: v[..., n - 2, None],
    lambda v, n: v.reshape(-1),
    lambda v, n: v.reshape(n, -1),
    lambda v, n: v.reshape(-1, 1, 2),
    lambda v, n: v.reshape(len(v), -1),
    lambda v, n: v.reshape(v.shape[::-1], order="F"),
    lambda v, n: v.ravel(),
    lambda v, n: v.squeeze(),
    lambda v, n: v.real,
    lambda v, n: v.swapaxes(0, -1),
    lambda v, n: np.ascontiguousarray(v),
    lambda v, n: v + 1,
    lambda v, n: np.broadcast_to(v, (2, *v.shape)),
    lambda v, n: sliding_window_view(v, n, -1),
    lambda v, n: v.diagonal(),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("AUTOGRAPH_NUMPY_EXAMPLES", "12"))))
def test_a_chain_of_views(seed):
    draw = random.Random(seed)
    chain = draw.choices(STEPS, k=draw.randint(2, 5))

    def program(a, n):
        view = a
        for step in chain:
            view = step(view, n)
        if view.flags.writeable:
            view[(-1,) * view.ndim] = 7
            view[...] *= 3
        a[0] += 1
        return view.copy(), view

    shapes = draw.sample([(4, 6), (6, 4), (2, 2), (1, 4), (4, 1), (2, 3)], 2)
    check(program, draw.choice(list(LAYOUTS)), draw.choice(["float64", "complex128"]), shapes)


JOINED = [
    lambda a, n: a.real.reshape(-1),
    lambda a, n: a[1:].reshape(n, -1).T,
    lambda a, n: a.imag[n],
    lambda a, n: a[n].view(np.int64),
]


@pytest.mark.parametrize("make", JOINED)
def test_a_view_that_a_loop_or_a_branch_chooses(make):
    def program(a, n):
        view = make(a, n)
        for _ in range(n):
            view = view[1:]
            view[0] += 1
        if a[0, 0].real > a[0, 1].real:
            view = make(a, n)[::-1] if len(a) > 4 else a[0].view(view.dtype)
        view[-1] += 2
        return a.copy(), view

    check(program, "c", "complex128")
    check(lambda a, n: program(np.negative(a, out=a), n), "c", "complex128")


def test_a_loop_that_reshapes_its_state_compiles_twice():
    @tf.jit
    def program(a, n):
        x = a.ravel()
        for _ in range(n):
            x = np.roll(x.reshape(a.shape), 1, 0).reshape(-1)
        return x.reshape(a.shape)

    for size, n in (2, 1), (3, 2), (4, 0), (5, 3):
        a = matrix("c", (size, size))
        assert_same(result := program(a, n), program.__wrapped__(a, n))
        assert np.shares_memory(result, a) == (n == 0)
    assert program.experimental_get_tracing_count() == 2


def test_attributes_can_be_assigned():
    def program(a, n):
        a.real = a.imag * n
        a.imag += 1
        a.T.flat[:: len(a) + 1] += 10
        a.flat[[0, n]] = 5
        a[-1].flat = [1, 2, 3]
        a.flat[n + 1] = 7j

    check(program, "block", "complex128")


def test_elements_go_through_views_in_machine_code():
    def program(a, n):
        flat, column, windows, diagonal = a.real.reshape(-1), a.T.flat, sliding_window_view(a[0], n), np.diag(a)
        for i in range(a.size):
            flat[i] += column[i].imag + windows[i % len(windows)].sum().real
            column[i] += diagonal[i % len(diagonal)]
        return (flat,)

    check(program, "c", "complex128")


def test_many_indices_of_a_known_shape_are_a_loop():
    def program(a, n):
        for i, j in np.ndindex(100, 50):
            a[i % 4, j % 4] += i - j

    check(program)


def test_a_method_of_an_array_that_a_library_holds():
    cubic = np.polynomial.Polynomial([1.0, 2.0, 3.0, 4.0])
    check(lambda a, n: [cubic.coef.dot(a[:4]), cubic.coef.reshape(n, -1) + 1])


def test_reshaping_an_array_of_open_sizes_compiles_twice():
    @tf.jit
    def program(a):
        a.reshape(-1, 2)[:, 0] += a.T.ravel()[::2] + np.ascontiguousarray(a[:, 0]).sum()
        a.ravel()[1] = 0

    for size in 2, 4, 6, 8:
        ours, theirs = matrix("c", (size, size)), matrix("c", (size, size))
        program(ours), program.__wrapped__(theirs)
        assert_same(ours, theirs)
    assert program.experimental_get_tracing_count() == 2


def test_a_copy_that_is_a_view_for_some_sizes_is_right_for_all():
    def program(a, n):
        a[:, 0].ravel()[0] = 99

    check(program, shapes=[(4, 6), (6, 4), (3, 1), (1, 3)])


REFUSED = [
    lambda a, n: sliding_window_view(a[0], n, writeable=True).fill(1),
    lambda a, n: np.broadcast_arrays(a[0], a)[0].fill(1),
    lambda a, n: (a > 0).view(np.uint8).fill(2),
    lambda a, n: a.base,
    lambda a, n: a.resize(3),
]


@pytest.mark.parametrize("use", REFUSED)
def test_what_has_no_exact_form_is_refused(use):
    with pytest.raises(STAGING_ERRORS):
        tf.jit(use)(matrix("c", (4, 6)), 2)
