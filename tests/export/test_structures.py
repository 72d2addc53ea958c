"""Variables are found in any structure, by Modules, checkpoints and saved models alike."""

import collections
import dataclasses
import functools
import types

import numpy as np
import pytest

import autograph as tf

Pair = collections.namedtuple("Pair", "count w")


@dataclasses.dataclass
class Record:
    w: object


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    w: object


class Plain:
    def __init__(self, w):
        self.w, self.itself = w, self


class Slotted:
    __slots__ = ("unset", "w")

    def __init__(self, w):
        self.w = w


class Layer(tf.Module):
    def __init__(self, w):
        self.w = w


class SlottedLayer(Layer):
    __slots__ = ("w",)


class Labelled(list):
    def __init__(self, w):
        self.w = w


def in_an_array(w):
    array = np.empty((1, 2), object)
    array[0, 1] = Layer(w)
    return array


NAMED = {
    "dataclass": Record,
    "frozen": Frozen,
    "plain": Plain,
    "slots": Slotted,
    "module_with_slots": SlottedLayer,
    "namedtuple": lambda w: Pair(1, w),
    "deque": lambda w: collections.deque([1, w]),
    "namespace": lambda w: types.SimpleNamespace(w=w),
    "user_list": lambda w: collections.UserList([w]),
    "user_dict": lambda w: collections.UserDict(w=w),
    "array": in_an_array,
    "partial": lambda w: functools.partial(tf.multiply, w),
    "schedule": lambda w: tf.optimizers.schedules.ExponentialDecay(w, 1, 0.5),
    "object_key": lambda w: {object(): w},
    "mixed_keys": lambda w: {1: w, "1": [], None: 2, (2, "a"): []},
    "nested": lambda w: [Record({"a": collections.deque([Slotted(Layer(Plain(w)))])})],
}
NAMELESS = {
    "set_of_modules": lambda w: {Layer(w)},
    "set_of_references": lambda w: frozenset({w.ref()}),
    "key": lambda w: {Layer(w): 0.5},
    "attribute_of_a_list": Labelled,
}
EVERY = NAMED | NAMELESS


def model(wrap, value):
    w = tf.Variable(value)
    return Layer(wrap(w)), w


@pytest.mark.parametrize("kind", EVERY)
def test_modules_and_saved_models_find_the_variable(kind, tmp_path):
    module, w = model(EVERY[kind], 5.0)
    assert [each is w for each in module.trainable_variables] == [True]
    tf.saved_model.save(module, tmp_path)
    assert [float(each) for each in tf.saved_model.load(tmp_path).trainable_variables] == [5]


@pytest.mark.parametrize("kind", NAMED)
def test_a_checkpoint_restores_the_variable(kind, tmp_path):
    (old, _), (new, w) = model(NAMED[kind], 5.0), model(NAMED[kind], 0.0)
    tf.train.Checkpoint(part=new.w).read(tf.train.Checkpoint(part=old.w).write(tmp_path / "run")).assert_consumed()
    assert float(w) == 5


@pytest.mark.parametrize("kind", NAMELESS)
def test_a_checkpoint_needs_some_name_for_each_variable(kind, tmp_path):
    (old, old_w), (new, w) = model(NAMELESS[kind], 5.0), model(NAMELESS[kind], 0.0)
    with pytest.raises(ValueError, match=r"(?s)`model/w` holds it.*Fix: keep it in an attribute"):
        tf.train.Checkpoint(model=old).write(tmp_path / "run")
    assert not list(tmp_path.iterdir())
    with pytest.raises(AssertionError, match="no value for: model/w"):
        tf.train.Checkpoint(model=new).read(tf.train.Checkpoint().write(tmp_path / "empty")).assert_consumed()
    old.named, new.named = old_w, w
    tf.train.Checkpoint(model=new).read(tf.train.Checkpoint(model=old).write(tmp_path / "run")).assert_consumed()
    assert float(w) == 5


def test_the_members_of_a_set_come_in_the_order_of_their_creation():
    layers = {Layer(tf.Variable(float(number))) for number in range(20)}
    assert [float(each) for each in Layer(layers).variables] == list(range(20))


@pytest.mark.parametrize("wrap", [Record, Slotted, types.SimpleNamespace])
def test_a_value_waits_for_a_variable_in_an_object(wrap, tmp_path):
    old, new = Layer(wrap(w=tf.Variable(5.0))), Layer(wrap(w=None))
    status = tf.train.Checkpoint(model=new).read(tf.train.Checkpoint(model=old).write(tmp_path / "run"))
    new.w.w = tf.Variable(0.0)
    assert float(new.w.w) == 5
    status.assert_consumed()


@pytest.mark.parametrize("wrap", [Record, Slotted, Plain, SlottedLayer])
def test_a_trace_notices_that_an_object_has_another_variable(wrap):
    holder = wrap(None)
    module = Layer(collections.deque([holder]))
    total = tf.function(lambda: sum(module.trainable_variables, tf.constant(0.0)))
    found = [float(total())]
    for value in (1.0, 2.0):
        holder.w = tf.Variable(value)
        found.append(float(total()))
    assert found == [0, 1, 2]


def test_a_long_chain_of_objects_is_followed(tmp_path):
    chain, w = None, tf.Variable(1.0)
    for _ in range(3000):
        chain = Record(chain)
    module = Layer([chain, w])
    assert len(module.variables) == 1
    assert len(tf.train.list_variables(tf.train.Checkpoint(model=module).write(tmp_path / "run"))) == 2


def test_an_object_with_no_state_is_taken_for_a_mistake():
    with pytest.raises(ValueError, match="cannot save `settings`, which is a Record"):
        tf.train.Checkpoint(settings=Record(0.1))


def test_a_loaded_container_keeps_its_order_and_its_plain_items(tmp_path):
    w = tf.Variable(1.0)
    tf.saved_model.save(Layer({"z": w, "rate": 0.5, "a": ("relu", w, 3), "gap": None, "m": [w, True]}), tmp_path)
    loaded = tf.saved_model.load(tmp_path).w
    found = tf.nest.map_structure(lambda item: "w" if item is loaded["z"] else item, loaded)
    assert list(found.items()) == [
        ("z", "w"),
        ("rate", 0.5),
        ("a", ("relu", "w", 3)),
        ("gap", None),
        ("m", ["w", True]),
    ]
