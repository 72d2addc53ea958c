"""`is`, `in`, `==` and chains of comparisons."""

from __future__ import annotations

import collections
import dataclasses
import operator
from collections.abc import Callable
from types import FunctionType, MappingProxyType, SimpleNamespace
from typing import Any

from autograph.operators import iteration, mappings, objects
from autograph.operators.logic import and_, not_, truth
from autograph.operators.ranges import StagedRange
from autograph.runtime import ops
from autograph.tracing import arrays
from autograph.tracing import random_generators as generators
from autograph.tracing.context import is_tracing, state
from autograph.tracing.errors import no_value
from autograph.tracing.function.function_trace import FunctionTrace
from autograph.tracing.ndarrays.array import TracedArray
from autograph.tracing.ndarrays.by_value import ArrayValue
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.places import is_library
from autograph.tracing.places.ownership import original_code
from autograph.tracing.staging import sequences
from autograph.tracing.staging.alternatives import OneOf, Unusable, holds_where, possible, present, split
from autograph.tracing.staging.branches import branch
from autograph.tracing.staging.cursors import Zipped
from autograph.tracing.staging.flattening import is_staged
from autograph.tracing.staging.identity import require_distinct
from autograph.tracing.staging.path_conditions import all_of, any_of, negation
from autograph.tracing.staging.structures import is_path_with_fields
from autograph.tracing.staging.text import guarded, has_fields
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.unwinding import caught
from autograph.tracing.weak import WeakScalar, is_number, weak

_UNSETTLED = (OneOf, Unusable)
_KEYED = (dict, MappingProxyType, set, frozenset, *mappings.VIEWS)


def _for_each_alternative(compare: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    return split(left, lambda first: split(right, lambda second: compare(first, second)))


def is_(left: Any, right: Any) -> Any:
    """`left is right`."""
    if not is_tracing():
        return left is right
    left, right = sorted((present(left), present(right)), key=lambda side: type(side) is not OneOf)
    if type(left) is OneOf and right is None and Unusable not in (type(option) for _, option in possible(left)):
        return holds_where(left, lambda option: option is None)
    if type(left) in _UNSETTLED or type(right) in _UNSETTLED:
        return _for_each_alternative(is_, left, right)
    if left is right:
        return True
    if type(left) is TracedArray is type(right):
        return left._is(right)
    if any(isinstance(side, generators.StagedGenerator) for side in (left, right)):
        are_alike = generators.kind_of(left) is generators.kind_of(right)
        return are_alike and weak(generators.address(left) == generators.address(right))
    if left is not None and right is not None:
        caught.refuse_identity(left, right)
    if is_number(left) and is_number(right) and WeakScalar in (type(left), type(right)):
        kinds = {side._python_type if isinstance(side, WeakScalar) else type(side) for side in (left, right)}
        if kinds == {bool} and isinstance(flag := right if isinstance(left, WeakScalar) else left, bool):
            other = left if flag is right else right
            return other if flag else negation(other)
        return len(kinds) == 1 and left == right
    require_distinct(left, right)
    are_copied = any(isinstance(left, kind) and isinstance(right, kind) for kind in (Tensor, tuple))
    return are_copied and isinstance(state.trace, FunctionTrace) and state.trace.stand_ins.are_one(left, right)


def is_not(left: Any, right: Any) -> Any:
    """`left is not right`."""
    return not_(is_(left, right))


def equal(left: Any, right: Any) -> Any:
    """`left == right`."""
    return _equality(operator.eq, left, right) if is_tracing() else left == right


def not_equal(left: Any, right: Any) -> Any:
    """`left != right`."""
    return _equality(operator.ne, left, right) if is_tracing() else left != right


def _equality(compare: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if type(left) in _UNSETTLED or type(right) in _UNSETTLED:
        return _for_each_alternative(lambda first, second: _equality(compare, first, second), left, right)
    for path in filter(is_path_with_fields, (left, right)):
        raise no_value(guarded(str(path)), "comparing the path")
    left, right = _compared_fields(left, right, operator.eq)
    if type(left).__eq__ is SimpleNamespace.__eq__ is type(right).__eq__:
        left, right = vars(left), vars(right)
    are_alike = all(isinstance(side, _KEYED) and is_library(type(side).__eq__) for side in (left, right))
    if are_alike and any(map(mappings.has_conditional_keys, (left, right))):
        raise no_value(left, "comparing keys that a tensor decides")
    for container in (list, tuple, dict):
        natively = type(left).__eq__ is container.__eq__ is type(right).__eq__
        if natively and is_staged((left, right), (TensorLike,)):
            same = _same_entries(left, right) if container is dict else _same_items(left, right)
            return same if compare is operator.eq else not_(same)
    if type(left).__eq__ is object.__eq__:
        require_distinct(left, right)
    if compare is operator.ne and type(left).__ne__ is object.__ne__ and type(type(left).__eq__) is FunctionType:
        return not_(left == right)  # Python would insist on a real bool.
    return compare(left, right)


def _compared_fields(left: Any, right: Any, compare: Callable[[Any, Any], Any]) -> list[Any]:
    """The operands, or their fields if they are dataclasses with a method that Python wrote, which has no source."""
    method = getattr(type(left), f"__{compare.__name__}__")
    code = original_code(method) if type(method) is FunctionType else None
    is_generated = dataclasses.is_dataclass(left) and code is not None and code.co_filename == "<string>"
    if not (is_generated and type(left) is type(right) and is_staged((left, right), (TensorLike,))):
        return [left, right]
    names = [field.name for field in dataclasses.fields(left) if field.compare]
    return [[getattr(side, name) for name in names] for side in (left, right)]


def _same(first: Any, second: Any) -> Any:
    return first is second or truth(equal(first, second))


def _same_items(left: Any, right: Any) -> Any:
    if not (has_dynamic_length(left) or has_dynamic_length(right)):
        return len(left) == len(right) and all_of(map(_same, left, right))
    pairs = iteration.GraphIterator(Zipped([sequences.cursor(left), sequences.cursor(right)]))
    lengths_agree = truth(sequences.length(left) == sequences.length(right))
    if not (left and right):
        return lengths_agree
    return branch(lengths_agree, lambda: not_(iteration.finds(pairs, lambda pair: not_(_same(*pair)))), lambda: False)


def _same_entries(left: Any, right: Any) -> Any:
    return left.keys() == right.keys() and all_of(_same(left[key], right[key]) for key in left)


def in_(item: Any, container: Any) -> Any:
    """`item in container`."""
    if not is_tracing():
        return item in container
    if type(item) in _UNSETTLED or type(container) in _UNSETTLED:
        return _for_each_alternative(in_, item, container)
    method = getattr(type(container), "__contains__", None)
    if method is not None and objects.is_host_object(container):
        return truth(objects.Items(container).holds(item))
    if isinstance(container, TensorLike) and (container._rank == 1 or isinstance(container, ArrayValue)):
        return item is not None and weak(arrays.reduce(ops.reduce_any, container == item))
    if isinstance(container, StagedRange) or (type(container) is range and isinstance(item, TensorLike)):
        return StagedRange(container.start, container.stop, container.step).holds(item)
    if type(method) is FunctionType and not isinstance(container, TensorLike):
        return truth(method(container, item))
    if isinstance(container, dict):
        return mappings.contains(container, item)
    if has_fields(item) or (isinstance(item, WeakScalar) and isinstance(container, (bytes, bytearray))):
        raise no_value(item, "`in`")
    is_sequence = isinstance(container, (list, tuple, collections.deque, *mappings.VIEWS))
    if iteration.is_staged_iterable(container) or (method is None and not isinstance(container, str)):
        return iteration.finds(container, lambda each: _same(each, item))
    can_scan = is_sequence or isinstance(container, (set, frozenset))
    if can_scan and is_staged((item, list(container) if is_sequence else ()), (TensorLike,)):
        return any_of(_same(each, item) for each in container)
    return item in container


def not_in(item: Any, container: Any) -> Any:
    """`item not in container`."""
    return not_(in_(item, container))


_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def ordered(left: Any, symbol: str, right: Any) -> Any:
    """`left < right`, or another such comparison. Tuples and lists of tensors are compared item by item."""
    if is_tracing():
        if type(left) in _UNSETTLED or type(right) in _UNSETTLED:
            return _for_each_alternative(lambda first, second: ordered(first, symbol, second), left, right)
        left, right = _compared_fields(left, right, _ORDERS[symbol])
    are_sequences = any(isinstance(left, kind) and isinstance(right, kind) for kind in (list, tuple))
    if not (are_sequences and is_tracing() and is_staged((left, right), (TensorLike,))):
        return _ORDERS[symbol](left, right)
    left, right = sequences.expanded(left), sequences.expanded(right)
    if has_dynamic_length(left) or has_dynamic_length(right):
        raise no_value(left, "ordering lists whose lengths a tensor decides")
    if not (left and right):
        return _ORDERS[symbol](len(left), len(right))
    return branch(
        _same(left[0], right[0]),
        lambda: ordered(left[1:], symbol, right[1:]),
        lambda: truth(ordered(left[0], symbol, right[0])),
    )


_OTHERS = {"==": equal, "!=": not_equal, "is": is_, "is not": is_not, "in": in_, "not in": not_in}


def chain(left: Any, symbol: str, operand: Callable[[], Any], *rest: Any) -> Any:
    """`left < operand() <= ...`, with each operand evaluated once, and none after the first link that fails."""
    right = operand()
    link = ordered(left, symbol, right) if symbol in _ORDERS else _OTHERS[symbol](left, right)
    return and_(link, lambda: chain(right, *rest)) if rest else link
