"""Scalar expressions. They are pure and interned: equal expressions are one object, and constants fold at once."""

from __future__ import annotations

import functools
import itertools
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes
from autograph.runtime.dtypes import DType

INDEX = dtypes.int64


class Expression:
    """An operation on other expressions. `==` is identity; use `equal` to compare values.

    The operations are `constant`, `symbol`, `load` (its operands are the indices), `cast`, `bitcast`, `select`,
    `pick`, `maths` (by name), `neg`, `abs`, `fma`, and those in `_FOLDERS`. Each rounds once, as IEEE 754 says,
    unless it is `fast`. None can trap: `div` and `rem` of integers need a divisor that is neither 0 nor -1, and shifts
    a count below the width.

    Complex values add `complex`, `real` and `imag`. Only lowering has them: its first pass splits each into its parts.
    """

    __slots__ = ("__weakref__", "arrays", "depth", "detail", "dtype", "op", "operands", "serial", "symbols")

    op: str
    dtype: DType
    operands: tuple[Expression, ...]
    detail: Any  # A constant's value, a symbol's name, a load's array, a function's name, or _FAST.
    symbols: frozenset[Expression]  # The symbols inside, at any depth.
    arrays: frozenset[Any]  # The arrays that are loaded from, at any depth.
    depth: int
    serial: int  # Orders expressions by age. Addresses would change from run to run, and so would the machine code.

    @property
    def value(self) -> Any:
        """The value of a constant, or None."""
        return self.detail if self.op == "constant" else None

    @property
    def is_fast(self) -> bool:
        return self.detail is _FAST

    @property
    def is_fusable(self) -> bool:
        """Whether it is a product that a fast sum may take in without rounding it."""
        return self.is_fast and self.op == "mul"

    def __add__(self, other: Operand) -> Expression:
        return binary("add", self, other)

    def __sub__(self, other: Operand) -> Expression:
        return binary("sub", self, other)

    def __rsub__(self, other: Operand) -> Expression:
        return binary("sub", other, self)

    def __mul__(self, other: Operand) -> Expression:
        return binary("mul", self, other)

    def __truediv__(self, other: Operand) -> Expression:
        return binary("div", self, other)

    def __rtruediv__(self, other: Operand) -> Expression:
        return binary("div", other, self)

    def __mod__(self, other: Operand) -> Expression:
        return binary("rem", self, other)

    def __and__(self, other: Operand) -> Expression:
        return binary("and", self, other)

    def __or__(self, other: Operand) -> Expression:
        return binary("or", self, other)

    def __xor__(self, other: Operand) -> Expression:
        return binary("xor", self, other)

    def __lshift__(self, other: Operand) -> Expression:
        return binary("shl", self, other)

    def __rshift__(self, other: Operand) -> Expression:
        return binary("shr", self, other)

    def __lt__(self, other: Operand) -> Expression:
        return binary("lt", self, other)

    def __le__(self, other: Operand) -> Expression:
        return binary("le", self, other)

    def __gt__(self, other: Operand) -> Expression:
        return binary("lt", other, self)

    def __ge__(self, other: Operand) -> Expression:
        return binary("le", other, self)

    def __neg__(self) -> Expression:
        return make("neg", self.dtype, self) if _is_inexact(self.dtype) else 0 - self

    def __abs__(self) -> Expression:
        if self.dtype.is_complex:
            return make("maths", self.dtype.real_dtype, self, detail="abs")
        if self.dtype.is_floating:
            return make("abs", self.dtype, self)
        return self if self.dtype.is_unsigned else select(self < 0, -self, self)

    def __invert__(self) -> Expression:
        return self ^ constant(-1, self.dtype)

    __radd__, __rmul__, __floordiv__ = __add__, __mul__, __truediv__  # Integer division truncates.

    def __bool__(self) -> bool:
        raise TypeError("an expression has no value until the program runs")

    def __repr__(self) -> str:
        if self.op in ("constant", "symbol"):
            return str(self.detail)
        operands = ", ".join(map(repr, self.operands))
        name = self.detail if self.op == "maths" else "fast " * self.is_fast + self.op
        return f"{self.detail}[{operands}]" if self.op == "load" else f"{name}({operands})"


Operand = Expression | int | float
_FAST = "fast"
_NOTHING: frozenset[Any] = frozenset()
_serials = itertools.count()
_interned: weakref.WeakValueDictionary[tuple[Any, ...], Expression] = weakref.WeakValueDictionary()


def _is_inexact(dtype: DType) -> bool:
    return dtype.is_floating or dtype.is_complex


def _new(op: str, dtype: DType, operands: tuple[Expression, ...], detail: Any) -> Expression:
    result = Expression()
    result.op, result.dtype, result.operands, result.detail = op, dtype, operands, detail
    symbols, arrays = _NOTHING, frozenset([detail]) if op == "load" else _NOTHING
    result.depth, result.serial = 0, next(_serials)
    for operand in operands:
        result.depth = max(result.depth, operand.depth + 1)
        symbols = symbols if operand.symbols <= symbols else symbols | operand.symbols
        arrays = arrays if operand.arrays <= arrays else arrays | operand.arrays
    result.symbols, result.arrays = symbols, arrays
    return result


def make(op: str, dtype: DType, *operands: Expression, detail: Any = None) -> Expression:
    """The expression as it is given, not simplified."""
    # Keys hold ids, so that the table keeps nothing alive. An entry lives no longer than its operands.
    key = (op, id(dtype), repr(detail) if op == "constant" else id(detail), *map(id, operands))
    found = _interned.get(key)
    return _interned.setdefault(key, _new(op, dtype, operands, detail)) if found is None else found


def symbol(dtype: DType = INDEX, name: str = "v") -> Expression:
    """A new name, for a statement to give a value to."""
    result = _new("symbol", dtype, (), name)
    result.symbols = frozenset([result])
    return result


def constant(value: Any, dtype: DType = INDEX) -> Expression:
    """A constant. Integers wrap, and floats are rounded, to fit the dtype."""
    if dtype.is_complex:
        return from_parts(constant(value.real, dtype.real_dtype), constant(value.imag, dtype.real_dtype))
    if dtype.is_integer:
        bits = 8 * dtype.size
        offset = 0 if dtype.is_unsigned else 1 << (bits - 1)
        value = (int(value) + offset) % (1 << bits) - offset
    elif dtype.is_floating:
        with np.errstate(over="ignore"):
            value = float(dtype.as_numpy_dtype(value))
    else:
        value = bool(value)
    return make("constant", dtype, detail=value)


@functools.cache
def unspecified(dtype: DType) -> Expression:
    """A zero that need not be stored: memory that is filled with it may be left as it is."""
    return _new((zero := constant(0, dtype)).op, dtype, zero.operands, zero.detail)


def lift(value: Operand, dtype: DType = INDEX) -> Expression:
    if isinstance(value, Expression):
        return value
    return _index(value) if dtype is INDEX else constant(value, dtype)


_index = functools.lru_cache(1024)(constant)


ZERO, ONE = constant(0), constant(1)
FALSE, TRUE = constant(False, dtypes.bool), constant(True, dtypes.bool)


def truncated(a: int, b: int) -> int:
    """The quotient, rounded towards zero."""
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_FOLDERS: dict[str, Callable[[Any, Any], Any]] = {
    **{"add": operator.add, "sub": operator.sub, "mul": operator.mul, "min": min, "max": max},
    **{"div": truncated, "rem": lambda a, b: a - b * truncated(a, b)},
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor},
    **{"shl": lambda a, b: a << (b % 64), "shr": lambda a, b: a >> (b % 64)},
    **{"lt": operator.lt, "le": operator.le, "eq": operator.eq, "ne": operator.ne},
}
_COMPARISONS = ("lt", "le", "eq", "ne")
_COMMUTATIVE = ("add", "mul", "and", "or", "xor", "min", "max", "eq", "ne")


def binary(op: str, left: Operand, right: Operand) -> Expression:
    dtype = left.dtype if isinstance(left, Expression) else lift(right).dtype
    a, b = lift(left, dtype), lift(right, dtype)
    if a.op == "constant" and op in _COMMUTATIVE:
        a, b = b, a
    result_dtype = dtypes.bool if op in _COMPARISONS else dtype
    if a.op == b.op == "constant" and (op in _COMPARISONS or not dtype.is_floating):
        return constant(_FOLDERS[op](a.value, b.value), result_dtype)
    # Floats are left alone: few identities survive NaN and signed zero, and the graph's optimiser knows those.
    simpler = None if _is_inexact(dtype) else _simplify(op, a, b)
    return make(op, result_dtype, a, b) if simpler is None else simpler


def _simplify(op: str, a: Expression, b: Expression) -> Expression | None:
    """Identities of integers and bools, which keep index arithmetic small and let equal dimensions be seen to be."""
    match op, b.value:
        case ("add" | "sub" | "or" | "xor" | "shl" | "shr", 0) | ("mul" | "div", 1):
            return a
        case ("mul" | "and", 0) | ("rem", 1):
            return constant(0, a.dtype)
        case ("and" | "or", True) if a.dtype.is_bool:
            return a if op == "and" else b
        case "sub", int(amount):
            return a + -amount
        case ("add" | "mul" | "xor", int()) if a.op == op and a.operands[1].op == "constant":
            return binary(op, a.operands[0], binary(op, a.operands[1], b))
        case "div", int(divisor) if divisor and a.op == "mul" and a.operands[1].op == "constant" and is_size(a):
            return a.operands[0] * (a.operands[1].value // divisor) if a.operands[1].value % divisor == 0 else None
        case ("lt", 0) if is_size(a):
            return FALSE
        case ("max", 0) if is_size(a):
            return a
    if op == "le" and a.value == 0 and is_size(b):
        return TRUE
    if op == "sub" and a.op == "add" and b in a.operands:
        return a.operands[a.operands[0] is b]
    if op == "sub" and b.op == "add" and b.operands[1].op == "constant":
        return (a - b.operands[0]) - b.operands[1]
    if a is b and op in ("sub", "xor", "lt", "le", "eq", "ne"):
        return constant(op in ("le", "eq"), dtypes.bool if op in _COMPARISONS else a.dtype)
    return a if a is b and op in ("and", "or", "min", "max") else None


def is_size(x: Expression) -> bool:
    """Whether `x` is certainly a count of elements, or a position among them: not negative, and far from overflow."""
    if x.op == "symbol":
        return x.detail in ("size", "i")
    if x.op == "constant":
        return x.dtype is INDEX and 0 <= x.value < 2**31
    return x.op in ("add", "mul") and x.depth < 3 and x.operands[1].op == "constant" and all(map(is_size, x.operands))


def is_flag(x: Expression) -> bool:
    """Whether `x` is a bool as a number, and so is 0 or 1."""
    return x.op == "cast" and x.operands[0].dtype.is_bool


def upper_bound(x: Expression) -> int | None:
    """The most that an extent can be, if it is a constant or is cut short by one."""
    bound = (x.operands[1] if x.op == "min" else x).value
    return None if bound is None else max(int(bound), 0)


def equal(a: Operand, b: Operand) -> Expression:
    return binary("eq", a, b)


def not_equal(a: Operand, b: Operand) -> Expression:
    return binary("ne", a, b)


def minimum(a: Operand, b: Operand) -> Expression:
    """The lesser operand. NaN wins, and -0 is less than +0."""
    return binary("min", a, b)


def maximum(a: Operand, b: Operand) -> Expression:
    """The greater operand. NaN wins, and +0 is greater than -0."""
    return binary("max", a, b)


def select(test: Expression, then: Operand, otherwise: Operand) -> Expression:
    dtype = then.dtype if isinstance(then, Expression) else lift(otherwise).dtype
    a, b = lift(then, dtype), lift(otherwise, dtype)
    if test.op == "constant" or a is b:
        return a if test.value else b
    if dtype.is_integer and test.op in ("lt", "le") and {a, b} == set(test.operands):
        return binary("min" if a is test.operands[0] else "max", a, b)
    return make("select", dtype, test, a, b)


def pick(position: Expression, choices: Sequence[Expression]) -> Expression:
    """`choices[position]`, for a position that is in range."""
    if all(choice is choices[0] for choice in choices):
        return choices[0]
    if position.op == "constant":
        return choices[min(max(position.value, 0), len(choices) - 1)]
    return make("pick", choices[0].dtype, position, *choices)


def cast(x: Expression, dtype: DType) -> Expression:
    """Convert a value. A float that no integer of the type equals gives the nearest one, and NaN gives 0."""
    if x.dtype is dtype:
        return x
    if dtype.is_bool:
        return not_equal(x, 0)
    if dtype.is_complex:
        return from_parts(cast(real(x), dtype.real_dtype), cast(imaginary(x), dtype.real_dtype))
    if x.dtype.is_complex:
        return cast(real(x), dtype)
    if x.op == "constant" and not x.dtype.is_floating and (dtype.is_integer or abs(x.value) < 2**53):
        return constant(x.value, dtype)
    if x.op == "cast" and x.operands[0].dtype is dtype and x.dtype.is_floating == dtype.is_floating:
        return x.operands[0] if x.dtype.size > dtype.size else make("cast", dtype, x)
    return make("cast", dtype, x)


def bitcast(x: Expression, dtype: DType) -> Expression:
    if x.dtype is dtype:
        return x
    if x.dtype.is_complex:  # Only complex64 has another type's size. Its real part is the low word.
        low, high = (cast(bitcast(part, dtypes.uint32), dtypes.uint64) for part in (real(x), imaginary(x)))
        return bitcast(low | high << 32, dtype)
    if dtype.is_complex:
        bits = bitcast(x, dtypes.uint64)
        return from_parts(*[bitcast(cast(word, dtypes.uint32), dtypes.float32) for word in (bits, bits >> 32)])
    return make("bitcast", dtype, x)


def from_parts(real: Expression, imaginary: Expression) -> Expression:
    return make("complex", dtypes.COMPLEX[real.dtype is dtypes.float64], real, imaginary)


def real(x: Expression) -> Expression:
    return _part("real", x) if x.dtype.is_complex else x


def imaginary(x: Expression) -> Expression:
    return _part("imag", x) if x.dtype.is_complex else constant(0, x.dtype)


def _part(op: str, x: Expression) -> Expression:
    return x.operands[op == "imag"] if x.op == "complex" else make(op, x.dtype.real_dtype, x)


def conjugate(x: Expression) -> Expression:
    return from_parts(real(x), -imaginary(x)) if x.dtype.is_complex else x


@functools.cache
def maths(name: str) -> Callable[..., Expression]:
    """A function of floats from the back end's maths library, by its name in C."""
    return lambda *operands: make("maths", operands[0].dtype, *operands, detail=name)


def fast(x: Expression) -> Expression:
    """Let a sum, difference or product of floats be fused or reordered with others that allow it."""
    is_arithmetic = x.op in ("add", "sub", "mul") and _is_inexact(x.dtype)
    return make(x.op, x.dtype, *x.operands, detail=_FAST) if is_arithmetic else x


def fma(a: Expression, b: Expression, c: Operand) -> Expression:
    """`a * b + c`, rounded once."""
    return make("fma", a.dtype, a, b, lift(c, a.dtype))


def combined(op: str, terms: Iterable[Expression]) -> Expression:
    return functools.reduce(functools.partial(binary, op), terms)


def every(tests: Iterable[Expression]) -> Expression:
    return functools.reduce(operator.and_, tests, TRUE)


def factors(x: Expression) -> list[Expression]:
    return [factor for operand in x.operands for factor in factors(operand)] if x.op == "mul" else [x]


def product(sizes: Iterable[Expression]) -> Expression:
    """The product of integers, with its factors in a fixed order, so that equal products are one expression."""
    terms = [factor for size in sizes if size is not ONE for factor in factors(size)]
    if len(terms) == 1:
        return terms[0]
    return functools.reduce(operator.mul, sorted(terms, key=lambda x: (x.op == "constant", x.serial)), ONE)


def rebuild(x: Expression, operands: list[Expression]) -> Expression:
    """The operation of `x` on other operands."""
    if x.op in _FOLDERS and not x.is_fast:
        return binary(x.op, *operands)
    if x.op == "select":
        return select(*operands)
    if x.op == "pick":
        return pick(operands[0], operands[1:])
    return cast(operands[0], x.dtype) if x.op == "cast" else make(x.op, x.dtype, *operands, detail=x.detail)


def walk(roots: Iterable[Expression], enters: Callable[[Expression], bool] = lambda _: True) -> Iterator[Expression]:
    """Each distinct expression that `enters` accepts, after its operands. It does not recurse: chains can be long."""
    seen: set[Expression] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        x, operands_done = stack.pop()
        if operands_done:
            yield x
        elif x not in seen and enters(x):
            seen.add(x)
            stack.append((x, True))
            stack.extend([(operand, False) for operand in reversed(x.operands)])


def transform(
    root: Expression, enters: Callable[[Expression], bool], change: Callable[[Expression], Expression]
) -> Expression:
    """Rebuild from the leaves up, applying `change` to each part that `enters` accepts."""
    done: dict[Expression, Expression] = {}
    for x in walk([root], enters):
        done[x] = change(rebuild(x, [done.get(operand, operand) for operand in x.operands]) if x.operands else x)
    return done.get(root, root)


def substitute(root: Expression, values: Mapping[Expression, Expression]) -> Expression:
    """Replace symbols, all at once."""
    values = {name: value for name, value in values.items() if name is not value}
    done = dict(values)
    for x in walk([root], lambda x: x not in values and not x.symbols.isdisjoint(values)):
        done[x] = rebuild(x, [done.get(operand, operand) for operand in x.operands])
    return done.get(root, root)
