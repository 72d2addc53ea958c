"""The names that TensorFlow also, or only, has here."""

from autograph.api.namespaces import publish as _publish
from autograph.distribute import coordinator
from autograph.distribute.mirrored import MultiWorkerMirroredStrategy
from autograph.distribute.servers import ParameterServerStrategy
from autograph.distribute.values import ValueContext

__all__ = ["MultiWorkerMirroredStrategy", "ParameterServerStrategy", "ValueContext", "coordinator"]

_publish(__name__)
