"""The names that TensorFlow also, or only, has here."""

from autograph.api.distribute.mirrored import MultiWorkerMirroredStrategy
from autograph.api.distribute.servers import ParameterServerStrategy
from autograph.api.distribute.values import ValueContext
from autograph.api.namespaces import publish as _publish
from autograph.distribute import coordinator

__all__ = ["MultiWorkerMirroredStrategy", "ParameterServerStrategy", "ValueContext", "coordinator"]

_publish(__name__)
