"""Accesses: the variables and attributes that some bytecode names, and what it does with each."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType, ModuleType
from typing import Any, Final, NamedTuple

from autograph.tracing.code_cache import once_per_code
from autograph.tracing.places.bytecode import ATTRIBUTE_LOADS, VARIABLE_LOADS, Instruction, Scope, instructions_of

Definition = tuple[str, int, str]

ANY: Final[Any] = ...
"""Stands for a name or a key that only the run knows."""


class Use(enum.Flag):
    """What is done with a name, and with the object that it leads to."""

    STORE = enum.auto()  # The name is set or deleted.
    LOAD = enum.auto()
    READ = enum.auto()  # The object's contents are looked at.
    CHANGE = enum.auto()  # The statement itself changes them.
    ESCAPE = enum.auto()  # The object goes where anything may be done to it.


READS, CHANGES, ESCAPES = Use.LOAD | Use.READ, Use.LOAD | Use.CHANGE, Use.LOAD | Use.READ | Use.ESCAPE


class Access(NamedTuple):
    """One occurrence of a name in bytecode."""

    name: Any
    use: Use
    is_attribute: bool = False
    key: Any = ANY  # The one item that is read or changed, as in `name["key"]`.
    receiver: str | None = None  # The variable whose attribute it is, as in `self.name`.
    line: int = 0
    code: Definition | None = None
    is_optional: bool = False  # Whether the code allows for its being absent, as `hasattr` does.


_LOADS = (*VARIABLE_LOADS, "LOAD_CONST")
_LOOKS = ("GET_ITER", "CONTAINS_OP", "POP_JUMP", "TO_BOOL", "UNARY_NOT", "IS_OP", "UNPACK_", "FORMAT_", "COMPARE_OP")
_READERS = frozenset("len bool sum min max any all list tuple sorted enumerate reversed isinstance".split())  # noqa: SIM905
READING_METHODS = ("get", "items", "keys", "values", "index", "count", "copy")
_METHODS = {
    **dict.fromkeys(READING_METHODS, READS),
    **dict.fromkeys(("append", "appendleft", "extend", "extendleft", "insert", "add", "update", "clear"), CHANGES),
    **dict.fromkeys(("pop", "popleft", "popitem", "remove", "discard", "setdefault", "sort"), READS | CHANGES),
}
_PASS_THROUGH = ("on", "through", "read", "of", "call")
_SETS_BY_NAME = Use.STORE | ESCAPES
_SEE_VARIABLES = ("globals", "locals", "eval", "exec", "__globals__", "__closure__")
BY_NAME = {
    **dict.fromkeys(("getattr", "hasattr", "attrgetter", "methodcaller", "__getattribute__"), ESCAPES),
    **dict.fromkeys(("setattr", "delattr", "vars", "__dict__", "__setattr__", "__delattr__"), _SETS_BY_NAME),
    **dict.fromkeys(_SEE_VARIABLES, _SETS_BY_NAME),
}
"""The functions and attributes that access names indirectly, with what each may do to them."""


def definition(code: CodeType) -> Definition:
    """The key that some code shares with its converted version."""
    return code.co_filename, code.co_firstlineno, code.co_qualname


@once_per_code
def accesses_in(code: CodeType) -> Sequence[Access]:
    """The accesses in one code object, leaving out its fast locals and the code nested in it."""
    instructions, where = _as_written(instructions_of(code)), definition(code)
    found = (access for position in range(len(instructions)) for access in _accesses_at(instructions, position))
    return [access._replace(code=where) for access in found]


def _accesses_at(instructions: list[Instruction], position: int) -> Iterator[Access]:
    operation, name, line = instructions[position]
    scope = instructions[position].scope
    is_attribute = scope is Scope.ATTRIBUTE
    if operation == "MATCH_CLASS":
        yield Access(ANY, ESCAPES, is_attribute=True)
    if scope in (None, Scope.LOCAL):
        return
    receiver = _receiver(instructions, position) if is_attribute else None
    use, key = (Use.STORE, ANY) if operation.startswith(("STORE", "DELETE")) else _use(instructions, position)
    yield Access(name, use, is_attribute, key, receiver, line)
    if name in BY_NAME:
        # What follows is the object and then the name.
        following = [each for each in instructions[position + 1 : position + 9] if each.operation != "LOAD_ATTR"]
        has_value = name == "__setattr__" and [each.operation for each in following[2:3]] != ["CALL"]
        is_simple = (name.endswith("attr") or has_value) and following and following[0].operation in _LOADS
        attribute = _text_argument(following[1:]) if is_simple else ANY
        if has_value and attribute is not ANY and following[0].operation == "LOAD_FAST":
            # `object.__setattr__(self, "x", x)` is how a frozen dataclass spells `self.x = x`.
            yield Access(attribute, Use.STORE, True, receiver=following[0].argument, line=line)
        else:
            yield Access(attribute, BY_NAME[name], True, line=line, is_optional=True)
        if name in _SEE_VARIABLES:
            yield Access(ANY, BY_NAME[name], False, line=line)


def _receiver(instructions: list[Instruction], position: int) -> str | None:
    operation, name, _ = instructions[position]
    if operation == "STORE_ATTR" and instructions[position - 1].operation == "SWAP":  # The end of `a.name += 1`.
        loads = (at for at in range(position, 0, -1) if instructions[at][:2] == ("LOAD_ATTR", name))
        position = next((at for at in loads if instructions[at - 1].operation == "COPY"), position)
    before = instructions[position - 1 - (instructions[position - 1].operation == "COPY")]
    return before.argument if before.operation in ("LOAD_FAST", "LOAD_DEREF") else None


def _text_argument(instructions: list[Instruction]) -> Any:
    """The string that the first instruction loads, if that is the whole of a call's argument."""
    match instructions:
        case [("LOAD_CONST", str(text), _), ("CALL", _, _), *_] | [("LOAD_CONST", str(text), _), _, ("CALL", _, _), *_]:
            return text if instructions[1].operation in ("CALL", *_LOADS) else ANY
    return ANY


def _use(instructions: list[Instruction], position: int) -> tuple[Use, Any]:
    """What becomes of the value that an instruction loads. It escapes unless a short look ahead shows otherwise."""
    above: list[Any] = []  # What has been pushed on top of it: constants, or ANY.
    for operation, argument, _ in itertools.islice(instructions, position + 1, position + 12):
        if operation in _LOADS:
            above.append(argument if operation == "LOAD_CONST" and type(argument) is str else ANY)
        elif operation == "LOAD_ATTR" and above:
            above[-1] = ANY
        elif operation in ("BINARY_OP", "BINARY_SUBSCR") and len(above) > 1:
            above[-2:] = [ANY]
        elif len(above) == 1:
            uses = {"BINARY_SUBSCR": READS, "STORE_SUBSCR": CHANGES, "DELETE_SUBSCR": CHANGES, "IS_OP": Use.LOAD}
            use = READS | CHANGES if (operation, argument) == ("COPY", 2) else uses.get(operation)  # `xs[i] += 1`.
            return (use, above[0]) if use else (ESCAPES, ANY)
        elif above:
            break
        elif operation in ATTRIBUTE_LOADS:
            following = instructions[position + 2 : position + 5]
            return _METHODS.get(argument, Use.LOAD), _text_argument(following) if argument == "get" else ANY
        elif (operation, argument) == ("CALL", 1) and (start := _start_of(instructions, position)):
            callee = instructions[start - 1]
            return READS if callee.operation == "LOAD_GLOBAL" and callee.argument in _READERS else ESCAPES, ANY
        else:
            return READS if operation.startswith(_LOOKS) else ESCAPES, ANY
    return ESCAPES, ANY


def _start_of(instructions: list[Instruction], position: int) -> int | None:
    """Where the `a.b.c` begins that ends at a position, if that is what ends there."""
    while instructions[position].operation == "LOAD_ATTR":
        position -= 1
    return position if position > 0 and instructions[position].operation in _LOADS else None


def _as_written(instructions: Iterable[Instruction]) -> list[Instruction]:
    """The instructions without what conversion puts around a name, as in `ag.on(xs)[i]`."""
    kept: list[Instruction] = []
    for each in instructions:
        names_a_store = each[:2] == ("CALL", 2) and kept[-1].operation == "LOAD_CONST"  # As in `ag.of(a, "x").x = y`.
        start = _start_of(kept, len(kept) - 1 - names_a_store) if names_a_store or each[:2] == ("CALL", 1) else None
        match kept[start - 2 : start] if start else ():
            case [("LOAD_CONST", ModuleType(), _), (_, name, _)] if start and name in _PASS_THROUGH:
                del kept[len(kept) - names_a_store :], kept[start - 2 : start]
            case _:
                kept.append(each)
    return kept
