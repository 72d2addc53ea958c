"""Automatic differentiation in both modes."""

from autograph.api.namespaces import publish as _publish
from autograph.tracing.gradients.accumulator import ForwardAccumulator
from autograph.tracing.gradients.tape import GradientTape

__all__ = ["ForwardAccumulator", "GradientTape"]

_publish(__name__)
