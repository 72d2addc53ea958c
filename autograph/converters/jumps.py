"""`break`, `continue` and `return` become flags, so that every block has one way out."""

from __future__ import annotations

import gast

from autograph.analysis import exits
from autograph.analysis.liveness import Liveness
from autograph.analysis.scopes import Node, assigned, frame_use, own_nodes, read
from autograph.converters.base import Converter, assign, constant, header, located, name
from autograph.converters.variables import docstring_length

_MOST_NESTING = 4
"""How many times in a row the statements after an `if` may move into it. Past that, flags keep the code flat."""

_COMPOUND = (*exits.CONTROLS, *exits.TRIES, *exits.WITHS)

Flags = dict[str, str]
"""The flag that stands for each kind of jump here. A kind that is missing stays a real jump."""


class Jumps(Converter):
    """Rewrite `if a: break` followed by more statements as `if a: broke = True` with the rest under `else`.

    Where the rest cannot move into one arm, it goes under a guard: `if not broke:`.
    The real jumps stay in the tree until liveness has been worked out, since they say exactly where control goes.
    """

    acts_on = _COMPOUND

    def run(self) -> None:
        node = self.function.node
        self._needed: set[str] = set()
        self._lowered: set[Node] = set()
        self._loop_flags: dict[Node, set[str]] = {}
        self._flags: set[str] = set()
        self._result = self.unit.fresh("result")
        start = docstring_length(node)
        body = node.body[start:]
        if self.function.unstageable or not _returns_conditionally(body):
            body = self._block(body, {})
        else:
            flags = {"return": self._flag("returned")}
            ending = [located(gast.Return(None), header(body[-1]))] if exits.completes(body) else []
            body = [
                assign(flags["return"], constant(False), node),
                assign(self._result, self.operator("NOTHING", node), node),
                *self._block(body + ending, flags),
                located(gast.Return(name(self._result)), header(body[-1])),
            ]
        self._find_dead(body)
        node.body[start:] = self._tidy(body)
        self._find_left_in_python()

    def _flag(self, wanted: str) -> str:
        flag = self.unit.fresh(wanted)
        self._flags.add(flag)
        return flag

    def _block(self, statements: list[Node], flags: Flags) -> list[Node]:
        block: list[Node] = []
        segment, pending = block, set[str]()
        remaining = _absorb(self._without_loop_else(statements), flags)
        for position, statement in enumerate(remaining, 1):
            kinds = exits.jumps([statement]) & flags.keys()
            segment += self._statement(statement, flags)
            if kinds and position < len(remaining):
                pending |= kinds
                block.append(self._guard(segment := [], pending, flags, remaining[position]))
        return block

    def _without_loop_else(self, statements: list[Node]) -> list[Node]:
        """Name each loop's flags, and move its `else` block after it."""
        result = []
        for statement in statements:
            result.append(statement)
            if (
                not isinstance(statement, exits.LOOPS)
                or statement in self.function.stop_flags
                or self._stays(statement)
            ):
                continue
            stop = self.function.stop_flags[statement] = []
            self._loop_flags[statement] = set()
            after, statement.orelse = statement.orelse, []
            if "break" in exits.jumps(statement.body):
                stop.append(self._flag("broke"))
                self._needed.update(stop)
                if not after:
                    self._loop_flags[statement].update(stop)
                else:
                    after = [located(gast.If(gast.UnaryOp(gast.Not(), name(stop[0])), after, []), header(after[0]))]
            result += self._without_loop_else(after)
        return result

    def _stays(self, loop: Node) -> bool:
        return bool(self.function.unstageable and (frame_use([loop]) or "return" in exits.jumps(loop.body)))

    def _guard(self, body: list[Node], kinds: set[str], flags: Flags, at: Node) -> Node:
        tested = sorted(flags[kind] for kind in kinds)
        self._needed.update(tested)
        guard = gast.If(self.call("none_of", *map(name, tested), at=header(at)), body, [])
        self.function.guards[guard] = set(kinds)
        return located(guard, header(at))

    def _statement(self, node: Node, flags: Flags) -> list[Node]:
        kind = exits.JUMPS.get(type(node))
        if kind in flags:
            self._lowered.add(node)
            lines = [assign(flags[kind], constant(True), node), node]
            if kind == "return":
                value, node.value = node.value or constant(None), None
                lines.insert(0, located(assign(self._result, value, node), node))
            return lines
        if isinstance(node, exits.LOOPS) and node in self.function.stop_flags:
            return self._loop(node, flags)
        if isinstance(node, exits.WITHS) and exits.jumps(node.body) & flags.keys():
            return self._with(node, flags)
        leaving = exits.jumps(node.body) & flags.keys() if isinstance(node, exits.TRIES) else set()
        for block in exits.blocks(node):
            if isinstance(node, exits.TRIES) and block is node.finalbody:
                block[:] = self._finally(node, flags)
            else:
                block[:] = self._block(block, {} if isinstance(node, exits.LOOPS) and block is node.body else flags)
        if leaving and node.orelse:
            node.orelse = [self._guard(node.orelse, leaving, flags, node.orelse[0])]
        if leaving and _may_cancel_a_jump(node.body):
            for handler in node.handlers:
                handler.body[:0] = [assign(flags[kind], constant(False), handler) for kind in sorted(leaving)]
        return [node]

    def _own_flags(self, block: list[Node], outer: Flags) -> Flags:
        """Flags for the jumps out of a block, where they are to count only once the block has ended."""
        flags = {kind: self._flag(outer[kind]) for kind in sorted(exits.jumps(block) & outer.keys())}
        self.function.scope.locals.update(flags.values())
        self._needed.update(flags.values())
        return flags

    def _with(self, node: Node, outer: Flags) -> list[Node]:
        """A manager may swallow the exception that has cancelled a jump, and then what follows has to run."""
        if inner := node.items[1:]:
            node.items, node.body = node.items[:1], [located(type(node)(inner, node.body, None), node)]
        if not _may_cancel_a_jump(node.body):
            node.body = self._block(node.body, outer)
            return [node]
        flags = self._own_flags(node.body, outer)
        handed_on = [assign(outer[kind], name(flag), node) for kind, flag in flags.items()]
        node.body = self._block(node.body, flags) + handed_on
        return [*(assign(flag, constant(False), node) for flag in flags.values()), node]

    def _finally(self, node: Node, outer: Flags) -> list[Node]:
        """Another jump may be under way. One that gets out of the block replaces it, with the value that it returns."""
        flags, result = self._own_flags(node.finalbody, outer), self._result
        self.function.stop_flags[node] = list(flags.values())
        before, after = [assign(flag, constant(False), node) for flag in flags.values()], []
        for kind, flag in flags.items():
            lines = [assign(each, constant(each == outer[kind]), node) for each in outer.values()]
            after.append(located(gast.If(name(flag), lines, []), header(node)))
            if kind == "return":
                self._result = self.unit.fresh("result")
                self.function.scope.locals.add(self._result)
                for block in (before, lines, after):
                    block.append(assign(self._result, self.operator("NOTHING", node), node))
                lines.insert(0, assign(result, name(self._result), node))
        body, self._result = self._block(node.finalbody, flags), result
        return before + body + after

    def _loop(self, node: Node, outer: Flags) -> list[Node]:
        stop, kinds = self.function.stop_flags[node], exits.jumps(node.body)
        flags = {"break": stop[0]} if stop else {}
        before = [assign(flag, constant(False), node) for flag in stop]
        reset = []
        if "continue" in kinds:
            flags["continue"] = self._flag("continued")
            self._loop_flags[node].add(flags["continue"])
            reset.append(assign(flags["continue"], constant(False), node))
        if "return" in kinds:
            flags["return"] = outer["return"]
            stop.append(outer["return"])
            self._needed.add(outer["return"])
        node.body = reset + self._block(node.body, flags)
        self.function.scope.locals.update(flags.values())
        return [*before, node]

    def _find_dead(self, body: list[Node]) -> None:
        liveness = Liveness(body, self.function.guards)
        unneeded = self._flags - self._needed
        for node in (*liveness.after_arms, *liveness.between_iterations):
            # A loop's flags matter only inside it, but for the one that its `else` block tests just after it.
            inner = [loop for loop in exits.statements_in(node) if loop in self._loop_flags]
            flags = set().union(*(self._loop_flags[loop] for loop in inner))
            flags.update(*(self._break_flag(loop) for loop in inner if loop is not node))
            written = assigned([node]) & self.function.scope.private
            lives = liveness.after_arms.get(node) or [liveness.between_iterations[node]]
            self.function.dead[node] = [written - live | flags - unneeded for live in lives]
        for node, live in liveness.after_failure.items():
            self.function.dead[node] = [assigned([node]) & self.function.scope.private - live]
            self.function.used[node] = (assigned([node]) | read([node])) - unneeded - {self.unit.operators}

    def _break_flag(self, loop: Node) -> list[str]:
        return self.function.stop_flags[loop][:1] if "break" in exits.jumps(loop.body) else []

    def _tidy(self, statements: list[Node]) -> list[Node]:
        """Remove the jumps that have become flags, and the flags that nothing tests."""
        kept = []
        for statement in statements:
            match statement:
                case gast.Assign(targets=[gast.Name(id=flag)]) if flag in self._flags and flag not in self._needed:
                    continue
            for block in filter(None, exits.blocks(statement)):
                block[:] = self._tidy(block) or [located(gast.Pass(), header(block[0]))]
            if statement not in self._lowered:
                kept.append(statement)
        return kept

    def _find_left_in_python(self) -> None:
        for node in self.function.dead if self.function.unstageable else ():
            if reason := frame_use([node]) or (exits.jumps([node]) and self.function.unstageable):
                self.function.left_in_python[node] = reason


def _returns_conditionally(statements: list[Node]) -> bool:
    """A failure that is caught makes a `return` in a `try` or a `with` conditional too."""
    return "return" in exits.jumps(statement for statement in statements if isinstance(statement, _COMPOUND))


def _may_cancel_a_jump(statements: list[Node]) -> bool:
    """An exception from a `finally` or an `__exit__` cancels the jump that was under way."""
    return bool(exits.jumps(inner for inner in own_nodes(statements) if isinstance(inner, exits.TRIES + exits.WITHS)))


def _absorb(statements: list[Node], flags: Flags) -> list[Node]:
    """Drop what follows a certain jump, and move what follows an `if` into its only arm that completes."""
    guarded: list[Node] = []  # Both lists are in reverse order.
    tail: list[Node] = []
    nesting = 0
    for statement in reversed(statements):
        if (tail or guarded) and exits.jumps([statement]) & flags.keys():
            arms = list(filter(exits.completes, exits.blocks(statement)))
            if not exits.completes([statement]):
                guarded, tail, nesting = [], [], 0
            elif isinstance(statement, gast.If) and len(arms) == 1:
                becomes_elif = not arms[0] and len(tail) == 1 and isinstance(tail[0], gast.If)
                nesting += not becomes_elif
                if nesting <= _MOST_NESTING:
                    arms[0] += reversed(tail)
                else:
                    guarded, nesting = guarded + tail, 0
                tail = []
        tail.append(statement)
    return (guarded + tail)[::-1]
