"""`match` statements become `if` chains, so that a tensor can choose the case."""

from __future__ import annotations

from collections.abc import Callable

import gast

from autograph.analysis.scopes import Node, assigned
from autograph.converters.base import Converter, assign, constant, define, located, name

Bindings = list[tuple[str, Node]]


class Matches(Converter):
    """Rewrite `case 1 | 2:` as `if subject == 1 or subject == 2:`.

    Python still takes structures apart. For `case (0, y):` a helper matches `(part, part_2)` and returns the parts;
    then the `if` compares the first with 0, and binds `y` to the second.
    """

    acts_on = (gast.Match,)

    def visit_Match(self, node: Node) -> list[Node]:
        self.generic_visit(node)
        self._subject = self._variable("subject")
        self._helpers: list[Node] = []
        rest: list[Node] = []
        for case in reversed(node.cases):
            test, body = self._case(case)
            rest = [located(gast.If(test, body, rest), case.pattern)] if test else body
        return [assign(self._subject, node.subject, node), *self._helpers, *rest]

    def _variable(self, wanted: str) -> str:
        variable = self.unit.fresh(wanted)
        self.function.scope.locals.add(variable)
        self.function.scope.private.add(variable)
        return variable

    def _case(self, case: Node) -> tuple[Node | None, list[Node]]:
        at = case.pattern
        choices = at.patterns if isinstance(at, gast.MatchOr) and not _is_flat(at) else [at]
        compiled = [self._pattern(choice) for choice in choices]
        if len(compiled) == 1 and case.guard is None:
            tests, bindings = compiled[0]
            return _joined(gast.And, tests), [assign(target, value, at) for target, value in bindings] + case.body
        attempts = [_joined(gast.And, tests + self._bind(bindings, at)) for tests, bindings in compiled]
        matched = _joined(gast.Or, [attempt or constant(True) for attempt in attempts])
        return _joined(gast.And, [matched, *([case.guard] if case.guard else [])]), case.body

    def _bind(self, bindings: Bindings, at: Node) -> list[Node]:
        steps = [gast.NamedExpr(name(target, gast.Store), value) for target, value in bindings]
        return [self.call("captured", *steps, at=at)] if steps else []

    def _pattern(self, pattern: Node) -> tuple[list[Node], Bindings]:
        """The tests that a pattern makes, and the names that it binds if they all hold."""
        if _is_flat(pattern):
            return _flat(pattern, lambda: name(self._subject))
        parts = self._variable("parts")
        shape = _Shape(self, parts)
        case = gast.match_case(shape.visit(pattern), None, [gast.Return(shape.result())])
        helper = define(self.unit.fresh("take_apart"), ["value"], [gast.Match(name("value"), [case])], pattern)
        self._helpers.append(helper)
        self.function.scope.locals.add(helper.name)
        self.function.scope.private.add(helper.name)
        found = self.call("parts", name(helper.name), name(self._subject), at=pattern)
        fits = gast.Compare(gast.NamedExpr(name(parts, gast.Store), found), [gast.IsNot()], [constant(None)])
        return [fits, *shape.tests], shape.bindings


class _Shape(gast.NodeTransformer):
    """Replaces the values and names in a structural pattern with captures, and collects what to do with each."""

    def __init__(self, converter: Matches, parts: str) -> None:
        self._unit, self._parts = converter.unit, parts
        self._captures: dict[str, str] = {}
        self._alternatives = 0
        self.tests: list[Node] = []
        self.bindings: Bindings = []

    def result(self) -> Node:
        return gast.Tuple([name(capture) for capture in self._captures.values()], gast.Load())

    def visit(self, node: Node) -> Node:
        if not isinstance(node, gast.pattern):
            return node
        if _is_flat(node) and not self._alternatives:
            capture = self._capture(f"#{len(self._captures)}")
            tests, bindings = _flat(node, self._last_part)
            self.tests += tests
            self.bindings += bindings
            return gast.MatchAs(None, capture)
        for field in ("name", "rest"):
            if target := getattr(node, field, None):
                is_new = target not in self._captures
                setattr(node, field, self._capture(target))
                self.bindings += [(target, self._last_part())] if is_new else []
        # Alternatives between structures must bind the same names, so Python compares the values inside them.
        self._alternatives += isinstance(node, gast.MatchOr)
        self.generic_visit(node)
        self._alternatives -= isinstance(node, gast.MatchOr)
        return node

    def _capture(self, key: str) -> str:
        if key not in self._captures:
            self._captures[key] = self._unit.fresh("part")
        return self._captures[key]

    def _last_part(self) -> Node:
        return gast.Subscript(name(self._parts), constant(len(self._captures) - 1), gast.Load())


def _is_flat(pattern: Node) -> bool:
    """Whether a pattern only compares and names its subject, without looking inside."""
    if isinstance(pattern, gast.MatchOr):
        return all(_is_flat(choice) and not assigned([choice]) for choice in pattern.patterns)
    if isinstance(pattern, gast.MatchAs):
        return pattern.pattern is None or _is_flat(pattern.pattern)
    if isinstance(pattern, gast.MatchClass):  # Python itself would not know a number that depends on a tensor.
        is_number = getattr(pattern.cls, "id", None) in ("bool", "int", "float") and not pattern.kwd_patterns
        return is_number and len(pattern.patterns) <= 1 and all(map(_is_flat, pattern.patterns))
    return isinstance(pattern, (gast.MatchValue, gast.MatchSingleton))


def _flat(pattern: Node, subject: Callable[[], Node]) -> tuple[list[Node], Bindings]:
    if isinstance(pattern, gast.MatchValue):
        return [located(gast.Compare(subject(), [gast.Eq()], [pattern.value]), pattern)], []
    if isinstance(pattern, gast.MatchSingleton):
        return [located(gast.Compare(subject(), [gast.Is()], [constant(pattern.value)]), pattern)], []
    if isinstance(pattern, gast.MatchOr):
        choices = [_joined(gast.And, _flat(choice, subject)[0]) or constant(True) for choice in pattern.patterns]
        return [_joined(gast.Or, choices)], []
    if isinstance(pattern, gast.MatchClass):
        tests, bindings = _flat(pattern.patterns[0], subject) if pattern.patterns else ([], [])
        return [located(gast.Call(name("isinstance"), [subject(), pattern.cls], []), pattern), *tests], bindings
    tests, bindings = _flat(pattern.pattern, subject) if pattern.pattern else ([], [])
    return tests, bindings + ([(pattern.name, subject())] if pattern.name else [])


def _joined(operator: type, tests: list[Node]) -> Node | None:
    return gast.BoolOp(operator(), tests) if len(tests) > 1 else next(iter(tests), None)
