"""Scalars on the host: evaluating expressions in Python, and the words in which they cross to a kernel and back."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from autograph.runtime import dtypes
from autograph.runtime.dtypes import DType
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Buffer
from autograph.runtime.loops.scalar import Expression

Evaluate = Callable[[Mapping[Expression, Any]], tuple[Any, ...]]

_EXACT = {"add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "neg": "-{}", "abs": "abs({})", "cast": "{}"}
_CHOICES = {"lt": "{} < {}", "le": "{} <= {}", "eq": "{} == {}", "ne": "{} != {}", "select": "{1} if {0} else {2}"}
_OF_INTEGERS = {
    **{"and": "{} & {}", "or": "{} | {}", "xor": "{} ^ {}", "shl": "{} << {} % 64", "shr": "{} >> {} % 64"},
    **{"min": "min({}, {})", "max": "max({}, {})", "div": "divide({}, {})", "rem": "{0} - {1} * divide({0}, {1})"},
}
_FORMS = _EXACT | _CHOICES | _OF_INTEGERS
_DOUBLE, _WORD = struct.Struct("d"), struct.Struct("q")


def suits_host(root: Expression, registers: Collection[Buffer]) -> bool:
    """Whether the host can evaluate it without a GPU's memory, and is sure to agree with a kernel."""
    return all(array.buffer in registers for array in root.arrays) and all(map(_has_form, scalar.walk([root])))


def _has_form(x: Expression) -> bool:
    if not x.operands or x.op in _CHOICES or x.op == "pick":
        return True
    source = x.operands[0].dtype
    if not x.dtype.is_floating:
        return x.op in _FORMS and not source.is_floating
    rounds_twice = x.op == "cast" and source.is_integer and source.size > x.dtype.size
    return x.op in _EXACT and x.dtype is not dtypes.float16 and not rounds_twice


def formless_parts(roots: Iterable[Expression]) -> list[Expression]:
    """Those that the host cannot compute. An `evaluator` looks them up, as it does symbols."""
    return [x for x in scalar.walk(roots) if not _has_form(x)]


def names_in(x: Expression) -> set[Expression]:
    """The symbols and the registers that an expression which `suits_host` reads."""
    return {*x.symbols, *(array[()] for array in x.arrays)}


def evaluator(*roots: Expression) -> Evaluate:
    """A function from the values of symbols and registers to those of the expressions."""
    namespace: dict[str, Any] = {"divide": scalar.truncated, "single": ctypes.c_float}
    names: dict[Expression, str] = {}
    lines = ["def evaluate(values):"]
    for x in scalar.walk(roots):
        name = names[x] = f"t{len(names)}"
        if x.op == "constant":
            namespace[name] = x.value
        elif x.operands and _has_form(x):
            lines.append(f"{name} = {_operation(x, [names[operand] for operand in x.operands])}")
        else:
            namespace[f"key_{name}"] = x
            lines.append(f"{name} = values[key_{name}]")
    exec("\n    ".join([*lines, f"return ({''.join(f'{names[root]}, ' for root in roots)})"]), namespace)
    return namespace.pop("evaluate")


def _operation(x: Expression, operands: Sequence[str]) -> str:
    if x.op == "pick":
        return f"[{', '.join(operands[1:])}][{operands[0]} % {len(operands) - 1}]"
    text = _FORMS[x.op].format(*operands)
    if x.op in _CHOICES or x.dtype.is_bool:
        return text
    if x.dtype.is_floating:
        return f"single({text}).value" if x.dtype is dtypes.float32 else f"float({text})"
    return f"(({text}) - {x.dtype.min} & {(1 << 8 * x.dtype.size) - 1}) + {x.dtype.min}"


class Parameter:
    """The words that a kernel is given. Each is Python source in terms of a `run`, its `slots` and its `values`."""

    def __init__(self) -> None:
        self.words: list[str] = []
        self._format = "="
        self._names: dict[str, Any] = {}

    def add(self, source: str, dtype: DType = scalar.INDEX, subject: object = None) -> str:
        """C for one more word, in the form that the prelude's `from_word` takes. In the source, {} is the subject."""
        name = f"subject_{len(self.words)}"
        self._names[name] = subject
        self._format += "d" if dtype.is_floating else "Q" if dtype.is_unsigned else "q"
        self.words.append(source.format(name))
        return f"in.at[{len(self.words) - 1}]"

    def packer(self) -> Callable[[Any], bytes]:
        """One function for all the words, since a call for each would take longer than the launch."""
        namespace = self._names | {"pack": struct.Struct(self._format).pack}
        start = "def words(run):\n    slots, values = run.slots, run.values"
        exec(f"{start}\n    return pack({', '.join(self.words)})", namespace)
        return namespace.pop("words")


def from_word(word: int, dtype: DType) -> Any:
    """What the prelude's `to_word` was given."""
    if dtype.is_floating:
        return _DOUBLE.unpack(_WORD.pack(word))[0]
    return bool(word) if dtype.is_bool else word % (1 << 64) if dtype.is_unsigned else word
