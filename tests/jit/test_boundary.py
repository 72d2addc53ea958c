"""What goes into a `jit` function and what comes out: arrays, scalars, numbers and Python's state."""

import collections
import dataclasses
import threading
import tracemalloc

import numpy as np
import pytest
from numpy_oracle import agrees, assert_same, graph_of, traces

import autograph
from autograph.errors import FallbackWarning, StagingError

LINE = np.arange(6.0) ** 2


def smooth(u, steps):
    for _ in range(steps):
        u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])


def test_arguments_change_in_place_and_numbers_need_no_new_trace(backend):
    assert traces(agrees(smooth, (LINE, 0), (LINE, 3), (LINE, 40))) == 1


def test_a_stream_of_lengths_is_traced_twice(backend):
    assert traces(agrees(smooth, *[(np.arange(float(size)) ** 2, 2) for size in (5, 9, 0, 1, 2, 30, 5)])) == 2


def test_each_kind_of_number_comes_back_as_itself(backend):
    def mix(a, count, scale, narrow, z):
        return count + 1, scale * 2, count > 2, z * scale, narrow * scale, a[count], a.sum() > 0, len(a), 1.5, a[0, ...]

    agrees(mix, (LINE, 2, 0.1, np.float32(3), 1j), (LINE, -1, 1e30, np.float32(0), 2 + 0j))


def test_ints_of_any_size_keep_their_values(backend):
    agrees(lambda n: n // 3 + 1, (7,), (2**40,), (2**62,), (2**90,))
    with pytest.raises(OverflowError):
        autograph.jit(lambda n: n * n)(2**40)


BASE = np.arange(120.0).reshape(4, 5, 6)
LAYOUTS = {
    "fortran": lambda x: x[0].T,
    "permuted": lambda x: x.transpose(1, 2, 0),
    "interior": lambda x: x[1:3, 1:-1, 2:5],
    "stepped": lambda x: x[::3, ::2, ::-4],
    "column": lambda x: x[2, :, 3],
    "reversed": lambda x: x.ravel()[::-7],
    "reshaped": lambda x: x.reshape(10, 12)[3:, 5:9],
    "new axis": lambda x: x[1, None, 1:4, ::2],
    "empty": lambda x: x[:, 2:2],
    "diagonal": lambda x: np.einsum("iij->ij", x[:, :4]),
    "real part": lambda x: x.view(complex).imag,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_an_argument_of_any_layout_is_changed_where_it_lies(layout, backend):
    def change(a):
        a[1:] += a[:-1]
        a[..., -1] = -a[..., 0]
        return a.sum()

    ours, theirs = BASE.copy(), BASE.copy()
    assert_same(autograph.jit(change)(layout(ours)), change(layout(theirs)))
    assert_same(ours, theirs)


@pytest.mark.parametrize("layout", [lambda x: x, np.transpose, lambda x: x[1:-1, ::2]], ids=["C", "F", "strided"])
def test_an_argument_is_never_copied(layout):
    @autograph.jit
    def poke(a, i):
        a[i, i] += 1

    large = np.zeros((1000, 1000))
    poke(layout(large), 1)
    tracemalloc.start()
    poke(layout(large), 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert layout(large)[1, 1] == large.sum() == 2
    assert peak < large.nbytes / 100


def test_arguments_that_overlap_see_each_others_writes(backend):
    def carry(source, target):
        for i in range(len(target)):
            target[i] += source[i]

    compiled = autograph.jit(carry)
    pairs = [(np.s_[:4], np.s_[4:]), (np.s_[:4], np.s_[1:5]), (np.s_[2:6], np.s_[1:5]), (np.s_[::2], np.s_[5:1:-1])]
    for source, target in [*pairs, pairs[0]]:
        ours, theirs = np.arange(8.0), np.arange(8.0)
        compiled(ours[source], ours[target])
        carry(theirs[source], theirs[target])
        assert_same(ours, theirs)
    compiled(ours, ours)
    assert_same(ours, 2 * theirs)


def test_an_overlap_of_two_dtypes_runs_in_python_for_that_call_alone(fallback):
    @autograph.jit
    def clear(a, b):
        a[0] = 0
        return b[0]

    floats = np.ones(2)
    with pytest.warns(FallbackWarning, match="overlaps"):
        assert clear(floats, floats.view(np.int64)) == 0
    assert clear(np.ones(2), np.ones(2, np.int64)) == 1
    assert len(clear._cache.traces) == 1


def test_results_alias_what_they_do_in_numpy(backend):
    @autograph.jit
    def parts(a, k):
        new = a + 1
        return a, a[k:, ::-1].T, new, new[k], new, a.copy(), np.zeros(2)

    a = BASE[0].copy()
    for k in (1, 3):
        same, view, new, row, again, copy, zeros = parts(a, k)
        assert same is a and again is new and np.shares_memory(row, new) and not np.shares_memory(copy, a)
        assert view.__array_interface__ == a[k:, ::-1].T.__array_interface__
        assert not zeros.any()
        zeros += 1


def test_a_read_only_argument_is_read_and_never_written(backend):
    frozen = np.broadcast_to(LINE, (2, 6))
    assert_same(autograph.jit(lambda a: a * 2)(frozen), frozen * 2)
    compiled = autograph.jit(smooth)
    compiled(LINE.copy(), 1)
    (frozen := LINE.copy()).flags.writeable = False
    compiled(frozen, 0)
    with pytest.raises(ValueError, match="read-only"):
        compiled(frozen, 1)


def test_an_exception_leaves_the_writes_that_came_before_it(backend):
    @autograph.jit
    def mark(a, positions):
        for position in positions:
            a[position] += 1

    a = np.zeros(3)
    with pytest.raises(IndexError):
        mark(a, np.array([0, 2, 2, 3, 1]))
    assert a.tolist() == [1, 0, 2]


Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Particles:
    position: np.ndarray
    speed: np.ndarray
    time: float


def test_arrays_inside_containers_are_the_callers_own(backend):
    def step(particles, pair, table):
        particles.position += particles.speed * pair.left
        particles.time += 0.5
        table["sum"] = table["rows"][0] + table["rows"][1]
        table["rows"][1][0] = pair.right[0]

    def arguments():
        return Particles(LINE.copy(), LINE + 1, 0.25), Pair(2, LINE[::-1]), {"rows": [LINE + 2, LINE + 3]}

    ours, theirs = arguments(), arguments()
    position = ours[0].position
    for _ in range(3):
        autograph.jit(step)(*ours)
        step(*theirs)
    assert ours[0].position is position
    assert_same((vars(ours[0]), ours[2]), (vars(theirs[0]), theirs[2]))


class Wave:
    def __init__(self):
        self.now, self.before, self.energy = LINE.copy(), LINE[::-1].copy(), np.float64(0)
        self.inside, self.unused = self.now[1:-1], np.zeros(3)

    def step(self):
        self.before[1:-1] = self.now[2:] + self.now[:-2] - self.before[1:-1]
        self.inside *= 0.5
        self.now, self.before = self.before, self.now
        self.inside = self.now[1:-1]
        self.energy += self.now @ self.now


def test_a_method_changes_and_swaps_its_objects_arrays(backend):
    class Compiled(Wave):
        step = autograph.jit(Wave.step)

    ours, theirs = Compiled(), Wave()
    first = ours.now
    for _ in range(12):
        ours.step()
        theirs.step()
        assert_same(vars(ours), vars(theirs))
    assert ours.now is first
    assert traces(ours.step) <= 4


TABLE = np.arange(6.0)


def test_a_global_array_is_read_where_it_lies(backend, monkeypatch):
    def look_up(a, i):
        a[0] = 7
        return TABLE[i] + TABLE[0]

    compiled = autograph.jit(look_up)
    for table in (LINE.copy(), LINE + 5):
        monkeypatch.setitem(globals(), "TABLE", table)
        table[2] = -1
        assert compiled(np.zeros(6), 2) == table[0] - 1
    assert traces(compiled) == 1
    assert compiled(table, 2) == 6
    assert compiled(np.zeros(6), 0) == 14


def test_an_int_is_specialised_only_if_python_needs_its_value(backend):
    def total(a, axis, scale, count):
        return a.sum(axis=axis) * scale + count

    assert traces(agrees(total, (BASE, 0, 1.0, 1), (BASE, 0, 2.0, 2), (BASE, 2, 3.0, 3), (BASE, 0, 4.0, 4))) == 2


@pytest.mark.parametrize(
    "loop",
    [
        lambda a: [a[i] * i for i in range(len(a))],
        lambda a: sum(a[i] * j for i, j in zip(range(len(a)), reversed(range(len(a))))),
        lambda a: np.array([x + i for i, x in enumerate(a)]),
    ],
)
def test_no_loop_over_a_long_range_is_unrolled(loop, backend):
    assert len(list(graph_of(agrees(loop, (np.arange(500.0),))).walk())) < 100


def test_a_loop_is_unrolled_if_its_body_needs_the_index(backend):
    def means(a):
        total = 0.0
        for axis in range(a.ndim):
            for i in range(400):
                total += a.mean(axis=axis).max() * i
        return total

    assert len(list(graph_of(agrees(means, (BASE,))).walk())) < 200


def test_a_loop_over_python_ints_alone_is_staged(backend):
    def collatz(start):
        steps, n = 0, 27
        while n != start:
            n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
        return steps

    assert len(list(graph_of(agrees(collatz, (1,), (16,))).walk())) < 100


def test_what_cannot_be_compiled_runs_in_python_once(fallback):
    def words(a):
        a += 1
        return np.char.upper(a.astype(str)).tolist()

    a = np.zeros(2)
    with pytest.warns(FallbackWarning, match="`words` runs in Python"):
        assert autograph.jit(words)(a) == ["1.0", "1.0"]
    with pytest.raises((StagingError, autograph.errors.SymbolicValueError)):
        autograph.jit(words, strict=True)(a)
    assert a.tolist() == [1, 1]


@pytest.mark.parametrize("odd", [np.ma.masked_less(LINE, 2), LINE.astype(">f8"), LINE.astype(object)])
def test_an_array_of_another_kind_keeps_its_own_meaning(odd, fallback):
    with pytest.warns(FallbackWarning):
        assert autograph.jit(lambda a: (a + 1).sum())(odd) == (odd + 1).sum()


def test_errstate_is_obeyed(fallback):
    compiled = autograph.jit(lambda a: 1 / a)
    for _ in range(3):
        assert np.isinf(compiled(LINE)[0])
    with np.errstate(divide="raise"), pytest.warns(FallbackWarning), pytest.raises(FloatingPointError):
        compiled(LINE)

    def inside(a):
        with np.errstate(divide="raise"):
            return 1 / a

    with pytest.warns(FallbackWarning), pytest.raises(FloatingPointError):
        autograph.jit(inside)(LINE)


def test_a_dict_that_the_data_fills_runs_in_python(fallback):
    def tally(a):
        counts = {}
        for x in a:
            counts[x] = counts.get(x, 0) + 1
        return counts

    with pytest.warns(FallbackWarning):
        agrees(tally, (np.array([3, 1, 3]),))


def test_every_call_prints(backend, capsys):
    def report(a):
        print("start")
        print(a[:2], a[3], f"{a[1]:.2f}", [a[0], len(a)])

    compiled = autograph.jit(report)
    for a in (LINE, LINE + 1):
        report(a)
        expected = capsys.readouterr().out
        compiled(a)
        assert capsys.readouterr().out == expected


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def hashed(n):
    state = 1
    for i in range(n):
        state = (state * 6364136223846793005 + i) & 0xFFFFFFFFFFFFFFFF
    return state


def named(n):
    return sum(len(str(i).strip() + str(j)) for i in range(n) for j in range(n))


@pytest.mark.parametrize(("function", "n"), [(fibonacci, 20), (hashed, 5000), (named, 200)])
def test_tracing_does_not_do_the_work_of_a_long_run(function, n, fallback):
    with pytest.warns(FallbackWarning):
        agrees(function, (n,))


def test_an_idle_thread_changes_nothing(backend):
    def accumulate(count):
        total = np.zeros(6)
        for i in range(count):
            total[i] += TABLE[i]
        return total

    done = threading.Event()
    (idle := threading.Thread(target=done.wait)).start()
    try:
        assert traces(agrees(accumulate, (2,), (5,), (6,))) == 1
    finally:
        done.set()
        idle.join()


def test_an_empty_mask_fits_any_array(backend):
    def clear(a, count):
        mask = a[:count] > 2
        a[mask] = 0
        a[mask] += 1
        a[a[:0] > 2] = 5
        return a[mask]

    compiled = agrees(clear, (LINE, 0), (LINE, 6), (LINE[:4], 0), (LINE[:4], 4))
    with pytest.raises(IndexError):
        compiled(LINE.copy(), 1)


@pytest.mark.filterwarnings("ignore::autograph.errors.FallbackWarning")
def test_a_returned_view_of_a_global_array_is_a_view(fallback):
    def views(count):
        found = []
        while len(found) < count:
            found.append(TABLE[::-1])
        return found

    assert np.shares_memory(autograph.jit(views)(1)[0], TABLE)


def test_a_bad_index_is_named_before_a_bad_shape(backend):
    @autograph.jit
    def put(m, i, count):
        m[i] = m[0, :count]

    with pytest.raises(IndexError):
        put(np.zeros((3, 3)), 5, 2)


def test_a_power_of_pythons_floats_overflows_as_in_python(backend):
    compiled = agrees(lambda x, y: x**y, (1.5, 2.0), (float("inf"), 2.0), (2.0, float("inf")))
    with pytest.raises(OverflowError):
        compiled(1e200, 2.0)
