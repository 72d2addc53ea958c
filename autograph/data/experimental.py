"""The Optional that an iterator gives, and the older names of the constants of `tf.data`."""

from autograph.api.data.dataset import AUTOTUNE, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY
from autograph.api.data.optional import Optional
from autograph.api.namespaces import publish as _publish

__all__ = ["AUTOTUNE", "INFINITE_CARDINALITY", "UNKNOWN_CARDINALITY", "Optional"]

_publish(__name__)
