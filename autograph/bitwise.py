"""Ops on the bits of integers."""

# fmt: off
# isort: off
from autograph.api.elementwise import bitwise_and, bitwise_or, bitwise_xor, invert
from autograph.api.namespaces import publish as _publish
from autograph.tracing.arithmetic import left_shift, right_shift

__all__ = ["bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"]

_publish(__name__)
