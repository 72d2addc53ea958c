"""The rules of `grad`, `jvp` and the Jacobians: a tape around an application, and a pass over what it recorded."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Node
from autograph.tracing import arrays, tree
from autograph.tracing.context import changed, current_trace, state
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import UnstageableError, explain, final
from autograph.tracing.gradients.forward import forward_jacobians, push_forward, zero_tangent
from autograph.tracing.gradients.steps import Key, Paths, Step, is_inexact, key_of
from autograph.tracing.gradients.tangents import NoTransposeError
from autograph.tracing.gradients.tape import GradientTape, identified
from autograph.tracing.jit.transformed import Application, tensor_of
from autograph.tracing.operands import DynamicListBase
from autograph.tracing.staging.alternatives import OneOf, split
from autograph.tracing.tensor import Tensor
from autograph.tracing.tensor_array import TensorArray

_UNKNOWN_SIZE = 64  # What an axis counts for in the choice of a mode, if only the run knows its size.


class Taped:
    """An application that has been traced under a tape. `targets` has a tensor for each leaf of its `value`."""

    aux: list[Any]  # The auxiliary data as its one item, if there is any.

    def __init__(self, call: Application, has_aux: bool, sources: Sequence[Tensor] | None = None) -> None:
        self.call, self.sources = call, call.primals if sources is None else sources
        for x in (x for x in self.sources if not is_inexact(x)):
            raise TypeError(f"A derivative is taken with respect to floats, not {x.dtype.name}. Fix: pass 2.0 for 2.")
        assert state.graph is not None
        earlier = set(state.graph.nodes)
        self._at_the_start = [(sites, sites._now()) for sites in current_trace().listeners]
        with changed(differentiates=True), GradientTape(persistent=True, watch_accessed_variables=False) as self.tape:
            self.tape.watch(self.sources)
            result = call(call.primals)
            if has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
                raise TypeError(f"With has_aux=True the function must return a pair, not {result!r:.80}.")
            self.value, *self.aux = result if has_aux else [result]
            self.targets = [_tensor(leaf) for leaf in present_leaves(self.value)]
        _require_no_gap(self.tape, earlier, self.sources, self.targets)

    @contextlib.contextmanager
    def forward_pass(self) -> Iterator[Sequence[Step]]:
        """Gives the steps. A handler that catches the failure of a tangent finds Python's state as the call did."""
        assert state.graph is not None
        steps, earlier = self.tape._recording().steps, set(state.graph.walk())
        yield steps
        for sites, changes in self._at_the_start:
            sites.states.update((node, changes) for node in state.graph.walk() if node not in earlier)

    def like_value(self, tensors: Sequence[Tensor]) -> Any:
        """One tensor for each target, nested as the value is."""
        return with_present_leaves(self.value, list(map(self.call.result, present_leaves(self.value), tensors)))


def present_leaves(nest: Any) -> list[Any]:
    """None is no leaf to a derivative, as in JAX."""
    return [leaf for leaf in tree.leaves(nest) if leaf is not None]


def with_present_leaves(nest: Any, leaves: Sequence[Any]) -> Any:
    given = iter(leaves)
    return tree.map(lambda leaf: None if leaf is None else next(given), nest)


def _tensor(leaf: Any) -> Any:
    if isinstance(leaf, (DynamicListBase, TensorArray)):
        summary = "The function returns a TensorArray, or a list whose length depends on the data."
        raise UnstageableError(explain(summary, "A derivative is nested as the results are.", "return it stacked."))
    if type(leaf) is OneOf:
        return split(leaf, lambda each: arrays.cast(_tensor(each + 0.0), dtypes.float64))
    return identified(tensor_of(leaf))


def conjugate(x: Tensor) -> Tensor:
    """For complex numbers, JAX's gradients are the conjugates of a tape's."""
    return apply(ops.conjugate, x) if x.dtype.is_complex else x


def value_and_gradient(has_aux: bool, call: Application) -> Any:
    taped = Taped(call, has_aux)
    x = None if taped.value is None or tree.is_node(taped.value) else taped.targets[0]
    if x is None or x._shape not in ((), None) or not x.dtype.is_floating:
        what = f"{taped.value!r:.80}" if x is None else f"{x.dtype.name} of shape {x._shape}"
        raise TypeError(f"A gradient is taken of one real number, but the function returns {what}.")
    value = taped.like_value([arrays.ensure_shape(x, ())])
    gradients = taped.tape.gradient(x, call.primals, unconnected_gradients="zero")
    return (value, *taped.aux) if has_aux else value, call.nested(list(map(conjugate, gradients)))


def gradient(has_aux: bool, call: Application) -> Any:
    value, gradients = value_and_gradient(has_aux, call)
    return (gradients, value[1]) if has_aux else gradients


def value_and_tangent(has_aux: bool, call: Application) -> Any:
    """The last argument is no argument of the function's, but the tangents of the others."""
    given = call.take_last()
    tangents = matched(given, call.parts()[1], call.primals, "tangent")
    seeds: dict[Key, Tensor] = {key_of(x): each for x, each in zip(call.primals, tangents) if each is not None}
    taped = Taped(call, has_aux, [x for x in call.primals if key_of(x) in seeds])
    with taped.forward_pass() as steps:
        found = push_forward(steps, seeds, taped.targets)
    filled = [zero_tangent(y) if tangent is None else tangent for y, tangent in zip(taped.targets, found)]
    return taped.like_value(taped.targets), taped.like_value(filled), *taped.aux


def matched(given: Any, nest: Any, tensors: Sequence[Tensor], role: str) -> list[Tensor | None]:
    """What was given for each of the tensors that stand for a nest's leaves, in that tensor's type. None is zero."""

    def fitted(leaf: Any, x: Tensor) -> Tensor:
        tensor = tensor_of(leaf)
        if not is_inexact(x) or (tensor.dtype.is_complex and not x.dtype.is_complex):
            fix = "make that complex" if is_inexact(x) else "pass None for it, or 2.0 for 2"
            raise TypeError(f"A {tensor.dtype.name} {role} cannot go with a value of {x.dtype.name}. Fix: {fix}.")
        if not shapes.compatible(tensor._shape, x._shape):
            raise ShapeError(f"a {role} of shape {tensor.shape} cannot go with a value of shape {x.shape}")
        if not shapes.is_static(x._shape):
            sizes = arrays.shape(tensor), arrays.shape(x)
            is_same = arrays.reduce(ops.reduce_all, sizes[0] == sizes[1])
            arrays.require(is_same, f"a {role} of shape {{}} cannot go with a value of shape {{}}", *sizes)
        return arrays.ensure_shape(identified(arrays.cast(tensor, x.dtype)), x._shape)

    leaves, structure = tree.flatten(nest)
    parts = [part for part, leaf in zip(tree.flatten_up_to(structure, given), leaves) if leaf is not None]
    return [None if part is None else fitted(part, x) for part, x in zip(parts, tensors)]


Blocks = list[list[Tensor]]  # For each target, its Jacobian for each source.


def jacobians(mode: Callable[[Taped, bool], Blocks], has_aux: bool, holomorphic: bool, call: Application) -> Any:
    """The nest of the value, with the nest of the arguments in place of each leaf."""
    taped = Taped(call, has_aux)
    for y in (y for y in taped.targets if not is_inexact(y)):
        raise TypeError(f"A Jacobian is taken of floats, but the function returns {y.dtype.name}. Fix: use has_aux.")
    if holomorphic and not all(x.dtype.is_complex for x in (*taped.sources, *taped.targets)):
        raise TypeError("With holomorphic=True, the arguments and the results must all be complex.")
    result = with_present_leaves(taped.value, [call.nested(row) for row in mode(taped, holomorphic)])
    return (result, *taped.aux) if has_aux else result


def by_columns(taped: Taped, holomorphic: bool) -> Blocks:
    """Forward mode."""
    if _any_complex(taped.sources) and not holomorphic:
        raise _complex_error("arguments", "jacrev, if the results are real")
    with taped.forward_pass() as steps:
        return forward_jacobians(steps, taped.sources, taped.targets)


def by_rows(taped: Taped, holomorphic: bool) -> Blocks:
    """Reverse mode."""
    if _any_complex(taped.targets) and not holomorphic:
        raise _complex_error("results", "jacfwd, if the arguments are real")

    def row(y: Tensor) -> list[Tensor]:
        ask = taped.tape.gradient if y._shape == () else taped.tape.jacobian
        return [conjugate(block) for block in ask(y, list(taped.sources), unconnected_gradients="zero")]

    return [row(y) for y in taped.targets]


def by_the_fewer(taped: Taped, holomorphic: bool) -> Blocks:
    """Forward mode, which saves nothing, unless it takes more passes or cannot serve."""
    is_wide = _size(taped.sources) > _size(taped.targets)
    if not holomorphic and (_any_complex(taped.sources) or _any_complex(taped.targets)):
        is_wide = _any_complex(taped.sources)
    if not is_wide:
        with contextlib.suppress(NoTransposeError):
            blocks = by_columns(taped, holomorphic)
            return [[_in_precision_of(x, block) for x, block in zip(taped.sources, row)] for row in blocks]
    return by_rows(taped, holomorphic)


def _in_precision_of(source: Tensor, block: Tensor) -> Tensor:
    """A block has its target's dtype in forward mode, and its source's in reverse. The choice must not show."""
    return block if block.dtype.is_complex != source.dtype.is_complex else arrays.cast(block, source.dtype)


def _size(tensors: Sequence[Tensor]) -> int:
    sizes = ((None,) if x._shape is None else x._shape for x in tensors)
    return sum(math.prod(_UNKNOWN_SIZE if size is None else size for size in shape) for shape in sizes)


def _any_complex(tensors: Sequence[Tensor]) -> bool:
    return any(x.dtype.is_complex for x in tensors)


def _complex_error(what: str, other: str) -> TypeError:
    return TypeError(
        f"One matrix cannot hold this mode's derivatives for complex {what}. "
        f"Fix: use {other}; or pass holomorphic=True, if the function is so; or use jvp or vjp."
    )


def _require_no_gap(
    tape: GradientTape, earlier: set[Node], sources: Sequence[Tensor], targets: Sequence[Tensor]
) -> None:
    """Refuse the ways from a source to a target that a tape does not follow, and would take for zero."""

    def nodes() -> list[Node]:
        assert state.graph is not None
        return [inner for node in state.graph.nodes if node not in earlier for inner in node.walk()]

    if not any(node.op is ops.callback or node.op is ops.write_argument or "cell" in node.attrs for node in nodes()):
        return
    paths = Paths(tape._recording().steps)
    reached, needed = paths.after(map(key_of, sources)), paths.before(map(key_of, targets))
    read = {node.attrs["cell"] for node in nodes() if node.op is ops.read_variable}
    for node in (node for node in nodes() if not reached.isdisjoint(node.inputs)):
        if node.op is ops.write_argument or (node.op.has_effects and node.attrs.get("cell") in read):
            summary = "The function stores what depends on its argument in an array or a Variable that outlives it."
            reason, fix = "No gradient can follow it there.", "pass the array as an argument, or change a copy of it."
        elif node.op is ops.callback and "gradient" not in node.attrs and not needed.isdisjoint(node.outputs):
            summary = f"`{node.attrs['label']}` has no gradient."
            reason, fix = "Python computes it, out of the graph's sight.", "write it with other functions."
        else:
            continue
        raise final(UnstageableError(explain(summary, reason, fix, node.location)))
