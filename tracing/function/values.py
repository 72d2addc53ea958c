"""Plain values: the immutable Python objects that are compared by what they are, and not by which they are."""

from __future__ import annotations

import operator
import types
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.tracing.composite import Composite
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.places import is_library
from autograph.tracing.staging.alternatives import OneOf, Unusable
from autograph.tracing.staging.dynamic_lists import DynamicList
from autograph.tracing.staging.orders import is_marked
from autograph.tracing.staging.structures import Carried, is_path_with_fields
from autograph.tracing.staging.text import has_fields
from autograph.tracing.tensor import TensorLike
from autograph.tracing.tensor_shape import is_measured
from autograph.tracing.tree import Bound

_SCALARS = frozenset({type(None), type(...), bool, int, float, complex, str, bytes})
_METHODS = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType, Bound)
_NEVER_PLAIN = (tuple, type, memoryview, weakref.ref, TensorLike, Composite, *_METHODS)
_SIGNS_OF_A_JOIN = (has_dynamic_length, has_fields, is_path_with_fields, is_marked, is_measured)


def is_joined(value: Any) -> bool:
    """Whether the value is not a tensor, but stands for whichever Python value the run decides on."""
    is_ours = type(value) in (OneOf, DynamicList, Unusable) or issubclass(type(value), Carried)
    return is_ours or any(test(value) for test in _SIGNS_OF_A_JOIN)


def is_plain(value: Any) -> bool:
    """Whether the value is a number, a string, a library's value such as a dtype or a date, or a tuple of those."""
    kind = type(value)
    if kind in _SCALARS:
        return kind is not str or not has_fields(value)
    if kind in (tuple, frozenset):
        return all(map(is_plain, value))
    if kind is slice:
        return is_plain((value.start, value.stop, value.step))
    if kind.__eq__ is object.__eq__ or kind.__hash__ is None or issubclass(kind, _NEVER_PLAIN) or is_joined(value):
        return False
    try:
        return is_library(value) and hash(value) is not None
    except TypeError:
        return False


def key_of(value: Any) -> tuple[Any, ...]:
    """What two plain values share only if no program could tell them apart. `1`, `1.0` and `True` differ."""
    kind = type(value)
    if kind in (float, complex, slice):
        return kind, repr(value)  # Makes NaN equal to itself, and 0.0 unequal to -0.0.
    if kind in (tuple, frozenset):
        return kind, kind(map(key_of, value))
    if issubclass(kind, np.generic):
        return value.dtype, value.tobytes()
    prints_its_value = kind not in _SCALARS and kind.__repr__ is not object.__repr__ and is_library(value)
    return (kind, value, repr(value)) if prints_its_value else (kind, value)  # Equal decimals may differ in digits.


def same_value(value: Any, recorded: Any) -> bool:
    """Whether any object could stand for a plain value."""
    if type(value) is not type(recorded):
        return False
    return value == recorded if type(value) in (int, str) else is_plain(value) and key_of(value) == key_of(recorded)


def same_values(values: Any, recorded: Sequence[Any]) -> bool:
    """Whether a collection holds the recorded objects, or plain values that could stand for them, in order."""
    return len(values) == len(recorded) and (
        all(map(operator.is_, values, recorded)) or all(a is b or same_value(a, b) for a, b in zip(values, recorded))
    )
