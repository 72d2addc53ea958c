"""`tf.config.optimizer`: the switches of the graph optimiser."""

# fmt: off
# isort: off
from autograph.api.namespaces import publish as _publish
from autograph.runtime.optimize.options import get_experimental_options, set_experimental_options

__all__ = ["get_experimental_options", "set_experimental_options"]

_publish(__name__)
