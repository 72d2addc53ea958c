"""LLVM IR for calls of foreign functions."""

from __future__ import annotations

from autograph.runtime.cpu.expressions import type_of
from autograph.runtime.cpu.frame import Frame
from autograph.runtime.cpu.library import bridge, random
from autograph.runtime.cpu.llvm.types import I64, POINTER, VOID
from autograph.runtime.loops.memory import Array
from autograph.runtime.loops.statements import Call

_WORK_OF_AN_ELEMENT = 100


def call(frame: Frame, statement: Call) -> None:
    """Emit the call, under the receiver's lock. Those of our own library are written out in place."""
    callee, result, function = statement.function, statement.result, frame.function
    if isinstance(result, Array):
        frame.spend(result.size * _WORK_OF_AN_ELEMENT)
    receiver = frame.evaluate(statement.receiver).cast(POINTER)
    if callee.lock is not None:
        bridge.hold(frame.call, receiver.at(callee.lock), frame.leave_if)
    # A narrow integer is passed in a whole register, and some compilers count on the rest of it.
    arguments = [x if x.type.kind == "f" else x.cast(I64) for x in map(frame.evaluate, statement.arguments)]
    arguments = [receiver.at(callee.state), *arguments]
    if isinstance(result, Array):
        arguments.append(frame.pointer(result.buffer))
    returns = VOID if isinstance(result, Array) else type_of(result.dtype)
    if callee.address is not None:
        function.module.imports[callee.name] = callee.address
    if callee.name in random.FUNCTIONS:
        emit, record = random.FUNCTIONS[callee.name]
        value = emit(record(arguments[0]), *arguments[1:])
    else:
        value = function.call(callee.name, returns, *arguments)
    frame.forget_memory()
    if not isinstance(result, Array):
        assert value is not None
        frame.define(result, value.cast(returns))
