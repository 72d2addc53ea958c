"""Control flow that is written out as calls. It is staged as converted `if` and `while` are, and works eagerly too."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from runtime import dtypes, ops
from tracing import arrays, nest
from tracing.composite import Composite
from tracing.context import is_tracing
from tracing.dispatch import apply
from tracing.operands import as_tensor
from tracing.regions import placeholder
from tracing.tensor import Tensor, TensorLike
from tracing.tensor_array import TensorArray


def _tensors(structure: Any, like: Any = None) -> Any:
    """The structure with tensors for its numbers and Variables. A number takes the dtype of its match in `like`."""
    leaves = nest.flatten(structure)
    models = nest.flatten(like) if like is not None else [None] * len(leaves)

    def convert(leaf: Any, model: Any) -> Any:
        if leaf is None or isinstance(leaf, Composite) or getattr(leaf, "__dataclass_fields__", None):
            return leaf
        return as_tensor(leaf, hint=model.dtype if isinstance(model, TensorLike) else None)

    return nest.pack_sequence_as(structure, [convert(leaf, model) for leaf, model in zip(leaves, models)])


def _condition(value: Any) -> Any:
    from autograph.operators.logic import truth

    return truth(value)


def _settled(result: Any, name: str) -> Any:
    """A branch's result, after a check that every branch gave one of the same structure and dtypes."""
    from tracing.staging.alternatives import OneOf, Unusable
    from tracing.staging.errors import BranchError, explain
    from tracing.staging.runs import Run

    for leaf in nest.flatten(result):
        if type(leaf) is Unusable:
            leaf._refuse()
        if type(leaf) in (OneOf, Run):
            summary = f"The branches of {name} give results of different structures or kinds: {leaf!r}."
            raise BranchError(
                explain(summary, "The code after it is compiled once.", "return the same structure from each.")
            )
    return result


def cond(
    pred: Any, true_fn: Callable[[], Any] | None = None, false_fn: Callable[[], Any] | None = None, name: Any = None
) -> Any:
    """`true_fn()` if the scalar `pred` is true, and otherwise `false_fn()`. Only the chosen one takes effect."""
    from tracing.staging.branches import branch

    if not (callable(true_fn) and callable(false_fn)):
        raise TypeError("tf.cond needs two functions of no arguments, true_fn and false_fn")
    return _numbers_as_tensors(_settled(branch(_condition(pred), true_fn, false_fn), "tf.cond"))


def _numbers_as_tensors(result: Any) -> Any:
    if not is_tracing():
        return result
    return nest.map_structure(
        lambda leaf: as_tensor(leaf) if isinstance(leaf, (TensorLike, int, float)) else leaf, result
    )


def switch_case(
    branch_index: Any,
    branch_fns: Sequence[Any] | Mapping[int, Callable[[], Any]],
    default: Callable[[], Any] | None = None,
    name: Any = None,
) -> Any:
    """Call the function at an index. An index out of range chooses `default`, or the last function if there is none."""
    from tracing.staging.branches import switch

    if isinstance(branch_fns, Mapping):
        pairs: list[Any] = list(branch_fns.items())
    else:
        pairs = [each if isinstance(each, (tuple, list)) else (at, each) for at, each in enumerate(branch_fns)]
    if not pairs or sorted(index for index, _ in pairs) != list(range(len(pairs))):
        raise ValueError(f"the branches must be numbered 0, 1, 2 and so on, not {[index for index, _ in pairs]}")
    actions = [dict(pairs)[index] for index in range(len(pairs))] + ([default] if default is not None else [])
    if not all(map(callable, actions)):
        raise TypeError("each branch of tf.switch_case must be a function of no arguments")
    index = arrays.ensure_shape(arrays.integers(branch_index, "branch indices"), ())
    chosen = arrays.select(index < 0, len(actions) - 1, index)
    return _numbers_as_tensors(_settled(switch(chosen, actions), "tf.switch_case"))


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: Any = None,
) -> Any:
    """`while cond(*loop_vars): loop_vars = body(*loop_vars)`. Shapes may change without `shape_invariants`."""
    from tracing.staging import facts
    from tracing.staging.loops import loop

    if not (callable(cond) and callable(body)):
        raise TypeError("the cond and the body of tf.while_loop must be functions")
    if not isinstance(loop_vars, (list, tuple)) or not loop_vars:
        raise TypeError(f"loop_vars must be a list or a tuple that is not empty, not {loop_vars!r:.80}")
    counts = maximum_iterations is not None

    def test(carried: tuple[Any, Any]) -> Any:
        holds = _condition(cond(*carried[1]))
        within = _condition(carried[0] < maximum_iterations) if counts else True
        return facts.all_of([within, holds])

    def step(carried: tuple[Any, Any]) -> tuple[Any, Any]:
        trips, before = carried
        after = body(*before)
        if len(before) == 1 and not (isinstance(after, (list, tuple)) and len(after) == 1):
            after = [after]
        return trips + 1 if counts else None, _like(before, after)

    _, results = loop(test, step, (0 if counts else None, _tensors(loop_vars)))
    return _usable(results if back_prop else nest.map_structure(_without_gradient, results))


def _like(before: Any, after: Any) -> Any:
    """A body's result in the very structure of its argument."""
    from tracing.staging.errors import LoopVariableError, explain

    try:
        nest.assert_same_structure(before, after, check_types=False)
    except ValueError as error:
        summary = "The body of a loop gives a result of another structure than the state that it was given."
        raise LoopVariableError(explain(summary, f"T{str(error)[1:]}.", "return one value for each.")) from None
    return _tensors(nest.pack_sequence_as(before, nest.flatten(after)), before)


def _usable(results: Any) -> Any:
    from tracing.staging.alternatives import Unusable

    for leaf in nest.flatten(results):
        if type(leaf) is Unusable:
            leaf._refuse()
    return results


def _without_gradient(leaf: Any) -> Any:
    return apply(ops.stop_gradient, leaf) if isinstance(leaf, Tensor) else leaf


class _Rows:
    """The rows of a nest of tensors, along their common first axis."""

    def __init__(self, elems: Any, name: str) -> None:
        is_numbers = isinstance(elems, list) and all(isinstance(item, (int, float)) for item in elems)
        self.elems = as_tensor(elems) if is_numbers else nest.map_structure(as_tensor, elems)
        leaves = nest.flatten(self.elems)
        if not leaves or any(leaf._shape == () for leaf in leaves):
            raise ValueError(f"{name} needs tensors of rank 1 or more to go through")
        lengths = sorted((arrays.dimension(leaf, 0) for leaf in leaves), key=lambda length: not isinstance(length, int))
        self.length = lengths[0]
        for other in lengths[1:]:
            arrays.require(other == self.length, f"the tensors of {name} have {{}} and {{}} rows", self.length, other)

    def __getitem__(self, position: Any) -> Any:
        return nest.map_structure(lambda leaf: leaf[position], self.elems)

    def sweep(self, step: Callable[[Any, Any], Any], carried: Any, start: int = 0) -> Any:
        """`carried = step(position, carried)` for each position from `start` on."""
        from tracing.staging.loops import loop

        first = arrays.integers(start) if is_tracing() else start
        return loop(lambda now: now[0] < self.length, lambda now: (now[0] + 1, step(*now)), (first, carried))[1]

    def outputs(self, kinds: Any) -> list[TensorArray]:
        """An array with a slot for each row, for each dtype, spec or tensor in a nest."""
        return [
            TensorArray(getattr(kind, "dtype", kind) if hasattr(kind, "shape") else kind, size=self.length)
            for kind in nest.flatten(kinds)
        ]

    def stacked(self, kinds: Any, outputs: list[TensorArray]) -> Any:
        tensors = [output.stack() for output in outputs]
        known = self.length if isinstance(self.length, int) else None
        shaped = [arrays.ensure_shape(each, each._shape and (known, *each._shape[1:])) for each in tensors]
        return nest.pack_sequence_as(kinds, shaped)


def _written(outputs: list[TensorArray], position: Any, values: Any) -> list[TensorArray]:
    return [output.write(position, value) for output, value in zip(outputs, nest.flatten(values))]


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: Any = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: Any = None,
    fn_output_signature: Any = None,
) -> Any:
    """Apply `fn` to each row of `elems`, a tensor or a nest of them, and stack the results.

    `fn_output_signature` gives the dtypes of the results. Without it they are whatever `fn` gives.
    """
    rows = _Rows(elems, "tf.map_fn")
    kinds = dtype if fn_output_signature is None else fn_output_signature
    first = None
    if kinds is None and (is_tracing() or rows.length):
        kinds = first = _first_result(lambda position: nest.map_structure(as_tensor, fn(rows[position])))
    kinds = rows.elems if kinds is None else kinds
    outputs = rows.outputs(kinds)

    def step(position: Any, outputs: list[TensorArray]) -> list[TensorArray]:
        result = fn(rows[position])
        nest.assert_same_structure(kinds, result, check_types=False)
        return _written(outputs, position, result)

    if first is not None and not is_tracing():
        results = rows.stacked(kinds, rows.sweep(step, _written(outputs, 0, first), start=1))
    else:
        results = rows.stacked(kinds, rows.sweep(step, outputs))
    return results if back_prop else nest.map_structure(_without_gradient, results)


def _first_result(row_result: Callable[[Any], Any]) -> Any:
    """Eagerly, the first row's result. In a trace, one of the same types, from a graph that is then dropped."""
    if not is_tracing():
        return row_result(0)
    from tracing.staging.loops import rehearse

    return rehearse(lambda: row_result(placeholder(dtypes.int64, ())))


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: Any = None,
) -> Any:
    """Stack each value of `total = fn(total, row)`. Without `initializer`, the first row is the first total."""
    rows = _Rows(elems, "tf.scan")

    def at(position: Any) -> Any:
        return rows.length - 1 - position if reverse else position

    def step(position: Any, carried: tuple[Any, list[TensorArray]]) -> tuple[Any, list[TensorArray]]:
        total = _like(carried[0], fn(carried[0], rows[at(position)]))
        return total, _written(carried[1], at(position), total)

    first = rows[at(0)] if initializer is None else _tensors(initializer)
    outputs = rows.outputs(first) if initializer is not None else _written(rows.outputs(first), at(0), first)
    _, outputs = _usable(rows.sweep(step, (first, outputs), start=int(initializer is None)))
    results = rows.stacked(first, outputs)
    return results if back_prop else nest.map_structure(_without_gradient, results)


def foldl(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: Any = None,
) -> Any:
    """The last value of `total = fn(total, row)`. Without `initializer`, the first row is the first total."""
    rows = _Rows(elems, "tf.foldl")
    first = rows[0] if initializer is None else _tensors(initializer)
    total = rows.sweep(lambda position, total: _like(total, fn(total, rows[position])), first, int(initializer is None))
    return _usable(total if back_prop else nest.map_structure(_without_gradient, total))
