"""Vetting code that cannot be converted. Its calls are not seen one by one, so all that it can name must be known."""

from __future__ import annotations

import builtins
import dis
import importlib.util
import inspect
import itertools
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any

from autograph.operators import known
from autograph.tracing.errors import SourceError, explain, unconverted
from autograph.tracing.function.uses import uses_in
from autograph.tracing.function.values import is_plain
from autograph.tracing.places import is_library
from autograph.tracing.places.bytecode import names_in
from autograph.tracing.places.edges import WRAPPED_ATTRIBUTES, cells
from autograph.tracing.places.foreign import is_foreign
from autograph.tracing.places.ownership import OUR_PACKAGE, holds_places, is_our_class, original_code
from autograph.tracing.places.snapshot import LEAVES


def require_known(function: types.FunctionType, arguments: Sequence[Any], names_too: bool) -> None:
    """Refuse a function with no source, unless all that it can get to is known."""
    code = original_code(function)
    is_generated = code.co_name.startswith("__")  # As by `dataclass`. It stores or compares what it is given.
    if unknown := first_unknown(function, () if is_generated else arguments, names_too):
        raise SourceError(
            explain(
                f"`{code.co_name}` may use {unknown}, and could not be converted.",
                f"Conversion rewrites a function's source, but {unconverted.get(id(code))}.",
                "define the function in a file or a notebook, and import it again.",
            )
        )


def first_unknown(function: types.FunctionType, arguments: Sequence[Any] = (), names_too: bool = True) -> str | None:
    """Something that is not on the allow-list, and that a function can access from its arguments or its own names."""
    code = original_code(function)
    names = names_in(code)
    pending, seen = [*arguments, *(_named_by(function) if names_too else ())], {}
    for thing in pending:
        if type(thing) in LEAVES or id(thing) in seen:
            continue
        seen[id(thing)] = thing
        if is_foreign(thing) or (isinstance(thing, Iterator) and is_library(thing) and not is_our_class(type(thing))):
            return f"a {type(thing).__name__}"
        if callable(thing) and is_library(thing) and not known.is_pure_callback(thing):
            return f"`{known.Origin.of(thing)}`"
        if thing is print and not _prints_only_constants(code):
            return "`print` on a tensor"
        pending += _inside(thing, names)
    return None


def _named_by(function: types.FunctionType) -> Iterator[Any]:
    uses = uses_in(original_code(function))
    yield from (function.__globals__.get(name, getattr(builtins, name, None)) for name in uses.globals)
    yield from (cell.read() for cell in cells(function))
    # A module that is yet to be imported could hold anything.
    yield from (sys.modules.get(each, importlib.reload) for name in uses.imports for each in {name, name.split(".")[0]})


def _inside(thing: Any, names: Sequence[str]) -> list[Any]:
    kind = type(thing)
    if isinstance(thing, types.ModuleType):
        is_ours = thing.__name__.partition(".")[0] == OUR_PACKAGE
        return [] if is_ours else [getattr(thing, name, None) for name in names]
    found = [getattr(thing, attribute) for attribute in WRAPPED_ATTRIBUTES.get(kind, ()) if attribute != "__self__"]
    if isinstance(thing, (list, tuple, dict, set, frozenset)):
        found += dict.values(thing) if isinstance(thing, dict) else list(thing)
    if isinstance(thing, type) or holds_places(kind) or is_plain(thing):
        found += [inspect.getattr_static(thing, name, None) for name in names]
    return found


def _prints_only_constants(code: types.CodeType) -> bool:
    instructions = [each for each in dis.get_instructions(code) if each.opname not in ("PUSH_NULL", "PRECALL")]
    for position in (at for at, each in enumerate(instructions) if each.argval == "print"):
        rest = itertools.dropwhile(lambda each: each.opname == "LOAD_CONST", instructions[position + 1 :])
        if next(rest).opname != "CALL":
            return False
    return all(_prints_only_constants(inner) for inner in code.co_consts if type(inner) is types.CodeType)
