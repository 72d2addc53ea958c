"""The fast paths into a trace of a `jit` function. Both leave the testing of arrays and numbers to a direct call.

An *entry* is generated Python, as for `tf.function`. A *front* has no Python at all, and serves the commonest calls:
those that pass arrays and numbers by position, and get those back.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy._core._ufunc_config import _extobj_contextvar as error_state  # type: ignore[attr-defined]

from autograph.runtime.conventions import Convention, Lookup, Parameter, Probe
from autograph.runtime.devices import placement_active
from autograph.tracing.context import state
from autograph.tracing.function.entry import EntryWriter, UnusualError
from autograph.tracing.function.source import tuple_of
from autograph.tracing.function.switches import switch
from autograph.tracing.function.trace_types import NUMBER, TENSOR, Container, Literal, Recomposed, TraceType
from autograph.tracing.jit import probes
from autograph.tracing.jit.layouts import outline_of_whole
from autograph.tracing.jit.roots import Bound, Overlap, Root, bind
from autograph.tracing.jit.tracer import JitTraced
from autograph.tracing.jit.values import ArrayArgument, ArrayResult, CallersArray, NewMemory, NumberArgument, ScalarType
from autograph.tracing.ndarrays.joining import CallersArrays
from autograph.tracing.random_generators import GivenGenerator
from autograph.tracing.staging.failures import staged_in

_PYTHONS_OWN = {"b": bool, "i": int, "f": float, "c": complex}


def is_arithmetic_quiet() -> bool:
    """Whether `np.errstate` lets an overflow or a division by zero pass."""
    return {"ignore", "warn"}.issuperset(np.geterr().values())


class JitEntryWriter(EntryWriter):
    """Generates one entry, after a call that the trace has served."""

    _traced: JitTraced

    def __init__(self, traced: JitTraced) -> None:
        super().__init__(traced, has_specs=False)
        limits = (each.kind for each in staged_in(traced.program.graph.nodes) if each.is_unforeseen)
        # The errors after which Python may take a call over.
        self._retried: Any = (OverflowError, *limits) if traced.changes_nothing else ()
        self._inputs: list[tuple[str, Parameter]] = []  # The expression for each input of the graph.
        self._callers: list[str] = []  # The arrays among the arguments.
        self._arrays_by_position: dict[int, str] = {}  # With those that Python's state holds.
        self._kinds: list[type] = []  # Of the outputs.

    def _match(self, variable: str, trace_type: TraceType) -> None:
        if isinstance(trace_type, (NumberArgument, ScalarType)):
            dtype = next(self._types).dtype.dtype
            kind = dtype.type if isinstance(trace_type, ScalarType) else _PYTHONS_OWN[dtype.kind]
            self._pass(variable, Parameter(kind, dtype, bits=getattr(trace_type, "bits", 0)))
        elif isinstance(trace_type, ArrayArgument):
            self._callers.append(variable)
            self._containers.append(variable)
        elif isinstance(trace_type, Recomposed) and issubclass(trace_type.kind, GivenGenerator):
            self._require(f"type({variable}) is {self._source.constant(trace_type.layout)}")
            self._pass(f"id({variable})", Parameter(int, next(self._types).dtype.dtype))
        elif trace_type == TENSOR:
            raise UnusualError
        else:
            super()._match(variable, trace_type)

    def _require_distinct(self, variables: list[str]) -> None:
        super()._require_distinct([each for each in variables if each not in self._callers])

    def _pass(self, expression: str, parameter: Parameter) -> None:
        self._inputs.append((expression, parameter._replace(input=len(self._inputs))))

    def _run(self) -> None:
        traced, source, constant = self._traced, self._source, self._source.constant
        if (by_convention := traced.program.executable.by_convention) is None or traced.shared_state:
            raise UnusualError
        if traced.run_guard and traced.run_guard.resets:  # It would make them before the arguments were tested.
            raise UnusualError
        is_quiet = (
            f"{constant(error_state.get)}() is {constant(error_state.get())} or {constant(is_arithmetic_quiet)}()"
        )
        self._require(f"not {constant(placement_active)} and ({is_quiet})")
        for position, value in enumerate(traced.program.graph.inputs[len(self._inputs) :][: traced.extra_inputs]):
            self._pass(f"found[{position}]._array", Parameter(object, value.dtype.dtype))
        arrays = dict(enumerate(self._callers))
        arrays |= {position: f"found[{at}]" for at, position in enumerate(traced.hidden, -len(traced.hidden))}
        for first, second in traced.same:
            self._require(f"{arrays[first]} is {arrays.pop(second)}")
        if all(_is_whole(root, 1) or _is_whole(root, -1) for root in traced.roots):
            roots = _dict_of({root.number: self._pass_root(root, arrays[root.members[0]]) for root in traced.roots})
        else:
            roots = self._pass_windows(_dict_of(arrays))
        self._arrays_by_position = arrays

        outputs = [f"outputs[{position}]" for position in range(len(traced.program.graph.outputs))]
        result = None if traced.writes else self._result(traced.result, iter(outputs))
        if result is None or len(self._kinds) < len(outputs):
            result, self._kinds = None, [np.ndarray] * len(outputs)
        convention = Convention([parameter for _, parameter in self._inputs], self._kinds, self._retried)
        call = constant(traced.program.executable.deferring(by_convention(convention)))
        is_wrapped = traced.pending_writes or traced.run_guard
        if result is None or is_wrapped:
            callers = f"{constant(CallersArrays)}({_dict_of(arrays)}, {roots}, True)"
            source.add(f"outside = (*{tuple_of(self._containers)}, *found[{traced.extra_inputs}:], {callers})")
        start = f"{constant(traced.around)}(outside, {call}, " if is_wrapped else f"{call}("
        source.add(f"outputs = {start}{', '.join(expression for expression, _ in self._inputs)})")
        self._require("outputs is not NotImplemented")
        source.add(f"return {result or f'{constant(traced.finish)}([*map(EagerTensor, outputs)], outside)'}")

    def _pass_root(self, root: Root, array: str) -> str:
        """An array in C's order is its own root, and one in Fortran's has its transpose."""
        dtype = root.type.outline[0]
        if not _is_whole(root, 1):
            # Its transpose is a new object, so the direct call cannot see that the array is passed twice.
            others = [f"{array} is not {other}" for other in self._callers if other != array]
            self._require(" and ".join([f"type({array}) is {self._source.constant(np.ndarray)}", *others]))
            array = self._source.let(f"{array}.T")
        self._pass(array, Parameter(np.ndarray, dtype, root.type.shape, root.type.writeable[0], root.is_written))
        return array

    def _pass_windows(self, arrays: str) -> str:
        """Any other layout has to be worked out on each call."""
        roots, first = self._traced.roots, len(self._inputs)
        self._source.add(f"bound = {self._source.constant(_bind_in_place)}({self._source.constant(roots)}, {arrays})")
        self._require("bound is not None")
        for position, value in enumerate(self._traced.program.graph.inputs[first:]):
            self._pass(f"bound.inputs[{position}]", Parameter(object, value.dtype.dtype))
        return "bound.callers.roots"

    def _result(self, trace_type: TraceType, tensors: Iterator[str]) -> str | None:
        if isinstance(trace_type, CallersArray):
            return self._arrays_by_position[trace_type.position]
        if trace_type == NUMBER:
            kind = _PYTHONS_OWN[self._traced.program.graph.outputs[len(self._kinds)].dtype.dtype.kind]
        elif isinstance(trace_type, ScalarType) or _is_new_and_whole(trace_type):
            kind = np.generic if isinstance(trace_type, ScalarType) else np.ndarray
        else:
            return None if trace_type == TENSOR else super()._result(trace_type, tensors)
        self._kinds.append(kind)
        return next(tensors)

    def front(self, otherwise: Callable[..., Any]) -> Callable[..., Any] | None:
        """The front for the call that the entry was written for, if it has one. It passes others on."""
        traced, by_convention = self._traced, self._traced.program.executable.by_convention
        inputs = dict(self._inputs)
        if by_convention is None or not self._positional or inputs.keys() != set(self._positional):
            return None
        if traced.program.executable.defers_interrupts or traced.writes or traced.pending_writes or traced.run_guard:
            return None
        if traced.keys or not _is_flat(traced.result, len(self._kinds)):
            return None
        tests = [
            Probe(Lookup.ATTRIBUTE, state, "graph", None),
            Probe(Lookup.ATTRIBUTE, switch, "eager", False),
            Probe(Lookup.TRUTH, placement_active, None, False),
            Probe(Lookup.CALL, error_state.get, None, error_state.get()),
            *probes.for_guards(traced.guards),
        ]
        parameters = [inputs[variable] for variable in self._positional]
        return by_convention(Convention(parameters, self._kinds, self._retried, otherwise, tests, unpacks=True))


def _is_whole(root: Root, direction: int) -> bool:
    """Whether a root is all of one array, whose axes lie in their own order or in the reverse."""
    return root.type.outline == outline_of_whole(root.type.outline[0], range(len(root.type.shape))[::direction])


def _bind_in_place(roots: Sequence[Root], arrays: dict[int, Any]) -> Bound | None:
    """None for the calls that are left to the general path."""
    with contextlib.suppress(Overlap):
        if len(set(map(id, arrays.values()))) == len(arrays) and (bound := bind(roots, arrays)) and not bound.copies:
            return bound
    return None


def _dict_of(expressions: dict[int, str]) -> str:
    return f"{{{', '.join(f'{key}: {expression}' for key, expression in expressions.items())}}}"


def _is_new_and_whole(result: TraceType) -> bool:
    if not isinstance(result, ArrayResult) or result.may_be_callers or not result.is_writeable:
        return False
    return result.memory == NewMemory(None) and isinstance(result.lenses, Container) and not result.lenses.items


def _is_flat(result: TraceType, outputs: int) -> bool:
    """Whether it is None, one output, or a tuple of several."""
    if isinstance(result, Literal):
        return result.value is None
    items: Sequence[TraceType] = [result]
    if isinstance(result, Container) and result.kind is tuple and len(result.items) > 1:
        items = result.items
    return len(items) == outputs and all(
        x == NUMBER or isinstance(x, ScalarType) or _is_new_and_whole(x) for x in items
    )
