"""Decorated functions as a saved model holds them: graphs that are closed, between nests of specs.

Of export and serving, this file alone looks inside a Function or a ConcreteFunction.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.export import structures
from autograph.export.checks import UnsupportedError
from autograph.export.loaded import LoadedFunction
from autograph.export.unwinding import without_unwinding
from autograph.runtime import ops
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.transforms import copy_graph
from autograph.tracing import tree
from autograph.tracing.concrete.function import ConcreteFunction
from autograph.tracing.concrete.operations import Names
from autograph.tracing.function import trace_types
from autograph.tracing.function.outputs import Joined
from autograph.tracing.function.polymorphic import Function
from autograph.tracing.function.trace_types import Leaves, TraceType
from autograph.tracing.function.traced import Traced
from autograph.tracing.messages import invalid_argument
from autograph.tracing.ndarrays.by_value import ArraySpec
from autograph.tracing.specs import TensorSpec

AnyFunction = Function[..., Any] | LoadedFunction
DEFAULT_SIGNATURE = "serving_default"


class ClosedFunction(NamedTuple):
    """A ConcreteFunction with no Python left in it. Its graph's inputs and outputs are ordered as by `tree.leaves`."""

    graph: Graph
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    result: Any

    @property
    def labels(self) -> list[str]:
        """The name of each input."""
        return [spec.name or "input" for spec in specs_in(self.arguments)]


def specs_in(structure: Any) -> list[TensorSpec]:
    """The leaves that stand for tensors."""
    return [leaf for leaf in tree.leaves(structure) if isinstance(leaf, TensorSpec)]


def closed_graph(concrete: ConcreteFunction) -> Graph:
    """A view of the graph, for writing out: it has constants for the captured tensors, and gives only the result."""
    source, graph, captured = without_unwinding(concrete._graph), Graph(), concrete.captured_inputs
    count = len(source.inputs) - len(captured)
    for value, tensor in zip(source.inputs[count:], captured):
        graph.nodes.append(Node(ops.constant, (), {"value": tensor._concrete("saving")}, None))
        graph.nodes[-1].outputs = [value]
    graph.inputs, graph.outputs = source.inputs[:count], source.outputs[: concrete._traced.result_count]
    graph.nodes += source.nodes
    return graph


def close(concrete: ConcreteFunction) -> ClosedFunction:
    """The function as it will be saved."""
    graph, traced, names = closed_graph(concrete), concrete._traced, Names()
    inputs = {
        TensorSpec(value.shape, value.dtype, names.unique(label)): value
        for value, label in zip(graph.inputs, concrete._labels)
    }
    outputs = [TensorSpec(value.shape, value.dtype) for value in graph.outputs]
    by_id = dict(zip(map(id, outputs), graph.outputs))
    try:
        args, kwargs = structures.plain(_arguments(traced.key, list(inputs), len(concrete._instance)))
        structures.encode((args, kwargs))
    except UnsupportedError as what:
        raise UnsupportedError(
            f"{concrete.name}() cannot be saved, since it takes {what}.\nFix: pass tensors, and plain Python values."
        ) from None
    try:
        result = structures.plain(_built(traced.result, Leaves(outputs)))
        structures.encode(result)
    except UnsupportedError as what:
        raise UnsupportedError(
            f"{concrete.name}() cannot be saved, since it returns {what}.\n"
            "Fix: return tensors, in lists, tuples and dicts."
        ) from None
    graph.inputs = [inputs[spec] for spec in specs_in((args, kwargs))]
    graph.outputs = [by_id[id(spec)] for spec in specs_in(result)]
    unbound = set(graph.captures())
    if undeclared := [spec.name for spec, value in inputs.items() if value in unbound]:
        raise UnsupportedError(
            f"{concrete.name}() cannot be saved, since it uses `{undeclared[0]}`, which is an attribute of an argument "
            "but not one of its fields.\nFix: declare it as a field."
        )
    kept = set(map(id, specs_in(result)))
    _require_present(graph, traced.result, [value for key, value in by_id.items() if key not in kept])
    return ClosedFunction(graph, (args, kwargs), result)


def _require_present(graph: Graph, result: TraceType, flags: Sequence[Value]) -> None:
    """A saved function gives the same tensors in every run, so a run in which one would be None has to fail."""
    error = invalid_argument(
        "A result is None in this run, which a saved function cannot give. For a gradient, ask the tape with "
        'unconnected_gradients="zero".',
        operands=0,
    )
    for part, flag in zip((part for _, part in result.walk("") if isinstance(part, Joined)), flags):
        holds = flag if part.flag_if_present else graph.add(ops.logical_not, [flag], {}, None).output
        graph.add(ops.check, [holds], {"error": error}, None)


def _arguments(key: Any, specs: Sequence[TensorSpec], skipped: int) -> tuple[tuple[Any, ...], dict[str, Any]]:
    every, keywords = key
    if any(isinstance(part, trace_types.Leaf) for trace_type in every[:skipped] for _, part in trace_type.walk("")):
        raise UnsupportedError("a record that holds tensors as its `self`")
    leaves = Leaves(specs)
    values = [_built(trace_type, leaves) for trace_type in every[skipped:]]
    count = len(values) - len(keywords)
    return tuple(values[:count]), dict(zip(keywords, values[count:]))


def _built(trace_type: TraceType, leaves: Leaves) -> Any:
    for _, part in trace_type.walk(""):
        if isinstance(part, Joined):
            if part.flag_if_present is not None:
                continue
            raise UnsupportedError("a value whose kind or length depends on a tensor, such as a list that a loop grows")
        if not isinstance(part, (trace_types.Leaf, trace_types.Literal, trace_types.Container, trace_types.Alias)):
            raise UnsupportedError(
                str(part) if isinstance(part, (trace_types.Recomposed, trace_types.Identity)) else "an object"
            )
    return trace_type.unflatten(leaves)


def traces_of(function: AnyFunction) -> list[ConcreteFunction]:
    """One for each kind of call so far. A trace that Python's state has since put out of date is made again."""
    if isinstance(function, LoadedFunction):
        return function.concrete_functions
    if function.input_signature is not None:
        return [function.get_concrete_function()]
    if function._exported() is not function and function._cache.traces and not function._exported()._cache.traces:
        message = f"{function.__name__}() is saved with no trace. Fix: call its `get_concrete_function` first."
        warnings.warn(message, stacklevel=2)
    function = function._exported()
    found = (function.get_concrete_function(*args, **kwargs) for args, kwargs in _calls_so_far(function))
    return list({id(concrete._graph): concrete for concrete in found}.values())


def _specs_of(traced: Traced) -> list[TensorSpec]:
    """Specs that ask for the same trace again, even if it was made for arrays."""
    leaves = (part for each in traced.key[0] for _, part in each.walk("") if isinstance(part, trace_types.Leaf))
    kinds = (ArraySpec if leaf == trace_types.ARRAY else TensorSpec for leaf in leaves)
    return [kind(shape, dtype) for kind, (dtype, shape) in zip(kinds, traced.types)]


def _calls_so_far(function: Function[..., Any]) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
    """A loaded function takes the first trace that fits, so those for tensors come before those for arrays."""
    for traced in sorted(function._cache.traces, key=lambda traced: ArraySpec in map(type, _specs_of(traced))):
        try:
            call = _arguments(traced.key, _specs_of(traced), len(function._instance()))
            structures.encode(structures.plain(call))
        except UnsupportedError as what:
            warnings.warn(
                f"A trace of {function.__name__}() is left out of the saved model, since it takes {what}.", stacklevel=2
            )
        else:
            yield call


def as_signature(function: ClosedFunction, name: str) -> ClosedFunction:
    """A function that takes each tensor by keyword and gives a flat dict of them."""
    result = function.result
    if not isinstance(result, Mapping):
        items = result if isinstance(result, (list, tuple)) else [] if result is None else [result]
        result = {f"output_{position}": item for position, item in enumerate(items)}
    if not all(isinstance(item, TensorSpec) for item in result.values()):
        raise ValueError(
            f"The signature {name!r} must return a tensor, or a flat list or dict of them, not {function.result}."
        )
    graph, keywords = Graph(), dict(zip(function.labels, specs_in(function.arguments)))
    inputs = {label: graph.add_input(spec.dtype, spec._shape) for label, spec in sorted(keywords.items())}
    outputs = graph.add(
        ops.call, [inputs[label] for label in keywords], {"body": function.graph, "name": name}, None
    ).outputs
    by_id: dict[int, Value] = dict(zip(map(id, specs_in(function.result)), outputs))
    graph.outputs = [by_id[id(result[key])] for key in sorted(result)]
    return ClosedFunction(graph, ((), keywords), {key: TensorSpec.from_spec(spec, key) for key, spec in result.items()})


def parameters_of(function: AnyFunction) -> Any:
    """The FunctionSpec's fields: the parameters, as `inspect.getfullargspec` lists them, and the `input_signature`."""
    if isinstance(function, LoadedFunction):
        every = list(function.__signature__.parameters.values())
    else:
        every = list(function._cache.parameters.signature.parameters.values())
        every = every[1:] if function._instance() and every[0].kind is not every[0].VAR_POSITIONAL else every

    def of_kind(*kinds: Any) -> list[inspect.Parameter]:
        return [parameter for parameter in every if parameter.kind in kinds]

    kind = inspect.Parameter
    positional, named = of_kind(kind.POSITIONAL_ONLY, kind.POSITIONAL_OR_KEYWORD), of_kind(kind.KEYWORD_ONLY)
    fields = {
        "args": [each.name for each in positional],
        "varargs": next((each.name for each in of_kind(kind.VAR_POSITIONAL)), None),
        "varkw": next((each.name for each in of_kind(kind.VAR_KEYWORD)), None),
        "defaults": tuple(_savable(each.default) for each in positional if each.default is not each.empty) or None,
        "kwonlyargs": [each.name for each in named],
        "kwonlydefaults": {each.name: _savable(each.default) for each in named if each.default is not each.empty}
        or None,
        "annotations": {},
    }
    described = structures.record_class("FullArgSpec", tuple(fields))(*fields.values())
    specs = None if function.input_signature is None else tuple(structures.plain(function.input_signature))
    return {"fullargspec": structures.encode(described), "input_signature": structures.encode(specs)}


def _savable(default: Any) -> Any:
    """No saved trace is for a default that cannot be saved. A note in its place matches none either."""
    try:
        structures.encode(structures.plain(default))
    except UnsupportedError as what:
        return f"<{what}>"
    return structures.plain(default)


def parts_of(concrete: ConcreteFunction) -> tuple[Graph, str, Sequence[str], list[str], list[np.ndarray]]:
    """For a format that knows only tensors: the graph, its name, its inputs' and outputs' names, and its captures."""
    keys = list(_keys(concrete._traced.result, ()))
    if len(keys) != concrete._traced.result_count:
        raise ValueError(
            f"The result of {concrete.name}() is not all tensors: a part may be text, or a list whose length "
            "depends on a tensor. Fix: return tensors on every path, and tf.stack such a list."
        )
    graph, paths = without_unwinding(concrete._graph), [key for key in keys if key is not None]
    if None in keys:
        graph = copy_graph(graph)
        flags = [value for key, value in zip(keys, graph.outputs) if key is None]
        graph.outputs = [value for key, value in zip(keys, graph.outputs) if key is not None]
        _require_present(graph, concrete._traced.result, flags)
    outputs = ["/".join(path) or f"output_{position}" for position, path in enumerate(paths)]
    captured = [np.asarray(tensor) for tensor in concrete.captured_inputs]
    return graph, concrete.name, concrete._labels, outputs, captured


def _keys(trace_type: TraceType, path: tuple[str, ...]) -> Iterator[tuple[str, ...] | None]:
    """The way to each tensor of a result, or None for a flag. Positions count only below a key or a field."""
    if isinstance(trace_type, trace_types.Leaf):
        yield path
    elif isinstance(trace_type, Joined) and trace_type.flag_if_present is not None:
        yield from (None, path)
    elif isinstance(trace_type, trace_types.Recomposed):
        yield from (path and (*path, str(position)) for position in range(trace_type.count))
    elif isinstance(trace_type, trace_types.Container):
        names = [str(key.value) for key in trace_type.keys] or getattr(trace_type.kind, "_fields", None)
        for position, item in enumerate(trace_type.items):
            yield from _keys(item, (*path, names[position]) if names else path and (*path, str(position)))
        for name, item in trace_type.attributes:
            yield from _keys(item, (*path, name))


def compile_now(concrete: ConcreteFunction) -> None:
    """Do what the first call on the CPU would have to wait for."""
    _ = concrete._traced.program.executable.on_cpu
