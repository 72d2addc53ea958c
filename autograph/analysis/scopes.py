"""Which names a piece of code reads and binds, and which of them are the function's own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import gast

Node = gast.AST
FUNCTIONS = (gast.FunctionDef, gast.AsyncFunctionDef)
COMPREHENSIONS = (gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)

_FRAME_READERS = frozenset({"locals", "eval", "exec"})
_FRAME_READERS_WITHOUT_ARGUMENTS = frozenset({"vars", "dir"})


def defaults(function: Node) -> list[Node]:
    """The default values of a function's or a lambda's parameters."""
    return [value for value in function.args.defaults + function.args.kw_defaults if value is not None]


def parameters(function: Node) -> list[str]:
    """The names of a function's or a lambda's parameters."""
    args = function.args
    return [name.id for name in (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg) if name]


def own_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    """The nodes that run in the frame of the given ones: no bodies of functions, lambdas or classes."""
    stack = list(nodes)
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, FUNCTIONS):
            stack += node.decorator_list + defaults(node)
        elif isinstance(node, gast.Lambda):
            stack += defaults(node)
        elif isinstance(node, gast.ClassDef):
            stack += node.decorator_list + node.bases + node.keywords
        elif isinstance(node, gast.comprehension):
            stack += [node.iter, *node.ifs]  # The target belongs to the comprehension.
        else:
            stack += gast.iter_child_nodes(node)


def assigned(nodes: Iterable[Node]) -> set[str]:
    """The names that the code may bind or delete in its own scope."""
    names = set()
    for node in own_nodes(nodes):
        match node:
            case gast.Name(ctx=gast.Store() | gast.Del()):
                names.add(node.id)
            case gast.FunctionDef() | gast.AsyncFunctionDef() | gast.ClassDef():
                names.add(node.name)
            case gast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case gast.MatchAs(name=str(name)) | gast.MatchStar(name=str(name)) | gast.MatchMapping(rest=str(name)):
                names.add(name)
    return names


def surely_assigned(statement: Node) -> set[str]:
    """The names that a simple statement binds whenever it completes. A `:=` may be skipped, so it does not count."""
    maybe = {node.target.id for node in own_nodes([statement]) if isinstance(node, gast.NamedExpr)}
    return set() if isinstance(statement, gast.Delete) else assigned([statement]) - maybe


def read(nodes: Iterable[Node]) -> set[str]:
    """The names whose values the code may need, now or from a function that it defines."""
    names = set()
    for node in (inner for outer in nodes for inner in gast.walk(outer)):
        match node:
            case gast.Name(ctx=gast.Load() | gast.Del(), id=name) | gast.AugAssign(target=gast.Name(id=name)):
                names.add(name)
            case gast.Nonlocal():
                names.update(node.names)
    return names


def frame_use(nodes: Iterable[Node]) -> str | None:
    """What, if anything, would change its meaning if the code were moved into a function of its own."""
    for node in own_nodes(nodes):
        match node:
            case gast.Yield() | gast.YieldFrom():
                return "yield"
            case gast.Await() | gast.AsyncFor() | gast.AsyncWith() | gast.comprehension(is_async=1):
                return "await"
            case gast.Call(func=gast.Name(id=name)):
                if name in _FRAME_READERS or (name in _FRAME_READERS_WITHOUT_ARGUMENTS and not node.args):
                    return f"{name}()"
    return None


class Scope:
    """The variables of one function, as it was written."""

    def __init__(self, function: Node) -> None:
        nodes = list(own_nodes(function.body))
        self.globals = {name for node in nodes if isinstance(node, gast.Global) for name in node.names}
        self.nonlocals = {name for node in nodes if isinstance(node, gast.Nonlocal) for name in node.names}
        self.parameters = set(parameters(function))
        self.locals = (assigned(function.body) | self.parameters) - self.globals - self.nonlocals
        # Code that runs later, or that looks at the frame, can see a variable at any moment.
        deferred = (*FUNCTIONS, gast.ClassDef, gast.Lambda, gast.GeneratorExp)
        shared = set().union(*(_free(node) for node in nodes if isinstance(node, deferred)))
        self.private = set() if frame_use(function.body) else self.locals - shared


def _free(node: Node) -> set[str]:
    """At least the outer variables that a nested scope uses."""
    if isinstance(node, FUNCTIONS):
        return read(node.body) - Scope(node).locals
    if isinstance(node, gast.Lambda):
        return read([node.body]) - set(parameters(node))
    if isinstance(node, gast.GeneratorExp):
        first = node.generators[0]
        return read([node.elt, *first.ifs, *node.generators[1:]]) - assigned([first.target]) | assigned([node])
    return read([node])
