"""`vjp`. Its pullback outlives the call, so the tape is outside the compiled function, as a user's would be."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograph.runtime import ops
from autograph.tracing import tree
from autograph.tracing.context import is_tracing, state
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.errors import tape_error
from autograph.tracing.gradients.steps import is_inexact
from autograph.tracing.gradients.tape import GradientTape
from autograph.tracing.jit import crossing
from autograph.tracing.jit.derivatives import Taped, conjugate, matched, present_leaves, with_present_leaves
from autograph.tracing.jit.function import JitFunction
from autograph.tracing.jit.transformed import Application, Transformed, like, tensor_of
from autograph.tracing.tensor import EagerTensor, Tensor
from autograph.tracing.weak import WeakScalar


class _Kept:
    """Text or a Python number, on its way out of a `tf.function` that would make a tensor of it."""

    def __init__(self, value: Any) -> None:
        self.value = value


def value_alone(has_aux: bool, call: Application) -> Any:
    """The rule. It only makes sure that the tape outside can follow all that the value depends on."""

    def kept(leaf: Any) -> Any:
        if type(leaf) is WeakScalar:
            return call.result(leaf, tensor_of(leaf))
        return _Kept(leaf) if type(leaf) in (bool, int, float, complex, str, bytes) else leaf

    taped = Taped(call, has_aux, [x for x in call.primals if is_inexact(x)])
    return taped.like_value(taped.targets), *tree.replace(kept, taped.aux)


def with_pullback(function: Transformed, primals: tuple[Any, ...]) -> tuple[Any, ...]:
    """`function` gives a tuple of the value and any auxiliary data. The pullback goes after the first."""
    leaves = present_leaves(primals)
    sources = [apply(ops.identity, tensor_of(leaf)) for leaf in leaves]
    is_on_arrays = _are_real_arrays(leaves)
    with GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch(sources)
        args = with_present_leaves(primals, list(map(like, leaves, sources)))
        value, *aux = JitFunction._call(function, args, {}) if is_on_arrays else function(*args)
        targets = [tensor_of(leaf) for leaf in present_leaves(value)]
    pullback = _pullback(tape, primals, sources, value, targets)
    aux = tree.map(lambda leaf: leaf.value if type(leaf) is _Kept else leaf, aux)
    value, *aux = tree.replace(_as_array, [value, *aux]) if is_on_arrays else [value, *aux]
    return value, pullback, *aux


def _pullback(tape: GradientTape, primals: Any, sources: list[Tensor], value: Any, targets: Sequence[Tensor]) -> Any:
    query, trace, is_taped = tape._ask(targets, sources, "zero"), state.trace, bool(state.tapes)
    # Only the nests and the kinds of their leaves matter from here on.
    primals, value = tree.map(lambda leaf: leaf, (primals, value))

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        """The gradient of the value's elements, weighted by `cotangent`, for each primal."""
        if state.trace is not trace and (trace is not None or is_taped):
            raise tape_error(
                "This pullback was made on the other side of a compiled function's boundary.",
                "The forward pass that it needs is out of reach here.",
                "call `vjp` and its pullback in the same function.",
            )
        weights = matched(cotangent, value, targets, "cotangent")
        answers = query.answer([0 if weight is None else conjugate(weight) for weight in weights])
        found = [conjugate(each.dense()) for each in answers if each is not None]
        leaves = present_leaves(primals)
        as_arrays = _are_real_arrays([*leaves, *present_leaves(cotangent)])
        gradients = list(map(_as_array, found) if as_arrays else map(like, leaves, found))
        return with_present_leaves(primals, [each if is_inexact(x) else None for each, x in zip(gradients, sources)])

    return pullback


def _are_real_arrays(leaves: Sequence[Any]) -> bool:
    return not (is_tracing() or any(map(crossing.is_tensor, leaves)))


def _as_array(leaf: Any) -> Any:
    return leaf.numpy() if isinstance(leaf, EagerTensor) else leaf
