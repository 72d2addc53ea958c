"""Converted code as text for people to read."""

from __future__ import annotations

import ast
import io
from typing import Any

import astunparse
import gast

from autograph.conversion.rewriting import converted_tree
from autograph.conversion.source import Source
from autograph.runtime import stack


def converted_text(source: Source) -> str:
    """Valid Python for the converted function. `ag` stands for `autograph.operators`."""
    text = io.StringIO()
    with stack.room():
        tree, _ = converted_tree(source)
        _Printer(ast.fix_missing_locations(gast.gast_to_ast(tree)), file=text)
    return text.getvalue().strip() + "\n"


class _Printer(astunparse.Unparser):
    """Lays out statements. Syntax that is newer than astunparse, and expressions, are left to `ast.unparse`.

    astunparse would put brackets around every operation, and around slices, where they are not valid.
    """

    def dispatch(self, tree: Any) -> None:
        if isinstance(tree, list):
            for position, node in enumerate(tree):
                self._separate(tree[position - 1] if position else None, node)
                self.dispatch(node)
        elif isinstance(tree, (ast.expr, ast.arguments)):
            self.write(ast.unparse(tree))
        elif isinstance(tree, ast.stmt) and not self._lays_out(tree):
            for line in ast.unparse(tree).split("\n"):
                self.fill(line)
        else:
            super().dispatch(tree)

    def _separate(self, previous: ast.AST | None, node: ast.AST) -> None:
        if isinstance(previous, ast.FunctionDef) and not isinstance(node, ast.FunctionDef):
            self.write("\n")

    def _lays_out(self, statement: ast.stmt) -> bool:
        is_compound = isinstance(getattr(statement, "body", None), list)
        return (
            is_compound and hasattr(self, f"_{type(statement).__name__}") and not getattr(statement, "type_params", 0)
        )
