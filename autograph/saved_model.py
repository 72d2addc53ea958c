"""Saving and loading models, in TensorFlow's SavedModel format."""

# fmt: off
# isort: off
from autograph.api.namespaces import publish as _publish
from autograph.export.functions import DEFAULT_SIGNATURE as DEFAULT_SERVING_SIGNATURE_DEF_KEY
from autograph.export.loading import load
from autograph.export.saving import save

__all__ = ["DEFAULT_SERVING_SIGNATURE_DEF_KEY", "load", "save"]

_publish(__name__)
