"""Variables that a trace creates: their initial values, and the code around them that is to run only once.

The innermost branch that Python chose around `tf.Variable(...)` is an initialiser. What it does to Python's state is
never undone. The trace that holds it serves for one call, and the next trace takes the other side of the branch.
Under tensor control, or for a ConcreteFunction, the trace cannot serve at all, so the initialiser's ops run at once.
Only if the call falls back is it all undone, so that Python takes the same branch, and comes to the same Variables.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from autograph.runtime import cells, ops
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.interpreter import run_node
from autograph.runtime.ops.failures import decisive_operands
from autograph.tracing.context import current_trace, open_snapshots, state, under_tensor_control, user_location
from autograph.tracing.dispatch import value_of
from autograph.tracing.errors import STAGING_ERRORS, UnstageableError, explain
from autograph.tracing.places import ABSENT, Local, Place, Snapshot
from autograph.tracing.places.snapshot import LEAVES
from autograph.tracing.staging.packing import is_staged, pack
from autograph.tracing.tensor import Tensor
from autograph.tracing.tracebacks import user_frames

Scope = list[tuple[Graph, list[Node]]]
"""The graphs around a point of the trace, innermost first, each with the nodes that come before that point."""


@dataclasses.dataclass
class Branch:
    """A branch that Python chose."""

    depth: int = -1  # How many regions were open around it. It initialises no Variable that a deeper one creates.
    initialises: bool = False
    scope: Scope = dataclasses.field(default_factory=list)
    effects: list[Node] = dataclasses.field(default_factory=list)
    stores: list[tuple[Snapshot, Place, list[Value], Callable[..., Any]]] = dataclasses.field(default_factory=list)


class Initialisers:
    """The initialisers of one trace and of those nested in it."""

    def __init__(self) -> None:
        self.expected = False  # Following every branch takes time, so it is done only if the code mentions Variables.
        self.variables: list[Any] = []
        self.sites: set[tuple[tuple[str, int], ...]] = set()
        self.must_retrace = False  # Whether an initialiser lies in a loop or branch of the graph.
        self.arrays: dict[Value, np.ndarray] = {}  # What the inputs of the graphs are in this call.
        self.origins: dict[Value, Value] = {}
        self.originals: dict[int, Any] = {}  # The caller's own arguments, by the ids of the trace's stand-ins.
        self._branch = self._loose = Branch()  # `_loose` stands in for the branch of a Variable that has none.
        self._pending: list[Branch] = []
        self._done: set[Node] = set()
        self._passed: set[Node] = set()  # Those that `_fails` has tried.
        self._earlier: dict[Snapshot | None, dict[Place, Any]] = {}  # What the places that were kept held before.
        self._earlier_arrays: dict[Cell, np.ndarray] = {}

    def note(self, variable: Any) -> tuple[tuple[str, int], ...]:
        """Take note of a new Variable, and give the lines that led to it."""
        site = tuple(dict.fromkeys((frame.f_code.co_filename, frame.f_lineno) for frame in user_frames()))
        self.variables.append(variable)
        self.sites.add(site)
        self._innermost().initialises = True
        self.must_retrace |= under_tensor_control()
        return site

    def value(self, tensor: Tensor) -> np.ndarray:
        """What a tensor is in this call, in the first iteration of any loops around it."""
        if self._innermost() is self._loose:  # Such as the step of a random generator.
            self._loose.scope, line = _scope(), user_location()
            self._loose.effects += [
                node for node in self._loose.scope[0][1] if node.location == line and node.has_effects()
            ]
        if _depends_on_the_call(value_of(tensor)):
            if under_tensor_control():
                self._require_reached()
            scope = _scope()
            if any(self._fails(scope[depth:]) for depth in reversed(range(len(scope)))):
                raise _unknown_value("a call that fails before it gets there")
        return self._evaluate([value_of(tensor)], _scope())[0]

    def _require_reached(self) -> None:
        """Refuse to take an initial value from a call that, in the first iteration of any loops, would not get here."""
        scope = _scope()
        known = current_trace().path_conditions
        conditions = {value: holds for graph, _ in scope for value, holds in known.get(graph, {}).items()}
        for value, holds in reversed(conditions.items()):  # Outermost first, since an inner test may rely on those.
            if bool(self._evaluate([value], scope)[0]) != holds:
                raise _unknown_value("the call in which a tensor condition first holds")

    def _fails(self, scope: Scope) -> bool:
        """Whether this call is known to fail at a check or an index among the nodes of a scope's innermost graph."""
        (graph, nodes), around = scope[0], scope[1:]
        for position, node in enumerate(nodes):
            if node in self._passed or node.location == user_location() or not any(map(_tests_values, node.walk())):
                continue
            self._passed.add(node)
            here = [(graph, nodes[: position + 1]), *around]
            try:
                if node.op is ops.branch:
                    side = node.subgraphs[0 if self._evaluate(node.inputs[:1], here)[0] else 1]
                    if self._fails([(side, side.nodes), (graph, nodes[:position]), *around]):
                        return True
                elif node.op is ops.check:
                    if not self._evaluate(node.inputs[:1], here)[0]:
                        return True
                elif not node.subgraphs:
                    self._evaluate(node.outputs, here)
            except STAGING_ERRORS:
                continue  # Only the run can tell.
            except Exception:
                return True
        return False

    def _innermost(self) -> Branch:
        return self._branch if self._branch.depth == len(open_snapshots()) else self._loose

    @contextlib.contextmanager
    def branch(self, snapshots: Sequence[Snapshot]) -> Iterator[Branch]:
        """Follow a branch that Python chose, and keep what it did if it turns out to be an initialiser."""
        regions = open_snapshots()
        before = [(snapshot, snapshot.changes(large_arrays=False)) for snapshot in (*snapshots, *regions)]
        stored = (value for _, earlier in before for place, value in earlier.items() if type(place) is not Local)
        made = Snapshot({"": [value for value in stored if type(value) not in LEAVES]})
        nodes = state.graph.nodes if state.graph else []
        start, outer, self._branch = len(nodes), self._branch, Branch(len(regions))
        try:
            yield self._branch
        except STAGING_ERRORS:
            self._branch.initialises = False  # If half of it were kept, no later call would run the other half.
            raise
        finally:
            branch, self._branch = self._branch, outer
            if branch.initialises:
                branch.scope, branch.effects = _scope(), [node for node in nodes[start:] if node.has_effects()]
                filled = [place.holder for place in made.changes(large_arrays=False)]
                for snapshot, earlier in before:
                    self._keep(
                        branch,
                        snapshot,
                        _apart_from(filled, earlier, snapshot),
                        snapshots[-1] if snapshot in regions else None,
                    )
                self._pending.append(branch)
                if under_tensor_control():
                    current_trace().has_initialised = True
                if self.must_retrace:
                    self.run_now()

    def keep_loose_variables(self, snapshots: Sequence[Snapshot]) -> None:
        """Keep the places that hold new Variables though no branch was around them, as a cached property's does."""
        if self._loose.initialises:
            for snapshot in (*snapshots, *open_snapshots()):
                changes = snapshot.changes(large_arrays=False)
                self._accept(snapshot, {place: now for place, now in changes.items() if self._holds_one(now)})
            self._pending.append(dataclasses.replace(self._loose))
            self._loose.initialises, self._loose.effects = False, []
            self.run_now()

    def run_now(self) -> None:
        """Do what the initialisers so far have left to the graph, since it will not be run."""
        while self._pending:
            branch = self._pending.pop(0)
            effects = {node for node in branch.effects if node not in self._done}
            wanted = [value for _, _, values, _ in branch.stores for value in values]
            arrays = dict(zip(wanted, self._evaluate(wanted, branch.scope, effects)))
            self._done |= effects
            for snapshot, place, values, spec in branch.stores:
                self._accept(snapshot, {place: spec([arrays[value] for value in values])})

    def undo(self, outermost: Snapshot) -> None:
        """Take back what was kept, and what was run, once the snapshot has been restored."""
        for place, value in (self._earlier.get(outermost, {}) | self._earlier.get(None, {})).items():
            place.write(value)
        for cell, array in self._earlier_arrays.items():
            cell.write(array)

    def _keep(self, branch: Branch, snapshot: Snapshot, earlier: dict[Place, Any], outermost: Snapshot | None) -> None:
        kept = {}
        for place, value in snapshot.changes(large_arrays=False).items():
            if place in earlier and place.same(earlier[place], value):
                continue
            is_temporary = isinstance(place, Local) and outermost and outermost.recorded(place) is ABSENT
            if is_temporary and not self._holds_one(value):
                continue
            if not is_staged(value):
                kept[place] = value
            elif state.graph is not None:
                tensors, spec = pack(value)
                branch.stores.append((snapshot, place, [value_of(tensor) for tensor in tensors], spec.from_arrays))
        self._accept(snapshot, kept)

    def _accept(self, snapshot: Snapshot, changes: dict[Place, Any]) -> None:
        for place, value in changes.items():
            self._earlier.setdefault(snapshot, {}).setdefault(place, snapshot.recorded(place))
            if id(place.holder) in self.originals:
                original = type(place)(self.originals[id(place.holder)], place.key)
                self._earlier.setdefault(None, {}).setdefault(original, original.read())
                original.write(value)
        snapshot.accept(changes)

    def _holds_one(self, value: Any) -> bool:
        return not is_staged(value) and any(map(Snapshot({"": value}).holds, self.variables))

    def _evaluate(self, values: Sequence[Value], scope: Scope, effects: Collection[Node] = ()) -> list[np.ndarray]:
        """Run, on the interpreter, the nodes that the values and the effects need. Only those effects last."""
        lasting = {cell for node in effects for cell in _cells(node, written=True)}
        needed, read, steps = set(values), set[Cell](), []
        for graph, nodes in scope:
            for node in reversed(nodes):
                supplies = node not in self._done and (read - lasting).intersection(_cells(node, written=True))
                if supplies or node in effects or needed.intersection(node.outputs):
                    _require_repeatable(node, effects)
                    steps.append(node)
                    needed.update(node.inputs, node.captures())
                    read.update(_cells(node))
            for value in needed.intersection(graph.inputs, self.origins):
                steps.append(Node(ops.identity, [self.origins[value]], {}, None))
                steps[-1].outputs = [value]
                needed.add(self.origins[value])
            if needed.intersection(graph.inputs).difference(self.origins, self.arrays):
                raise _unknown_value("an argument that has no value yet")
        known = dict(self.arrays)
        borrowed = {cell for node in steps for cell in _cells(node, written=True)} - lasting
        self._earlier_arrays = {cell: cell.read() for cell in lasting} | self._earlier_arrays
        with cells.Locks(borrowed):
            saved = {cell: cell.read() for cell in borrowed}
            try:
                for node in reversed(steps):
                    known.update(zip(node.outputs, run_node(node, known)))
            finally:
                for cell, array in saved.items():
                    cell.write(array)
        return [known[value] for value in values]


def _apart_from(filled: Sequence[Any], changes: dict[Place, Any], snapshot: Snapshot) -> dict[Place, Any]:
    """The changes that came before an initialiser, less those that stored a new object which it has then filled."""
    new = [thing for thing in filled if not snapshot.holds(thing)]

    def leads_to_one(place: Place) -> bool:
        return bool(new) and type(place) is not Local and any(map(Snapshot({"": changes[place]}).holds, new))

    return {place: value for place, value in changes.items() if not leads_to_one(place)}


def _scope() -> Scope:
    scope, graph = [], state.graph
    while graph is not None:
        scope.append((graph, list(graph.nodes)))
        graph = graph.parent
    return scope


def _depends_on_the_call(value: Value) -> bool:
    """Whether a value comes from arguments or Variables, and not from constants and random numbers alone."""
    seen = {value}
    for each in (pending := [value]):
        node = each.producer
        if node is None or (node.op is ops.read_variable and node.attrs["cell"].dtype.is_floating):
            return True
        pending += (sources := {*node.inputs, *node.captures()} - seen)
        seen |= sources
    return False


def _tests_values(node: Node) -> bool:
    if node.op is ops.check:
        return True
    return (
        not node.op.regions and node.op is not ops.callback and node.op.can_fail(node) and bool(decisive_operands(node))
    )


def _cells(node: Node, written: bool = False) -> Iterator[Cell]:
    return (each.attrs["cell"] for each in node.walk() if "cell" in each.attrs and (each.op.has_effects or not written))


def _require_repeatable(node: Node, effects: Collection[Node]) -> None:
    # The graph will run the node again. That does no harm to a callback that was written to give the initial value.
    if node not in effects and not effects and node.location != user_location():
        for callback in (each for each in node.walk() if each.op is ops.callback):
            raise _unknown_value(f"an earlier call of {callback.attrs['label']}")


def _unknown_value(source: str) -> UnstageableError:
    return UnstageableError(
        explain(
            f"The initial value of a tf.Variable depends on {source}.",
            "A Variable gets its value as soon as it is created, which is before the graph runs.",
            "create it outside the function, or from `tf.zeros(x.shape)` and then assign to it.",
        )
    )
