"""Keep variables meaning what they meant, once parts of the function are functions of their own."""

from __future__ import annotations

import sys

import gast

from autograph.analysis.binding import maybe_unbound_reads
from autograph.analysis.exits import CONTROLS, TRIES, WITHS, chain
from autograph.analysis.scopes import COMPREHENSIONS, Node, all_nodes, assigned
from autograph.converters.base import Converter, Function, constant, header, located, name, strings

_OWN_FRAMES = COMPREHENSIONS if sys.version_info < (3, 12) else (gast.GeneratorExp,)


class Simplify(Converter):
    """Drop `global`, `nonlocal` and annotations of locals, which `Declare` writes anew, and spell out `super()`."""

    acts_on = (
        gast.Global,
        gast.Nonlocal,
        gast.AnnAssign,
    )

    @classmethod
    def has_work(cls, function: Function) -> bool:
        return super().has_work(function) or function.unit.uses_super

    def visit_Global(self, node: Node) -> Node:
        return located(gast.Pass(), node)

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: Node) -> Node:
        if node.value is None:
            return located(gast.Pass(), node)
        return located(gast.Assign([self.visit(node.target)], self.visit(node.value), None), node)

    def visit_Lambda(self, node: Node) -> Node:
        return node

    def visit_Call(self, node: Node) -> Node:
        args = self.function.node.args
        positional = args.posonlyargs + args.args
        if getattr(node.func, "id", None) == "super" and not node.args and positional and self.function.class_name:
            node.args = [name("__class__"), name(positional[0].id)]
        return self.generic_visit(node)


class MaybeUnboundReads(Converter):
    """Rewrite a read of `x` that may find it unbound as `ag.bound(lambda: x)`.

    A tensor may decide whether it is bound, and then the read has to check at run time.
    """

    acts_on = (*CONTROLS, *TRIES, *WITHS)

    def run(self) -> None:
        self._maybe_unbound, unbound = maybe_unbound_reads(self.function.node, self.function.scope)
        self.unit.maybe_unbound |= unbound - self.function.scope.private
        if self._maybe_unbound:
            self._free: set[Node] = set()  # What a comprehension reads from a frame of its own.
            for node in all_nodes(self.function.node.body):
                if isinstance(node, _OWN_FRAMES):
                    self._free |= set(all_nodes([node])) - set(all_nodes([node.generators[0].iter]))
            super().run()

    def visit_Name(self, node: Node) -> Node:
        return self._checked(node) if node in self._maybe_unbound and isinstance(node.ctx, gast.Load) else node

    def visit_AugAssign(self, node: Node) -> list[Node]:
        return self._checked_first([node.target], node)

    def visit_Delete(self, node: Node) -> list[Node]:
        return self._checked_first(node.targets, node)

    def _checked_first(self, targets: list[Node], statement: Node) -> list[Node]:
        checks = [gast.Expr(self._checked(target)) for target in targets if target in self._maybe_unbound]
        return [*(located(check, statement) for check in checks), self.generic_visit(statement)]

    def _checked(self, node: Node) -> Node:
        is_free = [constant(True)] * (node in self._free)
        return self.call("bound", self.thunk(located(name(node.id), node)), *is_free, at=node)


class DeferredAssignments(Converter):
    """Rewrite `x := value` as `ag.assign(lambda: x, value)` wherever it is about to be put inside a lambda."""

    acts_on = (
        gast.NamedExpr,
        gast.Match,
    )

    _deferred = False

    def visit_NamedExpr(self, node: Node) -> Node:
        self.generic_visit(node)
        if not self._deferred:
            return node
        return self.call("assign", self.thunk(located(name(node.target.id), node)), node.value, at=node)

    def visit_Lambda(self, node: Node) -> Node:
        return node  # Its `:=` binds a variable of the lambda.

    def _visit_deferred(self, node: Node) -> Node:
        before, self._deferred = self._deferred, True
        self.generic_visit(node)
        self._deferred = before
        return node

    visit_BoolOp = visit_IfExp = visit_Assert = _visit_deferred
    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_deferred

    def visit_Compare(self, node: Node) -> Node:
        return self._visit_deferred(node) if len(node.ops) > 1 else self.generic_visit(node)

    def visit_If(self, node: Node) -> Node:
        links = chain(node)
        for link in links:
            wrapper = gast.Expr(link.test)
            link.test = (self.generic_visit if link is node else self._visit_deferred)(wrapper).value
            link.body = self.visit_block(link.body)
        links[-1].orelse = self.visit_block(links[-1].orelse)
        return node


class Locals(Converter):
    """Rewrite `locals()` as `ag.without(locals(), [...])`, which hides the variables that conversion added."""

    @classmethod
    def has_work(cls, function: Function) -> bool:
        return function.scope.uses_frame

    def visit_Call(self, node: Node) -> Node:
        match self.generic_visit(node):
            case gast.Call(func=gast.Call(args=[gast.Name(id="locals" | "vars")]), args=[]):
                return self.call("without", node, strings(sorted(self.unit.added)), at=node)
        return node


class Declare(Converter):
    """Write `global` and `nonlocal` at the top, and `x: object` for each local that only inner blocks bind."""

    def run(self) -> None:
        node, scope = self.function.node, self.function.scope
        nodes = all_nodes(node.body)
        used = {inner.id for inner in nodes if type(inner) is gast.Name}
        declared = {each for inner in nodes if type(inner) is gast.Nonlocal for each in inner.names}
        unbound = (scope.locals & (used | declared)) - scope.parameters - assigned(node.body)
        lines = [gast.Global(sorted(scope.globals))] if scope.globals else []
        lines += [gast.Nonlocal(sorted(scope.nonlocals))] if scope.nonlocals else []
        lines += [gast.AnnAssign(name(each, gast.Store), name("object"), None, 1) for each in sorted(unbound)]
        start = docstring_length(node)
        node.body[start:start] = [located(line, header(node)) for line in lines]
        node.body[:] = [line for line in node.body if not isinstance(line, gast.Pass)] or node.body[:1]


def docstring_length(function: Node) -> int:
    """1 if the function starts with a docstring, which must stay first, and otherwise 0."""
    match function.body:
        case [gast.Expr(value=gast.Constant(value=str())), *_]:
            return 1
    return 0
