"""Exporting functions to ONNX, with their loops and branches."""

from autograph.api.namespaces import publish as _publish
from autograph.api.onnx import export

__all__ = ["export"]

_publish(__name__)
