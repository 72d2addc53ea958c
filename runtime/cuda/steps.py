"""What the host does to run a plan. Each function here makes one step of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from autograph.runtime import cancellation
from autograph.runtime.cuda import routines
from autograph.runtime.cuda.layout import RESUME, Layout
from autograph.runtime.cuda.memory import GpuArray
from autograph.runtime.cuda.scalars import evaluator
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Allocate, Check, For, Host

if TYPE_CHECKING:
    from autograph.runtime.cuda.kernels import Grid
    from autograph.runtime.cuda.procedures import Procedure
    from autograph.runtime.cuda.products import Product
    from autograph.runtime.cuda.running import Run

Step = Callable[["Run"], None]

_MOST_WAVES = 64  # Of blocks that fill the GPU. Beyond that, a block takes more than one turn.
_WORKSPACE_BYTES = 1 << 28
_ITERATIONS_BETWEEN_POLLS = 64  # A loop that the host counts may be endless but for an error on the GPU.


def kernel_name(number: int) -> str:
    return f"kernel_{number}"


def assign(target: Expression, value: Expression) -> Step:
    evaluate = evaluator(value)

    def step(run: Run) -> None:
        (run.values[target],) = evaluate(run.values)

    return step


def check(statement: Check) -> Step:
    holds, numbers = evaluator(statement.holds), evaluator(*statement.values)

    def step(run: Run) -> None:
        if not holds(run.values)[0]:
            run.raise_any_failure()  # It came first.
            raise statement.error(*numbers(run.values))

    return step


def allocate(slot: int, statement: Allocate, size: Expression, keep: Expression | None) -> Step:
    """Make room for `size` elements. To `keep` None is to keep all that the slot holds."""
    evaluate, width = evaluator(size, size if keep is None else keep), statement.array.buffer.dtype.size

    def step(run: Run) -> None:
        count, kept = evaluate(run.values)
        run.reserve(slot, count * width, kept * width, statement.location)

    return step


def swap(first: int, second: int) -> Step:
    def step(run: Run) -> None:
        run.slots[first], run.slots[second] = run.slots[second], run.slots[first]

    return step


def equalise(slots: Sequence[int], count: Expression, width: int) -> Step:
    """Let each slot hold all that any of them does, and name that many elements."""

    def step(run: Run) -> None:
        size = max(run.slots[slot].size for slot in slots)
        for slot in slots:
            run.reserve(slot, size, size, None, exactly=True)
        run.values[count] = size // width

    return step


def branch(test: Expression, then: list[Step], otherwise: list[Step]) -> Step:
    evaluate = evaluator(test)
    return lambda run: run.perform(then if evaluate(run.values)[0] else otherwise)


def loop(before_test: list[Step], test: Expression, body: list[Step]) -> Step:
    evaluate = evaluator(test)

    def step(run: Run) -> None:
        iterations = 0
        while True:
            run.perform(before_test)
            if not evaluate(run.values)[0]:
                return
            if (iterations := iterations + 1) % _ITERATIONS_BETWEEN_POLLS == 0:
                run.raise_any_failure()
            cancellation.check()
            run.perform(body)

    return step


def procedure(number: int, kernel: Procedure) -> Step:
    """Launch a kernel of one block. A loop's is launched again for as long as it pauses."""
    layout, name, threads, parameter = kernel.layout, kernel_name(number), kernel.threads, kernel.parameter.packer()
    sizes: dict[int, int] = {}
    for array in (each.array for each in kernel.allocations if each.array.buffer not in layout.registers):
        slot = layout.slot(array.buffer)
        sizes[slot] = max(sizes.get(slot, 1), array.size.value * array.buffer.dtype.size)
    # Any memory that is swapped may come to be in any of those slots when it is allocated.
    sizes |= dict.fromkeys(kernel.swapped, max([1, *(sizes.get(slot, 1) for slot in kernel.swapped)]))
    swapped, is_loop = kernel.swapped, kernel.is_loop
    location = next((each.location for each in kernel.allocations), None)
    workspaces, measure = [each.slot for each in kernel.workspaces], evaluator(*[x for _, x in kernel.workspaces])
    outputs, can_fail = kernel.outputs, kernel.can_fail

    def launch(run: Run) -> None:
        run.launch(name, 1, threads, parameter(run))
        run.expect(outputs, can_fail)

    def step(run: Run) -> None:
        for slot, size in sizes.items():
            run.reserve(slot, size, size, location)
        for slot, size in zip(workspaces, measure(run.values)):
            run.reserve(slot, size, 0, location)
        run.resume_point = 0
        launch(run)
        while is_loop:
            words, owners = run.wait(), {run.slots[slot].address: run.slots[slot] for slot in swapped}
            for slot, word in swapped.items():
                run.slots[slot] = owners[words[word]]
            run.resume_point = words[RESUME]
            if not run.resume_point:
                return
            cancellation.check()
            launch(run)

    return step


def grid(number: int, kernel: Grid | Product, count: Expression | None, blocks: Expression, source: For) -> Step:
    """Launch a kernel on enough blocks for `count` iterations, or else to fill the GPU. Any number would do."""
    name, threads, words, a_block = kernel_name(number), kernel.threads, kernel.parameter.packer(), kernel.a_block
    location, has_reductions = source.location, source.reductions
    iterations = None if count is None else evaluator(count)
    workspaces, measure = [each.slot for each in kernel.workspaces], evaluator(*[x for _, x in kernel.workspaces])

    def step(run: Run) -> None:
        full = run.gpu.driver.blocks_to_fill
        wanted = full if iterations is None else min(-(-iterations(run.values)[0] // a_block), _MOST_WAVES * full)
        if wanted <= 0 and not has_reductions:
            return
        if workspaces:
            sizes = measure(run.values)
            wanted = run.values[blocks] = max(1, min(wanted, full, _WORKSPACE_BYTES // max(sum(sizes), 1)))
            for slot, size in zip(workspaces, sizes):
                run.reserve(slot, size * wanted, 0, location)
        run.launch(name, wanted, threads, words(run))

    return step


def call_host(statement: Host, layout: Layout) -> Step:
    """Run an op by CuPy's routine for it, or else on the CPU."""
    arguments = [(layout.slot(x.buffer), x.buffer.dtype.dtype, evaluator(*x.shape)) for x in statement.arguments]
    results = [(layout.slot(x.buffer), x.shape) for x in statement.results]
    location = statement.node.location if statement.node else None

    def step(run: Run) -> None:
        run.raise_any_failure()
        arrays = [GpuArray(run.gpu, dtype, shape(run.values), run.slots[slot]) for slot, dtype, shape in arguments]
        given = routines.attempt(run.gpu, statement.node, arrays)
        if given is None:
            copies = [array.fetch() for array in arrays]
            del arrays  # A Variable's memory must not seem to be shared.
            with run.without_variables():
                given = statement.run(run.objects, *copies)
        for array, (slot, shape) in zip(given, results):
            run.reserve(slot, array.nbytes, 0, location)
            run.gpu.fill(run.slots[slot], array)
            run.values.update((size, known) for size, known in zip(shape, array.shape) if size.op == "symbol")

    return step
