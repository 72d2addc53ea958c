"""What all converters share: the function being converted, and ways to build syntax."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import gast

from autograph.analysis.scopes import Node, Scope, all_nodes, child_fields, frame_use, own_nodes


class Unit:
    """One outermost function with all that is nested in it. Generated names avoid every name that it uses."""

    def __init__(self, tree: Node) -> None:
        nodes = all_nodes([tree])
        names = (getattr(node, field, None) for node in nodes for field in ("id", "name", "asname", "rest"))
        self._taken = {name.partition(".")[0] for name in names if isinstance(name, str)}
        self.uses_super = "super" in self._taken
        self.added: set[str] = set()
        """The names that conversion has made up."""
        self.maybe_unbound: set[str] = set()
        """The variables that a nested function uses, and that a branch or a loop binds on only some paths."""
        self.operators = self.fresh("ag")
        self.generated: set[Node] = set()
        """The functions and lambdas that stand for a part of the user's function."""

    def unique_name(self, wanted: str) -> str:
        """A name like `wanted` that hides no other. Asking again gives the same one."""
        candidates = itertools.chain([wanted], (f"{wanted}_{count}" for count in itertools.count(2)))
        chosen = next(candidate for candidate in candidates if candidate not in self._taken)
        self.added.add(chosen)
        return chosen

    def fresh(self, wanted: str) -> str:
        """A name like `wanted` that nothing else has."""
        chosen = self.unique_name(wanted)
        self._taken.add(chosen)
        return chosen


class Function:
    """A function on its way through the converters, with what they tell each other about it."""

    def __init__(self, node: Node, unit: Unit, class_name: str | None) -> None:
        self.node = node
        self.unit = unit
        self.class_name = class_name
        self.scope = Scope(node)
        self.kinds = set(map(type, all_nodes(node.body)))
        """The kinds of node that were written in it."""
        self.guards: dict[Node, set[str]] = {}
        """For each `if` that skips statements after a jump, the kinds of jump."""
        self.stop_flags: dict[Node, list[str]] = {}
        """For each loop, the flags that end it. For each `try`, those that jumps out of its `finally` set."""
        self.dead: dict[Node, list[set[str]]] = {}
        """For each arm of a branch, and for each loop, the variables that it writes and nothing reads afterwards.

        For each `try` and `with`, those that nothing reads after a failure either.
        """
        self.used: dict[Node, set[str]] = {}
        """For each `try` and `with`, the variables that it uses."""
        self.unstageable = frame_use(node.body)
        """What, if anything, keeps some statements in the function's own frame, with real jumps."""
        self.unpackers: dict[Node, Node] = {}
        """For each `for` clause of a comprehension that unpacks its items, the function that readies one for that."""
        self.left_in_python: dict[Node, str] = {}
        """The branches and loops that must stay in the function's own frame, and what keeps them there."""

    def mangled(self, name: str) -> str:
        """A variable's name as Python stores it: inside a class, `__x` gains the class's name."""
        prefix = (self.class_name or "").lstrip("_")
        return f"_{prefix}{name}" if prefix and name.startswith("__") and not name.endswith("__") else name


class Converter:
    """Rewrites the body of one function. The functions and classes defined in it get their own turn."""

    acts_on: tuple[type, ...] = ()
    """The kinds of node, as the user wrote them, without which there is nothing to do. If empty, it always runs."""

    @classmethod
    def has_work(cls, function: Function) -> bool:
        """Whether running the converter could change the function."""
        return not cls.acts_on or not function.kinds.isdisjoint(cls.acts_on)

    def __init__(self, function: Function) -> None:
        self.function = function
        self.unit = function.unit

    def run(self) -> None:
        """Convert the function in place."""
        self.function.node.body = self.visit_block(self.function.node.body)

    def visit_block(self, statements: list[Node]) -> list[Node]:
        """Convert a list of statements. Each may become several."""
        return self.generic_visit(gast.Module(statements, [])).body

    def visit(self, node: Node) -> Any:
        return _visitor(self.__class__, node.__class__)(self, node)  # type: ignore[arg-type]

    def generic_visit(self, node: Node) -> Any:
        for field in child_fields(node.__class__):
            value = getattr(node, field, None)
            if type(value) is list:
                visited = [self.visit(item) if isinstance(item, gast.AST) else item for item in value]
                value[:] = [each for item in visited for each in (item if type(item) is list else [item])]
            elif isinstance(value, gast.AST):
                setattr(node, field, self.visit(value))
        return node

    def visit_FunctionDef(self, node: Node) -> Node:
        self._visit_defaults(node.args)
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: Node) -> Node:
        self._visit_defaults(node.args)
        node.body = self.visit(node.body)
        return node

    def visit_ClassDef(self, node: Node) -> Node:
        return node

    visit_TypeAlias = visit_ClassDef

    def _visit_defaults(self, args: Node) -> None:
        args.defaults = [self.visit(value) for value in args.defaults]
        args.kw_defaults = [value and self.visit(value) for value in args.kw_defaults]

    def operator(self, attribute: str, at: Node) -> Node:
        """`ag.<attribute>`."""
        return located(gast.Attribute(name(self.unit.operators), attribute, gast.Load()), header(at))

    def call(self, operator: str, *arguments: Node, at: Node, **keywords: Node) -> Node:
        """`ag.<operator>(...)`, on the line of `at`."""
        named = [gast.keyword(key, value) for key, value in keywords.items()]
        return located(gast.Call(self.operator(operator, at), list(arguments), named), at)

    def is_operator(self, node: Node) -> bool:
        """Whether an expression is `ag.something`."""
        return isinstance(node, gast.Attribute) and getattr(node.value, "id", None) == self.unit.operators

    def callees(self, call: Node) -> list[Node]:
        """The `f` of `ag.call(f)`, or nothing for a call that is no such thing."""
        return call.args if self.is_operator(call.func) and call.func.attr in ("call", "call_spread") else []

    def thunk(self, body: Node, *parameters: str) -> Node:
        """`lambda: body`."""
        node = located(gast.Lambda(signature(parameters), body), body)
        self.unit.generated.add(node)
        return node


@functools.cache
def _visitor(converter: Any, kind: Any) -> Any:
    return getattr(converter, f"visit_{kind.__name__}", converter.generic_visit)


def can_defer(*expressions: Node) -> bool:
    """Whether expressions mean the same inside a lambda. `:=`, `yield` and `locals()` would act on the wrong frame."""
    return not frame_use(expressions) and not any(isinstance(node, gast.NamedExpr) for node in own_nodes(expressions))


def located(node: Node, origin: Node) -> Node:
    """Give a new node the position of another, if that has one. Nodes with none take their parent's in the end."""
    return gast.copy_location(node, origin) if getattr(origin, "lineno", None) else node


def header(node: Node) -> Node:
    """The position of the start of a node, which is all that a traceback should show of a compound statement."""
    marker = gast.Pass()
    if getattr(node, "lineno", None):
        marker.lineno = marker.end_lineno = node.lineno
        marker.col_offset = marker.end_col_offset = node.col_offset
    return marker


def name(identifier: str, context: type = gast.Load) -> Node:
    """A variable, by default one that is read."""
    return gast.Name(identifier, context(), None, None)


def constant(value: Any) -> Node:
    """A literal."""
    return gast.Constant(value, None)


def strings(values: Iterable[str]) -> Node:
    """A list of string literals."""
    return gast.List([constant(value) for value in values], gast.Load())


def assign(target: str, value: Node, at: Node) -> Node:
    """`target = value`."""
    return located(gast.Assign([name(target, gast.Store)], value, None), header(at))


def signature(parameters: Sequence[str]) -> Node:
    """Plain positional parameters."""
    return gast.arguments([name(parameter, gast.Param) for parameter in parameters], [], None, [], [], None, [])


def define(identifier: str, parameters: Sequence[str], body: list[Node], at: Node) -> Node:
    """A `def` with plain positional parameters."""
    return located(gast.FunctionDef(identifier, signature(parameters), body, [], None, None, []), header(at))
