"""Modules and functions of LLVM IR, written straight to text, which is many times quicker than `llvmlite.ir`.

module = Module()
function = module.function("total", F32, POINTER, I64)
data, count = function.parameters
total = function.local(F32, 0)
with function.loop(0, count) as index:
    total.value += data.load(F32, index)
function.return_(total.value)
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from autograph.runtime.cpu.llvm.types import BOOL, F64, I32, I64, POINTER, VOID, Type
from autograph.runtime.cpu.llvm.values import Local, Operand, Value

_TERMINATORS = ("br ", "ret ", "switch ", "unreachable")
_WEIGHTS = {None: "", True: ", !prof !0", False: ", !prof !1"}
_METADATA = """\
!0 = !{!"branch_weights", i32 2000, i32 1}
!1 = !{!"branch_weights", i32 1, i32 2000}
"""


class Module:
    """Functions and data that are compiled together.

    A name that it uses but does not define is looked for in `imports`, which holds addresses, then among the exports
    of `parts`, which holds recipes for separately compiled modules (see `Routine`), and then in the process.
    A `quick` module gets poor machine code in a fraction of the time.
    """

    def __init__(self, quick: bool = False) -> None:
        self.quick = quick
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}
        self.exports: list[str] = []
        self.imports: dict[str, int] = {}
        self.parts: dict[Part, None] = {}
        self._globals: dict[str, str] = {}
        self._constants: dict[bytes, str] = {}

    def function(
        self,
        name: str,
        result: Type,
        *parameters: Type,
        export: bool = True,
        attributes: str = "",
        noalias: Iterable[int] = (),
    ) -> Function:
        """Start a function. `attributes` are LLVM's, such as "noinline cold"; `noalias` lists parameters' positions."""
        if name in self.functions:
            raise ValueError(f"The module already has a function called {name}.")
        self.functions[name] = function = Function(self, name, result, parameters, export, attributes, set(noalias))
        if export:
            self.exports.append(name)
        return function

    def variable(self, name: str, size: int, export: bool = False) -> str:
        """Define `size` writable bytes, zero at first and aligned to a cache line. Return the name."""
        self._globals[name] = f"{'' if export else 'internal '}global [{size} x i8] zeroinitializer, align 64"
        if export:
            self.exports.append(name)
        return name

    def data(self, content: bytes) -> str:
        """Define read-only bytes, once for equal contents, and return their name."""
        if content not in self._constants:
            self._constants[content] = name = f"data.{len(self._constants)}"
            escaped = "\\" + content.hex("\\") if content else ""
            self._globals[name] = f'private unnamed_addr constant [{len(content)} x i8] c"{escaped}", align 64'
        return self._constants[content]

    def defines(self, name: str) -> bool:
        """Return whether a function or a variable of this module has that name."""
        return name in self.functions or name in self._globals

    def __str__(self) -> str:
        lines = [f"@{name} = {definition}" for name, definition in self._globals.items()]
        lines += [text for name, text in self.declarations.items() if not self.defines(name)]
        return "\n".join([*lines, *map(str, self.functions.values()), _METADATA])


Part = Callable[[], Module]


class Routine:
    """A function of a separately compiled part. Calling this emits a call, and has the part linked in."""

    def __init__(self, part: Part, name: str, result: Type, attributes: str = "") -> None:
        self.part, self.name, self.result, self.attributes = part, name, result, attributes

    def address(self, function: Function) -> Value:
        """Return a pointer to the routine, for use in `function`."""
        function.module.parts[self.part] = None
        return function.address(self.name)

    def __call__(self, first: Value, *rest: Operand) -> Value:
        """Emit the call. Python integers are passed as int64."""
        first.function.module.parts[self.part] = None
        return first.function.call(self.name, self.result, first, *rest, attributes=self.attributes)


class Function:
    """A function under construction. Instructions are appended to its current block.

    It gets a light optimisation, which suits code that is already in its final shape. Setting `thorough` adds loop
    invariant motion, value numbering, forwarding of stores to loads and unrolling of short loops.
    """

    def __init__(
        self,
        module: Module,
        name: str,
        result: Type,
        parameters: Sequence[Type],
        export: bool,
        attributes: str,
        noalias: set[int],
    ) -> None:
        self.module, self.name, self.result = module, name, result
        self.thorough = False
        self.parameters = [Value(self, type, f"%p{position}") for position, type in enumerate(parameters)]
        listed = ", ".join(f"{type.text}{' noalias' * (i in noalias)} %p{i}" for i, type in enumerate(parameters))
        self._header = f"define {'' if export else 'internal '}{result.text} @{name}({listed}) nounwind {attributes} {{"
        self._allocations: list[str] = []
        self._lines = ["b0:"]
        self._names = 0
        self._end_of_if = -1

    def __str__(self) -> str:
        end = [] if self.terminated else ["ret void" if self.result is VOID else "unreachable"]
        return "\n".join([self._header, "entry:", *self._allocations, "br label %b0", *self._lines, *end, "}"])

    # Instructions and constants.

    def emit(self, type: Type, instruction: str) -> Value:
        """Append an instruction that has a result."""
        self._names += 1
        name = f"%v{self._names}"
        self._lines.append(f"{name} = {instruction}")
        return Value(self, type, name)

    def statement(self, instruction: str) -> None:
        """Append an instruction that has no result."""
        self._lines.append(instruction)

    def constant(self, type: Type, number: float) -> Value:
        """Return a number as a constant of `type`."""
        return Value(self, type, type.literal(number))

    def constants(self, element: Type, numbers: Iterable[float]) -> Value:
        """Return a constant vector with one number in each lane."""
        element = element.scalar
        lanes = [element.literal(number) for number in numbers]
        text = lanes[0] if len(lanes) == 1 else "<" + ", ".join(f"{element.text} {lane}" for lane in lanes) + ">"
        return Value(self, element.with_lanes(len(lanes)), text)

    def iota(self, type: Type) -> Value:
        """Return the vector 0, 1, 2, ... of `type`."""
        return self.constants(type, range(type.lanes))

    def undefined(self, type: Type) -> Value:
        """Return a value that must not be used before it is overwritten."""
        return Value(self, type, "poison")

    def vector(self, elements: Sequence[Value]) -> Value:
        """Join scalars into a vector."""
        result = self.undefined(elements[0].type.with_lanes(len(elements)))
        for lane, element in enumerate(elements):
            result = result.insert(lane, element)
        return result

    def value(self, operand: Operand, type: Type | None = None) -> Value:
        """Return `operand` as a value of `type`. With no type, Python numbers are bool, int64 or float64."""
        if not isinstance(operand, Value):
            natural = BOOL if isinstance(operand, bool) else F64 if isinstance(operand, float) else I64
            return self.constant(type or natural, operand)
        if type is None or operand.type is type:
            return operand
        if operand.type is not type.scalar:
            raise TypeError(f"Expected {type}, not {operand.type}.")
        return operand.splat(type.lanes)

    def unify(self, left: Operand, right: Operand) -> tuple[Value, Value]:
        """Bring two operands to one type."""
        if isinstance(right, Value) and (not isinstance(left, Value) or right.type.lanes > left.type.lanes):
            return self.value(left, right.type), right
        left = self.value(left)
        return left, self.value(right, left.type)

    # Memory.

    def local(self, type: Type, initial: Operand | None = None) -> Local:
        """Make a variable, and assign `initial` to it at this point."""
        variable = Local(self._allocate(type.text), type)
        if initial is not None:
            variable.value = initial
        return variable

    def stack(self, size: int | Value, alignment: int = 64) -> Value:
        """Return a pointer to `size` bytes that last until the function returns. A run-time size is taken each time."""
        if isinstance(size, Value):
            return self.emit(POINTER, f"alloca i8, {size}, align {alignment}")
        return self._allocate(f"[{size} x i8], align {alignment}")

    def _allocate(self, what: str) -> Value:
        name = f"%s{len(self._allocations)}"
        self._allocations.append(f"{name} = alloca {what}")
        return Value(self, POINTER, name)

    def address(self, symbol: str | Function) -> Value:
        """Return a pointer to a function or variable. One that the module does not define comes from the process."""
        name = symbol if isinstance(symbol, str) else symbol.name
        self.module.declarations.setdefault(name, f"@{name} = external global i8")
        return Value(self, POINTER, f"@{name}")

    def copy(self, destination: Value, source: Value, size: Operand, may_overlap: bool = False) -> None:
        """Copy `size` bytes."""
        name = "memmove" if may_overlap else "memcpy"
        self.intrinsic(name, destination, source, size, False, result=VOID, overloads=[POINTER, POINTER, I64])

    def clear(self, destination: Value, size: Operand) -> None:
        """Set `size` bytes to zero."""
        zero = self.constant(BOOL.stored, 0)
        self.intrinsic("memset", destination, zero, size, False, result=VOID, overloads=[POINTER, I64])

    def prefetch(self, address: Value, write: bool = False) -> None:
        """Ask for a line to be brought into the nearest cache. Any address is safe."""
        options = [self.constant(I32, option) for option in (write, 3, 1)]
        self.intrinsic("prefetch", address, *options, result=VOID)

    # Calls.

    def call(self, callee: str | Function | Value, result: Type, *arguments: Operand, attributes: str = "") -> Value:
        """Call a function of this module, a pointer, or a name, which is declared with these arguments' types."""
        if isinstance(callee, Function):
            pairs = zip(arguments, callee.parameters, strict=True)
            values, target = [self.value(argument, parameter.type) for argument, parameter in pairs], f"@{callee.name}"
        else:
            values = [self.value(argument) for argument in arguments]
            target = callee.text if isinstance(callee, Value) else f"@{callee}"
        if isinstance(callee, str):
            types = ", ".join(value.type.text for value in values)
            self.module.declarations[callee] = f"declare {result.text} {target}({types}) nounwind {attributes}"
        instruction = f"call {result.text} {target}({', '.join(map(repr, values))})"
        if result is VOID:
            self.statement(instruction)
            return self.undefined(VOID)
        return self.emit(result, instruction)

    def intrinsic(
        self, name: str, *arguments: Operand, result: Type | None = None, overloads: Sequence[Type] | None = None
    ) -> Value:
        """Call `llvm.<name>`. Unless told otherwise, it is overloaded on its first argument's type and returns it."""
        first = self.value(arguments[0]).type if arguments else VOID
        suffixes = [type.suffix for type in ([first] if overloads is None else overloads)]
        return self.call(".".join(["llvm", name, *suffixes]), result or first, *arguments)

    # Blocks and branches.

    @property
    def terminated(self) -> bool:
        """Whether the current block has ended with a branch or a return."""
        return self._lines[-1].startswith(_TERMINATORS)

    def block(self) -> str:
        """Return the label of a new block, to be placed later with `start`."""
        self._names += 1
        return f"b{self._names}"

    def start(self, block: str) -> None:
        """Make `block` the current block. An unfinished one falls through to it."""
        self.jump(block)
        self._lines.append(f"{block}:")

    def jump(self, block: str) -> None:
        """End the current block with a jump, unless it has ended already."""
        if not self.terminated:
            self._lines.append(f"br label %{block}")

    def branch(self, condition: Value, if_true: str, if_false: str, likely: bool | None = None) -> None:
        """End the current block with a conditional branch. `likely` says what the condition nearly always is."""
        self.statement(f"br {self.value(condition, BOOL)}, label %{if_true}, label %{if_false}{_WEIGHTS[likely]}")

    def jump_if(self, condition: Value, block: str, likely: bool | None = None) -> None:
        """Jump to `block` if the condition holds, and otherwise go on."""
        onward = self.block()
        self.branch(condition, block, onward, likely)
        self.start(onward)

    def return_(self, value: Operand | None = None) -> None:
        """Return from the function."""
        self.statement("ret void" if value is None else f"ret {self.value(value, self.result)}")

    # Structured control flow.

    @contextmanager
    def if_(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        """Run the body if the condition holds."""
        body, after = self.block(), self.block()
        self.branch(condition, body, after, likely)
        self.start(body)
        yield
        self.start(after)
        self._end_of_if = len(self._lines)

    @contextmanager
    def else_(self) -> Iterator[None]:
        """Run the body if the condition of the `if_` that has just ended did not hold."""
        if self._end_of_if != len(self._lines):
            raise ValueError("`else_` must come straight after an `if_`.")
        after = self.block()
        if self._lines[-2] == f"br label %{self._lines[-1][:-1]}":
            self._lines[-2] = f"br label %{after}"
        yield
        self.start(after)

    @contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """Run the body for each index of `range(start, stop, step)`. A step that is a value must be positive."""
        first, limit = self.unify(start, stop)
        descending = not isinstance(step, Value) and step < 0
        before, body, latch, after = (self.block() for _ in range(4))
        # Testing at the bottom saves LLVM from rotating the loop, which the light pipeline would not do.
        self.start(before)
        self.branch(first > limit if descending else first < limit, body, after)
        self.start(body)
        index = self.emit(first.type, f"phi {first.type.text} [{first.text}, %{before}], [%{latch}.next, %{latch}]")
        yield index
        self.start(latch)
        following = Value(self, first.type, f"%{latch}.next")
        no_wrap = "nsw " if first.type.kind == "i" else ""
        self.statement(f"{following.text} = add {no_wrap}{index}, {self.value(step, first.type).text}")
        self.branch(following > limit if descending else following < limit, body, after)
        self.start(after)

    @contextmanager
    def while_(self, condition: Callable[[], Value] | None = None) -> Iterator[str]:
        """Run the body while `condition()` holds, or for ever. A jump to the label that this gives leaves the loop."""
        test, after = self.block(), self.block()
        self.start(test)
        if condition is not None:
            body = self.block()
            self.branch(condition(), body, after)
            self.start(body)
        yield after
        self.jump(test)
        self.start(after)
