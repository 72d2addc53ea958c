"""The fast path into a trace: generated Python that checks the arguments, tests the guards and runs the graph.

An entry is written for one trace and one shape of call, its count of arguments and its keywords. So it binds no
parameters and builds no key.
"""

from __future__ import annotations

import collections
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final, NamedTuple

import numpy as np

from autograph.runtime import shapes
from autograph.runtime.arrays import aligned_copy
from autograph.runtime.devices import placement_active
from autograph.runtime.graph import Type
from autograph.tracing.function.arguments import Parameters
from autograph.tracing.function.source import Source, tuple_of
from autograph.tracing.function.trace_types import (
    ARRAY,
    TENSOR,
    Alias,
    Container,
    Identity,
    Literal,
    Recomposed,
    TraceType,
)
from autograph.tracing.function.traced import Traced, aliasing_matters
from autograph.tracing.function.values import is_plain, same_value, same_values
from autograph.tracing.places.place import attributes, slots
from autograph.tracing.tensor import EagerTensor
from autograph.tracing.tree import Bound

MISS: Final[Any] = object()
"""What an entry gives for a call that is not its own."""

Entry = Callable[[tuple[Any, ...], dict[str, Any]], Any]


class UnusualError(Exception):
    """The call is of a kind that is left to the general path."""


class _Given(NamedTuple):
    expression: str


def entry_for(
    traced: Traced, parameters: Parameters, count: int, keywords: Sequence[str], has_specs: bool
) -> Entry | None:
    """The entry for calls with `count` positional arguments and these keywords, if one can be written.

    With `has_specs` an array may be given for a tensor.
    """
    if traced.shared_state is not None:
        return None
    call_shape = (count, *keywords)
    if call_shape not in traced.entries:
        try:
            traced.entries[call_shape] = EntryWriter(traced, has_specs).write(parameters, count, keywords)
        except (UnusualError, TypeError):
            traced.entries[call_shape] = None
    return traced.entries[call_shape]


def _adopt(value: Any, wanted: Type) -> np.ndarray | None:
    """A copy of a NumPy argument, if it fits. The caller may change its own array later."""
    if type(value) is not np.ndarray and not isinstance(value, np.number):
        return None
    fits = value.dtype == wanted.dtype.dtype and not value.dtype.hasobject and shapes.covers(wanted.shape, value.shape)
    return aligned_copy(np.asarray(value)) if fits else None


def _ids(variables: list[str]) -> str:
    return f"{{{', '.join(f'id({each})' for each in variables)}}}"


class EntryWriter:
    """Generates the source of one entry."""

    def __init__(self, traced: Traced, has_specs: bool) -> None:
        self._traced, self._has_specs = traced, has_specs
        helpers = {"adopt": _adopt, "attributes": attributes, "same_value": same_value, "same_values": same_values}
        self._source = Source(MISS=MISS, EagerTensor=EagerTensor, **helpers)
        self._types = iter(traced.types)
        self._given: list[str] = []  # The arguments that are tensors or arrays.
        self._tuples: list[str] = []
        self._arrays: list[str] = []
        self._containers: list[str] = []
        self._positional: list[str] = []  # The arguments, if all the parameters are given them by position.

    def write(self, parameters: Parameters, count: int, keywords: Sequence[str]) -> Entry:
        traced, source, constant = self._traced, self._source, self._source.constant
        self._require(f"len(args) == {count}")
        self._require(f"[*kwargs] == {constant(list(keywords))}" if keywords else "not kwargs")
        args, kwargs = parameters.bind(
            [_Given(f"args[{position}]") for position in range(count)],
            {name: _Given(f"kwargs[{constant(name)}]") for name in keywords},
        )
        if parameters.function is not None and len(args) + len(kwargs) > count + len(keywords):
            positional, *by_keyword = parameters.defaults
            same = f"{constant(parameters.function)}.__defaults__ is {constant(positional)}"
            self._require(f"not {constant(parameters.is_outdated)}()" if by_keyword else same)
        for value, trace_type in zip([*args, *(kwargs[name] for name in sorted(kwargs))], traced.key[0]):
            variable = source.let(value.expression) if type(value) is _Given else constant(value)
            self._match(variable, trace_type)
            self._positional += [variable] if len(args) == count and not kwargs else []
        self._require_distinct(self._containers)
        source.add(f"found = {constant(traced.guards.test)}()")
        self._require("type(found) is tuple")
        if traced.compares_arguments:
            self._require_distinct(self._given + self._tuples)
        if alone := self._containers * traced.sees_aliases + (self._given + self._tuples) * traced.compares_arguments:
            self._require(f"{_ids(alone)}.isdisjoint(map(id, found))")
        if traced.keys and (self._containers or self._given):
            self._require(f"{constant(traced.keys)}.isdisjoint({_ids([*self._containers, *self._given])})")
        self._run()
        return source.compile("args, kwargs")

    def _run(self) -> None:
        """Run the graph, and return its result."""
        traced, source, constant = self._traced, self._source, self._source.constant
        extra = [f"found[{position}]" for position in range(traced.extra_inputs)]
        if traced.input_aliases is not None:
            self._match_aliases(traced.input_aliases, [*self._given, *extra])
        arrays = self._arrays + [f"{each}._array" for each in extra]
        executable = traced.program.executable
        run = constant(executable.run)
        if not (placement_active or executable.may_leave_cpu):
            run = f"({run} if {constant(placement_active)} else {constant(executable.on_cpu)})"
        outside = f"{tuple_of(self._containers)} + found[{traced.extra_inputs}:]"
        start = (
            f"{constant(traced.around)}({outside}, {run}, " if traced.run_guard or traced.pending_writes else f"{run}("
        )
        source.add(f"outputs = {start}{', '.join(arrays)})")
        adopted = [f"({x} if type({x}) is EagerTensor else EagerTensor({a}))" for x, a in zip(self._given, arrays)]
        tensors = self._outputs([*adopted, *extra])
        result = None if traced.writes else self._result(traced.result, iter(tensors))
        source.add(f"return {result or f'{constant(traced.finish)}({tuple_of(tensors)}, {outside})'}")

    def _require(self, condition: str) -> None:
        self._source.add(f"if not ({condition}): return MISS")

    def _match(self, variable: str, trace_type: TraceType) -> None:
        constant = self._source.constant
        match trace_type:
            case _ if trace_type in (TENSOR, ARRAY):
                self._match_tensor(variable, next(self._types), trace_type == ARRAY)
            case Literal(value=value) if is_plain(value):
                self._require(f"{variable} is {constant(value)} or same_value({variable}, {constant(value)})")
            case Identity():
                self._require(f"{variable} is {constant(trace_type.get)}() is not None")
            case Alias(position=position):
                self._require(f"{variable} is {self._containers[position]}")
            case Container():
                self._match_container(variable, trace_type)
            case Recomposed():
                self._require(f"type({variable}) is {constant(trace_type.kind)}")
                parts = self._source.let(f"{variable}._decompose()")
                self._require(f"{parts}[0] == {constant(trace_type.layout)} and len({parts}[1]) == {trace_type.count}")
                for position in range(trace_type.count):
                    self._match(self._source.let(f"{parts}[1][{position}]"), TENSOR)
            case _:
                raise UnusualError

    def _match_tensor(self, variable: str, wanted: Type, is_array: bool) -> None:
        array, source = f"a{len(self._arrays)}", self._source
        self._given.append(variable)
        self._arrays.append(array)
        conditions = [f"({array} := {variable}._array).dtype == {source.constant(wanted.dtype.dtype)}"]
        if shapes.is_static(wanted.shape):
            conditions.append(f"{array}.shape == {wanted.shape}")
        elif wanted.shape is not None:
            conditions.append(f"len(shape := {array}.shape) == {len(wanted.shape)}")
            conditions += [f"shape[{axis}] == {size}" for axis, size in enumerate(wanted.shape) if size is not None]
        adopted = f"({array} := adopt({variable}, {source.constant(wanted)})) is not None"
        given = f"{' and '.join(conditions)} if type({variable}) is EagerTensor else "
        self._require(adopted if is_array else given + (adopted if self._has_specs else "False"))

    def _match_aliases(self, input_aliases: Sequence[int], inputs: list[str]) -> None:
        for each, first in zip(inputs, input_aliases):
            if each != inputs[first]:
                self._require(f"{each} is {inputs[first]}")
        distinct = [inputs[at] for at in set(input_aliases) if aliasing_matters(self._traced.program.graph.inputs[at])]
        self._require_distinct(distinct)

    def _require_distinct(self, variables: list[str]) -> None:
        if len(variables) > 1:
            self._require(f"len({_ids(variables)}) == {len(variables)}")

    def _outputs(self, inputs: list[str]) -> list[str]:
        """The expression for each of the graph's outputs."""
        origins = self._traced.program.origins
        every = [*inputs, *(f"EagerTensor(outputs[{position}])" for position in range(len(origins)))]
        for origin, count in collections.Counter(origins).items():
            if count > 1:
                every[origin] = self._source.let(every[origin])
        return [every[origin] for origin in origins]

    def _match_container(self, variable: str, trace_type: Container) -> None:
        kind, source, constant = trace_type.kind, self._source, self._source.constant
        self._require(f"type({variable}) is {constant(kind)}")
        if issubclass(kind, (types.MethodType, Bound)):
            expressions = [f"{variable}.__func__", f"{variable}.__self__"]
        elif issubclass(kind, tuple) or kind is list:
            self._require(f"len({variable}) == {len(trace_type.items)}")
            expressions = [f"{variable}[{position}]" for position in range(len(trace_type.items))]
        elif kind in (dict, collections.OrderedDict):
            keys = [key.value for key in trace_type.keys]
            self._require(f"same_values({variable}, {constant([keys[position] for position in trace_type.order])})")
            expressions = [f"{variable}[{constant(key)}]" for key in keys]
        elif not trace_type.items and not hasattr(kind, "__len__") and not slots(kind):
            table, names = source.let(f"attributes({variable})"), [name for name, _ in trace_type.attributes]
            self._require(f"[*{table}] == {constant(names)}")
            expressions = [f"{table}[{constant(name)}]" for name in names]
        else:
            raise UnusualError
        if not issubclass(kind, (tuple, types.MethodType, Bound)):
            self._containers.append(variable)
        elif issubclass(kind, tuple):
            self._tuples.append(variable)
        for expression, (_, child) in zip(expressions, trace_type.children("")):
            self._match(source.let(expression), child)

    def _result(self, trace_type: TraceType, tensors: Iterator[str]) -> str | None:
        """The expression for a result that is made of tuples, lists and dicts."""
        if trace_type in (TENSOR, ARRAY):
            return next(tensors)
        if isinstance(trace_type, Literal):
            return self._source.constant(trace_type.value)
        if not isinstance(trace_type, Container) or trace_type.kind not in (tuple, list, dict):
            return None
        items = [expression for item in trace_type.items if (expression := self._result(item, tensors))]
        if len(items) < len(trace_type.items):
            return None
        if trace_type.kind is dict:
            pairs = (
                f"{self._source.constant(trace_type.keys[each].value)}: {items[each]}" for each in trace_type.order
            )
            return f"{{{', '.join(pairs)}}}"
        return tuple_of(items) if trace_type.kind is tuple else f"[{', '.join(items)}]"
