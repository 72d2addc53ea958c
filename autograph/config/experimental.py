"""`tf.config.experimental`: memory, asynchronous execution, and the older names of the device functions."""

# fmt: off
# isort: off
from autograph.api.devices import (
    get_memory_growth, get_memory_info, get_synchronous_execution, get_visible_devices, list_logical_devices,
    list_physical_devices, reset_memory_stats, set_memory_growth, set_synchronous_execution, set_visible_devices,
)
from autograph.api.namespaces import publish as _publish

__all__ = [
    "get_memory_growth", "get_memory_info", "get_synchronous_execution", "get_visible_devices", "list_logical_devices",
    "list_physical_devices", "reset_memory_stats", "set_memory_growth", "set_synchronous_execution",
    "set_visible_devices",
]

_publish(__name__)
