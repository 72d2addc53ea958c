"""What the first release wrote still restores, whole, and each run goes on as it did then."""

import json
import pathlib
import shutil

import pytest
import runs

import autograph as tf

FOLDER = pathlib.Path(__file__).with_name("format_1") / "runs"
NEXT = json.loads((FOLDER / "next.json").read_text())


def test_iterators_go_on_with_the_same_items():
    checkpoint = runs.iterators()
    checkpoint.read(FOLDER / "iterators").assert_consumed()
    found = {name: runs.take(getattr(checkpoint, name), runs.WANTED) for name in runs.PIPELINES}
    assert found == {name: NEXT[name] for name in runs.PIPELINES}


def test_a_graph_goes_on_with_a_shuffle_that_had_got_further(backend):
    iterator, fetch = iter(runs.PIPELINES["shuffled"]()), tf.function(lambda iterator: next(iterator))
    for _ in range(30):
        fetch(iterator)
    tf.train.Checkpoint(shuffled=iterator).read(FOLDER / "iterators").assert_existing_objects_matched()
    assert [[fetch(iterator).numpy().tolist()] for _ in range(runs.WANTED)] == NEXT["shuffled"]


def test_a_manager_resumes_training(tmp_path):
    fit, folder = runs.Fit(), shutil.copytree(FOLDER / "managed", tmp_path / "managed")
    checkpoint = tf.train.Checkpoint(fit=fit)
    manager = tf.train.CheckpointManager(checkpoint, folder, max_to_keep=2)
    checkpoint.restore(manager.latest_checkpoint).assert_consumed()
    assert [fit.step() for _ in range(2)][-1] == pytest.approx(NEXT["fit"], rel=1e-6)
    manager.save()
    assert sorted(path.stem for path in folder.glob("*.index")) == ["ckpt-3", "ckpt-4"]


def test_a_saved_model_loads_and_restores():
    fit, loaded = runs.Fit(), tf.saved_model.load(FOLDER / "model")
    tf.train.Checkpoint(fit).restore(FOLDER / "model").assert_consumed()
    assert float(loaded.pair.second["w"]) == float(fit.pair.second["w"]) != 6
    assert [fit.step() for _ in range(2)][-1] == pytest.approx(NEXT["fit"], rel=1e-6)


def test_the_status_names_what_that_release_left_out():
    nested = runs.Nested()
    status = tf.train.Checkpoint(nested=nested).read(FOLDER / "nested")
    assert float(nested.b) == 3
    with pytest.raises(AssertionError, match="nested/parameters/w, nested/queue/0, nested/feed/items, nested/layers"):
        status.assert_consumed()
