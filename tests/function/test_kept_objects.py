"""A place that a call does not rebind keeps its very object, though a tensor decides whether it is rebound."""

import contextlib
import dataclasses
import types

import pytest

import autograph as tf

pytestmark = pytest.mark.usefixtures("backend")
TABLE = tf.constant([10, 20, 30])


@dataclasses.dataclass
class Pair:
    first: object
    second: object


def in_a_branch(box, make, c):
    if c > 0:
        box.held = make(c)


def in_a_loop(box, make, c):
    for i in tf.range(c):
        box.held = make(i)


def in_nested_statements(box, make, c):
    for i in tf.range(c + 1):
        for j in tf.range(i):
            if j > 0:
                box.held = make(j)
    if c == 1:
        box.held = None


def in_a_decorated_callee(box, make, c):
    step = tf.function(in_a_branch)
    for i in tf.range(c + 1):
        step(box, make, i - 1)


def before_a_failure(box, make, c):
    in_a_branch(box, make, c)
    TABLE[c + 3]


def in_a_try(box, make, c):
    with contextlib.suppress(tf.errors.InvalidArgumentError):
        TABLE[2 * c]
        in_a_branch(box, make, c)


def plain(value):
    value = vars(value) if isinstance(value, Pair) else value
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value if value is None else int(value)


def history(step, make, decorate):
    """After each call, whether the place holds the object that it did, and what is in it."""
    box, events = types.SimpleNamespace(held=None), []
    function = decorate(lambda c: step(box, make, c))
    for c in (0, 2, 0, 1, 0):
        box.held = before = make(tf.constant(2))
        with contextlib.suppress(tf.errors.InvalidArgumentError):
            function(tf.constant(c))
        events.append((box.held is before, plain(box.held)))
    return events, function


@pytest.mark.parametrize(
    "step", [in_a_branch, in_a_loop, in_nested_statements, in_a_decorated_callee, before_a_failure, in_a_try]
)
@pytest.mark.parametrize("make", [lambda x: [x, x], lambda x: Pair({"a": x}, [x])], ids=["list", "nested"])
def test_only_a_call_that_rebinds_a_place_replaces_its_object(step, make):
    events, function = history(step, make, tf.function)
    assert events == history(step, make, lambda function: function)[0]
    assert len(function.traces()) == 1


def test_a_kept_list_still_holds_python_numbers():
    box = types.SimpleNamespace(held=(before := [1, 2, 3]))

    @tf.function
    def function(c):
        if c > 0:
            box.held = [c, c]
        return sum(box.held)

    assert int(function(tf.constant(0))) == 6
    assert box.held is before
    assert list(map(type, before)) == [int] * 3
    assert int(function(tf.constant(4))) == 8
    assert (before, plain(box.held)) == ([1, 2, 3], [4, 4])


@pytest.mark.parametrize("joins_again", [False, True])
def test_a_later_change_to_the_joined_object_is_not_lost(joins_again):
    def step(box, make, c):
        in_a_branch(box, make, c)
        if joins_again and c > 1:
            box.held = [box.held[0]]
        box.held[0].append(c)

    def contents(decorate):
        return [held for _, held in history(step, lambda x: [[x]], decorate)[0]]

    assert contents(tf.function) == contents(lambda function: function)


def test_two_names_for_the_joined_object_stay_one():
    box = types.SimpleNamespace(held=[tf.constant(1)], others=None)

    @tf.function
    def function(c):
        in_a_branch(box, lambda x: [x], c)
        box.others = [box.held]

    function(tf.constant(0))
    assert box.others[0] is box.held


def test_showing_the_copy_to_a_py_function_leaves_the_object_in_place():
    box, seen = types.SimpleNamespace(held=(before := [tf.constant(1)])), []

    @tf.function
    def function(c):
        in_a_branch(box, lambda x: [x], c)
        tf.py_function(lambda: seen.append(plain(box.held)), [], [])

    function(tf.constant(0))
    assert box.held is before
    function(tf.constant(3))
    assert seen == [[1], [3]]


class Tally:
    def __init__(self, x):
        self.items = [x]


def items_of(held):
    return held.items if isinstance(held, Tally) else held.second if isinstance(held, Pair) else held


def changes_it(box, c):
    items_of(box.held).append(c)


def changes_and_replaces_it(box, c):
    changes_it(box, c)
    box.held = None


def changes_it_in_a_decorated_callee(box, c):
    tf.function(changes_it)(box, c)


def changes_it_and_fails(box, c):
    changes_it(box, c)
    TABLE[c + 3]
    items_of(box.held).pop()


def stores_it(box, c):
    box.other = box.held


def stores_a_part_in_a_branch(box, c):
    box.other = items_of(box.held) if c < 2 else [c]


def returns_it(box, c):
    changes_it(box, c)
    return box.held


def aftermath(step, then, make, decorate):
    """After each call, which names the old object has, and what is in it and in the place."""
    box, events = types.SimpleNamespace(), []

    @decorate
    def function(c):
        step(box, make, c)
        return then(box, c)

    for c in (0, 2, 0, 1):
        box.held, box.other, result = (before := make(tf.constant(7))), None, None
        with contextlib.suppress(tf.errors.InvalidArgumentError):
            result = function(tf.constant(c))
        names = [each is before or each is items_of(before) for each in (box.held, box.other, result)]
        events.append((names, plain(items_of(before)), plain(items_of(box.held))))
    return events, function


@pytest.mark.parametrize(
    ("step", "then"),
    [
        *((step, changes_it) for step in (in_a_branch, in_a_loop, in_a_decorated_callee)),
        (in_a_branch, changes_it_and_fails),
        *((in_a_branch, then) for then in (changes_and_replaces_it, changes_it_in_a_decorated_callee, returns_it)),
        *((in_a_loop, then) for then in (stores_it, stores_a_part_in_a_branch)),
    ],
)
@pytest.mark.parametrize("make", [lambda x: [x], lambda x: Pair(x, [x]), Tally], ids=["list", "dataclass", "object"])
def test_what_a_call_does_next_is_done_to_the_kept_object(step, then, make):
    events, function = aftermath(step, then, make, tf.function)
    assert events == aftermath(step, then, make, lambda function: function)[0]
    assert len(function.traces()) == 1


@pytest.mark.parametrize("read", [len, sum, lambda items: tf.reduce_sum(tf.stack(items)), lambda items: items[-1]])
def test_a_buffer_that_a_loop_resets_and_fills(read):
    def run(decorate):
        box, events = types.SimpleNamespace(), []

        @decorate
        def function(end):
            for i in tf.range(4):
                if i == end:
                    box.buffer = []
                box.buffer.append(i)
            return read(box.buffer)

        for end in (9, 2, 0):
            box.buffer = before = [tf.constant(7)]
            events.append((int(function(tf.constant(end))), box.buffer is before, plain(before), plain(box.buffer)))
        return events

    assert run(tf.function) == run(lambda function: function)


def test_a_list_is_kept_though_the_one_that_may_replace_it_holds_an_older_object():
    box = types.SimpleNamespace(held=(before := []), first={"n": tf.constant(5)})

    @tf.function
    def function(c):
        if c > 0:
            box.held = [{"n": i} for i in tf.range(c)]
        box.held.append(box.first)

    function(tf.constant(0))
    assert box.held is before
    assert plain(before) == [{"n": 5}]
    function(tf.constant(1))
    assert plain(box.held) == [{"n": 0}, {"n": 5}]
