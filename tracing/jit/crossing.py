"""Calls between the two decorators. A `jit` function sees a tensor as an array that it cannot change, and a
`tf.function` takes an array by value.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes
from autograph.tracing import tree
from autograph.tracing.context import changed, state
from autograph.tracing.errors import MutationError, explain, final, unmissable
from autograph.tracing.function.cache import Cache, inlining
from autograph.tracing.function.outputs import OutputFlattener
from autograph.tracing.function.trace_types import Leaves
from autograph.tracing.ndarrays.array import NumpyScalar, TracedArray
from autograph.tracing.ndarrays.by_value import ArrayValue, is_numpys
from autograph.tracing.operands import ArrayLike, as_tensor
from autograph.tracing.places import Snapshot
from autograph.tracing.staging.alternatives import OneOf, split
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.weak import WeakScalar

_TENSORS_ARE_FIXED = "A `jit` function cannot change a tensor, or an array that a tf.function gives it."
_FIX = "change a `.copy()` of it, and return that."


def is_tensor(value: Any) -> bool:
    """Whether a value is a tensor or a Variable of numbers, and not one of `jit`'s own values."""
    return isinstance(value, TensorLike) and type(value) not in (WeakScalar, NumpyScalar) and value.dtype.kind != "O"


def as_array(x: Tensor) -> Any:
    """What `.numpy()` gives in `jit` code: a new array or, for a tensor of no axes, a scalar."""
    return NumpyScalar.of(x) if x._shape == () else TracedArray.of(x)


def by_value(value: Any) -> Any:
    """One of NumPy's values, real or traced, as a `tf.function` has it. Anything else is left as it is."""
    if type(value) is OneOf:
        return split(value, functools.partial(tree.replace, by_value))
    if type(value) in (TracedArray, NumpyScalar):
        return ArrayValue.of(value._as_tensor())
    return ArrayValue.of(as_tensor(value)) if is_numpys(value) else value


@contextlib.contextmanager
def converted(convert: Callable[[Any], Any], arguments: Any) -> Iterator[Any]:
    """Some arguments with each leaf converted. A container that has to be copied for that must not change."""
    copied: list[tuple[Any, list[Any]]] = []
    leaves: dict[int, Any] = {}

    def at_leaf(leaf: Any) -> Any:
        return leaves[id(leaf)] if id(leaf) in leaves else leaves.setdefault(id(leaf), convert(leaf))

    def at_node(node: Any, children: list[Any]) -> Any:
        if (copy := tree.updated(node, children)) is not node:
            copied.extend((each, tree.children(each)) for each in (node, copy))
        return copy

    yield tree.fold(at_leaf, at_node, arguments)
    for node, before in copied:
        if len(now := tree.children(node)) != len(before) or not all(map(operator.is_, now, before)):
            summary = f"The function changes a {type(node).__name__} among its arguments."
            reason = "It was given a copy, since tensors and arrays are converted between `jit` and tf.function."
            raise unmissable(MutationError(explain(summary, reason, "return the new values.")))


@contextlib.contextmanager
def arrays_for(arguments: Any, written: list[Any] | None = None) -> Iterator[Any]:
    """In a trace, some arguments with arrays for their tensors. Unless `written` is to list them, none may change."""
    made: list[TracedArray] = []

    def convert(value: Any) -> Any:
        if not (is_tensor(value) or (is_numpys(value) and not state.numpy and isinstance(value, np.ndarray))):
            return value
        array = as_array(as_tensor(value))
        if type(array) is TracedArray:
            made.append(array)
            if written is None:  # An array may be a real one when its caller falls back to Python.
                is_final = is_tensor(value) and not isinstance(value, ArrayLike)
                array._storage.memory.refusal = functools.partial(_cannot_change, is_final)
        return array

    with converted(convert, arguments) as arguments:
        yield arguments
    for array in made:
        if (memory := array._storage.memory).outdated_by is not None:
            memory.read()  # A join's copy has been written in its place.
        if memory.is_written and written is not None:
            written.append(array)


def _cannot_change(is_final: bool) -> Exception:
    message = explain(_TENSORS_ARE_FIXED, "It is passed by value, so the caller would miss the change.", _FIX)
    return unmissable(final(MutationError(message), is_final))


def call_on_real_arrays(call: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """With no trace, make a call on read-only views of its tensors, and give tensors for the arrays that come back."""

    def view(value: Any) -> Any:
        if not is_tensor(value):
            return value
        array = value.__array__(copy=False)
        return array if array.ndim else array[()]

    try:
        with converted(view, (args, kwargs)) as arguments:
            return tree.replace(by_value, call(*arguments))
    except ValueError as error:
        if "read-only" in str(error):
            error.add_note(f"{_TENSORS_ARE_FIXED}\nFix: {_FIX}")
        raise


def call_from_jit(cache: Cache, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Trace a `tf.function` as a part of `jit` code. To it, the call is an outermost one."""
    older = Snapshot({"": (cache.tracer.function, args, kwargs)})
    with changed(numpy=None), inlining(), converted(by_value, (args, kwargs)) as arguments:
        result = tree.replace(
            lambda leaf: by_value(leaf) if type(leaf) is TracedArray else leaf, cache.call(*arguments)
        )
        outputs = OutputFlattener(older.holds, (), floats=dtypes.float64 if state.differentiates else dtypes.float32)
        result = outputs.result(result).unflatten(Leaves(outputs.tensors, outputs.outside))
    return tree.replace(lambda leaf: leaf._as_tensor() if isinstance(leaf, ArrayLike) else leaf, result)
