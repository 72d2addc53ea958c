"""The ways in which control can leave a statement."""

from __future__ import annotations

from collections.abc import Iterable

import gast

from autograph.analysis.scopes import FUNCTIONS, Node

LOOPS = (gast.For, gast.AsyncFor, gast.While)
TRIES = (gast.Try, gast.TryStar)
WITHS = (gast.With, gast.AsyncWith)
CONTROLS = (gast.If, gast.Match, *LOOPS)
JUMPS = {gast.Break: "break", gast.Continue: "continue", gast.Return: "return"}


def chain(statement: Node) -> list[Node]:
    """An `if` and its `elif`s. The last one holds the `else`."""
    links = [statement]
    while len(links[-1].orelse) == 1 and isinstance(links[-1].orelse[0], gast.If):
        links.append(links[-1].orelse[0])
    return links


def blocks(statement: Node) -> list[list[Node]]:
    """The lists of statements directly inside a statement, in its own scope. An `elif` chain counts as one."""
    if isinstance(statement, gast.If):
        links = chain(statement)
        return [link.body for link in links] + [links[-1].orelse]
    if isinstance(statement, LOOPS):
        return [statement.body, statement.orelse]
    if isinstance(statement, TRIES):
        handlers = [handler.body for handler in statement.handlers]
        return [statement.body, *handlers, statement.orelse, statement.finalbody]
    if isinstance(statement, gast.Match):
        return [case.body for case in statement.cases]
    return [statement.body] if isinstance(statement, WITHS) else []


def statements_in(statement: Node) -> list[Node]:
    """A statement, and those at any depth inside it in the same scope."""
    found = [statement]
    for each in found:
        found += [inner for block in blocks(each) for inner in block]
    return found


def jumps(statements: Iterable[Node]) -> set[str]:
    """Which of "break", "continue" and "return" may leave the statements."""
    found = set()
    for statement in statements:
        if type(statement) in JUMPS:
            found.add(JUMPS[type(statement)])
        elif isinstance(statement, LOOPS):
            found |= jumps(statement.body) & {"return"} | jumps(statement.orelse)
        elif not isinstance(statement, FUNCTIONS):
            found.update(*map(jumps, blocks(statement)))
    return found


def is_endless(loop: Node) -> bool:
    """Whether a loop is a `while True`."""
    return isinstance(loop, gast.While) and isinstance(loop.test, gast.Constant) and bool(loop.test.value)


def completes(statements: Iterable[Node]) -> bool:
    """Whether control may reach the end of the statements."""
    return all(map(_completes, statements))


def _completes(statement: Node) -> bool:
    if isinstance(statement, (*JUMPS, gast.Raise)):
        return False
    if isinstance(statement, gast.If):
        return any(map(completes, blocks(statement)))
    if isinstance(statement, LOOPS):
        return "break" in jumps(statement.body) or (not is_endless(statement) and completes(statement.orelse))
    if isinstance(statement, TRIES):
        paths = [statement.body + statement.orelse, *(handler.body for handler in statement.handlers)]
        return any(map(completes, paths)) and completes(statement.finalbody)
    return True  # Even a `with` whose body never completes: it may swallow an exception.
