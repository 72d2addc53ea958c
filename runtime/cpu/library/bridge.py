"""Between Python and a compiled program, `i32 run(ptr call, ptr words)`.

`words` is an array of int64. It holds each input's data pointer and dimensions, then each output's slot and dimensions,
which are zero at first and which the program fills in. `call` is what `host_call`, `detach` and `poll` need.
One entry point, compiled once, serves every program by reading a table that describes its signature.
"""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from autograph.runtime import cancellation
from autograph.runtime.cpu.library import clock, cpython, memory
from autograph.runtime.cpu.library.cpython import Array, null
from autograph.runtime.cpu.llvm import jit
from autograph.runtime.cpu.llvm.builder import Function, Module, Routine
from autograph.runtime.cpu.llvm.types import F64, I8, I32, I64, POINTER, VOID, Type
from autograph.runtime.cpu.llvm.values import Field, Operand, Record, Value

Entry = Callable[..., tuple[np.ndarray, ...]]

_SIGNAL_INTERVAL = 100_000_000  # Nanoseconds. Beside a busy Python thread, taking the GIL back costs 5 ms.
_MOST_LOCKS = 4
_KINDS = (np.ndarray, int, float, bool, complex, np.generic)
_NUMBER_BYTES = 16
_CLEAN = cpython.C_CONTIGUOUS | cpython.ALIGNED
_AddressSpace = ctypes.c_char * (1 << 56)


class Port(NamedTuple):
    """An input or output of a program.

    An output with a `fixed_shape` is created before the program runs, which is cheaper for a small one. The program
    only writes through that slot's data pointer, which is not aligned to a cache line, and leaves the slot alone.
    One of rank 0 may have another `kind` than ndarray: that of NumPy's scalars, or one of Python's numbers.
    """

    dtype: np.dtype
    rank: int
    fixed_shape: tuple[int, ...] | None = None
    kind: type = np.ndarray


def word_offsets(inputs: Sequence[Port], outputs: Sequence[Port]) -> list[int]:
    """Return the position in `words` of each input, then of each output, and last the number of words."""
    offsets = [0]
    for size in [1 + port.rank for port in inputs] + [2 + port.rank for port in outputs]:
        offsets.append(offsets[-1] + size)
    return offsets


def make_entry(
    address: int, inputs: Sequence[Port], outputs: Sequence[Port], keep_alive: object, writeable: bool = True
) -> Entry:
    """Return a builtin `entry(context, *arrays)` that runs the program at `address` and returns a tuple of arrays.

    The caller checks dimensions, and the classes of numbers. `keep_alive`, which should include the program's `Code`,
    lives as long as the entry.
    """
    ports, offsets = [*inputs, *outputs], word_offsets(inputs, outputs)
    dtypes = [np.dtype(port.dtype) for port in ports]
    shapes = [None if port.fixed_shape is None else np.array(port.fixed_shape, np.int64) for port in ports]
    words = [address, len(inputs), len(outputs), offsets[-1], -1 if writeable else ~cpython.WRITEABLE]
    for port, dtype, offset, shape in zip(ports, dtypes, offsets, shapes, strict=False):
        kind = _KINDS.index(np.generic if issubclass(port.kind, np.generic) else port.kind)
        words += [id(dtype), port.rank, offset, 0 if shape is None else shape.ctypes.data, kind]
    table = np.array(words, np.int64).view(Table)
    table.references = keep_alive, dtypes, shapes
    return cast(Entry, cpython.new_builtin(_method_definition(), table))


def enter(table: Value, arguments: Value, count: Operand) -> Value:
    """Emit a call of the entry whose `__self__` is `table`."""
    return _entry(table, arguments, count)


def define_method(definition: int, function: int, flags: int) -> int:
    """Make a `PyMethodDef` of the 48 bytes at an address, and return that."""
    view(name := definition + 32, "S16", ())[...] = b"compiled"
    view(definition, np.int64, [3])[:] = name, function, flags
    return definition


def host_call(call: Value, site: Operand, words: Value) -> Value:
    """Emit a call of `context(site, address of words)`, and return whether it raised. It leaves the GIL held.

    If it did raise, the program must return other than zero, and the entry passes the exception on.
    """
    return _host_call(call, site, words) != 0


def call_with_numbers(
    call: Value, callee: Value, numbers: Sequence[Value], result: Type, failed: Callable[[Value], None]
) -> Value:
    """Emit a call of a Python function on I64s and F64s, which gives one. `failed` is told whether it raised."""
    function = call.function
    _attach(_Call(call))
    objects = [
        function.call("PyFloat_FromDouble" if x.type is F64 else "PyLong_FromLongLong", POINTER, x) for x in numbers
    ]
    answer = function.local(POINTER, 0)
    with function.if_(function.call("PyErr_Occurred", POINTER) == 0, likely=True):
        answer.value = cpython.call(callee, *objects)
    for each in objects:
        cpython.drop(each)
    failed(answer.value == 0)
    value = function.call("PyFloat_AsDouble" if result is F64 else "PyLong_AsLongLong", result, answer.value)
    cpython.drop(answer.value)
    return value


def detach(call: Value) -> None:
    """Emit code that lets go of the GIL, if the call holds it."""
    _detach(call)


def poll(call: Value) -> Value:
    """Emit `detach`, and now and then Python's signal handlers and `cancellation.check`. Return whether one raised.

    Like `host_call` and `detach`, it belongs on the calling thread alone.
    """
    return _poll(call) != 0


def hold(call: Value, reference: Value, failed: Callable[[Value], None]) -> None:
    """Emit code that takes the Python lock that a pointer refers to. `failed` is told whether Ctrl-C ended the wait.

    The call keeps its locks until it next runs Python, so a loop pays one comparison, and Python never finds one held.
    """
    with call.function.if_(_Call(call).latest_lock != reference, likely=False):
        failed(_hold(call, reference) != 0)


def must_stop(call: Value, thread: Operand) -> Value:
    """Emit the `poll` of a kernel, on any of its threads. Thread 0 polls, and the others learn what it found."""
    return _must_stop(call, thread) != 0


def must_stop_routine(function: Function) -> Value:
    """Return the address of `i32 must_stop(ptr call, i64 thread)`."""
    return _must_stop.address(function)


def has_stopped(call: Value) -> Value:
    """Emit a test of whether `must_stop` has found an exception, which the program must then pass on."""
    return _Call(call).stopped != 0


def view(address: int, dtype: DTypeLike, shape: Sequence[int]) -> np.ndarray:
    """Return the memory at an address as an array, which must not be used after that memory is released."""
    buffer: Any = _AddressSpace.from_address(address) if address else None
    return np.ndarray(shape, dtype, buffer)


class Table(np.ndarray):
    """The words that tell a builtin what to do, with the objects that they point to."""

    references: Any


class _Signature(Record):
    run = Field(POINTER)
    inputs = Field()
    outputs = Field()
    words = Field()
    kept_flags = Field()

    def port(self, position: Value) -> _Port:
        return _Port(self.address.at(self.size + position * _Port.size))


class _Port(Record):
    dtype = Field(POINTER)
    rank = Field()
    offset = Field()
    fixed_shape = Field(POINTER)
    kind = Field()

    def is_a(self, kind: type) -> Value:
        return self.kind == _KINDS.index(kind)


class _Call(Record):
    context = Field(POINTER)
    thread_state = Field(POINTER)  # Null while the GIL is held.
    next_check = Field()
    stopped = Field()
    latest_lock = Field(POINTER)  # What `hold` was last given, while that lock is held.
    lock_count = Field()
    locks = Field(POINTER)  # The first word of as many `_HeldLock`s, for which the entry leaves room.

    def lock(self, position: Value) -> _HeldLock:
        return _HeldLock(self.address_of("locks").at(position * _HeldLock.size))


class _HeldLock(Record):
    reference = Field(POINTER)
    lock = Field(POINTER)


class _Gate(Record):
    """Python ends a daemon thread that asks for the GIL during exit. Inside a kernel, others are using its stack."""

    closed = Field()
    inside = Field()


def _close_gate(gate: np.ndarray) -> None:
    gate[0] = 1
    time.sleep(0)  # A system call, so that the store is seen before the load.
    while gate[1] > 0:
        time.sleep(0.001)


@functools.cache
def _method_definition() -> int:
    addresses = jit.load_part(_entry_part).addresses
    gate = view(addresses["gate"], np.int64, [2])
    atexit.register(_close_gate, gate)
    os.register_at_fork(after_in_child=lambda: gate.fill(0))
    return define_method(addresses["definition"], addresses[_entry.name], cpython.FASTCALL)


def _attach(call: _Call) -> None:
    """Get ready to run Python."""
    _take_the_gil(call)
    with call.address.function.if_(call.lock_count != 0, likely=False):
        _release_locks(call)


def _release_locks(call: _Call) -> None:
    with call.address.function.loop(0, call.lock_count) as position:
        lock = call.lock(position).lock
        cpython.drop(cpython.call_method(lock, "release"))
        cpython.drop(lock)
    call.lock_count, call.latest_lock = 0, 0


def _take_the_gil(call: _Call) -> None:
    # During interpreter shutdown CPython ends or halts a daemon thread here, which is safe: it holds no lock of ours.
    function = call.address.function
    with function.if_(call.thread_state != 0):
        function.call("PyEval_RestoreThread", VOID, call.thread_state)
        call.thread_state = 0


def _entry_part() -> Module:
    module = Module()
    module.imports |= cpython.numpy_symbols() | {"autograph_check_cancelled": cpython.kept_for_good(cancellation.check)}
    module.variable("definition", 48, export=True)
    module.variable("gate", _Gate.size, export=True)

    destructor = module.function("destructor", VOID, POINTER, export=False)
    memory.release_data(destructor.call("PyCapsule_GetPointer", POINTER, destructor.parameters[0], null(destructor)))
    _define_entry(module.function(_entry.name, POINTER, POINTER, POINTER, I64), destructor)
    _define_services(module)
    _define_hold(module.function(_hold.name, I32, POINTER, POINTER))
    return module


def _define_entry(function: Function, destructor: Function) -> None:
    table, arguments, count = function.parameters
    signature = _Signature(Array(table).data)
    inputs, ports = signature.inputs, signature.inputs + signature.outputs
    with function.if_(count != inputs + 1, likely=False):
        cpython.set_error(function, "TypeError", "A compiled program was given the wrong number of arrays.")
        function.return_(0)
    results = function.call("PyTuple_New", POINTER, signature.outputs)
    with function.if_(results == 0, likely=False):
        function.return_(0)
    # While the program runs the items are null, so `gc.get_objects` must not find the tuple. Arrays make no cycles.
    with function.if_(signature.outputs != 0):
        function.call("PyObject_GC_UnTrack", VOID, results)
    header = _Call.size + _MOST_LOCKS * _HeldLock.size
    size = 8 * (signature.words + inputs) + _NUMBER_BYTES * ports + header
    call = _Call(function.stack(size, alignment=16))
    function.clear(call.address, size)
    call.context = arguments.load(POINTER)
    words = call.address.at(header)
    copies = words.at(signature.words, POINTER)
    numbers = copies.at(inputs, POINTER)
    failed, finish, returned = function.block(), function.block(), function.local(POINTER, results)

    with function.loop(0, inputs) as position:
        port = signature.port(position)
        argument, place = arguments.load(POINTER, position + 1), words.at(port.offset, I64)
        with function.if_(port.is_a(np.ndarray)):
            array = _clean_array(argument, port, copies.at(position, POINTER), failed)
            place.store(array.data)
            with function.loop(0, port.rank) as axis:
                place.store(array.dimensions.load(I64, axis), axis + 1)
        with function.else_():
            place.store(_unboxed(argument, port, numbers.at(position * _NUMBER_BYTES)))

    with function.loop(inputs, ports) as position:
        port = signature.port(position)
        with function.if_(~port.is_a(np.ndarray)):
            words.store(numbers.at(position * _NUMBER_BYTES), port.offset)
        with function.else_(), function.if_(port.fixed_shape != 0):
            item = cpython.tuple_item(results, position - inputs)
            array = _new_array(signature, port, port.fixed_shape, null(function), item, failed)
            words.store(array.data, port.offset)

    status = function.call(signature.run, I32, call.address, words)
    _attach(call)
    # A foreign function may have set an exception, as SciPy's do under `errstate`.
    function.jump_if((status != 0) | (function.call("PyErr_Occurred", POINTER) != 0), failed, likely=False)

    with function.loop(inputs, ports) as position:
        port = signature.port(position)
        with function.if_(~port.is_a(np.ndarray)):
            number = _boxed(numbers.at(position * _NUMBER_BYTES), port)
            function.jump_if(number == 0, failed, likely=False)
            cpython.tuple_item(results, position - inputs).store(number)
        with function.if_(port.fixed_shape == 0):
            slot, item = memory.Slot(words.at(port.offset, I64)), cpython.tuple_item(results, position - inputs)
            array = _new_array(signature, port, slot.address.at(slot.size), slot.data, item, failed)
            with function.if_(slot.data != 0):
                owner = function.call("PyCapsule_New", POINTER, slot.data, null(function), function.address(destructor))
                function.jump_if(owner == 0, failed, likely=False)
                array.base, slot.data = owner, 0
    function.jump(finish)

    function.start(failed)
    cpython.drop(results)
    returned.value = 0
    with function.loop(inputs, ports) as position:
        port = signature.port(position)
        with function.if_(port.fixed_shape == 0):
            memory.release(words.at(port.offset, I64))
    with function.if_(function.call("PyErr_Occurred", POINTER) == 0):
        cpython.set_error(function, "SystemError", "A compiled program failed, or got an array of the wrong rank.")

    function.start(finish)
    with function.loop(0, inputs) as position, function.if_(copies.load(POINTER, position) != 0, likely=False):
        cpython.drop(copies.load(POINTER, position))
    function.return_(returned.value)


def _clean_array(argument: Value, port: _Port, copy: Value, failed: str) -> Array:
    """Return the argument as a contiguous, aligned array in native byte order. A new reference goes in `copy`."""
    function = argument.function
    given, result, ready = Array(argument), function.local(POINTER, argument), function.block()
    with function.if_(given.type == function.address("PyArray_Type"), likely=True):
        function.jump_if((given.dtype == port.dtype) & (given.flags & _CLEAN == _CLEAN), ready, likely=True)
    options = [function.constant(I32, option) for option in (0, 0, _CLEAN | cpython.ENSURE_ARRAY)]
    dtype = cpython.new_reference(port.dtype)
    result.value = function.call("PyArray_FromAny", POINTER, argument, dtype, *options, null(function))
    copy.store(result.value)
    function.jump_if(result.value == 0, failed)
    function.start(ready)
    array = Array(result.value)
    function.jump_if(array.rank.cast(I64) != port.rank, failed, likely=False)
    return array


def _unboxed(number: Value, port: _Port, room: Value) -> Value:
    """Return the address of a number's value. Any but an int holds that just after its header."""
    function = number.function
    with function.if_(port.is_a(int)):
        room.store(function.call("PyLong_AsLongLong", I64, number))
    return port.is_a(int).select(room, number.at(object.__basicsize__))


def _boxed(data: Value, port: _Port) -> Value:
    """Return a new object for the number at an address, or null."""
    function, result = data.function, data.function.local(POINTER, 0)
    makers: dict[type, tuple[Any, ...]] = {
        int: ("PyLong_FromLongLong", data.load(I64)),
        float: ("PyFloat_FromDouble", data.load(F64)),
        bool: ("PyBool_FromLong", data.load(I8).cast(I64)),
        complex: ("PyComplex_FromDoubles", data.load(F64), data.load(F64, 1)),
        np.generic: ("PyArray_Scalar", data, port.dtype, null(function)),
    }
    for kind, (maker, *operands) in makers.items():
        with function.if_(port.is_a(kind)):
            result.value = function.call(maker, POINTER, *operands)
    return result.value


def _new_array(signature: _Signature, port: _Port, shape: Value, data: Value, item: Value, failed: str) -> Array:
    """Put an array in a tuple's item. If `data` is null, NumPy allocates it."""
    function = shape.function
    flags = (data != 0).select(function.constant(I32, cpython.WRITEABLE), 0)
    description = function.address("PyArray_Type"), cpython.new_reference(port.dtype), port.rank.cast(I32), shape
    array = Array(
        function.call("PyArray_NewFromDescr", POINTER, *description, null(function), data, flags, null(function))
    )
    function.jump_if(array.address == 0, failed, likely=False)
    item.store(array.address)
    array.flags &= signature.kept_flags.cast(I32)
    return array


def _define_services(module: Module) -> None:
    function = module.function(_detach.name, VOID, POINTER)
    call = _Call(function.parameters[0])
    with function.if_(call.thread_state == 0):
        call.thread_state = function.call("PyEval_SaveThread", POINTER)

    function = module.function(_poll.name, I32, POINTER)
    call, now = _Call(function.parameters[0]), clock.nanoseconds(function)
    with function.if_(now >= call.next_check):
        # The first poll of a call only starts the timer, unless it holds the GIL anyway.
        with function.if_((call.next_check != 0) | (call.thread_state == 0)):
            _attach(call)
            with function.if_(function.call("PyErr_CheckSignals", I32) != 0):
                function.return_(1)
            checked = function.call("PyObject_CallNoArgs", POINTER, function.address("autograph_check_cancelled"))
            cpython.drop(checked)
            with function.if_(checked == 0):
                function.return_(1)
        call.next_check = now + _SIGNAL_INTERVAL
    function.call(_detach.name, VOID, call.address)
    function.return_(0)

    function = module.function(_must_stop.name, I32, POINTER, I64)
    call, thread, gate = _Call(function.parameters[0]), function.parameters[1], _Gate(function.address("gate"))
    stopped = call.address_of("stopped")
    with function.if_((thread == 0) & (stopped.atomic_load() == 0)):
        gate.address_of("inside").atomic_update("add", 1)
        with function.if_(gate.address_of("closed").atomic_load() == 0):
            stopped.atomic_store(function.call(_poll.name, I32, call.address).cast(I64))
        gate.address_of("inside").atomic_update("sub", 1)
    function.return_(stopped.atomic_load().cast(I32))

    function = module.function(_host_call.name, I32, POINTER, I64, POINTER)
    address, site, words = function.parameters
    call, arguments, result = _Call(address), function.stack(16, alignment=8), function.local(POINTER, 0)
    _attach(call)
    numbers = [function.call("PyLong_FromLongLong", POINTER, number) for number in (site, words.cast(I64))]
    with function.if_((numbers[0] != 0) & (numbers[1] != 0)):
        arguments.store(numbers[0], 0)
        arguments.store(numbers[1], 1)
        result.value = function.call("PyObject_Vectorcall", POINTER, call.context, arguments, 2, null(function))
    for reference in (*numbers, result.value):
        cpython.drop(reference)
    function.return_((result.value == 0).cast(I32))


def _define_hold(function: Function) -> None:
    address, reference = function.parameters
    call = _Call(address)
    with function.loop(0, call.lock_count) as position, function.if_(call.lock(position).reference == reference):
        call.latest_lock = reference
        function.return_(0)
    was_detached = call.thread_state != 0
    _take_the_gil(call)
    lock, yes = cpython.new_reference(reference.load(POINTER)), function.address("_Py_TrueStruct")
    answer = function.local(POINTER, 0)
    with function.if_((call.lock_count > 0) & (call.lock_count < _MOST_LOCKS)):
        answer.value = cpython.call_method(lock, "acquire", function.address("_Py_FalseStruct"))
        cpython.drop(answer.value)
    with function.if_(answer.value != yes):  # It waits with no other lock held, and so cannot deadlock.
        _release_locks(call)
        answer.value = cpython.call_method(lock, "acquire")
        cpython.drop(answer.value)
        with function.if_(answer.value == 0):
            cpython.drop(lock)
            function.return_(1)
    held = call.lock(call.lock_count)
    held.reference, held.lock = reference, lock
    call.latest_lock, call.lock_count = reference, call.lock_count + 1
    with function.if_(was_detached):
        function.call(_detach.name, VOID, address)
    function.return_(0)


_entry = Routine(_entry_part, "autograph_entry", POINTER)
_hold = Routine(_entry_part, "autograph_hold", I32, "cold")
_host_call = Routine(_entry_part, "autograph_host_call", I32)
_detach = Routine(_entry_part, "autograph_detach", VOID)
# Saying that a poll leaves the program's arrays alone lets a loop keep what it has just stored in a register.
_POLLING = "cold memory(argmem: readwrite, inaccessiblemem: readwrite)"
_poll = Routine(_entry_part, "autograph_poll", I32, _POLLING)
_must_stop = Routine(_entry_part, "autograph_must_stop", I32, _POLLING)
