"""`Primitive`, which holds all that defines an op: its names, operands, attrs, type rule and NumPy definition."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from autograph.runtime import dtypes, errors, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.errors import DTypeError, OpError
from autograph.runtime.graph import Node, Type, Value, cursor
from autograph.runtime.pickling import call_of, pickled_as

REGISTRY: dict[str, Primitive] = {}
BY_SAVED_NAME: dict[str, Primitive] = {}
_KERNELS_KEPT = 4096
_LARGEST_SIZE = 2**62

# NaN and infinity are results, not warnings. Running in a copy of this context is ten times quicker than `np.errstate`.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")


class Primitive:
    """An op that is not composed of others.

    `name` is what users see: where TensorFlow has the same op, it has the same name. `saved_name` stands for the op in
    a saved graph, and an op without one is never saved. Files outlive the code, so it is not derived from `name`, and
    neither it nor the op's `arity` and `attributes` may change once released.
    """

    arity: int  # The number of operands, apart from the scalars that an `index` attr asks for.
    variadic: bool = False  # Whether any number of operands may follow those.
    attributes: tuple[str, ...] = ()  # The attrs that every node of the op has, and that are saved with it.
    options: tuple[str, ...] = ()  # Attrs that a node may lack, as it does in files from before they were added.
    multiple_results: ClassVar[bool] = False
    regions: ClassVar[tuple[str, ...]] = ()  # The attrs that hold subgraphs.
    sized_by: ClassVar[tuple[int, ...]] = ()  # The operands whose values, and not only types, the type rule reads.
    has_effects: ClassVar[bool] = False
    reads_state: ClassVar[bool] = False
    calls_user_code: ClassVar[bool] = False

    def __init__(self, name: str, saved_name: str | None = None) -> None:
        self.name, self.saved_name = name, saved_name
        self._kernels: dict[tuple[Any, ...], list[np.dtype]] = {}
        REGISTRY[name] = self
        if saved_name is not None:
            BY_SAVED_NAME[saved_name] = self

    def infer(self, *inputs: Any, **attrs: Any) -> Any:
        """The type rule: the result's Type, or a list of them. It raises for operands that cannot fit."""
        raise NotImplementedError

    def numpy(self, *arrays: Any, **attrs: Any) -> Any:
        """The op's meaning, on arrays that passed the type rule. It must not change them."""
        raise NotImplementedError

    def can_fail(self, node: Node) -> bool:
        """Whether the node may raise at run time. By default, it may if the type rule could not see everything."""
        return not all(shapes.is_static(value.shape) for value in node.inputs) or any(
            node.inputs[position].constant is None for position in self.sized_by
        )

    def __call__(self, *inputs: Value, **attrs: Any) -> Any:
        """Add a node to the graph that is being built, and return its output or outputs."""
        outputs = cursor.graph.add(self, inputs, attrs, cursor.location).outputs
        return outputs if self.multiple_results else outputs[0]

    def result_types(self, inputs: Sequence[Value], attrs: dict[str, Any]) -> list[Type]:
        try:
            result = self.infer(*inputs, **attrs)
            types: list[Type] = list(result) if self.multiple_results else [result]
            for dtype, shape in types:
                shapes.require_rank(shape, "the result", 0)
                # An axis of size 0 must not hide the others: a reduction over it would leave them.
                if math.prod(size or 1 for size in shape or ()) * dtype.size > _LARGEST_SIZE:
                    raise errors.out_of_memory(-1)
        except OpError as error:
            error._blame(self.name)
            raise
        return types

    def run(self, arrays: Sequence[np.ndarray], attrs: dict[str, Any]) -> list[np.ndarray]:
        """Check the operands and compute the results. Eager mode, folding, the interpreter and host calls end here."""
        result_dtypes = self._look_up(arrays, attrs)
        try:
            if self.calls_user_code:
                return self._results(arrays, attrs, result_dtypes)
            return QUIET.copy().run(self._results, arrays, attrs, result_dtypes)
        except OpError as error:
            error._blame(None if self.has_effects else self.name)
            raise
        except MemoryError as error:
            raise errors.ResourceExhaustedError(str(error))._blame(self.name) from None

    def _results(self, arrays: Sequence[np.ndarray], attrs: dict[str, Any], types: list[np.dtype]) -> list[np.ndarray]:
        result = self.numpy(*arrays, **attrs)
        if self.multiple_results:
            return [np.asarray(array, dtype, "C") for array, dtype in zip(result, types)]
        return [np.asarray(result, types[0], "C")]

    def _look_up(self, arrays: Sequence[np.ndarray], attrs: dict[str, Any]) -> list[np.dtype]:
        """The results' dtypes. The type rule runs once for each kind of call."""
        key = (
            *[(array.dtype, array.shape) for array in arrays],
            *[arrays[position].tobytes() for position in self.sized_by],
            *attrs.items(),
        )
        found = self._kernels.get(key)
        if found is None:
            values = [Value(dtypes.FROM_NUMPY[array.dtype], array.shape, constant=array) for array in arrays]
            found = [dtype.dtype for dtype, _ in self.result_types(values, attrs)]
            if not (self.has_effects or self.reads_state):  # Their attrs would keep users' objects alive.
                if len(self._kernels) >= _KERNELS_KEPT:
                    self._kernels.clear()
                self._kernels[key] = found
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return call_of("named", self.name)

    def __repr__(self) -> str:
        return self.name


@pickled_as("named")
def named(name: str) -> Primitive:
    return REGISTRY[name]


def common_dtype(values: Sequence[Value], accepts: Sequence[DType] = dtypes.ALL) -> DType:
    """The dtype that the operands must share."""
    dtype = values[0].dtype
    for value in values:
        if value.dtype is not dtype:
            raise DTypeError(f"dtypes {dtype.name} and {value.dtype.name} must be equal; use tf.cast on one operand")
    if not any(dtype is accepted for accepted in accepts):
        names = ", ".join(accepted.name for accepted in accepts)
        raise DTypeError(f"dtype {dtype.name} is not supported; use tf.cast to get one of {names}")
    return dtype


def require_integers(value: Value, role: str, rank: int | None = None) -> None:
    if not value.dtype.is_integer:
        raise DTypeError(f"{role} must be integers, not {value.dtype.name}")
    if rank is not None:
        shapes.require_rank(value.shape, role, rank, rank)


def zeros(shape: Sequence[int], dtype: DType) -> np.ndarray:
    return np.full(shape, b"", object) if dtype is dtypes.string else np.zeros(shape, dtype.dtype)
