"""GradientTape."""

from __future__ import annotations

import contextlib
import enum
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from autograph.runtime import ops, shapes
from autograph.runtime.cells import Cell
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Graph
from autograph.tracing import arrays, context, tree
from autograph.tracing.context import state
from autograph.tracing.dispatch import value_of
from autograph.tracing.gradients import jacobians
from autograph.tracing.gradients.cotangents import Cotangent, is_used
from autograph.tracing.gradients.errors import tape_error
from autograph.tracing.gradients.history import History
from autograph.tracing.gradients.queries import GradientQuery
from autograph.tracing.gradients.recording import Recording
from autograph.tracing.gradients.steps import Key, is_inexact, key_of
from autograph.tracing.indexed_slices import IndexedSlices
from autograph.tracing.operands import DynamicListBase
from autograph.tracing.rows import Rows
from autograph.tracing.staging.alternatives import optional, split
from autograph.tracing.staging.cursors import Indexed
from autograph.tracing.staging.loops import for_each, loop
from autograph.tracing.tensor import GraphTensor, Tensor, TensorLike


class UnconnectedGradients(enum.Enum):
    """What a tape gives for a source that the target does not depend on."""

    NONE = "none"
    ZERO = "zero"


class GradientTape:
    """Records the ops that run inside `with tape:` on trainable Variables and watched tensors, to differentiate them.

    Unless it is `persistent`, it answers one question and then lets go of what it recorded.
    """

    _switched_in: Graph | None = None  # Where it last started or stopped.

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent = persistent
        self._watches_variables = watch_accessed_variables
        self._open = False
        self._begin()

    def __enter__(self) -> Self:
        if self._open and self._is_certain():
            raise ValueError("This tape is already recording. Fix: make a second tape to nest inside it.")
        if self._spent or state.trace is not self._trace:
            self._begin()
        self._listen(True)
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._open or not self._is_certain():
            self._listen(False)

    def watch(self, tensor: Any) -> None:
        """Record what depends on a tensor or Variable, or on any in a nest of them. Integers have no gradients."""
        for x in (x for leaf in _leaves(tensor) for x in _tensors_of(leaf)):
            if not isinstance(x, TensorLike):
                raise ValueError(f"A tape can watch tensors and Variables, but not {x!r:.80}. Use tf.constant.")
            if isinstance(self._log, Recording):
                self._log.watch(x)
            else:
                self._require_own_trace()
                self._log.note(identified(x))
                if isinstance(x, Tensor) and is_inexact(x):
                    context.current_trace().watched[id(x)] = x

    def watched_variables(self) -> tuple[Any, ...]:
        """The Variables that are watched, in the order in which they were made."""
        variables = self._variables if self._spent else self._recording().variables()
        return tuple(sorted(variables, key=lambda variable: variable._cell.order))

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Hide the ops inside `with tape.stop_recording():` from this tape."""
        if not self._open and self._is_certain():
            raise RuntimeError("This tape is not recording. Fix: use stop_recording inside `with tape:`.")
        self._listen(False)
        try:
            yield
        finally:
            self._listen(True)

    def reset(self) -> None:
        """Forget all that was recorded and watched."""
        if isinstance(self._log, History) and self._log.home not in (None, state.graph):
            raise tape_error(
                "A tape is reset under a tensor condition or in a tensor loop.",
                "The graph would have to hold two histories for it.",
                "open a new tape there.",
            )
        with self.stop_recording() if self._open else contextlib.nullcontext():
            self._begin()

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
    ) -> Any:
        """The gradient of the sum of the targets' elements, weighted by `output_gradients`, for each source.

        The result is nested as `sources` is. For a Variable whose rows were only gathered, it is IndexedSlices.
        """
        targets = _leaves(target)
        if output_gradients is None:
            targets = [
                x for leaf in targets for x in (self._totals(leaf) if isinstance(leaf, DynamicListBase) else [leaf])
            ]
        weights = [None] * len(targets) if output_gradients is None else tree.leaves(output_gradients)
        if isinstance(target, TensorLike) and output_gradients is not None and len(weights) != 1:
            weights = [output_gradients]
        if output_gradients is not None and any(isinstance(x, DynamicListBase) for x in targets):
            raise _dynamic_list_error()
        if len(weights) != len(targets):
            raise ValueError(f"There are {len(targets)} targets, but {len(weights)} output_gradients.")
        leaves = _leaves(sources)
        lists = [key_of(x) for leaf in leaves if isinstance(leaf, DynamicListBase) for x in _tensors_of(leaf)]
        query = self._ask(targets, [x for leaf in leaves for x in _tensors_of(leaf)], unconnected_gradients, lists)
        results = iter(query.answer(weights))
        found = [
            _gradients_of(leaf, results, query.zeros)
            if isinstance(leaf, DynamicListBase)
            else as_gradient(next(results), query.zeros)
            for leaf in leaves
        ]
        return tree.with_leaves(sources, found)

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """For each source, the derivative of every element of the target: a tensor with the axes of both."""
        query = self._ask([target], sources, unconnected_gradients)
        return tree.with_leaves(sources, jacobians.jacobian(query))

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Tensor | None:
        """The Jacobian of each row of the target for the same row of the source. Rows must not depend on each other."""
        query = self._ask([target], source, unconnected_gradients)
        ours, theirs = query.targets[0]._shape, query.sources[0]._shape
        if (
            ours is None
            or theirs is None
            or min(len(ours), len(theirs)) < 2
            or not shapes.compatible(ours[:1], theirs[:1])
        ):
            raise ShapeError(f"batch_jacobian needs ranks of 2 or more and one batch size, not {ours} and {theirs}")
        return jacobians.batch_jacobian(query)

    def _totals(self, dynamic: Any) -> list[Tensor]:
        """Targets that stand for the items of a list whose length depends on a tensor."""

        def add_item(column: Any, carried: Any) -> Any:
            return carried[0] + 1, carried[1] + arrays.reduce(ops.reduce_sum, column.read(carried[0]))

        def total(column: Any) -> Tensor:
            start = 0, arrays.zero(column.flat.dtype)
            return loop(lambda carried: carried[0] < dynamic.length, functools.partial(add_item, column), start)[1]

        with context.copying():
            columns = [column for column in dynamic.columns if is_inexact(column._decompose()[1][0])]
            return [column.data if isinstance(column, Rows) else total(column) for column in columns]

    def _begin(self) -> None:
        self._trace, self._spent = state.trace, False
        self._variables: list[Any] = []
        self._log: Recording | History = History(self._watches_variables, self._persistent)
        if self._trace is None:
            self._log = Recording(self._watches_variables, persistent=self._persistent)

    def _is_certain(self) -> bool:
        """Whether `_open` holds in every run. It may not, if it was set in a branch or a loop that has since ended."""
        graph = state.graph
        while graph is not None and graph is not self._switched_in:
            graph = graph.parent
        return graph is self._switched_in or state.trace is not self._trace

    def _listen(self, listening: bool) -> None:
        self._open, self._switched_in = listening, state.graph
        if isinstance(self._log, History):
            self._require_own_trace()
            self._log.note(listening)
        else:
            others = [tape for tape in state.tapes if tape is not self._log]
            state.tapes = (*others, self._log) if listening and not self._spent else tuple(others)

    def _require_own_trace(self) -> None:
        if state.trace is not self._trace:
            raise tape_error(
                "This tape was opened on the other side of a tf.function's boundary.",
                "A graph cannot add to a record that Python keeps, nor Python read the graph's.",
                "open the tape and ask for its gradients in the same function.",
            )

    def _recording(self) -> Recording:
        if isinstance(self._log, Recording):
            return self._log
        self._require_own_trace()
        return self._log.replay()

    def _ask(
        self, targets: Sequence[Any], sources: Any, unconnected: UnconnectedGradients | str, lists: Sequence[Key] = ()
    ) -> GradientQuery:
        if self._spent:
            raise RuntimeError("This tape has answered once already. Fix: make it with GradientTape(persistent=True).")
        zeros = UnconnectedGradients(unconnected) is UnconnectedGradients.ZERO
        leaves = _leaves(sources)
        for role, items in (("target", targets), ("source", leaves)):
            for x in items:
                if isinstance(x, DynamicListBase):
                    raise _dynamic_list_error()
                if not isinstance(x, TensorLike):
                    raise TypeError(f"Each {role} of a gradient must be a tensor or a Variable, not {x!r:.80}.")
        self._require_own_trace()
        targets, leaves = [identified(x) for x in targets], [identified(x) for x in leaves]
        recording = self._recording()
        for key in map(key_of, targets):
            if isinstance(key, Cell):  # To be a target, a Variable has to be read.
                recording.access(key)
        # Under a tensor condition, the same line may be traced again, or the other branch may ask.
        if not self._persistent and (isinstance(self._log, Recording) or self._log.home is state.graph):
            self.__exit__()
            self._begin()
            self._spent, self._variables = True, recording.variables()
        return GradientQuery(recording, targets, leaves, zeros, lists)


def _leaves(structure: Any) -> list[Any]:
    """The tensors and Variables in a nest. Of a gradient that may be missing, the run checks that it is there."""

    def tensor(leaf: Any) -> Any:
        if leaf is None:
            raise TypeError("A tape needs a tensor or a Variable here, not None.")
        return leaf.values if isinstance(leaf, IndexedSlices) else leaf

    return [leaf if leaf is None else split(leaf, tensor) for leaf in tree.leaves(structure)]


def _tensors_of(leaf: Any) -> list[Any]:
    """A leaf itself, or the tensors in which a list whose length depends on a tensor keeps its items."""
    return [column._decompose()[1][0] for column in leaf.columns] if isinstance(leaf, DynamicListBase) else [leaf]  # type: ignore[attr-defined]


def _gradients_of(dynamic: Any, results: Iterator[Cotangent | None], zeros: bool) -> Any:
    """A list like one whose length depends on a tensor, with the next results in place of its `_tensors_of`."""

    def like_the_list(tensors: Iterable[Tensor]) -> Any:
        columns = [column._recompose([x, *column._decompose()[1][1:]]) for column, x in zip(dynamic.columns, tensors)]
        return type(dynamic)(dynamic.item_type, dynamic.length, columns)

    found = [(next(results) or Cotangent(x)).having_uses() for x in _tensors_of(dynamic)]
    gradients = like_the_list([each.dense() for each in found])
    if zeros:
        return gradients
    uses, items = like_the_list([each.uses.dense() for each in found if each.uses]), list[Any]()

    def if_used(gradient: Any, use: Any) -> Any:
        return optional(is_used(use), gradient) if isinstance(use, Tensor) else gradient

    def item(position: Any) -> Any:
        return tree.map(if_used, gradients.read(position), uses.read(position))

    for_each(Indexed(dynamic.length, item), lambda each: items.append(each))
    return type(dynamic).of(items)


def _dynamic_list_error() -> Exception:
    return tape_error(
        "A list whose length depends on a tensor is given to `jacobian`, or is a target with `output_gradients`.",
        "The graph would need a separate pass for each of its items.",
        "make it one tensor with tf.stack, inside the tape, and go on with that.",
    )


def identified(x: TensorLike) -> TensorLike:
    """In a trace, a tensor is known by its value in the graph."""
    return GraphTensor(value_of(x)) if context.is_tracing() and isinstance(x, Tensor) else x


def as_gradient(cotangent: Cotangent | None, zeros: bool) -> Any:
    """A gradient as its user gets it. If only the run can tell whether there is one, it is an optional value."""
    if cotangent is None:
        return None
    is_sparse = cotangent.is_rows and isinstance(key_of(cotangent.primal), Cell)
    gradient = IndexedSlices(*cotangent.rows(), arrays.shape(cotangent.primal)) if is_sparse else cotangent.dense()
    return gradient if zeros else optional(cotangent.live, gradient)
