"""`tf.config.experimental`: the older names of the device functions, and memory growth."""

# fmt: off
# isort: off
from autograph.api.config import (
    get_memory_growth, get_visible_devices, list_logical_devices, list_physical_devices, set_memory_growth,
    set_visible_devices,
)
from autograph.api.namespaces import publish as _publish

__all__ = [
    "get_memory_growth", "get_visible_devices", "list_logical_devices", "list_physical_devices", "set_memory_growth",
    "set_visible_devices",
]

_publish(__name__)
