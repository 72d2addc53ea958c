"""`tf.explain` and the list of traces: what they say must be what the compiler did."""

import collections
import functools
import html.parser
import random
import re

import numpy as np
import pytest

import autograph as tf

SCALE = 0.5
TALLY = 0


def notes(function, *args, **kwargs):
    """The note on each line that has one, by the line's text."""
    rows = re.findall(r"^ *\d+  +(.*?) +<- (.*)$", str(tf.explain(function, *args, **kwargs)), re.MULTILINE)
    return dict(rows)


def test_each_branch_and_loop_says_what_became_of_it():
    def f(x, n, mode):
        for k in range(3):
            x += k
        if mode == "slow":
            while x > 0:
                x -= 1
        steps = 0
        while steps < n:
            half = x / 2
            if half > 10:
                x = half
            steps += 1
        return x, steps

    assert notes(f, tf.constant(1.0), tf.constant(3), "fast") == {
        "for k in range(3):": "unrolled 3 times",
        'if mode == "slow":': "ran in Python: false",
        "while x > 0:": "not reached while tracing",
        "while steps < n:": "staged loop, carries steps, x",
        "if half > 10:": "staged branch, carries x",
    }


def test_the_tests_of_a_chain_are_told_apart():
    def f(x, mode):
        if mode == 0:
            y = x
        elif x < 0:
            y = -x
        elif mode == 1:
            y = 2 * x
        else:
            y = 3 * x
        return y + 1 if mode else y

    assert notes(f, tf.constant(1.0), 1) == {
        "if mode == 0:": "ran in Python: false",
        "elif x < 0:": "staged branch, carries y",
        "elif mode == 1:": "ran in Python: true",
        "return y + 1 if mode else y": "ran in Python: true",
    }


def test_jumps_add_no_notes_and_no_variables_of_their_own():
    def f(values, verbose):
        total = 0
        for value in values:
            if value > 0:
                if value > 5:
                    break
                total += 1
            if verbose:
                total += 100
            for _ in range(2):
                total += value
        return total

    found = notes(f, tf.constant([1, 2]), False)
    assert found.pop("if value > 5:").startswith("staged branch")
    assert found == {
        "for value in values:": "staged loop, carries total",
        "if value > 0:": "staged branch, carries total",
        "if verbose:": "ran in Python: false",
        "for _ in range(2):": "unrolled 2 times",
    }


def test_a_first_trace_of_a_loops_body_that_was_dropped_is_not_reported():
    def f(values):
        count = 0
        for value in values:
            if count == 0:
                value += 1
            count += 1
        return count

    assert notes(f, tf.constant([1, 2]))["if count == 0:"] == "staged branch"


def test_a_python_loop_that_a_tensor_may_stop():
    def f(x):
        for limit in [1, 2, 3]:
            if x > limit:
                break
            x *= 2
        return x

    note = notes(f, tf.constant(0))["for limit in [1, 2, 3]:"]
    assert note == "unrolled 3 times, each later iteration a staged branch"


def count():
    global TALLY
    TALLY += 1


@tf.function
def signed(x, negate):
    if negate:
        x = -x
    return x


def test_callees_are_shown_and_what_they_write_is_carried():
    def f(x):
        for _ in tf.range(3):
            count()
        return signed(x, True) + signed(x, False)

    for _ in range(2):  # The second time, the traces of `signed` are reused.
        assert notes(f, tf.constant(1.0)) == {
            "for _ in tf.range(3):": "staged loop, carries TALLY",
            "if negate:": "ran in Python: true and false",
        }
    assert TALLY == 0


def test_host_calls_and_guards_are_listed_and_nothing_runs(capsys):
    class Model:
        def __init__(self):
            self.weight, self.rate, self.table, self.unused = tf.Variable(1.0), 0.25, np.ones(2, np.float32), 7

        @tf.function
        def step(self, x):
            self.weight.assign_add(self.rate * SCALE)
            return tf.numpy_function(np.cbrt, [x * self.table], tf.float32)

    model = Model()
    report = tf.explain(model.step, tf.TensorSpec([None, 2]))
    assert capsys.readouterr().out == f"{report}\n"
    assert re.search(r"return tf.numpy_function.*<- host call", str(report))
    guarded = str(report).partition("Guarded Python state:")[2]
    for entry in ["SCALE = 0.5", "self.rate = 0.25", "self.table: the contents", "self.weight: the same Variable"]:
        assert entry in guarded
    assert "unused" not in guarded and model.weight.numpy() == 1
    model.step(tf.ones([3, 2]))
    assert model.step.experimental_get_tracing_count() == 1


def test_every_kind_of_callable_can_be_explained():
    def f(x, times=2):
        while x > times:
            x -= 1
        return x

    class Callable:
        def __call__(self, x):
            return f(x)

    x, expected = tf.constant(1), {"while x > times:": "staged loop, carries x"}
    assert notes(tf.function(f, input_signature=[tf.TensorSpec([], tf.int32)])) == expected
    assert notes(tf.function(f).get_concrete_function(x)) == expected
    for function in (f, functools.partial(f, times=3), Callable(), lambda x: f(x)):
        assert notes(function, x=x) == expected


def test_explaining_leaves_a_new_variable_initialised():
    class Lazy:
        weight = None

        @tf.function
        def __call__(self, x):
            if self.weight is None:
                self.weight = tf.Variable(x * 2)
            return self.weight + x

    lazy = Lazy()
    tf.explain(lazy, tf.constant(3.0))
    assert lazy(tf.constant(1.0)).numpy() == 7


def test_a_function_that_cannot_be_compiled_says_so(fallback):
    report = tf.explain(lambda x: x + random.random(), tf.constant(1.0))
    assert "runs in Python" in str(report).splitlines()[0]


def test_a_function_without_source_and_bad_arguments():
    assert "Host calls: none" in str(tf.explain(eval("lambda x: x + 1"), tf.constant(1)))
    with pytest.raises(TypeError, match="can be called"):
        tf.explain(3)
    with pytest.raises(RuntimeError, match="inside a decorated function"):
        tf.function(lambda x: tf.explain(abs, x))(tf.constant(1))


def test_users_text_stays_text():
    hostile = "<script>alert(1)</script>\x1b[2J"

    def f(x, label):
        if x < len(hostile):  # </td><img src=x> &amp; $a$
            x += 1
        return x

    class Page(html.parser.HTMLParser):
        tags, text = set(), ""

        def handle_starttag(self, tag, attrs):
            self.tags.add(tag)

        def handle_data(self, data):
            self.text += data

    report, page = tf.explain(f, tf.constant(1), hostile), Page()
    page.feed(report._repr_html_())
    assert page.tags.isdisjoint({"script", "img"}) and "\x1b" not in str(report)
    assert "# </td><img src=x> &amp; $a$" in page.text and "<script>" in page.text and "staged branch" in page.text


def test_each_trace_is_listed_with_its_cause():
    settings = {"gain": 2.0}

    @tf.function
    def f(x, n):
        return x * n * settings["gain"]

    assert f.traces() == []
    f(tf.ones([2]), 1)
    f(tf.ones([2]), 1)
    f(tf.ones([2]), 2)
    f(tf.ones([3]), 2)
    settings["gain"] = 3.0
    f(tf.ones([3]), 2)
    assert [trace.subject for trace in f.traces()] == [None, "`n`", "the shape of `x`", "`settings['gain']`"]
    assert {trace.location.file for trace in f.traces()} == {__file__}
    last = str(f.traces()).splitlines()[-1]
    assert last.startswith("f(x: float32[3], n=2): `settings['gain']` has changed: it was 2.0 (at test_explain.py:")


def test_a_module_is_explained_by_the_trace_that_its_calls_use():
    class Model(tf.Module):
        @tf.function
        def __call__(self, batch):
            return signed(batch, self.flag)

    model = Model()
    model.flag = True
    lines = str(tf.explain(model, tf.constant(1.0))).splitlines()
    assert lines[0] == "__call__(self, batch: float32[])" and "def __call__" in lines[4]
    assert "  self.flag = True" in lines
    model(tf.constant(2.0))
    assert len(model.__call__.traces()) == 1


def test_the_guards_leave_out_the_insides_of_what_users_did_not_write():
    Pair = collections.namedtuple("Pair", "left right")
    weight, optimizer, data = tf.Variable(1.0), tf.optimizers.Adam(), tf.data.Dataset.range(3)

    def f():
        for item in data:
            optimizer.apply_gradients([(tf.cast(item, tf.float32), weight)])
        return Pair(weight, 1)

    assert set(str(tf.explain(f)).partition("Guarded Python state:\n  ")[2].split("\n  ")) == {
        "data: this Dataset",
        "optimizer: this Adam, and its settings",
        "weight: the same Variable, whatever its value",
        "the definition of Pair",
    }


def test_notes_line_up_after_wide_letters_and_html_needs_no_encoding():
    def f(状態, longer):
        while 状態 > 1:
            状態 -= 1
        while longer > 1:
            longer -= 1

    report = tf.explain(f, tf.constant(1), tf.constant(1))
    assert "while 状態 > 1:    <-" in str(report) and "while longer > 1:  <-" in str(report)
    assert report.to_html().isascii() and "状態" in html.unescape(report.to_html())
