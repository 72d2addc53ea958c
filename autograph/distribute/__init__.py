"""`tf.distribute`: sweeps, synchronous training and parameter servers, on Ray. It needs the extra `ray`.

The *driver*, which is the user's process, traces. Workers are sent graphs and arrays, never the user's source. Read
`transport.py` first, for how a graph gets to a worker, and then `worker.py` and `worker_group.py`. On those are built
`sweep.py`, `mirrored.py`, `remote.py`, and `servers.py` with `scheduling.py`. Only the names in `__all__` are public.
"""

# fmt: off
# isort: off
from autograph.distribute.cluster import connect, shutdown
from autograph.distribute.mirrored import MirroredStrategy, MultiWorkerMirroredStrategy
from autograph.distribute.servers import ParameterServerStrategy
from autograph.distribute.strategy import (
    ReplicaContext, Strategy, get_replica_context, get_strategy, has_strategy, in_cross_replica_context,
)
from autograph.distribute.sweep import map
from autograph.distribute.values import InputContext, PerReplica as DistributedValues, ReduceOp
from autograph.api.namespaces import publish as _publish
from autograph.distribute import coordinator, experimental

__all__ = [
    "DistributedValues", "InputContext", "MirroredStrategy", "MultiWorkerMirroredStrategy", "ParameterServerStrategy",
    "ReduceOp", "ReplicaContext", "Strategy", "connect", "coordinator", "experimental", "get_replica_context",
    "get_strategy", "has_strategy", "in_cross_replica_context", "map", "shutdown",
]

_publish(__name__)
