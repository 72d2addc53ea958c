"""Python's state between calls. Each scenario runs undecorated and decorated, and must observe the same."""

import argparse
import collections
import configparser
import contextvars
import copy
import dataclasses
import enum
import functools
import itertools
import operator
import os
import queue
import random
import sys
import threading
import types
import weakref

import numpy as np
import pytest

import autograph as tf

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ONE = tf.constant(1.0)
SCENARIOS = []


def scenario(function):
    """A generator of observations. It is given the decorator to use."""
    SCENARIOS.append(function)
    return function


def plain(value):
    if tf.is_tensor(value) or isinstance(value, (np.ndarray, np.generic)):
        return plain(np.asarray(value).tolist())
    if isinstance(value, dict):
        return [(key, plain(item)) for key, item in value.items()]
    if isinstance(value, (list, tuple, collections.deque)):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return round(value, 4)
    return value.decode() if isinstance(value, bytes) else copy.copy(value)


class Box:
    def __init__(self, **fields):
        vars(self).update(fields)


def after_each(call, *changes):
    """Call twice, so that the quick path is taken too, at first and after each change."""
    for change in (lambda: None, *changes):
        change()
        yield call(), call()


def setter(holder, name, *values):
    return [functools.partial(setattr, holder, name, value) for value in values]


# What is read.


@scenario
def equal_numbers_of_other_types(decorate):
    box = Box(k=1)
    f = decorate(lambda x: x * 2 if box.k is True else x * 3 if type(box.k) is int else 1 / (x * box.k))
    yield from after_each(lambda: f(ONE), *setter(box, "k", True, 1.0, 0.0, -0.0))


@scenario
def class_attribute_changed_then_shadowed(decorate):
    class Base:
        k = 1.0

    class Child(Base):
        pass

    child = Child()
    f = decorate(lambda x: x * child.k)
    changes = [*setter(Base, "k", 2.0), *setter(Child, "k", 3.0), *setter(child, "k", 4.0), lambda: delattr(child, "k")]
    yield from after_each(lambda: f(ONE), *changes)


@scenario
def method_replaced(decorate):
    class Layer:
        def apply(self, x):
            return x + 1

    layer = Layer()
    f = decorate(lambda x: layer.apply(x))
    changes = [*setter(Layer, "apply", lambda self, x: x + 2), *setter(layer, "apply", lambda x: x + 3)]
    yield from after_each(lambda: f(ONE), *changes)


@scenario
def class_of_an_object_replaced(decorate):
    class Slow:
        k = 1.0

    class Fast:
        k = 2.0

    thing = Slow()
    f = decorate(lambda x: x * thing.k)
    yield from after_each(lambda: f(ONE), *setter(thing, "__class__", Fast))


@scenario
def code_replaced_as_a_reloader_does(decorate):
    def helper(x):
        return x + 1

    def newer(x):
        return x + 2

    f = decorate(lambda x: helper(x))
    yield from after_each(lambda: f(ONE), *setter(helper, "__code__", newer.__code__))


@scenario
def properties_operators_and_getattr(decorate):
    class Scale:
        a = b = c = 1.0

        @property
        def size(self):
            return self.a

        def __mul__(self, x):
            return x * self.b

        def __getattr__(self, name):
            if name != "other":
                raise AttributeError(name)
            return self.c

    scale = Scale()
    f = decorate(lambda x: scale * x + scale.size + scale.other)
    yield from after_each(lambda: f(ONE), *setter(scale, "a", 2.0), *setter(scale, "b", 5.0), *setter(scale, "c", 9.0))


@scenario
def attributes_named_by_strings(decorate):
    box = Box(w0=1.0, w1=2.0, z=1.0)
    pick = operator.attrgetter("z")

    @decorate
    def f(x):
        return x * sum(getattr(box, f"w{i}") for i in range(2)) + getattr(box, "extra", 0.0) + pick(box)

    yield from after_each(lambda: f(ONE), *setter(box, "w1", 7.0), *setter(box, "extra", 1.0), *setter(box, "z", 4.0))


@scenario
def every_attribute(decorate):
    @dataclasses.dataclass
    class Settings:
        a: float

    first, second, third = Box(a=1.0), Box(a=1.0), Settings(1.0)
    functions = [
        decorate(lambda x: x * sum(vars(first).values())),
        decorate(lambda x: x * sum(second.__dict__.values())),
        decorate(lambda x: x * sum(dataclasses.asdict(third).values())),
    ]
    for f, holder in zip(functions, (first, second, third)):
        yield from after_each(lambda: f(ONE), *setter(holder, "a", 2.0), *setter(holder, "b", 4.0))


@scenario
def slots_namespaces_and_modules(decorate):
    class Slotted:
        __slots__ = ("k",)

    module = types.ModuleType("settings_under_test")
    for holder in (Slotted(), types.SimpleNamespace(), argparse.Namespace(), module, lambda: None):
        holder.k = 1.0
        f = decorate(lambda x: x * holder.k)
        yield from after_each(lambda: f(ONE), *setter(holder, "k", 2.0))


@scenario
def attribute_added_to_a_function(decorate):
    def helper():
        pass

    f = decorate(lambda x: x * getattr(helper, "k", 1.0))
    yield from after_each(lambda: f(ONE), *setter(helper, "k", 2.0))


@scenario
def module_imported_inside(decorate):
    module = sys.modules["imported_under_test"] = types.ModuleType("imported_under_test")
    module.k = 1.0

    @decorate
    def f(x):
        from imported_under_test import k

        return x * k

    yield from after_each(lambda: f(ONE), *setter(module, "k", 2.0))
    del sys.modules["imported_under_test"]


@scenario
def environment_variable(decorate):
    f = decorate(lambda x: x * float(os.environ.get("SCALE_UNDER_TEST", "1")))
    yield from after_each(lambda: f(ONE), lambda: os.environ.update(SCALE_UNDER_TEST="3"))
    del os.environ["SCALE_UNDER_TEST"]


@scenario
def containers_changed_in_place(decorate):
    table, members, window, rows = {"a": 1.0}, {1}, collections.deque([1.0]), ([1.0], {"k": [2.0]})

    @decorate
    def f(x):
        return x * table.get("b", 0.0), x * len(members), x * window[-1], x * rows[0][0] * rows[1]["k"][-1]

    changes = [
        lambda: table.update(b=2.0),
        lambda: members.add(2),
        lambda: window.append(3.0),
        lambda: rows[0].insert(0, 4.0),
        lambda: rows[1]["k"].append(5.0),
    ]
    yield from after_each(lambda: f(ONE), *changes)


@scenario
def order_of_a_captured_dict(decorate):
    table = {"a": 1.0, "b": 2.0}
    f = decorate(lambda x: x * tf.constant(list(table.values())))
    yield from after_each(lambda: f(ONE), lambda: table.update(a=table.pop("a")))


@scenario
def large_tables(decorate):
    words, numbers = {str(i): i for i in range(500)}, list(range(500))
    f = decorate(lambda x, word: x * words[word] * numbers[77])
    yield from after_each(lambda: f(ONE, "7"), lambda: words.update({"7": 9}), lambda: numbers.reverse())


@scenario
def arrays_changed_in_place(decorate):
    small, large = np.ones(3, np.float32), np.ones(100_003, np.float32)
    view = small[::2]
    view.flags.writeable = False
    for array, base in ((small, small), (large, large), (view, small)):
        f = decorate(lambda x: tf.reduce_sum(x * array))
        yield from after_each(lambda: f(ONE), lambda: base.__setitem__(2, base[2] + 1))


@scenario
def tensors_whose_values_are_used(decorate):
    box = Box(size=tf.constant(2), rate=tf.constant(0.5), flag=tf.constant(True))

    @decorate
    def f(x):
        return tf.fill([box.size], x) * box.rate.numpy(), x if box.flag else -x, [1.0, 2.0, 3.0, 4.0][box.size]

    changes = [
        *setter(box, "size", tf.constant(3), tf.constant(1)),
        *setter(box, "rate", tf.constant(2.0), tf.constant(3.0)),
        *setter(box, "flag", tf.constant(False), tf.constant(True)),
    ]
    yield from after_each(lambda: f(ONE), *changes)


@scenario
def one_tensor_in_two_places_then_two(decorate):
    box = Box(a=ONE, b=ONE)
    f = decorate(lambda x: x + box.a + 10 * box.b)
    yield from after_each(lambda: f(ONE), *setter(box, "b", ONE * 2), *setter(box, "a", tf.ones([2])))


@scenario
def identity_of_containers(decorate):
    box = Box(a=[1], b=[1])
    f = decorate(lambda x: x if box.a is box.b else -x)
    yield from after_each(lambda: f(ONE), *setter(box, "b", box.a, [1]))


@scenario
def variable_replaced(decorate):
    box = Box(v=tf.Variable(1.0))
    f = decorate(lambda x: x * box.v)
    yield from after_each(lambda: f(ONE), *setter(box, "v", tf.Variable(2.0), 3.0))


@scenario
def module_gains_variables(decorate):
    model = tf.Module()
    model.layers, model.first, model.later = [], tf.Variable(1.0), 0
    f = decorate(lambda x: x * tf.add_n(model.trainable_variables))
    changes = [
        *setter(model, "second", tf.Variable(2.0)),
        lambda: model.layers.append(tf.Module()),
        lambda: setattr(model.layers[0], "w", tf.Variable(4.0)),
        *setter(model, "later", tf.Variable(8.0)),
    ]
    yield from after_each(lambda: f(ONE), *changes)


@scenario
def behind_partials_defaults_and_caches(decorate):
    first, second, third = Box(k=1.0), Box(k=1.0), Box(k=1.0)

    def scale(x, box=second):
        return x * box.k

    @functools.singledispatch
    def dispatched(x):
        return x * third.k

    partial = functools.partial(scale, box=first)
    f = decorate(lambda x: (partial(x), scale(x), dispatched(x)))
    yield from after_each(lambda: f(ONE), *(setter(box, "k", 2.0)[0] for box in (first, second, third)))


@scenario
def callbacks_of_our_own_functions(decorate):
    box = Box(k=1.0)

    def scale(x):
        return x * box.k

    f = decorate(lambda x: tf.map_fn(scale, tf.stack([x, x])))
    yield from after_each(lambda: f(ONE), *setter(box, "k", 2.0))


@scenario
def objects_of_libraries(decorate):
    local, target, variable = threading.local(), Box(k=1.0, calls=0), contextvars.ContextVar("k", default=1.0)
    local.k, weak = 1.0, weakref.ref(target)

    def through_a_weak_reference(x):
        weak().calls += 1
        return x * weak().k

    functions = [*map(decorate, [lambda x: x * local.k, through_a_weak_reference, lambda x: x * variable.get()])]
    changes = [*setter(local, "k", 2.0), *setter(target, "k", 3.0), lambda: variable.set(4.0)]
    yield from after_each(lambda: ([f(ONE) for f in functions], target.calls), *changes)


@scenario
def function_that_first_runs_after_a_retrace(decorate):
    box = Box(mode=0, a=1.0, b=1.0)
    inner = decorate(lambda x: x * box.b)

    def scaled(x):
        return inner(x) * box.a

    f = decorate(lambda x: scaled(x) if box.mode == "on" else x)
    yield inner(ONE)
    changes = [*setter(box, "mode", "off", "on"), *setter(box, "a", 2.0), *setter(box, "b", 3.0)]
    yield from after_each(lambda: f(ONE), *changes)


@scenario
def enum_members(decorate):
    class Mode(enum.Enum):
        SLOW, FAST = 1.0, 2.0

    box = Box(mode=Mode.SLOW)
    f = decorate(lambda x, mode: x * mode.value + box.mode.value)
    for mode in Mode:
        yield from after_each(lambda: f(ONE, mode), *setter(box, "mode", Mode.FAST, Mode.SLOW))


@scenario
def dataset_and_tensor_array_replaced(decorate):
    def make(*values):
        return tf.data.Dataset.from_tensor_slices(list(values)), tf.TensorArray(tf.float32, 1).write(0, values[0])

    box = Box(both=make(1.0, 2.0))

    @decorate
    def f(x):
        for item in box.both[0]:
            x += item
        return x + box.both[1].read(0)

    yield from after_each(lambda: f(ONE), *setter(box, "both", make(3.0, 4.0), make(5.0), make(6.0, 7.0, 8.0)))


@scenario
def tensor_shared_with_a_dataset(decorate):
    box = Box(values=tf.constant([1.0, 2.0]))
    box.data = tf.data.Dataset.from_tensor_slices(box.values)
    f = decorate(lambda x: box.data.reduce(x, lambda total, item: total + item) * box.values)
    yield from after_each(lambda: f(ONE), *setter(box, "values", tf.constant([5.0, 6.0])))


# What is written.


@scenario
def value_that_was_already_there(decorate):
    box = Box(ready=True, k=ONE)

    @decorate
    def f(x):
        box.ready, box.k = True, ONE
        return x

    for _ in range(3):
        yield f(ONE), box.ready, box.k
        box.ready, box.k = False, ONE * 2


@scenario
def store_under_a_tensor_condition(decorate):
    box = Box(best=0.0, found=False, label="none")

    @decorate
    def f(x):
        if x > 0:
            box.best, box.found, box.label = 5.0, True, "some"

    for x, reset in itertools.product((-1.0, 1.0, -1.0), (None, 2.0)):
        if reset:
            box.best, box.found, box.label = reset, False, "reset"
        f(tf.constant(x))
        yield box.best, box.found, box.label


@scenario
def keys_that_a_tensor_decides(decorate):
    box = Box()

    @decorate
    def f(x):
        table, made = {"x": x}, Box()
        if x > 0:
            table["positive"] = made.positive = box.positive = x
        box.table, box.made = dict(table), made
        return table

    for x in (-1.0, 1.0, -1.0):
        yield f(tf.constant(x)), box.table, vars(box.made), hasattr(box, "positive")


@scenario
def attributes_made_and_deleted(decorate):
    box = Box()

    @decorate
    def f(x):
        if hasattr(box, "last"):
            del box.last
        else:
            box.last = x

    for step in range(5):
        f(ONE * step)
        yield vars(box)


@scenario
def counters_of_every_kind(decorate):
    total, counts, table, box = 0, [0, 0.5], collections.Counter(), Box(n=0, rate=1.0, pair=(0, 0))

    @decorate
    def f(x):
        nonlocal total
        total += 2
        counts[0] += 1
        table["calls"] += 1
        box.n = box.n + 1
        box.rate *= 0.5
        box.before, box.pair = box.pair, (box.pair[0] + 1, box.n)
        return x * total if box.n % 3 == 0 else x * counts[0] * box.rate

    for _ in range(9):
        yield f(ONE), total, counts, table, vars(box), type(box.n).__name__, type(box.rate).__name__


@scenario
def counter_whose_value_python_needs(decorate):
    box, names = Box(i=0, calls=0, text=""), {0: "a", 1: "bb", 2: "ccc"}

    @decorate
    def f(x):
        box.i = (box.i + 1) % 3
        box.calls += 1
        return x * len(names[box.i]) + box.calls

    for _ in range(9):
        yield f(ONE), box.i, box.calls


@scenario
def counter_put_into_text(decorate):
    box = Box(n=0)

    @decorate
    def f(x):
        box.n += 1
        box.a, box.b, box.c, box.d = f"{box.n:03}", "%s!" % box.n, "{}?".format(box.n), str(box.n)  # noqa: UP031, UP032
        return x

    for _ in range(5):
        f(ONE)
        yield vars(box)


@scenario
def counter_that_outgrows_64_bits(decorate):
    box = Box(n=1)

    @decorate
    def f(x):
        box.n *= 1_000_003
        return x + box.n % 7

    for _ in range(7):
        yield f(ONE), box.n


@scenario
def counter_that_decides_an_outside_effect(decorate):
    box, outbox = Box(n=0), queue.SimpleQueue()

    @decorate
    def f(x):
        box.n += 1
        if box.n % 4 == 0:
            outbox.put("tick")
        return x

    for _ in range(9):
        f(ONE)
        yield outbox.qsize()


@scenario
def counter_used_under_a_handler_for_everything(decorate):
    box, numbers = Box(n=0), iter(range(20))

    @decorate
    def f(x):
        box.n += 1
        try:
            return x * next(numbers) if box.n > 1 else x
        except BaseException:
            return -x

    yield [f(ONE) for _ in range(4)]


@scenario
def lists_appended_to(decorate):
    box = Box(all=[], large=[0.0], steps=[7], log=collections.defaultdict(list), last=collections.deque(maxlen=2))

    @decorate
    def f(x, n):
        box.all.append((x, "tag"))
        box.log["x"].append(x)
        box.last.append(x)
        if x > 1:
            box.large.append(x)
        for i in tf.range(n):
            box.steps.append(i)

    for step in range(6):
        f(ONE * step, tf.constant(step % 3))
        yield vars(box)
        if step == 3:
            box.all.clear()
            box.large = [9.0]


@scenario
def list_appended_to_and_read(decorate):
    history = []
    alias = Box(same=history)

    @decorate
    def f(x):
        history.append(x)
        return tf.add_n(alias.same)

    for step in range(4):
        yield f(ONE * step)


@scenario
def sliding_window(decorate):
    window = [ONE * 0, ONE * 0]

    @decorate
    def f(x):
        window.append(x)
        return window.pop(0)

    for step in range(5):
        yield f(ONE * step), window


@scenario
def state_rebuilt_by_each_call(decorate):
    Pair = collections.namedtuple("Pair", "h c")
    box = Box(pair=Pair(ONE, ONE), table={"m": ONE}, thing=Box(v=ONE))

    @decorate
    def f(x):
        box.pair = Pair(box.pair.c + x, box.pair.h)
        box.table = {"m": box.table["m"] * 2}
        box.thing = Box(v=box.thing.v + x)

    kept = []
    for step in range(5):
        f(ONE * step)
        kept.append((box.table, box.thing))
        yield box.pair, [(table, thing.v) for table, thing in kept]


@scenario
def buffers_swapped(decorate):
    front, back = [ONE], [ONE * 2]
    box = Box(front=front, back=back)

    @decorate
    def f(x):
        box.front, box.back = box.back, box.front
        box.front[0] = box.back[0] + x

    for step in range(5):
        f(ONE * step)
        yield front, back, box.front is front


@scenario
def new_objects_are_never_shared(decorate):
    box = Box()

    @decorate
    def f(x):
        count = 0

        def tick():
            nonlocal count
            count += 1
            return x * count

        box.seen, box.array, box.items, box.stream = set(), np.zeros(2), [], iter("ab")
        box.again, box.tick = box.items, tick
        box.made = Box(x=x)
        return box.made

    for step in range(3):
        made = f(ONE * step)
        yield len(box.seen), box.array, box.items, box.again is box.items, next(box.stream), box.tick(), box.tick()
        yield made is box.made, made.x
        box.seen.add(1), box.items.append(1), box.array.fill(1)


@scenario
def sets_and_arrays_written(decorate):
    seen, small, large = set(), np.zeros(2), np.zeros(50_001)

    @decorate
    def f(x):
        seen.add(len(seen))
        small[0] += 1
        large[7] += 1
        return x

    for _ in range(3):
        f(ONE)
        yield seen, small, large[7]


@scenario
def dict_reordered(decorate):
    recent = collections.OrderedDict(a=1.0, b=2.0, c=3.0)

    @decorate
    def f(x):
        recent.move_to_end(next(iter(recent)))
        return x

    for _ in range(4):
        f(ONE)
        yield recent


@scenario
def cached_property_of_a_tensor(decorate):
    class Table:
        @functools.cached_property
        def values(self):
            return tf.range(3.0) * 2

    table = Table()
    f = decorate(lambda x: x * table.values)
    yield f(ONE), f(ONE), table.values


@scenario
def two_functions_share_state(decorate):
    box = Box(total=ONE, n=0)

    @decorate
    def add(x):
        box.total += x
        box.n += 1

    @decorate
    def twice(x):
        add(x)
        add(box.total)
        return box.total * box.n

    for step in range(5):
        yield add(ONE), twice(ONE * step), box.total, box.n


# Arguments.


@scenario
def arguments_changed_by_the_function(decorate):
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
def argument_appended_to(decorate):
    @decorate
    def f(x, history, spare=[]):  # noqa: B006
        history.append(x)
        spare.append(x)
        return len(spare)

    first, second = [], ["start"]
    for step in range(3):
        yield f(ONE * step, first), f(ONE, second), first, second


@scenario
def argument_is_also_captured(decorate):
    shared, other = [ONE], [ONE]

    @decorate
    def f(items):
        shared[0] = shared[0] + 1
        return items[0]

    for items in (other, shared, shared, other, shared):
        yield f(items), shared


@scenario
def one_list_passed_twice(decorate):
    @decorate
    def f(target, source):
        target.append(ONE)
        return len(source)

    a, b = [], []
    for arguments in ((a, b), (a, a), (b, b), (a, b)):
        yield f(*arguments), len(a), len(b)


@scenario
def identity_of_arguments(decorate):
    f = decorate(lambda a, b: a[0] if a is b else -a[0])
    a, b = [ONE], [ONE]
    yield f(a, b), f(a, b), f(a, a), f(a, a), f(a, b)


@scenario
def argument_compared_with_a_default(decorate):
    default = {"k": 1.0}

    @decorate
    def f(x, options=default):
        return x if options is default else -x

    yield f(ONE, {"k": 1.0}), f(ONE, {"k": 1.0}), f(ONE), f(ONE), f(ONE, {"k": 1.0})


@scenario
def objects_as_keys_of_an_argument(decorate):
    key = Box(k=1.0)
    f = decorate(lambda table: sum(each.k * x for each, x in table.items()))
    yield from after_each(lambda: f({key: ONE}), *setter(key, "k", 2.0))


@scenario
def argument_kept(decorate):
    box = Box()

    @decorate
    def f(items):
        box.items = items

    for _ in range(3):
        f(items := [ONE])
        yield box.items is items


@scenario
def order_of_dicts_and_keywords(decorate):
    def loops(table):
        return tf.stack([table[key] for key in table])

    functions = [loops, lambda table: tf.stack([*table.values()]), lambda table: table, lambda table: {**table}]
    for f in map(decorate, functions):
        for table in ({"a": ONE, "b": ONE * 2}, {"b": ONE * 2, "a": ONE}):
            yield f(table), f(table)
    f = decorate(lambda **table: tf.stack(list(table.values())))
    yield f(a=ONE, b=ONE * 2), f(a=ONE, b=ONE * 2), f(b=ONE * 2, a=ONE)


@scenario
def methods_as_arguments(decorate):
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
def objects_that_reuse_an_address(decorate):
    f = decorate(lambda x, box: x * box.k)
    yield [f(ONE, Box(k=float(k))) for k in range(8)]


# Nested functions.


@scenario
def inner_function_already_traced(decorate):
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
def inner_function_writes_in_a_tensor_loop(decorate):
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
def inner_function_closes_over_the_outer_trace(decorate):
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
def inner_function_raises_after_a_write(decorate):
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


# What no graph can repeat.


@scenario
def random_numbers(decorate):
    random.seed(1), np.random.seed(1)
    own, generator, draw = random.Random(2), np.random.default_rng(3), np.random.default_rng(4).random
    sources = [
        lambda: random.gauss(0, 1),
        lambda: np.random.rand(),
        lambda: own.random(),
        lambda: generator.normal(),
        lambda: draw(),
        lambda: np.random.default_rng(5).random(),
        lambda: sum(map(random.uniform, [0], [1])),
    ]
    for source in sources:
        f = decorate(lambda x: x * source())
        yield [f(ONE) for _ in range(3)]


@scenario
def random_numbers_without_conversion(decorate):
    random.seed(1), np.random.seed(1)
    decorate = functools.partial(tf.function, autograph=False) if decorate is tf.function else decorate
    generator, numbers = np.random.default_rng(3), itertools.count()
    for f in map(
        decorate, [lambda x: x * random.random(), lambda x: x * generator.random(), lambda x: x * next(numbers)]
    ):
        yield [f(ONE) for _ in range(3)]


@scenario
def outside_iterators(decorate):
    def first(numbers):
        for number in numbers:
            return number

    def unpack(numbers):
        (number,) = itertools.islice(numbers, 1)
        return number

    for take in (next, first, unpack, lambda it: it.__next__(), lambda it: next(zip(it))[0], lambda it: 5 in it):
        for numbers in (itertools.cycle(range(9)), (n % 9 for n in range(99))):
            f = decorate(lambda x: x * take(numbers))
            yield [f(ONE) for _ in range(3)], next(numbers)


@scenario
def iterator_unpacked(decorate):
    numbers = iter([1.0, 2.0])
    f = decorate(lambda x: x * len([*numbers]))
    yield f(ONE), f(ONE)


@scenario
def files(decorate, tmp_path):
    path = tmp_path / "k.txt"
    path.write_text("1")

    def opened():
        with open(path) as file:
            return file.read()

    for read in (opened, path.read_text, lambda: np.loadtxt(path)):
        f = decorate(lambda x: x * float(read()))
        yield from after_each(lambda: f(ONE), lambda: path.write_text(path.read_text() + "0"))


# Variables that are created by a call.


@scenario
def first_call_takes_another_path(decorate):
    box, builds = Box(mean=None), tf.Variable(0)

    @decorate
    def f(x):
        builds.assign(builds * 2 + 1)
        if box.mean is None:
            box.mean, box.first = tf.Variable(x * tf.cast(builds, tf.float32)), x * 3
            builds.assign_add(10)
            return x
        return box.mean.assign_add(x) + box.first

    yield [f(ONE * step) for step in (2, 3, 4)], builds


@scenario
def variable_built_inside_tensor_loops(decorate):
    box, builds, rng = Box(w=None, built=False, names=[]), tf.Variable(0), np.random.default_rng(0)

    def layer(x):
        if not box.built:
            box.built = True
            box.names.append("w")
            box.w, box.first = tf.Variable(x * rng.normal()), x + 1
            builds.assign_add(1)
        return x + box.w + box.first

    @decorate
    def f(x, n):
        for _ in tf.range(n):
            for _ in tf.range(2):
                x = layer(x * 2)
        return x

    yield [f(ONE * 2, tf.constant(n)) for n in (2, 1)], builds, box.names, rng.normal()


@scenario
def variables_without_a_branch_around_them(decorate):
    class Layer:
        @functools.cached_property
        def w(self):
            return tf.Variable(2.0)

    for steps in (range, tf.range):
        layer, table = Layer(), collections.defaultdict(lambda: tf.Variable(0.0))

        @decorate
        def f(x):
            for _ in steps(2):
                x = table["sum"].assign_add(x * layer.w) + 0
            return x

        yield f(ONE), f(ONE), table["sum"]


@scenario
def variables_under_init_scope(decorate):
    box = Box(v=None)

    @decorate
    def f(x):
        for _ in tf.range(2):
            if box.v is None:
                with tf.init_scope():
                    box.v = tf.Variable(1.0)
            box.v.assign_add(x)
        return box.v + 0

    yield f(ONE), f(ONE)


@scenario
def variables_kept_in_an_argument(decorate):
    for steps in (range, tf.range):

        @decorate
        def f(x, slots):
            for _ in steps(2):
                if "m" not in slots:
                    slots["m"] = tf.Variable(x)
                slots["m"].assign_add(x)
            return slots["m"] + 0

        first, second = {}, {}
        yield f(ONE, first), f(ONE, first), f(ONE * 2, second), first, second


@scenario
def variables_rebuilt_after_a_reset(decorate):
    box = Box(v=None)
    inner = decorate(lambda x: (box.v if box.v is not None else build(x)).assign_add(x) + 0)

    def build(x):
        box.v = tf.Variable(x)
        return box.v

    outer = decorate(lambda x: inner(x * 2) + inner(x))
    for _ in range(3):
        yield outer(ONE), outer(ONE)
        box.v = None


@scenario
def random_initial_values(decorate):
    for steps in (range, tf.range):
        generator, layers = tf.random.Generator.from_seed(1), [Box(w=None), Box(w=None)]

        @decorate
        def f(x):
            for _ in steps(2):
                for layer in layers:
                    if layer.w is None:
                        layer.w = tf.Variable(generator.normal([2]))
                    x = x * layer.w
            return x

        yield f(ONE * [1, 1]), f(ONE * [1, 2]), generator.normal([2])


@scenario
def containers_whose_attributes_only_a_library_names(decorate):
    for box, key in [
        (collections.UserDict(k=1), "k"),
        (collections.ChainMap({"k": 1}), "k"),
        (collections.UserList([1]), 0),
    ]:
        f = decorate(lambda x: x * box[key])
        yield from after_each(functools.partial(f, ONE), functools.partial(operator.setitem, box, key, 5))


@scenario
def settings_in_a_config_parser(decorate):
    settings = configparser.ConfigParser()
    settings["model"] = {"k": "1"}
    f = decorate(lambda x: x * settings.getint("model", "k"))
    yield from after_each(lambda: f(ONE), lambda: settings.set("model", "k", "4"))


@scenario
def a_library_takes_the_second_of_a_pair_of_normals(decorate):
    unconverted = tf.autograph.experimental.do_not_convert(lambda: np.random.standard_normal())
    f = decorate(lambda x: x + unconverted())
    np.random.seed(1)
    np.random.standard_normal()
    yield [f(ONE) for _ in range(3)]


@scenario
def tensors_kept_by_functools_cache(decorate):
    @functools.cache
    def table(size):
        return tf.range(float(size)) * 2

    f = decorate(lambda x: x * table(3))
    yield f(ONE), f(ONE * [1, 2, 3]), table(3)


@pytest.mark.parametrize("run", SCENARIOS, ids=lambda run: run.__name__)
def test_decorating_changes_nothing(run, tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", os.environ.get("AUTOGRAPH_BACKEND", "interpreter"))
    extra = [tmp_path] * (run.__code__.co_argcount - 1)
    expected = [plain(observation) for observation in run(lambda function: function, *extra)]
    assert [plain(observation) for observation in run(tf.function, *extra)] == expected
