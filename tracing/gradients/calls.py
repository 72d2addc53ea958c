"""Calling a compiled function eagerly while tapes are open.

The graph is split into a forward graph, which also gives the residuals, and a backward graph. Each is compiled once,
and is itself called under the tapes, which is all that higher orders need. An accumulator gets a graph that
computes tangents too.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NoReturn

from autograph.runtime import dtypes, ops
from autograph.runtime.executable import Executable
from autograph.runtime.graph import Graph, Value
from autograph.runtime.transforms import copy_graph
from autograph.tracing import arrays, context, regions
from autograph.tracing.context import recording
from autograph.tracing.dispatch import apply, value_of
from autograph.tracing.gradients.accumulation import Accumulation
from autograph.tracing.gradients.aliases import AliasAnalysis
from autograph.tracing.gradients.backward import Backward
from autograph.tracing.gradients.control import Carrier, is_table
from autograph.tracing.gradients.cotangents import Cotangent
from autograph.tracing.gradients.custom import captured_state_in
from autograph.tracing.gradients.errors import TapeError
from autograph.tracing.gradients.forward import push_forward
from autograph.tracing.gradients.lists import Lists
from autograph.tracing.gradients.recomputation import mark_whole
from autograph.tracing.gradients.recording import GraphRecording, Recording, open_recordings
from autograph.tracing.gradients.residuals import Residuals
from autograph.tracing.gradients.rules import registered
from autograph.tracing.gradients.steps import Inside, Key, Paths, Rule, Step, Stored, is_inexact, key_of, owner_of
from autograph.tracing.gradients.surgery import prepare
from autograph.tracing.tensor import EagerTensor, Tensor


def call_under_tapes(graph: Graph, inputs: Sequence[Tensor], cache: dict[Any, Any]) -> list[Tensor]:
    """Run a graph that has no captures, and tell the open tapes. `cache` is for this graph's compiled variants."""
    if (key := (Program, context.state.recomputes)) not in cache:
        if context.state.recomputes:
            mark_whole(graph := copy_graph(graph))
        cache[key] = Program(graph, keeps_identity=True)
    return cache[key].call(inputs)


class Program:
    """A graph that can be called under tapes. With `keeps_identity`, a tensor that it hands on is the same object."""

    def __init__(self, graph: Graph, keeps_identity: bool = False) -> None:
        self.graph, self.keeps_identity = graph, keeps_identity
        reads = (node.attrs["cell"] for node in graph.walk() if node.op is ops.read_variable)
        self.variables = [Stored(cell) for cell in dict.fromkeys(reads)]
        self.has_effects = any(node.op.has_effects and node.op is not ops.check for node in graph.walk())
        self._splits: dict[Any, Split | Exception] = {}
        self._duals: dict[Any, tuple[Program, list[int]]] = {}

    @functools.cached_property
    def executable(self) -> Executable:
        return Executable(self.graph)

    def call(self, inputs: Sequence[Tensor], orders: int | None = None) -> list[Tensor]:
        """`orders` is how many times the results may come to be differentiated."""
        if context.is_tracing():  # A pullback that was made eagerly is being traced.
            return apply(ops.call, *inputs, body=self.graph)
        operands, tapes = [*inputs, *self.variables], open_recordings()
        for tape in tapes:
            for variable in self.variables:
                tape.access(variable._cell)
        keys = [key_of(operand) for operand in operands]
        watching = [tape for tape in tapes if not tape.watched.keys().isdisjoint(keys)]
        tapes = [tape for tape in watching if tape.orders]
        accumulations = [tape for tape in watching if isinstance(tape, Accumulation)]
        persistent, given_orders = any(tape.persistent for tape in tapes), orders
        if orders is None:
            # A call with effects cannot be made again for more residuals, so it saves for one more order at once.
            orders = sum(tape.orders for tape in tapes) + (persistent and self.has_effects)
        # The residuals of a tape inside an accumulator need tangents too, so the call is split for that tape first.
        if accumulations and orders <= sum(tape.orders for tape in tapes if tape in accumulations[-1].outer()):
            return self._call_with_tangents(accumulations[-1], inputs, given_orders)
        split = self._split(tuple(any(key in tape.watched for tape in tapes) for key in keys)) if orders else None
        if isinstance(split, Split):
            before = [captured.now() for captured in split.captured]
            outputs = split.forward.call(inputs, orders - 1)
            results: list[Tensor] = [EagerTensor(output._array) for output in outputs[: len(self.graph.outputs)]]
            for accumulation in accumulations:
                for result, tangent in zip(results, accumulation.of(outputs)):
                    accumulation.give(result, tangent)
            rule: Any = functools.partial(split.pull_back, [*inputs, *outputs], before)
        else:
            if accumulations:  # No tape could be served.
                with context.changed(tapes=tuple(tape for tape in context.state.tapes if tape not in tapes)):
                    results = self.call(inputs)
            else:
                results = [EagerTensor(array) for array in self.executable.run(*[x._array for x in inputs])]
            if split is not None:
                rule = functools.partial(_fail, split)
            elif persistent:
                rule = functools.partial(self._call_again, [variable._cell.held() for variable in self.variables])
            else:
                return results
        inside = split.inside if isinstance(split, Split) else None
        for tape in tapes:
            tape.add(Step(ops.call, operands, {}, results, Rule(rule), inside=inside))
        if not isinstance(split, Split):
            return results
        named = [*inputs, *results]
        for (earlier, later), are_same in zip(split.aliases, outputs[len(results) :]):
            named[later] = named[earlier] if are_same else named[later]
        return named[len(inputs) :]

    def _call_with_tangents(self, log: Accumulation, inputs: Sequence[Tensor], orders: int | None) -> list[Tensor]:
        """Call a graph that also takes the operands' tangents and gives the results', under the other tapes."""
        tangents = log.of([*inputs, *self.variables])
        key = tuple(tangent is not None for tangent in tangents), len(registered)
        if key not in self._duals:
            try:
                self._duals[key] = _dual(self, key[0])
            except TapeError as error:  # It is too late to fall back.
                raise NotImplementedError(*error.args) from None
        (dual, connected), spy = self._duals[key], log.spy()
        if any(tape.orders for tape in log.outer()):  # Such a tape may watch the tangents alone.
            orders = None
        with context.changed(tapes=tuple(spy if tape is log else tape for tape in context.state.tapes)):
            outputs = dual.call([*inputs, *(tangent for tangent in tangents if tangent is not None)], orders)
        log.hidden |= spy.hidden
        results = outputs[: len(self.graph.outputs)]
        for position, tangent in zip(connected, outputs[len(results) :]):
            if key_of(results[position]) not in log.watched:  # It may be an operand, handed on.
                log.give(results[position], tangent)
        return results

    def _split(self, watched: tuple[bool, ...]) -> Split | Exception:
        key = watched, len(registered)
        if key not in self._splits:
            try:
                self._splits[key] = Split(self, watched)
            except Exception as error:  # The call must still work, for nobody may ever ask for this gradient.
                self._splits[key] = error
        return self._splits[key]

    def _call_again(self, values: list[Any], step: Step, *upstreams: Tensor | None) -> list[Cotangent | None]:
        """A persistent tape that differentiates its own gradients needs residuals that the call did not save."""
        if self.has_effects or any(now._cell.held() is not then for now, then in zip(self.variables, values)):
            raise NotImplementedError(
                "A gradient of this order needs a tf.function to be called again, but it has effects or its Variables "
                "have changed.\nFix: nest one tape for each order, or move the tapes inside a tf.function."
            )
        tape = Recording(watches_variables=False)
        for operand, wanted in zip(step.inputs, step.wanted):
            if wanted:
                tape.watch(operand)
        with context.changed(tapes=(*context.state.tapes, tape)):
            results = self.call(step.inputs[: len(self.graph.inputs)])
        backward = Backward(tape.watched)
        for result, upstream in zip(results, upstreams):
            backward.add(key_of(result), result, upstream)
        backward.run(tape.steps)
        # The same tensor may have been passed twice. Its gradient counts once.
        return [backward.cotangents.pop(key_of(operand), None) for operand in step.inputs]


def _dual(program: Program, has_tangent: Sequence[bool]) -> tuple[Program, list[int]]:
    """A program with tangents after its inputs and after its results, and the positions of the results that get one."""
    trace = context.Trace()
    graph = trace.graph = copy_graph(program.graph)
    prepare(graph)
    operands = [*map(owner_of, graph.inputs), *program.variables]
    sources, tape = list(itertools.compress(operands, has_tangent)), GraphRecording(watches_variables=False)
    for x in sources:
        tape.watch(x)
    tape.read(graph)
    with context.running(trace):
        seeds: dict[Key, Tensor] = {key_of(x): regions.placeholder(x.dtype, x._shape) for x in sources}
        found = push_forward(tape.steps, seeds, [owner_of(value) for value in graph.outputs])
        graph.outputs += [value_of(tangent) for tangent in found if tangent is not None]
    return Program(graph, program.keeps_identity), [at for at, tangent in enumerate(found) if tangent is not None]


def _fail(error: Exception, step: Step, *upstreams: Tensor | None) -> NoReturn:
    if isinstance(error, TapeError):  # It is too late to fall back.
        raise NotImplementedError(*error.args)
    raise error


class _CallResiduals(Residuals):
    """A function saves a value as one more result, which the backward graph takes as one more argument."""

    def __init__(self, forward: Graph, costly: frozenset[Value]) -> None:
        super().__init__(forward, costly)
        self.positions: list[int] = []  # Among the forward graph's inputs and then its outputs.

    def is_given(self, value: Value) -> bool:
        return value.producer is None

    def save(self, value: Value) -> Tensor:
        if value.producer is not None and value not in self.forward.outputs:
            self.forward.outputs.append(value)
        self.positions.append((self.forward.inputs + self.forward.outputs).index(value))
        return regions.placeholder(value.dtype, value.shape)


def _output_aliases(graph: Graph) -> list[tuple[int, int]]:
    """The pairs, among inputs and then outputs, that are one tensor in some runs. Each adds an output that says so."""
    aliases, values, pairs = AliasAnalysis(), [*graph.inputs, *graph.outputs], []
    for later in range(len(graph.inputs), len(values)):
        others = set(aliases.may_alias(values[later])) if is_inexact(values[later]) else set()
        pairs += [(earlier, later) for earlier in range(later) if values[earlier] in others]
    graph.outputs += [value_of(aliases.same(values[earlier], values[later])) for earlier, later in pairs]
    return pairs


class Split:
    """A program in two halves, for one choice of the operands that are watched."""

    def __init__(self, program: Program, watched: Sequence[bool]) -> None:
        trace = context.Trace()
        forward = trace.graph = copy_graph(program.graph)
        prepare(forward)
        self._operands: list[Key] = [*forward.inputs, *[variable._cell for variable in program.variables]]
        self._results = list(forward.outputs)
        with context.running(trace):
            self.aliases = _output_aliases(forward) if program.keeps_identity else []
        sources = [key for key, chosen in zip(self._operands, watched) if chosen]
        tape = GraphRecording(watches_variables=False)
        for key in sources:
            tape.watch(owner_of(key))
        tape.read(forward)
        self._paths = Paths(tape.steps)
        relevant = self._paths.after(sources) & self._paths.before(self._results)
        self.captured = [captured for _, captured in captured_state_in(tape.steps, relevant)]
        self._connected = [position for position, value in enumerate(self._results) if value in relevant]
        reads = frozenset(node.output for node in forward.nodes if node.op is ops.read_variable)
        # A backward graph is given the stacks that its forward graph has filled.
        stacks = [] if program.keeps_identity else [value for value in forward.inputs if value.shape]
        lists = Lists(tape.steps, stacks).partly_used(self._results)
        self.inside = Inside(self._paths, self._results, lists)
        backward, graph = Backward(relevant, lists=lists, costly=reads), Graph(parent=forward)
        with context.running(trace):
            with recording(graph):
                # One backward graph serves whichever results have gradients. Those that have none are not live.
                for position in self._connected:
                    result = self._results[position]
                    carrier = Carrier(result, flagged=len(self._connected) > 1, with_uses=result in lists)
                    backward.add(carrier.key, carrier.primal, carrier.unpack(iter(carrier.placeholders())))
                backward.run(tape.steps)
                found = [(key, backward.cotangents[key]) for key in sources if key in backward.cotangents]
                self._carriers = [
                    Carrier(key, each.live is not True, is_table(key) and each.is_rows, key in lists)
                    for key, each in found
                ]
                packed = [carrier.pack(each) for carrier, (_, each) in zip(self._carriers, found)]
                regions.set_outputs(graph, [tensor for tensors in packed for tensor in tensors])
            residuals = _CallResiduals(forward, reads)
            residuals.detach(graph)
        graph.parent = None
        self.forward, self._backward, self._saved = Program(forward), graph, residuals.positions
        self._specialised: dict[tuple[int, ...], Program] = {}

    def pull_back(
        self, tensors: list[Tensor], before: list[Any], step: Step, *upstreams: Tensor | None
    ) -> list[Cotangent | None]:
        given = {position: upstream for position in self._connected if (upstream := upstreams[position]) is not None}
        if not given:
            return []
        for captured, values in zip(self.captured, before):
            captured.check([*step.inputs, *step.outputs], values)
        present = tuple(given)
        if present not in self._specialised:
            self._specialised[present] = Program(self._for_results(present))
        results = [step.outputs[position] for position in self._connected if position not in given]
        saved = [tensors[position] for position in self._saved]
        uses = [
            arrays.broadcast_like(arrays.cast(1, x.dtype), x) if (use := step.upstream_uses[position]) is None else use
            for position, x in given.items()
            if self._results[position] in self.inside.lists
        ]
        outputs = iter(self._specialised[present].call([*given.values(), *results, *uses, *saved]))
        found = {carrier.key: carrier.unpack(outputs) for carrier in self._carriers}
        reached = self._paths.before(self._results[position] for position in present)
        return [found.get(key) if key in reached else None for key in self._operands]

    def _for_results(self, present: tuple[int, ...]) -> Graph:
        """The backward graph with its flags fixed. It takes gradients, the other results, uses, and residuals."""
        trace = context.Trace()
        with context.running(trace):
            order = [*present, *[position for position in self._connected if position not in present]]
            taken = {position: regions.placeholder(*self._results[position].type) for position in order}
            arguments: list[Tensor] = []
            for position in self._connected:
                x = taken[position]
                arguments.append(x if position in present else arrays.ensure_shape(arrays.zeros_like(x), x._shape))
                if self._results[position] in self.inside.lists:
                    arguments.append(regions.placeholder(x.dtype, x._shape) if position in present else arguments[-1])
                arguments += [arrays.cast(position in present, dtypes.bool)] * (len(self._connected) > 1)
            arguments += [regions.placeholder(*value.type) for value in self._backward.inputs[len(arguments) :]]
            regions.set_outputs(trace.graph, apply(ops.call, *arguments, body=self._backward))
        return trace.graph
