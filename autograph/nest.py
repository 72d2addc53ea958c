"""Nested structures: lists, tuples, named tuples and dicts."""

# fmt: off
# isort: off
from autograph.api.namespaces import publish as _publish
from autograph.api.nest import assert_same_structure, flatten, is_nested, map_structure, pack_sequence_as

__all__ = ["assert_same_structure", "flatten", "is_nested", "map_structure", "pack_sequence_as"]

_publish(__name__)
