"""Pickles: those of release 0.1.0 open with `tf.Unpickler`, and new ones name nothing private."""

import copy
import inspect
import io
import os
import pathlib
import pickle
import pickletools
import subprocess
import sys

import joblib
import numpy as np
import pickled_things
import pytest
from joblib.numpy_pickle import NumpyUnpickler
from pickled_things import FOLDER, THINGS, public_names, read, resolve

import autograph as tf
from autograph.export import pickles

RELEASED = read("things")
PUBLIC = set(public_names())


@pytest.fixture(autouse=True)
def interpreter(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")


def unpickle(data):
    return tf.Unpickler(io.BytesIO(data)).load()


def assert_alike(seen, expected):
    """Equal, but for the last bits of floats."""
    if isinstance(expected, (list, tuple)):
        assert len(seen) == len(expected)
        for pair in zip(seen, expected):
            assert_alike(*pair)
    else:
        assert seen == (pytest.approx(expected, rel=1e-5) if type(expected) is float else expected)


def our_globals(data):
    """The paths from `tf` of what a pickle names. It must have protocol 2, whose opcodes hold the names themselves."""
    named = [argument.split() for opcode, argument, _ in pickletools.genops(data) if opcode.name == "GLOBAL"]
    paths = [(*module.split("."), name) for module, name in named]
    return {path[1:] for path in paths if path[0] == "autograph"}


def assert_names_nothing_private(thing):
    assert our_globals(pickle.dumps(thing, 2)) - PUBLIC == set()


@pytest.mark.parametrize("name", THINGS)
def test_what_the_release_pickled_behaves_as_it_did_there(name):
    _, look = THINGS[name]
    for data in RELEASED[name]["pickles"]:
        assert_alike(look(unpickle(data)), RELEASED[name]["seen"])


@pytest.mark.parametrize("name", THINGS)
def test_pickling_again_completes_the_migration(name):
    _, look = THINGS[name]
    thing = unpickle(RELEASED[name]["pickles"][-1])
    assert_names_nothing_private(thing)
    assert_alike(look(pickle.loads(pickle.dumps(thing))), RELEASED[name]["seen"])


@pytest.mark.parametrize("name", sorted(THINGS.keys() - {"with_assert_statement"}))  # That is no longer picklable.
def test_new_pickles_name_nothing_private_and_open_without_help(name):
    make, look = THINGS[name]
    thing = make()
    assert_names_nothing_private(thing)
    twins = pickle.loads(pickle.dumps(thing, 2)), pickle.loads(pickle.dumps(thing)), copy.deepcopy(thing)
    assert [look(twin) for twin in twins] == [look(thing)] * 3


def test_the_releases_graphs_compile(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "cpu")
    assert_alike(pickled_things.of_dataset(unpickle(RELEASED["mapped"]["pickles"][-1])), RELEASED["mapped"]["seen"])


def test_the_releases_assertions_keep_their_text_in_a_saved_model(tmp_path):
    data, model = unpickle(RELEASED["with_assertion"]["pickles"][-1]), tf.Module()
    model.count = tf.function(lambda: data.reduce(0, lambda total, item: total + tf.size(item)), [])
    tf.saved_model.save(model, tmp_path)
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large Condition x < y did not hold: x = 3 and y = 3"):
        tf.saved_model.load(tmp_path).count()


def test_a_private_name_would_be_noticed():
    assert our_globals(pickle.dumps(pickles._resolve, 2)) - PUBLIC == {("export", "pickles", "_resolve")}


def test_what_is_newer_than_the_release_names_nothing_private():
    optional = iter(tf.data.Dataset.range(3, 4)).get_next_as_optional()
    function = tf.function(pickled_things.double, strict=False, fast_math=True)
    assert_names_nothing_private([optional, function])
    optional, function = pickle.loads(pickle.dumps([optional, function]))
    assert optional.get_value() == 3
    assert " fast" in function.get_concrete_function(tf.ones([])).compiler_ir("graph")


def test_every_class_and_function_that_the_release_offered_is_found():
    for path, data in read("names").items():
        assert unpickle(data) is resolve(path), path


def test_every_public_class_and_function_is_pickled_by_a_public_name():
    for path in PUBLIC:
        members = inspect.getmembers(resolve(path), inspect.isfunction) if inspect.isclass(resolve(path)) else ()
        for each in [resolve(path), *[member for name, member in members if not name.startswith("_")]]:
            assert_names_nothing_private(each)
            assert pickle.loads(pickle.dumps(each)) is each, path


def test_a_new_process_finds_every_saved_name_and_pickles_errors_by_public_names():
    code = """
import pickle, autograph as tf
from autograph.export.pickles import _SAVED_NAMES
try:
    tf.ones([2])[5]
except Exception as error:
    assert b"autograph.runtime" not in pickle.dumps(error)
print(all(tf.Unpickler.find_moved(module, name) for module in _SAVED_NAMES for name in _SAVED_NAMES[module].split()))
"""
    environment = os.environ | {"PYTHONPATH": str(pathlib.Path(tf.__file__).parents[1])}
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert run.stdout == "True\n", run.stderr


def test_a_saved_name_of_a_later_release_is_refused():
    with pytest.raises(pickle.UnpicklingError, match="'Hologram', which needs a later autograph"):
        tf.Unpickler.restore("Hologram")


def test_other_names_are_left_alone():
    assert tf.Unpickler.find_moved("runtime.errors", "UsersOwnError") is None
    assert unpickle(pickle.dumps([np.arange(2), range(3)], 0))[1] == range(3)


def test_joblib_opens_the_releases_files_as_the_changelog_says(monkeypatch):
    def find_class(self, module, name):
        return tf.Unpickler.find_moved(module, name) or super(NumpyUnpickler, self).find_class(module, name)

    monkeypatch.setattr(NumpyUnpickler, "find_class", find_class)
    assert_alike(pickled_things.of_training(joblib.load(FOLDER / "adam.joblib")), RELEASED["adam"]["seen"])
