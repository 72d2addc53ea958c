"""Ops that touch something outside the graph: Variables, Python callbacks and exceptions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.runtime import cells, dtypes, interrupts, shapes
from autograph.runtime.cells import Cell
from autograph.runtime.errors import DTypeError, InvalidArgumentError
from autograph.runtime.foreign import ForeignFunction
from autograph.runtime.graph import Node, Type, Value
from autograph.runtime.handles import handle_for
from autograph.runtime.ops import indexing
from autograph.runtime.ops.primitive import Primitive, common_dtype, zeros

_AS_IT_IS = contextlib.nullcontext()


class ReadVariable(Primitive):
    """The value that a Variable has now."""

    arity = 0
    attributes = ("cell",)
    reads_state = True

    def infer(self, *, cell: Cell) -> Type:
        return Type(cell.dtype, cell.shape)

    def run(self, arrays: Any, attrs: dict[str, Any]) -> list[np.ndarray]:
        return [attrs["cell"].read()]


class _Effect(Primitive):
    multiple_results = True
    has_effects = True


class AssignVariable(_Effect):
    """Give a Variable a new value."""

    arity = 1
    attributes = ("cell",)

    def infer(self, x: Value, *, cell: Cell) -> list[Type]:
        if x.dtype is not cell.dtype:
            raise DTypeError(f"variable {cell.name!r} is {cell.dtype.name}, and cannot take a {x.dtype.name} value")
        if not shapes.compatible(x.shape, cell.shape):
            raise cell.mismatch(x.shape)
        return []

    def numpy(self, x: np.ndarray, *, cell: Cell) -> Any:
        cell.write(x)
        return ()


class UpdateVariable(_Effect):
    """An update op with a Variable as its first operand and its result. It costs only the elements that it changes."""

    def __init__(self, name: str, saved_name: str, update: indexing.Update) -> None:
        super().__init__(name, saved_name)
        self.update = update
        self.arity, self.variadic, self.attributes = update.arity - 1, update.variadic, ("cell", *update.attributes)

    def infer(self, *operands: Value, cell: Cell, **attrs: Any) -> list[Type]:
        self.update.infer(Value(cell.dtype, cell.shape), *operands, **attrs)
        return []

    def numpy(self, *operands: np.ndarray, cell: Cell, **attrs: Any) -> Any:
        with cell.lock:
            array = cell.exclusive()
            if not shapes.is_static(cell.shape):
                self.update._look_up([array, *operands], attrs)
            self.update.change(array, *operands, **attrs)
        return ()

    def can_fail(self, node: Node) -> bool:
        return True


class Assert(_Effect):
    """Unless a scalar is true, raise what `error` returns for the arrays of the other operands."""

    arity = 1
    variadic = True
    attributes = ("error",)
    calls_user_code = True

    def infer(self, holds: Value, *data: Value, error: Callable[..., BaseException]) -> list[Type]:
        common_dtype([holds], dtypes.BOOLS)
        shapes.require_rank(holds.shape, "the condition", 0, 0)
        return []

    def numpy(self, holds: np.ndarray, *data: np.ndarray, error: Callable[..., BaseException]) -> Any:
        if not holds:
            raise error(*data)
        return ()

    def can_fail(self, node: Node) -> bool:
        return True


class Callback(_Effect):
    """Call `function` on the operands' arrays, which it must not change or keep. It returns arrays of `types`.

    `label` names the call for users: "print", "py_function" and so on. The function may read and write Variables.
    If it `catches`, it has one more result: the handle of what the function raised, beside zeros for the others.
    Machine code calls a `ForeignFunction` directly.
    """

    arity = 0
    variadic = True
    attributes = ("function", "label")
    calls_user_code = True

    def infer(self, *operands: Value, types: Sequence[Type], catches: bool = False, **attrs: Any) -> list[Type]:
        return [*types, *[Type(dtypes.int64, ())] * catches]

    def _look_up(self, arrays: Sequence[np.ndarray], attrs: dict[str, Any]) -> list[np.dtype]:
        """The types are stated, whatever the operands, so there is nothing to check on each call."""
        return [dtype.dtype for dtype, _ in self.infer(**attrs)]

    def numpy(self, *operands: np.ndarray, types: Sequence[Type], catches: bool = False, **attrs: Any) -> Any:
        if not catches:
            return self._call(operands, types, **attrs)
        try:
            return [*self._call(operands, types, **attrs), 0]
        except BaseException as error:
            return [*(zeros([size or 0 for size in shape or ()], dtype) for dtype, shape in types), handle_for(error)]

    def _call(self, operands: Any, types: Sequence[Type], function: Any, label: str, **_: Any) -> list[np.ndarray]:
        is_users = self.runs_users_code(label)
        with cells.unlocked() if is_users else _AS_IT_IS, interrupts.waiting_for(None) if is_users else _AS_IT_IS:
            results = [np.asarray(result) for result in function(*operands)]
        got = [Type(dtypes.as_dtype(result.dtype), result.shape) for result in results]
        fits = [a.dtype is b.dtype and shapes.covers(a.shape, b.shape) for a, b in zip(types, got)]
        if len(got) != len(types) or not all(fits):
            wanted, given = (", ".join(map(str, side)) or "nothing" for side in (types, got))
            raise InvalidArgumentError(f"{label} was declared to give {wanted}, but gave {given}")
        return results

    @staticmethod
    def runs_users_code(label: str) -> bool:
        return label != "print"

    @staticmethod
    def is_foreign(node: Node) -> bool:
        return isinstance(node.attrs.get("function"), ForeignFunction)

    def can_fail(self, node: Node) -> bool:
        return not self.is_foreign(node)


read_variable = ReadVariable("ReadVariableOp", "read_variable")
assign_variable = AssignVariable("AssignVariableOp", "assign_variable")
slice_update_variable = UpdateVariable("ResourceStridedSliceAssign", "slice_update_variable", indexing.slice_update)
scatter_variable = UpdateVariable("ResourceScatterUpdate", "scatter_variable", indexing.scatter)
check = Assert("Assert", "assert")
callback = Callback("PyFunc", "callback")
