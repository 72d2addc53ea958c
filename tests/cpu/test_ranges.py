"""Checks that are proved, and guards. AUTOGRAPH_TEST_RANGES sets how many random programs to try."""

import os
import random

import numpy as np
import pytest

import autograph as tf
from autograph.runtime.cpu.backend import CpuBackend
from autograph.runtime.errors import OpError
from autograph.runtime.loops import scalar
from autograph.runtime.loops.facts import Facts
from autograph.runtime.loops.guards import GuardFailed, Guards
from autograph.runtime.loops.statements import Check, For, walk
from autograph.runtime.lower import lower
from autograph.runtime.lower.examples import example_of
from autograph.runtime.optimize import optimize

COUNT = int(os.environ.get("AUTOGRAPH_TEST_RANGES", 8))


def opened(function, *arrays):
    specs = [tf.TensorSpec([None] * np.ndim(array), np.asarray(array).dtype) for array in arrays]
    return tf.function(function, input_signature=specs)


def program_for(function, *arrays):
    """The loop program for this call, with every size open."""
    graph = opened(function, *arrays).get_concrete_function()._traced.program.executable.graph
    return lower(optimize(graph), CpuBackend(), [example_of([np.asarray(array) for array in arrays])])


def checks_in(program):
    return [each for each in walk(program.body) if isinstance(each, Check) and each.error is not GuardFailed]


def stencil(x, n):
    for i in range(1, int(n) - 1):
        x = x.at[i].set(x[i - 1] + x[i + 1] - x[-i])
    return x


def insertion_sort(x, gap):
    gap = int(gap)
    for i in range(gap, len(x)):
        held, j = x[i], i
        while j >= gap and x[j - gap] > held:
            x = x.at[j].set(x[j - gap])
            j -= gap
        x = x.at[j].set(held)
    return x


def bisect(x, n):
    low, high = 0, len(x)
    while low < high:
        middle = (low + high) // 2
        if x[middle] < tf.cast(n, x.dtype):
            low = middle + 1
        else:
            high = middle
    return tf.cast(low, tf.int64)


def compact(x, n):
    count = 0
    for i in range(len(x)):
        if x[i] > 3:
            x = x.at[count].set(x[i])
            count += 1
    return x


def flattened(x, n):
    n = int(n)
    for i in range(n):
        for j in range(n):
            x = x.at[i * n + j].add(x[(i + j * 7) % len(x)])
    return x


def windows(x, n):
    n, total = int(n), x[0]
    for i in range(len(x) - n + 1):
        for j in range(len(x) - n, -1, -1):
            total += tf.reduce_sum(x[i : i + n] * x[j : j + n])
    return total


@pytest.mark.parametrize("subject", [stencil, insertion_sort, bisect, compact, flattened, windows])
def test_common_loops_have_no_checks_left(subject):
    x, n = np.random.default_rng(0).integers(0, 9, 30), np.int64(5)
    assert not checks_in(program_for(subject, x, n))
    np.testing.assert_array_equal(opened(subject, x, n)(x, n), subject(tf.constant(x), tf.constant(n)))


def test_slices_of_equal_length_share_one_loop():
    def subject(a, b, n):
        return a[2:] - b[1:-1], a[n : n + len(a) - 2] * 2

    program = program_for(subject, np.ones(9), np.ones(9), np.int64(1))
    (kernel,) = [each for each in program.body if isinstance(each, For)]
    assert not any(map(scalar.is_flag, scalar.walk(kernel.accesses)))


def test_calls_that_fail_a_guard_get_another_program_and_the_same_errors(monkeypatch):
    loads, load = [], CpuBackend.load
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "cpu")
    monkeypatch.setattr(CpuBackend, "load", lambda self, program: loads.append(program) or load(self, program))
    updates = tf.Variable(0)

    def subject(x, n):
        updates.assign_add(1)
        total = x[0]
        for i in range(int(n)):
            total += x[i]
        return total

    function = opened(subject, np.ones(1), np.int64(0))
    assert [function(np.ones(size), n) for size, n in [(5, 3), (9, 9), (2, -4)]] == [4, 10, 1]
    assert len(loads) == 1
    with pytest.raises(OpError, match="index 5"):
        function(np.ones(5), 6)
    assert (function(np.ones(5), 5), len(loads), updates.numpy()) == (6, 2, 5)


# The prover, against arithmetic.


def random_integer(chooser, symbols, depth):
    dtype = symbols[0].dtype
    if not depth or chooser.random() < 0.25:
        numbers = [0, 1, 1, 2, 3, -1, 7, dtype.max, dtype.min]
        return chooser.choice(symbols) if chooser.random() < 0.7 else scalar.constant(chooser.choice(numbers), dtype)
    a, b = (random_integer(chooser, symbols, depth - 1) for _ in range(2))
    divisor = scalar.select(b > 0, b, 3)
    forms = [a + b, a + b, a - b, a - b, a * b, a * 3, a // divisor, a % divisor, a // 2, a >> 1, a << 2, a & b, a | b]
    forms += [a ^ b, scalar.minimum(a, b), scalar.maximum(a, b), scalar.select(random_test(chooser, symbols, 0), a, b)]
    forms += [scalar.cast(scalar.cast(a, chooser.choice([tf.int8, tf.uint8, tf.int64, tf.uint64])) + 1, dtype)]
    return chooser.choice(forms)


def random_test(chooser, symbols, depth):
    a, b = (random_integer(chooser, symbols, depth) for _ in range(2))
    if depth and chooser.random() < 0.2:
        first, second = (random_test(chooser, symbols, depth - 1) for _ in range(2))
        return chooser.choice([first & second, first | second, ~first, scalar.equal(first, second)])
    unsigned = scalar.cast(a, tf.uint64) < scalar.cast(b, tf.uint64)
    return chooser.choice([a < b, a < b, a <= b, a <= b, scalar.equal(a, b), scalar.not_equal(a, b), unsigned])


@pytest.mark.parametrize("dtype", [tf.int8, tf.uint8, tf.int32, tf.int64, tf.uint64], ids=lambda dtype: dtype.name)
def test_what_is_proved_holds_at_a_point_that_meets_the_facts(dtype):
    chooser, proved = random.Random(dtype.name), 0
    for _ in range(4 * COUNT):
        symbols = [scalar.symbol(dtype) for _ in range(3)]
        numbers = [*range(-2, 9), dtype.max, dtype.max - 1, dtype.min, dtype.max // 2 + 1]
        point, other = ({x: scalar.constant(chooser.choice(numbers), dtype) for x in symbols} for _ in range(2))
        facts = Facts(guards := Guards([{x: other[x] for x in symbols[:2]}] if chooser.random() < 0.5 else []))
        for _ in range(12):
            test = random_test(chooser, symbols, chooser.choice([0, 1, 1, 2]))
            outcome, truth = facts.decide(test, may_guard=True), scalar.substitute(test, point).value
            assert all(scalar.substitute(guard, other).value for guard in guards.tests)
            if not all(scalar.substitute(guard, point).value for guard in guards.tests):
                break
            assert outcome in (None, truth), test
            proved += outcome is not None and test.op != "constant"
            facts.assume(test, truth)
    assert proved > COUNT


# Whole programs, against the interpreter.


def random_program(chooser):
    """Indices are mostly in range or just outside it, where a wrong proof shows as a missing error."""
    pick, loops = chooser.choice, iter(range(100))

    def number(names, depth=1):
        if depth and chooser.random() < 0.5:
            a, b = number(names, depth - 1), number(names, depth - 1)
            forms = [f"{a} + 1", f"{a} - 1", f"{a} - 1", f"{a} + {b}", f"{a} - {b}", f"{a} // 2", f"{a} % len(x)"]
            forms += [
                f"min({a}, {b})",
                f"max({a}, {b})",
                f"len(y) - 1 - {a}",
                f"{a} * {b}",
                f"{a} & 7",
                f"({a} + {pick([1, -1])}) % len(y)",
                f"-{a}",
            ]
            return f"({pick([*forms, f'({a} + {b}) // 2', f'{a} // {b}', f'int(x[{a}])'])})"
        return pick([*names * 3, *names[-1:] * 5, "n", "k", "p", "q", "0", "1", "2"])

    def bounded(text):
        """Or loops could get ever longer."""
        return f"max(-3, min({text}, 13))" if set(text) & set("pq*") else text

    def limit(names):
        return pick(["len(x)", "len(x)", "len(y)", "len(x) - 1", "len(y) - k", "n", "n", "5", bounded(number(names))])

    def test(names):
        first = f"{number(names)} {pick(['<', '<=', '>', '>=', '!=', '=='])} {pick([number(names), limit(names)])}"
        return pick([first, first, f"{first} and x[{number(names)}] > 2", f"y[{number(names)}] > 2 or {first}"])

    def window(names, width):
        start = number(names)
        return pick([f"{start}:{start} + {width}"] * 4 + [f"{start} - {width}:{start}", f"{start}:", f":{start}"])

    def statement(names, depth):
        kind, name = chooser.random(), f"i{next(loops)}"
        if depth and kind < 0.35:
            start = pick(["0", "0", "1", "k", bounded(number(names))])
            bounds = pick([f"{start}, {limit(names)}"] * 3 + [f"{limit(names)} - 1, {start} - 1, -1"])
            bounds = pick([bounds] * 5 + [f"{start}, {limit(names)}, 2", f"{start}, {limit(names)}, k"])
            return [f"for {name} in range({bounds}):", *block([*names, name], depth - 1, True)]
        if depth and kind < 0.47:
            walker = pick(["p", "q"])
            going = pick([f"{walker} < {limit(names)}", f"{walker} > 0", f"{walker} >= k", "p < q", test(names)])
            step = pick([f"{walker} += 1", f"{walker} -= 1", f"{walker} -= k", f"{walker} = (p + q) // 2"])
            inside = [*block([*names, walker], depth - 1, True), f"    {step}", f"    {name} += 1"]
            return [f"{name} = 0 * k", f"while ({going}) and {name} < 12:", *inside]
        if depth and kind < 0.6:
            return [f"if {test(names)}:", *block(names, depth - 1), *pick([[], ["else:", *block(names, depth - 1)]])]
        a, b, width = pick("xy"), pick("xy"), pick(["k", "k", "n", "2", "3"])
        forms = [f"t = (3 * t + {a}[{number(names)}]) % 1009"] * 3 + [f"{pick('pq')} {pick(['+= 1', '-= 1'])}"] * 2
        forms += [f"{a} = {a}.at[{number(names)}].set(({b}[{number(names)}] + t) % 7)"] * 2
        forms += [f"t += tf.reduce_sum({a}[{window(names, width)}] * {b}[{window(names, width)}])"]
        forms += [f"{a} = {a}.at[{window(names, width)}].set({b}[{window(names, width)}] // 2)"]
        forms += [f"t += m[{number(names)}, {number(names)}]", f"{pick('pq')} = {number(names)}"]
        forms += [f"t += tf.reduce_sum({a}[{number(names)}:{number(names)}:{pick(['-1', '2', 'k'])}])", "y = y[1:]"]
        return [pick(forms)]

    def block(names, depth, may_break=False):
        lines = [line for _ in range(chooser.randint(1, 2)) for line in statement(names, depth)]
        lines += [f"if {test(names)}: break"] * (may_break and chooser.random() < 0.2)
        return [f"    {line}" for line in lines]

    head = ["def subject(x, y, m, n, k):", "    n, k, t = int(n), int(k), tf.constant(0, tf.int64)"]
    head += [f"    p, q = {pick(['0 * k', 'k', 'n'])}, {pick(['len(x)', 'len(x) - 1', 'n', '0 * k'])}"]
    nest = [f"    for i in range({pick(['0', '1', 'k'])}, {limit([])}):", *[f"    {x}" for x in block(["i"], 2, True)]]
    return "\n".join([*head, *nest, *block([], 1), "    return x, y, t, p, q"])


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_programs_agree_with_the_interpreter(seed, tmp_path, monkeypatch):
    chooser, numbers = random.Random(seed), np.random.default_rng(seed)
    (path := tmp_path / "subject.py").write_text(source := random_program(chooser))
    exec(compile(source, path, "exec"), names := {"tf": tf})
    sizes = [(12, 12, 5, 2), (9, 9, 9, 1), (12, 14, 4, 3), (3, 3, 2, 2), (8, 7, 9, 2), (6, 6, 3, 0), (5, 9, -2, -1)]
    sizes += [(1, 1, 1, 1), (0, 2, 0, 1), (4, 4, 4, 4), (2, 1, 3, 1)][seed % 4 :][:2]
    calls = [
        (*[numbers.integers(0, 6, shape) for shape in (x, y, (x, y))], np.int64(n), np.int64(k)) for x, y, n, k in sizes
    ]
    outcomes = []
    for backend in ("interpreter", "cpu"):
        monkeypatch.setenv("AUTOGRAPH_BACKEND", backend)
        function, seen = opened(names["subject"], *calls[0]), []
        for call in calls:
            try:
                seen.append([np.asarray(each) for each in function(*call)])
            except (OpError, ArithmeticError, ValueError) as error:
                # If both of a matrix's indices are bad, the interpreter names a constant one first.
                seen.append(str(error).partition("File")[2] if " m[" in str(error) else str(error))
        outcomes.append(seen)
    np.testing.assert_equal(outcomes[1], outcomes[0], source)
