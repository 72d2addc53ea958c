"""Variables: tensors that can be assigned to."""

from __future__ import annotations

import contextlib
import copy
import enum
import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn, Self

import numpy as np

from autograph.runtime import dtypes, ops, placement, shapes
from autograph.runtime.cells import Cell
from autograph.runtime.devices import device_of
from autograph.runtime.dtypes import DType
from autograph.runtime.errors import ShapeError
from autograph.runtime.pickling import call_of, pickled_as
from autograph.runtime.shapes import Shape
from autograph.tracing import arithmetic, arrays, context, indexing
from autograph.tracing.context import state
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor
from autograph.tracing.source_files import is_ours
from autograph.tracing.staging import replay
from autograph.tracing.tensor import EagerTensor, GraphTensor, Tensor, TensorLike, array_text
from autograph.tracing.tensor_shape import TensorShape

creation_hooks: list[Callable[[Cell], None]] = []
"""They are given each new Variable's cell. A checkpoint has one here while it has values that found no Variable."""


class VariableAggregation(enum.Enum):
    """How a Variable combines the values that the replicas of a strategy give it."""

    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3


class VariableSynchronization(enum.Enum):
    """When it combines them: on each write, or with ON_READ, only when it is read outside the replicas."""

    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


def _refuse_operator(symbol: str, replacement: str) -> Callable[[Any, Any], NoReturn]:
    def method(self: Any, other: Any) -> NoReturn:
        raise RuntimeError(
            f"`variable {symbol}= value` is not supported: it would rebind the name and leave the Variable as it was.\n"
            f"Fix: write `variable.{replacement}` to change it, or `x = variable {symbol} value` to get a tensor."
        )

    return method


class Variable(TensorLike):
    """A tensor that can be changed. Decorated functions read and write it on every call, in program order.

    Its dtype is fixed, and so is its shape unless `shape` leaves sizes unknown. `initial_value` may be a function of
    no arguments. The methods that change a Variable return it.
    """

    aggregation = VariableAggregation.NONE
    synchronization = VariableSynchronization.AUTO

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # If a trace that failed has made it, an optimiser may already have slots for that one.
        if state.replay_log is None or not (args or kwargs) or _is_made_by_us(sys._getframe(1)):
            return object.__new__(cls)
        return replay.reused((cls, context.user_location()), lambda: object.__new__(cls))

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        import_scope: Any = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        synchronization: Any = None,
        aggregation: Any = None,
        shape: Any = None,
    ) -> None:
        if initial_value is None:
            raise ValueError("a Variable needs an initial value")
        with context.changed(tapes=()):
            tensor = as_tensor(initial_value() if callable(initial_value) else initial_value, dtype)
        array = tensor._array if state.trace is None else state.trace.initial_value(self, tensor)
        sizes = TensorShape(shape)._sizes if shape is not None or not validate_shape else array.shape
        if state.trace is None:
            state.watcher.created(self, eagerly=True)
        if "_cell" in vars(self) and (self.dtype, self._shape) == (tensor.dtype, sizes):
            return
        self._cell = Cell(placement.place(array), tensor.dtype, sizes, name or "Variable")
        self._cell.owner = weakref.ref(self)
        self._trainable = True if trainable is None else bool(trainable)
        self._constraint = constraint
        if aggregation is not None:
            self.aggregation = VariableAggregation(aggregation)
        if synchronization is not None:
            self.synchronization = VariableSynchronization(synchronization)
            self._trainable &= trainable is not None or self.synchronization is not VariableSynchronization.ON_READ
        if not shapes.compatible(sizes, array.shape):
            raise self._cell.mismatch(array.shape)
        for hook in creation_hooks:
            hook(self._cell)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._cell.dtype

    @property
    def _shape(self) -> Shape:
        return self._cell.shape

    @property
    def name(self) -> str:
        """The name that it was given, followed by `:0`."""
        return f"{self._cell.name}:0"

    @property
    def device(self) -> str:
        """The full name of the device that holds the value, which is the one that last wrote it."""
        return device_of(self._cell.stored).name

    @property
    def trainable(self) -> bool:
        """Whether tapes watch it unasked, and modules list it in `trainable_variables`."""
        return self._trainable

    @property
    def constraint(self) -> Callable[[Tensor], Tensor] | None:
        """The function that an optimiser applies to the value after each update."""
        return self._constraint

    def _as_tensor(self) -> Tensor:
        return apply(ops.read_variable, cell=self._cell)

    def read_value(self) -> Tensor:
        """The value at this point of the program. Later assignments do not change it."""
        return self._as_tensor()

    value = read_value

    def assign(self, value: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True) -> Self:
        """Replace the value with one of the same dtype and shape."""
        with context.changed(tapes=()):
            apply(ops.assign_variable, self._operand(value), cell=self._cell)
        return self

    def assign_add(self, delta: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True) -> Self:
        """Add to the value, as one step that other threads cannot split."""
        return self._combine(arithmetic.add, delta)

    def assign_sub(self, delta: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True) -> Self:
        """Subtract from the value, as one step that other threads cannot split."""
        return self._combine(arithmetic.subtract, delta)

    def scatter_update(self, sparse_delta: Any, use_locking: Any = None, name: str | None = None) -> Self:
        """Replace the rows that an IndexedSlices names."""
        return self._scatter_rows(sparse_delta, "set")

    def scatter_add(self, sparse_delta: Any, use_locking: Any = None, name: str | None = None) -> Self:
        """Add an IndexedSlices to the rows that it names. Those of equal indices add up."""
        return self._scatter_rows(sparse_delta, "add")

    def scatter_sub(self, sparse_delta: Any, use_locking: Any = None, name: str | None = None) -> Self:
        """Subtract an IndexedSlices from the rows that it names."""
        return self._scatter_rows(sparse_delta, "subtract")

    def scatter_mul(self, sparse_delta: Any, use_locking: Any = None, name: str | None = None) -> Self:
        """Multiply the rows that an IndexedSlices names by its values."""
        return self._scatter_rows(sparse_delta, "multiply")

    def scatter_min(self, sparse_delta: Any, use_locking: Any = None, name: str | None = None) -> Self:
        """Make the rows that an IndexedSlices names at most its values."""
        return self._scatter_rows(sparse_delta, "min")

    def scatter_max(self, sparse_delta: Any, use_locking: Any = None, name: str | None = None) -> Self:
        """Make the rows that an IndexedSlices names at least its values."""
        return self._scatter_rows(sparse_delta, "max")

    def scatter_nd_update(self, indices: Any, updates: Any, name: str | None = None) -> Self:
        """Replace the elements or slices whose positions lie along the last axis of `indices`."""
        return self._scatter(_columns(indices), updates, "set")

    def scatter_nd_add(self, indices: Any, updates: Any, name: str | None = None) -> Self:
        """Add to the elements or slices whose positions lie along the last axis of `indices`."""
        return self._scatter(_columns(indices), updates, "add")

    def scatter_nd_sub(self, indices: Any, updates: Any, name: str | None = None) -> Self:
        """Subtract from the elements or slices whose positions lie along the last axis of `indices`."""
        return self._scatter(_columns(indices), updates, "subtract")

    def _operand(self, value: Any) -> Tensor:
        tensor = as_tensor(value, self.dtype)
        is_own = state.replica is None or self.aggregation is VariableAggregation.NONE
        return tensor if is_own else state.replica._agreed(self, tensor)

    def _combine(self, combine: Callable[[Tensor, Tensor], Tensor], delta: Any) -> Self:
        def change() -> None:
            with contextlib.nullcontext() if context.is_tracing() else self._cell.lock:
                apply(ops.assign_variable, combine(self._as_tensor(), delta), cell=self._cell)

        with context.changed(tapes=()):
            delta = self._operand(delta)
            change() if context.is_tracing() else placement.in_order(change, context.user_location)
        return self

    def _scatter_rows(self, slices: Any, combine: str) -> Self:
        if not hasattr(slices, "indices") or not hasattr(slices, "values"):
            raise TypeError(f"expected a tf.IndexedSlices(values, indices), but got {slices!r:.80}")
        return self._scatter([as_tensor(slices.indices, hint=dtypes.int64)], slices.values, combine)

    def _scatter(self, indices: list[Tensor], updates: Any, combine: str) -> Self:
        with context.changed(tapes=()):
            updates = as_tensor(updates, self.dtype)
            if combine == "subtract":
                updates, combine = arithmetic.subtract(arrays.zero(self.dtype), updates), "add"
            if updates._shape == ():
                region = arrays.concat([arrays.shape(indices[0]), arrays.shape(self)[len(indices) :]])
                updates = arrays.broadcast_to(updates, region)
            apply(ops.scatter_variable, updates, *indices, cell=self._cell, axis=0, combine=combine)
        return self

    def _assign_at(self, key: Any, value: Any) -> Self:
        with context.changed(tapes=()):
            op, operands, attrs = indexing.update(self._as_tensor(), key, as_tensor(value, self.dtype))
            in_place = ops.scatter_variable if op is ops.scatter else ops.slice_update_variable
            apply(in_place, *operands, cell=self._cell, **attrs)
        return self

    def __getitem__(self, key: Any) -> Tensor:
        part = super().__getitem__(key)
        same = part
        if state.tapes:  # They must learn that the tensor which can be assigned to is this one.
            with context.changed(tapes=()):
                same = apply(ops.identity, part)
        result = _GraphPart(same._value) if isinstance(same, GraphTensor) else _EagerPart(same._array)
        result._source = self, key
        for tape in state.tapes:
            tape.record(ops.identity, [part], {}, [result])
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError("A Variable has no item assignment. Write `v[index].assign(value)` for `v[index] = value`.")

    __iadd__ = _refuse_operator("+", "assign_add(value)")
    __isub__ = _refuse_operator("-", "assign_sub(value)")
    __imul__ = _refuse_operator("*", "assign(variable * value)")
    __itruediv__ = _refuse_operator("/", "assign(variable / value)")
    __ifloordiv__ = _refuse_operator("//", "assign(variable // value)")
    __ipow__ = _refuse_operator("**", "assign(variable ** value)")

    def __reduce__(self) -> tuple[Any, ...]:
        # In a trace the value is symbolic: copying works, as it does for any initial value, and pickling is refused.
        value = self._as_tensor() if context.is_tracing() else self._cell.read()
        attributes = {name: value for name, value in vars(self).items() if name != "_cell"}
        return *call_of("_rebuild", type(self), value, self._cell.name, self.shape), attributes

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = copy.copy(self)
        vars(twin).update({name: copy.deepcopy(value, memo) for name, value in vars(self).items() if name != "_cell"})
        return twin

    def __format__(self, spec: str) -> str:
        return format(self._as_tensor(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        value = "" if context.is_tracing() else f", numpy={array_text(self._cell.read(), repr)}"
        return f"<tf.Variable {self.name!r} shape={self.shape} dtype={self.dtype.name}{value}>"


@pickled_as("_rebuild")
def _rebuild(kind: type[Variable], value: np.ndarray | Tensor, name: str, shape: TensorShape) -> Variable:
    variable = kind.__new__(kind)
    Variable.__init__(variable, value, name=name, shape=shape)
    return variable


def _is_made_by_us(caller: FrameType) -> bool:
    """Whether it is for an optimiser, say, to keep. Our operators make calls for the user."""
    module = caller.f_globals.get("__name__", "")
    return is_ours(caller.f_code.co_filename) and not module.startswith("autograph.operators")


def _columns(indices: Any) -> list[Tensor]:
    indices = as_tensor(indices, hint=dtypes.int64)
    if not indices._shape or not indices._shape[-1]:
        raise ShapeError(f"the last axis of the indices must have a known size above 0, but they are {indices.shape}")
    return [indices[..., column] for column in range(indices._shape[-1])]


class _Part:
    """What `variable[key]` gives: a tensor of those elements, through which they can also be assigned."""

    __slots__ = ()
    _source: tuple[Variable, Any]

    def assign(self, value: Any, name: str | None = None) -> Variable:
        """Replace these elements of the Variable, and return the Variable."""
        variable, key = self._source
        return variable._assign_at(key, value)


class _EagerPart(_Part, EagerTensor):
    __slots__ = ("_source",)


class _GraphPart(_Part, GraphTensor):
    __slots__ = ("_source",)
