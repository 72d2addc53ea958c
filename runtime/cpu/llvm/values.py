"""Values in a function under construction. Using an operator or a method on one emits an instruction.

Operators mean what they do in C: integers wrap, `//` and `%` truncate, and dividing by zero or shifting too far is
undefined. A Python number takes the type of the other operand, and a scalar is repeated to match a vector.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeAlias

from autograph.runtime.cpu.llvm.types import BOOL, F16, F32, F64, I32, I64, POINTER, U8, VOID, Type

if TYPE_CHECKING:
    from autograph.runtime.cpu.llvm.builder import Function

Operand: TypeAlias = "Value | float"


def _operator(instructions: dict[str, str], identity: int | None = None) -> Callable[[Value, Operand], Value]:
    """Make a binary operator from the instruction for each group of kinds."""
    by_kind = {kind: instruction for kinds, instruction in instructions.items() for kind in kinds}

    def operate(self: Value, other: Operand) -> Value:
        if type(other) is int and other == identity and self.type.kind != "f":
            return self
        left, right = self.function.unify(self, other)
        instruction = by_kind.get(left.type.kind)
        if instruction is None:
            raise TypeError(f"{' or '.join(instructions.values())} does not apply to {left.type}.")
        result = left.type.with_kind("b") if "cmp" in instruction else left.type
        return self.function.emit(result, f"{instruction} {left.type.text} {left.text}, {right.text}")

    return operate


def _comparison(name: str) -> Callable[[Value, Operand], Value]:
    return _operator({"f": f"fcmp o{name}", "i": f"icmp s{name}", "ubp": f"icmp u{name}"})


def _reflected(operate: Callable[[Value, Operand], Value]) -> Callable[[Value, float], Value]:
    return lambda self, number: operate(self.function.constant(self.type, number), self)


class Value:
    """The result of an instruction, a parameter or a constant."""

    __slots__ = ("function", "text", "type")
    __array_ufunc__ = None  # Makes `np.float32(2) * value` come to `__rmul__`.

    def __init__(self, function: Function, type: Type, text: str) -> None:
        self.function, self.type, self.text = function, type, text

    def __repr__(self) -> str:
        return f"{self.type.text} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("A value is not known until the code runs: use `if_` or `select`.")

    # No fast-maths flags: LLVM spreads them to neighbouring instructions. What may fuse says so with `multiply_add`.
    __add__ = _operator({"f": "fadd", "iu": "add"}, 0)
    __sub__ = _operator({"f": "fsub", "iu": "sub"}, 0)
    __mul__ = _operator({"f": "fmul", "iu": "mul"}, 1)
    __truediv__ = _operator({"f": "fdiv"})
    __floordiv__ = _operator({"i": "sdiv", "u": "udiv"}, 1)
    __mod__ = _operator({"f": "frem", "i": "srem", "u": "urem"})
    __and__ = _operator({"biu": "and"})
    __or__ = _operator({"biu": "or"}, 0)
    __xor__ = _operator({"biu": "xor"}, 0)
    __lshift__ = _operator({"iu": "shl"}, 0)
    __rshift__ = _operator({"i": "ashr", "u": "lshr"}, 0)
    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__
    __rsub__ = _reflected(__sub__)
    __rtruediv__ = _reflected(__truediv__)
    __rfloordiv__ = _reflected(__floordiv__)
    __rmod__ = _reflected(__mod__)
    __rlshift__ = _reflected(__lshift__)
    __rrshift__ = _reflected(__rshift__)
    __lt__ = _comparison("lt")
    __le__ = _comparison("le")
    __gt__ = _comparison("gt")
    __ge__ = _comparison("ge")
    __eq__ = _operator({"f": "fcmp oeq", "biup": "icmp eq"})  # type: ignore[assignment]
    __ne__ = _operator({"f": "fcmp une", "biup": "icmp ne"})  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Value:
        return self.function.emit(self.type, f"fneg {self}") if self.type.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        if self.type.kind == "i":
            return self.function.intrinsic("abs", self, self.function.constant(BOOL, False))
        return self.function.intrinsic("fabs", self) if self.type.kind == "f" else self

    def multiply_add(self, factor: Operand, addend: Operand, intrinsic: str = "fmuladd") -> Value:
        """Return `self * factor + addend`, rounded once where the target can. The intrinsic "fma" always does."""
        operands = self, factor, addend
        widest = max((each.type for each in operands if isinstance(each, Value)), key=lambda type: type.lanes)
        return self.function.intrinsic(intrinsic, *[self.function.value(each, widest) for each in operands])

    def minimum(self, other: Operand) -> Value:
        """Return `self if self < other else other`: one instruction, which gives `other` if either is NaN."""
        return (self < other).select(self, other)

    def maximum(self, other: Operand) -> Value:
        """Return `self if self > other else other`: one instruction, which gives `other` if either is NaN."""
        return (self > other).select(self, other)

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        """Choose by this condition, lane by lane. Two Python numbers give an int64."""
        first, second = self.function.unify(if_true, if_false)
        if self.type.lanes > 1:
            first, second = first.splat(self.type.lanes), second.splat(self.type.lanes)
        return self.function.emit(first.type, f"select {self}, {first}, {second}")

    def cast(self, to: Type, saturate: bool = True) -> Value:
        """Convert each lane to the element type of `to`.

        Floats become integers by truncation. They saturate and NaN gives 0, unless `saturate` is false, when the
        result for such a lane is undefined.
        """
        source, target = self.type, to.with_lanes(self.type.lanes)
        if source is target:
            return self
        if target.kind == "b":
            return self != 0
        if "p" in (source.kind, target.kind):
            instruction = "ptrtoint" if source.kind == "p" else "inttoptr"
        elif source.kind == target.kind == "f":
            if source.scalar is F64 and target.scalar is F16:
                return self._round_to_odd().cast(target)
            instruction = "fpext" if target.bits > source.bits else "fptrunc"
        elif source.kind == "f":
            if saturate:
                return (self.cast(F32) if source.bits == 16 else self)._saturate(target)
            instruction = "fptosi" if target.kind == "i" else "fptoui"
        elif target.kind == "f":
            instruction = "sitofp" if source.kind == "i" else "uitofp"
        elif target.bits == source.bits:
            return self.bitcast(target)
        else:
            instruction = "trunc" if target.bits < source.bits else "sext" if source.kind == "i" else "zext"
        return self.function.emit(target, f"{instruction} {self} to {target.text}")

    def _saturate(self, target: Type) -> Value:
        # LLVM's saturating intrinsics take a vector apart into scalars; selects stay in vector registers.
        low = -(1 << target.bits - 1) if target.kind == "i" else 0
        above = low + (1 << target.bits)
        clamped = (self == self).select(self, 0).maximum(low)
        return (self >= above).select(above - 1, clamped.cast(target, saturate=False))

    def _round_to_odd(self) -> Value:
        # Few CPUs narrow a double to a half. Going through a float rounds twice, which is harmless only if the first
        # rounding goes towards zero and records in its last bit whether it was exact.
        nearest = self.cast(F32)
        widened, bits = nearest.cast(F64), nearest.bitcast(nearest.type.with_kind("i"))
        truncated = bits - (abs(widened) > abs(self)).cast(I32)
        return (truncated | (widened != self).cast(I32)).bitcast(nearest.type)

    def bitcast(self, to: Type) -> Value:
        """Read the same bits as another type of the same total width."""
        if to.text == self.type.text:
            return Value(self.function, to, self.text)
        return self.function.emit(to, f"bitcast {self} to {to.text}")

    def splat(self, lanes: int) -> Value:
        """Repeat a scalar in each of `lanes` lanes. A vector of that length is returned as it is."""
        if self.type.lanes == lanes:
            return self
        if self.type.lanes != 1:
            raise TypeError(f"{self.type} cannot be spread over {lanes} lanes.")
        vector = self.type.with_lanes(lanes)
        if self.text[0] != "%":
            return Value(self.function, vector, f"splat ({self})")
        first = self.function.undefined(vector).insert(0, self)
        everywhere = f"<{lanes} x i32> zeroinitializer"
        return self.function.emit(vector, f"shufflevector {first}, {vector.text} poison, {everywhere}")

    def extract(self, lane: Operand) -> Value:
        """Return one lane."""
        if self.type.lanes == 1:
            return self
        return self.function.emit(self.type.scalar, f"extractelement {self}, {self.function.value(lane)}")

    def insert(self, lane: Operand, element: Operand) -> Value:
        """Return this vector with one lane replaced."""
        element = self.function.value(element, self.type.scalar)
        if self.type.lanes == 1:
            return element
        return self.function.emit(self.type, f"insertelement {self}, {element}, {self.function.value(lane)}")

    def shuffle(self, lanes: Iterable[int], other: Value | None = None) -> Value:
        """Pick lanes from this vector followed by `other`, which has the same type."""
        lanes = list(lanes)
        second = self.function.undefined(self.type) if other is None else other
        if len(lanes) == 1 or self.type.lanes == 1:
            picks = [divmod(lane, self.type.lanes) for lane in lanes]
            return self.function.vector([(self, second)[source].extract(lane) for source, lane in picks])
        order = self.function.constants(I32, lanes)
        return self.function.emit(self.type.with_lanes(len(lanes)), f"shufflevector {self}, {second}, {order}")

    def reduce(self, combine: Callable[[Value, Value], Value]) -> Value:
        """Combine all lanes into a scalar, half against half."""
        lanes = self.type.lanes
        if lanes == 1:
            return self
        half = lanes // 2
        total = combine(self.shuffle(range(half)), self.shuffle(range(half, 2 * half))).reduce(combine)
        return combine(total, self.extract(lanes - 1)) if lanes % 2 else total

    def any(self) -> Value:
        """Return whether any lane of a bool vector is true."""
        return self if self.type.lanes == 1 else self.bitcast(Type("u", self.type.lanes)) != 0

    def all(self) -> Value:
        """Return whether every lane of a bool vector is true."""
        return self if self.type.lanes == 1 else self.bitcast(Type("u", self.type.lanes)) == -1

    def at(self, index: Operand, element: Type = U8) -> Value:
        """Return this pointer moved by `index` elements, by default bytes. A vector of indices gives a vector."""
        if not isinstance(index, Value) and index == 0:
            return self
        # Not `inbounds`: the address of a masked load may lie outside its buffer.
        index = self.function.value(index).cast(I64)
        result = POINTER.with_lanes(max(self.type.lanes, index.type.lanes))
        return self.function.emit(result, f"getelementptr {element.scalar.stored.text}, {self}, {index}")

    def load(self, type: Type, index: Operand = 0, mask: Value | None = None, otherwise: Operand = 0) -> Value:
        """Load consecutive elements from element `index` of this pointer, or gather if `index` is a vector.

        Lanes whose `mask` is false touch no memory and take the value `otherwise`.
        """
        function, address = self.function, self.at(index, type)
        if address.type.lanes > 1:
            type = type.with_lanes(address.type.lanes)
        elif mask is None:
            return function.emit(type.stored, f"load {type.stored.text}, {address}, align {type.itemsize}").cast(type)
        elif type.lanes == 1:
            result = function.local(type, otherwise)
            with function.if_(mask):
                result.value = address.load(type)
            return result.value
        name = "masked.gather" if address.type.lanes > 1 else "masked.load"
        fallback = function.value(otherwise, type).cast(type.stored)
        arguments = address, *self._alignment_and_mask(type, mask), fallback
        return function.intrinsic(name, *arguments, result=type.stored, overloads=[type.stored, address.type]).cast(
            type
        )

    def store(self, value: Operand, index: Operand = 0, mask: Value | None = None) -> None:
        """Store `value` from element `index` of this pointer, or scatter if `index` is a vector; see `load`."""
        function, value = self.function, self.function.value(value)
        address = self.at(index, value.type)
        value = value.cast(value.type.stored).splat(max(value.type.lanes, address.type.lanes))
        if mask is None and address.type.lanes == 1:
            function.statement(f"store {value}, {address}, align {value.type.itemsize}")
        elif mask is not None and value.type.lanes == 1:
            with function.if_(mask):
                address.store(value)
        else:
            name = "masked.scatter" if address.type.lanes > 1 else "masked.store"
            arguments = value, address, *self._alignment_and_mask(value.type, mask)
            function.intrinsic(name, *arguments, result=VOID, overloads=[value.type, address.type])

    def _alignment_and_mask(self, type: Type, mask: Value | None) -> tuple[Value, Value]:
        lanes = self.function.value(True if mask is None else mask, type.with_kind("b"))
        return self.function.constant(I32, type.itemsize), lanes

    def atomic_load(self, type: Type = I64, order: str = "seq_cst") -> Value:
        """Load from this pointer atomically."""
        return self.function.emit(type, f"load atomic {type.text}, {self} {order}, align {type.itemsize}")

    def atomic_store(self, value: Operand, order: str = "seq_cst") -> None:
        """Store to this pointer atomically."""
        value = self.function.value(value)
        self.function.statement(f"store atomic {value}, {self} {order}, align {value.type.itemsize}")

    def atomic_update(self, operation: str, operand: Operand, order: str = "seq_cst") -> Value:
        """Apply `operation` (add, xchg, min, or, ...) to what this pointer holds, and return the earlier value."""
        operand = self.function.value(operand)
        return self.function.emit(operand.type, f"atomicrmw {operation} {self}, {operand} {order}")

    def compare_and_swap(self, expected: Operand, replacement: Operand) -> Value:
        """Store `replacement` if this pointer holds `expected`, and return whether it did."""
        expected, replacement = self.function.unify(expected, replacement)
        pair = self.function.emit(expected.type, f"cmpxchg {self}, {expected}, {replacement} seq_cst seq_cst")
        return self.function.emit(BOOL, f"extractvalue {{{expected.type.text}, i1}} {pair.text}, 1")


class Local:
    """A mutable variable, as in `total.value += x`. It lives on the stack until LLVM moves it to a register."""

    __slots__ = ("address", "type")

    def __init__(self, address: Value, type: Type) -> None:
        self.address, self.type = address, type

    @property
    def value(self) -> Value:
        """What the variable holds at this point of the code."""
        return self.address.function.emit(self.type, f"load {self.type.text}, {self.address}")

    @value.setter
    def value(self, value: Operand) -> None:
        function = self.address.function
        function.statement(f"store {function.value(value, self.type)}, {self.address}")


class Record:
    """A view of a C struct at an address. A subclass lists its `Field`s in order, and they are aligned as in C."""

    size = 0

    def __init__(self, address: Value) -> None:
        self.address = address

    def address_of(self, field: str) -> Value:
        """Return a pointer to the field of that name."""
        return self.address.at(vars(type(self))[field].offset)


class Field:
    """A member of a `Record`: reading it emits a load, and assigning to it a store."""

    def __init__(self, type: Type = I64, offset: int | None = None) -> None:
        self.type, self.offset = type, offset

    def __set_name__(self, owner: type[Record], name: str) -> None:
        if self.offset is None:
            self.offset = -(-owner.size // self.type.itemsize) * self.type.itemsize
        owner.size = self.offset + self.type.itemsize

    def __get__(self, record: Record, owner: type) -> Value:
        return record.address.at(self.offset or 0).load(self.type)

    def __set__(self, record: Record, value: Operand) -> None:
        record.address.at(self.offset or 0).store(record.address.function.value(value, self.type))
