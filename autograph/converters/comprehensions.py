"""Comprehensions and generator expressions become descriptions of loops, which may then be staged."""

from __future__ import annotations

import gast

from autograph.analysis.scopes import COMPREHENSIONS, Node
from autograph.converters.base import Converter, can_defer, located, name

_COLLECTORS = {
    gast.ListComp: "list_of",
    gast.SetComp: "set_of",
    gast.DictComp: "dict_of",
    gast.GeneratorExp: "generator",
}


class Comprehensions(Converter):
    """Rewrite `[f(x) for x in xs if x]` as `ag.list_of(ag.each(xs, lambda items: (... for x in items)))`.

    In place of the dots stands `ag.when(x, lambda: f(x))`. Each `for` keeps a real generator expression, so Python
    still scopes and unpacks its target; a staged loop feeds that generator one item.
    """

    acts_on = (*COMPREHENSIONS,)

    def _visit_comprehension(self, node: Node) -> Node:
        self.generic_visit(node)
        element = gast.Tuple([node.key, node.value], gast.Load()) if isinstance(node, gast.DictComp) else node.elt
        if not can_defer(node):
            return node
        items = self.unit.unique_name("items")
        located(element, getattr(node, "elt", node))
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                element = self.call("when", test, self.thunk(element), at=test)
            unpacker = self.function.unpackers.get(clause)
            source = self.call("mapped", unpacker, name(items), at=node) if unpacker else name(items)
            generator = gast.GeneratorExp(element, [gast.comprehension(clause.target, source, [], 0)])
            element = self.call("each", clause.iter, self.thunk(located(generator, node), items), at=node)
        return self.call(_COLLECTORS[type(node)], element, at=node)

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_comprehension
