"""The errors that ops raise."""

# fmt: off
# isort: off
from autograph.api.namespaces import publish as _publish
from runtime.errors import (
    DataLossError, InvalidArgumentError, NotFoundError, OpError, OutOfRangeError, ResourceExhaustedError,
)

__all__ = [
    "DataLossError", "InvalidArgumentError", "NotFoundError", "OpError", "OutOfRangeError", "ResourceExhaustedError",
]

_publish(__name__)
