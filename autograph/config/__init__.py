"""`tf.config`: how functions are run, on which devices and with how many threads."""

import typing as _typing

# fmt: off
# isort: off
from autograph.api.config import functions_run_eagerly, run_functions_eagerly
from autograph.api.devices import (
    LogicalDevice, PhysicalDevice, get_soft_device_placement, get_visible_devices, list_logical_devices,
    list_physical_devices, set_soft_device_placement, set_visible_devices,
)
from autograph.api.namespaces import publish as _publish

if _typing.TYPE_CHECKING:
    from autograph.config import experimental, optimizer, threading

__all__ = [
    "LogicalDevice", "PhysicalDevice", "experimental", "functions_run_eagerly", "get_soft_device_placement",
    "get_visible_devices", "list_logical_devices", "list_physical_devices", "optimizer", "run_functions_eagerly",
    "set_soft_device_placement", "set_visible_devices", "threading",
]

_publish(__name__)
