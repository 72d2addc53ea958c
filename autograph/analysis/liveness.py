"""Which variables may still be read at the end of each branch and loop body.

A staged statement carries only those. The answer may hold too many names, which costs a little, but never too few.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import gast

from autograph.analysis import exits
from autograph.analysis.scopes import Node, assigned, read, surely_assigned

Names = frozenset[str]
Targets = Mapping[str, Names]
"""What is live where "break", "continue", "return" and "raise" lead."""

_NOWHERE: Targets = dict.fromkeys(("break", "continue", "return", "raise"), frozenset())


class Liveness:
    """The live names of one function.

    `guards` maps each `if` that only skips statements after a jump to the jumps that it stands for. The jumps
    themselves are still in the tree, so on any path that reaches a guard, its body runs.
    """

    def __init__(self, body: list[Node], guards: Mapping[Node, set[str]]) -> None:
        self.after_arms: dict[Node, list[Names]] = {}
        self.between_iterations: dict[Node, Names] = {}
        self.after_failure: dict[Node, Names] = {}
        """For each `try` and `with`, what it or anything after it may read once its body has failed."""
        self._guards = guards
        self._read_first: dict[Node, Names] = {}
        self._effects: dict[Node, tuple[set[str], set[str]]] = {}
        self._block(body, frozenset(), _NOWHERE)

    def _block(self, statements: list[Node], live: Names, targets: Targets) -> Names:
        for statement in reversed(statements):
            live = self._statement(statement, live | targets["raise"], targets)
        return live | targets["raise"]

    def _statement(self, node: Node, live: Names, targets: Targets) -> Names:
        if type(node) in exits.JUMPS:
            return targets[exits.JUMPS[type(node)]] | read([node])
        if isinstance(node, gast.Raise):
            return frozenset(read([node]))
        if isinstance(node, gast.If):
            return self._branch(node, live, targets)
        if isinstance(node, exits.LOOPS):
            return self._loop(node, live, targets)
        if isinstance(node, exits.TRIES):
            return self._try(node, live, targets)
        if isinstance(node, exits.WITHS):
            self.after_failure[node] = live | _reached(exits.jumps([node]), targets)
            # Only the first manager is sure to bind its name, since it may swallow an exception from the next.
            bound = assigned([node.items[0].optional_vars] if node.items[0].optional_vars else [])
            return self._block(node.body, live, {**targets, "raise": live}) - bound | read(node.items)
        if isinstance(node, gast.Match):
            return live.union(read([node]), *(self._block(case.body, live, targets) for case in node.cases))
        if node not in self._effects:
            self._effects[node] = surely_assigned(node), read([node])
        return live - self._effects[node][0] | self._effects[node][1]

    def _branch(self, node: Node, live: Names, targets: Targets) -> Names:
        def at_end(arm: list[Node]) -> Names:
            return _reached(exits.jumps(arm), targets) | (live if exits.completes(arm) else frozenset())

        arms = exits.blocks(node)
        if node in self._guards:
            self.after_arms[node] = [at_end(node.body), _reached(self._guards[node], targets)]
            return self._block(node.body, live, targets)
        self.after_arms[node] = [at_end(arm) for arm in arms]
        tests = read(link.test for link in exits.chain(node))
        return frozenset(tests).union(*(self._block(arm, live, targets) for arm in arms))

    def _loop(self, node: Node, live: Names, targets: Targets) -> Names:
        is_while = isinstance(node, gast.While)
        if node not in self._read_first:
            # What a body reads before it writes does not depend on what follows, so no fixed point is needed.
            first = self._block(node.body, frozenset(), _NOWHERE)
            self._read_first[node] = first if is_while else first - assigned([node.target]) | read([node.target])
        leaving = live | self._block(node.orelse, live, targets)
        leaving |= _reached(exits.jumps(node.body) & {"return"}, targets)
        head = self._read_first[node] | leaving | read([node.test] if is_while else [])
        needed = self._block(node.body, head, {**targets, "break": live, "continue": head})
        # The test ends an iteration, so what it reads is carried only if an iteration may leave it as it was.
        self.between_iterations[node] = needed | leaving if is_while else head
        return head if is_while else head | read([node.iter])

    def _try(self, node: Node, live: Names, targets: Targets) -> Names:
        self._block(node.finalbody, live.union(*targets.values()), targets)
        cleanup = read(node.finalbody) | _reached(exits.jumps(node.finalbody), targets)
        live, targets = live | cleanup, {kind: names | cleanup for kind, names in targets.items()}
        caught = targets["raise"].union(
            *(self._block(handler.body, live, targets) for handler in node.handlers),
            read(handler.type for handler in node.handlers if handler.type),
        )
        self.after_failure[node] = caught | live | _reached(exits.jumps([node]), targets)
        return self._block(node.body, self._block(node.orelse, live, targets), {**targets, "raise": caught})


def _reached(jumps: Iterable[str], targets: Targets) -> Names:
    return targets["raise"].union(*(targets[kind] for kind in jumps))
