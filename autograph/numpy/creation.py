"""Functions that make new arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograph.numpy import sizes
from autograph.numpy.operands import tensor
from autograph.numpy.registry import implements
from autograph.tracing.tensor import Tensor


@implements(np.array, gives_arrays=True)
def array(object: Any, dtype: Any = None, *, ndmin: int = 0) -> Tensor:
    return sizes.with_rank(tensor(object, dtype), ndmin)
