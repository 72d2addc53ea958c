"""Small programs written straight in IR, shared by tests and their child processes."""

import numpy as np

from autograph.runtime.cpu.library import bridge, memory, threads
from autograph.runtime.cpu.library.bridge import Port
from autograph.runtime.cpu.llvm import jit
from autograph.runtime.cpu.llvm.builder import Module
from autograph.runtime.cpu.llvm.types import F64, I32, I64, POINTER

INTEGER, VECTOR = Port(np.dtype(np.int64), 0), Port(np.dtype(np.float64), 1)


def program(body, inputs, outputs, **options):
    """Return the entry of a program whose code is `body(function, call, words)`."""
    module = Module()
    function = module.function("run", I32, POINTER, POINTER)
    body(function, *function.parameters)
    function.return_(0)
    code = jit.load(module)
    return bridge.make_entry(code.addresses["run"], inputs, outputs, code, **options)


def scale(factor=2.0, ask_host=False, **options):
    """Multiply a vector by a number, perhaps calling the host afterwards."""

    def body(function, call, words):
        source, count, slot = words.load(POINTER), words.load(I64, 1), words.at(2, I64)
        memory.reserve(slot, 8 * count)
        words.store(count, 4)
        with function.loop(0, count) as index:
            memory.Slot(slot).data.store(source.load(F64, index) * factor, index)
        if ask_host:
            bridge.detach(call)
            bridge.detach(call)
            with function.if_(bridge.host_call(call, 7, words)):
                function.return_(1)

    return program(body, [VECTOR], [VECTOR], **options)


def endless():
    """Poll on every thread's behalf until a signal handler raises."""

    def body(function, call, words):
        task = function.module.function("task", I32, POINTER, I64, I64, export=False)
        context, _, thread = task.parameters
        with task.if_(thread == 0):
            task.return_(bridge.poll(context).cast(I32))
        task.return_(0)
        with function.while_(lambda: threads.parallel(task, call, 1000, 2) == 0):
            pass
        function.return_(1)

    return program(body, [], [])


def who_ran():
    """Given a number of chunks and a pause for each, return how often each ran and on which thread, and the status.

    The chunk whose number is the third argument fails with status 5.
    """

    def body(function, call, words):
        task = function.module.function("task", I32, POINTER, I64, I64, export=False)
        context, chunk, thread = task.parameters
        with task.if_(context.load(POINTER, 1).load(I64) > 0):
            task.call("usleep", I32, context.load(POINTER, 1).load(I64).cast(I32))
        context.load(POINTER, 3).at(chunk, I64).atomic_update("add", 1)
        context.load(POINTER, 6).store(thread, chunk)
        task.return_((chunk == context.load(POINTER, 2).load(I64)).select(task.constant(I32, 5), 0))

        chunks = words.load(POINTER).load(I64)
        for offset in (3, 6):
            memory.reserve(words.at(offset, I64), 8 * chunks)
            function.clear(words.load(POINTER, offset), 8 * chunks)
            words.store(chunks, offset + 2)
        bridge.detach(call)
        words.load(POINTER, 9).store(threads.parallel(task, words, chunks, threads.thread_count(function)))

    counts = Port(np.dtype(np.int64), 1)
    entry = program(body, [INTEGER] * 3, [counts, counts, Port(np.dtype(np.int32), 0, ())])
    return lambda chunks, pause=0, failing=-1: entry(None, *map(np.int64, (chunks, pause, failing)))


def resident_megabytes():
    """Return this process's resident memory."""
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * 4096 / 1e6
