"""Joins: tracing each path through a branch or a loop, and merging what the paths did to Python's state."""

from __future__ import annotations

import collections
import gc
import types
from collections.abc import Callable, ItemsView, Iterable, KeysView, Mapping, Sequence
from typing import Any

from autograph.runtime.errors import Location
from autograph.runtime.graph import Graph
from autograph.tracing.context import current_trace, recording, state, user_location
from autograph.tracing.errors import MutationError, StagingError, UnstageableError, explain
from autograph.tracing.places import ABSENT, Attribute, Contents, Item, Local, Place, Snapshot
from autograph.tracing.places.ownership import is_pure_class
from autograph.tracing.staging import aliases, defaults, failures, item_views, provenance, sharing
from autograph.tracing.staging.abstract_values import NOTHING, AbstractValue, Conflict, Constant, Structure
from autograph.tracing.staging.alternatives import Missing, may_be_missing
from autograph.tracing.staging.dynamic_lists import ListType
from autograph.tracing.staging.flattening import Flattener, Unflattener
from autograph.tracing.staging.orders import MARK, KeyOrder, Keys, orders_in
from autograph.tracing.staging.outcomes import Outcome, record
from autograph.tracing.staging.provenance import Kept
from autograph.tracing.tensor import Tensor
from autograph.tracing.tracebacks import recursing

_DEEPEST_RECURSION = 64
_WRAPPERS = (collections.ChainMap, collections.UserDict, collections.UserList)

AbstractState = dict[Place, AbstractValue]
MakeError = Callable[[str, Conflict], StagingError]


def settle() -> None:
    """Deal with changes to objects that the graph has copied: write them back, or raise a staging error."""
    item_views.write_back()
    aliases.verify()


def is_endless(error: BaseException) -> bool:
    """Whether a staging error says that a tensor decides when a recursion stops."""
    return "_recursion" in vars(error)


class Region:
    """A branch or a loop that is being staged, with a snapshot of Python's state at its start."""

    def __init__(self, outer: Graph, roots: Iterable[Any], carried: Any, label: str, in_loop: bool = False) -> None:
        settle()
        self.outer = outer
        self.in_loop = in_loop
        self.location = user_location()
        self.snapshot = Snapshot({"": tuple(roots)})
        self.snapshot.is_others, self._loops = current_trace().is_others, len(current_trace().loops)
        # A branch's result and a loop's explicit state go through a place too, so they need no code of their own.
        self.carried = Local(types.CellType(carried), None, label)
        self.snapshot.track(self.carried)
        self.originals: list[list[tuple[int, Any]]] = []
        """For each path that has been flattened, the memory of the arrays that it brings."""
        self.copies: dict[int, Any] = {}
        """The memory of the arrays that the last `write` made."""
        self._stored = set(item_views.view_table().stored)
        self._orders = orders_in(self.snapshot)
        state.watcher.region_opened(self.snapshot)
        if sum(location == self.location for _, location in state.regions) >= _DEEPEST_RECURSION:
            raise self._too_deep(recursing())

    def _too_deep(self, recursion: Location | None) -> UnstageableError:
        if recursion is None:
            return UnstageableError(
                explain(
                    "Tensor conditions, or the objects that they join, are nested too deeply here.",
                    "Tracing follows both sides of each, and has run out of room.",
                    "choose with an index or with tf.where, and keep long chains of objects in a list.",
                    self.location,
                )
            )
        error = UnstageableError(
            explain(
                f"`{recursion.function}` calls itself, and a tensor decides when it stops.",
                "Tracing follows both sides of a tensor condition, so it would never reach the end of the recursion.",
                f"write it as a `while` loop, or let a Python argument limit its depth to {_DEEPEST_RECURSION}.",
                self.location if self.location and self.location.function == recursion.function else recursion,
            )
        )
        vars(error)["_recursion"] = recursion
        return error

    def trace(self, graph: Graph, run: Callable[[], Any]) -> Path:
        """Trace one path into `graph`, and undo what it did to Python's state."""
        error: BaseException | None = None
        guarded = set(current_trace().alias_guards)
        state.regions.append((self.snapshot, self.location))
        try:
            with recording(graph):
                try:
                    run()
                    settle()
                    defaults.verify()
                except RecursionError as overflow:
                    raise self._too_deep(recursing(overflow)) from None
                except BaseException as caught:
                    if not failures.can_defer(caught):
                        raise
                    failures.stage(error := caught)
            state.watcher.region_traced()
            changes = {} if error else self.changes()
        finally:
            state.regions.remove((self.snapshot, self.location))
            item_views.close(graph)
            self.snapshot.restore()
            released = aliases.release(guarded, self.snapshot.holds)
            aliases.refresh()
        path = Path(self, graph, changes, error)
        path.guarded = released
        return path

    def changes(self) -> dict[Place, Any]:
        """The places that have changed since the region began, but for what Python has cached in classes."""
        changes = {
            place: value
            for place, value in self.snapshot.changes().items()
            if not (type(place) is Attribute and isinstance(place.holder, type) and place.is_cache())
            and place.key is not MARK
        }
        orders = {place: place.read() for place in self._orders}
        moved = {place: now for place, now in orders.items() if not place.same(now, self._orders[place])}
        return changes | {place: now for place, now in self.snapshot.own(moved).items() if self._has_moved(now, place)}

    def _has_moved(self, now: Keys, place: Place) -> bool:
        """Whether a dict's order has changed by more than the keys that other threads have added or deleted."""
        before = self._orders[place]
        others = {key for key in {*now.order} ^ {*before.order} if self.snapshot.is_others(Item(place.holder, key))}
        return not others or not place.same(
            *(Keys(tuple(k for k in x.order if k not in others), x.stamps) for x in (now, before))
        )

    def is_old(self, thing: Any) -> bool:
        """Whether an object was there before the region."""
        if type(thing) is types.CellType:
            return any(place.holder is thing for place, _ in self.snapshot.places())
        return self.snapshot.holds(thing)

    def recorded(self, place: Place) -> Any:
        """What a place held when the region began."""
        return self._orders[place] if type(place) is KeyOrder else self.snapshot.recorded(place)

    def start(self) -> Path:
        """The path that changes nothing, as by which a loop is entered."""
        return Path(self, self.outer, {}, None)

    def write(self, abstracts: AbstractState, tensors: Sequence[Tensor], make_error: MakeError) -> aliases.Copies:
        """Rebuild values from the tensors, and put them in the places. Gives the mutable objects that were made."""
        unflattener, values, flags = Unflattener(tensors), {}, {}
        for place, abstract in abstracts.items():
            unflattener.make_error = lambda conflict, label=place.label: make_error(label, conflict)
            value = unflattener.for_place(abstract)
            if type(place) is Kept:
                flags[place.place] = value
                continue
            if is_pure_class(type(place.holder)):  # Its own methods could not use a value that the run decides.
                raise unfollowed(place.owner_label, place.holder)
            if isinstance(place, Contents):
                if not isinstance(abstract, (Structure, ListType)):
                    raise unfollowed(place.label, place.holder)
                unflattener.made = [entry for entry in unflattener.made if entry[1] is not value]
                value = tuple(value)
            if (isinstance(abstract, ListType) or may_be_missing(value)) and (
                wrapper := self._wrapper_of(place.holder)
            ):
                raise unfollowed(place.owner_label, wrapper[0])
            if type(place) is Item and may_be_missing(value):
                _require_no_view(place)
            values[place] = value
        self.copies = unflattener.copies
        if not self.in_loop:
            sharing.joined(self.copies, self.originals, {})
        for place in sorted(values, key=lambda place: type(place) is KeyOrder):
            place.write(values[place])
        for place, flag in flags.items():
            if not isinstance(abstracts[place], Constant):
                provenance.note(values[place], current_trace().held_before(place), flag)
        aliases.refresh()
        for place in sorted(values, key=lambda place: not isinstance(place.holder, type)):
            defaults.overlay(place)
        return unflattener.made

    def _wrapper_of(self, container: Any) -> list[Any]:
        """The ChainMaps and the like that wrap a container. They would not see that a tensor decides its size."""
        wrappers = (thing for thing in self.snapshot.objects() if issubclass(type(thing), _WRAPPERS))
        inside = ((each, vars(each).get("maps", [vars(each).get("data")])) for each in wrappers)
        return [each for each, containers in inside if id(container) in map(id, containers)]

    def finish(self, paths: Sequence[Path], abstracts: AbstractState, made: aliases.Copies) -> aliases.Copies:
        """Guard the objects that the join has copied, and note the outcome. Gives the originals that have aliases."""
        copying = [path for path in paths if path.flattener.opened]
        for path in copying if current_trace().provenance else ():
            values = {place.place: path.value(place.place) for place in abstracts if type(place) is Kept}
            provenance.note_names((thing for _, thing in path.flattener.opened), values)
        originals = aliases.shared([(path.flattener.opened, self._copied_on(path)) for path in copying])
        # An original that seems unreachable is guarded too, since an expression that is half done may still hold it.
        aliases.guard(thing for path in paths for _, thing in path.flattener.opened if self.snapshot.holds(thing))
        aliases.guard(thing for path in paths for thing in path.guarded)
        named = [place for place in abstracts if place != self.carried and type(place) is not Kept]
        names = {id(place.read()): place.label for place in named if originals}
        aliases.guard([*(thing for _, thing in originals), *aliases.copies_of(originals, made)], names)
        carried = [place.label for place in named if abstracts[place].types()]
        if self.in_loop:
            current_trace().loops[self._loops :] = [(self.snapshot, self.location)]
        record(self.location, Outcome("loop" if self.in_loop else "branch", carried=tuple(carried)))
        return originals

    def _copied_on(self, path: Path) -> set[int]:
        """The ids of the objects that have copies, or are copies, by the end of one path."""
        stored = () if path.graph is self.outer else item_views.stored_in(path.graph)
        return {*current_trace().alias_guards, *self._stored, *stored, *map(id, path.guarded)}


class Path:
    """What one path through a region did. One that ends in an exception leaves NOTHING everywhere."""

    def __init__(self, region: Region, graph: Graph, changes: Mapping[Place, Any], error: BaseException | None) -> None:
        self.graph = graph
        self.changes = changes
        self.error = error
        self.flattener = Flattener(region.outer, region.is_old, changes, region.in_loop)
        self.guarded: list[Any] = []
        """The objects that were there before the join, and of which the path made copies."""
        self._region = region

    def value(self, place: Place) -> Any:
        """The value that the path leaves in a place, as a flattener can describe it."""
        if self.error:
            return NOTHING
        if type(place) is Kept:
            with self.flattener.applied():
                return place.read()
        value = self.changes[place] if place in self.changes else self._region.recorded(place)
        if isinstance(place, Contents):
            if not isinstance(value, tuple):
                raise unfollowed(place.label, place.holder)
            return list(value)
        return Missing(place.absence()) if value is ABSENT else defaults.without_overlay(place, value)

    def describe(self, places: Iterable[Place]) -> AbstractState:
        """The abstract value that the path leaves in each place."""
        with self.flattener.applied():
            return {place: self.flattener.describe(self.value(place)) for place in places}

    def flatten(self, abstracts: AbstractState) -> list[Tensor]:
        """The tensors for what the path leaves in the places, made at the end of its graph."""
        values = {
            place: self.value(place) for place, abstract in abstracts.items() if not isinstance(abstract, Constant)
        }
        guarded = set(current_trace().alias_guards)
        with recording(self.graph), self.flattener.applied():
            tensors = [
                tensor for place, value in values.items() for tensor in self.flattener.flatten(abstracts[place], value)
            ]
        self._region.originals.append(self.flattener.originals)
        self.guarded += aliases.release(guarded, lambda thing: True)  # Only this path put them in a list.
        return tensors


def _require_no_view(place: Place) -> None:
    """Refuse a conditional key in a dict that has an older view, whose `&`, `-` and `^` would count it always."""
    live = aliases.reachable()
    for view in (thing for thing in live.objects() if isinstance(thing, (KeysView, ItemsView))):
        if any(each is place.holder for each in gc.get_referents(view)):
            raise MutationError(
                explain(
                    f"A tensor decides on `{place.label}`, while `{live.label_of(view)}` is a view of that dict.",
                    "Operations on that view would count the key on every path.",
                    "call `keys()` or `items()` after this line, or make a list or a set of the view.",
                )
            )


def unfollowed(label: str, holder: Any) -> MutationError:
    """The staging error for a change that the graph has no way to carry."""
    return MutationError(
        explain(
            f"`{label}` (a {type(holder).__name__}) is changed under a tensor condition or in a tensor loop.",
            "The graph follows changes to variables, attributes, lists, deques and dicts, but not this one.",
            "use a list, a dict, a tf.Variable, or a tensor with `x = x.at[index].set(value)`.",
        )
    )


def changes_a_large_array(label: str) -> MutationError:
    """The staging error for a change that is too large to keep, and make again on each call."""
    return MutationError(
        explain(
            f"The function changes `{label}`, a large NumPy array that was made outside it.",
            "The change would be worked out once, while the function is traced.",
            "keep the values in a tf.Variable.",
        )
    )
