"""Attributes are left as written, but for the reads that could let a stand-in pass for the real thing."""

from __future__ import annotations

import gast

from autograph.analysis.scopes import Node
from autograph.converters.base import Converter, constant

_DESCRIPTIONS = ("__class__", "__dict__", "__name__")
_USERS = (gast.Attribute, gast.AugAssign, gast.BinOp, gast.Compare, gast.Starred, gast.Subscript, gast.UnaryOp)
_TESTERS = (gast.Assert, gast.ExceptHandler, gast.For, gast.If, gast.While, gast.comprehension, gast.withitem)


class Attributes(Converter):
    """Rewrite `y = a.x` as `y = ag.read(a.x)`, wherever the value is passed on without being used.

    A tensor may decide whether there is an `a.x`. Any use finds that out, but otherwise the gap would just spread.
    The same goes for a global that the function sets, and for a variable that an outer function may leave unbound.
    Every object has a `__class__` and the like of its own, so those are read with `ag.description`.
    """

    def run(self) -> None:
        scope = self.function.scope
        self._used: set[Node] = set()
        self._outer = scope.globals | (self.unit.maybe_unbound - scope.locals)
        super().run()

    def generic_visit(self, node: Node) -> Node:
        if isinstance(node, (*_USERS, *_TESTERS)):
            self._used.update(gast.iter_child_nodes(node))
        return super().generic_visit(node)

    def visit_Call(self, node: Node) -> Node:
        self._used.add(node.func)
        if root := _root(node.func):  # A module's function is given the module's constants: `tf.cast(x, tf.int32)`.
            arguments = [*node.args, *(each.value for each in node.keywords)]
            self._used.update(each for each in arguments if _root(each) == root not in self.function.scope.locals)
        self.generic_visit(node)
        match node:
            case gast.Call(func=gast.Name(id="dir" | "vars"), args=[thing]) if not isinstance(thing, gast.Starred):
                node.args = [self.call("inspected", thing, constant(node.func.id), at=node)]
        return node

    def visit_Lambda(self, node: Node) -> Node:
        return node if node in self.unit.generated else super().visit_Lambda(node)  # Such a one only names a variable.

    def visit_Name(self, node: Node) -> Node:
        is_passed_on = node.id in self._outer and isinstance(node.ctx, gast.Load) and node not in self._used
        return self.call("read", node, at=node) if is_passed_on else node

    def visit_Attribute(self, node: Node) -> Node:
        self.generic_visit(node)
        if not isinstance(node.ctx, gast.Load):
            return node
        if node.attr in _DESCRIPTIONS:
            return self.call("description", node.value, constant(node.attr), at=node)
        return node if node in self._used else self.call("read", node, at=node)

    def visit_Delete(self, node: Node) -> Node:
        self.generic_visit(node)
        for target in node.targets:
            if isinstance(target, gast.Attribute):
                key = constant(self.function.mangled(target.attr))
                target.value = self.call("having", target.value, key, at=target)
        return node


def _root(node: Node) -> str | None:
    """The `a` of `a.x`."""
    return getattr(node.value, "id", None) if isinstance(node, gast.Attribute) else None
