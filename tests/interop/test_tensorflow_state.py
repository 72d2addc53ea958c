"""Models with state, checkpoints, and TensorFlow's other loaders."""

import numpy as np
import pytest
import tensorflow

import autograph

both_ways = pytest.mark.parametrize(
    ("saver", "loader"), [(autograph, tensorflow), (tensorflow, autograph)], ids=["out", "in"]
)
X = np.array([[1.0, 2.0], [0.5, -1.0], [0.0, 3.0]], np.float32)


def recurrent(tf):
    class Recurrent(tf.Module):
        def __init__(self):
            super().__init__()
            self.w = tf.Variable([[0.5, -0.2], [0.1, 0.3]], name="w")
            self.parts = {"shared": self.w, "list": [tf.Variable([0.1, 0.2]), (tf.Variable(1.5),)]}
            self.calls = tf.Variable(0, trainable=False)

        @tf.function(input_signature=[tf.TensorSpec([None, 2], name="x")])
        def __call__(self, x):
            tf.debugging.Assert(tf.shape(x)[0] < 9, ["too long"])
            hidden, states = tf.zeros([1, 2]), tf.TensorArray(tf.float32, tf.shape(x)[0])
            for t in tf.range(tf.shape(x)[0]):
                hidden = tf.tanh((hidden + x[t]) @ self.w + self.parts["list"][0])
                if hidden[0, 0] > 0:
                    hidden *= self.parts["list"][1][0]
                    self.calls.assign_add(1)
                states = states.write(t, hidden[0])
            return {"states": states.stack(), "calls": self.calls.read_value()}

        @tf.function
        def scaled(self, x, by=2.0, *, negate=False):
            return -x * by if negate else x * by

    return Recurrent()


def gradient(tf, model):
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(model(tf.constant(X))["states"] ** 2)
    return tape.gradient(total, model.w).numpy()


@both_ways
def test_a_model_keeps_its_objects_state_assertions_and_gradients(saver, loader, tmp_path):
    model = recurrent(saver)
    model.scaled(saver.constant(1.0)), model.scaled(saver.constant(1.0), 3.0, negate=True)
    saver.saved_model.save(model, str(tmp_path))
    loaded = loader.saved_model.load(str(tmp_path))
    for call in (loaded, lambda x: loaded.signatures["serving_default"](x=x)):
        wanted, got = model(saver.constant(X)), call(loader.constant(X))
        np.testing.assert_allclose(got["states"].numpy(), wanted["states"].numpy(), rtol=1e-5)
        assert int(got["calls"]) == int(wanted["calls"]) == int(loaded.calls.numpy()) > 0
    assert loaded.parts["shared"] is loaded.w and not loaded.calls.trainable
    assert [
        float(loaded.scaled(loader.constant(1.0))),
        float(loaded.scaled(loader.constant(2.0), by=3.0, negate=True)),
    ] == [2, -6]
    np.testing.assert_allclose(gradient(loader, loaded), gradient(saver, model), rtol=1e-4)
    with pytest.raises(loader.errors.InvalidArgumentError, match="too long"):
        loaded(loader.zeros([9, 2]))


@both_ways
def test_a_model_survives_being_saved_again_by_the_other(saver, loader, tmp_path):
    model = recurrent(saver)
    saver.saved_model.save(model, str(tmp_path / "first"))
    loader.saved_model.save(loader.saved_model.load(str(tmp_path / "first")), str(tmp_path / "second"))
    again = saver.saved_model.load(str(tmp_path / "second"))
    np.testing.assert_allclose(
        again(saver.constant(X))["states"].numpy(), model(saver.constant(X))["states"].numpy(), rtol=1e-5
    )


def test_a_session_runs_the_top_graph_as_tensorflow_serving_does(tmp_path):
    model = recurrent(autograph)
    autograph.saved_model.save(model, tmp_path)
    with tensorflow.compat.v1.Session(graph=tensorflow.Graph()) as session:
        signature = tensorflow.compat.v1.saved_model.load(session, ["serve"], str(tmp_path)).signature_def[
            "serving_default"
        ]
        states = session.run(signature.outputs["states"].name, {signature.inputs["x"].name: X})
    np.testing.assert_allclose(states, model(X)["states"].numpy(), rtol=1e-5)


def test_tensorflow_lite_converts_loops_branches_and_state(tmp_path):
    model = recurrent(autograph)
    autograph.saved_model.save(model, tmp_path)
    converted = tensorflow.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert()
    run = tensorflow.lite.Interpreter(model_content=converted).get_signature_runner()
    for _ in range(2):
        got, wanted = run(x=X), model(X)
        np.testing.assert_allclose(got["states"], wanted["states"].numpy(), rtol=1e-5)
        assert got["calls"] == wanted["calls"].numpy()


@both_ways
def test_printing_and_large_constants_travel(saver, loader, tmp_path, capfd):
    table, module = saver.constant(np.arange(300_000.0)), saver.Module()

    def run(i):
        saver.print("item", saver.gather(table, [i]))
        return table[i]

    module.run = saver.function(run, [saver.TensorSpec([], saver.int32)])
    saver.saved_model.save(module, str(tmp_path))
    assert float(loader.saved_model.load(str(tmp_path)).run(loader.constant(7))) == 7
    assert "item [7]\n" in capfd.readouterr().err


@both_ways
def test_random_functions_keep_their_distributions(saver, loader, tmp_path):
    module, size = saver.Module(), [20_000]
    module.generator = saver.random.Generator.from_seed(1)

    def draw():
        random, logits = saver.random, saver.math.log([[0.25, 0.75]])
        samples = [
            random.uniform(size),
            random.normal(size, 2.0),
            module.generator.normal(size),
            random.gamma(size, 3.0),
        ]
        samples += [
            random.poisson(size, 4.0),
            random.categorical(logits, size[0]),
            random.uniform(size, 0, 4, saver.int32),
        ]
        samples += [
            random.stateless_normal(size, [1, 2]),
            random.truncated_normal(size),
            saver.nn.dropout(saver.ones(size), 0.5),
        ]
        return [saver.cast(sample, saver.float32) for sample in samples]

    module.draw = saver.function(draw, [])
    saver.saved_model.save(module, str(tmp_path))
    loaded = loader.saved_model.load(str(tmp_path))
    first, second = ([sample.numpy() for sample in loaded.draw()] for _ in range(2))
    np.testing.assert_allclose([sample.mean() for sample in first], [0.5, 2, 0, 3, 4, 0.75, 1.5, 0, 0, 1], atol=0.1)
    np.testing.assert_allclose(
        [sample.var() for sample in first], [1 / 12, 1, 1, 3, 4, 3 / 16, 1.25, 1, 0.774, 1], rtol=0.1
    )
    assert [np.array_equal(*pair) for pair in zip(first, second)] == [False] * 7 + [True, False, False]


def with_custom_gradient(tf, folder):
    @tf.custom_gradient
    def doubled(x):
        square = x * x
        return x * 2, lambda upstream: upstream * square

    module = tf.Module()
    module.run = tf.function(lambda x: doubled(x) + tf.nn.silu(x - 3), [tf.TensorSpec([])])
    tf.saved_model.save(module, str(folder))


def slope_at_three(tf, function):
    x = tf.constant(3.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return float(tape.gradient(y, x))


def test_we_keep_tensorflows_custom_gradients(tmp_path):
    with_custom_gradient(tensorflow, tmp_path)
    assert slope_at_three(autograph, autograph.saved_model.load(tmp_path).run) == pytest.approx(9.5)


def test_tensorflow_refuses_to_guess_our_custom_gradients(tmp_path):
    with_custom_gradient(autograph, tmp_path)
    loaded = tensorflow.saved_model.load(str(tmp_path))
    assert float(loaded.run(3.0)) == 6
    with pytest.raises(LookupError, match="custom gradient"):
        slope_at_three(tensorflow, loaded.run)


def test_every_missing_op_is_named_at_once(tmp_path):
    tf, module = tensorflow, tensorflow.Module()
    module.first = tf.function(
        lambda x: tf.cond(x > 0, lambda: tf.math.special.dawsn(x), lambda: x), [tf.TensorSpec([])]
    )
    module.second = tf.function(lambda x: tf.strings.length(tf.strings.as_string(x)), [tf.TensorSpec([])])
    tf.saved_model.save(module, str(tmp_path))
    with pytest.raises(ValueError, match="lacks: AsString, Dawsn, StringLength"):
        autograph.saved_model.load(tmp_path)


class Training:
    def __init__(self, tf, optimizer):
        self.tf, self.model = tf, tf.Module()
        self.model.layers = [{"a/b.c": tf.Variable([1.0, 2.0])}, tf.Variable(3.0)]
        self.model.label = tf.Variable(["x", "yz"], trainable=False)
        name, options = optimizer
        self.optimizer, self.generator = (
            getattr(tf.keras.optimizers, name)(0.1, **options),
            tf.random.Generator.from_seed(1),
        )
        self.checkpoint = tf.train.Checkpoint(model=self.model, optimizer=self.optimizer, generator=self.generator)

    def steps(self, count):
        variables = [self.model.layers[0]["a/b.c"], self.model.layers[1]]
        for _ in range(count):
            self.optimizer.apply_gradients([(variable * variable - 0.5, variable) for variable in variables])
            self.generator.normal([3])
        return np.hstack([variable.numpy() for variable in variables])


@both_ways
@pytest.mark.parametrize(
    "optimizer",
    [
        ("Adam", {}),
        ("AdamW", {"weight_decay": 0.1}),
        ("SGD", {"momentum": 0.9}),
        ("RMSprop", {"momentum": 0.5, "centered": True}),
    ],
    ids=lambda pair: pair[0],
)
def test_training_resumes_in_the_other_library(saver, loader, optimizer, tmp_path):
    first, second = Training(saver, optimizer), Training(loader, optimizer)
    manager = saver.train.CheckpointManager(first.checkpoint, str(tmp_path), 2)
    for _ in range(3):
        first.steps(1)
        manager.save()
    second.model.label.assign(["", ""])
    resumed = loader.train.CheckpointManager(second.checkpoint, str(tmp_path), 2)
    assert resumed.checkpoints == manager.checkpoints
    status = second.checkpoint.restore(loader.train.latest_checkpoint(str(tmp_path)))
    assert second.generator.state.numpy().tolist() == first.generator.state.numpy().tolist()
    assert second.model.label.numpy().tolist() == [b"x", b"yz"]
    np.testing.assert_allclose(second.steps(3), first.steps(3), rtol=1e-4)
    status.assert_consumed()
    assert loader.train.list_variables(str(tmp_path)) == saver.train.list_variables(str(tmp_path))
    assert resumed.save().endswith("ckpt-4") and not (tmp_path / "ckpt-2.index").exists()


def test_we_read_an_index_of_many_blocks(tmp_path):
    names = [f"{'long_' * 200}{number}" for number in range(3000)]
    values = [tensorflow.constant(number) for number in range(len(names))]
    tensorflow.raw_ops.SaveV2(
        prefix=str(tmp_path / "many"), tensor_names=names, shape_and_slices=[""] * len(names), tensors=values
    )
    assert autograph.train.list_variables(tmp_path / "many") == [(name, []) for name in sorted(names)]
    assert autograph.train.load_variable(tmp_path / "many", names[1234]) == 1234
