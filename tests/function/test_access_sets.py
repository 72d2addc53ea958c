"""What an access set says that some code can read and write, in its own bytecode and once it is converted."""

import types

import pytest

import autograph as tf
from autograph.tracing.places import Attribute, Contents, Item, Snapshot
from autograph.tracing.places.access_sets import AccessSet

box = types.SimpleNamespace(n=0, items=[], table={"a": 1, "b": 2})
PLACES = {
    "n": Attribute(box, "n"),
    "items": Contents(box.items),
    "a": Item(box.table, "a"),
    "b": Item(box.table, "b"),
}


def counts():
    box.n += 1
    box.table["a"] += 1


def looks():
    return len(box.items), box.items[box.n - 1], box.table.get("b", 0)


def appends():
    box.items.append(getattr(box, "n"))  # noqa: B009


def hands_on():
    return print(box.items, box.table)


def sets_by_name(name="n"):
    setattr(box, name, 1)


def calls_another():
    return counts()


@pytest.mark.parametrize("form", [lambda f: f, tf.to_graph], ids=["written", "converted"])
@pytest.mark.parametrize(
    ("function", "reads", "may_write"),
    [
        (counts, "n a", "n a"),
        (looks, "n items b", ""),
        (appends, "n", "items"),
        (hands_on, "items a b", "items a b"),
        (sets_by_name, "items a b", "n items a b"),
        (calls_another, "n a", "n a"),
    ],
)
def test_reads_and_writes(function, reads, may_write, form):
    access_set = AccessSet(Snapshot({"": form(function)}))
    assert [name for name, place in PLACES.items() if access_set.reads(place)] == reads.split()
    assert [name for name, place in PLACES.items() if access_set.may_write(place)] == may_write.split()
