"""Calls from a graph back into Python. They happen on every run, in program order, used or not."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NoReturn

import numpy as np

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.errors import DTypeError
from autograph.runtime.graph import Type
from autograph.tracing import arrays, context, tree
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.custom import custom_gradient
from autograph.tracing.gradients.errors import tape_error
from autograph.tracing.gradients.recording import open_recordings
from autograph.tracing.gradients.steps import Key, is_inexact
from autograph.tracing.gradients.tape import GradientTape
from autograph.tracing.operands import as_tensor
from autograph.tracing.places import Snapshot
from autograph.tracing.specs import TensorSpec
from autograph.tracing.staging.alternatives import optional
from autograph.tracing.tensor import EagerTensor, Tensor
from autograph.tracing.variable import Variable


class _Declaration:
    """What `Tout` promises: a dtype or a TensorSpec, or a list, a dict or a record of them."""

    def __init__(self, label: str, promise: Any) -> None:
        self.label, self.promise = label, [] if promise is None else promise
        items, self.treedef = tree.flatten(self.promise)
        self.types = [
            Type(item.dtype, item.shape._sizes) if isinstance(item, TensorSpec) else Type(dtypes.as_dtype(item), None)
            for item in items
        ]

    def tensors(self, result: Any) -> list[Tensor]:
        """A function's result as one tensor for each promised type."""
        if not self.types:
            return []
        if tree.is_node(result, _is_sequence):
            result = tree.flatten_up_to(self.treedef, result)
        is_whole = len(self.types) == 1 and not (isinstance(result, (list, tuple)) and len(result) == 1)
        items = [result] if is_whole or not isinstance(result, (list, tuple)) else result
        tensors = [self._tensor(item, kind.dtype) for item, kind in zip(items, self.types)]
        fits = [x.dtype is kind.dtype and shapes.covers(kind.shape, x._shape) for x, kind in zip(tensors, self.types)]
        if len(items) != len(self.types) or not all(fits):
            given = ", ".join(str(Type(x.dtype, x._shape)) for x in map(as_tensor, items)) or "nothing"
            raise DTypeError(f"{self.label} was declared to give {', '.join(map(str, self.types))}, but gave {given}")
        return tensors

    def _tensor(self, item: Any, dtype: DType) -> Tensor:
        is_strict = self.label == "numpy_function" and isinstance(item, np.ndarray)  # As in TensorFlow.
        return as_tensor(item, hint=None if is_strict else dtype)

    def packed(self, tensors: Sequence[Tensor]) -> Any:
        if isinstance(self.promise, (list, tuple)):
            return list(tensors)
        return tree.unflatten(self.treedef, tensors)


def _is_sequence(value: Any) -> bool:
    """Among a callback's arguments, a list or a tuple is one tensor. Only dicts and records nest."""
    return isinstance(value, (list, tuple))


def _call_back(
    label: str,
    function: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Tensor],
    types: Sequence[Type],
    known: Collection[Key] | None = None,
) -> list[Tensor]:
    """Add a node that calls a function of eager tensors. Tapes learn if it uses more than the `known` Variables."""

    def run(*operands: np.ndarray) -> list[np.ndarray]:
        tapes = [] if known is None else open_recordings()
        spies = [tape.spy() for tape in tapes]
        with context.running(None), context.changed(tapes=tuple(spies)):
            # The operands may be views of buffers that machine code will use again.
            results = function(*[EagerTensor(operand.copy()) for operand in operands])
        for tape, spy in zip(tapes, spies):
            tape.note_hidden(spy, results, known or ())
        return [result._array for result in results]

    with context.state.trace.calling_back(function) if context.state.trace else contextlib.nullcontext():
        return apply(ops.callback, *inputs, function=run, types=tuple(types), label=label)


def _usable_as_decorator(call: Callable[..., Any], func: Any, inp: Any, promise: Any) -> Any:
    if func is None:
        return lambda func: _usable_as_decorator(call, func, inp, promise)
    if not callable(func):
        raise TypeError(f"expected a function, but got {func!r:.80}")
    if inp is not None:
        return _call_on_leaves(call, func, tuple(inp))

    @functools.wraps(func)
    def decorated(*arguments: Any) -> Any:
        return _usable_as_decorator(call, func, arguments, promise)

    return decorated


def _call_on_leaves(call: Callable[..., Any], func: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    leaves, treedef = tree.flatten(arguments, lambda value: value is not arguments and _is_sequence(value))
    tensors = [as_tensor(leaf) for leaf in leaves]
    if not any(tree.is_node(argument, _is_sequence) for argument in arguments):
        return call(func, tensors)
    return call(lambda *given: func(*tree.unflatten(treedef, given)), tensors)


def numpy_function(
    func: Callable[..., Any] | None = None,
    inp: Any = None,
    Tout: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Call a function of NumPy arrays on the list `inp`. `Tout` gives the dtypes of its results.

    Without `inp`, this is a decorator. A TensorSpec in `Tout` also gives a shape, which is otherwise unknown.
    The results have no gradient.
    """
    declared = _Declaration("numpy_function", Tout)

    def call(function: Callable[..., Any], inputs: list[Tensor]) -> Any:
        def run(*tensors: Tensor) -> list[Tensor]:
            return declared.tensors(function(*[tensor.numpy() for tensor in tensors]))

        return declared.packed(_call_back(declared.label, run, inputs, declared.types))

    return _usable_as_decorator(call, func, inp, Tout)


def py_function(
    func: Callable[..., Any] | None = None, inp: Any = None, Tout: Any = None, name: str | None = None
) -> Any:
    """Call a function of eager tensors on the list `inp`. `Tout` gives the dtypes of its results.

    Without `inp`, this is a decorator. A TensorSpec in `Tout` also gives a shape, which is otherwise unknown.
    In a graph, the call can be differentiated once, with respect to `inp` and the Variables that it reads.
    """
    declared = _Declaration("py_function", Tout)

    def call(function: Callable[..., Any], inputs: list[Tensor]) -> Any:
        def run(*tensors: Tensor) -> list[Tensor]:
            return declared.tensors(function(*tensors))

        if not context.is_tracing():
            return declared.packed(run(*inputs))
        if not _inexact(declared.types):
            return declared.packed(_call_back(declared.label, run, inputs, declared.types))
        reached = Snapshot({"": function})
        _require_no_watched_tensor(reached)
        variables = [x for x in reached.objects() if isinstance(x, Variable) and is_inexact(x)]
        if variables or _inexact(inputs):
            return declared.packed(_differentiable_call(run, inputs, variables, declared.types))
        return declared.packed(_call_back(declared.label, run, inputs, declared.types, known=()))

    return _usable_as_decorator(call, func, inp, Tout)


def _require_no_watched_tensor(reached: Snapshot) -> None:
    """Refuse a function that can get to a watched tensor by itself. The graph would not show that use to the tape."""
    if not (watched := context.current_trace().watched):
        return
    held = [value for _, value in reached.places()] + reached.objects()
    held += [(*(each.__defaults__ or ()), *(each.__kwdefaults__ or {}).values()) for each in reached.functions]
    if any(id(x) in watched for value in held for x in (value if isinstance(value, tuple) else [value])):
        raise tape_error(
            "A py_function can get to a tensor that a tape watches, other than through `inp`.",
            "In a graph, the tape cannot see what Python does with it.",
            "pass it in `inp`, and use only the parameter.",
        )


def _inexact(items: Sequence[Any]) -> list[int]:
    return [position for position, item in enumerate(items) if item.dtype in dtypes.INEXACT]


class _Recording(bytes):
    """The tape of one call. As the element of a string tensor, it lives exactly as long as a gradient may need it."""

    tape: GradientTape
    sources: list[Any]
    targets: list[Tensor]


def _differentiable_call(
    function: Callable[..., list[Tensor]], inputs: list[Tensor], variables: list[Variable], types: list[Type]
) -> list[Tensor]:
    """The Variables are all that the function can reach. Those that a run does not use have no gradient in it."""
    count, targets = len(inputs), _inexact(types)
    sources, cells = _inexact([*inputs, *variables]), {variable._cell for variable in variables}

    def forward(*tensors: Tensor) -> list[Tensor]:
        recording, carrier = _Recording(), np.empty((), object)
        recording.sources = [[*tensors, *variables][position] for position in sources]
        with GradientTape(persistent=True, watch_accessed_variables=False) as recording.tape:
            recording.tape.watch(recording.sources)
            results = function(*tensors)
        recording.targets, carrier[()] = [results[position] for position in targets], recording
        return [EagerTensor(carrier), *results]

    def backward(carrier: Tensor, *upstream: Tensor) -> list[Tensor]:
        recording: _Recording = carrier.numpy()
        gradients = recording.tape.gradient(recording.targets, recording.sources, list(upstream))
        filled = [arrays.zeros_like(x) if g is None else as_tensor(g) for g, x in zip(gradients, recording.sources)]
        return [as_tensor([gradient is not None for gradient in gradients]), *filled]

    @custom_gradient
    def once(*operands: Tensor) -> tuple[list[Tensor], Callable[..., Any]]:
        carrier, *upstream = operands[len(sources) :]
        wanted = [Type(dtypes.bool, (len(sources),)), *(Type(x.dtype, x._shape) for x in operands[: len(sources)])]
        return _call_back("py_function", backward, [carrier, *upstream], wanted), _no_second_gradient

    @custom_gradient
    def differentiable(*tensors: Tensor) -> tuple[list[Tensor], Callable[..., Any]]:
        carrier, *results = _call_back(
            "py_function", forward, tensors[:count], [Type(dtypes.string, ()), *types], known=cells
        )

        def gradient(*upstream: Tensor) -> list[Any]:
            given = [*(tensors[at] for at in sources), carrier, *(upstream[at] for at in targets)]
            exist, *gradients = once(*given)
            found = {position: optional(exist[at], gradients[at]) for at, position in enumerate(sources)}
            return [found.get(position) for position in range(len(tensors))]

        return results, gradient

    return differentiable(*inputs, *map(as_tensor, variables))


def _no_second_gradient(*upstream: Tensor) -> NoReturn:
    raise tape_error(
        "In a graph, py_function can be differentiated only once.",
        "Its gradient is worked out in Python, out of the sight of other tapes.",
        "use tf.custom_gradient.",
    )
