"""The body of a `try` or a `with`, from which a failure at run time jumps to code that is traced afterwards."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from autograph.runtime import dtypes, ops
from autograph.runtime.errors import Location
from autograph.runtime.graph import Graph, Node, Type
from autograph.tracing import arrays, context
from autograph.tracing.context import current_trace, open_snapshots, recording, state
from autograph.tracing.errors import BranchError, UnstageableError, explain
from autograph.tracing.places import Global, Place
from autograph.tracing.regions import subgraph
from autograph.tracing.staging import failures, item_views, path_conditions
from autograph.tracing.staging.abstract_values import NOTHING, Conflict, Empty, join
from autograph.tracing.staging.alternatives import OneOf, split
from autograph.tracing.staging.branches import branch, select
from autograph.tracing.staging.dynamic_lists import DynamicList
from autograph.tracing.staging.failures import Failure
from autograph.tracing.staging.joins import AbstractState, Path, Region, settle
from autograph.tracing.staging.orders import KeyOrder
from autograph.tracing.staging.structures import Carried, flatten_node
from autograph.tracing.tensor import GraphTensor, Tensor
from autograph.tracing.unwinding.caught import Caught, Kind
from autograph.tracing.unwinding.predication import STATUS, Landing, Predication, filler
from autograph.tracing.unwinding.sites import Changes, Sites, kind_of
from autograph.tracing.weak import weak

_THE_EXCEPTION = "the exception"
_SHARED = Conflict("an object with two names", "a copy", "identity")


@dataclasses.dataclass
class _Group:
    """The sites that raise alike, and so share one tracing of the handler."""

    status: int
    location: Location | None
    sites: dict[Node, Changes] = dataclasses.field(default_factory=dict)
    known: Changes = dataclasses.field(default_factory=dict)  # The changes that need no carrying to the handler.
    abstracts: AbstractState = dataclasses.field(default_factory=dict)
    slots: range = range(0)


class Attempt:
    """The body of a `try` or a `with`.

    It notes the nodes added until `close`, and takes the failures that it `catches`. `roots` lead to all that the code
    can change. If it `resumes`, code after it may run though it has failed.
    """

    def __init__(self, roots: Iterable[Any], dead: Sequence[Place], catches: Callable[[Kind], bool], resumes: bool):
        assert state.trace is not None and state.graph is not None
        self.graph, self.trace = state.graph, state.trace
        self.dead = list(dead)
        """The variables that nothing reads after a failure."""
        self.region = Region(state.graph, roots, NOTHING, _THE_EXCEPTION)
        self._mark = self.graph.nodes[-1] if self.graph.nodes else None
        self._path_conditions = dict(current_trace().path_conditions.get(self.graph, {}))
        self._depth, self.resumes = len(state.regions), resumes
        self._has_changed_views = False
        self._sites = Sites(self._changes, self.region.snapshot.holds, catches)
        self.trace.listeners.append(self._sites)
        state.attempts.append(self.region.snapshot)

    def _changes(self) -> Changes:
        entry = self.region.snapshot, self.region.location
        if self.resumes and entry not in state.regions:  # From here on, a tensor decides whether the code runs.
            state.regions.insert(self._depth, entry)
        self._has_changed_views |= any(view.broken() for view in item_views.view_table().views)
        return {place: value for place, value in self.region.changes().items() if place not in self.dead}

    def close(self) -> bool:
        """Stop listening, and say whether anything that it catches may have failed."""
        self.trace.listeners.remove(self._sites)
        state.attempts[:] = [each for each in state.attempts if each is not self.region.snapshot]
        state.regions[:] = [each for each in state.regions if each[0] is not self.region.snapshot]
        return bool(self._sites.states) and any(self._sites.within(self._nodes()))

    def _nodes(self) -> list[Node]:
        nodes = self.graph.nodes  # A gradient may have put others before them.
        return nodes[nodes.index(self._mark) + 1 :] if self._mark else list(nodes)

    def land(self, on_failure: Callable[[BaseException], Any], on_success: Callable[[], Any], reachable: Any) -> Tensor:
        """Trace what follows each failure, and what follows none. Gives whether there was one.

        `reachable` leads to all that those can change.
        """
        if self._has_changed_views:
            raise self._unfollowed("An item of a list whose length depends on a tensor is changed")
        settle()
        self._sites.own_bodies(self._nodes(), self.graph)
        self._learnt, groups = current_trace().path_conditions.get(self.graph, {}), self._groups()
        status, *tensors = self._predicate(groups)
        current_trace().path_conditions[self.graph] = self._path_conditions
        reachable = reachable, self.region.snapshot.objects()

        def handle(error: BaseException, reachable: Any = reachable) -> None:
            """A branch finds what it may change through the closures and defaults of its functions."""
            on_failure(error)

        def failed(group: _Group) -> Callable[[], None]:
            def run() -> None:
                raised = self._resume(group, tensors[group.slots.start - 1 : group.slots.stop - 1])
                _handle(raised, group.location, handle)

            return run

        arms = [(weak(status == group.status), failed(group)) for group in groups]

        def succeeded() -> None:
            self._relearn()
            on_success()

        has_failed = weak(status != 0)
        branch(has_failed, lambda: select(arms), succeeded)
        if path_conditions.decide(has_failed) is False:
            self._relearn()
        return has_failed

    def _relearn(self) -> None:
        """Restore the path conditions of the body, as from an `assert`, on a path where it has not failed."""
        assert state.graph is not None
        current_trace().path_conditions.setdefault(state.graph, {}).update(self._learnt)

    def _groups(self) -> list[_Group]:
        groups: dict[Hashable, _Group] = {}
        for node, changes in self._sites.within(self._nodes()):
            error = node.attrs["error"] if _is_raise(node) else None
            # An older object could be joined with a new one only as a copy, which its other names would not see.
            key = kind_of(node), error and error.location, self._replaced(changes)
            group = groups.setdefault(key, _Group(len(groups) + 1, key[1]))
            group.sites[node] = changes
        return list(groups.values())

    def _replaced(self, changes: Changes) -> frozenset[Place]:
        """The places that held a mutable object, and now hold another."""
        parts = {place: flatten_node(self.region.recorded(place)) for place in changes}
        return frozenset(place for place, found in parts.items() if found and found[0].is_mutable)

    def _predicate(self, groups: list[_Group]) -> list[Tensor]:
        types, landings = [Type(dtypes.int32, ())], {}
        homes = _homes(self.graph, self._nodes())
        with self.trace.unheard(), path_conditions.forgotten():
            for group in groups:
                group.abstracts = self._abstracts(group, homes)
                first = len(types)
                types += [each for abstract in group.abstracts.values() for each in abstract.types()]
                group.slots = range(first, len(types))
                for node in group.sites:
                    landings[node] = Landing([STATUS, *group.slots], functools.partial(self._save, group, node))
            results = Predication(types, landings).run(self.graph, len(self.graph.nodes) - len(self._nodes()))
        for listener in self.trace.listeners:
            for node in landings:
                listener.states.pop(node, None)
        return results

    def _abstracts(self, group: _Group, homes: dict[Node, Graph]) -> AbstractState:
        first, *others = group.sites.values()
        if all(changes is first for changes in others) and self.graph in map(homes.get, group.sites):
            group.known = first
        else:  # A set has no abstract value, but needs none unless the sites differ.
            sets = {place: value for place, value in first.items() if type(value) is frozenset}
            group.known = {at: value for at, value in sets.items() if all(each.get(at) == value for each in others)}
        changed = dict.fromkeys(place for changes in group.sites.values() for place in changes)
        places = [self.region.carried, *(place for place in changed if place not in group.known)]
        abstracts: AbstractState = dict.fromkeys(places, Empty())
        for node in group.sites:
            with recording(homes[node]), recording(subgraph()):  # A graph that is dropped.
                path = self._path(group, node, lambda: filler(Type(dtypes.int64, ())))
                abstracts = {
                    place: join(abstracts[place], abstract) for place, abstract in path.describe(places).items()
                }
                abstracts |= dict.fromkeys(self._sharing(path, places), _SHARED)
        return abstracts

    def _sharing(self, path: Path, places: Iterable[Place]) -> list[Place]:
        """The places that lead to a new, mutable object which has another name. Its copies would part ways."""
        owners: dict[int, list[Place]] = collections.defaultdict(list)
        values = {place: path.changes.get(place) for place in places}
        for place, value in values.items():
            pending, seen = [value], set()
            for each in pending:
                if not self.region.is_old(each) and type(each) is not DynamicList and (parts := flatten_node(each)):
                    owners[id(each)] += [place] * parts[0].is_mutable
                    pending += () if id(each) in seen else parts[1].values()
                    seen.add(id(each))
        return [place for each in owners.values() if len(each) > 1 for place in each]

    def _path(self, group: _Group, node: Node, handle: Callable[[], Tensor]) -> Path:
        """The path that ends at a site, with the exception as its result."""
        assert state.graph is not None
        if _is_raise(node):
            failure = node.attrs["error"]
            copy, chain = failure.rebuild([GraphTensor(value) for value in node.inputs[1:]])
            older = (each for each in self.region.snapshot.objects() if id(each) == failure.identity)
            error = next((each for each in older if type(each) is failure.kind), copy), *chain
        else:
            error = Caught(kind_of(node), handle()), None, None, False  # type: ignore[arg-type]
        # A view is read from its storage, which may have been written only after the site.
        stored = {place: value for place, value in self.region.snapshot.places() if isinstance(place.holder, Carried)}
        earlier = {place: value for place, value in stored.items() if place.read() is not value}
        return Path(self.region, state.graph, {**earlier, **group.sites[node], self.region.carried: error}, None)

    def _save(self, group: _Group, node: Node, handle: Callable[[], Tensor]) -> list[Tensor]:
        path = self._path(group, node, handle)
        tensors = path.flatten(group.abstracts)
        if any(self.region.is_old(thing) for _, thing in path.flattener.opened):
            raise self._unfollowed("A name is moved between an older object and a new one")
        return [arrays.cast(group.status, dtypes.int32), *tensors]

    def _resume(self, group: _Group, tensors: Sequence[Tensor]) -> Any:
        """Make Python's state what it was at whichever of the sites failed, and give what `chained` takes."""
        for place, _ in self.region.snapshot.places():
            if type(place) is Global:  # It may be a callee's, which nothing leads to.
                open_snapshots()[-1].track(place)
        self.region.snapshot.restore()
        for place in sorted(group.known, key=lambda place: type(place) is KeyOrder):
            place.write(group.known[place])
        with context.changed(location=self.region.location):
            self.region.write(group.abstracts, tensors, _staging_error)
        for place in self.dead:
            place.write(NOTHING)
        return self.region.carried.read()

    def _unfollowed(self, what: str) -> UnstageableError:
        return UnstageableError(
            explain(
                f"{what} inside a `try` or a `with`, before something that may fail.",
                "The graph carries copies of such objects to the handler, and could not keep them the same.",
                "do that before this line, or after the code that may fail.",
                self.region.location,
            )
        )


def _handle(raised: Any, location: Location | None, on_failure: Callable[[BaseException], Any]) -> None:
    """Give the exception to a handler, once for each of the objects that it, or its cause, may be."""
    for position, part in enumerate(raised):
        if type(part) is OneOf:
            before, after = raised[:position], raised[position + 1 :]
            split(part, lambda each: _handle((*before, each, *after), location, on_failure))  # noqa: B023
            return
    error = failures.chained(raised[0], raised[1], raised[2], raised[3] is True)
    try:
        on_failure(error)
    except BaseException as again:
        if again is not error:
            raise
        failures.stage(error, location)  # It is still blamed on the line that first raised it.
        raise failures.Unreachable(f"{type(error).__name__} is raised again") from None


def _is_raise(node: Node) -> bool:
    return node.op is ops.check and type(node.attrs["error"]) is Failure


def _homes(graph: Graph, nodes: Sequence[Node]) -> dict[Node, Graph]:
    homes = dict.fromkeys(nodes, graph)
    for inner in (inner for node in nodes for inner in node.subgraphs):
        homes |= _homes(inner, inner.nodes)
    return homes


def _staging_error(label: str, conflict: Conflict) -> BranchError:
    name = label if label == _THE_EXCEPTION else f"`{label}`"
    if conflict is _SHARED:
        return BranchError(
            explain(
                f"{name[0].upper()}{name[1:]} is used after a failure, and holds a new object that has another name.",
                "The graph carries copies of such objects to the handler, and could not keep them the same.",
                "make the object before this line.",
            )
        )
    return BranchError(
        explain(
            f"{name[0].upper()}{name[1:]} has a different {conflict.aspect} at two of the places that may fail.",
            f"It is {conflict.first} at one and {conflict.second} at the other.\n"
            "The handler is compiled once for both, so they must give it the same type.",
            f"give {name} one type, or use a `try` for each.",
        )
    )
