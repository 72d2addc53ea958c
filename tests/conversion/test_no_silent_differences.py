"""Where a graph could quietly differ from Python, it is right or it is refused."""

import functools
import itertools
import operator

import numpy as np
import pytest
from oracle import agrees

import autograph as tf

ORDERS = operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt


def test_ints_compare_exactly_with_floats():
    floats = [2.0**53, 2.0**63, -(2.0**63), 2.0**62, float("nan"), float("inf")]
    ints = [2**53 + 1, 2**53, 2**63 - 1, -(2**63), -(2**63) + 1, 2**62 - 1]

    def compared(whole, real):
        whole, real = int(whole), float(real)
        pairs = [(whole, real), (real, whole), (whole, 2.0**53), (whole, 2**63), (2**53 + 1, real), (real, 10**400)]
        return [order(*pair) for pair in pairs for order in ORDERS]

    staged = tf.function(compared)
    for whole, real in itertools.product(ints, floats):
        got = staged(tf.constant(whole, tf.int64), tf.constant(real, tf.float64))
        assert list(map(bool, got)) == compared(whole, real), (whole, real)


def chosen_tensor(x):
    other = x if x > 0 else -x
    return other is x


def carried_tensor(x):
    other = x
    for _ in tf.range(x):
        other += 1
    return other is not x


def id_of_a_chosen_tensor(x):
    return id(x if x > 0 else -x) == id(x)


def id_of_a_chosen_list(x):
    first, second = [x], [-x]
    rows = [row for row in (first, second) if row[0] > 0]
    return id(rows[0]) == id(first)


@pytest.mark.parametrize("program", [chosen_tensor, carried_tensor, id_of_a_chosen_tensor, id_of_a_chosen_list])
def test_an_identity_that_the_graph_loses_is_refused(program, fallback):
    with pytest.warns(tf.errors.FallbackWarning, match="a tensor decides which"):
        assert tf.function(program)(tf.constant(2)) == program(tf.constant(2))


def test_identities_that_the_graph_keeps_stay_compiled():
    first, second = [1], [2]

    @agrees(2, -2)
    def f(x):
        other, row = (x + 1, first) if x > 0 else (-x, second)
        return other is x, id(row) == id(first), id(x) == id(x)


ZIPS = {
    "longest": lambda xs, scaled: itertools.zip_longest(xs, scaled),
    "strict": lambda xs, scaled: zip(xs, scaled, strict=True),
    "two generators": lambda xs, scaled: zip((x for x in xs), scaled),
    "beside a dataset": lambda xs, scaled: zip(tf.data.Dataset.from_tensor_slices(xs), scaled),
}


@pytest.mark.parametrize("pairs", ZIPS.values(), ids=ZIPS)
@pytest.mark.parametrize("changes", ["nothing", "a variable", "a Variable"])
def test_a_generator_that_is_listed_early_must_not_miss_a_change(pairs, changes):
    weight = tf.Variable(1)

    def f(n):
        xs, scale, total = tf.range(n), 1, 0
        weight.assign(1)
        for x, y in pairs(xs, (x * scale * weight for x in xs)):
            total += x + y
            if changes == "a variable":
                scale += 1
            elif changes == "a Variable":
                weight.assign_add(1)
        return total

    if changes == "nothing":
        agrees(0, 4)(f)
    else:
        with pytest.raises(tf.errors.UnstageableError, match="A generator reads (`scale`|a Variable), which changes"):
            tf.function(f)(tf.constant(4))


def test_a_view_that_is_older_than_a_conditional_key_is_refused():
    @tf.function
    def f(x):
        entries = {"a": 1}
        keys = entries.keys()
        if x > 0:
            entries["b"] = 2
        return len(keys - {"a"})

    with pytest.raises(tf.errors.MutationError, match=r"`entries\['b'\]`, while `keys` is a view"):
        f(tf.constant(0))


class Square:
    def __init__(self, side):
        self.side, self.computed = side, 0

    @functools.cached_property
    def area(self):
        self.computed += 1
        return self.side * self.side

    @functools.cached_property
    def corners(self):
        return np.arange(4)


def test_a_cached_property_is_computed_once_on_the_path_that_first_uses_it():
    @agrees(0, 3)
    def f(x):
        square, total = Square(x + 2), 0
        for _ in tf.range(x):
            total += square.area + square.corners[1]
            square.side += 1
        before = square.computed
        square.side += 10
        return total, before, hasattr(square, "area"), square.area + 1, square.computed, np.sum(square.corners)


def test_a_cached_property_stays_filled_after_the_calls_that_used_it():
    square = Square(2)
    f = tf.function(lambda x: square.area + int(square.corners[0]) if x > 0 else 0)
    f(tf.constant(0))
    assert not {"area", "corners"} & vars(square).keys()
    square.side = 3
    f(tf.constant(1))
    square.side = 4
    assert (f(tf.constant(1)), square.area, square.computed, type(square.corners)) == (9, 9, 1, np.ndarray)


def changes_class(x):
    square = Square(1)
    if x > 0:
        square.__class__ = type("Tile", (Square,), {})
    return type(square) is Square


def changes_shape(x):
    table = np.zeros(4)
    if x > 0:
        table.shape = (2, 2)
    return table.ndim


def changes_dict(x):
    square = Square(1)
    if x > 0:
        square.__dict__ = {"side": 2}
    return square.side


@pytest.mark.parametrize("program", [changes_class, changes_shape, changes_dict])
def test_what_an_object_is_does_not_change_under_a_false_condition(program, fallback):
    staged = tf.function(program)
    with pytest.warns(tf.errors.FallbackWarning, match="sets `(__class__|__dict__|shape)` of a"):
        assert [staged(tf.constant(x)) for x in (-1, 1)] == [program(-1), program(1)]


def test_an_array_that_a_tensor_chooses_stays_an_array():
    coarse, fine, square = np.array([0.1, 0.2]), np.array([0.3, 0.7]), Square(None)

    def f(x):
        square.side = coarse if x > 0 else fine
        for _ in tf.range(1):
            square.side = coarse if x > 1 else square.side
        return x * square.side, tf.constant(square.side), tf.maximum(square.side, x)

    staged = tf.function(f)
    for x in map(tf.constant, (1.0, -1.0)):
        for got, expected in zip(staged(x), f(x)):
            np.testing.assert_array_equal(got.numpy(), expected.numpy(), strict=True)
        staged(x)
        assert type(square.side) is np.ndarray and list(square.side) == list(coarse if x > 0 else fine)


def test_new_bases_and_numpys_settings_are_seen():
    class Thin(Square):
        width = 1

    class Wide(Square):
        width = 2

    class Tile(Thin):
        pass

    tile = Tile(1)
    f = tf.function(lambda: (tile.width, np.get_printoptions()["precision"]))
    with np.printoptions(precision=3):
        assert f() == (1, 3)
        Tile.__bases__ = (Wide,)
        assert f() == f() == (2, 3) and f.experimental_get_tracing_count() == 2
    with np.printoptions(precision=5):
        assert f() == (2, 5)
