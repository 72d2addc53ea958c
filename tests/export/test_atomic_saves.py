"""A save that is killed, or finds the disk full, at each of its steps in turn."""

import errno
import itertools
import os
import shutil
import threading

import pytest

import autograph as tf

STEPS = ("mkdir", "fsync", "link", "symlink", "replace", "rename", "unlink", "rmdir")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


class Model:
    """Its graph and its weights both tell its generation."""

    def save(self, folder, generation):
        module = tf.Module()
        module.v = tf.Variable([generation] * generation)
        module.run = tf.function(lambda: module.v[0] * 10 + generation, [], autograph=False)
        tf.saved_model.save(module, folder)

    def generation(self, folder):
        return (
            {11: 1, 22: 2, 33: 3}[int(tf.saved_model.load(folder).run())]
            if (folder / "saved_model.pb").exists()
            else None
        )


class Overwritten:
    def save(self, folder, generation):
        tf.train.Checkpoint(v=tf.Variable([generation] * generation)).write(folder / "run")

    def generation(self, folder):
        return (
            int(tf.train.load_variable(folder / "run", "v/.ATTRIBUTES/VARIABLE_VALUE")[0])
            if (folder / "run.index").exists()
            else None
        )


class Managed:
    def save(self, folder, generation):
        tf.train.CheckpointManager(tf.train.Checkpoint(v=tf.Variable(generation)), folder, 1).save(generation)

    def generation(self, folder):
        return (
            int(tf.train.load_variable(folder, "v/.ATTRIBUTES/VARIABLE_VALUE"))
            if (folder / "checkpoint").exists()
            else None
        )


def stop_at(step, patch, action):
    counter = itertools.count()
    for name in STEPS:

        def stopping(*args, real=getattr(os, name), name=name, **kwargs):
            if next(counter) == step:
                action()
            return None if name == "fsync" else real(*args, **kwargs)

        patch.setattr(os, name, stopping)


def killed(step, save, patch):
    if (child := os.fork()) == 0:
        try:
            stop_at(step, patch, lambda: os._exit(1))
            save()
            os._exit(0)
        finally:
            os._exit(2)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 1)
    return status == 1


def disk_full(step, save, patch):
    reached = []

    def fail():
        reached.append(step)
        raise OSError(errno.ENOSPC, "No space left on device")

    with patch.context() as inner:
        stop_at(step, inner, fail)
        try:
            save()
        except OSError as error:
            assert error.errno == errno.ENOSPC
    return bool(reached)


@pytest.mark.parametrize("accident", [killed, disk_full])
@pytest.mark.parametrize("old", [None, 1], ids=["new_folder", "over_the_old"])
@pytest.mark.parametrize("kind", [Model(), Overwritten(), Managed()], ids=lambda kind: type(kind).__name__)
def test_the_folder_holds_the_old_or_the_new(kind, old, accident, tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    kind.save(tmp_path / "first", 1)
    (tmp_path / "first" / "notes.txt").write_text("mine")
    seen = []
    for step in itertools.count():
        folder = tmp_path / str(step) / "saved"
        if old:
            shutil.copytree(tmp_path / "first", folder)
        happened = accident(step, lambda: kind.save(folder, 2), monkeypatch)
        seen.append(kind.generation(folder))
        kind.save(folder, 3)
        assert kind.generation(folder) == 3 and (folder / "notes.txt").exists() == bool(old)
        assert not [path for path in folder.rglob("*") if path.is_symlink() or path.name.startswith(".")]
        if not happened:
            break
    assert [generation for generation, _ in itertools.groupby(seen)] == [old, 2] and len(seen) > 5


def test_files_and_their_folders_are_synced_before_they_count(tmp_path, monkeypatch):
    Model().save(tmp_path, 1)
    events, real = [], os.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", lambda *paths: (events.append("rename"), real(*paths)))
    Model().save(tmp_path, 2)
    files = {path.stat().st_ino for path in tmp_path.rglob("*") if path.is_file()}
    assert len(files) == 3 and files <= set(events[: events.index("rename")])
    assert events[-1] in (tmp_path.stat().st_ino, (tmp_path / "variables").stat().st_ino)


def test_a_file_system_without_links_still_takes_a_save(tmp_path, monkeypatch):
    def refuse(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    for generation in (1, 2):
        Model().save(tmp_path, generation)
    assert Model().generation(tmp_path) == 2 and sorted(os.listdir(tmp_path)) == ["saved_model.pb", "variables"]


@pytest.mark.parametrize("kind", [Model(), Managed()], ids=lambda kind: type(kind).__name__)
def test_a_folder_that_cannot_be_written_is_an_error(kind, tmp_path):
    (tmp_path / "file").write_text("mine")
    for folder in (tmp_path / "file", tmp_path / "file" / "inside"):
        with pytest.raises(OSError, match="file"):
            kind.save(folder, 1)
    assert (tmp_path / "file").read_text() == "mine"


def test_loads_and_saves_at_once_never_mix(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")
    Model().save(tmp_path, 1)
    savers = [threading.Thread(target=lambda n=n: [Model().save(tmp_path, n) for _ in range(10)]) for n in (2, 3)]
    for saver in savers:
        saver.start()
    while any(saver.is_alive() for saver in savers):
        assert int(tf.saved_model.load(tmp_path).run()) in (11, 22, 33)
    assert Model().generation(tmp_path) in (2, 3)
