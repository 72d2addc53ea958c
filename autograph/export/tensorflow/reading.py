"""TensorFlow's functions as our graphs. Each is traced, by applying our own array functions in the place of its ops.

While that goes on, a handle is the Variable itself and a TensorList is a TensorArray, so neither reaches the graph.
"""

from __future__ import annotations

import heapq
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from autograph.export import protos, structures
from autograph.export.checks import DEEPEST, MOST_NODES, DamagedError, UnsupportedError, pick, require
from autograph.export.tensorflow import lists
from autograph.export.tensorflow.translations import TRANSLATIONS, constant
from autograph.runtime.errors import OpError
from autograph.runtime.graph import Graph
from autograph.tracing import arrays, context, regions, tree
from autograph.tracing.errors import StagingError
from autograph.tracing.gradients.custom import custom_gradient
from autograph.tracing.specs import TensorSpec
from autograph.tracing.staging.branches import branch, switch
from autograph.tracing.staging.loops import loop
from autograph.tracing.tensor import Tensor

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_REGIONS = {"If": "_if", "While": "_while", "Case": "_case"}
_STRUCTURAL = {*_CALLS, *_REGIONS, *(f"Stateless{op}" for op in _REGIONS), "IdentityN"}


class _Abort(StagingError):
    """Carries an error out of a branch, which would otherwise put it off until the run."""


class _Function(NamedTuple):
    """A function whose references have been checked."""

    proto: Any
    nodes: list[Any]  # Those that matter, each after all that it needs.
    size: int  # With calls inlined.
    depth: int


class Reader:
    """The functions of one MetaGraphDef. `variables` has its Variables, by their objects' numbers."""

    def __init__(self, meta: Any, variables: Mapping[int, Any], wanted: Iterable[str]) -> None:
        library = meta.graph_def.library
        self._objects, self._variables = meta.object_graph_def, variables
        self._top = {node.name: node for node in meta.graph_def.node}
        self._protos = {function.signature.name: function for function in library.function}
        self._gradients = {each.registered_op_type: each.gradient_func for each in library.registered_gradients}
        self._functions: dict[str, _Function] = {}
        self._budget = MOST_NODES
        self._prepare(wanted)
        used = {node.op for function in self._functions.values() for node in function.nodes}
        self._translations = TRANSLATIONS | lists.translations(used)

    def _prepare(self, names: Iterable[str]) -> None:
        missing: set[str] = set()
        for name in names:
            self._check(name, (), missing)
        if missing:
            self._functions.clear()
            raise UnsupportedError(f"The model uses TensorFlow ops that autograph lacks: {', '.join(sorted(missing))}.")

    def _check(self, name: str, callers: tuple[str, ...], missing: set[str]) -> _Function:
        require(name in self._protos, f"it lacks the function {name!r:.80}")
        require(name not in callers, f"its function {name!r:.80} calls itself")
        require(len(callers) < DEEPEST, f"its functions nest more than {DEEPEST} deep")
        if name not in self._functions:
            nodes = self._ordered(self._protos[name])
            missing |= {node.op for node in nodes} - TRANSLATIONS.keys() - lists.OPS - _STRUCTURAL
            callees = [self._check(callee, (*callers, name), missing) for node in nodes for callee in _callees(node)]
            size = len(nodes) + sum(each.size for each in callees)
            depth = 1 + max((each.depth for each in callees), default=0)
            require(size <= MOST_NODES and depth <= DEEPEST, f"its function {name!r:.80} is too large or too deep")
            self._functions[name] = _Function(self._protos[name], nodes, size, depth)
        return self._functions[name]

    def _ordered(self, function: Any) -> list[Any]:
        """The nodes that a function's results and effects need: in the file's order, as far as their edges allow."""
        positions = {node.name: position for position, node in enumerate(function.node_def)}
        parameters = {parameter.name for parameter in function.signature.input_arg}

        def producers(references: Iterable[str]) -> set[int]:
            names = {reference.lstrip("^").partition(":")[0] for reference in references} - parameters
            require(
                names <= positions.keys(), f"its function {function.signature.name!r:.80} uses a node that is not there"
            )
            return {positions[name] for name in names}

        needs: dict[int, set[int]] = {}
        pending = list(producers([*function.ret.values(), *function.control_ret.values()]))
        while pending:
            if (position := pending.pop()) not in needs:
                node = function.node_def[position]
                residuals = [name for name in self._residuals(node) if name.partition(":")[0] in positions]
                needs[position] = producers([*node.input, *residuals])
                pending += needs[position]
        users: dict[int, list[int]] = {position: [] for position in needs}
        for position, needed in needs.items():
            for other in needed:
                users[other].append(position)
        ready, order = sorted(position for position, needed in needs.items() if not needed), []
        while ready:
            order.append(position := heapq.heappop(ready))
            for user in users[position]:
                needs[user].remove(position)
                if not needs[user]:
                    heapq.heappush(ready, user)
        require(len(order) == len(needs), f"the nodes of its function {function.signature.name!r:.80} form a cycle")
        return [function.node_def[position] for position in order]

    def graph(self, name: str, specs: Sequence[TensorSpec], bound: Sequence[int]) -> Graph:
        """The graph of a function that takes tensors of these specs, and then the objects of these numbers."""
        trace = context.Trace()
        try:
            with context.running(trace):
                arguments = [regions.placeholder(spec.dtype, spec._shape) for spec in specs]
                results = self._call(name, [*arguments, *map(self._bound, bound)])
                require(all(isinstance(result, Tensor) for result in results), "a function gives what is not a tensor")
                regions.set_outputs(trace.graph, results)
        except _Abort as abort:
            raise abort.args[0] from abort.__cause__
        return trace.graph

    def _bound(self, number: int) -> Any:
        node = pick(self._objects.nodes, number, "object")
        if node.HasField("constant"):
            return constant(value=self._top[node.constant.operation].attr["value"].tensor)
        if not node.HasField("variable"):
            raise UnsupportedError("A function of the model uses an asset file or a resource, which autograph lacks.")
        return self._variables[number]

    def _call(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        function = self._functions[name]
        signature = function.proto.signature
        self._budget -= len(function.nodes) + 1  # Loops are traced more than once, which the sizes do not show.
        if self._budget < 0 or len(arguments) != len(signature.input_arg):
            raise _Abort(
                DamagedError(f"its function {name!r:.80} is too large, or is given the wrong number of arguments")
            )
        values: dict[str, Any] = {
            parameter.name: [argument] for parameter, argument in zip(signature.input_arg, arguments)
        }
        for node in function.nodes:
            try:
                operands = [_look_up(values, reference) for reference in node.input if not reference.startswith("^")]
                results = self._apply(node, operands, values)
            except (_Abort, OpError):  # An op that is sure to fail may be in a branch that is never taken.
                raise
            except (DamagedError, UnsupportedError) as error:
                raise _Abort(error) from None
            except Exception as error:
                raise _Abort(
                    UnsupportedError(f"The model's {node.op} node {node.name!r:.80} cannot be loaded: {error}")
                ) from error
            values[node.name] = results if isinstance(results, (list, dict)) else [] if results is None else [results]
        try:
            return [_look_up(values, function.proto.ret[result.name]) for result in signature.output_arg]
        except DamagedError as error:
            raise _Abort(error) from None

    def _apply(self, node: Any, operands: list[Any], values: dict[str, Any]) -> Any:
        if node.op in _CALLS:
            return self._call(node.attr["f"].func.name, operands)
        if node.op == "IdentityN":
            return self._identities(node, operands, values)
        if node.op in _STRUCTURAL:
            return getattr(self, _REGIONS[node.op.removeprefix("Stateless")])(node, operands)
        translation = self._translations[node.op]
        wanted = inspect.getfullargspec(translation).kwonlyargs
        return translation(*operands, **{name: _attribute(node.attr[name]) for name in wanted if name in node.attr})

    def _side(self, name: str, operands: Sequence[Any]) -> Callable[[], tuple[Any, ...]]:
        return lambda: tuple(self._call(name, operands))

    def _if(self, node: Any, operands: list[Any]) -> list[Any]:
        sides = [self._side(node.attr[side].func.name, operands[1:]) for side in ("then_branch", "else_branch")]
        return list(branch(_truth(operands[0]), *sides))

    def _case(self, node: Any, operands: list[Any]) -> list[Any]:
        sides = [self._side(function.name, operands[1:]) for function in node.attr["branches"].list.func]
        index = arrays.ensure_shape(operands[0], ())
        return list(switch(arrays.select(index < 0, len(sides) - 1, index), sides))

    def _while(self, node: Any, operands: list[Any]) -> list[Any]:
        """TensorFlow carries all that the body uses. What it never changes stays outside, so constants stay known."""
        test, body = (node.attr[name].func.name for name in ("cond", "body"))
        changing = [position for position, is_kept in enumerate(_kept(self._functions[body])) if not is_kept]

        def whole(state: Sequence[Any]) -> list[Any]:
            changed = dict(zip(changing, state))
            return [changed.get(position, operand) for position, operand in enumerate(operands)]

        def step(state: Sequence[Any]) -> tuple[Any, ...]:
            results = self._call(body, whole(state))
            return tuple(results[position] for position in changing)

        start = tuple(operands[position] for position in changing)
        return whole(loop(lambda state: _truth(*self._call(test, whole(state))), step, start))

    def _gradient_of(self, node: Any) -> str | None:
        if node.op != "IdentityN" or "_gradient_op_type" not in node.attr:
            return None
        return self._gradients.get(node.attr["_gradient_op_type"].s.decode(), "")

    def _residuals(self, node: Any) -> list[str]:
        """The tensors that a node's custom gradient takes from the function around it."""
        name = self._gradient_of(node)
        saved = self._objects.concrete_functions
        numbers = saved[name].bound_inputs if name and name in saved else ()
        return [pick(self._objects.nodes, number, "object").captured_tensor.name for number in numbers]

    def _identities(self, node: Any, operands: list[Any], values: dict[str, Any]) -> list[Any]:
        """A custom gradient is an IdentityN. If its function cannot be loaded, that matters only when it is needed."""
        name = self._gradient_of(node)
        if name is None:
            return operands

        def gradient(*upstreams: Tensor) -> list[Any]:
            if name not in self._objects.concrete_functions:
                raise NotImplementedError("The model was saved without the custom gradient that this needs.")
            saved, known = self._objects.concrete_functions[name], dict(self._functions)
            try:
                self._prepare([name])
            finally:
                self._functions |= known
            residuals = [
                _look_up(values, residual) if residual else self._bound(number)
                for residual, number in zip(self._residuals(node), saved.bound_inputs)
            ]
            results = iter(self._call(name, [*upstreams, *residuals]))
            return [
                None if spec is None else next(results)
                for spec in tree.leaves(structures.decode(saved.output_signature))
            ]

        return custom_gradient(lambda *tensors: (list(tensors), gradient))(*operands)


def _callees(node: Any) -> Iterator[str]:
    for value in node.attr.values():
        yield from (function.name for function in ([value.func] if value.HasField("func") else value.list.func))


def _look_up(values: Mapping[str, Any], reference: str) -> Any:
    """The value for `parameter`, `node:position` or `node:result:position`."""
    name, *rest = reference.split(":")
    results, position = values.get(name, []), int(rest[-1]) if rest and rest[-1].isdecimal() else 0
    if isinstance(results, dict) and len(rest) == 1:
        results = list(results.values())
    elif isinstance(results, dict):
        results = [results[rest[0]]] if len(rest) == 2 and rest[0] in results else []
    return pick(results, position, f"a result of {name!r:.80} at")


def _kept(body: _Function) -> list[bool]:
    """For each loop variable, whether the body returns it as it came."""
    copies = {node.name: node.input[0] for node in body.nodes if node.op == "Identity"}
    kept = []
    for parameter, result in zip(body.proto.signature.input_arg, body.proto.signature.output_arg, strict=True):
        name = body.proto.ret[result.name].partition(":")[0]
        while name in copies:
            name = copies[name].partition(":")[0]
        kept.append(name == parameter.name)
    return kept


def _truth(x: Tensor) -> Tensor:
    if x.dtype.is_bool and x._shape in ((), None):
        return arrays.ensure_shape(x, ())
    return x != 0 if x._shape == () else arrays.integers(arrays.size(x)) > 0


def _attribute(proto: Any) -> Any:
    kind = proto.WhichOneof("value")
    if kind == "list":
        return [item for _, items in proto.list.ListFields() for item in items]
    value = getattr(proto, kind)
    if kind == "s":
        return value.decode(errors="replace")
    return protos.dtype_of(value) if kind == "type" else protos.shape_of(value) if kind == "shape" else value
