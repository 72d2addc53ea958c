"""Formatting waits until run time for the values of tensors."""

from __future__ import annotations

import gast

from autograph.analysis.scopes import Node
from autograph.converters.base import Converter


class Formatting(Converter):
    """Rewrite `f"{x:.2f}"` as `ag.text(f"{ag.shown(x):.2f}")`, and `form % x` as `ag.modulo(form, x)`."""

    acts_on = (
        gast.JoinedStr,
        gast.BinOp,
    )

    def visit_JoinedStr(self, node: Node) -> Node:
        fields = [part for part in node.values if isinstance(part, gast.FormattedValue)]
        for field in fields:
            field.value = self.call("shown", self.visit(field.value), at=field.value)
        return self.call("text", node, at=node) if fields else node

    def visit_BinOp(self, node: Node) -> Node:
        self.generic_visit(node)
        if isinstance(node.op, gast.Mod) and not isinstance(node.right, gast.Constant):
            return self.call("modulo", node.left, node.right, at=node)
        return node
