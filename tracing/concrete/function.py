"""The ConcreteFunction. It checks its arguments against its specs, and runs its graph."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import keyword
import operator
import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from autograph.runtime import shapes
from autograph.runtime.graph import Graph, Type
from autograph.tracing import tracebacks, tree
from autograph.tracing.concrete.operations import FuncGraph, Names, identifier, view_of
from autograph.tracing.concrete.picture import Picture, draw
from autograph.tracing.concrete.state import PythonState
from autograph.tracing.context import state
from autograph.tracing.function.arguments import Arguments, Parameters, conform, difference, misfit, tensor_labels
from autograph.tracing.function.cache import Cache, Match
from autograph.tracing.function.entry import MISS, Entry, entry_for
from autograph.tracing.function.guards import Guards
from autograph.tracing.function.program import Program
from autograph.tracing.function.trace_types import Leaves
from autograph.tracing.function.traced import Traced, input_aliases_of
from autograph.tracing.gradients.aliases import differentiated_inputs
from autograph.tracing.specs import TensorSpec
from autograph.tracing.tensor import Tensor
from autograph.tracing.variable import Variable


class ConcreteFunction:
    """A function for one signature. The Python state that it only reads stays as it was when it was traced.

    It can be made from a graph and two nests of TensorSpecs alone. The graph's inputs are the specs of the arguments,
    by position and then by sorted keyword, and then `captured_inputs`. Its outputs are the specs of the result.
    """

    def __init__(
        self,
        graph: Graph,
        structured_input_signature: tuple[Sequence[Any], Mapping[str, Any]],
        structured_outputs: Any,
        name: str = "function",
        captured_inputs: Sequence[Tensor] = (),
    ) -> None:
        args, kwargs = structured_input_signature
        labels = [getattr(spec, "name", None) or f"args_{position}" for position, spec in enumerate(args)]
        unbound = Signature(name, labels, args, kwargs, {})
        given = Arguments(unbound, args, kwargs, abstract=True)
        result = Arguments(Parameters(name, inspect.Signature()), [structured_outputs], {}, abstract=True)
        described = [*given.types, *(Type(each.dtype, each._shape) for each in captured_inputs)], result.types
        for role, kinds, values in zip(("inputs", "outputs"), described, (graph.inputs, graph.outputs)):
            fits = (
                dtype is value.dtype and shapes.compatible(shape, value.shape)
                for (dtype, shape), value in zip(kinds, values)
            )
            if len(kinds) != len(values) or not all(fits):
                raise ValueError(f"The signature of {name}() does not describe the {role} of its graph.")
        found = tuple(captured_inputs)
        program, trace_type = Program(graph, name), result.trace_types[0]
        traced = Traced(
            given.key, given.labels, given.types, program, trace_type, len(result.types), Guards(tuple), len(found)
        )
        self._adopt(traced, found, [spec.name for spec in given.tensors])

    def _adopt(
        self,
        traced: Traced,
        found: Sequence[Any],
        names: Sequence[str | None],
        source: Parameters | None = None,
        instance: tuple[Any, ...] = (),
    ) -> None:
        """Serve the calls of a trace, with what its guards have found for good."""
        frozen, self._sources = tuple(found), differentiated_inputs(traced.program.graph)
        input_aliases = tuple(range(len(traced.program.graph.inputs))) if self._sources else None
        self._traced = dataclasses.replace(
            traced,
            guards=Guards(lambda: frozen),
            writes=(),
            sees_aliases=False,
            orders=None,
            input_aliases=input_aliases,
            entries={},
        )
        self._found, self._given_names, self._instance = frozen, list(names), instance
        self._graph = traced.program.graph
        self._entry: Entry | None = None
        self._state: PythonState | None = None
        self._variables = [cell.owner() for cell in self._graph.cells()]
        labels = tensor_labels(traced.labels, traced.key[0])
        self._labels = [name or identifier(label) for name, label in zip(names, labels)]
        stand_ins = [TensorSpec(shape, dtype, label) for (dtype, shape), label in zip(traced.types, self._labels)]
        leaves, (trace_types, keywords) = Leaves(stand_ins), traced.key
        values = [trace_type.unflatten(leaves) for trace_type in trace_types]
        self._containers, count = leaves.made, len(values) - len(keywords)
        declared = source.signature.parameters.items() if source else ()
        defaults = {label: each.default for label, each in declared if each.default is not each.empty}
        for label, trace_type, value in zip(traced.labels, trace_types, values):
            if not tensor_labels([label], [trace_type]):
                defaults[label] = value
        self._signature = Signature(
            traced.program.name,
            traced.labels[:count],
            values[:count],
            dict(zip(keywords, values[count:])),
            defaults,
            source.sinks if source else (),
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the graph. An argument that the specs rule out is a TypeError."""
        args = self._instance + args
        is_plain_call = state.graph is None and not state.tapes
        moving = self._state if self._state is not None and self._state.can_change and self._state.moves_on() else None
        entry = moving.call_quickly if moving else self._entry
        if is_plain_call and entry is not None and (result := entry(args, kwargs)) is not MISS:
            return result
        try:
            arguments = self._arguments(args, kwargs)
            if self._state is not None and self._assigns_to_one_of(args, kwargs):
                return self._state.call(*self._signature.conform(args, kwargs, by_reference=True))
            if moving:
                return moving.call(arguments.args, arguments.kwargs)
            result = self._traced.call(arguments, self._found)
        except Exception as error:
            tracebacks.clean(error)
            raise
        if is_plain_call:
            self._entry = entry_for(self._traced, self._signature, len(args), tuple(kwargs), has_specs=True)
        return result

    def _assigns_to_one_of(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Whether a Variable that is given for a spec may have changed by the time that the function reads it."""
        cells = {leaf._cell for leaf in tree.leaves([args, kwargs]) if isinstance(leaf, Variable)}
        cells -= {getattr(part.get(), "_cell", None) for part in self._traced.identities()}
        return bool(cells) and not cells.isdisjoint(self._graph.cells(written=True))

    def _arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
        traced, name = self._traced, self.name
        trace_types = traced.key[0]
        whole = {id(part.unflatten(Leaves(()))) for part in traced.identities()}
        arguments = Arguments(self._signature, *self._signature.conform(args, kwargs), whole=whole)
        if found := difference(trace_types, arguments):
            raise TypeError(f"Argument {found[0]} of {name}() must be {found[1]}, as it was traced, but is {found[2]}.")
        for label, wanted, given in zip(
            tensor_labels(arguments.labels, arguments.trace_types), traced.types, arguments.types
        ):
            if wanted.dtype is not given.dtype or not shapes.covers(wanted.shape, given.shape):
                raise misfit(label, name, TensorSpec(wanted.shape, wanted.dtype), TensorSpec(given.shape, given.dtype))
        if self._sources:
            input_aliases = input_aliases_of([*arguments.tensors, *self.captured_inputs], arguments)
            if any(input_aliases.count(input_aliases[position]) > 1 for position in self._sources):
                raise ValueError(
                    f"{name}() takes the gradient of a tensor that it is given under two names, but was traced for two "
                    "tensors.\nFix: copy one with tf.identity, or call the decorated function."
                )
        return arguments

    @property
    def name(self) -> str:
        """The name of the function."""
        return self._traced.program.name

    @functools.cached_property
    def graph(self) -> FuncGraph:
        """The graph that was traced, before any optimisation."""
        return view_of(self._graph, self.name, self._labels, self._graph.outputs[: self._traced.result_count])

    @property
    def inputs(self) -> list[Tensor]:
        """The graph's tensors for the arguments, and then those for `captured_inputs`."""
        return list(self.graph.inputs)

    @property
    def outputs(self) -> list[Tensor]:
        """The graph's tensors for the result, in the order of `tf.nest.flatten`."""
        return list(self.graph.outputs)

    @property
    def captured_inputs(self) -> list[Tensor]:
        """The tensors from outside the function that the graph uses."""
        return list(self._found[: self._traced.extra_inputs])

    @property
    def variables(self) -> tuple[Any, ...]:
        """The Variables that the graph reads or writes."""
        return tuple(variable for variable in self._variables if variable is not None)

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        """Those of `variables` that are trainable."""
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def structured_input_signature(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and the keyword arguments, with a TensorSpec for each tensor."""
        return self._signature.args[len(self._instance) :], dict(self._signature.kwargs)

    @property
    def structured_outputs(self) -> Any:
        """The result, with the graph's tensors in it."""
        return self._result(self.outputs)

    @property
    def function_type(self) -> inspect.Signature:
        """The parameters and the result, annotated with their specs."""
        result = self._result([TensorSpec.from_tensor(each) for each in self.outputs])
        return self._signature.for_inspection(len(self._instance), result)

    def _result(self, tensors: Sequence[Any]) -> Any:
        return self._traced.result.unflatten(Leaves(tensors, self._outside))

    @property
    def _outside(self) -> tuple[Any, ...]:
        return *self._containers, *self._found[self._traced.extra_inputs :]

    def host_calls(self) -> list[Any]:
        """The ops that the machine code leaves to Python, each with its `name` and its `location` in the source."""
        return self._traced.program.executable.host_calls()

    def compiler_ir(self, stage: str = "optimized") -> str:
        """The function as text at one stage of the compiler: "graph", "optimized", "loops", "llvm", "asm" or "cuda"."""
        return self._traced.program.executable.text(stage)

    def to_dot(self, optimized: bool = False) -> Picture:
        """The graph as Graphviz DOT, with loops and branches as nested boxes. A notebook shows it as SVG."""
        graph = self._traced.program.executable.optimized if optimized else self._graph
        return draw(graph, self.name, self._labels)

    def _repr_svg_(self) -> str | None:
        return self.to_dot()._repr_svg_()

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        """The parameters, the result and what is captured: on lines of their own, or with `verbose=False` on one."""
        signature = self.function_type
        if not verbose:
            return f"{self.name}{signature}"
        parameters = [f"{name} ({each.kind.name}): {each.annotation!r}" for name, each in signature.parameters.items()]
        captures = [repr(TensorSpec.from_tensor(each)) for each in self.captured_inputs]
        captures += [
            f"Variable(shape={each.shape}, dtype={each.dtype!r}, name={each.name!r})" for each in self.variables
        ]
        sections = {
            "Input Parameters": parameters,
            "Output Type": [repr(signature.return_annotation)],
            "Captures": captures,
        }
        return "\n".join("\n  ".join([f"{title}:", *(lines or ["None"])]) for title, lines in sections.items())

    def __str__(self) -> str:
        return f"ConcreteFunction {self.pretty_printed_signature()}"

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.pretty_printed_signature(verbose=False)}>"


def from_trace(match: Match, cache: Cache, instance: tuple[Any, ...]) -> ConcreteFunction:
    """The ConcreteFunction for a trace of a polymorphic function."""
    traced, arguments, found = match
    names = [each.name if isinstance(each, TensorSpec) else None for each in cache.described(arguments).tensors]
    last = traced.concrete()
    if (
        last
        and last._given_names == names
        and all(map(operator.is_, (*last._found, *last._instance), (*found, *instance)))
    ):
        return last
    made = ConcreteFunction.__new__(ConcreteFunction)
    made._adopt(traced, found, names, cache.parameters, instance)
    made._state = PythonState(cache, match)
    if made._state.can_change:  # This is how a caller's trace gets to the state.
        vars(made)["__wrapped__"] = functools.partial(cache.tracer.function, *instance)
    traced.concrete = weakref.ref(made)
    return made


def from_cache(cache: Cache, instance: tuple[Any, ...]) -> Iterator[ConcreteFunction]:
    """A ConcreteFunction for each trace whose guards hold now."""
    for traced in list(cache.traces):
        if not traced.needs_aliased_inputs and type(found := traced.guards.test()) is tuple:
            made = ConcreteFunction.__new__(ConcreteFunction)
            made._adopt(traced, found, [None] * len(traced.types), cache.parameters, instance)
            yield made


class Signature(Parameters):
    """The arguments that a graph was traced for. Those without a tensor in them may be left out of a call."""

    def __init__(
        self,
        name: str,
        labels: Sequence[str],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        defaults: Mapping[str, Any],
        sinks: Collection[str] = (),
    ) -> None:
        super().__init__(name, inspect.Signature(), sinks)
        self.positional, self.args, self.kwargs, self._defaults = list(labels), tuple(args), dict(kwargs), defaults
        self._expected = {**dict(zip(labels, args)), **kwargs}
        named = {spec.name: label for label, spec in self._expected.items() if isinstance(spec, TensorSpec)}
        self._spellings: dict[str | None, str] = {**named, **{label: label for label in self._expected}}

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments as they were given to the trace. A spec's name may be used as its keyword."""
        by_position = self.positional or list(self.kwargs)
        if len(args) > len(by_position):
            raise TypeError(f"{self.name}() takes {len(by_position)} positional arguments, but was given {len(args)}.")
        given = dict(zip(by_position, args))
        for spelling, value in kwargs.items():
            if spelling not in self._spellings:
                raise TypeError(f"{self.name}() has no argument `{spelling}`. It has: {', '.join(self._expected)}.")
            if self._spellings[spelling] in given:
                raise TypeError(f"{self.name}() was given two values for `{spelling}`.")
            given[self._spellings[spelling]] = value
        given = {**self._defaults, **given}
        for label in (label for label in self._expected if label not in given):
            raise TypeError(f"{self.name}() needs the argument `{label}`, which must fit {self._expected[label]}.")
        return tuple(given[label] for label in self.positional), {label: given[label] for label in self.kwargs}

    def conform(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], by_reference: bool = False
    ) -> tuple[list[Any], dict[str, Any]]:
        """The arguments, bound, with tensors that fit wherever there are specs."""
        args, kwargs = self.bind(args, kwargs)
        fitted = [
            conform(value, spec, label, self.name, by_reference)
            for value, spec, label in zip(args, self.args, self.positional)
        ]
        return fitted, {
            label: conform(kwargs[label], spec, label, self.name, by_reference) for label, spec in self.kwargs.items()
        }

    def for_inspection(self, first: int, result: Any) -> inspect.Signature:
        """The parameters from `first` on, each annotated with its spec or its fixed value."""
        names, parameters = Names(), []
        for label, expected in list(self._expected.items())[first:]:
            name = label if label.isidentifier() and not keyword.iskeyword(label) else f"_{identifier(label)}"
            kind = inspect.Parameter.KEYWORD_ONLY if label in self.kwargs else inspect.Parameter.POSITIONAL_OR_KEYWORD
            parameters.append(
                inspect.Parameter(name if name == label else names.unique(name), kind, annotation=expected)
            )
        return inspect.Signature(parameters, return_annotation=result)
