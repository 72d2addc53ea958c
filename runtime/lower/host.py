"""The Python that compiled code calls: ops with no loop form, and the wording of errors."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.runtime import ops, shapes
from autograph.runtime.errors import InvalidArgumentError, OpError
from autograph.runtime.graph import Node, Value
from autograph.runtime.loops.memory import Array
from autograph.runtime.loops.scalar import FALSE, Expression
from autograph.runtime.loops.statements import Host, HostCall
from autograph.runtime.lower.lazy_tensor import LazyTensor
from autograph.runtime.lower.scopes import Lowered, Opaque

if TYPE_CHECKING:
    from autograph.runtime.lower.lowering import Lowering


def may_use_variables(node: Node) -> bool:
    """Whether the node runs users' Python, which can reach any Variable."""
    is_python = node.op is ops.callback and not ops.callback.is_foreign(node)
    return is_python and ops.callback.runs_users_code(node.attrs["label"])


def call(code: Lowering, node: Node, operands: Sequence[Lowered], listed: bool = True) -> list[Lowered]:
    """Run a node's NumPy definition from the machine code."""
    op, attrs, location = node.op, node.attrs, node.location

    def run(arrays: list[np.ndarray]) -> Sequence[np.ndarray]:
        try:
            return op.run(arrays, attrs)
        except OpError as error:
            error._blame(location=location)
            raise

    code.before_effects_of(node)
    if listed and op is not ops.constant:
        code.host_calls[node] = HostCall(attrs.get("label", op.name), location)
    results = [code.fresh(value) for value in node.outputs]
    _emit(code, run, operands, results, node)
    return [LazyTensor.view(result) if isinstance(result, Array) else result for result in results]


def call_if(code: Lowering, test: Expression, operands: Sequence[LazyTensor], results: Sequence[LazyTensor]) -> None:
    """In the runs that the current node's loop form leaves to NumPy, write that one's results to memory."""
    if test is not FALSE:
        with code.if_(test):
            for target, result in zip(results, call(code, code.node, operands, listed=False)):
                assert isinstance(result, LazyTensor)
                code.write(target, result.moved(target.shape, lambda at: at))


def assign(code: Lowering, targets: Sequence[Any], sources: Sequence[Lowered]) -> None:
    """Give opaque values new contents, all at once."""
    if targets:
        _emit(code, lambda arrays: arrays, sources, targets)


def _emit(
    code: Lowering,
    function: Callable[[list[np.ndarray]], Sequence[np.ndarray]],
    operands: Sequence[Lowered],
    results: Sequence[Array | Opaque],
    node: Node | None = None,
) -> None:
    keys = [operand if isinstance(operand, Opaque) else None for operand in operands]
    places = [result if isinstance(result, Opaque) else None for result in results]

    def run(objects: dict[Opaque, np.ndarray], *arrays: np.ndarray) -> list[np.ndarray]:
        given = iter(arrays)
        pairs = list(zip(places, function([next(given) if key is None else objects[key] for key in keys])))
        objects.update((place, array) for place, array in pairs if place is not None)
        return [array for place, array in pairs if place is None]

    arguments = [code.in_memory(operand) for operand in operands if isinstance(operand, LazyTensor)]
    arrays = [result for result in results if isinstance(result, Array)]
    keeps = node is None or not node.is_pure() or node.can_fail() or len(arrays) < len(results)
    code.emit(Host(run, arguments, arrays, node, raises=node is not None and node.op is ops.check, keeps=keeps))


def assertion_error(node: Node) -> Callable[..., BaseException]:
    """The error of an Assert, given the scalars that it reports."""
    make, location, kinds = node.attrs["error"], node.location, [value.dtype.dtype for value in node.inputs[1:]]

    def error(*numbers: Any) -> BaseException:
        made = make(*map(np.array, numbers, kinds))
        return made._blame(location=location) if isinstance(made, OpError) else made

    return error


def type_error(node: Node) -> Callable[..., OpError]:
    """The error of a node's type rule, given the operands' sizes and then the elements that the rule reads."""
    op, attrs, types = node.op, node.attrs, [value.type for value in node.inputs]

    def error(*numbers: Any) -> OpError:
        remaining = iter(numbers)
        operands = [Value(dtype, tuple(itertools.islice(remaining, len(shape or ())))) for dtype, shape in types]
        for operand in (operands[position] for position in op.sized_by):
            elements = list(itertools.islice(remaining, shapes.size(operand.shape)))
            operand.constant = np.array(elements, operand.dtype.dtype).reshape(operand.shape or ())  # type: ignore[arg-type]
        try:
            op.result_types(operands, attrs)
        except OpError as failure:
            return failure.with_traceback(None)
        return InvalidArgumentError(f"operands of types {', '.join(str(x.type) for x in operands)} are too large")

    return error
