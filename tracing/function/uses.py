"""What a function's bytecode does with each name. It decides which places are guarded, and how much of each."""

from __future__ import annotations

import collections
import enum
from collections.abc import Sequence
from types import CodeType
from typing import Any, NamedTuple

from autograph.tracing.code_cache import once_per_code
from autograph.tracing.places.bytecode import VARIABLE_LOADS, Instruction, Scope, instructions_of, with_nested


class Step(enum.Enum):
    """One step of an access path, after the load of a name."""

    ANY_KEY = "[...]"
    APPEND = ".append(...)"
    STORE = "= ..."


class Key(NamedTuple):
    """The step `[constant]`."""

    value: Any


Path = tuple[Step | Key, ...]
"""What is done to a value as soon as it is loaded. Unless it ends in APPEND or STORE, anything may follow."""

Paths = frozenset[Path]
ANYTHING: Paths = frozenset({()})
ONLY_APPENDED: Paths = frozenset({(Step.APPEND,)})
ONLY_STORED: Paths = frozenset({(Step.STORE,)})

ANY_ITEM = "[...]"
"""Stands for the name of an item of a container, as in `counts[key] += 1`."""

# These loop over a dict without a call or a `for`.
_UNPACKS = {"UNPACK_SEQUENCE", "UNPACK_EX", "DICT_UPDATE", "DICT_MERGE", "LIST_EXTEND", "CALL_FUNCTION_EX"}
_FORMATS = {"FORMAT_VALUE", "FORMAT_SIMPLE", "CONVERT_VALUE", "MATCH_MAPPING", "GET_YIELD_FROM_ITER"}
_END = Instruction("", None)
_FIRST_IN_PLACE = 13  # The arguments of BINARY_OP from here on are `+=` and the like.
_SEE_ATTRIBUTES = {Scope.ATTRIBUTE: ("__dict__",), Scope.GLOBAL: ("vars", "dir")}
_REFLECTS = {"getattr", "hasattr", "setattr", "delattr", "globals", "attrgetter", "methodcaller"}


class Uses:
    """The uses in one function and in the functions, lambdas and classes that it defines."""

    def __init__(self, code: CodeType) -> None:
        self.attributes: dict[str, set[Path]] = collections.defaultdict(set)
        self.globals: dict[str, set[Path]] = collections.defaultdict(set)
        self.variables: dict[str, set[Path]] = collections.defaultdict(set)  # Parameters, locals and cells.
        self.members: set[tuple[str, str]] = set()  # Each name that is followed by an attribute, with that attribute.
        self.imports: set[str] = set()
        self.incremented: set[str] = set()  # The names that are stored straight after arithmetic, as in `n += 1`.
        self.stores: collections.Counter[Any] = collections.Counter()  # By name, by constant key, or as ANY_ITEM.
        self.looped_stores: set[Any] = set()  # Those of `stores` that a loop may repeat.
        self.definitions: set[tuple[str, int]] = set()  # The file and first line of each piece of code.
        self.sees_dict_order = False
        self.has_in_place_operators = False
        self.names_every_attribute = False
        self.compares_identity = False
        self._compares_variables, self._is_equality = False, code.co_name == "__eq__"
        self._strings: set[str] = set()
        for each in with_nested(code):
            self.definitions.add((each.co_filename, each.co_firstlineno))
            self._scan(instructions_of(each), each.co_name == "__init__")
        if _REFLECTS & {*self.globals, *self.attributes}:
            for name in self._strings:
                self.attributes[name].add(())
                self.globals[name].add(())
        if {"locals", "vars", "eval"} & self.globals.keys():
            for name in (*code.co_varnames, *code.co_freevars):
                self.variables[name].add(())

    @property
    def detects_aliases(self) -> bool:
        """Whether the code may tell one tensor under two names from two equal tensors, by a tape or by `is`."""
        return (self._compares_variables and not self._is_equality) or "watch" in self.attributes

    def _store(self, key: Any, is_looped: bool) -> None:
        self.stores[key] += 1
        if is_looped:
            self.looped_stores.add(key)

    def _scan(self, instructions: Sequence[Instruction], constructs: bool) -> None:
        tables = {
            Scope.ATTRIBUTE: self.attributes,
            Scope.GLOBAL: self.globals,
            Scope.CELL: self.variables,
            Scope.LOCAL: self.variables,
        }
        labels = (at for at, each in enumerate(instructions) if each.operation == "LABEL")
        jumps = (at for at, each in enumerate(instructions) if "BACKWARD" in each.operation)
        looped = range(min(labels, default=0), max(jumps, default=0))
        for position, instruction in enumerate(instructions):
            operation, name, _ = instruction
            self.sees_dict_order |= operation in _UNPACKS or operation in _FORMATS
            self.compares_identity |= (operation, name) == ("LOAD_GLOBAL", "id") or (
                operation == "IS_OP" and instructions[position - 1].operation != "LOAD_CONST"
            )
            self.has_in_place_operators |= operation == "BINARY_OP" and name >= _FIRST_IN_PLACE
            self._compares_variables |= operation == "IS_OP" and all(
                each.scope in (Scope.CELL, Scope.LOCAL) for each in instructions[position - 2 : position]
            )
            if operation == "IMPORT_NAME":
                self.imports.add(name)
            elif operation == "STORE_SUBSCR":
                before, key, _ = instructions[position - 1]
                self._store(key if before == "LOAD_CONST" and type(key) in (str, int) else ANY_ITEM, position in looped)
                if before == "SWAP":
                    self.incremented.add(ANY_ITEM)
            elif operation == "LOAD_CONST":
                texts = name if type(name) is tuple else (name,)
                self._strings.update(part for text in texts if type(text) is str for part in text.split("."))
            elif scope := instruction.scope:
                table, stores = tables[scope], operation.startswith("STORE")
                if name in _SEE_ATTRIBUTES.get(scope, ()):
                    following = [each.argument for each in instructions[position + 1 : position + 4]]
                    fills = constructs and following[0 if name == "__dict__" else -1] == "update"
                    self.names_every_attribute |= not fills
                if scope is Scope.ATTRIBUTE and type(owner := instructions[position - 1].argument) is str:
                    self.members.add((owner, name))
                if stores and scope is not Scope.LOCAL:
                    self._store(name, position in looped)
                table[name].add((Step.STORE,) if stores else _path(instructions, position + 1))
                if stores and any(each.operation == "BINARY_OP" for each in instructions[position - 2 : position]):
                    self.incremented.add(name)


def _path(instructions: Sequence[Instruction], position: int) -> Path:
    steps: list[Step | Key] = []
    while True:
        (first, argument, _), (second, _, _) = [*instructions[position : position + 2], _END, _END][:2]
        if first in ("LOAD_ATTR", "LOAD_METHOD") and argument in ("append", "extend"):
            return (*steps, Step.APPEND)
        constant = first == "LOAD_CONST" and type(argument) in (str, int)
        if not (constant or first in VARIABLE_LOADS) or second not in ("BINARY_SUBSCR", "STORE_SUBSCR"):
            return tuple(steps)
        steps.append(Key(argument) if constant else Step.ANY_KEY)
        if second == "STORE_SUBSCR":
            return (*steps, Step.STORE)
        position += 2


def name_of(code: CodeType) -> tuple[str, str]:
    """The key that some code shares with its converted version."""
    return code.co_filename, code.co_name


def after(paths: Paths, key: Any) -> Paths:
    """What is done to the item at a key, given what is done to its container."""
    if () in paths:
        return ANYTHING
    return frozenset(path[1:] for path in paths if path[0] is Step.ANY_KEY or path[0] == Key(key))


@once_per_code
def uses_in(code: CodeType) -> Uses:
    """The uses in some code, worked out once."""
    return Uses(code)
