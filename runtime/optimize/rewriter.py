"""One forward pass: copy a graph node by node, and simplify each node as it is added.

A node's operands are final by the time that it is seen, so rules chain within one pass, in linear time. The same
pass does common subexpression elimination (CSE), by looking each pure node up among the available expressions, and
loop-invariant code motion (LICM), by adding it outside as many loops as it can leave.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.cells import Cell
from autograph.runtime.errors import Location, OpError
from autograph.runtime.graph import Graph, Node, Type, Value, cursor
from autograph.runtime.optimize.analysis import SMALL, implied_by, is_small
from autograph.runtime.optimize.options import OptIn, Switch
from autograph.runtime.optimize.rules import rules_for

CopyRegion = Callable[["Rewriter", Node], list[Value]]

_DEEPEST_REWRITE = 12  # How often a rule's result may be rewritten again. It ends any cycle of rules.
_COMMUTATIVE = frozenset(
    {ops.add, ops.multiply, ops.maximum, ops.minimum, ops.equal, ops.not_equal, ops.logical_and, ops.logical_or}
)


class NeverReturns(Exception):
    """The node that was just added always raises, so the rest of its graph cannot run."""


@dataclasses.dataclass
class Scope:
    """A graph that is being built, and what is known at its end."""

    graph: Graph
    is_loop: bool = False
    in_loop: bool = False
    certain: bool = False  # Whether a loop's first iteration is sure to get this far, with nothing to show for it yet.
    truths: dict[Value, bool] = dataclasses.field(default_factory=dict)  # From the tests that lead here.
    variables: dict[Cell | Value, Value] = dataclasses.field(default_factory=dict)  # And arguments, by their inputs.
    keys: list[Hashable] = dataclasses.field(default_factory=list)  # Of the expressions that it made available for CSE.


@dataclasses.dataclass(frozen=True)
class Failure:
    """An Assert's `error` for an op whose type rule rejected its operands."""

    error: OpError
    node: Node

    def __call__(self, *sizes: np.ndarray) -> OpError:
        """Given the shapes that were not known until the run, the rule can name every size."""
        found = (tuple(shape.tolist()) for shape in sizes)
        operands = [x if shapes.is_static(x.shape) else Value(x.dtype, next(found)) for x in self.node.inputs]
        try:
            self.node.op.result_types(operands, self.node.attrs)
        except OpError as error:
            return error.with_traceback(None)
        return copy.copy(self.error)


class Rewriter:
    """Builds the new graph. `regions` says how to copy each op that holds subgraphs."""

    def __init__(
        self,
        switches: frozenset[Switch | OptIn],
        regions: Mapping[ops.Primitive, CopyRegion],
        first_pass: bool,
    ) -> None:
        self.switches = switches
        self.first_pass = first_pass
        self.unsettled = False  # Whether a change to a region has left work for another pass.
        self.scope = Scope(Graph())
        self.renamed: dict[Value, Value] = {}  # Values that are not in here already belong to the new graph.
        self.fallible: set[Node] = set()  # The answers of `can_fail`, for nodes without subgraphs.
        self.overwritten: set[Value] = set()  # The inputs that are changed in place.
        self.loop_shapes: dict[Hashable, list[shapes.Shape]] = {}
        self._regions = regions
        self._scopes = [self.scope]
        self._depths: dict[Graph | None, int] = {self.scope.graph: 0}
        self._available: dict[Hashable, list[Value]] = {}
        self._rewrite_depth = 0
        self._does_cse = Switch.CSE in switches

    def results(self, values: Iterable[Value]) -> list[Value]:
        """The new graph's values for these."""
        return [self.renamed.get(value, value) for value in values]

    def operands(self, node: Node) -> list[Value]:
        """The new graph's values for a node's inputs, with constants for the tests that are settled here."""
        values, truths = [self.renamed.get(value, value) for value in node.inputs], self.scope.truths
        if truths and not truths.keys().isdisjoint(values):
            return [self.constant(np.array(truths[value])) if value in truths else value for value in values]
        return values

    def copy(self, nodes: Iterable[Node]) -> None:
        """Add what the nodes become to the current scope."""
        for node in nodes:
            if node.op.regions:
                outputs = self._regions[node.op](self, node)
            elif node.op is ops.constant:
                outputs = [self.constant(node.attrs["value"], node.location)]
            else:
                outputs = self.add(node.op, self.operands(node), node.attrs, node.location, node)
            self.renamed.update(zip(node.outputs, outputs))

    @contextlib.contextmanager
    def inside(self, is_loop: bool = False, given: tuple[Value, bool] | None = None) -> Iterator[Scope]:
        """Build a subgraph of the current scope, which runs only if a `given` test has a given outcome."""
        outer = self.scope
        truths = outer.truths | implied_by(*given) if given else outer.truths
        inner = Scope(Graph(outer.graph), is_loop, is_loop or outer.in_loop, False, truths, dict(outer.variables))
        self._depths[inner.graph] = len(self._scopes)
        self._scopes.append(inner)
        self.scope = inner
        try:
            yield inner
        finally:
            self._scopes.pop()
            self.scope = outer
            for key in inner.keys:
                self._available.pop(key, None)

    def constant(self, array: np.ndarray, location: Location | None = None) -> Value:
        """A constant. They all belong to the outermost graph."""
        small = array.size <= SMALL and not array.dtype.hasobject
        key = (array.dtype, array.shape, array.tobytes()) if small else id(array)
        if not (self._does_cse and key in self._available):
            node, graph = Node(ops.constant, (), {"value": array}, location), self._scopes[0].graph
            node.outputs = self._available[key] = [
                Value(dtypes.FROM_NUMPY[array.dtype], array.shape, graph, node, array)
            ]
            graph.nodes.append(node)
        return self._available[key][0]

    def add(
        self,
        op: ops.Primitive,
        inputs: Sequence[Value],
        attrs: dict[str, Any],
        location: Location | None,
        original: Node | None = None,
    ) -> list[Value]:
        """The results of an op without subgraphs: values at hand, what a rule makes of it, or those of a new node."""
        if op.has_effects or op.reads_state:
            return self._add_stateful(self._make(op, inputs, attrs, location, original))
        commutes = op in _COMMUTATIVE and inputs[0].dtype is not dtypes.string
        fast_math = original is not None and original.fast_math
        key = (op, fast_math, frozenset(inputs)) if commutes else (op, fast_math, *inputs, *attrs.items())
        if self._does_cse and (found := self._available.get(key)):
            return found
        node, home = self._make(op, inputs, attrs, location, original), self.scope
        outputs = self._rewrite(node)
        if outputs is None:
            home = self._hoisted_scope(node) if home.in_loop and Switch.LOOPS in self.switches else home
            outputs = self._append(node, home)
        self._available[key] = outputs
        home.keys.append(key)
        return outputs

    def add_region(
        self, op: ops.Primitive, inputs: list[Value], location: Location | None, **attrs: Any
    ) -> list[Value]:
        """Add a node whose subgraphs were built `inside` the current scope."""
        self.scope.certain = False
        return self.scope.graph.add(op, inputs, attrs, location).outputs

    def _make(
        self, op: ops.Primitive, inputs: Sequence[Value], attrs: dict[str, Any], at: Location | None, like: Node | None
    ) -> Node:
        """A node that is in no graph yet. Its type rule is skipped if it would only repeat itself."""
        types: Iterable[Type | Value]
        if like and not op.sized_by and [new.shape for new in inputs] == [old.shape for old in like.inputs]:
            types = like.outputs
        else:
            try:
                types = op.result_types(inputs, attrs)
            except OpError as error:  # The program may never get here, so this is no error of the compiler's.
                self._fail(error, Node(op, inputs, attrs, at))
        node = Node(op, inputs, dict(attrs), at, like is not None and like.fast_math)
        node.outputs = [Value(result.dtype, result.shape, self.scope.graph, node) for result in types]
        if op.can_fail(node):
            self.fallible.add(node)
        return node

    def _fail(self, error: OpError, node: Node) -> NoReturn:
        """Replace a node that its type rule rejects with an Assert that raises the same error."""
        graph, attrs = self.scope.graph, {"error": Failure(copy.copy(error), node)}  # A copy holds none of our frames.
        sizes = [
            graph.add(ops.shape, [x], {}, node.location).output for x in node.inputs if not shapes.is_static(x.shape)
        ]
        graph.add(ops.check, [self.constant(np.array(False)), *sizes], attrs, node.location)
        raise NeverReturns from None

    def _rewrite(self, node: Node) -> list[Value] | None:
        """What the first rule that applies makes of a node."""
        rules = rules_for(node.op, self.switches)
        if not rules or self._rewrite_depth >= _DEEPEST_REWRITE:
            return None
        can_fail, cursor.location = node in self.fallible, node.location
        for rule in rules:
            if can_fail and not rule.keeps_failures:
                continue
            try:
                replacement = rule.rewrite(node)
            except OpError:  # The rule has shown that the node fails, which it is left to do if it ever runs.
                replacement, cursor.graph.nodes = None, []
            if replacement is not None:
                built, cursor.graph.nodes = cursor.graph.nodes, []
                for each in built:
                    each.fast_math = node.fast_math
                self._rewrite_depth += 1
                try:
                    self.copy(built)
                finally:
                    self._rewrite_depth -= 1
                return self.results(replacement if isinstance(replacement, list) else [replacement])
        return None

    def _hoisted_scope(self, node: Node) -> Scope:
        """LICM: the scope outside as many loops as a pure node can leave."""
        home, innermost_operand = self.scope, max(self._depths[value.graph] for value in node.inputs)
        can_fail = node in self.fallible
        for depth in range(len(self._scopes) - 1, innermost_operand, -1):
            scope = self._scopes[depth]
            if not scope.in_loop or (can_fail and not scope.certain):
                break
            if scope.is_loop:
                home = self._scopes[depth - 1]
            elif not all(map(is_small, node.inputs + node.outputs)):  # The branch may be there to avoid this work.
                break
        return home

    def _append(self, node: Node, scope: Scope) -> list[Value]:
        scope.graph.nodes.append(node)
        for value in node.outputs:
            value.graph = scope.graph
        if node.op.has_effects or node in self.fallible:
            scope.certain = False
        return node.outputs

    def memory_of(self, node: Node) -> Any:
        """The Variable or the argument that a node reads or writes, if any."""
        return self.results(node.inputs[:1])[0] if node.op in ops.ARGUMENT_OPS else node.attrs.get("cell")

    def _add_stateful(self, node: Node) -> list[Value]:
        """Add a read or an effect, and keep track of what each Variable and each argument holds."""
        variables, cell = self.scope.variables, self.memory_of(node)
        is_read = node.op is ops.read_variable or node.op is ops.read_argument
        if node.op is ops.read_argument and cell not in self.overwritten:
            return node.inputs
        if is_read and cell in variables:
            return [variables[cell]]
        if (outputs := self._rewrite(node)) is not None:
            return outputs
        self._append(node, self.scope)
        if node.op is ops.check:
            if node.inputs[0].constant is not None and not node.inputs[0].constant:
                raise NeverReturns
        elif node.op is ops.callback:  # Python code may write to any Variable.
            variables.clear()
        elif cell is not None:
            variables.pop(cell, None)
            if Switch.DEPENDENCIES in self.switches and is_read:
                variables[cell] = node.output
            # A large value is better read back: it can then be computed straight into the Variable.
            elif Switch.DEPENDENCIES in self.switches and node.op is ops.assign_variable and is_small(node.inputs[0]):
                variables[cell] = node.inputs[0]
        return node.outputs
