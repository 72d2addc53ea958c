"""Guards as probes, which a direct call makes in a fraction of the time that Python takes to run the guards.

Most guards only look objects up and compare their identities. While each lookup finds what it finds now, they pass.
"""

from __future__ import annotations

import ast
import contextlib
import weakref
from typing import Any

from autograph.runtime.conventions import Lookup, Probe
from autograph.tracing.function.guards import Guards

_STORED_ATTRIBUTES = {"__code__", "__closure__", "__defaults__", "__dict__", "__kwdefaults__", "cell_contents"}


class _NotOnlyIdentities(Exception):
    """The guards look inside something, or no longer pass."""


def for_guards(guards: Guards) -> list[Probe]:
    """Probes that pass only if the guards do, and find no objects for the call."""
    if guards.lines:
        recorder = _Recorder(guards.test.__globals__)
        with contextlib.suppress(Exception):  # A guard that raises has failed.
            for statement in ast.parse("\n".join(guards.lines)).body:
                recorder.run(statement)
            return recorder.probes
    return [Probe(Lookup.CALL, guards.test, None, ())]


class _Recorder:
    """Runs the guards' source, and notes each lookup."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = dict(names)
        self.probes: list[Probe] = []

    def run(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=[ast.Name(name)], value=value):
                self.names[name] = self._value(value)
            case ast.If(test=ast.UnaryOp(op=ast.Not(), operand=condition)) if self._holds(condition):
                pass
            case ast.Return(value=ast.Tuple(elts=[])):
                pass
            case _:
                raise _NotOnlyIdentities

    def _holds(self, condition: ast.expr) -> bool:
        match condition:
            case ast.BoolOp(op=op, values=parts):
                return (any if isinstance(op, ast.Or) else all)(map(self._holds, parts))
            case ast.Compare(left=left, ops=tests, comparators=rest) if {*map(type, tests)} <= {ast.Is, ast.IsNot}:
                values = [self._value(each) for each in (left, *rest)]
                return all((a is b) == isinstance(test, ast.Is) for a, test, b in zip(values, tests, values[1:]))
        raise _NotOnlyIdentities

    def _value(self, expression: ast.expr) -> Any:
        match expression:
            case ast.Name(name):
                return self.names[name]
            case ast.Constant(value):
                return value
            case ast.Attribute(value=holder, attr=name) if name in _STORED_ATTRIBUTES:
                thing = self._value(holder)
                return self._found(Lookup.ATTRIBUTE, thing, name, getattr(thing, name))
            case ast.Subscript(value=holder, slice=ast.Constant(int(position))):
                if type(items := self._value(holder)) is tuple:
                    return items[position]
            case ast.Subscript(value=table, slice=key) if (found := self._item(table, key)) is not NotImplemented:
                return found
            case ast.Call(func=ast.Attribute(value=table, attr="get"), args=[key, default]):
                return self._value(default) if (found := self._item(table, key)) is NotImplemented else found
            case ast.Call(func=callee, args=[]) if type(reference := self._value(callee)) is weakref.ref:
                return reference()  # The probes keep it alive, if it matters to them.
        raise _NotOnlyIdentities

    def _item(self, table: ast.expr, key: ast.expr) -> Any:
        holder, name = self._value(table), self._value(key)
        if type(holder) is not dict or type(name) is not str or holder.get(name) is NotImplemented:
            raise _NotOnlyIdentities
        return self._found(Lookup.ITEM, holder, name, holder.get(name, NotImplemented))

    def _found(self, lookup: Lookup, holder: Any, key: Any, value: Any) -> Any:
        self.probes.append(Probe(lookup, holder, key, value))
        return value
