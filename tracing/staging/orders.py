"""The order of a dict's keys, where paths add them in different orders.

Usually one order suits every path, since a key that a path lacks may stand anywhere. Where none does, the dict gets an
entry under `MARK`, which gives the keys before it timestamps: ints that sort as the keys should. Keys with no stamp
come first, and those after the mark were added later. Being an entry, the mark goes along with every copy of the dict.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import itertools
import operator
from typing import TYPE_CHECKING, Any

from autograph.runtime import dtypes
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.context import is_tracing
from autograph.tracing.places import ABSENT, Item, Place, Snapshot
from autograph.tracing.places.place import put_in_order
from autograph.tracing.staging.abstract_values import AbstractValue
from autograph.tracing.tensor import Tensor

if TYPE_CHECKING:
    from autograph.tracing.staging.flattening import Flattener, Unflattener


class _Key(enum.Enum):
    MARK = "the order of the keys"
    FREE = "the least stamp that no key has"


MARK, _FREE = _Key


def is_marked(value: Any) -> bool:
    """Whether a value is a dict whose order a tensor decides."""
    return isinstance(value, dict) and dict.__contains__(value, MARK)


@dataclasses.dataclass(frozen=True, eq=False)
class Keys:
    """A dict's keys as they stand, the mark included, and its stamps."""

    order: tuple[Any, ...]
    stamps: dict[Any, Any]

    def parts(self) -> tuple[list[Any], list[Any], list[Any]]:
        """The keys that come first, those that their stamps order, and those that come last."""
        end = self.order.index(MARK) if self.stamps else len(self.order)
        first = [key for key in self.order[:end] if key not in self.stamps]
        return first, [key for key in self.order[:end] if key in self.stamps], list(self.order[end + 1 :])

    def abstract(self) -> Ordering:
        """The least abstract value that covers this order."""
        first, stamped, last = self.parts()
        return Ordering(tuple(first), (_FREE, *stamped, *last) if self.stamps else ())


class KeyOrder(Place):
    """The order of a dict's keys. It is written after the entries."""

    __slots__ = ()

    def read(self) -> Keys:
        base: Any = collections.OrderedDict if isinstance(self.holder, collections.OrderedDict) else dict
        return Keys(tuple(base.keys(self.holder)), dict.get(self.holder, MARK, {}))

    def write(self, value: Keys) -> None:
        Item(self.holder, MARK).write(value.stamps or ABSENT)
        put_in_order(self.holder, list(value.order))

    def same(self, first: Keys, second: Keys) -> bool:
        return first.order == second.order and (first.stamps or None) is (second.stamps or None)


def orders_in(snapshot: Snapshot) -> dict[Place, Keys]:
    """The order that each of a snapshot's dicts has now."""
    places = (KeyOrder(thing, None, MARK.value) for thing in snapshot.objects() if isinstance(thing, dict))
    return {place: place.read() for place in places}


def settle(mapping: Any) -> None:
    """After a run, put the keys of a dict that has stamps in their true order, and drop the stamps."""
    if is_marked(mapping) and not is_tracing():
        keys = KeyOrder(mapping).read()
        first, stamped, last = keys.parts()
        KeyOrder(mapping).write(Keys((*first, *sorted(stamped, key=lambda key: int(keys.stamps[key])), *last), {}))


@dataclasses.dataclass(frozen=True)
class Ordering(AbstractValue):
    """The orders that have the `fixed` keys first, as they are listed, and then the `loose` ones, by their stamps."""

    fixed: tuple[Any, ...]
    loose: tuple[Any, ...]

    def types(self) -> list[Type]:
        return [Type(dtypes.int64, ())] * len(self.loose)

    def merge(self, other: AbstractValue) -> AbstractValue | None:
        if not isinstance(other, Ordering):
            return None
        if not (self.loose or other.loose) and (both := _interleaved(self.fixed, other.fixed)) is not None:
            return Ordering(both, ())
        shared = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(self.fixed, other.fixed)))
        rest = (_FREE, *self.loose, *self.fixed[shared:], *other.loose, *other.fixed[shared:])
        return Ordering(self.fixed[:shared], tuple(dict.fromkeys(rest)))

    def flatten(self, value: Keys, flattener: Flattener) -> list[Tensor]:
        first, stamped, last = value.parts()
        # A key's stamp starts as its position, and can only grow. So these lie below those of the keys after them.
        stamps = {key: position for position, key in enumerate(first)}
        stamps |= {key: value.stamps[key] for key in stamped}
        stamps |= {key: value.stamps.get(_FREE, len(first)) + position for position, key in enumerate([*last, _FREE])}
        return [arrays.integers(stamps.get(key, 0)) for key in self.loose]

    def rebuild(self, unflattener: Unflattener) -> Keys:
        stamps = {key: unflattener.take() for key in self.loose}
        return Keys((*self.fixed, *self.loose[1:], MARK) if stamps else self.fixed, stamps)


def _interleaved(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """An order of all the keys that agrees with both, if there is one."""
    shared = set(first) & set(second)
    if [key for key in first if key in shared] != [key for key in second if key in shared]:
        return None
    merged: list[Any] = []
    rest = iter(second)
    for key in first:
        if key in shared:
            merged += itertools.takewhile(functools.partial(operator.ne, key), rest)
        merged.append(key)
    return (*merged, *rest)
