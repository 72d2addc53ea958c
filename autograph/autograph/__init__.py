"""Looking at conversion, and steering it."""

from autograph.api.conversion import to_code, to_graph
from autograph.api.namespaces import publish as _publish
from autograph.autograph import experimental

__all__ = ["experimental", "to_code", "to_graph"]

_publish(__name__)
