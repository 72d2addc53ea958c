"""Calls, subscripts and unpacking go through operators, which see what is being called or taken apart."""

from __future__ import annotations

import gast

from autograph.analysis.scopes import Node
from autograph.converters.base import Converter, constant, name

_PATTERNS = (gast.Tuple, gast.List)
_SETTLED = (gast.Constant, gast.BinOp, gast.UnaryOp, gast.Compare, gast.JoinedStr, gast.List, gast.Tuple)


class Calls(Converter):
    """Rewrite `f(x, *rest)` as `ag.call_spread(f)(x, *ag.spread(rest))`, and `f(x)` as `ag.call(f)(x)`.

    The call itself still happens in the user's frame.
    """

    def visit_Call(self, node: Node) -> Node:
        self.generic_visit(node)
        if not self.is_operator(node.func):
            spreads = any(isinstance(argument, gast.Starred) for argument in node.args)
            node.func = self.call("call_spread" if spreads else "call", node.func, at=node.func)
        for keyword in node.keywords:
            if keyword.arg is None:
                keyword.value = self.call("keywords", keyword.value, at=keyword.value)
        return node

    def visit_FunctionDef(self, node: Node) -> Node:
        node.decorator_list = [self.call("call", self.visit(each), at=each) for each in node.decorator_list]
        return super().visit_FunctionDef(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: Node) -> Node:
        """The rest of a class's body is left as written, but its calls must be judged like any others."""
        self.generic_visit(node)
        node.decorator_list = [self.call("call", each, at=each) for each in node.decorator_list]
        return node

    def visit_AugAssign(self, node: Node) -> Node:
        """`items += more` may go through its operand, as `*` does."""
        may_extend = isinstance(node.op, gast.Add) and not isinstance(node.value, _SETTLED)
        self.generic_visit(node)
        node.value = self.call("addend", node.value, at=node.value) if may_extend else node.value
        return node

    def visit_YieldFrom(self, node: Node) -> Node:
        node.value = self.call("delegated", self.visit(node.value), at=node)
        return node

    def visit_Starred(self, node: Node) -> Node:
        self.generic_visit(node)
        if isinstance(node.ctx, gast.Load):
            node.value = self.call("spread", node.value, at=node)
        return node


class Subscripts(Converter):
    """Rewrite `xs[i]` as `ag.on(xs)[i]`, whether it is read, written or deleted.

    In `xs[i][j]` and `xs[i].name` nothing keeps `xs[i]`, which `ag.through(xs)[i]` says. A method would keep it.
    """

    acts_on = (gast.Subscript,)

    def run(self) -> None:
        self._passed: set[Node] = set()
        self._callees: set[Node] = set()
        super().run()

    def visit_Call(self, node: Node) -> Node:
        self._callees.update(self.callees(node))
        return self.generic_visit(node)

    def visit_Attribute(self, node: Node) -> Node:
        if node not in self._callees:
            self._passed.add(node.value)
        return self.generic_visit(node)

    def visit_Subscript(self, node: Node) -> Node:
        self._passed.add(node.value)
        self.generic_visit(node)
        node.value = self.call("through" if node in self._passed else "on", node.value, at=node.value)
        return node


class Unpacking(Converter):
    """Rewrite `a, *b = xs` as `a, *b = ag.unpack(xs, 2, star=1)`, since the length of `xs` may be a tensor."""

    acts_on = (*_PATTERNS,)

    def visit_Assign(self, node: Node) -> Node:
        self.generic_visit(node)
        match node.targets:
            case [gast.Tuple() | gast.List() as target]:
                if not isinstance(node.value, _PATTERNS) or self._nested(target) or _has_star(node.value):
                    node.value = self._unpacked(node.value, target)
            case targets if any(isinstance(target, _PATTERNS) for target in targets):
                node.value = self.call("certain", node.value, constant("unpacking it beside another target"), at=node)
        return node

    def visit_comprehension(self, node: Node) -> Node:
        self.generic_visit(node)
        if isinstance(node.target, _PATTERNS):
            self.function.unpackers[node] = self._unpacker(node.target)
        return node

    def _unpacked(self, value: Node, target: Node) -> Node:
        count, options = len(target.elts), {}
        star = next((at for at, each in enumerate(target.elts) if isinstance(each, gast.Starred)), count)
        if star < count:
            options["star"] = constant(star)
        if nested := self._nested(target):
            positions = [constant(at if at < star else at - count) for at in nested]
            options["parts"] = gast.Dict(positions, [self._unpacker(target.elts[at]) for at in nested])
        return self.call("unpack", value, constant(count), at=target, **options)

    def _unpacker(self, target: Node) -> Node:
        part = self.unit.unique_name("part")
        return self.thunk(self._unpacked(name(part), target), part)

    def _nested(self, target: Node) -> list[int]:
        return [at for at, each in enumerate(target.elts) if isinstance(each, _PATTERNS)]


def _has_star(display: Node) -> bool:
    return any(isinstance(each, gast.Starred) for each in display.elts)
