"""Looking up an enum's member by a value that a tensor decides."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from typing import Any

from autograph.operators import output
from autograph.operators.comparisons import equal
from autograph.operators.logic import truth
from autograph.tracing.errors import no_value
from autograph.tracing.staging.branches import first_match
from autograph.tracing.staging.flattening import is_staged
from autograph.tracing.tensor import TensorLike


def is_lookup(callee: Any, values: Sequence[Any]) -> bool:
    """Whether a call looks like `Colour(code)`, with a tensor in the code."""
    return isinstance(callee, enum.EnumType) and len(values) == 1 and is_staged(values, (TensorLike,))


def member(kind: Any, value: Any) -> Any:
    """`kind(value)`: whichever member has the value at run time."""
    if kind._missing_.__func__ is not vars(enum.Enum)["_missing_"].__func__:  # As a Flag's, which makes new members.
        raise no_value(value, f"`{kind.__name__}._missing_`")

    def has_it(each: enum.Enum) -> Any:
        return truth(equal(each.value, value))

    def complain() -> None:
        raise ValueError(output.formatted(repr, value) + f" is not a valid {kind.__qualname__}")

    return first_match([(functools.partial(has_it, each), lambda each=each: each) for each in kind], complain)
