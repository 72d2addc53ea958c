"""Write the API reference from the signatures and docstrings of the public names: `write_reference.py FILE`."""

from __future__ import annotations

import enum
import functools
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import autograph
from autograph.export.checkpoints import Status
from autograph.export.loaded import LoadedFunction
from autograph.inspection.explanation import Explanation
from autograph.inspection.profile import Profile
from autograph.tracing.concrete.function import ConcreteFunction
from autograph.tracing.concrete.operations import FuncGraph, Operation
from autograph.tracing.concrete.picture import Picture
from autograph.tracing.function.polymorphic import Function
from autograph.tracing.indexing import Indexer

INTRODUCTION = """\
# API reference

Every public name, with the first paragraph of its docstring; `help(tf.name)` has the rest. Arguments have TensorFlow's
names and meanings, but for [a few differences](library.md#where-it-is-not-tensorflow). `make reference` writes this.

Only what is listed here is public. The rest, such as `autograph.api` and `autograph.tracing`, can change at any time.
"""
# Users get objects of these classes, but never name them.
RESULTS = [
    Function,
    ConcreteFunction,
    FuncGraph,
    Operation,
    Picture,
    Explanation,
    Profile,
    Indexer,
    LoadedFunction,
    Status,
]


def namespaces(module: ModuleType, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each public module's members, other than the modules among them."""
    members = {name: getattr(module, name) for name in sorted(module.__all__, key=lambda name: (name.lower(), name))}
    yield path, {name: member for name, member in members.items() if not inspect.ismodule(member)}
    for name, member in members.items():
        if inspect.ismodule(member):
            yield from namespaces(member, f"{path}.{name}")


def is_ours(thing: Any) -> bool:
    """Python's own classes and functions differ between its versions, so nothing is taken from them."""
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "autograph"


def parameters(function: Any) -> str:
    """A function's or a constructor's parameters, without annotations."""
    function = function.__init__ if inspect.isclass(function) else function
    if not (inspect.isfunction(function) and is_ours(function)):
        return ""
    listed = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    text = str(inspect.Signature([each for each in listed if each.name not in ("self", "cls")]))
    return re.sub(r"<(?:([\w.]+): )?[^<>]*>", lambda match: match[1] or "...", text)


def summary(thing: Any) -> str:
    """The first paragraph of a docstring."""
    return " ".join((inspect.getdoc(thing) or "").partition("\n\n")[0].split())


def members(cls: type) -> Iterator[str]:
    """A line for each public method and property."""
    if issubclass(cls, enum.Enum):
        yield ", ".join(f"`{member.name}`" for member in cls)
        return
    bases = [base for base in reversed(cls.__mro__) if is_ours(base)]
    for name, member in sorted({name: each for base in bases for name, each in vars(base).items()}.items()):
        member = getattr(member, "__func__", member)
        documented = inspect.isfunction(member) or isinstance(member, (property, functools.cached_property))
        if documented and (name == "__call__" or not name.startswith("_")):
            yield f"`{name}{parameters(member)}` {summary(getattr(cls, name))}".rstrip()


def entry(name: str, thing: Any) -> Iterator[str]:
    """The list item for one name."""
    yield f"- **`{name}`**`{parameters(thing)}` {summary(thing)}".replace("``", "", not parameters(thing))
    if inspect.isclass(thing):
        yield from (f"  - {line}" for line in members(thing))


def reference() -> Iterator[str]:
    """The page's lines. A function that has several names is described under the first."""
    spaces = [(path, found) for path, found in namespaces(autograph, "tf") if found]
    yield INTRODUCTION
    yield " · ".join(f"[`{path}`](#{path.replace('.', '')})" for path, _ in spaces)
    described: dict[int, str] = {}
    for path, found in spaces:
        yield f"\n## {path}\n"
        for name, thing in found.items():
            if id(thing) in described:
                yield f"- **`{name}`** is `{described[id(thing)]}`."
            elif inspect.isroutine(thing) or inspect.isclass(thing):
                described[id(thing)] = f"{path}.{name}"
                yield from entry(name, thing)
            else:
                yield f"- **`{name}`** {'A dtype.' if isinstance(thing, autograph.DType) else f'is `{thing!r}`.'}"
    yield "\n## Objects that these give\n"
    for cls in RESULTS:
        yield f"- **`{cls.__name__}`** {summary(cls)}"
        yield from (f"  - {line}" for line in members(cls))


if __name__ == "__main__":
    Path(sys.argv[1]).write_text("\n".join(reference()) + "\n", encoding="utf-8")
