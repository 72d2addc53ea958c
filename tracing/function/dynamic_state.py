"""Making Python state dynamic, so that one trace serves for all the values of something like a counter.

A place is made dynamic by putting graph inputs in it for the length of the trace, so that its numbers become weak
scalars. That is a guess: if the code needs the true value after all, the trace is abandoned and made again, specialised
to it.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime.graph import Type
from autograph.tracing.context import running
from autograph.tracing.function.trace_types import NUMBER, NUMBER_DTYPES, CallFlattener, Leaves, TraceType
from autograph.tracing.function.uses import ANY_ITEM
from autograph.tracing.function.values import is_joined
from autograph.tracing.places import Contents, Item, Place, Snapshot
from autograph.tracing.random_generators import as_given, is_generator
from autograph.tracing.regions import placeholder
from autograph.tracing.tensor import EagerTensor, GraphTensor, Tensor

DYNAMIC_THRESHOLD = 6
"""The weight of evidence at which a place is made dynamic. One change by other code weighs 1."""

_MOST_ITEMS = 64
_LARGEST_INT = 2**53  # Beyond it lie hashes and seeds, which need Python's own integers.


def _number(value: Any) -> Tensor | None:
    fits = type(value) in (float, complex) or (type(value) is int and abs(value) < _LARGEST_INT)
    return EagerTensor(np.array(value, NUMBER_DTYPES[type(value)].dtype)) if fits else None


class InputFinder(CallFlattener):
    """Flattens a place's value into graph inputs. `fits` says whether the whole value can be made dynamic."""

    def __init__(self, value: Any) -> None:
        super().__init__()
        self.fits = True
        with running(None):  # The value is an eager one, and taking a Composite apart may run ops.
            self.trace_type = self.flatten(value)
        self.types = self.tensor_types()
        self.fits &= bool(self.tensors) and not self.containers

    def special(self, value: Any) -> TraceType | None:
        if (tensor := _number(value)) is not None:
            self.tensors.append(tensor)
            return NUMBER
        if is_generator(value):
            return self.flatten(as_given(value))
        if isinstance(value, GraphTensor) or is_joined(value):
            return self.other(value)
        too_long = isinstance(value, tuple) and len(value) > _MOST_ITEMS
        return self.other(value) if too_long or isinstance(value, (list, dict)) else None

    def other(self, value: Any) -> TraceType:
        self.fits = False
        return TraceType()


class DynamicInput(NamedTuple):
    """The structure and types of a dynamic place's value, whose numbers and tensors are inputs of the graph."""

    trace_type: TraceType
    types: list[Type]
    finder: type[InputFinder]

    def __call__(self, value: Any) -> list[Tensor] | None:
        """The inputs for a value of the same kind."""
        if self.trace_type is NUMBER:
            tensor = _number(value)
            return [tensor] if tensor is not None and tensor.dtype is self.types[0].dtype else None
        found = self.finder(value)
        return found.tensors if found.fits and (found.trace_type, found.types) == self[:2] else None


class Substitutes:
    """The places that hold something other than their own values for the length of one trace."""

    finder = InputFinder

    def __init__(self) -> None:
        self.dynamic: dict[Place, DynamicInput] = {}
        self.emptied: list[Place] = []
        self.inputs: dict[Place, list[tuple[GraphTensor, Tensor]]] = {}  # Each with its value in this call.
        self._originals: dict[Place, Any] = {}

    def install(
        self,
        snapshot: Snapshot,
        dynamic_labels: Collection[str],
        empty: Collection[str],
        is_shared: Callable[[Place], bool],
    ) -> None:
        """Make some places dynamic, unless another thread would see that, and empty some lists. Both go by label."""
        for place, value in list(snapshot.places()) if dynamic_labels or empty else ():
            if place.label in empty and isinstance(place, Contents):
                self.emptied.append(place)
                self._replace(snapshot, place, ())
            elif place.label in dynamic_labels and (found := self.finder(value)).fits and not is_shared(place):
                inputs = [placeholder(*each) for each in found.types]
                self.dynamic[place] = DynamicInput(found.trace_type, found.types, self.finder)
                self.inputs[place] = list(zip(inputs, found.tensors))
                self._replace(snapshot, place, found.trace_type.unflatten(Leaves(inputs)))

    def remove(self) -> None:
        """Give the places their own values back, but for those that another thread has set meanwhile."""
        for place, (original, substitute) in self._originals.items():
            if isinstance(place, Contents) or place.read() is substitute:
                place.write(original)

    def _replace(self, snapshot: Snapshot, place: Place, substitute: Any) -> None:
        self._originals[place] = snapshot.recorded(place), substitute
        place.write(substitute)
        snapshot.accept({place: substitute})


class DynamicPlaces:
    """What one function has learnt about which places keep changing. It knows them by their labels."""

    def __init__(self) -> None:
        self.emptied: set[str] = set()  # Lists that tensor control flow appends to: a join would take in all they hold.
        self._record: collections.Counter[str] = collections.Counter()
        self._proven: set[str] = set()
        self._rejected: set[str] = set()
        self._wanted: set[str] = set()

    def note(self, label: str, weight: int) -> None:
        """Count a change to a place."""
        self._record[label] += weight

    def note_changes(self, changes: Mapping[Place, Any], snapshot: Snapshot, incremented: Collection[str]) -> None:
        """Count the changes that the function itself makes."""
        for place, value in changes.items():
            items = value if isinstance(value, tuple) else (value,)
            grew = isinstance(place, Contents) and len(items) != len(snapshot.recorded(place))
            if not grew and any(type(item) in NUMBER_DTYPES or hasattr(type(item), "_python_type") for item in items):
                name = ANY_ITEM if type(place) in (Item, Contents) else place.key or place.label
                self.note(place.label, DYNAMIC_THRESHOLD if name in incremented else DYNAMIC_THRESHOLD // 2)

    def guesses(self) -> Iterator[set[str]]:
        """The sets of labels to try making dynamic, largest first. Asking for the next says that the last failed."""
        wanted = self._wanted = {
            label for label, weight in self._record.items() if weight >= DYNAMIC_THRESHOLD
        } - self._rejected
        new = sorted(wanted - self._proven)
        if wanted or self.emptied:
            yield wanted
        # One place that cannot be dynamic is not to hold back the others.
        for label in new if 1 < len(new) <= 4 else ():
            yield wanted - {label}
        self._rejected.update(new)
        if new and self._proven:
            yield set(self._proven)

    def succeeded(self, labels: set[str]) -> None:
        """Note that a trace succeeded with these places dynamic."""
        self._rejected |= self._wanted - labels
        self._proven |= labels
