"""Which reads of a local variable may find it unbound."""

from __future__ import annotations

from collections.abc import Iterable

import gast

from autograph.analysis import exits
from autograph.analysis.scopes import COMPREHENSIONS, Node, Scope, assigned, own_nodes, surely_assigned

Names = frozenset[str]


def maybe_unbound_reads(function: Node, scope: Scope) -> tuple[set[Node], Names]:
    """The Name nodes that read, update or delete a local which some path to them leaves unbound.

    With them come the locals that some branch or loop may bind or leave unbound.
    """
    analysis = _Binding()
    analysis.block(function.body, frozenset(scope.locals - scope.parameters))
    return analysis.maybe_unbound, analysis.unsettled


class _Binding:
    """Carries the set of names that may be unbound forwards through the statements."""

    def __init__(self) -> None:
        self.maybe_unbound: set[Node] = set()
        self.unsettled: Names = frozenset()
        self._at_breaks: list[Names] = []

    def block(self, statements: list[Node], unbound: Names) -> Names:
        for statement in statements:
            unbound = self._statement(statement, unbound)
            if unbound and isinstance(statement, exits.CONTROLS):
                self.unsettled |= unbound & assigned([statement])
        return unbound

    def _statement(self, node: Node, unbound: Names) -> Names:
        if isinstance(node, gast.If):
            self._reads((link.test for link in exits.chain(node)), unbound)
            return frozenset().union(*(self.block(arm, unbound) for arm in exits.blocks(node)))
        if isinstance(node, exits.LOOPS):
            return self._loop(node, unbound | _deleted(node.body))
        if isinstance(node, exits.WITHS):
            self._reads(node.items[:1], unbound)
            unbound -= assigned(node.items)  # The manager may swallow an exception from anywhere in the body.
            return self.block(node.body, unbound) | unbound | _deleted(node.body)
        if isinstance(node, exits.TRIES):
            anywhere = unbound | _deleted([node])
            ends = [self.block(node.body + node.orelse, unbound)]
            for handler in node.handlers:
                caught = assigned([handler.name] if handler.name else [])
                ends.append(self.block(handler.body, anywhere - caught) | caught)
            return frozenset().union(*ends, _deleted(node.finalbody)) & self.block(node.finalbody, anywhere)
        if isinstance(node, gast.Match):
            return unbound | _deleted([node])
        self._reads([node], unbound)
        if isinstance(node, gast.Break):
            self._at_breaks[-1] |= unbound
        return unbound - surely_assigned(node) | _deleted([node]) if exits.completes([node]) else frozenset()

    def _loop(self, node: Node, unbound: Names) -> Names:
        is_while = isinstance(node, gast.While)
        self._reads([node.test if is_while else node.iter], unbound)
        if is_while:
            unbound -= _bound_by_test(node.test)
        self._at_breaks.append(frozenset())
        self.block(node.body, unbound if is_while else unbound - assigned([node.target]))
        broken = self._at_breaks.pop()
        finished = self.block(node.orelse, unbound)
        return broken if exits.is_endless(node) else broken | finished

    def _reads(self, nodes: Iterable[Node], unbound: Names) -> None:
        own = own_nodes(nodes)
        updated = {node.target for node in own if type(node) is gast.AugAssign}
        names = [node for node in own if type(node) is gast.Name and node.id in unbound]
        if uses := [node for node in names if node in updated or type(node.ctx) is not gast.Store]:
            comprehensions = [node for node in own if isinstance(node, COMPREHENSIONS)]
            shadowed = assigned(clause.target for node in comprehensions for clause in node.generators)
            self.maybe_unbound.update(node for node in uses if node.id not in shadowed)


def _bound_by_test(test: Node) -> set[str]:
    """The name in a test such as `(name := value) > 0`."""
    while isinstance(test, gast.Compare):
        test = test.left
    return {test.target.id} if isinstance(test, gast.NamedExpr) else set()


def _deleted(statements: list[Node]) -> set[str]:
    names: set[str] = set()
    for node in (inner for statement in statements for inner in exits.statements_in(statement)):
        if isinstance(node, gast.Delete):
            names |= assigned([node])
        elif isinstance(node, exits.TRIES):
            names |= assigned(handler.name for handler in node.handlers if handler.name)
    return names
