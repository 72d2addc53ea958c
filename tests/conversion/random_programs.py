"""A generator of whole programs, and a check that decorating one changes nothing that the contract promises.

Run this file for a long hunt: `python random_programs.py COUNT [SEED]`.
"""

import collections
import contextlib
import io
import linecache
import os
import re
import sys
import warnings

import hypothesis
from hypothesis import strategies

import autograph as tf
from tracing.staging.errors import REFUSALS

HEADER = """\
class Box:
    def __init__(self):
        self.n, self.seen = tf.constant(1), []
    def add(self, value):
        if value % 2 == 0:
            self.n = (self.n + value) % 97
        return self.n
    @property
    def capped(self):
        return 9 if self.n > 9 else self.n

G, box, v = tf.constant(2), Box(), tf.Variable(0)
"""
PROLOGUE = """\
global G
x, y, z, k, o = a, 1, p, 0, None
ys, d, cell = [b, 2], {"u": 0}, Box()
"""
INPUTS = [(3, 0, [1, 0, 4, 2]), (0, 2, [5, 5, 0, 1]), (-2, 5, [0, 0, 0, 0]), (4, 4, [3, 1, 2, 7])]

# Every value is a small int, so that it is the same as an int32 tensor and as a Python number. `k` is always a Python
# number, `w` may be unbound, and `o` may be None. In a template, E is an expression, C a condition, T a target.
ATOMS = ["x", "y", "a", "z", "1", "b", "k", "p", "3", "0", "box.n", "cell.n", "G", "d['u']", "len(ys)", "v + 0"]
EXPRESSIONS = [
    *["(E + E)", "(E - E)", "(E + 1)", "(E * E % 11)", "(E // 2)", "(E % 3)", "(E if C else E)", "xs[E % 4]"],
    *["min(E, E)", "max(E, E)", "abs(E)", "int(C)", "(E or E)", "(E and E)", "d.get('t', E)", "sum(ys)"],
    *["box.add(E)", "cell.add(E)", "cell.capped", "(o if o is not None else E)", "(2, 7, 1)[E % 3]", "len(d)"],
    *["sum(e for e in xs if e > E)", "len([e for e in ys if e % 2])", "max(ys, default=E)", "sum(d.values())"],
]
FALLIBLE = ["w", "(o + 1)", "ys[-1]", "ys[E % 3]", "d['t']", "(7 // k)", "ys.pop()", "cell.extra"]
TENSOR_CONDITIONS = ["a > 1", "b == 0", "a < b", "xs[0] > b"]
CONDITIONS = [
    *["E > E", "E == E", "E % 2", "p", "E < 2", "not C", "(C and C)", "(C or C)", "0 <= E < 4", "o is None", "ys"],
    *["E in (0, 2)", "E in ys", "'t' in d", "any(e > E for e in xs)", "all(e != E for e in ys[:4])", "p > 1"],
    *["hasattr(cell, 'extra')", "(w := E) > 1", "E not in xs"],
]
TARGETS = ["x", "y", "z", "x", "y", "w", "o", "box.n", "cell.n", "G", "d['u']", "d['t']", "cell.extra"]
SIMPLE = [
    *["T = E % 97", "T = E % 97", "x += 1", "y = (y + E) % 97", "k = int(E) % 5", "k += 1", "x, y = y, x", "o = None"],
    *["ys.append(E % 97)", "ys.append(E % 97)", "ys = ys[:2]", "ys = [E % 97, *ys[:3]]", "ys.insert(0, E % 97)"],
    *["d.pop('t', 0)", "d['u'] += 1", "box.seen.append(E % 97)", "cell.add(E)", "ys.reverse()", "ys.sort()"],
    *["ys = [e + 1 for e in ys]", "(z, x), y = (E % 97, y), z"],
]
EFFECTS = ["print('at', a, E)", 'print(f"{b} {(E):3d}")', "v.assign((v + E) % 97)"]
FAILURES = ['raise ValueError(f"bad {(E)}")', "assert C", "assert C, 'no'", "ys[E % 3] = E % 97", "del w", "ys.pop(0)"]
ITERABLES = [
    *["tf.range(E % 4)", "range(E % 4)", "range(2)", "xs", "ys[:3]", "(1, a)", "reversed(range(E % 3))", "xs[: E % 4]"],
    *["tf.range(3, E % 3, -1)", "range(0, E % 7, 2)"],
]
PAIRS = ["enumerate(xs[:2])", "zip(xs, ys[:3])", "enumerate(ys[:2], 1)"]


class Writer:
    """Writes one program. The simplest choice always comes first, so that a failing program shrinks well."""

    def __init__(self, random):
        self.random = random
        self.budget = 3 + self.below(8)
        self.loops = 0
        self.helpers = []
        self.quiet = False  # A failure in the run skips `finally`, so what is in one must have no lasting effects.

    def below(self, count):
        return self.random.randrange(count)

    def pick(self, options):
        return options[self.below(len(options))]

    def fill(self, template, depth=2):
        makers = {"E": self.expression, "C": self.condition, "T": lambda depth: self.pick(TARGETS)}
        return re.sub(r"\b[ECT]\b", lambda found: makers[found[0]](depth - 1), template)

    def expression(self, depth):
        kind = self.below(20) if depth > 0 else 0
        if kind == 19 and not self.quiet:
            return self.fill(self.pick(FALLIBLE), depth)
        if kind >= 16 and self.helpers and not self.quiet:
            return self.fill(f"{self.pick(self.helpers)}(E)", depth)
        return self.pick(ATOMS) if kind < 10 else self.fill(self.pick(EXPRESSIONS), depth)

    def condition(self, depth):
        if depth <= 0 or self.below(3) == 0:
            return f"({self.pick(TENSOR_CONDITIONS)})"
        return f"({self.fill(self.pick(CONDITIONS), depth)})"

    def block(self, depth, in_loop):
        lines = []
        for _ in range(1 + self.below(3)):
            lines += self.statement(depth, in_loop)
            if self.budget <= 0:
                break
        return [f"    {line}" for line in lines]

    def statement(self, depth, in_loop):
        self.budget -= 1
        kinds = [self.simple] * 4
        if not self.quiet:
            kinds += [self.effect, self.jump, self.jump]
            if depth < 3 and self.budget > 0:
                kinds += [self.branch] * 4 + [self.loop] * 4 + [self.other]
        return self.pick(kinds)(depth + 1, in_loop)

    def simple(self, depth, in_loop):
        return [self.fill(self.pick(SIMPLE))]

    def effect(self, depth, in_loop):
        if self.below(6) == 5:
            return [f"if {self.pick(TENSOR_CONDITIONS)}:", "    print('plain')"]
        return [self.fill(self.pick(EFFECTS))]

    def jump(self, depth, in_loop):
        jumps = ["break", "continue"] * 3 * in_loop + ["return E"] * 2 + [self.pick(FAILURES)]
        line = self.fill(self.pick(jumps))
        return [line] if depth > 1 and self.below(4) == 3 else [self.fill("if C:", 3), f"    {line}"]

    def branch(self, depth, in_loop):
        lines = [self.fill("if C:", 3), *self.block(depth, in_loop)]
        for _ in range(self.pick([0, 0, 0, 1, 2])):
            lines += [self.fill("elif C:", 3), *self.block(depth, in_loop)]
        return lines + (["else:", *self.block(depth, in_loop)] if self.below(2) else [])

    def loop(self, depth, in_loop):
        self.loops += 1
        kind, fuel = self.below(8), f"fuel{self.loops}"
        if kind < 4:
            head = [self.fill(f"for {self.pick('zwx')} in {self.pick(ITERABLES)}:")]
        elif kind == 4:
            head = [f"for y, z in {self.pick(PAIRS)}:"]
        elif kind < 7:
            head = [
                f"{fuel} = {self.pick(['0', 'a % 2'])}",
                self.fill(f"while {fuel} < 3 and C:", 3),
                f"    {fuel} += 1",
            ]
        else:
            head = [f"{fuel} = 0", "while True:", f"    {fuel} += 1", f"    if {fuel} > b % 3 + 1:", "        break"]
        body = self.block(depth, True)
        return head + body + (["else:", *self.block(depth, in_loop)] if self.below(5) == 4 else [])

    def other(self, depth, in_loop):
        kind = self.below(4)
        if kind == 0:
            arms = ["case 0:", self.pick(["case 1 | 2:", "case w if w > 1:"]), "case _:"][: 1 + self.below(3)]
            lines = [line for arm in arms for line in (arm, *self.block(depth, in_loop))]
            return [self.fill("match E % 4:"), *(f"    {line}" for line in lines)]
        body = self.block(depth, in_loop)
        if kind == 1:
            return ["with contextlib.nullcontext():", *body]
        if kind == 2:
            return ["try:", *body, f"except {self.pick(['OSError'] * 5 + ['ValueError'])}:", "    x = 5"]
        self.quiet = True
        cleanup = self.block(depth, False)
        self.quiet = False
        return ["try:", *body, "finally:", *cleanup]

    def helper(self):
        """A nested function that shares the program's variables."""
        body = self.block(1, False)
        shared = "    nonlocal x, y, k, o, ys"
        lines = [
            f"def helper{len(self.helpers)}(z):",
            "    global G",
            shared,
            "    w = z",
            *body,
            self.fill("    return E"),
        ]
        self.helpers.append(f"helper{len(self.helpers)}")
        return lines

    def program(self):
        lines = PROLOGUE.splitlines() + self.pick([["w = 2"], ["w = b"], ["if b > 0: w = a"]])
        lines += self.helper() if self.below(4) == 3 else []
        self.budget = max(self.budget, 3)
        while self.budget > 0:
            lines += self.statement(0, False)
        lines.append(self.pick(["return x, y, z, k, o, ys, d, cell.n", "return x + y", "return ys, z", "return E"]))
        lines[-1] = self.fill(lines[-1])
        return "def program(a, b, xs, p):\n" + "".join(f"    {line}\n" for line in lines)


def programs(shrinkable=False):
    """Programs that Hypothesis can shrink are also ones that it varies a little at a time, so they cover less."""
    return strategies.randoms(use_true_random=not shrinkable).map(lambda random: Writer(random).program())


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return value.numpy().tolist() if hasattr(value, "numpy") else value


def history(source, backend):
    """What a program does on several calls in a row: as plain Python if `backend` is None, and otherwise decorated."""
    text, name = HEADER + source, "<generated program>"
    linecache.cache[name] = len(text), None, text.splitlines(True), name
    module = {"tf": tf, "contextlib": contextlib, "__name__": "generated"}
    exec(compile(text, name, "exec"), module)
    function, box = module["program"], module["box"]
    if backend:
        os.environ["AUTOGRAPH_BACKEND"] = backend
        function = tf.function(function)
    events = []
    for a, b, xs in INPUTS:
        before = module["G"], box.n
        with contextlib.redirect_stdout(io.StringIO()) as output:
            try:
                outcome = plain(function(tf.constant(a), tf.constant(b), tf.constant(xs), len(source) % 3))
            except REFUSALS:
                raise
            except Exception as error:
                # The call's writes to Python objects are skipped. Python words its own errors differently by version.
                (module["G"], box.n), box.seen[:] = before, []
                kind = NameError if isinstance(error, NameError) else type(error)
                outcome = kind.__name__, str(error) if kind in (AssertionError, ValueError) else ""
        printed = re.sub(r"tf\.Tensor\((.*?), shape=.*?dtype=\w+\)", r"\1", output.getvalue())
        events.append((outcome, printed, plain([module["G"], box.n, box.seen, module["v"]])))
        # Keeping the state's types the same saves tracing and compiling again for each call.
        module["G"], box.n, box.seen[:] = tf.constant(plain(module["G"])), tf.constant(plain(box.n)), []
    return events


def refusal(source, backends=("interpreter", "cpu")):
    """Check a program on each back end. Gives the refusal, if there is one."""
    chosen = os.environ.get("AUTOGRAPH_BACKEND", "")
    expected = history(source, None)
    try:
        for backend in backends:
            got = history(source, backend)
            assert got == expected, f"\n{source}\nPython: {expected}\n{backend}: {got}"
    except REFUSALS as error:
        assert any(listed in str(error) for listed in LISTED_REFUSALS), f"\n{source}\n{error}"
        return error
    finally:
        os.environ["AUTOGRAPH_BACKEND"] = chosen
    return None


LISTED_REFUSALS = (
    "`except` clause would catch it",
    "while Python is looping over that list",
    "is changed after a tensor",
)


def hunt(count, seed, backends=("interpreter", "cpu"), shrink=False):
    """Check so many programs. Gives how many were checked and refused."""
    tally = collections.Counter()
    phases = [hypothesis.Phase.generate, hypothesis.Phase.shrink][: 1 + shrink]

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=phases,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(programs(shrink))
    def agrees(source):
        with warnings.catch_warnings(action="ignore"):
            tally["refused"] += refusal(source, backends) is not None
        tally["programs"] += 1

    agrees()
    return tally


if __name__ == "__main__":
    print(dict(hunt(int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)))
