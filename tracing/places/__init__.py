"""Places, where Python keeps values, and snapshots of the places that some code can reach."""

from tracing.places.ownership import is_library, is_library_code
from tracing.places.place import ABSENT, Attribute, Contents, Global, Item, Local, Place, Slot
from tracing.places.snapshot import Snapshot

__all__ = [
    "ABSENT",
    "Attribute",
    "Contents",
    "Global",
    "Item",
    "Local",
    "Place",
    "Slot",
    "Snapshot",
    "is_library",
    "is_library_code",
]
