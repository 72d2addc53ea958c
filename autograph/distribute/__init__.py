"""`tf.distribute`: sweeps, synchronous training and parameter servers, on Ray. It needs the extra `ray`."""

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
