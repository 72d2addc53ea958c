"""Checkpoints and their manager."""

import logging
import os
import time

import pytest
from models import Halver, Layer, Training

import autograph as tf
from autograph.export import restoring
from autograph.runtime.cells import Cell


def test_resumed_training_equals_uninterrupted_training(tmp_path, backend):
    first = Training()
    for _ in range(4):
        first.step()
    path = first.checkpoint.save(tmp_path / "run")
    wanted = [float(first.step()) for _ in range(5)]
    resumed = Training()
    status = resumed.checkpoint.restore(path)
    with pytest.raises(AssertionError, match="optimizer/_trainable_variables/0"):
        status.assert_consumed()
    assert [float(resumed.step()) for _ in range(5)] == wanted
    status.assert_consumed()
    assert resumed.checkpoint.save(tmp_path / "run").endswith("run-2")


def test_slots_follow_their_variables_whatever_the_order(tmp_path):
    def made():
        return tf.train.Checkpoint(
            a=tf.Variable(1.0), b=tf.Variable(2.0), optimizer=tf.optimizers.SGD(0.5, momentum=0.9)
        )

    first, second = made(), made()
    first.optimizer.apply_gradients([(1.0, first.a), (4.0, first.b)])
    second.optimizer.build([second.b, second.a])
    second.read(first.write(tmp_path / "run")).assert_consumed()
    assert [float(slot) for slot in second.optimizer.momentums] == [-2, -0.5]


@pytest.mark.parametrize("way", ["attribute", "older_variable", "list", "dict"])
def test_a_value_waits_for_its_variable(way, tmp_path):
    def root(part):
        return tf.train.Checkpoint(model=part)

    saved, model, older = tf.Module(), tf.Module(), tf.Variable(0.0)
    saved.w, saved.items, saved.table = tf.Variable(1.0), [tf.Variable(1.0)], {"key": tf.Variable(1.0)}
    model.items, model.table = [], {}
    root(model).read(root(saved).write(tmp_path / "run"))
    late = older if way == "older_variable" else tf.Variable(0.0)
    assert late.numpy() == 0
    model.items.append(late) if way == "list" else model.table.update(key=late) if way == "dict" else setattr(
        model, "w", late
    )
    assert late.assign_add(1.0).numpy() == 2 and type(late._cell) is Cell


def test_a_later_restore_replaces_one_that_waits_and_waiting_ends_with_the_objects(tmp_path):
    paths = [tf.train.Checkpoint(layer=Layer(value)).write(tmp_path / str(value)) for value in (1.0, 2.0)]
    checkpoint = tf.train.Checkpoint(layer=tf.Module())
    for path in (*paths, *paths[::-1], paths[1]):
        checkpoint.read(path)
    checkpoint.layer.w = tf.Variable(0.0)
    assert checkpoint.layer.w.numpy() == 2
    assert not [each for each in restoring._waiting if each.prefix in paths]


def test_a_value_that_does_not_fit_changes_nothing(tmp_path):
    path = tf.train.Checkpoint(a=tf.Variable(1.0), b=tf.Variable([1.0, 2.0])).write(tmp_path / "run")
    for other in (tf.Variable([0.0]), tf.Variable([0, 0])):
        checkpoint = tf.train.Checkpoint(a=tf.Variable(0.0), b=other)
        with pytest.raises(ValueError, match=r"float32\[2\].* for b"):
            checkpoint.read(path)
        assert checkpoint.a.numpy() == 0


def test_a_status_tells_what_was_left_over(tmp_path, caplog):
    path = tf.train.Checkpoint(a=tf.Variable(1), b=tf.Variable(2)).save(tmp_path / "run")
    status = tf.train.Checkpoint(a=tf.Variable(0)).restore(path).assert_existing_objects_matched()
    with pytest.raises(AssertionError, match="values of the checkpoint: b"):
        status.assert_consumed()
    misspelt = tf.train.Checkpoint(c=tf.Variable(0))
    with pytest.raises(AssertionError, match="no value for: c"):
        misspelt.restore(path).assert_existing_objects_matched()
    with pytest.raises(AssertionError, match="No value"):
        misspelt.restore(path).assert_nontrivial_match()
    with pytest.raises(AssertionError, match="None"):
        misspelt.restore(None).assert_consumed()
    tf.get_logger().addHandler(caplog.handler)
    try:
        with caplog.at_level(logging.WARNING):
            misspelt.restore(path).expect_partial()
            assert not caplog.text
            misspelt.restore(path)
    finally:
        tf.get_logger().removeHandler(caplog.handler)
    assert "no value for: c" in caplog.text


def test_a_root_lends_its_attributes_and_a_saved_model_is_a_checkpoint(tmp_path):
    tf.saved_model.save(Halver(5.0), tmp_path / "model")
    model = Halver()
    tf.train.Checkpoint(model).restore(tmp_path / "model").assert_consumed()
    assert model.again.w[0, 0].numpy() == 5
    path = tf.train.Checkpoint(model, step=tf.Variable(3)).write(tmp_path / "run")
    assert ("again/w/.ATTRIBUTES/VARIABLE_VALUE", [2, 2]) in tf.train.list_variables(path)
    assert tf.train.load_variable(path, "step/.ATTRIBUTES/VARIABLE_VALUE") == 3


@pytest.mark.parametrize("dtype", [tf.bool, tf.uint64, tf.float16, tf.complex128, tf.string])
@pytest.mark.parametrize("shape", [[], [0, 2], [2, 3]], ids=str)
def test_every_kind_of_value(dtype, shape, tmp_path):
    value = tf.fill(shape, "é\0" if dtype is tf.string else tf.cast(3, dtype))
    fresh = tf.train.Checkpoint(v=tf.Variable(tf.zeros(shape, dtype)))
    fresh.read(tf.train.Checkpoint(v=tf.Variable(value)).write(tmp_path / "run")).assert_consumed()
    assert tf.reduce_all(fresh.v == value)


def test_a_manager_keeps_the_last_few_and_only_deletes_its_own(tmp_path):
    checkpoint = tf.train.Checkpoint(step=tf.Variable(0))
    (tmp_path / "ckpt-1.notes").write_text("mine")
    manager = tf.train.CheckpointManager(checkpoint, tmp_path, max_to_keep=2)
    assert manager.latest_checkpoint is tf.train.latest_checkpoint(tmp_path) is manager.restore_or_initialize() is None
    for _ in range(3):
        manager.save()
    later = tf.train.CheckpointManager(checkpoint, tmp_path, max_to_keep=2)
    assert later.checkpoints == manager.checkpoints == [str(tmp_path / "ckpt-2"), str(tmp_path / "ckpt-3")]
    assert (
        later.save(checkpoint_number=tf.constant(40))
        == later.restore_or_initialize()
        == tf.train.latest_checkpoint(tmp_path)
    )
    assert {name.partition(".data")[0] for name in os.listdir(tmp_path)} == {
        "checkpoint",
        "ckpt-1.notes",
        "ckpt-3",
        "ckpt-3.index",
        "ckpt-40",
        "ckpt-40.index",
    }


def test_a_manager_heeds_its_interval_and_keeps_some_for_good(tmp_path, monkeypatch):
    step = tf.Variable(0)
    monkeypatch.setattr(time, "time", lambda: 1e9 + 1200 * int(step))
    manager = tf.train.CheckpointManager(
        tf.train.Checkpoint(step=step), tmp_path, 1, 1, "run", step, checkpoint_interval=2
    )
    assert [manager.save(step.assign(number)) is not None for number in range(9)] == [True, False] * 4 + [True]
    assert sorted(path.stem for path in tmp_path.glob("*.index")) == ["run-4", "run-8"]


def test_mistakes_get_clear_errors(tmp_path):
    checkpoint = tf.train.Checkpoint(v=tf.Variable(0))
    with pytest.raises(tf.errors.NotFoundError, match="no checkpoint"):
        checkpoint.restore(tmp_path / "absent")
    with pytest.raises(ValueError, match="cannot save `step`, which is a int"):
        tf.train.Checkpoint(step=3)
    endless = iter(tf.data.Dataset.from_generator(lambda: iter([1]), output_signature=tf.TensorSpec([], tf.int32)))
    with pytest.raises(ValueError, match="iterator cannot be saved"):
        tf.train.Checkpoint(iterator=endless).save(tmp_path / "run")
