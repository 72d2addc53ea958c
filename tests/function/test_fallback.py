"""A function that cannot be staged runs in Python, says so once, and does nothing twice."""

import asyncio
import contextlib
import dataclasses
import itertools
import sys
import warnings

import numpy as np
import pytest

import autograph as tf

c = tf.constant
pytestmark = [
    pytest.mark.usefixtures("fallback"),
    pytest.mark.filterwarnings("ignore::autograph.errors.FallbackWarning"),
]


@contextlib.contextmanager
def fallbacks():
    found = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield found
    found += [each for each in caught if each.category is tf.errors.FallbackWarning]


def quoted(warning):
    with open(warning.filename) as file:
        return file.readlines()[warning.lineno - 1].strip()


def gcd(a, b):
    return a if b == 0 else gcd(b, a % b)


def test_one_warning_names_the_line_the_cause_and_the_fix():
    @tf.function
    def median(x):
        return np.median(x.numpy())

    with fallbacks() as found:
        results = [float(median(c(values))) for values in ([1.0, 5.0, 2.0], [4.0, 3.0, 9.0], [7.0])]
    assert results == [2.0, 4.0, 7.0]
    (warning,) = found
    assert quoted(warning) == "return np.median(x.numpy())"
    assert all(word in str(warning.message) for word in ("`median` runs in Python", "numpy()", "Fix:"))
    assert median.experimental_get_tracing_count() == 2
    assert "runs in Python" in repr(median.traces())
    assert all("numpy()" in str(reason) for reason in median.traces())


def test_a_changed_guard_tries_again_but_a_counter_does_not():
    class Model:
        debug, calls = True, 0

        def __init__(self):
            self.seen = []

        @tf.function
        def __call__(self, x):
            self.calls += 1
            if self.debug:
                self.seen = [*self.seen, x.numpy()]
            return tf.executing_eagerly()

    model = Model()
    assert all(model(c(1.0)) for _ in range(50))
    assert (model.calls, len(model.seen)) == (50, 50)
    assert model.__call__.experimental_get_tracing_count() == 2
    model.debug = False
    assert not model(c(1.0))


def test_a_step_number_and_a_size_stop_causing_traces_but_a_flag_does_not():
    @tf.function
    def run(x, step, debug):
        if debug:
            x.numpy()
        return tf.executing_eagerly()

    assert all(run(tf.ones([step]), step, True) for step in range(50))
    assert run.experimental_get_tracing_count() == 5
    assert not run(tf.ones([1]), 1, False)


def test_a_coroutine_falls_back():
    @tf.function
    async def doubled(x):
        return x * 2

    assert [int(asyncio.run(doubled(c(value)))) for value in (1, 2)] == [2, 4]


def test_only_the_first_call_falls_back_if_only_it_needs_to():
    class Norm:
        scale = None

        @tf.function
        def __call__(self, x):
            if self.scale is None:
                self.scale = float(np.std(x.numpy()))
            return x / self.scale, tf.executing_eagerly()

    norm = Norm()
    assert [[each.numpy().tolist() for each in norm(c([0.0, 4.0]))] for _ in range(2)] == [
        [[0.0, 2.0], True],
        [[0.0, 2.0], False],
    ]


def test_strict_functions_and_concrete_functions_raise(monkeypatch, tmp_path):
    with pytest.raises(tf.errors.UnstageableError):
        tf.function(gcd, strict=True)(c(4), c(6))
    lenient = tf.function(gcd, input_signature=[tf.TensorSpec([], tf.int32)] * 2)
    assert int(lenient(4, 6)) == 2
    with pytest.raises(tf.errors.UnstageableError):
        lenient.get_concrete_function()
    module = tf.Module()
    module.gcd = lenient
    with pytest.raises(tf.errors.UnstageableError):
        tf.saved_model.save(module, tmp_path)
    monkeypatch.setenv("AUTOGRAPH_STRICT", "1")
    with pytest.raises(tf.errors.UnstageableError):
        lenient(4, 6)
    assert int(tf.function(lambda a, b: lenient(a, b), strict=False)(c(4), c(6))) == 2


def test_a_strict_callee_raises_before_its_caller_has_run():
    inner, steps = tf.function(lambda x: x.numpy(), strict=True), tf.Variable(0)
    with fallbacks() as found, pytest.raises(tf.errors.SymbolicValueError):
        tf.function(lambda x: (steps.assign_add(1), inner(x)))(c(1))
    assert (int(steps), found) == (0, [])


def changes_dtype_in_a_loop(x):
    total = c(0)
    for item in x:
        total = tf.cast(total, tf.float32) + item
    return total


def changes_dtype_in_a_branch(x):
    return tf.cast(x, tf.int32) if x[0] > 0 else x


def creates_a_variable(x):
    return tf.Variable(x) + 1


def overflows(x):
    return int(x[0]) << 70


@pytest.mark.parametrize(
    ("function", "options", "error"),
    [
        (changes_dtype_in_a_loop, {}, tf.errors.LoopVariableError),
        (changes_dtype_in_a_branch, {}, tf.errors.BranchError),
        (creates_a_variable, {}, ValueError),
        (overflows, {}, OverflowError),
        (lambda x: x if x[0] > 0 else -x, {"autograph": False}, tf.errors.SymbolicValueError),
    ],
)
def test_the_four_errors_stay_errors(function, options, error):
    staged = tf.function(function, **options)
    for call in (staged, tf.function(lambda x: staged(x))):
        with fallbacks() as found, pytest.raises(error):
            call(c([1.0, 2.0]))
        assert not found


def test_a_function_that_is_not_converted_falls_back_for_other_causes():
    assert float(tf.function(lambda x: x.numpy().max(), autograph=False)(c([1.0, 2.0]))) == 2.0


def changes_a_set(x):
    seen = set()
    for item in x:
        if item > 1:
            seen.add(int(item))
    return len(seen)


def links_objects(x):
    class Node:
        pass

    last = None
    for item in x:
        node = Node()
        node.value, node.before, node.itself = item, last, node
        last = node
    return last.before.value


def yields(x):
    def above(limit):
        for item in x:
            if item > limit:
                yield item

    return sum(above(1))


def grows_a_string(x):
    text = ""
    for item in x:
        text += "+" if item > 1 else "-"
    return text.count("+")


def catches_the_staging_error(x):
    try:
        return x.numpy().sum()
    except Exception:
        return -1


def retries_for_ever(x):
    while True:
        try:
            return x.numpy().sum()
        except:  # noqa: E722
            continue


@tf.autograph.experimental.do_not_convert
def catches_unseen(x):
    try:
        return x.numpy().sum()
    except TypeError:
        return -1


def suppresses_in_exit(x):
    class Quiet:
        def __enter__(self):
            pass

        def __exit__(self, *outcome):
            return True

    found = -1
    with Quiet():
        found = changes_a_set(x)
    return found


namespace = {}
exec("def has_no_source(x): return x[0] if x[0] > x[1] else x[1]", namespace)


@pytest.mark.parametrize(
    "function",
    [
        changes_a_set,
        links_objects,
        yields,
        grows_a_string,
        catches_the_staging_error,
        retries_for_ever,
        catches_unseen,
        suppresses_in_exit,
        namespace["has_no_source"],
        lambda x: gcd(x[1], x[2]),
    ],
    ids=lambda function: function.__name__,
)
def test_what_cannot_be_staged_gives_what_python_gives(function):
    staged = tf.function(function)
    with fallbacks() as found:
        for values in ([1, 6, 4, 6], [3, 2, 8, 0]):
            assert int(staged(c(values))) == int(function(c(values)))
    assert len(found) == staged.experimental_get_tracing_count() == 1


def test_a_staging_error_that_a_callback_raises_in_the_run_is_no_cause_to_run_again():
    steps = tf.Variable(0)

    @tf.function
    def step(x):
        steps.assign_add(1)
        return tf.py_function(tf.function(lambda y: y.numpy(), strict=True), [x], tf.int32)

    with pytest.raises(tf.errors.SymbolicValueError):
        step(c(1))
    assert int(steps) == 1


def test_decorated_recursion_is_traced_once_and_goes_as_deep_as_python():
    @tf.function
    def length(x):
        return 0 if x[0] == 0 else 1 + length(x[1:].numpy().tolist()) if tf.is_tensor(x) else 1 + length(x[1:])

    assert int(length(tf.range(700, -1, -1))) == 700
    assert length.experimental_get_tracing_count() == 1


def test_arguments_and_results_are_converted_as_in_a_compiled_call():
    @dataclasses.dataclass
    class Batch:
        x: object

    weight, kept = tf.Variable(2.0), [1]

    @tf.function
    def run(batch, items):
        batch.x.numpy()
        items.append(tf.is_tensor(items[0]))
        return {"n": 3, "mean": 0.5, "weight": weight, "pair": ("a", None)}, kept

    array = np.ones(2, np.float32)
    batch, items = Batch(array), [array]
    result, returned = run(batch, items)
    assert (batch.x is array, items[0] is array, items[1], returned is kept, kept) == (True, True, True, True, [1])
    assert [result[key].dtype for key in ("n", "mean")] == [tf.int32, tf.float32]
    assert isinstance(result["weight"], tf.Tensor)
    assert (result["pair"][0].numpy(), result["pair"][1]) == (b"a", None)
    assert tf.function(lambda x: x.numpy().item())(c(0.1, tf.float64)).numpy() == 0.1


def test_a_callee_that_cannot_be_staged_makes_its_caller_fall_back_with_one_warning():
    count = tf.function(lambda x: len(set(x.numpy().tolist())))
    square = tf.function(lambda x: (x * x, tf.executing_eagerly()))

    @tf.function
    def run(x):
        n = count(x)
        squares, ran_in_python = square(x)
        return squares[:n], type(n) is int, ran_in_python

    with fallbacks() as found:
        assert [each.numpy().tolist() for each in run(c([2, 3, 2]))] == [[4, 9], True, False]
    assert len(found) == 1


def test_gradients_go_through_python_compiled_loops_and_compiled_callees():
    weight = tf.Variable(1.5)
    square = tf.function(lambda x: x * x)

    @tf.function
    def run(x):
        y = x * float(x.numpy() > 0)
        for _ in tf.range(3):
            y = y * weight
        return square(y)

    for value in (2.0, 3.0):
        x = c(value)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = run(x)
        np.testing.assert_allclose(tape.gradient(y, [x, weight]), [2 * value * 1.5**6, 6 * value**2 * 1.5**5])


def test_a_debugger_sees_values_in_the_functions_own_frame(monkeypatch):
    seen = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: seen.append(dict(sys._getframe(1).f_locals)))

    @tf.function
    def run(x):
        doubled = x * 2
        if x > 0:
            breakpoint()
        return doubled

    with fallbacks() as found:
        run(c(-1)), run(c(3))
    assert [{name: int(value) for name, value in each.items()} for each in seen] == [{"x": 3, "doubled": 6}]
    assert [quoted(each).split()[0] for each in found] == ["breakpoint()"]


def test_python_state_and_variables_change_once():
    log, steps = [], tf.Variable(0)

    @tf.function
    def run(x):
        log.append("before")
        steps.assign_add(1)
        return x.numpy()

    run(c(1))
    assert (log, int(steps)) == (["before"], 1)


def test_an_init_scope_that_has_run_is_not_repeated(tmp_path):
    tickets, steps, log = itertools.count(10), tf.Variable(0), []

    @tf.function
    def run(x):
        items = [x]
        log.append("before")
        with tf.init_scope(), open(tmp_path / "log", "a") as file:
            file.write("x")
            steps.assign_add(1)
            ticket, table = next(tickets), np.ones(2)
            items.append(ticket)
            log.append("inside")
        table *= 2
        return items[0].numpy() + items[1] + ticket + table.sum()

    assert float(run(c(1))) == 25
    assert (log, int(steps), (tmp_path / "log").read_text()) == (["before", "inside"], 1, "x")
    assert float(run(c(1))) == 27


def test_an_init_scope_that_cannot_be_skipped_keeps_the_staging_error_an_error():
    steps = tf.Variable(0)

    @tf.function
    def run(x):
        scope = tf.init_scope()
        with scope:
            steps.assign_add(1)
        return x.numpy()

    with pytest.raises(tf.errors.SymbolicValueError) as caught:
        run(c(1))
    assert int(steps) == 1
    assert "init_scope" in caught.value.__notes__[0]


@pytest.mark.parametrize("where", ["inside", "after", "in_a_loop"])
def test_an_initialiser_has_its_effects_once_and_whole(where):
    def train(decorate):
        class Model:
            weight = None

            def __init__(self):
                self.log, self.builds, self.optimizer = [], tf.Variable(0), tf.optimizers.Adam(0.1)

            def apply(self, x):
                self.log.append(1)
                if self.weight is None:
                    self.weight = tf.Variable(2.0)
                    self.builds.assign_add(1)
                    self.log.append(2)
                    self.weight.assign_add(x.numpy() if where == "inside" else x)
                    return x * self.weight + 100
                return x * self.weight

            @decorate
            def step(self, x):
                with tf.GradientTape() as tape:
                    loss = c(0.0)
                    for _ in tf.range(2) if where == "in_a_loop" else range(1):
                        loss += self.apply(x)
                self.optimizer.apply_gradients([(tape.gradient(loss, self.weight), self.weight)])
                return loss.numpy()

        model = Model()
        losses = [round(float(model.step(c(3.0))), 3) for _ in range(2)]
        return losses, model.log, int(model.builds), len(model.optimizer.variables)

    assert train(tf.function) == train(lambda function: function)
