"""Variables, assertions and C calls. A Variable is memory that the program reads and writes where it lies."""

from __future__ import annotations

from typing import Any

from autograph.runtime import ops
from autograph.runtime.cells import Cell
from autograph.runtime.foreign import ForeignFunction
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array
from autograph.runtime.loops.statements import Call, Check, Fetch
from autograph.runtime.lower import host
from autograph.runtime.lower.lazy_tensor import LazyTensor
from autograph.runtime.lower.lowering import Lowering, Unreachable, lowers
from autograph.runtime.lower.rules.indexing import UPDATES
from autograph.runtime.lower.scopes import Lowered


@lowers(ops.read_variable)
def read_variable(code: Lowering, *, cell: Cell) -> Any:
    if (array := code.variable(cell)) is None:
        return NotImplemented
    if cell not in code.flags:
        return LazyTensor.view(array)
    code.emit(fetch := Fetch(scalar.symbol(cell.dtype), array))
    return LazyTensor((), fetch.symbol)


@lowers(ops.assign_variable)
def assign_variable(code: Lowering, x: LazyTensor, *, cell: Cell) -> Any:
    if (array := code.variable(cell)) is None:
        return NotImplemented
    code.require(scalar.every(map(scalar.equal, x.shape, array.shape)))
    code.detach(array.buffer)
    code.write(LazyTensor.view(array), x)
    return []


@lowers(ops.slice_update_variable, ops.scatter_variable)
def update_variable(code: Lowering, *operands: LazyTensor, cell: Cell, **attrs: Any) -> Any:
    op = code.node.op
    assert isinstance(op, ops.UpdateVariable)
    if (array := code.variable(cell)) is None:
        return NotImplemented
    code.detach(array.buffer)
    UPDATES[op.update](code, array, *operands, **attrs)
    return []


@lowers(ops.check)
def check(code: Lowering, holds: LazyTensor, *data: Lowered, error: Any) -> Any:
    """Python is called only to raise, so this is not listed among the host calls."""
    scalars = [x.element for x in data if isinstance(x, LazyTensor) and not x.rank]
    if holds.element is scalar.TRUE:
        return []
    if len(scalars) == len(data):  # Loops can be fused across a Check, and not across a branch.
        code.emit(Check(holds.element, tuple(scalars), host.assertion_error(code.node)))
    else:
        with code.if_(~holds.element, likely=False):
            host.call(code, code.node, [holds, *data], listed=False)
    if holds.element is scalar.FALSE:
        raise Unreachable
    return []


@lowers(ops.callback)
def callback(code: Lowering, *operands: LazyTensor, function: Any, **attrs: Any) -> Any:
    """The calls for a result's elements come in a While, since a kernel's iterations have no order."""
    if not (isinstance(function, ForeignFunction) and code.backend.sees_host_memory):
        return NotImplemented
    receiver, vector, *arguments = operands
    dtype, shape = code.node.output.dtype, code.sizes(vector)

    def call(arguments: list[scalar.Expression]) -> scalar.Expression:
        code.emit(Call(symbol := scalar.symbol(dtype), function, receiver.element, tuple(arguments)))
        return symbol

    if function.count_at is None and not shape:
        return [LazyTensor((), call([x.element for x in arguments]))]
    result = code.allocate(dtype, shape)
    if function.count_at is not None:
        given = [x.element for x in arguments]
        given.insert(function.count_at, result.size)
        code.emit(Call(result, function, receiver.element, tuple(given)))
        return [LazyTensor.view(result)]
    stored = [code.in_memory(x) if x.rank else code.let(x.element) for x in arguments]
    counter = code.register(scalar.INDEX, 0)
    with code.while_(counter < result.size):
        at = code.let(counter)
        given = [x.buffer.shaped([x.size])[at] if isinstance(x, Array) else x for x in stored]
        code.store(result.buffer.shaped([result.size])[at], call(given))
        code.store(counter, at + 1)
    return [LazyTensor.view(result)]
