"""Bytecode: the instructions of a code object, decoded once and spelled alike in every version of Python."""

from __future__ import annotations

import dis
import enum
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from autograph.tracing.code_cache import once_per_code

ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
VARIABLE_LOADS = ("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_DEREF", "LOAD_GLOBAL")


class Scope(enum.Enum):
    """Where an instruction looks up the name that it loads, stores or deletes."""

    ATTRIBUTE = enum.auto()
    GLOBAL = enum.auto()
    CELL = enum.auto()
    LOCAL = enum.auto()


_SCOPES = {
    **{name: Scope.GLOBAL for name in dis.opmap if name.endswith(("_GLOBAL", "_GLOBALS", "_NAME"))},
    **{name: Scope.CELL for name in dis.opmap if name.endswith("DEREF")},
    **{name: Scope.LOCAL for name in dis.opmap if name.endswith(("_FAST", "_FAST_CHECK"))},
    **dict.fromkeys((*ATTRIBUTE_LOADS, "STORE_ATTR", "DELETE_ATTR"), Scope.ATTRIBUTE),
}


class Instruction(NamedTuple):
    """One instruction, or a LABEL, which comes before each one that a jump can reach."""

    operation: str
    argument: Any
    line: int = 0

    @property
    def scope(self) -> Scope | None:
        """Where the argument is looked up, if it is a name."""
        return _SCOPES.get(self.operation)


@once_per_code
def instructions_of(code: CodeType) -> Sequence[Instruction]:
    """The instructions of one code object, without those that only prepare the next."""
    found = []
    for each in dis.get_instructions(code):
        line = (each.positions and each.positions.lineno) or 0
        if each.is_jump_target:
            found.append(Instruction("LABEL", None, line))
        if each.opname.count("_FAST") == 2:  # Python 3.13 fuses neighbours, as in LOAD_FAST_LOAD_FAST.
            actions = each.opname.split("_")[::2]
            found += [Instruction(f"{action}_FAST", name, line) for action, name in zip(actions, each.argval)]
        elif each.opname not in ("EXTENDED_ARG", "PRECALL", "PUSH_NULL"):
            found.append(Instruction(each.opname, each.argval, line))
    return found


def with_nested(code: CodeType) -> Iterator[CodeType]:
    """Some code, and then that of the functions, lambdas and classes inside it."""
    for each in (pending := [code]):
        yield each
        pending += [inner for inner in each.co_consts if type(inner) is CodeType]


def names_in(code: CodeType) -> tuple[str, ...]:
    """The global and attribute names that some code, or code inside it, mentions."""
    return tuple(dict.fromkeys([name for each in with_nested(code) for name in each.co_names]))


def first_line_after(code: CodeType, line: int) -> int:
    """The first line that can still run once this one has been reached, which in a loop is an earlier one."""
    instructions = list(dis.get_instructions(code))
    lines = {each.offset: each.positions.lineno for each in instructions if each.positions and each.positions.lineno}
    jumps = (each for each in instructions if "BACKWARD" in each.opname)
    loops = [[at for offset, at in lines.items() if jump.argval <= offset <= jump.offset] for jump in jumps]
    return min([line, *(min(loop) for loop in loops if line in loop)])
