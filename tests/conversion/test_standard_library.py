"""Conversion changes nothing for code without tensors: converted standard modules pass their own tests."""

import importlib
import importlib.util
import io
import itertools
import os
import re
import subprocess
import sys
import types
import unittest

import pytest

from autograph.operators import library_use, swapping
from autograph.tracing import source_files
from autograph.tracing.context import Trace, running
from autograph.tracing.places import Snapshot, ownership
from autograph.tracing.places.ownership import is_converted

MODULES = ["textwrap", "difflib", "fractions", "statistics", "shlex"]
# These only repeat the same code on very many inputs, and run only with AUTOGRAPH_LONG_TESTS=1.
REPETITIVE = re.compile(r"float_sqrt_of_frac|kde|cdf|pdf|overlap|recursion_limit|sqrtprod")
# These read a stream that unconverted code has made, which a trace refuses to do.
READ_STREAMS = re.compile(r"ShlexTest\.(testCompat|testSplitNoneDeprecation)$")


def functions_of(module):
    found, pending = {}, list(vars(module).values())
    for thing in pending:
        if isinstance(thing, types.FunctionType) and thing.__code__.co_filename == module.__file__:
            found[id(thing)] = thing
        elif isinstance(thing, type) and thing.__module__ == module.__name__:
            pending += [member for member in vars(thing).values() if not isinstance(member, type)]
        for wrapped in ("__func__", "fget", "__wrapped__"):
            pending += (
                [getattr(thing, wrapped)] if isinstance(getattr(thing, wrapped, None), types.FunctionType) else []
            )
        if isinstance(thing, types.FunctionType) and id(thing) in found:
            inner = [cell.cell_contents for cell in thing.__closure__ or ()]
            pending += [each for each in inner if isinstance(each, types.FunctionType) and id(each) not in found]
    return list(found.values())


def cases(suite):
    for each in suite:
        yield from cases(each) if isinstance(each, unittest.TestSuite) else [each]


def run_converted(name, tracing):
    """In a process of its own, since the module stays converted."""
    tests = importlib.import_module(f"test.test_{name}")
    module = importlib.import_module(name)
    # Some of the test modules import private copies, with and without the parts in C.
    copies = [each for each in (module, *vars(tests).values()) if getattr(each, "__file__", None) == module.__file__]
    for function in (function for copy in copies for function in functions_of(copy)):
        function.__code__ = swapping.converted_code(function)

    # Their classes must pass for the user's too, or whatever is done to their objects would be left to the run.
    is_library_file = ownership.is_library_file
    ownership.is_library_file = source_files.is_library_file = lambda path: (
        path not in (module.__file__, tests.__file__) and is_library_file(path)
    )

    ran = {True: set(), False: set()}

    calls = itertools.count()

    def note(frame, event, argument):
        if frame.f_code.co_filename == module.__file__ and frame.f_code.co_name not in ("<module>", "<lambda>"):
            ran[is_converted(frame.f_code)].add(frame.f_code.co_qualname)
            if next(calls) > 30_000 and len(ran[True]) >= 10:  # Following them all would take far longer.
                sys.settrace(None)

    chosen = [case for case in cases(unittest.defaultTestLoader.loadTestsFromModule(tests))]
    if not os.environ.get("AUTOGRAPH_LONG_TESTS"):
        chosen = [case for case in chosen if not REPETITIVE.search(case.id())]
    chosen = [case for case in chosen if not (tracing and READ_STREAMS.search(case.id()))]
    report = io.StringIO()
    with running(Trace() if tracing else None), library_use.kept(Snapshot()):
        sys.settrace(note)
        result = unittest.TextTestRunner(report).run(unittest.TestSuite(chosen))
        sys.settrace(None)
    assert result.wasSuccessful() and result.testsRun > 10, report.getvalue()
    assert len(ran[True]) >= 10 and not ran[False], ran[False]


@pytest.mark.parametrize("mode", ["plain", "tracing"])
@pytest.mark.parametrize("name", MODULES)
def test_converted_module_passes_its_own_tests(name, mode):
    if not (importlib.util.find_spec("test") and importlib.util.find_spec(f"test.test_{name}")):
        pytest.skip("this Python was installed without its tests")
    if mode == "tracing" and name in ("difflib", "statistics") and not os.environ.get("AUTOGRAPH_LONG_TESTS"):
        pytest.skip("set AUTOGRAPH_LONG_TESTS=1")
    done = subprocess.run([sys.executable, __file__, name, mode], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-6000:]


if __name__ == "__main__":
    run_converted(sys.argv[1], sys.argv[2] == "tracing")
