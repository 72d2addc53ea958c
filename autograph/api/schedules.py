"""Learning rates that are functions of the step, with the arguments and the arithmetic of Keras 3."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from autograph.api.elementwise import ceil, cos, floor
from autograph.tracing.arithmetic import maximum, minimum
from autograph.tracing.arrays import cast, select
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor


class LearningRateSchedule:
    """The base class of schedules. A subclass defines `__call__(step)`."""

    _holds_places = True

    def __call__(self, step: Any) -> Tensor:
        """The rate after so many steps."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, step).")


def _start(rate: Any, step: Any) -> tuple[Tensor, Tensor]:
    """The first rate, and the step in its dtype."""
    rate = as_tensor(float(rate) if isinstance(rate, int) else rate)
    return rate, cast(step, rate.dtype)


@dataclasses.dataclass(eq=False)
class ExponentialDecay(LearningRateSchedule):
    """The rate is multiplied by `decay_rate` over every `decay_steps`: smoothly, or with `staircase` all at once."""

    initial_learning_rate: Any
    decay_steps: Any
    decay_rate: Any
    staircase: bool = False
    name: str = "ExponentialDecay"

    def __call__(self, step: Any) -> Tensor:
        rate, step = _start(self.initial_learning_rate, step)
        periods = step / self.decay_steps
        return rate * self.decay_rate ** (floor(periods) if self.staircase else periods)


@dataclasses.dataclass(eq=False)
class PiecewiseConstantDecay(LearningRateSchedule):
    """`values[i]` up to and including step `boundaries[i]`, and then the last value."""

    boundaries: Sequence[Any]
    values: Sequence[Any]
    name: str = "PiecewiseConstant"

    def __post_init__(self) -> None:
        if len(self.values) != len(self.boundaries) + 1:
            raise ValueError(f"{len(self.boundaries)} boundaries need one more value, not {len(self.values)} values.")

    def __call__(self, step: Any) -> Tensor:
        return as_tensor(list(self.values))[sum(cast(step > boundary, "int32") for boundary in self.boundaries)]


@dataclasses.dataclass(eq=False)
class PolynomialDecay(LearningRateSchedule):
    """The rate falls to `end_learning_rate` in `decay_steps`. With `cycle`, the end moves on whenever it is passed."""

    initial_learning_rate: Any
    decay_steps: Any
    end_learning_rate: Any = 0.0001
    power: Any = 1.0
    cycle: bool = False
    name: str = "PolynomialDecay"

    def __call__(self, step: Any) -> Tensor:
        rate, step = _start(self.initial_learning_rate, step)
        periods = step / self.decay_steps
        progress = periods / maximum(ceil(periods), 1) if self.cycle else minimum(periods, 1)
        return (rate - self.end_learning_rate) * (1 - progress) ** self.power + self.end_learning_rate


@dataclasses.dataclass(eq=False)
class CosineDecay(LearningRateSchedule):
    """Half a cosine, down to `alpha` times the peak. Given a `warmup_target`, the rate first rises to that."""

    initial_learning_rate: Any
    decay_steps: Any
    alpha: Any = 0.0
    name: str = "CosineDecay"
    warmup_target: Any = None
    warmup_steps: Any = 0

    def __call__(self, step: Any) -> Tensor:
        rate, step = _start(self.initial_learning_rate, step)
        peak, warmup = (rate, 0) if self.warmup_target is None else (self.warmup_target, self.warmup_steps)
        wave = (1 + cos(math.pi * minimum((step - warmup) / self.decay_steps, 1))) / 2
        return select(
            step < warmup, rate + (peak - rate) * step / warmup, peak * (self.alpha + (1 - self.alpha) * wave)
        )
