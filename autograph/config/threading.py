"""`tf.config.threading`: how many threads compiled code uses."""

# fmt: off
# isort: off
from autograph.api.config import (
    get_inter_op_parallelism_threads, get_intra_op_parallelism_threads, set_inter_op_parallelism_threads,
    set_intra_op_parallelism_threads,
)
from autograph.api.namespaces import publish as _publish

__all__ = [
    "get_inter_op_parallelism_threads", "get_intra_op_parallelism_threads", "set_inter_op_parallelism_threads",
    "set_intra_op_parallelism_threads",
]

_publish(__name__)
