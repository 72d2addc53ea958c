"""An argument is itself to the function wherever the function could tell, and a Variable is passed by reference."""

import dataclasses
import functools

import pytest

import autograph as tf


@dataclasses.dataclass(eq=False)
class Layer:
    value: object


def layer(value):
    return Layer(tf.constant(value))


def value_of(thing):
    return thing.value if isinstance(thing, Layer) else thing[0] if isinstance(thing, list) else thing


KEYS = {
    "dataclass": (layer, lambda thing: thing),
    "dataclass_in_a_tuple": (layer, lambda thing: (thing, "gain")),
    "id_of_a_dataclass": (layer, lambda thing: id(thing)),
    "id_of_a_list": (lambda value: [tf.constant(value)], lambda thing: id(thing)),
    "id_of_a_tensor": (tf.constant, lambda thing: id(thing)),
    "ref": (tf.constant, lambda thing: thing.ref()),
}
each_kind_of_key = pytest.mark.parametrize(("make", "key"), KEYS.values(), ids=KEYS)


@pytest.fixture(autouse=True)
def interpreter(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")


@each_kind_of_key
@pytest.mark.parametrize("order", [(0, 1, 2, 0), (2, 2, 0, 1)], ids=["known_first", "unknown_first"])
@pytest.mark.parametrize("nested", [False, True], ids=["outermost", "nested"])
def test_an_argument_is_found_among_keys(make, key, order, nested):
    things = [make(1.0) for _ in range(3)]
    gains = {key(things[0]): 2.0, key(things[1]): 3.0}
    inner = tf.function(lambda thing: value_of(thing) * gains.get(key(thing), 4.0))
    f = tf.function(lambda thing: inner(thing)) if nested else inner
    assert [float(f(things[at])) for at in order] == [2.0 + at for at in order]


@each_kind_of_key
def test_an_argument_keys_its_own_state(make, key):
    totals = {}

    @tf.function
    def add(thing):
        totals[key(thing)] = totals.get(key(thing), 0.0) + value_of(thing)
        return totals[key(thing)]

    a, b = make(1.0), make(10.0)
    assert [float(add(thing)) for thing in (a, a, b, a, b)] == [1.0, 2.0, 10.0, 3.0, 20.0]
    assert list(totals) == [key(a), key(b)]


@each_kind_of_key
def test_an_argument_keys_a_variable_that_is_made_for_it(make, key):
    slots = {}

    @tf.function
    def add(thing):
        if key(thing) not in slots:
            slots[key(thing)] = tf.Variable(0.0)
        return slots[key(thing)].assign_add(value_of(thing))

    a, b = make(1.0), make(10.0)
    assert [float(add(thing)) for thing in (a, a, b, a, b)] == [1.0, 2.0, 10.0, 3.0, 20.0]
    assert list(slots) == [key(a), key(b)]


@pytest.mark.parametrize("collection", [list, set])
def test_a_dataclass_is_found_among_others(collection):
    layers = [layer(1.0), layer(1.0)]
    frozen = collection(layers[:1])
    is_frozen = tf.function(lambda each: each in frozen)
    assert [bool(is_frozen(layers[at])) for at in (1, 1, 0, 1, 0)] == [False, False, True, False, True]


@each_kind_of_key
def test_arguments_that_no_state_knows_share_a_trace(make, key):
    f = tf.function(lambda thing: {key(thing): value_of(thing) * 2}[key(thing)])
    assert [float(f(make(value))) for value in (1.0, 2.0, 3.0)] == [2.0, 4.0, 6.0]
    assert f.experimental_get_tracing_count() == 1


@pytest.mark.parametrize(
    "make", [tf.constant, lambda value: tf.constant(float(value)), lambda value: (tf.constant(value),)]
)
@pytest.mark.parametrize("nested", [False, True], ids=["outermost", "nested"])
def test_is_sees_the_callers_own_objects(make, nested):
    held = {"default": make(1)}
    inner = tf.function(lambda x, y: [x is held["default"], [x][0] is y])
    f = tf.function(lambda x, y: inner(x, y)) if nested else inner
    for _ in range(2):
        held["default"], other = make(1), make(1)
        for x, y in [
            (make(1), make(1)),
            (make(1), make(1)),
            (held["default"], other),
            (other, other),
            (other, make(1)),
        ]:
            assert [bool(each) for each in f(x, y)] == [x is held["default"], x is y]


def test_is_costs_no_trace_while_it_is_false():
    default = tf.constant(0)
    f = tf.function(lambda x, y=default: x if y is default else x + y)
    assert [int(f(tf.constant(n), tf.constant(n))) for n in (1, 2, 3)] == [2, 4, 6]
    assert [int(f(tf.constant(n))) for n in (1, 2, 3)] == [1, 2, 3]
    assert f.experimental_get_tracing_count() == 2


def test_a_cache_knows_a_dataclass_argument():
    gains = iter([2.0, 3.0])
    gain = functools.cache(lambda each: next(gains))
    a, b = layer(1.0), layer(1.0)
    assert (gain(b), gain(a)) == (2.0, 3.0)
    f = tf.function(lambda each: each.value * gain(each))
    assert [float(f(a)), float(f(b))] == [3.0, 2.0]


def test_a_concrete_function_reads_a_variable_that_it_assigns_to_when_python_would():
    step = tf.Variable(0.0)

    @tf.function
    def after_a_step(x):
        step.assign_add(1.0)
        return x + 0

    concrete = after_a_step.get_concrete_function(tf.TensorSpec([]))
    assert [float(concrete(x)) for x in (step, tf.Variable(7.0), step)] == [1.0, 7.0, 3.0]


def test_a_known_tensor_under_a_signature():
    a, b = tf.ones([2]), tf.ones([3])
    gains = {a.ref(): 2.0}
    f = tf.function(
        lambda x, y: tf.reduce_sum(x) * gains.get(x.ref(), 1.0) + y, [tf.TensorSpec([None]), tf.TensorSpec([])]
    )
    assert [float(f(x, 0.5)) for x in (b, a, b, a)] == [3.5, 4.5, 3.5, 4.5]


def test_a_variable_under_a_signature_is_passed_by_reference():
    @tf.function(input_signature=[{"weight": tf.TensorSpec([None]), "step": tf.TensorSpec([])}])
    def descend(given):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(given["weight"] ** 2)
        given["weight"].assign_sub(given["step"] * tape.gradient(loss, given["weight"]))

    weight = tf.Variable([4.0, 8.0])
    descend({"weight": weight, "step": 0.25})
    tf.function(lambda: descend({"weight": weight, "step": 0.25}))()
    assert weight.numpy().tolist() == [1.0, 2.0]
    with pytest.raises(TypeError, match="must fit"):
        descend({"weight": tf.Variable(1.0), "step": 0.25})


def test_one_list_passed_twice_under_a_signature():
    f = tf.function(lambda a, b: a[0] + b[0], input_signature=[[tf.TensorSpec([])]] * 2)
    items = [tf.constant(1.0)]
    assert [float(f(items, other)) for other in (items, [tf.constant(2.0)])] == [2.0, 3.0]
