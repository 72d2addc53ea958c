"""Check that `jit` changes nothing in random programs of views, aliases and writes under control flow.

Run this file for a long hunt. It prints each disagreement, cut down, and then a tally.
"""

import argparse
import collections
import linecache
import os
import random
import types
import warnings
from unittest import mock

import numpy as np

import autograph
from autograph.errors import FallbackWarning

VECTORS, MATRICES, NUMBERS = ["p", "q", "r", "box.v"], ["g", "h"], ["s", "t"]
HEADER = """
def bump(v, by):
    v[::2] += by
    return v[::-1]

def program(a, b, m, k, n, x):
    p, q, r, g, h, s, t, kept = a, b, np.zeros(len(a)), m, m.T.copy(), 0.0, x, []
"""


class Writer:
    """Writes one program. Its values are small whole numbers, so that the order of a sum cannot matter."""

    def __init__(self, seed):
        self.random, self.counters = random.Random(seed), []
        self.is_wild = self.random.random() < 0.25  # Whether it makes mistakes of shape and of range.

    def pick(self, *choices):
        chosen = self.random.choice(choices)
        return chosen() if callable(chosen) else chosen

    def index(self):
        counter = self.pick("n", *self.counters * 3)
        wild = [f"{counter} + 2", f"{counter} - 6"] * self.is_wild
        return self.pick("0", "1", "-1", "-2", counter, counter, f"-{counter}", f"k[{counter}]", *wild)

    def span(self):
        return self.pick(":", "1:", ":-1", "::2", "::-1", "1::2", "n:", ":n", "n::-1", "::n + 1", "-1:n:-2", "1:3")

    def number(self, depth=2):
        if not depth:
            return self.pick("1.0", "2", "x", *NUMBERS, *self.counters)
        inner = lambda: self.number(depth - 1)
        return self.pick(
            inner,
            lambda: f"{self.view(1)}[{self.index()}]",
            lambda: f"{self.pick(*VECTORS)}[{self.index()}]",
            lambda: f"{self.pick(*MATRICES)}[{self.index()}, {self.index()}]",
            lambda: f"{self.vector(1)}[{self.span()}].sum()",
            lambda: f"({inner()} {self.pick('+', '-')} {inner()})",
            lambda: f"{self.pick('min', 'max')}({inner()}, {inner()})",
        )

    def view(self, depth=2):
        """A vector that something else can see."""
        named = lambda: self.pick(*VECTORS, *VECTORS, "a", "b", "table")
        if not depth:
            return named()
        inner, matrix = lambda: self.view(depth - 1), self.matrix
        return self.pick(
            *[named] * 5,
            lambda: f"{inner()}[::-1]",
            lambda: f"{inner()}[{self.span() if self.is_wild else ':'}]",
            lambda: f"{matrix()}[{self.index()}]",
            lambda: f"{matrix()}[:, {self.index()}]",
            lambda: f"{inner()}[None][0]",
            lambda: f"({inner()} if {self.test()} else {self.vector(depth - 1)})",
        )

    def matrix(self):
        name = self.pick(*MATRICES, "m")
        return self.pick(name, name, name, f"{name}.T", f"{name}[::-1]", f"{name}[:, ::-1]")

    def vector(self, depth=2):
        if not depth:
            return self.view(0)
        inner = lambda: self.vector(depth - 1)
        return self.pick(
            lambda: self.view(depth),
            lambda: self.view(depth),
            lambda: f"({inner()} {self.pick('+', '-')} {self.pick(inner, lambda: self.number(1))})",
            lambda: f"{inner()}.copy()",
            lambda: f"{inner()}[k]",
            lambda: f"np.maximum({inner()}, {inner()})",
            lambda: f"np.full(len(a), {self.number(1)}, float)",
            lambda: f"{self.matrix()}.sum(axis=0)",
        )

    def test(self):
        return self.pick(
            lambda: f"{self.number(1)} > {self.number(1)}",
            lambda: f"{self.pick('n', *self.counters)} % 2 == {self.pick('0', '1')}",
        )

    def write(self):
        sign, span = self.pick("=", "=", "+=", "-="), self.span()
        return self.pick(
            lambda: f"{self.view(1)}[{self.index()}] {sign} {self.number()}",
            lambda: f"{self.view(1)}[{self.index()}] {sign} {self.number()}",
            lambda: (
                f"{self.view(1)}[{span}] {sign} {self.pick(self.number, lambda: f'whole({self.vector(1)}[{span}])')}"
            ),
            lambda: f"{self.view(1)}[{span}][{self.span()}] {sign} {self.number(1)}",
            lambda: f"{self.view(0)}[1:] {sign} {self.view(0)}[:-1]",
            lambda: f"{self.pick(*VECTORS)} {self.pick('+=', '-=')} {self.vector(1)}",
            lambda: f"{self.matrix()}[{self.index()}, {span}] {sign} whole({self.vector(1)}[{span}])",
            lambda: f"{self.matrix()}[{span}, {self.span()}] {sign} {self.number(1)}",
            lambda: f"{self.pick(*MATRICES)} += {self.matrix()}",
            lambda: f"{self.view(1)}[{self.vector(1)} > {self.number(0)}] {sign} {self.number(1)}",
            lambda: f"{self.view(1)}[k] {sign} {self.vector(1)}",
            lambda: f"np.add({self.vector(1)}, {self.number(1)}, out={self.view(1)})",
            lambda: f"{self.pick(*VECTORS)} = bump({self.view(1)}, {self.number(1)})",
        )

    def result(self):
        parts = [self.pick(self.view, self.view, self.vector, self.matrix, self.number) for _ in range(2)]
        return f"return {', '.join(parts)}, s, kept"

    def simple(self):
        first, second = self.random.sample(VECTORS, 2)
        return self.pick(
            *[self.write] * 8,
            *[lambda: f"{first} = {self.vector()}"] * 4,
            lambda: f"{first}, {second} = {second}, {first}",
            lambda: f"{self.pick(*MATRICES)} = {self.matrix()}{self.pick('', ' + 1', '.copy()')}",
            lambda: f"{self.pick(*NUMBERS)} {self.pick('=', '+=')} {self.number()}",
            lambda: f"{self.pick(*NUMBERS)} {self.pick('=', '+=')} {self.number()}",
            lambda: f"kept.append({self.pick(self.view(0) + '.copy()', self.view(0) + '.copy()', self.vector(1))})",
        )

    def block(self, depth, in_loop=False):
        return [line for _ in range(self.pick(1, 1, 2, 3)) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop, is_compound=False):
        inside = lambda loops=in_loop: ["    " + line for line in self.block(depth - 1, loops)]
        kind = self.pick(
            *["simple"] * 10 * (not is_compound), *["if", "else", "for", "for", "while", "jump", "try"] * (depth > 0)
        )
        if kind in ("if", "else"):
            return [f"if {self.test()}:", *inside(), *(["else:", *inside()] if kind == "else" else [])]
        if kind == "jump":
            return [f"if {self.test()}:", "    " + self.pick(self.result, *["break", "continue"] * 2 * in_loop)]
        if kind == "try" and self.is_wild:
            return ["try:", *inside(), "except IndexError:", *inside()]
        if kind not in ("for", "while"):
            return [self.simple()]
        counter = f"i{len(self.counters)}"
        head = [f"for {counter} in {self.pick('range(n)', 'range(3)', 'range(len(a))', 'range(n, 0, -1)')}:"]
        if kind == "while":
            head = [f"{counter} = 0", f"while {counter} < {self.pick('n', '2')}:", f"    {counter} += 1"]
        self.counters.append(counter)
        lines = [*head, *inside(True)]
        self.counters.pop()
        return lines

    def program(self):
        lines = [*self.block(0), *self.statement(2, False, is_compound=True), *self.block(1), self.result()]
        return HEADER + "".join(f"    {line}\n" for line in lines)


def calls_for(seed):
    """Functions that each give the memory of one call, and the arguments that lie in it."""
    chance = random.Random(seed)

    def call(size, n, layout):
        def build(module):
            draw = np.random.default_rng([seed, size, n])
            line, square = (draw.integers(-4, 5, shape).astype(float) for shape in (4 * size, (2 * size, 2 * size)))
            a, b, m = line[:size], line[size : 2 * size], square[:size, :size].copy()
            module["table"], module["box"].v = line[2 * size : 3 * size], line[3 * size :]
            if layout == "same":
                b = a
            elif layout == "overlapping":
                b = line[2 : size + 2][::-1]
            elif layout == "strided":
                a, m = line[: 2 * size : 2], square[1 : size + 1, ::2]
                b = line[1 : 2 * size : 2]
            elif layout == "rows":
                m = np.asfortranarray(m)
                a, b = m[1], m[:, 2]
            elif layout == "state":
                a, b = module["table"], module["box"].v[::-1]
            elif layout == "frozen":
                b.flags.writeable = False
            return [line, square, m], (a, b, m, draw.integers(-size, size, size), n, 1.0 + n)

        return build

    layout = chance.choice(["apart"] * 6 + ["same", "overlapping", "strided", "rows", "state", "frozen"])
    last = chance.choice([*[(4, layout)] * 5, (5, layout), (4, "apart"), (4, "overlapping")])
    return [call(4, 2, layout), call(4, 0, layout), call(4, 3, layout), call(last[0], 1, last[1])]


def described(value, memory):
    """A result's values, and where in the caller's memory it lies. Numbers that meet at a join are promoted."""
    if isinstance(value, (list, tuple)):
        return [described(item, memory) for item in value]
    if not isinstance(value, np.ndarray):
        return float(value)
    owners = [at for at, each in enumerate(memory) if np.shares_memory(each, value)]
    where = [(at, value.ctypes.data - memory[at].ctypes.data, value.strides * (value.size > 1)) for at in owners]
    return value.dtype, value.shape, value.tolist(), where


def history(source, seed, decorate, whole=lambda vector: vector):
    """What each call gives or raises, and leaves in the caller's memory."""
    name = f"<array program {seed}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    module = {"np": np, "__name__": "generated", "whole": whole, "box": types.SimpleNamespace()}
    exec(compile(source, name, "exec"), module)
    function, events = decorate(module["program"]), []
    for build in calls_for(seed):
        memory, arguments = build(module)
        try:
            outcome = described(function(*arguments), memory)
        except (IndexError, ValueError, NameError) as error:
            outcome = next(kind.__name__ for kind in (IndexError, ValueError, NameError) if isinstance(error, kind))
        events.append((outcome, [each.tolist() for each in memory], described(module["box"].v, memory)))
    return events


def check(source, seed, backend):
    """What is wrong, if anything, and whether the function fell back."""
    # NumPy means to read a source that overlaps its target first, but misses vectors whose strides differ.
    expected = history(source, seed, lambda function: function, whole=np.copy)
    with mock.patch.dict(os.environ, AUTOGRAPH_BACKEND=backend), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            got = history(source, seed, autograph.jit(strict=False))
        except Exception as error:
            return f"{type(error).__name__}: {error}", None
    fallback = next((str(each.message) for each in caught if each.category is FallbackWarning), None)
    for call, pair in enumerate(zip(expected, got)):
        for part, wanted, given in zip(("result", "memory", "state"), *pair):
            if wanted != given:
                return f"call {call}: the {part} is {given}, and should be {wanted}", fallback
    return None, fallback


def shrunk(source, is_bad):
    """The source without the statements that it can do without."""
    lines, at = source.splitlines(True), HEADER.count("\n")
    while at < len(lines) - 1:
        indent = lambda line: len(line) - len(line.lstrip())
        end = next((end for end in range(at + 1, len(lines)) if indent(lines[end]) <= indent(lines[at])), len(lines))
        shorter = lines[:at] + lines[end:]
        try:
            is_kept = lines[at].endswith("+= 1\n") or not is_bad("".join(shorter))
        except SyntaxError:
            is_kept = True
        lines, at = (lines, at + 1) if is_kept else (shorter, at)
    return "".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--backend", default="cpu")
    options, tally = parser.parse_args(), collections.Counter()
    for seed in range(options.start, options.stop):
        source = Writer(seed).program()
        complaint, fallback = check(source, seed, options.backend)
        if complaint:
            source = shrunk(source, lambda text: check(text, seed, options.backend)[0])
            print(f"# Seed {seed}: {check(source, seed, options.backend)[0]:.600}\n{source[len(HEADER) :]}", flush=True)
        tally[
            "disagreed" if complaint else f"fell back: {fallback.splitlines()[0][26:76]}" if fallback else "compiled"
        ] += 1
    print(*(f"{count:6} {outcome}" for outcome, count in tally.most_common()), sep="\n")
    return tally["disagreed"]


if __name__ == "__main__":
    raise SystemExit(main() > 0)
