"""What `tf.function` makes of a function or a method."""

from __future__ import annotations

import functools
import inspect
import sys
import types
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from autograph.runtime.pickling import public
from autograph.tracing import context, tracebacks
from autograph.tracing.context import state
from autograph.tracing.function import fallback
from autograph.tracing.function.arguments import Parameters
from autograph.tracing.function.cache import Cache, check_specs
from autograph.tracing.function.entry import MISS
from autograph.tracing.function.failed_traces import FallBack
from autograph.tracing.function.switches import switch
from autograph.tracing.function.traced import Reason, Reasons
from autograph.tracing.function.tracer import Tracer, Transform
from autograph.tracing.tree import Bound

if TYPE_CHECKING:
    from autograph.tracing.concrete.function import ConcreteFunction

_Parameters = ParamSpec("_Parameters")
_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result")


class Function(Generic[_Parameters, _Result]):
    """A decorated function. It is traced once for each kind of call, and from then on runs as machine code."""

    __name__: str
    __wrapped__: Callable[..., Any]
    _new_tracer, _new_cache = Tracer, Cache

    def __init__(
        self,
        python_function: Callable[_Parameters, _Result],
        transform: Transform | None = None,
        input_signature: Sequence[Any] | None = None,
        reduce_retracing: bool = False,
        strict: bool | None = None,
        fast_math: bool = False,
    ) -> None:
        if not callable(python_function) and not isinstance(python_function, classmethod):
            raise TypeError(f"tf.function needs something that can be called, not {python_function!r:.80}.")
        self._binding = type(python_function)
        if isinstance(python_function, (staticmethod, classmethod)):
            python_function = python_function.__func__
        inner = getattr(python_function, "func", python_function)
        self.__name__ = getattr(inner, "__name__", None) or type(inner).__name__
        functools.update_wrapper(self, python_function, updated=())
        tracer = self._new_tracer(python_function, self.__name__, transform, strict, fast_math)
        parameters = Parameters.of(python_function, self.__name__, input_signature is not None)
        self._cache = self._new_cache(tracer, parameters, check_specs(input_signature), reduce_retracing)
        self._instances: dict[int, tuple[Cache, Any]] = {}

    def __call__(self, /, *args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        """Call the function, tracing it first if no trace serves these arguments."""
        if state.graph is None and not (state.tapes or switch.eager or state.fallback):
            for entry in self._cache.entries:
                if (result := entry(args, kwargs)) is not MISS:
                    return result
        return self._call(args, kwargs)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        cache = self._cache
        if state.graph is None and (switch.eager or (state.tapes and not fallback.compiles_parts())):
            args, kwargs = (args, kwargs) if cache.specs is None else cache.bind(args, kwargs)
            return cache.tracer.function(*args, **kwargs)
        try:
            return self._call_or_fall_back(args, kwargs)
        except Exception as error:
            if state.graph is None:
                tracebacks.clean(error)
            raise

    def _call_or_fall_back(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        cache, tracer = self._cache, self._cache.tracer
        if state.numpy:
            return state.numpy.call_function(cache, args, kwargs)
        if state.graph is not None or fallback.is_strict(tracer.strict):
            return cache.call(args, kwargs)
        if (fall_back := fallback.recursion(tracer)) is None:
            try:
                return cache.call(args, kwargs, tolerates=functools.partial(fallback.may_fall_back, strict=False))
            except FallBack as caught:
                fall_back = caught.with_traceback(None)
        return fallback.run(tracer, fall_back, *((args, kwargs) if cache.specs is None else cache.bind(args, kwargs)))

    @property
    def python_function(self) -> Callable[_Parameters, _Result]:
        """The function that was decorated."""
        return self.__wrapped__

    @property
    def input_signature(self) -> tuple[Any, ...] | None:
        """The specs that every call must fit, if there are any."""
        return self._cache.specs

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The function for one signature, traced now if need be. A TensorSpec can stand for any tensor argument.

        With an `input_signature`, the arguments may be left out.
        """
        from autograph.tracing.concrete.function import from_trace

        cache, instance = self._cache, self._instance()
        if cache.specs is not None and not args and not kwargs:
            args = cache.specs
        try:
            with context.running(None):
                return from_trace(cache.concrete((*instance, *args), kwargs), cache, instance)
        except Exception as error:
            tracebacks.clean(error)
            raise

    def experimental_get_tracing_count(self) -> int:
        """How many times the function has been traced."""
        return self._cache.count

    def traces(self) -> list[Reason]:
        """The last 128 traces, oldest first. Each has its `signature`, and the `subject` that no earlier one served."""
        return Reasons(self._cache.reasons)

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        """The parameters and result of each trace that is kept."""
        return "\n\n".join(each.pretty_printed_signature(verbose) for each in self._concrete_functions())

    def _concrete_functions(self) -> list[ConcreteFunction]:
        """One for each trace that serves while Python's state is as it is now."""
        from autograph.tracing.concrete.function import from_cache

        return list(from_cache(self._cache, self._instance()))

    def _instance(self) -> tuple[Any, ...]:
        return ()

    def _exported(self) -> Function[..., Any]:
        """The function whose traces go from tensors to tensors, so that a saved model can hold them."""
        return self

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...

    @overload
    def __get__(
        self: Function[Concatenate[Any, _Rest], _Result], instance: object, owner: type | None = None
    ) -> Function[_Rest, _Result]: ...

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if self._binding is classmethod:
            instance = owner or type(instance)
        if instance is None or self._binding is staticmethod:
            return self
        known = self._instances.get(id(instance))
        return self._bound(instance, known[0] if known else self._cache_for(instance))

    def _bound(self, instance: Any, cache: Cache) -> Function[..., _Result]:
        return BoundFunction(self, instance, cache)

    def _cache_for(self, instance: Any) -> Cache:
        """Each instance has its own traces, which end with it. Immutable records are arguments like any other."""
        key, instances, model = id(instance), self._instances, self._cache
        settings = getattr(instance, "__dataclass_params__", None)
        is_record = isinstance(instance, tuple) or (settings is not None and settings.frozen)
        tracer = model.tracer.fresh()
        cache = self._new_cache(
            tracer, model.parameters, model.specs, model.reduce_retracing, has_instance=not is_record
        )
        cache.first = 1
        if is_record or (not hasattr(instance, "__weakref__") and not isinstance(instance, type)):
            return instances.setdefault(is_record, (cache, None))[0]  # No object has 0 or 1 for its id.
        return instances.setdefault(key, (cache, weakref.ref(instance, lambda _: instances.pop(key, None))))[0]

    def __reduce__(self) -> str | tuple[Any, ...]:
        cache, tracer = self._cache, self._cache.tracer
        if _look_up(self.__module__, getattr(self, "__qualname__", "")) is self:
            return self.__qualname__
        decorate = functools.partial(public("function"), strict=tracer.strict, fast_math=tracer.fast_math)
        return decorate, (self.__wrapped__, cache.specs, tracer.transform is not None, None, cache.reduce_retracing)

    def __repr__(self) -> str:
        return f"<tf.function {getattr(self, '__qualname__', self.__name__)}>"


class BoundFunction(Function[_Parameters, _Result], Bound):
    """A decorated method of one instance. Like a Python method, it is made anew each time that it is looked up."""

    def __init__(self, function: Function[..., _Result], instance: Any, cache: Cache) -> None:
        self.__func__, self.__self__, self.__wrapped__, self._cache = function, instance, function.__wrapped__, cache

    @staticmethod
    def _of(function: Any, instance: Any) -> Bound:
        return function.__get__(instance, instance)  # The second counts only if it is a class method.

    def __call__(self, /, *args: Any, **kwargs: Any) -> _Result:
        """Call the method, tracing it first if no trace serves these arguments."""
        args = (self.__self__, *args)
        if state.graph is None and not (state.tapes or switch.eager or state.fallback):
            for entry in self._cache.entries:
                if (result := entry(args, kwargs)) is not MISS:
                    return result
        return self._call(args, kwargs)

    @property
    def python_function(self) -> Callable[_Parameters, _Result]:
        """The method that was decorated, bound to the instance."""
        return types.MethodType(self.__wrapped__, self.__self__)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.python_function)

    def _instance(self) -> tuple[Any, ...]:
        return (self.__self__,)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__func__, name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BoundFunction) and (other.__func__, id(other.__self__)) == self._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[Any, int]:
        return self.__func__, id(self.__self__)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.__self__, self.__name__)


def _look_up(module: str, qualified_name: str) -> Any:
    return functools.reduce(
        lambda at, name: getattr(at, name, None), qualified_name.split("."), sys.modules.get(module)
    )
