"""Scheduling calls on the workers of a ParameterServerStrategy."""

from autograph.api.namespaces import publish as _publish
from autograph.distribute.scheduling import ClusterCoordinator, PerWorkerValues, RemoteValue

__all__ = ["ClusterCoordinator", "PerWorkerValues", "RemoteValue"]

_publish(__name__)
