"""One of each kind of thing that release 0.1.0 could pickle, with a way to look at it. It runs on that release too.

`release_0_1` was written by running this file with the release on the path and the interpreter as its back end:
`python -c "import pickled_things; pickled_things.write()"`. Those files must always open, so never write them again.
"""

import collections
import functools
import gzip
import inspect
import pathlib
import pickle
import re
import tempfile

import joblib
import numpy as np

import autograph as tf

FOLDER = pathlib.Path(__file__).with_name("release_0_1")
PROTOCOLS = (2, 5)  # The first has other opcodes for names and for bytes.
Dataset = tf.data.Dataset
Pair = collections.namedtuple("Pair", "left right")


def halve_until_small(x):
    while x > 1:
        x = x // 2
    return x


def double(x):
    return x * 2


def clip(x):
    return tf.clip_by_value(x, -0.5, 0.5)


@tf.function
def decorated(x):
    return -x if x < 0 else x


@tf.custom_gradient
def straight_through(x):
    return x + 1, lambda upstream: upstream


def checked(x):
    tf.debugging.assert_less(x, tf.constant(3, tf.int64), message="too large")
    return tf.reshape(tf.range(6), [2, 3])[x % 2 :, None, ::-1]


def asserted(x):
    assert x < 3, x
    return x


def count_up_to(x):
    count = 0
    for _ in tf.range(x):
        count += 2**29
    return tf.constant(1, tf.int32) + count


def mismatched(x):
    for _ in tf.range(3):
        x = tf.cast(x, tf.int32)
    return x


class Weights(tf.Variable):
    pass


class Model(tf.Module):
    def __init__(self):
        super().__init__(name="model")
        self.kernel = tf.Variable([[1.0, 2.0], [3.0, 4.0]], name="kernel", constraint=self.bounded)
        self.layers = [{"bias": tf.Variable([0.5, -0.5], name="bias")}]
        self.tied = self.kernel
        self.compiled = tf.function(self.loss)

    def bounded(self, x):
        return tf.clip_by_value(x, -3.5, 3.5)

    def loss(self):
        return tf.reduce_sum(tf.square(self.kernel + self.layers[0]["bias"]))

    @tf.function
    def scaled(self, x):
        return x * self.kernel if x > 0 else self.kernel * 0

    @tf.function(autograph=False)
    def shifted(self, x):
        return x + self.kernel


def train(model, steps):
    for _ in range(steps):
        with tf.GradientTape() as tape:
            loss = model.loss()
        variables = model.trainable_variables
        model.optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))
    return model


def trained(kind, *args, **kwargs):
    model = Model()
    model.optimizer = getattr(tf.optimizers, kind)(*args, **kwargs)
    return train(model, 3)


def raised(function, *args):
    try:
        function(*args)
    except Exception as error:
        return error
    raise AssertionError("It did not raise.")


def used(dataset):
    """The dataset, with its caches filled."""
    list(dataset)
    tf.function(lambda items: items.reduce(0, lambda count, _: count + 1))(dataset)
    return dataset


def advanced(generator):
    generator.normal([3])
    return generator


def called(function, *args):
    function(*args)
    return function


def ragged():
    return tf.TensorArray(tf.float32, 2, infer_shape=False).write(0, [1.0]).write(1, [2.0, 3.0])


def subclassed():
    weights = Weights([1, 2], name="weights")
    weights.role = "table"
    return weights


def load_damaged():
    with tempfile.TemporaryDirectory() as folder:
        path = tf.train.Checkpoint(x=tf.Variable(1)).write(f"{folder}/saved")
        pathlib.Path(f"{path}.index").write_bytes(b"damaged" * 20)
        tf.train.Checkpoint(x=tf.Variable(1)).read(path)


def plain(value):
    """Tensors as lists, with their dtypes."""
    if tf.is_tensor(value):
        return value.dtype.name, np.array(value.numpy()).tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [type(value).__name__, *map(plain, value)] if isinstance(value, (list, tuple)) else value


def of_variable(x):
    settings = x.name, x.trainable, x.shape.rank, x.aggregation.name, x.constraint is clip, getattr(x, "role", None)
    return type(x).__name__, *settings, plain(x), plain(x.assign(x + x))


def of_model(model):
    assert model.tied is model.kernel and model.kernel.constraint.__self__ is model
    results = model.compiled(), model.scaled(tf.constant(2.0)), model.shifted(1.0)
    return model.name, [x.name for x in model.variables], plain(results)


def of_training(model):
    return plain([*train(model, 3).variables, *model.optimizer.variables])


def of_function(function):
    outcome = raised_or_returned(function, tf.constant([9])[0])
    return function.__name__, str(function.input_signature), outcome


def raised_or_returned(function, *args):
    try:
        return plain(function(*args))
    except TypeError:
        return "TypeError"


def traces_for_three_sizes(function):
    for size in (1, 2, 3):
        function(tf.ones([size]))
    return function.experimental_get_tracing_count()


def of_array(array):
    grown = array.write(0, array.read(1))
    return array.dtype.name, array.dynamic_size, plain([grown.read(i) for i in range(grown.size())])


def of_dataset(dataset):
    count = tf.function(lambda items: items.reduce(0, lambda count, _: count + 1))(dataset)
    return str(dataset.element_spec), plain(count), plain(list(dataset))


def of_shuffled(dataset):
    return sorted(int(item) for item in dataset)


def of_failing_dataset(dataset):
    error = raised(list, dataset)
    return plain(list(dataset.take(3))), type(error).__name__, re.sub(r"\n.*", "", str(error), flags=re.DOTALL)


def of_error(error):
    bases = [tf.errors.OpError, tf.errors.InvalidArgumentError, tf.errors.StagingError, ValueError, TypeError]
    text = re.sub(r'File ".*"(.*)(\n    .*)?', r"\1", str(error))  # The source's file is elsewhere by now.
    return type(error).__name__, [isinstance(error, base) for base in bases], text


def of_tape(tape):
    x = tf.constant(3.0)
    with tape:
        tape.watch(x)
        y = x * x
    return plain([tape.gradient(y, x), tape.gradient(y, x)])


def of_scope(scope):
    with scope:
        return tf.ones([]).device


def of_checkpoint(checkpoint):
    with tempfile.TemporaryDirectory() as folder:
        path = checkpoint.save(f"{folder}/saved")
        checkpoint.step.assign(0)
        checkpoint.restore(path).assert_consumed()
    return plain([checkpoint.step, checkpoint.save_counter])


schedules = tf.optimizers.schedules
numbers, matrix = Dataset.range(6), tf.constant([[2.0, 0.0], [0.0, 4.0]])

# By name: how to make the thing, and how to look at it. Looking may change it.
THINGS = {
    "tensors": (lambda: [tf.constant(x) for x in (1, [[1.5]], [b"a", b""], True, 1j, np.float16([]))], plain),
    "slice_of_variable": (lambda: tf.Variable([1, 2])[1:], plain),
    "variable": (lambda: tf.Variable([1.0], trainable=False, name="x", constraint=clip), of_variable),
    "variable_of_any_shape": (lambda: tf.Variable([1], shape=tf.TensorShape(None)), of_variable),
    "aggregated_variable": (lambda: tf.Variable(1.0, aggregation=tf.VariableAggregation.MEAN), of_variable),
    "subclass_of_variable": (subclassed, of_variable),
    "reference": (lambda: tf.Variable(2).ref(), lambda x: plain(x.deref())),
    "module": (Model, of_model),
    "dtypes": (lambda: [tf.float16, tf.uint64, tf.string], repr),
    "shapes": (lambda: [tf.TensorShape(None), tf.TensorShape([None, 2])], repr),
    "spec": (lambda: tf.TensorSpec([None], tf.int8, "x"), repr),
    "generator": (lambda: advanced(tf.random.Generator.from_seed(1)), lambda x: plain(x.uniform_full_int([2]))),
    "sgd": (lambda: trained("SGD", 0.01, momentum=0.5, gradient_accumulation_steps=2), of_training),
    "adam": (lambda: trained("Adam", schedules.CosineDecay(0.1, 10), amsgrad=True, use_ema=True), of_training),
    "adamw": (lambda: trained("AdamW", schedules.PolynomialDecay(0.1, 10)), of_training),
    "rmsprop": (lambda: trained("RMSprop", schedules.ExponentialDecay(0.1, 2, 0.5), centered=True), of_training),
    "schedule": (lambda: schedules.PiecewiseConstantDecay([1], [1.0, 0.5]), lambda x: plain([x(1), x(2)])),
    "blank_array": (lambda: tf.TensorArray(tf.int32, 2, element_shape=[1]), of_array),
    "written_array": (lambda: tf.TensorArray(tf.int32, 0, dynamic_size=True).write(0, 1).write(1, 2), of_array),
    "ragged_array": (tf.function(ragged), of_array),
    "indexed_slices": (lambda: tf.IndexedSlices([[1, 2]], [1], [2, 2]), lambda x: plain(tf.convert_to_tensor(x))),
    "decorated_function": (lambda: decorated, lambda x: x is decorated),
    "function": (lambda: called(tf.function(halve_until_small), tf.constant(4)), of_function),
    "function_as_written": (lambda: tf.function(halve_until_small, autograph=False), of_function),
    "function_with_signature": (lambda: tf.function(double, [tf.TensorSpec([], tf.int32)]), of_function),
    "relaxed_function": (lambda: tf.function(double, reduce_retracing=True), traces_for_three_sizes),
    "function_of_ours": (lambda: tf.function(tf.square), of_function),
    "method": (lambda: Model().scaled, lambda x: plain(x(tf.constant(2.0)))),
    "method_as_written": (lambda: Model().shifted, lambda x: plain(x(tf.constant(2.0)))),
    "methods_of_ours": (
        lambda: [tf.Variable.assign, tf.Variable.numpy, Dataset.range, tf.random.Generator.from_seed],
        lambda x: x == [tf.Variable.assign, tf.Variable.numpy, Dataset.range, tf.random.Generator.from_seed],
    ),
    "results": (
        lambda: [
            *[op([1, 1]) for op in (tf.unique, tf.unique_with_counts, tf.math.top_k)],
            *[op(tf.eye(2)) for op in (tf.linalg.qr, tf.linalg.slogdet)],
        ],
        lambda x: [(each._fields, plain(each)) for each in x],
    ),
    "slices": (lambda: used(Dataset.from_tensor_slices({"b": ([1, 2, 3], None), "a": [4, 5, 6]}).batch(2)), of_dataset),
    "zipped": (lambda: Dataset.zip(Pair(numbers.repeat(2).skip(1).take(7), numbers.repeat())), of_dataset),
    "batches": (lambda: numbers.repeat(2).batch(5, True).concatenate(numbers.padded_batch(4)), of_dataset),
    "mapped": (lambda: used(numbers.map(halve_until_small).filter(lambda x: x > 0).batch(2)), of_dataset),
    "with_overflow": (lambda: numbers.map(count_up_to), of_failing_dataset),
    "flat_mapped": (lambda: numbers.flat_map(lambda x: Dataset.range(x).map(double).batch(2)).unbatch(), of_dataset),
    "with_custom_gradient": (lambda: numbers.map(lambda x: straight_through(tf.cast(x, tf.float32))), of_dataset),
    "with_assertion": (lambda: numbers.map(checked), of_failing_dataset),
    "with_assert_statement": (lambda: numbers.map(asserted), of_failing_dataset),
    "shuffled_once": (lambda: numbers.shuffle(4, seed=1, reshuffle_each_iteration=False), of_dataset),
    "shuffled": (lambda: numbers.shuffle(4), of_shuffled),
    "flat_shuffled": (lambda: numbers.flat_map(lambda x: Dataset.range(x).shuffle(2)), of_shuffled),
    "shape_error": (lambda: raised(tf.add, matrix, tf.ones([3])), of_error),
    "dtype_error": (lambda: raised(tf.sqrt, tf.constant("a")), of_error),
    "error_in_the_run": (lambda: raised(tf.function(lambda i: matrix[i]), tf.constant(5)), of_error),
    "staging_error": (lambda: raised(tf.function(mismatched), tf.constant(True)), of_error),
    "symbolic_error": (lambda: raised(tf.function(lambda x: x.numpy()), matrix), of_error),
    "end_of_data": (lambda: raised(next, iter(Dataset.range(0))), of_error),
    "missing_file": (lambda: raised(tf.saved_model.load, "no such model"), of_error),
    "damaged_file": (lambda: raised(load_damaged), of_error),
    "tape": (lambda: tf.GradientTape(persistent=True), of_tape),
    "checkpoint": (lambda: tf.train.Checkpoint(step=tf.Variable(7)), of_checkpoint),
    "manager": (
        lambda: tf.train.CheckpointManager(tf.train.Checkpoint(step=tf.Variable(7)), "no such folder", 2),
        lambda x: (x.directory, x.checkpoints, of_checkpoint(x.checkpoint)),
    ),
    "devices": (lambda: [tf.config.list_physical_devices("CPU"), tf.config.list_logical_devices("CPU")], repr),
    "device_scope": (lambda: tf.device("CPU:0"), of_scope),
    "enums": (lambda: [tf.distribute.ReduceOp.SUM, tf.UnconnectedGradients.ZERO], repr),
    "contexts": (lambda: [tf.distribute.InputContext(2, 1), tf.distribute.experimental.ValueContext(1, 2)], repr),
    "replica_context": (tf.distribute.get_replica_context, lambda x: x.strategy.num_replicas_in_sync),
    "traces": (lambda: called(tf.function(double), matrix).traces(), lambda x: [each.signature for each in x]),
    "explanation": (lambda: tf.explain(decorated, tf.constant(1)), lambda x: str(x).splitlines()[0]),
    "profile": (lambda: tf.profile(decorated, tf.constant(-1)), lambda x: (plain(x.result), str(x).splitlines()[0])),
}


def public_names(module=tf, path=()):
    """The path from `tf` to each public class and function."""
    for name in module.__all__:
        if inspect.ismodule(member := getattr(module, name)):
            yield from public_names(member, (*path, name))
        elif inspect.isclass(member) or inspect.isfunction(member):
            yield (*path, name)


def resolve(path):
    return functools.reduce(getattr, path, tf)


def write():
    """For each thing, store its pickles, and what the release then saw when it looked at it."""
    things = {}
    for name, (make, look) in THINGS.items():
        thing = make()
        things[name] = {"pickles": [pickle.dumps(thing, protocol) for protocol in PROTOCOLS], "seen": look(thing)}
    names = {path: pickle.dumps(resolve(path)) for path in public_names()}
    for file, contents in (("things", things), ("names", names)):
        (FOLDER / f"{file}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(contents), mtime=0))
    joblib.dump(THINGS["adam"][0](), FOLDER / "adam.joblib")


def read(file):
    """What `write` stored. The outer pickle holds nothing of autograph's."""
    return pickle.loads(gzip.decompress((FOLDER / f"{file}.pickle.gz").read_bytes()))
