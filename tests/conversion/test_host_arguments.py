"""Calls into libraries see, keep and do what they would in Python, or the function falls back."""

import collections
import csv
import dataclasses
import functools
import io
import itertools
import logging
import os
import pickle
import queue
import random
import shutil
import types
import warnings

import numpy as np
import pytest
from oracle import plain
from tqdm import trange

import autograph as tf


class Recorder(logging.Handler):
    def __init__(self):
        super().__init__()
        self.lines = []

    def emit(self, record):
        self.lines.append((record.getMessage(), record.lineno))


def observed(program, decorate, folder):
    """What some calls give, log and write. A program may also give a way to look at its state."""
    folder.mkdir()
    log, recorder = logging.Logger("program"), Recorder()
    log.addHandler(recorder)
    made = program(log, folder)
    function, look = made if type(made) is tuple else (made, lambda: None)
    function, seen = decorate(function), []
    for x in (1.0, -1.0, 2.0, 3.0, 4.0):
        result = plain(function(tf.constant(x)))
        files = {path.name: path.read_text() for path in folder.glob("*.txt")}
        seen.append((result, plain(look()), list(recorder.lines), files))
    return seen


def logs_a_namespace(log, folder):
    counts = types.SimpleNamespace(calls=0)

    def f(x):
        counts.calls += 1
        log.info("%s", counts)
        counts.calls += 1

    return f


class Model:
    def __init__(self):
        self.steps, self.inner = 0, types.SimpleNamespace(total=0)


def pickles_a_changed_object(log, folder):
    model, path = Model(), folder / "model"

    def f(x):
        model.steps += 1
        model.inner.total += 2
        with open(path, "wb") as file:
            pickle.dump(model, file)

    def look():
        saved = pickle.loads(path.read_bytes())
        return saved.steps, saved.inner.total

    return f, look


def changes_an_array_after_logging_its_holder(log, folder):
    def f(x):
        arrays = collections.OrderedDict(a=np.zeros(2))
        log.info("%s", [[[[[[arrays]]]]]])
        arrays["a"][0] = 4

    return f


def drops_a_file_in_a_loop(log, folder):
    def f(x):
        for step in tf.range(2):
            if step > 0:
                shutil.copy(folder / "a.txt", folder / "b.txt")
            open(folder / "a.txt", "a").write("k")

    return f


def logs_in_an_initialiser(log, folder):
    made = []

    def f(x):
        if not made:
            made.append(tf.Variable(1.0))
            log.info("built")
        return x * made[0]

    return f


def writes_the_items_of_iterators_and_views(log, folder):
    def f(x):
        row = {"a": 1, "b": float(x)}
        with open(folder / "a.txt", "a") as file:
            file.writelines(f"{step}\n" for step in range(2))
            file.writelines(f"{int(step)}\n" for step in tf.range(int(x) + 2))
            writer = csv.writer(file)
            writer.writerows(zip([1, 2], [3, 4]))
            writer.writerow(row.keys())
            writer.writerow(row.values())
        row["c"] = 2

    return f


def names_files_after_a_tensor(log, folder):
    kept = types.SimpleNamespace(last=None)

    def f(x):
        for step in tf.range(2):
            path = folder / f"{int(step)}.txt"
            path.write_text(f"{float(x)}")
            shutil.copy(path, folder / f"copy{int(step)}.txt")
        kept.last = folder / f"{int(x)}.txt"

    return f, lambda: kept.last.name


def loops_over_a_bar_that_it_has_entered(log, folder):
    stream = io.StringIO()

    def f(x):
        with trange(3, file=stream) as bar:
            for step in bar:
                x += step
        return x

    return f, lambda: stream.getvalue().count("3/3")


def queues_a_new_dict(log, folder):
    outbox = queue.Queue()
    return lambda x: outbox.put({"loss": x}), outbox.get


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    "program",
    [
        logs_a_namespace,
        pickles_a_changed_object,
        changes_an_array_after_logging_its_holder,
        drops_a_file_in_a_loop,
        logs_in_an_initialiser,
        queues_a_new_dict,
        loops_over_a_bar_that_it_has_entered,
        writes_the_items_of_iterators_and_views,
        names_files_after_a_tensor,
    ],
)
def test_compiled(program, tmp_path):
    assert observed(program, tf.function, tmp_path / "a") == observed(program, lambda f: f, tmp_path / "b")


def carries_a_result_round_a_loop(log, folder):
    generator = random.Random(0)

    def f(x):
        last = generator.random()
        for _ in tf.range(3):
            log.info("%s", last)
            last = generator.random()

    return f


def fills_a_defaultdict(factory, log, folder):
    table = collections.defaultdict(factory())

    def f(x):
        table.clear()
        return x * table["a"]

    return f


def logs_a_view(log, folder):
    def f(x):
        row = {"a": 1}
        log.info("%s", row.keys())
        row["b"] = 2

    return f


def looks_into_a_path(use, log, folder):
    return lambda x: use(folder / f"{float(x)}")


def numbers_its_records(log, folder):
    @dataclasses.dataclass
    class Record:
        number: int = dataclasses.field(default_factory=itertools.count().__next__)

    return lambda x: x * Record().number


def draws_through_a_ufunc(log, folder):
    draw = np.frompyfunc(random.Random(0).uniform, 2, 1)
    return lambda x: x * draw(1.0, 2.0)


def changes_what_it_has_queued(log, folder):
    outbox = queue.Queue()

    def f(x):
        items = [1]
        outbox.put(items)
        items.append(2)

    return f, outbox.get


def reads_what_a_handler_writes(log, folder):
    (recorder,) = log.handlers

    def f(x):
        log.info("a")
        return x * len(recorder.lines)

    return f


def writes_through_a_view(log, folder):
    data = bytearray(2)
    view = memoryview(data)

    def f(x):
        view[0] = 5
        return x * data[0]

    return f


def outgrows_a_cache(log, folder):
    @functools.lru_cache(1)
    def load(key):
        log.info("load %s", key)
        return key

    return lambda x: x * load(1) * load(2)


@pytest.mark.parametrize(
    "program",
    [
        carries_a_result_round_a_loop,
        functools.partial(fills_a_defaultdict, lambda: random.Random(0).random),
        functools.partial(fills_a_defaultdict, lambda: itertools.count().__next__),
        logs_a_view,
        functools.partial(looks_into_a_path, lambda path: len(path.name)),
        functools.partial(looks_into_a_path, lambda path: path.with_suffix(".txt").touch()),
        functools.partial(looks_into_a_path, lambda path: len(os.path.basename(path))),
        lambda log, folder: lambda x: folder / f"{float(x)}" == folder / "1.0",
        numbers_its_records,
        draws_through_a_ufunc,
        changes_what_it_has_queued,
        reads_what_a_handler_writes,
        writes_through_a_view,
        outgrows_a_cache,
    ],
)
def test_falls_back(program, tmp_path, fallback):
    with pytest.warns(tf.errors.FallbackWarning):
        decorated = observed(program, tf.function, tmp_path / "a")
    assert decorated == observed(program, lambda f: f, tmp_path / "b")


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_function_that_was_first_traced_inside_another_drops_its_files(tmp_path):
    @tf.function
    def inner(x):
        open(tmp_path / "a", "a").write("k")

    tf.function(lambda x: inner(x))(tf.constant(1))
    inner(tf.constant(1))
    assert (tmp_path / "a").read_text() == "kk"


def test_stacklevel_names_the_caller():
    def old(x):
        if x > 0:
            warnings.warn("old", stacklevel=2)

    def f(x):
        for _ in tf.range(1):
            old(x)

    with pytest.warns(UserWarning, match="old") as caught:
        f(tf.constant(1))
        tf.function(f)(tf.constant(1))
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, f.__code__.co_firstlineno + 2)] * 2
