"""LLVM IR for expressions and stores, on scalars or on many iterations of a loop at once."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

from autograph.runtime.cpu.library import maths
from autograph.runtime.cpu.llvm import target
from autograph.runtime.cpu.llvm.builder import Function
from autograph.runtime.cpu.llvm.types import BOOL, I8, I64, Type
from autograph.runtime.cpu.llvm.values import Value
from autograph.runtime.dtypes import DType
from autograph.runtime.loops import scalar
from autograph.runtime.loops.lanes import WIDEST_SHUFFLED_STRIDE, walks_rows
from autograph.runtime.loops.memory import Buffer, address, slope
from autograph.runtime.loops.scalar import ONE, Expression
from autograph.runtime.loops.statements import Reduce

_OPERATORS: dict[str, Callable[..., Value]] = {
    name: getattr(operator, name) for name in ("add", "sub", "mul", "xor", "lt", "le", "eq", "ne", "neg", "abs")
}
_OPERATORS |= {"rem": operator.mod, "and": operator.and_, "or": operator.or_}
_OPERATORS |= {"shl": operator.lshift, "shr": operator.rshift}
_OPERATORS["select"] = Value.select
_INTRINSICS = frozenset({"sqrt", "floor", "ceil", "trunc", "rint", "copysign"})


def type_of(dtype: DType, lanes: int = 1) -> Type:
    return Type.of(dtype.dtype, lanes)


class Lanes(NamedTuple):
    """Consecutive iterations of a loop that run together."""

    loop_index: Expression
    first: Expression  # A symbol for the index of the first.
    width: int
    mask: Value | None  # Which of them exist, at the loop's ragged end.
    existing: int | None  # How many exist, if that is known now. If it is not, every step is 0 or 1.
    private: dict[Buffer, Value]  # The buffers that each lane has its own of. Their elements are vectors.
    reductions: list[Reduce]  # The loop's own, which lanes that do not exist must leave alone.
    order: list[int]  # The iteration that each lane runs, counted from the first.
    going: Value | None = None  # In a While that ends sooner in some lanes, those that are still in it.

    def from_memory(self, vector: Value) -> Value:
        """A vector of consecutive iterations, in the order of the lanes."""
        return vector if self.order == sorted(self.order) else vector.shuffle(self.order)

    def for_memory(self, vector: Value) -> Value:
        return vector if self.order == sorted(self.order) else vector.shuffle(map(self.order.index, sorted(self.order)))


class Expressions:
    """Evaluates each expression once in a scope. A value is a vector only if it differs between the lanes."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.pointers: dict[Buffer, Value] = {}
        self.lanes: Lanes | None = None
        self._values: dict[Expression, Value] = {}
        self._comparisons: dict[str, tuple[str, list[Value]]] = {}  # Of floats, by the name of their result.
        self._loaded: dict[Expression, Value] = {}  # Those that read memory, until it may have changed.

    def pointer(self, buffer: Buffer) -> Value:
        return self.pointers[buffer.home]

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """For code that does not run exactly once: what it computes is forgotten at its end."""
        count = len(self._values)
        self.forget_memory()
        yield
        self.forget_memory()
        while len(self._values) > count:
            self._values.popitem()

    def forget_memory(self) -> None:
        self._loaded.clear()

    def define(self, symbol: Expression, value: Value) -> None:
        self._values[symbol] = value

    def has_evaluated(self, x: Expression) -> bool:
        return x in self._values

    def evaluate(self, root: Expression) -> Value:
        pending = [root]
        while pending:  # Not by recursion, since chains can be long.
            x = pending[-1]
            cache = self._loaded if x.arrays else self._values
            if x not in cache:
                operands = () if x.op == "load" else x.operands
                if missing := [each for each in operands if each not in self._values and each not in self._loaded]:
                    pending += reversed(missing)
                    continue
                cache[x] = self._emit(x, [self._known(each) for each in operands])
            pending.pop()
        return self._known(root)

    def _known(self, x: Expression) -> Value:
        return (self._loaded if x.arrays else self._values)[x]

    def _emit(self, x: Expression, operands: list[Value]) -> Value:
        function = self.function
        match x.op:
            case "constant":
                return function.constant(type_of(x.dtype), x.value)
            case "symbol":
                assert self.lanes and x is self.lanes.loop_index, "every other symbol is defined before it is used"
                return self.evaluate(self.lanes.first) + function.constants(I64, self.lanes.order)
            case "load":
                return self._load(x)
            case "cast":
                return operands[0].cast(type_of(x.dtype))
            case "bitcast":
                return operands[0].bitcast(type_of(x.dtype, operands[0].type.lanes))
            case "div":
                return operands[0] / operands[1] if x.dtype.is_floating else operands[0] // operands[1]
            case "add" | "sub" if x.is_fast and x.operands[1].is_fusable:
                a, b = map(self._known, x.operands[1].operands)
                return (a if x.op == "add" else -a).multiply_add(b, operands[0])
            case "add" | "sub" if x.is_fast and x.operands[0].is_fusable:
                a, b = map(self._known, x.operands[0].operands)
                return a.multiply_add(b, operands[1] if x.op == "add" else -operands[1])
            case "fma":
                return operands[0].multiply_add(operands[1], operands[2], "fma")
            case "min" | "max":
                return self._extreme(x, *function.unify(*operands))
            case "pick":
                position, result, *others = operands
                for place, choice in enumerate(others, 1):
                    result = (position == place).select(choice, result)
                return result
            case "maths" if x.detail in _INTRINSICS:
                return function.intrinsic(x.detail, *(function.unify(*operands) if len(operands) == 2 else operands))
            case "maths":
                return self.maths(x.detail, operands)
            case "lt" | "le" if x.operands[0].dtype.is_floating:
                test = _OPERATORS[x.op](*operands)
                self._comparisons[test.text] = x.op, operands
                return test
            case "select" if x.dtype.is_floating and all(side.op == "constant" for side in x.operands[1:]):
                if (step := self._threshold(*operands)) is not None:
                    return step
        return _OPERATORS[x.op](*operands)

    def _threshold(self, test: Value, then: Value, otherwise: Value) -> Value | None:
        """A choice of two constants by a threshold, as a mask. Before AVX-512, LLVM may make it a branch that fails."""
        op, operands = self._comparisons.get(test.text, (None, []))
        cpu, type = target.current(), then.type
        if not (
            op and cpu.is_x86 and cpu.vector_bytes < 64 and type.bits >= 32 and all(x.type is type for x in operands)
        ):
            return None
        function, vector = self.function, type.with_lanes(16 // type.itemsize)
        a, b = (function.undefined(vector).insert(0, x) for x in operands)
        name = "llvm.x86.sse.cmp.ss" if type.bits == 32 else "llvm.x86.sse2.cmp.sd"
        mask = function.call(name, vector, a, b, function.constant(I8, 1 if op == "lt" else 2))
        mask, first, second = (x.splat(vector.lanes).bitcast(vector.with_kind("i")) for x in (mask, then, otherwise))
        return ((mask & (first ^ second)) ^ second).bitcast(vector).extract(0)

    def maths(self, name: str, operands: list[Value]) -> Value:
        return maths.call(name, *operands)

    def _extreme(self, x: Expression, a: Value, b: Value) -> Value:
        """LLVM's own minimum and maximum take many instructions to honour NaN and signed zero."""
        pick = Value.minimum if x.op == "min" else Value.maximum  # Gives its second operand on a tie or a NaN.
        bound = x.operands[1].value
        if not x.dtype.is_floating or (bound and bound == bound):
            return pick(b, a)
        if bound == 0 and x.op == "max" and str(bound) == "0.0":
            return (a <= 0).select(b, a)
        if a.type.lanes > 1:
            # Picking both ways gives both operands on a tie or a NaN. Any bits or-ed with a NaN's are a NaN.
            first, second = (each.bitcast(a.type.with_kind("i")) for each in (pick(a, b), pick(b, a)))
            sign = (first ^ second) & (-1 << a.type.bits - 1) if x.op == "max" else 0
            return ((first | second) ^ sign).bitcast(a.type)
        result = self.function.local(a.type, pick(a, b))
        with self.function.if_(~((a < b) | (a > b)), likely=False):
            result.value = self.function.intrinsic(f"{x.op}imum", a, b)
        return result.value

    def combine(self, op: str, a: Value, b: Value) -> Value:
        """One step of a reduction."""
        if op not in ("min", "max"):
            return _OPERATORS[op](a, b)
        # This keeps a result that is NaN. Only the new term is tested, so the test does not wait for the last step.
        result = b.minimum(a) if op == "min" else b.maximum(a)
        return (b != b).select(math.nan, result) if b.type.kind == "f" else result

    # Memory.

    def _varies(self, x: Expression, apart_from: Expression | None = None) -> bool:
        assert self.lanes is not None
        others = (symbol for symbol in x.symbols if symbol is not self.lanes.loop_index)
        by_index = self.lanes.loop_index in x.symbols and self.lanes.loop_index is not apart_from
        by_array = any(array.buffer in self.lanes.private for array in x.arrays)
        return by_index or by_array or any(self._values[symbol].type.lanes > 1 for symbol in others)

    def _locate(self, access: Expression) -> tuple[Value, Expression | None]:
        """The position of the first lane's element and the step to the next; or else, with no step, of every lane's."""
        position = address(access)
        if self.lanes is not None and (step := self._step(position)) is not None:
            return self.evaluate(scalar.substitute(position, {self.lanes.loop_index: self.lanes.first})), step
        return self.evaluate(position), None

    def _step(self, position: Expression) -> Expression | None:
        assert self.lanes is not None
        is_regular = self._varies(position) and not self._varies(position, self.lanes.loop_index)
        return slope(position, self.lanes.loop_index) if is_regular else None

    def _load(self, x: Expression) -> Value:
        if self.lanes is not None and x.detail.buffer in self.lanes.private:
            width = self.lanes.width
            return self.lanes.private[x.detail.buffer].load(type_of(x.dtype, width), self.evaluate(address(x) * width))
        pointer, element = self.pointer(x.detail.buffer), type_of(x.dtype)
        if self.lanes is not None and self.has_whole_rows(x):
            length, (start, _) = x.detail.shape[-1].value, self._locate(x.detail[[*x.operands[:-1], 0]])
            rows = pointer.load(element.with_lanes(self.lanes.width * length), start)
            return rows.shuffle([iteration * length + x.operands[-1].value for iteration in self.lanes.order])
        position, step = self._locate(x)
        if self.lanes is None or (step is None and position.type.lanes == 1):
            return pointer.load(element, position)
        count, mask = self._touched(step, target.current().masked_loads_are_cheap(element))
        vector = element.with_lanes(count)
        if step is None:
            loaded = pointer.load(vector, _resized(position, count))
        elif step is ONE:
            loaded = pointer.load(vector, position, mask)
        elif scalar.is_flag(step):  # 1, or 0 for an operand that turned out to be broadcast.
            result = self.function.local(vector)
            with self.function.if_(self.evaluate(step) != 0, likely=True):
                result.value = pointer.load(vector, position, mask)
            with self.function.else_():
                result.value = pointer.load(element, position)
            loaded = result.value
        else:
            loaded = _load_strided(pointer.at(position, element), vector, step.value or self.evaluate(step))
        loaded = _resized(loaded, self.lanes.width)
        return loaded if step is None else self.lanes.from_memory(loaded)

    def store(self, place: Expression, value: Value) -> None:
        pointer = self.pointer(place.detail.buffer)
        position, step = self._locate(place)
        if self.lanes is not None and place.detail.buffer in self.lanes.private:
            if self.lanes.going is not None:
                value = self.lanes.going.select(value.splat(self.lanes.width), self._load(place))
            self.lanes.private[place.detail.buffer].store(value.splat(self.lanes.width), position * self.lanes.width)
        elif self.lanes is None or (step is None and position.type.lanes == 1):
            # If all iterations store to one element, there is at most one, as over `x[:n]` for an axis of size 1.
            pointer.store(value.extract(0), position)
        else:
            count, mask = self._touched(step, target.current().masked_stores_are_cheap(value.type))
            value = value.splat(self.lanes.width)
            value = _resized(value if step is None else self.lanes.for_memory(value), count)
            if step is None:
                pointer.store(value, _resized(position, count))
            elif step is ONE:
                pointer.store(value, position, mask)
            elif mask is not None:
                pointer.store(value, position + self.function.iota(I64.with_lanes(count)) * self.evaluate(step), mask)
            else:
                _store_strided(pointer.at(position, value.type), value, step.value or self.evaluate(step))
        self.forget_memory()

    def has_whole_rows(self, access: Expression) -> bool:
        """Whether each lane takes one column of a short row, and their rows lie one after another."""
        if self.lanes is None or self.lanes.mask is not None or access.detail.buffer in self.lanes.private:
            return False
        return walks_rows(access, self._step(address(access)))

    def store_rows(self, first: Expression, columns: list[Value]) -> None:
        """Interleave the columns of whole rows, and store them as one vector."""
        assert self.lanes is not None
        width, count = self.lanes.width, len(columns)
        pieces = [column.splat(width) for column in columns]
        while len(pieces) > 1:
            pieces = [a.shuffle(range(2 * a.type.lanes), b) for a, b in zip(pieces[::2], pieces[1::2])]
        lanes = map(self.lanes.order.index, range(width))
        rows = pieces[0].shuffle([lane + column * width for lane in lanes for column in range(count)])
        self.pointer(first.detail.buffer).store(rows, self._locate(first)[0])
        self.forget_memory()

    def _touched(self, step: Expression | None, masks_are_cheap: bool) -> tuple[int, Value | None]:
        """How many lanes an access spans, and under what mask. Only those that exist may touch memory."""
        assert self.lanes is not None
        if self.lanes.existing is None or (step is ONE and masks_are_cheap):
            return self.lanes.width, self.lanes.mask
        return self.lanes.existing, None


def _resized(vector: Value, width: int) -> Value:
    """The first lanes of a vector, or all of them and then zeros. Given copies of a lane instead, LLVM 22 can hang."""
    count, zeros = vector.type.lanes, vector.function.constant(vector.type, 0)
    return vector if width == count else vector.shuffle([min(lane, count) for lane in range(width)], zeros)


def _load_strided(first: Value, vector: Type, step: int | Value) -> Value:
    """Load a vector whose elements lie a fixed step apart.

    A short step takes whole vectors and shuffles. Nothing is read beyond the outermost two elements.
    """
    function, width = first.function, vector.lanes
    if not (isinstance(step, int) and 0 < abs(step) <= WIDEST_SHUFFLED_STRIDE):
        return function.vector([first.load(vector.scalar, step * lane) for lane in range(width)])
    offsets = [lane * step for lane in range(width)]
    last = max(offsets) - width + 1
    result = function.undefined(vector)
    for start in [*range(min(offsets), last, width), last]:
        picks = [width + x - start if start <= x < start + width else lane for lane, x in enumerate(offsets)]
        result = result.shuffle(picks, first.load(vector, start))
    return result


def _store_strided(first: Value, value: Value, step: int | Value) -> None:
    """Store a vector's elements a fixed step apart. Nothing is written between them."""
    is_short = isinstance(step, int) and 0 < step <= WIDEST_SHUFFLED_STRIDE
    if isinstance(step, int) and is_short and target.current().masked_stores_are_cheap(value.type):
        places = range((value.type.lanes - 1) * step + 1)
        mask = first.function.constants(BOOL, [place % step == 0 for place in places])
        first.store(value.shuffle([place // step for place in places]), mask=mask)
    else:
        for lane in range(value.type.lanes):
            first.store(value.extract(lane), step * lane)
