"""Datasets: pipelines of items that a loop in the graph can step through."""

from autograph.api.namespaces import publish as _publish
from autograph.data import experimental
from autograph.data.dataset import AUTOTUNE, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Dataset
from autograph.data.iterators import Iterator

__all__ = ["AUTOTUNE", "INFINITE_CARDINALITY", "UNKNOWN_CARDINALITY", "Dataset", "Iterator", "experimental"]

_publish(__name__)
