"""Check that decorating a random program changes nothing, but for the exceptions that the contract states.

Run this file for a long hunt, whole or in pieces. It prints each disagreement, cut down, and then a tally.
"""

import argparse
import collections
import contextlib
import functools
import io
import linecache
import logging
import os
import pathlib
import queue
import re
import sys
import threading
import types
import warnings
from unittest import mock

from program_writer import HEADER, program_for
from shrinking import shrunk

import autograph as tf
from autograph.tracing.errors import STAGING_ERRORS

INPUTS = [(3, 0, [1, 0, 4, 2]), (0, 2, [5, 5, 0, 1]), (-2, 5, [0, 0, 0, 0]), (4, 4, [3, 1, 2, 7])]
BACKENDS = ("interpreter", "cpu")
LIBRARY = pathlib.Path(__file__).with_name("unknown_library.py").read_text()


def calls_a_library(source):
    return bool(re.search(r"\b(library|device|log|inbox|lock)\b", source))


@contextlib.contextmanager
def fresh_module(source, output, decorate):
    """The names that a program sees, with outside objects that nothing has used yet."""
    library = types.ModuleType("unknown_library")
    library.__file__ = os.path.join(os.path.dirname(os.__file__), "unknown_library.py")  # No such file is made.
    exec(compile(LIBRARY, library.__file__, "exec"), vars(library))
    log = logging.Logger("generated", logging.WARNING)
    log.addHandler(logging.StreamHandler(output))
    module = {"tf": tf, "contextlib": contextlib, "__name__": "generated", "library": library, "log": log}
    module |= {
        "device": library.Device(),
        "inbox": queue.SimpleQueue(),
        "lock": threading.RLock(),
        "decorate": decorate,
    }
    text, name = HEADER + source, "<generated program>"
    linecache.cache[name] = len(text), None, text.splitlines(True), name
    exec(compile(text, name, "exec"), module)
    sys.modules[library.__name__] = library
    try:
        yield module
    finally:
        del sys.modules[library.__name__]


def plain(value):
    """Results become tensors, and so does a number that meets one. So only the values are compared."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return value.numpy().tolist() if hasattr(value, "numpy") else value


def undecorated(function=None, **options):
    return function or undecorated


def history(source, decorate=undecorated):
    """For each of several calls in a row: what a program gives or raises, what it writes, and the state it leaves."""
    events, output = [], io.StringIO()
    with fresh_module(source, output, decorate) as module, contextlib.redirect_stdout(output):
        function, box, inbox = module["program"], module["box"], module["inbox"]
        for arguments in INPUTS:
            start = output.tell()
            try:
                outcome = plain(function(*map(tf.constant, arguments)))
            except STAGING_ERRORS:
                raise
            except Exception as error:  # Only the program's own messages are compared. Python's vary by version.
                outcome = type(error).__name__, str(error) if type(error) in (AssertionError, ValueError) else ""
            written = re.sub(r"tf\.Tensor\((.*?), shape=.*?dtype=\w+\)", r"\1", output.getvalue()[start:])
            outside = [module["device"].level, [inbox.get() for _ in range(inbox.qsize())], module["lock"]._is_owned()]
            events.append((outcome, written, plain([module["G"], box.n, box.seen, module["v"], *outside])))
            # Keeping the state's types the same saves tracing and compiling again for each call.
            module["G"], box.n, box.seen[:] = tf.constant(plain(module["G"])), tf.constant(plain(box.n)), []
    return events


def decorated_history(source, backend, strict):
    """Also gives why the program fell back, if it did."""
    with mock.patch.dict(os.environ, AUTOGRAPH_BACKEND=backend), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        events = history(source, functools.partial(tf.function, strict=strict))
    return events, next((str(each.message) for each in caught if each.category is tf.errors.FallbackWarning), None)


def check(source, backends=BACKENDS):
    """Compare a program with Python on each back end. Gives why it is not compiled, if it is not."""
    expected, cause = history(source), None
    for backend in backends:
        try:
            got, cause = decorated_history(source, backend, strict=not (cause or calls_a_library(source)))
        except STAGING_ERRORS:
            got, cause = decorated_history(source, backend, strict=False)
            assert cause, "strict mode refused the program, but it fell back without a warning"
        for arguments, ours, pythons in zip(INPUTS, got, expected):
            assert ours == pythons, f"for {arguments}\nPython: {pythons}\n{backend}: {ours}"
    return cause


def complaint(source, backends):
    """The kind of exception that checking a program raises, if any."""
    try:
        check(source, backends)
    except Exception as error:
        return type(error)
    return None


def report(seed, backends, shrink):
    source = program_for(seed)
    if shrink:
        backends = next([each] for each in backends if complaint(source, [each]))
        kind = complaint(source, backends)
        source = shrunk(source, lambda smaller: complaint(smaller, backends) is kind)
    try:
        check(source, backends)
    except Exception as error:
        print(f"Seed {seed}:\n{source}{type(error).__name__}: {error}\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="the seed after the last")
    parser.add_argument("--backend", choices=BACKENDS, help="only this one")
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    backends = [options.backend] if options.backend else BACKENDS
    programs, wrong, causes = collections.Counter(), [], collections.defaultdict(list)
    for seed in range(options.start, options.stop):
        source = program_for(seed)
        programs[group := "with unknown calls" if calls_a_library(source) else "with no unknown call"] += 1
        try:
            if cause := check(source, backends):
                causes[group].append((seed, cause.splitlines()[0]))
        except Exception:
            wrong.append(seed)
            report(seed, backends, options.shrink)
    for seed, cause in causes["with no unknown call"]:
        print(f"Seed {seed}: {cause}")
    for group, count in sorted(programs.items()):
        print(f"{count} programs {group}: {len(causes[group])} fell back ({len(causes[group]) / count:.1%}).")
    print(f"{len(wrong)} disagree with Python.", *wrong)
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
