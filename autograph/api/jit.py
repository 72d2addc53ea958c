"""`autograph.jit`: the decorator for NumPy code."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload

if TYPE_CHECKING:
    from autograph.tracing.jit.function import JitFunction

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class _Decorator(Protocol):
    def __call__(self, func: Callable[_Parameters, _Result], /) -> JitFunction[_Parameters, _Result]: ...


@overload
def jit(
    func: Callable[_Parameters, _Result], *, strict: bool | None = None, fast_math: bool = False
) -> JitFunction[_Parameters, _Result]: ...


@overload
def jit(func: None = None, *, strict: bool | None = None, fast_math: bool = False) -> _Decorator: ...


def jit(func: Callable[..., Any] | None = None, *, strict: bool | None = None, fast_math: bool = False) -> Any:
    """Compile a Python function over NumPy's arrays, branches and loops included.

    It does what the undecorated function does: it changes its arguments in place, and returns arrays, NumPy scalars
    and Python numbers. What has no form in a graph runs in Python, with one FallbackWarning. With `strict=True` it is
    an error instead; the default is that of `AUTOGRAPH_STRICT`. `fast_math=True` lets the compiler fuse and reorder
    float arithmetic.
    """

    def decorate(func: Callable[..., Any]) -> JitFunction[..., Any]:
        from autograph.tracing.jit.function import JitFunction

        return JitFunction(func, in_numpy, strict=strict, fast_math=bool(fast_math))

    return decorate if func is None else decorate(func)


def in_numpy(func: Callable[..., Any], static: Collection[str] = ()) -> Callable[..., Any]:
    """The source transform. NumPy's functions are imported only once there is something to trace."""
    from autograph.ndarray import dialect

    return dialect.in_numpy(func, static)
