"""Random nests of control flow. A compiled gradient must be the eager one, and that must match differences."""

import importlib.util
import itertools
import os
import random

import numpy as np
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st

import autograph as tf

EXAMPLES = int(os.environ.get("AUTOGRAPH_EXAMPLES", "8"))
names = st.sampled_from("abc")
operands = st.sampled_from(["a", "b", "c", "x", "weight", "table[i % 4]", "log.read(i % 3)", "a[i % 2]", "b[::-1]"])
forms = st.sampled_from(
    [
        "tf.sin({} * {} + a)",
        "tf.tanh({} - b) * {}",
        "0.5 * c + 0.3 * {} * tf.cos({})",
        "helper({} + a, {})",
        "softened({} + b) * tf.cos({})",
        "c.at[i % 2].set(tf.reduce_sum(tf.sin({} * {})))",
        "tf.gather(embedding, (i + 1) % 3) * tf.sin({} + {})",
    ]
)
expressions = st.builds(str.format, forms, operands, operands)
conditions = st.builds("{}[0] > {}".format, names, st.sampled_from([-0.3137, 0.1719, 0.4513])) | st.just("i % 2 == 0")
simple = st.one_of(
    st.builds("{} = {}".format, names, expressions),
    st.builds("{} = {}".format, names, expressions),
    st.builds("{}, {} = b, a".format, names, names),
    st.builds("log = log.write(i % 3, {})".format, expressions),
    st.builds("tail = tf.concat([tail * 0.9, {}], 0)".format, names),
    st.builds("kept.append({})".format, expressions),
    st.builds("kept[i % len(kept)] = {}".format, expressions),
    st.builds("{} = tf.sin(kept[(i + 1) % len(kept)])".format, names),
    st.builds("{0} = [tf.math.log(-1 - {1} * {1}) * {1}, {0}][tf.minimum(n + 1, 1)]".format, names, names),
    st.builds("{} += 0.1 * tf.reduce_sum(tf.sin(tail))".format, names),
)


def indented(lines):
    return [f"    {line}" for line in lines]


@st.composite
def blocks(draw, depth, in_loop=False):
    lines = []
    for _ in range(draw(st.integers(1, 3))):
        kinds = ["simple"] * 2 + ["if", "for", "for", "while", "return"] * (depth > 0) + ["jump"] * in_loop
        kind = draw(st.sampled_from(kinds))
        if kind == "simple":
            lines.append(draw(simple))
        elif kind == "if":
            lines += [f"if {draw(conditions)}:", *indented(draw(blocks(depth - 1, in_loop)))]
            lines += ["else:", *indented(draw(blocks(depth - 1, in_loop)))] if draw(st.booleans()) else []
        elif kind == "for":
            limit = draw(st.sampled_from(["n", "i % 3", "2"]))
            lines += [f"for i in tf.range({limit}):", *indented(draw(blocks(depth - 1, True)))]
        elif kind == "while":
            lines += [f"k{depth} = 0", f"while k{depth} < n and {draw(names)}[1] < 0.8713:"]
            lines += indented([f"k{depth} += 1", *draw(blocks(depth - 1, True))])
        else:
            jump = f"return {draw(expressions)}" if kind == "return" else draw(st.sampled_from(["break", "continue"]))
            lines += [f"if {draw(conditions)}:", f"    {jump}"]
    return lines


TEMPLATE = """
import autograph as tf

weight = tf.Variable([0.7, -0.4], dtype=tf.float64)
embedding = tf.Variable([[0.2, 0.9], [-0.6, 0.3], [0.8, -0.5]], dtype=tf.float64)

@tf.function
def helper(u, v):
    return tf.sin(u * v) if u[0] > 0.2371 else tf.cos(u) * weight

@tf.custom_gradient
def softened(u):
    y = tf.tanh(u)
    return y, lambda upstream: upstream * (1 - y * y)

def program(x, n):
    a, b, c, i, tail = x, x * weight, tf.cos(x), n, x
    kept = [x * x]
    table = tf.stack([x, a * b, c, -b])
    log = tf.TensorArray(tf.float64, 3, element_shape=[2])
{}
    return a + b * c + tf.reduce_sum(log.stack() ** 2, 0) + tf.reduce_mean(tail)
"""
numbers = itertools.count()


def load(lines, folder):
    path = folder / f"program_{next(numbers)}.py"
    path.write_text(TEMPLATE.format("\n".join(indented(lines))))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def gradients(function, variables, oracle, order):
    """The gradients for the argument and for the Variables, of a function that holds the lower orders."""
    for _ in range(order - 1):
        function = oracle.slope(oracle.mixed(function))

    def all_of_them(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = oracle.mixed(function)(x, n)
        found = tape.gradient(y, [x, *variables])
        # Any number will do for None, as long as it is not zero.
        filled = [tf.ones_like(source) * 7 if each is None else each for each, source in zip(found, [x, *variables])]
        return tf.concat([tf.reshape(each, [-1]) for each in filled], 0)

    return all_of_them, oracle.mixed(function)


@settings(
    phases=[Phase.generate],
    max_examples=EXAMPLES,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(lines=blocks(depth=3), order=st.sampled_from([1, 2, 1, 2, 3]), tape_is_inside=st.booleans())
def test_random_programs(lines, order, tape_is_inside, oracle, backend, tmp_path):
    module = load(lines, tmp_path)
    variables = [module.weight, module.embedding]
    size = len(lines) * (3 if backend == "cpu" else 1)  # Each order makes the graph about four times larger.
    order = min(order, 3 if size < 10 else 2 if size < 25 else 1)
    plain, scalar = gradients(module.program, variables, oracle, order)
    if tape_is_inside:
        compiled = tf.function(plain)
    else:
        compiled = gradients(tf.function(module.program), variables, oracle, order)[0]
    for x, n in [([0.31, -0.62], 3), ([-0.83, 0.57], 2), ([0.95, 0.12], 0)]:
        x, n = tf.constant(x, tf.float64), tf.constant(n)
        tf.config.run_functions_eagerly(True)
        try:
            expected, numeric = plain(x, n), oracle.differences(scalar, x, n)
        finally:
            tf.config.run_functions_eagerly(False)
        np.testing.assert_allclose(np.where(expected[:2] == 7, 0, expected[:2]), numeric, rtol=1e-4, atol=1e-6)
        np.testing.assert_allclose(compiled(x, n), expected, rtol=1e-7, atol=1e-9)


def by_jvp(function):
    return lambda x, n: tf.stack(
        [tf.jvp(function, (x, n), (v, None))[1] for v in tf.unstack(tf.eye(2, dtype=x.dtype))], -1
    )


def by_vjp(function):
    def derivative(x, n):
        y, pullback = tf.vjp(function, x, n)
        rows = tf.reshape(tf.eye(tf.size(y), dtype=y.dtype), [-1, *y.shape])
        found, _ = zip(*map(pullback, rows)) if tf.executing_eagerly() else tf.vmap(pullback)(rows)
        return tf.reshape(found, [*y.shape, 2])

    return derivative


def by_accumulator(function):
    def column(x, n, direction):
        with tf.autodiff.ForwardAccumulator(x, direction) as accumulator:
            y = function(x, n)
        return accumulator.jvp(y, unconnected_gradients="zero")

    return lambda x, n: tf.stack([column(x, n, direction) for direction in np.eye(2)], -1)


def by_mapped_jvp(function):
    return lambda x, n: tf.vmap(lambda v: tf.jvp(function, (x, n), (v, None))[1], out_axes=-1)(tf.eye(2, dtype=x.dtype))


def over_points(function):
    """Not a derivative: the function's value, as one item of a batch whose items take different paths."""
    return lambda x, n: tf.vmap(function, in_axes=(0, None))(tf.stack([0.3 - x, x]), n)[1]


TRANSFORMS = [tf.jacfwd, tf.jacrev, by_jvp, by_vjp, by_accumulator, by_mapped_jvp, over_points]


def by_differences(function, step):
    def derivative(x, n):
        return np.stack([(function(x + v, n) - function(x - v, n)) / (2 * step) for v in step * np.eye(2)], -1)

    return derivative


@settings(
    phases=[Phase.generate],
    max_examples=EXAMPLES,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(lines=blocks(depth=2), seed=st.integers(0, 2**32))
def test_random_programs_under_pairs_of_transforms(lines, seed, backend, tmp_path):
    program, chooser = load(lines, tmp_path).program, random.Random(f"{seed}{lines}")
    transformed, expected = tf.function(program), lambda x, n: program(tf.constant(x), n).numpy()
    for transform in chooser.choices(TRANSFORMS, k=2 if len(lines) < (6 if backend == "cpu" else 20) else 1):
        transformed = transform(transformed)
        expected = expected if transform is over_points else by_differences(expected, 1e-4)
        note(transform.__name__)
    transformed = tf.function(transformed) if chooser.random() < 0.5 else transformed
    for x, n in [([0.31, -0.62], 3), ([-0.83, 0.57], 2), ([0.95, 0.12], 0)]:
        found = transformed(tf.constant(x, tf.float64), tf.constant(n))
        tf.config.run_functions_eagerly(True)
        try:
            np.testing.assert_allclose(found, expected(np.array(x), tf.constant(n)), rtol=1e-4, atol=1e-5)
        finally:
            tf.config.run_functions_eagerly(False)
