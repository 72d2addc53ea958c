"""The time, for code that waits or polls."""

from __future__ import annotations

import time

from autograph.runtime.cpu.llvm.builder import Function
from autograph.runtime.cpu.llvm.types import I32, I64
from autograph.runtime.cpu.llvm.values import Value


def nanoseconds(function: Function) -> Value:
    """Emit a reading of the monotonic clock."""
    reading = function.stack(16, alignment=8)
    function.call("clock_gettime", I32, function.constant(I32, time.CLOCK_MONOTONIC), reading)
    return reading.load(I64) * 1_000_000_000 + reading.load(I64, 1)
