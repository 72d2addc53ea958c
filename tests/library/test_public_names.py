"""The package as users meet it: its names, its modules, and what it says about those that it lacks."""

import functools
import importlib
import inspect
import os
import pathlib
import pickle
import pkgutil
import re
import subprocess
import sys

import pytest
from op_table import TABLE
from required_names import MEMBERS, REQUIRED

import autograph as tf

TESTS = pathlib.Path(__file__).parents[1]
SAVING = ("train", "saved_model")  # The tests of export check these.
NAMES = {owner: names.split() for owner, names in (REQUIRED | MEMBERS).items() if owner not in SAVING}


def resolve(path):
    return functools.reduce(getattr, filter(None, path.split(".")), tf)


def namespaces(module=tf):
    yield module
    for name in module.__all__:
        if inspect.ismodule(member := getattr(module, name)):
            yield from namespaces(member)


def python(code, folder):
    environment = os.environ | {"PYTHONPATH": str(pathlib.Path(tf.__file__).parents[1])}
    return subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("owner", NAMES)
def test_required_names_exist_and_are_documented(owner):
    for name in NAMES[owner]:
        member = resolve(f"{owner}.{name}")
        if callable(member) or isinstance(member, property):
            assert inspect.getdoc(member), name


def test_every_required_name_is_in_the_table_or_used_by_a_test():
    in_table = [resolve(name) for name in TABLE]
    words = {word for path in TESTS.rglob("*.py") for word in re.findall(r"\.(\w+)", path.read_text())}
    for owner, names in NAMES.items():
        for name in names:
            assert name.split(".")[-1] in words or any(resolve(f"{owner}.{name}") is each for each in in_table), name


def test_each_namespace_is_a_module_that_shows_only_documented_promises():
    for module in namespaces():
        assert importlib.import_module(module.__name__) is module
        assert dir(module) == sorted(module.__all__)
        public = {name for name, value in vars(module).items() if not (name[0] == "_" or inspect.ismodule(value))}
        assert public <= set(module.__all__)
        assert all(inspect.getdoc(getattr(module, name)) for name in public if callable(getattr(module, name)))


def test_every_other_package_says_that_it_is_private():
    others = {found.name for found in pkgutil.iter_modules(tf.__path__)} - {*tf.__all__, "__main__"}
    assert "api" in others
    for name in others:
        assert importlib.import_module(f"autograph.{name}").__doc__.startswith("Private."), name


def test_a_function_has_its_own_name_and_docstring_and_pickles_by_name():
    assert (tf.cos.__name__, tf.cos.__doc__) == ("cos", "The cosine.")
    assert all(pickle.loads(pickle.dumps(each)) is each for each in (tf.abs, tf.cos, tf.cumsum, tf.nn.max_pool))


def test_namespaces_load_on_first_use_by_any_kind_of_import(tmp_path):
    code = """
import sys, autograph
assert not {"autograph.nn", "autograph.data", "llvmlite", "gast", "google.protobuf"} & set(sys.modules)
import autograph.nn
from autograph import math
from autograph.linalg import inv
from autograph.keras.optimizers import Adam
print(autograph.nn.relu(math.log(inv([[2.0]]))).numpy(), Adam is autograph.optimizers.Adam, autograph.__version__)
"""
    assert python(code, tmp_path).stdout == f"[[0.]] True {tf.__version__}\n"


def test_a_users_modules_may_have_the_names_of_our_folders(tmp_path):
    for name in ("runtime", "tracing"):
        (tmp_path / f"{name}.py").write_text("OWNER = 'user'")
    code = "import autograph as tf, runtime, tracing; print(tf.function(tf.abs)(-1).numpy(), runtime.OWNER)"
    assert python(code, tmp_path).stdout == "1 user\n"


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("keras.layers", "tf.Module"),
        ("losses", "tf.nn"),
        ("zeros_initializer", "tf.zeros"),
        ("test.is_gpu_available", "list_physical_devices"),
        ("compat", "tf.function"),
        ("strings", "integer ids"),
        ("RaggedTensor", "sequence_mask"),
        ("sparse.softmax", "unsorted_segment_sum"),
        ("summary", "tf.print"),
        ("image", "from_tensor_slices"),
        ("data.TFRecordDataset", "from_generator"),
        ("linalg.LinearOperatorDiag", "linalg.solve"),
        ("SparseTensorSpec", "three TensorSpecs"),
        ("math.special", "SciPy"),
        ("experimental", "dataclass"),
        ("raw_ops", "custom_gradient"),
        ("bfloat16", "float32"),
        ("dtypes.bfloat16", "float32"),
        ("log", "tf.math.log"),
    ],
)
def test_a_name_that_is_not_offered_gives_the_alternative(path, advice):
    owner, _, name = path.rpartition(".")
    assert not hasattr(resolve(owner), name)
    with pytest.raises(AttributeError, match=advice):
        resolve(path)


def test_scopes_leave_results_alone(backend):
    @tf.function
    def double(x):
        with tf.init_scope():
            assert tf.executing_eagerly() and (tf.constant(2.0) + 1).numpy() == 3
        with tf.device("/CPU:0"), tf.name_scope("layer") as scope, tf.control_dependencies([tf.group(x), tf.no_op()]):
            assert scope == "layer/" and not tf.executing_eagerly()
            return 2 * x

    assert double(tf.constant(4.0)).numpy() == 8
    assert tf.get_logger().name == "autograph"


@pytest.mark.parametrize("name", ["/CPU:0", "CPU:0", "CPU", "cpu", "/device:CPU:0", "/GPU:7"])
def test_device_names_of_the_cpu_and_of_an_absent_gpu(name):
    with tf.device(name):
        assert (tf.ones([2]) + 1).device.endswith("/device:CPU:0")


def test_tensorflows_other_names_for_things():
    assert tf.data.experimental.AUTOTUNE == tf.data.AUTOTUNE
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
        tf.function(lambda x: x if x else -x, autograph=False)(tf.constant(1))


def test_nests():
    assert tf.nest.is_nested({}) and not tf.nest.is_nested(tf.ones([2]))
    tf.nest.assert_same_structure({"a": [1, 2]}, {"a": [None, "b"]})
    with pytest.raises(ValueError):
        tf.nest.assert_same_structure({"a": [1, 2]}, {"a": [1]})


def test_the_names_of_training_work_together():
    weights, unused = tf.Variable([1.0, 1.0]), tf.Variable(1.0)
    weights.scatter_update(tf.IndexedSlices([-3.0], [1]))
    with tf.GradientTape() as tape:
        loss = tf.nn.l2_loss(weights)
    slope, nothing = tape.gradient(loss, [weights, unused], unconnected_gradients=tf.UnconnectedGradients.NONE)
    tf.keras.optimizers.RMSprop(learning_rate=0.25, rho=0.75).apply_gradients([(slope, weights)])
    assert nothing is None and weights.numpy() == pytest.approx([0.5, -2.5])
