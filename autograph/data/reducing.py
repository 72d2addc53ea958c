"""`Dataset.reduce`: folding a user's function over a pass."""

from __future__ import annotations

from typing import Any

from autograph.data import python_fallback
from autograph.data.conversions import flattened
from autograph.data.functions import TracedFunction
from autograph.data.numbers import Flag, tensor
from autograph.data.passes import Pass, without_gradients
from autograph.data.registers import load, store
from autograph.data.stage import Stage
from autograph.data.structure import Structure
from autograph.data.user_functions import trace_function
from autograph.runtime import dtypes, shapes
from autograph.runtime.errors import DTypeError
from autograph.runtime.graph import Type
from autograph.tracing import context
from autograph.tracing.errors import STAGING_ERRORS
from autograph.tracing.operands import as_tensor, promoted
from autograph.tracing.tensor import Tensor

_ROLE = "the result of reduce_func"


def reduced(stage: Stage, items: Structure, initial_state: Any, function: Any) -> Any:
    """Fold `function` over a stage's items, and give the final state."""
    structure, _ = flattened(initial_state, "initial_state")
    given = structure.unpack(initial_state)
    try:
        step, types = _traced_step(function, stage, items, structure, given)
    except STAGING_ERRORS as error:
        python_fallback.announce(function, error)
        step, types = None, []
    if step is None:
        return _in_python(function, stage, items, structure, initial_state)
    begun = Pass.begun(stage)
    executor = begun.executor
    state = [executor.register(kind) for kind in types]
    store(state, [promoted(value, kind.dtype) for value, kind in zip(given, types)])

    def fold() -> Flag:
        store(state, step(load(state) + begun.next()))
        return True

    executor.loop(True, lambda: executor.when(begun.poll(), fold))
    return structure.pack(without_gradients(load(state)))


def _traced_step(
    function: Any, stage: Stage, items: Structure, structure: Structure, given: list[Any]
) -> tuple[TracedFunction, list[Type]]:
    """Trace the function again and again, until the types of its state reach a fixed point."""

    def arguments(leaves: list[Tensor]) -> tuple[Any, Any]:
        return structure.pack(leaves), items.pack(leaves[len(given) :])

    def flatten(result: Any) -> tuple[None, list[Tensor]]:
        return None, [as_tensor(part, hint=kind.dtype) for part, kind in zip(structure.unpack(result, _ROLE), types)]

    types = [Type(leaf.dtype, leaf._shape) for leaf in map(as_tensor, given)]
    while True:
        step, _ = trace_function(function, "reduce_func", types + stage.types(), arguments, flatten)
        if (wider := list(map(_widened, types, step.result_types(()), given))) == types:
            return step, types
        types = wider


def _in_python(function: Any, stage: Stage, items: Structure, structure: Structure, initial_state: Any) -> Any:
    _, state = flattened(initial_state, "initial_state")
    with context.running(None):
        for leaves in Pass.begun(stage):
            result = function(structure.pack(state), items.pack([tensor(leaf) for leaf in leaves]))
            state = [as_tensor(part, hint=old.dtype) for part, old in zip(structure.unpack(result, _ROLE), state)]
    return structure.pack(state)


def _widened(before: Type, after: Type, initial: Any) -> Type:
    """Join a state's types before and after a step. A Python number takes the dtype that it meets, as in a loop."""
    may_widen = type(initial) in (int, float) and dtypes.promote(before.dtype, after.dtype) is after.dtype
    if after.dtype is not before.dtype and not may_widen:
        raise DTypeError(f"reduce_func turns a {before.dtype.name} state into {after.dtype.name}; use tf.cast on one")
    return Type(after.dtype, shapes.join(before.shape, after.shape))
