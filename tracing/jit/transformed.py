"""What the functions of functions, such as `grad`, have in common: who compiles them, and what they do to arguments.

A *rule* is called in a trace, with an `Application` that it can run on tensors of its choosing. So it need not know
whether it works on arrays, tensors or Python numbers, nor in what nests.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.tracing import tracebacks, tree
from autograph.tracing.context import changed, state
from autograph.tracing.dispatch import apply, value_of
from autograph.tracing.function.cache import inlining
from autograph.tracing.function.polymorphic import Function
from autograph.tracing.function.transforms import Transform
from autograph.tracing.jit import crossing
from autograph.tracing.jit.function import JitFunction
from autograph.tracing.ndarrays.array import NumpyScalar, Storage, TracedArray
from autograph.tracing.ndarrays.by_value import ArrayValue
from autograph.tracing.ndarrays.joining import axes_in_memory, constant_array
from autograph.tracing.operands import ArrayLike, as_tensor
from autograph.tracing.tensor import GraphTensor, Tensor, TensorLike
from autograph.tracing.weak import DTYPES, WeakScalar

Argnums = int | tuple[int, ...]


def checked_argnums(argnums: Any) -> Argnums:
    """JAX's `argnums`: one position, or a sequence of them."""
    return tuple(map(operator.index, argnums)) if isinstance(argnums, (list, tuple, range)) else operator.index(argnums)


def _positions(argnums: Argnums, count: int) -> list[int]:
    given = argnums if isinstance(argnums, tuple) else (argnums,)
    if not all(-count <= each < count for each in given):
        raise TypeError(f"argnums={argnums} needs more arguments by position than the {count} that were given.")
    if len({each % count for each in given}) < len(given):
        raise ValueError(f"argnums={argnums} names an argument twice.")
    return [each % count for each in given]


def tensor_of(leaf: Any) -> Tensor:
    """A number or an array of any kind as a tensor. A Python number keeps its 64 bits."""
    if type(leaf) is WeakScalar:
        return GraphTensor(leaf._value)
    return as_tensor(leaf, DTYPES.get(type(leaf)))


def is_plain_tensor(leaf: Any) -> bool:
    """Whether it is a tensor or a Variable, of any dtype, that stands for no value of NumPy's or Python's."""
    return isinstance(leaf, TensorLike) and not isinstance(leaf, (ArrayLike, WeakScalar, NumpyScalar))


def like(model: Any, x: Tensor) -> Any:
    """A tensor as a value of the same kind as another. For a Python number, that is a NumPy scalar."""
    if is_plain_tensor(model):
        return x
    if not state.numpy:
        return ArrayValue.of(x)
    if not isinstance(model, (TracedArray, np.ndarray)):
        return NumpyScalar.of(x)
    is_in_order = type(model) is TracedArray and axes_in_memory(model) == tuple(range(model.ndim))
    return TracedArray.of(x, is_laid_out=is_in_order or model.ndim < 2)


class Application:
    """One call of a function, as a function of the leaves of the arguments that `argnums` picks."""

    def __init__(
        self, function: Any, transform: Transform, argnums: Argnums, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self._function, self._transform, self._argnums = function, transform, argnums
        self._args, self._kwargs, self._positions = args, kwargs, _positions(argnums, len(args))
        self._picked = tuple(args[position] for position in self._positions)
        self._leaves = [leaf for leaf in tree.leaves(self._picked) if leaf is not None]
        self.primals = [apply(ops.identity, tensor_of(leaf)) for leaf in self._leaves]
        """A tensor for each leaf, which nothing else has a name for."""

    def __call__(self, tensors: Sequence[Tensor]) -> Any:
        """The function's result, with these in the leaves' places. It gets copies of whatever it could change."""
        storages: dict[Storage, Storage] = {}

        def copied(leaf: Any) -> Any:
            if state.numpy and isinstance(leaf, np.ndarray) and leaf.dtype in dtypes.FROM_NUMPY:
                leaf = constant_array(leaf)
            if type(leaf) is not TracedArray:
                return leaf
            if (old := leaf._storage) not in storages:
                storages[old] = Storage(GraphTensor(value_of(old.load())), is_laid_out=old.is_laid_out)
            return TracedArray(storages[old], leaf._view)

        def argument(leaf: Any, x: Tensor) -> Any:
            is_pythons = type(leaf) in (float, complex, WeakScalar) and isinstance(self._function, JitFunction)
            return WeakScalar(value_of(x)) if is_pythons else like(leaf, x)

        picked = dict(zip(self._positions, self._nest(list(map(argument, self._leaves, tensors)))))
        args = [picked[at] if at in picked else tree.replace(copied, each) for at, each in enumerate(self._args)]
        with inlining():  # The traces that callees keep were made for no transform.
            return self._transform(self._function)(*args, **tree.replace(copied, dict(self._kwargs)))

    def parts(self) -> tuple[Any, Sequence[Any], Mapping[str, Any]]:
        """The function and its arguments."""
        return self._function, self._args, self._kwargs

    def take_last(self) -> Any:
        """Take off a last argument that is meant for the rule, and not for the function."""
        *rest, last = self._args
        self._args = tuple(rest)
        return last

    def given(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The function's result for other arguments altogether."""
        return Application(self._function, self._transform, (), args, kwargs)(())

    def nested(self, tensors: Sequence[Tensor]) -> Any:
        """One tensor for each leaf, of its kind and in its nest. With several `argnums`, that is a tuple of nests."""
        nests = self._nest(list(map(like, self._leaves, tensors)))
        return nests if isinstance(self._argnums, tuple) else nests[0]

    def result(self, leaf: Any, x: Tensor) -> Any:
        """A tensor in place of a leaf of the function's result. It is NumPy's kind of value unless tensors went in."""
        return like(leaf, x) if not state.numpy else crossing.as_array(x)

    def _nest(self, leaves: list[Any]) -> Any:
        given = iter(leaves)
        return tree.map(lambda leaf: None if leaf is None else next(given), self._picked)


class _NeverInPython(Function[..., Any]):
    """No rule can follow plain Python, so a staging error is raised, and `run_functions_eagerly` does not apply."""

    def _call_on_own_values(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            with changed(fallback=None):
                return self._cache.call(args, kwargs)
        except Exception as error:
            tracebacks.clean(error)
            raise

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._call_on_own_values(args, kwargs) if state.graph is None else super()._call(args, kwargs)


class Transformed(JitFunction[..., Any]):
    """A function that a rule makes of another. Given arrays it is a `jit` function, and given tensors a tf.function."""

    _call_on_own_values = _NeverInPython._call_on_own_values
    _new_tf_function: type[Function[..., Any]] = _NeverInPython

    def __init__(
        self,
        rule: Callable[[Application], Any],
        function: Callable[..., Any],
        argnums: Argnums,
        transforms: tuple[Transform, Transform],
        recipe: tuple[Callable[..., Any], tuple[Any, ...]],
    ) -> None:
        """`transforms` are those of `jit` and of `tf.function`. `recipe` is a public call that makes it again."""
        body = _Applied(rule, function, transforms[1], argnums)
        fast_math = isinstance(function, Function) and function._cache.tracer.fast_math
        super().__init__(body, transforms[0], fast_math=fast_math)
        self._as_tf_function = self._new_tf_function(body, transforms[1], fast_math=fast_math)
        self._argnums, self._recipe, self._original = argnums, recipe, function
        self.__name__ = self.__qualname__ = f"{recipe[0].__name__}_{getattr(function, '__name__', 'function')}"
        self._cache.tracer.name = self._as_tf_function._cache.tracer.name = self.__name__
        self.__doc__ = getattr(function, "__doc__", None)

    def _innermost(self) -> Any:
        """The user's function, under any other transforms."""
        return self._original._innermost() if isinstance(self._original, Transformed) else self._original

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves = () if isinstance(self._innermost(), JitFunction) else tree.leaves((args, kwargs))
        if not any(map(is_plain_tensor, leaves)):
            return super()._call(args, kwargs)
        picked = _positions(self._argnums, len(args))  # A Python float would take a trace for each of its values.
        args = tuple(tree.replace(_widened, each) if at in picked else each for at, each in enumerate(args))
        if state.graph is None:
            return self._as_tf_function(*args, **kwargs)
        with inlining():  # The function may be a pullback, which needs the caller's graph.
            return self._as_tf_function(*args, **kwargs)

    def _exported(self) -> Function[..., Any]:
        """A plain function sees a spec as an array, which `tf` ops take too."""
        function = self._innermost()
        is_on_tensors = isinstance(function, Function) and not isinstance(function, JitFunction)
        return self._as_tf_function if is_on_tensors else super()._exported()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe

    def __repr__(self) -> str:
        return f"<autograph.{self._recipe[0].__name__} of {self._original!r}>"


class MayFallBack(Transformed):
    """For a rule that also works with no trace, on real arrays and tensors."""

    _call_on_own_values, _new_tf_function = JitFunction._call_on_own_values, Function


def _widened(leaf: Any) -> Any:
    return np.float64(leaf) if type(leaf) is float else leaf


class _Applied:
    """What is traced. Snapshots, guards and reports find the user's function as `__wrapped__`."""

    def __init__(
        self, rule: Callable[[Application], Any], function: Any, transform: Transform, argnums: Argnums
    ) -> None:
        self._rule, self.__wrapped__, self._transform, self._argnums = rule, function, transform, argnums

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._rule(Application(self.__wrapped__, self._transform, self._argnums, args, kwargs))
