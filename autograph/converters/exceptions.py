"""`assert` and `raise` may depend on a tensor."""

from __future__ import annotations

import sys

import gast

from autograph.analysis.scopes import Node
from autograph.converters.base import Converter, can_defer, located


class Asserts(Converter):
    """Rewrite `assert test, message` as `ag.assert_stmt(test, lambda: message)`."""

    acts_on = (gast.Assert,)

    def visit_Assert(self, node: Node) -> Node:
        message = [node.msg] if node.msg else []
        if sys.flags.optimize or not can_defer(*message):
            return node
        return located(gast.Expr(self.call("assert_stmt", node.test, *map(self.thunk, message), at=node)), node)


class Raises(Converter):
    """Rewrite `raise error` as `raise ag.raised(error)`, since a tensor may have chosen the exception."""

    acts_on = (gast.Raise,)

    def visit_Raise(self, node: Node) -> Node:
        if node.exc and not isinstance(node.exc, gast.Call):
            node.exc = self.call("raised", node.exc, at=node.exc)
        return node
