"""The CPU that code is generated for: the host, unless `AUTOGRAPH_TARGET` names another."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

import llvmlite.binding as llvm

from autograph.runtime.cpu.llvm.types import Type

_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
_AVX2 = "sse2 avx avx2 fma f16c bmi bmi2 lzcnt movbe"
_NAMED = {  # name: (triple, CPU, the features that this description relies on)
    "sse2": (_X86, "x86-64", "sse2"),
    "avx2": (_X86, "x86-64-v3", _AVX2),
    "avx512": (_X86, "x86-64-v4", f"{_AVX2} avx512f avx512vl avx512bw avx512dq avx512cd"),
    "aarch64": (_ARM, "generic", "neon"),
}


class Target(NamedTuple):
    """What a code generator needs to know about a CPU. Code for one that is not `runnable` can only be compiled."""

    triple: str
    cpu: str
    features: frozenset[str]
    runnable: bool

    @property
    def is_x86(self) -> bool:
        """Whether this is an x86-64 CPU."""
        return self.triple.startswith("x86_64")

    @property
    def vector_bytes(self) -> int:
        """The width of the widest vector register that has both float and integer arithmetic."""
        return 64 if "avx512vl" in self.features else 32 if "avx2" in self.features else 16

    @property
    def registers(self) -> int:
        """The number of vector registers."""
        return 16 if self.is_x86 and self.vector_bytes < 64 else 32

    @property
    def has_fma(self) -> bool:
        """Whether one instruction multiplies and adds with a single rounding."""
        return "fma" in self.features or not self.is_x86

    def lanes(self, element: Type) -> int:
        """Return how many such elements fill a vector register."""
        return self.vector_bytes // element.itemsize

    def masked_loads_are_cheap(self, element: Type) -> bool:
        """Return whether a masked load of such elements is one instruction, not a branch for each lane."""
        return self.vector_bytes == 64 or (self.vector_bytes == 32 and element.itemsize >= 4)

    def masked_stores_are_cheap(self, element: Type) -> bool:
        """Return the same for stores. AMD's AVX2 form exists, but takes a dozen cycles or more."""
        return self.masked_loads_are_cheap(element) and (self.vector_bytes == 64 or not self.cpu.startswith("znver"))


def current() -> Target:
    """Return the target in force."""
    return _named(os.environ.get("AUTOGRAPH_TARGET") or "host")


@functools.cache
def _named(name: str) -> Target:
    if name == "host":
        features = frozenset(feature for feature, present in llvm.get_host_cpu_features().items() if present)
        return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features, runnable=True)
    if name not in _NAMED:
        raise ValueError(f"AUTOGRAPH_TARGET is {name!r}, but must be one of: host, {', '.join(_NAMED)}.")
    triple, cpu, listed = _NAMED[name]
    host, features = _named("host"), frozenset(listed.split())
    runnable = host.is_x86 == (triple == _X86) and (features <= host.features or not host.is_x86)
    return Target(host.triple if runnable else triple, cpu, features, runnable)
