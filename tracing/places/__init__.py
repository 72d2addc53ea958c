"""Places, where Python keeps values, and snapshots of the places that some code can reach."""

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
