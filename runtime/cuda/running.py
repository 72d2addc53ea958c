"""One call of a plan on a GPU: its memory, its scalars, its Variables, and waiting for its kernels."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.runtime import cells
from autograph.runtime.cuda.layout import ERROR, Failure
from autograph.runtime.cuda.memory import NOTHING, Allocation, GpuArray
from autograph.runtime.cuda.plan import Plan
from autograph.runtime.cuda.scalars import evaluator, from_word
from autograph.runtime.cuda.steps import Step
from autograph.runtime.errors import Location, OpError
from autograph.runtime.loops.memory import Array, Role
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Check

if TYPE_CHECKING:
    from autograph.runtime.cuda.driver import Launch
    from autograph.runtime.cuda.gpu import Gpu


class Loaded:
    """A plan whose kernels are on a GPU. Any number of threads may call it."""

    def __init__(self, gpu: Gpu, plan: Plan) -> None:
        self.gpu, self.plan = gpu, plan
        self.module = gpu.driver.load(plan.source, plan.names)
        gpu.outlast_kernels(self, self.module)
        program, layout = plan.program, plan.layout
        self.locks = cells.Locks(program.written)
        self.outputs = [
            (layout.slot(x.buffer), x.buffer.dtype.dtype, evaluator(*x.shape)) if isinstance(x, Array) else None
            for x in program.outputs
        ]

    def __call__(self, *arrays: Any) -> list[Any]:
        program = self.plan.program
        with self.gpu.driver.current():
            run = Run(self, arrays)  # Reading a Variable waits for other writers, so no lock is held yet.
            try:
                with self.locks, run.with_variables():
                    run.perform(self.plan.steps)
                    run.raise_any_failure()
            except KeyboardInterrupt:
                self.locks.abandon()
                raise
            return [
                run.objects[key]
                if place is None
                else GpuArray(self.gpu, place[1], place[2](run.values), run.slots[place[0]])
                for key, place in zip(program.outputs, self.outputs)
            ]


class _Values(dict[Expression, Any]):
    """The scalars that the host has. Asking for another waits for the GPU."""

    run: Run

    def __missing__(self, key: Expression) -> Any:
        self.run.wait()
        return self.get(key, 0)


class Run:
    """The state of one call, which the steps of the plan act on."""

    def __init__(self, loaded: Loaded, arrays: Sequence[Any]) -> None:
        self.gpu, self.module, self._layout = loaded.gpu, loaded.module, loaded.plan.layout
        self.slots: list[Allocation] = [NOTHING] * len(self._layout.slots)
        self.values = _Values()
        self.values.run = weakref.proxy(self)  # A cycle would keep the memory until the collector ran.
        self.objects: dict[object, np.ndarray] = {}
        self.resume_point = 0
        self.launch: Callable[[str, int, int, bytes], None] = self.module.launch
        self._expected: set[Expression] = set()  # What kernels have left in the frame since it was last read.
        self.may_have_failed = False
        self._retired: list[Allocation] = []
        self._frame = self.gpu.allocate(8 * len(self._layout.words)) if self._layout.needs_frame else NOTHING
        self.frame = self._frame.address
        if self._layout.failures:
            self.gpu.driver.clear(self.frame + 8 * ERROR, 8)
        self._receive(loaded.plan, arrays)

    def _receive(self, plan: Plan, arrays: Sequence[Any]) -> None:
        program, slots = plan.program, plan.layout.slots
        given = dict(program.constants)
        for place, array in zip(program.inputs, arrays):
            if isinstance(place, Array):
                given[place] = array
                self.values.update((size, n) for size, n in zip(place.shape, array.shape) if size.op == "symbol")
            else:
                self.objects[place] = np.asarray(array)
        self.values.update((x, arrays[number].item(position)) for x, (number, position) in plan.elements.items())
        used = {array: cell for array, cell in program.variables.items() if array.buffer in slots}
        given |= {array: cell.held() for array, cell in used.items() if cell not in program.written}
        self._written = {slots[array.buffer]: cell for array, cell in used.items() if cell in program.written}
        self._overwritten: dict[int, np.ndarray] = {}  # By slot, the arguments that are changed in place.
        for place, array in given.items():
            if place.buffer in slots and place.buffer.role is Role.VARIABLE and place not in used:
                self._overwritten[slots[place.buffer]] = array
            elif place.buffer in slots:
                self.slots[slots[place.buffer]] = self.gpu.memory_of(array)
        for output in program.outputs:
            if isinstance(output, Array) and output.buffer.role is Role.RESULT:
                self.reserve(slots[output.buffer], output.size.value * output.buffer.dtype.size, 0, None)

    def perform(self, steps: Iterable[Step]) -> None:
        for step in steps:
            step(self)

    def record(self, steps: Iterable[Step]) -> tuple[Launch, ...]:
        """Perform steps that never wait, but only list their launches."""
        launches: list[Launch] = []
        self.launch = lambda *launch: launches.append(launch)
        self.perform(steps)
        self.launch = self.module.launch
        return tuple(launches)

    # Memory.

    def reserve(self, slot: int, size: int, keep: int, location: Location | None, exactly: bool = False) -> None:
        """Let a slot hold `size` bytes, of which the first `keep` stay as they are. What is kept grows by doubling."""
        old = self.slots[slot]
        if size <= old.size:
            return
        keep = min(keep, old.size)
        try:
            new = self.gpu.allocate(size if exactly or keep <= 0 else max(size, 2 * keep))
        except OpError as error:
            self.raise_any_failure()  # It came first, and may be why the size is absurd.
            raise error._blame(location=location) from None
        if keep > 0:
            self.gpu.driver.copy(new.address, old.address, keep)
        if self.may_have_failed:  # The error's message may need what is there.
            self._retired.append(old)
        self.slots[slot] = new

    @contextlib.contextmanager
    def with_variables(self) -> Iterator[None]:
        """Have memory that nobody else holds for each Variable and argument that is written, under their locks."""
        try:
            self._take_variables()
            yield
        finally:
            self._give_variables()

    @contextlib.contextmanager
    def without_variables(self) -> Iterator[None]:
        """Let Python read and write the Variables for a while."""
        self._give_variables()
        yield
        self._take_variables()

    def _take_variables(self) -> None:
        for slot, cell in self._written.items():
            self.slots[slot] = self.gpu.exclusive(cell)
        for slot, array in self._overwritten.items():
            self.gpu.fill(memory := self.gpu.allocate(array.nbytes), array)
            self.slots[slot] = memory

    def _give_variables(self) -> None:
        for slot, cell in self._written.items():
            memory, self.slots[slot] = self.slots[slot], NOTHING
            if memory is not NOTHING:
                cell.write(GpuArray(self.gpu, cell.dtype.dtype, cell.stored.shape, memory))
        for slot, array in self._overwritten.items():
            memory, self.slots[slot] = self.slots[slot], NOTHING
            if memory is not NOTHING:
                self.gpu.driver.download(array, memory.address)

    # Waiting.

    def expect(self, outputs: Iterable[Expression], can_fail: bool) -> None:
        """A kernel has been launched that leaves these in the frame."""
        self.may_have_failed |= can_fail
        for x in outputs:
            self.values.pop(x, None)
            self._expected.add(x)

    def raise_any_failure(self) -> None:
        if self.may_have_failed:
            self.wait()

    def wait(self) -> list[int]:
        """Let the kernels finish, and take their scalars or raise their error. Gives the words of the frame."""
        frame = np.empty(len(self._layout.words), np.int64)
        self.gpu.driver.download(frame, self.frame)
        words = frame.tolist()
        if self.may_have_failed and words[ERROR]:
            self._raise(self._layout.failures[words[ERROR] - 1], words)
        for x in self._expected:  # The host may have assigned a register since.
            self.values.setdefault(x, from_word(words[self._layout.words[x]], x.dtype))
        self._expected, self.may_have_failed, self._retired = set(), False, []
        return words

    def _raise(self, failure: Failure, words: list[int]) -> None:
        statement, numbers = failure.statement, iter([words[word] for word in failure.words])
        if isinstance(statement, Check):
            raise statement.error(*[from_word(word, x.dtype) for x, word in zip(statement.values, numbers)])
        arrays = []
        for argument in statement.arguments:
            address = next(numbers)
            arrays.append(np.empty([next(numbers) for _ in argument.shape], argument.buffer.dtype.dtype))
            self.gpu.driver.download(arrays[-1], address)
        statement.run(self.objects, *arrays)
