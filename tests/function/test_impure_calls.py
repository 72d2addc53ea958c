"""What no graph can repeat: random numbers, clocks, files and iterators."""

import configparser
import datetime
import functools
import io
import itertools
import os
import random
import time

import numpy as np
from scenarios import ONE, after_each, scenario, scenario_in_python

import autograph as tf


@scenario_in_python
def test_random_numbers(decorate):
    random.seed(1), np.random.seed(1)
    own, generator, draw = random.Random(2), np.random.default_rng(3), np.random.default_rng(4).random
    sources = [
        lambda: random.gauss(0, 1),
        lambda: np.random.rand(),
        lambda: own.random(),
        lambda: generator.normal(),
        lambda: draw(),
        lambda: np.random.default_rng(5).random(),
        lambda: sum(map(random.uniform, [0], [1])),
    ]
    for source in sources:
        f = decorate(lambda x: x * source())
        yield [f(ONE) for _ in range(3)]


@scenario_in_python
def test_random_numbers_without_conversion(decorate):
    random.seed(1), np.random.seed(1)
    decorate = functools.partial(tf.function, autograph=False) if decorate is tf.function else decorate
    generator, numbers = np.random.default_rng(3), itertools.count()
    for f in map(
        decorate, [lambda x: x * random.random(), lambda x: x * generator.random(), lambda x: x * next(numbers)]
    ):
        yield [f(ONE) for _ in range(3)]


@scenario_in_python
def test_outside_iterators(decorate):
    def first(numbers):
        for number in numbers:
            return number

    def unpack(numbers):
        (number,) = itertools.islice(numbers, 1)
        return number

    for take in (next, first, unpack, lambda it: it.__next__(), lambda it: next(zip(it))[0], lambda it: 5 in it):
        for numbers in (itertools.cycle(range(9)), (n % 9 for n in range(99))):
            f = decorate(lambda x: x * take(numbers))
            yield [f(ONE) for _ in range(3)], next(numbers)


@scenario_in_python
def test_iterator_unpacked(decorate):
    numbers = iter([1.0, 2.0])
    f = decorate(lambda x: x * len([*numbers]))
    yield f(ONE), f(ONE)


@scenario_in_python
def test_files(decorate, tmp_path):
    path = tmp_path / "k.txt"
    path.write_text("1")

    def opened():
        with open(path) as file:
            return file.read()

    for read in (opened, path.read_text, lambda: np.loadtxt(path)):
        f = decorate(lambda x: x * float(read()))
        yield from after_each(lambda: f(ONE), lambda: path.write_text(path.read_text() + "0"))


def without_conversion(decorate):
    """Each way to have a function run as it is written."""
    yield functools.partial(tf.function, autograph=False) if decorate is tf.function else decorate
    yield lambda function: decorate(lambda x: tf.autograph.experimental.do_not_convert(function)(x))


@scenario_in_python
def test_clocks_and_files_without_conversion(decorate, tmp_path):
    path = tmp_path / "k.txt"

    def opened():
        with open(path) as file:
            return file.read()

    for unconverted in without_conversion(decorate):
        path.write_text("1")
        for read in (opened, path.read_text, lambda: os.path.getsize(path)):
            f = unconverted(lambda x: x * float(read()))
            yield from after_each(lambda: f(ONE), lambda: path.write_text(path.read_text() + "0"))
        for clock in (lambda: time.perf_counter_ns(), lambda: datetime.datetime.now().microsecond):
            f = unconverted(lambda x: tf.constant(clock(), tf.int64))
            yield len({int(f(ONE)) for _ in range(4)}) > 1


@scenario_in_python
def test_generators_that_are_seeded_again_without_conversion(decorate):
    own = np.random.RandomState(0)

    def shared(x):
        np.random.seed(1)
        return x * np.random.rand()

    def private(x):
        own.seed(1)
        return x * own.rand()

    def standard(x):
        random.seed(1)
        return x * random.random()

    for unconverted in without_conversion(decorate):
        for function, draw in ((shared, np.random.rand), (private, own.rand), (standard, random.random)):
            f = unconverted(function)
            yield f(ONE), f(ONE), draw(), f(ONE), draw()


@scenario
def test_text_written_without_conversion(decorate):
    for unconverted in without_conversion(decorate):
        text = io.StringIO()
        for f in map(unconverted, (lambda x: text.write("a"), lambda x: print("b", file=text))):
            yield [f(ONE) for _ in range(3)], text.getvalue()


@scenario_in_python
def test_file_that_a_library_opens(decorate, tmp_path):
    path = tmp_path / "settings.ini"
    path.write_text("[model]\nk = 1")

    @decorate
    def f(x):
        settings = configparser.ConfigParser()
        settings.read(path)
        return x * settings.getint("model", "k")

    yield from after_each(lambda: f(ONE), lambda: path.write_text("[model]\nk = 2"))


@scenario_in_python
def test_clock_in_a_function_without_source(decorate):
    f = decorate(eval("lambda: tf.constant(time.perf_counter_ns(), tf.int64)", {"tf": tf, "time": time}))
    yield int(f()) < int(f()) < int(f())
