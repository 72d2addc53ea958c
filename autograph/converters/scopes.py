"""The block of an `init_scope` becomes a function, so that it can be skipped if it has run already."""

from __future__ import annotations

import gast

from autograph.analysis.scopes import Node
from autograph.converters.base import Converter, header, located


class InitScopes(Converter):
    """Put the body of `with tf.init_scope():` under `if ag.ONCE:`, which the later converters make a block of."""

    acts_on = (gast.With,)

    def visit_With(self, node: Node) -> Node:
        self.generic_visit(node)
        for position, item in enumerate(node.items, 1):
            match item.context_expr:
                case gast.Call(func=gast.Attribute(attr="init_scope") | gast.Name(id="init_scope")):
                    later, node.items = node.items[position:], node.items[:position]
                    body = [located(gast.With(later, node.body, None), header(node))] if later else node.body
                    node.body = [located(gast.If(self.operator("ONCE", node), body, []), header(node))]
                    self.function.kinds.add(gast.If)
                    break
        return node
