"""Calls. The user's callees are converted; what goes to other code is first made into something that it understands."""

from __future__ import annotations

import collections
import contextlib
import copy
import dataclasses
import functools
import inspect
import io
import itertools
import json
import operator
import os
import sys
from collections.abc import Callable, Iterator
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, WrapperDescriptorType
from typing import Any

from autograph.operators import (
    builtins,
    caches,
    eager,
    entry,
    enums,
    host_calls,
    host_math,
    iteration,
    library,
    library_calls,
    managers,
    mappings,
    methods,
    numbers,
    objects,
    output,
    progress,
    swapping,
    upcalls,
)  # fmt: skip
from autograph.operators.arguments import nested, replaced
from autograph.operators.known import Origin
from autograph.operators.library_use import inside_a_library, library_use
from autograph.tracing.context import is_tracing, state
from autograph.tracing.errors import STAGING_ERRORS, UnstageableError, explain, no_value, unmissable
from autograph.tracing.ndarrays import by_value
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.places import is_library
from autograph.tracing.places.ownership import OUR_PACKAGE, is_converted
from autograph.tracing.random_generators import StagedGenerator
from autograph.tracing.staging import sequences, text
from autograph.tracing.staging.alternatives import OneOf, Unusable, is_optional, possible, split
from autograph.tracing.staging.dynamic_lists import DynamicList
from autograph.tracing.staging.flattening import is_staged
from autograph.tracing.tensor import TensorLike
from autograph.tracing.tracebacks import raised_at
from autograph.tracing.weak import WeakScalar, is_number

# These look at the frame that calls them, so nothing may come in between.
_SEE_THEIR_CALLER = {id(each) for each in (super, locals, globals, vars, dir, sys._getframe)}
_SEE_THEIR_CALLER.add(id(collections.namedtuple))
_FORMATTERS = {id(each) for each in (str, repr, format, ascii, bin, oct, hex, chr, json.dumps, os.path.join)}
_MAKE_ITERATORS = {id(each) for each in (enumerate, filter, iter, map, reversed, zip)}
# Plain Python over lists, which conversion fits to dynamic lists.
_CONVERTIBLE = ("autograph.tracing.tree", "autograph.api.nest", "autograph.api.norms")
_CALL_BACK = ("autograph.api.control_flow", "autograph.api.rows")  # They call their arguments while tracing.
_BY_NAME = {id(each) for each in (getattr, hasattr, setattr, delattr)}
_STORING_METHODS = ("__init__", "__setattr__")
_ONLY_STORE = {id(each) for each in (setattr, dict, functools.partial)}
_STAND_INS: dict[int, Callable[..., Any]] = {
    **{id(real): ours for real, ours in builtins.OF_ANYTHING.items()},
    id(contextlib.ExitStack): managers.ExitStack,
}
_CALLED_AS_THEY_ARE = (managers.ExitStack, StagedGenerator)
_OF_SCALARS = {id(real): ours for real, ours in numbers.OF_SCALARS.items()}
_OF_PYTHON_NUMBERS = {id(real): ours for real, ours in numbers.OF_PYTHON_NUMBERS.items()}


def call(callee: Any) -> Any:
    """What to call in the callee's place."""
    if not is_tracing():
        return eager.call(callee)
    if callee is breakpoint or (type(callee) is FunctionType and callee.__name__ == "set_trace"):
        raise unmissable(_debugger())
    if id(callee) in _SEE_THEIR_CALLER:
        return callee
    kind = type(callee)
    if kind is OneOf:
        return lambda *args, **kwargs: split(callee, lambda each: call(each)(*args, **kwargs))
    if state.numpy and (stand_in := state.numpy.stand_in(callee)) is not None:
        return stand_in
    if kind is FunctionType and callee.__module__ == library.__name__ and not is_converted(callee.__code__):
        return swapping.converted_copy(callee)
    if kind is functools.partial:
        return functools.partial(call(callee.func), *callee.args, **callee.keywords)
    if kind is FunctionType and "registry" in vars(callee) and is_library(callee):
        return functools.partial(_dispatch, callee)
    if library_use().is_as_written and kind in (FunctionType, MethodType) and hasattr(callee, "_is_from_to_graph"):
        return functools.partial(entry._traced_call, callee, False)
    if isinstance(callee, type) and not is_library(getattr(callee, "__del__", int)):
        raise _has_a_finaliser(callee)
    if (ready := swapping.converted_callee(callee)) is not None:
        return ready
    if kind is MethodWrapperType and callee.__name__ == "__call__":
        return call(callee.__self__)
    if kind is MethodType:
        managers.check_generator(callee)
        if managers.is_left_later(callee) and library_calls.is_known(callee):
            return lambda *outcome: False
    if kind is operator.methodcaller:
        return functools.partial(_call_by_name, callee)
    if not (kind is FunctionType or isinstance(callee, type) or is_library(kind)) and callable(callee):
        swapping.meet(kind)
        method = inspect.getattr_static(kind, "__call__")
        if not isinstance(method, WrapperDescriptorType):
            return call(method.__get__(callee, kind) if hasattr(method, "__get__") else method)
    if kind is host_calls.Method or (kind is MethodType and isinstance(callee.__self__, _CALLED_AS_THEY_ARE)):
        return callee
    return functools.partial(_call_unconverted, callee)


def _debugger() -> UnstageableError:
    return UnstageableError(
        explain(
            "The function starts a debugger.",
            "While a function is traced, its tensors have no values for the debugger to show.",
            "remove the breakpoint when you are done.",
        )
    )


def _has_a_finaliser(cls: type) -> UnstageableError:
    return UnstageableError(
        explain(
            f"The function makes a {cls.__name__}, which has a `__del__` method.",
            "That would run once, for the object that the trace makes, and not on each call.",
            "make the object outside the function, or use a context manager.",
        )
    )


def call_spread(callee: Any) -> Any:
    """`call`, for a call with `*`. A DynamicList stands for many arguments, so only `*args` can take it."""
    target = call(callee)
    if not is_tracing() or id(callee) in _SEE_THEIR_CALLER:
        return target

    def checked(*args: Any, **kwargs: Any) -> Any:
        if has_dynamic_length(args) and has_dynamic_length(args[: _named_parameters(callee)]):
            raise no_value(list(args), "unpacking it into parameters with names")
        return target(*args, **kwargs)

    return checked


def is_instance(value: Any, kind: Any) -> Any:
    """`isinstance`, for a class pattern. The user may have given that name to something else."""
    return call(isinstance)(value, kind)


def _named_parameters(callee: Any) -> int:
    try:
        parameters = inspect.signature(callee).parameters.values()
    except (TypeError, ValueError):
        return 0
    return sum(parameter.kind < parameter.VAR_POSITIONAL for parameter in parameters)


def _dispatch(function: Any, first: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a `functools.singledispatch` function, by the type that Python would see."""
    return split(first, lambda each: call(call(function.dispatch)(builtins.type_(each)))(each, *args, **kwargs))


def _call_by_name(caller: Any, thing: Any) -> Any:
    class Spy:
        def __getattribute__(self, name: str) -> Any:
            return call(getattr(thing, name))

    return caller(Spy())


def _call_unconverted(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call code that is not converted."""
    if state.numpy:
        args, kwargs = state.numpy.arguments(args, kwargs)
    origin, values = Origin.of(callee), (*args, *kwargs.values())
    state.watcher.handed(callee, origin.package, args, kwargs)
    if callee is print:
        return output.print_(*args, **kwargs)
    if caches.keeps_its_results(callee) and not is_staged((values, library_calls.receiver_of(callee))):
        return caches.call(callee, args, kwargs)
    if not library_calls.is_known(callee, args, kwargs):
        deal = progress.bar if progress.makes_a_bar(callee, origin, args, kwargs) else library_calls.unknown_call
        return deal(callee, origin, args, kwargs)
    if (
        id(callee) in _BY_NAME
        and len(args) > 1
        and (proxy := objects.of(*args[: 1 + (callee in (setattr, delattr))])) is not args[0]
    ):
        return objects.by_name(callee, proxy, *args[1:])
    if origin.package != OUR_PACKAGE and not _only_stores(callee):
        is_stood_in = id(callee) in _STAND_INS or origin.qualname == "list.sort"
        library_calls.check_arguments(origin, values, judges_callbacks=is_stood_in)
    elif origin.module in _CALL_BACK:
        unknown = (each for each in nested(values) if callable(each) and not library_calls.is_known(each))
        args, kwargs = replaced((args, kwargs), {id(each): functools.partial(_judged, each) for each in unknown})
    elif callee is dict and args:
        iteration.check_advance(args[0])
    if id(callee) in _STAND_INS:
        args = tuple(iteration.opened(each) if host_calls.result_of(each) else each for each in args)
    return _call_known(callee, args, kwargs)


def _judged(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    return call(callee)(*args, **kwargs)


def _call_known(callee: Any, args: Any, kwargs: Any) -> Any:
    if id(callee) in _FORMATTERS and output.involves_tensors(args):
        return output.formatted(functools.partial(callee, **kwargs) if kwargs else callee, *args)
    if callee is dict and len(args) == 1 and iteration.is_staged_iterable(args[0]):
        return methods.dict_of_entries(*args, **kwargs)
    if type(callee) is BuiltinMethodType and (method := methods.stand_in(callee)):
        return method(*args, **kwargs)
    if type(callee) is MethodWrapperType and list(map(type, args)) == [WeakScalar] and is_number(callee.__self__):
        return numbers.special_method(callee, *args)
    if (callee is copy.copy or callee is dataclasses.replace) and args:
        return split(args[0], lambda original: library_calls.made(callee(original, *args[1:], **kwargs)))
    if _only_stores(callee):
        return callee(*args, **kwargs)
    return _with_settled_arguments(callee, args, kwargs)


def _only_stores(callee: Any) -> bool:
    """Whether a callable keeps or copies its arguments without looking at them."""
    if isinstance(callee, type) and callee is not tuple and issubclass(callee, (tuple, BaseException)):
        return True
    return id(callee) in _ONLY_STORE or (type(callee) is MethodWrapperType and callee.__name__ in _STORING_METHODS)


def _with_settled_arguments(callee: Any, args: Any, kwargs: Any) -> Any:
    values = (*args, *kwargs.values())
    stand_in, is_ours = _STAND_INS.get(id(callee)), _is_ours(callee)
    found = [] if stand_in else list(nested(values))
    # Our functions take lists of optional tensors as they are. A branch for each would double the graph at every item.
    inside = [value for value in found if not is_optional(value)] if is_ours else []
    unsettled = [value for value in (*values, *inside) if type(value) in (OneOf, Unusable)]
    if unsettled and id(callee) in _MAKE_ITERATORS and _is_one_of_some_sequences(unsettled[0]):
        # An iterator that a branch made could not be advanced after it, so the sequences are joined instead.
        joined = split(unsettled[0], lambda each: list(each))
        return _with_settled_arguments(callee, *replaced((args, kwargs), {id(unsettled[0]): joined}))
    if unsettled:

        def with_alternative(each: Any) -> Any:
            return _with_settled_arguments(callee, *replaced((args, kwargs), {id(unsettled[0]): each}))

        return split(unsettled[0], with_alternative)
    if stand_in:
        return stand_in(*args, **kwargs)
    if state.numpy and not is_ours:
        return state.numpy.call(callee, args, kwargs, functools.partial(_call_library, callee, found))
    if by_value.is_among(found) and _is_numpys(callee) and by_value.interface().compiles(callee):
        return by_value.interface().call(callee, args, kwargs)
    return _call_library(callee, found, args, kwargs)


def _is_numpys(callee: Any) -> bool:
    return Origin.of(callee).package in ("numpy", "scipy")


def _call_library(callee: Any, found: list[Any], args: Any, kwargs: Any) -> Any:
    values, is_ours = (*args, *kwargs.values()), _is_ours(callee)
    if enums.is_lookup(callee, values):
        return enums.member(callee, *values)
    if (callee is int or callee is float) and len(values) == 1:
        method = getattr(type(values[0]), f"__{callee.__name__}__", None)
        if type(method) is FunctionType and not is_library(method):  # Python would insist on a real number.
            return call(callee)(call(method)(*values))
    if id(callee) in _OF_SCALARS and any(isinstance(value, TensorLike) for value in args):
        return _OF_SCALARS[id(callee)](*args, **kwargs)
    if id(callee) in _OF_PYTHON_NUMBERS and list(map(type, values)) == [WeakScalar]:
        return _OF_PYTHON_NUMBERS[id(callee)](*args)

    if plain := _in_plain_python(callee, values, found):
        return swapping.converted_copy(plain)(*args, **kwargs)
    if host_math.offers(callee):
        args = tuple(map(_listed, args))
        if (result := host_math.call(callee, args, kwargs)) is not None:
            return result

    for value in (*found, library_calls.receiver_of(callee)):
        if callable(value):
            swapping.prepare(value)
        elif isinstance(value, Iterator) and not (is_ours and isinstance(value, io.IOBase)):
            iteration.check_advance(value)
    if not is_ours or _is_convertible(callee):
        _refuse_what_only_we_understand(callee, found)
    if is_ours:
        return callee(*args, **kwargs)
    try:
        with inside_a_library():
            return library_calls.made(callee(*args, **kwargs))
    except TypeError as error:
        staged = [each for each in found if type(each) is WeakScalar]
        if (
            not staged
            or isinstance(error, STAGING_ERRORS)
            or raised_at(error)
            or not _takes_numbers(callee, args, kwargs, staged)
        ):
            raise
        raise no_value(staged[0], f"`{Origin.of(callee)}`") from None


def _takes_numbers(callee: Any, args: Any, kwargs: Any, staged: list[WeakScalar]) -> bool:
    """Whether a pure function, such as `Fraction`, objects only to the type of what stands for a number."""
    args, kwargs = replaced((args, kwargs), {id(each): each._python_type(1) for each in staged})
    try:
        callee(*args, **kwargs)
    except Exception as error:
        return not isinstance(error, TypeError)
    return True


def _listed(value: Any) -> Any:
    return builtins.list_(value) if isinstance(value, Iterator) and iteration.is_staged_iterable(value) else value


def _is_one_of_some_sequences(value: Any) -> bool:
    return type(value) is OneOf and all(type(option) in (list, tuple) for _, option in possible(value))


def _is_convertible(callee: Any) -> bool:
    # A public function's `__module__` is its namespace, and does not say where it is defined.
    return getattr(callee, "__globals__", {}).get("__name__") in _CONVERTIBLE


def _in_plain_python(callee: Any, values: Any, found: list[Any]) -> Any:
    """A function to convert and call in a library function's place, if the arguments are beyond that one."""
    if type(callee) is FunctionType and _is_convertible(callee):
        return callee if any(type(each) is DynamicList or has_dynamic_length(each) for each in found) else None
    if type(callee) not in (FunctionType, BuiltinMethodType, type):
        return None
    if callee is itertools.repeat and not is_staged(values[1:], (TensorLike,)):
        return None
    if callee in library.OF_TENSORS and (_involves_tensors(values) or any(map(_has_unknown_length, values))):
        return library.OF_TENSORS[callee]
    if callee in library.OF_UNKNOWN_LENGTHS and any(map(_has_unknown_length, (*values, *found))):
        return library.OF_UNKNOWN_LENGTHS[callee]
    return None


def _involves_tensors(values: Any) -> bool:
    """Whether there is a tensor among some arguments, or in the closure of a key or a predicate."""
    return is_staged((values, [each.__closure__ for each in values if type(each) is FunctionType]), (TensorLike,))


def _has_unknown_length(value: Any) -> bool:
    """Whether a tensor decides how many items an iterable has, or it is a tensor that may be such a count."""
    if isinstance(value, TensorLike):
        return not value._shape or value._shape[0] is None
    return type(value) is DynamicList or iteration.has_cursor(value) or iteration.is_deferred(value)


def _refuse_what_only_we_understand(callee: Any, values: list[Any]) -> None:
    owner = callee.__self__ if type(callee) in (BuiltinMethodType, MethodType, MethodWrapperType) else None
    for value in (*values, owner):
        if has_dynamic_length(value) and isinstance(value, list):
            value[:] = sequences.expanded(value)
        if (
            type(value) is DynamicList
            or has_dynamic_length(value)
            or mappings.has_conditional_keys(value)
            or text.has_fields(value)
        ):
            name = getattr(callee, "__name__", type(callee).__name__)
            raise no_value(text.guarded(value), f"`{name}`, which is not converted,")


def _is_ours(callee: Any) -> bool:
    return Origin.of(callee).package == OUR_PACKAGE and is_library(getattr(callee, "__func__", callee))


upcalls.call = call
