"""Optimisers."""

# fmt: off
# isort: off
from autograph.api.namespaces import publish as _publish
from autograph.api.optimizers import Adam, RMSprop, SGD

__all__ = ["SGD", "Adam", "RMSprop"]

_publish(__name__)
