"""Library calls that are left to the run: they happen on every call that gets to them, in order."""

import contextlib
import csv
import io
import json
import logging
import os
import re
import shutil
import sqlite3
import sys
import tempfile
import threading
import warnings

import numpy as np
import pytest
from scenarios import ONE, Box, scenario, scenario_in_python
from tqdm import tqdm, trange

import autograph as tf


def logger():
    log, records = logging.Logger("test"), []
    log.addHandler(handler := logging.Handler())
    handler.emit = records.append
    return log, records


def emptied(folder):
    shutil.rmtree(folder)
    folder.mkdir()
    return folder


@scenario
def test_a_log_gets_the_values_of_the_moment_and_the_users_line(decorate):
    (log, records), w = logger(), tf.Variable(0.0)

    @decorate
    def f(n):
        history = []
        log.info("start %s", {"n": [1, 2]})
        for i in range(n):
            w.assign_add(1)
            history.append(i)
            log.warning("%d %.1f %s %s", i, w.read_value(), history, f"{w:.2f}")

    f(tf.constant(2)), f(tf.constant(1))
    yield [(x.args[:2] if x.levelname == "WARNING" else x.args, x.lineno, x.funcName, x.pathname) for x in records]


@scenario
def test_results_are_handed_from_one_host_call_to_the_next(decorate, tmp_path):
    path = emptied(tmp_path) / "log"

    @decorate
    def f(xs):
        with open(path, "a", newline="") as file:
            rows = csv.writer(file)
            for x in xs:
                if x > 1:
                    rows.writerow([int(x), "large"])
                    print("seen", file=file)
            json.dump({"count": len(xs)}, file)

    f(tf.constant([1, 2, 3])), f(tf.constant([5, 0, 0]))
    yield path.read_text()


@scenario
def test_a_result_is_dropped_when_python_would_drop_it(decorate, tmp_path):
    first, second = emptied(tmp_path) / "first", tmp_path / "second"

    @decorate
    def f(x):
        folder = tempfile.TemporaryDirectory(dir=tmp_path)
        name = folder.name
        open(first, "w").write(f"{x:.1f}")
        shutil.copy(first, name)
        shutil.copytree(name, second, dirs_exist_ok=True)

    with warnings.catch_warnings(action="ignore"):
        for x in (1.0, 2.0):
            f(tf.constant(x))
            yield (second / "first").read_text(), sorted(os.listdir(tmp_path))


@scenario
def test_an_array_is_saved_as_it_was_at_that_point(decorate, tmp_path):
    w = tf.Variable([1.0])

    @decorate
    def f():
        table = np.zeros(2)
        np.savez(tmp_path / "a.npz", table=table, w=w)
        table[0] = 1
        w.assign_add([1.0])

    for _ in range(2):
        f()
        yield dict(np.load(tmp_path / "a.npz"))


@scenario
def test_rows_go_to_a_database(decorate):
    database = sqlite3.connect(":memory:")
    database.execute("create table losses (step, loss)")

    @decorate
    def f(losses):
        with database:
            for step, loss in enumerate(losses):
                database.execute("insert into losses values (?, ?)", (step, float(loss)))

    f(tf.constant([0.5, 0.25])), f(tf.constant([1.0, 2.0]))
    yield database.execute("select * from losses").fetchall()
    database.close()


@scenario
def test_stores_into_a_librarys_object(decorate):
    local, log = threading.local(), logging.Logger("stored")

    @decorate
    def f(x):
        if x > 0:
            local.value, log.name = x * 2, "renamed"
            os.environ["STORED"] = "1"

    f(-ONE)
    yield vars(local), log.name, os.environ.pop("STORED", None)
    f(ONE)
    yield vars(local), log.name, os.environ.pop("STORED", None)


@scenario
def test_standard_streams_are_those_of_the_call(decorate):
    f = decorate(lambda: sys.stdout.write("abc"))
    for _ in range(2):
        with contextlib.redirect_stdout(io.StringIO()) as text:
            count = f()
        yield count, text.getvalue()


@scenario
def test_a_warning_names_the_users_line(decorate):
    @decorate
    def f(x):
        if x > 0:
            warnings.warn("positive", UserWarning, stacklevel=1)

    with warnings.catch_warnings(record=True, action="always") as caught:
        f(-ONE), f(ONE), f(ONE)
    yield [(str(each.message), each.filename, each.lineno) for each in caught]


@scenario
def test_a_host_call_that_fails_is_caught(decorate, tmp_path):
    (path := emptied(tmp_path) / "once").touch()

    @decorate
    def f(x):
        try:
            os.remove(path)
        except FileNotFoundError:
            x = -x
        return x

    yield f(ONE), f(ONE)


@scenario
def test_a_lock_is_released_whatever_happens(decorate):
    lock, total = threading.Lock(), tf.Variable(0.0)

    @decorate
    def f(xs, i):
        with lock:
            if i == 1:
                raise KeyError
            return total.assign_add(xs[i])

    for i in (0, 1, 5, 0):
        with contextlib.suppress(KeyError, tf.errors.InvalidArgumentError):
            f(tf.ones([2]), tf.constant(i))
        yield lock.locked(), total.numpy()


@scenario_in_python
def test_python_state_under_a_lock(decorate):
    box = Box(lock=threading.Lock(), count=0)

    @decorate
    def f(x):
        with box.lock:
            box.count += 1
        return x

    yield f(ONE), f(ONE), box.count


@scenario_in_python
def test_a_container_that_a_host_call_could_change(decorate):
    items = [1, 2, 3, 4]
    np.random.seed(0)

    @decorate
    def f(x):
        np.random.shuffle(items)
        return x * items[0]

    yield [f(ONE) for _ in range(4)], items


@scenario_in_python
def test_a_result_that_a_tensor_chooses(decorate):
    log, records = logger()

    @decorate
    def f(x):
        value = os.getpid()
        if x > 0:
            value = 5
        log.info("%s", value)

    f(ONE), f(-ONE)
    yield [record.args for record in records]


@pytest.mark.parametrize(
    "items",
    [
        lambda file, n: tqdm(range(n), file=file),
        lambda file, n: trange(n, file=file),
        lambda file, n: tqdm(tf.range(n), "rows", file=file),
        lambda file, n: tqdm(iterable=[0, 1, 2, 3], file=file),
        lambda file, n: tqdm(tf.data.Dataset.range(4).map(lambda i: tf.cast(i, tf.int32)), file=file),
    ],
)
@pytest.mark.parametrize("limit", [2, 9])
def test_a_loop_over_a_progress_bar(items, limit):
    def f(file, n, limit):
        total = 0
        for position, item in enumerate(items(file, n)):
            if position == limit:
                break
            total += item
        return total

    def observed(function):
        total = function(file := io.StringIO(), tf.constant(4), tf.constant(limit))
        return int(total), re.findall(r"(\d+/\d+|\d+it) \[", file.getvalue())[-1]

    assert observed(tf.function(f)) == observed(f)


@scenario
def test_checkpoints_are_saved_and_restored_in_a_loop(decorate, tmp_path):
    w = tf.Variable(0.0)
    checkpoint = tf.train.Checkpoint(w=w)
    manager = tf.train.CheckpointManager(checkpoint, emptied(tmp_path), max_to_keep=2)

    @decorate
    def f(n):
        for step in tf.range(n):
            w.assign_add(1)
            if step % 2 == 0:
                manager.save(checkpoint_number=step)
        checkpoint.restore(manager.latest_checkpoint)
        return w + 0

    yield f(tf.constant(6)), manager.checkpoints, checkpoint.save_counter.numpy()


def test_output_of_a_trace_that_falls_back_is_not_repeated(fallback, capsys):
    @tf.function
    def f(x):
        print("once")
        return x * os.getpid()

    with pytest.warns(tf.errors.FallbackWarning, match="getpid"):
        f(ONE)
    assert capsys.readouterr().out == "once\n"


def test_a_saved_model_leaves_out_messages_that_no_tensor_affects(tmp_path):
    module, (log, records) = tf.Module(), logger()
    module.f = tf.function(lambda x: (log.info("called"), x + 1)[1], input_signature=[tf.TensorSpec([])])
    with pytest.warns(RuntimeWarning, match="logging.info"):
        tf.saved_model.save(module, tmp_path)
    assert float(tf.saved_model.load(tmp_path).f(ONE)) == 2 and not records

    module.f = tf.function(lambda x: (log.info("%s", x), x + 1)[1], input_signature=[tf.TensorSpec([])])
    with pytest.raises(NotImplementedError, match="logging.info"):
        tf.saved_model.save(module, tmp_path)


@scenario
def test_a_file_is_named_by_a_tensor(decorate, tmp_path):
    folder = str(emptied(tmp_path))

    @decorate
    def f(n):
        for step in range(n):
            np.save(os.path.join(folder, f"{step}.npy"), step)

    f(tf.constant(2))
    yield sorted(os.listdir(folder))


@scenario_in_python
def test_a_library_is_given_the_result_of_an_unknown_call(decorate):
    generator = np.random.default_rng(0)
    f = decorate(lambda: json.dumps({1}, default=lambda thing: generator.random()))
    yield f(), f()


@scenario_in_python
def test_an_object_with_a_finaliser(decorate):
    ended = []

    class Scratch:
        def __del__(self):
            ended.append(1)

    f = decorate(lambda x: (Scratch(), x)[1])
    yield f(ONE), f(ONE), ended
