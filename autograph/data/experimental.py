"""The Optional that an iterator gives, and the older names of the constants of `tf.data`."""

from autograph.api.namespaces import publish as _publish
from autograph.data.dataset import AUTOTUNE, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY
from autograph.data.optional import Optional

__all__ = ["AUTOTUNE", "INFINITE_CARDINALITY", "UNKNOWN_CARDINALITY", "Optional"]

_publish(__name__)
