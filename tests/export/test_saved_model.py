"""Saving a model and loading it again."""

import collections
import dataclasses
import gc
import pathlib
import subprocess
import sys

import numpy as np
import pytest
from models import Halver, Layer, Training
from test_graph_encoding import outline

import autograph as tf

FORMAT_1 = pathlib.Path(__file__).with_name("format_1")
X = [[3.0, 1.0], [0.5, 2.0]]


@pytest.fixture
def round_trip(tmp_path):
    def run(model, **options):
        tf.saved_model.save(model, tmp_path / "model", **options)
        return tf.saved_model.load(tmp_path / "model")

    return run


def holding(**attributes):
    module = tf.Module()
    vars(module).update(attributes)
    return module


def as_lists(result):
    return tf.nest.map_structure(lambda x: x.numpy().tolist(), result)


def check_halver(loaded):
    assert (
        as_lists(loaded(X))
        == as_lists(loaded.signatures["serving_default"](x=X))
        == {"x": [[0.75, 0.5], [0.125, 1]], "peaks": [4, 2]}
    )
    assert loaded.again is loaded.layers[0] and loaded.layers[1] is None and loaded.calls.numpy() == 2
    assert (loaded.again.w.name, loaded.calls.trainable, loaded.label.numpy().tolist()) == ("w:0", False, [b"a", b"bc"])
    with tf.GradientTape() as tape:
        total = 100 * tf.reduce_sum(loaded(X)["x"])
    assert as_lists(tape.gradient(total, loaded.again.w)) == [[3.5, 3.5], [3, 3]]  # Clipped by the custom gradient.
    with pytest.raises(ValueError, match=r"still 1907\.3 after 20 steps") as caught:
        loaded([[0.0, 1e9]])
    assert type(caught.value).__name__ == "TooLarge" and "models.py" in caught.value.__notes__[0]


def test_a_model_keeps_its_objects_functions_gradients_and_errors(round_trip, backend):
    check_halver(round_trip(Halver()))


def test_files_of_format_version_1_still_open():
    check_halver(tf.saved_model.load(FORMAT_1 / "model"))
    training = Training()
    status = training.checkpoint.restore(tf.train.latest_checkpoint(FORMAT_1 / "checkpoint"))
    uninterrupted = Training()
    assert float(training.step()) == pytest.approx([float(uninterrupted.step()) for _ in range(4)][-1], rel=1e-5)
    status.assert_consumed()


def test_the_graph_is_the_one_that_was_traced(round_trip):
    model = Halver()
    assert outline(round_trip(model).__call__.get_concrete_function()._graph) == outline(
        model.__call__.get_concrete_function()._graph
    )


def test_a_loaded_model_can_be_traced_tuned_and_saved_again(round_trip, backend):
    loaded, optimizer = round_trip(Halver()), tf.optimizers.SGD(0.5)

    @tf.function
    def tune(x):
        for _ in tf.range(2):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(loaded.again(x))
            optimizer.apply_gradients([(tape.gradient(loss, loaded.again.w), loaded.again.w)])

    tune(tf.ones([1, 2]))
    again = round_trip(loaded)
    assert as_lists(again.again.w) == [[0, -1], [-1, 1]] and len(again.trainable_variables) == 2
    assert as_lists(again.signatures["serving_default"](x=X)) == as_lists(loaded(X))


def test_a_function_outlives_the_loaded_object(round_trip):
    signature = round_trip(Halver()).signatures["serving_default"]
    gc.collect()
    assert as_lists(signature(x=X))["peaks"] == [4, 2]
    with tf.GradientTape() as tape:
        x = signature(x=X)["x"]
    assert any(each is not None for each in tape.gradient(x, signature.trainable_variables))


def test_loading_needs_neither_the_source_nor_tensorflow(tmp_path):
    tf.saved_model.save(Halver(), tmp_path)
    assert b"reduce_max(x)" not in (tmp_path / "saved_model.pb").read_bytes()
    code = "import sys, autograph; model = autograph.saved_model.load('.'); "
    code += "print(model([[3., 1.]])['peaks'].numpy(), 'tensorflow' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
        == "[3.  1.5] False\n"
    )


def test_each_trace_serves_its_own_arguments(round_trip):
    Pair = collections.namedtuple("Pair", "second first")

    @dataclasses.dataclass
    class Point:
        y: object
        x: object

    @tf.function
    def function(value, mode="double", *rest, scale=1.0, **named):
        if isinstance(value, Point):
            return Point(value.x, None)
        return {"b": Pair(value * 2 if mode == "double" else value + 1, sum(rest) * scale), "a": named}

    one, many = tf.constant(1.0), tf.constant([1, 2])
    calls = [((one,), {}), ((many, "next"), {}), ((one, "next", one, one), {"scale": 3.0, "z": many, "c": one})]
    wanted = [as_lists(function(*args, **kwargs)) for args, kwargs in calls]
    function(Point(one, many))
    loaded = round_trip(holding(function=function)).function
    assert [as_lists(loaded(*args, **kwargs)) for args, kwargs in calls] == wanted
    assert loaded(value=1.0)["b"].second.numpy() == 2 and loaded(Point(one, many)).y.numpy().tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"(?s)no trace for .*'other'.*These were saved"):
        loaded(one, "other")


def test_the_most_specific_trace_is_chosen(round_trip):
    function = tf.function(lambda x: tf.constant(2 if x.shape.is_fully_defined() else -1))
    function.get_concrete_function(tf.TensorSpec([None])), function.get_concrete_function(tf.TensorSpec([2]))
    loaded = round_trip(holding(function=function)).function
    assert [int(loaded(tf.ones([size]))) for size in (2, 3)] == [2, -1]


def test_a_trace_that_is_out_of_date_is_made_again(round_trip):
    model = holding(scale=2.0)
    model.run = tf.function(lambda x: x * model.scale)
    model.run(tf.constant(1.0))
    model.scale = 5.0
    assert round_trip(model).run(tf.constant(1.0)).numpy() == 5


def test_signatures_name_their_inputs_and_outputs(round_trip):
    function = tf.function(lambda b, a: (b - a, b))
    concrete = function.get_concrete_function(tf.TensorSpec([], name="minuend"), tf.TensorSpec([]))
    loaded = round_trip(holding(concrete=concrete), signatures={"minus": concrete})
    assert as_lists(loaded.signatures["minus"](a=1.0, minuend=5.0)) == {"output_0": 4, "output_1": 5}
    assert as_lists(loaded.concrete(5.0, 1.0)) == (4, 5)
    with pytest.raises(ValueError, match="must be a ConcreteFunction"):
        round_trip(tf.Module(), signatures=function)
    with pytest.raises(ValueError, match="flat list or dict"):
        round_trip(tf.Module(), signatures=tf.function(lambda x: {"a": [x]}, [tf.TensorSpec([])]))


def test_what_a_function_captures_goes_with_it(round_trip, tmp_path):
    small, large, stray = tf.constant([1.0, 2.0]), tf.range(400_000.0), tf.Variable(10.0)
    run = tf.function(lambda i: small[i] + large[i] + stray.assign_add(1.0), [tf.TensorSpec([], tf.int32)])
    loaded = round_trip(round_trip(holding(run=run)))
    assert [float(loaded.run(1)), float(loaded.run(1)), float(stray)] == [14, 15, 10]
    assert (tmp_path / "model" / "saved_model.pb").stat().st_size < 50_000 and len(loaded.variables) == 1


def test_a_loaded_function_draws_from_the_stream_of_its_process(round_trip):
    model = holding(draw=tf.function(lambda: tf.stack([tf.random.normal([]), tf.random.normal([], seed=4)]), []))
    loaded, draws = round_trip(model), []
    for each in (model, loaded):
        tf.random.set_seed(1)
        draws.append([as_lists(each.draw()) for _ in range(2)])
    assert draws[0] == draws[1] and draws[1][0] != draws[1][1] and not loaded.variables


def test_cycles_odd_names_and_open_shapes_are_kept(round_trip):
    model = holding(
        table={"a/b": tf.Variable([1], shape=[None], name="my weights!"), 3: (Layer([[1.0]]),)},
        anything=tf.Variable(1.0, shape=tf.TensorShape(None)),
    )
    model.itself, model.optimizer, model.generator = model, tf.optimizers.Adam(), tf.random.Generator.from_seed(1)
    loaded = round_trip(model)
    assert loaded.itself is loaded and type(loaded.table["3"]) is tuple
    assert as_lists([loaded.table["a/b"].assign([1, 2]), loaded.anything.assign([2.0])]) == [[1, 2], [2]]


def test_a_call_back_into_python_is_refused_with_its_line(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([])])
    def run(x):
        return tf.py_function(np.sin, [x], tf.float32)

    with pytest.raises(
        ValueError, match=r"(?s)py_function\) cannot be saved.*test_saved_model.py.*return tf.py_function.*Fix"
    ):
        tf.saved_model.save(holding(run=run), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_custom_gradient_that_calls_python_is_an_error_only_when_needed(round_trip):
    @tf.custom_gradient
    def odd(x):
        return x * 2, lambda upstream: tf.reshape(tf.numpy_function(np.negative, [upstream], tf.float32), [])

    loaded, x = round_trip(holding(run=tf.function(odd, [tf.TensorSpec([])]))), tf.Variable(1.0)
    assert loaded.run(x).numpy() == 2
    with pytest.raises(NotImplementedError, match="left behind"), tf.GradientTape() as tape:
        tape.gradient(loaded.run(x), x)


def test_results_and_arguments_that_a_file_cannot_hold(round_trip):
    maybe = tf.function(lambda x: x if x > 0 else (x, x), [tf.TensorSpec([])])
    with pytest.raises(ValueError, match="returns a value whose kind or length depends on a tensor"):
        round_trip(holding(maybe=maybe))
    applied = tf.function(lambda layer: layer.w + 1)
    applied(layer := Layer(1.0))
    with pytest.warns(UserWarning, match="left out of the saved model, since it takes the Layer"):
        assert not round_trip(holding(applied=applied, layer=layer)).applied.concrete_functions


def test_a_loaded_raise_is_caught_by_an_except(round_trip):
    loaded = round_trip(Halver())

    @tf.function
    def guarded(x):
        try:
            return loaded(x)["x"]
        except ValueError:
            return x

    assert guarded(tf.fill([1, 2], 2.0**30)).numpy().tolist() == [[2**30, 2**30]]
    assert guarded(tf.ones([1, 2])).numpy().tolist() == loaded(tf.ones([1, 2]))["x"].numpy().tolist()


def test_mistakes_get_clear_errors(tmp_path, round_trip):
    with pytest.raises(OSError, match="no saved model"):
        tf.saved_model.load(tmp_path)
    with pytest.raises(ValueError, match="needs a tf.Module"):
        tf.saved_model.save([1], tmp_path)
    with pytest.raises(NotImplementedError, match="inside a tf.function"):
        tf.function(lambda: tf.saved_model.save(tf.Module(), tmp_path))()
    with pytest.raises(AttributeError, match="It has: again, calls"):
        round_trip(Halver()).missing
    with pytest.raises(ValueError, match="serve"):
        tf.saved_model.load(tmp_path / "model", tags=["train"])


@pytest.mark.parametrize("wrong", [".", "10/saved_model.pb"])
def test_a_near_miss_names_the_folder_that_has_a_model(tmp_path, wrong):
    for version in ("9", "10"):
        tf.saved_model.save(tf.Module(), tmp_path / version)
    with pytest.raises(FileNotFoundError) as caught:
        tf.saved_model.load(tmp_path / wrong)
    assert f"There is one in {tmp_path / '10'}." in str(caught.value)


def test_fine_tuning_keeps_a_variable_within_its_constraint(round_trip):
    model = holding(w=tf.Variable([1.0, 3.0], constraint=lambda w: w if tf.reduce_min(w) > 0 else tf.abs(w)))
    loaded = round_trip(round_trip(model))
    for each in (model, loaded):
        tf.optimizers.SGD(1.0).apply_gradients([(tf.constant([2.0, 1.0]), each.w)])
    assert as_lists(loaded.w) == as_lists(model.w) == [1, 2]
