"""Writes a random program for each seed. `random_programs.py` runs them."""

import random
import re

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

class Guard:
    def __init__(self, owner, swallows):
        self.owner, self.swallows = owner, swallows
    def __enter__(self):
        return self.owner.add(2)
    def __exit__(self, kind, error, traceback):
        self.owner.seen.append(-1 if kind is None else -2)
        return kind is not None and issubclass(kind, self.swallows)

@contextlib.contextmanager
def raised(amount):
    v.assign_add(amount)
    try:
        yield amount
    finally:
        v.assign_sub(amount)

@decorate
def stepped(owner, value):
    owner.add(value)
    if value % 5 == 4:
        raise ValueError("four")
    return value % 7 + 1

UNKNOWN_LENGTH = [tf.TensorSpec([], tf.int32)] * 2 + [tf.TensorSpec([None], tf.int32)]
G, box, v = tf.constant(2), Box(), tf.Variable(0)
"""
PROLOGUE = """\
global G
x, y, z, k, o = a, 1, p, 0, None
ys, d, cell = [b, 2], {"u": 0}, Box()
"""

# Every value is a small int, so that it is the same as an int32 tensor and as a Python number. `k` is always a Python
# number, `w` may be unbound, and `o` may be None. In a template, E is an expression, C a condition, T a target,
# and X the classes of some exceptions.
ATOMS = ["x", "y", "a", "z", "1", "b", "k", "p", "3", "0", "box.n", "cell.n", "G", "d['u']", "len(ys)", "v + 0"]
EXPRESSIONS = [
    *["(E + E)", "(E - E)", "(E + 1)", "(E * E % 11)", "(E // 2)", "(E % 3)", "(E if C else E)", "xs[E % 4]"],
    *["min(E, E)", "max(E, E)", "abs(E)", "int(C)", "(E or E)", "(E and E)", "d.get('t', E)", "sum(ys)"],
    *["box.add(E)", "cell.add(E)", "cell.capped", "(o if o is not None else E)", "(2, 7, 1)[E % 3]", "len(d)"],
    *["sum(e for e in xs if e > E)", "len([e for e in ys if e % 2])", "max(ys, default=E)", "sum(d.values())"],
]
FALLIBLE = ["w", "(o + 1)", "ys[-1]", "ys[E % 3]", "d['t']", "(7 // k)", "ys.pop()", "cell.extra"]
FALLIBLE += ["xs[a + b]", "xs[E % 6]", "(E // b)", "stepped(box, E)", "stepped(cell, E)"]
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
FAILING_OPS = [
    *["x = xs[a + b]", "T = xs[E % 6]", "T = E // b % 97", "tf.debugging.assert_less(b, a + E % 3)"],
    *["tf.linalg.inv(tf.cast([[b]], tf.float32))", "T = tf.reshape(xs[: b % 4], [1])[0]", "k = 7 // int(b)"],
    *["x = xs[k + 3]", "T = stepped(box, E)", "T = stepped(cell, E)", "y = (xs + xs[:k])[0]"],
]
CAUGHT = [
    *["ValueError", "Exception", "Exception", "tf.errors.InvalidArgumentError", "tf.errors.OpError", "LookupError"],
    *["(AssertionError, ValueError)", "(NameError, TypeError, AttributeError)", "ArithmeticError", "OSError"],
]
IN_HANDLERS = ["raise", "raise KeyError from error", "print(a, type(error).__name__)", "k = int(isinstance(error, X))"]
MANAGERS = ["contextlib.nullcontext()", "contextlib.suppress(X)", "Guard(box, X)", "Guard(cell, X) as z"]
MANAGERS += ["raised(E % 5)", "raised(E % 5) as y, Guard(box, X)"]

# Calls that are not on the allow-list: see `unknown_library.py`. The first two lists can be compiled.
HOST_CALLS = [
    *["library.note(E)", "library.note(E, tag=E)", "library.note()", "library.ticket(E)", "library.check(E)"],
    *["library.note(library.ticket(E))", "device.send(E)", "device.level = E", "library.note(v)", "inbox.put(E)"],
    *["log.warning('at %d', E)", "log.warning('here')", "log.info('quiet %d', E)", 'log.error(f"at {(E)}")'],
]
HOST_MANAGERS = ["device", "lock", "library.Device()"]
NEED_PYTHON = [
    *["T = library.ticket(E)", "k = library.ticket(k)", "if library.ticket(E) % 2: x += 1", "T = device.level"],
    *["library.note(ys)", "library.fill(ys, E % 97)", "library.call(cell.add, E)", "T = inbox.qsize()"],
    *["ys.append(library.ticket(E))", "library.call(lambda e: box.add(e), E)"],
]
ITERABLES = [
    *["tf.range(E % 4)", "range(E % 4)", "range(2)", "xs", "ys[:3]", "(1, a)", "reversed(range(E % 3))", "xs[: E % 4]"],
    *["tf.range(3, E % 3, -1)", "range(0, E % 7, 2)"],
]
PAIRS = ["enumerate(xs[:2])", "zip(xs, ys[:3])", "enumerate(ys[:2], 1)"]


def indented(lines):
    return [f"    {line}" for line in lines]


class Writer:
    def __init__(self, random):
        self.random = random
        self.budget = 3 + self.below(8)
        self.loops = 0
        self.helpers = []
        self.unknown = self.pick([[], [], HOST_CALLS, HOST_CALLS + NEED_PYTHON])

    def below(self, count):
        return self.random.randrange(count)

    def pick(self, options):
        return options[self.below(len(options))]

    def fill(self, template, depth=2):
        makers = {"E": self.expression, "C": self.condition, "T": lambda depth: self.pick(TARGETS)}
        makers["X"] = lambda depth: self.pick(CAUGHT)
        return re.sub(r"\b[ECTX]\b", lambda found: makers[found[0]](depth - 1), template)

    def expression(self, depth):
        kind = self.below(20) if depth > 0 else 0
        if kind == 19:
            return self.fill(self.pick(FALLIBLE), depth)
        if kind >= 16 and self.helpers:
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
        return indented(lines)

    def statement(self, depth, in_loop):
        self.budget -= 1
        kinds = [self.simple] * 4 + [self.effect, self.jump, self.jump] + [self.unknown_call] * 4 * bool(self.unknown)
        if depth < 3 and self.budget > 0:
            kinds += [self.branch] * 4 + [self.loop] * 4 + [self.match, self.attempt, self.attempt, self.managed]
        return self.pick(kinds)(depth + 1, in_loop)

    def simple(self, depth, in_loop):
        return [self.fill(self.pick(SIMPLE))]

    def effect(self, depth, in_loop):
        if self.below(6) == 5:
            return [f"if {self.pick(TENSOR_CONDITIONS)}:", "    print('plain')"]
        return [self.fill(self.pick(EFFECTS))]

    def unknown_call(self, depth, in_loop):
        return [self.fill(self.pick(self.unknown))]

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

    def match(self, depth, in_loop):
        arms = ["case 0:", self.pick(["case 1 | 2:", "case w if w > 1:"]), "case _:"][: 1 + self.below(3)]
        lines = [line for arm in arms for line in (arm, *self.block(depth, in_loop))]
        return [self.fill("match E % 4:"), *indented(lines)]

    def risky_block(self, depth, in_loop):
        """A block that is likely to fail in some runs."""
        raises = [self.fill("if C:"), f"    {self.fill(self.pick(FAILURES))}"]
        failure = self.pick([raises, [self.fill(self.pick(FAILING_OPS))]] * 2 + [[]])
        parts = [self.block(depth, in_loop), indented(failure), indented(self.simple(depth, in_loop))]
        self.random.shuffle(parts)
        return [line for part in parts for line in part]

    def attempt(self, depth, in_loop):
        lines, handlers = ["try:", *self.risky_block(depth, in_loop)], self.pick([0, 1, 1, 1, 2])
        for _ in range(handlers):
            uses_it = self.below(3) == 0
            lines += [self.fill(f"except X{' as error' * uses_it}:"), *self.block(depth, in_loop)]
            lines += indented([self.fill(self.pick(IN_HANDLERS))] * uses_it)
        if handlers and self.below(4) == 0:
            lines += ["else:", *self.block(depth, in_loop)]
        return lines + (["finally:", *self.block(depth, in_loop)] if not handlers or self.below(4) == 0 else [])

    def managed(self, depth, in_loop):
        manager = self.pick(MANAGERS + HOST_MANAGERS * 2 * bool(self.unknown))
        return [self.fill(f"with {manager}:"), *self.risky_block(depth, in_loop)]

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
        head = self.pick(["@decorate"] * 3 + ["@decorate(input_signature=UNKNOWN_LENGTH)"])
        return f"{head}\ndef program(a, b, xs, p={self.below(3)}):\n" + "".join(f"    {line}\n" for line in lines)


def program_for(seed):
    return Writer(random.Random(seed)).program()
