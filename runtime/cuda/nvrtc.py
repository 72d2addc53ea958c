"""Compiling CUDA C, which needs no GPU. CuPy could do it, but would flush subnormal numbers to zero."""

from __future__ import annotations

from typing import Any

from autograph.runtime.cpu.llvm import cache
from autograph.runtime.devices import DeviceError

# Left to itself, NVRTC would fuse a product into some of its uses and not others, which would then disagree.
_ARITHMETIC = (b"--fmad=false", b"--ftz=false", b"--prec-div=true", b"--prec-sqrt=true")
_OPTIONS = (b"--std=c++17", b"--disable-warnings", *_ARITHMETIC)


def capabilities() -> list[int]:
    """The compute capabilities that it compiles for."""
    from cuda.bindings import nvrtc

    return list(_checked(nvrtc.nvrtcGetSupportedArchs())[0])


def compiled(source: str, capability: int) -> bytes:
    """Machine code for GPUs of a compute capability such as 90, from the disk's cache if it is there."""
    from cuda.bindings import nvrtc

    key = cache.key_of(source, capability, _OPTIONS, _checked(nvrtc.nvrtcVersion()))
    if (binary := cache.read(key)) is None:
        cache.write(key, binary := _compile(nvrtc, source, capability))
    return binary


def _compile(nvrtc: Any, source: str, capability: int) -> bytes:
    (program,) = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"function.cu", 0, [], []))
    try:
        options = [*_OPTIONS, f"--gpu-architecture=sm_{capability}".encode()]
        if int(nvrtc.nvrtcCompileProgram(program, len(options), options)[0]):
            log = bytearray(*_checked(nvrtc.nvrtcGetProgramLogSize(program)))
            _checked(nvrtc.nvrtcGetProgramLog(program, log))
            raise DeviceError(f"NVRTC refused the generated code:\n{log[:-1].decode(errors='replace')}")
        binary = bytearray(*_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, binary))
        return bytes(binary)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _checked(answer: tuple[Any, ...]) -> tuple[Any, ...]:
    """Every call gives a status before its results."""
    if int(answer[0]):
        raise DeviceError(f"NVRTC failed with {answer[0]!r}.")
    return answer[1:]
