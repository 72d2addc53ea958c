"""LLVM IR for calls of foreign functions."""

from __future__ import annotations

from typing import Any

from autograph.runtime.cpu.expressions import type_of
from autograph.runtime.cpu.frame import Frame
from autograph.runtime.cpu.library import bridge, random
from autograph.runtime.cpu.llvm.types import I32, I64, POINTER, VOID, Type
from autograph.runtime.cpu.llvm.values import Value
from autograph.runtime.loops.memory import Array
from autograph.runtime.loops.statements import Call

_WORK_OF_AN_ELEMENT = 100


def call(frame: Frame, statement: Call) -> None:
    """Emit the call, under the receiver's lock. Those of our own library are written out in place."""
    callee, result = statement.function, statement.result
    if isinstance(result, Array):
        frame.spend(result.size * _WORK_OF_AN_ELEMENT)
    receiver = frame.evaluate(statement.receiver).cast(POINTER)
    if callee.lock is not None:
        bridge.hold(frame.call, receiver.at(callee.lock), frame.leave_if)
    state, arguments = receiver.at(callee.state), list(map(frame.evaluate, statement.arguments))
    if callee.address is not None:
        frame.function.module.imports[callee.name] = callee.address
    if isinstance(result, Array):
        _call(callee.name, VOID, state, [*arguments, frame.pointer(result.buffer)])
    else:
        frame.define(result, _call(callee.name, type_of(result.dtype), state, arguments).cast(type_of(result.dtype)))
    frame.forget_memory()


def _call(name: str, returns: Type, state: Value, arguments: list[Value]) -> Any:
    if name == "ufunc_loop":
        return _one_step_of_a_loop(state, returns, arguments)
    # A narrow integer is passed in a whole register, and some compilers count on the rest of it.
    arguments = [x if x.type.kind in "fp" else x.cast(I64) for x in arguments]
    if name in random.FUNCTIONS:
        emit, record = random.FUNCTIONS[name]
        return emit(record(state), *arguments)
    return state.function.call(name, returns, state, *arguments)


def _one_step_of_a_loop(info: Value, returns: Type, arguments: list[Value]) -> Value:
    """Call `loop(context, pointers, count, strides, data)`, of NumPy's `ufunc_call_info`, for one element."""
    function, places = info.function, len(arguments) + 1
    elements, pointers, count, strides = (function.stack(8 * places, alignment=8) for _ in range(4))
    count.store(1)
    for position in range(places):
        pointers.store(elements.at(position, I64), position)
        strides.store(0, position)
    for position, argument in enumerate(arguments):
        elements.at(position, I64).store(argument)
    loop, context, data = (info.load(POINTER, position) for position in range(3))
    function.call(loop, I32, context, pointers, count, strides, data)
    return elements.at(len(arguments), I64).load(returns)
