"""`tf.function`: the polymorphic function, with conversion as its source transform."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload

from autograph.api.conversion import as_written, converted
from autograph.tracing.function import transforms

if TYPE_CHECKING:
    from autograph.tracing.function.polymorphic import Function

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

transforms.as_written = as_written


class _Decorator(Protocol):
    def __call__(self, func: Callable[_Parameters, _Result], /) -> Function[_Parameters, _Result]: ...


@overload
def function(
    func: Callable[_Parameters, _Result],
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    *,
    strict: bool | None = None,
    fast_math: bool = False,
    **experimental: Any,
) -> Function[_Parameters, _Result]: ...


@overload
def function(
    func: None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    *,
    strict: bool | None = None,
    fast_math: bool = False,
    **experimental: Any,
) -> _Decorator: ...


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    *,
    strict: bool | None = None,
    fast_math: bool = False,
    **experimental: Any,
) -> Any:
    """Compile a Python function over tensors, branches and loops included.

    `input_signature` has a TensorSpec, or a nest of them, for each argument: one trace then serves every call that
    fits, and any other is a TypeError. With `reduce_retracing`, sizes that differ between calls become unknown. With
    `autograph=False`, branches are left as written, so a tensor condition needs `tf.cond` or `tf.while_loop`.
    What has no form in a graph runs in Python, with one FallbackWarning. With `strict=True` it is an error instead;
    the default is that of `AUTOGRAPH_STRICT`. `fast_math=True` lets the compiler fuse and reorder float arithmetic.
    `jit_compile` and TensorFlow's `experimental_` options are accepted, but every function is compiled.
    """
    if unknown := experimental.keys() - _EXPERIMENTAL:
        raise TypeError(f"function() got an unexpected keyword argument {min(unknown)!r}")
    relax = bool(reduce_retracing or experimental.get("experimental_relax_shapes"))

    def decorate(func: Callable[..., Any]) -> Function[..., Any]:
        from autograph.tracing.function.polymorphic import Function

        return Function(func, _converted if autograph else None, input_signature, relax, strict, bool(fast_math))

    return decorate if func is None else decorate(func)


_EXPERIMENTAL = {
    f"experimental_{name}"
    for name in ("attributes", "autograph_options", "compile", "follow_type_hints", "implements", "relax_shapes")
}


def _converted(func: Callable[..., Any]) -> Callable[..., Any]:
    return converted(func)
