"""State that passes through arguments, and between decorated functions."""

import dataclasses
import functools
import logging

import pytest
from scenarios import ONE, Box, after_each, scenario, setter

import autograph as tf


@scenario
def test_arguments_changed_by_the_function(decorate):
    @dataclasses.dataclass
    class State:
        x: object
        log: list

    @decorate
    def f(state, table, items):
        state.x += 1
        state.log = [state.x]
        table["new"] = table.pop("old", state.x) * 2
        items[0], items[1] = items[1], items[0]

    state, table, items = State(ONE, []), {"old": ONE}, [ONE, ONE * 2]
    for _ in range(4):
        f(state, table, items)
        yield state.x, state.log, table, items


@scenario
def test_argument_appended_to(decorate):
    @decorate
    def f(x, history, spare=[]):  # noqa: B006
        history.append(x)
        spare.append(x)
        return len(spare)

    first, second = [], ["start"]
    for step in range(3):
        yield f(ONE * step, first), f(ONE, second), first, second


@scenario
def test_argument_is_also_captured(decorate):
    shared, other = [ONE], [ONE]

    @decorate
    def f(items):
        shared[0] = shared[0] + 1
        return items[0]

    for items in (other, shared, shared, other, shared):
        yield f(items), shared


@scenario
def test_one_list_passed_twice(decorate):
    @decorate
    def f(target, source):
        target.append(ONE)
        return len(source)

    a, b = [], []
    for arguments in ((a, b), (a, a), (b, b), (a, b)):
        yield f(*arguments), len(a), len(b)


@scenario
def test_identity_of_arguments(decorate):
    f = decorate(lambda a, b: a[0] if a is b else -a[0])
    a, b = [ONE], [ONE]
    yield f(a, b), f(a, b), f(a, a), f(a, a), f(a, b)


@scenario
def test_argument_compared_with_a_default(decorate):
    default = {"k": 1.0}

    @decorate
    def f(x, options=default):
        return x if options is default else -x

    yield f(ONE, {"k": 1.0}), f(ONE, {"k": 1.0}), f(ONE), f(ONE), f(ONE, {"k": 1.0})


@scenario
def test_objects_as_keys_of_an_argument(decorate):
    key = Box(k=1.0)
    f = decorate(lambda table: sum(each.k * x for each, x in table.items()))
    yield from after_each(lambda: f({key: ONE}), *setter(key, "k", 2.0))


@scenario
def test_argument_kept(decorate):
    box = Box()

    @decorate
    def f(items):
        box.items = items

    for _ in range(3):
        f(items := [ONE])
        yield box.items is items


@scenario
def test_order_of_dicts_and_keywords(decorate):
    def loops(table):
        return tf.stack([table[key] for key in table])

    functions = [loops, lambda table: tf.stack([*table.values()]), lambda table: table, lambda table: {**table}]
    for f in map(decorate, functions):
        for table in ({"a": ONE, "b": ONE * 2}, {"b": ONE * 2, "a": ONE}):
            yield f(table), f(table)
    f = decorate(lambda **table: tf.stack(list(table.values())))
    yield f(a=ONE, b=ONE * 2), f(a=ONE, b=ONE * 2), f(b=ONE * 2, a=ONE)


@scenario
def test_methods_as_arguments(decorate):
    class Scale:
        k = 1.0

        def apply(self, x):
            return x * self.k

    scale, log = Scale(), []

    @decorate
    def f(x, transform, report):
        report(transform(x))

    yield from after_each(lambda: (f(ONE, scale.apply, log.append), log[:]), *setter(scale, "k", 2.0))


@scenario
def test_objects_that_reuse_an_address(decorate):
    f = decorate(lambda x, box: x * box.k)
    yield [f(ONE, Box(k=float(k))) for k in range(8)]


@scenario
def test_inner_function_already_traced(decorate):
    box = Box(k=1.0, w=2.0, t=tf.constant(2), log=[])

    @decorate
    def inner(x):
        box.log.append(x)
        return x * box.k * getattr(box, "W".lower()) * int(box.t.numpy())

    outer = decorate(lambda x: inner(x) + inner(x + 1))
    yield inner(ONE)
    changes = [*setter(box, "k", 3.0), *setter(box, "w", 5.0), *setter(box, "t", tf.constant(7))]
    yield from after_each(lambda: (inner(ONE), outer(ONE), box.log[:]), *changes)


@scenario
def test_inner_function_writes_in_a_tensor_loop(decorate):
    box = Box(total=ONE, calls=0, log=[])

    @decorate
    def inner(x):
        box.total += x
        box.calls += 1
        box.log.append(box.total)

    @decorate
    def outer(n):
        for i in tf.range(n):
            inner(tf.cast(i, tf.float32))

    for n in (2, 0, 3, 1):
        inner(ONE)
        outer(tf.constant(n))
        yield vars(box)


@scenario
def test_inner_function_closes_over_the_outer_trace(decorate):
    @decorate
    def outer(x):
        y, calls = x * 2, 0

        @decorate
        def inner(z):
            nonlocal y, calls
            y, calls = y + z, calls + 1
            return y * x

        return inner(x), inner(x), y, calls

    yield outer(ONE), outer(ONE * 3)


@scenario
def test_inner_function_raises_after_a_write(decorate):
    box = Box(tries=0)

    @decorate
    def inner(x):
        box.tries += 1
        raise KeyError

    @decorate
    def outer(x):
        try:
            return inner(x)
        except KeyError:
            return x * box.tries

    yield [outer(ONE) for _ in range(4)]


@scenario
def test_decorated_method_as_an_argument_or_an_attribute(decorate):
    class Scale:
        def __init__(self):
            self.k = 1.0

        @decorate
        def apply(self, x):
            return x * self.k

        @decorate
        @classmethod
        def shift(cls, x):
            return x + cls.offset

    Scale.offset, scale = 1.0, Scale()
    box = Box(transform=scale.apply)
    f, g = decorate(lambda transform, x: transform(x)), decorate(lambda x: box.transform(x))
    changes = [*setter(scale, "k", 2.0), *setter(Scale, "offset", 3.0), *setter(box, "transform", Scale().apply)]
    yield from after_each(lambda: (f(scale.apply, ONE), f(Scale.shift, ONE), g(ONE)), *changes)
    assert decorate is not tf.function or f.experimental_get_tracing_count() == 4


@scenario
def test_py_function_sees_the_writes_before_it(decorate):
    box, log = Box(step=0, mode="idle", last=ONE), []

    def report(x):
        log.append((box.step, box.mode, box.last + x))

    inner = decorate(lambda x: tf.py_function(report, [x], []))

    @decorate
    def f(x, n):
        box.step += 1
        box.mode = "busy"
        inner(x)
        box.mode = "idle"
        for _ in tf.range(n):
            box.last += x
            tf.py_function(report, [x], [])

    for n in (2, 0, 1, 2):
        inner(ONE)
        f(ONE, tf.constant(n))
        yield log, vars(box)


def test_place_that_a_py_function_changes_as_well_is_refused():
    box = Box(count=0)

    def bump():
        box.count += 1

    @tf.function
    def f():
        bump()
        tf.py_function(bump, [], [])

    with pytest.raises(tf.errors.MutationError, match=r"`box\.count` is changed by Python code"):
        f()


@scenario
def test_a_loggers_level_changes(decorate):
    logger = logging.getLogger("state_across_calls")
    f = decorate(lambda x: x * logger.getEffectiveLevel() if logger.isEnabledFor(logging.INFO) else -x)
    for level in (logging.DEBUG, logging.ERROR, logging.INFO, logging.DEBUG):
        logger.setLevel(level)
        yield f(ONE), f(ONE)


@scenario
def test_a_generic_function_gains_a_case(decorate):
    @functools.singledispatch
    def size(value):
        return 1

    f = decorate(lambda x: x * size("abc"))
    yield f(ONE), f(ONE)
    size.register(str, len)
    yield f(ONE)
