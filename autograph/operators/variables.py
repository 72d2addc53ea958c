"""Reading and writing the user's variables, through the closures of generated functions."""

from __future__ import annotations

import dis
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

from autograph.operators import mappings
from autograph.tracing.code_cache import once_per_code
from autograph.tracing.context import is_tracing
from autograph.tracing.errors import no_value
from autograph.tracing.ndarrays.array import NumpyScalar, TracedArray
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.places import Local
from autograph.tracing.staging.alternatives import may_be_missing, present, split
from autograph.tracing.staging.failures import check
from autograph.tracing.staging.sequences import expanded


def places(names: Iterable[str], blocks: Iterable[Any]) -> list[Local]:
    """The places of some variables, found in the closures of the blocks that use them."""
    if not names:
        return []
    known = {name: cell for block in blocks for name, cell in zip(block.__code__.co_freevars, block.__closure__ or ())}
    return [Local(known[name], None, name) for name in names if name in known]


@once_per_code
def assigned_by(code: CodeType) -> tuple[str, ...]:
    """The variables from outside a block that it, or a block inside it, assigns."""
    names = {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_DEREF"}
    names.update(name for inner in code.co_consts if type(inner) is CodeType for name in assigned_by(inner))
    return tuple(name for name in code.co_freevars if name in names)


def bound(read: Callable[[], Any], is_free: bool = False) -> Any:
    """The variable that `read` reads. If it is unbound, now or at run time, that is the error that Python gives."""
    try:
        value = read()
    except NameError:
        if is_free:
            raise
        raise Local(None, None, read.__code__.co_freevars[0]).absence() from None
    if is_free and may_be_missing(value):
        name, where = read.__code__.co_freevars[0], "where it is not associated with a value in enclosing scope"
        check(mappings.exists(value), NameError(f"cannot access free variable {name!r} {where}"))
    return present(value)


def assign(read: Any, value: Any) -> Any:
    """`variable := value`, where `read` is `lambda: variable`."""
    if read.__closure__:
        read.__closure__[0].cell_contents = value
    else:
        read.__globals__[read.__code__.co_names[0]] = value
    return value


def without(variables: dict[str, Any], generated: Iterable[str]) -> dict[str, Any]:
    """What `locals()` gave, less the variables that the user never wrote."""
    return {name: value for name, value in variables.items() if name not in generated}


def captured(*values: Any) -> bool:
    """True. Its arguments are the `:=` that bind a pattern's names."""
    return True


def parts(take_apart: Callable[[Any], Any], subject: Any) -> Any:
    """What a structural pattern finds in a `match` statement's subject, or None."""
    if not is_tracing():
        return take_apart(subject)

    def attempt(value: Any) -> Any:
        is_stand_in = type(value) in (TracedArray, NumpyScalar)  # A class pattern would not know it.
        if is_stand_in or has_dynamic_length(value := expanded(value)) or mappings.has_conditional_keys(value):
            raise no_value(value, "matching a pattern")
        found = take_apart(value)
        if found and any(map(may_be_missing, found)):
            raise no_value(value, "matching an attribute that only some paths set")
        return found

    return split(subject, attempt)
