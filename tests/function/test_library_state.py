"""The state of libraries' objects and modules, and of large arrays."""

import array
import collections
import configparser
import csv
import decimal
import email.message
import functools
import gc
import hashlib
import heapq
import io
import json
import logging
import math
import operator
import os
import queue
import random
import sqlite3
import sys
import textwrap
import threading
import types
import weakref
from unittest import mock

import numpy as np
import pytest
from scenarios import ONE, Box, after_each, scenario, scenario_in_python, setter

import autograph as tf


@scenario
def test_containers_whose_attributes_only_a_library_names(decorate):
    for box, key in [
        (collections.UserDict(k=1), "k"),
        (collections.ChainMap({"k": 1}), "k"),
        (collections.UserList([1]), 0),
    ]:
        f = decorate(lambda x: x * box[key])
        yield from after_each(functools.partial(f, ONE), functools.partial(operator.setitem, box, key, 5))


@scenario
def test_settings_in_a_config_parser(decorate):
    settings = configparser.ConfigParser()
    settings["model"] = {"k": "1"}
    f = decorate(lambda x: x * settings.getint("model", "k"))
    yield from after_each(lambda: f(ONE), lambda: settings.set("model", "k", "4"))


@scenario_in_python
def test_a_calculator_is_changed_under_a_tensor_condition(decorate):
    wrapper = textwrap.TextWrapper()

    @decorate
    def f(x):
        if x > 0:
            wrapper.width = 3
        return len(wrapper.wrap("a b c d"))

    yield f(-ONE), f(ONE)


@scenario_in_python
def test_a_library_takes_the_second_of_a_pair_of_normals(decorate):
    unconverted = tf.autograph.experimental.do_not_convert(lambda: np.random.standard_normal())
    f = decorate(lambda x: x + unconverted())
    np.random.seed(1)
    np.random.standard_normal()
    yield [f(ONE) for _ in range(3)]


@scenario
def test_tensors_kept_by_functools_cache(decorate):
    @functools.cache
    def table(size):
        return tf.range(float(size)) * 2

    f = decorate(lambda x: x * table(3))
    yield f(ONE), f(ONE * [1, 2, 3]), table(3)


LARGE = 300_007


@pytest.mark.parametrize("layout", ["contiguous", "strided", "transposed"])
@pytest.mark.parametrize("change", [lambda a: a.put(1, 5), lambda a: np.add.at(a, (0, 1), 1)], ids=["method", "ufunc"])
def test_one_element_of_a_large_array_changed_under_a_tensor_condition(change, layout):
    base = np.zeros((2, LARGE))
    box = Box(table={"contiguous": base, "strided": base[:, ::2], "transposed": base.T}[layout])

    @tf.function
    def f(x):
        if x > 0:
            change(box.table)
        return x

    with pytest.raises(tf.errors.MutationError, match=r"box\.table"):
        f(-ONE)
    assert not base.any()


def test_large_array_that_the_trace_made_is_changed_in_a_tensor_loop():
    @tf.function
    def f(n):
        counts = np.zeros(LARGE)
        for _ in tf.range(n):
            counts[1:2].fill(1)
        return counts[1]

    with pytest.raises(tf.errors.MutationError, match="counts"):
        f(tf.constant(0))


def test_large_array_that_no_code_names_is_never_read(monkeypatch):
    class Trainer:
        def __init__(self):
            self.data, self.scale = (np.zeros(LARGE), np.ones(LARGE)), 2.0

        def first(self):
            return self.data[0]

        @tf.function
        def step(self, x):
            return x * self.scale if x > 0 else x

    monkeypatch.setattr("autograph.tracing.places.large_arrays.ArrayImage.of", None)
    assert float(Trainer().step(ONE)) == 2.0


@scenario_in_python
def test_large_arrays_changed_by_any_route(decorate):
    box = Box(a=np.zeros(LARGE), nested={"b": np.zeros(LARGE)}, c=np.zeros(LARGE))

    @tf.autograph.experimental.do_not_convert
    def hidden():
        box.c[1] += 1

    changes = [lambda: np.add.at(box.a, 1, 1), lambda: np.add.at(box.nested["b"], 1, 1), hidden]
    for change in (*changes, lambda: np.add.at(getattr(box, "A".lower()), 1, 1)):
        f = decorate(lambda x: change() or x)
        yield [(f(ONE), box.a[1], box.nested["b"][1], box.c[1]) for _ in range(3)]


@scenario_in_python
def test_arrays_with_more_state_than_their_bytes(decorate):
    masked, objects, frozen = np.ma.array([1.0, 2.0], mask=[0, 0]), np.array([1, 2], object), np.ones(2)
    frozen.flags.writeable = False

    def thaw():
        frozen.flags.writeable = True
        frozen[0] = 7

    @decorate
    def f(x):
        return x * float(masked.sum()), x * float(frozen[0])

    @decorate
    def g(x):
        objects[0] += 1
        return x * objects[0]

    yield from after_each(lambda: (f(ONE), g(ONE)), lambda: masked.__setitem__(0, np.ma.masked), thaw)


@scenario_in_python
def test_objects_of_libraries_are_read(decorate):
    event, context, numbers, table = threading.Event(), decimal.Context(prec=2), array.array("d", [1]), {"a": 1}
    view, proxy, encoder, target = table.values(), types.MappingProxyType(table), json.JSONEncoder(), Box(k=1.0)
    weak, memory, stub = weakref.WeakValueDictionary(first=target), memoryview(bytearray(2)), queue.Queue()
    reads = [
        lambda: event.is_set(),
        lambda: context.divide(1, 3),
        lambda: sum(numbers),
        lambda: sum(view),
        lambda: sum(proxy.values()),
        lambda: len(encoder.encode([1, 2])),
        lambda: weak["first"].k,
        lambda: memory[0],
        lambda: len(stub.queue),
        lambda: stub.qsize(),
    ]
    changes = [
        event.set,
        *setter(context, "prec", 3),
        lambda: numbers.append(2),
        lambda: table.update(b=2),
        *setter(encoder, "item_separator", ","),
        *setter(target, "k", 2.0),
        lambda: memory.__setitem__(0, 9),
        lambda: stub.put(1),
    ]
    functions = [decorate(lambda x, read=read: x * float(read())) for read in reads]
    yield from after_each(lambda: [f(ONE) for f in functions], *changes)


def changeable_objects():
    """Pairs of a change to some object, and a look at it."""
    numbers, local, digest, spy = array.array("i"), threading.local(), hashlib.sha256(), mock.Mock()
    data, stack, semaphore, database = (
        bytearray(),
        queue.LifoQueue(),
        threading.Semaphore(0),
        sqlite3.connect(":memory:"),
    )
    text, generator, counter = io.StringIO(), random.Random(0), weakref.WeakKeyDictionary({Box: 0})
    local.n, rows = 0, csv.writer(text)
    database.execute("create table log (x)")
    for item in range(9):
        stack.put(item)
    return [
        (lambda: numbers.append(1), numbers.tolist),
        (lambda: setattr(local, "n", local.n + 1), lambda: local.n),
        (lambda: digest.update(b"a"), digest.hexdigest),
        (lambda: spy(1), lambda: spy.call_count),
        (lambda: data.append(1), lambda: len(data)),
        (lambda: stack.get(), stack.qsize),
        (lambda: semaphore.release(), lambda: repr(semaphore).split(":")[-1]),
        (lambda: database.execute("insert into log values (1)"), lambda: database.total_changes),
        (lambda: rows.writerow([1]), text.getvalue),
        (lambda: generator.random(), generator.getstate),
        (lambda: operator.setitem(counter, Box, counter[Box] + 1), lambda: counter[Box]),
    ]


@scenario_in_python
def test_objects_of_libraries_are_changed_on_every_call(decorate):
    for change, look in changeable_objects():
        f = decorate(lambda x: (change(), x)[1])
        yield [(f(ONE), look()) for _ in range(3)]


@pytest.mark.filterwarnings("ignore::autograph.errors.FallbackWarning")
@pytest.mark.parametrize("position", range(len(changeable_objects())))
def test_one_is_changed_only_when_a_tensor_condition_holds(position, fallback):
    change, look = changeable_objects()[position]
    before = look()

    @tf.function
    def f(x):
        if x > 0:
            change()
        return x

    f(-ONE)
    assert look() == before
    f(ONE)
    assert look() != before


@scenario_in_python
def test_a_library_object_is_changed_once_by_the_call_that_builds_variables(decorate):
    box, numbers = Box(v=None, calls=0), array.array("i", [0])

    @decorate
    def f(x):
        if box.v is None:
            box.v = tf.Variable(x)
        box.calls += 1
        numbers[0] += 1
        return box.v + x

    yield [(f(ONE), numbers[0], box.calls) for _ in range(4)]


@scenario_in_python
def test_a_library_object_is_first_changed_after_a_counter_has_become_an_input(decorate):
    box, numbers = Box(on=False, calls=0), array.array("i")

    @decorate
    def f(x):
        box.calls += 1
        if box.on:
            numbers.append(1)
        return x * box.calls

    yield from after_each(lambda: (f(ONE), len(numbers)), *setter(box, "on", False, True, False))


@scenario
def test_heaps_counters_and_ordered_dicts(decorate):
    heap, counts, recent = [5, 7], collections.Counter(), collections.OrderedDict(a=1, b=2)

    @decorate
    def f(x):
        heapq.heappush(heap, heap[0] * 3 % 11)
        counts.update("aab")
        key, value = recent.popitem(last=False)
        recent[key] = value + 1
        return x * heapq.heappop(heap) * counts.most_common(1)[0][1]

    for _ in range(9):
        yield f(ONE), heap, counts, recent


@scenario
def test_text_and_items_are_written_in_order_on_every_call(decorate, tmp_path):
    text, outbox = io.StringIO(), queue.Queue()
    with open(tmp_path / "log", "w") as file:

        @decorate
        def f(x):
            written = text.write("x is ")
            text.write(f"{x:.1f}")
            print("!", file=text)
            file.write("step\n")
            outbox.put(x * 2)
            outbox.put("then")
            if x > 1:
                outbox.put_nowait(("large", x))
            return written

        yield [f(ONE * step) for step in range(3)]
    yield text.getvalue(), (tmp_path / "log").read_text(), list(outbox.queue), tf.is_tensor(outbox.get())


def test_writing_to_a_file_or_a_queue_needs_one_trace():
    text, outbox = io.StringIO(), queue.SimpleQueue()
    f = tf.function(lambda x: (text.write("a"), outbox.put(x)))
    for _ in range(3):
        f(ONE)
    assert (f.experimental_get_tracing_count(), text.getvalue(), outbox.qsize()) == (1, "aaa", 3)


def test_reading_what_the_graph_has_yet_to_write_is_refused():
    @tf.function
    def f(x):
        text = io.StringIO()
        text.write(f"{x}")
        return text.getvalue()

    with pytest.raises(tf.errors.SymbolicValueError, match="`write`"):
        f(ONE)


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (lambda: np.random.default_rng(0), lambda generator: generator.random()),
        (lambda: random.Random(0), lambda generator: generator.random()),
        (lambda: io.StringIO("abc"), lambda text: len(text.read(1))),
        (lambda: array.array("d", [1, 2]), lambda numbers: numbers.pop()),
    ],
)
def test_using_up_in_a_tensor_loop_what_the_trace_made_before_it_is_refused(make, use):
    @tf.function
    def f(x):
        source = make()
        for _ in tf.range(2):
            x += use(source)
        return x

    with pytest.raises(tf.errors.StagingError):
        f(ONE)


@scenario
def test_members_of_a_library_module(decorate):
    f = decorate(lambda x: x * math.sqrt(4.0) + len(sys.argv))
    yield f(ONE), f(ONE)
    with mock.patch("math.sqrt", lambda x: 7.0):
        yield f(ONE), f(ONE)
    with mock.patch("sys.argv", ["a"] * 50):
        yield f(ONE), f(ONE)


@scenario
def test_environment_is_written_and_read_by_a_library(decorate):
    with mock.patch.dict(os.environ, STEPS="0", SCALE="1"):

        @decorate
        def count(x):
            os.environ["STEPS"] = "1"
            return x

        f = decorate(lambda x: x * float(os.path.expandvars("$SCALE")))
        yield from after_each(lambda: f(ONE), lambda: os.environ.update(SCALE="2"))
        for _ in range(3):
            yield count(ONE), os.environ.pop("STEPS")


def test_logs_and_locks_do_not_stop_a_trace_from_being_kept(caplog):
    box = Box(log=logging.getLogger("kept"), lock=threading.Lock())

    @tf.function
    def f(x):
        with box.lock:
            box.log.warning("tracing")
            return x * len(json.dumps([1]))

    assert [float(f(ONE)) for _ in range(3)] == [3.0] * 3
    assert f.experimental_get_tracing_count() == 1


def test_guards_do_not_keep_alive_what_a_library_object_refers_to():
    class Model:
        def __init__(self):
            self.encoder = json.JSONEncoder(default=self.f)

        @tf.function
        def f(self, x):
            return x * len(self.encoder.encode(1))

    model = Model()
    model.f(ONE), model.f(ONE)
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


@scenario
def test_library_that_sets_an_option_for_a_moment_under_a_tensor_condition(decorate):
    @tf.autograph.experimental.do_not_convert
    def quietly():
        with np.errstate(all="ignore"):
            return float(np.log(1.0))

    yield decorate(lambda x: x + quietly() if x > 0 else x)(ONE)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("concrete", [False, True])
def test_what_another_thread_does_to_a_library_object_is_not_the_functions_doing(concrete):
    box, table = Box(event=threading.Event(), semaphore=threading.Semaphore(), numbers=array.array("i")), {}

    asked, done = threading.Lock(), threading.Lock()

    def meddle():
        asked.acquire(), box.event.set(), box.semaphore.release(), box.numbers.append(1), done.release()

    asked.acquire(), done.acquire()
    threading.Thread(target=meddle, daemon=True).start()

    class Meddler:
        """The first time that it is used as a tensor, it waits for the other thread to make its changes."""

        def __array__(self, *args, **kwargs):
            with tf.init_scope():
                if asked.locked() and not box.event.is_set():
                    asked.release(), done.acquire()
            return np.ones((), np.float32)

    meddler = Meddler()

    @tf.function
    def f(x):
        table["size"] = 2
        if x > 0 and box.semaphore is not None:
            x = x + tf.constant(meddler)
        return x

    assert float((f.get_concrete_function(ONE) if concrete else f)(ONE)) == 2
    assert box.event.is_set()


@scenario
def test_parts_of_a_library_object_are_changed(decorate):
    loader, message = mock.NonCallableMock(), email.message.Message()
    loader.rows, loader.table, loader.inner = [], {"n": 0}, json.JSONEncoder(indent=0)

    def by_item():
        loader.table["n"] += 1

    def by_attribute():
        loader.inner.indent += 1

    def by_operator():
        message["key"] = "value"

    for change in (lambda: loader.rows.append(1), by_item, by_attribute, by_operator):
        f = decorate(lambda x: change() or x)
        yield [(f(ONE), len(loader.rows), loader.table["n"], loader.inner.indent, len(message)) for _ in range(3)]


@scenario_in_python
def test_library_object_is_changed_by_an_augmented_assignment(decorate):
    numbers = array.array("i", [1])

    @decorate
    def double(x):
        alias = numbers
        alias *= 2
        return x

    for _ in range(3):
        yield double(ONE), len(numbers)


def test_a_trace_does_not_keep_its_owner_alive_through_a_gradient_that_failed():
    class Model:
        def __init__(self):
            @tf.custom_gradient
            def double(x):
                return 2 * x, lambda upstream: upstream.missing

            self.call = tf.function(lambda x: double(x) if self else x)

    model = Model()
    assert float(model.call(tf.constant(1.0))) == 2
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None
