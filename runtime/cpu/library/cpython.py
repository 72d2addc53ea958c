"""The little of CPython's and NumPy's C interfaces that the bridge uses."""

from __future__ import annotations

import ctypes

import numpy as np

from autograph.runtime.cpu.llvm.builder import Function
from autograph.runtime.cpu.llvm.types import I32, POINTER, VOID
from autograph.runtime.cpu.llvm.values import Field, Operand, Record, Value

C_CONTIGUOUS, ENSURE_ARRAY, ALIGNED, WRITEABLE = 0x1, 0x40, 0x100, 0x400
FASTCALL, KEYWORDS = 0x80, 0x2

# Positions in NumPy's table of functions, which are fixed for as long as its ABI is.
_NUMPY_TABLE = {
    "PyArray_Type": 2,
    "PyArray_Scalar": 60,
    "PyArray_FromAny": 69,
    "PyArray_NewFromDescr": 94,
    "PyArray_EquivTypes": 182,
}


class Array(Record):
    """The start of an ndarray."""

    type = Field(POINTER, offset=object.__basicsize__ - 8)
    data = Field(POINTER)
    rank = Field(I32)
    dimensions = Field(POINTER)
    strides = Field(POINTER)
    base = Field(POINTER)
    dtype = Field(POINTER)
    flags = Field(I32)


def numpy_symbols() -> dict[str, int]:
    """Return the addresses of the parts of NumPy that the bridge calls."""
    get_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_uint64), ctypes.py_object, ctypes.c_char_p)
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    table = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    return {name: table[position] for name, position in _NUMPY_TABLE.items()}


def new_builtin(definition: int, self: object) -> object:
    """Return the builtin function for the `PyMethodDef` at an address, bound to `self`."""
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    return prototype(("PyCFunction_NewEx", ctypes.pythonapi))(definition, self, None)


def kept_for_good(value: object) -> int:
    """Return the address of an object, which will now outlast its module's being reloaded or torn down at exit."""
    ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))(value)
    return id(value)


def new_reference(reference: Value) -> Value:
    """Emit a new reference to an object."""
    reference.function.call("Py_IncRef", VOID, reference)
    return reference


def drop(reference: Value) -> None:
    """Emit the end of a reference, which may be null."""
    reference.function.call("Py_DecRef", VOID, reference)


def call(callee: Value, *arguments: Value) -> Value:
    """Emit a call of an object. It gives a new reference, or null if it raised."""
    function = callee.function
    given = function.stack(8 * len(arguments), alignment=8)
    for position, argument in enumerate(arguments):
        given.store(argument, position)
    return function.call("PyObject_Vectorcall", POINTER, callee, given, len(arguments), null(function))


def call_method(receiver: Value, name: str, *arguments: Value) -> Value:
    """`call`, for a method that the object is known to have."""
    text = receiver.function.address(receiver.function.module.data(name.encode() + b"\0"))
    method = receiver.function.call("PyObject_GetAttrString", POINTER, receiver, text)
    result = call(method, *arguments)
    drop(method)
    return result


def tuple_item(sequence: Value, position: Operand) -> Value:
    """Return the address of an item of a tuple."""
    return sequence.at(tuple.__basicsize__).at(position, POINTER)


def set_error(function: Function, exception: str, message: str) -> None:
    """Emit the raising of a built-in exception."""
    text = function.address(function.module.data(message.encode() + b"\0"))
    function.call("PyErr_SetString", VOID, function.address(f"PyExc_{exception}").load(POINTER), text)


def null(function: Function) -> Value:
    """Return a null pointer."""
    return function.constant(POINTER, 0)
