"""A call sees the changes to what the function reads."""

import argparse
import collections
import concurrent.futures
import contextvars
import dataclasses
import enum
import functools
import operator
import os
import sys
import threading
import types
import weakref

import numpy as np
from scenarios import ONE, Box, after_each, scenario, setter

import autograph as tf


@scenario
def test_equal_numbers_of_other_types(decorate):
    box = Box(k=1)
    f = decorate(lambda x: x * 2 if box.k is True else x * 3 if type(box.k) is int else 1 / (x * box.k))
    yield from after_each(lambda: f(ONE), *setter(box, "k", True, 1.0, 0.0, -0.0))


@scenario
def test_class_attribute_changed_then_shadowed(decorate):
    class Base:
        k = 1.0

    class Child(Base):
        pass

    child = Child()
    f = decorate(lambda x: x * child.k)
    changes = [*setter(Base, "k", 2.0), *setter(Child, "k", 3.0), *setter(child, "k", 4.0), lambda: delattr(child, "k")]
    yield from after_each(lambda: f(ONE), *changes)


@scenario
def test_method_replaced(decorate):
    class Layer:
        def apply(self, x):
            return x + 1

    layer = Layer()
    f = decorate(lambda x: layer.apply(x))
    changes = [*setter(Layer, "apply", lambda self, x: x + 2), *setter(layer, "apply", lambda x: x + 3)]
    yield from after_each(lambda: f(ONE), *changes)


@scenario
def test_class_of_an_object_replaced(decorate):
    class Slow:
        k = 1.0

    class Fast:
        k = 2.0

    thing = Slow()
    f = decorate(lambda x: x * thing.k)
    yield from after_each(lambda: f(ONE), *setter(thing, "__class__", Fast))


@scenario
def test_code_replaced_as_a_reloader_does(decorate):
    def helper(x):
        return x + 1

    def newer(x):
        return x + 2

    f = decorate(lambda x: helper(x))
    yield from after_each(lambda: f(ONE), *setter(helper, "__code__", newer.__code__))


@scenario
def test_properties_operators_and_getattr(decorate):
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
def test_attributes_named_by_strings(decorate):
    box = Box(w0=1.0, w1=2.0, z=1.0)
    pick = operator.attrgetter("z")

    @decorate
    def f(x):
        return x * sum(getattr(box, f"w{i}") for i in range(2)) + getattr(box, "extra", 0.0) + pick(box)

    yield from after_each(lambda: f(ONE), *setter(box, "w1", 7.0), *setter(box, "extra", 1.0), *setter(box, "z", 4.0))


@scenario
def test_every_attribute(decorate):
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
def test_slots_namespaces_and_modules(decorate):
    class Slotted:
        __slots__ = ("k",)

    module = types.ModuleType("settings_under_test")
    for holder in (Slotted(), types.SimpleNamespace(), argparse.Namespace(), module, lambda: None):
        holder.k = 1.0
        f = decorate(lambda x: x * holder.k)
        yield from after_each(lambda: f(ONE), *setter(holder, "k", 2.0))


@scenario
def test_attribute_added_to_a_function(decorate):
    def helper():
        pass

    f = decorate(lambda x: x * getattr(helper, "k", 1.0))
    yield from after_each(lambda: f(ONE), *setter(helper, "k", 2.0))


@scenario
def test_module_imported_inside(decorate):
    module = sys.modules["imported_under_test"] = types.ModuleType("imported_under_test")
    module.k = 1.0

    @decorate
    def f(x):
        from imported_under_test import k

        return x * k

    yield from after_each(lambda: f(ONE), *setter(module, "k", 2.0))
    del sys.modules["imported_under_test"]


@scenario
def test_environment_variable(decorate):
    f = decorate(lambda x: x * float(os.environ.get("SCALE_UNDER_TEST", "1")))
    yield from after_each(lambda: f(ONE), lambda: os.environ.update(SCALE_UNDER_TEST="3"))
    del os.environ["SCALE_UNDER_TEST"]


@scenario
def test_containers_changed_in_place(decorate):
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
def test_order_of_a_captured_dict(decorate):
    table = {"a": 1.0, "b": 2.0}
    f = decorate(lambda x: x * tf.constant(list(table.values())))
    yield from after_each(lambda: f(ONE), lambda: table.update(a=table.pop("a")))


@scenario
def test_large_tables(decorate):
    words, numbers = {str(i): i for i in range(500)}, list(range(500))
    f = decorate(lambda x, word: x * words[word] * numbers[77])
    yield from after_each(lambda: f(ONE, "7"), lambda: words.update({"7": 9}), lambda: numbers.reverse())


@scenario
def test_arrays_changed_in_place(decorate):
    small, large = np.ones(3, np.float32), np.ones(100_003, np.float32)
    view = small[::2]
    view.flags.writeable = False
    for array, base in ((small, small), (large, large), (view, small)):
        f = decorate(lambda x: tf.reduce_sum(x * array))
        yield from after_each(lambda: f(ONE), lambda: base.__setitem__(2, base[2] + 1))


@scenario
def test_tensors_whose_values_are_used(decorate):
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
def test_one_tensor_in_two_places_then_two(decorate):
    box = Box(a=ONE, b=ONE)
    f = decorate(lambda x: x + box.a + 10 * box.b)
    yield from after_each(lambda: f(ONE), *setter(box, "b", ONE * 2), *setter(box, "a", tf.ones([2])))


@scenario
def test_identity_of_containers(decorate):
    box = Box(a=[1], b=[1])
    f = decorate(lambda x: x if box.a is box.b else -x)
    yield from after_each(lambda: f(ONE), *setter(box, "b", box.a, [1]))


@scenario
def test_variable_replaced(decorate):
    box = Box(v=tf.Variable(1.0))
    f = decorate(lambda x: x * box.v)
    yield from after_each(lambda: f(ONE), *setter(box, "v", tf.Variable(2.0), 3.0))


@scenario
def test_module_gains_variables(decorate):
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
def test_behind_partials_defaults_and_caches(decorate):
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
def test_callbacks_of_our_own_functions(decorate):
    box = Box(k=1.0)

    def scale(x):
        return x * box.k

    f = decorate(lambda x: tf.map_fn(scale, tf.stack([x, x])))
    yield from after_each(lambda: f(ONE), *setter(box, "k", 2.0))


@scenario
def test_objects_of_libraries(decorate):
    local, target, variable = threading.local(), Box(k=1.0, calls=0), contextvars.ContextVar("k", default=1.0)
    local.k, weak = 1.0, weakref.ref(target)

    def through_a_weak_reference(x):
        weak().calls += 1
        return x * weak().k

    functions = [*map(decorate, [lambda x: x * local.k, through_a_weak_reference, lambda x: x * variable.get()])]
    changes = [*setter(local, "k", 2.0), *setter(target, "k", 3.0), lambda: variable.set(4.0)]
    yield from after_each(lambda: ([f(ONE) for f in functions], target.calls), *changes)


@scenario
def test_function_that_first_runs_after_a_retrace(decorate):
    box = Box(mode=0, a=1.0, b=1.0)
    inner = decorate(lambda x: x * box.b)

    def scaled(x):
        return inner(x) * box.a

    f = decorate(lambda x: scaled(x) if box.mode == "on" else x)
    yield inner(ONE)
    changes = [*setter(box, "mode", "off", "on"), *setter(box, "a", 2.0), *setter(box, "b", 3.0)]
    yield from after_each(lambda: f(ONE), *changes)


@scenario
def test_enum_members(decorate):
    class Mode(enum.Enum):
        SLOW, FAST = 1.0, 2.0

    box = Box(mode=Mode.SLOW)
    f = decorate(lambda x, mode: x * mode.value + box.mode.value)
    for mode in Mode:
        yield from after_each(lambda: f(ONE, mode), *setter(box, "mode", Mode.FAST, Mode.SLOW))


@scenario
def test_dataset_and_tensor_array_replaced(decorate):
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
def test_tensor_shared_with_a_dataset(decorate):
    box = Box(values=tf.constant([1.0, 2.0]))
    box.data = tf.data.Dataset.from_tensor_slices(box.values)
    f = decorate(lambda x: box.data.reduce(x, lambda total, item: total + item) * box.values)
    yield from after_each(lambda: f(ONE), *setter(box, "values", tf.constant([5.0, 6.0])))


@scenario
def test_own_defaults_replaced_as_a_reloader_does(decorate):
    def positional(x, k=1.0):
        return x * k

    def by_keyword(x, *, k=1.0):
        return x * k

    partial = functools.partial(positional, k=2.0)
    functions = [*map(decorate, (positional, by_keyword, partial))]
    changes = [lambda: by_keyword.__kwdefaults__.update(k=4.0), lambda: partial.keywords.update(k=5.0)]
    yield from after_each(lambda: [f(ONE) for f in functions], *setter(positional, "__defaults__", (3.0,)), *changes)


@scenario
def test_functools_cache_cleared(decorate):
    box = Box(k=1.0)

    @functools.cache
    def scale(as_tensor):
        return ONE * box.k if as_tensor else box.k

    f = decorate(lambda x: x * scale(True) + scale(as_tensor=False))
    yield from after_each(lambda: f(ONE), *setter(box, "k", 2.0), scale.cache_clear)


@scenario
def test_each_thread_has_its_own_local_attributes(decorate):
    class Settings(threading.local):
        k = 1.0

    for settings in (Settings(), threading.local()):
        f = decorate(lambda x: x * getattr(settings, "k", -1.0))

        def work(k):
            if k:
                settings.k = k
            return f(ONE), f(ONE)

        for k in (None, 3.0, 2.0, None):
            with concurrent.futures.ThreadPoolExecutor(1) as pool:
                yield pool.submit(work, k).result()


@scenario
def test_attribute_of_a_metaclass(decorate):
    class Kind(type):
        k = 1.0

    class Model(metaclass=Kind):
        pass

    f = decorate(lambda x: x * Model.k)
    yield from after_each(lambda: f(ONE), *setter(Kind, "k", 2.0), *setter(Model, "k", 3.0))


@scenario
def test_attribute_behind_a_weak_proxy(decorate):
    box = Box(k=1.0)
    proxy = weakref.proxy(box)
    f = decorate(lambda x: x * proxy.k)
    yield from after_each(lambda: f(ONE), *setter(box, "k", 2.0, 3.0))


@scenario
def test_item_that_only_a_class_body_reads(decorate):
    settings = {"scale": 1.0, "shift": 0.0}

    @decorate
    def f(x):
        class Local:
            shift = settings["shift"]

        return x * settings["scale"] + Local.shift

    yield from after_each(lambda: f(ONE), lambda: settings.update(shift=2.0))


@scenario
def test_attribute_of_a_key_that_keeps_changing(decorate):
    first, second = Box(k=1.0), Box(k=10.0)
    weights = {first: 1.0, second: 2.0}
    f = decorate(lambda x, table: [x * key.k * weight for each in (table, weights) for key, weight in each.items()])
    changes = [*setter(first, "k", *map(float, range(2, 9))), *setter(second, "k", *map(float, range(2, 9)))]
    yield from after_each(lambda: (f(ONE, {first: 3.0}), f(ONE, {second: 3.0})), *changes)
