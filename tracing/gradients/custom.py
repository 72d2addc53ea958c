"""`custom_gradient`. The function runs as any other does, and its results pass through a step with the new rule."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from autograph.runtime import ops, shapes
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Graph
from autograph.runtime.pickling import pickled_as
from autograph.tracing import arrays, context, regions, tree
from autograph.tracing.context import recording, state
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.captured_state import CapturedState
from autograph.tracing.gradients.cotangents import Cotangent
from autograph.tracing.gradients.errors import tape_error
from autograph.tracing.gradients.recording import Recording, open_recordings
from autograph.tracing.gradients.steps import Key, Rule, Step, is_inexact, key_of
from autograph.tracing.gradients.surgery import close
from autograph.tracing.operands import as_tensor
from autograph.tracing.places import Snapshot, is_library
from autograph.tracing.staging.alternatives import is_not_none, split
from autograph.tracing.tensor import EagerTensor, Tensor, TensorLike

_MOST_ORDERS = 4  # A gradient function may call its own op, so tracing them ahead of need has to stop somewhere.


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Give a function a gradient of your own. It must return `(result, gradient_function)`.

    The gradient function takes the gradient of each tensor in the result, and returns one for each positional argument.
    The gradient of a dataclass or an attrs class is another of that class, or None.
    If `f` reads trainable Variables, it also takes `variables=`, and returns `(for_arguments, for_variables)`.
    """
    if f is None:
        return custom_gradient

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        returned, variables = _noting_variables(functools.partial(f, *args, **kwargs))
        if not (isinstance(returned, (tuple, list)) and len(returned) == 2 and callable(returned[1])):
            raise TypeError(f"A custom_gradient must return (result, gradient_function), not {returned!r:.80}.")
        passed = tree.leaves([args, kwargs], tree.is_record)
        variables = [variable for variable in variables if not _is_among(variable, passed)]
        rule = _UserRule(returned[1], args, sorted(variables, key=lambda variable: variable.name))
        leaves, treedef = tree.flatten(returned[0])
        results = [as_tensor(leaf) for leaf in leaves]
        return tree.unflatten(treedef, (_staged if context.is_tracing() else _recorded)(rule, results))

    return decorated


def _noting_variables(run: Callable[[], Any]) -> tuple[Any, list[Any]]:
    watcher, graph = Recording(watches_variables=True, orders=0), state.graph
    if graph is None:
        with context.changed(tapes=(*state.tapes, watcher)):
            return run(), watcher.variables()
    start = len(graph.nodes)
    returned = run()
    for node in (inner for outer in graph.nodes[start:] for inner in outer.walk()):
        if node.op is ops.read_variable:
            watcher.access(node.attrs["cell"])
    return returned, watcher.variables()


class _UserRule:
    """A user's gradient function, and the checks on what it returns.

    A record may be data, with a gradient for each field, or an object such as `self`, with none. So the Variables in
    one go in `variables=` if the function takes that, and otherwise get their gradients as its fields.
    """

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], variables: list[Any]) -> None:
        self.function, self.arguments = function, tree.leaves(args, tree.is_record)
        self.leaves = [tree.leaves(argument) for argument in self.arguments]
        tensors = [leaf for leaves in self.leaves for leaf in leaves if isinstance(leaf, TensorLike)]
        self.takes_variables = _takes_variables(function, bool(variables))
        self.variables, self.in_records = (variables, []) if self.takes_variables else ([], variables)
        self.operands = [x._as_tensor() for x in (*tensors, *self.variables)]
        for variable in self.in_records:
            if not _is_among(variable, tensors):
                raise _needs_variables(variable)

    def __call__(self, upstreams: Sequence[Tensor]) -> list[Cotangent | None]:
        """A gradient for each operand."""
        if self.variables:
            for_arguments, for_variables = self.function(*upstreams, variables=self.variables)
            if len(for_variables) != len(self.variables):
                raise ValueError(f"The gradient function gave {len(for_variables)} gradients for {self.variables}.")
        else:
            for_arguments = self.function(*upstreams, **({"variables": None} if self.takes_variables else {}))
            for_variables = []
        gradients = [*self._for_tensors(for_arguments), *for_variables]
        return [checked(gradient, x) for gradient, x in zip(gradients, self.operands)]

    def _for_tensors(self, for_arguments: Any) -> Iterator[Any]:
        """The gradient of each tensor among the arguments."""
        for argument, leaves, gradient in zip(self.arguments, self.leaves, self._aligned(for_arguments)):
            if not any(isinstance(leaf, TensorLike) for leaf in leaves):
                continue
            if gradient is None:
                for variable in self.in_records:
                    if _is_among(variable, leaves):
                        raise _needs_variables(variable)
            parts = (
                [None] * len(leaves) if gradient is None else tree.flatten_up_to(tree.flatten(argument)[1], gradient)
            )
            yield from (part for part, leaf in zip(parts, leaves) if isinstance(leaf, TensorLike))

    def _aligned(self, for_arguments: Any) -> list[Any]:
        """What was given for each argument. `self` and options need no None of their own."""
        if for_arguments is None:
            return [None] * len(self.arguments)
        gradients = tree.leaves(for_arguments, tree.is_record)
        if len(gradients) == len(self.arguments):
            return gradients
        records = tuple(type(gradient) for gradient in gradients if tree.is_record(gradient))
        has_one = [isinstance(x, (TensorLike, np.ndarray, np.generic, int, float, *records)) for x in self.arguments]
        if len(gradients) != sum(has_one):
            raise ValueError(f"The gradient function gave {len(gradients)} gradients for {sum(has_one)} arguments.")
        remaining = iter(gradients)
        return [next(remaining) if has else None for has in has_one]


def _is_among(variable: Any, values: Sequence[Any]) -> bool:
    return any(variable is value for value in values)


def _needs_variables(variable: Any) -> TypeError:
    return TypeError(
        f"This custom_gradient reads the Variable {variable.name!r}, so its gradient function must take "
        "`variables=` and return (gradients_of_arguments, gradients_of_variables)."
    )


def checked(gradient: Any, x: TensorLike) -> Cotangent | None:
    """What a user's function gave as the gradient of `x`. It may be None in only some runs."""
    if (exists := is_not_none(gradient)) is False or not is_inexact(x):
        return None
    tensor = split(gradient, lambda each: Cotangent(x).dense() if each is None else as_tensor(each, x.dtype))
    if not shapes.compatible(tensor._shape, x._shape):
        raise ShapeError(f"a gradient function gave a gradient of shape {tensor.shape} for a tensor of {x.shape}")
    return Cotangent(x, tensor, live=exists if exists is True else as_tensor(exists))


def _takes_variables(function: Callable[..., Any], has_some: bool) -> bool:
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False
    if has_some:
        return "variables" in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return "variables" in parameters and parameters["variables"].default is inspect.Parameter.empty


def _filled(upstreams: Sequence[Tensor | None], results: Sequence[Tensor]) -> list[Tensor]:
    zeros = (
        arrays.ensure_shape(arrays.zeros_like(x), x._shape) if g is None else g for g, x in zip(upstreams, results)
    )
    return list(zeros)


def _recorded(rule: _UserRule, results: list[Tensor]) -> list[Tensor]:
    outputs = [EagerTensor(result._array) for result in results]
    step = Step(ops.call, rule.operands, {}, outputs, Rule(lambda step, *upstreams: rule(_filled(upstreams, outputs))))
    for tape in open_recordings():
        tape.add(step)
    return list(outputs)


@pickled_as("CustomGradient")
@dataclasses.dataclass(frozen=True, eq=False)
class CustomGradient:
    """The note on a Call that hands on its first inputs. Its other inputs are the operands, and then the residuals.

    `backward` has no captures. It maps the results' gradients and the residuals to the gradients of those operands that
    are `differentiable` and then, if some may be missing, to whether each is there. So the note outlives the Python
    function, and is valid in any copy of the graph.
    """

    backward: Graph
    differentiable: tuple[bool, ...]  # For each input of the Call.
    failure: Exception | None = None  # From tracing the gradient function. It matters only if a gradient is asked for.
    # If it could not be traced ahead of need, it can still be called where it was made, as eager code would call it.
    fallback: tuple[Graph | None, _UserRule] | None = None
    captured: CapturedState | None = None

    @property
    def is_optional(self) -> bool:
        """Whether it may give None for a differentiable operand."""
        return self.failure is not None or len(self.backward.outputs) > sum(self.differentiable)

    def __getstate__(self) -> dict[str, Any]:
        # Of what holds a graph, only a dataset can be pickled, and no gradient flows back through one.
        return vars(self) | {"captured": None}

    def __call__(self, step: Step, *upstreams: Tensor | None) -> list[Cotangent | None]:
        if self.fallback is not None and self.fallback[0] is state.graph:
            return [*[None] * len(upstreams), *self.fallback[1](_filled(upstreams, step.outputs))]
        if self.failure is not None:
            raise self.failure
        residuals = step.inputs[len(step.inputs) - (len(self.backward.inputs) - len(upstreams)) :]
        outputs = apply(ops.call, *_filled(upstreams, step.outputs), *residuals, body=self.backward)
        pairs = zip(outputs, outputs[sum(self.differentiable) :] or itertools.repeat(True))
        found = (next(pairs) if differentiable else None for differentiable in self.differentiable)
        return [pair and Cotangent(x, pair[0], live=pair[1]) for x, pair in zip(step.inputs, found)]


def _staged(rule: _UserRule, results: list[Tensor]) -> list[Tensor]:
    backward, failure, snapshot = regions.subgraph(), None, Snapshot({"the gradient function": rule.function})
    captured = None if is_library(getattr(rule.function, "func", rule.function)) else CapturedState(snapshot)
    state.gradient_depth += 1
    try:
        if state.gradient_depth > _MOST_ORDERS:
            raise tape_error(
                f"A custom gradient function calls custom gradients more than {_MOST_ORDERS} deep.",
                "Each is compiled before it is known to be needed, so that has to stop somewhere.",
                "write the gradient in ordinary ops.",
            )
        with recording(backward), _without_python_effects(snapshot):
            gradients = rule([regions.placeholder(result.dtype, result._shape) for result in results])
            given = [gradient for gradient in gradients if gradient is not None]
            exist = [as_tensor(each.live) for each in given] if any(each.live is not True for each in given) else []
            regions.set_outputs(backward, [*(each.dense() for each in given), *exist])
        differentiable = [gradient is not None for gradient in gradients]
    except Exception as error:
        backward, failure, differentiable = Graph(), error, [True] * len(rule.operands)
    finally:
        state.gradient_depth -= 1
    residuals = close(backward)
    inputs = [*results, *rule.operands, *residuals]
    flags = (*[False] * len(results), *differentiable, *[False] * len(residuals))
    if failure is None:
        note = CustomGradient(backward, flags, captured=captured)
    else:
        note = CustomGradient(backward, flags, failure, (state.graph, rule))
    body = Graph()
    body.outputs = [body.add_input(x.dtype, x._shape) for x in inputs][: len(results)]
    return apply(ops.call, *inputs, body=body, gradient=note)


@contextlib.contextmanager
def _without_python_effects(snapshot: Snapshot) -> Iterator[None]:
    """A gradient function is traced whether or not it will be needed, so what it does to Python objects cannot stay."""
    snapshot.read_arrays()
    try:
        yield
        changed = [place.label for place in snapshot.changes()]
    finally:
        snapshot.restore()
    if changed:
        raise tape_error(
            f"A custom gradient in a compiled branch, loop or call cannot change `{changed[0]}`.",
            "It is traced once, with the forward pass.",
            "keep that in a tf.Variable.",
        )


def captured_state_in(steps: Sequence[Step], relevant: Collection[Key]) -> Iterator[tuple[Step, CapturedState]]:
    """The state that is captured by the custom gradient functions that a backward pass needs."""
    for step in steps:
        note = step.attrs.get("gradient")
        if note is not None and note.captured and any(key_of(output) in relevant for output in step.outputs):
            yield step, note.captured
        for region in step.regions:
            yield from captured_state_in(region.steps, relevant)
