"""When a decorated function traces, what it keeps, and what it says about it."""

import collections
import copy
import dataclasses
import functools
import gc
import inspect
import pathlib
import pickle
import random
import re
import runpy
import threading
import time
import warnings
import weakref

import numpy as np
import pytest

import autograph as tf
from autograph.tracing.errors import UnstageableError
from autograph.tracing.function.cache import MOST_TRACES

ONE = tf.constant(1.0)
VECTOR = tf.TensorSpec([None])


@pytest.fixture(autouse=True)
def quick_and_quiet(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        yield


class Box:
    def __init__(self, **fields):
        vars(self).update(fields)


@dataclasses.dataclass(frozen=True)
class Particle:
    position: object
    mass: float = 2.0

    @tf.function
    def moved(self, force):
        return Particle(self.position + force / self.mass, self.mass)


@tf.function
def doubled(x):
    """Twice `x`."""
    return x * 2


def traces(function):
    return function.experimental_get_tracing_count()


def in_threads(count, work):
    results = [None] * count
    threads = [threading.Thread(target=lambda i=i: results.__setitem__(i, work(i))) for i in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(30)
    return results


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        (1, 1, 1),
        (1, 1.0, 2),
        (1, True, 2),
        (0.0, -0.0, 2),
        (float("nan"), float("nan"), 1),
        ((1, "a"), (1, "a"), 1),
        ((1,), [1], 2),
        ((1,), (True,), 2),
        (range(3), range(3), 1),
        (slice(1, 2), slice(1, 2), 1),
        (frozenset({1}), frozenset({1.0}), 2),
        (tf.float32, tf.float64, 2),
        (tf.TensorShape([1]), tf.TensorShape([1]), 1),
        (np.float32(1), ONE, 2),
        (np.float32(1), np.array(2, "f4"), 1),
        (np.ones(2, ">f4")[::-1], np.ones(2, "f4"), 1),
        (np.array(["a"]), tf.constant(["b"]), 1),
        (Particle(ONE), Particle(ONE * 2), 1),
        (Particle(ONE), Particle(ONE, 3.0), 2),
        ({1: ONE, "a": ONE}, {1: ONE * 2, "a": ONE}, 1),
        (collections.OrderedDict(a=1, b=1), collections.OrderedDict(b=1, a=1), 2),
        (collections.deque([ONE]), collections.deque([ONE], 3), 2),
        (functools.partial(max, 1), functools.partial(max, 1), 1),
        (tf.Variable(1), tf.Variable(1), 2),
        (tf.data.Dataset.range(2), tf.data.Dataset.range(5), 1),
    ],
)
def test_which_arguments_share_a_trace(first, second, count):
    f = tf.function(lambda value: None)
    for value in (first, first, second, second, first):
        f(value)
    assert traces(f) == count


def test_every_shape_of_a_call_gives_the_same_result_on_the_fast_path(backend):
    def f(a, /, b, c=3.0, *rest, d=ONE * 4, **more):
        return {"z": [a - b, None], "y": (c * d, sum(rest) + sum(more.values()) + a)}

    staged, two = tf.function(f), ONE * 2
    calls = [((ONE, two), {}), ((ONE,), {"b": two}), ((two, ONE, 5.0, two), {"a": ONE}), ((ONE, two), {"d": two})]
    for args, kwargs in calls * 3:
        got, expected = staged(*args, **kwargs), f(*args, **kwargs)
        assert list(got) == ["z", "y"]
        assert tf.nest.flatten(got) == tf.nest.flatten(expected)
    assert traces(staged) == 2
    with pytest.raises(TypeError, match=r"f\(\): missing a required argument: 'b'"):
        staged(ONE)


def test_results_are_tensors_in_the_same_structure():
    Pair = collections.namedtuple("Pair", "a b")
    v = tf.Variable(1)
    f = tf.function(lambda: collections.defaultdict(list, k=Pair(1, [2.5, "s", True, np.ones(1), v]), t=tf.int8))
    result = f()
    v.assign(5)
    assert result.default_factory is list and result["t"] is tf.int8
    names = [each.dtype.name for each in tf.nest.flatten(result["k"])]
    assert names == ["int32", "float32", "string", "bool", "float64", "int32"]
    assert result["k"].b[-1] == 1


def test_composites_pass_in_and_out(backend):
    f = tf.function(lambda items, x: (items.write(1, x), tf.IndexedSlices(x[None], [0])))
    for x in (2.0, 3.0):
        items, slices = f(tf.TensorArray(tf.float32, 2).write(0, 1.0), tf.constant(x))
        assert items.stack().numpy().tolist() == [1.0, x] and slices.values.numpy().tolist() == [x]
    assert traces(f) == 1


def test_an_array_argument_is_not_shared_with_the_result_or_a_variable(backend):
    v = tf.Variable(np.zeros(2))
    f = tf.function(lambda x: (v.assign(x), x)[1])
    for _ in range(3):
        array = np.ones(2)
        result = f(array)
        array[0] = 7
        assert result.numpy().tolist() == v.numpy().tolist() == [1, 1]


def test_a_miss_reuses_a_more_general_trace():
    f = tf.function(lambda x: x + 1)
    f.get_concrete_function(VECTOR)
    assert [len(f(tf.ones([n]))) for n in (1, 2, 3)] == [1, 2, 3]
    assert traces(f) == 1


def test_reduce_retracing_keeps_the_sizes_that_agree():
    f = tf.function(lambda x: (not x.shape.is_fully_defined(), x.shape[1]), reduce_retracing=True)
    assert [[each.numpy() for each in f(tf.ones([n, 3]))] for n in (1, 2, 5)] == [[False, 3], [True, 3], [True, 3]]
    assert traces(f) == 2


def test_input_signature_takes_nests_defaults_and_methods():
    class Model:
        @tf.function(input_signature=[{"x": VECTOR, "n": (tf.TensorSpec([], tf.int64),)}])
        def run(self, batch, scale=2.0):
            return batch["x"] * scale, batch["n"][0]

    model = Model()
    for x in ([1.0], np.ones(3), tf.Variable([1.0, 1.0])):
        scaled, n = model.run({"x": x, "n": [4]})
        assert set(scaled.numpy()) == {2.0} and n.dtype is tf.int64
    assert traces(model.run) == 2  # A Variable is passed by reference, so it has a trace of its own.
    assert model.run.get_concrete_function().outputs[0].shape == [None]
    with pytest.raises(TypeError, match=r"`batch\['x'\]`.*shape=\(None,\).*shape=\(1, 1\)"):
        model.run({"x": [[1.0]], "n": [4]})
    with pytest.raises(TypeError, match="`batch` of run.. must be nested like"):
        model.run({"x": [1.0]})


@pytest.mark.parametrize(
    ("specs", "message"),
    [(VECTOR, "list or tuple"), ([1], "only tf.TensorSpecs"), ([VECTOR] * 3, "3 specs"), ([VECTOR], "`y`")],
)
def test_a_bad_input_signature_is_refused(specs, message):
    with pytest.raises(TypeError, match=message):
        tf.function(lambda x, y: x, input_signature=specs)([1.0], [1.0])


def test_kinds_of_method():
    class Scale:
        __slots__ = ("k",)
        base = 10.0
        plain = tf.function(lambda self, x: x * self.k)
        static = tf.function(staticmethod(lambda x: x + 1))
        of_class = tf.function(classmethod(lambda cls, x: x + cls.base))
        outer = classmethod(tf.function(lambda cls, x: x - cls.base))

    first, second = Scale(), Scale()
    first.k, second.k = 2.0, 3.0
    results = [first.plain(ONE), second.plain(ONE), Scale.plain(first, ONE), first.static(ONE), first.of_class(ONE)]
    assert [*map(float, results), float(Scale.outer(ONE))] == [2, 3, 2, 2, 11, -9]
    assert first.plain == first.plain != second.plain


def test_a_method_of_an_immutable_record_is_traced_once():
    particle = Particle(ONE)
    for _ in range(4):
        particle = Particle(particle.moved(ONE).position)
    assert particle.position == 3.0
    assert traces(particle.moved) == 1


def test_it_looks_like_the_function_and_can_be_copied():
    assert (doubled.__name__, doubled.__doc__, list(inspect.signature(doubled).parameters)) == (
        "doubled",
        "Twice `x`.",
        ["x"],
    )
    assert list(inspect.signature(Particle(ONE).moved).parameters) == ["force"]
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert pickle.loads(pickle.dumps(Particle(ONE).moved))(ONE).position == 1.5
    box = Box(k=1.0)
    box.f = tf.function(functools.partial(lambda box, x: x * box.k, box))
    twin = copy.deepcopy(box)
    twin.k = 5.0
    assert (box.f(ONE), twin.f(ONE)) == (1.0, 5.0)


def test_traces_keep_neither_instances_nor_arguments_alive():
    class Model(tf.Module):
        def __init__(self):
            self.w, self.calls, self.child = tf.Variable(1.0), 0, Box()
            self.child.parent, self.activate = self, lambda x: x * self.w

        @tf.function
        def __call__(self, x):
            self.calls += 1
            return self.child.parent.activate(x) + len(self.variables)

    f = tf.function(lambda v, box: v * box.k)
    model, v, box = Model(), tf.Variable(1.0), Box(k=1)
    for _ in range(3):
        model(ONE), f(v, box)
    references = [weakref.ref(each) for each in (model, model.w._cell, v._cell, box)]
    del model, v, box
    gc.collect(), gc.collect()
    assert [each() for each in references] == [None] * 4


def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    f = tf.function(lambda n: n)
    with pytest.warns(RuntimeWarning):
        for n in range(1, MOST_TRACES + 20):
            f(0), f(n)
    assert len(f._cache.traces) == MOST_TRACES
    assert traces(f) == MOST_TRACES + 20


@pytest.mark.parametrize(
    ("call", "culprit"),
    [
        (lambda f, box, n: f(ONE, {"step": n}), r"`options\['step'\]` keeps changing.*was 4, and is 5.*as a tensor"),
        (lambda f, box, n: f(tf.ones([n]), {}), r"the shape of `x` keeps changing.*input_signature"),
        (lambda f, box, n: (setattr(box, "mode", str(n)), f(ONE, {})), r"`box.mode` keeps changing"),
        (lambda f, box, n: f(ONE, Box()), r"(`options`|an object among the arguments) keeps changing"),
    ],
)
def test_one_warning_names_what_keeps_changing(call, culprit):
    box = Box(mode="")
    f = tf.function(lambda x, options: x * len(box.mode))
    with pytest.warns(RuntimeWarning, match=culprit) as caught:
        for n in range(15):
            call(f, box, n)
    assert len(caught) == 1 and caught[0].filename == __file__


def test_each_trace_has_its_reason():
    box = Box(k=1)
    f = tf.function(lambda x, n: x * box.k)
    f(ONE, 1), f(ONE, 2), f(tf.constant(1), 2)
    box.k = 2
    f(ONE, 1)
    assert [reason.subject for reason in f._cache.reasons] == [None, "`n`", "the dtype of `x`", "`box.k`"]


def test_state_that_changes_on_every_call_does_not_retrace_for_ever(backend):
    Pair = collections.namedtuple("Pair", "h c")
    box = Box(
        n=0, rate=1.0, pair=Pair(ONE, ONE), at=tf.constant(0), log=[], large=[0.0], table={"calls": 0}, thing=Box(v=ONE)
    )

    @tf.function
    def step(x, history):
        box.n += 1
        box.rate *= 0.9
        box.table["calls"] += 1
        box.pair, box.at, box.thing = Pair(box.pair.c, x), box.at + 1, Box(v=box.thing.v + 1)
        box.log.append(x), history.append(x)
        if x > 3:
            box.large.append(x)
        box.last = x
        return tf.range(50.0)[box.at] * box.rate if box.n % 2 else x

    history = []
    for n in range(30):
        step(ONE * n, history)
    assert (box.n, len(box.log), len(history), len(box.large), box.at, box.thing.v) == (30, 30, 30, 27, 30, 31.0)
    assert traces(step) <= 4


def test_state_that_the_code_does_not_use_never_retraces():
    class Model(tf.Module):
        def __init__(self):
            self.w, self.epoch, self.losses, self.config = tf.Variable(1.0), 0, [0.0], {"rate": 0.1, "step": 0}

        @property
        def mean_loss(self):
            return sum(self.losses) / self.epoch

        @tf.function
        def step(self, x):
            return x * self.config["rate"] * self.offset * self.trainable_variables[0]

    model = Model()
    for epoch in range(10):
        model.epoch, model.config["step"], model.offset = epoch, epoch, tf.constant(float(epoch))
        model.losses.append(float(model.step(ONE)))
    assert model.losses[-1] == pytest.approx(0.9)
    assert traces(model.step) == 1


def test_state_that_only_a_host_callback_uses_never_retraces(backend):
    class World:
        position = np.zeros(1, np.float32)

        def step(self, action):
            self.position = self.position + action
            return self.position

    world = World()
    f = tf.function(lambda x: tf.numpy_function(lambda action: world.step(action), [x], tf.float32))
    assert [float(f(ONE)) for _ in range(8)] == [1, 2, 3, 4, 5, 6, 7, 8]
    assert traces(f) == 1


def test_recursion_on_a_python_value_can_go_deep():
    @tf.function
    def f(x, depth):
        return x if depth == 0 else f(x + 1, depth - 1)

    assert f(ONE, 50) == 51.0


def test_specs_describe_what_a_plain_wrapper_wraps():
    def wrapped(x):
        return x * 2

    f = tf.function(functools.wraps(wrapped)(lambda *args, **kwargs: wrapped(*args, **kwargs)), [VECTOR])
    assert f(x=[1.0]) == f.get_concrete_function()(x=[1.0]) == 2.0


def test_a_number_that_other_code_keeps_changing_becomes_an_input():
    box = Box(rate=1.0)
    f = tf.function(lambda x: x * box.rate)
    with pytest.warns(RuntimeWarning, match="box.rate"):
        for box.rate in map(float, range(30)):
            assert f(ONE) == box.rate
    assert traces(f) < 10


def test_gradients_reach_captured_tensors_and_variables(backend):
    box, v = Box(), tf.Variable(3.0)
    inner = tf.function(lambda x: x * box.t * v)
    for f in (inner, tf.function(lambda x: inner(x))):
        for t in (2.0, 5.0):
            box.t = tf.constant(t)
            with tf.GradientTape() as tape:
                tape.watch([box.t, ONE])
                y = f(ONE)
            assert tape.gradient(y, [ONE, box.t, v]) == [t * 3, 3.0, t]


def test_a_nested_function_is_one_call_and_is_traced_once():
    inner = tf.function(lambda x: x * x)
    outer = tf.function(lambda x: inner(inner(x)))
    kinds = [op.type for op in outer.get_concrete_function(ONE).graph.get_operations()]
    assert kinds == ["Placeholder", "PartitionedCall", "PartitionedCall", "Identity"]
    assert (outer(ONE * 2), inner(ONE * 3), traces(inner)) == (16.0, 9.0, 1)


def test_a_nested_print_under_a_tensor_condition_runs_on_each_call(capsys):
    inner = tf.function(lambda: print("hello"))
    outer = tf.function(lambda x: inner() if x > 0 else None)
    inner(), outer(ONE), outer(-ONE), outer(ONE)
    assert capsys.readouterr().out == "hello\n" * 3


def test_an_interrupted_trace_leaves_nothing_behind():
    box = Box(n=0, log=[], fail=True)

    @tf.function
    def f(x):
        box.n += 1
        box.log.append(x)
        if box.fail:
            raise KeyboardInterrupt
        return x

    code = f.python_function.__code__
    with pytest.raises(KeyboardInterrupt):
        f(ONE)
    assert (box.n, box.log, traces(f), tf.executing_eagerly(), f.python_function.__code__) == (0, [], 0, True, code)
    box.fail = False
    assert in_threads(1, lambda _: f(ONE)) == [1.0] and box.n == 1


def test_a_failure_at_run_time_skips_the_writes_after_it():
    box = Box(last=None)

    @tf.function
    def f(i):
        box.last = tf.range(3)[i]

    f(tf.constant(1))
    with pytest.raises(tf.errors.InvalidArgumentError):
        f(tf.constant(5))
    assert box.last == 1


def test_eight_threads_share_one_trace_and_lose_no_update(backend):
    total, box, start = tf.Variable(0), Box(calls=0), threading.Barrier(8)
    f = tf.function(lambda x: (total.assign_add(1), x + 1)[1])

    @tf.function
    def count():
        box.calls += 1

    def work(i):
        start.wait()
        return [(int(f(tf.constant(i))), count())[0] for _ in range(50)]

    assert in_threads(8, work) == [[i + 1] * 50 for i in range(8)]
    assert (traces(f), total.numpy(), box.calls) == (1, 400, 400)


def test_a_function_that_reads_the_clock_warns_once_and_runs_in_python(fallback):
    f = tf.function(lambda: tf.constant(time.perf_counter(), tf.float64))
    with pytest.warns(tf.errors.FallbackWarning, match="`time.perf_counter`") as caught:
        assert f() < f() < f()
    assert len(caught) == 1 and traces(f) == 1


def test_an_impure_call_is_refused_where_it_would_be_frozen():
    @tf.function
    def f(n):
        total = 0.0
        for _ in tf.range(n):
            total += random.random()
        return total

    with pytest.raises(UnstageableError, match=r"(?s)`random.random` is needed.*total \+= random.random\(\).*Fix"):
        f(tf.constant(2))
    with pytest.raises(UnstageableError, match="numpy.random.rand"):
        tf.function(lambda: np.random.rand()).get_concrete_function()


@pytest.mark.parametrize("steps", [range, tf.range])
@pytest.mark.parametrize("concrete", [False, True])
def test_creating_a_variable_on_every_call_is_refused(steps, concrete):
    box = Box()

    @tf.function
    def f(x):
        for _ in steps(2):
            box.v = tf.Variable(1.0)
            x += box.v
        return x

    with pytest.raises(ValueError, match=r"(?s)Variable on every call.*box.v = tf.Variable.*Fix"):
        (f.get_concrete_function if concrete else f)(ONE)


def test_run_functions_eagerly_reaches_nested_functions_and_methods():
    modes = []
    inner = tf.function(lambda: modes.append(tf.executing_eagerly()))
    outer = tf.function(lambda: inner())
    outer(), outer()
    tf.config.run_functions_eagerly(True)
    try:
        outer()
        assert Particle(1.0).moved(1.0).position == 1.5
    finally:
        tf.config.run_functions_eagerly(False)
    assert modes == [False, False, True]


def test_a_thousand_arguments():
    f = tf.function(lambda *xs: tf.add_n(xs))
    assert [f(*[ONE] * 1000) for _ in range(2)] == [1000.0] * 2


def test_hostile_names_stay_text():
    name = "'\n); raise SystemExit #é"
    box = Box(**{name: 2.0})
    f = tf.function(lambda **named: {name: named[name] * getattr(box, name)})
    assert [f(**{name: ONE})[name] for _ in range(2)] == [2.0] * 2
    concrete = f.get_concrete_function(**{name: ONE})
    assert concrete(**{name: ONE})[name] == 2.0
    assert concrete.graph.as_graph_def().node[0].name == "raise_SystemExit" and "raise_SystemExit" in repr(concrete)


def test_thread_settings_are_read_back():
    settings = tf.config.threading
    try:
        settings.set_intra_op_parallelism_threads(1), settings.set_inter_op_parallelism_threads(3)
        assert (settings.get_intra_op_parallelism_threads(), settings.get_inter_op_parallelism_threads()) == (1, 3)
        with pytest.raises(ValueError, match="positive"):
            settings.set_inter_op_parallelism_threads(-1)
    finally:
        settings.set_intra_op_parallelism_threads(0), settings.set_inter_op_parallelism_threads(0)


def test_the_examples_in_the_manual_run(tmp_path):
    manual = (pathlib.Path(__file__).parents[2] / "docs" / "tracing.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.S)
    assert examples
    for position, example in enumerate(examples):
        (path := tmp_path / f"example_{position}.py").write_text(example)
        runpy.run_path(str(path))
