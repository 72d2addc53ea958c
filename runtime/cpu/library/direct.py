"""Direct calls: a builtin that tests its arguments and Python's state, and then runs a program through the bridge.

Like the bridge's entry, it is compiled once, and reads a table. Each test takes a few nanoseconds here, and would take
tens in Python.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from autograph.runtime.conventions import Convention, Lookup, Parameter
from autograph.runtime.cpu.library import bridge, cpython
from autograph.runtime.cpu.library.cpython import Array, null
from autograph.runtime.cpu.llvm import jit
from autograph.runtime.cpu.llvm.builder import Function, Module
from autograph.runtime.cpu.llvm.types import I8, I32, I64, POINTER, U64, VOID
from autograph.runtime.cpu.llvm.values import Field, Record, Value
from autograph.runtime.loops.guards import GuardFailed

_TESTED_FLAGS = cpython.C_CONTIGUOUS | cpython.ALIGNED | cpython.WRITEABLE


def make_call(entry: bridge.Entry, context: Any, convention: Convention) -> Callable[..., Any]:
    """Return a builtin that calls `entry(context, *arguments)` by a convention. A guard's failure is a misfit too."""
    parameters, _, retried, otherwise, probes, unpacks = convention
    misfits = (GuardFailed, *retried)
    shapes = [np.array([-1 if size is None else size for size in each.shape], np.int64) for each in parameters]
    words = [*map(id, (entry.__self__, context, otherwise, misfits)), len(parameters), len(probes), unpacks]  # type: ignore[attr-defined]
    for parameter, shape in zip(parameters, shapes):
        words += [id(parameter.kind), id(parameter.dtype), len(shape), shape.ctypes.data, *_limits(parameter)]
    for lookup, holder, key, expected in probes:
        words += [lookup, id(holder), id(key), 0 if expected is NotImplemented else id(expected)]
    table = np.array(words, np.int64).view(bridge.Table)
    table.references = entry, context, convention, shapes, misfits
    return cast(Callable[..., Any], cpython.new_builtin(_method_definition(), table))


def _limits(parameter: Parameter) -> list[int]:
    flags = _TESTED_FLAGS if parameter.is_writeable else _TESTED_FLAGS & ~cpython.WRITEABLE
    return [flags, parameter.is_written, parameter.dtype.itemsize, (1 << parameter.bits) - 1, parameter.input]


class _Header(Record):
    signature = Field(POINTER)
    context = Field(POINTER)
    otherwise = Field(POINTER)
    misfits = Field(POINTER)
    parameters = Field()
    probes = Field()
    unpacks = Field()

    def parameter(self, position: Value) -> _Parameter:
        return _Parameter(self.address.at(self.size + position * _Parameter.size))

    def probe(self, position: Value) -> _Probe:
        return _Probe(self.parameter(self.parameters).address.at(position * _Probe.size))


class _Parameter(Record):
    kind = Field(POINTER)
    dtype = Field(POINTER)
    rank = Field()
    shape = Field(POINTER)
    flags = Field()
    is_written = Field()
    itemsize = Field()
    largest = Field()
    input = Field()


class _Probe(Record):
    lookup = Field()
    holder = Field(POINTER)
    key = Field(POINTER)
    expected = Field(POINTER)


@functools.cache
def _method_definition() -> int:
    addresses = jit.load_part(_part).addresses
    return bridge.define_method(
        addresses["direct_definition"], addresses["direct"], cpython.FASTCALL | cpython.KEYWORDS
    )


def _part() -> Module:
    module = Module()
    module.imports |= cpython.numpy_symbols()
    module.variable("direct_definition", 48, export=True)
    function = module.function("direct", POINTER, POINTER, POINTER, I64, POINTER)
    table, arguments, count, keywords = function.parameters
    header, misfit = _Header(Array(table).data), function.block()
    function.jump_if((count != header.parameters) | (keywords != 0), misfit, likely=False)
    ends, passed = function.stack(8 * count, 8), function.stack(8 * (count + 1), 8)
    passed.store(header.context)
    with function.loop(0, count) as position:
        passed.store(arguments.load(POINTER, position), header.parameter(position).input + 1)
        _test_argument(header, arguments, position, ends, misfit)
    with function.loop(0, header.probes) as position:
        _test_probe(header.probe(position), misfit)

    results = bridge.enter(header.signature, passed, count + 1)
    with function.if_(results == 0, likely=False):
        with function.if_(function.call("PyErr_ExceptionMatches", I32, header.misfits) == 0):
            function.return_(0)
        function.call("PyErr_Clear", VOID)
        function.jump(misfit)
    length = results.at(object.__basicsize__).load(I64)
    with function.if_((header.unpacks == 0) | (length > 1)):
        function.return_(results)
    only = function.local(POINTER, function.address("_Py_NoneStruct"))
    with function.if_(length == 1):
        only.value = cpython.tuple_item(results, 0).load(POINTER)
    cpython.new_reference(only.value)
    cpython.drop(results)
    function.return_(only.value)

    function.start(misfit)
    function.return_(function.call("PyObject_Vectorcall", POINTER, header.otherwise, arguments, count, keywords))
    return module


def _test_argument(header: _Header, arguments: Value, position: Value, ends: Value, misfit: str) -> None:
    """`ends` has the address after each earlier array's last byte, or null for a number."""
    function, wanted, given = position.function, header.parameter(position), Array(arguments.load(POINTER, position))
    function.jump_if(
        (given.type != wanted.kind) & (wanted.kind != function.address("PyBaseObject_Type")), misfit, likely=False
    )
    ends.store(null(function), position)
    with function.if_(wanted.kind == function.address("PyLong_Type")):
        overflow = function.local(I32, 0)
        value = function.call("PyLong_AsLongLongAndOverflow", I64, given.address, overflow.address)
        function.jump_if((overflow.value != 0) | (value > wanted.largest) | (value < -wanted.largest), misfit, False)
    with function.if_(wanted.kind == function.address("PyArray_Type")):
        function.jump_if(given.rank.cast(I64) != wanted.rank, misfit, likely=False)
        function.jump_if(given.flags.cast(I64) & _TESTED_FLAGS != wanted.flags, misfit, likely=False)
        with function.if_(given.dtype != wanted.dtype, likely=False):
            function.jump_if(function.call("PyArray_EquivTypes", I8, given.dtype, wanted.dtype) == 0, misfit)
        length = function.local(I64, wanted.itemsize)
        with function.loop(0, wanted.rank) as axis:
            size, known = given.dimensions.load(I64, axis), wanted.shape.load(I64, axis)
            function.jump_if((known >= 0) & (size != known), misfit, likely=False)
            length.value *= size
        ends.store(end := given.data.at(length.value), position)
        with function.loop(0, position) as earlier, function.if_(ends.load(POINTER, earlier) != 0):
            other, its_end = Array(arguments.load(POINTER, earlier)), ends.load(U64, earlier)
            overlaps = (given.data.cast(U64) < its_end) & (other.data.cast(U64) < end.cast(U64))
            matters = wanted.is_written | header.parameter(earlier).is_written != 0
            function.jump_if((other.address == given.address) | (overlaps & matters), misfit, likely=False)


def _test_probe(probe: _Probe, misfit: str) -> None:
    function: Function = probe.address.function
    found = function.local(POINTER, 0)
    with function.if_(probe.lookup == Lookup.ITEM.value):
        found.value = function.call("PyDict_GetItem", POINTER, probe.holder, probe.key)
    with function.if_(probe.lookup == Lookup.TRUTH.value):
        is_true = function.call("PyObject_IsTrue", I32, probe.holder) != 0
        found.value = is_true.select(function.address("_Py_TrueStruct"), function.address("_Py_FalseStruct"))
    for lookup, name, keys in (Lookup.ATTRIBUTE, "GetAttr", [probe.key]), (Lookup.CALL, "CallNoArgs", []):
        with function.if_(probe.lookup == lookup.value):
            found.value = function.call(f"PyObject_{name}", POINTER, probe.holder, *keys)
            with function.if_(found.value == 0, likely=False):
                _ignore_error(function, misfit)
            cpython.drop(found.value)  # Only its address is wanted.
    function.jump_if(found.value != probe.expected, misfit, likely=False)


def _ignore_error(function: Function, misfit: str) -> None:
    """A lookup that fails is a misfit, unless Ctrl-C or the like has come in the middle of it."""
    with function.if_(
        function.call("PyErr_ExceptionMatches", I32, function.address("PyExc_Exception").load(POINTER)) == 0
    ):
        function.return_(0)
    function.call("PyErr_Clear", VOID)
    function.jump(misfit)
