"""Expressions that ask for a truth value, or that Python does not let an object answer for."""

from __future__ import annotations

import copy

import gast

from autograph.analysis.scopes import Node, own_nodes
from autograph.converters.base import Converter, can_defer, constant, located

_SYMBOLS = {
    **{gast.Eq: "==", gast.NotEq: "!=", gast.Lt: "<", gast.LtE: "<=", gast.Gt: ">", gast.GtE: ">="},
    **{gast.Is: "is", gast.IsNot: "is not", gast.In: "in", gast.NotIn: "not in"},
}
_OPERATORS = {gast.Is: "is_", gast.IsNot: "is_not", gast.In: "in_", gast.NotIn: "not_in"}
_ORDERS = (gast.Lt, gast.LtE, gast.Gt, gast.GtE)
_EQUALITIES = {gast.Eq: "equal", gast.NotEq: "not_equal"}


class Logic(Converter):
    """Rewrite `a and b` as `ag.and_(a, lambda: b)`, and likewise `or`, `not`, `a if test else b` and `a < b < c`.

    Where only the truth of `and` or `or` matters, they become `ag.both` and `ag.either`, which give a bool.
    An expression that cannot move into a lambda is left as written: Python values work, and a tensor is reported.
    """

    acts_on = (
        gast.BoolOp,
        gast.UnaryOp,
        gast.IfExp,
        gast.Compare,
        gast.Match,
        gast.Break,
    )

    def run(self) -> None:
        self._tests: set[Node] = set()
        super().run()

    def generic_visit(self, node: Node) -> Node:
        if isinstance(node, (gast.If, gast.While, gast.IfExp, gast.Assert)):
            self._tests.add(node.test)
        elif isinstance(node, gast.comprehension):
            self._tests.update(node.ifs)
        elif isinstance(node, gast.UnaryOp) and isinstance(node.op, gast.Not):
            self._tests.add(node.operand)
        elif isinstance(node, gast.BoolOp) and node in self._tests:
            self._tests.update(node.values)
        return super().generic_visit(node)

    def visit_BoolOp(self, node: Node) -> Node:
        self.generic_visit(node)
        first, *rest = node.values
        if not can_defer(*rest):
            return node
        names = ("both", "either") if node in self._tests else ("and_", "or_")
        return self.call(names[isinstance(node.op, gast.Or)], first, *map(self.thunk, rest), at=node)

    def visit_UnaryOp(self, node: Node) -> Node:
        self.generic_visit(node)
        return self.call("not_", node.operand, at=node) if isinstance(node.op, gast.Not) else node

    def visit_IfExp(self, node: Node) -> Node:
        self.generic_visit(node)
        if not can_defer(node.body, node.orelse):
            return node
        return self.call("if_expression", node.test, self.thunk(node.body), self.thunk(node.orelse), at=node)

    def visit_Compare(self, node: Node) -> Node:
        if len(node.ops) > 1:
            return self._chain(node)
        self.generic_visit(node)
        kind, operands = type(node.ops[0]), [node.left, *node.comparators]
        if kind in _ORDERS and any(isinstance(side, (gast.Tuple, gast.List)) for side in operands):
            return self.call("ordered", operands[0], constant(_SYMBOLS[kind]), operands[1], at=node)
        if kind in _OPERATORS:
            return self.call(_OPERATORS[kind], *operands, at=node)
        # Python compares lists and tuples itself, item by item, which goes wrong if they hold tensors.
        if kind in _EQUALITIES and not any(isinstance(side, (gast.Constant, gast.UnaryOp)) for side in operands):
            return self.call(_EQUALITIES[kind], *operands, at=node)
        return node

    def _chain(self, node: Node) -> Node:
        operands = [node.left, *node.comparators]
        if all(isinstance(middle, (gast.Name, gast.Constant)) for middle in operands[1:-1]) and _has_no_calls(node):
            pairs = zip(operands, node.ops, operands[1:])
            links = [located(gast.Compare(copy.copy(left), [op], [right]), node) for left, op, right in pairs]
            joined = located(gast.BoolOp(gast.And(), links), node)
            if node in self._tests:
                self._tests.add(joined)
            return self.visit(joined)
        self.generic_visit(node)
        if not can_defer(*node.comparators):
            return node
        steps = [(constant(_SYMBOLS[type(op)]), self.thunk(right)) for op, right in zip(node.ops, node.comparators)]
        return self.call("chain", node.left, *(part for step in steps for part in step), at=node)


def _has_no_calls(node: Node) -> bool:
    """A call, or a `:=`, might rebind a name between two reads of it."""
    return not any(isinstance(inner, (gast.Call, gast.NamedExpr)) for inner in own_nodes(node.comparators[:-1]))
