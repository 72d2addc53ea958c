"""Fixtures for tests of the layer under the code generator."""

import ctypes
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from autograph.runtime.cpu.llvm import jit, target
from autograph.runtime.cpu.llvm.builder import Module
from autograph.runtime.cpu.llvm.types import I64, POINTER, VOID, Type

ROOT = Path(__file__).parents[2]


@pytest.fixture(params=["host", "sse2"])
def runnable_target(request, monkeypatch):
    """Run a test for the target in force, and for the narrowest, which has no FMA and no masks."""
    if request.param != "host":
        monkeypatch.setenv("AUTOGRAPH_TARGET", request.param)
    if not target.current().runnable:
        pytest.skip("this CPU cannot run that target")


@pytest.fixture
def native():
    """Compile `body(*parameters)`, and return a callable whose parameters are arrays or int64, as `types` says."""

    def compile_function(body, *types, result=VOID, thorough=False):
        module = Module()
        function = module.function("subject", result, *types)
        function.thorough = thorough
        returned = body(*function.parameters)
        if result is not VOID:
            function.return_(returned)
        code = jit.load(module)
        prototype = ctypes.CFUNCTYPE(None if result is VOID else ctypes.c_int64, *[ctypes.c_int64] * len(types))

        def call(*arguments):
            words = [each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments]
            return prototype(code.addresses["subject"])(*words)

        return call

    return compile_function


@pytest.fixture
def elementwise(native):
    """Apply `formula` to arrays in machine code, `lanes` elements at a time."""

    def apply(formula, *arrays, lanes=1):
        result_types = []

        def body(count, result, *pointers):
            with count.function.loop(0, count, lanes) as index:
                value = formula(*[p.load(Type.of(a.dtype, lanes), index) for p, a in zip(pointers, arrays)])
                result_types.append(value.type)
                result.store(value, index)

        run = native(body, I64, POINTER, *[POINTER] * len(arrays))
        count = len(arrays[0])
        result = np.empty(count + lanes, f"{result_types[0].kind}{result_types[0].itemsize}")
        run(count, result, *[np.resize(array, count + lanes) for array in arrays])
        return result[:count]

    return apply


@pytest.fixture
def child():
    """Run Python source in a process of its own, for what could crash or needs a fresh start."""

    def run(source, **environment):
        paths = os.pathsep.join([str(ROOT), str(Path(__file__).parent)])
        environment = {**os.environ, "PYTHONPATH": paths, **environment}
        command = [sys.executable, "-W", "error", "-c", textwrap.dedent(source)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    return run
