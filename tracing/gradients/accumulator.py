"""ForwardAccumulator."""

from __future__ import annotations

from typing import Any, Self

from autograph.runtime import ops, shapes
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Value
from autograph.tracing import arrays, context, tree
from autograph.tracing.context import state
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.accumulation import Accumulation
from autograph.tracing.gradients.errors import tape_error
from autograph.tracing.gradients.forward import push_forward, zero_tangent
from autograph.tracing.gradients.history import Replay
from autograph.tracing.gradients.queries import Followed
from autograph.tracing.gradients.steps import Paths, is_inexact, key_of
from autograph.tracing.gradients.tangents import Tangent
from autograph.tracing.gradients.tape import GradientTape, UnconnectedGradients, identified
from autograph.tracing.indexed_slices import IndexedSlices
from autograph.tracing.operands import as_tensor
from autograph.tracing.staging.alternatives import optional, split, unless_none
from autograph.tracing.tensor import Tensor, TensorLike


class ForwardAccumulator:
    """Inside `with accumulator:`, follows how results change as `primals` move along `tangents`, which nest alike.

    Its memory does not grow with the number of ops. A tape or an accumulator that was opened earlier can differentiate
    what it gives, and it can differentiate the gradients of a tape that is opened inside it.
    """

    def __init__(self, primals: Any, tangents: Any) -> None:
        leaves, treedef = tree.flatten(primals)
        for x in (x for x in leaves if not isinstance(x, TensorLike)):
            raise ValueError(f"A ForwardAccumulator needs tensors or Variables, not {x!r:.80}. Use tf.constant.")
        leaves = [identified(x) for x in leaves]
        if len(set(map(key_of, leaves))) < len(leaves):
            raise ValueError("A tensor is among the primals twice. Fix: pass it once, with the sum of its tangents.")
        pairs = zip(leaves, tree.flatten_up_to(treedef, tangents))
        self._seeds = [(x, _fitted(tangent, x)) for x, tangent in pairs if is_inexact(x)]
        self._trace = state.trace
        # In a trace the graph holds the ops, so a tape can mark them, and `jvp` can add the tangents among them.
        self._tape, self._log = GradientTape(persistent=True, watch_accessed_variables=False), Accumulation()
        for x, tangent in self._seeds:
            self._tape.watch(x) if context.is_tracing() else self._log.give(x, tangent)

    def __enter__(self) -> Self:
        self._tape._require_own_trace()
        if self._trace is not None:
            self._tape.__enter__()
        elif self._log in state.tapes:
            raise ValueError("This accumulator is already recording. Fix: make a second one to nest inside it.")
        else:
            state.tapes = (*state.tapes, self._log)
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._trace is None:
            state.tapes = tuple(tape for tape in state.tapes if tape is not self._log)
            return
        self._tape.__exit__()
        apply(ops.identity, as_tensor(True))  # An outer tape that stops next must do so after the last op's tangents.

    def jvp(self, primals: Any, unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE) -> Any:
        """The tangent of each tensor in a nest: its Jacobian times the accumulator's tangents."""
        zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
        self._tape._require_own_trace()
        leaves = tree.leaves(primals)
        targets = [split(leaf, _target) for leaf in leaves]
        if self._log.hidden:
            raise tape_error(
                "A py_function that a tf.function calls uses a tensor that has a tangent.",
                "An accumulator cannot follow Python code that a graph calls.",
                "use a GradientTape, and pass the tensor in `inp`.",
            )
        found = self._log.of(targets) if self._trace is None else self._in_the_graph(targets, zeros)
        filled = [zero_tangent(x) if zeros and tangent is None else tangent for x, tangent in zip(targets, found)]
        return tree.with_leaves(primals, list(map(_like, leaves, filled)))

    def _in_the_graph(self, targets: list[TensorLike], zeros: bool) -> list[Any]:
        replay, seeds = self._tape._recording(), {key_of(x): tangent for x, tangent in self._seeds}
        assert isinstance(replay, Replay)
        before = Paths(replay.steps).before(map(key_of, targets))
        replay.check_reach(seeds, before)
        for source in (key for key in seeds if isinstance(key, Value)):
            replay.aliases.require_all_known(source, replay.operands)
        if not before.isdisjoint(replay.aliased.keys() - seeds.keys()):
            raise tape_error(
                "A primal of this accumulator is, in some runs, a tensor that it also sees by another name.",
                "A branch or a loop chose it, and the graph keeps a copy for each name.",
                "copy the primal with tf.identity, or use tf.jvp.",
            )
        tangents: list[Tangent] = push_forward(replay.steps, seeds, targets)
        if zeros:
            return tangents
        followed = Followed(replay.steps, seeds, before)
        return [None if each is None else optional(followed.of(key_of(x)), each) for x, each in zip(targets, tangents)]


def _like(leaf: Any, tangent: Any) -> Any:
    """The tangent of a sparse gradient is sparse too."""
    if not isinstance(leaf, IndexedSlices):
        return tangent
    return unless_none(tangent, lambda values: IndexedSlices(values, leaf.indices, leaf.dense_shape))


def _target(leaf: Any) -> TensorLike:
    leaf = leaf.values if isinstance(leaf, IndexedSlices) else leaf
    if not isinstance(leaf, TensorLike):
        raise TypeError(f"Only a tensor or a Variable has a tangent, not {leaf!r:.80}.")
    return identified(leaf)


def _fitted(tangent: Any, primal: TensorLike) -> Tensor:
    tensor = as_tensor(tangent, primal.dtype)
    if not shapes.compatible(tensor._shape, primal._shape):
        raise ShapeError(f"a tangent of shape {tensor.shape} cannot go with a primal of shape {primal.shape}")
    return arrays.ensure_shape(identified(tensor), primal._shape)
