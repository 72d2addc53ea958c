"""What `jit` makes of a function or a method."""

from __future__ import annotations

import contextlib
import functools
import operator
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from autograph.runtime import stack
from autograph.runtime.pickling import public
from autograph.tracing import tree
from autograph.tracing.context import changed, state
from autograph.tracing.errors import STAGING_ERRORS, UnstageableError, explain, location_of
from autograph.tracing.function import fallback
from autograph.tracing.function.arguments import Arguments
from autograph.tracing.function.cache import Cache, Match
from autograph.tracing.function.entry import Entry, UnusualError
from autograph.tracing.function.failed_traces import FallBack
from autograph.tracing.function.polymorphic import BoundFunction, Function
from autograph.tracing.function.traced import Reason
from autograph.tracing.function.tracer import Made, Purpose, Tracer
from autograph.tracing.gradients.recording import is_watched
from autograph.tracing.jit import crossing
from autograph.tracing.jit.entry import JitEntryWriter, is_arithmetic_quiet
from autograph.tracing.jit.roots import Overlap
from autograph.tracing.jit.tracer import LOOPS, JitTraced, JitTracer
from autograph.tracing.jit.values import NumpyArguments
from autograph.tracing.staging.joins import is_endless
from autograph.tracing.weak import is_a_limit

if TYPE_CHECKING:
    from autograph.tracing.concrete.function import ConcreteFunction

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_MOST_TRIED_ALONE = 8


class _InPython(threading.local):
    running: tuple[Tracer, ...] = ()  # The functions that have fallen back, and have not yet returned.
    wanted = False  # Whether the error on its way out is one that Python would not raise, from a run with no effects.


_in_python = _InPython()


def require_quiet_arithmetic() -> None:
    """Machine code does not notice an overflow or a division by zero, so it cannot raise for one."""
    if not is_arithmetic_quiet():
        reason = "Compiled arithmetic gives infinities and NaN, and does not report them."
        raise UnstageableError(explain("`np.errstate` asks for floating-point errors.", reason, "test the results."))


class JitCache(Cache):
    """The traces of a `jit` function. It learns which values Python needs, and makes those part of the key."""

    tracer: JitTracer
    newest: JitEntryWriter | None = None
    """What wrote the latest entry, until the function has asked it for a front."""

    def run(self, match: Match, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        try:
            return super().run(match, args, kwargs)
        except (OverflowError, ValueError) as error:
            _in_python.wanted = is_a_limit(error) and getattr(match.traced, "changes_nothing", False)
            raise

    def _entry_for(self, match: Match, count: int, keywords: tuple[str, ...]) -> Entry | None:
        traced = match.traced
        if not isinstance(traced, JitTraced):
            return super()._entry_for(match, count, keywords)
        # An entry serves only the calls for which one version of the machine code was specialised.
        if (key := (traced.program.executable.by_convention, count, *keywords)) not in traced.entries:
            traced.entries[key], writer = None, JitEntryWriter(traced)
            with contextlib.suppress(UnusualError, TypeError):
                traced.entries[key], self.newest = writer.write(self.parameters, count, keywords), writer
        return traced.entries[key]

    def _taken_apart(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], abstract: bool, whole: set[int]
    ) -> Arguments:
        return NumpyArguments(self.parameters, args, kwargs, whole, self.tracer.static)

    def _make(self, arguments: Arguments, purpose: Purpose) -> tuple[Match, Made | None]:
        try:
            return super()._make(arguments, purpose)
        except STAGING_ERRORS as error:
            if isinstance(error, Overlap) or is_endless(error):  # Given constants, a trace would make every call.
                raise
            before = set(self.tracer.static)
            if (made := self._with_less_dynamic(arguments, purpose)) is None:
                self.tracer.static = before
                raise error
            return made

    def _with_less_dynamic(self, arguments: Any, purpose: Purpose) -> tuple[Match, Made | None] | None:
        """Trace with more taken for granted: first all that can be and then, if that serves, only what is needed."""
        tracer, before = self.tracer, set(self.tracer.static)

        def attempt(more: set[str]) -> tuple[Match, Made | None] | None:
            tracer.static = before | more
            try:
                return Cache._make(self, self._passing(arguments, ()), purpose)
            except STAGING_ERRORS:
                return None

        def forget(made: tuple[Match, Made | None]) -> None:
            self._forget(made[0].traced)
            self.count -= 1
            del self.reasons[-2]

        needed = {*arguments.with_numbers, *tracer.optional} - before
        if not needed or (best := attempt(needed)) is None:
            return None
        for label in sorted(needed, key=lambda label: label == LOOPS)[:_MOST_TRIED_ALONE]:
            if len(needed) > 1 and (better := attempt(needed - {label})):
                forget(best)
                best, needed = better, needed - {label}
        tracer.static = before | needed
        return best

    def _explain(self, arguments: Arguments) -> Reason:
        reason = super()._explain(arguments)
        if any(type(traced.guards.test()) is tuple for traced in self._candidates(arguments)):
            return reason._replace(subject="an array's size or layout", detail="has changed")
        return reason


class JitFunction(Function[_Parameters, _Result]):
    """A function of NumPy's arrays. It is traced once for each kind of call, and from then on runs as machine code."""

    _new_tracer, _new_cache = JitTracer, JitCache
    _cache: JitCache

    if not TYPE_CHECKING:  # A call goes straight to the front, if there is one, and so runs no Python.
        _front, __call__ = Function.__call__, property(operator.attrgetter("_front"))

    def _renew_front(self) -> None:
        writer, self._cache.newest = self._cache.newest, None
        if writer and not self._instance() and (front := writer.front(functools.partial(Function.__call__, self))):
            self._front = front

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        cache = self._cache
        if state.numpy:
            exactness = changed(fast_math=cache.tracer.fast_math)
            with cache._judging(), exactness, crossing.arrays_for((args, kwargs)) as (args, kwargs):
                return cache.tracer.converted()(*args, **kwargs)
        if cache.tracer in _in_python.running and state.graph is None:  # Each level would fall back in turn.
            return cache.tracer.function(*args, **kwargs)
        leaves = tree.leaves((args, kwargs))
        if state.graph is not None or (state.tapes and any(map(is_watched, leaves))):
            return self._on_tensors(gives_written=False)._cache.call(args, kwargs)
        if any(map(crossing.is_tensor, leaves)):
            return crossing.call_on_real_arrays(self._call_on_own_values, args, kwargs)
        return self._call_on_own_values(args, kwargs)

    def _call_on_own_values(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return Function._call(self, args, kwargs)

    def _on_tensors(self, gives_written: bool) -> Function[..., Any]:
        """The same function as a `tf.function`, which takes any instance as its first argument."""
        from autograph.tracing.jit.on_tensors import GivingWritten, OnTensors

        made, tracer = vars(getattr(self, "__func__", self)).setdefault("_made_on_tensors", {}), self._cache.tracer
        if gives_written not in made:
            kind = GivingWritten if gives_written else OnTensors
            made[gives_written] = kind(
                tracer.function, tracer.transform, strict=tracer.strict, fast_math=tracer.fast_math
            )
            made[gives_written].__name__ = made[gives_written]._cache.tracer.name = tracer.name
        return made[gives_written]

    def _exported(self) -> Function[..., Any]:
        function = self._on_tensors(gives_written=True)
        return next((function.__get__(each, each) for each in self._instance()), function)

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The function for one signature, from tensors to tensors. A TensorSpec can stand for any array or scalar.

        It changes no argument. Those that the function writes come back as further results, in order.
        """
        return self._exported().get_concrete_function(*args, **kwargs)

    def _concrete_functions(self) -> list[ConcreteFunction]:
        return self._exported()._concrete_functions()

    def _call_or_fall_back(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        cache, tracer = self._cache, self._cache.tracer
        tolerates = (
            None if fallback.is_strict(tracer.strict) else functools.partial(fallback.may_fall_back, strict=False)
        )
        try:
            require_quiet_arithmetic()
        except UnstageableError as error:
            if tolerates is None:
                raise
            message, location = str(error), location_of(error)
        else:
            _in_python.wanted = False
            try:
                with changed(fallback=None):
                    result = cache.call(args, kwargs, tolerates)
                self._renew_front()
                return result
            except FallBack as caught:
                message, location = caught.failure.message, caught.failure.location
            except Overlap as error:
                if tolerates is None:
                    raise
                message, location = str(error), None
            except (OverflowError, ValueError) as error:
                is_wanted, _in_python.wanted = _in_python.wanted, False
                if tolerates is None or not is_wanted:
                    raise
                message, location = f"Its numbers have outgrown compiled code: {error}", None
        fallback.announce(tracer, message, location)
        outer, _in_python.running = _in_python.running, (*_in_python.running, tracer)
        try:
            with stack.room(may_be_endless=True):
                return tracer.function(*args, **kwargs)
        finally:
            _in_python.running = outer

    def _bound(self, instance: Any, cache: Cache) -> Function[..., _Result]:
        return BoundJitFunction(self, instance, cache)

    def __reduce__(self) -> str | tuple[Any, ...]:
        if isinstance(by_name := super().__reduce__(), str):
            return by_name
        tracer = self._cache.tracer
        return functools.partial(public("jit"), strict=tracer.strict, fast_math=tracer.fast_math), (self.__wrapped__,)

    def __repr__(self) -> str:
        return f"<autograph.jit {getattr(self, '__qualname__', self.__name__)}>"


class BoundJitFunction(BoundFunction[_Parameters, _Result], JitFunction[_Parameters, _Result]):
    """A `jit` method of one instance."""
