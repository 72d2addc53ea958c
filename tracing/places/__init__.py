"""Python's mutable state, as tracing sees it.

A place is somewhere that Python keeps a value: a cell, a global, an attribute, a container's contents. A snapshot
records the places that some code can reach, so that changes to them can be found and undone. Read `place` first, then
`snapshot`.

`edges` says what else an object leads to, for snapshots and guards alike. `ownership` and `foreign` say where both
stop, and `large_arrays` and `unread_arrays` keep a snapshot cheap. `bytecode` decodes instructions, from which
`accesses` and `access_sets` find which places some code can read or write.
"""

from autograph.tracing.places.large_arrays import LargeArray
from autograph.tracing.places.ownership import holds_places, is_library, is_library_code
from autograph.tracing.places.place import ABSENT, Attribute, Contents, Global, Item, Local, Place, Slot
from autograph.tracing.places.snapshot import Snapshot

__all__ = [
    "ABSENT",
    "Attribute",
    "Contents",
    "Global",
    "Item",
    "LargeArray",
    "Local",
    "Place",
    "Slot",
    "Snapshot",
    "holds_places",
    "is_library",
    "is_library_code",
]
