"""The thread pool.

Each thread has a mailbox with its own range of a job's chunks, so a loop that runs again and again finds its data in
the same core's cache. A thread that has finished its range claims chunks from the others. The caller only *offers* the
job, and takes the offer back from workers that have not started by the end: a worker with no CPU holds nobody up.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from autograph.runtime.cpu.library import clock
from autograph.runtime.cpu.library.thread_count import MOST_THREADS, count_address
from autograph.runtime.cpu.llvm import jit, target
from autograph.runtime.cpu.llvm.builder import Function, Module, Routine
from autograph.runtime.cpu.llvm.types import BOOL, I32, I64, POINTER, VOID
from autograph.runtime.cpu.llvm.values import Field, Operand, Record, Value

_SPINNING, _OFFERED, _WORKING, _PARKED, _DISMISSED = range(5)
_YIELD_AFTER, _PARK_AFTER = 50_000, 300_000  # Nanoseconds. Waking a parked worker takes about 100,000.
_LINES = 128  # CPUs fetch cache lines in pairs.


class _Pool(Record):
    busy = Field()
    workers = Field()
    status = Field(offset=_LINES)  # Read before every chunk, so it lies apart from what is written for every job.


class _Mailbox(Record):
    state = Field()
    next_chunk = Field()
    end_chunk = Field()
    task = Field(POINTER)
    context = Field(POINTER)
    threads = Field()
    alarm = Field(POINTER)  # One of CPython's locks, which need no GIL, used as a portable semaphore.
    handle = Field(POINTER)


_POOL_BYTES = _LINES * (2 + MOST_THREADS)


def thread_count(function: Function) -> Value:
    """Emit a reading of how many threads may be used. It can change between two readings."""
    function.module.imports["autograph_thread_count"] = count_address()
    return function.address("autograph_thread_count").load(I64)


def parallel(
    task: Function, context: Value, chunks: Operand, threads: Operand, idle: tuple[Value, Value] | None = None
) -> Value:
    """Emit code that runs `i32 task(ptr context, i64 chunk, i64 thread)` for each chunk, and return an i32 status.

    `thread` is below `threads`, no two threads have the same at once, and 0 is the caller. Once a task returns other
    than zero no more chunks are begun, and that is the status. With the pool in use, the caller runs every chunk.
    `idle` is `i32 routine(ptr argument, i64 0)` and its argument. The caller keeps calling it while it waits for long.
    """
    function = context.function
    return _parallel(function.address(task), context, chunks, threads, *(idle or [function.constant(POINTER, 0)] * 2))


def _part() -> Module:
    module = Module(quick=True)
    module.variable("autograph_pool", _POOL_BYTES, export=True)
    work = _define_work(module)
    _define_parallel(module, work, _define_worker(module, work))
    return module


def _pool(function: Function) -> _Pool:
    return _Pool(function.address("autograph_pool"))


def _mailbox(thread: Value) -> _Mailbox:
    return _Mailbox(thread.function.address("autograph_pool").at((thread + 2) * _LINES))


def _define_work(module: Module) -> Function:
    """Run chunks until none is unclaimed, starting with this thread's own."""
    function = module.function("work", VOID, I64, export=False)
    (thread,) = function.parameters
    own, status = _mailbox(thread), _pool(function).address_of("status")
    task, context, threads = own.task, own.context, own.threads
    with function.loop(thread, thread + threads) as turn:
        owner = _mailbox((turn < threads).select(turn, turn - threads))
        with function.while_(lambda: status.atomic_load(order="monotonic") == 0) as exhausted:
            # Looking first leaves the line of a finished range in its owner's cache.
            cursor = owner.address_of("next_chunk")
            function.jump_if(cursor.atomic_load(order="monotonic") >= owner.end_chunk, exhausted)
            chunk = cursor.atomic_update("add", 1, order="monotonic")
            function.jump_if(chunk >= owner.end_chunk, exhausted)
            outcome = function.call(task, I32, context, chunk, thread)
            with function.if_(outcome != 0, likely=False):
                status.compare_and_swap(0, outcome.cast(I64))
    return function


@contextmanager
def _spin_while(function: Function, condition: Callable[[], Value]) -> Iterator[Value]:
    """Wait while the condition holds. The body runs every so often, and is given the time waited."""
    with function.if_(condition()):
        start, done = clock.nanoseconds(function), function.block()
        with function.while_():
            with function.loop(0, 64):
                function.jump_if(~condition(), done)
                if target.current().is_x86:
                    function.intrinsic("x86.sse2.pause", overloads=[])
            waited = clock.nanoseconds(function) - start
            with function.if_(waited > _YIELD_AFTER):
                function.call("sched_yield", I32)  # The thread that we wait for may need this very CPU.
            yield waited
        function.start(done)


def _define_worker(module: Module, work: Function) -> Function:
    function = module.function("worker", POINTER, POINTER, export=False)
    thread = function.parameters[0].cast(I64)
    mailbox = _mailbox(thread)
    state, again = mailbox.address, function.block()
    with function.while_(lambda: state.atomic_load() != _DISMISSED):
        with (
            _spin_while(function, lambda: state.atomic_load() == _SPINNING) as waited,
            function.if_(waited > _PARK_AFTER),
            function.if_(state.compare_and_swap(_SPINNING, _PARKED)),
        ):
            function.call("PyThread_acquire_lock", I32, mailbox.alarm, function.constant(I32, 1))
            function.jump(again)
        with function.if_(state.compare_and_swap(_OFFERED, _WORKING)):
            function.call(work, VOID, thread)
            state.atomic_store(_SPINNING, order="release")
        function.start(again)
    function.return_(0)
    return function


def _post(mailbox: _Mailbox, message: int) -> None:
    function = mailbox.address.function
    with function.if_(mailbox.address.atomic_update("xchg", message) == _PARKED):
        function.call("PyThread_release_lock", VOID, mailbox.alarm)


def _define_parallel(module: Module, work: Function, worker: Function) -> None:
    function = module.function(_parallel.name, I32, POINTER, POINTER, I64, I64, POINTER, POINTER)
    task, context, chunks, allowed, idle, idle_argument = function.parameters
    pool, alone = _pool(function), function.block()
    wanted = allowed.minimum(chunks).minimum(MOST_THREADS)
    function.jump_if(wanted < 2, alone)
    function.jump_if(~pool.address.compare_and_swap(0, 1), alone)

    with function.while_(lambda: pool.workers + 1 < wanted) as enough:
        function.jump_if(~_hire(pool.workers + 1, worker), enough)
        pool.workers += 1
    threads = wanted.minimum(pool.workers + 1)
    share, left_over = chunks // threads, chunks % threads
    with function.loop(0, threads) as thread:
        mailbox, first = _mailbox(thread), thread * share + thread.minimum(left_over)
        mailbox.next_chunk, mailbox.end_chunk = first, first + share + (thread < left_over).cast(I64)
        mailbox.task, mailbox.context, mailbox.threads = task, context, threads
    with function.loop(1, threads) as thread:
        _post(_mailbox(thread), _OFFERED)
    function.call(work, VOID, 0)
    with function.loop(1, threads) as thread:
        state = _mailbox(thread).address
        with function.if_(state.atomic_load() == _OFFERED):
            state.compare_and_swap(_OFFERED, _SPINNING)
        with (
            _spin_while(function, lambda: state.atomic_load() == _WORKING) as waited,
            function.if_((waited > _PARK_AFTER) & (idle != 0)),
        ):
            function.call(idle, I32, idle_argument, 0)
    status = pool.status
    with function.if_(status != 0):
        pool.status = 0
    pool.address.atomic_store(0, order="release")
    function.return_(status.cast(I32))

    function.start(alone)
    with function.loop(0, chunks) as chunk:
        outcome = function.call(task, I32, context, chunk, 0)
        with function.if_(outcome != 0):
            function.return_(outcome)
    function.return_(0)


def _hire(thread: Value, worker: Function) -> Value:
    """Start a worker, and return whether the system allowed it."""
    function, mailbox = thread.function, _mailbox(thread)
    mailbox.state = _SPINNING
    hired = function.local(BOOL, False)
    with function.if_(mailbox.alarm == 0):
        mailbox.alarm = function.call("PyThread_allocate_lock", POINTER)
    with function.if_(mailbox.alarm != 0):
        function.call("PyThread_acquire_lock", I32, mailbox.alarm, function.constant(I32, 0))
        arguments = mailbox.address_of("handle"), function.constant(POINTER, 0), function.address(worker)
        hired.value = function.call("pthread_create", I32, *arguments, thread.cast(POINTER)) == 0
    return hired.value


def _fork_part() -> Module:
    module = Module(quick=True)
    module.parts[_part] = None

    # Python warns about forking a process that has threads, so idle workers are stopped first. The next job hires anew.
    function = module.function("before_fork", VOID)
    pool = _pool(function)
    with function.if_(pool.address.compare_and_swap(0, 1)):
        with function.loop(1, pool.workers + 1) as thread:
            _post(_mailbox(thread), _DISMISSED)
            function.call("pthread_join", I32, _mailbox(thread).handle, function.constant(POINTER, 0))
        pool.workers = 0
        pool.address.atomic_store(0)

    function = module.function("in_child", VOID)
    function.clear(function.address("autograph_pool"), _POOL_BYTES)
    return module


def _call_if_loaded(name: str) -> None:
    if jit.is_loaded(_part):
        ctypes.CFUNCTYPE(None)(jit.load_part(_fork_part).addresses[name])()


_parallel = Routine(_part, "autograph_parallel", I32)
os.register_at_fork(before=lambda: _call_if_loaded("before_fork"), after_in_child=lambda: _call_if_loaded("in_child"))
