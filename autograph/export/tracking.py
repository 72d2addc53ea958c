"""Objects as a graph with named edges, as checkpoints and saved models know them. The names are TensorFlow's."""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from autograph.api.generators import Generator
from autograph.api.holdings import Holdings, as_object, holdings
from autograph.api.module import Module
from autograph.api.optimizers import Adam, Optimizer
from autograph.data import iterators
from autograph.export.checks import FORMAT_VERSION
from autograph.runtime.cells import Cell
from autograph.tracing import context
from autograph.tracing.concrete.schema import message
from autograph.tracing.tensor import EagerTensor
from autograph.tracing.variable import Variable

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
VALUE = "VARIABLE_VALUE"
TRAINED = "_trainable_variables"

State = Variable | Cell  # What has a value to save.


class Trackable:
    """An object of ours that says for itself what it holds."""

    def _tracked(self) -> dict[str, Any]:
        raise NotImplementedError


HOLDERS = (Variable, Cell, Module, Optimizer, Generator, iterators.Iterator, Trackable)


def is_trackable(value: Any) -> bool:
    """Whether the value can be a node: it has state, or is a structure that might hold some."""
    return isinstance(value, HOLDERS) or holdings(value) is not None


def parts(value: Any) -> dict[str, Any]:
    """What an object holds, by name, trackable or not."""
    return _holdings(value).named


def _holdings(value: Any) -> Holdings:
    if isinstance(value, Trackable):
        return Holdings(value._tracked(), [])
    if isinstance(value, Generator):
        return Holdings({"_state_var": value.state}, [])
    if isinstance(value, iterators.Iterator):
        return Holdings(value._cells(), [])
    if isinstance(value, Optimizer):
        trained = {TRAINED: list(value._slots.trained), "_variables": _as_keras_lists(value)}
        return Holdings({**vars(value), **trained, **slot_lists(value)}, [])
    if isinstance(value, Module):
        return as_object(value)
    held = None if isinstance(value, State) else holdings(value)
    if held and isinstance(value, tuple):
        held.named.update(zip(getattr(value, "_fields", ()), value))
    return held or Holdings({}, [])


def slot_lists(optimizer: Optimizer) -> dict[str, list[Variable]]:
    """An optimiser's slots under the names that Keras has for them. Each list follows the Variables that it trains."""
    others = (TRAINED, "variables", "_variables", "iterations", "learning_rate")
    members = inspect.getmembers_static(optimizer, lambda member: isinstance(member, property))
    found = {name: getattr(optimizer, name) for name, _ in members if name not in others}
    return {name: slots for name, slots in found.items() if type(slots) is list and slots}


def _as_keras_lists(optimizer: Optimizer) -> list[Variable]:
    """All of an optimiser's Variables in the order that Keras makes them, which is how it restores slots made later."""
    tables = optimizer._slots.tables
    groups = [[kind] for kind in (tables[0] if tables else ())]
    if isinstance(optimizer, Adam) and ["velocity"] in groups:
        groups.remove(["velocity"])
        groups[groups.index(["momentum"])].append("velocity")
    own = [each for each in (optimizer._iterations, optimizer._learning_rate) if isinstance(each, Variable)]
    return own + [table[kind] for group in groups for table in tables for kind in group if kind in table]


def cell_of(state: State) -> Cell:
    """The storage of a Variable."""
    return state._cell if isinstance(state, Variable) else state


def value_of(state: State) -> np.ndarray:
    """The array that is in a Variable now."""
    with context.running(None):
        return np.asarray(state.read_value()._concrete("saving") if isinstance(state, Variable) else state.read())


def assign(state: State, array: np.ndarray) -> None:
    """Put an array in a Variable now, even in a trace."""
    with context.running(None):
        state.assign(EagerTensor(array)) if isinstance(state, Variable) else state.write(array)


class ObjectGraph:
    """What can be reached from a root, which is node 0. Each node's path is one of the shortest that lead to it.

    `leaves` are more classes whose instances count as nodes, and `more` gives further children of an object.
    """

    def __init__(
        self, root: Any, leaves: tuple[type, ...] = (), more: Callable[[Any], dict[str, Any]] = lambda _: {}
    ) -> None:
        self.objects: list[Any] = [root]
        self.paths: list[tuple[str, ...]] = [()]
        self.children: list[dict[str, int]] = []
        self._numbers = {id(root): 0}
        self._wanted, self._more = HOLDERS + leaves, more
        self._dead_ends: dict[int, Any] = {}  # Objects that lead to no node.
        self._nameless: list[tuple[tuple[str, ...], Any]] = []  # Each with the path of what holds it.
        self._explore()

    def attach(self, name: str, value: Any) -> None:
        """Give the root another child."""
        self.children[0][name] = self._number(value, (name,))
        self._explore()

    def states(self) -> dict[int, State]:
        """The nodes that have values."""
        return {number: value for number, value in enumerate(self.objects) if isinstance(value, State)}

    def left_out(self) -> list[tuple[str, Any]]:
        """The Variables that no name leads to and the iterators that cannot be saved, with the paths to look at."""
        seen = {id(value): value for value in self.objects}
        found = [(path, value) for path, value in zip(self.paths, self.objects) if _is_unsavable(value)]
        for path, start in self._nameless:
            found += [(path, each) for each in _reached(start, seen) if isinstance(each, State) or _is_unsavable(each)]
        return [("/".join(path), value) for path, value in found]

    def key(self, number: int) -> str:
        """The name that a node's value has in a bundle."""
        names = (name.replace(".", "..").replace("/", ".S") for name in self.paths[number])
        return f"{'/'.join(names)}/.ATTRIBUTES/{VALUE}"

    def arrays(self) -> dict[str, np.ndarray]:
        """What a bundle holds for these objects: each value, and the graph itself."""
        graph, arrays = message("TrackableObjectGraph")(format_version=FORMAT_VERSION), {}
        for children in self.children:
            graph.nodes.add(children=references(children), has_checkpoint_values={"value": True})
        for number, state in self.states().items():
            graph.nodes[number].attributes.add(
                name=VALUE, full_name=cell_of(state).name, checkpoint_key=self.key(number)
            )
            arrays[self.key(number)] = value_of(state)
        return {**arrays, OBJECT_GRAPH_KEY: np.array(graph.SerializeToString(), object)}

    def _explore(self) -> None:
        while len(self.children) < len(self.objects):
            value, path = self.objects[len(self.children)], self.paths[len(self.children)]
            named, nameless = _holdings(value)
            held = {name: part for name, part in {**self._more(value), **named}.items() if self._matters(part)}
            self._nameless += [(path, part) for part in nameless]
            names = list(held) if isinstance(value, (Sequence, Optimizer)) else sorted(held)
            self.children.append({name: self._number(held[name], (*path, name)) for name in names})

    def _number(self, value: Any, path: tuple[str, ...]) -> int:
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.objects)
            self.objects.append(value)
            self.paths.append(path)
        return self._numbers[id(value)]

    def _matters(self, value: Any) -> bool:
        """Whether the value is a node. A structure is one only if it leads to another."""
        seen: dict[int, Any] = {}
        if any(isinstance(each, self._wanted) for each in _reached(value, collections.ChainMap(seen, self._dead_ends))):
            return True
        self._dead_ends |= seen
        return False


def _reached(start: Any, seen: MutableMapping[int, Any]) -> Iterator[Any]:
    """A value and all that it leads to, but for what has been seen."""
    pending = [start]
    for value in pending:
        if id(value) not in seen:
            seen[id(value)] = value
            yield value
            named, nameless = _holdings(value)
            pending += [*named.values(), *nameless]


def _is_unsavable(value: Any) -> bool:
    return isinstance(value, iterators.Iterator) and not value._cells()


def why_left_out(path: str, value: Any) -> str:
    """The complaint about something that `ObjectGraph.left_out` gave."""
    if isinstance(value, State):
        return (
            f"The Variable {cell_of(value).name!r} cannot be saved: `{path}` holds it in a set, in a dict's key or "
            "beside its items, where it has no name to be restored by.\n"
            "Fix: keep it in an attribute, a list or a dict's value as well."
        )
    return (
        f"An iterator cannot be saved or restored, at `{path}`: it gets its items from Python, or holds items of "
        "no fixed size.\nFix: keep a count of steps in a tf.Variable, and `skip` that many on resuming."
    )


def references(children: Mapping[str, int]) -> list[dict[str, Any]]:
    """The ObjectReferences for a node's children."""
    return [{"node_id": number, "local_name": name} for name, number in children.items()]
