"""Control flow that is written out as calls. It is staged as converted `if` and `while` are, and works eagerly too.

A record goes through a branch or a loop whole, as it does through a converted one, so its numbers stay Python's.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from autograph.api import nest
from autograph.api.arguments import expect
from autograph.runtime import dtypes, ops
from autograph.tracing import arrays, tree
from autograph.tracing.composite import Composite
from autograph.tracing.context import is_tracing
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import BranchError, LoopVariableError, explain
from autograph.tracing.operands import as_tensor
from autograph.tracing.staging.alternatives import OneOf, Unusable, is_optional, possible, split
from autograph.tracing.tensor import Tensor, TensorLike


def as_tensors(structure: Any, model: Any = None, is_leaf: tree.IsLeaf = tree.is_record) -> Any:
    """The structure with tensors for its numbers and Variables.

    Given a `model`, the result has its containers, and a number takes the dtype of its match there.
    """

    def convert(match: Any, leaf: Any) -> Any:
        if leaf is None or is_optional(leaf) or isinstance(leaf, Composite) or tree.declares_fields(type(leaf)):
            return leaf
        return as_tensor(leaf, hint=match.dtype if isinstance(match, TensorLike) else None)

    if model is None:
        return tree.map(lambda leaf: convert(None, leaf), structure, is_leaf=is_leaf)
    return tree.map(convert, model, structure, check_types=False, is_leaf=is_leaf)


def _condition(value: Any) -> Any:
    from autograph.operators.library_use import written_as
    from autograph.operators.logic import truth

    with written_as(False):
        return truth(value)


def _in_one_order(leaf: Any) -> Any:
    """One dict for branches that give the same keys in different orders, as TensorFlow allows."""
    options = [option for _, option in possible(leaf)] if type(leaf) is OneOf else [leaf]
    if not all(type(option) is dict and option.keys() == options[0].keys() for option in options):
        return leaf
    return nest.map_structure(_in_one_order, split(leaf, lambda each: {key: each[key] for key in options[0]}))


def _settled(result: Any, name: str) -> Any:
    """A branch's result, after a check that every branch gave one of the same structure and dtypes."""
    from autograph.tracing.staging.dynamic_lists import DynamicList

    result = nest.map_structure(_in_one_order, result) if OneOf in map(type, nest.flatten(result)) else result
    for leaf in nest.flatten(result):
        if type(leaf) is Unusable:
            leaf._refuse()
        if type(leaf) in (OneOf, DynamicList) and not is_optional(leaf):
            summary = f"The branches of {name} give results of different structures or kinds: {leaf!r}."
            raise BranchError(
                explain(summary, "The code after it is compiled once.", "return the same structure from each.")
            )
    return result


def cond(
    pred: Any, true_fn: Callable[[], Any] | None = None, false_fn: Callable[[], Any] | None = None, name: Any = None
) -> Any:
    """`true_fn()` if the scalar `pred` is true, and otherwise `false_fn()`. Only the chosen one takes effect."""
    from autograph.tracing.staging.branches import branch

    if not (callable(true_fn) and callable(false_fn)):
        raise TypeError("tf.cond needs two functions of no arguments, true_fn and false_fn")
    return _numbers_as_tensors(_settled(branch(_condition(pred), true_fn, false_fn), "tf.cond"))


def _numbers_as_tensors(result: Any) -> Any:
    if not is_tracing():
        return result
    return nest.map_structure(
        lambda leaf: as_tensor(leaf) if isinstance(leaf, (TensorLike, int, float)) else leaf, result
    )


def case(
    pred_fn_pairs: Sequence[tuple[Any, Callable[[], Any]]],
    default: Callable[[], Any] | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: Any = None,
) -> Any:
    """Call the function of the first pair whose test is true, or else `default`.

    With `exclusive`, only one may be true. Unless `strict`, a list or a tuple of one result gives that result.
    """
    pairs = list(pred_fn_pairs)
    tests = as_tensor([test for test, _ in pairs] + [True], dtypes.bool)
    count = arrays.reduce(ops.reduce_sum, arrays.cast(tests, dtypes.int32)) - 1
    if exclusive:
        expect(count <= 1, "case", "at most one test may be true, but {} are", count)
    if default is None:
        expect(count >= 1, "case", "no test is true, and there is no default")
    result = switch_case(apply(ops.argmax, tests, axis=0), [action for _, action in pairs], default)
    return result[0] if not strict and type(result) in (list, tuple) and len(result) == 1 else result


def switch_case(
    branch_index: Any,
    branch_fns: Sequence[Any] | Mapping[int, Callable[[], Any]],
    default: Callable[[], Any] | None = None,
    name: Any = None,
) -> Any:
    """Call the function at an index. An index out of range chooses `default`, or the last function if there is none."""
    from autograph.tracing.staging.branches import switch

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
    from autograph.tracing.staging.loops import loop
    from autograph.tracing.staging.path_conditions import all_of

    if not (callable(cond) and callable(body)):
        raise TypeError("the cond and the body of tf.while_loop must be functions")
    if not isinstance(loop_vars, (list, tuple)) or not loop_vars:
        raise TypeError(f"loop_vars must be a list or a tuple that is not empty, not {loop_vars!r:.80}")
    counts = maximum_iterations is not None

    def test(carried: tuple[Any, Any]) -> Any:
        holds = _condition(cond(*carried[1]))
        within = _condition(carried[0] < maximum_iterations) if counts else True
        return all_of([within, holds])

    def step(carried: tuple[Any, Any]) -> tuple[Any, Any]:
        iterations, before = carried
        after = body(*before)
        if len(before) == 1 and not (isinstance(after, (list, tuple)) and len(after) == 1):
            after = [after]
        return iterations + 1 if counts else None, like(before, after)

    _, results = loop(test, step, (0 if counts else None, as_tensors(loop_vars)))
    return results_of(results, back_prop)


def like(before: Any, after: Any, is_leaf: tree.IsLeaf = tree.is_record) -> Any:
    """A body's result in the very structure of its argument."""
    try:
        tree.assert_same_structure(before, after, check_types=False, is_leaf=is_leaf)
    except ValueError as error:
        summary = "The body of a loop gives a result of another structure than the state that it was given."
        raise LoopVariableError(explain(summary, f"T{str(error)[1:]}.", "return one value for each.")) from None
    return as_tensors(after, before, is_leaf)


def results_of(state: Any, back_prop: bool = True) -> Any:
    """A loop's last state, unless a part of it could not be carried. Without `back_prop`, it has no gradient."""
    for leaf in nest.flatten(state):
        if type(leaf) is Unusable:
            leaf._refuse()
    if back_prop:
        return state
    return tree.replace(lambda leaf: apply(ops.stop_gradient, leaf) if isinstance(leaf, Tensor) else leaf, state)
