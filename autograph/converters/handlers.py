"""The clauses of a `try` become functions, since a failure at run time needs them traced on a branch of their own."""

from __future__ import annotations

import copy

import gast

from autograph.analysis import exits
from autograph.analysis.scopes import Node, assigned, frame_use, own_nodes
from autograph.converters.base import assign, can_defer, constant, header, located, name
from autograph.converters.control_flow import Blocks


class Handlers(Blocks):
    """Rewrite `try: a` and `except Error: b` as `def except_body(error): b` and `with ag.try_except(...): a`.

    A `finally` becomes `with ag.try_finally(...)` around that, and `with manager:` becomes `with ag.managed(...):`.
    A clause that has to stay in the function's frame is left as it is, and `ag.handled_by` checks the body.
    """

    acts_on = (*exits.TRIES, gast.With)

    def visit_FunctionDef(self, node: Node) -> Node:
        if node in self.unit.generated:
            node.body = self.visit_block(node.body)
        return node

    def visit_With(self, node: Node) -> Node:
        for item in node.items:
            item.context_expr = self.call("managed", item.context_expr, self._body(node, node), at=item.context_expr)
        node.body = self.visit_block(node.body)
        return node

    def visit_Try(self, node: Node) -> list[Node]:
        statements = self._except(node) if node.handlers else self.visit_block(node.body)
        if not node.finalbody:
            return statements
        if reason := self._why_unstageable(node.finalbody):
            body = [self._with("handled_by", [self._classes(None)], statements, node, reason=constant(reason))]
            return [located(gast.Try(body, [], [], self.visit_block(node.finalbody)), node)]
        cleanup = self._block("finally_body", node.finalbody, node.finalbody[0])
        stop = self.function.stop_flags.get(node)
        keywords = {"stop": self._names(set(stop))} if stop else {}
        arguments = [self._body(node, gast.Module(statements, [])), name(cleanup.name)]
        return [cleanup, self._with("try_finally", arguments, statements, node, **keywords)]

    visit_TryStar = visit_Try

    def _except(self, node: Node) -> list[Node]:
        clauses = [handler.body for handler in node.handlers]
        reason = self._why_unstageable([*node.orelse, *(statement for clause in clauses for statement in clause)])
        reason = reason or (self._why_unstageable(node.body) if node.orelse and exits.jumps(node.body) else None)
        reason = reason or ("except*" if isinstance(node, gast.TryStar) else None)
        if not can_defer(*(handler.type for handler in node.handlers if handler.type)):
            reason, classes = reason or "the class in an `except`", [self._classes(None)]
        else:
            classes = [self._classes(copy.deepcopy(handler.type)) for handler in node.handlers]
        if not assigned(handler.name for handler in node.handlers if handler.name).isdisjoint(
            self.function.scope.globals
        ):
            reason = reason or "a global name in an `except`"
        described = self._body(node, gast.Module(node.body, []))
        body = self.visit_block(node.body)
        if reason:
            for handler in node.handlers:
                handler.body = self.visit_block(handler.body)
            body = [self._with("handled_by", classes, body, node, reason=constant(reason))]
            return [located(type(node)(body, node.handlers, self.visit_block(node.orelse), []), node)]

        blocks, arguments, keywords, error = [], [described], {}, self.unit.unique_name("error")
        for count, (handler, taken) in enumerate(zip(node.handlers, classes), 1):
            bind = [assign(handler.name.id, name(error), handler)] if handler.name else []
            title = "except_body" if count == 1 else f"except_body_{count}"
            blocks.append(self._block(title, bind + handler.body, handler, error))
            bound = [constant(self.function.mangled(handler.name.id))] if handler.name else []
            arguments.append(gast.Tuple([taken, name(blocks[-1].name), *bound], gast.Load()))
        if node.orelse:
            blocks.append(self._block("try_else_body", node.orelse, node.orelse[0]))
            keywords["orelse"] = name(blocks[-1].name)
        return [*blocks, self._with("try_except", arguments, body, node, **keywords)]

    def _why_unstageable(self, statements: list[Node]) -> str | None:
        """What keeps statements in the function's frame. If there are jumps among them, it is what kept those."""
        return frame_use(statements) or (self.function.unstageable if exits.jumps(statements) else None)

    def _classes(self, expression: Node | None) -> Node:
        return self.thunk(expression or name("BaseException"))

    def _body(self, node: Node, inside: Node) -> Node:
        """`ag.body(lambda: (the, variables), dead, ...)`."""
        variables = gast.Tuple([name(each) for each in sorted(self.function.used[node])], gast.Load())
        dead = self.function.dead[node][0]
        keywords = {}
        if exits.jumps(inside.body):
            keywords["unstageable"] = constant(self.function.unstageable)
        if any(isinstance(each, (gast.Yield, gast.YieldFrom, gast.Await)) for each in own_nodes(inside.body)):
            keywords["yields"] = constant(True)
        scope = self.thunk(located(variables, header(node)))
        return self.call("body", scope, *([self._names(dead)] if dead else []), at=header(node), **keywords)

    def _with(self, operator: str, arguments: list[Node], body: list[Node], node: Node, **keywords: Node) -> Node:
        item = gast.withitem(self.call(operator, *arguments, at=header(node), **keywords), None)
        return located(gast.With([item], body, None), header(node))
