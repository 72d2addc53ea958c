"""`tf.test`: questions that tests and benchmarks ask about devices."""

import typing as _typing

# fmt: off
# isort: off
from autograph.api.devices import gpu_device_name
from autograph.api.namespaces import publish as _publish

if _typing.TYPE_CHECKING:
    from autograph.test import experimental

__all__ = ["experimental", "gpu_device_name"]

_publish(__name__)
