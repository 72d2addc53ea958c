"""Dataclasses and attrs classes work wherever a structure does. The oracle is the same program with a dict."""

import dataclasses

import attrs
import numpy as np
import pytest

import autograph as tf


# The fields are not in alphabetical order, which is a dict's.
@dataclasses.dataclass
class Plain:
    y: object
    x: object


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class Frozen:
    y: object
    x: object


@dataclasses.dataclass(frozen=True)
class WithDefaults:
    y: object = None
    x: object = None


@attrs.frozen
class Attrs:
    y: object
    x: object


KINDS = [Plain, Frozen, WithDefaults, Attrs]
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    """Structures are gone before a back end sees the graph."""
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")


def x_of(pair):
    return pair["x"] if isinstance(pair, dict) else pair.x


def y_of(pair):
    return pair["y"] if isinstance(pair, dict) else pair.y


def described(value, kind):
    if type(value) is kind:
        return {"x": described(x_of(value), kind), "y": described(y_of(value), kind)}
    if isinstance(value, (list, tuple)):
        return [described(item, kind) for item in value]
    return value if value is None else (value.dtype.name, value.numpy().tolist())


def columns(kind):
    return kind(y=tf.constant([1.0, 2.0, 3.0]), x=tf.constant([[1.0, 0.5], [2.0, 4.0], [-1.0, 3.0]]))


def add(kind):
    return lambda total, row: kind(y=y_of(total) * y_of(row), x=x_of(total) + x_of(row))


def gradient(kind, pair):
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([pair])
        target = kind(y=y_of(pair) ** 2, x=x_of(pair) * y_of(pair)[:, None])
    weights = kind(y=y_of(pair), x=x_of(pair))
    return tape.gradient(target, pair, weights), tape.gradient(y_of(target), [pair]), tape.jacobian(y_of(target), pair)


def map_fn(kind, pair):
    return tf.map_fn(lambda row: kind(y=x_of(row) * y_of(row), x=y_of(row) > 1), pair)


def map_fn_with_a_signature(kind, pair):
    signature = kind(y=tf.TensorSpec([2]), x=tf.bool)
    return tf.map_fn(lambda row: kind(y=x_of(row), x=y_of(row) > 1), pair, fn_output_signature=signature)


def vectorized_map(kind, pair):
    return tf.vectorized_map(lambda row: add(kind)(row, row), kind(y=y_of(pair)[:1], x=x_of(pair)))


def scan(kind, pair):
    return tf.scan(add(kind), pair), tf.scan(add(kind), pair, kind(y=2.0, x=tf.ones([2])), reverse=True)


def fold(kind, pair):
    return tf.foldl(add(kind), pair), tf.foldr(add(kind), pair, kind(y=tf.constant(2.0), x=tf.ones([2])))


def cond(kind, pair):
    return tf.cond(y_of(pair)[0] > 0, lambda: add(kind)(pair, pair), lambda: pair)


def while_loop(kind, pair):
    return tf.while_loop(lambda now: y_of(now)[1] < 20, lambda now: [add(kind)(now, pair)], [pair])


def loop_without_gradients(kind, pair):
    with tf.GradientTape() as tape:
        tape.watch(pair)
        total = tf.foldl(add(kind), pair, back_prop=False)
    return tape.gradient(total, pair)


def custom_gradient(kind, pair):
    @tf.custom_gradient
    def scaled(factor, label, pair):
        def backward(first, second):  # In the order of the leaves, so the result's fields have one gradient.
            return None, kind(y=None, x=(first + second) * 7.0)

        return kind(y=x_of(pair) * factor, x=x_of(pair) * factor), backward

    with tf.GradientTape() as tape:
        tape.watch(pair)
        result = scaled(2.0, "an option", pair)
    return result, tape.gradient(result, pair)


def py_function(kind, pair):
    def swapped(pair, factor):
        return kind(y=x_of(pair) * factor, x=y_of(pair) > 1)

    with tf.GradientTape() as tape:
        tape.watch(pair)
        result = tf.py_function(swapped, [pair, [2.0, 3.0]], kind(y=tf.float32, x=tf.bool))
    return result, x_of(tape.gradient(y_of(result), pair)), tf.numpy_function(y_of, [pair], tf.float32)


def dataset(kind, pair):
    rows = tf.data.Dataset.from_tensor_slices(pair).map(lambda row: add(kind)(row, row))
    both = tf.data.Dataset.zip(kind(y=rows.map(y_of), x=rows.map(x_of))).concatenate(rows)
    padded = both.padded_batch(2, kind(y=[], x=[3]), kind(y=0.0, x=9.0))
    return rows.reduce(kind(y=1.0, x=tf.zeros([2])), add(kind)), next(iter(padded))


def strategy(kind, pair):
    default = tf.distribute.get_strategy()
    result = default.run(lambda pair: tf.distribute.get_replica_context().all_reduce("sum", pair), args=(pair,))
    return default.reduce("mean", result, axis=0), default.gather(result, 0)


PROGRAMS = [
    *(gradient, map_fn, map_fn_with_a_signature, vectorized_map, scan, fold, cond, while_loop),
    *(loop_without_gradients, custom_gradient, py_function, dataset, strategy),
]


@every_kind
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_record_gives_what_a_dict_does(program, kind):
    expected = described(program(dict, columns(dict)), dict)
    assert described(program(kind, columns(kind)), kind) == expected
    assert described(tf.function(program)(kind, columns(kind)), kind) == expected


@every_kind
def test_a_generator_yields_records(kind):
    signature = kind(y=tf.TensorSpec([], tf.int32), x=tf.TensorSpec([None]))
    items = tf.data.Dataset.from_generator(lambda: [kind(y=1, x=[2.0])], output_signature=signature)
    assert items.element_spec == signature
    assert described(list(items), kind) == [{"x": ("float32", [2.0]), "y": ("int32", 1)}]
    with pytest.raises(TypeError, match="must have the structure"):
        list(tf.data.Dataset.from_generator(lambda: [(1, [2.0])], output_signature=signature))


@every_kind
def test_an_input_signature_converts_and_checks_each_field(kind):
    @tf.function(input_signature=[kind(y=tf.TensorSpec([], tf.float64), x=tf.TensorSpec([None], tf.float64))])
    def total(pair):
        return tf.reduce_sum(pair.x) * pair.y

    given = kind(y=2, x=[1, 2, 3])
    assert total(given).numpy() == total.get_concrete_function()(given).numpy() == 12
    assert given == kind(y=2, x=[1, 2, 3])
    assert total(kind(y=1.0, x=np.ones(4))).numpy() == 4
    assert total.experimental_get_tracing_count() == 1
    assert total(kind(y=tf.Variable(np.float64(3)), x=np.ones(5))).numpy() == 15
    with pytest.raises(TypeError, match=r"`pair\.x` of total\(\) must fit"):
        total(kind(y=2, x=[[1.0]]))
    with pytest.raises(TypeError, match="must be nested like"):
        total({"y": 2, "x": [1.0]})


@every_kind
def test_a_saved_function_takes_records_and_gives_named_tuples(kind, tmp_path):
    model = tf.Module()
    model.state = kind(y=tf.Variable(2.0), x=None)
    signature = [kind(y=tf.TensorSpec([None]), x=tf.TensorSpec([None, 2]))]
    model.f = tf.function(lambda pair: kind(y=pair.x * model.state.y, x=pair.y), input_signature=signature)
    tf.saved_model.save(model, str(tmp_path))
    result = tf.saved_model.load(str(tmp_path)).f(columns(kind))
    assert result._fields == ("y", "x")
    assert described(kind(**result._asdict()), kind) == described(model.f(columns(kind)), kind)


def test_an_attribute_that_is_no_field_cannot_be_saved(tmp_path):
    pair, model = columns(Plain), tf.Module()
    pair.z = pair.y * 2
    model.f = tf.function(lambda pair: pair.z + 1)
    model.f(pair)
    with pytest.raises(ValueError, match="uses `pair_z`, which is an attribute of an argument but not one of its"):
        tf.saved_model.save(model, str(tmp_path))


@every_kind
def test_tf_nest_has_a_record_for_a_leaf(kind):
    pair = columns(kind)
    assert not tf.nest.is_nested(pair)
    assert tf.nest.flatten({"a": [pair]})[0] is pair
    assert tf.nest.map_structure(type, [pair]) == [kind]


def test_a_gradient_is_made_without_the_records_own_code():
    @dataclasses.dataclass
    class Checked:
        used: object
        unused: object

        def __post_init__(self):
            self.size = len(self.unused)

    sources = Checked(tf.constant(3.0), tf.ones([2]))
    with tf.GradientTape() as tape:
        tape.watch(sources)
        target = sources.used**2
    gradients = tape.gradient(target, sources)
    assert (gradients.used.numpy(), gradients.unused) == (6, None)
    assert not hasattr(gradients, "size")


def test_a_change_to_a_global_record_is_seen():
    pair = columns(Plain)
    sums = tf.function(lambda: tf.map_fn(lambda row: row.y + row.x[0], pair))
    assert sums().numpy().tolist() == [2, 4, 2]
    pair.y = pair.y * 10
    assert sums().numpy().tolist() == [11, 22, 29]


def test_numbers_in_a_record_stay_pythons_in_a_while_loop():
    @tf.function
    def repeated(x):
        def body(now):
            return [Attrs(y=now.y, x=tf.add_n([now.x] * now.y))]

        return tf.while_loop(lambda now: now.x < 20, body, [Attrs(y=3, x=x)])[0].x

    assert repeated(tf.constant(1.0)).numpy() == 27


@dataclasses.dataclass(eq=False)
class Layer:
    weight: object
    owner: object = None

    @tf.custom_gradient
    def as_an_object(self, x):
        return x * self.weight, lambda upstream, variables: (upstream, [upstream * 5])

    @tf.custom_gradient
    def as_data(self, x):
        return x * self.weight, lambda upstream: (Layer(upstream * 5), upstream)

    @tf.custom_gradient
    def forgetful(self, x):
        return x * self.weight, lambda upstream: upstream


def weights_gradient(layer, method):
    with tf.GradientTape() as tape:
        result = getattr(layer, method)(tf.constant(2.0))
    return tape.gradient(result, layer.weight)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_a_variable_in_a_record_has_a_custom_gradient_in_either_way(wrap):
    layer = Layer(tf.Variable(3.0))
    assert wrap(weights_gradient)(layer, "as_data").numpy() == 5
    layer.owner = [layer]
    assert wrap(weights_gradient)(layer, "as_an_object").numpy() == 5
    with pytest.raises(TypeError, match="must take `variables=`"):
        wrap(weights_gradient)(layer, "forgetful")


def test_a_concrete_function_takes_a_record_that_holds_itself():
    layer = Layer(tf.constant(3.0))
    layer.owner = layer
    assert tf.function(lambda layer: layer.owner.weight * 2).get_concrete_function(layer)(layer).numpy() == 6
