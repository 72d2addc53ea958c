"""The built-ins that count, go through or ask about their arguments. Each falls back on the real one."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from autograph.operators import comprehensions, iteration, library, mappings, upcalls
from autograph.operators.comparisons import in_, is_, is_not, ordered
from autograph.operators.exceptions import handled_by
from autograph.operators.iteration import GraphIterator, cursor_of, drive, has_cursor, is_staged_iterable
from autograph.operators.logic import not_, truth
from autograph.operators.materialised import Materialised
from autograph.operators.ranges import StagedRange
from autograph.operators.summation import COMPENSATES, Sum
from autograph.runtime import ops
from autograph.tracing import arrays
from autograph.tracing.context import state
from autograph.tracing.errors import no_value
from autograph.tracing.ndarrays.array import NumpyScalar, TracedArray
from autograph.tracing.ndarrays.by_value import ArrayValue, is_instance
from autograph.tracing.operands import as_tensor, has_dynamic_length
from autograph.tracing.random_generators import StagedGenerator
from autograph.tracing.staging import defaults, identity, sequences
from autograph.tracing.staging.abstract_values import NOTHING
from autograph.tracing.staging.alternatives import OneOf, Unusable, possible, present, split
from autograph.tracing.staging.branches import branch
from autograph.tracing.staging.cursors import Counting, Cursor, Endless, Indexed, Zipped
from autograph.tracing.staging.dynamic_lists import DynamicList
from autograph.tracing.staging.failures import check
from autograph.tracing.staging.flattening import is_staged
from autograph.tracing.staging.path_conditions import all_of
from autograph.tracing.staging.text import Text
from autograph.tracing.tensor import TensorLike
from autograph.tracing.tracebacks import user_frames
from autograph.tracing.unwinding import caught
from autograph.tracing.weak import WeakScalar, weak

_NOT_GIVEN: Any = object()
_MOST_ROWS_LISTED = 65  # Of an array. In a longer list they are copies, and not views.


class Accumulator:
    """Holds a reduction's value so far, in a place."""

    _holds_places = True

    def __init__(self, value: Any = NOTHING) -> None:
        self.value = value
        self.has_value: Any = value is not NOTHING


def len_(value: Any) -> Any:
    """`len`."""
    if has_dynamic_length(value):
        return sequences.length(value)
    if mappings.has_conditional_keys(value):
        return mappings.length(value)
    if isinstance(value, TensorLike) and value._shape and value._shape[0] is not None:
        return value._shape[0]
    if isinstance(value, (TensorLike, StagedRange)) and isinstance(cursor := cursor_of(value), Indexed):
        return cursor.length
    if has_cursor(value) and hasattr(value, "_length"):
        return sequences.as_index(value._length())
    method = getattr(type(value), "__len__", None)
    if type(method) is FunctionType:  # Python would insist on a real int.
        return sequences.as_index(method(value))
    return len(value)


def range_(*bounds: Any) -> Any:
    """`range`."""
    bounds = tuple(bound[()] if type(bound) is TracedArray else bound for bound in bounds)
    if any(isinstance(bound, TensorLike) for bound in bounds):
        return StagedRange(*bounds)
    # Under `jit`, what is made of a long range, such as a `zip` or a comprehension, is staged too.
    is_staged = state.numpy and not state.numpy.unrolls and range(*bounds)[iteration.FEW_ITERATIONS :]
    return StagedRange(*bounds) if is_staged else range(*bounds)


def list_(iterable: Any = ()) -> list[Any]:
    """`list`."""
    iterable = iteration.opened(iterable)
    if isinstance(iterable, (list, tuple)) or not is_staged_iterable(iterable):
        iteration.check_advance(iterable)
        return list(iterable)
    if isinstance(iterable, TensorLike) and iterable._shape and iterable._shape[0] is not None:
        return list(iterable)
    if type(iterable) is TracedArray and (iterable._shape or (0,))[0] in range(_MOST_ROWS_LISTED):
        return list(iter(iterable))
    return comprehensions.list_of(comprehensions.each(iterable, iter))


def tuple_(iterable: Any = ()) -> tuple[Any, ...]:
    """`tuple`."""
    return iterable if type(iterable) is tuple else tuple(list_(iterable))


def iter_(iterable: Any, *sentinel: Any) -> Any:
    """`iter`."""
    if sentinel:
        return iter(upcalls.call(iterable), *sentinel)
    iterable = list_(iterable) if mappings.has_conditional_keys(iterable) else iterable
    is_ours = isinstance(iterable, (TensorLike, StagedRange, TracedArray)) or has_dynamic_length(iterable)
    return GraphIterator(_cursor(iterable), is_shared=True) if is_ours else iteration.python_items(iterable)


def next_(iterator: Any, default: Any = _NOT_GIVEN) -> Any:
    """`next`."""

    def otherwise() -> Any:
        return next(iter(())) if default is _NOT_GIVEN else default

    if isinstance(iterator, GraphIterator):
        return iterator.advance(otherwise)
    if default is not _NOT_GIVEN and isinstance(iterator, Iterator) and has_cursor(iterator):
        return GraphIterator(_cursor(iterator)).advance(otherwise)
    if iteration.steps_of(iterator) is None or isinstance(iterator, dict):
        iteration.check_advance(iterator)
        return next(iterator) if default is _NOT_GIVEN else next(iterator, default)
    first = Accumulator()

    def keep(item: Any) -> bool:
        first.value = item
        return True

    return branch(iteration.finds(iterator, keep), lambda: first.value, otherwise)


def _cursor(iterable: Any) -> Cursor:
    """A cursor for something that goes in step with a tensor, even if Python could go through it alone."""
    if cursor := cursor_of(iterable):
        return cursor
    if type(iterable) is range:
        return Counting(iterable.start, iterable.stop, iterable.step)
    if type(iterable) is itertools.count:
        first = next(iterable)
        return Endless(first, next(iterable) - first)
    if isinstance(iterable, np.ndarray):
        return _cursor(state.numpy.adopted(iterable) if state.numpy else as_tensor(iterable))
    if type(iterable) is itertools.repeat and operator.length_hint(iterable, -1) < 0:
        return Zipped([Endless(0)], functools.partial(lambda item, positions: item, next(iterable)))
    if not isinstance(iterable, Iterator):
        return sequences.cursor(_as_sequence(iterable))
    materialised = Materialised(iterable)
    return Zipped([sequences.cursor(materialised.items)], lambda row: materialised.checked(row[0]))


def _as_sequence(iterable: Any) -> Any:
    return iterable if isinstance(iterable, (list, tuple)) else list_(iterable)


def _zip_lazily(iterables: tuple[Any, ...], lead: int) -> Iterator[Any]:
    """`zip`, where the iterable at `lead` has no cursor. So it runs the loop, and the others keep up with it."""
    before, after = (
        [GraphIterator(_cursor(each)) for each in part] for part in (iterables[:lead], iterables[lead + 1 :])
    )

    def have_more(iterators: list[GraphIterator]) -> Any:
        return all_of([each.has_more() for each in iterators])

    def row(item: Any) -> tuple[Any, ...]:
        return (*(each.take() for each in before), item, *(each.take() for each in after))

    steps = comprehensions.While(iterables[lead], lambda item: have_more(after), row, lambda: have_more(before))
    return comprehensions.generator(steps)


def zip_(*iterables: Any, strict: bool = False) -> Any:
    """`zip`."""
    if len(iterables) == 1 and type(iterables[0]) is DynamicList:
        return iter(sequences.columns_of(iterables[0]))
    if DynamicList in map(type, iterables):
        return iter(sequences.columns_of(DynamicList.of(iterables)))
    iterables = tuple(
        list_(each) if mappings.has_conditional_keys(each) else iteration.opened(each) for each in iterables
    )
    deferred = [position for position, each in enumerate(iterables) if iteration.is_deferred(each)]
    _require_separate([iterables[position] for position in deferred])
    others = [each for position, each in enumerate(iterables) if position not in deferred[:1]]
    if deferred and not strict and all(map(_is_plain_sequence, others)):
        return _zip_lazily(iterables, deferred[0])
    materialised = {position: Materialised(iterables[position]) for position in deferred}
    iterables = tuple(materialised[at].items if at in materialised else each for at, each in enumerate(iterables))

    def checked(row: Any) -> tuple[Any, ...]:
        return tuple(materialised[at].checked(item) if at in materialised else item for at, item in enumerate(row))

    staged = [each for each in iterables if has_cursor(each)]
    beside = [each for each in iterables if not has_cursor(each) and type(each) not in (range, itertools.count)]
    # Beside a Python list, a tensor of known length is unrolled, since the list may hold anything at all.
    if not staged or (beside and all(map(_has_known_length, staged))):
        rows = zip(*(iteration.python_items(sequences.expanded(each)) for each in iterables), strict=strict)
        return map(checked, rows) if materialised else rows
    _require_separate(staged)
    cursors = [_cursor(each) for each in iterables]
    if strict:
        lengths = [len_(each) for each in iterables]
        for position, length in enumerate(lengths[1:], 2):
            check(length == lengths[0], ValueError(f"zip() argument {position} differs in length from argument 1"))
    return GraphIterator(Zipped(cursors, checked))


def _require_separate(iterables: list[Any]) -> None:
    iterators = [id(each) for each in iterables if isinstance(each, Iterator)]
    if len(set(iterators)) < len(iterators):
        raise no_value(iterables[0], "reading it twice in one `zip`")


def _is_plain_sequence(iterable: Any) -> bool:
    """Whether asking it for an item that is then not taken does no harm, as it would to a dataset or `iter(x)`."""
    return not has_cursor(iterable) or isinstance(iterable, (TensorLike, StagedRange, TracedArray, list, tuple))


def _has_known_length(iterable: Any) -> bool:
    if isinstance(iterable, GraphIterator):
        return iterable._source.polls_freely and isinstance(iterable._source.poll(iterable._position)[0], bool)
    is_sized = isinstance(iterable, (TensorLike, TracedArray)) or has_dynamic_length(iterable)
    return is_sized and isinstance(len_(iterable), int)


def enumerate_(iterable: Any, start: Any = 0) -> Any:
    """`enumerate`."""
    first, iterable = sequences.as_index(start), iteration.opened(iterable)
    if iteration.steps_of(iterable) is not None:
        counter = Accumulator(first - 1)

        def numbered(item: Any) -> tuple[Any, Any]:
            counter.value += 1
            return counter.value, item

        return comprehensions.generator(comprehensions.each(iterable, functools.partial(map, numbered)))
    if has_cursor(iterable):
        return GraphIterator(Zipped([Endless(first), _cursor(iterable)]))
    items = iteration.python_items(iterable)
    return enumerate(items, first) if isinstance(first, int) else ((first + at, item) for at, item in enumerate(items))


def reversed_(sequence: Any) -> Any:
    """`reversed`."""
    sequence = list_(sequence) if mappings.has_conditional_keys(sequence) else sequence
    cursor = cursor_of(sequence) if not isinstance(sequence, GraphIterator) else None
    return GraphIterator(cursor.reversed()) if isinstance(cursor, Indexed) else reversed(sequence)


def product_(*iterables: Any, repeat: int = 1) -> Any:
    """`itertools.product`."""
    if not any(map(is_staged_iterable, iterables)):
        return itertools.product(*map(iteration.python_items, iterables), repeat=repeat)
    factors = [
        each if isinstance(each, (StagedRange, TensorLike, TracedArray)) else list_(each) for each in iterables
    ] * repeat

    def step(chosen: tuple[Any, ...]) -> Any:
        if len(chosen) == len(factors):
            return chosen
        return comprehensions.each(factors[len(chosen)], functools.partial(map, lambda item: step((*chosen, item))))

    return comprehensions.generator(step(())) if factors else iter([()])


def map_(function: Any, *iterables: Any) -> Any:
    """`map`."""
    apply = upcalls.call(function)
    source = zip_(*iterables) if len(iterables) != 1 else iterables[0]
    make = functools.partial(itertools.starmap if len(iterables) != 1 else map, apply)
    return comprehensions.generator(comprehensions.each(source, make))


def filter_(function: Any, iterable: Any) -> Any:
    """`filter`."""
    test = truth if function is None else upcalls.call(function)

    def step(item: Any) -> Any:
        return comprehensions.when(test(item), lambda: item)

    return comprehensions.generator(comprehensions.each(iterable, functools.partial(map, step)))


def any_(iterable: Any) -> Any:
    """`any`."""
    if isinstance(iterable, TensorLike) and iterable._rank == 1:
        return weak(arrays.reduce(ops.reduce_any, iterable if iterable.dtype.is_bool else iterable != 0))
    return iteration.finds(iterable, truth)


def all_(iterable: Any) -> Any:
    """`all`."""
    if isinstance(iterable, TensorLike) and iterable._rank == 1:
        return weak(arrays.reduce(ops.reduce_all, iterable if iterable.dtype.is_bool else iterable != 0))
    return not_(iteration.finds(iterable, not_))


def sum_(iterable: Any, /, start: Any = 0) -> Any:
    """`sum`."""
    iterable = iteration.opened(iterable)
    if isinstance(iterable, TensorLike) and iterable._rank:
        like, whole = (ArrayValue.of, "int64") if isinstance(iterable, ArrayValue) else (as_tensor, "int32")
        addends = like(arrays.cast(iterable, whole)) if iterable.dtype.is_bool else iterable
        if state.fast_math or addends.dtype.is_integer:
            return start + like(arrays.reduce(ops.reduce_sum, addends, 0))
        # Floats add in order. Taking away the sum of no rows changes nothing, but gives the start their type.
        return _fold(operator.add, addends, start - like(arrays.reduce(ops.reduce_sum, addends[:0], 0))).value
    if not is_staged_iterable(iterable) and not (COMPENSATES and is_staged((iterable, start))):
        iteration.check_advance(iterable)
        return sum(iterable, start)
    total = Sum(start)
    drive(iterable, total.add)
    return total.total()


def _fold(combine: Callable[[Any, Any], Any], iterable: Any, initial: Any = NOTHING) -> Accumulator:
    so_far = Accumulator(initial)

    def take(item: Any) -> None:
        so_far.value = branch(so_far.has_value, lambda: combine(so_far.value, item), lambda: item)
        so_far.has_value = True

    drive(iterable, take)
    return so_far


def reduce_(function: Any, iterable: Any, initial: Any = NOTHING) -> Any:
    """`functools.reduce`."""
    result = _fold(upcalls.call(function), iterable, initial)
    check(result.has_value, TypeError("reduce() of empty iterable with no initial value"))
    return result.value


def _extreme(real: Any, beats: str) -> Callable[..., Any]:
    def function(*values: Any, key: Any = None, default: Any = _NOT_GIVEN) -> Any:
        if not values or (len(values) > 1 and default is not _NOT_GIVEN):
            return real(*values, default=default)  # For its error.
        iterable = values if len(values) > 1 or type(values[0]) is DynamicList else values[0]

        def better(best: Any, other: Any) -> Any:
            wins = ordered(other, beats, best) if key is None else ordered(other[0], beats, best[0])
            return branch(truth(wins), lambda: other, lambda: best)

        if key is not None:
            measure = upcalls.call(key)
            iterable = map_(lambda item: (measure(item), item), iterable)
        best = _fold(better, iterable)

        def winner() -> Any:
            return best.value if key is None else present(best.value)[1]

        if default is not _NOT_GIVEN:
            return branch(best.has_value, winner, lambda: default)
        empty = "iterable argument is empty" if sys.version_info >= (3, 12) else "arg is an empty sequence"
        check(best.has_value, ValueError(f"{real.__name__}() {empty}"))
        return winner()

    return function


def sorted_(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    """`sorted`."""
    items: list[Any] = []
    if key is None and mappings.has_conditional_keys(iterable) and not isinstance(iterable, mappings.VIEWS[1]):
        entries = mappings.entries(iterable)
        for each in sorted(entries, reverse=reverse):
            iteration.When(*entries[each]).run(items.append, iteration.Control())
        return items
    if isinstance(iterable, TensorLike) and iterable._rank == 1:
        items = comprehensions.list_of(comprehensions.each(iterable, iter))
    else:
        items = list_(iterable)
    keys = (
        items
        if key is None
        else comprehensions.list_of(comprehensions.each(items, functools.partial(map, upcalls.call(key))))
    )
    if has_dynamic_length(items) or is_staged(keys, (TensorLike,)):
        order = sequences.ordered if sequences.are_numeric(keys) else upcalls.call(library.sorted_by_comparing)
        return order(items, keys, bool(reverse))
    return [items[position] for position in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]


def _python_type(value: Any) -> type | None:
    """The type that Python would see, for a value that stands in for a built-in one."""
    if isinstance(value, (WeakScalar, NumpyScalar, TracedArray, StagedGenerator)):
        return value._python_type
    return {StagedRange: range, Text: str}.get(type(value))


def issubclass_(kind: Any, kinds: Any) -> Any:
    """`issubclass`."""
    return kind._is_of(kinds) if type(kind) is caught.CaughtClass else issubclass(kind, kinds)


def isinstance_(value: Any, kinds: Any) -> Any:
    """`isinstance`."""
    if type(value) is caught.Caught:
        return value._is_of(kinds)
    kind = _python_type(value)
    return is_instance(value, kinds) if kind is None else issubclass(kind, kinds)


def type_(*args: Any, **kwargs: Any) -> Any:
    """`type`."""
    if len(args) == 1:
        return _python_type(args[0]) or caught.class_of(args[0])
    if len(args) == 3:
        args = (*args[:2], {"__module__": next(user_frames()).f_globals.get("__name__"), **args[2]})
    return type(*args, **kwargs)


def _seen_for(thing: Any, name: str) -> Any:
    """The thing, or if it stands in for a built-in value that has no such attribute, one of those."""
    kind = thing._python_type if isinstance(thing, WeakScalar) else None
    return thing if kind is None or hasattr(kind, name) else kind()


def _exists(attribute: Any) -> Any:
    for _, option in possible(attribute) if type(attribute) is OneOf else ():
        if type(option) is Unusable:  # It may stand for what `__getattr__` would give.
            option._refuse()
    return mappings.exists(attribute)


def getattr_(thing: Any, name: str, *default: Any) -> Any:
    """`getattr`."""
    with handled_by(lambda: (AttributeError,) * len(default)):
        value = defaults.filled(getattr(_seen_for(thing, name), name, *default))
    return branch(_exists(value), lambda: present(value), lambda: default[0]) if default else present(value)


def hasattr_(thing: Any, name: str) -> Any:
    """`hasattr`."""
    with handled_by(lambda: AttributeError):
        value = defaults.filled(getattr(_seen_for(thing, name), name, _NOT_GIVEN))
    return value is not _NOT_GIVEN and _exists(value)


def index_(value: Any) -> Any:
    """`operator.index`."""
    return sequences.as_index(value) if isinstance(value, TensorLike) else operator.index(value)


def bool_(value: Any = False) -> Any:
    """`bool`."""
    return truth(value)


OF_ANYTHING: dict[Any, Callable[..., Any]] = {
    all: all_,
    any: any_,
    bool: bool_,
    enumerate: enumerate_,
    filter: filter_,
    getattr: getattr_,
    hasattr: hasattr_,
    id: lambda thing: split(thing, identity.id_),
    isinstance: isinstance_,
    issubclass: issubclass_,
    iter: iter_,
    len: len_,
    list: list_,
    map: map_,
    next: next_,
    range: range_,
    reversed: reversed_,
    sorted: sorted_,
    sum: sum_,
    tuple: tuple_,
    type: type_,
    zip: zip_,
    min: _extreme(min, "<"),
    max: _extreme(max, ">"),
    functools.reduce: reduce_,
    itertools.product: product_,
    operator.index: index_,
    operator.contains: lambda container, item: in_(item, container),
    operator.is_: is_,
    operator.is_not: is_not,
    operator.not_: not_,
    operator.truth: truth,
}
"""What stands in for each built-in while tracing."""


upcalls.to_list = list_
