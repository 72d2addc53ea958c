"""Loading compiled modules into this process, and unloading them when nothing refers to them any more."""

from __future__ import annotations

import functools
import itertools

import llvmlite.binding as llvm

from autograph.runtime.cpu.llvm import compiler, halves, target
from autograph.runtime.cpu.llvm.builder import Module, Part

_serial_numbers = itertools.count()
_parts: dict[Part, Code] = {}
_dropped: list[llvm.ResourceTracker] = []


class NotRunnableError(RuntimeError):
    """The code compiled, but for a target that this CPU cannot run."""


class Code:
    """A loaded module. The `addresses` of its exports are valid for as long as this object lives."""

    def __init__(self, tracker: llvm.ResourceTracker, exports: list[str]) -> None:
        self._tracker = tracker
        self.addresses: dict[str, int] = {name: tracker[name] for name in exports}
        self._dropped, self._lock = _dropped, compiler.LOCK  # Globals may be gone when `__del__` runs at exit.

    def __del__(self) -> None:
        # This can run on any thread at any moment, so it never waits: while LLVM is busy, a later drop does the work.
        self._dropped.append(self._tracker)
        del self._tracker
        if self._lock.acquire(blocking=False):
            try:
                self._dropped.clear()
            finally:
                self._lock.release()


def load(module: Module) -> Code:
    """Compile a module and the parts that it needs, and link them into the process."""
    cpu = target.current()
    if not cpu.runnable:
        _compile_with_parts(module)
        raise NotRunnableError(f"This CPU cannot run code for {cpu.cpu} ({cpu.triple}); unset AUTOGRAPH_TARGET.")
    code, imports = compiler.object_code(module), dict(module.imports)
    for part in [*module.parts, *halves.parts_needed_by(module, code)]:
        imports |= load_part(part).addresses
    with compiler.LOCK:
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in imports.items():
            library.import_symbol(name, address)
        for name in module.exports:
            library.export_symbol(name)
        return Code(library.link(_linker(), f"module{next(_serial_numbers)}"), module.exports)


def load_part(part: Part) -> Code:
    """Load a part of the library once, and for good: it may hold state, and pool threads may be inside it."""
    if part not in _parts:
        with compiler.LOCK:
            if part not in _parts:
                _parts[part] = load(part())
    return _parts[part]


def is_loaded(part: Part) -> bool:
    """Return whether anything has needed this part yet."""
    return part in _parts


def _compile_with_parts(module: Module) -> None:
    compiler.object_code(module)
    for part in module.parts:
        _compile_with_parts(part())


@functools.cache
def _linker() -> llvm.LLJIT:
    compiler.initialise()
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
