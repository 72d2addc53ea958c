"""`tf.data`: datasets, which are pipelines of items that a loop in the graph can step through.

A pipeline is a tree of *stages*. Each is written once, against an *executor* that runs it in Python or adds it to a
graph. Read `stage.py` and `executors.py` first, then `dataset.py`, which chooses the stages, and `iterators.py`.
Only the names in `__all__` are public.
"""

from autograph.api.namespaces import publish as _publish
from autograph.data import experimental
from autograph.data.dataset import AUTOTUNE, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Dataset
from autograph.data.iterators import Iterator

__all__ = ["AUTOTUNE", "INFINITE_CARDINALITY", "UNKNOWN_CARDINALITY", "Dataset", "Iterator", "experimental"]

_publish(__name__)
