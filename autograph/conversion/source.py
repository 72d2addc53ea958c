"""Finding the syntax tree that a code object was compiled from.

Text is believed only if compiling it gives that very code object, so a file that was edited since is never run.
"""

from __future__ import annotations
import __future__

import ast
import functools
import linecache
import sys
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

FUTURE_FLAGS = __future__.annotations.compiler_flag


class Source(NamedTuple):
    """A function's tree, which must not be changed, and the innermost class around it."""

    tree: Definition
    class_name: str | None


class NoSourceError(Exception):
    """A function's source cannot be had. The message says why."""


def find(code: CodeType, namespace: dict[str, Any], verify: bool = True) -> Source:
    """The source of a code object whose globals are `namespace`."""
    path, reason = code.co_filename, "Python has no source text for it"
    for text in _texts(path, namespace):
        if path != "<string>":  # Python 3.13 keeps the text of `-c` under the name that all `exec` code has.
            reason = "its source file has changed since it was imported"
        try:
            file = _parse(text, path)
        except (SyntaxError, ValueError):
            continue
        if (found := file.definition(code)) and (not verify or file.compiles_to(code, found[0], namespace)):
            return found[1]
    raise NoSourceError(reason)


def _texts(path: str, namespace: dict[str, Any]) -> Iterator[str]:
    """What Python remembers of a file, and then what the file holds now. Either may be the one that was imported."""
    if remembered := "".join(linecache.getlines(path, namespace)):
        yield remembered
    linecache.checkcache(path)
    if (current := "".join(linecache.getlines(path, namespace))) and current != remembered:
        yield current


class _File:
    """One parsed source file, with its definitions indexed by name and first line."""

    def __init__(self, text: str, path: str) -> None:
        self._text, self._path = text.removeprefix("\N{BYTE ORDER MARK}"), path
        self._compiled: dict[tuple[Any, ...], set[CodeType]] = {}
        self._definitions: dict[tuple[str, int], list[tuple[ast.stmt, Source]]] = {}
        self._tree = self._parsed()
        stack: list[tuple[ast.AST, ast.stmt, str | None]] = [(top, top, None) for top in self._tree.body]
        while stack:
            node, top, class_name = stack.pop()
            if isinstance(node, Definition):
                first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
                key = getattr(node, "name", "<lambda>"), first
                self._definitions.setdefault(key, []).append((top, Source(node, class_name)))
            inside = {id(child) for child in node.body} if isinstance(node, ast.ClassDef) else ()
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.expr) and "lambda" not in text:
                    continue
                stack.append((child, top, node.name if id(child) in inside else class_name))  # type: ignore[attr-defined]

    def _parsed(self) -> ast.Module:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it read the file.
            return ast.parse(self._text, self._path)

    def definition(self, code: CodeType) -> tuple[ast.stmt, Source] | None:
        """The definition at the code's position, with the top-level statement that holds it."""
        found = self._definitions.get((code.co_name, code.co_firstlineno), [])
        if len(found) > 1:
            # Of the lambdas on one line, it is the innermost whose body holds all the instructions.
            spans = [span for span in code.co_positions() if None not in span and span[2:] != (0, 0)]
            found = [entry for entry in found if spans and all(_covers(entry[1].tree, span) for span in spans)]
        return max(found, key=lambda entry: entry[1].tree.col_offset, default=None)

    def compiles_to(self, code: CodeType, statement: ast.stmt, namespace: dict[str, Any]) -> bool:
        """Whether the text gives this code, in any of the ways in which Python and its tools compile text."""
        flags = code.co_flags & FUTURE_FLAGS | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        loader = namespace.get("__loader__")
        ways = {
            "whole": lambda: self._tree,
            # IPython compiles a cell's statements one by one, and the imports beside a function change its bytecode.
            statement: lambda: ast.Module([statement], []),
            "hooked": lambda: self._through_hook(loader),
        }
        for way, source in ways.items():
            if (way, flags) not in self._compiled:
                self._compiled[way, flags] = self._code_objects(source, flags)
            if code in self._compiled[way, flags]:
                return True
        return False

    def _through_hook(self, loader: Any) -> ast.Module | CodeType:
        if type(loader).__name__ != "AssertionRewritingHook":
            return loader.source_to_code(self._text, self._path)
        tree = self._parsed()
        sys.modules[type(loader).__module__].rewrite_asserts(tree, self._text.encode(), self._path, loader.config)
        return tree

    def _code_objects(self, source: Any, flags: int) -> set[CodeType]:
        try:
            with warnings.catch_warnings(action="ignore"):
                made = source()
                stack = [made if isinstance(made, CodeType) else compile(made, self._path, "exec", flags, True)]
        except Exception:  # A loader may fail in any way, and then this was not how the code was made.
            return set()
        for code in stack:
            stack += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        return set(stack)


_parse = functools.lru_cache(maxsize=32)(_File)


def _covers(function: Definition, span: tuple[Any, ...]) -> bool:
    body = function.body
    line, end_line, column, end_column = span
    return (
        isinstance(body, ast.expr)
        and (body.lineno, body.col_offset) <= (line, column)
        and (end_line, end_column) <= (body.end_lineno, body.end_col_offset)
    )
