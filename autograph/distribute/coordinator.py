"""Scheduling calls on the workers of a ParameterServerStrategy."""

from autograph.api.distribute.coordinator import ClusterCoordinator, PerWorkerValues, RemoteValue
from autograph.api.namespaces import publish as _publish

__all__ = ["ClusterCoordinator", "PerWorkerValues", "RemoteValue"]

_publish(__name__)
