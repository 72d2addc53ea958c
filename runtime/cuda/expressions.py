"""CUDA C for scalar expressions."""

from __future__ import annotations

import contextlib
import itertools
import math
import struct
from collections import Counter
from collections.abc import Iterator

from autograph.runtime import dtypes
from autograph.runtime.dtypes import DType
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Buffer, address
from autograph.runtime.loops.scalar import INDEX, ONE, Expression

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^"}
_INFIX |= {"shl": "<<", "shr": ">>", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_MAY_OVERFLOW = ("add", "sub", "mul", "shl")
_LONGEST = 80  # A longer part of an expression gets a name.


def type_name(dtype: DType) -> str:
    """What the prelude calls a dtype."""
    return "bool" if dtype.is_bool else f"{dtype.dtype.kind}{8 * dtype.size}"


def literal(x: Expression) -> str:
    """A constant."""
    value, kind = x.value, type_name(x.dtype)
    if x.dtype.is_bool:
        return "true" if value else "false"
    if x.dtype.is_integer:
        small = -(2**31) < value < 2**31
        text = (f"({value})" if value < 0 else str(value)) if small else f"{value % 2**64:#x}ULL"
        return text if small and x.dtype is dtypes.int32 else f"({kind}){text}"
    if not math.isfinite(value):
        return f"from_word<{kind}>({struct.unpack('q', struct.pack('d', value))[0]}LL)"
    if x.dtype is dtypes.float16:
        return f"f16({value!r})"
    text = f"{x.dtype.as_numpy_dtype(value)!s}f" if x.dtype is dtypes.float32 else repr(value)
    return f"({text})" if text[0] == "-" else text


class Expressions:
    """Lines of C. A subclass says what the symbols and buffers from outside are called."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 1
        self.names: dict[Expression, str] = {}  # Of symbols and registers.
        self.registers: set[Buffer] = set()
        self.jumped_over = False  # Whether a `goto` may pass what is declared here, which C++ forbids to initialisers.
        self._numbers = itertools.count()

    def outside(self, x: Expression) -> str:
        """The name of a symbol or a register that these lines do not define."""
        raise NotImplementedError

    def pointer(self, buffer: Buffer) -> str:
        """The name of a buffer's memory."""
        raise NotImplementedError

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    @contextlib.contextmanager
    def braces(self, heading: str) -> Iterator[None]:
        self.line(f"{heading} {{".lstrip())
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")

    def fresh(self, prefix: str) -> str:
        return f"{prefix}_{next(self._numbers)}"

    def declare(self, dtype: DType, text: str, prefix: str = "v") -> str:
        """A new variable."""
        name, kind = self.fresh(prefix), type_name(dtype)
        self.line(f"{kind} {name}; {name} = {text};" if self.jumped_over else f"{kind} {name} = {text};")
        return name

    def name(self, x: Expression) -> str:
        if x not in self.names:
            self.names[x] = self.outside(x)
        return self.names[x]

    def text(self, root: Expression) -> str:
        """C for an expression, after any lines that name its shared parts. For a load, it can be assigned to."""
        root = scalar.transform(root, lambda x: bool(x.arrays), self._flattened)
        order = list(scalar.walk([root]))
        uses = Counter(operand for x in order for operand in x.operands)
        texts: dict[Expression, str] = {}
        counts: set[Expression] = set()  # Those that are made of sizes and positions, and so cannot overflow.
        for x in order:
            if scalar.is_size(x) or (x.op in _MAY_OVERFLOW[:3] and counts.issuperset(x.operands)):
                counts.add(x)
            text = self._operation(x, [texts[operand] for operand in x.operands], x in counts)
            shared = x.operands and x is not root and (uses[x] > 1 or len(text) > _LONGEST)
            texts[x] = self.declare(x.dtype, text, "t") if shared else text
        return texts[root]

    def combiner(self, combine: str, dtype: DType) -> str:
        """A lambda for one step of a reduction."""
        kind, (a, b) = type_name(dtype), (scalar.symbol(dtype), scalar.symbol(dtype))
        step = self._operation(scalar.binary(combine, a, b), ["a", "b"], False)
        return f"[]({kind} a, {kind} b) -> {kind} {{ return {step}; }}"

    def _flattened(self, x: Expression) -> Expression:
        if x.op != "load" or x.detail.buffer in self.registers:
            return x
        return x.detail.buffer.shaped([ONE], x.dtype)[address(x)]

    def _operation(self, x: Expression, operands: list[str], cannot_overflow: bool) -> str:
        kind = type_name(x.dtype)
        match x.op:
            case "constant":
                return f"{x.value}LL" if x.dtype is INDEX and scalar.is_size(x) else literal(x)
            case "symbol" | "load":
                return f"{self.pointer(x.detail.buffer)}[{operands[0]}]" if operands else self.name(x)
            case "cast":
                return _cast(x.operands[0].dtype, x.dtype, operands[0])
            case "bitcast":
                return f"bitcast<{kind}>({operands[0]})"
            case "select":
                return "({} ? {} : {})".format(*operands)
            case "pick":
                position, *others, last = operands
                position = position if position.isidentifier() else self.declare(INDEX, position, "t")
                return f"({''.join(f'{position} == {n} ? {choice} : ' for n, choice in enumerate(others))}{last})"
        if x.operands[0].dtype is dtypes.float16:
            operands = [f"(f32){operand}" for operand in operands]
        text = _arithmetic(x, operands, cannot_overflow)
        return f"f16({text})" if x.dtype is dtypes.float16 else text


def _arithmetic(x: Expression, operands: list[str], cannot_overflow: bool) -> str:
    kind, listed = type_name(x.dtype), ", ".join(operands)
    match x.op:
        case "neg":
            return f"(-{operands[0]})"
        case "abs" | "fma" | "maths":
            name = "fabs" if x.op == "abs" else x.detail or x.op
            return f"{name}{'' if x.dtype is dtypes.float64 else 'f'}({listed})"
        case "min" | "max":
            return f"{'float_' * x.dtype.is_floating}{'lesser' if x.op == 'min' else 'greater'}({listed})"
    if x.dtype.is_integer and x.op in _MAY_OVERFLOW and not cannot_overflow:  # Only unsigned integers wrap in C.
        wide = "u64" if x.dtype.size == 8 else "u32"
        return f"({kind})(({wide}){operands[0]} {_INFIX[x.op]} ({wide}){operands[1]})"
    promoted = x.dtype.size < 4 and not x.dtype.is_floating and x.op not in ("lt", "le", "eq", "ne")
    return f"{f'({kind})' * promoted}({operands[0]} {_INFIX[x.op]} {operands[1]})"


def _cast(source: DType, target: DType, text: str) -> str:
    kind, text = type_name(target), f"(f32){text}" if source is dtypes.float16 else text
    if target is dtypes.float16:
        return f"f16({text if source.is_floating else f'(f64){text}'})"
    if source.is_floating and target.is_integer:
        least, greatest = (literal(scalar.constant(bound, target)) for bound in (target.min, target.max))
        return f"saturate({text}, {least}, {greatest})"
    return f"({kind}){text}"
