"""A library call that is not known never runs while a function is traced, and one that is known stays compiled."""

import bisect
import collections
import contextlib
import copy
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import hashlib
import importlib
import inspect
import io
import itertools
import json
import logging
import operator
import os
import pathlib
import random
import re
import statistics
import string
import struct
import textwrap
import types
import typing
import warnings

import numpy as np
import pytest
import scipy.interpolate
import scipy.linalg
import scipy.sparse
import scipy.special
import scipy.stats
from scenarios import ONE, Box, after_each, scenario, scenario_in_python, setter

import autograph as tf

MODULES = "os shutil subprocess socket tempfile time random signal logging sqlite3 gc glob gzip pickle secrets uuid"
LISTED = {"cpu_count", "fspath", "fsdecode", "fsencode", "getenv", "getLogger", "getLevelName"}


def recorders(calls):
    """For each public function of some modules, one that claims to be it, and only notes that it was called."""
    for module in map(importlib.import_module, MODULES.split()):
        for name, real in vars(module).items():
            if inspect.isroutine(real) and not name.startswith("_") and name not in LISTED:
                code = (lambda *args: note(args)).__code__  # noqa: F821  It is among the globals below.
                code = code.replace(co_filename=os.__file__, co_name=name, co_qualname=name)
                yield types.FunctionType(code, {"__name__": module.__name__, "note": calls.append})


def dropped(function):
    function("a")


def needed(function):
    return function("a") or 0


def mapped(function):
    list(map(function, ["a"]))


def given_to_a_known_call(function):
    list(itertools.starmap(function, [("a",)]))


def through_a_property(function):
    class Holder:
        @property
        def value(self):
            return functools.partial(function, "a")()

    Holder().value


@pytest.mark.parametrize("use", [dropped, needed, mapped, given_to_a_known_call, through_a_property])
def test_no_unknown_function_runs_under_a_false_condition(use, fallback, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")
    calls = []
    functions = list(recorders(calls))
    assert len(functions) >= 200
    for function in functions if use in (dropped, needed) else functions[::10]:

        def f(x):
            if x > 0:
                use(function)
            return x

        with warnings.catch_warnings(action="ignore", category=tf.errors.FallbackWarning):
            staged = tf.function(f, strict=use is dropped)
            staged(-ONE)
            assert not calls, function.__name__
            staged(ONE)
        assert calls.pop() == ("a",) and not calls, function.__name__


class Hooks:
    """Each of these is called by Python or by a library, with no call in the decorated function."""

    def __init__(self, effect):
        self.effect = effect

    def __add__(self, other):
        self.effect()

    def __str__(self):
        self.effect()
        return ""

    def __deepcopy__(self, memo):
        self.effect()

    def items(self):
        self.effect()
        yield 1


def as_a_decorator(effect):
    @(lambda function: effect())
    def inner():
        pass


def in_a_class_body(effect):
    class Inner:
        effect()


def from_a_dataclass(effect):
    @dataclasses.dataclass
    class Record:
        def __post_init__(self):
            effect()

    Record()


ROUTES = [
    lambda effect: Hooks(effect) + 1,
    lambda effect: f"{Hooks(effect)}",
    lambda effect: copy.deepcopy(Hooks(effect)),
    lambda effect: set(Hooks(effect).items()),
    lambda effect: collections.defaultdict(effect)[0],
    lambda effect: collections.defaultdict(lambda: effect())[0],
    lambda effect: operator.call(effect),
    lambda effect: operator.methodcaller("__call__")(effect),
    lambda effect: eval("effect()"),
    lambda effect: tf.cond(True, effect, effect),
    lambda effect: tf.autograph.experimental.do_not_convert(lambda: effect())(),
    lambda effect: tf.function(lambda: (effect(), None)[1], autograph=False)(),
    eval("lambda effect: effect()"),
    as_a_decorator,
    in_a_class_body,
    from_a_dataclass,
]


@pytest.mark.filterwarnings("ignore::autograph.errors.FallbackWarning")
@pytest.mark.parametrize("route", ROUTES)
def test_no_route_leads_round_the_list(route, fallback, tmp_path):
    effect = (tmp_path / "made").mkdir

    @tf.function
    def f(x):
        if x > 0:
            route(effect)
        return x

    f(-ONE)
    assert not (tmp_path / "made").exists()
    f(ONE)
    assert (tmp_path / "made").exists()


SPLINE, SPARSE = scipy.interpolate.CubicSpline([0, 1, 2], [0, 1, 4]), scipy.sparse.eye(3, format="csr")
PATTERN, POLYNOMIAL = re.compile("[0-9]+"), np.poly1d([1, 2])


def quietly():
    with np.errstate(all="ignore"), contextlib.nullcontext(), contextlib.suppress(KeyError):
        return np.log(1.0)


def written():
    text = io.StringIO()
    print("abc", file=text)
    text.write("d")
    return len(text.getvalue())


KNOWN = [
    lambda: bisect.bisect([1, 3], 2) + statistics.mean([1, 2]) + len(string.ascii_letters),
    lambda: (datetime.date(2020, 3, 1) - datetime.date(2020, 2, 1)).days,
    lambda: float(decimal.Decimal(1) / 8) + float(fractions.Fraction(1, 4)),
    lambda: hashlib.sha256(b"a").digest()[0] + struct.unpack("b", b"a")[0],
    lambda: len(json.dumps({"a": 1})) + json.loads("2") + len(textwrap.fill("a b c", 3)),
    lambda: int(PATTERN.search("a12").group()) + len(re.sub("a", "bb", "aa")),
    lambda: len(os.path.join("a", "b")) + len(pathlib.Path("a/b.txt").with_suffix(".c").name),
    lambda: len(inspect.signature(written).parameters) + typing.cast(int, 1),
    lambda: np.random.default_rng(1).normal(size=3).sum() + np.random.RandomState(0).rand() + random.Random(2).random(),
    lambda: np.random.Generator(np.random.PCG64(3)).integers(9),
    lambda: np.linalg.det(np.fromfunction(lambda i, j: i + j, (2, 2))) + np.fft.rfft([1, 2]).real.sum(),
    lambda: np.r_[1, 2].sum() + np.mgrid[:2, :2].sum() + np.finfo(np.float32).eps + np.vectorize(abs)(-1),
    lambda: np.polynomial.legendre.leggauss(3)[1].sum() + POLYNOMIAL(2) + np.ma.masked_less([1, 2], 2).sum(),
    lambda: scipy.special.gammaln(4) + scipy.linalg.expm(np.eye(2)).sum() + scipy.stats.norm.ppf(0.9),
    lambda: SPLINE(0.5) + (SPARSE @ np.ones(3)).sum() + scipy.stats.norm(1, 2).cdf(0),
    quietly,
    written,
]


@pytest.mark.parametrize("known", KNOWN)
def test_a_known_call_is_made_while_tracing(known):
    f = tf.function(lambda x: x * float(known()) if x > 0 else x)
    assert [float(f(ONE)) for _ in range(3)] == pytest.approx([float(known())] * 3)
    assert f.experimental_get_tracing_count() == 1
    assert not f.get_concrete_function(ONE).host_calls()


@pytest.mark.parametrize(
    "unknown",
    [
        lambda: np.random.default_rng().random(),
        lambda: random.Random().random(),
        lambda: random.SystemRandom(1).random(),
        lambda: scipy.stats.norm.rvs(),
        lambda: scipy.sparse.random(2, 2, 1.0).sum(),
        lambda: datetime.datetime.now().second,
        lambda: pathlib.Path("nothing").exists(),
        lambda: len(os.path.abspath("a")),
    ],
)
def test_the_impure_parts_of_pure_packages_are_not_known(unknown):
    with pytest.raises(tf.errors.UnstageableError, match=f"(?s){__file__}.*Fix: "):
        tf.function(lambda x: x * float(unknown()))(ONE)


@scenario
def test_a_calculator_is_guarded_like_an_object_of_the_users(decorate):
    spline, matrix = copy.deepcopy(SPLINE), SPARSE.copy()
    f = decorate(lambda x: x * float(spline(0.5)) + float((matrix @ np.ones(3)).sum()))
    yield from after_each(lambda: f(ONE), lambda: spline.c.fill(1), lambda: matrix.data.fill(2))


@scenario
def test_lookups_are_made_again_on_each_call(decorate):
    log = logging.getLogger("looked.up")
    log.setLevel(logging.INFO)

    @decorate
    def f(x):
        is_verbose = logging.getLogger("looked.up").isEnabledFor(logging.DEBUG)
        try:
            x += int(os.environ["LOOKED_UP"])
        except KeyError:
            x -= 1
        return x + is_verbose + log.level + int(os.getenv("LOOKED_UP", "0")) + ("LOOKED_UP" in os.environ)

    changes = [lambda: os.environ.update(LOOKED_UP="5"), lambda: log.setLevel(1), lambda: os.environ.pop("LOOKED_UP")]
    yield from after_each(lambda: f(ONE), *changes)


@scenario_in_python
def test_a_lookup_after_a_host_call_that_could_change_it(decorate):
    log = logging.Logger("changed")

    @decorate
    def f(x, level):
        log.setLevel(level)
        return x * log.level

    yield f(ONE, 10), f(ONE, 20), f(ONE, 10)


@scenario_in_python
def test_a_setting_that_known_calls_read(decorate):
    @decorate
    def f(x):
        with decimal.localcontext(prec=2):
            return x * float(decimal.Decimal(1) / 3)

    yield f(ONE), f(ONE)


@scenario
def test_an_initialiser_may_make_any_call_once(decorate):
    box = Box(w=None)
    np.random.seed(3)

    @decorate
    def f(x):
        if box.w is None:
            first = np.random.rand(2)
            box.w = tf.Variable(np.float32(first + np.random.rand()))
        return box.w * x

    yield f(ONE), f(ONE), f(ONE), np.random.rand()


def test_init_scope_makes_a_call_a_constant():
    random.seed(1)
    expected = random.Random(1).random()

    @tf.function
    def f(x):
        with tf.init_scope():
            k = random.random()
        return x * k

    assert [float(f(ONE)) for _ in range(3)] == pytest.approx([expected] * 3)


@scenario_in_python
def test_a_cached_function_with_an_effect_under_a_tensor_condition(decorate):
    made = []

    @functools.cache
    def table(n):
        made.append(n)
        return float(n)

    f = decorate(lambda x: x * table(3) if x > 0 else x)
    yield f(-ONE), made, f(ONE), f(ONE), made


@scenario
def test_a_pure_cached_function_under_a_tensor_condition(decorate):
    @functools.cache
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    f = decorate(lambda x: x * fibonacci(30) if x > 0 else x)
    yield f(-ONE), f(ONE)


@scenario
def test_a_function_with_no_source_that_names_only_what_is_known(decorate):
    box = Box(k=2.0)
    f = decorate(eval("lambda x: tf.tanh(x) * np.sqrt(box.k)", {"tf": tf, "np": np, "box": box}))
    yield from after_each(lambda: f(ONE), *setter(box, "k", 9.0))


@scenario
def test_an_iterator_class_of_the_users_is_followed(decorate):
    class Counter:
        n = 0

        def __iter__(self):
            return self

        def __next__(self):
            self.n += 1
            return self.n

    counter = Counter()
    f = decorate(lambda x: x * next(counter))
    yield [f(ONE) for _ in range(4)], counter.n


@scenario_in_python
def test_attributes_that_no_snapshot_sees(decorate):
    class Other:
        pass

    box, array, table = Box(), np.zeros(4), collections.defaultdict(int)
    changes = [
        lambda: setattr(box, "__class__", Other),
        lambda: setattr(array, "shape", (2, 2)),
        lambda: setattr(table, "default_factory", list),
        lambda: array.setflags(write=False),
    ]
    for change in changes:
        f = decorate(lambda x: change() if x > 0 else None)
        for x in (-ONE, ONE):
            f(x)
            yield type(box).__name__, array.shape, array.flags.writeable, table.default_factory


@scenario
def test_state_behind_enums_records_and_classes(decorate):
    class Mode(enum.Enum):
        FAST = [1.0]

    class Base:
        pass

    table, kinds = np.ones(2, [("k", float)]), []
    record = table[0]
    f = decorate(lambda x: x * Mode.FAST.value[0] * float(record["k"]) + len(Base.__subclasses__()))
    changes = [lambda: Mode.FAST.value.insert(0, 2.0), lambda: table["k"].fill(3)]
    yield from after_each(lambda: f(ONE), *changes, lambda: kinds.append(type("Kind", (Base,), {})))


@pytest.mark.parametrize(
    "factory", [lambda rng: rng.random, lambda rng: lambda: rng.random()], ids=["method", "lambda"]
)
@pytest.mark.parametrize(
    "read",
    [
        lambda table: "{a}".format_map(table),
        lambda table: "{0[a]}".format(table),  # noqa: UP030, UP032
        lambda table: "%(a)s" % table,  # noqa: UP031
        lambda table: string.Template("$a").substitute(table),
        lambda table: operator.itemgetter("a")(table),
    ],
)
def test_a_library_draws_from_a_defaultdict_on_every_call(read, factory, fallback):
    def draws(decorate):
        table = collections.defaultdict(factory(random.Random(0)))
        function = decorate(lambda: float(read(table)))
        return [(table.clear(), float(function()))[1] for _ in range(3)]

    with pytest.warns(tf.errors.FallbackWarning):
        np.testing.assert_allclose(draws(tf.function), draws(lambda function: function), rtol=1e-6)


@scenario
def test_a_defaultdict_whose_factory_is_not_called_or_is_pure(decorate):
    drawn, counts = collections.defaultdict(random.random, a=2), collections.defaultdict(int)
    yield decorate(lambda x: x * len(drawn) + len(json.dumps(drawn)) + int("{a}".format_map(counts)))(ONE), counts
