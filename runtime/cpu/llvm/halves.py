"""Conversions between half and float, which LLVM calls by name on an x86 CPU that has no instruction for them."""

from __future__ import annotations

from autograph.runtime.cpu.llvm.builder import Module, Part
from autograph.runtime.cpu.llvm.types import F16, F32, U16, U32

_WIDEN, _NARROW = "__extendhfsf2", "__truncsfhf2"
_BIAS_GAP = 127 - 15


def parts_needed_by(module: Module, object_code: bytes) -> list[Part]:
    """Return the part with the conversions, if the module's object code calls one."""
    needed = any(name.encode() in object_code and not module.defines(name) for name in (_WIDEN, _NARROW))
    return [_conversions] if needed else []


def _conversions() -> Module:
    module = Module()

    widen = module.function(_WIDEN, F32, F16)
    bits = widen.parameters[0].bitcast(U16).cast(U32)
    shifted = (bits & 0x7FFF) << 13
    # Multiplying corrects the exponent's bias, and normalises a subnormal on the way.
    finite = (shifted.bitcast(F32) * 2.0**_BIAS_GAP).bitcast(U32)
    magnitude = (shifted >= 0x7C00 << 13).select(shifted | 0x7F800000, finite)
    widen.return_((magnitude | (bits & 0x8000) << 16).bitcast(F32))

    narrow = module.function(_NARROW, F16, F32)
    (number,) = narrow.parameters
    size = abs(number)
    bits = size.bitcast(U32)
    # The floats from 0.5 up are as far apart as subnormal halves, so adding 0.5 does their rounding.
    subnormal = (size + 0.5).bitcast(U32) & 0x7FF
    normal = (bits - (_BIAS_GAP << 23) + 0xFFF + (bits >> 13 & 1) >> 13).minimum(0x7C00)
    magnitude = (size != size).select(0x7E00, (size < 2.0**-14).select(subnormal, normal))
    narrow.return_((magnitude | number.bitcast(U32) >> 16 & 0x8000).cast(U16).bitcast(F16))
    return module
