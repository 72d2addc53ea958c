"""`tf.test.experimental`: waiting for devices."""

# fmt: off
# isort: off
from autograph.api.devices import sync_devices
from autograph.api.namespaces import publish as _publish

__all__ = ["sync_devices"]

_publish(__name__)
