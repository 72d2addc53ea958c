"""Going on after a failure. A probe is the op's own checks, and Python is called only on the way to a handler."""

from __future__ import annotations

import contextlib
from typing import Any

from autograph.runtime import dtypes, interrupts, ops
from autograph.runtime.errors import OpError
from autograph.runtime.graph import Graph
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Buffer, Role
from autograph.runtime.loops.statements import Fetch, Host, walk
from autograph.runtime.lower import host
from autograph.runtime.lower.lazy_tensor import LazyTensor
from autograph.runtime.lower.lowering import Lowering, Unreachable, is_opaque, lowers
from autograph.runtime.lower.passes.speculation import has_checks, until_a_failure
from autograph.runtime.ops.failures import Trial


@lowers(ops.probe)
def probe(code: Lowering, *operands: LazyTensor, trial: Trial) -> Any:
    """Lower the op, with a flag in place of its checks. Nothing uses its results, so only the checks will be left."""
    graph, node, arguments = Graph(), code.node, []
    for x, dtype in zip(operands, trial.measured):
        if dtype is not None:
            if dtype is dtypes.string or x.shape[0].op != "constant":
                return NotImplemented
            x = LazyTensor(tuple(map(code.integer, x.elements())), scalar.constant(0, dtype))
        arguments.append(x)
        graph.add_input(x.dtype, tuple(size.value for size in x.shape))
    try:
        tried = graph.add(trial.op, graph.inputs, dict(trial.attrs), node.location)
    except OpError:
        return LazyTensor((), scalar.TRUE)
    with code.block() as statements, contextlib.suppress(Unreachable), code.graph(graph, arguments):
        pass
    code.node = node
    if any(isinstance(each, Host) for each in walk(statements)) or any(map(is_opaque, tried.outputs)):
        code.host_calls.pop(tried, None)
        return NotImplemented
    if not has_checks(statements):
        return LazyTensor((), scalar.FALSE)
    fine = code.register(dtypes.bool, scalar.TRUE)
    code.statements += until_a_failure(statements, fine)
    return LazyTensor((), code.let(~fine))


@lowers(ops.catch, ops.matches)
def look_at_exception(code: Lowering, *operands: LazyTensor, **attrs: Any) -> Any:
    return host.call(code, code.node, operands, listed=False)[0]


@lowers(ops.interrupt)
def interrupt(code: Lowering, *, is_handled: bool) -> Any:
    """Python is asked only if the flag is up. A GPU cannot see the flag, so there it is asked on each iteration."""
    if not code.backend.sees_host_memory:
        return look_at_exception(code) if is_handled else LazyTensor((), scalar.constant(0, dtypes.int64))
    flag, handle = Buffer(dtypes.int64, Role.INPUT).shaped(()), code.register(dtypes.int64, 0)
    code.constants[flag] = interrupts.waiting
    code.emit(fetch := Fetch(scalar.symbol(dtypes.int64), flag))
    with code.if_(fetch.symbol > 0, likely=False):
        code.store(handle, look_at_exception(code).element)
    return LazyTensor((), code.let(handle))


@lowers(ops.journal)
def journal(code: Lowering, when: LazyTensor, *operands: LazyTensor, keep: Any) -> Any:
    if when.element is not scalar.FALSE:
        with code.if_(when.element, likely=False):
            host.call(code, code.node, [when, *operands], listed=False)
    return []
