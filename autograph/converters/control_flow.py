"""The blocks of `if`, `while` and `for` become functions, and the statements become calls."""

from __future__ import annotations

from collections.abc import Sequence

import gast

from autograph.analysis.exits import CONTROLS, TRIES, WITHS, chain
from autograph.analysis.scopes import Node, assigned, own_nodes
from autograph.converters.base import Converter, assign, constant, define, header, located, name, strings
from autograph.converters.calls import Unpacking


class Blocks(Converter):
    """A converter that makes functions of blocks."""

    def _names(self, variables: set[str]) -> Node:
        return strings(sorted(map(self.function.mangled, variables)))

    def _block(self, title: str, statements: list[Node], at: Node, *parameters: str) -> Node:
        body = self.visit_block(statements)
        written = assigned(body) - {
            getattr(each, "name", None) for each in own_nodes(body) if each in self.unit.generated
        }
        outermost = written & self.function.scope.globals
        lines = [gast.Global(sorted(outermost))] if outermost else []
        lines += [gast.Nonlocal(sorted(written - outermost))] if written - outermost else []
        block = define(self.unit.unique_name(title), parameters, lines + body, at)
        self.unit.generated.add(block)
        return block


class ControlFlow(Blocks):
    """Rewrite `if test: a = 1` as `def if_body(): nonlocal a; a = 1` and `ag.if_stmt(test, if_body)`.

    A statement that holds a `yield`, for one, has to stay where it is. Its test is wrapped to report a tensor.
    """

    acts_on = (*CONTROLS, *TRIES, *WITHS)  # The last two may have gained guards.

    def visit_If(self, node: Node) -> Node | list[Node]:
        links = chain(node)
        if reason := self.function.left_in_python.get(node):
            for link in links:
                link.test = self.call("python_test", link.test, constant(reason), at=link.test)
                link.body = self.visit_block(link.body)
            links[-1].orelse = self.visit_block(links[-1].orelse)
            return node

        titles = ["if_body", *(f"elif_body_{count}" for count in range(1, len(links)))]
        blocks = [self._block(title, link.body, link) for title, link in zip(titles, links)]
        arguments = [node.test, name(blocks[0].name)]
        keywords = {}
        if links[1:]:
            pairs = [[self.thunk(link.test), name(block.name)] for link, block in zip(links[1:], blocks[1:])]
            keywords["elifs"] = gast.List([gast.Tuple(pair, gast.Load()) for pair in pairs], gast.Load())
        if links[-1].orelse:
            blocks.append(self._block("else_body", links[-1].orelse, node))
            arguments.append(name(blocks[-1].name))

        dead = self.function.dead[node]
        everywhere = set.intersection(*dead)
        arms = [name(block.name) for block in blocks] + [constant(None)]
        extra = {arm: self._names(names - everywhere) for arm, names in zip(arms, dead) if names - everywhere}
        if everywhere:
            keywords["dead"] = self._names(everywhere)
        if extra:
            keywords["dead_after"] = gast.Dict(list(extra), list(extra.values()))
        if node in self.function.guards:
            keywords["implicit"] = constant(True)
        return [*blocks, self._statement("if_stmt", arguments, keywords, node)]

    def visit_While(self, node: Node) -> Node | list[Node]:
        if reason := self.function.left_in_python.get(node):
            node.test = self.call("python_test", node.test, constant(reason), at=node.test)
            return self._limited(self.generic_visit(node))
        test = self._block("while_test", [located(gast.Return(node.test), node.test)], node)
        body = self._block("while_body", node.body, node)
        return [test, body, self._loop("while_stmt", [name(test.name), name(body.name)], node)]

    def visit_For(self, node: Node) -> Node | list[Node]:
        if reason := self.function.left_in_python.get(node):
            node.iter = self.call("python_items", node.iter, constant(reason), at=node.iter)
            return self._limited(self.generic_visit(node))
        self._mark_header(node.iter)
        item = self.unit.unique_name("item")
        bind = Unpacking(self.function).visit(located(gast.Assign([node.target], name(item), None), node.target))
        body = self._block("for_body", [bind, *node.body], node, item)
        return [body, self._loop("for_stmt", [node.iter, name(body.name)], node)]

    def _limited(self, loop: Node) -> Node | list[Node]:
        """A loop that stays where it is has to count its own iterations, if its body begins with `set_loop_options`."""
        first = loop.body[0]
        call = first.value if isinstance(first, gast.Expr) else None
        names = {
            getattr(each, field, None) for each in own_nodes([getattr(call, "func", first)]) for field in ("id", "attr")
        }
        if not isinstance(call, gast.Call) or "set_loop_options" not in names:
            return loop
        limit = self.unit.fresh("limit")

        def method(title: str, *arguments: Node, keywords: Sequence[Node] = ()) -> Node:
            return gast.Call(gast.Attribute(name(limit), title, gast.Load()), list(arguments), list(keywords))

        loop.body[0] = located(
            gast.If(method("forbids_iteration", *call.args, keywords=call.keywords), [gast.Continue()], []), first
        )
        if isinstance(loop, gast.While):
            loop.test = gast.BoolOp(gast.And(), [method("allows_iteration"), loop.test])
        else:
            loop.iter = method("items", loop.iter)
        return [assign(limit, self.call("Limit", at=header(loop)), loop), loop]

    def _mark_header(self, node: Node) -> None:
        """Nothing but the loop sees what `zip` and the like give here, so they can be left for it to call."""
        match node:
            case gast.Call(func=gast.Call(func=gast.Attribute(attr="call") as operator, args=[gast.Name(id=callee)])):
                if callee in ("range", "zip", "enumerate", "reversed") and self.is_operator(operator):
                    operator.attr = "header"
                    for argument in node.args:
                        self._mark_header(argument)

    def _loop(self, operator: str, arguments: list[Node], node: Node) -> Node:
        lists = {"stop": self.function.stop_flags[node], "dead": self.function.dead[node][0]}
        keywords = {key: self._names(set(names)) for key, names in lists.items() if names}
        return self._statement(operator, arguments, keywords, node)

    def _statement(self, operator: str, arguments: list[Node], keywords: dict[str, Node], node: Node) -> Node:
        return located(gast.Expr(self.call(operator, *arguments, at=header(node), **keywords)), header(node))
