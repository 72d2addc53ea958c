"""Snapshots see, and undo, a change to any place that their roots can reach."""

import collections
import functools
import logging
import types

import pytest

from autograph.tracing.places import ABSENT, Snapshot

LEVEL = 1


class Base:
    shared = 0


class Holder(Base):
    __slots__ = ("slot",)

    def raise_level(self):
        global LEVEL
        LEVEL += 1


def world():
    holder = Holder()
    holder.slot, holder.items = 1, [1, {"a": 1, "b": 2}]
    holder.ordered, holder.ring = collections.OrderedDict(a=1, b=2), collections.deque([1])
    holder.bag = types.SimpleNamespace(tags={1})
    return holder


CHANGES = {
    "root.slot": lambda root: delattr(root, "slot"),
    "root.new": lambda root: setattr(root, "new", 1),
    "root.items": lambda root: root.items.append(1),
    "root.items[1]['a']": lambda root: root.items[1].pop("a"),
    "root.ordered['a']": lambda root: root.ordered.pop("a"),
    "root.ring": lambda root: root.ring.appendleft(0),
    "root.bag.tags": lambda root: root.bag.tags.add(2),
    "Base.shared": lambda root: setattr(Base, "shared", 5),
    "LEVEL": lambda root: root.raise_level(),
}


@pytest.mark.parametrize("label", CHANGES)
def test_change_is_labelled_and_undone(label):
    root = world()
    snapshot = Snapshot({"root": root})
    CHANGES[label](root)
    assert [place.label for place in snapshot.changes()] == [label]
    snapshot.restore()
    assert (repr(vars(root)), root.slot, Base.shared, LEVEL) == (repr(vars(world())), 1, 0, 1)


def test_closures_are_reached_through_wrappers():
    count = 0

    def bump():
        nonlocal count
        count += 1

    snapshot = Snapshot({"root": functools.partial(functools.cache(bump))})
    bump()
    assert {place.label: value for place, value in snapshot.changes().items()} == {"count": 1}


def test_new_objects_and_libraries_are_left_alone():
    root = {"log": logging.getLogger("places")}
    snapshot = Snapshot({"root": root})
    root["new"] = new = []
    new.append(root["log"].isEnabledFor(5))
    ((place, value),) = snapshot.changes().items()
    assert value is new and snapshot.recorded(place) is ABSENT and not snapshot.holds(new)


def test_accepted_change_is_not_undone():
    root = world()
    snapshot = Snapshot({"root": root})
    root.kept = [1]
    snapshot.accept(snapshot.changes())
    root.kept.append(2)
    snapshot.restore()
    assert root.kept == [1]
