"""The object of an attribute or of a `with` may be a library's, whose code must not run unjudged."""

from __future__ import annotations

import gast

from autograph.analysis.scopes import Node
from autograph.converters.base import Converter, constant


class Objects(Converter):
    """Rewrite `a.x` as `ag.of(a).x`, `a.x = y` as `ag.of(a, "x").x = y`, and `with a:` as `with ag.manager(a):`.

    In `a.f(x)` it is the call that is judged, so that is left as it is.
    """

    def run(self) -> None:
        self._callees: set[Node] = set()
        super().run()

    def visit_Call(self, node: Node) -> Node:
        self._callees.update(self.callees(node))
        return self.generic_visit(node)

    def visit_Attribute(self, node: Node) -> Node:
        if not self.is_operator(node):
            self.generic_visit(node)
            changed = [] if isinstance(node.ctx, gast.Load) else [constant(node.attr)]
            node.value = node.value if node in self._callees else self.call("of", node.value, *changed, at=node.value)
        return node

    def visit_withitem(self, node: Node) -> Node:
        self.generic_visit(node)
        node.context_expr = self.call("manager", node.context_expr, at=node.context_expr)
        return node

    def visit_match_case(self, node: Node) -> Node:
        pattern, node.pattern = node.pattern, gast.MatchAs(None, None)  # A pattern takes only dotted names.
        self.generic_visit(node)
        node.pattern = pattern
        return node
