"""From a module of IR to object code or assembly, for the current target."""

from __future__ import annotations

import atexit
import functools
from collections.abc import Iterator
from contextlib import contextmanager

import llvmlite
import llvmlite.binding as llvm

from autograph.runtime import locks
from autograph.runtime.cpu.llvm import cache, target
from autograph.runtime.cpu.llvm.builder import Module

# Held while LLVM is in use. Its globals must not be destroyed with another thread inside it.
LOCK = locks.compiling
atexit.register(LOCK.acquire)

_PIPELINE_VERSION = 1  # Part of the cache's key: raise it when a change here gives other code for the same IR.


def object_code(module: Module) -> bytes:
    """Return the module as an object file, from the cache on disk if it is there."""
    text, cpu = str(module), target.current()
    thorough = [name for name, function in module.functions.items() if function.thorough]
    versions = _PIPELINE_VERSION, llvmlite.__version__, llvm.llvm_version_info
    key = cache.key_of(text, thorough, module.quick, cpu.triple, cpu.cpu, sorted(cpu.features), versions)
    code = cache.read(key)
    if code is None:
        with _optimised(module, text) as (parsed, machine):
            code = machine.emit_object(parsed)
        cache.write(key, code)
    return code


def assembly(module: Module) -> str:
    """Return the module's machine code as text."""
    with _optimised(module, str(module)) as (parsed, machine):
        return str(machine.emit_assembly(parsed))


def optimised_ir(module: Module) -> str:
    """Return the module's IR as the code generator gets it."""
    with _optimised(module, str(module)) as (parsed, _):
        return str(parsed)


@functools.cache
def initialise(cross: bool = False) -> None:
    """Make LLVM's code generator for the host available, or with `cross` all of them."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if cross:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()


@functools.cache
def _machine(cpu: target.Target, quick: bool) -> llvm.TargetMachine:
    initialise(cross=not cpu.runnable)
    features = [f"+{feature}" for feature in sorted(cpu.features)]
    if cpu.runnable and cpu.cpu == llvm.get_host_cpu_name():
        # A hypervisor may hide features that the CPU's name implies.
        features += [f"-{feature}" for feature, present in llvm.get_host_cpu_features().items() if not present]
    return llvm.Target.from_triple(cpu.triple).create_target_machine(
        cpu.cpu, ",".join(features), opt=0 if quick else 2, reloc="pic", codemodel="small"
    )


@contextmanager
def _optimised(module: Module, text: str) -> Iterator[tuple[llvm.ModuleRef, llvm.TargetMachine]]:
    # A context keeps every constant and type that it has seen, so each module gets its own.
    with LOCK, llvm.create_context() as context, llvm.parse_assembly(text, context) as parsed:
        machine = _machine(target.current(), module.quick)
        parsed.triple = machine.triple
        with machine.target_data as layout:
            parsed.data_layout = str(layout)
        parsed.verify()  # The code generator answers invalid IR by aborting the process.
        for name, function in module.functions.items():
            _optimise(parsed.get_function(name), machine, function.thorough)
        yield parsed, machine


def _optimise(function: llvm.ValueRef, machine: llvm.TargetMachine, thorough: bool) -> None:
    # A pass builder cannot be used twice: it keeps pointers into the stack of the run before.
    with llvm.create_pipeline_tuning_options(2) as options, llvm.create_pass_builder(machine, options) as builder:
        if thorough:
            passes = builder.getFunctionPassManager()  # The scalar part of O2, which has no vectoriser.
        else:
            passes = llvm.create_new_function_pass_manager()
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.add_instruction_combine_pass()
        try:
            passes.run(function, builder)
        finally:
            # llvmlite's pass managers inherit a `_dispose` that does nothing, and would leak.
            llvm.NewPassManager._dispose(passes)
            passes.detach()
