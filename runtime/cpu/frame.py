"""What a running program has besides its values: slots of memory, a way to fail, and a way to call Python."""

from __future__ import annotations

from autograph.runtime import errors
from autograph.runtime.cpu import slots
from autograph.runtime.cpu.allocator import Allocator
from autograph.runtime.cpu.expressions import type_of
from autograph.runtime.cpu.library import bridge
from autograph.runtime.cpu.llvm.builder import Function
from autograph.runtime.cpu.llvm.types import I32, I64
from autograph.runtime.cpu.llvm.values import Value
from autograph.runtime.errors import Location
from autograph.runtime.foreign import NumberFunction
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Allocate, Check, Host, While

Site = Check | Host  # What the program may call Python for.

WORK_BETWEEN_POLLS = 1 << 20  # About 50 microseconds, in the units of `costs.work`.


class Frame(Allocator):
    """The main function's memory, its one exit, and its calls to Python."""

    def __init__(self, function: Function, layout: slots.Layout, spare_slots: int, words: int) -> None:
        super().__init__(function, layout.slots, layout.slot_count, spare_slots)
        self.call = function.parameters[0]
        self.sites: list[Site] = []
        self.loops: list[While] = []  # Those around the code being written.
        self.words = function.stack(8 * (1 + words))  # Carries whatever goes to a kernel or to Python.
        self._exit, self._failure = function.block(), function.block()
        self._status, self._budget = function.local(I32, 1), function.local(I64, WORK_BETWEEN_POLLS)
        for buffer, size in layout.stack.items():
            self.pointers[buffer] = function.stack(size, 64 if size >= 64 else 8)

    def leave(self) -> None:
        """Succeed. Failures end in the same place, which frees what was not handed to the caller."""
        function = self.function
        self._status.value = 0
        function.jump(self._exit)
        function.start(self._failure)
        bridge.host_call(self.call, self.words.load(I64), self.words.at(1, I64))
        function.start(self._exit)
        self.release_all()
        function.return_(self._status.value)

    def leave_if(self, raised: Value) -> None:
        """Fail with the exception that Python has set, if it has."""
        self.function.jump_if(raised, self._exit, likely=False)

    def define_sizes(self, array: Array, place: Value) -> None:
        """Read an array's unknown sizes from the words after `place`."""
        for axis, size in enumerate(array.shape, 1):
            if size.op == "symbol":
                self.define(size, place.load(I64, axis))

    # Python.

    def _site(self, statement: Site) -> int:
        self.sites.append(statement)
        return len(self.sites) - 1

    def fail_unless(self, holds: Value, check: Check) -> None:
        """The words are the site's number and then the check's values."""
        with self.function.if_(~holds, likely=False), self.scope():
            self.words.store(self._site(check))
            for place, value in enumerate(check.values, 1):
                self.words.at(place, I64).store(self.evaluate(value))
            self.function.jump(self._failure)

    def require_memory(self, granted: Value, size: Expression, location: Location | None) -> None:
        error = Check(scalar.FALSE, (size,), lambda size: errors.out_of_memory(size)._blame(location=location))
        self.fail_unless(granted, error)

    def call_host(self, call: Host) -> None:
        """The words are each argument's data and sizes, then each result's slot and room for its sizes."""
        attrs = call.node.attrs if call.node else {}
        if isinstance(function := attrs.get("function"), NumberFunction) and not attrs.get("catches"):
            return self._call_with_numbers(function, call)
        place, places = self.words, []
        for array in call.arguments:
            for offset, word in enumerate([self.pointer(array.buffer), *map(self.evaluate, array.shape)]):
                place.store(word, offset)
            place = place.at(1 + len(array.shape), I64)
        for array in call.results:
            place.store(self.slot(array.buffer))
            places.append(place)
            place = place.at(1 + len(array.shape), I64)
        self.leave_if(bridge.host_call(self.call, self._site(call), self.words))
        self.forget_memory()
        for array, place in zip(call.results, places):
            self.define_sizes(array, place)
            self.reload(array.buffer)

    def _call_with_numbers(self, function: NumberFunction, call: Host) -> None:
        (result,), name = call.results, f"callback_{self._site(call)}"  # The site keeps the function alive.
        self.function.module.imports[name] = id(function.of_numbers)
        numbers = [self.evaluate(array[()]) for array in call.arguments]
        kind = type_of(result.buffer.dtype)
        value = bridge.call_with_numbers(self.call, self.function.address(name), numbers, kind, self.leave_if)
        self.allocate(Allocate(result))
        self.store(result[()], value)

    def spend(self, work: Expression) -> None:
        """Count work towards the next poll, which lets go of the GIL and checks for Ctrl-C."""
        self._budget.value -= self.evaluate(work)
        with self.function.if_(self._budget.value < 0, likely=False):
            self._budget.value = WORK_BETWEEN_POLLS
            self.leave_if(bridge.poll(self.call))
